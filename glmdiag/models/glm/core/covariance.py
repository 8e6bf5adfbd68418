"""Covariance of the coefficients: model-based, HC0 to HC3, and clustered one way or two.

Each is ``multiplier * A^-1 M A^-1`` for its own "meat" M. Case weights count as frequencies.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from glmdiag._typing import Array, IntArray, Matrix
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.leverage import corrected_sums
from glmdiag.models.glm.core.losses import Loss
from glmdiag.numerics.rows import Block, dense, gram
from glmdiag.numerics.sandwich import LEVERAGE_ONE, ClusterSums, SmallSample, clusterings, rests_on, sum_by


@dataclass(frozen=True)
class ErrorSpec:
    """Which covariance was asked for."""

    kind: str
    ways: int  # of clustering: 0, 1 or 2
    ssc: str | None
    other_kind: str  # what the same call gives under the other convention

    @property
    def convention(self) -> str:
        return self.ssc or "sandwich"

    def otherwise(self) -> "ErrorSpec":
        other = "sandwich" if self.ssc == "fixest" else "fixest"
        return ErrorSpec(self.other_kind, self.ways, other, self.kind)

    def differentiable(self) -> "ErrorSpec":
        """A kind that has derivatives, and moves much as this one does."""
        return replace(self, kind="HC1", ssc=None)


class Spread(NamedTuple):
    """A sum over rows or clusters, with the rows of leverage 1 that HC2 and HC3 must leave out of it."""

    total: Array
    alone: Array  # root-weighted, in working coordinates

    def plus(self, other: "Spread") -> "Spread":
        return Spread(self.total + other.total, np.vstack([self.alone, other.alone]))


@dataclass(frozen=True)
class Meat:
    """Each row's part in M. It holds no data, so it travels cheaply to wherever the rows are."""

    loss: Loss
    beta: Array
    kind: str
    leverage: Callable[[Matrix], Array] | None  # for HC2 and HC3

    @property
    def exponent(self) -> int:
        """The power of ``1 / (1 - h)`` that inflates a squared residual."""
        return {"HC2": 1, "HC3": 2}.get(self.kind, 0)

    def inflation(self, block: Block, eta: Array) -> Array:
        """``1 / (1 - h)``, with h the leverage of one copy of the row; 0 where that is 1."""
        if self.leverage is None:
            return np.ones(len(block))
        slack = 1 - block.prior * self.loss.information(eta) * self.leverage(block.X)
        return np.where(slack > LEVERAGE_ONE, 1 / slack, 0.0)

    def weights(self, block: Block) -> Array:
        eta = block.scores(self.beta)
        return self._weights(block, eta, self.inflation(block, eta))

    def _weights(self, block: Block, eta: Array, inflation: Array) -> Array:
        if self.kind == "model":
            return block.weighted(self.loss.information(eta))
        return block.weighted(block.prior * self.loss.slope(eta, block.y) ** 2 * inflation**self.exponent)

    def scores(self, block: Block) -> Array:
        return block.weighted(self.loss.slope(block.scores(self.beta), block.y))

    def independent(self, along: Array | None, block: Block) -> Spread:
        eta = block.scores(self.beta)
        inflation = self.inflation(block, eta)
        alone = np.flatnonzero((inflation == 0) & (block.weight > 0))
        root = np.sqrt(block.prior[alone] * self.loss.information(eta[alone]))
        total = gram(_project(block.X, along), self._weights(block, eta, inflation))
        return Spread(total, root[:, None] * dense(block.X[alone]))

    def clustered(self, along: Array | None, block: Block) -> list[ClusterSums]:
        rows, scores = _project(block.X, along), self.scores(block)
        return [sum_by(keys, rows, scores) for keys in keys_of(block)]


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of beta, the coefficients in working coordinates."""

    fit: Inference
    spec: ErrorSpec

    @cached_property
    def meat(self) -> Meat:
        leverage = self.fit.expected.leverage if self.spec.kind in ("HC2", "HC3") else None
        return Meat(self.fit.loss, self.fit.beta, self.spec.kind, leverage)

    @cached_property
    def cluster_counts(self) -> list[int]:
        """For each of the `clusterings`."""
        if not self.spec.ways:
            return []
        return list(map(len, self.fit.problem.rows.reduce(_active_clusters, _merge_keys, split=False)))

    @property
    def is_inverse_information(self) -> bool:
        """Whether M is A, so that the sandwich collapses."""
        return self.spec.kind == "model" and not self.fit.penalised

    @property
    def corrects_whole_clusters(self) -> bool:
        return bool(self.spec.ways) and self.spec.kind in ("HC2", "HC3")

    @cached_property
    def corrections(self) -> SmallSample:
        """A penalised rank can take long to find, so it is left at 0 where the multipliers do not need it."""
        fit, spec = self.fit, self.spec
        plain = SmallSample(
            spec.convention, spec.kind, fit.nobs, 0.0, self.cluster_counts, least_squares=fit.loss.quadratic
        )
        return replace(plain, parameters=fit.rank) if plain.counts_degrees else plain

    @property
    def df(self) -> float:
        fit = self.fit
        return (
            np.inf if fit.loss.family.fixed_dispersion else replace(self.corrections, parameters=fit.rank).df
        )

    @cached_property
    def multipliers(self) -> Array:
        """For each term of the meat."""
        fit, multipliers = self.fit, np.array(self.corrections.multipliers)
        if self.spec.kind == "model":
            return fit.dispersion * multipliers
        return multipliers if fit.penalised or fit.df_resid > 0 else np.nan * multipliers

    def matrix(self) -> Spread:
        inverse = self.fit.expected.inverse
        if self.is_inverse_information:
            return Spread(self.multipliers[0] * inverse, inverse[:0])
        if not self.fit.rows.is_sparse:
            return self._spread(inverse)  # of Gram matrices, whose diagonals cannot round below 0
        meat, alone = self._spread(None)
        return Spread(inverse @ meat @ inverse, alone)

    def variance(self, contrast: Array) -> float:
        """The variance of ``contrast @ beta``, from one solve; NaN where it is only rounding, or has no estimate."""
        along = self.fit.expected.solve(contrast)
        unscaled = contrast @ along
        if self.is_inverse_information:
            return self.unless_rounding(self.multipliers[0] * unscaled, unscaled)
        total, alone = self._spread(along[:, None])
        return np.nan if rests_on(alone @ along, unscaled) else self.unless_rounding(total[0, 0], unscaled)

    def unless_rounding(self, variance: float, unscaled: Any) -> float:
        return np.nan if self.vanishes(variance, unscaled) or self.fit.fits_perfectly else float(variance)

    def vanishes(self, variance: Any, unscaled: Any) -> Any:
        """Whether a sandwich is only rounding beside ``c' A^-1 c``, as for a dummy that is its own cluster."""
        if self.spec.kind == "model":
            return False
        typical = unscaled * self.fit.totals.pearson / self.fit.nobs
        # Two-way terms are subtracted, so they round more coarsely, and can be truly negative.
        return np.abs(variance) < 1e-13 * typical if self.spec.ways == 2 else variance < 1e-20 * typical

    def cluster_sums(self, along: Array | None) -> list[ClusterSums]:
        """For each of the `clusterings`, each cluster's total score, projected on the columns of `along`."""
        return self.fit.rows.reduce(partial(self.meat.clustered, along), _merge_sums, split=False)

    def _spread(self, along: Array | None) -> Spread:
        """``multiplier * along' M along``."""
        rows, information = self.fit.rows, self.fit.expected
        if not self.spec.ways:
            total, alone = rows.reduce(partial(self.meat.independent, along), Spread.plus)
            return Spread(self.multipliers[0] * total, alone)
        if self.corrects_whole_clusters:
            assert isinstance(rows, Block)
            scores, power = rows.reduce(self.meat.scores, split=False), self.meat.exponent / 2
            terms = [corrected_sums(rows, scores, information, keys, power) for keys in keys_of(rows)]
            sums, alone = (
                [_project(each.sums, along) for each in terms],
                np.vstack([each.alone for each in terms]),
            )
        else:
            sums, alone = [each.sums for each in self.cluster_sums(along)], np.zeros((0, rows.width))
        squares = [
            multiplier * dense(each.T @ each) for multiplier, each in zip(self.multipliers, sums, strict=True)
        ]
        return Spread(np.sum(squares, axis=0), alone)


def keys_of(block: Block) -> list[IntArray]:
    assert block.cluster is not None
    return clusterings(block.cluster)


def _project(X: Matrix, along: Array | None) -> Matrix:
    return X if along is None else X @ along


def _active_clusters(block: Block) -> list[IntArray]:
    return [np.unique(keys[block.weight > 0]) for keys in keys_of(block)]


def _merge_keys(first: list[IntArray], second: list[IntArray]) -> list[IntArray]:
    return list(map(np.union1d, first, second))


def _merge_sums(first: list[ClusterSums], second: list[ClusterSums]) -> list[ClusterSums]:
    merged = []
    for one, other in zip(first, second, strict=True):
        keys = np.concatenate([one.keys, other.keys])
        merged.append(sum_by(keys, np.vstack([dense(one.sums), dense(other.sums)]), np.ones(len(keys))))
    return merged
