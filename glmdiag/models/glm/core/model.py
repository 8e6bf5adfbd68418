"""A GLM as a function of its case weights: the `protocol.Model`."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.errors import FitError
from glmdiag.models.glm.core import capabilities
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.covariance import Covariance, ErrorSpec
from glmdiag.models.glm.core.information import MeanHessian
from glmdiag.models.glm.core.least_squares import least_squares_of
from glmdiag.models.glm.core.paths import GlmPaths
from glmdiag.models.glm.core.wald import GlmJackknife, GlmWald
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.numerics.refitting import BaseModel
from glmdiag.numerics.rows import typical_coefficients
from glmdiag.protocol import Status, refuse
from glmdiag.solvers.operator import Solution, Solver

_REASONS = {
    Status.SEPARATED: "is separated. Remove or merge the terms that the warning named, or set lam > 0 or, for a logit, "
    "firth=True",
    Status.RANK_LOST: "has lost rank. Fit the model afresh to the remaining rows",
    Status.NOT_CONVERGED: "did not converge. Try another link or a simpler model",
}


class GlmModel(BaseModel):
    default_measure, refits_only = "cook", False
    whole: FittedCases  # `cases`, unless this is a `determined_part`
    predictor: capabilities.GlmPredictor
    loss: capabilities.HalfDeviance
    quadratic: capabilities.GlmQuadratic

    def __init__(self, cases: FittedCases, errors: ErrorSpec) -> None:
        self.cases, self.inference, self.whole = cases, cases.inference, cases
        self.status, self.coef = self.inference.estimate.status, self.inference.estimate.coef
        self.case_weights, self.total_weights, self.active = (
            cases.data.case,
            cases.data.weight,
            cases.data.weight > 0,
        )
        self.predictor = capabilities.GlmPredictor(cases)
        self.loss = capabilities.HalfDeviance(self.inference.loss, cases.data.y)
        self.errors, self.sandwich = errors, Covariance(self.inference, errors)
        self.cook = self.likelihood = capabilities.GlmLikelihood(cases)
        self.one_step, self.quadratic = capabilities.ScoringStep(cases), capabilities.GlmQuadratic(cases)
        self.least_squares = least_squares_of(cases)

    def of(self, cases: FittedCases) -> Self:
        """The same kind of model for another fit, or for other cases of this one."""
        return type(self)(cases, self.errors)

    @cached_property
    def wald(self) -> GlmWald | GlmJackknife:  # type: ignore[override]
        cases = self.whole
        if self.errors.kind != "jackknife":
            return GlmWald(cases, self.sandwich)
        # It deletes from a copy of this model, since a cycle of references would keep the data alive.
        twin = type(self)(cases, self.errors.differentiable())
        guide = GlmWald(cases, twin.sandwich)
        return GlmJackknife(twin, cases.data.cluster, self.sandwich.df, guide.caveat, guide=guide)

    @property
    def is_repaired(self) -> bool:
        """See `GlmWald.is_repaired`."""
        return self.errors.ways == 2 and isinstance(self.wald, GlmWald) and self.wald.is_repaired

    def refit(self, cases: IntArray, weights: Array) -> Self:
        return self.of(self.whole.refit(cases, weights))

    @property
    def determined_part(self) -> Self:
        """Its tests, scores and refits stay those of the whole fit, in which the separated cases count."""
        return self if self.status == Status.OK else self._part or self

    @cached_property
    def _part(self) -> Self | None:
        if (cases := self.cases.determined_part) is self.cases:
            return None
        part = self.of(cases)
        part.whole, part.predictor = self.cases, self.predictor
        part.wald, part.sandwich = self.wald, self.sandwich
        return part

    def confounded(self, rows: Matrix) -> BoolArray:
        return self.inference.confounded(rows)

    def paths(self, count: int) -> GlmPaths:
        return GlmPaths(self.cases, count)

    @property
    def undetermined(self) -> BoolArray:
        return self.inference.undetermined

    def require_optimum(self, what: str) -> None:
        if self.determined_part.status != Status.OK:
            raise FitError(f"Cannot give {what}: the fit {_REASONS[self.status]}.")

    @property
    def refit_cost(self) -> float:
        if not self.cases.complete:
            return 1e12  # several passes over the partitions: searches make as few refits as they can
        block = self.cases.block
        n, p = block.X.shape
        if is_wide(block):
            one_pass = 300.0 * block.X.nnz  # a solve by conjugate gradients
        elif block.is_sparse:
            one_pass = 30.0 * block.X.nnz**2 / n + p**3 / 20 + 20 * p**2
        else:
            one_pass = n * (p**2 / 8 + 10 * p + 120) + p**3 / 20
        return (one_pass + 5e5) * (1 if self.inference.loss.quadratic else 3)

    def leverages(self) -> Array | None:
        part = self.determined_part
        return part.cases.classical.hat() if part.status == Status.OK and self.quadratic.can_whiten else None

    def complexity(self) -> float:
        """The trace of the hat matrix that the observed Hessian gives; without a penalty, the rank."""
        part = self.determined_part
        if not part.inference.penalised:
            return float(part.cases.block.width)
        if not self.quadratic.can_whiten:
            refuse("complexity()", "quadratic", "This sparse design is too wide to factorise.")
        return float(part.quadratic.leverages().sum())

    def coefficient_sizes(self) -> Array:
        return typical_coefficients(self.cases.data.X, self.cases.eta[self.active])

    @cached_property
    def hessian(self) -> MeanHessian:
        if not self.cases.complete:
            refuse("A solver", "memory", "Use on(h), which applies the inverse Hessian directly.")
        return MeanHessian(self.cases.block, self.inference.observed)

    def solve(self, v: Array, solver: Solver) -> Solution:
        """``H^-1 v``, with H the observed Hessian over the number of observations."""
        coordinates = self.inference.coordinates
        solution = solver.solve(self.hessian, coordinates.pull(v))
        return replace(
            solution, x=coordinates.to_coef(solution.x * self.inference.nobs / self.hessian.n, np.nan)
        )

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        return 0.0 - (self.cases.block.X @ self._direction(gradient, solver)) * self.cases.slope

    def _direction(self, gradient: Array, solver: Solver | None) -> Array:
        """The inverse Hessian times a gradient in the coefficients, in working coordinates."""
        pulled = self.inference.coordinates.pull(gradient)
        if solver is None:
            return self.inference.observed.solve(pulled)
        return solver.solve(self.hessian, pulled).x / self.hessian.n

    def deletion_effects(self, gradient: Array) -> Array:
        """One Newton step; for a wide design, which has no leverages to hand, the first-order effect."""
        first_order = -self.case_weights * self.case_derivatives(gradient)
        if not self.quadratic.can_whiten:
            return first_order
        slack = 1 - self.quadratic.leverages()
        return first_order / np.where(slack > 1e-12, slack, np.nan)
