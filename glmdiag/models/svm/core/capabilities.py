"""An SVM's capabilities. `protocol` says what each member means."""

from dataclasses import dataclass

import numpy as np

from glmdiag._typing import Array, Matrix
from glmdiag.numerics.active_set.data import TrainingData


@dataclass(frozen=True, eq=False)
class DecisionFunction:
    data: TrainingData
    coef: Array
    scores: Array
    signs: Array
    threshold: float

    def features(self, X: Matrix) -> Matrix:
        """``[1, X]``, or ``[1, K(X, training cases)]``."""
        return X if self.data.linear else self.data.kernel_features(X[:, 1:])

    def scores_of(self, X: Matrix, offset: Array | None) -> Array:
        return self.data.decision(X[:, 1:], self.coef, self.scores)


@dataclass(frozen=True, eq=False)
class Hinge:
    y: Array
    tolerance: float
    piecewise_linear = True

    def value(self, scores: Array, y: Array) -> Array:
        return np.maximum(1 - y * scores, 0.0)

    def slope(self, scores: Array, y: Array, direction: Array | None = None) -> Array:
        """On the elbow it is 0 unless `direction` lowers the margin."""
        beyond = y * scores - 1
        sloping = beyond < -self.tolerance
        if direction is not None:
            sloping = sloping | ((beyond <= self.tolerance) & (y * direction < 0))
        return np.where(sloping, -y, 0.0)
