"""A lasso's capabilities. `protocol` says what each member means."""

from dataclasses import dataclass

import numpy as np

from glmdiag._typing import Array, Matrix
from glmdiag.models.lasso.core.problem import FAMILIES, Problem
from glmdiag.models.lasso.core.ties import Ties


@dataclass(frozen=True, eq=False)
class LinearScores:
    problem: Problem
    beta: Array
    ties: Ties
    scores: Array
    signs: Array | None
    threshold = 1e-10

    def features(self, X: Matrix) -> Matrix:
        return X

    def scores_of(self, X: Matrix, offset: Array | None) -> Array:
        rows = self.problem.rows(X)
        scores = rows @ self.beta + self.problem.level + (0.0 if offset is None else offset)
        return np.where(self.ties.moves(rows), np.nan, scores)


@dataclass(frozen=True, eq=False)
class HalfDeviance:
    y: Array
    family: str
    piecewise_linear = False

    def value(self, scores: Array, y: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return FAMILIES[self.family].terms(scores, y).value

    def slope(self, scores: Array, y: Array, direction: Array | None = None) -> Array:
        return FAMILIES[self.family].terms(scores, y).slope
