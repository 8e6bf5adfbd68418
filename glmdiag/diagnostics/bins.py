"""Bins of equal weight along a variable, and intervals for the proportions within them."""

import numpy as np
from scipy import special

from glmdiag._typing import Array, IntArray

_ROUNDING = 1e-12
_SMALLEST_SHARE = 0.25  # of a bin's usual weight


def quantile_bins(x: Array, weights: Array, count: int) -> IntArray:
    """Number each case's bin from 0. Equal values stay together, so there may be fewer bins than `count`.

    The cuts are R's ``quantile(x, type = 1)``. With at most `count` different values, each has its own bin.
    """
    order = np.argsort(x, kind="stable")
    ordered = x[order]
    values: IntArray = np.cumsum(np.diff(ordered, prepend=ordered[0]) > _ROUNDING * np.abs(ordered))
    if values[-1] >= count:
        totals = np.bincount(values, weights[order])
        below = np.cumsum(totals) - totals
        bins = np.minimum(np.floor(count * below / totals.sum() * (1 + _ROUNDING)), count - 1)
        bins = np.unique(bins, return_inverse=True)[1]
        # Ties can leave a bin with next to nothing. It joins the one before, or for the first, the one after.
        stands = np.bincount(bins, totals) >= _SMALLEST_SHARE * totals.sum() / count
        values = np.maximum(np.cumsum(stands) - 1, 0)[bins][values]
    codes = np.empty(len(x), np.intp)
    codes[order] = values
    return codes


def bin_means(codes: IntArray, weights: Array, values: Array) -> Array:
    return np.bincount(codes, weights * values) / np.bincount(codes, weights)


def wilson_limits(proportion: Array, trials: Array, level: float) -> tuple[Array, Array]:
    """Wilson's score interval, as R's ``prop.test(correct = FALSE)``."""
    pull = special.ndtri((1 + level) / 2) ** 2 / trials
    centre = proportion + pull / 2
    reach = np.sqrt(pull * (np.maximum(proportion * (1 - proportion), 0) + pull / 4))
    return (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
