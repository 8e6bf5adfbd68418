"""A conclusion about a target, and for each way to overturn it, the quantity that must cross 0."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from glmdiag._typing import Array
from glmdiag.diagnostics.marginal import MarginalEffect
from glmdiag.diagnostics.targets import Linear, Smooth, Target, WaldStatistic, total_derivatives
from glmdiag.diagnostics.wald import WaldTest, critical_value, guiding_derivatives
from glmdiag.errors import UnsupportedError
from glmdiag.protocol import Model, Wald

CHANGES = ("sign", "significance", "both")
_STEP = 0.01  # standard errors


class Aim(NamedTuple):
    """From a target, in any fit's coefficients, to the quantity that must cross 0; and the way that it must move."""

    of: Callable[[Target], Target]
    sign: float


@dataclass(frozen=True, eq=False)
class Claim:
    """A target lies on one side of `null`, perhaps significantly. A joint test only is significant, or is not."""

    target: Target
    null: float
    level: float

    @property
    def is_joint(self) -> bool:
        return isinstance(self.target, WaldStatistic)

    @property
    def has_test(self) -> bool:
        return isinstance(self.target, Linear | Smooth | MarginalEffect | WaldStatistic)

    def test(self, model: Model, target: Target | None = None) -> WaldTest:
        """`target` is this one, where the fit has other coefficients."""
        test = WaldTest.of_target(model, target or self.target, self.level, self.null)
        return test if self.has_test else WaldTest(test.estimate)

    def difference(self, target: Target) -> Target:
        if isinstance(target, Linear):
            return replace(target, constant=target.constant - self.null)
        return Difference(target, self.null)

    def aim(self, model: Model, change: str) -> Aim:
        if isinstance(self.target, WaldStatistic):
            excess = partial(CriticalExcess, level=self.level)
            return Aim(excess, -1.0 if excess(self.target).value(model) > 0 else 1.0)
        side = 1.0 if self.target.value(model) >= self.null else -1.0
        if change == "sign":
            return Aim(self.difference, -side)
        if change == "both":
            return Aim(lambda target: ConfidenceLimit(self.difference(target), side, self.level), -side)

        def inner(target: Target) -> Target:
            return ConfidenceLimit(self.difference(target), -side, self.level, must_cover=True)

        return Aim(inner, -side if side * inner(self.target).value(model) > 0 else side)

    def typical_change(self, model: Model) -> float:
        """A scale for the estimate that does not vanish with it."""
        if not model.refits_only:
            with suppress(UnsupportedError):
                return float(np.linalg.norm(total_derivatives(model, self.target)))
        return 0.0


@dataclass(frozen=True, eq=False)
class _OfTarget:
    target: Any  # `estimability.needs_of` looks here

    @property
    def name(self) -> str:
        return self.target.name


@dataclass(frozen=True, eq=False)
class Difference(_OfTarget):
    null: float

    def value(self, model: Any) -> float:
        return self.target.value(model) - self.null

    def partials(self, model: Any) -> tuple[Array, Array | float]:
        return self.target.partials(model)


@dataclass(frozen=True, eq=False)
class ConfidenceLimit(_OfTarget):
    """The estimate plus `side` times the half-width of its interval. Significance changes where it is 0."""

    side: float
    level: float
    must_cover: bool = False  # NaN once the whole interval is past 0, where significance is not lost

    def value(self, model: Any) -> float:
        if not np.isfinite(estimate := self.target.value(model)):
            return np.nan
        reach = self._reach(model.wald, self.target.partials(model)[0])[0]
        return np.nan if self.must_cover and self.side * estimate > reach else estimate + self.side * reach

    def partials(self, model: Any) -> tuple[Array, Array]:
        """They only guide a search, so they need not be exact."""
        gradient, direct = self.target.partials(model)
        reach, variance = self._reach(model.wald, gradient)
        by_coef, by_weight = _variance_rates(model, gradient)
        if isinstance(smooth := getattr(self.target, "target", None), Smooth) and variance > 0:
            # The variance also moves because the gradient does, as an odds ratio's grows with it.
            step = _STEP * np.nan_to_num(model.wald.covariance) @ gradient / np.sqrt(variance)
            turn = np.nan_to_num(smooth.gradient(model.coef + step) - gradient) / _STEP
            by_coef = by_coef + 2 * np.sqrt(variance) * turn
        rate = self.side * reach / (2 * variance)
        return gradient + rate * by_coef, direct + rate * by_weight

    def _reach(self, wald: Wald, gradient: Array) -> tuple[float, float]:
        variance = wald.variance(gradient) if np.isfinite(gradient).all() else np.nan
        return (
            (critical_value(wald, self.level) * np.sqrt(variance), variance)
            if variance > 0
            else (np.nan,) * 2
        )


@dataclass(frozen=True, eq=False)
class CriticalExcess(_OfTarget):
    """A Wald statistic less its critical value."""

    level: float

    def value(self, model: Any) -> float:
        count, df = len(self.target.rows), model.wald.df
        critical = (
            special.chdtri(count, 1 - self.level) if df == np.inf else special.fdtri(count, df, self.level)
        )
        return float(self.target.value(model) - critical)

    def partials(self, model: Any) -> tuple[Array, Array]:
        rate, contrast = self.target.through_variance(model)
        by_coef, by_weight = _variance_rates(model, contrast)
        return 2 * contrast + rate * by_coef, rate * by_weight


def _variance_rates(model: Any, contrast: Array) -> tuple[Array, Array]:
    """0 for a covariance without derivatives. The estimate then guides the search, and refits still judge it."""
    with suppress(UnsupportedError):
        return guiding_derivatives(model.wald, contrast)
    return np.zeros(len(contrast)), np.zeros(len(model.active))
