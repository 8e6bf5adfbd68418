"""Weighted least squares on the dummies D of the absorbed factors, which are never made dense.

The first factor is removed by its means. With d~ the other dummies less their means within its levels, that
leaves the normal equations ``C = sum w d~ d~'``.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from glmdiag._typing import Array, IntArray, Matrix
from glmdiag._work import over_spans
from glmdiag.errors import FitError
from glmdiag.models.panel.core.factors import Factors
from glmdiag.models.panel.core.inverse import (
    EASY_BLOCK,
    LARGEST_BLOCK,
    Inverse,
    invert,
    reciprocal,
    sample,
    times_inverse,
)

_TOLERANCE = 1e-13  # of conjugate gradients, relative to the column
_MOST_ITERATIONS, _ITERATIONS_TRIED = 50_000, 200
_PROBES = 32
_ROWS_AT_ONCE = 512


class Projection:
    def __init__(self, factors: Factors, weights: Array) -> None:
        self.factors, self.weights = factors, weights
        self.totals = np.bincount(factors.first, weights, factors.n_first)
        self._inverse_totals = reciprocal(self.totals) * bool(factors)
        self._has_tried_inverting = False

    def residuals(self, columns: Array) -> Array:
        """What the effects leave of each column."""
        return self.fit(columns)[0]

    def fit(self, columns: Array) -> tuple[Array, Array, Array]:
        """The residuals, the first factor's effects and the others' effects."""
        factors = self.factors
        first = self._averager @ columns
        left = columns - first.take(factors.first, axis=0)
        if not factors.n_others:
            return left, first, first[:0]
        weighted = left * self.weights[:, None]
        others = self.solve(factors.dummies.T @ weighted, np.sqrt(np.einsum("ij,ij->j", weighted, left)))
        shift = self._means @ others
        left -= factors.dummies @ others
        left += shift.take(factors.first, axis=0)
        return left, first - shift, others

    def solve(self, columns: Array, sizes: Array | float) -> Array:
        """``C^- columns``. Conjugate gradients are tried for as long as a factorisation would take.

        `sizes` are those of what the columns are differences of, and so set the level of their rounding.
        """
        budget = min(
            int(self._cost_of_inverting / (self._iteration_cost * columns.shape[1])), _ITERATIONS_TRIED
        )
        worth_trying = budget >= 10 and not self._has_tried_inverting
        if worth_trying and (solution := self._iterate(columns, sizes, budget)) is not None:
            return solution
        if self.inverse is not None:
            return self.inverse.solve(columns)
        if (solution := self._iterate(columns, sizes, _MOST_ITERATIONS)) is None:
            raise FitError(
                "The absorbed effects did not converge: their levels are too many and too weakly connected. "
                "Absorb fewer factors, or keep a well-connected part of the data."
            )
        return solution

    @cached_property
    def inverse(self) -> Inverse | None:
        """Of C, if it is within reach."""
        self._has_tried_inverting, means = True, self._means
        if np.diff(means.indptr).max() > LARGEST_BLOCK:
            return None
        rooted = sparse.diags_array(np.sqrt(self.totals)) @ means
        if means.shape[1] <= LARGEST_BLOCK and 20 * means.nnz > means.shape[0] * means.shape[1]:
            rooted = rooted.toarray()
            return invert(self._gram, rooted.T @ rooted, self._gram.diagonal())
        by_level, step = rooted.T.tocsr(), _ROWS_AT_ONCE // 4
        strips = over_spans(
            lambda starts: by_level[starts[0] : starts[-1] + step] @ rooted, range(0, means.shape[1], step)
        )
        return invert(self._gram, sparse.vstack(strips, "csr"), self._gram.diagonal())

    @property
    def is_exact(self) -> bool:
        """Whether `leverages` are."""
        return not self.factors.n_others or self.inverse is not None

    @property
    def rank(self) -> int | None:
        """Of D; None if it is out of reach."""
        first = int(np.count_nonzero(self._inverse_totals))
        if not self.factors.n_others:
            return first
        return None if self.inverse is None else first + self.inverse.rank

    @property
    def cost(self) -> float:
        """Operations to find the `leverages`."""
        return 30.0 * self.factors.n_rows + (self._cost_of_inverting if self.factors.n_others else 0.0)

    @property
    def row_cost(self) -> float:
        """Operations for each row of `blocks` that cross the first factor's levels."""
        if not self.factors.n_others:
            return 0.0
        return (
            self.inverse.cost + 100.0 * self.factors.n_others if self.inverse else 50 * self._iteration_cost
        )

    @cached_property
    def leverages(self) -> Array:
        """``d'(D'WD)^- d`` for each row of positive weight. Unless `is_exact`, an estimate from random probes."""
        if self.is_exact:
            return self._within_levels(np.arange(self.factors.n_rows)[:, None])[:, 0, 0]
        # The share of a probe that the effects fit, among all that the first factor leaves, is never outside [0, 1].
        rng, first = np.random.default_rng(0), self.factors.first
        inverse_weights, fitted, left = reciprocal(self.weights), *np.zeros((2, len(first)))
        for _ in range(_PROBES // 4):
            probes = rng.choice([-1.0, 1.0], (len(first), 4)) * np.sqrt(inverse_weights)[:, None]
            probes -= (self._averager @ probes)[first]
            residuals = self.residuals(probes)
            fitted += np.square(probes - residuals).sum(axis=1)
            left += np.square(residuals).sum(axis=1)
        own = self._inverse_totals[first]
        return own + (inverse_weights - own) * fitted * reciprocal(fitted + left)

    def blocks(self, rows: IntArray) -> Array:
        """(k, s, s) ``d_i'(D'WD)^- d_j`` for each of k sets of s rows of positive weight, exactly."""
        nested = self.have_entries(rows)
        if nested.all():
            return self._within_levels(rows)
        blocks, crossing = np.empty((*rows.shape, rows.shape[1])), np.flatnonzero(~nested)
        if nested.any():
            blocks[nested] = self._within_levels(rows[nested])
        step = max(_ROWS_AT_ONCE // rows.shape[1], 1)
        for start in range(0, len(crossing), step):
            blocks[crossing[start : start + step]] = self._across_levels(rows[crossing[start : start + step]])
        return blocks

    def have_entries(self, rows: IntArray) -> Array:
        """For each set, whether its block needs no solve."""
        if not self.factors.n_others:
            return np.ones(len(rows), bool)
        first = self.factors.first[rows]
        return (first == first[:, :1]).all(axis=1) & self.is_exact

    def _by_first_factor(self, rows: IntArray) -> Array:
        first = self.factors.first[rows]
        return (first[:, :, None] == first[:, None, :]) * self._inverse_totals[first][:, :, None]

    def _within_levels(self, rows: IntArray) -> Array:
        blocks = self._by_first_factor(rows)
        if self.factors.n_others:
            assert self.inverse is not None
            halves, levels = self._terms_of_means[rows], np.moveaxis(self.factors.others[rows], -1, 0)
            blocks += halves[:, :, None] + halves[:, None, :]
            for one in levels:
                for another in levels:
                    blocks += self.inverse.entries(one[:, :, None], another[:, None, :])
        return blocks

    def _across_levels(self, rows: IntArray) -> Array:
        distinct, places = np.unique(rows, return_inverse=True)
        places = places.reshape(rows.shape)
        centred = self.factors.dummies[distinct] - self._means[self.factors.first[distinct]]
        sizes = np.sqrt(reciprocal(self._gram.diagonal())[self.factors.others[distinct]].sum(axis=1))
        parts = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(distinct), _ROWS_AT_ONCE))
        products = np.hstack([centred @ self.solve(centred[part].toarray().T, sizes[part]) for part in parts])
        return self._by_first_factor(rows) + products[places[:, :, None], places[:, None, :]]

    @cached_property
    def _terms_of_means(self) -> Array:
        """``m'C^- m / 2 - d'C^- m`` for each row, m being its level's mean of the other dummies d."""
        assert self.inverse is not None
        products, forms = times_inverse(self._means, self.inverse)
        first = self.factors.first
        return forms[first] / 2 - sum(sample(products, first, levels) for levels in self.factors.others.T)

    @cached_property
    def _averager(self) -> Matrix:
        return self.factors.adder(self.weights * self._inverse_totals[self.factors.first])

    @cached_property
    def _means(self) -> Matrix:
        return self._averager @ self.factors.dummies

    @cached_property
    def _gram(self) -> Matrix:
        """Of the other dummies."""
        factors, size = self.factors, self.factors.n_others
        totals = sum(np.bincount(levels, self.weights, size) for levels in factors.others.T)
        gram = sparse.diags_array(totals, format="csr")
        for place, one in enumerate(factors.others.T):
            for another in factors.others.T[:place]:
                pairs = sparse.csr_array((self.weights, (one, another)), (size, size))
                gram = gram + pairs + pairs.T
        return gram

    @property
    def _iteration_cost(self) -> float:
        return 1e5 + 4.0 * self._means.nnz + 2.0 * self._gram.nnz

    @cached_property
    def _cost_of_inverting(self) -> float:
        counts = np.diff(self._means.indptr).astype(float)
        side = self.factors.n_others
        return 8 * (counts @ counts) + 10 * side * min(side, EASY_BLOCK) + min(side, LARGEST_BLOCK) ** 3 / 60

    def _iterate(self, columns: Array, sizes: Array | float, iterations: int) -> Array | None:
        """In units of each level's own weight, in which the tolerance means the same for all."""
        means, across, gram = self._means, self._means.T, self._gram
        scale = gram.diagonal()
        unit = np.sqrt(reciprocal(scale))
        diagonal = scale - across.power(2) @ self.totals
        unit *= reciprocal(diagonal, scale) > 0

        def multiply(v: Array) -> Array:
            v = unit * v
            return unit * (gram @ v - across @ (self.totals * (means @ v)))

        matrix = LinearOperator(gram.shape, multiply, dtype=float)
        preconditioner = sparse.diags_array(scale * reciprocal(diagonal, scale))
        solution, columns = np.empty(columns.shape), unit[:, None] * columns
        for j, size in enumerate(np.maximum(np.linalg.norm(columns, axis=0), sizes)):
            with np.errstate(all="ignore"):
                solution[:, j], failed = cg(
                    matrix,
                    columns[:, j],
                    rtol=0,
                    atol=_TOLERANCE * size,
                    maxiter=iterations,
                    M=preconditioner,
                )
            if failed:
                return None
        return unit[:, None] * solution
