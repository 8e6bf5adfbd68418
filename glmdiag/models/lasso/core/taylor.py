"""The correlations of a logistic or Poisson lasso near its fit, by Taylor tensors, at no cost per row.

A row's mean is expanded in the move t of its score. Each of its first five derivatives is at most ``e^|t|`` times the
row's curvature, which bounds what is left out. Everything is in the units of the `Tableau`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from math import comb, factorial
from typing import Self

import numpy as np

from glmdiag._typing import Array, BoolArray
from glmdiag._work import pieces_of
from glmdiag.models.lasso.core.fit import LassoFit
from glmdiag.models.lasso.core.problem import FAMILIES
from glmdiag.numerics.rows import gram, norms, whitened
from glmdiag.numerics.tensors import orderings

_FEWEST_ROWS, _FEWEST_FITS = 1000, 500
_MOST_NUMBERS, _NUMBERS_AT_ONCE = 1 << 23, 1 << 18
_ELEMENTWISE_FLOPS, _PASSES = 200, 3
_SHARE = 0.5  # of the least tolerance of a column, that may be left out


@dataclass(frozen=True, eq=False)
class Taylor:
    moving: BoolArray  # the columns that are selected, or that a deletion may well select
    degree: int
    root: Array  # a change times this is d, and no score moves further than ``reach |d|``
    reach: float
    bound: float  # of what is left out, in tolerances, over ``|d|^(degree + 1) e^(reach |d|)``
    tensors: tuple[Array, ...] = ()  # from the second power on: (monomials, all columns)

    @classmethod
    def of(cls, fit: LassoFit, fits: int) -> Self | None:
        """Of the degree that costs least for so many fits; None if passes over the rows cost less."""
        problem, (n, p) = fit.problem, fit.problem.Z.shape
        if fit.status or problem.is_quadratic or n < max(_FEWEST_ROWS, p) or fits < _FEWEST_FITS:
            return None
        tableau, some = fit.tableau, slice(None, None, 1 + n // 1000)
        if not (tableau.exists and tableau.selected.any()):
            return None
        moves = tableau.rates(tableau.Z[some] * tableau.pull[some, None])
        margins = tableau.l1 - np.abs(tableau.correlations)
        moving = tableau.selected | (margins < 3 * np.quantile(np.abs(moves), 0.99, axis=0))
        Z, count = tableau.Z[:, moving] * problem.used[:, None], int(moving.sum())
        root, z = whitened(Z, tableau.curvature)
        lengths, tolerance = norms(z.T), tableau.tolerance[tableau.tolerance > 0].min()

        by_rows = float(_PASSES * fits * n * (2 * p + _ELEMENTWISE_FLOPS))
        best, least = None, by_rows
        for degree in (2, 3, 4):
            if (size := p * comb(count + degree, degree)) > _MOST_NUMBERS:
                break
            # By Cauchy and Schwarz, since each column has norm 1 under the curvatures.
            largest = np.linalg.eigvalsh(gram(z.T, tableau.curvature * lengths ** (2 * degree)))[-1]
            bound = np.sqrt(largest) / factorial(degree + 1) / tolerance
            each = cls(moving, degree, root, lengths.max(), bound)
            cost = size * (n + _PASSES * fits) + by_rows * np.mean(~each.holds_for(moves * tableau.selected))
            best, least = (each, cost) if cost < least else (best, least)
        return best and replace(best, tensors=_tensors(fit, Z, best.degree))

    @np.errstate(over="ignore")
    def holds_for(self, changes: Array, aim: float = 1.0) -> BoolArray:
        """Where little of `aim` times the tolerance is left out."""
        size = norms(changes[:, self.moving] @ self.root)
        left_out = self.bound * size ** (self.degree + 1) * np.exp(self.reach * size)
        return (left_out <= _SHARE * aim) & ~changes[:, ~self.moving].any(axis=1)

    def beyond_linear(self, changes: Array) -> Array:
        """What the gradient gains on each row of `changes`, besides its product with the Hessian."""
        result = np.zeros(changes.shape)
        for part in pieces_of(len(changes), max(_NUMBERS_AT_ONCE // len(self.tensors[-1]), 64)):
            powers = _monomials(changes[part][:, self.moving].T, self.degree)
            for products, tensor in zip(powers, self.tensors, strict=True):
                result[part] += products.T @ tensor
        return result


def _monomials(vectors: Array, degree: int) -> Iterator[Array]:
    """For each power from 2 on, the products of each column's entries, ordered as `combinations_with_replacement`."""
    products = vectors = np.ascontiguousarray(vectors)
    for power in range(1, degree):
        lengths = [comb(len(vectors) - first + power - 1, power) for first in range(len(vectors))]
        products = np.vstack(
            [each * products[-length:] for each, length in zip(vectors, lengths, strict=True)]
        )
        yield products


def _tensors(fit: LassoFit, Z: Array, degree: int) -> tuple[Array, ...]:
    problem, tableau, family = fit.problem, fit.tableau, FAMILIES[fit.data.family]
    means = family.mean(np.where(problem.used, tableau.Z @ tableau.beta + problem.offset, 0.0))
    derivative, weights, divisors = family.variance, [], []
    for power in range(2, degree + 1):
        weights.append(tableau.curvature * derivative.deriv()(means))
        derivative = derivative.deriv() * family.variance
        monomials = combinations_with_replacement(range(Z.shape[1]), power)
        divisors.append(np.array([[factorial(power) / orderings(each)] for each in monomials]))
    totals = [np.zeros((len(each), tableau.Z.shape[1])) for each in divisors]
    for rows in pieces_of(len(Z), max(_NUMBERS_AT_ONCE // len(totals[-1]), 64)):
        for total, products, weight in zip(totals, _monomials(Z[rows].T, degree), weights, strict=True):
            total += products @ (tableau.Z[rows] * weight[rows, None])
    return tuple(map(np.divide, totals, divisors))
