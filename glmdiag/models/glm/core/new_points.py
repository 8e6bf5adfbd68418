"""The influence function at points that were not in the data, and its sampling error by the delta method."""

from dataclasses import replace

import numpy as np

from glmdiag._memory import memory_limit, require_memory
from glmdiag._typing import Array
from glmdiag._work import pieces_of
from glmdiag.errors import UnsupportedError, warn
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.numerics.rows import Block, dense, gram
from glmdiag.numerics.sandwich import SIGNS, clusterings, sum_by, ways_of

_NUMBERS_AT_ONCE = 1 << 19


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
    fit, block, points = cases.inference, cases.block, cases.inference.coordinates.block(points)
    require_memory(
        6.0 * block.width**2 + 6.0 * len(points) * block.width,
        f"The errors of {len(points):,} points' influence on {block.width:,} coefficients",
        "Leave out se=True, or give fewer points at a time.",
        UnsupportedError,
    )
    inverse, X = fit.nobs * fit.observed.inverse, dense(points.X)  # H^-1
    contrasts = fit.coordinates.to_coef(inverse, np.nan)  # H^-1 c, a column for each coefficient
    with np.errstate(all="ignore"):
        _, slopes, curvatures = (
            points.prior * each for each in fit.loss.terms(points.scores(fit.beta), points.y)
        )
        third = block.weighted(fit.loss.third(cases.eta, block.y)) / fit.nobs
    slope, curvature = (block.weighted(each, block.prior * cases.active)[:, None] for each in cases.terms[1:])
    influences, variances = -slopes[:, None] * (X @ inverse), np.empty((len(X), contrasts.shape[1]))

    if len(X) > 2 * block.width and 64 * len(block) * block.width < memory_limit():
        block = replace(block, X=dense(block.X))
        # For one coefficient, every point's psi is a combination of the same 2p columns.
        for column, contrast in enumerate(contrasts.T):
            along = block.X @ contrast
            via_coef = (
                (curvatures * (X @ contrast))[:, None] * X + influences @ gram(block.X, third * along)
            ) @ inverse
            terms = _sums(block, np.hstack([slope * block.X, -curvature * along[:, None] * block.X]))
            both, covariance = (
                np.hstack([via_coef, influences]),
                sum(sign * (each.T @ each) for sign, each in terms),
            )
            variances[:, column] = np.einsum("kp,kp->k", both @ covariance, both)
        variances = variances if ways_of(block.cluster) == 2 else np.abs(variances)
    else:
        for point, x in enumerate(X):
            along = block.X @ influences[point]
            via_coef = (
                inverse @ (curvatures[point] * np.outer(x, x) + gram(block.X, third * along)) @ contrasts
            )
            for part in pieces_of(contrasts.shape[1], _NUMBERS_AT_ONCE // len(block)):
                psi = slope * (block.X @ via_coef[:, part]) - curvature * along[:, None] * (
                    block.X @ contrasts[:, part]
                )
                variances[point, part] = sum(
                    sign * np.square(each).sum(axis=0) for sign, each in _sums(block, psi)
                )
    if (negative := variances < 0).any():
        warn(
            "Some two-way variances of the influence are negative, so their standard errors are NaN. Cluster one way."
        )
    return np.sqrt(np.where(negative, np.nan, variances)) / fit.nobs


def _sums(block: Block, psi: Array) -> list[tuple[float, Array]]:
    """Signs and centred rows, whose signed squares add up to the variance of each column's sum."""
    psi -= block.count @ psi / block.nobs
    if block.cluster is None:
        return [(1.0, psi * np.sqrt(block.count)[:, None])]
    by_cluster = (sum_by(keys, psi, block.count).sums for keys in clusterings(block.cluster))
    return list(zip(SIGNS, by_cluster, strict=False))
