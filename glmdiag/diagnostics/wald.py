"""Wald tests and intervals, by t or z as the fit has it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmdiag._typing import Array, Matrix
from glmdiag.diagnostics.estimability import needs_of
from glmdiag.diagnostics.marginal import MarginalEffect
from glmdiag.diagnostics.targets import Linear, Smooth, Target, TStatistic, WaldStatistic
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


def joint_p_value(statistic: Any, df: Any, df_resid: float) -> Any:
    """Of an F statistic; with infinite `df_resid`, of a chi-squared one."""
    return special.chdtrc(df, statistic) if df_resid == np.inf else special.fdtrc(df, df_resid, statistic)


class WaldTest(NamedTuple):
    """One target at one fit. What the fit does not give is NaN.

    Where the target is itself a t or Wald statistic, that is the `estimate`, and only `pvalue` goes with it.
    """

    estimate: float = np.nan
    se: float = np.nan
    pvalue: float = np.nan
    half_width: float = np.nan

    @classmethod
    def of(cls, model: Model, contrast: Array, level: float) -> "WaldTest":
        return cls.of_target(model, Linear("", contrast), level)

    @classmethod
    def of_target(
        cls, model: Model, target: Target, level: float, null: float = 0.0, needs: Matrix | None = None
    ) -> "WaldTest":
        """Test that the target is `null`, by the delta method. A statistic has its own null.

        `needs` is `needs_of` the target, at a fit that has a value for all that it uses; by default, at this one.
        """
        if not model.determines(needs_of(target, model) if needs is None else needs):
            return cls()
        if not np.isfinite(estimate := target.value(model)):
            return cls()
        if (wald := model.wald) is None:
            return cls(estimate)
        if isinstance(target, TStatistic):
            return cls(estimate, pvalue=float(p_values(wald, estimate)))
        if isinstance(target, WaldStatistic):
            return cls(estimate, pvalue=float(joint_p_value(estimate, len(target.rows), wald.df)))
        if not isinstance(target, Linear | Smooth | MarginalEffect):
            return cls(estimate)
        if not np.isfinite(gradient := target.partials(model)[0]).all():
            return cls(estimate)
        if isinstance(target, Smooth) and not model.determines(gradient[None]):  # it uses others here
            return cls()
        if not (variance := wald.variance(gradient)) > 0:
            return cls(estimate)
        se = float(np.sqrt(variance))
        return cls(
            estimate, se, float(p_values(wald, (estimate - null) / se)), se * critical_value(wald, level)
        )
