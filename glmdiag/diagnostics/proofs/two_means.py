"""One binary regressor: each cell's mean moves on its own, and furthest without its most extreme rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.proofs.partialled import EPSILON
from glmdiag.diagnostics.proofs.problem import Problem
from glmdiag.numerics.rows import dense


@dataclass(frozen=True, eq=False)
class TwoMeans:
    """The exact extremes of ``sign * estimate``, for a design of one or two distinct rows."""

    value: float
    ranked: list[IntArray]  # by cell, its rows in the order of deletion
    rises: Array  # (2, most + 1) by cell, the rise on deleting the first so many
    errors: Array  # likewise, what rounding may have left out

    @classmethod
    def of(cls, problem: Problem, sign: float, most: int) -> Self | None:
        """None for any other design, or if weights differ within a cell."""
        if problem.X.shape[1] > 2 or problem.grouped or problem.absorbed or problem.ridge.any():
            return None
        X = dense(problem.X)
        like_first = (X[0] == X).all(axis=1)
        cells = [rows for rows in map(np.flatnonzero, (like_first, ~like_first)) if len(rows)]
        design = np.column_stack([X, problem.weights])
        if len(cells) != X.shape[1] or any((design[rows] != design[rows[0]]).any() for rows in cells):
            return None
        points = X[[rows[0] for rows in cells]].T
        units = np.abs(points).max(axis=1)
        if not units.all() or (condition := np.linalg.cond(points / units[:, None])) > 1e6:
            return None
        multipliers = sign * np.linalg.solve(points / units[:, None], problem.contrast / units)
        roundoff = 8 * EPSILON * condition * np.abs(multipliers).max()
        ranked: list[IntArray] = []
        value, (rises, errors) = 0.0, np.zeros((2, 2, most + 1))
        for cell, (rows, multiplier) in enumerate(zip(cells, multipliers, strict=True)):
            y = problem.y[rows]
            centred = y - y.mean()
            order = np.argsort(multiplier * centred, kind="stable")[: min(most, len(rows) - 1)]
            counts = np.arange(len(order) + 1)
            kept, deleted = len(rows) - counts, np.r_[0.0, centred[order]]
            rise = multiplier * (centred.sum() - deleted.cumsum()) / kept
            error = np.abs(y).max() * np.log2(2 * len(rows)) + (counts + 1) * np.abs(centred).sum() / kept
            rises[cell], errors[cell] = (
                np.pad(each, (0, most - len(order)), "edge") for each in (rise, error)
            )
            value += multiplier * y.mean()
            ranked.append(rows[order])
        return cls(value, ranked, rises, roundoff * errors)

    def furthest(self, size: int) -> tuple[float, IntArray]:
        """At least the most that ``sign * estimate`` can be without `size` rows, and the rows that take it there."""
        first, second = (self.rises + self.errors)[:, : size + 1]
        share = int(np.argmax(first + second[::-1]))
        chosen = [rows[:count] for rows, count in zip(self.ranked, (share, size - share), strict=False)]
        return float(self.value + first[share] + second[size - share]), np.concatenate(chosen)
