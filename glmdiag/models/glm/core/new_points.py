"""The influence function at points that were not in the data, and its sampling error by the delta method."""

import numpy as np

from glmdiag._typing import Array
from glmdiag.errors import warn
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.numerics.rows import Block, dense, gram
from glmdiag.numerics.sandwich import SIGNS, clusterings, sum_by


@np.errstate(all="ignore")
def influence_at(fit: Inference, points: Block) -> Array:
    """``I(x, y) = -H^-1 x g(x, y)`` for each of `points`, on the original columns."""
    points = fit.coordinates.block(points)
    slopes = points.prior * fit.loss.slope(points.scores(fit.beta), points.y)
    rows = dense(points.X)
    if is_wide(fit.rows):  # one solve each spares it a p-by-p matrix
        directions = np.array([fit.observed.solve(x) for x in rows]).reshape(rows.shape)
    else:
        directions = fit.observed.factor.solve(rows.T).T
    return fit.coordinates.to_coef(-fit.nobs * slopes[:, None] * directions, np.nan)


def influence_errors(cases: FittedCases, points: Block) -> Array:
    """Standard errors of `influence_at`, the points held fixed.

    A training case j moves I through the Hessian directly, and through the coefficients, which change both
    the Hessian and the point's own gradient. The variance is that of the sum of these effects, psi_j.
    """
    fit, block = cases.inference, cases.block
    inverse = fit.nobs * fit.observed.inverse  # H^-1
    contrasts = fit.coordinates.to_coef(inverse, np.nan)  # H^-1 c, a column for each coefficient
    points = fit.coordinates.block(points)
    with np.errstate(all="ignore"):
        _, slopes, curvatures = fit.loss.terms(points.scores(fit.beta), points.y)
        third = block.weighted(fit.loss.third(cases.eta, block.y)) / fit.nobs
    slope, curvature = (block.weighted(each, block.prior * cases.active) for each in cases.terms[1:])

    variances = np.empty((len(points), contrasts.shape[1]))
    for point, (x, prior) in enumerate(zip(dense(points.X), points.prior, strict=True)):
        along = block.X @ (-prior * slopes[point] * (inverse @ x))  # x_j' I
        via_coef = (
            inverse @ (prior * curvatures[point] * np.outer(x, x) + gram(block.X, third * along)) @ contrasts
        )
        psi = slope[:, None] * (block.X @ via_coef) - (curvature * along)[:, None] * (block.X @ contrasts)
        psi -= block.count @ psi / fit.nobs
        if block.cluster is None:
            variances[point] = block.count @ psi**2
        else:
            terms = (sum_by(keys, psi, block.count).sums for keys in clusterings(block.cluster))
            variances[point] = sum(
                sign * np.square(sums).sum(axis=0) for sign, sums in zip(SIGNS, terms, strict=False)
            )
    if (negative := variances < 0).any():
        warn(
            "Some two-way variances of the influence are negative, so their standard errors are NaN. Cluster one way."
        )
    return np.sqrt(np.where(negative, np.nan, variances)) / fit.nobs
