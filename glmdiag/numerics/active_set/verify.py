"""An independent check of a path: cvxpy solves the primal problem afresh at every breakpoint."""

import warnings
from collections.abc import Callable

import numpy as np

from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.numerics.active_set.data import TrainingData
from glmdiag.numerics.active_set.solve import gap_floor, intercept_interval
from glmdiag.numerics.active_set.solved import SolvedFit
from glmdiag.numerics.active_set.state import GAP_LIMIT, DualQP


def verify_knots(
    fit: SolvedFit, omega: Array, at_knot: Callable[[int], tuple], work: Work, penalised: bool
) -> dict[str, Array]:
    """Compare a path with cvxpy (Clarabel) at each breakpoint `omega`; `at_knot` is `HingePath.at_knot`.

    `objective` is that of the path's solution and `duality_gap` its relative distance from the dual
    objective. `ok` says that this gap is at most 1e-7 and that cvxpy found nothing better by more than that.
    Objectives are compared, not scores: at a breakpoint an interior-point method gets only the first right.
    Unless `penalised`, the solver's ridge only breaks ties, and both objectives are without it.
    """
    problem, floor = fit.solution.problem, fit.solution.problem.scale * gap_floor(fit.solution.iterate.upper)
    problem, unit = problem._replace(lam=problem.lam * penalised), fit.data.hinges.unit
    features, (ours, gap, theirs) = _features(problem), np.empty((3, len(omega)))
    with work.bar("cvxpy", len(omega)) as bar:  # one at a time: cvxpy is not thread-safe
        for knot in range(len(omega)):
            weights, dual, scores, beta = at_knot(knot)
            ours[knot], gap[knot] = _objective_and_gap(fit.data, problem, weights, dual, scores, beta)
            if knot and omega[knot] == omega[knot - 1]:
                theirs[knot] = theirs[knot - 1]
            else:
                theirs[knot] = cvxpy_objective(features, problem, fit.data.per_row(weights))
            bar.advance()
    gap /= np.maximum(ours, floor)
    ok = (gap <= GAP_LIMIT) & (ours - theirs <= GAP_LIMIT * np.maximum(theirs, floor))
    return {
        "omega": omega.copy(),
        "objective": unit * ours,
        "cvxpy_objective": unit * theirs,
        "duality_gap": gap,
        "ok": ok,
    }


def _objective_and_gap(
    data: TrainingData, problem: DualQP, weights: Array, dual: Array, scores: Array, beta: Array
) -> Array:
    """The objective at a breakpoint and its absolute duality gap, each from its definition."""
    signed = problem.y * data.row_duals(dual)
    image = problem.columns @ signed
    if problem.lam == 0:  # the dual then has the constraint X'a = 0
        penalty, dual_penalty = np.zeros(()), image @ beta
    elif problem.linear:
        penalty, dual_penalty = problem.lam / 2 * beta @ beta, image @ image / (2 * problem.lam)
    else:
        penalty = dual_penalty = signed @ image / (2 * problem.lam)
    objective = weights @ data.hinges.losses(scores - data.hinges.centre) + penalty
    gap = abs(objective - (signed @ problem.target - dual_penalty)) + problem.scale * abs(signed.sum())
    return np.array([objective, gap])


def _features(problem: DualQP) -> Array:
    """Centred rows whose inner products are the kernel's, up to terms that the intercept absorbs."""
    centred = problem.rows - problem.rows.mean(axis=0)
    if problem.linear:
        return centred
    centred -= centred.mean(axis=1)[:, None]
    values, vectors = np.linalg.eigh(centred)
    kept = values > 1e-16 * max(values[-1], 0.0)
    return vectors[:, kept] * np.sqrt(values[kept])


def cvxpy_objective(features: Array, problem: DualQP, weights: Array) -> float:
    """The objective at cvxpy's solution, evaluated anew so that it bounds the optimum; NaN if cvxpy fails."""
    import cvxpy as cp

    features, y, target = (
        each[weights > 0] for each in (features, problem.y, problem.target / problem.scale)
    )
    weights, lam, floor = weights[weights > 0], problem.lam * problem.scale, problem.floor

    def objective(beta: Array) -> float:
        knots = target - features @ beta
        short = y * (knots - np.mean(intercept_interval(knots, y, weights, floor)))
        return weights @ np.maximum(short, floor * short) + lam / 2 * beta @ beta

    if not len(y) or (floor == 0 and len(np.unique(y)) < 2):  # an intercept far enough out has no loss
        return 0.0
    if features.shape[1] == 0:
        return problem.scale * objective(np.zeros(0))
    scale = np.sqrt((features**2).mean(axis=0) + lam / weights.mean())
    scale[scale == 0] = 1.0
    scaled, intercept = cp.Variable(len(scale)), cp.Variable()
    short = cp.multiply(y, target - (features / scale) @ scaled - intercept)
    hinge = cp.maximum(short, floor * short)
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
        best = np.fmin(best, objective(scaled.value / scale))
        if best > 0.01 * unit or best == 0:
            break
        unit = best
    return problem.scale * float(best)
