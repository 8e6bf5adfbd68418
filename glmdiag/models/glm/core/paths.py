"""Exact reweighted and deleted fits of a GLM, each by the cheapest route that can vouch for it.

Least squares has a closed form. Otherwise a fit goes to the chord method, with whichever of its shortcuts
pay; and last to a refit, which can also tell a loss of rank or separation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.classical import NEARLY_ONE, refine_slack
from glmdiag.models.glm.core.expansion import Expansion
from glmdiag.models.glm.core.losses import Loss
from glmdiag.models.glm.core.taylor import ByTensors, shortcuts
from glmdiag.numerics.chord import Route, solve_by_chord
from glmdiag.numerics.removal import Removal, padded
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Status

_DENSE_NUMBERS = 1 << 20  # a set that would fill more than this is quicker to refit, if the design is sparse
_ALONE = 1e-22  # 1 - h below this is rounding: the row alone determines something


@dataclass(frozen=True)
class GlmShifts:
    """Changes of beta; see `protocol.Shifts`."""

    cases: FittedCases
    beta: Array  # (k, working columns)
    status: IntArray
    undetermined: dict[int, BoolArray]  # for the fits that lose some coefficients

    @classmethod
    def zeros(cls, cases: FittedCases, count: int) -> "GlmShifts":
        return cls(cases, np.zeros((count, cases.block.width)), np.zeros(count, np.int8), {})

    def coef(self) -> Array:
        changes = np.array(self.cases.inference.coordinates.to_coef(self.beta))
        for fit, lost in self.undetermined.items():
            changes[fit, lost] = np.nan
        return changes

    @property
    def moves(self) -> Array:
        return self.beta

    def design(self) -> Matrix:
        return self.cases.block.X

    def scores(self, fits: slice) -> Array:
        return self.beta[fits] @ self.cases.block.X.T

    def score_of(self, cases: IntArray) -> Array:
        return np.asarray((self.cases.block.X[cases] * self.beta).sum(axis=1))

    def mean_square(self) -> Array:
        return np.einsum("kp,kp->k", self.beta @ self.cases.inference.mean_gram, self.beta)


class GlmPaths:
    """See `protocol.Paths`."""

    def __init__(self, cases: FittedCases, count: int) -> None:
        self._cases, self._fit = cases, cases.inference
        block, information = cases.block, self._fit.observed
        self._expansion = expansion = Expansion(
            block, self._fit.loss, cases.eta, cases.terms, information.whitening
        )
        self._alone = np.zeros(len(block), bool)
        self._shortcuts: list[Route] = []
        if cases.complete:  # otherwise a refit settles a leverage near 1, and there are no shortcuts
            squares = np.where(cases.active, cases.observed_leverage, 0.0)
            slack = 1 - expansion.curvatures * squares
            refine_slack(slack, block, information)
            self._alone = np.abs(slack) < _ALONE
            if not expansion.loss.quadratic:
                with np.errstate(all="ignore"):
                    lengths = np.where(
                        cases.active, np.sqrt(squares) / expansion.loss.link.unit(cases.eta), 0.0
                    )
                    self._shortcuts = shortcuts(expansion, lengths, count)

    @cached_property
    def _exact(self) -> Expansion:
        cases, fit, expansion = self._cases, self._fit, self._expansion
        if cases.all_rows is None:
            return replace(expansion, reach=_reach(fit.loss, cases.block, cases.eta, cases.observed_leverage))
        others = fit.coordinates.rows(cases.all_rows(np.zeros(len(cases.data))))
        farthest = fit.rows.reduce(partial(_reach_of, fit.loss, fit.beta, fit.observed.leverage), max)
        return replace(expansion, reach=farthest, others=(others, fit.beta))

    @property
    def batch_size(self) -> int:
        n, p = self._cases.block.X.shape
        if not self._cases.complete:
            return max(n, 1)  # passes are what costs, so all the cases share them
        if self._fit.loss.quadratic:
            return max(64, 2**18 // max(p, 1))
        if len(self._shortcuts) < 2:
            return int(np.clip(2**25 // n, 8, 256))
        return int(np.clip(min(2**24 // p**2, n // 4), 128, 4096))

    def representatives(self, cases: IntArray) -> IntArray:
        return np.where(self._cases.active[cases], cases, -1)

    def slopes(self, cases: IntArray) -> GlmShifts:
        expansion = self._expansion
        gradients = np.where(self._alone[cases], 0.0, expansion.gradients[cases])
        beta = -gradients[:, None] * (self._cases.block.X[cases] @ self._fit.observed.inverse)
        return GlmShifts(self._cases, beta, np.zeros(len(cases), np.int8), {})

    def at(self, cases: IntArray, omega: Array) -> GlmShifts:
        shifts = GlmShifts.zeros(self._cases, len(cases))
        alone = self._alone[cases]
        for fit in np.flatnonzero(alone & (omega == 0)).tolist():
            shifts.status[fit], shifts.undetermined[fit] = Status.RANK_LOST, self._resting_on(cases[fit])
        moving = np.flatnonzero(~alone & (omega < 1))
        self._fill(shifts, moving, cases[moving, None], omega[moving, None], np.ones((len(moving), 1)))
        return shifts

    def without(self, sets: Sequence[IntArray]) -> GlmShifts:
        shifts = GlmShifts.zeros(self._cases, len(sets))
        block = self._cases.block
        refitted = np.array(
            [block.is_sparse and len(each) * block.width > _DENSE_NUMBERS for each in sets], bool
        )
        for fit in np.flatnonzero(refitted).tolist():
            self._refit(shifts, fit, sets[fit], np.zeros(len(sets[fit])))
        others = np.flatnonzero(~refitted)
        for which, rows, filled in padded([sets[each] for each in others.tolist()], block.width):
            self._fill(shifts, others[which], rows, 1 - filled, filled)
        return shifts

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
        if self._fit.loss.quadratic:
            return d, regular
        some = slice(None) if regular.all() else np.flatnonzero(regular)
        removal, start, routes = removal[some], d[some], self._shortcuts
        if routes and isinstance(by_tensors := routes[0], ByTensors):
            start, routes = (
                by_tensors.first_guess(removal, start),
                routes[by_tensors.contraction.terms == 1 :],
            )
        d[some], regular[some] = solve_by_chord(self._exact, routes, removal, start)
        return d, regular

    def _refit(self, shifts: GlmShifts, fit: int, rows: IntArray, omega: Array) -> None:
        full, refit = (
            self._fit,
            self._cases.refit(rows, omega * self._cases.data.case[rows]).inference.estimate,
        )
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
        return self._cases.moved_by(self._cases.block.X[[case]] @ self._fit.observed.inverse)


@np.errstate(all="ignore")
def _reach(loss: Loss, block: Block, eta: Array, leverage: Array) -> float:
    return float(np.max(np.sqrt(leverage) / loss.link.unit(eta), where=block.weight > 0, initial=1e-300))


def _reach_of(loss: Loss, beta: Array, leverage: Callable[[Matrix], Array], block: Block) -> float:
    return _reach(loss, block, block.scores(beta), leverage(block.X))
