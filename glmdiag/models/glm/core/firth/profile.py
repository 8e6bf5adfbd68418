"""Penalised likelihood-ratio tests and profile intervals, as logistf's.

A restricted fit keeps the penalty of the whole model. So two Firth fits with different columns cannot be compared.
"""

import numpy as np
from scipy import linalg

from glmdiag._typing import Array, IntArray
from glmdiag.models.glm.core.firth.fit import FirthInference
from glmdiag.models.glm.core.firth.search import find_peaks

_MAX_DOUBLINGS = 40


def ratio_statistic(fit: FirthInference, columns: IntArray, values: Array | float = 0.0) -> float:
    """Twice the fall of the penalised log-likelihood when some coefficients are held; NaN if no fit is found."""
    optimum, axes = fit.optimum, fit.expected.whitening
    contrasts = fit.coordinates.to_coef(axes.T)[:, columns]
    turn, triangle = linalg.qr(contrasts)
    gaps = values - fit.estimate.coef[columns]
    held, free = np.split(axes @ turn, [len(columns)], axis=1)
    nearest = fit.beta + held @ linalg.solve_triangular(triangle[: len(columns)], gaps, trans="T")
    peaks = find_peaks(optimum.block, nearest, free, nearest)
    return max(2 * (peaks[0].value() - optimum.value()), 0.0) if peaks else np.nan


def ratio_limit(fit: FirthInference, column: int, error: float, cutoff: float) -> float:
    """Where the signed root of `ratio_statistic` is `cutoff`; NaN if that is not found. `error` sets the scale."""
    from scipy.optimize import brentq

    def value(steps: float) -> float:
        return float(fit.estimate.coef[column] + steps * cutoff * error)

    def shortfall(steps: float) -> float:
        return abs(cutoff) - np.sqrt(ratio_statistic(fit, np.array([column]), value(steps)))

    inside, outside = 0.0, 1.0
    for _ in range(_MAX_DOUBLINGS):
        if np.isnan(short := shortfall(outside)):
            outside = (inside + outside) / 2
        elif short > 0:
            inside, outside = outside, 2 * outside
        else:
            try:
                steps = brentq(shortfall, inside, outside, xtol=1e-9)
            except ValueError:  # it met a value with no fit
                break
            return value(steps) if abs(shortfall(steps)) < 1e-4 else np.nan
    return np.nan
