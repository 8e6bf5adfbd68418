"""The named state of a path: where it starts, the arrays that it works in, and what it reports."""

from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.active_set.state import Basis, DualIterate, DualQP, Rates, new_direction

END, KNOTS, SLOPE = 0, 1, 2  # what a path reports: its end, every knot, or the slope of its first segment

LEAST_SEGMENT = 1e-11  # a stretch of omega this short is rounding error, not a path's first segment

# One record for each path: the request, the running state, and the results.
PATH_STATE = np.dtype(
    [
        ("row", np.int64),  # the path's row, whose upper bound falls
        ("twin", np.int64),  # the row of the case's other hinge; the same row if it has none
        ("weight", np.float64),  # the part of that bound which omega multiplies
        ("target", np.float64),  # the omega at which to stop
        ("floors_pivots", np.bool_),  # whether a row nearly in the hull of the basis enters all the same
        ("weight_rest", np.float64),  # the rest of the bound: the weight of the row's other cases
        ("weight_now", np.float64),  # omega times weight; counting down to 0 keeps tiny duals exact
        ("weight_end", np.float64),  # target times weight
        ("tolerance", np.float64),  # of the duals
        ("omega", np.float64),
        ("tracked", np.int64),  # residuals are kept up to this row; later rows cannot have met the elbow
        ("epoch", np.int64),  # rises whenever the basis shrinks
        ("stalls", np.int64),  # consecutive steps of zero length
        ("slot", np.int64),  # where in the output the path begins
        ("knots", np.int64),
        ("outcome", np.int64),
        ("gap", np.float64),  # the largest duality gap so far; relative once the path is done
        ("area", np.float64),  # the integral over omega of the mean squared change of the scores
        ("jumps_at_start", np.bool_),
        ("jumps", np.bool_),
        ("steps", np.int64),
        ("scanned", np.int64),  # rows, summed over the steps
    ],
    align=True,
)


class FullFit(NamedTuple):
    """The fit at omega = 1, where every path starts. For the linear kernel, rows are sorted by `radius`.

    Each row's sign is chosen so that its dual is not negative. The bound that a path lowers is then the upper one.
    """

    dual: Array
    lower: Array
    upper: Array
    side: Array
    residual: Array
    share: Array  # each row's weight in a mean over the cases
    excess: Array  # linear: X'a - lam beta
    intercept: float
    dual_sum: float
    dual_max: float
    gap_floor: float


class Screening(NamedTuple):
    """The safe screening rule, which says which rows a path can ignore.

    For the linear kernel, a change s of ``[b, beta]`` changes the scores by ``|metric @ s|`` in root mean
    square, and no residual can change sign while that is below its row's `radius`.
    """

    radius: Array
    metric: Array  # upper triangular
    change: Array  # metric @ the change so far
    rate: Array  # metric @ its rate
    rejected: IntArray  # the epoch in which a row was found to lie in the hull of the basis


class PathOutput(NamedTuple):
    """Differences from the full fit, one to a slot. Those that do not fit are counted but not written."""

    mode: int
    omega: Array
    shift: Array  # of b, then of beta (linear) or of every row's score (kernel)
    dual: Array  # of every dual; no columns if not wanted
    members: IntArray  # the final basis, padded with -1; no columns if not wanted
    basic_dual: Array  # its members' duals themselves


class Workspace(NamedTuple):
    """The arrays that one batch of paths overwrites."""

    screening: Screening
    basis: Basis
    iterate: DualIterate
    direction: Rates
    output: PathOutput


def new_output(problem: DualQP, mode: int, slots: int, duals: bool, bases: bool) -> PathOutput:
    """An output with so many slots, and with columns for the `duals` and the `bases` if those are wanted."""
    n, allocate = len(problem.y), np.zeros if mode == SLOPE else np.empty
    width = 1 + (len(problem.features) if problem.linear else n)
    changes, basis = (allocate((slots, width)), allocate((slots, n if duals else 0))), (slots, width * bases)
    return PathOutput(mode, allocate(slots), *changes, np.full(basis, -1), np.zeros(basis))


def new_workspace(
    problem: DualQP, full: FullFit, radius: Array, metric: Array, basis: Basis, output: PathOutput
) -> Workspace:
    """A workspace whose iterate has the duals, bounds and sides of the full fit."""
    n, coef = len(problem.y), np.empty(len(problem.features) + 1)
    change, rate = np.zeros((2, len(metric)))
    screening = Screening(radius, metric, change, rate, np.zeros(n, np.int64))
    iterate = DualIterate(
        full.dual.copy(), full.lower.copy(), full.upper.copy(), full.side.copy(), np.empty(n), coef
    )
    return Workspace(screening, basis, iterate, new_direction(problem, basis), output)
