"""The passes over the rows that a step of a path makes: finding the next to meet the elbow, and moving."""

import math
from typing import Any, NamedTuple

from glmdiag._typing import Array, IntArray
from glmdiag.models.svm.core._jit import step, vectorised
from glmdiag.models.svm.core.basis import linear_scores
from glmdiag.models.svm.core.route import Origin, Screen
from glmdiag.models.svm.core.state import STALL_LIMIT, Direction, Geometry, Point
from glmdiag.models.svm.core.vectors import add_multiple, dot

_STRIP = 32  # rows that are tested, or added to the watch, at a time


class Entrant(NamedTuple):
    """The first row to meet the elbow (-1 for none), the step at which it does, and its claim in a tie."""

    length: float
    row: int
    merit: float


class Rule(NamedTuple):
    """What counts as meeting the elbow."""

    limit: float  # the step at which the path ends
    tolerance: float  # a residual may be this far on the wrong side by then
    noise: float  # rates up to this are rounding error
    by_index: bool
    epoch: int


@step
def first_to_enter(
    geometry: Geometry,
    screen: Screen,
    origin: Origin,
    point: Point,
    direction: Direction,
    walk: Any,
    best: Entrant,
    limit: float,
    noise: float,
) -> Entrant:
    """The first row to meet the elbow ahead of `best`. For the linear kernel, also sets the rates it needs.

    The watch widens until no row beyond it could get there in time. It never narrows on one path.
    """
    rule = Rule(limit, geometry.tolerance, noise, walk.stalls > STALL_LIMIT, walk.epoch)
    start, n = 0, len(geometry.y)
    for i in range(len(screen.metric)):
        screen.velocity[i] = dot(screen.metric[i][i:], direction.coef[i:])
    while True:
        stop = walk.watched
        if geometry.linear:
            linear_scores(geometry, direction.coef, start, direction.residual[start:stop])
        best = _search(
            point.side, point.residual, direction.residual, screen.refused, start, stop, rule, best
        )
        if stop == n or _distance_after(screen, best.length) < screen.reach[stop]:
            walk.scanned += stop
            return best
        start, walk.watched = stop, min(stop + _STRIP * (1 + stop // 256), n)
        added = point.residual[start : walk.watched]
        linear_scores(geometry, point.coef, start, added)
        add_multiple(added, 1.0, origin.residual[start:])


@vectorised
def _distance_after(screen: Screen, length: float) -> float:
    """The root mean square change of the scores after a step. It is convex, so no larger on the way."""
    total = 0.0
    for i in range(len(screen.position)):
        value = screen.position[i] + length * screen.velocity[i]
        total += value * value
    return math.sqrt(total)


@step
def _search(
    side: Array,
    residual: Array,
    rate: Array,
    refused: IntArray,
    start: int,
    stop: int,
    rule: Rule,
    best: Entrant,
) -> Entrant:
    """Improve on `best` among the rows from `start` to `stop`."""
    length, found, merit = best
    for first in range(start, stop, _STRIP):
        last = min(first + _STRIP, stop)
        if not _any_near(side[first:last], residual[first:last], rate[first:last], length, rule.tolerance):
            continue
        for row in range(first, last):
            slack, speed = side[row] * residual[row], -side[row] * rate[row]
            if slack - rule.tolerance > length * speed or speed <= rule.noise:
                continue
            if slack + rule.tolerance >= rule.limit * speed or refused[row] == rule.epoch:
                continue
            reached = slack / speed if slack > rule.tolerance else 0.0
            own_merit = -float(row) if rule.by_index else speed
            if reached < length or (reached == length and own_merit > merit):
                length, found, merit = reached, row, own_merit
    return Entrant(length, found, merit)


@vectorised
def _any_near(side: Array, residual: Array, rate: Array, length: float, tolerance: float) -> bool:
    """Whether some row is at the elbow or past it after a step. This has no branches, so it is quick."""
    count = 0
    for i in range(len(side)):
        count += (side[i] * (residual[i] + length * rate[i]) <= tolerance) & (side[i] * rate[i] < 0.0)
    return count > 0


@vectorised
def mean_square_on_step(residual: Array, start: Array, rate: Array, share: Array, length: float) -> float:
    """The mean, along a step and over the cases, of the squared change of the score since the full fit."""
    total = 0.0
    for row in range(len(residual)):
        change = length * rate[row]
        middle = (residual[row] - start[row]) + 0.5 * change
        total += share[row] * (middle * middle + change * change * (1.0 / 12.0))
    return total


@step
def screened_mean_square_on_step(screen: Screen, length: float) -> float:
    """`mean_square_on_step` for the linear kernel, which needs no pass over the rows."""
    return (
        _distance_after(screen, length / 2.0) ** 2
        + length * length * dot(screen.velocity, screen.velocity) / 12.0
    )
