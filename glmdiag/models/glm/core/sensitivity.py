"""How a standard error moves with the case weights, so that a t statistic can be a target.

The variance of a contrast is ``f b'Mb``, where ``b = A^-1 contrast`` and f is the covariance's multiplier.
A case weight reaches it three ways: directly, through the row's linear predictor, and through the row's
weight in A. `VarianceSensitivity` gathers the sums that all rows share, then gives each row's derivatives.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from glmdiag._typing import Array, Matrix
from glmdiag.errors import UnsupportedError
from glmdiag.models.glm.core.covariance import Covariance, Meat, keys_of
from glmdiag.models.glm.core.information import weighted_gram
from glmdiag.models.glm.core.wide import WIDE
from glmdiag.numerics.rows import Block
from glmdiag.numerics.sandwich import ClusterSums


@dataclass(frozen=True)
class VarianceSensitivity:
    """The shared sums. It holds no rows, so it travels cheaply to wherever they are."""

    meat: Meat
    multiplier: float
    along: Array  # b
    through_meat: Array  # A^-1 M b
    clusters: list[ClusterSums]  # by clustering, times its multiplier over the first's
    per_count: float  # derivative of the variance in the number of observations
    per_pearson: float  # in Pearson's sum of squares
    coupling: Array | None  # x' coupling x is its further derivative in a row's weight in A

    @classmethod
    def of(cls, covariance: Covariance, contrast: Array, variance: float) -> "VarianceSensitivity":
        fit, meat, multipliers = covariance.fit, covariance.meat, covariance.multipliers
        along, clusters = fit.expected.solve(contrast), []
        if covariance.spec.ways:
            terms = zip(multipliers / multipliers[0], covariance.cluster_sums(along[:, None]), strict=True)
            clusters = [ClusterSums(keys, share * sums) for share, (keys, sums) in terms]
        through_meat = along
        if not covariance.is_inverse_information:
            through_meat = fit.expected.solve(fit.rows.reduce(partial(_meat_times, meat, clusters, along)))

        per_count, per_df = (variance * slope for slope in covariance.corrections.log_slopes)
        per_pearson = 0.0
        if meat.kind == "model" and not fit.loss.family.fixed_dispersion:
            per_df, per_pearson = per_df - variance / fit.df_resid, variance / fit.totals.pearson
        coupling = _coupling(covariance, along, per_df)
        return cls(
            meat, multipliers[0], along, through_meat, clusters, per_count + per_df, per_pearson, coupling
        )

    def by_row(self, block: Block) -> tuple[Array, Array]:
        """The variance's partial derivatives in each row's linear predictor, and in its case weight."""
        loss, eta = self.meat.loss, block.scores(self.meat.beta)
        _, slope, curvature = loss.terms(eta, block.y)
        information, growth = loss.information(eta), loss.log_information_slope(eta)
        reach = block.X @ self.along

        # Each is per unit of prior weight, and `by_eta` per unit of case weight too.
        by_weight, by_eta = self._through_meat(block, eta, slope, curvature, reach)
        by_information = -2 * self.multiplier * reach * (block.X @ self.through_meat)
        if self.meat.kind == "model":
            by_information += self.multiplier * reach**2
        if self.coupling is not None:
            by_information += _quadratic_forms(block, self.coupling)
        by_weight += by_information * information
        by_eta += by_information * information * growth
        if self.per_pearson:
            pearson = loss.pearson(eta, block.y) ** 2
            by_weight += self.per_pearson * pearson
            by_eta += self.per_pearson * (2 * slope * curvature / information - pearson * growth)
        return block.weighted(by_eta), np.where(
            block.weight > 0, block.prior * by_weight + self.per_count, 0.0
        )

    def _through_meat(
        self, block: Block, eta: Array, slope: Array, curvature: Array, reach: Array
    ) -> tuple[Array, Array]:
        meat = self.meat
        if meat.kind == "model":
            return np.zeros(len(block)), np.zeros(len(block))
        if self.clusters:
            shared = 2 * self.multiplier * reach * _cluster_totals(self.clusters, block)
            return shared * slope, shared * curvature
        inflation = meat.inflation(block, eta)
        shared = self.multiplier * block.prior * reach**2 * inflation**meat.exponent * slope
        own_leverage = meat.exponent * (inflation - 1) * meat.loss.log_information_slope(eta)
        return shared * slope, shared * (2 * curvature + slope * own_leverage)


def _coupling(covariance: Covariance, along: Array, per_df: float) -> Array | None:
    """A row's weight in A moves the other rows' leverages (HC2, HC3) and the effective rank (a penalty)."""
    fit = covariance.fit
    if covariance.meat.exponent:
        weigh: Callable[[Block], Array] = partial(_leverage_pull, covariance.meat, along)
        inner = -covariance.multipliers[0] * fit.rows.reduce(partial(weighted_gram, weigh))
    elif fit.penalised and per_df:
        if fit.rows.width > 4 * WIDE:
            raise UnsupportedError(
                "The derivative of this standard error needs every case's effect on the degrees of freedom, which "
                f"is out of reach with {fit.rows.width:,} penalised columns. Fit with cov='HC0'."
            )
        inner = -per_df * fit.coordinates.penalty(fit.problem.ridge)
    else:
        return None
    return fit.expected.inverse @ inner @ fit.expected.inverse


def _leverage_pull(meat: Meat, along: Array, block: Block) -> Array:
    eta = block.scores(meat.beta)
    rate = meat.exponent * meat.inflation(block, eta) * block.prior * meat.loss.information(eta)
    return block.weighted(rate, meat.weights(block)) * (block.X @ along) ** 2


def _meat_times(meat: Meat, clusters: list[ClusterSums], along: Array, block: Block) -> Array:
    if not clusters:
        return (meat.weights(block) * (block.X @ along)) @ block.X
    return (meat.scores(block) * _cluster_totals(clusters, block)) @ block.X


def _cluster_totals(clusters: list[ClusterSums], block: Block) -> Array:
    pairs = zip(clusters, keys_of(block), strict=True)
    return np.sum([each.sums[np.searchsorted(each.keys, keys), 0] for each, keys in pairs], axis=0)


def _quadratic_forms(block: Block, matrix: Array) -> Array:
    def of(X: Matrix) -> Array:
        return np.asarray((X * (X @ matrix)).sum(axis=1))

    return np.concatenate([of(block.X[part]) for part in block.slices()])
