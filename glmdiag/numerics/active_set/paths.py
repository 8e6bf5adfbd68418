"""The case-weight paths in batches: the `PiecewisePaths` of the model protocol."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.numerics.active_set.data import distinct_rows
from glmdiag.numerics.active_set.path_driver import PathBatch
from glmdiag.numerics.active_set.path_state import END, KNOTS, SLOPE
from glmdiag.numerics.active_set.shifts import KernelKnotShifts, KernelShifts, LinearShifts
from glmdiag.numerics.active_set.solve import scores_of
from glmdiag.numerics.active_set.solved import SolvedFit
from glmdiag.numerics.active_set.state import CLEARLY_FREE, clearly_free
from glmdiag.numerics.active_set.tableau import Tableau, build_tableau, no_tableau, worth_building
from glmdiag.protocol import Knots, Shifts, Status

_Refit = Callable[[IntArray, Array], Any]  # `HingeModel.refit`
_Remake = Callable[[int], "HingePaths"]

_FLOPS_PER_BATCH = 3e8
_KEPT_KNOT_FLOATS = 4_000_000

# A worker process gets the same paths with every task, and must not rebuild their matrices each time.
_last_unpickled: dict[str, Any] = {}


class HingePaths:
    """Exact paths from one fit, prepared for about `count` of them.

    Unpickling calls ``remake(count)``, so that no solver state is pickled.
    """

    def __init__(self, fit: SolvedFit, count: int, refit: _Refit, remake: _Remake) -> None:
        self.fit, self._count, self._refit, self._remake = fit, count, refit, remake
        self._data, self._solution, self._identity = fit.data, fit.solution, uuid.uuid4().hex
        self._tableau = self._find_tableau()
        n = len(fit.weights)
        # Following a path to omega = 0 computes these anyway, so they are remembered.
        self._followed = np.zeros(n, bool)
        self._area, self._jumps = np.zeros(n), np.zeros((n, 2), bool)

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle_once, (self._identity, self._remake, self._count)

    def _find_tableau(self) -> Tableau:
        data, solution = self._data, self._solution
        if not worth_building(solution.problem, solution.basis, self._count):
            return no_tableau()
        latest = data.latest_tableau
        if latest is None or latest[0] is not solution:
            latest = data.latest_tableau = None  # free the old one first
            tableau = build_tableau(solution.problem, solution.basis, data.work)
            latest = data.latest_tableau = solution, tableau
        return latest[1]

    @property
    def batch_size(self) -> int:
        """How many paths make a short task, by a rough count of their arithmetic."""
        problem, size = self._solution.problem, int(self._solution.basis.size[0])
        n, p = len(problem.y), len(problem.features)
        if problem.linear:
            on_elbow = int(np.searchsorted(self.fit.driver.radius, 0.0, side="right"))
            flops = (p + 5) * (p + 5) * (3 * p + 2 * on_elbow + 200)
            return int(np.clip(_FLOPS_PER_BATCH / flops, 1, min(max(self._count // 16, 96), 2048)))
        flops = 20 * n * (20 if len(self._tableau.matrix) else size + 20)
        return int(np.clip(_FLOPS_PER_BATCH / flops, 1, min(64, 200_000 // n + 1)))

    def representatives(self, cases: IntArray) -> IntArray:
        """Equal cases of equal weight share a path; -1 where deletion leaves the scores as they are."""
        rows, weights, iterate = self._rows(cases)[0], self.fit.weights[cases], self._solution.iterate
        upper = iterate.upper[rows]
        spare = upper - weights - np.abs(iterate.dual[rows]) / self.fit.driver.bound_per_weight(rows)
        # A dual that just fits under the lowered bound stays put, but its row may bound the intercept.
        borderline = (spare <= CLEARLY_FREE * upper) & self._bounds_intercept(rows)
        matters = (weights > 0) & ((spare < 0) | borderline | self.fit.needed[cases])
        if not self._data.merged:
            return np.where(matters, cases, -1)
        first, group = distinct_rows(np.column_stack([rows, weights]))
        return np.where(matters, np.asarray(cases)[first][group], -1)

    def _rows(self, cases: IntArray) -> tuple[IntArray, IntArray]:
        """The row that drives each case's path, and that of its other hinge, which is further from the elbow."""
        first = self._data.row_of[cases]
        if self._data.hinges.count == 1:
            return first, first
        second, residual = first + len(self._data.first), self._solution.iterate.residual
        below = residual[first] + residual[second] > 0
        return np.where(below, second, first), np.where(below, first, second)

    def _bounds_intercept(self, rows: IntArray) -> BoolArray:
        """Whether each row is at an end of the intercept's interval, with no other free dual to fix it."""
        solution, free = self._solution, clearly_free(self._solution.iterate)
        width = solution.intercept_slack + 2 * solution.problem.tolerance
        at_end = np.abs(solution.iterate.residual[rows]) <= width
        return at_end & (np.count_nonzero(free) == free[rows])

    def follow(
        self, mode: int, cases: IntArray, omega: Array | float = 0.0, duals: bool = False, bases: bool = False
    ) -> PathBatch:
        """Lower each case's weight to `omega`, and remember the area and jumps of the paths that reach 0."""
        cases, targets = np.asarray(cases, np.int64), np.broadcast_to(omega, len(cases))
        rows, weights = self._rows(cases), self.fit.weights[cases]
        batch = self.fit.driver.follow(mode, *rows, weights, targets, self._tableau, duals, bases)
        if mode != SLOPE:
            whole = targets == 0
            states, cases = batch.states[whole], cases[whole]
            self._area[cases] = np.where(batch.certified[whole], states["area"], np.nan)
            self._jumps[cases, 0], self._jumps[cases, 1] = states["jumps_at_start"], states["jumps"]
            self._followed[cases] = True
        return batch

    def status(self, certified: BoolArray, cases: IntArray, omega: Array | float) -> IntArray:
        """The status of the fit at `omega` on each case's path."""
        lost = self.fit.needed[cases] & (omega == 0)
        return np.where(certified, np.where(lost, self.fit.status_without, Status.OK), Status.NOT_CONVERGED)

    def _shifts(self, status: IntArray, shift: Array, dual: Array) -> Shifts:
        if self._data.linear:
            return LinearShifts(self.fit, status, shift)
        return KernelShifts(self.fit, status, shift, dual)

    def at(self, cases: IntArray, omega: Array) -> Shifts:
        """The fits with the weight of ``cases[j]`` multiplied by ``omega[j]``."""
        batch = self.follow(END, cases, omega)
        return self._shifts(self.status(batch.certified, cases, np.asarray(omega)), batch.shift, batch.dual)

    def slopes(self, cases: IntArray) -> Shifts:
        """The slopes of the paths' first segments, which begin after any jump at omega = 1."""
        batch = self.follow(SLOPE, cases)
        return self._shifts(self.status(batch.certified, cases, 1.0), batch.shift, batch.dual)

    def without(self, sets: Sequence[IntArray]) -> Shifts:
        """The fits with each set of cases deleted, by refitting from the full fit."""
        problem, full, linear = self._solution.problem, self._solution.iterate, self._data.linear
        status = np.zeros(len(sets), np.int64)
        shift = np.full((len(sets), len(full.coef) + (0 if linear else len(full.dual))), np.nan)
        dual = np.full((len(sets), 0 if linear else len(full.dual)), np.nan)
        for j, cases in enumerate(sets):
            refit = self._refit(cases, np.zeros(len(cases)))
            status[j] = refit.status
            if refit.status == Status.OK:
                iterate = refit.solution.iterate
                shift[j, : len(full.coef)] = iterate.coef - full.coef
                if not linear:
                    shift[j, 1:] = scores_of(problem, iterate) - scores_of(problem, full)
                    dual[j] = iterate.dual - full.dual
        return self._shifts(status, shift, dual)

    def knots(self, cases: IntArray) -> Knots:
        """Every knot of each case's path."""
        if not self._data.linear:
            return self._kernel_knots(cases)
        batch = self.follow(KNOTS, cases)
        counts = batch.states["knots"]
        status = self.status(np.repeat(batch.certified, counts), np.repeat(cases, counts), batch.omega)
        return Knots(np.r_[0, np.cumsum(counts)], batch.omega, self._shifts(status, batch.shift, batch.dual))

    def _kernel_knots(self, cases: IntArray) -> Knots:
        def one_path(j: int) -> tuple[Array, KernelShifts]:
            batch = self.follow(KNOTS, cases[j : j + 1])
            status = self.status(batch.certified, cases[j : j + 1], batch.omega)
            return batch.omega, KernelShifts(self.fit, status, batch.shift, batch.dual)

        omegas, statuses, kept, floats = [np.empty(0)], [np.empty(0, np.int64)], {}, 0
        for j in range(len(cases)):
            omega, shifts = one_path(j)
            omegas.append(omega)
            statuses.append(shifts.status)
            floats += 2 * shifts.shift.size
            if floats <= _KEPT_KNOT_FLOATS:
                kept[j] = shifts
        start = np.cumsum([len(omega) for omega in omegas])
        every = KernelKnotShifts(self.fit, np.concatenate(statuses), start, kept, lambda j: one_path(j)[1])
        return Knots(start, np.concatenate(omegas), every)

    def _follow_to_zero(self, cases: IntArray) -> None:
        new = np.asarray(cases)[~self._followed[cases]]
        if len(new):
            self.follow(END, new)

    def mean_square_area(self, cases: IntArray) -> Array:
        """The integral over omega of the mean squared change of the scores; NaN for an uncertified path."""
        self._follow_to_zero(cases)
        return self._area[cases]

    def jumps(self, cases: IntArray) -> BoolArray:
        """Whether each path's intercept jumps at omega = 1, and whether it jumps anywhere."""
        self._follow_to_zero(cases)
        return self._jumps[cases]


def unpickle_once(identity: str, remake: Callable[[int], Any], count: int) -> Any:
    paths = _last_unpickled.get(identity)
    if paths is None:
        _last_unpickled.clear()
        paths = _last_unpickled[identity] = remake(count)
    return paths
