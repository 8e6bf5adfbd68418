"""Preparing a fit for the compiled homotopy, running it, and retrying the paths that it cannot certify."""

from typing import NamedTuple

import numpy as np
from numba import config
from scipy.linalg import qr

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import single_threaded_blas, stop_if_interrupted
from glmdiag.numerics.active_set import path_state
from glmdiag.numerics.active_set.homotopy import follow_paths
from glmdiag.numerics.active_set.path_state import END, KNOTS, PATH_STATE, FullFit
from glmdiag.numerics.active_set.solve import DualSolution, far_rows, gap_floor, gap_scale
from glmdiag.numerics.active_set.state import BASIS_FULL, DONE, GAP_LIMIT, members_of, new_basis
from glmdiag.numerics.active_set.tableau import Tableau, new_swaps, no_tableau


class PathBatch(NamedTuple):
    """Some paths' final states, and their output: a slot each, or one for each knot. NaN if uncertified."""

    states: Array
    omega: Array
    shift: Array
    dual: Array
    members: IntArray  # as in `PathOutput`, but in the solution's order of rows and with its signs
    basic_dual: Array

    @property
    def certified(self) -> BoolArray:
        """Which paths reached their target with a small duality gap all the way."""
        return (self.states["outcome"] == DONE) & (self.states["gap"] <= GAP_LIMIT)


class PathDriver:
    """Follows paths from one solution. It holds no state of theirs, so threads can share it."""

    def __init__(self, solution: DualSolution, share: Array) -> None:
        problem, basis, iterate = solution.problem, solution.basis, solution.iterate
        turned = iterate.dual < 0
        self.turn = 1 - 2 * turned.astype(np.int8)  # see `FullFit`
        bounds = np.where(turned, [-iterate.upper, -iterate.lower], [iterate.lower, iterate.upper])
        per_row = [np.abs(iterate.dual), *bounds, iterate.side, iterate.residual, share]
        problem = problem._replace(y=problem.y * self.turn, scale=gap_scale(problem, iterate))
        self.order = np.arange(len(share))  # the rows, as the homotopy has them
        self.place = self.order.copy()  # of each row, in that order
        self.radius, self.metric = np.empty(0), np.empty((0, 0))
        if problem.linear:
            radius, self.metric = _screening(solution, share)
            order = self.order = np.argsort(radius)
            self.place[order], self.radius = np.arange(len(share)), radius[order]
            rows = problem.rows[order]
            problem = problem._replace(
                rows=rows, columns=rows.T.copy(), y=problem.y[order], target=problem.target[order]
            )
            basis = basis._replace(members=self.place[basis.members])
            per_row = [values[order] for values in per_row]
        dual, lower, upper, side, residual, share = per_row
        totals = float(iterate.coef[0]), float(dual.sum()), float(dual.max()), gap_floor(upper)
        self.full = FullFit(dual, lower, upper, side, residual, share, solution.excess, *totals)
        self.problem, self.basis = problem, basis
        # Compile here, where Ctrl-C takes effect, not later on a worker thread.
        if not (config.DISABLE_JIT or follow_paths.signatures):  # type: ignore[attr-defined]
            self._run(END, np.zeros(0, PATH_STATE), no_tableau(), duals=False)

    def bound_per_weight(self, rows: IntArray) -> Array:
        """The bound that each row's dual is moving towards, in size, per unit of the row's weight."""
        return np.where(self.turn[rows] < 0, -self.problem.floor, 1.0)

    def follow(
        self,
        mode: int,
        rows: IntArray,
        twins: IntArray,
        weights: Array,
        targets: Array,
        tableau: Tableau,
        duals: bool = False,
        bases: bool = False,
    ) -> PathBatch:
        """Take ``1 - target`` of its weight from each row and its twin.

        A kernel fit always reports `duals`, never `bases`, and finds knots for one path at a time.
        """
        requests = np.zeros(len(rows), PATH_STATE)
        requests["row"], requests["twin"] = self.place[rows], self.place[twins]
        requests["weight"], requests["target"] = weights * self.bound_per_weight(rows), targets
        duals = duals or not self.problem.linear
        batch = self._run(mode, requests, tableau, duals, bases)
        if len(tableau.matrix):
            batch = self._retry(batch, mode, requests)
        if not self.problem.linear:
            # Rejecting a row is safest on a smooth kernel, but wrong for a near-duplicate at a tiny lam.
            requests["floors_pivots"] = True
            batch = self._retry(batch, mode, requests)
            problem, far = self.problem, far_rows(self.problem)
            batch.shift[:, 1 + far] = (
                batch.shift[:, :1] + batch.dual @ (problem.rows[far] * problem.y / problem.lam).T
            )
        if not batch.certified.all():
            failed = np.repeat(~batch.certified, batch.states["knots"] if mode == KNOTS else 1)
            batch.shift[failed] = batch.dual[failed] = np.nan
        if duals and self.problem.linear:
            batch = batch._replace(dual=batch.dual[:, self.place])
        if duals and self.problem.floor:
            batch.dual[:] *= self.turn
        members = np.where(batch.members < 0, -1, self.order[batch.members])
        return batch._replace(members=members, basic_dual=batch.basic_dual * self.turn[members])

    def _retry(self, batch: PathBatch, mode: int, requests: Array) -> PathBatch:
        """Follow the uncertified paths of a kernel fit again, by the basis method."""
        again = np.flatnonzero(~batch.certified)
        if len(again) == 0:
            return batch
        second = self._run(mode, requests[again], no_tableau(), duals=True)
        if len(again) == len(requests):
            return second
        for whole, part in zip(batch, second, strict=True):
            whole[again] = part
        return batch

    def _run(
        self, mode: int, requests: Array, tableau: Tableau, duals: bool, bases: bool = False
    ) -> PathBatch:
        """Follow the paths, starting again with larger arrays if the basis or the output fills up."""
        problem, n = self.problem, len(self.place)
        capacity = int(self.basis.size[0]) * 5 // 4 + 64
        slots = len(requests) * (2 * len(problem.features) + 60 if mode == KNOTS else 1)
        while True:
            stop_if_interrupted()
            if len(tableau.matrix):  # it needs the list of members only
                basis = new_basis(problem, 0)._replace(members=np.zeros(n + 1, np.int64))
            else:
                basis = new_basis(problem, capacity)
            states, output = requests.copy(), path_state.new_output(problem, mode, slots, duals, bases)
            workspace = path_state.new_workspace(problem, self.full, self.radius, self.metric, basis, output)
            # In plain Python, only a recarray gives a record's fields as attributes.
            records = states.view(np.recarray) if config.DISABLE_JIT else states
            follow_paths(problem, self.full, self.basis, tableau, new_swaps(tableau), workspace, records)
            used = int(states["knots"].sum()) if mode == KNOTS else slots
            if (states["outcome"] == BASIS_FULL).any() and capacity < n:
                capacity *= 2
            elif used > slots:
                slots = used
            else:
                return PathBatch(states, *(each[:used] for each in output[1:]))


def _screening(solution: DualSolution, share: Array) -> tuple[Array, Array]:
    """`Screening.radius` and `Screening.metric`.

    With ``sqrt(share) [1, X] = Q M``, a change s moves the score of row j by ``Q_j . M s / sqrt(share_j)``,
    and the Cauchy-Schwarz inequality bounds that. Nothing is inverted, so collinear columns do no harm.
    """
    problem, root = solution.problem, np.sqrt(share)
    design = np.vstack([root, problem.columns * root]).T
    with single_threaded_blas():  # or its idle threads would still be spinning when the paths start
        Q, metric = qr(design, mode="economic", overwrite_a=True, check_finite=False)
    clearance = np.maximum(solution.iterate.side * solution.iterate.residual - problem.tolerance, 0.0)
    radius = (1 - 1e-6) * clearance * root / np.maximum(np.sqrt(np.einsum("ij,ij->i", Q, Q)), 1e-300)
    radius[share == 0] = np.inf
    radius[members_of(solution.basis)] = -1.0
    return radius, np.ascontiguousarray(metric)
