"""Exact reweighted fits by the chord method: Newton's method with the first Hessian kept throughout.

A fit solves ``M d = pull - R(d)``, with R summed over the rows at their new weights (see `expansion` and
`removal`). Iterating that costs two matrix products per pass for a whole batch of fits.
"""

from dataclasses import dataclass

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.glm.core.expansion import Expansion
from glmdiag.models.glm.core.losses import Concordant
from glmdiag.numerics.removal import Removal

TOLERANCE = 9e-9  # of the shift itself, in the Hessian's norm
_MAX_PASSES = 60
_SLOW = 0.6  # a contraction worse than this is left to a damped Newton fit
_MARGIN = 10.0
_FAR = 2.0  # so is a score that moves further: a saturated loss is flat, and would mimic convergence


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
            following = part.solve(part.pull - self._remainder(part, d[live]))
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

    def _remainder(self, removal: Removal, d: Array) -> Array:
        total = self.expansion.remainder(d, *removal.members())
        return total + own_remainder(
            self.expansion, removal, d, np.where(removal.share > 0, 1 - removal.share, 0)
        )

    def _error_per_step(self, removal: Removal, size: Array, contraction: Array) -> Array:
        """How far from the answer an iterate can be, per unit of the step that reached it."""
        # For a concordant loss this is a bound: no row's curvature changes by more than the factor e^|t|.
        rate = np.expm1(self.reach * size) / removal.slack
        if not isinstance(self.expansion.loss, Concordant):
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
        suspects: IntArray = np.flatnonzero(far)
        for some in np.array_split(suspects, 1 + len(suspects) * len(self.expansion.eta) // 2**22):
            far[some] = self.expansion.largest_moves(d[some], *removal[some].members()) > _FAR
        return far


def own_remainder(expansion: Expansion, removal: Removal, d: Array, omega: Array) -> Array:
    """The part of R that comes from each fit's own rows, counted with weight `omega`."""
    weight = omega * expansion.block.weight[removal.rows]
    if not weight.any():
        return np.zeros_like(d)
    values = expansion.row_remainders(removal.scores(d), removal.rows)
    return removal.combine(np.where(weight != 0, weight * values, 0.0))
