"""A GLM's `protocol.Wald`: a sandwich in the original coefficients, or the jackknife."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from glmdiag._typing import Array
from glmdiag.diagnostics.jackknife import Jackknife
from glmdiag.errors import FitError, UnsupportedError, warn
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.covariance import Covariance, ErrorSpec
from glmdiag.models.glm.core.sensitivity import VarianceSensitivity
from glmdiag.numerics.coordinates import Coordinates
from glmdiag.numerics.rows import Block
from glmdiag.numerics.sandwich import (
    SHRUNK,
    is_indefinite,
    kind_in_words,
    positive_part,
    positive_part_slopes,
    rests_on,
    variance_of,
)
from glmdiag.protocol import Status


@dataclass(frozen=True, eq=False)
class GlmWald:
    cases: FittedCases
    sandwich: Covariance
    # By contrast. Each takes passes over all the rows.
    _variances: dict[bytes, float] = field(default_factory=dict)
    _sensitivities: dict[bytes, VarianceSensitivity] = field(default_factory=dict)

    @classmethod
    def of(cls, cases: FittedCases, spec: ErrorSpec) -> "GlmWald":
        return cls(cases, Covariance(cases.inference, spec))

    @property
    def kind(self) -> str:
        return kind_in_words(self.sandwich.spec.kind, self.sandwich.spec.ways)

    @property
    def caveat(self) -> str:
        return SHRUNK if self.cases.inference.penalised else ""

    @property
    def convention(self) -> str:
        """A GLM's plain covariance is R's own, and has a convention only if the caller named one."""
        spec = self.sandwich.spec
        scalable = spec.kind == "model" and not self.cases.inference.loss.quadratic
        return spec.convention if spec.ways or (spec.ssc and scalable) else ""

    def otherwise(self) -> "GlmWald | None":
        return self.of(self.cases, self.sandwich.spec.otherwise()) if self.convention else None

    @property
    def guide(self) -> "GlmWald":
        """See `diagnostics.wald.guiding_derivatives`."""
        return self.of(self.cases, self.sandwich.spec.differentiable())

    @property
    def df(self) -> float:
        return self.sandwich.df

    @cached_property
    def is_repaired(self) -> bool:
        """Whether `covariance` had negative eigenvalues, which fixest's convention sets to 0."""
        spec = self.sandwich.spec
        return spec.ways == 2 and spec.ssc == "fixest" and is_indefinite(self._unrepaired)

    @cached_property
    def covariance(self) -> Array:
        fit, spec = self.cases.inference, self.sandwich.spec
        if fit.estimate.status == Status.NOT_CONVERGED:
            return self._unrepaired
        fit.warn_if_perfect()
        missing = np.isnan(self._unrepaired.diagonal()) & ~fit.undetermined
        if self.sandwich.meat.exponent and missing.any() and np.isfinite(self.sandwich.multipliers).all():
            warn(
                f"cov={spec.kind!r} does not exist for {missing.sum():,} of the coefficients, because they depend on "
                f"a {'cluster' if spec.ways else 'case'} of leverage 1, such as one with a dummy of its own. Their "
                "standard errors are NaN, and any others are unaffected. For all of them, use cov='HC1'."
            )
        return self._repaired

    @cached_property
    def _repaired(self) -> Array:
        return positive_part(self._unrepaired) if self.is_repaired else self._unrepaired

    @cached_property
    def _unrepaired(self) -> Array:
        fit, to_coef = self.cases.inference, self.cases.inference.coordinates.to_coef
        if fit.estimate.status == Status.NOT_CONVERGED:
            return np.full((fit.coordinates.width,) * 2, np.nan)
        matrix, alone = self.sandwich.matrix()
        covariance = self.without_rounding(to_coef(to_coef(matrix).T))
        if len(alone):
            missing = rests_on(to_coef(alone @ fit.expected.inverse), self._unscaled)
            covariance = np.where(missing | missing[:, None], np.nan, covariance)
        return covariance

    @cached_property
    def _unscaled(self) -> Array:
        """The diagonal of ``A^-1``."""
        fit = self.cases.inference
        return np.square(fit.coordinates.to_coef(fit.expected.whitening.T)).sum(axis=0)

    def without_rounding(self, covariance: Array) -> Array:
        """With 0 for the coefficients whose variance is only rounding."""
        if self.sandwich.spec.kind == "model":
            return covariance
        noise = self.sandwich.vanishes(covariance.diagonal(), self._unscaled)
        return np.where(noise | noise[:, None], 0.0, covariance)

    def unless_rounding(self, variance: float, contrast: Array) -> float:
        """NaN if the variance of a contrast is only rounding."""
        if np.isnan(variance):
            return variance
        fit = self.cases.inference
        pulled = fit.coordinates.pull(contrast)
        return self.sandwich.unless_rounding(variance, pulled @ fit.expected.solve(pulled))

    def variance(self, contrast: Array) -> float:
        if self.cases.inference.estimate.status == Status.NOT_CONVERGED:
            return np.nan
        if self.is_repaired:
            return self.unless_rounding(variance_of(self._repaired, contrast), contrast)
        if (key := contrast.tobytes()) not in self._variances:
            self._variances[key] = self.sandwich.variance(self.cases.inference.coordinates.pull(contrast))
        return self._variances[key]

    def sensitivity(self, contrast: Array) -> VarianceSensitivity:
        if (key := contrast.tobytes()) not in self._sensitivities:
            self._require_derivative(contrast)
            self._sensitivities[key] = self._sensitivity(contrast, self.variance(contrast))
        return self._sensitivities[key]

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        if not self.is_repaired:
            return self._derivatives(self.sensitivity(contrast))
        self._require_derivative(contrast)
        by_coef, by_weight = np.zeros(len(contrast)), np.zeros(len(self.cases.data))
        for rate, direction in positive_part_slopes(self._unrepaired, contrast):
            part = self._derivatives(self._sensitivity(direction, variance_of(self._unrepaired, direction)))
            by_coef, by_weight = by_coef + rate * part[0], by_weight + rate * part[1]
        return by_coef, by_weight

    def _require_derivative(self, contrast: Array) -> None:
        if self.sandwich.corrects_whole_clusters:
            raise UnsupportedError(
                f"Clustered cov={self.sandwich.spec.kind!r} has no derivative in the case weights here. Fit with "
                "cov='HC1'."
            )
        if not self.variance(contrast) > 0:
            raise FitError(
                "The standard error does not exist here, so it has no derivative. Check for a perfect fit, too few "
                "cases or clusters, a negative two-way variance or, under HC2 and HC3, a case of leverage 1."
            )

    def _sensitivity(self, contrast: Array, variance: float) -> VarianceSensitivity:
        return VarianceSensitivity.of(
            self.sandwich, self.cases.inference.coordinates.pull(contrast), variance
        )

    def _derivatives(self, shared: VarianceSensitivity) -> tuple[Array, Array]:
        cases, fit = self.cases, self.cases.inference
        by_eta, by_weight = cases.block.reduce(shared.by_row, split=False)
        if cases.complete:
            return by_eta @ cases.data.X, by_weight
        return fit.problem.rows.reduce(partial(_variance_gradient, shared, fit.coordinates)), by_weight


@dataclass(frozen=True, eq=False)
class GlmJackknife(Jackknife):
    """The jackknife, with the sandwich's tests for a variance that is only rounding."""

    guide: GlmWald = field(kw_only=True)

    def _covariance(self) -> Array:
        covariance, fit = super()._covariance(), self.guide.cases.inference
        if fit.estimate.status == Status.NOT_CONVERGED:
            return covariance
        fit.warn_if_perfect()
        return self.guide.without_rounding(covariance)

    def variance(self, contrast: Array) -> float:
        return self.guide.unless_rounding(super().variance(contrast), contrast)


def _variance_gradient(shared: VarianceSensitivity, coordinates: Coordinates, block: Block) -> Array:
    return shared.by_row(coordinates.block(block))[0] @ block.X
