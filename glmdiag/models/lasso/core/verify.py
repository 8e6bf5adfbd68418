"""An independent check of a path: cvxpy solves the problem afresh at every breakpoint."""

import warnings

import numpy as np

from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.models.lasso.core.fit import LassoFit
from glmdiag.models.lasso.core.paths import LassoPaths
from glmdiag.models.lasso.core.problem import Problem

VIOLATION_LIMIT = 1e-6
_OBJECTIVE_LIMIT = 1e-9


def points_of(fit: LassoFit, case: int, omega: Array) -> list[tuple[Problem, Array] | None]:
    """At each omega, the reweighted problem and the path's solution of it; None where there is no fit."""
    shifts, certified = LassoPaths(fit).certified_at(np.full(len(omega), case), omega)
    points: list[tuple[Problem, Array] | None] = []
    for j, weight in enumerate(omega * fit.case_weights[case]):
        if certified[j]:
            weights = np.where(np.arange(len(fit.case_weights)) == case, weight, fit.case_weights)
            problem = Problem(fit.data, fit.data.prior * weights, fit.lam)
            beta = (fit.beta + shifts.changes[j]) * ((shifts.signs[j] != 0) | problem.free)
            points.append((problem, problem.carried(fit.problem, beta)))
        else:
            refit = fit.reweighted(np.array([case]), weight)
            points.append(None if refit.status else (refit.problem, refit.beta))
    return points


def verify_breakpoints(fit: LassoFit, case: int, omega: Array, work: Work) -> dict[str, Array]:
    """Objectives are compared, not coefficients: at a breakpoint an interior-point method gets only the first right."""
    ours, theirs, violation = np.full((3, len(omega)), np.nan)
    floor = 1e-6 * fit.problem.total * fit.problem.objective(fit.problem.start())
    with work.bar("cvxpy", len(omega)) as bar:  # one at a time: cvxpy is not thread-safe
        for knot, point in enumerate(points_of(fit, case, omega)):
            if point is not None:
                problem, beta = point
                ours[knot], theirs[knot] = (
                    problem.total * problem.objective(b) for b in (beta, _by_cvxpy(problem))
                )
                violation[knot] = problem.violation(beta)
            bar.advance()
    ok = (violation <= VIOLATION_LIMIT) & (ours - theirs <= _OBJECTIVE_LIMIT * np.maximum(theirs, floor))
    return {
        "omega": omega.copy(),
        "objective": ours,
        "cvxpy_objective": theirs,
        "violation": violation,
        "ok": ok,
    }


def _by_cvxpy(problem: Problem) -> Array:
    """NaN if cvxpy fails."""
    import cvxpy as cp

    Z, y, offset, weights = (
        each[problem.used] for each in (problem.Z, problem.y, problem.offset, problem.weights)
    )
    unit = (np.abs(y).max() or 1.0) if problem.is_quadratic else 1.0  # the solver's tolerances are absolute
    beta = cp.Variable(Z.shape[1])
    scores = Z @ beta + offset
    if problem.is_quadratic:
        loss = cp.sum_squares(cp.multiply(np.sqrt(weights / 2), scores - y / unit))
    else:
        loss = (
            weights @ (cp.logistic if problem.data.family == "binomial" else cp.exp)(scores)
            - (weights * y) @ scores
        )
    objective = loss + problem.l1 / unit @ cp.abs(beta) + problem.l2 / 2 @ cp.square(beta)
    for tolerance in (1e-12, 1e-9):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # "may be inaccurate": the comparison shows by how much
            try:
                cp.Problem(cp.Minimize(objective)).solve(
                    solver=cp.CLARABEL, tol_gap_abs=tolerance, tol_gap_rel=tolerance, tol_feas=tolerance
                )
            except cp.SolverError:
                continue
        if beta.value is not None:
            return unit * beta.value
    return np.full(Z.shape[1], np.nan)
