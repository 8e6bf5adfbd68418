"""``sum_j f_j(x_j' move)`` for many moves, at a cost for each that hardly grows with the rows.

Moves are put in classes by their size. For each class, a row's f is replaced by ``t^2 (c_0 + c_1 t + c_2 t^2)`` if that
matches it over all that its score t can then reach. Those rows are summed once, as tensors. The others stay exact.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyvander

from glmdiag._memory import memory_limit
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag._work import pieces_of
from glmdiag.numerics import tensors
from glmdiag.numerics.rows import dense, gram, norms

_TOLERANCE = 3e-9
_GROWTH = 4.0  # of the size, from one class to the next
_NODES = np.array([-1.0, -0.65, -0.3, 0.3, 0.65, 1.0])
_FEWEST_ROWS, _FEWEST_MOVES = 1000, 32
_NUMBERS_AT_ONCE = 1 << 16

RowFunction = Callable[
    [Array, IntArray | slice], Array
]  # from (k, m) changes of some rows' scores, and those rows


class _Class(NamedTuple):
    exact: IntArray
    quadratic: Array
    higher: tensors.Contraction | None


@dataclass(frozen=True, eq=False)
class RowSums:
    """f must be 0 at 0. It must be `smooth`, or else be seen to be no polynomial from a few points and both ends."""

    X: Matrix
    counted: BoolArray
    function: RowFunction
    smooth: bool
    least: Array | float  # changes of a score below which f is lost in rounding
    _classes: dict[int, _Class] = field(default_factory=dict)

    def __call__(self, moves: Array) -> Array:
        if len(moves) < _FEWEST_MOVES or not self.pays:
            return self._directly(moves, slice(None) if self.counted.all() else np.flatnonzero(self.counted))
        d, sums, sizes = moves @ self._whitened[0], np.full(len(moves), np.nan), self._sizes(moves)
        for size in np.unique(sizes[np.isfinite(sizes)]):
            own, (exact, quadratic, higher) = sizes == size, self._class(int(size))
            slopes = d[own] @ quadratic + (higher(d[own], 2) if higher else 0.0)
            sums[own] = np.einsum("kp,kp->k", slopes, d[own]) + self._directly(moves[own], exact)
        return sums

    def split(self, moves: Array) -> tuple[IntArray, Array]:
        """For an f that is not `smooth`: the rows that stay exact among these moves, and the others' quadratic form."""
        root, (exact, quadratic, _) = self._whitened[0], self._class(int(self._sizes(moves).max()))
        return exact, root @ quadratic @ root.T

    @cached_property
    def pays(self) -> bool:
        n, p = self.X.shape
        work = tensors.pair_count(p) ** 2 if self.smooth else p**2
        return n >= _FEWEST_ROWS and work <= 100 * n and 64 * n * p <= memory_limit()

    def _sizes(self, moves: Array) -> Array:
        root, _, lengths = self._whitened
        smallest = max(float(np.mean(self.least)), 1e-100) / lengths.mean()
        return np.ceil(np.log(np.maximum(norms(moves @ root), smallest)) / np.log(_GROWTH))

    def _directly(self, moves: Array, rows: IntArray | slice) -> Array:
        X, sums = self.X[rows], np.zeros(len(moves))
        for some in pieces_of(len(moves), _NUMBERS_AT_ONCE // X.shape[0]) if X.shape[0] else ():
            sums[some] = self.function(moves[some] @ X.T, rows).sum(axis=1)
        return sums

    @cached_property
    def _whitened(self) -> tuple[Array, Array, Array]:
        """L, the rows ``z = L^-1 x`` as columns, and their lengths. Any L will do, so dependence does no harm."""
        products = gram(self.X, self.counted * 1.0)
        root = np.linalg.cholesky(products + np.diag(1e-9 * products.diagonal() + (products.diagonal() == 0)))
        z = np.linalg.solve(root, dense(self.X).T * self.counted)
        return root, z, norms(z.T)

    def _class(self, size: int) -> _Class:
        if size not in self._classes:
            self._classes[size] = self._summed(_GROWTH**size)
        return self._classes[size]

    def _summed(self, radius: float) -> _Class:
        _, z, lengths = self._whitened
        reach, powers = np.maximum(radius * lengths, self.least) + 1e-100, polyvander(_NODES, 2 * self.smooth)
        t = _NODES[:, None] * reach
        values = np.where(self.counted, self.function(t, slice(None)) / t**2, 0.0)
        coefficients, sizes = np.linalg.pinv(powers) @ values, np.abs(values).max(axis=0)
        typical = np.median(np.nan_to_num(sizes[self.counted], nan=0.0, posinf=0.0))
        fits = np.abs(powers @ coefficients - values).max(axis=0) <= _TOLERANCE * (sizes + typical / 10)
        coefficients[:, ~fits], higher = 0.0, None
        if self.smooth:
            third = coefficients[1] / reach
            cubic = tensors.summed(
                lambda rows: (z[:, rows] * third[rows]) @ tensors.pairs(z[:, rows]).T, *z.T.shape
            )
            higher = tensors.Contraction.of(
                cubic, tensors.fourth_moments(z, coefficients[2] / reach**2), np.float64
            )
        return _Class(np.flatnonzero(~fits), gram(z.T, coefficients[0]), higher)
