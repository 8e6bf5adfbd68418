"""``sum_j f_j(x_j' move)`` for many moves, at a cost for each that hardly grows with the rows.

Moves are put in classes by their size. For each class, a row's f is replaced by a polynomial if that matches it over
all that its score can then reach. Those rows are summed once, as tensors. The others stay exact.

With a `PairDesign`, a move has a block for each equation, and f takes all of a row's scores along a last axis.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np

from glmdiag._memory import memory_limit
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag._work import pieces_of, stop_if_interrupted
from glmdiag.numerics import tensors
from glmdiag.numerics.rows import gram, norms, whitened
from glmdiag.protocol import PairDesign

_ROW_TOLERANCE, _SUM_TOLERANCE = 3e-9, 1e-8
_GROWTH = 4.0  # of the size, from one class to the next
_RADII = np.array([-1.0, -0.65, -0.3, 0.3, 0.65, 1.0])
_FEWEST_ROWS, _FEWEST_MOVES = 1000, 32
_NUMBERS_AT_ONCE = 1 << 16

# From (k, m) changes of some rows' scores, and those rows. It is 0 at 0, and never negative in sum.
RowFunction = Callable[[Array, IntArray | slice], Array]


class _Class(NamedTuple):
    exact: IntArray
    quadratic: Array
    higher: tensors.Contraction | None = None
    error: Array | None = None  # a quadratic form, in each equation's block


@dataclass(frozen=True, eq=False)
class RowSums(ABC):
    design: Matrix | PairDesign
    counted: BoolArray
    function: RowFunction
    least: Array | float  # changes of a row's scores below which f is lost in rounding
    _classes: dict[int, _Class] = field(default_factory=dict, kw_only=True)

    def __call__(self, moves: Array) -> Array:
        every = slice(None) if self.counted.all() else np.flatnonzero(self.counted)
        if len(moves) < _FEWEST_MOVES or not self.pays:
            return self._directly(moves, every)
        d, sums, errors = self._whiten(moves), np.full(len(moves), np.nan), np.zeros(len(moves))
        sizes = self._sizes(d)
        for size in np.unique(sizes[np.isfinite(sizes)]):
            own, (exact, quadratic, higher, error) = sizes == size, self._class(int(size))
            slopes = d[own] @ quadratic + (higher(d[own], 2) if higher else 0.0)
            shared = np.einsum("kp,kp->k", slopes, d[own])
            sums[own] = (shared if higher else np.maximum(shared, 0)) + self._directly(moves[own], exact)
            if error is not None:
                errors[own] = np.einsum("kap,kap->k", self._blocks(d[own]) @ error, self._blocks(d[own]))
        doubtful = ~(errors <= _SUM_TOLERANCE * sums) & np.isfinite(sizes)
        sums[doubtful] = self._directly(moves[doubtful], every)
        return sums

    @cached_property
    def pays(self) -> bool:
        n, p = self._X.shape
        fits = 64 * n * (p + self._contrasts.size) + 256 * (self._equations * p) ** 2 <= memory_limit()
        return n >= _FEWEST_ROWS and self._work <= 100 * n * self._contrasts.shape[1] and fits

    @property
    @abstractmethod
    def _work(self) -> int:
        """For each move."""

    @abstractmethod
    def _summed(self, reach: Array) -> _Class:
        """Where each row's equations move by at most `reach`, in norm."""

    @property
    def _X(self) -> Matrix:
        return self.design.X if isinstance(self.design, PairDesign) else self.design

    @property
    def _contrasts(self) -> Array:
        return self.design.contrasts if isinstance(self.design, PairDesign) else np.ones((1, 1))

    @property
    def _equations(self) -> int:
        return len(self._contrasts)

    def _blocks(self, moves: Array) -> Array:
        return moves.reshape(len(moves), self._equations, self._X.shape[1])

    def _as_scores(self, by_pair: Array) -> Array:
        return by_pair if isinstance(self.design, PairDesign) else by_pair[..., 0]

    def _changes(self, moves: Array, X: Matrix) -> Array:
        if not isinstance(self.design, PairDesign):
            return moves @ X.T
        return (self._contrasts.T @ self._blocks(moves) @ X.T).mT

    def _directly(self, moves: Array, rows: IntArray | slice) -> Array:
        if not len(moves):
            return np.zeros(0)
        X, sums = self._X[rows], np.zeros(len(moves))
        scores = X.shape[0] * self._contrasts.shape[1]
        for some in pieces_of(len(moves), _NUMBERS_AT_ONCE // scores) if scores else ():
            sums[some] = self.function(self._changes(moves[some], X), rows).sum(axis=1)
        return sums

    @cached_property
    def _whitened(self) -> tuple[Array, Array, Array]:
        """L, the rows ``z = L^-1 x`` as columns, and their lengths."""
        root, z = whitened(self._X, self.counted * 1.0)
        z[:, ~self.counted] = 0.0
        return root, z, norms(z.T)

    def _whiten(self, moves: Array) -> Array:
        root = self._whitened[0]
        return (moves.reshape(-1, len(root)) @ root).reshape(moves.shape)

    def _sizes(self, d: Array) -> Array:
        smallest = max(float(np.mean(self.least)), 1e-100) / self._whitened[2].mean()
        return np.ceil(np.log(np.maximum(norms(d), smallest)) / np.log(_GROWTH))

    def _class(self, size: int) -> _Class:
        if size not in self._classes:
            reach = np.maximum(_GROWTH**size * self._whitened[2], self.least) + 1e-100
            self._classes[size] = self._summed(reach)
        return self._classes[size]

    def _quadratic(self, weights: Callable[[int, int], Array]) -> Array:
        """From each row's coefficient for two equations."""
        z, count = self._whitened[1].T, self._equations
        form = np.zeros((count, z.shape[1], count, z.shape[1]))
        for a, b in combinations_with_replacement(range(count), 2):
            stop_if_interrupted()
            own = np.flatnonzero(values := weights(a, b))
            form[a, :, b] = form[b, :, a] = gram(z[own], values[own])
        return form.reshape(count * z.shape[1], -1)


@dataclass(frozen=True, eq=False)
class KinkedSums(RowSums):
    """For an f that is the square of a linear function, away from its kinks."""

    # Of that function, from how far each score moves; NaN if a kink is in reach.
    slopes: Callable[[Array], Array]

    @property
    def _work(self) -> int:
        return (self._equations * self._X.shape[1]) ** 2

    def split(self, moves: Array) -> tuple[IntArray, Array, Array]:
        """The rows that stay exact among these moves, their changes, and the others' sum of products by two moves."""
        d = self._whiten(moves)
        exact, quadratic, *_ = self._class(int(self._sizes(d).max()))
        return exact, self._changes(moves, self._X[exact]), d @ quadratic @ d.T

    def _summed(self, reach: Array) -> _Class:
        by_pair = self.slopes(self._as_scores(reach[:, None] * norms(self._contrasts.T)))
        slopes = self._contrasts @ by_pair.reshape(len(reach), -1).T
        kinked = ~np.isfinite(slopes).all(axis=0)
        slopes[:, kinked | ~self.counted] = 0.0
        return _Class(
            np.flatnonzero(kinked & self.counted), self._quadratic(lambda a, b: slopes[a] * slopes[b])
        )


class SmoothSums(RowSums):
    """For an f that is flat at 0. Its polynomial has the powers 2 to 4, and is fitted at some `_nodes`."""

    @property
    def _work(self) -> int:
        tensor = tensors.pair_count(self._equations) * tensors.pair_count(self._X.shape[1])
        return max(tensor**2, 10_000 * comb(self._equations + 3, 4) * self._contrasts.shape[1])

    def _summed(self, reach: Array) -> _Class:
        z, count = self._whitened[1], self._equations
        coefficients, errors, sizes = self._fitted(reach)
        typical = np.median(np.nan_to_num(sizes[self.counted], nan=0.0, posinf=0.0))
        fits = np.isfinite(errors) & (errors <= _ROW_TOLERANCE * (sizes + typical / 10))
        weights = {
            each: np.where(fits, values / reach ** (len(each) - 2), 0.0)
            for each, values in zip(_monomials(count), coefficients, strict=True)
        }

        def of_piece(rows: slice) -> Array:
            return np.vstack(tensors.of_equations(z[:, rows], count, lambda *each: weights[each][rows]))

        cubic, quartic = np.split(tensors.summed(of_piece, *z.T.shape), [count * len(z)])
        return _Class(
            np.flatnonzero(~fits),
            self._quadratic(lambda *each: weights[each]),
            tensors.Contraction.of(cubic, quartic, np.float64, count),
            gram(z.T, np.where(fits, errors, 0.0)),
        )

    def _fitted(self, reach: Array) -> tuple[Array, Array, Array]:
        """By row, for f over the move's square: its coefficients in units of `reach`, their error, and its size."""
        nodes, powers, to_coefficients = _nodes(self._equations)
        squares, unit_changes = np.square(nodes).sum(axis=1)[:, None], (nodes @ self._contrasts)[:, :, None]
        coefficients, (errors, sizes) = np.empty((powers.shape[1], len(reach))), np.empty((2, len(reach)))
        for rows in pieces_of(len(reach), _NUMBERS_AT_ONCE // unit_changes.size):
            values = self.function(self._as_scores((unit_changes * reach[rows]).mT), rows)
            values = np.where(self.counted[rows], values / (squares * reach[rows] ** 2), 0.0)
            coefficients[:, rows] = to_coefficients @ values
            errors[rows] = np.abs(powers @ coefficients[:, rows] - values).max(axis=0)
            sizes[rows] = np.abs(values).reshape(len(_RADII), -1, values.shape[1]).max(axis=1).min(axis=0)
        return coefficients, errors, sizes


def _monomials(count: int) -> list[tuple[int, ...]]:
    return [each for power in (2, 3, 4) for each in combinations_with_replacement(range(count), power)]


@cache
def _nodes(count: int) -> tuple[Array, Array, Array]:
    """Points of the unit ball on a few lines; there, each entry of a symmetric tensor over the square; its inverse."""
    lines = np.random.default_rng(0).standard_normal((2 * comb(count + 3, 4) - 1, count))
    nodes = np.kron(_RADII[:, None], lines / norms(lines)[:, None])
    powers = np.column_stack(
        [tensors.orderings(each) * nodes[:, each].prod(axis=1) for each in _monomials(count)]
    )
    powers /= np.square(nodes).sum(axis=1)[:, None]
    return nodes, powers, np.linalg.pinv(powers)
