"""A fitted SVM: the `Model` of the model protocol."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from glmdiag._checks import number
from glmdiag._keys import Keys
from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.batches import Answers, per_case
from glmdiag.errors import DataError, FitError, warn
from glmdiag.models.svm.core.capabilities import DecisionFunction, Hinge
from glmdiag.numerics.active_set.case_path import SvmPath
from glmdiag.numerics.active_set.data import TrainingData, scaling
from glmdiag.numerics.active_set.kernels import Kernel, blocks
from glmdiag.numerics.active_set.path_driver import PathDriver
from glmdiag.numerics.active_set.paths import SvmPaths
from glmdiag.numerics.active_set.solve import DualSolution, solve
from glmdiag.numerics.active_set.solved import SolvedSvm, margin_sets
from glmdiag.numerics.active_set.start import first_basis
from glmdiag.numerics.active_set.state import GAP_LIMIT, DualIterate
from glmdiag.numerics.refitting import BaseModel
from glmdiag.numerics.rows import typical_coefficients
from glmdiag.protocol import Paths, Shifts, Status
from glmdiag.solvers.operator import Solver

_DEFAULT_WORK = Work()
_MANY_CHANGES = 100  # with more rows reweighted than this, a linear refit is quicker from scratch

_KERNEL_KEYS = Keys("name gamma degree coef0 function")
_ESTIMATE_KEYS = Keys("status coef dual scores intercept_slack objective duality_gap tolerance")


class SvmEstimate(NamedTuple):
    """What a fit reports, case by case and in the data's units."""

    status: int
    coef: Array
    dual: Array
    scores: Array
    intercept_slack: float  # half the width of the interval of optimal intercepts
    objective: float
    duality_gap: float
    tolerance: float  # scores that differ by less are equal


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
    X, y, weights = (np.array(values, dtype=float, order="C") for values in (X, y, weights))
    lam = number("lam", lam, 0.0, strict=True)
    if not np.isfinite(X).all():
        raise DataError("The predictors hold missing or infinite values. Remove or replace them.")
    _check_weights(weights)
    if not _has_both_classes(y, weights):
        raise FitError("An SVM needs cases of positive weight in both classes; one class has none.")
    data = TrainingData(X, y, kernel, *scaling(X, weights > 0, np.asarray(standardise, bool), kernel), work)
    model = SvmModel.fit(data, weights, np.ones(len(y)), lam, None).require_certified()
    if work.progress:  # that was asked of this fit, not of every refit to come
        data.work = replace(work, progress=None)
    return model


def _check_weights(weights: Array) -> None:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError("Weights must be finite and not negative.")


def _has_both_classes(y: Array, weights: Array) -> bool:
    return bool(weights[y > 0].any() and weights[y < 0].any())


class SvmModel(BaseModel):
    """An SVM at given case weights. `fit_svm` makes one."""

    default_measure, refits_only = "margin", False

    def __init__(
        self, data: TrainingData, weights: Array, case_weights: Array, lam: float, estimate: SvmEstimate
    ) -> None:
        self.data, self.weights, self.lam, self._estimate = data, weights, lam, estimate
        self.X, self.y, self.kernel = data.X, data.y, data.kernel
        self.case_weights, self.total_weights = case_weights, weights * case_weights
        self.active = self.total_weights > 0
        self.status = Status(estimate.status)
        self.coef, self.dual, self.scores = estimate.coef, estimate.dual, estimate.scores
        self.objective, self.duality_gap = estimate.objective, estimate.duality_gap
        self.intercept, self.threshold = float(estimate.coef[0]), estimate.tolerance
        self.predictor = DecisionFunction(data, self.coef, self.scores, self.y, self.threshold)
        self.loss = Hinge(self.y, self.threshold)

    @classmethod
    def fit(
        cls, data: TrainingData, weights: Array, case_weights: Array, lam: float, near: DualIterate | None
    ) -> Self:
        """Fit, starting from the optimum `near` of a similar problem if given. A failure sets `status`."""
        total = weights * case_weights
        if not _has_both_classes(data.y, total):
            return cls(data, weights, case_weights, lam, _without_a_class(data, total))
        solution = solve(data.problem(lam), data.total(total), data.work, near)
        if not solution.certified:
            return cls(data, weights, case_weights, lam, _uncertified(data, solution.gap))
        model = cls(data, weights, case_weights, lam, _report(data, solution, total))
        model.solution = solution
        return model

    def require_certified(self) -> Self:
        """This fit, or a `FitError` if its duality gap is too large."""
        if self.status == Status.NOT_CONVERGED:
            raise FitError(
                f"The SVM with lam={self.lam:g} could not be solved exactly: its relative duality gap is "
                f"{self.duality_gap:.2g}, above {GAP_LIMIT:g}. Rounding error swamps the fit when the "
                "kernel's values are huge beside lam. Scale the predictors, or use a larger lam."
            )
        return self

    @cached_property
    def solution(self) -> DualSolution:
        """The optimum over the distinct rows. A model that was loaded finds it again, from its duals."""
        if self.require_certified().status != Status.OK:
            raise FitError("This fit has no cases left in one class, so it has no paths or derivatives.")
        data = self.data
        upper, residual = data.total(self.total_weights), (self.scores - self.y)[data.first]
        coef = np.r_[0.0, data.in_solver_units(self.coef[1:])] if data.linear else self.coef[:1]
        near = DualIterate(data.total(self.dual), upper, np.zeros(len(upper)), residual, coef)
        solution = solve(data.problem(self.lam), upper, data.work, near)
        if not solution.certified:
            raise FitError("The stored SVM could not be certified again. Fit it anew.")
        return solution

    @cached_property
    def _solved(self) -> SolvedSvm:
        share = self.data.total(self.active / np.count_nonzero(self.active))
        reported = self.total_weights, self.coef, self.scores, self.active, self.threshold
        return SolvedSvm(self.data, self.solution, PathDriver(self.solution, share), share, *reported)

    @property
    def intercept_interval(self) -> tuple[float, float]:
        """The lowest and highest optimal intercepts, in the data's units; `intercept` is their midpoint."""
        if self.status == Status.CLASS_LOST and self.intercept:
            return (1.0, np.inf) if self.intercept > 0 else (-np.inf, -1.0)
        slack = self._estimate.intercept_slack
        return self.intercept - slack, self.intercept + slack

    @cached_property
    def sets(self) -> IntArray:
        """(n,) the `margin_sets` of the cases: -1 (left), 0 (elbow) or +1 (right)."""
        return margin_sets(self.y * self.scores, self.threshold)

    def margins(self, scores: Array) -> Array:
        """(n,) ``y f`` for a score of each case, to be shown: one that is 0 within the tolerance is 0."""
        return np.where(np.abs(scores) <= self.threshold, 0.0, self.y * scores)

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
    def intercept_is_open(self) -> bool:
        return 2 * self._estimate.intercept_slack > self.threshold

    def is_continuous(self, contrast: Array | None) -> bool:
        # A target that is not linear can be flat in the intercept here, and still change across a jump.
        return not self.intercept_is_open or (contrast is not None and contrast[0] == 0)

    def warn_of_derivatives(self) -> None:
        if self.intercept_is_open:
            warn(
                "This SVM's intercept is not unique, so it jumps at the least change of some weights. Derivatives "
                "and first-order predictions that involve it are NaN. Use "
                "cooks_distance() or global influence, which include it."
            )
        elif self.first_order_vanishes:
            warn(
                "A small change of any one weight leaves this SVM as it is, so every derivative, and local influence, "
                "is 0 and gives no ranking. Use cooks_distance() or global influence, which follow the whole path."
            )

    def require_optimum(self, what: str) -> None:
        if self.status != Status.OK:
            raise FitError(f"Cannot give {what}: the fit has no case left in one class. Drop fewer cases.")

    def complexity(self) -> float:
        """The number of affinely independent rows on the elbow."""
        elbow = np.unique(self.data.row_of[self.active & (self.sets == 0)])
        return float(first_basis(self.solution.problem, elbow).size[0])

    def coefficient_sizes(self) -> Array:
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
        _check_weights(case_weights)
        far = self.data.linear and np.count_nonzero(case_weights != self.case_weights) > _MANY_CHANGES
        near = None if far or self.status != Status.OK else self.solution.iterate
        return self.fit(self.data, self.weights, case_weights, self.lam, near)

    def with_lam(self, lam: float) -> Self:
        """The fit at another `lam`, on the same scaling and kernel matrix."""
        lam = number("lam", lam, 0.0, strict=True)
        return self.fit(self.data, self.weights, self.case_weights, lam, None).require_certified()

    def paths(self, count: int) -> SvmPaths:
        """Prepare to follow about `count` paths."""
        return SvmPaths(self._solved, count, self._without, self.paths)

    def _without(self, cases: IntArray) -> tuple[Status, DualIterate | None]:
        refit = self.refit(cases, np.zeros(len(cases)))
        return refit.status, refit.solution.iterate if refit.status == Status.OK else None

    def case_path(self, case: int) -> SvmPath:
        """The whole path of one case's weight."""
        return SvmPath(self.paths(1), case)

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        """(n,) the derivative of ``gradient @ coef`` in each case weight, from below. It needs no solver."""
        slopes = self._along_paths(gradient, SvmPaths.slopes)
        return np.divide(slopes, self.case_weights, out=np.zeros_like(slopes), where=self.active)

    def deletion_effects(self, gradient: Array) -> Array:
        """(n,) the exact change of ``gradient @ coef`` on deleting each case; NaN where no fit is left."""
        return self._along_paths(gradient, lambda paths, batch: paths.at(batch, np.zeros(len(batch))))

    def _along_paths(self, gradient: Array, follow: Callable[[Any, IntArray], Shifts]) -> Array:
        def ask(paths: Paths, batch: IntArray) -> Answers:
            shifts = follow(paths, batch)
            return (np.where(shifts.status == Status.OK, shifts.coef() @ gradient, np.nan),)

        paths, quiet = self.paths(int(np.count_nonzero(self.dual))), replace(self.data.work, progress=False)
        return per_case(paths, np.arange(len(self.y)), ask, quiet, "")[0]

    def to_state(self) -> dict[str, Any]:
        """The problem and what the fit reports, as builtins and arrays; nothing of the solver's."""
        return {
            "X": self.X,
            "y": self.y,
            "weights": self.weights,
            "case_weights": self.case_weights,
            "centre": self.data.centre,
            "scale": self.data.scale,
            "kernel": _KERNEL_KEYS.pack(self.kernel),
            "lam": self.lam,
            **_ESTIMATE_KEYS.pack(self._estimate),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The model that `to_state` described. Its kernel matrix is rebuilt when it is first needed."""
        X, y = np.array(state["X"], order="C"), np.array(state["y"])
        kernel = Kernel(*_KERNEL_KEYS.unpack(state["kernel"]))
        data = TrainingData(X, y, kernel, state["centre"], state["scale"], _DEFAULT_WORK)
        estimate = SvmEstimate(*_ESTIMATE_KEYS.unpack(state))
        return cls(data, state["weights"], state["case_weights"], float(state["lam"]), estimate)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.to_state(),)


def _report(data: TrainingData, solution: DualSolution, weights: Array) -> SvmEstimate:
    iterate, problem, lam = solution.iterate, solution.problem, solution.problem.lam
    dual = data.split_dual(iterate.dual, weights)
    coef = data.in_data_units(iterate.coef) if data.linear else np.r_[iterate.coef, data.y * dual / lam]
    scores, slack = (iterate.residual + problem.y)[data.row_of], solution.intercept_slack
    tolerance = 10 * problem.tolerance
    return SvmEstimate(int(Status.OK), coef, dual, scores, slack, solution.objective, solution.gap, tolerance)


def _no_coef(data: TrainingData) -> Array:
    return np.zeros(1 + (data.X.shape[1] if data.linear else len(data.y)))


def _without_a_class(data: TrainingData, weights: Array) -> SvmEstimate:
    """With one class left, g = 0 and the intercept can be anything from that class's label outwards."""
    n, coef = len(weights), _no_coef(data)
    coef[0] = np.sign(data.y @ weights)
    return SvmEstimate(int(Status.CLASS_LOST), coef, np.zeros(n), np.full(n, coef[0]), np.inf, 0.0, 0.0, 0.0)


def _uncertified(data: TrainingData, gap: float) -> SvmEstimate:
    missing = np.full(len(data.y), np.nan)
    return SvmEstimate(int(Status.NOT_CONVERGED), _no_coef(data), missing, missing, np.nan, np.nan, gap, 0.0)
