"""The first-order method of Fisher et al., as functions of an array of influence values.

The values are ``v_i = n dh/dc_i``. They describe adding weight, so deleting a set S changes h by about
``-sum(v[S]) / n``, and it is the most negative values whose deletion raises h. To lower h, pass ``-v``.
"""

import math

import numpy as np

from glmdiag._checks import number, whole_number
from glmdiag._typing import Array, IntArray
from glmdiag.errors import GlmdiagError

_ROUNDING = 1e-12


def share_of(alpha: float, n: int) -> int:
    """``floor(alpha n)``, such that 0.29 of 100 is 29 although ``0.29 * 100`` falls just short of it."""
    return min(math.floor(alpha * n * (1 + _ROUNDING)), n - 1)


def count_from_alpha(alpha: float, n: int, *, argument: str = "alpha", noun: str = "case") -> int:
    """How many of n cases a share `alpha` allows to be deleted; an error if that is none."""
    if n < 2:
        raise GlmdiagError(f"There is only one {noun}, so none can be deleted.")
    count = share_of(number(argument, alpha, 0, 1, strict=True), n)
    if count < 1:
        unit = 10.0 ** (math.floor(math.log10(1 / n)) - 2)
        enough = math.ceil(1 / n / unit * (1 - _ROUNDING / 2)) * unit
        raise GlmdiagError(
            f"{argument}={alpha:g} allows no {noun} to be deleted, since there are {n:,}. The smallest that "
            f"allows one is 1/{n}; use {argument}={enough:.3g} or more."
        )
    return count


def allowance(alpha: float | None, size: int | None, n: int, noun: str = "case") -> tuple[int, float]:
    """The most of n cases that may be deleted, as a count and as a share, from whichever the caller gave."""
    if (alpha is None) == (size is None):
        raise GlmdiagError(
            f"Give either alpha, the share of {noun}s that may be deleted (such as 0.01), or size=, their "
            f"number{'' if alpha is None else ', but not both'}."
        )
    if alpha is not None:
        return count_from_alpha(alpha, n, noun=noun), float(alpha)
    count = whole_number("size", size)
    if count >= n:
        raise GlmdiagError(f"size={count} would leave nothing to fit: it must be below the {n:,} {noun}s.")
    return count, count / n


def superquantile(values: Array, alpha: float) -> float:
    """The mean of the values once the lowest share `alpha` is left out, splitting one value if need be.

    >>> superquantile(np.array([-3.0, 0.0, 1.0, 2.0]), 0.25)
    1.0
    """
    n = len(values)
    count = share_of(alpha, n)
    kept = np.partition(values, count)[count:]
    split = max(alpha * n - count, 0.0)
    return float((kept.sum() - split * kept[0]) / (len(kept) - split))


def linear_selection(values: Array, count: int) -> IntArray:
    """The positions of the `count` most negative values, lowest first; fewer if fewer are negative.

    >>> linear_selection(np.array([-1.0, 4.0, -3.0, 0.0]), 3).tolist()
    [2, 0]
    """
    noise = _ROUNDING * np.max(np.abs(values), where=np.isfinite(values), initial=0.0)
    return leading(-values, count, above=noise)


def leading(values: Array, count: int, above: float = -np.inf) -> IntArray:
    """As `largest`, among the values over `above`."""
    chosen = np.flatnonzero(values > above)
    return chosen[largest(values[chosen], count)]


def largest(values: Array, count: int) -> IntArray:
    """The positions of up to `count` largest values, largest first.

    Ties go to the earlier. That includes those within rounding, by which equal rows differ on some CPUs.

    >>> largest(np.array([1.0, 0.3, 0.1 + 0.2]), 2).tolist()
    [0, 1]
    """
    if count == 1 and len(values):
        return np.argmax(values >= _just_below(values.max()), keepdims=True)
    chosen = np.arange(len(values))
    if 0 < count < len(values):
        chosen = np.flatnonzero(values >= _just_below(np.partition(values, -count)[-count]))
    chosen = chosen[np.argsort(-values[chosen], kind="stable")]
    if not (apart := values[chosen[1:]] < _just_below(values[chosen[:-1]])).all():
        chosen = chosen[np.lexsort((chosen, np.r_[0, np.cumsum(apart)]))]
    return chosen[: max(count, 0)]


def _just_below(values: Array) -> Array:
    return values * (1 - np.copysign(_ROUNDING, values))
