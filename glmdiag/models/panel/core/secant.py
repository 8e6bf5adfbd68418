"""Many exact Poisson refits at once, from the full fit's Hessian.

The first factor's effects have a closed form, and are concentrated out. The other parameters take quasi-Newton
steps (BFGS), whose secants learn what the deletion and the new means do to the Hessian.
"""

from functools import cached_property

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.models.panel.core.deletion import Changes
from glmdiag.models.panel.core.regression import Regression

_MOST_STEPS = 20
_TOLERANCE = 1e-8  # of a step in the coefficients, relative to their whole change
_NUMBERS_AT_ONCE = 1 << 19


class SecantSteps:
    def __init__(self, regression: Regression, counts: Array) -> None:
        """`counts` are the responses times their weights."""
        self._regression, self._counts = regression, counts
        self._factors = regression.projection.factors

    @property
    def batch_size(self) -> int:
        return int(np.clip(_NUMBERS_AT_ONCE // len(self._counts), 1, 256))

    def changes(self, rows: IntArray, fits: IntArray, share: Array, count: int) -> Changes:
        """Fit ``fits[j]``, of `count`, takes ``share[j]`` of the weight of ``rows[j]``."""
        rank, kept = self._regression.rank, np.ones((len(self._counts), count))
        kept[rows, fits] = 1 - share
        base, counts = kept * self._regression.weights[:, None], kept * self._counts[:, None]
        totals, observed = self._factors.members @ counts, self._sums(counts)
        result = Changes(np.zeros((count, rank)), np.ones(count, bool))

        going: IntArray = np.arange(count)
        position: Array = np.zeros(observed.shape)
        allowed: Array = np.zeros(count)
        secants: list[tuple[Array, Array]] = []
        gradient = observed - self._expected(base.copy(), totals)
        for number in range(_MOST_STEPS):
            step = self._step(gradient, secants)
            position += step
            decrement = np.einsum("pk,pk->k", step, gradient)
            if not number:
                allowed = 1e-12 * decrement + self._noise
            small = np.square(step[:rank]).sum(axis=0) <= (
                _TOLERANCE**2 * np.square(position[:rank]).sum(axis=0) + self._noise
            )
            done = small & (decrement <= allowed)
            result.beta[going[done]], result.unsettled[going[done]] = position[:rank, done].T, False
            if not (more := ~done & (decrement > 0)).any():
                break
            if not more.all():
                going, allowed, base, totals, observed, position, step, gradient = (
                    each[..., more]
                    for each in (going, allowed, base, totals, observed, position, step, gradient)
                )
                secants = [(s[:, more], y[:, more]) for s, y in secants]
            with np.errstate(all="ignore"):
                following = observed - self._expected(base * np.exp(self._shifts(position)), totals)
            secants.append((step, gradient - following))
            gradient = following
        return result

    @cached_property
    def _noise(self) -> float:
        """The square of a step that is only rounding."""
        return 1e-26 * float(self._counts.sum())

    def _shifts(self, position: Array) -> Array:
        rank = self._regression.rank
        shifts = self._regression.X @ position[:rank]
        for levels in self._factors.others.T:
            shifts += position[rank:].take(levels, axis=0)
        return shifts

    def _sums(self, values: Array) -> Array:
        return np.vstack([self._regression.X.T @ values, self._factors.dummies.T @ values])

    def _expected(self, means: Array, totals: Array) -> Array:
        """Their `_sums`, once the means are scaled to the `totals` of the first factor. It overwrites them."""
        fitted = self._factors.members @ means
        means *= (totals / np.where(fitted > 0, fitted, np.inf)).take(self._factors.first, axis=0)
        return self._sums(means)

    @np.errstate(all="ignore")
    def _step(self, gradient: Array, secants: list[tuple[Array, Array]]) -> Array:
        step, rank, saved = gradient.copy(), self._regression.rank, []
        for s, y in reversed(secants):
            curvature = np.einsum("pk,pk->k", s, y)
            saved.append((s, y, curvature, along := np.einsum("pk,pk->k", s, step) / curvature))
            step -= y * along
        if self._factors.n_others:
            finite = np.isfinite(step).all(axis=0)
            step[rank:, finite] = self._regression.projection.solve(
                step[rank:, finite], np.sqrt(self._counts.sum()) / 10
            )
        for s, y, curvature, along in reversed(saved):
            step += s * (along - np.einsum("pk,pk->k", y, step) / curvature)
        return step
