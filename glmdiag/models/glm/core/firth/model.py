"""Firth's logistic regression as a function of its case weights, which move the penalty too."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from glmdiag._typing import Array
from glmdiag.models.glm.core.capabilities import GlmLikelihood
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.covariance import ErrorSpec
from glmdiag.models.glm.core.firth.fit import FirthInference
from glmdiag.models.glm.core.firth.objective import Penalised
from glmdiag.models.glm.core.firth.paths import FirthPaths
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.paths import GlmShifts
from glmdiag.models.glm.core.wald import GlmJackknife, GlmWald
from glmdiag.protocol import Shifts, Status, refuse
from glmdiag.solvers.operator import Solver

_SMALL_RISE = 1e-3  # below this a difference of two objectives has too few digits
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(3)


@dataclass(frozen=True, eq=False)
class FirthWald(GlmWald):
    """logistf's covariance: the inverse of the augmented information ``B = X' diag((W + h) v) X``."""

    @cached_property
    def _unrepaired(self) -> Array:
        fit = cast(FirthInference, self.cases.inference)
        if fit.estimate.status == Status.NOT_CONVERGED:
            return np.full((fit.coordinates.width,) * 2, np.nan)
        return fit.coordinates.to_coef(fit.coordinates.to_coef(self._inverse).T)

    @cached_property
    def _inverse(self) -> Array:
        fit = cast(FirthInference, self.cases.inference)
        axes = fit.expected.whitening
        return axes @ np.linalg.solve(axes.T @ fit.optimum.augmented_information() @ axes, axes.T)

    def variance(self, contrast: Array) -> float:
        if self.cases.inference.estimate.status == Status.NOT_CONVERGED:
            return np.nan
        pulled = self.cases.inference.coordinates.pull(contrast)
        return float(pulled @ self._inverse @ pulled)

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        fit = cast(FirthInference, self.cases.inference)
        at, block = fit.optimum, fit.optimum.block
        squares = (block.X @ (self._inverse @ fit.coordinates.pull(contrast))) ** 2
        # In each row's W v, which enters B directly, through its own hat value, and through all the others.
        by_information = at.spread(squares * block.weight * at.variance**2) - squares * (
            1 + at.variance * at.q
        )
        by_eta = (block.weight * by_information - at.hat() * squares) * at.variance * (1 - 2 * at.mu)
        by_weight = np.where(self.cases.active, block.prior * at.variance * by_information, 0.0)
        return by_eta @ self.cases.data.X, by_weight


class FirthLikelihood(GlmLikelihood):
    def displacement(self, shifts: Shifts) -> Array:
        assert isinstance(shifts, GlmShifts)
        quadratic = self.curvature(shifts) / 2
        return np.array([2 * self._rise(*each) for each in zip(shifts.beta, quadratic, strict=True)])

    def _rise(self, shift: Array, roughly: float) -> float:
        optimum = cast(FirthInference, self._fit).optimum
        if not roughly < _SMALL_RISE:
            at = Penalised.at(optimum.block, optimum.beta + shift)
            return np.nan if at is None else at.value() - optimum.value()
        along = (Penalised.at(optimum.block, optimum.beta + shift * (1 + node) / 2) for node in _NODES)
        return float(_NODE_WEIGHTS @ [np.nan if at is None else at.gradient() @ shift for at in along]) / 2


class FirthModel(GlmModel):
    inference: FirthInference

    def __init__(self, cases: FittedCases, errors: ErrorSpec) -> None:
        super().__init__(cases, errors)
        self.likelihood = FirthLikelihood(cases)

    @cached_property
    def wald(self) -> GlmWald | GlmJackknife:  # type: ignore[override]
        return super().wald if self.errors.kind == "jackknife" else FirthWald(self.whole, self.sandwich)

    def paths(self, count: int) -> FirthPaths:
        return FirthPaths(self.cases)

    @property
    def refit_cost(self) -> float:
        n, p = self.cases.block.X.shape
        return 10 * (n * (p**2 + 10 * p + 120) + 1.5e6) + n * p * min(n, p**2)

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        pulls = self.inference.optimum.pulls_along(self._direction(gradient, solver))
        return np.where(self.cases.active, -self.cases.data.prior * pulls, 0.0)

    def deletion_effects(self, gradient: Array) -> Array:
        """The scoring step of the likelihood alone: a deleted case hands its part of the penalty to the others."""
        fit, classical = self.inference, self.cases.classical
        reach = self.cases.block.X @ fit.expected.solve(fit.coordinates.pull(gradient))
        return -reach * classical.score / classical.slack

    def complexity(self) -> float:
        refuse("complexity()", "complexity", "Firth's penalty depends on the weights too.")
