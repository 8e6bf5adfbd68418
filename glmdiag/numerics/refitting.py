"""Paths, derivatives and deletion effects by refitting: the default of every model, and the check of fast routes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.protocol import Model, Paths, Status, refuse
from glmdiag.solvers.operator import Solver

# Paths are nearly straight, so a long step loses little, and it outweighs the noise of an iterative fit.
_STEP = 0.01


@dataclass(frozen=True)
class RefitShifts:
    """See `protocol.Shifts`."""

    status: IntArray
    coef_changes: Array
    score_changes: Array  # with no columns if the model has no scores
    active: BoolArray

    def coef(self) -> Array:
        return self.coef_changes.copy()

    def scores(self, fits: slice) -> Array:
        return self.score_changes[fits].copy()

    def score_of(self, cases: IntArray) -> Array:
        return self.score_changes[np.arange(len(cases)), cases]

    def mean_square(self) -> Array:
        return np.square(self.score_changes[:, self.active]).reshape(len(self.status), -1).mean(axis=1)


@dataclass(frozen=True)
class RefitPaths:
    """See `protocol.Paths`."""

    model: Model
    batch_size: int = 16
    step: float = _STEP

    def representatives(self, cases: IntArray) -> IntArray:
        return np.where(self.model.active[cases], cases, -1)

    def at(self, cases: IntArray, omega: Array) -> RefitShifts:
        return self.shifts_to(self._reweighted(cases, omega))

    def without(self, sets: Sequence[IntArray]) -> RefitShifts:
        return self.shifts_to(self.model.refit_each([(cases, np.zeros(len(cases))) for cases in sets]))

    def slopes(self, cases: IntArray) -> RefitShifts:
        near, far = (self.at(cases, np.full(len(cases), 1 - each * self.step)) for each in (1, 2))
        coef = (far.coef_changes - 4 * near.coef_changes) / (2 * self.step)
        scores = (far.score_changes - 4 * near.score_changes) / (2 * self.step)
        return RefitShifts(np.maximum(near.status, far.status), coef, scores, self.model.active)

    def slopes_of(self, value: Callable[[Any], Any]) -> Array:
        """The derivative of any function of a fit in each case weight: one-sided, and of second order."""
        model, cases = self.model, np.flatnonzero(self.model.active)
        start = np.asarray(value(model))
        near, far = (
            np.array([value(fit) if fit.status == model.status else np.nan * start for fit in fits]) - start
            for fits in (self._reweighted(cases, 1 - each * self.step) for each in (1, 2))
        )
        slopes = np.zeros((len(model.active), *start.shape))
        slopes[cases] = ((far - 4 * near).T / (2 * self.step * model.case_weights[cases])).T
        return slopes

    def _reweighted(self, cases: IntArray, omega: Array | float) -> list[Model]:
        if not self.model.takes_weights and np.any(omega * (1 - omega)):
            refuse(
                "A derivative or a path", "weights", "Use deletion, or give the function a weights argument."
            )
        weights = omega * self.model.case_weights[cases]
        return self.model.refit_each(list(zip(cases[:, None], weights[:, None], strict=True)))

    def shifts_to(self, fits: Sequence[Model]) -> RefitShifts:
        model, status = self.model, np.array([fit.status for fit in fits], np.int8)
        coef = np.array([np.where(fit.undetermined, np.nan, fit.coef) for fit in fits]) - model.coef
        coef[:, model.undetermined] = 0.0
        scores = np.array([_scores(fit) for fit in fits]) - _scores(model)
        return RefitShifts(status, coef, scores, model.active)


def _scores(model: Model) -> Array:
    return np.zeros(0) if model.predictor is None else model.predictor.scores


class BaseModel(Model):
    """A model that needs only `coef`, `case_weights`, `active`, `status` and `refit`."""

    def paths(self, count: int) -> Paths:
        return RefitPaths(self)

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        return RefitPaths(self).slopes_of(lambda fit: gradient @ fit.coef)

    def deletion_effects(self, gradient: Array) -> Array:
        cases, effects = np.flatnonzero(self.active), np.zeros(len(self.active))
        shifts = RefitPaths(self).without(list(cases[:, None]))
        effects[cases] = np.where(shifts.status == Status.OK, shifts.coef_changes @ gradient, np.nan)
        return effects
