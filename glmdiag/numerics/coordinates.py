"""Working coordinates for a model matrix: aliased columns left out, ill-conditioned ones whitened.

Newton's method on the normal equations squares the condition number. Most designs can afford that, and
are used as they stand. The rest are multiplied by the inverse of their QR factor first.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, sparse

from glmdiag._memory import require_memory
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.numerics.rows import Block, Rows, dense, gram

ALIAS_TOLERANCE = 1e-11  # of a column's norm, as in R's glm()
_FILLED = 0.2  # a whitening with a greater share of non-zeros leaves nothing of a design's sparsity
_CANCELLED = 1e-7
_EPSILON = 1e-15  # what a column's own rounding and that of the QR factorisation come to
_ROUNDINGS = 2  # how many of its input's epsilons a column may be off by
_ROUNDING = 1e-9  # entries of a null vector that count as 0, relative to its largest


def condition_limit(rows: Rows) -> float:
    """The largest condition number of a Hessian to work with. Whitening would fill a sparse design."""
    return 1e9 if rows.is_sparse else 1e6


@dataclass(frozen=True)
class Cholesky:
    """The Cholesky factor of a positive definite matrix, ``A = L L'``."""

    lower: Array
    condition: float

    @classmethod
    def of(cls, matrix: Array, *, rescale: bool = True) -> "Cholesky | None":
        """Factorise; None if the matrix is not positive definite. `rescale` ignores units in `condition`."""
        if not len(matrix):
            return cls(matrix, 1.0)
        diagonal = matrix.diagonal()
        if not (diagonal.min() > 0 and np.isfinite(diagonal.sum())):
            return None
        unit = np.sqrt(diagonal) if rescale else np.ones(len(matrix))
        lower, failed = linalg.lapack.dpotrf(matrix / unit / unit[:, None], lower=1, overwrite_a=1)
        if failed:
            return None
        # The trace bounds the largest eigenvalue too loosely for many columns; a norm of 1 is near enough.
        reciprocal, _ = linalg.lapack.dpocon(lower, 1.0 if rescale else diagonal.max(), uplo="L")
        lower *= unit[:, None]
        return cls(lower, 1 / reciprocal if reciprocal > 0 else np.inf)

    def solve(self, v: Array) -> Array:
        """``A^-1 v``."""
        return linalg.lapack.dpotrs(self.lower, v, lower=1)[0] if v.size else v

    def whitening(self) -> Array:
        """``L^-T``, which turns rows x into rows z with ``z'z = x' A^-1 x``."""
        return linalg.lapack.dtrtri(self.lower, lower=1)[0].T if len(self.lower) else self.lower


@dataclass(frozen=True)
class Coordinates:
    """The working design is ``X[:, columns] @ whitening``; beta denotes coefficients on it."""

    width: int
    columns: IntArray
    whitening: Array | None = None  # upper triangular

    def matrix(self, X: Matrix) -> Matrix:
        kept = X if len(self.columns) == self.width else X[:, self.columns]
        if self.whitening is None or not sparse.issparse(kept):
            return kept if self.whitening is None else kept @ self.whitening
        if np.count_nonzero(self.whitening) < _FILLED * self.whitening.size:
            return kept @ sparse.csr_array(self.whitening)
        require_memory(
            float(kept.shape[0]) * kept.shape[1],
            "This sparse design is ill conditioned, and is made dense to mend that. It",
            "Centre the columns that nearly depend on others, as in I(year - 2000) or poly(year, 2).",
        )
        return kept @ self.whitening

    def block(self, block: Block) -> Block:
        return replace(block, X=self.matrix(block.X))

    def rows(self, rows: Rows) -> Rows:
        return rows if self.whitening is None and len(self.columns) == self.width else rows.map(self.block)

    def to_coef(self, beta: Array, fill: float = 0.0) -> Array:
        """Coefficients on the original columns, along the last axis; `fill` for those left out."""
        kept = beta if self.whitening is None else beta @ self.whitening.T
        if len(self.columns) == self.width:
            return kept
        coef = np.full((*beta.shape[:-1], self.width), fill)
        coef[..., self.columns] = kept
        return coef

    def from_coef(self, coef: Array) -> Array:
        kept = coef[self.columns]
        return kept if self.whitening is None else linalg.solve_triangular(self.whitening, kept)

    def pull(self, gradient: Array) -> Array:
        """A gradient in the coefficients, as a gradient in beta."""
        return self.matrix(gradient[None])[0]

    def penalty(self, ridge: Array) -> Array:
        """The matrix of the penalty ``sum(ridge * coef**2)`` in beta."""
        kept = ridge[self.columns]
        return np.diag(kept) if self.whitening is None else gram(self.whitening, kept)

    def whitened(self, factor: Cholesky) -> "Coordinates":
        """Coordinates in which the factorised matrix becomes the identity."""
        further = factor.whitening()
        return replace(self, whitening=further if self.whitening is None else self.whitening @ further)


@dataclass(frozen=True)
class NullSpace:
    """The directions of the coefficients along which no active row's score changes."""

    basis: Array  # (p, dimension), rounding noise cleared
    column_norms: Array
    tolerance: float = _CANCELLED  # a row's component counts as 0 below this share of its terms

    @classmethod
    def among(cls, columns: IntArray, width: int) -> "NullSpace":
        """One random direction that stands for all those among `columns`, where a basis would be too large."""
        direction = np.zeros((width, 1))
        direction[columns, 0] = np.random.default_rng(0).uniform(1, 2, len(columns))
        return cls(direction, np.ones(width))

    @property
    def dimension(self) -> int:
        return self.basis.shape[1]

    @property
    def involved(self) -> BoolArray:
        """The coefficients that the data do not determine."""
        return np.count_nonzero(self.basis, axis=1) > 0

    def components(self, X: Matrix) -> Array:
        """``X @ basis``, with exact zeros where it is only rounding."""
        product = X @ self.basis
        return np.where(np.abs(product) > self.tolerance * (abs(X) @ np.abs(self.basis)), product, 0.0)

    def confounded(self, rows: Matrix) -> BoolArray:
        """The coefficients in the dependences that leave some of ``rows @ coef`` open."""
        return np.count_nonzero(self.basis[:, self.components(rows).any(axis=0)], axis=1) > 0


def analyse(
    rows: Rows, ridge: Array, columns: IntArray | None = None, precision: Array | None = None
) -> tuple[Coordinates, NullSpace]:
    """Choose coordinates among `columns`. Of dependent columns the later is left out, as in R.

    `precision` is each column's relative rounding error, where its input was coarser than float64. Columns are
    dependent if they differ by no more than that.
    """
    candidates = Coordinates(rows.width, np.arange(rows.width) if columns is None else columns)
    size = len(candidates.columns)
    require_memory(
        4 * size**2, f"A Hessian of {size:,} columns", "Use fewer columns, or a sparse design with lam > 0."
    )
    chosen, penalty = candidates.rows(rows), ridge[candidates.columns]
    products = chosen.reduce(_weighted_gram) + np.diag(penalty)
    norms = np.sqrt(products.diagonal())
    norms[norms == 0] = 1.0
    errors = np.zeros(size) if precision is None else _ROUNDINGS * precision[candidates.columns]
    kept, whitening, null = _from_gram(chosen, products, norms, penalty) or _from_qr(
        chosen, norms, penalty, errors
    )

    null[np.abs(null) < _ROUNDING * np.abs(null).max(axis=0, initial=0)] = 0.0
    if whitening is not None and errors.any():
        # What the rounding of the input can have added to the entries, by their standard errors.
        reach = np.linalg.norm(whitening, axis=1) * norms[kept]
        null[kept] *= np.abs(null[kept]) > np.outer(reach, errors @ np.abs(null))
    tolerance = max(_CANCELLED, 50 * errors.max(initial=0.0))
    space = NullSpace(candidates.to_coef(null.T / norms).T, candidates.to_coef(norms, fill=1.0), tolerance)
    coordinates = Coordinates(rows.width, candidates.columns[kept], whitening)
    if whitening is not None and rows.is_sparse:
        coordinates = _keeping_sparse(rows, ridge, coordinates.columns, norms[kept]) or coordinates
    return coordinates, space


def _keeping_sparse(rows: Rows, ridge: Array, columns: IntArray, norms: Array) -> Coordinates | None:
    """Whiten only the columns that are filled anyway, such as a year and its square, if that is enough."""
    counts, total = rows.reduce(_nonzeros)
    filled = np.flatnonzero(counts[columns] > total / 2)
    if not len(filled) or len(filled) ** 2 + len(columns) >= _FILLED * len(columns) ** 2:
        return None
    own = Coordinates(rows.width, columns[filled]).rows(rows).reduce(_triangle, _stack)
    whitening = np.diag(1 / norms)
    own = _stack(own, np.diag(np.sqrt(ridge[columns[filled]])))
    whitening[np.ix_(filled, filled)] = linalg.solve_triangular(own, np.eye(len(own)))
    coordinates = Coordinates(rows.width, columns, whitening)
    factor = Cholesky.of(
        coordinates.rows(rows).reduce(_weighted_gram) + coordinates.penalty(ridge), rescale=False
    )
    return coordinates if factor is not None and factor.condition <= 1e6 else None


def _nonzeros(block: Block) -> tuple[Array, int]:
    return np.ones(len(block)) @ (block.X != 0), len(block)


_Analysis = tuple[BoolArray, Array | None, Array]  # kept columns, whitening, null vectors for unit columns


def _from_gram(rows: Rows, products: Array, norms: Array, penalty: Array) -> _Analysis | None:
    """The quick route, for designs that are well conditioned once exact dependences are removed."""
    scaled = products / norms / norms[:, None]
    kept = np.ones(len(norms), bool)
    factor = Cholesky.of(scaled)
    if factor is None or factor.condition > condition_limit(rows):
        # A tiny shift lets Cholesky run on through a dependent column, whose pivot then stands out.
        shifted = Cholesky.of(scaled + 1e-13 * np.eye(len(norms)))
        if shifted is None or penalty.any():
            return None
        kept = shifted.lower.diagonal() > 3e-5
        factor = Cholesky.of(scaled[np.ix_(kept, kept)])
        if factor is None or factor.condition > condition_limit(rows):
            return None
    null = _null_vectors(kept, factor.solve(scaled[np.ix_(kept, ~kept)]))
    # A Gram matrix cannot tell a dependence from a near one, so the rows must confirm it.
    if null.size and rows.reduce(partial(_squared_sizes, null / norms[:, None])).max() > ALIAS_TOLERANCE**2:
        return None
    return kept, None, null


def _from_qr(rows: Rows, norms: Array, penalty: Array, errors: Array) -> _Analysis:
    """The stable route: a QR factorisation, block by block."""
    triangle = _stack(rows.reduce(_triangle, _stack), np.diag(np.sqrt(penalty))) / norms
    kept = np.ones(len(norms), bool)
    reduced, position = triangle, 0
    for column in range(len(norms)):
        residual, tolerance = abs(reduced[position, position]), ALIAS_TOLERANCE
        if position and tolerance < residual < (0.1 if errors.any() else 1e-3):
            # Where the earlier columns nearly depend on each other, their rounding comes back magnified.
            combination = linalg.solve_triangular(reduced[:position, :position], reduced[:position, position])
            tolerance += errors[column] + np.abs(combination) @ (errors[:column][kept[:column]] + _EPSILON)
        if residual > (0.0 if penalty[column] else tolerance):
            position += 1
        else:
            kept[column] = False
            reduced = linalg.qr_delete(np.eye(len(norms)), reduced, position, which="col")[1]
    ordered = _upper_factor(np.hstack([triangle[:, kept], triangle[:, ~kept]]))
    inverse = linalg.solve_triangular(ordered[:position, :position], np.eye(position))
    return kept, inverse / norms[kept, None], _null_vectors(kept, inverse @ ordered[:position, position:])


def _null_vectors(kept: BoolArray, combinations: Array) -> Array:
    null = np.zeros((len(kept), combinations.shape[1]))
    null[kept], null[~kept] = -combinations, np.eye(combinations.shape[1])
    return null


def _weighted_gram(block: Block) -> Array:
    return gram(block.X, block.weight)


def _squared_sizes(directions: Array, block: Block) -> Array:
    parts = block.slices(directions.shape[1])
    return np.sum([block.weight[part] @ (block.X[part] @ directions) ** 2 for part in parts], axis=0)


def _triangle(block: Block) -> Array:
    triangle = np.zeros((block.width, block.width))
    for part in block.slices():
        triangle = _stack(triangle, dense(block.X[part]) * np.sqrt(block.weight[part])[:, None])
    return triangle


def _stack(first: Array, second: Array) -> Array:
    return _upper_factor(np.vstack([first, second]))


def _upper_factor(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))
