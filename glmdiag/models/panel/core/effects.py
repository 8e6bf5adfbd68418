"""The absorbed effects themselves, and the linear predictor of rows that are not in the fit."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from glmdiag._typing import Array, IntArray
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.models.panel.core.projection import Projection
from glmdiag.models.panel.core.regression import Regression


def effects_of(fit: PanelFit, values: Array | None = None) -> list[Array]:
    """By factor and level; NaN for a level with no row in the fit. `values` replace the effects' fitted sum.

    Within each group of levels that links a later factor to the first, that factor's first level has effect 0.
    """
    data, rows = fit.data, fit.regression.weights > 0
    values = fit.eta - data.offset - data.X @ fit.coef if values is None else values
    _, first, others = Projection(data.factors, rows * 1.0).fit(np.where(rows, values, 0.0)[:, None])
    effects, codes = (
        data.factors.by_factor(first[:, 0], others[:, 0]),
        [each[rows] for each in data.factors.codes],
    )
    for later, own in zip(effects[1:], codes[1:], strict=True):
        size = len(later) + len(effects[0])
        links = sparse.csr_array((np.ones(len(own)), (own, len(later) + codes[0])), (size, size))
        component = connected_components(links, directed=False)[1]
        shift = np.r_[later, np.zeros(len(effects[0]))][np.unique(component, return_index=True)[1]][component]
        later -= shift[: len(later)]
        effects[0] += shift[len(later) :]
    return [
        np.where(np.bincount(own, minlength=len(each)), each, np.nan)
        for each, own in zip(effects, codes, strict=True)
    ]


def linear_predictor(fit: PanelFit, X: Array, codes: list[IntArray]) -> Array:
    """Without any offset. NaN for a code of -1, and wherever the data leave the value open."""

    def total(coef: Array, effects: list[Array]) -> Array:
        return X @ coef + sum(np.append(each, np.nan)[own] for each, own in zip(effects, codes, strict=True))

    # A row is determined if it gets its own value back from a fit to the rows' values at random parameters.
    data, rng, rows = fit.data, np.random.default_rng(0), fit.regression.weights > 0
    sizes = np.abs(data.X[rows]).max(axis=0, initial=0.0)
    coef = rng.uniform(1, 2, len(sizes)) / np.where(sizes > 0, sizes, 1.0)
    effects = [rng.uniform(1, 2, size) for size in data.factors.sizes]
    values = data.X @ coef + sum(each[own] for each, own in zip(effects, data.factors.codes, strict=True))
    again = Regression.of(data.without_instruments(), rows * 1.0, values)
    found = again.coordinates.to_coef(again.beta)
    error = total(found, effects_of(fit, values - data.X @ found)) - total(coef, effects)
    return np.where(abs(error) < 1e-6 * (1 + abs(X) @ coef), total(fit.coef, effects_of(fit)), np.nan)
