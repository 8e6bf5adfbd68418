"""The lasso's objective at given weights, in coordinates that do not depend on the data's units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import expit, logit, logsumexp

from glmdiag._typing import Array, BoolArray
from glmdiag.numerics.canonical import Terms, logit_terms, poisson_terms, squared_terms


class Family(NamedTuple):
    terms: Callable[[Array, Array], Terms]
    mean: Callable[[Array], Array]
    variance: Polynomial  # in the mean; it is also the mean's derivative in the score


FAMILIES = {
    "gaussian": Family(squared_terms, np.asarray, Polynomial([1])),
    "binomial": Family(logit_terms, expit, Polynomial([0, 1, -1])),
    "poisson": Family(poisson_terms, np.exp, Polynomial([0, 1])),
}


@dataclass(frozen=True, eq=False)
class LassoData:
    """What stays fixed when case weights or lam change."""

    X: Array  # any intercept is its first column
    y: Array
    prior: Array
    offset: Array
    family: str
    has_intercept: bool
    l1_ratio: float
    scale: Array  # the penalty is on ``scale * coef``, and this is 0 for the intercept


class Problem:
    """``sum_i weights_i loss(offset_i + Z_i beta, y_i) + l1 @ |beta| + l2 @ beta^2 / 2``.

    The weights sum to 1, and under them the columns of Z have mean square 1, and mean 0 if there is an intercept.
    A gaussian response is centred too. Each refit has its own coordinates, so a deleted outlier costs no accuracy.
    """

    def __init__(self, data: LassoData, weights: Array, lam: float) -> None:
        self.data, self.total = data, float(weights.sum())
        self.weights: Array = weights / self.total
        self.used: BoolArray = weights > 0
        self.is_quadratic = data.family == "gaussian"
        self.Z, self.centre, self.size = self._standardised()
        self.y, self.offset, self.level = data.y, data.offset, 0.0
        if self.is_quadratic:
            self.y, self.offset = data.y - data.offset, np.zeros(len(weights))
            if data.has_intercept:
                first = self.y[self.weights.argmax()]
                self.level = first + self.weights @ (self.y - first)
                self.y = self.y - self.level
        self.lam = lam
        self.l1, self.l2 = self.penalties(data.scale)

    def _standardised(self) -> tuple[Array, Array, Array]:
        X, centre = self.data.X, np.zeros(self.data.X.shape[1])
        if self.data.has_intercept:
            centre[1:] = X[
                self.weights.argmax(), 1:
            ]  # taken off first, so that a constant column is exactly 0
        Z = X - centre
        if self.data.has_intercept:
            mean = np.r_[0.0, (self.weights @ Z)[1:]]
            Z -= mean
            centre += mean
        size = np.sqrt(np.einsum("i,ij,ij->j", self.weights, Z, Z))
        size[size == 0] = 1.0
        Z /= size
        return Z, centre, size

    def penalties(self, scale: Array) -> tuple[Array, Array]:
        """`l1` and `l2` for a penalty on ``scale * coef``."""
        lam, ratio, factor = self.lam / self.total, self.data.l1_ratio, scale / self.size
        return lam * ratio * factor, lam * (1 - ratio) * factor * factor

    @cached_property
    def free(self) -> BoolArray:
        """The intercept."""
        return self.data.scale == 0

    # Between these coordinates and the data's

    def in_data_units(self, beta: Array) -> Array:
        """For changes of beta, by row; the coefficients themselves are `coef`."""
        coef = beta / self.size
        coef[..., 0] -= coef @ self.centre
        return coef

    def coef(self, beta: Array) -> Array:
        return self.in_data_units(beta) + self.level * self.free

    def carried(self, other: "Problem", beta: Array) -> Array:
        """The same scores as `beta` gives in another problem on these data."""
        slopes = beta / other.size
        level = (other.level - self.level) + (self.centre - other.centre) @ slopes
        return (slopes + level * self.free) * self.size

    def rows(self, X: Array) -> Array:
        """Rows F such that ``F @ beta`` is ``X @ in_data_units(beta)``."""
        return (X - X[:, :1] * self.centre) / self.size

    # The objective

    def start(self) -> Array:
        """No column, and an intercept that is near its best."""
        mean, offset, weights = self.weights @ self.y, self.offset[self.used], self.weights[self.used]
        if self.is_quadratic or not self.data.has_intercept:
            return np.zeros(len(self.size))
        if self.data.family == "binomial":
            return (logit(mean) - weights @ offset) * self.free
        return (np.log(mean) - logsumexp(offset, b=weights)) * self.free

    def linear(self, beta: Array) -> Array:
        held = np.flatnonzero(beta)
        return self.Z @ beta if 4 * len(held) > len(beta) else self.Z[:, held] @ beta[held]

    def terms(self, beta: Array) -> Terms:
        """Each case's weighted loss, with its derivatives in the score."""
        scores = np.where(self.used, self.offset + self.linear(beta), 0.0)
        return Terms(*(self.weights * each for each in FAMILIES[self.data.family].terms(scores, self.y)))

    def objective(self, beta: Array) -> float:
        return float(self.terms(beta).value.sum() + self.l1 @ np.abs(beta) + self.l2 @ beta**2 / 2)

    def correlations(self, beta: Array, terms: Terms) -> Array:
        """Minus the gradient of the smooth part. At the optimum it is ``l1 sign(beta)``, or within ``l1``."""
        return -(terms.slope @ self.Z) - self.l2 * beta

    def rounding(self, beta: Array, terms: Terms) -> Array:
        """By column, a bound on the rounding error of its correlation."""
        sizes = np.abs(self.Z)
        reach = sizes @ np.abs(beta) + np.abs(self.offset) + (not self.is_quadratic)
        return 4e-15 * ((np.abs(terms.slope) + terms.curvature * reach) @ sizes)

    def violation(self, beta: Array) -> float:
        """The largest violation of a column's condition, beyond rounding, over its penalty plus its largest term."""
        terms = self.terms(beta)
        beyond = violations(beta, self.correlations(beta, terms), self.l1) - self.rounding(beta, terms)
        sizes = np.where(self.free, self.l1.max(), self.l1) + np.abs(terms.slope[:, None] * self.Z).max(
            axis=0
        )
        return float((np.maximum(beyond, 0.0) / sizes).max())


def violations(beta: Array, correlations: Array, l1: Array) -> Array:
    """By column, how far the optimality conditions are from holding."""
    return np.where(
        beta == 0, np.maximum(np.abs(correlations) - l1, 0.0), np.abs(correlations - l1 * np.sign(beta))
    )
