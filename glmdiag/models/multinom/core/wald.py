"""A multinomial logit's `protocol.Wald`: ``A^-1 M A^-1``, as for a GLM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.models.multinom.core.expansion import Expansion
from glmdiag.numerics.rows import gram
from glmdiag.numerics.sandwich import (
    SHRUNK,
    SmallSample,
    clusterings,
    count_clusters,
    kind_in_words,
    sum_by,
    ways_of,
)


@dataclass(frozen=True, eq=False)
class MultinomWald:
    expansion: Expansion
    cov: str  # "model", "HC0" or "HC1"
    df = np.inf

    @property
    def _cluster(self) -> IntArray | None:
        return self.expansion.problem.data.cluster

    @property
    def kind(self) -> str:
        return kind_in_words(self.cov, ways_of(self._cluster))

    @property
    def caveat(self) -> str:
        return SHRUNK if self.expansion.problem.ridge.any() else ""

    @property
    def convention(self) -> str:
        return "" if self._cluster is None else "sandwich"

    def otherwise(self) -> None:
        return None

    @cached_property
    def _corrections(self) -> SmallSample:
        data, parameters = self.expansion.problem.data, np.trace(self.expansion.information)
        counts = [] if self._cluster is None else count_clusters(self._cluster[data.weight > 0])
        return SmallSample("sandwich", self.cov, data.nobs, parameters, counts)

    @cached_property
    def _meat(self) -> Array:
        expansion, data, multipliers = (
            self.expansion,
            self.expansion.problem.data,
            self._corrections.multipliers,
        )
        if self.cov == "model":
            return expansion.information
        pieces = list(data.slices(expansion.problem.count * len(expansion.beta)))
        gradients = np.concatenate(list(map(expansion.gradients, pieces)))
        if self._cluster is None:
            return multipliers[0] * gram(gradients, data.weight * data.prior)
        sums = (sum_by(keys, gradients, data.weight).sums for keys in clusterings(self._cluster))
        return np.sum([each * (rows.T @ rows) for each, rows in zip(multipliers, sums, strict=True)], axis=0)

    @cached_property
    def covariance(self) -> Array:
        expansion = self.expansion
        if not expansion.estimate.converged:
            return np.full((len(expansion.problem.to_coef(expansion.beta)),) * 2, np.nan)
        root = expansion.problem.to_coef(expansion.whitening.T)
        return root.T @ self._meat @ root

    def variance(self, contrast: Array) -> float:
        if not self.expansion.estimate.converged:
            return np.nan
        along = self.expansion.problem.pull(contrast) @ self.expansion.whitening
        variance = float(along @ self._meat @ along)
        return variance if abs(variance) > 1e-13 * (along @ along) or self.cov == "model" else np.nan

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        """With ``a = A^-1 c`` and ``b = A^-1 M a``, the variance moves by ``a' dM a - 2 b' dA a``."""
        expansion, problem = self.expansion, self.expansion.problem
        data, p, along = problem.data, expansion.p, problem.pull(contrast) @ expansion.whitening
        a, b = (
            expansion.centred(problem.linear_predictors(expansion.whitening @ each))
            for each in (along, self._meat @ along)
        )
        products = a * (a * (self.cov == "model") - 2 * b)
        if self.cov == "HC1" and problem.ridge.any():  # the count of parameters moves with the Hessian
            shares, directions = np.linalg.eigh(expansion.information)
            rates = -self.variance(contrast) * self._corrections.log_slopes[1] * (1 - shares)
            for rate, direction in zip(rates, directions.T @ expansion.whitening.T, strict=True):
                products += rate * expansion.centred(problem.linear_predictors(direction)) ** 2
        by_eta, by_weight = (
            data.weight * p * expansion.centred(products),
            data.prior * (p * products).sum(axis=0),
        )
        if self.cov != "model":
            scores, multipliers = (
                data.prior * (expansion.slopes * a).sum(axis=0),
                self._corrections.multipliers,
            )
            if self._cluster is None:
                shared = multipliers[0] * scores
            else:
                codes = (np.unique(keys, return_inverse=True)[1] for keys in clusterings(self._cluster))
                totals = [np.bincount(each, data.case * scores)[each] for each in codes]
                shared = np.array(multipliers) @ totals
            by_eta += 2 * shared * data.weight * p * a
            by_weight += (1 if self._cluster is None else 2) * shared * scores
            by_weight += self.variance(contrast) * sum(self._corrections.log_slopes)
        return (by_eta[1:] @ data.X).ravel(), np.where(data.weight > 0, by_weight, 0.0)
