"""Where a path's intercept is not unique: jumping across its interval, and ending at the midpoint."""

import math
from typing import Any

from glmdiag.models.svm.core._jit import step
from glmdiag.models.svm.core.basis import append
from glmdiag.models.svm.core.logbook import note_knot
from glmdiag.models.svm.core.route import INSTANT, Log, Origin, Screen
from glmdiag.models.svm.core.scan import Entrant, first_to_enter
from glmdiag.models.svm.core.state import CLEARLY_FREE, Basis, Direction, Geometry, Point
from glmdiag.models.svm.core.vectors import fill

_FAR = 1e100  # a step that no intercept can need


@step
def jump_to_anchor(
    geometry: Geometry,
    origin: Origin,
    screen: Screen,
    basis: Basis,
    point: Point,
    direction: Direction,
    log: Log,
    walk: Any,
) -> bool:
    """With no basis, lower the driving row's margin until another row is on the elbow; False if none comes."""
    sign = -geometry.y[walk.row]
    entrant = _free_travel(geometry, origin, screen, point, direction, walk, sign)
    if entrant.row < 0:
        return False
    _jump(geometry, origin, screen, point, log, walk, sign * entrant.length)
    point.side[entrant.row] = 0.0
    append(basis, entrant.row, math.inf)
    return True


@step
def centre_intercept(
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
    nobody = Entrant(_FAR, -1, math.inf)
    return first_to_enter(geometry, screen, origin, point, direction, walk, nobody, _FAR, 0.0)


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
    walk.jumps_at_start |= walk.omega >= 1.0 - INSTANT
    note_knot(log, origin, point, walk)
