"""Exact reweighted fits by the chord method: Newton's method with the first Hessian kept throughout.

A fit solves ``M d = pull - R(d)``, with R summed over the rows at their new weights (see `Expansion` and
`removal`). Iterating that costs two matrix products per pass for a whole batch of fits.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.numerics.removal import Removal

TOLERANCE = 9e-9  # of the shift itself, in the Hessian's norm
_MAX_PASSES = 60
_SLOW = 0.6  # a contraction worse than this is left to a damped Newton fit
_MARGIN = 10.0
_FAR = 2.0  # so is a score that moves further: a saturated loss is flat, and would mimic convergence


class Expansion(Protocol):
    """The objective's gradient about the fit, ``d + R(d)``, in coordinates where its Hessian is the identity."""

    @property
    def concordant(self) -> bool:
        """Whether a row's curvature changes by at most the factor e^t when its score moves by t."""

    def remainder_after(self, removal: Removal, d: Array) -> Array:
        """R for each fit of a removal, at its row of d."""

    def moves_after(self, removal: Removal, d: Array) -> Array:
        """For each fit, the largest change of a score other than those of its own rows, in the link's units."""


@dataclass(frozen=True)
class Chord:
    expansion: Expansion
    reach: float  # the largest |z_j| in the link's units, so that no score moves further than reach |d|

    def solve(self, removal: Removal, start: Array) -> tuple[Array, BoolArray]:
        """Iterate from `start`; return the shifts and which of them converged."""
        d, converged = start.copy(), np.zeros(len(start), bool)
        live, last_step = np.arange(len(d)), np.full(len(d), np.inf)
        for _ in range(_MAX_PASSES):
            if not len(live):
                break
            part = removal[live]
            following = part.solve(part.pull - self.expansion.remainder_after(part, d[live]))
            step, size = np.linalg.norm(following - d[live], axis=1), np.linalg.norm(following, axis=1)
            d[live] = following
            done = (
                step * self._error_per_step(part, size + step, step / last_step[live])
                <= TOLERANCE * size + self._noise
            )
            contracting = step <= _SLOW * last_step[live]
            converged[live], last_step[live] = done, step
            live = live[contracting & ~done]
        return d, converged & ~self._went_far(removal, d, converged)

    def _error_per_step(self, removal: Removal, size: Array, contraction: Array) -> Array:
        """How far from the answer an iterate can be, per unit of the step that reached it."""
        rate = np.expm1(self.reach * size) / removal.slack  # a bound, for a concordant loss
        if not self.expansion.concordant:
            # Otherwise it is a guide, trusted with a margin and only beside a contraction that was observed.
            rate = np.where(contraction > 0, _MARGIN * np.maximum(rate, contraction), _SLOW)
        rate = np.minimum(rate, _SLOW)
        return rate / (1 - rate)

    @property
    def _noise(self) -> float:
        """Steps below this move no score by more than rounding."""
        return 1e-15 / self.reach

    def _went_far(self, removal: Removal, d: Array, converged: BoolArray) -> BoolArray:
        far = converged & (self.reach * np.linalg.norm(d, axis=1) > _FAR)
        if far.any():
            suspects: IntArray = np.flatnonzero(far)
            far[suspects] = self.expansion.moves_after(removal[suspects], d[suspects]) > _FAR
        return far
