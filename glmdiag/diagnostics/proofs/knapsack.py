"""Choosing how many rows to take from each level, so that the values of those counts add up to the most.

A table holds, at ``[m - 1, g]``, the value of taking m rows from level g. Taking none is worth 0. There is a table
for each size of level.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glmdiag._typing import Array
from glmdiag.diagnostics.proofs.sums import top

_MOST_LEVELS, _MOST_OPERATIONS = 3000, 3e7  # for dynamic programming
_BISECTIONS = 24


def counts_of(table: Array) -> Array:
    return np.arange(1.0, len(table) + 1)[:, None]


def best_total(tables: Sequence[Array], size: int) -> float:
    """At least the largest total for at most `size` rows; exactly that, unless the tables are large."""
    levels = sum(table.shape[1] for table in tables)
    if levels == 1:
        return float(np.max(tables[0][:size], initial=0.0))
    if levels > _MOST_LEVELS or size * sum(table.size for table in tables) > _MOST_OPERATIONS:
        return priced_total(tables, size)[0]
    padded = np.r_[np.full(size, -np.inf), np.zeros(size + 1)]
    best = padded[size:]  # by the number of rows allowed
    for table in tables:
        depth = min(len(table), size)
        earlier = sliding_window_view(padded[size - depth : -1], depth)
        for values in table[:depth][::-1].T:
            np.maximum(best, (earlier + values).max(axis=1), out=best)
    return float(best[-1])


def priced_total(tables: Sequence[Array], size: int) -> tuple[float, float]:
    """Lagrange's bound on the total, and the price of a row that gives it. Any price of 0 or more gives a bound."""
    rates = [table / counts_of(table) for table in tables]
    low, high = 0.0, float(top(np.concatenate([rate.max(axis=0) for rate in rates]), 1))
    best = high * size, high
    for _ in range(_BISECTIONS):
        price = (low + high) / 2
        total, taken = price * size, 0
        for table in tables:
            profits = table - price * counts_of(table)
            most = profits.max(axis=0)
            total += np.maximum(most, 0.0).sum()
            taken += (profits[:, most > 0].argmax(axis=0) + 1).sum()
        best = min(best, (float(total), price))
        low, high = (price, high) if taken > size else (low, price)
    return best
