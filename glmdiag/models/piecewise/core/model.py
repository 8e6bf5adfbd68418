"""A regression with a piecewise linear loss and a penalty: the `Model` of the model protocol."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmdiag._typing import Array, BoolArray
from glmdiag._work import Work
from glmdiag.diagnostics.along_paths import EffectsAlongPaths
from glmdiag.errors import FitError
from glmdiag.models.piecewise.core.data import RegressionData, ResidualLoss
from glmdiag.numerics.active_set.data import TrainingData
from glmdiag.numerics.active_set.kernels import Kernel
from glmdiag.numerics.active_set.model import DecisionFunction, Estimate, HingeModel
from glmdiag.protocol import Status


class RegressionModel(EffectsAlongPaths, HingeModel):
    """Support vector regression, or quantile regression with a penalty, at given case weights."""

    noun, status_when_lost = "regression", Status.RANK_LOST
    data: RegressionData
    loss: ResidualLoss

    def __init__(
        self, data: RegressionData, weights: Array, case_weights: Array, lam: float, estimate: Estimate
    ) -> None:
        super().__init__(data, weights, case_weights, lam, estimate)
        self.predictor = DecisionFunction(data, self.coef, self.scores, None, self.threshold)
        self.loss = replace(data.loss, tolerance=self.threshold)

    @classmethod
    def _without_optimum(cls, data: TrainingData, weights: Array) -> Estimate | None:
        return None if weights.any() else Estimate.missing(data, Status.FAILED)

    def needed_cases(self) -> BoolArray:
        return self.active & (np.count_nonzero(self.active) == 1)

    def require_optimum(self, what: str) -> None:
        if self.require_certified().status != Status.OK:
            raise FitError(f"Cannot give {what}: no case of positive weight is left. Drop fewer cases.")

    @property
    def set_names(self) -> dict[int, str]:
        if self.loss.epsilon:
            return {2: "below", 1: "lower edge", 0: "inside", -1: "upper edge", -2: "above"}
        below = int(self.data.y[0]) * self.data.hinges.count
        return {below: "below", 0: "on", -below: "above"}

    def shown_dual(self, dual: Array) -> Array:
        """Each case's pull on the fit, which is positive for a case above it."""
        return self.data.hinges.unit * self.data.y * dual + 0.0

    @property
    def is_unique(self) -> bool:
        """Whether no other fit has the same objective."""
        return not self.intercept_is_open

    def residuals(self, scores: Array) -> Array:
        """(n,) ``y - f`` for a score of each case, to be shown: one that is 0 within the tolerance is 0."""
        return np.where(np.abs(self.y - scores) <= self.threshold, 0.0, self.y - scores)

    def to_state(self) -> dict[str, Any]:
        loss = self.data.loss
        return super().to_state() | {"tau": loss.tau, "epsilon": loss.epsilon, "counted": self.data.counted}

    @classmethod
    def _stored_data(cls, state: dict[str, Any], X: Array, y: Array, kernel: Kernel) -> RegressionData:
        loss = ResidualLoss(y, state["tau"], state["epsilon"])
        return RegressionData(X, loss, state["counted"], kernel, state["centre"], state["scale"], Work())
