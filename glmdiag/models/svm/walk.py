"""Following case-weight paths, one pivot a step.

Nothing moves until the falling cap of the driving row meets its dual. From there the dual falls with the
cap, and the basis makes up for it, until a member's dual meets a bound (it leaves), another row's residual
meets zero (it enters), or the path ends. With no basis left, the intercept jumps to find one.
"""

import math
from typing import Any

from glmdiag._typing import Array
from glmdiag.models.svm._jit import entry, step
from glmdiag.models.svm.basis import aim, append, kernel_rates, project, remove, strike
from glmdiag.models.svm.certify import final_gap, slackness
from glmdiag.models.svm.moves import first_to_leave, move_duals, pin
from glmdiag.models.svm.route import KNOTS, SLOPE, Log, Origin, Screen
from glmdiag.models.svm.scan import Entrant, first_to_enter, mean_square_on_step, screened_mean_square_on_step
from glmdiag.models.svm.state import (
    CLEARLY_FREE,
    DONE,
    OUT_OF_ROOM,
    STALL_LIMIT,
    UNFINISHED,
    Basis,
    Direction,
    Geometry,
    Point,
)
from glmdiag.models.svm.tableau import Swaps, Tableau, aim_by_tableau, least_pivot, swap
from glmdiag.models.svm.vectors import add_multiple, copy, fill

_DUAL_TOLERANCE = 1e-13  # relative to the driving row's dual
_FAR = 1e100  # a step that no intercept can need


@entry
def walk_paths(
    geometry: Geometry,
    origin: Origin,
    first_basis: Basis,
    tableau: Tableau,
    screen: Screen,
    basis: Basis,
    swaps: Swaps,
    point: Point,
    direction: Direction,
    log: Log,
    walks: Array,
) -> None:
    """Follow each of `walks` (see `route.WALK`). `point` must come as a copy of the origin."""
    slot = epoch = 0
    for i in range(len(walks)):
        walk = walks[i]
        walk.slot, walk.epoch, walk.omega = slot, epoch + 1, 1.0
        _begin(geometry, origin, first_basis, screen, basis, point, walk, len(tableau.matrix) > 0)
        swaps.count[0] = 0
        _note_knot(log, origin, point, walk)
        walk.outcome = _descend(geometry, origin, tableau, screen, basis, swaps, point, direction, log, walk)
        if walk.outcome == DONE and log.mode != SLOPE:
            _centre_intercept(geometry, origin, screen, basis, point, direction, log, walk)
            if log.mode != KNOTS:
                _write(log, origin, point, walk.slot, walk.omega)
        gap, unit = final_gap(geometry, origin, point, direction, tableau.probes, walk.row, walk.watched)
        walk.gap = (walk.gap if walk.gap > gap else gap) / unit
        _restore(origin, point, walk)
        slot, epoch = slot + (walk.knots if log.mode == KNOTS else 1), walk.epoch


@step
def _begin(
    geometry: Geometry,
    origin: Origin,
    first: Basis,
    screen: Screen,
    basis: Basis,
    point: Point,
    walk: Any,
    by_tableau: bool,
) -> None:
    """Go back to the full fit's basis."""
    size = basis.size[0] = first.size[0]
    watched = 0 if geometry.linear else len(geometry.y)
    for i in range(size):
        basis.members[i] = first.members[i]
        watched = max(watched, first.members[i] + 1)
        if not by_tableau:
            copy(basis.R[i][:size], first.R[i])
    for i in range(len(basis.Qt)):
        copy(basis.Qt[i], first.Qt[i])
    walk.watched = watched
    copy(point.residual[:watched], origin.residual)
    fill(point.coef, 0.0)
    fill(screen.position, 0.0)


@step
def _restore(origin: Origin, point: Point, walk: Any) -> None:
    """Undo what a path did to the duals; it can have touched only the rows that it watched, and its own."""
    row = walk.row
    copy(point.theta[: walk.watched], origin.theta)
    copy(point.side[: walk.watched], origin.side)
    point.theta[row], point.side[row], point.cap[row] = origin.theta[row], origin.side[row], origin.cap[row]


@step
def _descend(
    geometry: Geometry,
    origin: Origin,
    tableau: Tableau,
    screen: Screen,
    basis: Basis,
    swaps: Swaps,
    point: Point,
    direction: Direction,
    log: Log,
    walk: Any,
) -> int:
    """Lower omega from 1 to the walk's target, and give the outcome."""
    y, row, by_tableau = geometry.y, walk.row, len(tableau.matrix) > 0
    sign, theta = -y[row], point.theta[row]
    kept = max(point.cap[row] - walk.weight, 0.0)  # the weight of the row's other cases
    tolerance = _DUAL_TOLERANCE * theta
    # The driving dual's excess over `kept`. Tracking this, not omega's fall, keeps tiny duals accurate.
    level = walk.weight if theta >= point.cap[row] - tolerance else theta - kept
    goal = walk.target * walk.weight
    if log.mode == SLOPE and level < walk.weight:
        return DONE

    if level - goal > tolerance:
        if level < walk.weight:
            walk.omega = level / walk.weight
            _note_knot(log, origin, point, walk)
        point.side[row], point.cap[row] = 0.0, theta
        for place in range(basis.size[0]):
            if basis.members[place] == row:
                if not _leave(tableau, basis, swaps, place):
                    return UNFINISHED
                break

    while level - goal > tolerance:
        walk.steps += 1
        if walk.steps > 1000 + 100 * len(y):  # termination is not proved
            return UNFINISHED
        limit, size = level - goal, basis.size[0]
        if size == 0:
            entrant = _free_travel(geometry, origin, screen, point, direction, walk, sign)
            if entrant.row < 0:
                return UNFINISHED
            _jump(geometry, origin, screen, point, log, walk, sign * entrant.length)
            point.side[entrant.row] = 0.0
            append(basis, entrant.row, math.inf)
            continue

        members = basis.members[:size]
        noise, moves = 0.0, True
        if by_tableau:
            aim_by_tableau(tableau, swaps, members, direction, row, sign)
        else:
            moves = aim(geometry, basis, direction, row, sign) > 0.0
            if not geometry.linear:
                kernel_rates(geometry, basis, direction)
        if not geometry.linear:
            noise = _rate_noise(geometry, direction.dual[: size + 1])
            moves = _exceeds(direction.residual, noise)
        by_index = walk.stalls > STALL_LIMIT
        length, place = first_to_leave(members, direction.dual, y, point, limit, tolerance, by_index)
        entrant = Entrant(length, -1, 0.0)
        if moves and length > 0.0:
            entrant = first_to_enter(
                geometry, screen, origin.residual, point, direction, walk, length, limit, noise
            )

        length = entrant.length
        walk.stalls = 0 if length > 0.0 else walk.stalls + 1
        if length > 0.0:
            if log.mode == SLOPE:
                _write_slope(log, y, members, direction, walk, moves)
                return DONE
            level = goal if limit - length <= tolerance else level - length
            move_duals(members, direction.dual, y, point.theta, length)
            point.theta[row] = point.cap[row] = kept + level
            _move_scores(geometry, origin, screen, point, direction, walk, length, moves)
            walk.omega = walk.target if level == goal else level / walk.weight
            if log.mode == KNOTS:
                _note_knot(log, origin, point, walk)

        if entrant.row >= 0:
            outcome = _enter(geometry, tableau, basis, swaps, entrant.row)
            if outcome == DONE:
                point.side[entrant.row] = 0.0
            elif outcome == UNFINISHED and not by_tableau:
                screen.refused[entrant.row] = walk.epoch
            else:
                return outcome
        elif place >= 0:
            pin(y, point, members[place], direction.dual[place])
            walk.epoch += 1
            if not _leave(tableau, basis, swaps, place):
                return UNFINISHED

    point.cap[row] = kept + goal
    point.theta[row] = min(point.theta[row], point.cap[row])
    if walk.omega > walk.target:
        walk.omega = walk.target
        _note_knot(log, origin, point, walk)
    return DONE


@step
def _rate_noise(geometry: Geometry, dual_rates: Array) -> float:
    """The rounding error in the rate of a residual that comes from a kernel matrix."""
    total = 0.0
    for i in range(len(dual_rates)):
        total += abs(dual_rates[i])
    return 1e-15 * geometry.spread / geometry.lam * total


@step
def _exceeds(values: Array, bound: float) -> bool:
    i = 0
    while i < len(values) and abs(values[i]) <= bound:
        i += 1
    return i < len(values)


@step
def _enter(geometry: Geometry, tableau: Tableau, basis: Basis, swaps: Swaps, row: int) -> int:
    """Add `row` to the basis; UNFINISHED if it lies too near the hull of the members."""
    size = basis.size[0]
    if len(tableau.matrix):
        if not swap(tableau.matrix, swaps, row, least_pivot(geometry)):
            return UNFINISHED
        basis.members[size], basis.size[0] = row, size + 1
        return DONE
    distance = project(geometry, basis, row)
    if distance == 0.0:
        return UNFINISHED
    if size == len(basis.R):
        return OUT_OF_ROOM
    append(basis, row, distance)
    return DONE


@step
def _leave(tableau: Tableau, basis: Basis, swaps: Swaps, place: int) -> bool:
    """Take a member out of the basis; False if the tableau cannot go on."""
    if len(tableau.matrix) == 0:
        remove(basis, place)
        return True
    row = basis.members[place]
    strike(basis, place)
    return basis.size[0] > 0 and swap(tableau.matrix, swaps, row, 0.0)


@step
def _move_scores(
    geometry: Geometry,
    origin: Origin,
    screen: Screen,
    point: Point,
    direction: Direction,
    walk: Any,
    length: float,
    moves: bool,
) -> None:
    """Take a step in the scores, adding its part of the area and noting the gap where it ends."""
    residual, travel = point.residual[: walk.watched], length if moves else 0.0
    if geometry.linear:
        height = screened_mean_square_on_step(screen, travel)
    else:
        height = mean_square_on_step(residual, origin.residual, direction.residual, origin.share, travel)
    walk.area += height * length / walk.weight
    if moves:
        add_multiple(point.coef, length, direction.coef)
        add_multiple(screen.position, length, screen.velocity)
        add_multiple(residual, length, direction.residual)
        walk.gap = max(walk.gap, slackness(residual, geometry.y, point.theta, point.cap))


@step
def _free_travel(
    geometry: Geometry,
    origin: Origin,
    screen: Screen,
    point: Point,
    direction: Direction,
    walk: Any,
    sign: float,
) -> Entrant:
    """The first row to meet the elbow as the intercept alone moves in the direction of `sign`."""
    fill(direction.coef, 0.0)
    direction.coef[0] = sign
    if not geometry.linear:
        fill(direction.residual, sign)
    walk.epoch += 1
    return first_to_enter(geometry, screen, origin.residual, point, direction, walk, _FAR, _FAR, 0.0)


@step
def _jump(
    geometry: Geometry, origin: Origin, screen: Screen, point: Point, log: Log, walk: Any, shift: float
) -> None:
    """Move the intercept at one omega."""
    if abs(shift) <= geometry.tolerance:
        return
    point.coef[0] += shift
    for row in range(walk.watched):
        point.residual[row] += shift
    if geometry.linear:
        screen.position[0] += shift * screen.metric[0, 0]
    walk.jumps = True
    walk.jumps_at_start |= walk.omega == 1.0
    _note_knot(log, origin, point, walk)


@step
def _centre_intercept(
    geometry: Geometry,
    origin: Origin,
    screen: Screen,
    basis: Basis,
    point: Point,
    direction: Direction,
    log: Log,
    walk: Any,
) -> None:
    """Where the path ends with a range of optimal intercepts, go to its midpoint or to its finite end.

    That needs every dual on a bound, and the bounds themselves to balance.
    """
    y, theta, cap, size = geometry.y, point.theta, point.cap, basis.size[0]
    imbalance = 0.0
    for i in range(size + 1):
        row = basis.members[i] if i < size else walk.row
        if i < size and row == walk.row:
            continue
        full = theta[row] > cap[row] / 2.0
        distance = theta[row] - (cap[row] if full else 0.0)
        if abs(distance) > CLEARLY_FREE * min(origin.cap[row], origin.theta_max):
            return
        imbalance += y[row] * distance
        point.side[row] = 0.0 if cap[row] == 0.0 else (-y[row] if full else y[row])
    if abs(imbalance) > 1e-12 * origin.theta_sum:
        return
    up = _free_travel(geometry, origin, screen, point, direction, walk, 1.0)
    down = _free_travel(geometry, origin, screen, point, direction, walk, -1.0)
    if up.row >= 0 and down.row >= 0:
        shift = (up.length - down.length) / 2.0
    else:
        shift = up.length if up.row >= 0 else -down.length
    _jump(geometry, origin, screen, point, log, walk, shift)


@step
def _note_knot(log: Log, origin: Origin, point: Point, walk: Any) -> None:
    if log.mode == KNOTS:
        _write(log, origin, point, walk.slot + walk.knots, walk.omega)
        walk.knots += 1


@step
def _write(log: Log, origin: Origin, point: Point, slot: int, omega: float) -> None:
    if slot >= len(log.omega):
        return
    log.omega[slot] = omega
    copy(log.shift[slot][: len(point.coef)], point.coef)
    scores, theta = log.shift[slot][len(point.coef) :], log.theta[slot]
    for row in range(len(scores)):
        scores[row] = point.residual[row] - origin.residual[row]
    for row in range(len(theta)):
        theta[row] = point.theta[row] - origin.theta[row]


@step
def _write_slope(log: Log, y: Array, members: Array, direction: Direction, walk: Any, moves: bool) -> None:
    """Write the derivative in omega on a line of zeros. A step of 1 lowers omega by ``1 / walk.weight``."""
    shift, theta, width = log.shift[walk.slot], log.theta[walk.slot], len(direction.coef)
    if moves:
        add_multiple(shift[:width], -walk.weight, direction.coef)
        add_multiple(shift[width:], -walk.weight, direction.residual)
    if len(theta):
        move_duals(members, direction.dual, y, theta, -walk.weight)
        theta[walk.row] = walk.weight
