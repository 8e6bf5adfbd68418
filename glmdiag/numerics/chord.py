"""Exact reweighted fits by the chord method: Newton's method with the first Hessian kept throughout.

A fit solves ``M d = pull - R(d)``, with R summed over the rows at their new weights (see `Expansion` and
`removal`). Iterating that costs one evaluation of R per pass for a whole batch of fits.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from glmdiag._typing import Array, BoolArray
from glmdiag._work import stop_if_interrupted
from glmdiag.numerics.removal import Removal
from glmdiag.numerics.rows import norms

TOLERANCE = 9e-9  # of the shift itself, in the Hessian's norm
SINGLE_ROUNDING = 8e-7  # allowed for the relative error of a sum over the rows in float32
_MAX_PASSES = 60
_SLOW = 0.6  # a contraction worse than this is left to a damped Newton fit
_MARGIN = 10.0
_FAR = 2.0  # so is a score that moves further: a saturated loss is flat, and would mimic convergence


class Route(Protocol):
    """A way to evaluate R, where the objective's gradient is ``d + R(d)`` and its Hessian at 0 the identity."""

    @property
    def bounded(self) -> bool:
        """Whether `rate` is a bound, and not only a guide."""

    @property
    def batch_size(self) -> int: ...

    def rate(self, size: Array) -> Array:
        """The most that R changes per unit change of d, where ``|d| <= size``."""

    def remainder_after(self, removal: Removal, d: Array) -> tuple[Array, Array | float]:
        """R for each fit of a removal, at its row of d; and the most by which each can be wrong."""


class Expansion(Route, Protocol):
    """The route that makes no approximation."""

    @property
    def reach(self) -> float:
        """The largest |z_j| in the link's units, so that no score moves further than ``reach |d|``."""

    def moves_after(self, removal: Removal, d: Array) -> Array:
        """For each fit, the largest change of a score other than those of its own rows, in the link's units."""


def solve_by_chord(
    expansion: Expansion, shortcuts: Sequence[Route], removal: Removal, start: Array
) -> tuple[Array, BoolArray]:
    """The shifts, and which are within tolerance. Each route takes up what those before it could not vouch for."""
    d, solved = start.copy(), np.zeros(len(start), bool)
    for route in (*shortcuts, expansion):
        left = np.flatnonzero(~solved)
        if len(left) > route.batch_size:  # like sizes take like effort
            left = left[np.argsort(norms(d[left]))]
        for first in range(0, len(left), route.batch_size):
            some = left[first : first + route.batch_size]
            part = removal if len(some) == len(d) else removal[some]
            d[some], solved[some] = _iterate(route, part, d[some], 1e-15 / expansion.reach)
    if len(suspects := np.flatnonzero(solved & (expansion.reach * norms(d) > _FAR))):
        solved[suspects] = expansion.moves_after(removal[suspects], d[suspects]) <= _FAR
    return d, solved


def _iterate(route: Route, removal: Removal, d: Array, noise: float) -> tuple[Array, BoolArray]:
    """Steps below `noise` move no score by more than rounding."""
    solved, live, current, last_step = np.zeros(len(d), bool), np.arange(len(d)), d, np.full(len(d), np.inf)
    for _ in range(_MAX_PASSES):
        stop_if_interrupted()
        remainder, error = route.remainder_after(removal, current)
        following, error = removal.solve(removal.pull - remainder), error / removal.slack
        step, size = norms(following - current), norms(following)
        rate, contraction = route.rate(size + step) / removal.slack, step / last_step
        if not route.bounded:  # it is trusted with a margin, and only beside a contraction that was observed
            rate = np.where(contraction > 0, _MARGIN * np.maximum(rate, contraction), _SLOW)
        rate = np.minimum(rate, _SLOW)
        allowed = (1 - rate) * (TOLERANCE * size + noise)
        solved[live], better = rate * step + error <= allowed, error < np.maximum(step, allowed)
        d[live] = np.where(better[:, None], following, current)
        going = np.flatnonzero(
            ~solved[live] & (contraction <= _SLOW) & ((error < allowed) | (error < rate * step / 8))
        )
        if not len(going):
            break
        live, removal, current, last_step = live[going], removal[going], following[going], step[going]
    return d, solved
