"""Profile likelihood intervals: where the deviance, minimised over the other coefficients, has risen enough."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmdiag.models.glm.fit import Estimate
from glmdiag.models.glm.inference import Inference
from glmdiag.models.glm.rows import Block, dense
from glmdiag.models.protocol import Status

_MAX_DOUBLINGS = 40


class _NoFitError(Exception):
    """The model cannot be fitted with the coefficient held there."""


def profile_limit(fit: Inference, column: int, error: float, cutoff: float) -> float:
    """The value of a coefficient at which the signed root of the scaled deviance rise equals `cutoff`.

    `error` is its standard error, which sets the first step. NaN if no such value is found.
    """
    from scipy.optimize import brentq

    centre, others = fit.estimate.coef[column], fit.problem.columns[fit.problem.columns != column]
    start: Estimate | None = None

    def shortfall(steps: float) -> float:
        nonlocal start
        held = fit.problem.rows.map(partial(_hold, column, centre + steps * cutoff * error))
        problem = replace(fit.problem, rows=held, columns=others)
        start = problem.solve(start)
        if start.status == Status.NOT_CONVERGED:
            raise _NoFitError
        rise = replace(fit, problem=problem, estimate=start).totals.deviance - fit.totals.deviance
        return abs(cutoff) - np.sqrt(max(rise, 0.0) / fit.dispersion)

    inside, outside = 0.0, 1.0
    for _ in range(_MAX_DOUBLINGS):
        try:
            if shortfall(outside) <= 0:
                return centre + brentq(shortfall, inside, outside, xtol=1e-10) * cutoff * error
            inside, outside = outside, 2 * outside
        except _NoFitError:
            outside = (inside + outside) / 2
    return np.nan


def _hold(column: int, value: float, block: Block) -> Block:
    return replace(block, offset=block.offset + value * dense(block.X[:, [column]])[:, 0])
