"""Preparing a fit for the compiled walk, running it, and falling back where the quick route gives up."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import single_threaded_blas
from glmdiag.models.svm.core._jit import is_loaded
from glmdiag.models.svm.core.route import END, KNOTS, SLOPE, WALK, Log, Origin, Screen
from glmdiag.models.svm.core.solve import Solution, gap_floor
from glmdiag.models.svm.core.state import (
    DONE,
    GAP_LIMIT,
    OUT_OF_ROOM,
    Basis,
    Direction,
    Point,
    members_of,
    new_basis,
    new_direction,
)
from glmdiag.models.svm.core.tableau import Swaps, Tableau, new_swaps, no_tableau
from glmdiag.models.svm.core.walk import walk_paths


class Trace(NamedTuple):
    """A batch of walks, and their lines of the log: one each, or one for each knot. NaN if uncertified."""

    walks: Array
    omega: Array
    shift: Array
    theta: Array

    @property
    def certified(self) -> BoolArray:
        """Which walks reached their target with a small duality gap all the way."""
        return (self.walks["outcome"] == DONE) & (self.walks["gap"] <= GAP_LIMIT)


class Tracer:
    """Follows paths from one solution. It holds no state of theirs, so threads can share it."""

    def __init__(self, solution: Solution, share: Array) -> None:
        geometry, basis, point = solution.geometry, solution.basis, solution.point
        per_row = [point.theta, point.cap, point.side, point.residual, share]
        self.place = np.arange(len(share))  # of each row, in the order that the walk uses
        self.reach, self.metric = np.empty(0), np.empty((0, 0))
        if geometry.linear:
            reach, self.metric = _screening(solution, share)
            order = np.argsort(reach)
            self.place[order], self.reach = np.arange(len(share)), reach[order]
            rows = geometry.rows[order]
            geometry = geometry._replace(rows=rows, columns=rows.T.copy(), y=geometry.y[order])
            basis = basis._replace(members=self.place[basis.members])
            per_row = [values[order] for values in per_row]
        theta, cap, side, residual, share = per_row
        totals = float(point.coef[0]), float(theta.sum()), float(theta.max()), gap_floor(cap)
        self.origin = Origin(theta, cap, side, residual, share, solution.excess, *totals)
        self.geometry, self.basis = geometry, basis
        if not is_loaded(walk_paths):  # compile here, where Ctrl-C is heard, not later on a worker thread
            self._run(END, np.zeros(0, WALK), no_tableau(), duals=False)

    def trace(
        self, mode: int, rows: IntArray, weights: Array, targets: Array, tableau: Tableau, duals: bool = False
    ) -> Trace:
        """Lower each row's cap by its weight times ``1 - target``. A kernel fit always reports `duals`.

        With a kernel, knots are traced for one path at a time.
        """
        asked = np.zeros(len(rows), WALK)
        asked["row"], asked["weight"], asked["target"] = self.place[rows], weights, targets
        duals = duals or not self.geometry.linear
        trace = self._run(mode, asked, tableau, duals)
        if len(tableau.matrix):
            trace = self._retry(trace, mode, asked)
        if not self.geometry.linear:
            # Refusing a row is safest on a smooth kernel, but wrong for a near-duplicate at a tiny lam.
            asked["floors_pivots"] = True
            trace = self._retry(trace, mode, asked)
        if not trace.certified.all():
            failed = np.repeat(~trace.certified, trace.walks["knots"] if mode == KNOTS else 1)
            trace.shift[failed] = trace.theta[failed] = np.nan
        return trace._replace(theta=trace.theta[:, self.place]) if duals and self.geometry.linear else trace

    def _retry(self, trace: Trace, mode: int, asked: Array) -> Trace:
        """Walk the uncertified paths of a kernel fit again, by the basis method."""
        again = np.flatnonzero(~trace.certified)
        if len(again) == 0:
            return trace
        second = self._run(mode, asked[again], no_tableau(), duals=True)
        if len(again) == len(asked):
            return second
        for whole, part in zip(trace, second, strict=True):
            whole[again] = part
        return trace

    def _run(self, mode: int, asked: Array, tableau: Tableau, duals: bool) -> Trace:
        """Walk the paths, starting again with more space if the basis or the log runs out of it."""
        room = int(self.basis.size[0]) * 5 // 4 + 64
        lines = len(asked) * (2 * len(self.geometry.features) + 60 if mode == KNOTS else 1)
        while True:
            walks, log = asked.copy(), self._new_log(mode, lines, duals)
            walk_paths(
                self.geometry, self.origin, self.basis, tableau, *self._workspace(tableau, room), log, walks
            )
            used = int(walks["knots"].sum()) if mode == KNOTS else lines
            if (walks["outcome"] == OUT_OF_ROOM).any() and room < len(self.place):
                room *= 2
            elif used > lines:
                lines = used
            else:
                return Trace(walks, log.omega[:used], log.shift[:used], log.theta[:used])

    def _new_log(self, mode: int, lines: int, duals: bool) -> Log:
        n, allocate = len(self.place), np.zeros if mode == SLOPE else np.empty
        width = 1 + (len(self.geometry.features) if self.geometry.linear else n)
        return Log(mode, allocate(lines), allocate((lines, width)), allocate((lines, n if duals else 0)))

    def _workspace(self, tableau: Tableau, room: int) -> tuple[Screen, Basis, Swaps, Point, Direction]:
        geometry, origin, n = self.geometry, self.origin, len(self.place)
        if len(tableau.matrix):  # it needs the list of members only
            basis = new_basis(geometry, 0)._replace(members=np.zeros(n + 1, np.int64))
        else:
            basis = new_basis(geometry, room)
        position, velocity = np.zeros((2, len(self.metric)))
        screen = Screen(self.reach, self.metric, position, velocity, np.zeros(n, np.int64))
        coef = np.empty(len(geometry.features) + 1)
        point = Point(origin.theta.copy(), origin.cap.copy(), origin.side.copy(), np.empty(n), coef)
        return screen, basis, new_swaps(tableau), point, new_direction(geometry, basis)


def _screening(solution: Solution, share: Array) -> tuple[Array, Array]:
    """`Screen.reach` and `Screen.metric`.

    With ``sqrt(share) [1, X] = Q M``, a change s moves the score of row j by ``Q_j . M s / sqrt(share_j)``,
    and the Cauchy-Schwarz inequality bounds that. Nothing is inverted, so collinear columns do no harm.
    """
    geometry, root = solution.geometry, np.sqrt(share)
    design = np.vstack([root, geometry.columns * root]).T
    with single_threaded_blas:  # or its idle threads would still be spinning when the paths start
        Q, metric = qr(design, mode="economic", overwrite_a=True, check_finite=False)
    clearance = np.maximum(solution.point.side * solution.point.residual - geometry.tolerance, 0.0)
    reach = (1 - 1e-6) * clearance * root / np.maximum(np.sqrt(np.einsum("ij,ij->i", Q, Q)), 1e-300)
    reach[share == 0] = np.inf
    reach[members_of(solution.basis)] = -1.0
    return reach, np.ascontiguousarray(metric)
