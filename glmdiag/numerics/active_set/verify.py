"""An independent check of a path: cvxpy solves the primal problem afresh at every breakpoint."""

import warnings
from collections.abc import Callable

import numpy as np

from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.numerics.active_set.solve import gap_floor, intercept_interval
from glmdiag.numerics.active_set.solved import SolvedSvm
from glmdiag.numerics.active_set.state import GAP_LIMIT, DualQP


def verify_knots(
    fit: SolvedSvm, omega: Array, at_knot: Callable[[int], tuple], work: Work
) -> dict[str, Array]:
    """Compare a path with cvxpy (Clarabel) at each breakpoint `omega`; `at_knot` is `SvmPath.at_knot`.

    `objective` is that of the path's solution and `duality_gap` its relative distance from the dual
    objective. `ok` says that this gap is at most 1e-7 and that cvxpy found nothing better by more than that.
    Objectives are compared, not scores: at a breakpoint an interior-point method gets only the first right.
    """
    problem, floor = fit.solution.problem, gap_floor(fit.solution.iterate.upper)
    features, (ours, gap, theirs) = _features(problem), np.empty((3, len(omega)))
    with work.bar("cvxpy", len(omega)) as bar:  # one at a time: cvxpy is not thread-safe
        for knot in range(len(omega)):
            weights, dual, scores, beta = at_knot(knot)
            ours[knot], gap[knot] = _objective_and_gap(fit, weights, dual, scores, beta)
            if knot and omega[knot] == omega[knot - 1]:
                theirs[knot] = theirs[knot - 1]
            else:
                theirs[knot] = cvxpy_objective(features, problem.y, fit.data.total(weights), problem.lam)
            bar.advance()
    gap /= np.maximum(ours, floor)
    ok = (gap <= GAP_LIMIT) & (ours - theirs <= GAP_LIMIT * np.maximum(theirs, floor))
    return {"omega": omega.copy(), "objective": ours, "cvxpy_objective": theirs, "duality_gap": gap, "ok": ok}


def _objective_and_gap(fit: SolvedSvm, weights: Array, dual: Array, scores: Array, beta: Array) -> Array:
    """The objective at a breakpoint and its absolute duality gap, each from its definition."""
    problem, y = fit.solution.problem, fit.data.y
    signed = fit.data.total(y * dual)
    image = problem.columns @ signed
    if problem.linear:
        penalty, dual_penalty = problem.lam / 2 * beta @ beta, image @ image / (2 * problem.lam)
    else:
        penalty = dual_penalty = signed @ image / (2 * problem.lam)
    objective = weights @ np.maximum(1 - y * scores, 0.0) + penalty
    return np.array([objective, abs(objective - (dual.sum() - dual_penalty)) + abs(signed.sum())])


def _features(problem: DualQP) -> Array:
    """Centred rows whose inner products are the kernel's, up to terms that the intercept absorbs."""
    centred = problem.rows - problem.rows.mean(axis=0)
    if problem.linear:
        return centred
    centred -= centred.mean(axis=1)[:, None]
    values, vectors = np.linalg.eigh(centred)
    kept = values > 1e-16 * max(values[-1], 0.0)
    return vectors[:, kept] * np.sqrt(values[kept])


def cvxpy_objective(features: Array, y: Array, weights: Array, lam: float) -> float:
    """The objective at cvxpy's solution, evaluated anew so that it bounds the optimum; NaN if cvxpy fails."""
    import cvxpy as cp

    features, y, weights = features[weights > 0], y[weights > 0], weights[weights > 0]
    if len(np.unique(y)) < 2 or features.shape[1] == 0:  # nothing but the intercept is left to choose
        return 2 * float(min(weights[y > 0].sum(), weights[y < 0].sum()))
    scale = np.sqrt((features**2).mean(axis=0) + lam / weights.mean())
    scaled, intercept = cp.Variable(len(scale)), cp.Variable()
    hinge = cp.pos(1 - cp.multiply(y, (features / scale) @ scaled + intercept))
    loss = weights @ hinge + cp.sum_squares(cp.multiply(np.sqrt(lam / 2) / scale, scaled))

    best, unit = np.nan, weights.mean()
    for _ in range(2):  # the solver's tolerances are absolute, so a tiny objective is solved again, rescaled
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # "may be inaccurate": the comparison shows by how much
            try:
                cp.Problem(cp.Minimize(loss / unit)).solve(
                    solver=cp.CLARABEL, tol_gap_abs=1e-13, tol_gap_rel=1e-13, tol_feas=1e-13, max_iter=400
                )
            except cp.SolverError:
                break
        if scaled.value is None:
            break
        beta = scaled.value / scale
        g = features @ beta
        scores = g + np.mean(intercept_interval(y - g, y, weights))
        best = np.fmin(best, weights @ np.maximum(1 - y * scores, 0.0) + lam / 2 * beta @ beta)
        if best > 0.01 * unit:
            break
        unit = best
    return float(best)
