"""The named state of a path: where it starts, what it works in, and what it reports."""

from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, IntArray

# What a walk writes down.
END, KNOTS, SLOPE = 0, 1, 2

INSTANT = 1e-11  # a stretch of omega this short is rounding error, not a path's first segment

# One record for each path: what is asked, the walk's running state, and its findings.
WALK = np.dtype(
    [
        ("row", np.int64),  # the row whose cap falls
        ("weight", np.float64),  # the part of that cap which omega multiplies
        ("target", np.float64),  # the omega at which to stop
        ("floors_pivots", np.bool_),  # whether a row nearly in the hull of the basis enters all the same
        ("kept", np.float64),  # the rest of the cap: the weight of the row's other cases
        (
            "level",
            np.float64,
        ),  # omega times weight; counting down to 0, not up from it, keeps tiny duals exact
        ("goal", np.float64),  # the level at the target
        ("tolerance", np.float64),  # of the duals
        ("omega", np.float64),
        ("watched", np.int64),  # the rows before this one are tracked; the rest cannot have met the elbow
        ("epoch", np.int64),  # rises whenever the basis shrinks
        ("stalls", np.int64),
        ("slot", np.int64),  # where in the log the path begins
        ("knots", np.int64),
        ("outcome", np.int64),
        ("gap", np.float64),  # the largest duality gap so far; relative once the walk is done
        ("area", np.float64),  # the integral over omega of the mean squared change of the scores
        ("jumps_at_start", np.bool_),
        ("jumps", np.bool_),
        ("steps", np.int64),
        ("scanned", np.int64),  # rows, summed over the steps
    ],
    align=True,
)


class Origin(NamedTuple):
    """The full fit, as every path finds it. For the linear kernel, rows are in the order of `reach`."""

    theta: Array
    cap: Array
    side: Array
    residual: Array
    share: Array  # each row's weight in a mean over the cases
    excess: Array  # linear: X'a - lam beta
    intercept: float
    theta_sum: float
    theta_max: float
    gap_floor: float


class Screen(NamedTuple):
    """What tells a path which rows it can ignore.

    For the linear kernel, a change s of ``[b, beta]`` changes the scores by ``|metric @ s|`` in root mean
    square, and no residual can change sign while that is below its row's `reach`.
    """

    reach: Array
    metric: Array  # upper triangular
    position: Array  # metric @ the change so far
    velocity: Array  # metric @ its rate
    refused: IntArray  # the epoch in which a row was found to lie in the hull of the basis


class Log(NamedTuple):
    """Differences from the full fit, one to a line. Lines that do not fit are counted but not written."""

    mode: int
    omega: Array
    shift: Array  # of b, then of beta (linear) or of every row's score (kernel)
    theta: Array  # of every dual; no columns if not wanted
