"""Proving that a fit with a tiny ridge solves the linear programme that has none, and whether it alone does.

With the ridge the signed duals have ``X'a = lam beta``; the programme needs ``X'a = 0``. If the members of the basis
can make up the difference within their bounds, the same coefficients are optimal without the ridge.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.numerics.active_set.solve import DualSolution
from glmdiag.numerics.active_set.state import DualQP, members_of

_INFEASIBLE = 1e-11  # relative to the largest weight, how far the duals may miss their constraints
_INSIDE = 1e-9  # a dual that is nearer than this to a bound, on that scale, is on it
_ON_THE_ELBOW = 1e4  # in the solver's tolerances; a member is further off only after the intercept has jumped


class Certificates(NamedTuple):
    """For each of some fits."""

    optimal: BoolArray
    unique: BoolArray  # proved so by a full basis with every dual inside its bounds; others may be unique too
    dual: Array  # of the members, in the linear programme


def certify(
    problem: DualQP, coef: Array, members: IntArray, dual: Array, upper: Array, unit: float
) -> Certificates:
    """Each fit has a row of every array. `members` is padded with -1; `dual` and `upper` are theirs."""
    design = np.concatenate([np.ones((*members.shape, 1)), problem.rows[members]], axis=2)
    residual = np.einsum("kmq,kq->km", design, coef) - problem.target[members]
    usable = (members >= 0) & (np.abs(residual) <= _ON_THE_ELBOW * problem.tolerance)
    transposed = (design * usable[:, :, None]).transpose(0, 2, 1)
    wanted = -problem.lam * np.nan_to_num(coef)[:, :, None]
    wanted[:, 0] = 0.0
    full, change = usable.all(axis=1), np.empty_like(wanted)
    change[full] = np.linalg.solve(transposed[full], wanted[full])
    change[~full] = np.linalg.pinv(transposed[~full]) @ wanted[~full]
    dual = dual + problem.y[members] * change[:, :, 0]
    depth = np.where(usable, np.minimum(dual - problem.floor * upper, upper - dual), 0.0).min(axis=1)
    missed = np.abs(transposed @ change - wanted).max(axis=(1, 2))
    optimal = (np.maximum(missed, -depth) <= _INFEASIBLE * unit) & np.isfinite(coef).all(axis=1)
    return Certificates(optimal, optimal & (depth > _INSIDE * unit), dual)


def certify_fit(solution: DualSolution) -> Certificates:
    iterate, basis = solution.iterate, members_of(solution.basis)
    members = np.full((1, len(iterate.coef)), -1)
    members[0, : len(basis)] = basis
    own = iterate.dual[members], iterate.upper[members]
    return certify(solution.problem, iterate.coef[None], members, *own, iterate.upper.max())


def has_one_solution(solution: DualSolution) -> bool:
    """Whether no direction keeps the free rows on the elbow, and its other rows on the sides of their duals."""
    if (found := certify_fit(solution)).unique[0]:
        return True
    problem, (dual, lower, upper, _, residual, _) = solution.problem, solution.iterate
    dual, members = dual.copy(), members_of(solution.basis)
    dual[members] = found.dual[0, : len(members)]
    elbow = np.flatnonzero((np.abs(residual) <= 10 * problem.tolerance) & (upper > 0))
    below, above = (dual - lower)[elbow], (upper - dual)[elbow]
    design = np.column_stack([np.ones(len(elbow)), problem.rows[elbow]])
    free = np.minimum(below, above) > _INSIDE * upper.max()
    directions = linalg.null_space(design[free], 1e-10) if free.any() else np.eye(design.shape[1])
    if directions.shape[1] == 0:
        return True
    moves = (design.T * np.where(below < above, 1, -1) * problem.y[elbow]).T[~free] @ directions
    if len(moves) < moves.shape[1] or linalg.svdvals(moves)[-1] < 1e-9:
        return False
    moves[np.abs(moves) < 1e-10] = 0.0
    limits = np.repeat([1.0, 0.0], len(moves))
    furthest = optimize.linprog(-moves.sum(axis=0), np.vstack([moves, -moves]), limits, bounds=(None, None))
    return bool(furthest.status == 0 and furthest.fun > -0.5)
