"""What every sandwich covariance shares: sums by cluster, two-way clusters, and small-sample corrections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from glmdiag._checks import one_of
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.errors import DataError, GlmdiagError

KINDS = ("model", "HC0", "HC1", "HC2", "HC3", "jackknife")
CONVENTIONS = ("sandwich", "fixest")
SIGNS = (1.0, 1.0, -1.0)  # of the `clusterings` in a two-way covariance
LEVERAGE_ONE = 1e-9  # 1 - h below this counts as 0
_UNRELATED = 1e-8  # a correlation, between an estimate and a fitted value, that is only rounding
REPAIRED = (
    "The two-way covariance has negative eigenvalues. They are set to 0, as in fixest, which raises the standard "
    "errors by amounts that depend on the columns' units. Cluster one way to avoid this."
)
SHRUNK = (
    "The penalty shrinks the estimates, and their standard errors leave out that bias. So p-values and intervals "
    "concern the shrunken values, and do not have their stated level for the true coefficients."
)


def checked_kind(cov: Any, by_cluster: str | None, kinds: Sequence[str] = KINDS) -> str:
    """The caller's `cov`. `by_cluster` is its default with clusters, and None without any."""
    kind = (by_cluster or "model") if cov is None else one_of("cov", cov, kinds)
    if by_cluster and kind == "model":
        raise GlmdiagError("cov='model' ignores clusters. Leave out cluster=, or use cov='HC0' or 'HC1'.")
    return kind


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


def count_clusters(cluster: IntArray) -> list[int]:
    """How many each of the `clusterings` has."""
    return [len(np.unique(keys)) for keys in clusterings(cluster)]


def require_clusters(counts: Sequence[int]) -> None:
    """`counts` is by clustering, and empty without any."""
    if counts and min(counts) < 2:
        which = "" if len(counts) == 1 else f"The {'first' if counts[0] < 2 else 'second'} column of "
        raise DataError(
            f"{which}cluster= puts every case in the same cluster. Clustered errors need two or more."
        )


def ways_of(cluster: IntArray | None) -> int:
    return 0 if cluster is None else cluster.ndim


def kind_in_words(kind: str, ways: int) -> str:
    """A `Wald.kind`."""
    return kind + ("", ", clustered", ", two-way clustered")[ways]


@dataclass(frozen=True)
class SmallSample:
    """The corrections of R's sandwich with ``coeftest``, or of fixest's default ``ssc()``."""

    convention: str
    kind: str
    nobs: float
    parameters: float  # all of them, with any absorbed effects
    clusters: Sequence[int] = ()  # how many each of the `clusterings` has
    nested: float = 0.0  # the parameters of effects that are nested in a cluster
    least_squares: bool = True  # otherwise fixest corrects the model's own covariance too

    @property
    def counts_degrees(self) -> bool:
        """Whether the `multipliers` hold ``(n - 1) / (n - K)`` or, for HC1 without clusters, ``n / (n - K)``."""
        return self.kind == "HC1" or (
            self.kind == "model" and self.convention == "fixest" and not self.least_squares
        )

    @property
    def _degrees(self) -> tuple[float, float]:
        """The two sides of that ratio."""
        df = self.nobs - self.parameters + (self.nested if self.convention == "fixest" else 0.0)
        return self.nobs - bool(self.clusters or self.kind == "model"), df if df > 0 else np.nan

    @property
    def log_slopes(self) -> tuple[float, float]:
        """The derivatives of a multiplier's logarithm: in n with ``n - K`` held fixed, and in ``n - K``."""
        count, df = self._degrees
        return (1 / count, -1 / df) if self.counts_degrees else (0.0, 0.0)

    @property
    def multipliers(self) -> list[float]:
        """For each term of the meat, with its sign. NaN where there are too few cases or clusters."""
        fixest, (count, df) = self.convention == "fixest", self._degrees
        common = count / df if self.counts_degrees else 1.0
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


def variance_of(covariance: Array, contrast: Array) -> float:
    """``c' V c``, whatever V holds for the coefficients that c leaves out."""
    used = np.flatnonzero(contrast)
    return float(contrast[used] @ covariance[np.ix_(used, used)] @ contrast[used])


def rests_on(reach: Array, unscaled: Array | float) -> BoolArray:
    """Whether estimates depend on rows of leverage 1, whose residuals say nothing of their variance.

    `reach` holds ``x' A^-1 c`` for each such row, and `unscaled` is ``c' A^-1 c``.
    """
    return np.asarray((np.square(reach) > _UNRELATED**2 * unscaled).any(axis=0))


def is_indefinite(covariance: Array) -> bool:
    """Whether some combination has a negative variance, beyond rounding and whatever the columns' units."""
    _, block = _known(covariance)
    sizes = np.sqrt(np.abs(block.diagonal()))
    return bool(np.linalg.eigvalsh(block / sizes / sizes[:, None]).min(initial=0.0) < -1e-9)


def positive_part(covariance: Array) -> Array:
    """A two-way covariance with any negative eigenvalue set to 0, as fixest has it. Tell the user `REPAIRED`."""
    if not is_indefinite(covariance):
        return covariance
    known, block = _known(covariance)
    values, vectors = np.linalg.eigh(block)
    repaired = covariance.copy()
    repaired[np.ix_(known, known)] -= (vectors * np.minimum(values, 0)) @ vectors.T
    return repaired


def positive_part_slopes(covariance: Array, contrast: Array) -> list[tuple[float, Array]]:
    """Rates r and contrasts g such that ``c' positive_part(V) c`` moves as ``sum r g' V g`` does."""
    known, block = _known(covariance)
    values, vectors = np.linalg.eigh(block)
    along, kept, gaps = contrast[known] @ vectors, np.maximum(values, 0), values - values[:, None]
    # The divided differences of max(., 0): Daleckii and Krein's formula.
    slopes = np.where(gaps == 0, values > 0, (kept - kept[:, None]) / np.where(gaps == 0, 1.0, gaps))
    rates, mixtures = np.linalg.eigh(slopes * along * along[:, None])
    contrasts = np.zeros((len(known), len(contrast)))
    contrasts[:, known] = (vectors @ mixtures).T
    matter = np.abs(rates) > 1e-15 * np.abs(rates).max()
    return list(zip(rates[matter].tolist(), contrasts[matter], strict=True))


def _known(covariance: Array) -> tuple[IntArray, Array]:
    """The coefficients whose variance is neither missing nor 0, and their block."""
    known = np.flatnonzero(np.abs(covariance.diagonal()) > 0)
    return known, covariance[np.ix_(known, known)]
