"""Following case-weight paths, one pivot a step.

Nothing moves until the falling cap of the driving row meets its dual. From there the dual falls with the
cap, and the basis makes up for it, until a member's dual meets a bound (it leaves), another row's residual
meets zero (it enters), or the path ends. With no basis left, the intercept jumps to find one.
"""

import math
from typing import Any

from glmdiag._typing import Array
from glmdiag.models.svm.core._jit import entry, inlined, step
from glmdiag.models.svm.core.basis import aim
from glmdiag.models.svm.core.certify import final_gap, slackness
from glmdiag.models.svm.core.jumps import centre_intercept, jump_to_anchor
from glmdiag.models.svm.core.logbook import note_knot, write_line, write_slope
from glmdiag.models.svm.core.moves import first_to_leave, move_duals, pin
from glmdiag.models.svm.core.pivots import enter, leave, steer_kernel
from glmdiag.models.svm.core.route import INSTANT, KNOTS, SLOPE, Log, Origin, Screen
from glmdiag.models.svm.core.scan import (
    Entrant,
    first_to_enter,
    mean_square_on_step,
    screened_mean_square_on_step,
)
from glmdiag.models.svm.core.state import DONE, STALL_LIMIT, UNFINISHED, Basis, Direction, Geometry, Point
from glmdiag.models.svm.core.tableau import Swaps, Tableau
from glmdiag.models.svm.core.vectors import add_multiple, copy, fill

_DUAL_TOLERANCE = 1e-13  # relative to the driving row's dual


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
        swaps.size[0] = 0
        note_knot(log, origin, point, walk)
        if _meet_the_dual(origin, tableau, basis, swaps, point, log, walk):
            walk.outcome = _descend(
                geometry, origin, tableau, screen, basis, swaps, point, direction, log, walk
            )
        if walk.outcome == DONE and log.mode != SLOPE:
            _arrive(origin, point, log, walk)
            centre_intercept(geometry, origin, screen, basis, point, direction, log, walk)
            if log.mode != KNOTS:
                write_line(log, origin, point, walk.slot, walk.omega)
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


@inlined
def _meet_the_dual(
    origin: Origin, tableau: Tableau, basis: Basis, swaps: Swaps, point: Point, log: Log, walk: Any
) -> bool:
    """Lower the cap to the driving row's dual, and take the row out of the basis; True if more is to do."""
    row, theta = walk.row, point.theta[walk.row]
    walk.kept = max(point.cap[row] - walk.weight, 0.0)
    walk.goal, walk.tolerance = walk.target * walk.weight, _DUAL_TOLERANCE * theta
    walk.level = walk.weight if theta >= point.cap[row] - walk.tolerance else theta - walk.kept
    if walk.level - walk.goal <= walk.tolerance:
        return False
    if walk.level < walk.weight:
        walk.omega = walk.level / walk.weight
        if log.mode == SLOPE and walk.omega < 1.0 - INSTANT:
            return False
        note_knot(log, origin, point, walk)
    point.side[row], point.cap[row] = 0.0, theta
    for place in range(basis.size[0]):
        if basis.members[place] == row:
            walk.outcome = DONE if leave(tableau, basis, swaps, place) else UNFINISHED
            break
    return walk.outcome == DONE


@inlined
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
    """Lower the driving row's dual to the goal, and give the outcome."""
    y = geometry.y
    while walk.level - walk.goal > walk.tolerance:
        walk.steps += 1
        if walk.steps > 1000 + 100 * len(y):  # termination is not proved
            return UNFINISHED
        if basis.size[0] == 0 and not jump_to_anchor(
            geometry, origin, screen, basis, point, direction, log, walk
        ):  # the other class has no duals left, so what remains of this one can only be rounding error
            return DONE if walk.level - walk.goal <= 10 * INSTANT * walk.weight else UNFINISHED
        members, limit = basis.members[: basis.size[0]], walk.level - walk.goal

        if geometry.linear:
            moves, noise = aim(geometry, basis, direction, walk.row, -y[walk.row]) > 0.0, 0.0
        else:
            moves, noise = steer_kernel(geometry, tableau, basis, swaps, direction, walk.row)
        by_index = walk.stalls > STALL_LIMIT
        length, place = first_to_leave(members, direction.dual, y, point, limit, walk.tolerance, by_index)
        # A leaving member wins a tie, until the path stalls. Then the least row does, leaving or entering.
        first = Entrant(length, -1, -float(members[place]) if by_index and place >= 0 else math.inf)
        if moves and (length > 0.0 or by_index):
            first = first_to_enter(geometry, screen, origin, point, direction, walk, first, limit, noise)
        length, entrant, _ = first

        walk.stalls = 0 if length > 0.0 else walk.stalls + 1
        if log.mode == SLOPE and length > INSTANT * walk.weight:
            write_slope(log, y, members, direction, walk)
            return DONE
        if length > 0.0:
            move_duals(members, direction.dual, y, point.theta, length)
            _advance(geometry, origin, screen, point, direction, walk, length, moves)
            if log.mode == KNOTS:
                note_knot(log, origin, point, walk)

        if entrant >= 0:
            outcome = enter(geometry, tableau, basis, swaps, screen.refused, walk, entrant)
            if outcome != DONE:
                return outcome
            if screen.refused[entrant] != walk.epoch:
                point.side[entrant] = 0.0
        elif place >= 0:
            pin(y, point, members[place], direction.dual[place])
            walk.epoch += 1
            if not leave(tableau, basis, swaps, place):
                return UNFINISHED
    return DONE


@step
def _advance(
    geometry: Geometry,
    origin: Origin,
    screen: Screen,
    point: Point,
    direction: Direction,
    walk: Any,
    length: float,
    moves: bool,
) -> None:
    """Take a step in omega and in the scores, adding its part of the area and noting the gap where it ends."""
    arrives = walk.level - length - walk.goal <= walk.tolerance
    walk.level = walk.goal if arrives else walk.level - length
    walk.omega = walk.target if arrives else walk.level / walk.weight
    point.theta[walk.row] = point.cap[walk.row] = walk.kept + walk.level

    residual = point.residual[: walk.watched]
    if geometry.linear:
        height = screened_mean_square_on_step(screen, length if moves else 0.0)
    else:
        height = mean_square_on_step(residual, origin.residual, direction.residual, origin.share, length)
    walk.area += height * length / walk.weight
    add_multiple(point.coef, length, direction.coef)  # b can move against a constant in g, though f does not
    if moves:
        add_multiple(screen.position, length, screen.velocity)
        add_multiple(residual, length, direction.residual)
        walk.gap = max(walk.gap, slackness(residual, geometry.y, point.theta, point.cap))


@step
def _arrive(origin: Origin, point: Point, log: Log, walk: Any) -> None:
    """Put the cap at the target, also on a path whose dual stayed under it."""
    point.cap[walk.row] = walk.kept + walk.goal
    point.theta[walk.row] = min(point.theta[walk.row], point.cap[walk.row])
    if walk.omega > walk.target:
        walk.omega = walk.target
        note_knot(log, origin, point, walk)
