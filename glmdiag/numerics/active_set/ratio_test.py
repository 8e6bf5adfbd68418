"""The ratio test on the basic duals, and the step that follows it."""

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.active_set._jit import subroutine
from glmdiag.numerics.active_set.state import DualIterate

_NEGLIGIBLE_RATE = 1e-11


@subroutine
def first_to_leave(
    members: IntArray,
    rates: Array,
    y: Array,
    iterate: DualIterate,
    limit: float,
    tolerance: float,
    by_index: bool,
) -> tuple[float, int]:
    """The step at which a member's dual first meets a bound, and that member's place; or (limit, -1).

    A dual that would overshoot by less than `tolerance` at `limit` does not count. Ties go to the largest
    rate, which leaves the best-conditioned basis, or to the least row if `by_index`.
    """
    length, place, priority = limit, -1, 0.0
    for i in range(len(members)):
        row = members[i]
        speed, dual = abs(rates[i]), iterate.dual[row]
        room = iterate.upper[row] - dual if y[row] * rates[i] > 0.0 else dual - iterate.lower[row]
        if room - tolerance > length * speed or speed < _NEGLIGIBLE_RATE or room + tolerance >= limit * speed:
            continue
        reached = room / speed if room > tolerance else 0.0
        own_priority = -float(row) if by_index else speed
        if reached < length or (reached == length and own_priority > priority):
            length, place, priority = reached, i, own_priority
    return length, place


@subroutine
def move_duals(members: IntArray, rates: Array, y: Array, dual: Array, length: float) -> None:
    for i in range(len(members)):
        dual[members[i]] += length * rates[i] * y[members[i]]


@subroutine
def fix_at_bound(y: Array, iterate: DualIterate, row: int, rate: float) -> None:
    """Put the dual of `row` exactly on the bound that its signed dual met when moving at `rate`."""
    iterate.dual[row] = iterate.upper[row] if y[row] * rate > 0.0 else iterate.lower[row]
    iterate.side[row] = -1.0 if rate > 0.0 else 1.0
