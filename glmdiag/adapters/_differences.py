"""Warnings that our standard errors or tests are not those of the library that made a fit."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import special

from glmdiag._typing import Array
from glmdiag.errors import warn

SAME_ERRORS = 1e-3  # relatively; iterative fits take their covariance from the last iteration but one
_SAME_QUANTILE = 0.01

Reasons = Mapping[str, object]  # sentences, and whether each applies


def warn_of_other_errors(library: str, ours: Array, theirs: Array, reasons: Callable[[], Reasons]) -> None:
    """Standard errors that are missing or 0 on either side are not compared."""
    comparable = np.isfinite(ours) & (theirs > 0)
    ratios = ours[comparable] / theirs[comparable]
    if np.abs(ratios - 1).max(initial=0) > SAME_ERRORS:
        low, high = f"{ratios.min():.3f}", f"{ratios.max():.3f}"
        warn(
            f"Standard errors follow R, and are {low if low == high else f'{low} to {high}'} times those of "
            f"{library}. {' '.join(text for text, applies in reasons().items() if applies)}".rstrip()
        )


def warn_of_other_tests(library: str, ours: float, theirs: float) -> None:
    """Say so if the degrees of freedom, infinite for z, change the width of a 95% interval noticeably."""
    ratio = special.stdtrit(ours, 0.975) / special.stdtrit(theirs, 0.975)
    if abs(ratio - 1) > _SAME_QUANTILE:
        here, there = (f"t with {df:,.10g} df" if np.isfinite(df) else "the normal" for df in (ours, theirs))
        warn(
            f"Tests follow R and use {here}, where {library} uses {there}. That makes 95% intervals "
            f"{ratio:.2f} times as wide, and changes p-values."
        )
