"""A fit by the active-set solver: what the SVM and the regressions share of the model protocol."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from glmdiag._checks import number
from glmdiag._keys import Keys
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.errors import DataError, FitError, warn
from glmdiag.numerics.active_set.case_path import HingePath
from glmdiag.numerics.active_set.data import TrainingData, scaling
from glmdiag.numerics.active_set.kernels import Kernel, blocks
from glmdiag.numerics.active_set.path_driver import PathDriver
from glmdiag.numerics.active_set.paths import HingePaths
from glmdiag.numerics.active_set.solve import DualSolution, scores_of, solve
from glmdiag.numerics.active_set.solved import SolvedFit
from glmdiag.numerics.active_set.start import first_basis
from glmdiag.numerics.active_set.state import GAP_LIMIT, DualIterate
from glmdiag.numerics.refitting import BaseModel
from glmdiag.numerics.rows import typical_coefficients
from glmdiag.protocol import Status

_MANY_CHANGES = 100  # with more rows reweighted than this, a linear refit is quicker from scratch

KERNEL_KEYS = Keys("name gamma degree coef0 function")
ESTIMATE_KEYS = Keys("status coef dual scores intercept_slack objective duality_gap tolerance")


class Estimate(NamedTuple):
    """What a fit reports, case by case and in the data's units."""

    status: int
    coef: Array
    dual: Array  # in the solver's units, between `Hinges.least_dual` times the weight and the weight
    scores: Array
    intercept_slack: float  # half the width of the interval of optimal intercepts
    objective: float
    duality_gap: float
    tolerance: float  # scores that differ by less are equal

    @classmethod
    def of(cls, data: TrainingData, solution: DualSolution, weights: Array) -> Self:
        iterate, problem, hinges = solution.iterate, solution.problem, data.hinges
        dual = data.split_dual(iterate.dual, weights)
        coef = (
            data.in_data_units(iterate.coef)
            if data.linear
            else np.r_[iterate.coef, data.y * dual / problem.lam]
        )
        coef[0] += hinges.centre
        scores = data.per_case(scores_of(problem, iterate)) + hinges.centre
        tolerance = 10 * problem.tolerance + 4e-16 * abs(hinges.centre)
        totals = solution.intercept_slack, hinges.unit * solution.objective, solution.gap, tolerance
        return cls(int(Status.OK), coef, dual, scores, *totals)

    @classmethod
    def missing(cls, data: TrainingData, status: Status, gap: float = np.nan) -> Self:
        coef, missing = (
            np.zeros(1 + (data.X.shape[1] if data.linear else len(data.y))),
            np.full(len(data.y), np.nan),
        )
        return cls(int(status), coef, missing, missing, np.nan, np.nan, gap, 0.0)


@dataclass(frozen=True, eq=False)
class DecisionFunction:
    """See `protocol.Predictor`."""

    data: TrainingData
    coef: Array
    scores: Array
    signs: Array | None
    threshold: float

    def features(self, X: Matrix) -> Matrix:
        """``[1, X]``, or ``[1, K(X, training cases)]``."""
        return X if self.data.linear else self.data.kernel_features(X[:, 1:])

    def scores_of(self, X: Matrix, offset: Array | None) -> Array:
        return self.data.decision(X[:, 1:], self.coef, self.scores)


class Part(NamedTuple):
    """One fit within a model, such as the machine for a pair of classes."""

    model: Any  # a `HingeModel`
    cases: IntArray  # its own, among the whole model's
    coef: slice  # likewise


def check_weights(weights: Array) -> None:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError("Weights must be finite and not negative.")


def checked_arrays(X: Array, y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Copies that the solver can take."""
    X, y, weights = (np.array(values, dtype=float, order="C") for values in (X, y, weights))
    if not np.isfinite(X).all():
        raise DataError("The predictors hold missing or infinite values. Remove or replace them.")
    check_weights(weights)
    return X, y, weights


class HingeModel(BaseModel):
    """The minimiser of ``sum_i w_i loss_i(f(x_i)) + lam/2 |g|^2`` over ``f = b + g``, at given case weights."""

    default_measure, refits_only = "margin", False
    noun: ClassVar[str]  # in messages
    status_when_lost: ClassVar[Status]  # of the fit without one of `needed_cases`

    def __init__(
        self, data: TrainingData, weights: Array, case_weights: Array, lam: float, estimate: Estimate
    ) -> None:
        self.data, self.weights, self.lam, self.estimate = data, weights, lam, estimate
        self.X, self.y, self.kernel = data.X, data.hinges.response, data.kernel
        self.case_weights, self.total_weights = case_weights, weights * case_weights
        self.active = self.total_weights > 0
        self.status = Status(estimate.status)
        self.coef, self.dual, self.scores = estimate.coef, estimate.dual, estimate.scores
        self.objective, self.duality_gap = estimate.objective, estimate.duality_gap
        self.intercept, self.threshold = float(estimate.coef[0]), estimate.tolerance

    @classmethod
    @abstractmethod
    def _without_optimum(cls, data: TrainingData, weights: Array) -> Estimate | None:
        """What to report where these weights leave nothing to solve."""

    @abstractmethod
    def needed_cases(self) -> BoolArray:
        """(n,) the cases without any one of which there is no fit."""

    @property
    @abstractmethod
    def set_names(self) -> dict[int, str]:
        """What users call each of `sets`."""

    def shown_dual(self, dual: Array) -> Array:
        """The solver's duals of the cases, as users see them."""
        return dual

    @classmethod
    def _solve(cls, data: TrainingData, lam: float, weights: Array, near: DualIterate | None) -> DualSolution:
        return solve(data.problem(lam), data.per_row(weights), data.work, near)

    @classmethod
    def _report(cls, data: TrainingData, solution: DualSolution, weights: Array) -> Estimate:
        return Estimate.of(data, solution, weights)

    @classmethod
    def fit(
        cls, data: TrainingData, weights: Array, case_weights: Array, lam: float, near: DualIterate | None
    ) -> Self:
        """Fit, starting from the optimum `near` of a similar problem if given. A failure sets `status`."""
        total = weights * case_weights
        if (estimate := cls._without_optimum(data, total)) is not None:
            return cls(data, weights, case_weights, lam, estimate)
        solution = cls._solve(data, lam, total, near)
        if not solution.certified:
            return cls(
                data, weights, case_weights, lam, Estimate.missing(data, Status.NOT_CONVERGED, solution.gap)
            )
        model = cls(data, weights, case_weights, lam, cls._report(data, solution, total))
        model.solution = solution
        return model

    @classmethod
    def first_fit(cls, data: TrainingData, weights: Array, lam: float) -> Self:
        """The fit that a user asked for, or a `FitError`."""
        model = cls.fit(data, weights, np.ones(len(weights)), lam, None).require_certified()
        if data.work.progress:  # that was asked of this fit, not of every refit to come
            data.work = replace(data.work, progress=None)
        return model

    def require_certified(self) -> Self:
        """This fit, or a `FitError` if its duality gap is too large."""
        if self.status == Status.NOT_CONVERGED:
            raise FitError(
                f"The {self.noun} with lam={self.lam:g} could not be solved exactly: its relative duality gap is "
                f"{self.duality_gap:.2g}, above {GAP_LIMIT:g}. Rounding error swamps the fit when the "
                "kernel's values are huge beside lam. Scale the predictors, or use a larger lam."
            )
        return self

    @cached_property
    def solution(self) -> DualSolution:
        """The optimum over the distinct rows. A model that was loaded finds it again, from its duals."""
        self.require_certified().require_optimum("paths or derivatives")
        data, hinges = self.data, self.data.hinges
        upper = data.per_row(self.total_weights)
        residual = (self.scores - hinges.centre - hinges.targets)[:, data.first].ravel()
        coef = (
            np.r_[0.0, data.in_solver_units(self.coef[1:])] if data.linear else self.coef[:1] - hinges.centre
        )
        near = DualIterate(data.row_duals(self.dual), hinges.floor * upper, upper, 0 * upper, residual, coef)
        solution = self._solve(data, self.lam, self.total_weights, near)
        if not solution.certified:
            raise FitError(f"The stored {self.noun} could not be certified again. Fit it anew.")
        return solution

    @cached_property
    def _solved(self) -> SolvedFit:
        share = self.data.per_row(self.active / (np.count_nonzero(self.active) * self.data.hinges.count))
        reported = self.total_weights, self.coef, self.scores, self.active, self.threshold
        lost = self.needed_cases(), self.status_when_lost
        return SolvedFit(self.data, self.solution, PathDriver(self.solution, share), share, *reported, *lost)

    @property
    def intercept_interval(self) -> tuple[float, float]:
        """The lowest and highest optimal intercepts, in the data's units; `intercept` is their midpoint."""
        slack = self.estimate.intercept_slack
        return self.intercept - slack, self.intercept + slack

    @cached_property
    def sets(self) -> IntArray:
        """(n,) the `Hinges.sets` of the cases."""
        return self.data.hinges.sets(self.scores, self.threshold)

    @property
    def on_elbow(self) -> BoolArray:
        """(n,) the active cases on a kink of their loss."""
        return self.active & (self.data.hinges.places(self.scores, self.threshold) == 0).any(axis=0)

    @property
    def is_constant(self) -> bool:
        """Whether g = 0, so that every case has the same score."""
        return bool(np.ptp(self.scores) == 0)

    @cached_property
    def first_order_vanishes(self) -> bool:
        """Whether no score has a derivative in any case's weight."""
        paths = self.paths(1)
        moving = np.setdiff1d(paths.representatives(np.arange(len(self.y))), [-1])
        return not any(
            paths.slopes(moving[part]).mean_square().any() for part in blocks(len(moving), paths.batch_size)
        )

    def decision(self, X_new: Array) -> Array:
        """The decision values of new rows of the predictors, without the constant column."""
        if self.status == Status.NOT_CONVERGED:
            return np.full(len(X_new), np.nan)
        return self.data.decision(np.asarray(X_new, float), self.coef, self.scores)

    @property
    def parts(self) -> list["Part"]:
        """The fits that make up this one: here, itself."""
        return [Part(self, np.arange(len(self.y)), slice(0, len(self.coef)))]

    @property
    def intercept_is_open(self) -> bool:
        return 2 * self.estimate.intercept_slack > self.threshold

    def is_continuous(self, contrast: Array | None) -> bool:
        # A target that is not linear can be flat in the intercept here, and still change across a jump.
        return not self.intercept_is_open or (contrast is not None and contrast[0] == 0)

    def warn_of_derivatives(self) -> None:
        warn_of_derivatives([self])

    def complexity(self) -> float:
        """The number of affinely independent rows on the elbow."""
        elbow = np.unique(self.data.row_of[self.on_elbow])
        return float(first_basis(self.solution.problem, elbow).size[0])

    def coefficient_sizes(self) -> Array:
        if not self.data.linear:
            return np.full(len(self.coef), np.abs(self.coef).max() or 1.0)
        return typical_coefficients(np.column_stack([np.ones(len(self.y)), self.X]), self.scores[self.active])

    def coefficient_root(self, which: IntArray) -> Array:
        """See `gradients.Standardised`: these are the coefficients of centred columns of unit variance."""
        centre, spread = scaling(self.X, self.active, np.ones(self.X.shape[1], bool), self.kernel)
        root = (which[:, None] == np.arange(len(self.coef))) / np.r_[1.0, spread]
        root[which == 0, 1:] = -centre / spread
        return root / np.sqrt(np.count_nonzero(self.active))

    @property
    def refit_cost(self) -> float:
        """The deletion effects, which take a path for each case, are most of it."""
        return 3e6 + 600.0 * len(self.y) * min(len(self.coef), 60 + len(self.y) / 100)

    def refit(self, cases: IntArray, weights: Array) -> Self:
        """The fit with ``case_weights[cases] = weights``, on the same scaling and kernel matrix."""
        case_weights = self.case_weights.copy()
        case_weights[np.asarray(cases, np.int64)] = weights
        check_weights(case_weights)
        far = self.data.linear and np.count_nonzero(case_weights != self.case_weights) > _MANY_CHANGES
        near = None if far or self.status != Status.OK else self.solution.iterate
        return self.fit(self.data, self.weights, case_weights, self.lam, near)

    def with_lam(self, lam: float) -> Self:
        """The fit at another `lam`, on the same scaling and kernel matrix."""
        lam = number("lam", lam, 0.0, strict=True)
        return self.fit(self.data, self.weights, self.case_weights, lam, None).require_certified()

    def with_kernel(self, kernel: Kernel) -> Self:
        """The fit with other parameters of the kernel, on the same scaling."""
        data = self.data.with_kernel(kernel)
        return self.fit(data, self.weights, self.case_weights, self.lam, None).require_certified()

    def paths(self, count: int) -> HingePaths:
        """Prepare to follow about `count` paths."""
        return HingePaths(self._solved, count, self.refit, self.paths)

    def case_path(self, case: int) -> HingePath:
        """The whole path of one case's weight."""
        return HingePath(self.paths(1), case)

    def to_state(self) -> dict[str, Any]:
        """The problem and what the fit reports, as builtins and arrays; nothing of the solver's."""
        return {
            "X": self.X,
            "y": self.y,
            "weights": self.weights,
            "case_weights": self.case_weights,
            "centre": self.data.centre,
            "scale": self.data.scale,
            "kernel": KERNEL_KEYS.pack(self.kernel),
            "lam": self.lam,
            **ESTIMATE_KEYS.pack(self.estimate),
        }

    @classmethod
    @abstractmethod
    def _stored_data(cls, state: dict[str, Any], X: Array, y: Array, kernel: Kernel) -> TrainingData: ...

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The model that `to_state` described. Its kernel matrix is rebuilt when it is first needed."""
        X, y = np.array(state["X"], order="C"), np.array(state["y"])
        kernel = Kernel(*KERNEL_KEYS.unpack(state["kernel"]))
        data = cls._stored_data(state, X, y, kernel)
        estimate = Estimate(*ESTIMATE_KEYS.unpack(state))
        return cls(data, state["weights"], state["case_weights"], float(state["lam"]), estimate)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.to_state(),)


def warn_of_derivatives(parts: Sequence[HingeModel]) -> None:
    """See `Model.warn_of_derivatives`."""
    noun = parts[0].noun
    if any(part.intercept_is_open for part in parts):
        warn(
            f"This {noun}'s intercept is not unique{' for some pair of classes' * (len(parts) > 1)}, so it jumps at "
            "the least change of some weights. Derivatives and first-order predictions that involve it are NaN. Use "
            "cooks_distance() or global influence, which include it."
        )
    elif all(part.first_order_vanishes for part in parts):
        warn(
            f"A small change of any one weight leaves this {noun} as it is, so every derivative, and local "
            "influence, is 0 and gives no ranking. Use cooks_distance() or global influence, which follow the "
            "whole path."
        )
