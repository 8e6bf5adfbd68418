"""The multinomial logit's objective, with its derivatives.

`coef` has a row of coefficients for each class but the first, flattened. `beta` is the same for whitened columns.
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from glmdiag._memory import require_memory
from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import single_threaded_blas
from glmdiag.numerics.coordinates import Cholesky, Coordinates, NullSpace, analyse
from glmdiag.numerics.newton import Direction, Point
from glmdiag.numerics.rows import Block, gram

_SMALL = 1 << 19


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ``-sum_i w_i log p_i(y_i) + lam/2 sum_k |b_k - mean(b)|^2``, or for two classes ``lam/2 |b|^2``."""

    data: Block  # y is each case's class
    count: int  # of the classes
    ridge: Array  # by column
    coordinates: Coordinates  # of one class's coefficients
    aliases: NullSpace
    Z: Array  # the whitened columns
    precision: Array

    @classmethod
    def of(cls, data: Block, count: int, ridge: Array, precision: Array) -> Self:
        size = (count - 1) * data.width
        require_memory(
            6.0 * size**2 + len(data) * (2.0 * data.width + 4 * count**2),
            f"A multinomial logit of {size:,} coefficients and {count:,} classes",
            "Merge rare classes or levels, or use fewer columns.",
        )
        coordinates, aliases = analyse(data, ridge, None, precision)
        products = gram(coordinates.matrix(data.X), data.weight) + coordinates.penalty(ridge)
        if factor := Cholesky.of(products):
            coordinates = coordinates.whitened(factor)
        return cls(data, count, ridge, coordinates, aliases, coordinates.matrix(data.X), precision)

    @cached_property
    def classes(self) -> IntArray:
        return self.data.y.astype(np.intp)

    @cached_property
    def own(self) -> BoolArray:
        """(classes, n) whether each case is of each class."""
        return self.classes == np.arange(self.count)[:, None]

    @cached_property
    def present(self) -> BoolArray:
        """Which classes have a case of positive weight."""
        return np.bincount(self.classes, self.data.weight, self.count) > 0

    @cached_property
    def penalty(self) -> Array:
        """Its matrix in beta. A class without cases has no part in it."""
        present, left = self.present * 1.0, self.present.sum()
        centring = (np.diag(present) - np.outer(present, present) / left) * (2 if left == 2 else 1)
        return np.kron(centring[1:, 1:], self.coordinates.penalty(self.ridge))

    def threads(self) -> AbstractContextManager:
        """BLAS gains nothing from threads on a small problem, and they would still be spinning when ours start."""
        return single_threaded_blas() if self.count * self.Z.size < _SMALL else nullcontext()

    def by_class(self, values: Array) -> Array:
        """Split the last axis into classes and columns."""
        return values.reshape(*values.shape[:-1], self.count - 1, values.shape[-1] // (self.count - 1))

    def to_coef(self, beta: Array) -> Array:
        coef = self.coordinates.to_coef(self.by_class(beta))
        return coef.reshape(*beta.shape[:-1], (self.count - 1) * self.data.width)

    def pull(self, gradient: Array) -> Array:
        """A gradient in `coef`, as one in beta."""
        return self.coordinates.matrix(self.by_class(gradient)).ravel()

    def linear_predictors(self, beta: Array) -> Array:
        """(classes, n), with 0 for the first."""
        return np.vstack([np.zeros(len(self.Z)), self.by_class(beta) @ self.Z.T])

    def probabilities(self, beta: Array, possible: BoolArray | None) -> tuple[Array, Array]:
        """(classes, n) the probabilities, of which only the `possible` are not 0; and each case's loss."""
        eta = self.linear_predictors(beta)
        eta = eta if possible is None else np.where(possible, eta, -np.inf)
        eta -= eta.max(axis=0)
        odds = np.exp(eta)
        total = odds.sum(axis=0)
        return odds / total, np.log(total) - eta[self.classes, np.arange(len(total))]

    def slopes(self, p: Array) -> Array:
        """(classes, n) of each loss in its linear predictors: ``p - y``, without cancellation where p is near 1."""
        others = np.where(self.own, 0.0, p)
        return others - self.own * others.sum(axis=0)

    def information(self, p: Array, weight: Array) -> Array:
        """The Hessian in beta at some weights, without the penalty."""
        width, size = self.Z.shape[1], (self.count - 1) * self.Z.shape[1]
        total, rooted = np.zeros((size, size)), (p[1:] * np.sqrt(weight)).T
        for rows in self.data.slices(size):
            each = (rooted[rows, :, None] * self.Z[rows, None]).reshape(-1, size)
            total -= np.dot(each.T, each)
        for k in range(1, self.count):
            own = slice((k - 1) * width, k * width)
            total[own, own] = gram(self.Z, weight * p[k] * np.delete(p, k, axis=0).sum(axis=0))
        return total


@dataclass(frozen=True, eq=False)
class Objective:
    """A `newton.Objective` in theta, where ``beta = basis @ theta``."""

    problem: Problem
    possible: BoolArray | None
    basis: Array | None  # None for the identity
    quadratic, canonical = False, True

    @property
    def loss(self) -> Self:
        return self

    def beta(self, theta: Array) -> Array:
        return theta if self.basis is None else self.basis @ theta

    @np.errstate(all="ignore")
    def evaluate(self, beta: Array, last: Point | None) -> Point:
        problem, weight, theta = self.problem, self.problem.data.weight, beta
        beta = self.beta(theta)
        (p, losses), pull = problem.probabilities(beta, self.possible), problem.penalty @ beta
        gradient = ((problem.slopes(p)[1:] * weight) @ problem.Z).ravel() + pull
        moved = np.inf if last is None else self._largest_move(theta - last.beta)
        gradient = gradient if self.basis is None else gradient @ self.basis
        return Point(theta, weight @ losses + beta @ pull / 2, gradient, p, moved)

    def _largest_move(self, step: Array) -> float:
        problem = self.problem
        moves = problem.linear_predictors(self.beta(step))
        moves -= moves[problem.classes, np.arange(moves.shape[1])]
        counted = (problem.data.weight > 0) & (True if self.possible is None else self.possible)
        return float(np.abs(moves).max(where=counted, initial=0.0))

    def factor(self, p: Array) -> Cholesky | None:
        hessian = self.problem.information(p, self.problem.data.weight) + self.problem.penalty
        return Cholesky.of(
            hessian if self.basis is None else self.basis.T @ hessian @ self.basis, rescale=False
        )

    def direction(self, point: Point, scoring: bool = False) -> Direction | None:
        factor = self.factor(point.hessian)
        return None if factor is None else Direction(-factor.solve(point.gradient), True, factor)
