"""The paths of a quantile regression without a penalty, which are step functions of omega.

The solver follows them with its tiny ridge, which turns each jump into a ramp about 1e-8 wide.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.piecewise.core.linear_programme import certify
from glmdiag.numerics.active_set.case_path import HingePath
from glmdiag.numerics.active_set.path_state import END
from glmdiag.numerics.active_set.paths import HingePaths
from glmdiag.numerics.active_set.shifts import LinearShifts
from glmdiag.numerics.active_set.solved import SolvedFit
from glmdiag.protocol import PARTIAL, Knots, Status

_RAMP = 1e-5  # no ramp is wider than this, if the ridge is negligible
_NARROW = 1e-6  # a level that lasts for less is part of a jump


@dataclass(frozen=True)
class StepShifts(LinearShifts):
    lost: BoolArray  # (k, q) the coefficients that a fit no longer determines
    unique: BoolArray  # the fits that are proved to be the only optimum

    def coef(self) -> Array:
        return np.where(self.lost, np.nan, super().coef())

    def mean_square(self) -> Array:
        """Rounded to 11 digits. Many deletions end at the same fit, and rounding error must not rank them."""
        mantissa, exponent = np.frexp(super().mean_square())
        return np.ldexp(np.round(mantissa * 2.0**36), exponent - 36)


class StepPaths(HingePaths):
    """A fit on a path is certified for the linear programme, or else it is made again by `refit`."""

    def __init__(
        self,
        fit: SolvedFit,
        count: int,
        refit: Callable[..., Any],
        case_weights: Array,
        remake: Callable[[int], Any],
    ) -> None:
        super().__init__(fit, count, refit, remake)
        self._case_weights = case_weights

    def _still(self, count: int) -> StepShifts:
        shift, lost = (
            np.zeros((count, len(self._solution.iterate.coef))),
            np.zeros((count, len(self.fit.coef)), bool),
        )
        return StepShifts(self.fit, np.zeros(count, np.int64), shift, lost, np.zeros(count, bool))

    def at(self, cases: IntArray, omega: Array) -> StepShifts:
        cases, omega, iterate = np.asarray(cases), np.asarray(omega), self._solution.iterate
        batch, shifts = self.follow(END, cases, omega, bases=True), self._still(len(cases))
        taken = (batch.members == self._data.row_of[cases, None]) * ((1 - omega) * self.fit.weights[cases])[
            :, None
        ]
        basis = batch.members, batch.basic_dual, iterate.upper[batch.members] - taken
        found = certify(self._solution.problem, iterate.coef + batch.shift, *basis, iterate.upper.max())
        shifts.shift[:], shifts.unique[:] = batch.shift, found.unique
        for j in np.flatnonzero(~found.optimal | (self.fit.needed[cases] & (omega == 0))).tolist():
            own = cases[j : j + 1]
            self._write(shifts, j, self._refit(own, omega[j] * self._case_weights[own]))
        return shifts

    def without(self, sets: Sequence[IntArray]) -> StepShifts:
        shifts = self._still(len(sets))
        for j, cases in enumerate(sets):
            self._write(shifts, j, self._refit(cases, np.zeros(len(cases))))
        return shifts

    def _write(self, shifts: StepShifts, j: int, refit: Any) -> None:
        data: Any = self._data
        if refit.status not in (Status.OK, *PARTIAL):
            shifts.status[j], shifts.shift[j], shifts.unique[j] = refit.status, np.nan, False
            return
        beta = data.in_solver_units((refit.coef - self.fit.coef)[1:])
        intercept = np.median((refit.scores - self.fit.scores - data.design[:, 1:] @ beta)[refit.active])
        shifts.shift[j], shifts.unique[j] = np.r_[intercept, beta], refit.is_unique
        if len(refit.data.columns) < len(data.columns):
            shifts.status[j], shifts.lost[j] = Status.RANK_LOST, refit.undetermined

    def slopes(self, cases: IntArray) -> StepShifts:
        return self._still(len(cases))

    def knots(self, cases: IntArray) -> Knots:
        paths = [StepPath(self, case) for case in cases]
        start = np.cumsum([0, *(len(path.breakpoints) for path in paths)])
        omega, shifts = np.empty(start[-1]), self._still(start[-1])
        for path, first, last in zip(paths, start, start[1:], strict=False):
            omega[first:last], shifts.shift[first:last] = path.breakpoints, path.shifts
            shifts.status[first if path.status == Status.NOT_CONVERGED else last - 1 : last] = path.status
        return Knots(start, omega, shifts)

    def trusted(self, ends: StepShifts) -> BoolArray:
        """Which paths are followed closely, as they are if the ridge is still negligible at their `ends`."""
        problem, iterate = self._solution.problem, self._solution.iterate
        pull = problem.lam * np.linalg.norm(iterate.coef[1:] + ends.shift[:, 1:], axis=1)
        return (pull <= _RAMP * np.median(iterate.upper[iterate.upper > 0])) | (
            ends.status == Status.RANK_LOST
        )

    def mean_square_area(self, cases: IntArray) -> Array:
        trusted = self.trusted(self.at(cases, np.zeros(len(cases))))
        return np.where(trusted, super().mean_square_area(cases), np.nan)

    def jumps(self, cases: IntArray) -> BoolArray:
        """A path never returns to the full fit, so it has jumped if it is no longer there."""
        fits = (self.at(cases, np.full(len(cases), omega)) for omega in (1 - _NARROW, 0.0))
        return np.column_stack([each.mean_square() > self.fit.threshold**2 for each in fits])


class StepPath(HingePath):
    """Each jump is at a repeated breakpoint: the omega at which the fits on its two sides have the same objective."""

    _penalised = False

    def __init__(self, paths: StepPaths, case: int) -> None:
        super().__init__(paths, case)
        end = paths.at(np.array([case]), np.zeros(1))
        self._lost = end.lost[0]
        if self.status == Status.NOT_CONVERGED or not paths.trusted(end)[0]:
            self.status = Status.NOT_CONVERGED
            return
        knots, shift = self.breakpoints, self._shift
        still = ~np.diff(shift, axis=0).any(axis=1) & (-np.diff(knots) > _NARROW)
        levels = [(1.0, 1.0, shift[0]), *((knots[i], knots[i + 1], shift[i]) for i in np.flatnonzero(still))]
        steps = [(1.0, shift[0])]
        for (_, high, before), (low, _, after) in pairwise([*levels, (0.0, 0.0, end.shift[0])]):
            if (
                np.abs(self._scores(after) - self._scores(steps[-1][1]))[self.model.active].max()
                > self.model.threshold
            ):
                omega = min(self._crossing(before, after, low, high), steps[-1][0])
                steps += [(omega, steps[-1][1])] * bool(omega < steps[-1][0]) + [(omega, after)]
        steps += [(0.0, steps[-1][1])] * bool(steps[-1][0] > 0)
        dual = np.array([self._interpolate(self._dual, omega) for omega, _ in steps])
        self.breakpoints, self._shift = (np.array(each) for each in zip(*steps, strict=True))
        self._dual, self.has_jump, self.status = dual, len(steps) > 2, Status(end.status[0])

    def _crossing(self, before: Array, after: Array, low: float, high: float) -> float:
        """The omega, near the ramp from `high` to `low`, below which `after` is the better fit."""
        hinges, weights, data = self._data.hinges, self.model.weights, self._data
        step = data.y * data.per_case(after[0] - before[0] + self._problem.rows @ (after - before)[1:])
        short = data.y * (hinges.targets[0] - (self._scores(before) - hinges.centre))
        short = short.clip(-np.abs(step), np.abs(step))  # or an outlier's loss would swamp its change
        rise = weights * np.diff([np.maximum(m, hinges.floor * m) for m in (short, short - step)], axis=0)[0]
        if rise[self.case] <= weights[self.case] * self.model.threshold:  # they are tied, whatever omega is
            omega, near = (low + high) / 2, _NARROW
        else:
            # The ridge has moved the ramp by no more than its own change allows; the rest is rounding in `rise`.
            sums = 2 * self.model.solution.iterate.coef + before + after
            moved = self._problem.lam * abs(sums[1:] @ (after - before)[1:]) / rise[self.case]
            omega, near = np.clip(1 - rise.sum() / rise[self.case], low - moved, high + moved), _NARROW / 1000
        return 0.0 if omega < near else 1.0 if omega > 1 - near else float(omega)

    @property
    def shifts(self) -> Array:
        """The change of the solver's coefficients at each breakpoint; NaN if the path could not be followed."""
        return self._shift * (np.nan if self.status == Status.NOT_CONVERGED else 1.0)

    def coef(self, omega: float) -> Array:
        return np.where(self._lost & (omega == 0), np.nan, super().coef(omega))

    def scores(self, omega: float) -> Array:
        scores = super().scores(omega)
        if omega == 0 and self.status == Status.RANK_LOST:
            scores[self.case] = np.nan
        return scores
