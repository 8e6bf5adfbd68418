"""Covariance of the coefficients: model-based, HC0 to HC3, and clustered, as R's sandwich package.

Each is ``multiplier * A^-1 M A^-1`` for its own "meat" M. Case weights count as frequencies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, IntArray, Matrix
from glmdiag.errors import warn
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.losses import Loss
from glmdiag.numerics.rows import Block, dense, gram

KINDS = ("model", "HC0", "HC1", "HC2", "HC3")
_LEVERAGE_ONE = 1e-9


class ClusterSums(NamedTuple):
    keys: IntArray  # sorted
    sums: Matrix


def sum_by(keys: IntArray, rows: Matrix, weights: Array) -> ClusterSums:
    """The weighted sum of `rows` for each key."""
    distinct, codes = np.unique(keys, return_inverse=True)
    adder = sparse.csr_array((weights, (codes, np.arange(len(codes)))), shape=(len(distinct), len(codes)))
    return ClusterSums(distinct, adder @ rows)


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
        """``1 / (1 - h)``, with h the leverage of one copy of the row."""
        if self.leverage is None:
            return np.ones(len(block))
        slack = 1 - block.prior * self.loss.information(eta) * self.leverage(block.X)
        return np.where(slack > _LEVERAGE_ONE, 1 / slack, np.nan)

    def weights(self, block: Block) -> Array:
        eta = block.scores(self.beta)
        if self.kind == "model":
            return block.weighted(self.loss.information(eta))
        squared_score = block.prior * self.loss.slope(eta, block.y) ** 2
        return block.weighted(squared_score * self.inflation(block, eta) ** self.exponent)

    def independent(self, along: Array | None, block: Block) -> Array:
        return gram(_project(block.X, along), self.weights(block))

    def clustered(self, along: Array | None, block: Block) -> ClusterSums:
        assert block.cluster is not None
        scores = block.weighted(self.loss.slope(block.scores(self.beta), block.y))
        return sum_by(block.cluster, _project(block.X, along), scores)


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of beta, the coefficients in working coordinates."""

    fit: Inference
    kind: str = "model"
    clustered: bool = False

    @cached_property
    def meat(self) -> Meat:
        leverage = self.fit.expected.leverage if self.kind in ("HC2", "HC3") else None
        return Meat(self.fit.loss, self.fit.beta, self.kind, leverage)

    @cached_property
    def n_clusters(self) -> int:
        return len(self.fit.problem.rows.reduce(_active_clusters, np.union1d, split=False))

    @property
    def is_inverse_information(self) -> bool:
        """Whether M is A, so that the sandwich collapses."""
        return self.kind == "model" and not self.fit.penalised

    @property
    def corrects_whole_clusters(self) -> bool:
        return self.clustered and self.kind in ("HC2", "HC3")

    @cached_property
    def multiplier(self) -> float:
        fit = self.fit
        if self.kind == "model":
            return fit.dispersion
        counts_degrees = self.kind == "HC1" or not fit.penalised
        if (self.clustered and self.n_clusters < 2) or (counts_degrees and not fit.df_resid > 0):
            return np.nan
        if self.corrects_whole_clusters:
            return 1.0  # the jackknife's (G - 1) / G cancels the usual G / (G - 1)
        degrees = (fit.nobs - self.clustered) / fit.df_resid if self.kind == "HC1" else 1.0
        return degrees * (self.n_clusters / (self.n_clusters - 1) if self.clustered else 1.0)

    @cached_property
    def matrix(self) -> Array:
        inverse = self.fit.expected.inverse
        if self.is_inverse_information:
            return self.multiplier * inverse
        if self.fit.rows.is_sparse:
            result = self.multiplier * inverse @ self._meat(None) @ inverse
        else:
            result = self.multiplier * self._meat(
                inverse
            )  # a Gram matrix, so its diagonal cannot round below 0
        if self.meat.exponent and np.isnan(result).any():
            warn(
                f"cov={self.kind!r} does not exist here, because a {'cluster' if self.clustered else 'case'} has "
                "leverage 1, such as the only one in its level. Standard errors are NaN; use cov='HC1'."
            )
        return result

    def variance(self, contrast: Array) -> float:
        """The variance of ``contrast @ beta``, from one solve; NaN where it is only rounding."""
        fit, along = self.fit, self.fit.expected.solve(contrast)
        spread = contrast @ along if self.is_inverse_information else self._meat(along[:, None])[0, 0]
        variance = float(self.multiplier * spread)
        return np.nan if self.vanishes(variance, contrast @ along) or fit.fits_perfectly else variance

    def vanishes(self, variance: Any, unscaled: Any) -> Any:
        """Whether a sandwich is only rounding beside ``c' A^-1 c``, as for a dummy that is its own cluster."""
        return self.kind != "model" and variance < 1e-20 * unscaled * self.fit.totals.pearson / self.fit.nobs

    def cluster_sums(self, along: Array | None) -> ClusterSums:
        """Each cluster's total score, projected on the columns of `along`."""
        return self.fit.rows.reduce(partial(self.meat.clustered, along), _merge_sums, split=False)

    def _meat(self, along: Array | None) -> Array:
        """``along' M along``."""
        if not self.clustered:
            return self.fit.rows.reduce(partial(self.meat.independent, along))
        sums = self._corrected_sums(along) if self.corrects_whole_clusters else self.cluster_sums(along).sums
        return dense(sums.T @ sums)

    def _corrected_sums(self, along: Array | None) -> Array:
        """Bell and McCaffrey's cluster scores: residuals times a power of ``I - H_gg``, for least squares."""
        rows, information = self.fit.rows, self.fit.expected
        assert isinstance(rows, Block) and rows.cluster is not None
        order = np.argsort(rows.cluster, kind="stable")
        sums = []
        for members in np.split(order, np.flatnonzero(np.diff(rows.cluster[order])) + 1):
            part = rows[members]
            root = np.sqrt(part.weight)
            left, singular, right = np.linalg.svd(
                root[:, None] * (part.X @ information.whitening), full_matrices=False
            )
            slack = np.where(1 - singular**2 > _LEVERAGE_ONE, 1 - singular**2, np.nan)
            residuals = root * (part.scores(self.fit.beta) - part.y)
            sums.append((residuals @ left) * singular / slack ** (self.meat.exponent / 2) @ right)
        return _project(np.array(sums) @ information.factor.lower.T, along)


def _project(X: Matrix, along: Array | None) -> Matrix:
    return X if along is None else X @ along


def _active_clusters(block: Block) -> IntArray:
    assert block.cluster is not None
    return np.unique(block.cluster[block.weight > 0])


def _merge_sums(first: ClusterSums, second: ClusterSums) -> ClusterSums:
    keys = np.concatenate([first.keys, second.keys])
    return sum_by(keys, np.vstack([dense(first.sums), dense(second.sums)]), np.ones(len(keys)))
