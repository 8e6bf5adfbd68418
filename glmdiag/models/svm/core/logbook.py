"""Writing down where a path stands."""

from typing import Any

from glmdiag._typing import Array, IntArray
from glmdiag.models.svm.core._jit import step
from glmdiag.models.svm.core.moves import move_duals
from glmdiag.models.svm.core.route import KNOTS, Log, Origin
from glmdiag.models.svm.core.state import Direction, Point
from glmdiag.models.svm.core.vectors import add_multiple, copy


@step
def note_knot(log: Log, origin: Origin, point: Point, walk: Any) -> None:
    if log.mode == KNOTS:
        write_line(log, origin, point, walk.slot + walk.knots, walk.omega)
        walk.knots += 1


@step
def write_line(log: Log, origin: Origin, point: Point, slot: int, omega: float) -> None:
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
def write_slope(log: Log, y: Array, members: IntArray, direction: Direction, walk: Any) -> None:
    """Write the derivative in omega on a line of zeros. A step of 1 lowers omega by ``1 / walk.weight``."""
    shift, theta, width = log.shift[walk.slot], log.theta[walk.slot], len(direction.coef)
    add_multiple(shift[:width], -walk.weight, direction.coef)
    add_multiple(shift[width:], -walk.weight, direction.residual)
    if len(theta):
        move_duals(members, direction.dual, y, theta, -walk.weight)
        theta[walk.row] = walk.weight
