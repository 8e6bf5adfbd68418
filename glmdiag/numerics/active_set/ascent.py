"""The compiled steps of the fit: ascent on the dual, by pairs for a warm start and by basis to finish."""

import math

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.active_set._jit import entry, subroutine
from glmdiag.numerics.active_set.basis import append, kernel_rates, linear_scores, remove, set_direction
from glmdiag.numerics.active_set.ratio_test import first_to_leave, fix_at_bound, move_duals
from glmdiag.numerics.active_set.state import (
    BASIS_FULL,
    DONE,
    KERNEL_RANK_TOL,
    STALL_LIMIT,
    UNFINISHED,
    Basis,
    DualIterate,
    DualQP,
    Rates,
)
from glmdiag.numerics.active_set.vectors import add_scaled, dot, fill, solve_lower, solve_upper


@entry
def ascend(
    problem: DualQP, basis: Basis, iterate: DualIterate, direction: Rates, superbasic: IntArray, budget: int
) -> tuple[int, int]:
    """Remove KKT violations one by one, for about `budget` flops; give the outcome and the steps taken.

    `superbasic`, the rows outside the basis whose duals lie between their bounds, go first.
    """
    n, capacity = len(problem.y), len(basis.R)
    steps = passes = stalls = placed = 0
    while (passes * n + steps * 3 * capacity) * capacity < budget and steps < 5 * n + 200:
        by_index = stalls > STALL_LIMIT
        if placed < len(superbasic):
            row = superbasic[placed]
            placed += 1
        else:
            row = _worst_violation(iterate, problem.tolerance, by_index)
            passes += 1
        if row < 0:
            return DONE, steps
        if not problem.linear and basis.size[0] == capacity:
            return BASIS_FULL, steps
        before = iterate.dual[row]
        own_steps, own_passes = _remove_violation(problem, basis, iterate, direction, row, by_index)
        steps, passes = steps + own_steps, passes + own_passes
        stalls = stalls + 1 if iterate.dual[row] == before else 0
    return UNFINISHED, steps


@subroutine
def _worst_violation(iterate: DualIterate, tolerance: float, by_index: bool) -> int:
    """The row whose residual is furthest on the wrong side (the first such, if `by_index`), or -1."""
    worst, found = -tolerance, -1
    for row in range(len(iterate.side)):
        slack = iterate.side[row] * iterate.residual[row]
        if slack < worst:
            worst, found = slack, row
            if by_index:
                break
    return found


@subroutine
def _remove_violation(
    problem: DualQP, basis: Basis, iterate: DualIterate, direction: Rates, row: int, by_index: bool
) -> tuple[int, int]:
    """Move the dual of `row` until it meets a bound or the row joins the elbow.

    Gives the number of steps, and how many of them passed over all of the rows.
    """
    y, residual, rates = problem.y, iterate.residual, direction.signed
    sign = -1.0 if residual[row] > 0.0 else 1.0
    iterate.side[row] = 0.0
    steps, passes = 1, 0
    while basis.size[0] > 0:
        members = basis.members[: basis.size[0]]
        distance = set_direction(problem, basis, direction, row, sign)
        if not problem.linear:  # a kernel cannot tell a tiny distance from none, and the fit must go on
            distance = max(distance, KERNEL_RANK_TOL * problem.magnitude)
        violation = -sign * residual[row] if -sign * residual[row] > 0.01 * problem.tolerance else 0.0
        to_elbow = violation * problem.lam / distance if distance > 0.0 else math.inf
        dual = iterate.dual[row]
        to_bound = iterate.upper[row] - dual if y[row] * sign > 0.0 else dual - iterate.lower[row]
        limit = min(to_elbow, to_bound)
        length, place = first_to_leave(members, rates, y, iterate, limit, 1e-14 * limit, by_index)

        move_duals(basis.members[: len(members) + 1], rates, y, iterate.dual, length)
        if distance > 0.0 and length > 0.0:
            if problem.linear:
                linear_scores(problem, direction.coef, 0, direction.residual)
            else:
                kernel_rates(problem, basis, direction)
            add_scaled(iterate.coef, length, direction.coef)
            add_scaled(residual, length, direction.residual)
            passes += 1
        if place < 0:
            if to_bound <= to_elbow:
                fix_at_bound(y, iterate, row, sign)
            else:
                append(basis, row, distance)
            return steps, passes
        fix_at_bound(y, iterate, members[place], rates[place])
        remove(basis, place)
        steps += 1

    shift = residual[row]  # with no basis the intercept is free, so it brings the row to the elbow
    iterate.coef[0] -= shift
    for other in range(len(residual)):
        residual[other] -= shift
    append(basis, row, math.inf)
    return steps, passes + 1


@entry
def refine(
    problem: DualQP, basis: Basis, iterate: DualIterate, direction: Rates, excess: Array, noise: Array
) -> None:
    """Bring the members onto the elbow by Newton's step, dropping those whose duals meet a bound on the way.

    For the linear kernel the step also removes ``excess = X'a - lam beta``, as far as that exceeds its
    rounding error `noise`. The residuals and the intercept are left stale.
    """
    y, rates = problem.y, direction.signed
    remaining = 1.0  # the errors all shrink in proportion, so one number tracks them
    while basis.size[0] > 0:
        members = basis.members[: basis.size[0]]
        _set_newton_direction(problem, basis, iterate, direction, excess, noise)
        largest = 0.0
        for i in range(len(members)):
            largest = max(largest, abs(rates[i]))
        scale = largest if largest > 0.0 else 1.0  # the ratio test expects rates of order one
        for i in range(len(members)):
            rates[i] /= scale
        length, place = first_to_leave(members, rates, y, iterate, remaining * scale, 0.0, False)
        move_duals(members, rates, y, iterate.dual, length)
        add_scaled(iterate.coef[1:], length / scale, direction.coef[1:])
        remaining -= length / scale
        if place < 0:
            return
        fix_at_bound(y, iterate, members[place], rates[place])
        remove(basis, place)


@subroutine
def _set_newton_direction(
    problem: DualQP, basis: Basis, iterate: DualIterate, direction: Rates, excess: Array, noise: Array
) -> None:
    """Set Newton's step for the basic duals and for beta."""
    rank, members = basis.size[0] - 1, basis.members
    rest, beta = direction.signed[1 : rank + 1], direction.coef[1:]
    for i in range(rank):
        rest[i] = iterate.residual[members[0]] - iterate.residual[members[i + 1]]
    solve_lower(basis.R, rest)
    fill(beta, 0.0)
    for i in range(len(beta)):
        axis = basis.Qt[i]
        along = dot(axis, excess)
        if i < rank:  # the elbow fixes beta along this axis, so the duals take up the excess
            add_scaled(beta, rest[i], axis)
            rest[i] -= along / problem.lam
        else:
            rounding = 0.0
            for c in range(len(beta)):
                rounding += abs(axis[c]) * noise[c]
            if abs(along) > rounding:
                add_scaled(beta, along / problem.lam, axis)
    solve_upper(basis.R, rest)
    direction.signed[0] = 0.0
    for i in range(rank):
        rest[i] *= problem.lam
        direction.signed[0] -= rest[i]


@entry
def ascend_by_pairs(
    problem: DualQP, iterate: DualIterate, diagonal: Array, barriers: Array, accuracy: float, budget: int
) -> bool:
    """Sequential minimal optimisation on a kernel matrix; True if it met `accuracy` in `budget` steps.

    `barriers` is (2, n) scratch: infinite where a signed dual cannot rise, or cannot fall, and otherwise 0.
    Adding it to the residuals keeps unpredictable branches out of the searches.
    """
    y, (dual, lower, upper, _, residual, _) = problem.y, iterate
    no_rise, no_fall = barriers[0], barriers[1]
    for row in range(len(y)):
        _set_barriers(y[row], dual[row], lower[row], upper[row], barriers, row)
    least_curvature = 1e-12 * problem.magnitude + 1e-300
    for _ in range(budget):
        up, lowest = -1, math.inf
        for row in range(len(y)):
            if residual[row] + no_rise[row] < lowest:
                up, lowest = row, residual[row]
        if up < 0:
            return True
        ups = problem.rows[up]
        down, gain, base = -1, 0.0, diagonal[up] + least_curvature
        for row in range(len(y)):  # the partner that promises the largest rise of the dual objective
            gap = residual[row] - no_fall[row] - lowest
            curvature = abs(base + diagonal[row] - 2.0 * ups[row])
            if (gap - accuracy) * abs(gap) > gain * curvature:
                down, gain = row, (gap - accuracy) * gap / curvature
        if down < 0:
            return True
        downs = problem.rows[down]
        length = problem.lam * (residual[down] - lowest) / abs(base + diagonal[down] - 2.0 * ups[down])
        rise = upper[up] - dual[up] if y[up] > 0.0 else dual[up] - lower[up]
        fall = dual[down] - lower[down] if y[down] > 0.0 else upper[down] - dual[down]
        length = min(length, min(rise, fall))
        for row, sign, room in ((up, 1.0, rise), (down, -1.0, fall)):
            dual[row] += sign * y[row] * length
            if length == room:
                fix_at_bound(y, iterate, row, sign)
            _set_barriers(y[row], dual[row], lower[row], upper[row], barriers, row)
        factor = length / problem.lam
        for row in range(len(y)):
            residual[row] += factor * (ups[row] - downs[row])
    return False


@subroutine
def _set_barriers(y: float, dual: float, lower: float, upper: float, barriers: Array, row: int) -> None:
    grows, shrinks = (0.0 if dual < upper else math.inf), (0.0 if dual > lower else math.inf)
    barriers[0, row] = grows if y > 0.0 else shrinks
    barriers[1, row] = shrinks if y > 0.0 else grows
