"""A least-squares problem, rewritten so that the target is the coefficient of one column and no row has a weight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.batches import members_of
from glmdiag.diagnostics.proofs.budget import require_room
from glmdiag.diagnostics.proofs.factors import Factor, absorbed_factor, dummy_factors, no_factor
from glmdiag.numerics.rows import dense
from glmdiag.protocol import LeastSquares


class Problem:
    """The rows of positive weight, and a target ``contrast @ coef``.

    What is deleted is a unit: a row, or a group of rows. Units are numbered from 0, and `labels` holds the
    caller's numbers for them.
    """

    def __init__(self, given: LeastSquares, contrast: Array, groups: IntArray | None = None) -> None:
        weights = given.prior_weights * given.case_weights
        rows = np.flatnonzero(weights > 0)
        self.X = given.X if len(rows) == len(weights) else given.X[rows]
        if sparse.issparse(self.X):
            self.X = sparse.csc_array(self.X, copy=True)
            self.X.sum_duplicates()
            self.X.eliminate_zeros()
        self.y, self.weights = (given.y - given.offset)[rows], weights[rows]
        self.contrast, self.ridge = contrast, np.broadcast_to(given.ridge, len(contrast))
        self.absorbed = [absorbed_factor(codes[rows]) for codes in given.absorbed]
        self.grouped = groups is not None
        self.labels, self.units = np.unique(rows if groups is None else groups[rows], return_inverse=True)
        self.frequencies = given.case_weights[rows]

    @property
    def width(self) -> int:
        """The number of columns, if every effect had one."""
        return len(self.contrast) + sum(factor.count for factor in self.absorbed)

    @cached_property
    def members(self) -> list[IntArray]:
        return members_of(self.units, len(self.labels))

    @cached_property
    def nobs(self) -> Array:
        """By unit, how many observations it holds."""
        return np.bincount(self.units, self.frequencies)

    @cached_property
    def factors(self) -> list[Factor]:
        """Those that could be absorbed, the one of most levels first. Groups can only take whole levels."""
        found = self.absorbed + dummy_factors(self.X, self.contrast == 0, self.ridge > 0)
        if self.grouped:
            found = [
                each for each in found if each.is_nested_in(self.units) and not self.ridge[each.dummies].any()
            ]
        return sorted(found, key=lambda factor: -factor.count) or [no_factor(len(self.y))]

    def absorbing(self, factor: Factor) -> "Regression":
        n, root = len(self.y), np.sqrt(self.weights)
        taken = [*factor.dummies, *([] if factor.intercept is None else [factor.intercept])]
        columns, penalised = np.setdiff1d(np.arange(len(self.contrast)), taken), np.flatnonzero(self.ridge)
        effects = [each for each in self.absorbed if each is not factor]
        width = len(columns) + sum(each.count for each in effects)
        require_room((n + len(penalised)) * (width + 1))
        matrix = np.zeros((n + len(penalised), width + 1), order="F")
        matrix[:n, : len(columns)], matrix[:n, -1], start = dense(self.X[:, columns]), self.y, len(columns)
        for each in effects:
            matrix[np.arange(n), start + each.codes] = 1.0
            start += each.count
        matrix[:n] *= root[:, None]
        # The penalty is a further row for each column, which no one can delete.
        matrix[n:, : len(columns)] = (penalised[:, None] == columns) * np.sqrt(self.ridge[columns])
        level_of = np.full(len(self.contrast), -1)
        level_of[factor.dummies] = np.arange(len(factor.dummies))
        codes = np.r_[factor.codes, level_of[penalised]]
        loadings = np.where(codes >= 0, np.r_[root, np.sqrt(self.ridge[penalised])], 0.0)

        contrast = np.r_[self.contrast[columns], np.zeros(width - len(columns))]
        involved = np.flatnonzero(contrast)
        sizes = np.linalg.norm(matrix[:, involved], axis=0)
        pivot = involved[np.argmin(sizes / np.abs(contrast[involved]))]
        x = matrix[:, pivot] / contrast[pivot]
        matrix[:, involved] -= np.outer(x, contrast[involved])
        matrix[:, pivot], contrast[pivot] = matrix[:, -2], contrast[-1]
        matrix[:, -2] = x
        levels = np.where(codes >= 0, codes, factor.count)
        return Regression(self, matrix, np.abs(contrast[:-1]), levels, loadings, factor.count)


@dataclass(frozen=True, eq=False)
class Regression:
    """Regress the last column on the others and on one factor. The target is the coefficient of the last but one."""

    problem: Problem
    matrix: Array  # the problem's rows times the roots of their weights, then those of the penalty
    mixing: Array  # how much of the target's column was subtracted from each earlier one, in size
    levels: IntArray  # by row; `level_count` for a row without an effect
    loadings: Array  # by row, its entry in its level's column
    level_count: int

    @cached_property
    def levels_by_group(self) -> IntArray:
        """How many levels each group takes with it."""
        levels, first = np.unique(self.levels, return_index=True)
        units = self.problem.units[first[levels < self.level_count]]
        return np.bincount(units, minlength=len(self.problem.labels))
