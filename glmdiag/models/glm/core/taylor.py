"""Shortcuts for the chord method, from a `Series`.

Its first two powers are ``T3[d, d] + T4[d, d, d]``, for tensors that are summed once, and so cost nothing per row. A
fit for which the later powers may matter goes on by passes over the rows.
"""

from dataclasses import dataclass

import numpy as np

from glmdiag._memory import memory_limit
from glmdiag._typing import Array
from glmdiag._work import pieces_of
from glmdiag.models.glm.core.expansion import Expansion
from glmdiag.models.glm.core.series import TERMS, Series, SeriesRoute
from glmdiag.numerics import tensors
from glmdiag.numerics.chord import TOLERANCE, Route
from glmdiag.numerics.removal import Removal
from glmdiag.numerics.rows import keep_temporaries, norms

_FEWEST_ROWS, _FEWEST_FITS, _MOST_COLUMNS = 256, 64, 400
_ELEMENTWISE_FLOPS = 80  # what a pass spends on a polynomial, in matrix-product flops
_MOST_NUMBERS = 1 << 24
_TILE_ROWS = 1024


def shortcuts(expansion: Expansion, lengths: Array, fits: int) -> list[Route]:
    """The routes that cost less than they save for so many fits, cheapest first."""
    n, p = expansion.block.X.shape
    worthwhile = n >= _FEWEST_ROWS and fits >= max(_FEWEST_FITS, p) and p <= _MOST_COLUMNS
    if not worthwhile or 16 * n * p > memory_limit() or (series := Series.of(expansion, lengths)) is None:
        return []
    keep_temporaries()
    size, one_pass = tensors.pair_count(p), fits * n * (4 * p + _ELEMENTWISE_FLOPS)
    has_cubic = size * p <= _MOST_NUMBERS and (n + fits) * size * (2 * p + 20) < one_pass
    has_quartic = has_cubic and size**2 <= _MOST_NUMBERS and (n + fits) * size**2 < one_pass

    def first_sums(rows: slice) -> Array:
        z = series.z[:, rows]
        cubes = z[: p * has_cubic] * series.coefficients[0, rows]
        return np.vstack([series.majorants(rows), cubes]) @ tensors.pairs(z).T

    first = tensors.summed(first_sums, n, p)
    bounds = np.linalg.eigvalsh(first[: TERMS + 1, tensors.places(p)])[:, -1]
    if not has_cubic:
        return [ByPasses(series, bounds)]
    quartic = tensors.fourth_moments(series.z, series.coefficients[1]) if has_quartic else first[:0]
    contraction = tensors.Contraction.of(first[TERMS + 1 :], quartic, np.float32)
    return [ByTensors(series, bounds, contraction), ByPasses(series, bounds)]


@dataclass(frozen=True, eq=False)
class ByTensors(SeriesRoute):
    contraction: tensors.Contraction
    batch_size = 1 << 20

    def first_guess(self, removal: Removal, d: Array) -> Array:
        """After a step by T3 alone, which costs little."""
        series = self.series
        remainder = self.contraction(series.scale * d, 1) / series.scale - series.own(removal, d, 1)
        return np.where(
            (series.scale * norms(d) <= series.radius)[:, None], removal.solve(removal.pull - remainder), d
        )

    def remainder_after(self, removal: Removal, d: Array) -> tuple[Array, Array]:
        terms = self.contraction.terms
        return self.completed(self.contraction(self.series.scale * d, terms), terms, removal, d, norms(d))


@dataclass(frozen=True, eq=False)
class ByPasses(SeriesRoute):
    @property
    def batch_size(self) -> int:
        """With many columns the products matter more than the cache, and want larger tiles."""
        return 128 if len(self.series.z) < 50 else 256

    def remainder_after(self, removal: Removal, d: Array) -> tuple[Array, Array]:
        series, size, sums = self.series, norms(d), np.zeros(d.shape)
        within = np.flatnonzero(series.scale * size <= series.radius)
        largest = series.scale * size[within].max(initial=0.0)
        terms = next(
            (each for each in range(1, TERMS) if self.left_out(largest, each) < TOLERANCE / 8), TERMS
        )
        moves, height = (
            (series.scale * d[within]).astype(np.float32),
            self.batch_size * _TILE_ROWS // max(len(within), 8),
        )
        for rows in pieces_of(series.z.shape[1] * bool(len(within)), height):
            z, coefficients = series.z[:, rows], series.coefficients[:, rows]
            t = moves @ z
            values = t * coefficients[terms - 1]
            for coefficient in coefficients[: terms - 1][::-1]:
                values += coefficient
                values *= t
            values *= t
            sums[within] += values @ z.T
        return self.completed(sums, terms, removal, d, size)
