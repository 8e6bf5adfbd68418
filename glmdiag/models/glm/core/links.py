"""Link functions, with derivatives written in the linear predictor so that the tails stay accurate.

Outside a link's domain the results are NaN, which the fit takes as a step too far.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from glmdiag._typing import Array

_LOG_SQRT_2PI = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True)
class Link(ABC):
    """The map between the linear predictor eta and the mean mu."""

    name: str

    @property
    def decreasing(self) -> bool:
        return False

    @abstractmethod
    def predictor(self, mu: Array) -> Array:
        """eta."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """mu."""

    @abstractmethod
    def bend(self, eta: Array) -> tuple[Array, Array]:
        """mu'' / mu', and its derivative."""

    def slope(self, eta: Array) -> Array:
        """mu'."""
        return np.exp(self.log_slope(eta))

    def log_slope(self, eta: Array) -> Array:
        """log mu', for an increasing link."""
        return np.log(self.slope(eta))

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        """log mu and log(1 - mu), where mu is a probability."""
        mu = self.mean(eta)
        return np.log(mu), np.log1p(-mu)

    def unit(self, eta: Array) -> Array | float:
        """The change of eta over which the loss changes shape; steps are judged against it."""
        return 1.0


@dataclass(frozen=True)
class Power(Link):
    """mu = eta ** exponent."""

    exponent: float

    @property
    def decreasing(self) -> bool:
        return self.exponent < 0

    def _checked(self, eta: Array) -> Array:
        return eta if abs(self.exponent) == 1 else np.where(eta > 0, eta, np.nan)

    def predictor(self, mu: Array) -> Array:
        return mu ** (1 / self.exponent)

    def mean(self, eta: Array) -> Array:
        return self._checked(eta) ** self.exponent

    def slope(self, eta: Array) -> Array:
        return self.exponent * self._checked(eta) ** (self.exponent - 1)

    def bend(self, eta: Array) -> tuple[Array, Array]:
        if self.exponent == 1:
            return np.zeros_like(eta), np.zeros_like(eta)
        return (self.exponent - 1) / eta, (1 - self.exponent) / eta**2

    def unit(self, eta: Array) -> Array:
        return np.abs(eta)


class Log(Link):
    def predictor(self, mu: Array) -> Array:
        return np.log(mu)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def log_slope(self, eta: Array) -> Array:
        return eta

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return np.ones_like(eta), np.zeros_like(eta)

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        return eta, np.log(-np.expm1(eta))


class Logit(Link):
    def predictor(self, mu: Array) -> Array:
        return special.logit(mu)

    def mean(self, eta: Array) -> Array:
        return special.expit(eta)

    def log_slope(self, eta: Array) -> Array:
        return special.log_expit(eta) + special.log_expit(-eta)

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return -np.tanh(eta / 2), -2 * self.slope(eta)

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        return special.log_expit(eta), special.log_expit(-eta)


class Probit(Link):
    def predictor(self, mu: Array) -> Array:
        return special.ndtri(mu)

    def mean(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def log_slope(self, eta: Array) -> Array:
        return -0.5 * eta**2 - _LOG_SQRT_2PI

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return -eta, np.full_like(eta, -1.0)

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        # One special function serves both: the larger tail follows from the smaller without loss.
        small = special.log_ndtr(-np.abs(eta))
        large = np.log1p(-np.exp(small))
        return np.where(eta < 0, small, large), np.where(eta < 0, large, small)


class Cloglog(Link):
    @staticmethod
    def _rate(eta: Array) -> Array:
        # The cap keeps squares finite; mu has long been exactly 1 by then.
        return np.exp(np.minimum(eta, 30.0))

    def predictor(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-self._rate(eta))

    def log_slope(self, eta: Array) -> Array:
        return np.minimum(eta, 30.0) - self._rate(eta)

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return 1 - self._rate(eta), -self._rate(eta)

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        return np.where(eta < -40, eta, np.log(self.mean(np.maximum(eta, -40)))), -self._rate(eta)


class Cauchit(Link):
    def predictor(self, mu: Array) -> Array:
        return np.tan(np.pi * (mu - 0.5))

    def mean(self, eta: Array) -> Array:
        return np.arctan2(1.0, -eta) / np.pi

    def slope(self, eta: Array) -> Array:
        return 1 / (np.pi * (1 + eta**2))

    def bend(self, eta: Array) -> tuple[Array, Array]:
        return -2 * eta / (1 + eta**2), 2 * (eta**2 - 1) / (1 + eta**2) ** 2

    def log_tails(self, eta: Array) -> tuple[Array, Array]:
        return np.log(self.mean(eta)), np.log(self.mean(-eta))


LINKS: dict[str, Link] = {
    link.name: link
    for link in (
        Power("identity", 1.0),
        Power("inverse", -1.0),
        Power("sqrt", 2.0),
        Power("1/mu^2", -0.5),
        Log("log"),
        Logit("logit"),
        Probit("probit"),
        Cloglog("cloglog"),
        Cauchit("cauchit"),
    )
}
