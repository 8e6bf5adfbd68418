"""The average marginal effect of one column, as a target."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import softmax

from glmdiag._typing import Array, Matrix
from glmdiag.protocol import Status

ScoreRows = tuple[Matrix, Array]  # X and an offset


class InverseLink(Protocol):
    @property
    def name(self) -> str: ...

    def mean(self, eta: Array) -> Array:
        """mu."""

    def slope(self, eta: Array) -> Array:
        """mu'."""

    def bend(self, eta: Array) -> tuple[Array, Array]:
        """mu'' / mu', and its derivative."""


@dataclass(frozen=True, eq=False)
class MarginalEffect:
    """The mean over the remaining cases of ``mu'(eta) d``, or of ``mu(eta + d) - mu(eta)``.

    eta is the score of `start`, and d that of `change`. It is NaN at a fit that does not determine it.
    """

    name: str
    link: InverseLink | None  # None for the identity
    start: ScoreRows
    change: ScoreRows
    is_slope: bool
    shares: Array  # each case's weight in the mean, per unit of case weight

    def value(self, model: Any) -> float:
        effects, weights, gradient = self._at(model)
        exists = model.status != Status.SEPARATED or (self.link is None and model.classes is None)
        return float(weights @ effects) if exists and model.determines(gradient[None]) else np.nan

    def partials(self, model: Any) -> tuple[Array, Array]:
        effects, weights, gradient = self._at(model)
        per_case_weight = weights / np.where(model.active, model.case_weights, 1.0)
        return gradient, per_case_weight * (effects - weights @ effects)

    def _weights(self, model: Any) -> Array:
        weights = np.where(model.active, model.case_weights * self.shares, 0.0)
        return weights / weights.sum()

    @np.errstate(all="ignore")
    def _at(self, model: Any) -> tuple[Array, Array, Array]:
        """Each case's effect and its share of the mean, and the mean's gradient in the coefficients."""
        weights = self._weights(model)
        eta, d = (X @ model.coef + offset for X, offset in (self.start, self.change))
        if (link := self.link) is None:
            parts = d, 0.0 * d, np.ones(len(d))
        elif self.is_slope:
            slope = link.slope(eta)
            parts = slope * d, slope * link.bend(eta)[0] * d, slope
        else:
            slope = link.slope(eta + d)
            parts = link.mean(eta + d) - link.mean(eta), slope - link.slope(eta), slope
        effects, by_eta, by_d = (np.where(weights > 0, each, 0.0) for each in parts)
        return effects, weights, (weights * by_eta) @ self.start[0] + (weights * by_d) @ self.change[0]


@dataclass(frozen=True, eq=False)
class EffectOnClass(MarginalEffect):
    """For a multinomial logit, whose mu is the probability of the class `outcome`."""

    outcome: int

    def _at(self, model: Any) -> tuple[Array, Array, Array]:
        weights, (X, _), (change, _) = self._weights(model), self.start, self.change
        by_class = np.pad(model.coef.reshape(-1, X.shape[1]), ((1, 0), (0, 0))).T
        eta, d = X @ by_class, change @ by_class
        p, mean, slope = self._mean(eta)
        if self.is_slope:
            effects, centred = (slope * d).sum(axis=1), d - (p * d).sum(axis=1, keepdims=True)
            by_eta, by_d = slope * centred[:, [self.outcome]] - mean[:, None] * p * centred, slope
        else:
            _, after, by_d = self._mean(eta + d)
            effects, by_eta = after - mean, by_d - slope
        gradient = (weights * by_eta.T) @ X + (weights * by_d.T) @ change
        return effects, weights, gradient[1:].ravel()

    def _mean(self, eta: Array) -> tuple[Array, Array, Array]:
        """All the probabilities, mu, and its gradient in eta."""
        p = softmax(eta, axis=1)
        return p, p[:, self.outcome], p[:, [self.outcome]] * (np.eye(p.shape[1])[self.outcome] - p)
