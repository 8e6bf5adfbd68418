"""A fitted SVM: the `Model` of the model protocol."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmdiag._checks import number
from glmdiag._typing import Array, BoolArray
from glmdiag._work import Work
from glmdiag.diagnostics.along_paths import EffectsAlongPaths
from glmdiag.errors import FitError
from glmdiag.numerics.active_set.data import TrainingData, scaling
from glmdiag.numerics.active_set.hinges import Hinges
from glmdiag.numerics.active_set.kernels import Kernel
from glmdiag.numerics.active_set.model import DecisionFunction, Estimate, HingeModel, checked_arrays
from glmdiag.protocol import Status

_DEFAULT_WORK = Work()


def fit_svm(
    X: Array,
    y: Array,
    weights: Array,
    *,
    kernel: Kernel,
    lam: float,
    standardise: BoolArray,
    work: Work = _DEFAULT_WORK,
) -> "SvmModel":
    """Minimise ``sum_i weights_i (1 - y_i f(x_i))_+ + lam/2 |g|^2`` over ``f = b + g``.

    X has no constant column and y is -1 or +1. The columns in the mask `standardise` are centred and scaled
    by their unweighted mean and standard deviation over the cases of positive weight.
    """
    X, y, weights = checked_arrays(X, y, weights)
    lam = number("lam", lam, 0.0, strict=True)
    if not _has_both_classes(y, weights):
        raise FitError("An SVM needs cases of positive weight in both classes; one class has none.")
    units = scaling(X, weights > 0, np.asarray(standardise, bool), kernel)
    return SvmModel.first_fit(TrainingData(X, Hinges.of_classes(y), kernel, *units, work), weights, lam)


def _has_both_classes(y: Array, weights: Array) -> bool:
    return bool(weights[y > 0].any() and weights[y < 0].any())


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


class SvmModel(EffectsAlongPaths, HingeModel):
    """An SVM at given case weights. `fit_svm` makes one."""

    noun, status_when_lost = "SVM", Status.CLASS_LOST

    def __init__(
        self, data: TrainingData, weights: Array, case_weights: Array, lam: float, estimate: Estimate
    ) -> None:
        super().__init__(data, weights, case_weights, lam, estimate)
        self.predictor = DecisionFunction(data, self.coef, self.scores, self.y, self.threshold)
        self.loss = Hinge(self.y, self.threshold)

    @classmethod
    def _without_optimum(cls, data: TrainingData, weights: Array) -> Estimate | None:
        """With one class left, g = 0 and the intercept can be anything from that class's label outwards."""
        if _has_both_classes(data.y, weights):
            return None
        n, coef = len(weights), Estimate.missing(data, Status.CLASS_LOST).coef
        coef[0] = np.sign(data.y @ weights)
        return Estimate(int(Status.CLASS_LOST), coef, np.zeros(n), np.full(n, coef[0]), np.inf, 0.0, 0.0, 0.0)

    @property
    def set_names(self) -> dict[int, str]:
        return {-1: "left", 0: "elbow", 1: "right"}

    def needed_cases(self) -> BoolArray:
        positive = self.y > 0
        sizes = [np.count_nonzero(self.active & members) for members in (positive, ~positive)]
        return self.active & (np.where(positive, *sizes) == 1)

    @property
    def intercept_interval(self) -> tuple[float, float]:
        if self.status == Status.CLASS_LOST and self.intercept:
            return (1.0, np.inf) if self.intercept > 0 else (-np.inf, -1.0)
        return super().intercept_interval

    def margins(self, scores: Array) -> Array:
        """(n,) ``y f`` for a score of each case, to be shown: one that is 0 within the tolerance is 0."""
        return np.where(np.abs(scores) <= self.threshold, 0.0, self.y * scores)

    def require_optimum(self, what: str) -> None:
        if self.status != Status.OK:
            raise FitError(f"Cannot give {what}: the fit has no case left in one class. Drop fewer cases.")

    @classmethod
    def _stored_data(cls, state: dict[str, Any], X: Array, y: Array, kernel: Kernel) -> TrainingData:
        return TrainingData(X, Hinges.of_classes(y), kernel, state["centre"], state["scale"], _DEFAULT_WORK)
