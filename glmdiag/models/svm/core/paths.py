"""The case-weight paths of an SVM in batches: the `PiecewisePaths` of the model protocol."""

import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.svm.core.route import END, KNOTS, SLOPE
from glmdiag.models.svm.core.shifts import Frame, KernelKnotShifts, KernelShifts, LinearShifts
from glmdiag.models.svm.core.space import distinct_rows
from glmdiag.models.svm.core.state import CLEARLY_FREE, clearly_free
from glmdiag.models.svm.core.tableau import Tableau, build_tableau, no_tableau, worth_building
from glmdiag.models.svm.core.tracer import Trace
from glmdiag.protocol import Knots, Shifts, Status

if TYPE_CHECKING:
    from glmdiag.models.svm.core.model import SvmModel

_FLOPS_PER_BATCH = 3e8
_KEPT_KNOT_FLOATS = 4_000_000

# A worker process gets the same paths with every task, and must not rebuild their matrices each time.
_last_unpickled: dict[str, "SvmPaths"] = {}


class SvmPaths:
    """Exact paths from one fit, prepared for about `count` of them."""

    def __init__(self, model: "SvmModel", count: int) -> None:
        self._model, self._count, self._identity = model, count, uuid.uuid4().hex
        self._space, self._solution, self._tracer = model.space, model.solution, model.tracer
        self._weights = weights = model.weights * model.case_weights
        self._frame = Frame(model.space, model.lam, weights, model.share, self._tracer.metric)
        self._tableau = self._find_tableau()
        positive = model.y > 0
        sizes = [np.count_nonzero(model.active & members) for members in (positive, ~positive)]
        self._alone = model.active & (np.where(positive, *sizes) == 1)
        # Any walk to omega = 0 finds these on its way, so they are remembered.
        self._walked = np.zeros(len(weights), bool)
        self._area, self._jumps = np.zeros(len(weights)), np.zeros((len(weights), 2), bool)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._identity, self._model, self._count)

    def _find_tableau(self) -> Tableau:
        space, solution = self._space, self._solution
        if not worth_building(solution.geometry, solution.basis, self._count):
            return no_tableau()
        latest = space.latest_tableau
        if latest is None or latest[0] is not solution:
            latest = space.latest_tableau = None  # free the old one first
            latest = space.latest_tableau = (
                solution,
                build_tableau(solution.geometry, solution.basis, space.work),
            )
        return latest[1]

    @property
    def batch_size(self) -> int:
        """How many paths make a short task, by a rough count of their arithmetic."""
        geometry, size = self._solution.geometry, int(self._solution.basis.size[0])
        n, p = len(geometry.y), len(geometry.features)
        if geometry.linear:
            on_elbow = int(np.searchsorted(self._tracer.reach, 0.0, side="right"))
            flops = (p + 5) * (p + 5) * (3 * p + 2 * on_elbow + 200)
            return int(np.clip(_FLOPS_PER_BATCH / flops, 1, min(max(self._count // 16, 96), 2048)))
        flops = 20 * n * (20 if len(self._tableau.matrix) else size + 20)
        return int(np.clip(_FLOPS_PER_BATCH / flops, 1, min(64, 200_000 // n + 1)))

    def representatives(self, cases: IntArray) -> IntArray:
        """Equal cases of equal weight share a path; -1 where deletion leaves the scores as they are."""
        rows, weights = self._space.row_of[cases], self._weights[cases]
        theta, cap = self._solution.point.theta[rows], self._solution.point.cap[rows]
        spare = cap - weights - theta
        # A dual that just fits under the lowered cap stays put, but its row may be what holds the intercept.
        matters = (weights > 0) & (
            (spare < 0) | ((spare <= CLEARLY_FREE * cap) & self._holds_intercept(rows))
        )
        if not self._space.merged:
            return np.where(matters, cases, -1)
        first, group = distinct_rows(np.column_stack([rows, weights]))
        return np.where(matters, np.asarray(cases)[first][group], -1)

    def _holds_intercept(self, rows: IntArray) -> BoolArray:
        """Whether each row is at an end of the intercept's interval, with no other free dual to pin it."""
        solution = self._solution
        free = clearly_free(solution.point)
        at_end = np.abs(solution.point.residual[rows]) <= solution.slack + 2 * solution.geometry.tolerance
        return at_end & (np.count_nonzero(free) == free[rows])

    def trace(self, mode: int, cases: IntArray, omega: Array | float = 0.0, duals: bool = False) -> Trace:
        """Walk each case's weight down to `omega`, and remember what the whole paths among them showed."""
        cases, targets = np.asarray(cases, np.int64), np.broadcast_to(omega, len(cases))
        rows, weights = self._space.row_of[cases], self._weights[cases]
        trace = self._tracer.trace(mode, rows, weights, targets, self._tableau, duals)
        if mode != SLOPE:
            whole = targets == 0
            walks, cases = trace.walks[whole], cases[whole]
            self._area[cases] = np.where(trace.certified[whole], walks["area"], np.nan)
            self._jumps[cases, 0], self._jumps[cases, 1] = walks["jumps_at_start"], walks["jumps"]
            self._walked[cases] = True
        return trace

    def _status(self, certified: BoolArray, cases: IntArray, omega: Array) -> IntArray:
        lost = self._alone[cases] & (omega == 0)
        return np.where(certified, np.where(lost, Status.CLASS_LOST, Status.OK), Status.NOT_CONVERGED)

    def _shifts(self, status: IntArray, shift: Array, theta: Array) -> Shifts:
        if self._space.linear:
            return LinearShifts(self._frame, status, shift)
        return KernelShifts(self._frame, status, shift, theta)

    def at(self, cases: IntArray, omega: Array) -> Shifts:
        """The fits with the weight of ``cases[j]`` multiplied by ``omega[j]``."""
        trace = self.trace(END, cases, omega)
        return self._shifts(self._status(trace.certified, cases, np.asarray(omega)), trace.shift, trace.theta)

    def slopes(self, cases: IntArray) -> Shifts:
        """The slopes of the paths' first segments, which begin after any jump at omega = 1."""
        trace = self.trace(SLOPE, cases)
        return self._shifts(
            self._status(trace.certified, cases, np.ones(len(cases))), trace.shift, trace.theta
        )

    def without(self, sets: Sequence[IntArray]) -> Shifts:
        """The fits with each set of cases deleted, by refitting from the full fit."""
        full, linear = self._solution.point, self._space.linear
        status = np.zeros(len(sets), np.int64)
        shift = np.full((len(sets), len(full.coef) + (0 if linear else len(full.theta))), np.nan)
        theta = np.full((len(sets), 0 if linear else len(full.theta)), np.nan)
        for j, cases in enumerate(sets):
            refit = self._model.refit(cases, np.zeros(len(cases)))
            status[j] = refit.status
            if refit.status == Status.OK:
                point = refit.solution.point
                shift[j, : len(full.coef)] = point.coef - full.coef
                if not linear:
                    shift[j, 1:], theta[j] = point.residual - full.residual, point.theta - full.theta
        return self._shifts(status, shift, theta)

    def knots(self, cases: IntArray) -> Knots:
        """Every knot of each case's path."""
        if not self._space.linear:
            return self._kernel_knots(cases)
        trace = self.trace(KNOTS, cases)
        counts = trace.walks["knots"]
        status = self._status(np.repeat(trace.certified, counts), np.repeat(cases, counts), trace.omega)
        return Knots(np.r_[0, np.cumsum(counts)], trace.omega, self._shifts(status, trace.shift, trace.theta))

    def _kernel_knots(self, cases: IntArray) -> Knots:
        def one_path(j: int) -> tuple[Array, KernelShifts]:
            trace = self.trace(KNOTS, cases[j : j + 1])
            status = self._status(trace.certified, cases[j : j + 1], trace.omega)
            return trace.omega, KernelShifts(self._frame, status, trace.shift, trace.theta)

        omegas, statuses, kept, floats = [np.empty(0)], [np.empty(0, np.int64)], {}, 0
        for j in range(len(cases)):
            omega, shifts = one_path(j)
            omegas.append(omega)
            statuses.append(shifts.status)
            floats += 2 * shifts.shift.size
            if floats <= _KEPT_KNOT_FLOATS:
                kept[j] = shifts
        start = np.cumsum([len(omega) for omega in omegas])
        every = KernelKnotShifts(self._frame, np.concatenate(statuses), start, kept, lambda j: one_path(j)[1])
        return Knots(start, np.concatenate(omegas), every)

    def _walk_to_the_end(self, cases: IntArray) -> None:
        new = np.asarray(cases)[~self._walked[cases]]
        if len(new):
            self.trace(END, new)

    def mean_square_area(self, cases: IntArray) -> Array:
        """The integral over omega of the mean squared change of the scores; NaN for an uncertified path."""
        self._walk_to_the_end(cases)
        return self._area[cases]

    def jumps(self, cases: IntArray) -> BoolArray:
        """Whether each path's intercept jumps at omega = 1, and whether it jumps anywhere."""
        self._walk_to_the_end(cases)
        return self._jumps[cases]


def _unpickle(identity: str, model: "SvmModel", count: int) -> SvmPaths:
    paths = _last_unpickled.get(identity)
    if paths is None:
        _last_unpickled.clear()
        paths = _last_unpickled[identity] = SvmPaths(model, count)
    return paths
