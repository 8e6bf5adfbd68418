"""Deleting rows or sets from a `Regression` in closed form, with the effects and the first stage moving too.

With F the effects' hat matrix, deleting S takes ``U_S'(I - F_SS)^+ U_S`` from the cross-products of any columns U
that are free of the effects. The pseudo-inverse covers levels that S empties.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.panel.core.regression import Regression
from glmdiag.numerics.removal import padded
from glmdiag.numerics.rows import squared_norms
from glmdiag.numerics.sandwich import LEVERAGE_ONE, adder

_NEARLY_SINGULAR = 1e-6
_NOISE = 1e-18  # the leverage in the regressors that rounding can leave to a row which the effects fit
_NUMBERS_AT_ONCE = 1 << 21


class Changes(NamedTuple):
    beta: Array  # (k, rank)
    unsettled: BoolArray  # where only a refit can tell, or would be quicker


class Deletion:
    def __init__(self, regression: Regression) -> None:
        self.regression = regression

    def of_rows(self, rows: IntArray, share: Array | float, leverages: Array) -> Changes:
        """Take a `share` of each row's weight. `leverages` are the effects', per unit of weight."""
        fit = self.regression
        taken = fit.weights[rows] * share
        slack = 1 - taken * leverages
        x, e = fit.X[rows], fit.residuals[rows]
        size, factor = squared_norms(x), _over(taken, slack)
        unsettled = (slack < LEVERAGE_ONE) & (taken * size > _NOISE)
        if not fit.has_instruments:
            left = 1 - factor * size
            return Changes(x * (-factor * e / _or_nan(left))[:, None], unsettled | (left < _NEARLY_SINGULAR))

        # The normal equations change by -aa' + bb', for which Woodbury's identity needs a 2-by-2 inverse.
        root, other_root = np.sqrt(factor), np.sqrt(_over(taken, slack - taken * squared_norms(fit.Z[rows])))
        a, b = x * root[:, None], (x - fit.fitted[rows]) * other_root[:, None]
        e_a, e_b = e * root, (e - fit.explained_residuals[rows]) * other_root
        aa, ab, bb = 1 - squared_norms(a), np.einsum("ij,ij->i", a, b), 1 + squared_norms(b)
        determinant = aa * bb + ab**2
        on_a, on_b = (ab * e_b - bb * e_a), (aa * e_b + ab * e_a)
        beta = (a * on_a[:, None] + b * on_b[:, None]) / _or_nan(determinant)[:, None]
        return Changes(beta, unsettled | (determinant < _NEARLY_SINGULAR * bb * (2 - aa)))

    def of_sets(self, sets: Sequence[IntArray], most_operations: float) -> Changes:
        """A set that would take more than `most_operations` is left unsettled."""
        fit, count = self.regression, len(sets)
        changes = Changes(np.zeros((count, fit.rank)), np.zeros(count, bool))
        for which, rows, filled in padded(sets):
            numbers = rows.size * self._columns.shape[1] + len(rows) * self._columns.shape[1] ** 2
            for part in np.array_split(np.arange(len(rows)), min(-(-numbers // _NUMBERS_AT_ONCE), len(rows))):
                lost, costly = self._lost_products(rows[part], filled[part], most_operations)
                changes.beta[which[part]], singular = self._solve(lost)
                changes.unsettled[which[part]] = costly | singular
        return changes

    @cached_property
    def _columns(self) -> Array:
        """The instruments if there are any, the regressors and the residuals."""
        fit = self.regression
        return np.column_stack([*[fit.Z] * fit.has_instruments, fit.X, fit.residuals])

    @cached_property
    def _products(self) -> Array:
        return self._columns.T @ (self._columns * self.regression.weights[:, None])

    def _lost_products(
        self, rows: IntArray, filled: Array, most_operations: float
    ) -> tuple[Array, BoolArray]:
        """Rows that agree in every factor act on the effects as one, at their mean."""
        projection, weights = self.regression.projection, self.regression.weights[rows] * filled
        columns, costly = self._columns[rows], np.zeros(len(rows), bool)
        lost = (columns * weights[:, :, None]).mT @ columns
        if not projection.factors or not weights.any():
            return lost, costly
        owner, rows, columns, weights = (
            np.nonzero(weights)[0],
            *(each[weights > 0] for each in (rows, columns, weights)),
        )
        keys = owner * projection.factors.n_rows + projection.factors.cells[rows]
        _, examples, cell = np.unique(keys, return_index=True, return_inverse=True)
        roots = np.sqrt(np.bincount(cell, weights))
        rooted_means = adder(cell, len(roots), weights / roots[cell]) @ columns
        sizes = np.bincount(owner[examples], minlength=len(lost))
        starts = np.cumsum(sizes) - sizes
        for size in np.unique(sizes[sizes > 0]).tolist():
            which = np.flatnonzero(sizes == size)
            solves = ~projection.have_entries(rows[examples[starts[which, None] + np.arange(size)]])
            costly[which] = size**3 + size * solves * projection.row_cost / 10 > most_operations
            which, step = which[~costly[which]], max(_NUMBERS_AT_ONCE // size**2, 1)
            for some in (which[start : start + step] for start in range(0, len(which), step)):
                cells = starts[some, None] + np.arange(size)
                hats = (
                    projection.blocks(rows[examples[cells]])
                    * roots[cells][:, :, None]
                    * roots[cells][:, None]
                )
                values, vectors = np.linalg.eigh(hats)
                rotated = vectors.mT @ rooted_means[cells]
                lost[some] += (rotated * (_over(1.0, 1 - values) - 1)[:, :, None]).mT @ rotated
        return lost, costly

    def _solve(self, lost: Array) -> tuple[Array, BoolArray]:
        left, rank = self._products - lost, self.regression.rank
        if self.regression.has_instruments:
            z = self.regression.Z.shape[1]
            values, vectors = np.linalg.eigh(left[:, :z, :z])
            unsure = ((values > 1e-12) & (values < _NEARLY_SINGULAR)).any(axis=1)
            rotated = vectors.mT @ left[:, :z, z:] * np.sqrt(_over(1.0, values))[:, :, None]
            left, scale = rotated.mT @ rotated, np.sqrt(self._products.diagonal()[z:-1].max())
        else:
            unsure, scale = np.zeros(len(left), bool), 1.0
        matrices = left[:, :rank, :rank]
        unsure |= np.linalg.eigvalsh(matrices)[:, 0] < _NEARLY_SINGULAR * scale
        matrices[unsure] = np.eye(rank)
        return np.linalg.solve(matrices, left[:, :rank, -1:])[:, :, 0], unsure


def _over(values: Array | float, slack: Array) -> Array:
    """0 where there is no slack, as in a pseudo-inverse."""
    return values / np.where(slack > LEVERAGE_ONE, slack, np.inf)


def _or_nan(values: Array) -> Array:
    return np.where(values > 0, values, np.nan)
