"""The factors of a least-squares problem, whether they were absorbed or written as dummies."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glmdiag._typing import BoolArray, IntArray, Matrix


@dataclass(frozen=True, eq=False)
class Factor:
    """Effects on disjoint sets of rows, which can be taken out by subtracting means."""

    codes: IntArray  # by row; -1 for a row that has none of the effects
    dummies: IntArray  # the columns that stand for the levels 0, 1, ...
    intercept: int | None = None  # the column that gives the baseline, which is the last level, its effect

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def is_nested_in(self, groups: IntArray) -> bool:
        """Whether each level lies within one group."""
        rows = self.codes >= 0
        group_of = np.zeros(self.count, np.intp)
        group_of[self.codes[rows]] = groups[rows]
        return bool((group_of[self.codes[rows]] == groups[rows]).all())


def absorbed_factor(codes: IntArray) -> Factor:
    return Factor(np.unique(codes, return_inverse=True)[1], np.zeros(0, np.intp))


def no_factor(n: int) -> Factor:
    return Factor(np.full(n, -1), np.zeros(0, np.intp))


def dummy_factors(X: Matrix, eligible: BoolArray, penalised: BoolArray) -> list[Factor]:
    """Each run of `eligible` columns of 0 and 1 that share no row; and the intercept, as a factor of one level."""
    n, intercept = X.shape[0], None
    runs: list[tuple[IntArray, list[int]]] = []
    for column, rows in _indicators(X, eligible):
        if len(rows) == n and intercept is None and not penalised[column]:
            intercept = column
            continue
        if not runs or (runs[-1][0][rows] >= 0).any():
            runs = [*sorted(runs, key=lambda run: -len(run[1]))[:3], (np.full(n, -1), [])]
        codes, columns = runs[-1]
        codes[rows] = len(columns)
        columns.append(column)
    factors = []
    for codes, columns in [*runs, (np.full(n, -1), [])]:
        # Under a penalty the intercept and the dummies are not the same as an effect for every level.
        has_baseline = intercept is not None and not penalised[columns].any() and (codes < 0).any()
        codes = np.where(codes < 0, len(columns), codes) if has_baseline else codes
        factors.append(Factor(codes, np.array(columns, np.intp), intercept if has_baseline else None))
    return [factor for factor in factors if factor.count]


def _indicators(X: Matrix, eligible: BoolArray) -> Iterator[tuple[int, IntArray]]:
    """The columns of 0 and 1, each with its rows of 1. A sparse X is stored by column, without zeros."""
    for column in np.flatnonzero(eligible).tolist():
        if sparse.issparse(X):
            entries = slice(*X.indptr[column : column + 2])
            rows, values = X.indices[entries], X.data[entries]
        elif X[0, column] in (0, 1):
            rows = np.flatnonzero(X[:, column])
            values = X[rows, column]
        else:
            continue
        if len(rows) and (values == 1).all():
            yield column, rows
