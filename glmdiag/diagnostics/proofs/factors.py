"""The factors of a least-squares problem, whether they were absorbed or written as dummies."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glmdiag._typing import BoolArray, IntArray, Matrix

MOST_FACTORS = 3  # that are worth trying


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
    """The longest runs of `eligible` columns of 0 and 1 that share no row; and the intercept, as one level."""
    n, intercept = X.shape[0], None
    runs: list[dict[int, IntArray]] = [{}]  # each holds its columns' rows
    last_run = np.zeros(n, np.intp)  # by row, counting from 1
    for column, rows in _indicators(X, eligible):
        if len(rows) == n and intercept is None and not penalised[column]:
            intercept = column
            continue
        if (last_run[rows] == len(runs)).any():
            runs.append({})
        runs[-1][column], last_run[rows] = rows, len(runs)
    factors = []
    for run in sorted(runs, key=len, reverse=True)[:MOST_FACTORS]:
        codes, columns = np.full(n, -1), np.array(list(run), np.intp)
        for level, rows in enumerate(run.values()):
            codes[rows] = level
        # Under a penalty the intercept and the dummies are not the same as an effect for every level.
        if intercept is None or penalised[columns].any() or codes.min() == 0:
            factors.append(Factor(codes, columns))
        else:
            factors.append(Factor(np.where(codes < 0, len(run), codes), columns, intercept))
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
