"""Warm starts, from which the exact fit takes few steps. Their errors cost time, never accuracy."""

import numpy as np
from scipy.linalg import lapack, qr

from glmdiag._typing import Array, IntArray
from glmdiag._work import Progress
from glmdiag.numerics.active_set.ascent import ascend_by_pairs
from glmdiag.numerics.active_set.state import Basis, DualIterate, DualQP, new_basis

_MOST_NEWTON_STEPS = 80
_NARROWING = 3.0
_PAIR_ACCURACY = 1e-4
_SAFE_PIVOT = 1e-10  # relative; rows nearer than this to the hull are left for the exact steps to place


def smoothed_fit(problem: DualQP, upper: Array, progress: Progress) -> tuple[Array, Array]:
    """Duals and ``[b, beta]`` of a linear fit whose hinges are rounded off over a band around the elbow.

    Newton's method finds them in a few passes. The band narrows until it holds few rows, and only those
    have duals between their bounds.
    """
    signed = np.vstack([problem.y, problem.columns * problem.y])
    penalty = np.r_[0.0, np.full(len(signed) - 1, problem.lam * problem.scale)]
    coef, slack, width = np.zeros(len(signed)), problem.y * problem.target / problem.scale, 4.0
    lower = problem.floor * upper
    span, pull = upper - lower, signed @ lower  # the loss is a hinge of weight `span`, and a linear term
    narrowest = False
    for _ in range(_MOST_NEWTON_STEPS):
        progress.advance()
        fraction = _fraction(slack, width)
        band = np.flatnonzero((fraction > 0) & (fraction < 1))
        inside, curvature = signed[:, band], span[band] / width
        descent = signed @ (span * fraction) + pull - penalty * coef
        change = _newton_step(inside, curvature, penalty, descent)
        decrement = change @ descent
        settled = not decrement > (1e-10 if narrowest else 0.05) * width * span.mean()
        if settled and (narrowest or len(band) <= 3 * len(signed) + 40):
            break
        if settled:
            # Step as if the same rows stayed in the narrower band. If they crowd the elbow, they do.
            descent += inside @ (curvature * slack[band]) * (_NARROWING - 1)
            change = _newton_step(inside, curvature * _NARROWING, penalty, descent)
            width /= _NARROWING
            narrowest = width < 1e-6
        rise, length = change @ signed, 1.0
        if not settled:
            length = _line_search(
                slack, rise, span, width, (penalty * coef - pull) @ change, penalty @ change**2, decrement
            )
        coef += length * change
        slack -= length * rise
    fraction = _fraction(slack, width)
    return upper * fraction + lower * (1 - fraction), coef * problem.scale


def _fraction(slack: Array, width: float) -> Array:
    """The slope of the rounded hinge."""
    return np.minimum(np.maximum(slack * (1 / width) + 0.5, 0.0), 1.0)


def _newton_step(band: Array, curvature: Array, penalty: Array, descent: Array) -> Array:
    hessian = (band * curvature) @ band.T
    diagonal = (hessian.diagonal() + penalty) * (1 + 1e-10)
    diagonal[0] = diagonal[0] or 1.0  # an empty band gives the intercept no curvature
    np.fill_diagonal(hessian, diagonal)
    _, change, failed = lapack.dposv(hessian, descent)
    return np.zeros_like(descent) if failed else change


def _line_search(
    slack: Array, rise: Array, upper: Array, width: float, linear: float, quadratic: float, decrement: float
) -> float:
    """A step of at most 1 at which the objective's slope, `-decrement` at first, has nearly vanished."""
    weighted = upper * rise
    low, low_slope, high, high_slope, length = 0.0, -decrement, 1.0, 0.0, 1.0
    for attempt in range(30):
        slope = linear + length * quadratic - weighted @ _fraction(slack - length * rise, width)
        if abs(slope) <= 0.3 * decrement or (slope < 0 and attempt == 0):
            return length
        if slope < 0:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        share = low_slope / (low_slope - high_slope)
        length = low + (high - low) * (min(share, 0.9) if attempt % 2 == 0 else 0.2)
    return low


def improve_by_pairs(problem: DualQP, iterate: DualIterate, progress: Progress) -> None:
    """Bring a kernel fit near its optimum, in calls short enough for Ctrl-C."""
    n = len(problem.y)
    diagonal, barriers = problem.rows.diagonal().copy(), np.empty((2, n))
    accuracy = _PAIR_ACCURACY * min(problem.scale, problem.magnitude * iterate.upper.max() / problem.lam)
    total = 20 * n
    budget = min(total, 30_000_000 // n + 1)
    for _ in range(0, total, budget):
        if ascend_by_pairs(problem, iterate, diagonal, barriers, accuracy, budget):
            return
        progress.advance()


def balanced(problem: DualQP, dual: Array, upper: Array, residual: Array) -> Array:
    """Duals near `dual` that keep their bounds and ``sum a = 0``; the rows nearest the elbow change first."""
    y, lower = problem.y, problem.floor * upper
    dual = np.clip(dual, lower, upper)
    surplus = y @ dual
    if abs(surplus) <= 1e-15 * np.abs(dual).sum():
        return dual
    order = np.argsort(np.abs(residual))
    bound = np.where(y * surplus > 0, lower, upper)
    room = np.cumsum(np.abs(bound - dual)[order])
    last = min(int(np.searchsorted(room, abs(surplus))), len(y) - 1)
    dual[order[:last]] = bound[order[:last]]
    dual[order[last]] -= y[order[last]] * (y @ dual)
    return np.clip(dual, lower, upper)


def first_basis(problem: DualQP, candidates: IntArray) -> Basis:
    """A well-conditioned basis among `candidates`, chosen by a pivoted factorisation."""
    if len(candidates) < 2 or (problem.linear and len(problem.features) == 0):
        basis = new_basis(problem, 32)
        basis.size[0] = size = min(len(candidates), 1)
        basis.members[:size] = candidates[:size]
        return basis
    anchor, rest, rows = candidates[0], candidates[1:], problem.rows
    if problem.linear:
        Q, R, order = qr((rows[rest] - rows[anchor]).T, pivoting=True, check_finite=False)
        rank = int(np.count_nonzero(np.abs(R.diagonal()) > _SAFE_PIVOT * np.sqrt(problem.magnitude)))
    else:
        gram = rows[np.ix_(rest, rest)]
        gram -= rows[anchor, rest]
        gram -= (rows[anchor, rest] - rows[anchor, anchor])[:, None]
        least = _SAFE_PIVOT * problem.magnitude
        usable = gram.diagonal().max() > least  # LAPACK takes the first pivot whatever its size
        R, order, rank, _ = lapack.dpstrf(gram.T, tol=least, overwrite_a=True)
        order, rank = order - 1, rank if usable else 0
    basis = new_basis(problem, rank + 64)
    basis.size[0] = rank + 1
    basis.members[: rank + 1] = np.r_[anchor, rest[order[:rank]]]
    basis.R[:rank, :rank] = R[:rank, :rank]
    if problem.linear:
        basis.Qt[:] = Q.T
    return basis
