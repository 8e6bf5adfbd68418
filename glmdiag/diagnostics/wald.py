"""Wald tests and intervals, by t or z as the fit has it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmdiag._typing import Array
from glmdiag.errors import UnsupportedError
from glmdiag.protocol import Model, Wald


def critical_value(wald: Wald, level: float) -> float:
    upper = (1 + level) / 2
    return float(special.ndtri(upper) if wald.df == np.inf else special.stdtrit(wald.df, upper))


def p_values(wald: Wald, statistics: Any) -> Any:
    tail = -np.abs(statistics)
    return 2 * (special.ndtr(tail) if wald.df == np.inf else special.stdtr(wald.df, tail))


def guiding_derivatives(wald: Wald, contrast: Array) -> tuple[Array, Array]:
    """`Wald.variance_derivatives`, for a search whose findings are confirmed by refits. Never report these.

    A covariance without derivatives, such as the jackknife, may have a `guide`: a like one that has them. The
    variance is then taken to move in proportion to the guide's.
    """
    try:
        return wald.variance_derivatives(contrast)
    except UnsupportedError:
        guide: Wald | None = getattr(wald, "guide", None)
        if guide is None or not (theirs := guide.variance(contrast)) > 0:
            raise
    ratio, (by_coef, by_weight) = wald.variance(contrast) / theirs, guide.variance_derivatives(contrast)
    return ratio * by_coef, ratio * by_weight


class WaldTest(NamedTuple):
    """One contrast at one fit. What the fit does not give is NaN."""

    estimate: float = np.nan
    se: float = np.nan
    pvalue: float = np.nan
    half_width: float = np.nan

    @classmethod
    def of(cls, model: Model, contrast: Array, level: float) -> "WaldTest":
        if not model.determines(contrast[None]):
            return cls()
        estimate, wald = float(contrast @ model.coef), model.wald
        if wald is None or not (variance := wald.variance(contrast)) > 0:
            return cls(estimate)
        se = float(np.sqrt(variance))
        return cls(estimate, se, float(p_values(wald, estimate / se)), se * critical_value(wald, level))
