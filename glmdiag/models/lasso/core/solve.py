"""An exact fit: proximal Newton steps, each solved by an active-set method."""

from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import lapack

from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray
from glmdiag._work import stop_if_interrupted
from glmdiag.models.lasso.core.problem import Problem, violations
from glmdiag.numerics.canonical import Terms

DEPENDENT = 1e-12  # the squared sine of the angle below which a column is in the span of others
_TOLERANCE = 1e-11  # of a column's penalty
_NEWTON_STEPS = 100
_SETTLED = 1e-5
_SAFE_STEP = 0.5  # a Newton step that moves no score by more than this lowers the objective


class Solution(NamedTuple):
    beta: Array
    terms: Terms
    correlations: Array
    tolerance: Array  # by column, on the optimality conditions
    certified: bool

    @classmethod
    def at(cls, problem: Problem, beta: Array) -> "Solution":
        """Check the optimality conditions from the data."""
        terms = problem.terms(beta)
        correlations = problem.correlations(beta, terms)
        tolerance = _TOLERANCE * problem.l1 + problem.rounding(beta, terms)
        holds = (violations(beta, correlations, problem.l1) <= tolerance) & np.isfinite(tolerance)
        return cls(beta, terms, correlations, tolerance, bool(holds.all()))


def solve(problem: Problem, start: Array | None = None) -> Solution:
    """The optimum, with as few columns as its scores need; failing that, the last iterate."""
    with np.errstate(all="ignore"):
        cold = problem.start()
        warm = start is not None and problem.objective(start) <= problem.objective(cold)
        for beta in [start, cold] if warm else [cold]:
            if (solution := _newton(problem, cast(Array, beta))).certified:
                return _without_traces(problem, solution)
    return solution


def require_room(selected: int, width: int) -> None:
    if selected * width > 1 << 20:
        require_memory(
            4 * selected * width, f"A lasso with {selected:,} selected columns", "Raise lam or l1_ratio."
        )


def hessian_of(problem: Problem, curvature: Array, columns: IntArray) -> Array:
    require_room(len(columns), len(columns))
    rooted = problem.Z[:, columns] * np.sqrt(curvature)[:, None]
    return rooted.T @ rooted + np.diag(problem.l2[columns])


def leading_factor(hessian: Array) -> Array:
    """The Cholesky factor of the columns before the first one that depends on earlier ones."""
    factor, failed_at = lapack.dpotrf(hessian, lower=True)
    count = failed_at - 1 if failed_at else len(hessian)
    weak = np.flatnonzero(~(factor.diagonal()[:count] ** 2 > DEPENDENT * hessian.diagonal()[:count]))
    count = int(weak[0]) if len(weak) else count
    return leading_factor(hessian[:count, :count]) if failed_at else factor[:count, :count]


def solved(factor: Array, right: Array) -> Array:
    return lapack.dpotrs(factor, right, lower=True)[0] if len(factor) else right


def _newton(problem: Problem, beta: Array) -> Solution:
    reach = 0.0
    for _ in range(_NEWTON_STEPS):
        solution = Solution.at(problem, beta)
        # After a long step, the conditions can hold while a nearly singular Hessian leaves some scores unsettled.
        if (solution.certified and reach <= _SETTLED) or not np.isfinite(solution.tolerance).all():
            break
        target = _minimise_quadratic(problem, solution)
        if not problem.is_quadratic:
            reach, before = np.abs(problem.linear(target - beta)[problem.used]).max(), problem.objective(beta)
            while _SAFE_STEP < reach < np.inf and not problem.objective(target) < before:
                target, reach = (beta + target) / 2, reach / 2
        if np.array_equal(target, beta):
            break
        beta = target
    return solution


def _without_traces(problem: Problem, solution: Solution) -> Solution:
    """Where a column is exactly on the point of entering, rounding must not select it."""
    beta = solution.beta
    traces = (beta != 0) & ~problem.free & (np.abs(beta) <= 1e-9 * np.abs(beta).max())
    if traces.any() and (cleared := Solution.at(problem, np.where(traces, 0.0, beta))).certified:
        return cleared
    return solution


def _minimise_quadratic(problem: Problem, at: Solution) -> Array:
    """Minimise the loss's expansion plus the penalty, admitting the columns that most violate their conditions."""
    beta, correlations, l1, curvature = at.beta.copy(), at.correlations, problem.l1, at.terms.curvature
    new = np.zeros(0, int)
    for _ in range(50 + 10 * min(problem.Z.shape)):
        stop_if_interrupted()
        columns = np.r_[np.flatnonzero((beta != 0) | problem.free), new]
        before = beta[columns]
        signs = np.sign(np.where(before != 0, before, correlations[columns])) * ~problem.free[columns]
        residual = correlations[columns] - l1[columns] * signs
        beta[columns] = _descend(hessian_of(problem, curvature, columns), before, signs, residual)
        if len(new) and np.array_equal(beta[columns], before):
            break
        change = beta - at.beta
        correlations = (
            at.correlations - (curvature * problem.linear(change)) @ problem.Z - problem.l2 * change
        )
        excess = np.where((beta == 0) & ~problem.free, np.abs(correlations) - l1, 0.0)
        new = np.flatnonzero(excess > at.tolerance / 2)
        if not len(new):
            break
        rounded = (excess[new] / excess.max()).astype(np.float32)  # so that the first of equal columns leads
        new = new[np.argsort(-rounded, kind="stable")][: 8 + np.count_nonzero(beta) // 2]
    return beta


def _descend(hessian: Array, beta: Array, signs: Array, residual: Array) -> Array:
    """Go to the minimum over some columns of fixed signs, dropping each that reaches 0. New columns come last."""
    beta, kept = beta.copy(), np.arange(len(beta))
    while len(kept):
        factor = leading_factor(hessian[np.ix_(kept, kept)])
        rank, new = len(factor), (beta[kept] == 0) & (signs[kept] != 0)
        if rank == len(kept):
            moving, direction, limit = kept, solved(factor, residual[kept]), 1.0
            if (wrong := new & (direction * signs[kept] <= 0)).any():
                kept = kept[~wrong]
                continue
        elif new[:rank].any():
            kept = kept[:rank]
            continue
        else:  # a direction that changes only the penalty
            moving, limit = kept[: rank + 1], np.inf
            direction = np.r_[-solved(factor, hessian[kept[:rank], kept[rank]]), 1.0]
            direction[np.abs(direction) < 1e-13] = 0.0
            direction *= np.sign(residual[moving] @ direction) or -signs[kept[rank]]
            if not (direction * signs[moving] < 0).any():
                direction = -direction
        room = np.where(direction * signs[moving] < 0, -beta[moving] / direction, np.inf)
        length = min(limit, room.min())
        if not np.isfinite(length):
            break
        beta[moving] += length * direction
        beta[moving[room <= length]] = 0.0
        if length == limit:
            break
        residual = residual - length * (hessian[:, moving] @ direction)
        kept = kept[(beta[kept] != 0) | (signs[kept] == 0)]
    return beta
