"""A generalised inverse of a sparse semi-definite matrix: solves, and its entries on the matrix's own pattern.

Levels with few neighbours are eliminated, many at a time, until dense blocks are left. The entries then follow
backwards, as in Takahashi's selected inverse. Libraries offer the solves, but neither those entries nor a
factorisation that finds redundant levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from glmdiag._memory import memory_limit
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag._work import over_spans
from glmdiag.diagnostics.batches import members_of

REDUNDANT = 1e-10  # a pivot below this share of its level's own weight is rounding
EASY_BLOCK, LARGEST_BLOCK = 1_500, 8_000
_SMALLEST_BLOCK = 128  # smaller components share a block
_MOST_NEIGHBOURS = 64
_WORTH_ELIMINATING = 0.02  # of the levels
_NUMBERS_AT_ONCE = 1 << 18


class Inverse(Protocol):
    @property
    def rank(self) -> int: ...

    @property
    def cost(self) -> float:
        """Operations to solve for one column."""

    def solve(self, columns: Array) -> Array: ...

    def entries(self, i: IntArray, j: IntArray) -> Array:
        """Elementwise and broadcasting. Each (i, j) must be on the diagonal or on the pattern."""


def invert(added: Matrix, removed: Matrix, scale: Array) -> Inverse | None:
    """Invert ``added - removed``; None if it fills in beyond reach. `scale` is each level's own weight.

    The pattern is that of either term, since an entry that cancels does not vanish in the inverse.
    """
    size = len(scale)
    if not sparse.issparse(removed) or removed.nnz > size**2 / 4:
        whole, entries = -removed if isinstance(removed, np.ndarray) else (-removed).toarray(), added.tocoo()
        whole[entries.coords] += entries.data
        return DenseBlocks([np.arange(size)], [whole], scale) if _is_within_reach(np.array([size])) else None
    matrix, pattern = (added - removed).tocsr(), (abs(added) + abs(removed)).tocsr()
    return _invert(matrix, pattern, scale)


def _invert(matrix: Matrix, pattern: Matrix, scale: Array) -> Inverse | None:
    count, component = connected_components(pattern, directed=False)
    sizes = np.bincount(component)
    large = sizes[component] > EASY_BLOCK
    if large.any() and (pivots := _independent_set(pattern)).sum() > _WORTH_ELIMINATING * large.sum():
        return Elimination.of(matrix, pattern, scale, pivots)
    if not _is_within_reach(sizes):
        return None
    order = np.argsort(sizes, kind="stable")
    block_of = np.empty(count, np.intp)
    block_of[order] = np.unique((np.cumsum(sizes[order]) - 1) // _SMALLEST_BLOCK, return_inverse=True)[1]
    blocks = members_of(block_of[component], block_of.max() + 1)
    return DenseBlocks(blocks, [matrix[block][:, block].toarray() for block in blocks], scale)


def _is_within_reach(sizes: IntArray) -> bool:
    return bool(sizes.max() <= LARGEST_BLOCK and 32.0 * (sizes @ sizes) < memory_limit())


def _independent_set(pattern: Matrix) -> BoolArray:
    """Levels that have few neighbours, and fewer than any neighbour has. Ties are broken by a fixed shuffle."""
    degree = np.diff(pattern.indptr)
    priority = degree + np.random.default_rng(0).random(len(degree))
    least = priority.copy()
    least[degree > 0] = np.minimum.reduceat(priority[pattern.indices], pattern.indptr[:-1][degree > 0])
    return (priority <= least) & (degree <= _MOST_NEIGHBOURS)


def reciprocal(pivots: Array, scale: Array | float = 0.0) -> Array:
    """0 for a pivot that is redundant."""
    return 1 / np.where(pivots > REDUNDANT * scale, pivots, np.inf)


class DenseBlocks:
    """A block-diagonal matrix, by Cholesky's method with pivoting. It overwrites the blocks."""

    def __init__(self, blocks: list[IntArray], matrices: list[Array], scale: Array) -> None:
        self._unit, self._factors, self.rank = np.sqrt(reciprocal(scale)), [], 0
        for block, matrix in zip(blocks, matrices, strict=True):
            matrix *= self._unit[block]
            matrix *= self._unit[block, None]
            if matrix.diagonal().max(initial=0.0) > REDUNDANT:  # LAPACK takes a first pivot of any size
                lower, order, rank, _ = linalg.lapack.dpstrf(matrix.T, REDUNDANT, lower=1, overwrite_a=1)
                # Redundant levels keep a place in the factor, as the identity, and their unit of 0 takes them out.
                levels = block[order - 1]
                lower[rank:], self._unit[levels[rank:]] = 0.0, 0.0
                np.fill_diagonal(lower[rank:, rank:], 1.0)
                self._factors.append((levels, lower))
                self.rank += int(rank)
        self.cost = 2.0 * sum(len(levels) ** 2 for levels, _ in self._factors)

    def solve(self, columns: Array) -> Array:
        solution = np.zeros(columns.shape)
        for levels, lower in self._factors:
            unit = self._unit[levels, None]
            solution[levels] = unit * linalg.lapack.dpotrs(lower, unit * columns[levels], lower=1)[0]
        return solution

    def entries(self, i: IntArray, j: IntArray) -> Array:
        values, start, place, block = self._inverses
        if len(self._factors) == 1 and len(self._factors[0][0]) == len(block):
            return values.take(start[i] + place[j])
        return values.take(np.where(block[i] == block[j], start[i] + place[j], 0))

    @cached_property
    def _inverses(self) -> tuple[Array, IntArray, IntArray, IntArray]:
        """A zero and then the blocks' inverses, end to end; and each level's row there, its column and its block."""
        values = np.zeros(1 + sum(lower.size for _, lower in self._factors))
        start, place, block = np.zeros((3, len(self._unit)), np.intp)
        offset = 1
        for number, (levels, lower) in enumerate(self._factors):
            side, unit = len(levels), self._unit[levels]
            square = values[offset : offset + side**2].reshape(side, side)
            square[:] = linalg.lapack.dpotri(lower, lower=1)[0].T
            for first in range(0, side, _SMALLEST_BLOCK):  # in strips, which stay in cache when transposed
                strip = slice(first, first + _SMALLEST_BLOCK)
                square[strip, strip] = np.triu(square[strip, strip]) + np.triu(square[strip, strip], 1).T
                square[strip, first:] *= unit[strip, None] * unit[first:]
                square[strip.stop :, strip] = square[strip, strip.stop :].T
            place[levels], block[levels] = np.arange(side), number + 1
            start[levels], offset = offset + side * place[levels], offset + side**2
        return values, start, place, block


@dataclass(frozen=True, eq=False)
class Elimination:
    """Levels that are not neighbours of one another, and then the Schur complement of the rest."""

    is_pivot: BoolArray
    inverse_pivots: Array
    multipliers: Matrix  # (pivots, rest): the matrix's entries over their pivots, on the whole pattern
    rest: Inverse

    @classmethod
    def of(cls, matrix: Matrix, pattern: Matrix, scale: Array, is_pivot: BoolArray) -> "Elimination | None":
        pivots, others = np.flatnonzero(is_pivot), np.flatnonzero(~is_pivot)
        inverse_pivots = reciprocal(matrix.diagonal()[pivots], scale[pivots])
        border, links = matrix[pivots][:, others], pattern[pivots][:, others]
        links.data[:] = 1.0
        multipliers, rows = links.copy(), _rows_of(links)
        multipliers.data = inverse_pivots[rows] * sample(border, rows, links.indices)
        complement = matrix[others][:, others] - border.T @ multipliers
        rest = _invert(
            complement.tocsr(), (pattern[others][:, others] + links.T @ links).tocsr(), scale[others]
        )
        return None if rest is None else cls(is_pivot, inverse_pivots, multipliers, rest)

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.inverse_pivots)) + self.rest.rank

    @property
    def cost(self) -> float:
        return 40.0 * (self.multipliers.nnz + len(self.is_pivot)) + self.rest.cost

    def solve(self, columns: Array) -> Array:
        solution, own = np.empty(columns.shape), columns[self.is_pivot]
        rest = solution[~self.is_pivot] = self.rest.solve(columns[~self.is_pivot] - self.multipliers.T @ own)
        solution[self.is_pivot] = self.inverse_pivots[:, None] * own - self.multipliers @ rest
        return solution

    def entries(self, i: IntArray, j: IntArray) -> Array:
        i, j = np.broadcast_arrays(i, j)
        place, diagonal, products = self._selected
        first, second, values = self.is_pivot[i], self.is_pivot[j], np.empty(i.shape)
        both, neither = first & second, ~(first | second)
        values[both] = diagonal[place[i[both]]]
        values[neither] = self.rest.entries(place[i[neither]], place[j[neither]])
        for only, pivot, other in ((first & ~second, i, j), (second & ~first, j, i)):
            values[only] = -sample(products, place[pivot[only]], place[other[only]])
        return values

    @cached_property
    def _selected(self) -> tuple[IntArray, Array, Matrix]:
        place = np.where(self.is_pivot, np.cumsum(self.is_pivot), np.cumsum(~self.is_pivot)) - 1
        products, forms = times_inverse(self.multipliers, self.rest)
        return place, self.inverse_pivots + forms, products


def times_inverse(rows: Matrix, inverse: Inverse) -> tuple[Matrix, Array]:
    """``rows @ inverse`` on the pattern of `rows`, and each row's quadratic form."""
    counts, products = np.diff(rows.indptr), rows.copy()

    def fill(pieces: Sequence[tuple[IntArray, bool]]) -> None:
        for some, by_solving in pieces:
            places = rows.indptr[some, None] + np.arange(counts[some[0]])
            levels = rows.indices[places]
            if by_solving:
                products.data[places] = np.take_along_axis(inverse.solve(rows[some].toarray().T).T, levels, 1)
            else:
                square = inverse.entries(levels[:, :, None], levels[:, None, :])
                products.data[places] = np.einsum("kst,kt->ks", square, rows.data[places])

    pieces = []
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        by_solving = 100 * count**2 > inverse.cost + 20 * rows.shape[1]
        numbers = len(alike) * (rows.shape[1] if by_solving else count**2)
        parts = np.array_split(alike, min(-(-numbers // _NUMBERS_AT_ONCE), len(alike)))
        pieces += [(some, by_solving) for some in parts]
    inverse.entries(*np.zeros((2, 1), np.intp))  # found once, and by all of BLAS's threads
    over_spans(fill, pieces)
    return products, np.bincount(_rows_of(rows), products.data * rows.data, len(counts))


def sample(matrix: Matrix, i: IntArray, j: IntArray) -> Array:
    # SciPy sets flags on views of the indices, which fails for an array that came from a pickle.
    return matrix[i.copy(), j.copy()] if len(i) else np.zeros(0)


def _rows_of(matrix: Matrix) -> IntArray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
