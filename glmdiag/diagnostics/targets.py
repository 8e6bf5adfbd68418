"""Targets: one number that depends on a fit, with its partial derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np

from glmdiag._typing import Array, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import derivatives
from glmdiag.numerics.coordinates import Cholesky
from glmdiag.protocol import CaseLoss, Differentiable, Model
from glmdiag.solvers.operator import Solver


class Target(Protocol):
    @property
    def name(self) -> str:
        """How a summary refers to it."""

    def value(self, model: Any) -> float:
        """The target at a fit, which may be a refit."""

    def partials(self, model: Any) -> tuple[Array, Array | float]:
        """Its gradient in `coef`, and its derivative in the case weights with `coef` held fixed."""


def total_derivatives(model: Differentiable, target: Target, solver: Solver | None = None) -> Array:
    """(n,) ``dh/dc_i``, from one solve."""
    gradient, direct = target.partials(model)
    if isinstance(target, HeldOutLoss):
        direct = direct + target.from_kinks(cast(Model, model))
    return model.case_derivatives(gradient, solver) + direct


@dataclass(frozen=True, eq=False)
class Linear:
    """``contrast @ coef + constant``: a coefficient, a combination, or a mean prediction."""

    name: str
    contrast: Array
    constant: float = 0.0

    def value(self, model: Differentiable) -> float:
        return float(self.contrast @ model.coef + self.constant)

    def partials(self, model: Differentiable) -> tuple[Array, float]:
        return self.contrast, 0.0


@dataclass(frozen=True, eq=False)
class Smooth:
    """Any function of the coefficients."""

    name: str
    function: Callable[[Array], float]
    gradient: Callable[[Array], Array]

    def value(self, model: Differentiable) -> float:
        return self.function(model.coef)

    def partials(self, model: Differentiable) -> tuple[Array, float]:
        return self.gradient(model.coef), 0.0


@dataclass(frozen=True, eq=False)
class TStatistic:
    """``contrast @ coef`` over its standard error, which moves with the case weights too."""

    name: str
    contrast: Array

    def value(self, model: Any) -> float:
        variance = model.wald.variance(self.contrast)
        return float(self.contrast @ model.coef / np.sqrt(variance)) if variance > 0 else np.nan

    def rates(self, model: Any) -> tuple[float, float]:
        """Its derivatives in the estimate and in the variance."""
        variance = model.wald.variance(self.contrast)
        error = np.sqrt(variance) if variance > 0 else np.nan
        return 1 / error, -(self.contrast @ model.coef) / (2 * error**3)

    def through_variance(self, model: Any) -> tuple[float, Array]:
        """Its derivative in the variance of one contrast, and that contrast."""
        return self.rates(model)[1], self.contrast

    def partials(self, model: Any) -> tuple[Array, Array]:
        per_estimate, per_variance = self.rates(model)
        by_coef, by_weight = model.wald.variance_derivatives(self.contrast)
        return per_estimate * self.contrast + per_variance * by_coef, per_variance * by_weight


@dataclass(frozen=True, eq=False)
class HeldOutLoss:
    """The unweighted mean loss on other rows."""

    name: str
    loss: CaseLoss
    features: Matrix
    offset: Array | float
    y: Array
    pairs: tuple[int, ...] = ()  # the length of the axis for them, if the scores have one

    def _scores(self, model: Model) -> Array:
        return (self.features @ model.coef + self.offset).reshape(len(self.y), *self.pairs)

    def value(self, model: Model) -> float:
        return float(np.mean(self.loss.value(self._scores(model), self.y)))

    def values_after(self, model: Model, changes: Array) -> Array:
        """The loss after each row of `changes` to the coefficients, of which a kernel model moves few."""
        moved, scores = np.flatnonzero(changes.any(axis=0)), self._scores(model)
        features, parts = self.features[:, moved], 1 + len(changes) * scores.size // 2**20
        shifts = ((features @ part.T).T for part in np.array_split(changes[:, moved], parts))
        return np.concatenate(
            [
                self.loss.value(scores + each.reshape(-1, *scores.shape), self.y).mean(axis=1)
                for each in shifts
            ]
        )

    def partials(self, model: Model) -> tuple[Array, float]:
        return self.loss.slope(self._scores(model), self.y).ravel() @ self.features / len(self.y), 0.0

    def from_kinks(self, model: Model) -> Array | float:
        """What `partials` misses for rows on a kink of the loss, where the slope depends on which way they move."""
        scores = self._scores(model)
        rising, falling, plain = (
            self.loss.slope(scores, self.y, heading).ravel()
            for heading in (np.ones(scores.shape), -np.ones(scores.shape), None)
        )
        kinked = np.flatnonzero(rising > falling)
        if not len(kinked):
            return 0.0
        rates = derivatives(model, Work()) @ self.features[kinked].T
        # The derivative is from below, so a score moves against its rate.
        slopes = np.where(rates < 0, rising[kinked], falling[kinked]) - plain[kinked]
        return (slopes * rates).sum(axis=1) / len(self.y)


@dataclass(frozen=True, eq=False)
class WaldStatistic:
    """``d'(R V R')^-1 d`` with ``d = R coef - null``; over the number of rows of R where it is an F statistic."""

    name: str
    rows: Array
    null: Array | float = 0.0
    as_f: bool = True

    def value(self, model: Any) -> float:
        distances, weights = self._weights(model)
        return float(distances @ weights)

    def partials(self, model: Any) -> tuple[Array, Array]:
        rate, contrast = self.through_variance(model)
        by_coef, by_weight = model.wald.variance_derivatives(contrast)
        return 2 * contrast + rate * by_coef, rate * by_weight

    def through_variance(self, model: Any) -> tuple[float, Array]:
        """See `TStatistic.through_variance`."""
        return -self._divisor, self._weights(model)[1] @ self.rows

    @property
    def _divisor(self) -> int:
        return len(self.rows) if self.as_f else 1

    def _weights(self, model: Any) -> tuple[Array, Array]:
        """NaN where the covariance is singular, as it is with no more clusters than rows."""
        used = np.flatnonzero(self.rows.any(axis=0))
        rows, distances = self.rows[:, used], self.rows @ model.coef - self.null
        covariance = rows @ model.wald.covariance[np.ix_(used, used)] @ rows.T
        factor = Cholesky.of(covariance) if len(rows) else None
        if factor is None or factor.condition > 1e12:
            return np.full(len(rows) or 1, np.nan), np.full(len(rows) or 1, np.nan)
        return distances, factor.solve(distances) / self._divisor


@dataclass(frozen=True, eq=False)
class FirstStageF:
    """The Wald F of the excluded instruments, in the first stage of one endogenous column."""

    name: str
    column: int

    def value(self, model: Any) -> float:
        first, rows = model.first_stage(self.column)
        return WaldStatistic(self.name, rows).value(first)

    def partials(self, model: Any) -> tuple[Array, Array]:
        first, rows = model.first_stage(self.column)
        return np.zeros(len(model.coef)), total_derivatives(first, WaldStatistic(self.name, rows))
