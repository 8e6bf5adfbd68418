"""The local model by which a search tries sets of rows without refitting, for a fit without instruments."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.models.panel.core.regression import Regression
from glmdiag.protocol import SecondOrder

_MOST_CASES = 600
_TRACE = 1e-6  # of its weight: what a deleted row keeps, so that a level which it emptied still has an effect


@dataclass(frozen=True, eq=False)
class PanelQuadratic:
    """See `protocol.Quadratic`. The effects get only as many coordinates as the cases at hand can tell apart."""

    fit: PanelFit
    exact = False

    @property
    def can_whiten(self) -> bool:
        return self.fit.regression.projection.is_exact

    @property
    def most_cases(self) -> float:
        return _MOST_CASES if self.fit.data.factors else np.inf

    def last_of_a_column(self, cases: IntArray, among: BoolArray) -> BoolArray:
        return np.zeros(len(cases), bool)

    def leverages(self) -> Array:
        return self.fit.regression.weights * self.fit.leverages()

    def expand(self, cases: IntArray, gradient: Array) -> SecondOrder:
        fit, data = self.fit, self.fit.data
        if not len(cases):
            nothing = np.zeros(0)
            return SecondOrder(
                fit.regression.X[:0], nothing, nothing, fit.regression.coordinates.pull(gradient)
            )
        # Singletons count here, since restoring a row can bring its partner back.
        scale = data.y + 0.1 * (data.y == 0) if data.poisson else np.ones(len(data.y))
        weights, fitted = fit.regression.weights.copy(), fit.regression.weights > 0
        weights[fit.singletons] = (fit.case_weights * data.prior * scale)[fit.singletons]
        weights[cases] += _TRACE * (data.prior * scale)[cases] * (weights[cases] == 0)
        eta = np.where(fitted, fit.eta, np.log(scale) if data.poisson else data.y)
        regression = Regression.of(data, weights, eta - data.offset)
        eta = (eta - regression.residuals)[cases]
        with np.errstate(over="ignore"):
            mean, curvature = (np.exp(eta),) * 2 if data.poisson else (eta, np.ones(len(cases)))

        _, examples, cell = np.unique(data.factors.cells[cases], return_index=True, return_inverse=True)
        on_effects = _root(regression.projection.blocks(cases[examples][None])[0])[cell]
        direction = np.r_[regression.coordinates.pull(gradient), np.zeros(on_effects.shape[1])]
        z, prior = np.hstack([regression.X[cases], on_effects]), data.prior[cases]
        return SecondOrder(z, prior * (mean - data.y[cases]), prior * curvature, direction)


def _root(products: Array) -> Array:
    """R of full column rank with ``R R' = products``."""
    if not (sizes := np.sqrt(np.maximum(products.diagonal(), 0))).all():
        return products[:, :0]
    lower, order, rank, _ = linalg.lapack.dpstrf(products / sizes / sizes[:, None], 1e-13, lower=1)
    return sizes[:, None] * np.tril(lower)[np.argsort(order), :rank]
