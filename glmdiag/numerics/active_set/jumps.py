"""Where a path's intercept is not unique: jumping across its interval, and ending at the midpoint."""

import math
from typing import Any

from glmdiag.numerics.active_set._jit import subroutine
from glmdiag.numerics.active_set.basis import append
from glmdiag.numerics.active_set.path_output import record_knot
from glmdiag.numerics.active_set.path_state import LEAST_SEGMENT, FullFit, Workspace
from glmdiag.numerics.active_set.screening import Entering, first_to_enter
from glmdiag.numerics.active_set.state import CLEARLY_FREE, DualQP
from glmdiag.numerics.active_set.vectors import fill

_FAR = 1e100  # longer than any step of the intercept


@subroutine
def jump_to_elbow(problem: DualQP, full: FullFit, workspace: Workspace, state: Any) -> bool:
    """With no basis, lower the path row's margin until another row is on the elbow; False if none can be."""
    sign = -problem.y[state.row]
    entering = _intercept_ratio_test(problem, full, workspace, state, sign)
    if entering.row < 0:
        return False
    _jump(problem, full, workspace, state, sign * entering.length)
    workspace.iterate.side[entering.row] = 0.0
    append(workspace.basis, entering.row, math.inf)
    return True


@subroutine
def centre_intercept(problem: DualQP, full: FullFit, workspace: Workspace, state: Any) -> None:
    """Where the path ends with a range of optimal intercepts, go to its midpoint or to its finite end.

    That needs every dual on a bound, and the bounds themselves to balance.
    """
    basis, iterate = workspace.basis, workspace.iterate
    y, dual, lower, upper, size = problem.y, iterate.dual, iterate.lower, iterate.upper, basis.size[0]
    imbalance = 0.0
    for i in range(size + 1):
        row = basis.members[i] if i < size else state.row
        if i < size and row == state.row:
            continue
        at_upper = dual[row] > (lower[row] + upper[row]) / 2.0
        distance = dual[row] - (upper[row] if at_upper else lower[row])
        if abs(distance) > CLEARLY_FREE * min(full.upper[row], full.dual_max):
            return
        imbalance += y[row] * distance
        iterate.side[row] = 0.0 if upper[row] == 0.0 else (-y[row] if at_upper else y[row])
    if abs(imbalance) > 1e-12 * full.dual_sum:
        return
    up = _intercept_ratio_test(problem, full, workspace, state, 1.0)
    down = _intercept_ratio_test(problem, full, workspace, state, -1.0)
    if up.row >= 0 and down.row >= 0:
        shift = (up.length - down.length) / 2.0
    else:
        shift = up.length if up.row >= 0 else -down.length
    _jump(problem, full, workspace, state, shift)


@subroutine
def _intercept_ratio_test(
    problem: DualQP, full: FullFit, workspace: Workspace, state: Any, sign: float
) -> Entering:
    """The first row to meet the elbow as the intercept alone moves in the direction of `sign`."""
    screening, _, iterate, direction, _ = workspace
    fill(direction.coef, 0.0)
    direction.coef[0] = sign
    if not problem.linear:
        fill(direction.residual, sign)
    state.epoch += 1
    none = Entering(_FAR, -1, math.inf)
    return first_to_enter(problem, screening, full, iterate, direction, state, none, _FAR, 0.0)


@subroutine
def _jump(problem: DualQP, full: FullFit, workspace: Workspace, state: Any, shift: float) -> None:
    """Move the intercept at one omega."""
    if abs(shift) <= problem.tolerance:
        return
    screening, _, iterate, _, output = workspace
    iterate.coef[0] += shift
    for row in range(state.tracked):
        iterate.residual[row] += shift
    if problem.linear:
        screening.change[0] += shift * screening.metric[0, 0]
    state.jumps = True
    state.jumps_at_start |= state.omega >= 1.0 - LEAST_SEGMENT
    record_knot(output, full, iterate, state)
