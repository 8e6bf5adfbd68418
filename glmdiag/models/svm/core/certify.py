"""The duality gap along a path, as a sum of terms that are each zero at the optimum."""

import math

from glmdiag._typing import Array
from glmdiag.models.svm.core._jit import step, vectorised
from glmdiag.models.svm.core.basis import linear_scores
from glmdiag.models.svm.core.route import Origin
from glmdiag.models.svm.core.state import Direction, Geometry, Point
from glmdiag.models.svm.core.vectors import add_multiple, dot


@vectorised
def slackness(residual: Array, y: Array, theta: Array, cap: Array) -> float:
    """The gap that is due to duals which do not suit their residuals."""
    total = 0.0
    for row in range(len(residual)):
        beyond = y[row] * residual[row]
        total += abs(beyond * (theta[row] - (cap[row] if beyond < 0.0 else 0.0)))
    return total


@step
def final_gap(
    geometry: Geometry,
    origin: Origin,
    point: Point,
    space: Direction,
    probes: Array,
    driver: int,
    watched: int,
) -> tuple[float, float]:
    """The gap at `point` from the data themselves, which exposes any drift; and what it is relative to."""
    y, fresh, excess = geometry.y, space.residual[:watched], space.coef[1:]
    linear_scores(geometry, point.coef, 0, fresh)
    for c in range(len(excess)):
        excess[c] = origin.excess[c] - geometry.lam * point.coef[c + 1]
    imbalance, theta_sum, by_tableau = 0.0, origin.theta_sum, probes.shape[1] > 0
    for i in range(watched + (driver >= watched)):
        row = i if i < watched else driver
        change = point.theta[row] - origin.theta[row]
        if change == 0.0:
            continue
        imbalance += y[row] * change
        theta_sum += change
        if geometry.linear:
            add_multiple(excess, y[row] * change, geometry.rows[row])
        elif not by_tableau:
            add_multiple(fresh, y[row] * change / geometry.lam, geometry.rows[row])
    gap = dot(excess, excess) / (2.0 * geometry.lam) + abs(imbalance * (origin.intercept + point.coef[0]))
    if by_tableau:
        agrees = _passes_probes(geometry, origin, point, probes)
        gap += slackness(point.residual, y, point.theta, point.cap) if agrees else math.inf
    else:
        add_multiple(fresh, 1.0, origin.residual)
        gap += slackness(fresh, y, point.theta, point.cap)
    return gap, max(theta_sum / 2.0, origin.gap_floor)  # the objective is at least half the sum of the duals


@vectorised
def _passes_probes(geometry: Geometry, origin: Origin, point: Point, probes: Array) -> bool:
    """Whether the tracked residuals are those of the duals, along two random directions.

    Recomputing them all would cost more than the path. Against random signs, errors add up to about their
    Euclidean norm.
    """
    n = len(geometry.y)
    for i in range(2):
        signs, products, error = probes[i], probes[i + 2], 0.0
        for row in range(n):
            tracked = point.residual[row] - origin.residual[row] - point.coef[0]
            change = geometry.y[row] * (point.theta[row] - origin.theta[row])
            error += signs[row] * tracked - products[row] * change / geometry.lam
        if not abs(error) <= geometry.tolerance * math.sqrt(n):
            return False
    return True
