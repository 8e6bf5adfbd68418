"""How far the basic duals can move, and moving them."""

from glmdiag._typing import Array, IntArray
from glmdiag.models.svm.core._jit import step
from glmdiag.models.svm.core.state import Point

_NEGLIGIBLE_RATE = 1e-11


@step
def first_to_leave(
    members: IntArray, rates: Array, y: Array, point: Point, limit: float, tolerance: float, by_index: bool
) -> tuple[float, int]:
    """The step at which a member's dual first meets a bound, and that member's place; or (limit, -1).

    A dual that would overshoot by less than `tolerance` at `limit` does not count. Ties go to the largest
    rate, which leaves the best-conditioned basis, or to the least row if `by_index`.
    """
    length, place, merit = limit, -1, 0.0
    for i in range(len(members)):
        row = members[i]
        speed = abs(rates[i])
        room = point.cap[row] - point.theta[row] if y[row] * rates[i] > 0.0 else point.theta[row]
        if room - tolerance > length * speed or speed < _NEGLIGIBLE_RATE or room + tolerance >= limit * speed:
            continue
        reached = room / speed if room > tolerance else 0.0
        own_merit = -float(row) if by_index else speed
        if reached < length or (reached == length and own_merit > merit):
            length, place, merit = reached, i, own_merit
    return length, place


@step
def move_duals(members: IntArray, rates: Array, y: Array, theta: Array, length: float) -> None:
    for i in range(len(members)):
        theta[members[i]] += length * rates[i] * y[members[i]]


@step
def pin(y: Array, point: Point, row: int, rate: float) -> None:
    """Put the dual of `row` exactly on the bound that its signed dual met when moving at `rate`."""
    point.theta[row] = point.cap[row] if y[row] * rate > 0.0 else 0.0
    point.side[row] = -1.0 if rate > 0.0 else 1.0
