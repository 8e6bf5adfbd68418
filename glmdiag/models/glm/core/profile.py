"""Profile likelihood intervals: where the deviance, minimised over the other coefficients, has risen enough."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmdiag._typing import Array
from glmdiag.models.glm.core.fit import Estimate
from glmdiag.models.glm.core.inference import Inference
from glmdiag.numerics.rows import Block, dense
from glmdiag.protocol import Status

_MAX_DOUBLINGS = 40


class _NoFitError(Exception):
    """The model cannot be fitted with the coefficient held there."""


def profile_limit(fit: Inference, column: int, covariance: Array, cutoff: float) -> float:
    """The value of a coefficient at which the signed root of the scaled deviance rise equals `cutoff`.

    `covariance` is that of all coefficients with this one. NaN if no such value is found.
    """
    from scipy.optimize import brentq

    others = fit.problem.columns[fit.problem.columns != column]
    coordinates, _ = replace(fit.problem, columns=others).analyse()
    # One step is the Wald limit, with the others moved as they would be if the likelihood were quadratic.
    # Starting there keeps each fit on the same branch where the deviance is not convex.
    step = cutoff * np.nan_to_num(covariance) / np.sqrt(covariance[column])

    def shortfall(steps: float) -> float:
        guess = fit.estimate.coef + steps * step
        problem = replace(
            fit.problem, rows=fit.problem.rows.map(partial(_hold, column, guess[column])), columns=others
        )
        held = fit.at(problem, Estimate(coordinates, coordinates.from_coef(guess), Status.OK))
        if held.estimate.status == Status.NOT_CONVERGED:
            raise _NoFitError
        rise = held.totals.deviance - fit.totals.deviance
        return abs(cutoff) - np.sqrt(max(rise, 0.0) / fit.dispersion)

    inside, outside = 0.0, 1.0
    for _ in range(_MAX_DOUBLINGS):
        try:
            if shortfall(outside) <= 0:
                steps = brentq(shortfall, inside, outside, xtol=1e-10)
                # A jump to another branch changes the sign too, but is no root.
                return (
                    fit.estimate.coef[column] + steps * step[column]
                    if abs(shortfall(steps)) < 1e-4
                    else np.nan
                )
            inside, outside = outside, 2 * outside
        except _NoFitError:
            outside = (inside + outside) / 2
    return np.nan


def _hold(column: int, value: float, block: Block) -> Block:
    return replace(block, offset=block.offset + value * dense(block.X[:, [column]])[:, 0])
