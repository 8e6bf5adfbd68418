"""The information matrix at a fit, ``A = X'WX + penalty``, formed only when something needs it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray, Matrix
from glmdiag.errors import FitError, UnsupportedError
from glmdiag.models.glm.core.losses import Loss
from glmdiag.models.glm.core.wide import WeightedGram, is_wide
from glmdiag.numerics.coordinates import Cholesky, Coordinates
from glmdiag.numerics.rows import Block, Rows, gram, squared_norms


def expected_weights(loss: Loss, beta: Array, block: Block) -> Array:
    return block.weighted(loss.information(block.scores(beta)))


def observed_weights(loss: Loss, beta: Array, block: Block) -> Array:
    return block.weighted(loss.terms(block.scores(beta), block.y).curvature)


def weighted_gram(weigh: Callable[[Block], Array], block: Block) -> Array:
    return gram(block.X, weigh(block))


@dataclass(frozen=True, eq=False)
class Information:
    """A in working coordinates, with observed or expected weights."""

    rows: Rows
    weigh: Callable[[Block], Array]
    coordinates: Coordinates
    ridge: Array
    known: Cholesky | None = None

    @cached_property
    def factor(self) -> Cholesky:
        if self.known is not None:
            return self.known
        size = self.rows.width
        require_memory(
            4 * size**2,
            f"This step factorises a {size:,} by {size:,} matrix, which",
            "A fit that exists can do without it for influence().on(h), standard_error(term), refit() and "
            "most_influential_subset() with method='linear' or 'greedy'.",
            UnsupportedError,
        )
        factor = Cholesky.of(
            self.rows.reduce(partial(weighted_gram, self.weigh)) + self.coordinates.penalty(self.ridge)
        )
        if factor is None:
            raise FitError(
                "The information matrix is singular at this fit. Simplify the model, or set lam > 0."
            )
        return factor

    @cached_property
    def whitening(self) -> Array:
        """``L^-T``, where ``A = L L'``."""
        return np.ascontiguousarray(self.factor.whitening())

    @cached_property
    def inverse(self) -> Array:
        return self.whitening @ self.whitening.T

    @property
    def leverage(self) -> Callable[[Matrix], Array]:
        """A function that gives ``x' A^-1 x`` for each row; it pickles without the data."""
        if self.rows.is_sparse:
            return partial(_sparse_leverage, self.inverse)
        return partial(_dense_leverage, self.whitening)

    def penalise(self, beta: Array) -> Array:
        """The penalty matrix times beta."""
        return self.coordinates.pull(self.ridge * self.coordinates.to_coef(beta))

    def solve(self, v: Array) -> Array:
        """``A^-1 v``; by conjugate gradients for a wide design that has not been factorised."""
        if is_wide(self.rows) and self.known is None and "factor" not in self.__dict__:
            solution = self._products.solve(v)
            if solution is not None:
                return solution
        return self.factor.solve(v)

    @cached_property
    def _products(self) -> WeightedGram:
        assert isinstance(self.rows, Block)
        weights = self.rows.reduce(self.weigh, split=False)
        return WeightedGram(self.rows.X, weights, self.ridge[self.coordinates.columns])


def _dense_leverage(whitening: Array, X: Array) -> Array:
    return squared_norms(X @ whitening)


def _sparse_leverage(inverse: Array, X: Matrix) -> Array:
    """Only the entries of the inverse that a row's non-zeros pick out are read."""
    X = sparse.csr_array(X)
    lengths = np.diff(X.indptr)
    result = np.zeros(X.shape[0])
    for length in np.unique(lengths[lengths > 0]):
        alike = np.flatnonzero(lengths == length)
        for rows in np.array_split(alike, 1 + len(alike) * int(length) ** 2 // 2**21):
            entries = X.indptr[rows, None] + np.arange(length)
            columns, values = X.indices[entries], X.data[entries]
            picked = inverse[columns[:, :, None], columns[:, None, :]]
            result[rows] = np.einsum("ia,iab,ib->i", values, picked, values)
    return result


@dataclass(frozen=True, eq=False)
class MeanHessian:
    """``A / n`` over the n rows of a block in memory, as the solvers take it."""

    block: Block
    information: Information

    @property
    def n(self) -> int:
        return len(self.block)

    @property
    def dim(self) -> int:
        return self.block.width

    @cached_property
    def _data(self) -> WeightedGram:
        weights = self.block.reduce(self.information.weigh, split=False)
        return WeightedGram(self.block.X, weights, np.zeros(self.dim))

    def product(self, v: Array) -> Array:
        return (self._data.product(v) + self.information.penalise(v)) / self.n

    def batch_product(self, v: Array, cases: IntArray) -> Array:
        part = self.block.X[cases]
        data = part.T @ (self._data.weights[cases] * (part @ v))
        return data / len(cases) + self.information.penalise(v) / self.n

    def diagonal(self) -> Array:
        coordinates = self.information.coordinates
        ridge = self.information.ridge[coordinates.columns]
        penalty = ridge if coordinates.whitening is None else ridge @ coordinates.whitening**2
        return (self._data.diagonal + penalty) / self.n

    def factorise(self) -> Callable[[Array], Array]:
        factor = self.information.factor
        return lambda v: self.n * factor.solve(v)
