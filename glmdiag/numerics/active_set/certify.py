"""The duality gap along a path, as a sum of terms that are each zero at the optimum."""

import math

from glmdiag._typing import Array
from glmdiag.numerics.active_set._jit import subroutine, vectorised
from glmdiag.numerics.active_set.basis import linear_scores
from glmdiag.numerics.active_set.path_state import FullFit
from glmdiag.numerics.active_set.state import DualIterate, DualQP, Rates
from glmdiag.numerics.active_set.vectors import add_scaled, dot


@vectorised
def slackness(residual: Array, y: Array, dual: Array, lower: Array, upper: Array) -> float:
    """The gap that is due to violations of complementary slackness."""
    total = 0.0
    for row in range(len(residual)):
        beyond = y[row] * residual[row]
        total += abs(beyond * (dual[row] - (upper[row] if beyond < 0.0 else lower[row])))
    return total


@subroutine
def final_gap(
    problem: DualQP,
    full: FullFit,
    iterate: DualIterate,
    scratch: Rates,
    probes: Array,
    own_row: int,
    tracked: int,
) -> tuple[float, float]:
    """The gap recomputed from the data, which exposes any drift, and the divisor that makes it relative."""
    y, fresh, excess = problem.y, scratch.residual[:tracked], scratch.coef[1:]
    linear_scores(problem, iterate.coef, 0, fresh)
    for c in range(len(excess)):
        excess[c] = full.excess[c] - problem.lam * iterate.coef[c + 1]
    imbalance, dual_sum, by_tableau = 0.0, full.dual_sum, probes.shape[1] > 0
    for i in range(tracked + (own_row >= tracked)):
        row = i if i < tracked else own_row
        change = iterate.dual[row] - full.dual[row]
        if change == 0.0:
            continue
        imbalance += y[row] * change
        dual_sum += abs(iterate.dual[row]) - abs(full.dual[row])
        if problem.linear:
            add_scaled(excess, y[row] * change, problem.rows[row])
        elif not by_tableau:
            add_scaled(fresh, y[row] * change / problem.lam, problem.rows[row])
    gap = dot(excess, excess) / (2.0 * problem.lam) + abs(imbalance * (full.intercept + iterate.coef[0]))
    if by_tableau:
        fresh = iterate.residual
        gap += 0.0 if _passes_probes(problem, full, iterate, probes) else math.inf
    else:
        add_scaled(fresh, 1.0, full.residual)
    gap += slackness(fresh, y, iterate.dual, iterate.lower, iterate.upper)
    # An SVM's objective is at least half the sum of the duals.
    return gap, problem.scale * max(dual_sum / 2.0, full.gap_floor)


@vectorised
def _passes_probes(problem: DualQP, full: FullFit, iterate: DualIterate, probes: Array) -> bool:
    """Whether the tracked residuals are those of the duals, along two random directions.

    Recomputing them all would cost more than the path. Against random signs, errors add up to about their
    Euclidean norm.
    """
    n = len(problem.y)
    for i in range(2):
        signs, products, error = probes[i], probes[i + 2], 0.0
        for row in range(n):
            moved = iterate.residual[row] - full.residual[row] - iterate.coef[0]
            change = problem.y[row] * (iterate.dual[row] - full.dual[row])
            error += signs[row] * moved - products[row] * change / problem.lam
        if not abs(error) <= problem.tolerance * math.sqrt(n):
            return False
    return True
