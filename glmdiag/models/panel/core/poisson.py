"""Poisson regression with absorbed effects, by iteratively reweighted least squares."""

from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, BoolArray
from glmdiag.models.panel.core.data import PanelData
from glmdiag.models.panel.core.regression import Regression

_MOST_ITERATIONS = 200
_TOLERANCE = 1e-10  # of the linear predictor's step, in weighted root mean square
_STILL = 1e-6  # a step below this, on every row but some falling zeros, shows those to be separated
_LOWEST = -600.0


class PoissonFit(NamedTuple):
    regression: Regression  # at the optimum, of the working residuals
    coef: Array
    eta: Array
    separated: BoolArray  # zeros whose mean goes to 0
    rank: int  # of the regressors, before those rows were set aside
    converged: bool


def fit_poisson(data: PanelData, weights: Array, start: Array | None) -> PoissonFit:
    """`start` is a linear predictor, and may be NaN in places."""
    y, coef, rank = data.y, np.zeros(data.X.shape[1]), -1
    weights, separated = weights.copy(), np.zeros(len(y), bool)
    with np.errstate(all="ignore"):
        eta = np.log(np.where(weights > 0, (y + weights @ y / weights.sum()) / 2, 1.0))
    if start is not None:
        eta = np.where(np.isfinite(start) & (weights > 0), start, eta)
    unfitted = eta - data.offset  # the part of eta that the model has yet to account for
    ceiling = eta.max() + 10

    for _ in range(_MOST_ITERATIONS):
        used, mean = weights > 0, np.exp(np.maximum(eta, _LOWEST))
        working = np.where(used, y / mean - 1, 0.0)
        regression = Regression.of(data, weights * mean, unfitted + working)
        step, rank = np.where(used, working - regression.residuals, 0.0), max(rank, regression.rank)
        change, within_model = regression.coordinates.to_coef(regression.beta), not unfitted.any()
        if (
            regression.weights @ step**2 <= _TOLERANCE**2 * regression.weights.sum()
            and abs(step).max() < 1e-3
        ):
            return PoissonFit(regression, coef + change, eta + step, separated, rank, True)
        if within_model and (falling := _separated(y, step)).any():
            separated |= falling
            weights[falling], eta[falling] = 0.0, 0.0
            unfitted, coef = eta - data.offset, np.zeros(len(coef))
            continue
        length = 1.0
        # A Newton step that raises no linear predictor by more than 1 always raises the likelihood.
        while length * step.max() > 1 and not (
            _gains(weights, y, mean, length * step) if within_model else (eta + length * step).max() < ceiling
        ):
            length /= 2
        eta, coef, unfitted = eta + length * step, coef + length * change, (1 - length) * unfitted
    return PoissonFit(regression, coef, eta, separated, rank, False)


def _separated(y: Array, step: Array) -> BoolArray:
    """A direction that lowers some zeros and leaves all else is one in which the likelihood rises for ever."""
    if step.max() > _STILL or step[y > 0].min(initial=0.0) < -_STILL:
        return np.zeros(len(y), bool)
    return (step < -0.1) & (y == 0)


@np.errstate(over="ignore", invalid="ignore")
def _gains(weights: Array, y: Array, mean: Array, step: Array) -> bool:
    return bool(weights @ (y * step - mean * np.expm1(step)) > 0)
