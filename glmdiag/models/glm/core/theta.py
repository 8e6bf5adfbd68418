"""The negative binomial's theta: the global maximum of its profile likelihood, which can have several peaks.

The profile is ``S(theta) - D(theta)``. S is the saturated log-likelihood, which needs only the counts. D is the
least half deviance, with any penalty. A row's half deviance is the integral from mu to y of
``(y - t) theta / (t (theta + t))``, which is concave and increasing in theta; so then is D, and D(0) >= 0.
Between two fits D therefore lies above its chord, which gives the profile a ceiling. The search splits every
interval whose ceiling is above the best fit, down to `_RESOLUTION`, and climbs every peak that it brackets.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from glmdiag._typing import Array
from glmdiag.errors import FitError
from glmdiag.models.glm.core.families import NegativeBinomial, make_family
from glmdiag.models.glm.core.fit import Estimate, Problem
from glmdiag.models.glm.core.losses import Loss, make_loss
from glmdiag.numerics.coordinates import Cholesky
from glmdiag.numerics.rows import Block, gram
from glmdiag.numerics.separation import without_separated
from glmdiag.protocol import Status

_MAX_ROUNDS = 200
_POISSON_LIKE = 1e7  # theta over the mean count, beyond which the data cannot tell it from infinity
_RESOLUTION = 0.7  # in `_Profile.position`; within this, slopes and heights show whether there is a peak
_MANY_ROWS = 100  # for each column; with fewer, the coefficients move too much with theta to be held
_REFIT_GAIN = 10.0  # an allowance for what refitting gains, in units of g'H^-1 g; a quadratic gains 1/2
_COUNT_BITS = 8  # counts are tallied to this many binary digits


def estimate_theta(poisson: Problem, estimate: Estimate) -> tuple[Problem, Estimate]:
    """Go from the Poisson fit to the negative binomial one; or stay, if no finite theta is as likely."""
    if estimate.status == Status.NOT_CONVERGED:
        return poisson, estimate
    # Which rows are separated, and which columns are lost, does not depend on theta.
    rows = poisson.rows
    for escape in estimate.escapes:
        rows = rows.map(partial(without_separated, poisson.loss, escape))
    determined = replace(poisson, rows=rows, columns=estimate.coordinates.columns)
    start = Estimate(estimate.coordinates, estimate.beta, Status.OK, factor=estimate.factor)
    counts = estimate.coordinates.rows(rows).reduce(partial(_Counts.of, poisson.loss, estimate.beta))
    if not counts.values.any():
        return poisson, estimate
    best = _Profile(determined, start, counts).maximum()
    if np.isinf(best.theta):
        return poisson, estimate
    problem = _with_theta(poisson, best.theta)
    return problem, best.estimate if estimate.status == Status.OK else problem.solve(estimate)


def theta_standard_error(problem: Problem, estimate: Estimate, theta: float) -> float:
    """From the observed information, the means held fixed. NaN if theta is not this fit's own estimate."""
    if np.isinf(theta):
        return np.nan
    sums = _Sums.over(problem, estimate)
    information = sums.slope - sums.bend
    return float(theta / np.sqrt(information)) if sums.slope**2 < 1e-8 * information else np.nan


def _with_theta(problem: Problem, theta: float) -> Problem:
    return replace(problem, loss=make_loss(make_family("negative_binomial", theta), problem.loss.link.name))


# Passes over the rows


@dataclass(frozen=True)
class _Counts:
    """The counts, and how the Poisson fit misses them."""

    values: Array  # distinct, and rounded down, which can only raise S
    weights: Array
    deviance: float  # half of it
    excess: float  # the sum of (y - mu)^2 - y: twice the profile's slope in 1 / theta, at 0
    squares: float  # the sum of mu^2

    @classmethod
    def of(cls, loss: Loss, beta: Array, block: Block) -> "_Counts":
        y, eta = block.y, block.scores(beta)
        mu, (fraction, exponent) = loss.link.mean(eta), np.frexp(y)
        rounded = np.ldexp(np.floor(np.ldexp(fraction, _COUNT_BITS)), exponent - _COUNT_BITS)
        terms = loss.value(eta, y), (y - mu) ** 2 - y, mu**2
        return cls(*_tally(rounded, block.weight), *(block.weighted(term).sum() for term in terms))

    def __add__(self, other: "_Counts") -> "_Counts":
        tally = _tally(np.r_[self.values, other.values], np.r_[self.weights, other.weights])
        return _Counts(
            *tally, self.deviance + other.deviance, self.excess + other.excess, self.squares + other.squares
        )

    def saturated(self, theta: Array) -> Array:
        """S, less its value at infinity."""
        return (_stirling(theta[:, None] + self.values) - _stirling(theta)[:, None]) @ self.weights


class _Sums(NamedTuple):
    """The log-likelihood at one theta and one set of means. Derivatives are in log(theta), or in beta."""

    saturated: float
    deviance: float  # half of it
    slope: float
    bend: float
    gradient: Array
    hessian: Array

    @classmethod
    def over(cls, problem: Problem, estimate: Estimate, *, in_beta: bool = False) -> "_Sums":
        rows = estimate.working_rows(problem.loss, problem.rows)
        return cls(*rows.reduce(partial(_sums, problem.loss, estimate.beta, in_beta)))


def _sums(loss: Loss, beta: Array, in_beta: bool, block: Block) -> tuple:
    assert isinstance(loss.family, NegativeBinomial)
    y, eta, theta = block.y, block.scores(beta), loss.family.theta
    mu, terms = loss.link.mean(eta), loss.terms(eta, y)
    values, weights = _tally(y, block.weight)
    saturated, first, second = (
        weights @ (each[1:] - each[0]) for each in _stirling_derivatives(theta + np.r_[0.0, values])
    )
    miss = (y - mu) / (mu + theta)
    slope = theta * (first + block.weighted(loss.family.log_ratio(mu, y) - miss).sum())
    bend = slope + theta**2 * (second + block.weighted(miss**2 / (theta + y)).sum())
    gradient = block.X.T.dot(block.weighted(terms.slope)) if in_beta else 0.0
    hessian = gram(block.X, block.weighted(terms.curvature)) if in_beta else 0.0
    return saturated, block.weighted(terms.value).sum(), slope, bend, gradient, hessian


def _tally(values: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct values of positive weight, and the total weight of each."""
    distinct, which = np.unique(values[weights > 0], return_inverse=True)
    return distinct, np.bincount(which, weights[weights > 0], len(distinct))


def _stirling(x: Array) -> Array:
    """``log Gamma(x) - x log(x) + x``; by Stirling's series where those terms would cancel."""
    r = 1 / np.maximum(x, 50)
    series = np.log(2 * np.pi * r) / 2 + r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))
    return np.where(x > 50, series, special.gammaln(x) - x * np.log(x) + x)


def _stirling_derivatives(x: Array) -> tuple[Array, Array, Array]:
    """`_stirling`, with its first two derivatives."""
    r, small = 1 / np.maximum(x, 50), x <= 50
    first = -r / 2 - r * r * (1 / 12 - r * r * (1 / 120 - r * r / 252))
    second = r * r * (1 / 2 + r * (1 / 6 - r * r * (1 / 30 - r * r / 42)))
    first[small] = special.digamma(x[small]) - np.log(x[small])
    second[small] = special.zeta(2, x[small]) - 1 / x[small]
    return _stirling(x), first, second


# The search


@dataclass(frozen=True)
class _Point:
    """The profile at one theta."""

    theta: float
    estimate: Estimate
    height: float
    deviance: float  # D, or a floor under it
    slope: float  # in log(theta); at 0 and infinity only its sign counts, and at a peak it is 0
    bend: float = np.nan  # with the means held fixed


class _Profile:
    def __init__(self, poisson: Problem, estimate: Estimate, counts: _Counts) -> None:
        self._poisson, self._counts = poisson, counts
        self._largest = counts.values[-1]
        self._poisson_like = _POISSON_LIKE * np.average(counts.values, weights=counts.weights)
        deviance = counts.deviance + self._penalty(estimate)
        self._limit = _Point(np.inf, estimate, -deviance, deviance, -counts.excess)
        self._points = [_Point(0.0, estimate, -np.inf, 0.0, 1.0), self._limit]
        self._peaks = [] if counts.excess > 0 else [self._limit]
        self._closed: set[tuple[float, float]] = set()

    def maximum(self) -> _Point:
        if not self._peaks:
            self._climb(0.0, np.inf, self._counts.squares / self._counts.excess)
        for _ in range(_MAX_ROUNDS):
            intervals = [
                pair for pair in pairwise(self._points) if (pair[0].theta, pair[1].theta) not in self._closed
            ]
            if not intervals:
                return max(self._peaks, key=lambda peak: peak.height)
            self._examine(*max(intervals, key=lambda pair: max(pair[0].height, pair[1].height)))
        raise _unsettled()

    def position(self, theta: float) -> float:
        """Like -log(theta), but 0 at infinity: beyond the largest count the profile has no more features."""
        return float(np.log1p(self._largest / theta))

    @property
    def _best(self) -> float:
        return max(peak.height for peak in self._peaks)

    def _examine(self, low: _Point, high: _Point) -> None:
        """Close an interval, or split it, or climb the peak in it."""
        self._closed.add((low.theta, high.theta))
        start = self.position(high.theta)
        # Towards 0 the ceiling falls as a multiple of log(theta), so a finite stretch stands for all of it.
        width = self.position(low.theta) - start if low.theta else 40.0
        if width < 1e-3 * _RESOLUTION and np.isfinite(high.theta) and not low.slope > 0 > high.slope:
            return
        offsets = width * np.linspace(0, 1, 2 + int(max(16, 8 * width)))[1:-1]
        thetas = self._largest / np.expm1(start + offsets)
        along = (thetas - low.theta) / (high.theta - low.theta)
        ceiling = self._counts.saturated(thetas) - low.deviance - along * (high.deviance - low.deviance)
        if ceiling.max(initial=max(low.height, high.height)) < self._best:
            return
        middle, noise = thetas[len(thetas) // 2], 1e-9 * (1 + high.deviance)
        if width > 1.001 * _RESOLUTION:
            margin = min(_RESOLUTION, width / 2)
            offset = np.clip(offsets[ceiling.argmax()], margin, width - margin)
            self._probe(self._largest / np.expm1(start + offset))
        elif low.slope > 0 > high.slope:
            self._climb(low.theta, high.theta, middle)
        elif (low.slope > 0 and high.height < low.height - noise) or (
            high.slope < 0 and low.height < high.height - noise
        ):
            self._probe(middle)

    def _climb(self, low: float, high: float, theta: float) -> None:
        """Newton's method in log(theta), kept within a bracket of the peak."""
        path: list[_Point] = []
        for _ in range(_MAX_ROUNDS):
            point = self._fit(min(theta, self._poisson_like), path[-1].estimate if path else None)
            theta, bend = point.theta, point.bend
            if not np.isfinite(point.height):
                raise _unsettled()
            if theta == self._poisson_like and point.slope > 0:
                self._peaks.append(self._limit)
                self._closed.add((theta, np.inf))
                return self._add(point)
            low, high = (theta, high) if point.slope > 0 else (low, theta)
            if path:  # the secant shows what moving the coefficients adds to the curvature
                last = path[-1]
                bend += (point.slope - last.slope) / np.log(theta / last.theta) - (bend + last.bend) / 2
            step = float(np.clip(-point.slope / bend, -2, 2)) if bend < 0 else 2 * np.sign(point.slope)
            # The slope is a difference of terms far larger than itself once theta is large.
            tolerance = 1e-10 * max(1.0, theta / self._largest)
            if abs(step) < tolerance or high < low * (1 + tolerance):
                self._peaks.append(replace(point, slope=0.0))
                distant = [each for each in path if abs(np.log(each.theta / theta)) > _RESOLUTION / 10]
                return self._add(self._peaks[-1], *distant)
            path.append(point)
            theta *= np.exp(step)
            if not low < theta < high:
                theta = np.sqrt(low * high)
        raise _unsettled()

    def _probe(self, theta: float) -> None:
        self._add(self._without_refitting(theta) or self._fit(theta))

    def _add(self, *points: _Point) -> None:
        self._points = sorted([*self._points, *points], key=lambda point: point.theta)

    def _nearest(self, theta: float) -> Estimate:
        usable = (point for point in self._points[1:] if point.estimate.status == Status.OK)
        return min(usable, key=lambda point: abs(self.position(point.theta) - self.position(theta))).estimate

    def _fit(self, theta: float, start: Estimate | None = None) -> _Point:
        problem = _with_theta(self._poisson, theta)
        estimate = problem.solve(start or self._nearest(theta))
        return self._point(theta, estimate, _Sums.over(problem, estimate))

    def _without_refitting(self, theta: float) -> _Point | None:
        """One pass at a neighbour's coefficients, if refitting them would plainly leave theta far from the best."""
        estimate = self._nearest(theta)
        if estimate.factor is None or self._counts.weights.sum() < _MANY_ROWS * len(estimate.beta):
            return None
        sums = _Sums.over(_with_theta(self._poisson, theta), estimate, in_beta=True)
        point, penalty = self._point(theta, estimate, sums), estimate.coordinates.penalty(self._poisson.ridge)
        if (factor := Cholesky.of(sums.hessian + penalty)) is None:
            return None
        gradient = sums.gradient + penalty @ estimate.beta
        gain = _REFIT_GAIN * gradient @ factor.solve(gradient)
        return (
            replace(point, deviance=point.deviance - gain) if 2 * gain < self._best - point.height else None
        )

    def _point(self, theta: float, estimate: Estimate, sums: _Sums) -> _Point:
        deviance = sums.deviance + self._penalty(estimate)
        if not np.isfinite(deviance + sums.slope):
            return _Point(theta, estimate, -np.inf, 0.0, np.nan)
        return _Point(theta, estimate, sums.saturated - deviance, deviance, sums.slope, sums.bend)

    def _penalty(self, estimate: Estimate) -> float:
        return float(self._poisson.ridge @ estimate.coef**2) / 2


def _unsettled() -> FitError:
    return FitError(
        "The estimate of theta did not settle. Give theta= a value, or use family='quasipoisson'."
    )
