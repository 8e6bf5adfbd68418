"""What every sandwich covariance shares: sums by cluster, two-way clusters, and small-sample corrections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, IntArray, Matrix

KINDS = ("model", "HC0", "HC1", "HC2", "HC3", "jackknife")
CONVENTIONS = ("sandwich", "fixest")
SIGNS = (1.0, 1.0, -1.0)  # of the `clusterings` in a two-way covariance


class ClusterSums(NamedTuple):
    keys: IntArray  # sorted
    sums: Matrix


def sum_by(keys: IntArray, rows: Matrix, weights: Array) -> ClusterSums:
    """The weighted sum of `rows` for each key."""
    distinct, codes = np.unique(keys, return_inverse=True)
    return ClusterSums(distinct, adder(codes, len(distinct), weights) @ rows)


def adder(codes: IntArray, count: int, weights: Array) -> Matrix:
    """The matrix that gives weighted sums by code."""
    return sparse.csc_array((weights, codes, np.arange(len(codes) + 1)), shape=(count, len(codes)))


def clusterings(cluster: IntArray) -> list[IntArray]:
    """One key per row for each term of the covariance: the clusters, or both ways and then their cells."""
    if cluster.ndim == 1:
        return [cluster]
    first, second = cluster.astype(np.int64).T
    return [first, second, first << 32 | second]


@dataclass(frozen=True)
class SmallSample:
    """The corrections of R's sandwich with ``coeftest``, or of fixest's default ``ssc()``."""

    convention: str
    kind: str
    nobs: float
    parameters: float  # all of them, with any absorbed effects
    clusters: Sequence[int] = ()  # how many each of the `clusterings` has
    nested: float = 0.0  # the parameters of effects that are nested in a cluster

    @property
    def multipliers(self) -> list[float]:
        """For each term of the meat, with its sign. NaN where there are too few cases or clusters."""
        fixest = self.convention == "fixest"
        df = self.nobs - self.parameters + (self.nested if fixest else 0.0)
        by_degrees = (self.nobs - bool(self.clusters)) / df if df > 0 else np.nan
        common = by_degrees if self.kind == "HC1" else 1.0
        if not self.clusters:
            return [common]
        counts = [min(self.clusters)] * len(self.clusters) if fixest else self.clusters
        # Bell and McCaffrey's residuals stand in for the usual G / (G - 1).
        by_count = [np.nan if G < 2 else 1.0 if self.kind in ("HC2", "HC3") else G / (G - 1) for G in counts]
        return [sign * common * each for sign, each in zip(SIGNS, by_count, strict=False)]

    @property
    def df(self) -> float:
        """Of t, where the dispersion is estimated."""
        by_clusters = self.clusters and (self.convention == "fixest" or self.kind == "jackknife")
        return min(self.clusters) - 1 if by_clusters else self.nobs - self.parameters


def positive_part(covariance: Array) -> Array:
    """A two-way covariance with any negative eigenvalue set to 0, as fixest has it."""
    if not np.isfinite(covariance).all():
        return covariance
    values, vectors = np.linalg.eigh(covariance)
    return covariance if values.min(initial=0.0) >= 0 else (vectors * np.maximum(values, 0)) @ vectors.T
