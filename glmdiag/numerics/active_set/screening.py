"""A step's passes over the rows: the screened ratio test on the residuals, and the mean squared change."""

import math
from typing import Any, NamedTuple

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.active_set._jit import subroutine, vectorised
from glmdiag.numerics.active_set.basis import linear_scores
from glmdiag.numerics.active_set.path_state import FullFit, Screening
from glmdiag.numerics.active_set.state import STALL_LIMIT, DualIterate, DualQP, Rates
from glmdiag.numerics.active_set.vectors import add_scaled, dot

_STRIP = 32  # rows that are tested, or added to those tracked, at a time


class Entering(NamedTuple):
    """The first row to meet the elbow (-1 for none), the step at which it does, and its priority in a tie."""

    length: float
    row: int
    priority: float


class _Rule(NamedTuple):
    """What counts as meeting the elbow."""

    limit: float  # the step at which the path ends
    tolerance: float  # a residual may be this far on the wrong side by then
    noise: float  # rates up to this are rounding error
    by_index: bool
    epoch: int


@subroutine
def first_to_enter(
    problem: DualQP,
    screening: Screening,
    full: FullFit,
    iterate: DualIterate,
    direction: Rates,
    state: Any,
    best: Entering,
    limit: float,
    noise: float,
) -> Entering:
    """The first row to meet the elbow ahead of `best`. For the linear kernel, also sets the rates it needs.

    More rows are tracked until no other could get there in time. A path never stops tracking a row.
    """
    rule = _Rule(limit, problem.tolerance, noise, state.stalls > STALL_LIMIT, state.epoch)
    start, n = 0, len(problem.y)
    for i in range(len(screening.metric)):
        screening.rate[i] = dot(screening.metric[i][i:], direction.coef[i:])
    while True:
        stop = state.tracked
        if problem.linear:
            linear_scores(problem, direction.coef, start, direction.residual[start:stop])
        best = _scan(iterate, direction.residual, screening.rejected, start, stop, rule, best)
        if stop == n or _distance_after(screening, best.length) < screening.radius[stop]:
            state.scanned += stop
            return best
        start, state.tracked = stop, min(stop + _STRIP * (1 + stop // 256), n)
        added = iterate.residual[start : state.tracked]
        linear_scores(problem, iterate.coef, start, added)
        add_scaled(added, 1.0, full.residual[start:])


@vectorised
def _distance_after(screening: Screening, length: float) -> float:
    """The root mean square change of the scores after a step. It is convex, so no larger on the way."""
    total = 0.0
    for i in range(len(screening.change)):
        value = screening.change[i] + length * screening.rate[i]
        total += value * value
    return math.sqrt(total)


@subroutine
def _scan(
    iterate: DualIterate, rate: Array, rejected: IntArray, start: int, stop: int, rule: _Rule, best: Entering
) -> Entering:
    """Improve on `best` among the rows from `start` to `stop`."""
    side, residual, (length, found, priority) = iterate.side, iterate.residual, best
    for first in range(start, stop, _STRIP):
        last = min(first + _STRIP, stop)
        if not _any_near(side[first:last], residual[first:last], rate[first:last], length, rule.tolerance):
            continue
        for row in range(first, last):
            slack, speed = side[row] * residual[row], -side[row] * rate[row]
            if slack - rule.tolerance > length * speed or speed <= rule.noise:
                continue
            if slack + rule.tolerance >= rule.limit * speed or rejected[row] == rule.epoch:
                continue
            reached = slack / speed if slack > rule.tolerance else 0.0
            own_priority = -float(row) if rule.by_index else speed
            if reached < length or (reached == length and own_priority > priority):
                length, found, priority = reached, row, own_priority
    return Entering(length, found, priority)


@vectorised
def _any_near(side: Array, residual: Array, rate: Array, length: float, tolerance: float) -> bool:
    """Whether some row is at the elbow or past it after a step. This has no branches, so it is quick."""
    count = 0
    for i in range(len(side)):
        count += (side[i] * (residual[i] + length * rate[i]) <= tolerance) & (side[i] * rate[i] < 0.0)
    return count > 0


@vectorised
def mean_square(residual: Array, start: Array, rate: Array, share: Array, length: float) -> float:
    """The mean, along a step and over the cases, of the squared change of the score since the full fit."""
    total = 0.0
    for row in range(len(residual)):
        change = length * rate[row]
        middle = (residual[row] - start[row]) + 0.5 * change
        total += share[row] * (middle * middle + change * change * (1.0 / 12.0))
    return total


@subroutine
def screened_mean_square(screening: Screening, length: float) -> float:
    """`mean_square` for the linear kernel, which needs no pass over the rows."""
    middle = _distance_after(screening, length / 2.0)
    return middle**2 + length * length * dot(screening.rate, screening.rate) / 12.0
