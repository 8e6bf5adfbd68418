"""Quantile regression without a penalty.

The solver needs one, so it gets a ridge on the whitened columns that is too small to move the fit, and
`linear_programme` proves that it has not. Where several fits are optimal, the ridge picks the one whose fitted values
have the least variance.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from glmdiag._typing import Array, BoolArray, Matrix
from glmdiag._work import Work
from glmdiag.errors import FitError, warn
from glmdiag.models.piecewise.core.data import ResidualLoss, WhitenedData
from glmdiag.models.piecewise.core.linear_programme import certify_fit, has_one_solution
from glmdiag.models.piecewise.core.model import RegressionModel
from glmdiag.models.piecewise.core.nid import NidWald
from glmdiag.models.piecewise.core.steps import StepPath, StepPaths
from glmdiag.numerics.active_set.data import TrainingData
from glmdiag.numerics.active_set.kernels import Kernel
from glmdiag.numerics.active_set.model import DecisionFunction, Estimate
from glmdiag.numerics.active_set.solve import DualSolution, solve
from glmdiag.numerics.active_set.state import DualIterate
from glmdiag.numerics.coordinates import NullSpace
from glmdiag.protocol import PARTIAL, Status
from glmdiag.solvers.operator import Solver

_RIDGE = 1e-8  # the pull of the ridge, beside that of a typical case
_ATTEMPTS = 4
_LEAST_VARIANCE = 1e-5  # of any combination of the solver's columns; below this they are whitened again


@dataclass(frozen=True, eq=False)
class _EstimableScores(DecisionFunction):
    aliases: NullSpace
    reference: Array  # `scores`, with a value for every case

    def scores_of(self, X: Matrix, offset: Array | None) -> Array:
        scores = self.data.decision(X[:, 1:], self.coef, self.reference)
        return np.where(self.aliases.components(X).any(axis=1), np.nan, scores)


class UnpenalisedModel(RegressionModel):
    """Quantile regression at given case weights. Its `lam` is 0."""

    noun = "quantile regression"
    data: WhitenedData

    def __init__(
        self, data: WhitenedData, weights: Array, case_weights: Array, lam: float, estimate: Estimate
    ) -> None:
        super().__init__(data, weights, case_weights, lam, estimate)
        scores = self.scores
        if data.aliases.dimension and not self.active.all():
            is_open = data.aliases.components(np.column_stack([np.ones(len(scores)), self.X])).any(axis=1)
            scores = np.where(is_open & ~self.active, np.nan, scores)
        self.predictor = _EstimableScores(
            data, self.coef, scores, None, self.threshold, data.aliases, self.scores
        )

    @classmethod
    def fit(
        cls, data: Any, weights: Array, case_weights: Array, lam: float, near: DualIterate | None
    ) -> Self:
        active = weights * case_weights > 0
        if active.any() and not np.array_equal(active, data.counted):
            rows = data.design[active]
            if data.has_lost_rank or np.linalg.eigvalsh(rows.T @ rows)[0] < _LEAST_VARIANCE * len(rows):
                data, near = data.among(active), None
        return super().fit(data, weights, case_weights, lam, near)

    @classmethod
    def _solve(cls, data: TrainingData, lam: float, weights: Array, near: DualIterate | None) -> DualSolution:
        upper, scale = data.per_row(weights), data.hinges.scale
        ridge = largest = _RIDGE * float(np.median(upper[upper > 0])) / scale
        for _ in range(_ATTEMPTS):
            solution = solve(data.problem(ridge), upper, data.work, near)
            pull = ridge * np.linalg.norm(solution.iterate.coef[1:]) / (largest * scale)
            if solution.certified and pull <= 30 and certify_fit(solution).optimal[0]:
                return solution
            ridge, near = ridge / max(pull, 30) if solution.certified else ridge * 10, None
        return replace(solution, gap=np.inf)

    @classmethod
    def _report(cls, data: Any, solution: DualSolution, weights: Array) -> Estimate:
        estimate = Estimate.of(data, solution, weights)
        objective = float(weights @ data.loss.value(estimate.scores, data.loss.y))
        status = Status.RANK_LOST if data.has_lost_rank else Status.OK
        return estimate._replace(status=int(status), objective=objective)

    def require_certified(self) -> Self:
        if self.status == Status.NOT_CONVERGED:
            raise FitError(
                "This quantile regression could not be solved exactly, because rounding error swamps its optimality "
                "conditions. Look for weights or values that are many orders of magnitude from the rest."
            )
        return self

    def require_optimum(self, what: str) -> None:
        if self.status != Status.RANK_LOST:
            super().require_optimum(what)

    @property
    def undetermined(self) -> BoolArray:
        left_out = ~np.isin(np.arange(len(self.coef)), self.data.columns)
        if self.status not in (Status.OK, *PARTIAL):
            return np.ones(len(self.coef), bool)
        return left_out | self.data.null.involved if self.data.has_lost_rank else left_out

    def confounded(self, rows: Matrix) -> BoolArray:
        return self.data.aliases.confounded(rows)

    @property
    def determined_part(self) -> Self:
        """Where rank is lost, the same fit as one of the directions that are left."""
        return self._part if self.status == Status.RANK_LOST else self

    @cached_property
    def _part(self) -> Self:
        estimate = self.estimate._replace(status=int(Status.OK))
        return type(self)(self.data, self.weights, self.case_weights, 0.0, estimate)

    @cached_property
    def wald(self) -> NidWald:  # type: ignore[override]
        data, weights, case_weights, fit = self.data, self.weights, self.case_weights, type(self).fit
        exists = self.status in (Status.OK, *PARTIAL)
        return NidWald(
            data,
            weights,
            case_weights * exists,
            lambda tau: fit(data.at_quantile(tau), weights, case_weights, 0.0, None),
        )

    def _leverages(self) -> Array:
        """Those of unweighted least squares, which say where rank is lost and not how the fit moves."""
        rows = self.data.design * self.active[:, None]
        return np.einsum("ij,ij->i", rows @ np.linalg.inv(rows.T @ rows), rows)

    def needed_cases(self) -> BoolArray:
        """These may lose rank, or nearly so; `StepPaths` refits without each to see."""
        return self._leverages() > 1 - 10 * _LEAST_VARIANCE

    @cached_property
    def is_unique(self) -> bool:  # type: ignore[override]
        return has_one_solution(self.solution)

    @property
    def intercept_is_open(self) -> bool:
        return not self.is_unique

    def is_continuous(self, contrast: Array | None) -> bool:
        return self.is_unique

    def warn_of_derivatives(self) -> None:
        warn(
            "Without a penalty, a quantile regression is a step function of each case's weight. The derivatives of its "
            f"coefficients, and local influence, are 0{'' if self.is_unique else ', or NaN where it jumps at once,'} "
            "and give no ranking. Use cooks_distance(), influence().dfbeta or global influence."
        )

    @property
    def refit_cost(self) -> float:
        """The standard errors take two more fits."""
        return 4 * super().refit_cost

    def complexity(self) -> float:
        """The rank: some optimum passes through that many independent cases."""
        return float(len(self.data.columns))

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        return np.zeros(len(self.active))

    def paths(self, count: int) -> StepPaths:
        return StepPaths(self._solved, count, self.refit, self.case_weights, self.paths)

    def case_path(self, case: int) -> StepPath:
        return StepPath(self.paths(1), case)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"precision": self.data.precision, "candidates": self.data.candidates}

    @classmethod
    def _stored_data(cls, state: dict[str, Any], X: Array, y: Array, kernel: Kernel) -> WhitenedData:
        loss = ResidualLoss(y, state["tau"])
        return WhitenedData(X, loss, state["counted"], state["precision"], Work(), state["candidates"])
