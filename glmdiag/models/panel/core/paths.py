"""Fits without rows or sets: by closed forms or shared steps where those can tell, and otherwise by refitting."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.models.panel.core.deletion import Changes, Deletion
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.models.panel.core.secant import SecantSteps
from glmdiag.numerics.refitting import RefitPaths, RefitShifts
from glmdiag.numerics.rows import squared_norms
from glmdiag.protocol import Model, Shifts

_BATCH = 1 << 15


@dataclass(frozen=True, eq=False)
class Closed:
    """The `protocol.OneStep` and the `protocol.Cook`. For least squares, one step is the whole way."""

    model: Model
    fit: PanelFit

    @cached_property
    def deletion(self) -> Deletion:
        return Deletion(self.fit.regression)

    def without(self, sets: Sequence[IntArray]) -> RefitShifts:
        if all(len(cases) == 1 for cases in sets):
            return self.of_rows(np.concatenate(sets))
        return self.settled(self.of_sets(sets), sets)

    def of_rows(self, rows: IntArray) -> RefitShifts:
        leverages = self.fit.regression.projection.leverages[rows]
        return self.settled(self.deletion.of_rows(rows, 1.0, leverages), rows[:, None])

    def of_sets(self, sets: Sequence[IntArray]) -> Changes:
        return self.deletion.of_sets(sets, 50.0 * self.fit.regression.X.size + 3e6)

    def distances(self) -> tuple[IntArray, Array]:
        shifts = self.of_rows(np.arange(len(self.model.active)))
        return shifts.status, np.where(shifts.status == 0, self.distance(shifts), np.nan)

    def distance(self, shifts: Shifts) -> Array:
        coordinates = self.fit.regression.coordinates
        to_coef = coordinates.to_coef(np.eye(self.fit.regression.rank))[:, coordinates.columns]
        beta = shifts.coef()[:, coordinates.columns] @ np.linalg.inv(to_coef)
        scale = np.nan if self.fit.is_perfect and not self.fit.data.poisson else self.fit.dispersion()
        return squared_norms(beta) / (self.fit.regression.rank * scale)

    def settled(
        self, changes: Changes, sets: Sequence[IntArray] | IntArray, omega: Array | None = None
    ) -> RefitShifts:
        """Refit where the changes are unsettled. `omega` is the part of its weight that each set keeps."""
        model, count = self.model, len(changes.beta)
        coef, status = self.fit.regression.coordinates.to_coef(changes.beta), np.zeros(count, np.int8)
        for each in np.flatnonzero(changes.unsettled).tolist():
            refit = model.refit(
                sets[each], model.case_weights[sets[each]] * (0.0 if omega is None else omega[each])
            )
            shifts = RefitPaths(model).shifts_to([refit])
            coef[each], status[each] = shifts.coef_changes[0], shifts.status[0]
        return RefitShifts(status, coef, np.zeros((count, 0)), model.active)


@dataclass(frozen=True, eq=False)
class LeastSquaresPaths:
    """See `protocol.Paths`."""

    closed: Closed

    @property
    def batch_size(self) -> int:
        return _BATCH if self.closed.fit.regression.projection.is_exact else 4

    def representatives(self, cases: IntArray) -> IntArray:
        return np.where(self.closed.fit.regression.weights[cases] > 0, cases, -1)

    def at(self, cases: IntArray, omega: Array) -> RefitShifts:
        return self.closed.settled(self._of_rows(cases, 1 - omega), cases[:, None], omega)

    def without(self, sets: Sequence[IntArray]) -> RefitShifts:
        return self.closed.settled(self.closed.of_sets(sets), sets)

    def slopes(self, cases: IntArray) -> RefitShifts:
        changes = Changes(self.closed.fit.regression.slopes(cases), np.zeros(len(cases), bool))
        return self.closed.settled(changes, ())

    def _of_rows(self, cases: IntArray, share: Array) -> Changes:
        projection = self.closed.fit.regression.projection
        leverages = (
            projection.leverages[cases] if projection.is_exact else projection.blocks(cases[:, None])[:, 0, 0]
        )
        return self.closed.deletion.of_rows(cases, share, leverages)


class PoissonPaths(LeastSquaresPaths):
    """A deletion that loses a coefficient leaves the steps no gradient to show it, so the closed forms look first."""

    @property
    def batch_size(self) -> int:
        return min(8 * self._steps.batch_size, super().batch_size)

    def at(self, cases: IntArray, omega: Array) -> RefitShifts:
        sets = list(cases[:, None])
        changes = self._iterate(sets, 1 - omega, self._of_rows(cases, 1 - omega).unsettled)
        return self.closed.settled(changes, sets, omega)

    def without(self, sets: Sequence[IntArray]) -> RefitShifts:
        return self.closed.settled(
            self._iterate(sets, np.ones(len(sets)), self.closed.of_sets(sets).unsettled), sets
        )

    @cached_property
    def _counts(self) -> Array:
        fit = self.closed.fit
        return np.where(fit.regression.weights > 0, fit.data.y * fit.data.prior * fit.case_weights, 0.0)

    @cached_property
    def _steps(self) -> SecantSteps:
        return SecantSteps(self.closed.fit.regression, self._counts)

    @cached_property
    def _positives(self) -> IntArray:
        """By level of the first factor."""
        return self.closed.fit.data.factors.members @ (self._counts > 0)

    def _with_emptied_levels(self, cases: IntArray) -> IntArray:
        """Add the zeros of levels whose every positive count is among `cases`."""
        factors = self.closed.fit.data.factors
        levels, counts = np.unique(factors.first[cases[self._counts[cases] > 0]], return_counts=True)
        emptied = levels[counts == self._positives[levels]]
        return np.union1d(cases, factors.members[emptied].indices) if len(emptied) else cases

    def _iterate(self, sets: Sequence[IntArray], share: Array, unsettled: Array) -> Changes:
        larger = {
            each: more
            for each in np.flatnonzero(share == 1).tolist()
            if len(more := self._with_emptied_levels(sets[each])) > len(sets[each])
        }
        if larger:
            unsettled[list(larger)] |= self.closed.of_sets(list(larger.values())).unsettled
        beta, fits = np.zeros((len(sets), self.closed.fit.regression.rank)), np.flatnonzero(~unsettled)
        for start in range(0, len(fits), self._steps.batch_size):
            some = fits[start : start + self._steps.batch_size]
            owner = np.repeat(np.arange(len(some)), [len(sets[each]) for each in some])
            rows = np.concatenate([sets[each] for each in some])
            beta[some], unsettled[some] = self._steps.changes(rows, owner, share[some][owner], len(some))
        return Changes(beta, unsettled)
