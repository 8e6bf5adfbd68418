"""A fitted lasso, as the diagnostics see it."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import derivatives
from glmdiag.diagnostics.targets import Linear
from glmdiag.models.lasso.core.capabilities import HalfDeviance, LinearScores
from glmdiag.models.lasso.core.fit import LassoFit
from glmdiag.models.lasso.core.paths import LassoPaths
from glmdiag.models.lasso.core.taylor import Taylor
from glmdiag.models.lasso.core.threshold import BeyondThreshold
from glmdiag.protocol import Model, Status
from glmdiag.solvers.operator import Solver

_FEW_NUMBERS = 20_000  # up to here, a search ranks the cases by exact deletion


class LassoModel(Model):
    default_measure = "margin"
    refits_only = False
    predictor: LinearScores
    loss: HalfDeviance

    def __init__(self, fit: LassoFit) -> None:
        self.fit, self.status, self.case_weights = fit, fit.status, fit.case_weights
        data, problem = fit.data, fit.problem
        self.total_weights = data.prior * fit.case_weights
        self.active, self.selected = self.total_weights > 0, fit.selected
        self.coef = problem.coef(np.nan_to_num(fit.beta))
        beta = fit.beta * np.nan if fit.status else fit.beta
        binary = data.family == "binomial" and not np.vdot(data.y, 1 - data.y)
        scores = problem.linear(beta) + problem.level + data.offset
        self.predictor = LinearScores(problem, beta, fit.ties, scores, 2 * data.y - 1 if binary else None)
        self.loss = HalfDeviance(data.y, data.family)

    def refit(self, cases: IntArray, weights: Array) -> Self:
        return type(self)(self.fit.reweighted(cases, weights))

    def with_lam(self, lam: float) -> Self:
        return type(self)(LassoFit(self.fit.data, self.case_weights, lam, self.fit))

    def paths(self, count: int) -> LassoPaths:
        return LassoPaths(self.fit, Taylor.of(self.fit, count))

    @property
    def objective(self) -> float:
        return np.nan if self.status else self.fit.problem.total * self.fit.problem.objective(self.fit.beta)

    @property
    def largest_lam(self) -> float | None:
        empty = self
        while empty.selected.any():
            empty = empty.with_lam(1e3 * empty.fit.lam)
        problem, penalised = empty.fit.problem, ~self.fit.problem.free
        correlations = np.abs(empty.fit.solution.correlations)
        correlations[correlations <= empty.fit.problem.rounding(empty.fit.beta, empty.fit.solution.terms)] = (
            0.0
        )
        return empty.fit.lam * float((correlations[penalised] / problem.l1[penalised]).max()) or None

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        if not gradient.any():
            return np.zeros(len(self.active))
        if self.fit.is_at_kink or not self.fit.tableau.exists:
            used = np.flatnonzero(gradient)
            return derivatives(self, Work(progress=False))[:, used] @ gradient[used]
        return self._responses(gradient) / np.where(self.active, self.case_weights, 1.0)

    def deletion_effects(self, gradient: Array) -> Array:
        effects, cases = np.zeros(len(self.active)), np.flatnonzero(self.active)
        if gradient.any() and self._is_small:
            shifts = self.paths(len(cases)).at(cases, np.zeros(len(cases)))
            effects[cases] = shifts.changes @ self.fit.problem.rows(gradient[None])[0]
        elif gradient.any() and self.fit.tableau.exists:
            effects = self.one_step_effects(self._responses(gradient))
        return effects

    def one_step_effects(self, responses: Array) -> Array:
        """From derivatives in omega to deletion with the selection held fixed, kept finite at leverage 1."""
        return -responses / np.maximum(1 - self.fit.tableau.leverages, 0.02)

    def _responses(self, gradient: Array) -> Array:
        tableau = self.fit.tableau
        combination = self.fit.problem.rows(gradient[None])[0] / tableau.root
        return tableau.pull * tableau.responses(combination * tableau.selected) + 0.0

    @property
    def _is_small(self) -> bool:
        rows, width = self.fit.problem.Z.shape
        return rows * (width + rows * (not self.fit.problem.is_quadratic)) <= _FEW_NUMBERS

    def leverages(self) -> Array | None:
        return self.fit.tableau.leverages if self.status == Status.OK and self.fit.tableau.exists else None

    def complexity(self) -> float:
        if self.fit.data.l1_ratio == 1:
            return float(self.selected.sum() + self.fit.data.has_intercept)
        return np.nan if (leverages := self.leverages()) is None else float(leverages.sum())

    @property
    def refit_cost(self) -> float:
        return 2e7 + self.fit.problem.Z.size * (100.0 + self.selected.sum())

    def continued(self, target: Any, side: float) -> Any:
        if not isinstance(target, Linear) or target.constant or np.count_nonzero(target.contrast) != 1:
            return target
        is_intercept = self.fit.data.has_intercept and target.contrast[0]
        return target if is_intercept else BeyondThreshold(target.name, target.contrast, side)

    def confounded(self, rows: Matrix) -> BoolArray:
        if self.status or not self.fit.open.any():
            return super().confounded(rows)
        dense = sparse.csr_array(rows).toarray()
        return self.fit.open & dense[self.fit.ties.moves(self.fit.problem.rows(dense))].any(axis=0)
