"""A fitted SVM: the `Model` of the model protocol."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from glmdiag._checks import number
from glmdiag._keys import Keys
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag._work import Work
from glmdiag.errors import DataError, FitError
from glmdiag.models.svm.core.case_path import SvmPath
from glmdiag.models.svm.core.kernels import Kernel
from glmdiag.models.svm.core.paths import SvmPaths
from glmdiag.models.svm.core.solve import Solution, solve
from glmdiag.models.svm.core.space import Space, scaling
from glmdiag.models.svm.core.state import GAP_LIMIT, Point
from glmdiag.models.svm.core.tracer import Tracer
from glmdiag.protocol import Shifts, Status
from glmdiag.solvers.operator import Solver

_DEFAULT_WORK = Work()
_MANY_CHANGES = 100  # with more rows reweighted than this, a linear refit is quicker from scratch

_KERNEL_KEYS = Keys("name gamma degree coef0 function")
_ESTIMATE_KEYS = Keys("status coef dual scores intercept_slack objective duality_gap tolerance")


class Estimate(NamedTuple):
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
    space = Space(X, y, kernel, *scaling(X, weights > 0, np.asarray(standardise, bool), kernel), work)
    model = SvmModel._fit(space, weights, np.ones(len(y)), lam, None)._or_raise()
    if work.progress:  # that was asked of this fit, not of every refit to come
        space.work = replace(work, progress=None)
    return model


def _check_weights(weights: Array) -> None:
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise DataError("Weights must be finite and not negative.")


def _has_both_classes(y: Array, weights: Array) -> bool:
    return bool(weights[y > 0].any() and weights[y < 0].any())


class SvmModel:
    """An SVM at given case weights. `fit_svm` makes one."""

    def __init__(
        self, space: Space, weights: Array, case_weights: Array, lam: float, estimate: Estimate
    ) -> None:
        self.space, self.weights, self.lam, self._estimate = space, weights, lam, estimate
        self.X, self.kernel = space.X, space.kernel
        self.y = self.signs = space.y
        self.case_weights, self.active = case_weights, weights * case_weights > 0
        self.status = Status(estimate.status)
        self.coef, self.dual, self.scores = estimate.coef, estimate.dual, estimate.scores
        self.objective, self.duality_gap = estimate.objective, estimate.duality_gap
        self.intercept, self.threshold = float(estimate.coef[0]), estimate.tolerance

    @classmethod
    def _fit(cls, space: Space, weights: Array, case_weights: Array, lam: float, near: Point | None) -> Self:
        total = weights * case_weights
        if not _has_both_classes(space.y, total):
            return cls(space, weights, case_weights, lam, _without_a_class(space, total))
        geometry = space.geometry(lam)
        solution = solve(geometry, space.total(total), space.work, near)
        if not solution.certified:
            return cls(space, weights, case_weights, lam, _uncertified(space, solution.gap))
        model = cls(space, weights, case_weights, lam, _report(space, solution, total))
        model.solution = solution
        return model

    def _or_raise(self) -> Self:
        if self.status == Status.NOT_CONVERGED:
            raise FitError(
                f"The SVM with lam={self.lam:g} could not be solved exactly: its relative duality gap is "
                f"{self.duality_gap:.2g}, above {GAP_LIMIT:g}. Rounding error swamps the fit when the "
                "kernel's values are huge beside lam. Scale the predictors, or use a larger lam."
            )
        return self

    @cached_property
    def solution(self) -> Solution:
        """The solver's own view of the fit. A model that was loaded finds it again, from its duals."""
        if self._or_raise().status != Status.OK:
            raise FitError("This fit has no cases left in one class, so it has no paths or derivatives.")
        space, geometry = self.space, self.space.geometry(self.lam)
        cap, residual = space.total(self.weights * self.case_weights), (self.scores - self.y)[space.first]
        coef = np.r_[0.0, space.in_solver_units(self.coef[1:])] if space.linear else self.coef[:1]
        near = Point(space.total(self.dual), cap, np.zeros(len(cap)), residual, coef)
        solution = solve(geometry, cap, space.work, near)
        if not solution.certified:
            raise FitError("The stored SVM could not be certified again. Fit it anew.")
        return solution

    @cached_property
    def share(self) -> Array:
        """Each distinct row's weight in a mean over the active cases."""
        return self.space.total(self.active / np.count_nonzero(self.active))

    @cached_property
    def tracer(self) -> Tracer:
        """What follows this fit's paths."""
        return Tracer(self.solution, self.share)

    @property
    def intercept_interval(self) -> tuple[float, float]:
        """The lowest and highest optimal intercepts, in the data's units; `intercept` is their midpoint."""
        if self.status == Status.CLASS_LOST and self.intercept:
            return (1.0, np.inf) if self.intercept > 0 else (-np.inf, -1.0)
        return (
            self.intercept - self._estimate.intercept_slack,
            self.intercept + self._estimate.intercept_slack,
        )

    def sets_at(self, scores: Array) -> IntArray:
        """-1 for a margin below 1 (left), 0 for one at 1 (elbow) and +1 for one above (right)."""
        beyond = self.y * scores - 1
        return (beyond > self.threshold).astype(np.int8) - (beyond < -self.threshold)

    @cached_property
    def sets(self) -> IntArray:
        """(n,) `sets_at` this fit."""
        return self.sets_at(self.scores)

    @property
    def is_constant(self) -> bool:
        """Whether g = 0, so that every case has the same score."""
        return bool(np.ptp(self.scores) == 0)

    @cached_property
    def first_order_vanishes(self) -> bool:
        """Whether no score has a derivative in any case's weight."""
        paths = self.paths(1)
        return all((paths.slopes(batch).mean_square() == 0).all() for batch in self._batches(paths)[1])

    def features(self, X: Matrix) -> Matrix:
        """``[1, X]``, or ``[1, K(X, training cases)]``."""
        X = np.asarray(X, float)
        return np.column_stack([np.ones(len(X)), X]) if self.space.linear else self.space.kernel_features(X)

    def decision(self, X_new: Array) -> Array:
        """The decision values of new rows of the model matrix."""
        if self.status == Status.NOT_CONVERGED:
            return np.full(len(X_new), np.nan)
        return self.space.decision(np.asarray(X_new, float), self.coef, self.scores)

    def loss(self, scores: Array, y: Array) -> Array:
        """The hinge loss."""
        return np.maximum(1 - y * scores, 0.0)

    def loss_slope(self, scores: Array, y: Array, direction: Array | None = None) -> Array:
        """The hinge's slope. On the elbow it is 0 unless `direction` lowers the margin."""
        beyond = y * scores - 1
        sloping = beyond < -self.threshold
        if direction is not None:
            sloping = sloping | ((beyond <= self.threshold) & (y * direction < 0))
        return np.where(sloping, -y, 0.0)

    def refit(self, cases: IntArray, weights: Array) -> Self:
        """The fit with ``case_weights[cases] = weights``, on the same scaling and kernel matrix."""
        case_weights = self.case_weights.copy()
        case_weights[np.asarray(cases, np.int64)] = weights
        _check_weights(case_weights)
        far = self.space.linear and np.count_nonzero(case_weights != self.case_weights) > _MANY_CHANGES
        near = None if far or self.status != Status.OK else self.solution.point
        return self._fit(self.space, self.weights, case_weights, self.lam, near)

    def with_lam(self, lam: float) -> Self:
        """The fit at another `lam`, on the same scaling and kernel matrix."""
        lam = number("lam", lam, 0.0, strict=True)
        return self._fit(self.space, self.weights, self.case_weights, lam, None)._or_raise()

    def paths(self, count: int) -> SvmPaths:
        """Prepare to follow about `count` paths."""
        return SvmPaths(self, count)

    def case_path(self, case: int) -> SvmPath:
        """The whole path of one case's weight."""
        return SvmPath(self, case)

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        """(n,) the derivative of ``gradient @ coef`` in each case weight, from below. It needs no solver."""
        slopes = self._along_paths(gradient, SvmPaths.slopes)
        return np.divide(slopes, self.case_weights, out=np.zeros_like(slopes), where=self.active)

    def deletion_effects(self, gradient: Array) -> Array:
        """(n,) the exact change of ``gradient @ coef`` on deleting each case; NaN where no fit is left."""
        return self._along_paths(gradient, lambda paths, batch: paths.at(batch, np.zeros(len(batch))))

    def _batches(self, paths: SvmPaths) -> tuple[IntArray, Iterator[IntArray]]:
        """Every case's representative, and the distinct representatives in batches."""
        chosen = paths.representatives(np.arange(len(self.y)))
        distinct, size = np.unique(chosen[chosen >= 0]), paths.batch_size
        return chosen, (distinct[start : start + size] for start in range(0, len(distinct), size))

    def _along_paths(self, gradient: Array, follow: Callable[[SvmPaths, IntArray], Shifts]) -> Array:
        paths = self.paths(int(np.count_nonzero(self.dual)))
        chosen, batches = self._batches(paths)
        values = np.zeros(len(self.y) + 1)  # the last is for the cases that have no path

        def compute(batch: IntArray) -> None:
            shifts = follow(paths, batch)
            values[batch] = np.where(shifts.status == Status.OK, shifts.coef() @ gradient, np.nan)

        self.space.work.in_threads(compute, list(batches))
        return values[chosen]

    def to_state(self) -> dict[str, Any]:
        """The problem and what the fit reports, as builtins and arrays; nothing of the solver's."""
        return {
            "X": self.X,
            "y": self.y,
            "weights": self.weights,
            "case_weights": self.case_weights,
            "centre": self.space.centre,
            "scale": self.space.scale,
            "kernel": _KERNEL_KEYS.pack(self.kernel),
            "lam": self.lam,
            **_ESTIMATE_KEYS.pack(self._estimate),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The model that `to_state` described. Its kernel matrix is rebuilt when it is first needed."""
        X, y = np.array(state["X"], order="C"), np.array(state["y"])
        kernel = Kernel(*_KERNEL_KEYS.unpack(state["kernel"]))
        space = Space(X, y, kernel, state["centre"], state["scale"], _DEFAULT_WORK)
        estimate = Estimate(*_ESTIMATE_KEYS.unpack(state))
        return cls(space, state["weights"], state["case_weights"], float(state["lam"]), estimate)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_state, (self.to_state(),)


def _report(space: Space, solution: Solution, weights: Array) -> Estimate:
    point, geometry, lam = solution.point, solution.geometry, solution.geometry.lam
    dual = space.per_case(point.theta, weights)
    coef = space.in_data_units(point.coef) if space.linear else np.r_[point.coef, space.y * dual / lam]
    scores, slack = (point.residual + geometry.y)[space.row_of], solution.slack
    tolerance = 10 * geometry.tolerance
    return Estimate(int(Status.OK), coef, dual, scores, slack, solution.objective, solution.gap, tolerance)


def _no_coef(space: Space) -> Array:
    return np.zeros(1 + (space.X.shape[1] if space.linear else len(space.y)))


def _without_a_class(space: Space, weights: Array) -> Estimate:
    """With one class left, g = 0 and the intercept can be anything from that class's label outwards."""
    n, coef = len(weights), _no_coef(space)
    coef[0] = np.sign(space.y @ weights)
    return Estimate(int(Status.CLASS_LOST), coef, np.zeros(n), np.full(n, coef[0]), np.inf, 0.0, 0.0, 0.0)


def _uncertified(space: Space, gap: float) -> Estimate:
    missing = np.full(len(space.y), np.nan)
    return Estimate(int(Status.NOT_CONVERGED), _no_coef(space), missing, missing, np.nan, np.nan, gap, 0.0)
