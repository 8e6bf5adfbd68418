"""A model's data, as something to make passes over.

A pass applies a function to blocks of rows and combines the small results. That keeps each block in
cache, and lets rows that are spread over a cluster stand in for rows in memory.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, IntArray, Matrix
from glmdiag._work import over_spans

T = TypeVar("T")

_BLOCK_NUMBERS = 1 << 17
_MANY_COLUMNS = 400
_THINNING = 16


def add(first: Any, second: Any) -> Any:
    """Add two results of a pass, entry by entry if they are tuples."""
    return tuple(map(operator.add, first, second)) if isinstance(first, tuple) else first + second


class Rows(Protocol):
    """Rows that can be passed over. The functions given to it must pickle."""

    @property
    def width(self) -> int:
        """The number of columns."""

    @property
    def is_sparse(self) -> bool:
        """Whether the model matrix is stored sparsely."""

    @property
    def nobs(self) -> float:
        """The number of observations, case weights counting as frequencies."""

    def reduce(
        self, function: Callable[["Block"], T], combine: Callable[[T, T], T] = add, *, split: bool = True
    ) -> T:
        """Combine `function`'s results, in any order. With `split`, blocks are cut to fit in cache."""

    def map(self, function: Callable[["Block"], "Block"]) -> "Rows":
        """The same rows with other columns, weights or offsets."""

    def thinned(self) -> "Rows | None":
        """A small part of the rows, whose fit is a good start; None if that would not pay."""


@dataclass(frozen=True)
class Block:
    """Rows in memory."""

    X: Matrix
    y: Array
    prior: Array  # R's weights, times the trials of a cbind() response
    case: Array  # frequencies
    offset: Array
    trials: Array | None = None
    cluster: IntArray | None = None
    weight: Array = field(init=False)
    all_active: bool = field(init=False)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | IntArray) -> "Block":
        trials, cluster = (None if column is None else column[rows] for column in (self.trials, self.cluster))
        return Block(
            self.X[rows], self.y[rows], self.prior[rows], self.case[rows], self.offset[rows], trials, cluster
        )

    def __post_init__(self) -> None:
        # Not cached properties: in Python 3.11 those share one lock, at which threads would queue.
        object.__setattr__(self, "weight", self.prior * self.case)
        object.__setattr__(self, "all_active", bool(self.weight.min(initial=1.0) > 0))

    @property
    def count(self) -> Array:
        """How many observations each row stands for: none if its prior weight is 0."""
        return np.where(self.prior > 0, self.case, 0.0)

    @property
    def nobs(self) -> float:
        return float(self.count.sum())

    @property
    def width(self) -> int:
        return self.X.shape[1]

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.X)

    def scores(self, beta: Array) -> Array:
        return self.X @ beta + self.offset

    def weighted(self, values: Array, weight: Array | None = None) -> Array:
        """Multiply by the weights. A row of weight 0 gives 0 even where its value is not finite."""
        if weight is None and self.all_active:
            return values * self.weight
        weight = self.weight if weight is None else weight
        return np.where(weight > 0, values * weight, 0.0)

    def slices(self, width: int | None = None) -> Iterator[slice]:
        """Cut the rows into pieces that stay in cache when each row holds `width` numbers."""
        size = max(1024, _BLOCK_NUMBERS // max(width or self.width, 1))
        return (slice(start, start + size) for start in range(0, max(len(self), 1), size))

    def reduce(
        self, function: Callable[["Block"], T], combine: Callable[[T, T], T] = add, *, split: bool = True
    ) -> T:
        pieces = list(self.slices()) if split and not self.is_sparse else []
        if len(pieces) > 8:
            keep_temporaries()

        def over(span: Sequence[slice]) -> T:
            with np.errstate(all="ignore"):
                if len(pieces) <= 1:
                    return function(self)
                return functools.reduce(combine, (function(self[piece]) for piece in span))

        # Each span holds a result, which for many columns is too large to have several of.
        return (
            over(pieces)
            if self.width > _MANY_COLUMNS
            else functools.reduce(combine, over_spans(over, pieces))
        )

    def visit(self, function: Callable[[slice], object]) -> None:
        """Call a function, which writes its own output, for each of `slices`."""

        def over(span: Sequence[slice]) -> None:
            with np.errstate(all="ignore"):
                for piece in span:
                    function(piece)

        over_spans(over, list(self.slices()))

    def map(self, function: Callable[["Block"], "Block"]) -> "Block":
        return function(self)

    def thinned(self) -> "Block | None":
        if self.is_sparse or len(self) < _THINNING * max(500, 20 * self.width):
            return None
        part = self[::_THINNING]
        return replace(part, X=np.ascontiguousarray(part.X))


def keep_temporaries() -> None:
    """glibc hands temporaries back to the system, and faults them in again, until it has seen a larger block freed."""
    np.empty(8 * _BLOCK_NUMBERS)


def dense(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def gram(X: Matrix, weights: Array) -> Array:
    """``X' diag(weights) X``; the weights may be negative."""
    if sparse.issparse(X):
        return (X.T @ (sparse.diags_array(weights) @ X)).toarray()
    # np.dot and not @, which keeps the interpreter's lock when its result is small.
    if X.shape[1] > 16 and weights.min(initial=0.0) >= 0:
        scaled = X * np.sqrt(weights)[:, None]
        return np.dot(scaled.T, scaled)  # BLAS sees the symmetry, and does half the work
    return np.dot(X.T, X * weights[:, None])


def whitened(X: Matrix, weights: Array) -> tuple[Array, Array]:
    """L, with ``L L'`` a little above `gram` in case columns are dependent, and the rows ``L^-1 x`` as columns."""
    products = gram(X, weights)
    root = np.linalg.cholesky(products + np.diag(1e-9 * products.diagonal() + (products.diagonal() == 0)))
    return root, np.linalg.solve(root, dense(X).T)


def squared_norms(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def norms(rows: Array) -> Array:
    return np.sqrt(squared_norms(rows))


def typical_coefficients(X: Matrix, scores: Array) -> Array:
    """The size at which each column's coefficient alone would give scores of the fitted size."""
    sizes = np.sqrt(np.asarray((X * X).mean(axis=0)))
    return (np.sqrt(np.mean(scores**2)) or 1.0) / np.where(sizes > 0, sizes, 1)
