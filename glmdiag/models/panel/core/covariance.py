"""Standard errors with absorbed effects or instruments, as fixest's, and their derivatives in the case weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray, Matrix
from glmdiag.diagnostics.batches import members_of
from glmdiag.errors import UnsupportedError
from glmdiag.models.panel.core.deletion import LEVERAGE_ONE
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.numerics.removal import padded
from glmdiag.numerics.sandwich import SmallSample, adder, clusterings, positive_part

_NOISE = 1e-20  # a sandwich below this share of the model's variance is rounding


@dataclass(frozen=True, eq=False)
class PanelWald:
    """See `protocol.Wald`."""

    fit: PanelFit
    cov: str
    convention: str
    caveat = ""

    @property
    def kind(self) -> str:
        return self.cov + ", clustered" * (self.fit.data.cluster is not None)

    @property
    def df(self) -> float:
        return np.inf if self.fit.data.poisson else self.small_sample.df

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
        return SmallSample(self.convention, self.cov, fit.nobs, parameters, counts, nested)

    @cached_property
    def covariance(self) -> Array:
        return positive_part(self._sandwich) if self.is_indefinite else self._sandwich

    @cached_property
    def is_indefinite(self) -> bool:
        """Whether two-way clusters gave some combination a negative variance, which `covariance` sets to 0."""
        values = self._sandwich
        if len(self._clusterings) < 2 or not np.isfinite(values).all():
            return False
        unit = np.sqrt(np.where(values.diagonal() != 0, abs(values.diagonal()), 1.0))
        return bool(np.linalg.eigvalsh(values / unit / unit[:, None]).min(initial=0.0) < -1e-12)

    def variance(self, contrast: Array) -> float:
        if self.is_indefinite:
            return float(contrast @ self.covariance @ contrast)
        along = self.fit.regression.coordinates.pull(contrast)
        variance = float(along @ self._meat @ along)
        return np.nan if self._vanishes(variance, along @ along) else variance

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        """The whole derivative is put down to the weights.

        The variance is a sum over ``u = fitted @ along``, the working residuals r and the working weights W. Its
        rates in u and in the linear predictor are carried back to the weights by one more projection.
        """
        if self.cov in ("HC2", "HC3") or self.is_indefinite:
            what = (
                "A two-way covariance that had to be made positive"
                if self.is_indefinite
                else f"cov={self.cov!r}"
            )
            raise UnsupportedError(
                f"{what} has no derivative in the case weights here. Use cov='HC1', one way."
            )
        fit, regression = self.fit, self.fit.regression
        along, W, r = regression.coordinates.pull(contrast), regression.weights, regression.residuals
        u, copies = regression.fitted @ along, np.where(fit.used, fit.case_weights, 1.0)
        (multipliers, rates), direct = self._multipliers_and_rates(), np.zeros(len(u))
        if self.cov == "model":
            in_u, scale = 2 * multipliers[0] * u, multipliers[0]
            direct += scale * W * u**2 + rates[0] * (along @ along) * copies
            in_eta = scale * u**2
            if not fit.data.poisson:
                per_square = scale * (along @ along) / fit.sum_of_squares
                direct, in_eta = direct + per_square * W * r**2, -2 * per_square * r
        else:
            scores, in_score = W * u * r, np.zeros(len(u))
            for multiplier, rate, keys in zip(multipliers, rates, self._clusterings or [None], strict=True):
                sums = scores / copies if keys is None else np.bincount(keys, scores)[keys]
                in_score += 2 * multiplier * sums
                direct += (2 - (keys is None)) * multiplier * sums * scores + rate * (sums @ scores) * copies
            in_u, in_eta = in_score * r, -in_score * u
        # `in_u` and `in_eta` are over W, and `direct` is in the logarithm of the case weight.
        on_effects, on_fitted = self._project(in_u)
        through_u = -u * (on_effects + regression.X @ on_fitted)
        if regression.has_instruments:
            through_u += (regression.X @ along - u) * (
                regression.explained(in_u) - regression.fitted @ on_fitted
            )
        in_eta = in_eta + through_u * fit.data.poisson
        through_eta = W * r * self._project(in_eta)[0] + regression.slopes() @ ((W * in_eta) @ regression.X)
        return np.zeros(len(contrast)), np.where(
            fit.used, (direct + W * through_u + through_eta) / copies, 0.0
        )

    def _project(self, values: Array) -> tuple[Array, Array]:
        regression = self.fit.regression
        on_effects = values - regression.projection.residuals(values[:, None])[:, 0]
        return on_effects, (regression.weights * values) @ regression.fitted

    def _multipliers(self, sample: SmallSample) -> Array:
        if self.cov != "model":
            return np.array(sample.multipliers)
        df = sample.nobs - sample.parameters if sample.nobs > sample.parameters else np.nan
        if not self.fit.data.poisson:
            return np.array([self.fit.sum_of_squares / df])
        return np.array([(sample.nobs - 1) / df if self.convention == "fixest" else 1.0])

    def _multipliers_and_rates(self) -> tuple[Array, Array]:
        """With their derivatives in the number of observations."""
        sample, step = self.small_sample, 1e-3
        above, below = (self._multipliers(replace(sample, nobs=sample.nobs + each)) for each in (step, -step))
        return self._multipliers(sample), (above - below) / (2 * step)

    @cached_property
    def _clusterings(self) -> list[IntArray]:
        if (cluster := self.fit.data.cluster) is None:
            return []
        keys = clusterings(cluster)
        return keys[:2] + [np.unique(cells, return_inverse=True)[1] for cells in keys[2:]]

    def _vanishes(self, variance: Array | float, unscaled: Array | float) -> Array:
        fit = self.fit
        exact = fit.is_perfect and not (fit.data.poisson and self.cov == "model")
        return exact | (abs(variance) < _NOISE * unscaled * fit.sum_of_squares / max(fit.nobs, 1.0))

    @cached_property
    def _sandwich(self) -> Array:
        to_coef = self.fit.regression.coordinates.to_coef
        covariance = to_coef(to_coef(self._meat).T)
        noise = self._vanishes(covariance.diagonal(), np.square(to_coef(np.eye(len(self._meat)))).sum(axis=0))
        return np.where(noise | noise[:, None], 0.0, covariance)

    @cached_property
    def _meat(self) -> Array:
        """The bread is the identity."""
        regression, multipliers = self.fit.regression, self._multipliers(self.small_sample)
        if self.cov == "model":
            return multipliers[0] * np.eye(regression.rank)
        sums = [self._scores(keys) for keys in self._clusterings] or [self._row_scores()]
        return np.sum([each * part.T @ part for each, part in zip(multipliers, sums, strict=True)], axis=0)

    def _inflation(self, leverages: Array) -> Array:
        """Of a residual. Where the leverage is 1 the residual is 0, and counts for nothing."""
        slack = np.where(1 - leverages > LEVERAGE_ONE, 1 - leverages, np.inf)
        return slack ** (-0.5 if self.cov == "HC2" else -1.0)

    def _row_scores(self) -> Array:
        fit = self.fit
        weights = fit.unit_weights * np.sqrt(fit.case_weights) * fit.regression.residuals
        if self.cov in ("HC2", "HC3"):
            if not fit.regression.projection.is_exact:
                raise UnsupportedError(
                    f"cov={self.cov!r} needs every row's leverage, which is out of reach here. Use cov='HC1'."
                )
            weights *= self._inflation(fit.unit_weights * fit.leverages())
        return fit.regression.fitted * weights[:, None]

    def _scores(self, keys: IntArray) -> Matrix:
        """By cluster. For HC2 and HC3, with Bell and McCaffrey's residuals."""
        regression, count = self.fit.regression, int(keys.max()) + 1
        if self.cov not in ("HC2", "HC3"):
            return adder(keys, count, regression.weights * regression.residuals) @ regression.fitted
        cases = np.flatnonzero(regression.weights > 0)
        members = [cases[each] for each in members_of(keys[cases], count) if len(each)]
        sums = np.zeros((len(members), regression.rank))
        for which, rows, filled in padded(members):
            require_memory(
                4 * rows.size * rows.shape[1],
                f"cov={self.cov!r} with clusters of {rows.shape[1]:,} rows",
                "Use cov='jackknife' or 'HC1'.",
                UnsupportedError,
            )
            rows = np.where(filled, rows, rows[:, :1])
            roots = np.sqrt(regression.weights[rows] * filled)[:, :, None]
            x, r = regression.fitted[rows] * roots, regression.residuals[rows, None] * roots
            values, vectors = np.linalg.eigh(regression.projection.blocks(rows) * roots * roots.mT + x @ x.mT)
            sums[which] = ((r.mT @ vectors * self._inflation(values)[:, None]) @ vectors.mT @ x)[:, 0]
        return sums
