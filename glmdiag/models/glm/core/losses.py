"""A family and a link together: half the unit deviance as a function of the linear predictor.

Prior weights and the dispersion are left out. Everything is elementwise and broadcasts. Outside the
domain the results are NaN, so callers work under ``np.errstate(all="ignore")``.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np
from scipy.special import erfcx

from glmdiag._typing import Array
from glmdiag.models.glm.core.families import Binomial, Family, Gamma, Gaussian, NegativeBinomial, Poisson
from glmdiag.models.glm.core.links import LINKS, Link
from glmdiag.numerics.canonical import Terms, entropy, logit_terms, poisson_terms, squared_terms


@dataclass(frozen=True)
class Loss(ABC):
    family: Family
    link: Link

    quadratic: ClassVar[bool] = False
    canonical: ClassVar[bool] = False  # observed and expected information agree
    concordant: ClassVar[bool] = False  # a move of t changes the curvature by at most the factor e^|t|

    @abstractmethod
    def terms(self, eta: Array, y: Array) -> Terms:
        """The loss and its first two derivatives."""

    @abstractmethod
    def third(self, eta: Array, y: Array) -> Array:
        """The third derivative."""

    @abstractmethod
    def information(self, eta: Array) -> Array:
        """The expected second derivative, ``mu'^2 / V(mu)``."""

    @abstractmethod
    def log_information_slope(self, eta: Array) -> Array:
        """The derivative of the logarithm of `information`."""

    @abstractmethod
    def pearson(self, eta: Array, y: Array) -> Array:
        """``(y - mu) / sqrt(V(mu))``."""

    @abstractmethod
    def escape(self, y: Array) -> Array:
        """+1 or -1 where the loss falls to 0 as eta goes to that infinity; 0 elsewhere."""

    def value(self, eta: Array, y: Array) -> Array:
        return self.terms(eta, y).value

    def slope(self, eta: Array, y: Array) -> Array:
        return self.terms(eta, y).slope

    def working_residual(self, eta: Array, y: Array) -> Array:
        return (y - self.link.mean(eta)) / self.link.slope(eta)

    def remainder(self, t: Array, eta: Array, y: Array, at: Terms) -> Array:
        """What the slope at ``eta + t`` has beyond its linear expansion about eta."""
        return self.slope(eta + t, y) - at.slope - at.curvature * t


class VarianceLoss(Loss):
    """Any family but the binomial. The slope is ``(mu - y) k`` with ``k = mu' / V(mu)``."""

    def _mean_and_slope(self, eta: Array) -> tuple[Array, Array]:
        if self.link.name == "log":
            eta = np.maximum(eta, -200.0)  # a mean that underflows would make k = 0 / 0
        return self.link.mean(eta), self.link.slope(eta)

    def terms(self, eta: Array, y: Array) -> Terms:
        mu, rate = self._mean_and_slope(eta)
        k = rate / self.family.variance(mu)
        log_k_slope = self.link.bend(eta)[0] - rate * self.family.log_variance_slopes(mu)[0]
        value = np.where(np.isnan(k), np.nan, self.family.half_deviance(mu, y))
        return Terms(value, (mu - y) * k, k * (rate + (mu - y) * log_k_slope))

    def slope(self, eta: Array, y: Array) -> Array:
        mu, rate = self._mean_and_slope(eta)
        return (mu - y) * rate / self.family.variance(mu)

    def third(self, eta: Array, y: Array) -> Array:
        mu, rate = self._mean_and_slope(eta)
        bend, bend_slope = self.link.bend(eta)
        v1, v2 = self.family.log_variance_slopes(mu)
        log_k1 = bend - rate * v1
        log_k2 = bend_slope - rate * bend * v1 - rate * rate * v2
        k = rate / self.family.variance(mu)
        return k * (rate * (bend + 2 * log_k1) + (mu - y) * (log_k1**2 + log_k2))

    def information(self, eta: Array) -> Array:
        mu, rate = self._mean_and_slope(eta)
        return rate / self.family.variance(mu) * rate

    def log_information_slope(self, eta: Array) -> Array:
        mu, rate = self._mean_and_slope(eta)
        return 2 * self.link.bend(eta)[0] - rate * self.family.log_variance_slopes(mu)[0]

    def pearson(self, eta: Array, y: Array) -> Array:
        mu, _ = self._mean_and_slope(eta)
        return (y - mu) / np.sqrt(self.family.variance(mu))

    def escape(self, y: Array) -> Array:
        counts = isinstance(self.family, Poisson) and self.link.name == "log"
        return np.where(counts & (y == 0), -1.0, 0.0)


class SquaredLoss(VarianceLoss):
    """Least squares."""

    quadratic = canonical = True

    def terms(self, eta: Array, y: Array) -> Terms:
        return squared_terms(eta, y)

    def information(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def pearson(self, eta: Array, y: Array) -> Array:
        return y - eta


class PoissonLogLoss(VarianceLoss):
    canonical = concordant = True

    def terms(self, eta: Array, y: Array) -> Terms:
        return poisson_terms(eta, y)

    def remainder(self, t: Array, eta: Array, y: Array, at: Terms) -> Array:
        return _exponential_remainder(t, at.curvature)


class GammaLogLoss(VarianceLoss):
    concordant = True

    def terms(self, eta: Array, y: Array) -> Terms:
        ratio = y * np.exp(-eta)
        return Terms(ratio - 1 - np.log(ratio), 1 - ratio, ratio)

    def remainder(self, t: Array, eta: Array, y: Array, at: Terms) -> Array:
        return _exponential_remainder(-t, -at.curvature)


class NegativeBinomialLogLoss(VarianceLoss):
    """Its slope is ``(y + theta) expit(eta - log theta) - y``."""

    concordant = True

    def remainder(self, t: Array, eta: Array, y: Array, at: Terms) -> Array:
        return _logistic_remainder(
            t, (at.slope + y) / (y + cast(NegativeBinomial, self.family).theta), at.curvature
        )


def _exponential_remainder(t: Array, factor: Array) -> Array:
    return (np.expm1(t) - t) * factor


def _logistic_remainder(t: Array, mu: Array, curvature: Array) -> Array:
    """``mu(eta + t) - mu(eta) = w e / (1 + mu e)``, with ``e = expm1(t)``: no difference of near-equal means."""
    rise = np.expm1(t)
    result = rise * mu
    result += 1
    np.divide(rise, result, out=result)
    result -= t
    result *= curvature
    return result


class BinomialLoss(Loss):
    """The binomial, through the hazards ``mu' / mu`` and ``mu' / (1 - mu)``, which stay finite in the tails."""

    def _hazards(self, eta: Array, tails: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
        log_success, log_failure = tails or self.link.log_tails(eta)
        log_rate = self.link.log_slope(eta)
        return np.exp(log_rate - log_success), np.exp(log_rate - log_failure)

    def terms(self, eta: Array, y: Array) -> Terms:
        log_success, log_failure = self.link.log_tails(eta)
        up, down = self._hazards(eta, (log_success, log_failure))
        bend = self.link.bend(eta)[0]
        return Terms(
            -y * log_success - (1 - y) * log_failure - entropy(y),
            (1 - y) * down - y * up,
            (1 - y) * down * (bend + down) - y * up * (bend - up),
        )

    def slope(self, eta: Array, y: Array) -> Array:
        up, down = self._hazards(eta)
        return (1 - y) * down - y * up

    def third(self, eta: Array, y: Array) -> Array:
        up, down = self._hazards(eta)
        bend, bend_slope = self.link.bend(eta)
        of_down = down * ((bend + down) * (bend + 2 * down) + bend_slope)
        of_up = up * ((bend - up) * (bend - 2 * up) + bend_slope)
        return (1 - y) * of_down - y * of_up

    def information(self, eta: Array) -> Array:
        up, down = self._hazards(eta)
        return up * down

    def log_information_slope(self, eta: Array) -> Array:
        up, down = self._hazards(eta)
        return 2 * self.link.bend(eta)[0] - up + down

    def working_residual(self, eta: Array, y: Array) -> Array:
        up, down = self._hazards(eta)
        return np.where(y > 0, y / down, 0.0) - np.where(y < 1, (1 - y) / up, 0.0)

    def _log_odds(self, eta: Array) -> Array:
        log_success, log_failure = self.link.log_tails(eta)
        return log_success - log_failure

    def pearson(self, eta: Array, y: Array) -> Array:
        root_odds = np.exp(np.clip(self._log_odds(eta) / 2, -350, 350))
        return y / root_odds - (1 - y) * root_odds

    def escape(self, y: Array) -> Array:
        rises = (y == 1) & (self.link.name not in ("log", "identity", "sqrt"))
        falls = (y == 0) & (self.link.name not in ("identity", "sqrt"))
        return rises.astype(float) - falls

    def value(self, eta: Array, y: Array) -> Array:
        log_success, log_failure = self.link.log_tails(eta)
        return -y * log_success - (1 - y) * log_failure - entropy(y)


class ProbitLoss(BinomialLoss):
    def slope(self, eta: Array, y: Array) -> Array:
        if np.vdot(y, 1 - y):
            return super().slope(eta, y)
        # A binary response needs one hazard, the inverse Mills ratio. Exact deletion spends its time here.
        against = 1 - 2 * y
        return np.sqrt(2 / np.pi) * against / erfcx(np.sqrt(0.5) * against * eta)


class LogitLoss(BinomialLoss):
    canonical = concordant = True

    def terms(self, eta: Array, y: Array) -> Terms:
        return logit_terms(eta, y)

    def information(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def _log_odds(self, eta: Array) -> Array:
        return eta

    def remainder(self, t: Array, eta: Array, y: Array, at: Terms) -> Array:
        return _logistic_remainder(t, at.slope + y, at.curvature)


class CloglogLoss(BinomialLoss):
    def slope(self, eta: Array, y: Array) -> Array:
        rate = np.exp(np.clip(eta, -700.0, 30.0))
        return (1 - y) * rate - y * rate / np.expm1(np.minimum(rate, 700.0))


def make_loss(family: Family, link: str) -> Loss:
    """The loss of a family under a link; the commonest pairs have faster forms of their own."""
    special: dict[tuple[type[Family], str], type[Loss]] = {
        (Gaussian, "identity"): SquaredLoss,
        (Binomial, "logit"): LogitLoss,
        (Binomial, "probit"): ProbitLoss,
        (Binomial, "cloglog"): CloglogLoss,
        (NegativeBinomial, "log"): NegativeBinomialLogLoss,
        (Poisson, "log"): PoissonLogLoss,
        (Gamma, "log"): GammaLogLoss,
    }
    general: type[Loss] = BinomialLoss if isinstance(family, Binomial) else VarianceLoss
    return special.get((type(family), link), general)(family, LINKS[link])
