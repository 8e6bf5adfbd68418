"""Standard errors with absorbed effects or instruments, as fixest's, and their derivatives in the case weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.errors import UnsupportedError
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.models.panel.core.leverage import Scores, corrected_scores
from glmdiag.numerics.sandwich import (
    SmallSample,
    adder,
    clusterings,
    is_indefinite,
    kind_in_words,
    positive_part,
    positive_part_slopes,
    rests_on,
    variance_of,
    ways_of,
)

_NOISE = (
    1e-20,
    1e-20,
    1e-13,
)  # by ways of clustering: a sandwich below this share of the plain variance is rounding


@dataclass(frozen=True, eq=False)
class PanelWald:
    """See `protocol.Wald`. In the regression's coordinates the bread is the identity."""

    fit: PanelFit
    cov: str
    convention: str
    caveat = ""

    @property
    def kind(self) -> str:
        return kind_in_words(self.cov, ways_of(self.fit.data.cluster))

    @property
    def df(self) -> float:
        return np.inf if self.fit.data.poisson else self.small_sample.df

    @property
    def guide(self) -> "PanelWald":
        """See `diagnostics.wald.guiding_derivatives`."""
        return replace(self, cov="HC1")

    def otherwise(self) -> "PanelWald":
        return replace(self, convention="sandwich" if self.convention == "fixest" else "fixest")

    @cached_property
    def small_sample(self) -> SmallSample:
        fit, parameters, nested = self.fit, self.fit.parameters, 0
        if self.convention == "sandwich" and (rank := fit.regression.projection.rank) is not None:
            parameters = fit.rank + rank
        if self._clusterings:
            ways = [fit.data.factors.nested_in(keys, fit.used) for keys in self._clusterings[:2]]
            nested = int(np.any(ways, axis=0) @ (np.array(fit.levels) - 1))
        counts = [int(np.count_nonzero(np.bincount(keys, fit.used))) for keys in self._clusterings]
        return SmallSample(
            self.convention, self.cov, fit.nobs, parameters, counts, nested, not fit.data.poisson
        )

    @cached_property
    def covariance(self) -> Array:
        return positive_part(self._sandwich) if self.is_repaired else self._sandwich

    @cached_property
    def is_repaired(self) -> bool:
        """Whether two-way clusters gave some combination a negative variance, which `covariance` sets to 0."""
        may_be = self.convention == "fixest" and self.cov != "jackknife" and len(self._clusterings) > 1
        return may_be and is_indefinite(self._sandwich)

    def variance(self, contrast: Array) -> float:
        if self.is_repaired:
            return variance_of(self.covariance, contrast)
        along, (meat, alone) = self.fit.regression.coordinates.pull(contrast), self._meat
        variance, unscaled = float(along @ meat @ along), along @ along
        return np.nan if self._vanishes(variance, unscaled) or rests_on(alone @ along, unscaled) else variance

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        """The whole derivative is put down to the weights."""
        if self.cov in ("HC2", "HC3"):
            raise UnsupportedError(
                f"With |, cov={self.cov!r} has no derivative in the case weights. Use cov='HC1'."
            )
        terms = positive_part_slopes(self._sandwich, contrast) if self.is_repaired else [(1.0, contrast)]
        return np.zeros(len(contrast)), np.sum(
            [rate * self._derivatives(each) for rate, each in terms], axis=0
        )

    def _derivatives(self, contrast: Array) -> Array:
        """A variance is a sum over ``u = fitted @ along``, the working residuals r and the working weights W.

        Its rates in u and in the linear predictor, both over W, go back to the weights by one projection each.
        All the parts are rates in the logarithm of the case weight.
        """
        fit, regression, multipliers = self.fit, self.fit.regression, self._multipliers
        along, W, r = regression.coordinates.pull(contrast), regression.weights, regression.residuals
        u, copies = regression.fitted @ along, np.where(fit.used, fit.case_weights, 1.0)
        variance = along @ self._meat.sums @ along
        direct = variance * sum(self.small_sample.log_slopes) * copies
        if self.cov == "model":
            direct += multipliers[0] * W * u**2
            in_u, in_eta = 2 * multipliers[0] * u, multipliers[0] * u**2
            if not fit.data.poisson:
                direct += variance * (W * r**2 / fit.sum_of_squares - copies / self.small_sample.df)
                in_eta = -2 * variance * r / fit.sum_of_squares
        else:
            scores, in_score = W * u * r, np.zeros(len(u))
            for multiplier, keys in zip(multipliers, self._terms, strict=True):
                in_score += (
                    2 * multiplier * (scores / copies if keys is None else np.bincount(keys, scores)[keys])
                )
            direct += in_score * scores / (1 if self._clusterings else 2)
            in_u, in_eta = in_score * r, -in_score * u

        on_fitted = (W * in_u) @ regression.fitted
        through_u = -u * (self._on_effects(in_u) + regression.X @ on_fitted)
        if regression.has_instruments:
            through_u += (regression.X @ along - u) * (
                regression.explained(in_u) - regression.fitted @ on_fitted
            )
        in_eta = in_eta + through_u * fit.data.poisson
        through_eta = W * r * self._on_effects(in_eta) + regression.slopes() @ ((W * in_eta) @ regression.X)
        return np.where(fit.used, (direct + W * through_u + through_eta) / copies, 0.0)

    def _on_effects(self, values: Array) -> Array:
        return values - self.fit.regression.projection.residuals(values[:, None])[:, 0]

    @cached_property
    def _multipliers(self) -> Array:
        sample = self.small_sample
        return np.array(sample.multipliers) * (
            self.fit.dispersion(sample.parameters) if self.cov == "model" else 1
        )

    @cached_property
    def _clusterings(self) -> list[IntArray]:
        if (cluster := self.fit.data.cluster) is None:
            return []
        keys = clusterings(cluster)
        return keys[:2] + [np.unique(cells, return_inverse=True)[1] for cells in keys[2:]]

    @property
    def _terms(self) -> Sequence[IntArray | None]:
        """The keys of each term of the meat; None for rows."""
        return self._clusterings or [None]

    def _vanishes(self, variance: Array | float, unscaled: Array | float) -> BoolArray:
        fit, noise = self.fit, _NOISE[ways_of(self.fit.data.cluster)]
        exact = fit.is_perfect and not (fit.data.poisson and self.cov == "model")
        return exact | (np.abs(variance) < noise * unscaled * fit.sum_of_squares / max(fit.nobs, 1.0))

    @cached_property
    def _sandwich(self) -> Array:
        to_coef, (meat, alone) = self.fit.regression.coordinates.to_coef, self._meat
        covariance, unscaled = to_coef(to_coef(meat).T), np.square(to_coef(np.eye(len(meat)))).sum(axis=0)
        noise, missing = self._vanishes(covariance.diagonal(), unscaled), rests_on(to_coef(alone), unscaled)
        return np.where(missing | missing[:, None], np.nan, np.where(noise | noise[:, None], 0.0, covariance))

    @cached_property
    def _meat(self) -> Scores:
        """The multiplied products of the scores."""
        regression = self.fit.regression
        if self.cov == "model":
            return Scores(self._multipliers[0] * np.eye(regression.rank), regression.X[:0])
        terms = list(map(self._scores, self._terms))
        products = [each * (sums.T @ sums) for each, (sums, _) in zip(self._multipliers, terms, strict=True)]
        return Scores(np.sum(products, axis=0), np.vstack([alone for _, alone in terms]))

    def _scores(self, keys: IntArray | None) -> Scores:
        fit, regression = self.fit, self.fit.regression
        if self.cov in ("HC2", "HC3"):
            return corrected_scores(fit, keys, self.cov)
        if keys is None:
            scores = fit.unit_weights * np.sqrt(fit.case_weights) * regression.residuals
            return Scores(regression.fitted * scores[:, None], regression.X[:0])
        by_cluster = adder(keys, int(keys.max()) + 1, regression.weights * regression.residuals)
        return Scores(by_cluster @ regression.fitted, regression.X[:0])
