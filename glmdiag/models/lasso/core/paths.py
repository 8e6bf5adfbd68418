"""The lasso's `protocol.Paths`. A fit that the batched route cannot certify is made by refitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import stop_if_interrupted
from glmdiag.models.lasso.core.fit import LassoFit
from glmdiag.models.lasso.core.reweighting import SCORES_AT_ONCE, Events, Reweighting, first_rates
from glmdiag.models.lasso.core.taylor import Taylor
from glmdiag.protocol import Status

_NUMBERS_AT_ONCE = 1 << 17
_GRID = np.array([1, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125, 0.05, 0.01, 1e-7])
_MOST_INTERVALS = 2000  # in one path; more means that its optimum is not unique


@dataclass(frozen=True, eq=False)
class LassoShifts:
    """See `protocol.Shifts`."""

    paths: "LassoPaths"
    status: IntArray
    changes: Array  # of beta, in the full fit's coordinates
    open: BoolArray  # the coefficients that are not unique in each fit
    signs: Array  # of beta, in each fit

    def coef(self) -> Array:
        fit = self.paths.fit
        return np.where(self.open | fit.open, np.nan, fit.problem.in_data_units(self.changes))

    @property
    def moves(self) -> Array:
        return self.changes

    def design(self) -> Array:
        return self.paths.fit.problem.Z

    def scores(self, fits: slice) -> Array:
        moved = np.flatnonzero(self.changes[fits].any(axis=0))
        return self.changes[fits][:, moved] @ self.paths.fit.problem.Z[:, moved].T

    def score_of(self, cases: IntArray) -> Array:
        return np.einsum("ij,ij->i", self.changes, self.paths.fit.problem.Z[cases])

    def mean_square(self) -> Array:
        problem = self.paths.fit.problem
        if problem.Z.shape[1] > min(len(problem.Z), 8 * len(self.status)):
            return np.square(self.scores(slice(None))[:, problem.used]).mean(axis=1)
        return np.maximum(np.einsum("ij,ij->i", self.changes @ self.paths.mean_products, self.changes), 0.0)


@dataclass(frozen=True, eq=False)
class LassoPaths:
    fit: LassoFit
    taylor: Taylor | None = None

    @property
    def batch_size(self) -> int:
        (rows, width), problem = self.fit.problem.Z.shape, self.fit.problem
        by_scores = (
            rows if self.taylor or (problem.is_quadratic and width <= rows) else SCORES_AT_ONCE // rows
        )
        numbers = _NUMBERS_AT_ONCE if width <= rows else _NUMBERS_AT_ONCE // 2  # wide paths keep many events
        return max(1, min(numbers // width, max(by_scores, 16), 2048))

    @cached_property
    def mean_products(self) -> Array:
        problem = self.fit.problem
        Z = problem.Z if problem.used.all() else problem.Z[problem.used]
        return Z.T @ Z / len(Z)

    @cached_property
    def _dominant(self) -> BoolArray:
        """A case with most of the response's variation, whose rounding would swamp the fit without it."""
        problem = self.fit.problem
        squares = problem.weights * np.square(problem.y)
        return squares > 0.9 * squares.sum()

    def representatives(self, cases: IntArray) -> IntArray:
        return np.where(self.fit.problem.used[cases], cases, -1)

    def at(self, cases: IntArray, omega: Array, *, check_ties: bool = True) -> LassoShifts:
        shifts, certified = self.certified_at(cases, omega, check_ties=check_ties)
        for j in np.flatnonzero(~certified).tolist():
            self._fill(shifts, j, self.fit.reweighted(cases[j], omega[j] * self.fit.case_weights[cases[j]]))
        return shifts

    def certified_at(
        self, cases: IntArray, omega: Array, scales: Array | None = None, *, check_ties: bool = True
    ) -> tuple[LassoShifts, BoolArray]:
        """The batched route alone, and which of its fits hold. See `Reweighting.solve` for `scales`."""
        fit = self.fit
        if not fit.tableau.exists:
            return self._blank(len(cases)), np.zeros(len(cases), bool)
        with np.errstate(all="ignore"):
            solved = Reweighting(fit.problem, fit.tableau, cases, omega).solve(fit.ties, self.taylor, scales)
        status, tied = np.zeros(len(cases), np.int8), np.tile(fit.open, (len(cases), 1))
        certified = solved.optimal & (solved.untied | (not check_ties)) & ~self._dominant[cases]
        return LassoShifts(self, status, solved.changes, tied, solved.signs), certified

    def without(self, sets: Sequence[IntArray]) -> LassoShifts:
        shifts = self._blank(len(sets))
        for j, cases in enumerate(sets):
            stop_if_interrupted()
            self._fill(shifts, j, self.fit.reweighted(cases, 0.0))
        return shifts

    def slopes(self, cases: IntArray) -> LassoShifts:
        tableau = self.fit.tableau
        return self._slopes(tableau.Z[cases] * tableau.pull[cases, None])

    def slopes_of_sets(self, sets: Sequence[IntArray]) -> LassoShifts:
        """The derivatives in a common factor of each set's weights. At a kink they are not sums of `slopes`."""
        tableau = self.fit.tableau
        return self._slopes(np.array([tableau.pull[cases] @ tableau.Z[cases] for cases in sets]))

    def kinks(self, cases: IntArray) -> tuple[IntArray, Array]:
        return self.events(cases, 1e-5)[:2]

    def events(self, cases: IntArray, width: float = 1e-10) -> Events:
        """Where each path's selection changes: exactly for least squares, and otherwise to within `width`."""
        fit, left = self.fit, np.arange(len(cases))
        events = Events.joined([])
        if fit.problem.is_quadratic and fit.tableau.exists:
            with np.errstate(all="ignore"):
                homotopies = Reweighting(fit.problem, fit.tableau, cases, np.zeros(len(cases)))
                events = homotopies.follow_expansion()
            events, left = events.at(~homotopies.failed[events.path]), left[homotopies.failed]
        if len(left):
            found = self._bisected(cases[left], width)
            events = Events.joined([events, found._replace(path=left[found.path])])
        return events.at(np.lexsort((-events.omega, events.path)))

    def _bisected(self, cases: IntArray, width: float) -> Events:
        """Keep cutting each interval whose ends select different columns."""
        owner, omega = np.arange(len(cases)), np.tile(_GRID, (len(cases), 1))
        first = np.sign(self.fit.beta).astype(np.int8)
        signs = np.insert(self._signs(cases, omega[:, 1:]), 0, first, axis=1)
        while True:
            row, place = np.nonzero((np.diff(signs, axis=1) * ~self.fit.problem.free).any(axis=2))
            owner, top, bottom = owner[row], omega[row, place], omega[row, place + 1]
            above, below = signs[row, place], signs[row, place + 1]
            if not len(owner) or (top - bottom).max() <= width or np.bincount(owner).max() > _MOST_INTERVALS:
                break
            omega = np.linspace(top, bottom, 1 + max(2, 16 // len(owner)), axis=1)
            between = self._signs(cases[owner], omega[:, 1:-1])
            signs = np.concatenate([above[:, None], between, below[:, None]], axis=1)
        middle = (top + bottom) / 2
        parts = []
        for entered, signs in ((False, above), (True, below)):
            found, columns = np.nonzero((above != below) & (signs != 0) & ~self.fit.problem.free)
            parts.append(Events(owner[found], middle[found], columns, np.full(len(found), entered)))
        return Events.joined(parts)

    def _signs(self, cases: IntArray, omega: Array) -> Array:
        """Those of beta, for each case at each of its row of `omega`."""
        asked, at = np.repeat(cases, omega.shape[1]), omega.ravel()
        parts = np.array_split(np.arange(len(at)), -(-len(at) // self.batch_size))
        signs = [self.at(asked[part], at[part], check_ties=False).signs for part in parts]
        return np.concatenate(signs).reshape(*omega.shape, -1)

    def _slopes(self, pulls: Array) -> LassoShifts:
        shifts = self._blank(len(pulls))
        with np.errstate(all="ignore"):
            shifts.changes[:] = (
                0.0 - first_rates(self.fit.tableau, -pulls) if self.fit.tableau.exists else np.nan
            )
        shifts.status[np.isnan(shifts.changes).any(axis=1)] = Status.NOT_CONVERGED
        return shifts

    def _blank(self, count: int) -> LassoShifts:
        shape = count, len(self.fit.beta)
        return LassoShifts(
            self, np.zeros(count, np.int8), np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, np.int8)
        )

    def _fill(self, shifts: LassoShifts, j: int, refit: LassoFit) -> None:
        """If the refit's optima differ in the score of a deleted case, no distance to it is defined."""
        problem = self.fit.problem
        deleted = problem.used & ~refit.problem.used
        shifts.status[j] = refit.status or Status.RANK_LOST * refit.ties.moves(refit.problem.Z[deleted]).any()
        shifts.changes[j] = (
            np.nan if refit.status else problem.carried(refit.problem, refit.beta) - self.fit.beta
        )
        shifts.open[j], shifts.signs[j] = refit.open, np.sign(np.nan_to_num(refit.beta))
