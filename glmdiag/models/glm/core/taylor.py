"""Exact deletion at a cost per case that does not grow with n: Taylor tensors with an error bound.

For most rows t_j is tiny, and their part of R (see `expansion`) is ``T3[d, d] / 2 + T4[d, d, d] / 6``, where
``Tr = sum_j loss_j^(r) z_j^r`` is summed once. The rows of largest |z| stay exact. The loss must be
`Concordant`, which is what bounds the truncation; a fit whose bound is too large goes on by the chord.
"""

from dataclasses import dataclass
from math import factorial

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.glm.core.expansion import Expansion
from glmdiag.models.glm.core.losses import Concordant
from glmdiag.numerics.chord import TOLERANCE
from glmdiag.numerics.removal import Removal
from glmdiag.numerics.rows import gram, squared_norms

_EXACT_ROWS = 64
_MAX_PASSES = 8
_ELEMENTWISE_FLOPS = 150  # what the chord's exponential and its neighbours cost, in matrix-product flops
_MAX_TENSOR_NUMBERS = 1 << 25


def choose_order(expansion: Expansion, fits: int) -> int | None:
    """The highest order whose tensors cost less than the chord passes that they save; None if none does."""
    n, p = expansion.block.X.shape
    if not isinstance(expansion.loss, Concordant) or expansion.block.is_sparse or n < 8 * _EXACT_ROWS:
        return None
    pairs = p * (p + 1) // 2
    chord_pass = fits * n * (4 * p + _ELEMENTWISE_FLOPS)
    cubic = (n + 3 * fits) * pairs * (2 * p + 30)
    if pairs**2 <= _MAX_TENSOR_NUMBERS and cubic + 2 * (n + fits) * pairs**2 < chord_pass:
        return 4
    return 3 if pairs * p <= _MAX_TENSOR_NUMBERS and cubic < chord_pass else None


@dataclass(frozen=True)
class Taylor:
    """Tensors are packed: a symmetric pair of indices a <= b is stored once."""

    expansion: Expansion
    heavy: Expansion  # the rows that stay exact
    place: IntArray  # each row's place among those; -1 for the rest
    third: Array  # per row, weighted; 0 for heavy rows
    fourth: Array
    cubic: Array  # (p, pairs)
    quartic: Array | None  # (pairs, pairs)
    moments: dict[int, Array]  # M_r = sum w |z|^r z z' over the light rows
    light_reach: float
    reach: float

    @classmethod
    def of(cls, expansion: Expansion, norms: Array, order: int) -> "Taylor":
        """Sum the tensors; `norms` holds |z_j|, 0 for inactive rows."""
        block, loss = expansion.block, expansion.loss
        assert isinstance(loss, Concordant)
        heavy = np.argpartition(norms, -_EXACT_ROWS)[-_EXACT_ROWS:]
        place = np.full(len(block), -1)
        place[heavy] = np.arange(len(heavy))
        light = np.where(place < 0, block.weight, 0.0)
        third = block.weighted(loss.third(expansion.eta, block.y), light)
        fourth = block.weighted(loss.fourth(expansion.eta, block.y), light) * (order == 4)
        curvature = block.weighted(expansion.terms.curvature, light)

        p = block.width
        size = p * (p + 1) // 2
        cubic, quartic = np.zeros((p, size)), np.zeros((size, size)) if order == 4 else None
        moments = {power: np.zeros((p, p)) for power in (4, 6)}
        for rows in block.slices(size):
            z = expansion.whitened(rows)
            pairs = _pairs(z)
            cubic += (z.T * third[rows]) @ pairs.T
            if quartic is not None:
                quartic += (pairs * fourth[rows]) @ pairs.T
            for power, moment in moments.items():
                moment += gram(z, curvature[rows] * norms[rows] ** power)
        # An off-diagonal pair stands for two terms of a contraction.
        twice = 2.0 - np.equal(*np.triu_indices(p))
        quartic = None if quartic is None else quartic * twice
        light_reach = norms[place < 0].max()
        return cls(
            expansion,
            expansion.part(heavy),
            place,
            third,
            fourth,
            cubic * twice,
            quartic,
            moments,
            light_reach,
            norms.max(),
        )

    def solve(self, removal: Removal, start: Array) -> tuple[Array, BoolArray]:
        """Iterate from `start`; return the shifts, and which are proved to be within tolerance."""
        # The quartic term is the costly one and small, so it is evaluated once, near the answer.
        anchor = removal.solve(removal.pull - self._cubic_term(removal, start))
        frozen = self._quartic_term(removal, anchor)
        d, error = anchor.copy(), np.full(len(start), np.inf)
        live = np.arange(len(d))
        for _ in range(_MAX_PASSES):
            part, current = removal[live], d[live]
            remainder = self._cubic_term(part, current) + frozen[live] + self._exact_term(part, current)
            d[live] = following = part.solve(part.pull - remainder)
            step, size = np.linalg.norm(following - current, axis=1), np.linalg.norm(following, axis=1)
            rate = np.expm1(self.reach * (size + step)) / part.slack
            truncation = self._truncation(current, anchor[live]) / part.slack
            error[live] = np.where(rate < 0.5, (rate * step + truncation) / (1 - rate), np.inf)
            live = live[(error[live] > TOLERANCE * size) & (rate < 0.5) & (rate * step > truncation / 4)]
            if not len(live):
                break
        usable = np.isfinite(error)
        return np.where(usable[:, None], d, start), error <= TOLERANCE * np.linalg.norm(d, axis=1)

    def _cubic_term(self, removal: Removal, d: Array) -> Array:
        own = removal.share * self.third[removal.rows] * removal.scores(d) ** 2
        return ((self.cubic @ _pairs(d)).T - removal.combine(own)) / 2

    def _quartic_term(self, removal: Removal, d: Array) -> Array:
        if self.quartic is None:
            return np.zeros_like(d)
        own = removal.share * self.fourth[removal.rows] * removal.scores(d) ** 3
        return (_packed_times(self.quartic @ _pairs(d), d) - removal.combine(own)) / 6

    def _exact_term(self, removal: Removal, d: Array) -> Array:
        fits, rows = removal.members()
        is_heavy = self.place[rows] >= 0
        others = self.heavy.remainder(d, fits[is_heavy], self.place[rows[is_heavy]])
        omega = np.where((removal.share > 0) & (self.place[removal.rows] >= 0), 1 - removal.share, 0.0)
        return others + self.expansion.own_remainder(removal, d, omega)

    def _truncation(self, d: Array, anchor: Array) -> Array:
        """A bound on the error of R: the first term left out, and the freezing of the quartic one."""
        size = np.sqrt(np.maximum(squared_norms(d), squared_norms(anchor)))
        order = 3 if self.quartic is None else 4
        left_out = size ** (order - 1) * _norms(d, self.moments[2 * order - 2]) / factorial(order)
        frozen = 0.0 if self.quartic is None else size**2 * _norms(d - anchor, self.moments[4]) / 2
        return np.exp(self.light_reach * size) * left_out + frozen


def _pairs(rows: Array) -> Array:
    """(pairs, k): the products ``v_a v_b`` for a <= b, for each of k rows v."""
    columns = np.ascontiguousarray(rows.T)
    p = len(columns)
    result, start = np.empty((p * (p + 1) // 2, len(rows))), 0
    for a in range(p):
        np.multiply(columns[a], columns[a:], out=result[start : start + p - a])
        start += p - a
    return result


def _packed_times(packed: Array, rows: Array) -> Array:
    """Multiply each of k packed symmetric matrices, the columns of `packed`, by its row of `rows`."""
    columns = np.ascontiguousarray(rows.T)
    p = len(columns)
    result, start = np.zeros_like(columns), 0
    for a in range(p):
        entries = packed[start : start + p - a]
        result[a] += np.einsum("bk,bk->k", entries, columns[a:])
        result[a + 1 :] += entries[1:] * columns[a]
        start += p - a
    return result.T


def _norms(rows: Array, matrix: Array) -> Array:
    return np.sqrt(np.abs(np.einsum("kp,kp->k", rows @ matrix, rows)))
