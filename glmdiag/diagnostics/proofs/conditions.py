"""What a deletion is to bring about, reduced to the sign of a quadratic form.

Let x and y be the target's column and the response, with the other columns partialled out over the rows that
remain. The estimate is ``x'y / x'x``, and its t statistic passes c where the correlation of x and y passes
``rho = c / sqrt(df + c^2)``. Each condition therefore implies that one of a few forms in x and y is at most 0.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from glmdiag._typing import Array
from glmdiag.diagnostics.proofs.partialled import Partialled
from glmdiag.diagnostics.proofs.problem import Problem

_ERROR_TERMS = 8  # errors in the two factors and the matrix of z_S' inv(M_SS) z_S, for each of u and w
_QUANTILE_ERROR = 1e-7
_SECANT = (
    1.2  # the middle secant spans this factor either side of the likely ratio, and is within 2% of the curve
)


class Form(NamedTuple):
    """``|u|^2 - |w|^2``. It is now `margin`, which a deletion must take away."""

    u: Array  # (2,) coefficients on a and e
    w: Array
    margin: float
    error: float  # in norm, of u, w and the basis

    def allowance(self, least: Array | float) -> Array:
        """What rounding can add to the fall of the form, where the eigenvalues of ``M_SS`` are at least `least`."""
        error = _ERROR_TERMS * self.error
        return np.where(least > 2 * error, 2 * error / np.maximum(least, error), np.inf)

    @property
    def needed(self) -> float:
        """The margin, less its own rounding."""
        return self.margin - _ERROR_TERMS * self.error


class Condition(Protocol):
    def forms(self, fit: Partialled, size: int) -> list[Form]:
        """If deleting up to `size` more units meets the condition, it takes one of these to 0 or below."""


@dataclass
class Beyond:
    """The estimate passes `threshold`, in the direction `sign`."""

    threshold: float
    sign: float

    def forms(self, fit: Partialled, size: int) -> list[Form]:
        return [_form(fit, _response(fit, -self.sign, self.threshold), 0.0, 1.0, 0.0)]


@dataclass(frozen=True, eq=False)
class TTest:
    """A two-sided t test with model errors, and the degrees of freedom that deletions can leave it."""

    problem: Problem
    level: float
    df: float  # of the full fit

    def largest_rho(self, fit: Partialled, size: int) -> float:
        """Lost columns, emptied levels and dropped singletons only give degrees of freedom back."""
        df = self.df - self.problem.nobs[list(fit.deleted)].sum() - self._most_lost[size]
        return min(_rho(df, self.level) * (1 + _QUANTILE_ERROR), 1.0) if df >= 0.5 else 1.0

    def smallest_rho(self, fit: Partialled, size: int) -> float:
        """A row takes at most one from the rank, so only a case weight below 1 can raise the degrees of freedom."""
        df = self._nobs - self.problem.nobs[list(fit.deleted)].sum() - fit.rank + self._most_gained[size]
        return _rho(max(df, 1.0), self.level) * (1 - _QUANTILE_ERROR)

    @cached_property
    def _nobs(self) -> float:
        return float(self.problem.nobs.sum())

    @cached_property
    def _most_lost(self) -> Array:
        return _most_by_size(self.problem.nobs)

    @cached_property
    def _most_gained(self) -> Array:
        return _most_by_size(np.bincount(self.problem.units, np.maximum(1 - self.problem.frequencies, 0)))


@dataclass(frozen=True)
class Insignificant:
    """The test does not reject. A penalty only makes t larger than the correlation says, so it is covered."""

    test: TTest

    def forms(self, fit: Partialled, size: int) -> list[Form]:
        """``x'y <= rho |x| |y|``, and ``2 |x| |y| <= ratio |x|^2 + |y|^2 / ratio`` for any ratio."""
        y, rho = _response(fit, math.copysign(1, fit.estimate)), self.test.largest_rho(fit, size)
        ratio = _likely_ratio(fit, y, 1.0, rho, size)
        return [_form(fit, y, -rho * ratio / 2, 1.0, -rho / ratio / 2)]


@dataclass(frozen=True)
class Significant:
    """The test rejects, and the estimate has this sign. There must be no penalty."""

    test: TTest
    sign: float

    def forms(self, fit: Partialled, size: int) -> list[Form]:
        """``x'y >= rho |x| |y|``. Where ``|y| / |x|`` is between s and t, ``(s + t) |x| |y| >= s t |x|^2 + |y|^2``."""
        y, rho = _response(fit, self.sign), self.test.smallest_rho(fit, size)
        ratio = _likely_ratio(fit, y, -1.0, rho, size)
        low, high = ratio / _SECANT, ratio * _SECANT
        return [
            _form(fit, y, rho * low * high / (low + high), -1.0, rho / (low + high)),
            _form(fit, y, 0.0, -1.0, rho / low),
            _form(fit, y, rho * high, -1.0, 0.0),
        ]


@lru_cache(maxsize=256)
def _rho(df: float, level: float) -> float:
    critical = float(special.stdtrit(df, (1 + level) / 2))
    return critical / math.sqrt(df + critical**2)


def _most_by_size(values: Array) -> Array:
    return np.cumsum(np.r_[0.0, np.sort(values)[::-1]])


def _response(fit: Partialled, sign: float, threshold: float = 0.0) -> tuple[float, float]:
    """``sign * (y - threshold * x)`` at length 1, as coefficients on a and e."""
    along, across = (fit.estimate - threshold) * fit.lengths[0], fit.lengths[1]
    length = sign * math.hypot(along, across)
    return along / length, across / length


def _likely_ratio(
    fit: Partialled, response: tuple[float, float], sign: float, rho: float, size: int
) -> float:
    """``|y| / |x|`` without the units that look best. Any value gives a true bound, and a good one a sharp bound."""
    if not 0 < size < len(fit.free):
        return 1.0
    x, y = fit.blocks[..., -2], fit.blocks[..., -2:] @ response
    best = np.argpartition((x * y - rho / 2 * (x * x + y * y)).sum(axis=1) * -sign, size)[:size]
    x_left, y_left = (max(1 - float(np.square(each[best]).sum()), 0.1) for each in (x, y))
    return math.sqrt(y_left / x_left)


def _form(fit: Partialled, y: tuple[float, float], xx: float, xy: float, yy: float) -> Form:
    """Split ``xx |x|^2 + xy x'y + yy |y|^2``, which takes both signs, along its eigenvectors."""
    aa, ae, ee = xx + xy * y[0] + yy * y[0] ** 2, (xy / 2 + yy * y[0]) * y[1], yy * y[1] ** 2
    middle, radius, angle = (aa + ee) / 2, math.hypot((aa - ee) / 2, ae), math.atan2(2 * ae, aa - ee) / 2
    scale = max(abs(middle) + radius, 1.0)
    rising, falling = (math.sqrt(max(radius + sign * middle, 0.0) / scale) for sign in (1, -1))
    cos, sin = math.cos(angle), math.sin(angle)
    error = fit.errors[0] + (abs(rising * sin) + abs(falling * cos)) * fit.errors[1]
    u, w = np.array([rising * cos, rising * sin]), np.array([-falling * sin, falling * cos])
    return Form(u, w, 2 * middle / scale, error)
