"""The compiled steps of the fit: ascent on the dual, by pairs for a rough start and by basis to finish."""

import math

from glmdiag._typing import Array, IntArray
from glmdiag.models.svm.core._jit import entry, inlined, step
from glmdiag.models.svm.core.basis import (
    KERNEL_DEPENDENCE,
    aim,
    append,
    kernel_rates,
    linear_scores,
    remove,
    solve_lower,
    solve_upper,
)
from glmdiag.models.svm.core.moves import first_to_leave, move_duals, pin
from glmdiag.models.svm.core.state import (
    DONE,
    OUT_OF_ROOM,
    STALL_LIMIT,
    UNFINISHED,
    Basis,
    Direction,
    Geometry,
    Point,
)
from glmdiag.models.svm.core.vectors import add_multiple, dot


@entry
def ascend(
    geometry: Geometry, basis: Basis, point: Point, direction: Direction, strays: IntArray, budget: int
) -> tuple[int, int]:
    """Relieve one row after another, for about `budget` flops; give the outcome and the steps taken.

    `strays`, the rows outside the basis whose duals lie between their bounds, go first.
    """
    n, room = len(geometry.y), len(basis.R)
    steps = passes = stalls = next_stray = 0
    while (passes * n + steps * 3 * room) * room < budget and steps < 5 * n + 200:
        if next_stray < len(strays):
            row = strays[next_stray]
            next_stray += 1
        else:
            row = _violator(point, geometry.tolerance, stalls > STALL_LIMIT)
            passes += 1
        if row < 0:
            return DONE, steps
        if not geometry.linear and basis.size[0] == len(basis.R):
            return OUT_OF_ROOM, steps
        before = point.theta[row]
        own_steps, own_passes = _relieve(geometry, basis, point, direction, row, stalls > STALL_LIMIT)
        steps, passes = steps + own_steps, passes + own_passes
        stalls = stalls + 1 if point.theta[row] == before else 0
    return UNFINISHED, steps


@step
def _violator(point: Point, tolerance: float, by_index: bool) -> int:
    """The row whose residual is furthest on the wrong side (the first such, if `by_index`), or -1."""
    worst, found = -tolerance, -1
    for row in range(len(point.side)):
        slack = point.side[row] * point.residual[row]
        if slack < worst:
            worst, found = slack, row
            if by_index:
                break
    return found


@inlined
def _relieve(
    geometry: Geometry, basis: Basis, point: Point, direction: Direction, row: int, by_index: bool
) -> tuple[int, int]:
    """Move the dual of `row` until it meets a bound or the row joins the elbow.

    Gives the number of steps, and how many of them passed over all of the rows.
    """
    y, residual = geometry.y, point.residual
    sign = -1.0 if residual[row] > 0.0 else 1.0
    point.side[row] = 0.0
    steps, passes = 1, 0
    while basis.size[0] > 0:
        members = basis.members[: basis.size[0]]
        distance = aim(geometry, basis, direction, row, sign)
        if not geometry.linear:  # a kernel cannot tell a tiny distance from none, and the fit must go on
            distance = max(distance, KERNEL_DEPENDENCE * geometry.spread)
        violation = -sign * residual[row] if -sign * residual[row] > 0.01 * geometry.tolerance else 0.0
        to_elbow = violation * geometry.lam / distance if distance > 0.0 else math.inf
        to_bound = point.cap[row] - point.theta[row] if y[row] * sign > 0.0 else point.theta[row]
        limit = min(to_elbow, to_bound)
        length, place = first_to_leave(members, direction.dual, y, point, limit, 1e-14 * limit, by_index)

        move_duals(basis.members[: len(members) + 1], direction.dual, y, point.theta, length)
        if distance > 0.0 and length > 0.0:
            _move_scores(geometry, basis, point, direction, length)
            passes += 1
        if place < 0:
            if to_bound <= to_elbow:
                pin(y, point, row, sign)
            else:
                append(basis, row, distance)
            return steps, passes
        pin(y, point, members[place], direction.dual[place])
        remove(basis, place)
        steps += 1

    shift = residual[row]  # with no basis the intercept is free, so it brings the row to the elbow
    point.coef[0] -= shift
    for other in range(len(residual)):
        residual[other] -= shift
    append(basis, row, math.inf)
    return steps, passes + 1


@inlined
def _move_scores(geometry: Geometry, basis: Basis, point: Point, direction: Direction, length: float) -> None:
    if geometry.linear:
        linear_scores(geometry, direction.coef, 0, direction.residual)
    else:
        kernel_rates(geometry, basis, direction)
    add_multiple(point.coef, length, direction.coef)
    add_multiple(point.residual, length, direction.residual)


@entry
def settle(
    geometry: Geometry, basis: Basis, point: Point, direction: Direction, excess: Array, noise: Array
) -> None:
    """Bring the members onto the elbow by Newton's step, dropping those whose duals meet a bound on the way.

    For the linear kernel the step also removes ``excess = X'a - lam beta``, as far as that exceeds its
    rounding error `noise`. The residuals and the intercept are left stale.
    """
    remaining = 1.0  # the errors all shrink in proportion, so one number tracks them
    while basis.size[0] > 0:
        members = basis.members[: basis.size[0]]
        _aim_at_elbow(geometry, basis, point, direction, excess, noise)
        largest = 0.0
        for i in range(len(members)):
            largest = max(largest, abs(direction.dual[i]))
        scale = largest if largest > 0.0 else 1.0  # the ratio test expects rates of order one
        for i in range(len(members)):
            direction.dual[i] /= scale
        length, place = first_to_leave(
            members, direction.dual, geometry.y, point, remaining * scale, 0.0, False
        )
        move_duals(members, direction.dual, geometry.y, point.theta, length)
        add_multiple(point.coef[1:], length / scale, direction.coef[1:])
        remaining -= length / scale
        if place < 0:
            return
        pin(geometry.y, point, members[place], direction.dual[place])
        remove(basis, place)


@inlined
def _aim_at_elbow(
    geometry: Geometry, basis: Basis, point: Point, direction: Direction, excess: Array, noise: Array
) -> None:
    """Set Newton's step for the basic duals and for beta."""
    rank, members = basis.size[0] - 1, basis.members
    rest, beta = direction.dual[1 : rank + 1], direction.coef[1:]
    for i in range(rank):
        rest[i] = point.residual[members[0]] - point.residual[members[i + 1]]
    solve_lower(basis.R, rest)
    for c in range(len(beta)):
        beta[c] = 0.0
    for i in range(len(beta)):
        axis = basis.Qt[i]
        along = dot(axis, excess)
        if i < rank:  # the elbow fixes beta along this axis, so the duals take up the excess
            add_multiple(beta, rest[i], axis)
            rest[i] -= along / geometry.lam
        else:
            rounding = 0.0
            for c in range(len(beta)):
                rounding += abs(axis[c]) * noise[c]
            if abs(along) > rounding:
                add_multiple(beta, along / geometry.lam, axis)
    solve_upper(basis.R, rest)
    direction.dual[0] = 0.0
    for i in range(rank):
        rest[i] *= geometry.lam
        direction.dual[0] -= rest[i]


@entry
def ascend_by_pairs(
    geometry: Geometry, point: Point, diagonal: Array, barriers: Array, accuracy: float, budget: int
) -> bool:
    """Sequential minimal optimisation on a kernel matrix; True if it met `accuracy` in `budget` steps.

    `barriers` is (2, n) space: infinite where a signed dual cannot rise, or cannot fall, and otherwise 0.
    Adding it to the residuals keeps unpredictable branches out of the searches.
    """
    y, theta, cap, residual = geometry.y, point.theta, point.cap, point.residual
    no_rise, no_fall = barriers[0], barriers[1]
    for row in range(len(y)):
        _set_barriers(y[row], theta[row], cap[row], barriers, row)
    least_curvature = 1e-12 * geometry.spread + 1e-300
    for _ in range(budget):
        up, lowest = -1, math.inf
        for row in range(len(y)):
            if residual[row] + no_rise[row] < lowest:
                up, lowest = row, residual[row]
        if up < 0:
            return True
        ups = geometry.rows[up]
        down, gain, base = -1, 0.0, diagonal[up] + least_curvature
        for row in range(len(y)):  # the partner that promises the largest rise of the dual objective
            gap = residual[row] - no_fall[row] - lowest
            curvature = abs(base + diagonal[row] - 2.0 * ups[row])
            if (gap - accuracy) * abs(gap) > gain * curvature:
                down, gain = row, (gap - accuracy) * gap / curvature
        if down < 0:
            return True
        downs = geometry.rows[down]
        length = geometry.lam * (residual[down] - lowest) / abs(base + diagonal[down] - 2.0 * ups[down])
        rise = cap[up] - theta[up] if y[up] > 0.0 else theta[up]
        fall = theta[down] if y[down] > 0.0 else cap[down] - theta[down]
        length = min(length, min(rise, fall))
        for row, sign, room in ((up, 1.0, rise), (down, -1.0, fall)):
            theta[row] += sign * y[row] * length
            if length == room:
                pin(y, point, row, sign)
            _set_barriers(y[row], theta[row], cap[row], barriers, row)
        factor = length / geometry.lam
        for row in range(len(y)):
            residual[row] += factor * (ups[row] - downs[row])
    return False


@step
def _set_barriers(y: float, theta: float, cap: float, barriers: Array, row: int) -> None:
    grows, shrinks = (0.0 if theta < cap else math.inf), (0.0 if theta > 0.0 else math.inf)
    barriers[0, row] = grows if y > 0.0 else shrinks
    barriers[1, row] = shrinks if y > 0.0 else grows
