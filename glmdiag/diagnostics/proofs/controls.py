"""How far a deletion can move the fit on the other columns, beside one absorbed factor.

Deleting a set S from a level takes ``D(x, y) = sum_S x y + sum_S l x * sum_S l y / kept`` from the inner product of
any x and y within it, where l holds the loadings. Over all levels let ``T = D(Q, Q)`` and ``f = Q D(Q, u)``. The
level bound needs the largest eigenvalue of T, and limits on each entry of f.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from glmdiag._typing import Array
from glmdiag.diagnostics.proofs.budget import Budget
from glmdiag.diagnostics.proofs.knapsack import best_total, counts_of, priced_total
from glmdiag.diagnostics.proofs.strata import Stratum
from glmdiag.diagnostics.proofs.sums import extreme_sums, largest, row_blocks, top, top_sums

_MOST_STORED = 4e7  # numbers in the tables of all the rows; larger ones are made again for each pass
_MOST_PAIRED = 300  # rows of a level; in a larger one the mean moves too little to matter
_PRICES = (0.3, 0.5, 0.7, 0.85)  # Lagrange multipliers to try, as shares of the limit so far
_WEIGHTS = (0.08, 0.25, 0.6)  # of the constraint on the scores, against that on the number of rows


class CoarseControls:
    """By the triangle inequality, in time and memory proportional to the rows."""

    def __init__(self, Q: Array, u: Array, strata: list[Stratum], most: int, budget: Budget) -> None:
        self._Q, self._u, self._strata, self._most, self._budget = Q, u, strata, most, budget
        self._norms = np.linalg.norm(Q, axis=1)

    def eigenvalue(self, size: int) -> float:
        """At least the largest eigenvalue of T."""
        if not self._Q.size:
            return 0.0
        return float(top(self._norms**2, size)) + best_total(
            [each[:size] for each in self._mean_shifts], size
        )

    def limits(self, size: int) -> Array:
        """(2, n): at least f, and at least -f."""
        if not self._Q.size:
            return np.zeros((2, len(self._u)))
        return np.tile(self._norms * best_total([each[:size] for each in self._pulls], size), (2, 1))

    def tightened(self, limits: Array, scores: list[Array], needed: float, size: int) -> Array | None:
        """Limits for the sets whose scores reach `needed`; None if there is no way to better ones."""
        return None

    @cached_property
    def _loaded_norms(self) -> list[Array]:
        return [each.largest_sums(each.loadings * self._norms[each.rows]) for each in self._strata]

    @cached_property
    def _mean_shifts(self) -> list[Array]:
        """Tables of at least ``|sum_S l q|^2 / kept``."""
        return [
            sums**2 * each.inverse_kept for each, sums in zip(self._strata, self._loaded_norms, strict=True)
        ]

    @cached_property
    def _pulls(self) -> list[Array]:
        """Tables of at least ``|D(Q, u)|``."""
        return [
            each.largest_sums(np.abs(self._norms * self._u)[each.rows])
            + sums * np.abs(each.sums(self._u[each.rows])).max(axis=0) * each.inverse_kept
            for each, sums in zip(self._strata, self._loaded_norms, strict=True)
        ]


class PairedControls(CoarseControls):
    """From every entry of ``P = Q Q'``, since ``f_i = D(P_i, u)``."""

    def eigenvalue(self, size: int) -> float:
        own = min(float(top(self._norms**2, size)), self._row_sums[size - 1])
        return own + best_total([each[:size] for each in self._mean_shifts], size)

    def limits(self, size: int) -> Array:
        costs = [counts_of(each.inverse_kept[:size]) / size for each in self._strata]
        return self._lowered(super().limits(size), [(costs, 0.0)], (0.15, *_PRICES))

    def tightened(self, limits: Array, scores: list[Array], needed: float, size: int) -> Array:
        """A level's count gives up some of Lagrange's bound on the scores, and only its excess can be given up."""
        total, price = priced_total(scores, size)
        excess, constraints = max(total - needed, 1e-3 * abs(total), 1e-100), []
        profits = [table - price * counts_of(table) for table in scores]
        bests = [np.maximum(each.max(axis=0), 0.0) for each in profits]
        for weight in _WEIGHTS:
            costs = [(1 - weight) * counts_of(each) / size - weight * each / excess for each in profits]
            spent = weight * sum(best.sum() for best in bests) / excess  # by taking nothing from any level
            constraints.append((costs, spent))
        return self._lowered(limits, constraints, _PRICES)

    def _lowered(
        self, limits: Array, constraints: list[tuple[list[Array], float]], shares: tuple[float, ...]
    ) -> Array:
        """Lagrange's bounds on f and -f, given that ``spent + sum(costs) <= 1`` for the counts of a set."""
        limits, cells = limits.copy(), sum(cost.size for cost in constraints[0][0])
        self._budget.spend(2.5 * limits.size * cells * len(constraints) * len(shares))
        for block, tables in self._stored or self._tables():
            for costs, spent in constraints:
                for share in shares:
                    price = share * np.maximum(limits[:, block].mean(axis=0), 0.0)
                    total = np.tile(price * (1 - spent), (2, 1))
                    for table, cost in zip(tables, costs, strict=True):
                        profits = table[:, : len(cost)] - cost[..., None] * price
                        total += profits.max(axis=1, initial=0.0).sum(axis=1)
                    limits[:, block] = np.minimum(limits[:, block], total)
        return limits

    @cached_property
    def _stored(self) -> list[tuple[slice, list[Array]]]:
        cells = sum(each.inverse_kept.size for each in self._strata)
        return list(self._tables()) if 2 * cells * len(self._u) <= _MOST_STORED else []

    def _tables(self) -> Iterator[tuple[slice, list[Array]]]:
        """By block of rows i and by stratum, (2, count, level, i): at least ``D(P_i, u)``, and ``-D(P_i, u)``."""
        n, cells = len(self._u), sum(each.inverse_kept.size for each in self._strata)
        self._budget.spend(n * (n * (18 + self._Q.shape[1] / 10 + len(self._strata) / 2) + 25 * cells))
        parts = [(each, self._Q[each.rows.ravel()].T, each.sums(self._u[each.rows])) for each in self._strata]
        for block in row_blocks(n, n / 4):  # larger blocks, since each is split among the strata
            tables = []
            for each, columns, of_u in parts:
                P = (self._Q[block] @ columns).reshape(-1, *each.rows.shape)
                low, high = extreme_sums(P * self._u[each.rows], each.depth)
                corners = [
                    of_P * (sums * each.inverse_kept)[:, None] for of_P in each.sums(P) for sums in of_u
                ]
                table = np.array([high + np.max(corners, axis=0), -low - np.min(corners, axis=0)])
                tables.append(np.ascontiguousarray(table.swapaxes(2, 3)))
            yield block, tables

    @cached_property
    def _row_sums(self) -> Array:
        """By size, Gershgorin's bound on the largest eigenvalue of ``P_SS``, with its rows scaled by their norms."""
        n, most = len(self._u), self._most
        self._budget.spend(n * n * (6 + self._Q.shape[1] / 10))
        directions = self._Q / np.where(self._norms > 0, self._norms, 1.0)[:, None]
        scaled = (self._Q * self._norms[:, None]).T
        blocks = (
            top_sums(np.abs(directions[block] @ scaled), most).max(axis=1) for block in row_blocks(n, n)
        )
        return np.max(list(blocks), axis=0)

    @cached_property
    def _mean_shifts(self) -> list[Array]:
        tables = []
        for each, triangle in zip(self._strata, self._loaded_norms, strict=True):
            count = each.rows.shape[1]
            if count > _MOST_PAIRED:
                tables.append(triangle**2 * each.inverse_kept)
                continue
            self._budget.spend(30 * each.rows.size * count)
            vectors = each.loadings[..., None] * self._Q[each.rows]
            squares = np.zeros((count + 1, len(vectors)))  # by the number of rows summed
            for block in row_blocks(len(vectors), count**2):
                by_row = top_sums(vectors[block] @ vectors[block].swapaxes(1, 2), count)
                squares[1:, block] = [largest(sums, m + 1).sum(axis=1) for m, sums in enumerate(by_row)]
            # Without a penalty the sum over a level is 0, so the rows kept have the same sum as those deleted.
            squares = np.where(each.fixed > 0, squares, np.minimum(squares, squares[::-1]))
            tables.append(squares[1 : each.depth + 1] * each.inverse_kept)
        return tables
