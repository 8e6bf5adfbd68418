"""Symmetric tensors ``sum_j c_j z_j^r``, packed: a pair of indices a <= b is stored once. Vectors are columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import permutations
from typing import Self

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import over_spans, pieces_of, stop_if_interrupted

_PIECE_NUMBERS = 1 << 16


def pair_count(width: int) -> int:
    return width * (width + 1) // 2


def pieces(count: int, width: int) -> Iterator[slice]:
    """Cut so many vectors into runs whose `pairs` stay in cache, yet are long enough for a matrix product."""
    return pieces_of(count, max(_PIECE_NUMBERS // pair_count(width), 1024 if width < 50 else 256))


def summed(function: Callable[[slice], Array], count: int, width: int) -> Array:
    """The sum in float64 over the `pieces`, in two halves that can run side by side."""

    def over(half: Sequence[slice]) -> Array:
        total = function(half[0]).astype(float)
        for piece in half[1:]:
            stop_if_interrupted()
            total += function(piece)
        return total

    return sum(over_spans(over, list(pieces(count, width)), most=2))  # type: ignore[return-value]


def pairs(vectors: Array) -> Array:
    """(pairs, k): the products ``v_a v_b`` of each of k columns."""
    width, start = len(vectors), 0
    result = np.empty((pair_count(width), vectors.shape[1]), vectors.dtype)
    for a in range(width):
        np.multiply(vectors[a], vectors[a:], out=result[start : start + width - a])
        start += width - a
    return result


@cache
def places(width: int) -> IntArray:
    """(width, width): where each pair is stored."""
    result, (a, b) = np.empty((width, width), np.intp), np.triu_indices(width)
    result[a, b] = result[b, a] = np.arange(len(a))
    return result


def multiplicity(width: int) -> Array:
    """How many terms of a contraction each pair stands for."""
    return np.bincount(places(width).ravel()) * 1.0


def orderings(indices: tuple[int, ...]) -> int:
    """How many entries of a symmetric tensor share these indices."""
    return len(set(permutations(indices)))


def fourth_moments(vectors: Array, weights: Array) -> Array:
    """(pairs, pairs). The columns are taken by the sign of their weight, so that BLAS sees the symmetry."""

    def of_side(side: BoolArray) -> Array:
        def of_piece(piece: slice) -> Array:
            products = pairs(scaled[:, piece])
            return np.dot(products, products.T)

        scaled = vectors.compress(side, axis=1) * np.sqrt(np.sqrt(np.abs(weights[side])))
        return summed(of_piece, max(scaled.shape[1], 1), len(scaled))

    return np.subtract(of_side(weights > 0), of_side(weights < 0))


def of_equations(z: Array, count: int, weights: Callable[..., Array]) -> tuple[Array, Array]:
    """T3 and T4 as `Contraction.of` takes them. `weights` gives c for three or four equations, in rising order."""
    products, columns = pairs(z), np.transpose(np.triu_indices(count)).tolist()

    @cache
    def block(*equations: int) -> Array:
        return ((z if len(equations) == 3 else products) * weights(*equations).astype(z.dtype)) @ products.T

    cubic, quartic = (
        np.block([[block(*sorted(row + column)) for column in columns] for row in each])
        for each in ([[k] for k in range(count)], columns)
    )
    return cubic, quartic


@dataclass(frozen=True, eq=False)
class Contraction:
    """``T3[d, d] + T4[d, d, d]``, where d has a block of equal width for each of some `equations`.

    A column stands for a pair of equations and a pair within their blocks, times their `multiplicity`. The rows are
    those of T3, and then those of any T4.
    """

    stacked: Array
    width: int  # of d
    equations: int = 1

    @classmethod
    def of(cls, cubic: Array, quartic: Array, dtype: type, equations: int = 1) -> Self:
        counts = np.kron(multiplicity(equations), multiplicity(len(cubic) // equations))
        return cls((np.vstack([cubic, quartic]) * counts).astype(dtype), len(cubic), equations)

    @property
    def terms(self) -> int:
        return 1 + (len(self.stacked) > self.width)

    def __call__(self, d: Array, terms: int) -> Array:
        """For each row of d."""
        moves, p = np.ascontiguousarray(d.T, self.stacked.dtype), self.width
        sums = np.empty_like(moves)
        for fits in pieces(len(d), p):
            both = self.stacked[: p if terms == 1 else None] @ self._products(moves[:, fits])
            sums[:, fits] = both[:p]
            if terms > 1:
                sums[:, fits] += np.einsum("abk,bk->ak", both[self._rows], moves[:, fits])
        return sums.T

    @cached_property
    def _rows(self) -> IntArray:
        within = places(self.width // self.equations)
        rows = (within.max() + 1) * places(self.equations)[:, None, :, None] + within[:, None]
        return self.width + rows.reshape(self.width, self.width)

    def _products(self, moves: Array) -> Array:
        if self.equations == 1:
            return pairs(moves)
        blocks = moves.reshape(self.equations, -1, moves.shape[1])
        (a, b), (r, s) = np.triu_indices(self.equations), np.triu_indices(blocks.shape[1])
        first, second = blocks[:, r], blocks[:, s]
        return np.concatenate(
            [(first[i] * second[j] + second[i] * first[j]) / 2 for i, j in zip(a, b, strict=True)]
        )


def chebyshev_nodes(count: int) -> Array:
    """Within [-1, 1]."""
    return np.cos(np.pi * (np.arange(count) + 0.5) / count)
