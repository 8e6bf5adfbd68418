"""Exact reweighted and deleted fits of a GLM, each by the cheapest route that can vouch for it.

Least squares has a closed form. Otherwise a fit goes to the Taylor tensors, if they pay; then to the
chord; and last to a refit, which can also tell a loss of rank or separation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.glm.core.chord import Chord
from glmdiag.models.glm.core.classical import NEARLY_ONE, refine_slack
from glmdiag.models.glm.core.expansion import Expansion
from glmdiag.models.glm.core.taylor import Taylor, choose_order
from glmdiag.numerics.removal import Removal, padded
from glmdiag.protocol import Status

if TYPE_CHECKING:
    from glmdiag.models.glm.core.model import GlmModel

_ALONE = 1e-22  # 1 - h below this is rounding: the row alone determines something
_CHORD_BATCH = 512


@dataclass(frozen=True)
class GlmShifts:
    """Changes of beta; see `protocol.Shifts`."""

    model: "GlmModel"
    beta: Array  # (k, working columns)
    status: IntArray
    undetermined: dict[int, BoolArray]  # for the fits that lose some coefficients

    def coef(self) -> Array:
        changes = np.array(self.model.fit.coordinates.to_coef(self.beta))
        for fit, lost in self.undetermined.items():
            changes[fit, lost] = np.nan
        return changes

    def scores(self, fits: slice) -> Array:
        return self.beta[fits] @ self.model.block.X.T

    def score_of(self, cases: IntArray) -> Array:
        return np.asarray((self.model.block.X[cases] * self.beta).sum(axis=1))

    def mean_square(self) -> Array:
        return self.quadratic(self.model.mean_gram)

    def quadratic(self, matrix: Array) -> Array:
        return np.einsum("kp,kp->k", self.beta @ matrix, self.beta)


class GlmPaths:
    """See `protocol.Paths`."""

    def __init__(self, model: "GlmModel", count: int) -> None:
        self._model = model
        block, information = model.block, model.fit.observed
        self._expansion = expansion = Expansion(
            block, model.fit.loss, model.scores, model.terms, information.whitening
        )
        squares = np.where(model.active, model.observed_leverage, 0.0)
        slack = 1 - expansion.curvatures * squares
        refine_slack(slack, block, information)
        self._alone = np.abs(slack) < _ALONE
        self._chord = self._taylor = None
        if not expansion.loss.quadratic:
            with np.errstate(all="ignore"):
                norms = np.sqrt(squares)
                reach = np.max(
                    norms / expansion.loss.link.unit(model.scores), where=model.active, initial=1e-300
                )
                self._chord = Chord(expansion, float(reach))
                if order := choose_order(expansion, count):
                    self._taylor = Taylor.of(expansion, norms, order)

    @property
    def batch_size(self) -> int:
        n, p = self._model.block.X.shape
        if self._chord is None:
            return max(64, 2**18 // max(p, 1))
        if self._taylor is None:
            return int(np.clip(2**25 // n, 8, _CHORD_BATCH // 2))
        return int(np.clip(min(2**21 // p**2, n // 4), 256, 2048))

    def representatives(self, cases: IntArray) -> IntArray:
        return np.where(self._model.active[cases], cases, -1)

    def slopes(self, cases: IntArray) -> GlmShifts:
        expansion = self._expansion
        gradients = np.where(self._alone[cases], 0.0, expansion.gradients[cases])
        beta = -gradients[:, None] * (self._model.block.X[cases] @ self._model.fit.observed.inverse)
        return GlmShifts(self._model, beta, np.zeros(len(cases), np.int8), {})

    def at(self, cases: IntArray, omega: Array) -> GlmShifts:
        shifts = self._blank(len(cases))
        alone = self._alone[cases]
        for fit in np.flatnonzero(alone & (omega == 0)).tolist():
            shifts.status[fit], shifts.undetermined[fit] = Status.RANK_LOST, self._resting_on(cases[fit])
        moving = np.flatnonzero(~alone & (omega < 1))
        self._fill(shifts, moving, cases[moving, None], omega[moving, None], np.ones((len(moving), 1)))
        return shifts

    def without(self, sets: Sequence[IntArray]) -> GlmShifts:
        shifts = self._blank(len(sets))
        for which, rows, filled in padded(sets):
            self._fill(shifts, which, rows, 1 - filled, filled)
        return shifts

    def _blank(self, count: int) -> GlmShifts:
        return GlmShifts(
            self._model, np.zeros((count, self._model.block.width)), np.zeros(count, np.int8), {}
        )

    def _fill(self, shifts: GlmShifts, fits: IntArray, rows: IntArray, omega: Array, filled: Array) -> None:
        expansion = self._expansion
        z = expansion.whitened(rows.ravel())
        with np.errstate(all="ignore"):
            d, solved = self._solve(Removal.of(rows, 1 - omega, z, expansion.gradients, expansion.curvatures))
            shifts.beta[fits] = d @ expansion.whitening.T
        for each in np.flatnonzero(~solved):
            members = filled[each] > 0
            self._refit(shifts, fits[each], rows[each, members], omega[each, members])

    def _solve(self, removal: Removal) -> tuple[Array, BoolArray]:
        d, regular = removal.solve(removal.pull), removal.slack > NEARLY_ONE
        if self._chord is None:
            return d, regular
        solved = np.zeros(len(d), bool)
        if self._taylor is not None and regular.any():
            some = np.flatnonzero(regular)
            d[some], solved[some] = self._taylor.solve(removal[some], d[some])
        left = np.flatnonzero(regular & ~solved)
        for start in range(0, len(left), _CHORD_BATCH):
            some = left[start : start + _CHORD_BATCH]
            d[some], solved[some] = self._chord.solve(removal[some], d[some])
        return d, solved

    def _refit(self, shifts: GlmShifts, fit: int, rows: IntArray, omega: Array) -> None:
        full = self._model.fit
        refit = self._model.refit(rows, omega * self._model.case_weights[rows]).fit.estimate
        shifts.status[fit] = refit.status
        if refit.status == Status.NOT_CONVERGED:
            shifts.beta[fit] = np.nan
        elif refit.coordinates is full.coordinates:
            shifts.beta[fit] = refit.beta - full.beta
        else:
            shifts.beta[fit] = full.coordinates.from_coef(refit.coef - full.estimate.coef)
        if refit.null is not None:
            shifts.undetermined[fit] = refit.undetermined

    def _resting_on(self, case: int) -> BoolArray:
        """The coefficients that a row of leverage 1 alone determines. The others do not notice its deletion."""
        fit = self._model.fit
        direction = fit.coordinates.to_coef((self._model.block.X[[case]] @ fit.observed.inverse)[0])
        sizes = np.abs(direction) * self._model.column_norms
        return sizes > 1e-8 * sizes.max()
