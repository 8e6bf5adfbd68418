"""Many integrals at once, each refined until its own error estimate is small."""

from collections.abc import Callable

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import stop_if_interrupted

TOLERANCE = 1e-7
_MAX_DEPTH = 40
_MAX_PIECES = 4096  # per integral; more means that the integrand is noise

# Kronrod's seven-point rule on [-1, 1], and the three-point Gauss rule that shares its nodes.
_HALF_NODES = (0.960491268708020283, 0.774596669241483377, 0.434243749346802558)
_HALF_WEIGHTS = (0.104656226026467265, 0.268488089868333440, 0.401397414775962222)
_NODES = np.array([*(-node for node in _HALF_NODES), 0.0, *_HALF_NODES[::-1]])
_KRONROD = np.array([*_HALF_WEIGHTS, 0.450916538658474142, *_HALF_WEIGHTS[::-1]])
_GAUSS = np.array([0, 5, 0, 8, 0, 5, 0]) / 9


def integrate(function: Callable[[IntArray, Array], Array], count: int, floor: float = 0.0) -> Array:
    """The integrals over [0, 1] of ``function(j, x)`` for j below `count`, to `TOLERANCE` or to `floor`.

    The error estimate is that of the Gauss rule, so it is cautious. NaN where the tolerance is not met.
    The ends are never evaluated, so an integrable singularity there is harmless.
    """
    total, error = np.zeros(count), np.zeros(count)
    owner, low, width = np.arange(count), np.zeros(count), 1.0
    for depth in range(_MAX_DEPTH):
        stop_if_interrupted()
        points = low[:, None] + width * (_NODES + 1) / 2
        heights = np.stack([function(owner, column) for column in points.T], axis=1)
        value = width / 2 * heights @ _KRONROD
        doubt = np.abs(value - width / 2 * heights @ _GAUSS)

        allowed = TOLERANCE * np.abs(total + np.bincount(owner, value, count)) + floor
        finished = error + np.bincount(owner, doubt, count) <= allowed
        # A piece may use its share of half the allowance; the other half is for the roughest pieces.
        accepted = finished[owner] | (doubt <= allowed[owner] * width / 2)
        total += np.bincount(owner[accepted], value[accepted], count)
        error += np.bincount(owner[accepted], doubt[accepted], count)

        pieces = np.bincount(owner[~accepted], minlength=count)
        hopeless = np.isnan(allowed) | (pieces > _MAX_PIECES) | ((pieces > 0) & (depth == _MAX_DEPTH - 1))
        total[hopeless] = np.nan
        split = ~accepted & ~hopeless[owner]
        if not split.any():
            break
        width /= 2
        owner, low = np.repeat(owner[split], 2), (low[split, None] + (0.0, width)).ravel()
    return total


def pieces(owner: IntArray, cuts: Array, count: int) -> tuple[IntArray, Array, Array]:
    """Cut `count` copies of [0, 1], copy ``owner[j]`` at ``cuts[j]``: each piece's copy, start and width.

    A cut within 1e-5 of the one before, or of an end, is passed over: a kink there adds an error of its square.
    """
    owner, low = np.r_[np.arange(count), owner], np.r_[np.zeros(count), cuts]
    order = np.lexsort((low, owner))
    owner, low = owner[order], low[order]
    kept = (np.diff(owner, prepend=-1) != 0) | ((np.diff(low, prepend=0) > 1e-5) & (low < 1 - 1e-5))
    owner, low = owner[kept], low[kept]
    return owner, low, np.where(np.diff(owner, append=-1), 1.0, np.roll(low, -1)) - low
