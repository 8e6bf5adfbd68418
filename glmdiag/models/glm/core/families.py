"""Response distributions: variance, deviance and log-likelihood, with R's conventions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import betaln, gammaln, xlog1py, xlogy

from glmdiag._typing import Array
from glmdiag.models.glm.core.links import Link
from glmdiag.numerics.canonical import entropy
from glmdiag.numerics.rows import Block

_POSITIVE_LINKS = ("log", "identity", "sqrt", "inverse", "1/mu^2")


@dataclass(frozen=True)
class Totals:
    """Sums over the data, from which R takes the dispersion that it puts in a likelihood."""

    nobs: float
    weight: float
    deviance: float
    pearson: float
    rows: int  # of positive weight; fewer than `nobs` where there are frequencies


@dataclass(frozen=True)
class Family(ABC):
    """A distribution. A quasi family shares its parent's deviance, and has no likelihood."""

    name: str
    links: ClassVar[tuple[str, ...]] = _POSITIVE_LINKS
    default_link: ClassVar[str] = "log"
    has_scale: ClassVar[bool] = True
    power: ClassVar[float]  # V(mu) = mu ** power, unless `variance` is overridden

    @property
    def quasi(self) -> bool:
        return self.name.startswith("quasi")

    @property
    def fixed_dispersion(self) -> bool:
        return not (self.has_scale or self.quasi)

    def variance(self, mu: Array) -> Array:
        """V(mu); NaN where mu is not a possible mean."""
        return np.where(mu > 0, mu, np.nan) ** self.power

    def log_variance_slopes(self, mu: Array) -> tuple[Array, Array]:
        """The first two derivatives of log V(mu)."""
        return self.power / mu, -self.power / mu / mu

    def first_guess(self, y: Array, prior: Array) -> Array:
        """A mean near y at which the link exists."""
        return y

    @abstractmethod
    def half_deviance(self, mu: Array, y: Array) -> Array:
        """Half the unit deviance."""

    @abstractmethod
    def log_likelihood(self, link: Link, eta: Array, block: Block, totals: Totals) -> Array:
        """Each row's log-likelihood, prior weight included."""


class Gaussian(Family):
    default_link = "identity"

    def variance(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def log_variance_slopes(self, mu: Array) -> tuple[Array, Array]:
        return np.zeros_like(mu), np.zeros_like(mu)

    def half_deviance(self, mu: Array, y: Array) -> Array:
        return 0.5 * (y - mu) ** 2

    def log_likelihood(self, link: Link, eta: Array, block: Block, totals: Totals) -> Array:
        return -0.5 * (np.log(2 * np.pi * totals.deviance / totals.nobs / block.prior) + 1)


class Gamma(Family):
    default_link = "inverse"
    power = 2.0

    def half_deviance(self, mu: Array, y: Array) -> Array:
        return (y - mu) / mu - np.log(y / mu)

    def log_likelihood(self, link: Link, eta: Array, block: Block, totals: Totals) -> Array:
        shape = np.divide(totals.weight, totals.deviance)
        scaled = shape * block.y / link.mean(eta)
        return block.prior * (shape * np.log(scaled) - scaled - np.log(block.y) - gammaln(shape))


class InverseGaussian(Family):
    default_link = "1/mu^2"
    power = 3.0

    def half_deviance(self, mu: Array, y: Array) -> Array:
        return 0.5 * (y / mu - 1) ** 2 / y

    def log_likelihood(self, link: Link, eta: Array, block: Block, totals: Totals) -> Array:
        dispersion = totals.deviance / totals.weight
        return -0.5 * block.prior * (np.log(2 * np.pi * dispersion) + 1 + 3 * np.log(block.y))


class Poisson(Family):
    has_scale = False
    power = 1.0

    def first_guess(self, y: Array, prior: Array) -> Array:
        return y + 0.1

    def half_deviance(self, mu: Array, y: Array) -> Array:
        return xlogy(y, y) - xlogy(y, mu) - (y - mu)

    def log_likelihood(self, link: Link, eta: Array, block: Block, totals: Totals) -> Array:
        y, mu = np.where(is_whole(block.y), block.y, np.nan), link.mean(eta)
        return block.prior * (xlogy(y, mu) - mu - gammaln(y + 1))


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """V(mu) = mu + mu^2 / theta, with theta fixed and finite."""

    theta: float

    def variance(self, mu: Array) -> Array:
        return super().variance(mu) * (1 + mu / self.theta)

    def log_variance_slopes(self, mu: Array) -> tuple[Array, Array]:
        return 1 / mu + 1 / (mu + self.theta), -1 / mu / mu - 1 / (mu + self.theta) ** 2

    def half_deviance(self, mu: Array, y: Array) -> Array:
        return xlogy(y, y) - xlogy(y, mu) - (y + self.theta) * self.log_ratio(mu, y)

    def log_ratio(self, mu: Array, y: Array) -> Array:
        """``log((y + theta) / (mu + theta))``, accurate whether the ratio is near 0 or near 1."""
        return np.copysign(np.log1p(np.abs(y - mu) / (np.minimum(y, mu) + self.theta)), y - mu)

    def log_likelihood(self, link: Link, eta: Array, block: Block, totals: Totals) -> Array:
        y, mu, theta = block.y, link.mean(eta), self.theta
        ways = -betaln(theta, y + 1) - np.log(theta + y)
        return block.prior * (ways - theta * np.log1p(mu / theta) + xlogy(y, mu / (mu + theta)))


class Binomial(Family):
    links = ("logit", "probit", "cloglog", "cauchit", "log", "identity")
    default_link = "logit"
    has_scale = False

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def first_guess(self, y: Array, prior: Array) -> Array:
        return (prior * y + 0.5) / (prior + 1)

    def half_deviance(self, mu: Array, y: Array) -> Array:
        return -entropy(y) - xlogy(y, mu) - xlog1py(1 - y, -mu)

    def log_likelihood(self, link: Link, eta: Array, block: Block, totals: Totals) -> Array:
        # As in R, the weights are the numbers of trials unless cbind() gave them, and counts are rounded.
        size = block.prior if block.trials is None else block.trials
        trials, successes = np.round(size), np.round(size * block.y)
        ways = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(trials - successes + 1)
        outcomes = zip((successes, trials - successes), link.log_tails(eta), strict=True)
        return (
            block.prior
            / size
            * (ways + sum(np.where(count > 0, count * log, 0.0) for count, log in outcomes))
        )


def is_whole(values: Array) -> Array:
    """Which values are integers, to within rounding."""
    return np.abs(values - np.round(values)) <= 1e-7 * np.maximum(1, np.abs(values))


FAMILIES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "quasibinomial": Binomial,
    "quasipoisson": Poisson,
    "negative_binomial": NegativeBinomial,
    "quasi": Gaussian,
}

# A quasi family is the one that has its variance function.
VARIANCES: dict[str, type[Family]] = {
    "constant": Gaussian,
    "mu(1-mu)": Binomial,
    "mu": Poisson,
    "mu^2": Gamma,
    "mu^3": InverseGaussian,
}


def make_family(name: str, theta: float | None = None, variance: str | None = None) -> Family:
    """The family of that name. A negative binomial with no finite theta is its Poisson limit."""
    if variance is not None:
        return VARIANCES[variance](name)
    if name != "negative_binomial":
        return FAMILIES[name](name)
    return Poisson(name) if theta is None or np.isinf(theta) else NegativeBinomial(name, theta)
