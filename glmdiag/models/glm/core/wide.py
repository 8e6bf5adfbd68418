"""Newton-CG, for sparse designs with too many columns to factorise a Hessian at every step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, IntArray, Matrix
from glmdiag.models.glm.core.losses import Loss
from glmdiag.models.glm.core.objective import largest_move
from glmdiag.numerics.newton import Direction, Point, minimise
from glmdiag.numerics.rows import Block, Rows
from glmdiag.protocol import Status
from glmdiag.solvers.cg import conjugate_gradient
from glmdiag.solvers.operator import NegativeCurvature

WIDE = 2_500  # columns; below this, one Cholesky factor is cheaper than the iterations and tells more
_MAX_ITERATIONS = 5_000
_MOST_DEPENDENCES = 20  # each takes a solve


def is_wide(rows: Rows) -> bool:
    return rows.is_sparse and rows.width > WIDE


@dataclass(frozen=True)
class WeightedGram:
    """``X' diag(weights) X + diag(ridge)``, never formed."""

    X: Matrix
    weights: Array
    ridge: Array

    def product(self, v: Array) -> Array:
        return self.X.T @ (self.weights * (self.X @ v)) + self.ridge * v

    @cached_property
    def diagonal(self) -> Array:
        if sparse.issparse(self.X):
            return self.X.power(2).T @ self.weights + self.ridge
        return np.einsum("ij,ij,i->j", self.X, self.X, self.weights) + self.ridge

    def solve(self, v: Array, tol: float = 1e-12) -> Array | None:
        """The solution to within `tol`, or None if conjugate gradients do not get there."""
        if not self.diagonal.min() > 0:
            return None
        try:
            result = conjugate_gradient(
                self.product, v, diagonal=self.diagonal, tol=tol, max_iter=_MAX_ITERATIONS
            )
        except NegativeCurvature:
            return None
        return result.x if result.converged else None


@dataclass(frozen=True)
class _WideObjective:
    block: Block
    loss: Loss
    ridge: Array

    def evaluate(self, beta: Array, last: Point | None) -> Point:
        block = self.block
        eta = block.scores(beta)
        value, slope, curvature = map(block.weighted, self.loss.terms(eta, block.y))
        moved = largest_move(self.loss, block, eta, None if last is None else beta - last.beta)
        pull = self.ridge * beta
        return Point(beta, value.sum() + beta @ pull / 2, slope @ block.X + pull, curvature, moved)

    def direction(self, point: Point, scoring: bool = False) -> Direction | None:
        # Far from the optimum a rough step does as well as an exact one.
        tol = 1e-8 if self.loss.quadratic else float(np.clip(point.moved, 1e-6, 1e-3))
        weights, near = point.hessian, point.moved < 1e-2
        newton = not scoring and (near or weights.min() >= 0)
        if not newton:
            weights = self.block.weighted(self.loss.information(self.block.scores(point.beta)))
        step = WeightedGram(self.block.X, weights, self.ridge).solve(-point.gradient, tol)
        return None if step is None else Direction(step, newton)


def fit_wide(block: Block, loss: Loss, ridge: Array, start: Array | None) -> tuple[Array, Status]:
    """Fit by Newton-CG, from `start` or from the intercept alone."""
    with np.errstate(all="ignore"):
        outcome = minimise(
            _WideObjective(block, loss, ridge), _flat_start(block, loss) if start is None else start
        )
    return outcome.beta, Status.OK if outcome.converged else Status.NOT_CONVERGED


def _flat_start(block: Block, loss: Loss) -> Array:
    beta = np.zeros(block.width)
    if (block.X[:, [0]].toarray() == 1).all():
        mean = np.average(loss.family.first_guess(block.y, block.prior), weights=block.weight)
        beta[0] = loss.link.predictor(np.asarray(mean)) - np.average(block.offset, weights=block.weight)
    return beta


def find_dependences(block: Block, columns: IntArray) -> tuple[IntArray, Array] | None:
    """Leave out the later of dependent columns; give the rest, and the null vectors. None if that fails.

    A random vector is recovered from its scores but for its part in the null space, which is what is left over.
    """
    directions, generator = np.zeros((block.width, 0)), np.random.default_rng(0)
    for _ in range(_MOST_DEPENDENCES + 1):
        X = block.X if len(columns) == block.width else block.X[:, columns]
        products = WeightedGram(X, block.weight, np.zeros(len(columns)))
        unit = np.sqrt(products.diagonal)
        probe = generator.standard_normal(len(columns)) / unit
        recovered = products.solve(products.product(probe), tol=1e-13)
        if recovered is None:
            return None
        sizes = np.abs(probe - recovered) * unit
        if np.linalg.norm(sizes) < 1e-4:
            return columns, directions
        direction = np.where(sizes > 1e-6 * sizes.max(), probe - recovered, 0.0)
        if block.weight @ (X @ direction) ** 2 > (1e-9 * np.linalg.norm(sizes)) ** 2:
            return None  # nearly dependent, which only a factorisation can judge
        directions = np.pad(directions, ((0, 0), (0, 1)))
        directions[columns, -1] = direction
        columns = np.delete(columns, np.flatnonzero(direction)[-1])
    return None
