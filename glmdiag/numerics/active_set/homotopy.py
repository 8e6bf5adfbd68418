"""The homotopy in one case's weight, one pivot a step.

Nothing moves until the falling upper bound of the path's row meets its dual. From there the dual falls with
the bound, and the basis makes up for it, until a member's dual meets a bound (it leaves), another row's
residual meets zero (it enters), or the path ends. With no basis left, the intercept jumps to find one.
"""

import math
from typing import Any

from glmdiag._typing import Array
from glmdiag.numerics.active_set._jit import entry, subroutine
from glmdiag.numerics.active_set.basis import set_direction
from glmdiag.numerics.active_set.certify import final_gap, slackness
from glmdiag.numerics.active_set.jumps import centre_intercept, jump_to_elbow
from glmdiag.numerics.active_set.path_output import record_knot, write_basis, write_slope, write_slot
from glmdiag.numerics.active_set.path_state import KNOTS, LEAST_SEGMENT, SLOPE, FullFit, Workspace
from glmdiag.numerics.active_set.pivots import enter, leave, set_kernel_direction
from glmdiag.numerics.active_set.ratio_test import first_to_leave, fix_at_bound, move_duals
from glmdiag.numerics.active_set.screening import Entering, first_to_enter, mean_square, screened_mean_square
from glmdiag.numerics.active_set.state import DONE, STALL_LIMIT, UNFINISHED, Basis, DualIterate, DualQP
from glmdiag.numerics.active_set.tableau import Swaps, Tableau
from glmdiag.numerics.active_set.vectors import add_scaled, copy, fill

_DUAL_TOLERANCE = 1e-13  # relative to the dual of the path's row


@entry
def follow_paths(
    problem: DualQP,
    full: FullFit,
    full_basis: Basis,
    tableau: Tableau,
    swaps: Swaps,
    workspace: Workspace,
    states: Array,
) -> None:
    """Follow the path of each `PATH_STATE` record. The iterate must come as a copy of the full fit."""
    _, basis, iterate, direction, output = workspace
    slot = epoch = 0
    for i in range(len(states)):
        state = states[i]
        state.slot, state.epoch, state.omega = slot, epoch + 1, 1.0
        _begin(problem, full, full_basis, workspace, state, len(tableau.matrix) > 0)
        swaps.size[0] = 0
        record_knot(output, full, iterate, state)
        if _shrink_bound(full, tableau, swaps, workspace, state):
            state.outcome = _lower_dual(problem, full, tableau, swaps, workspace, state)
        if state.outcome == DONE and output.mode != SLOPE:
            _set_final_bounds(full, iterate, state)
            if state.omega > state.target:  # the dual stayed under the bound, so no step reached the target
                state.omega = state.target
                record_knot(output, full, iterate, state)
            centre_intercept(problem, full, workspace, state)
            if output.mode != KNOTS:
                write_slot(output, full, iterate, state.slot, state.omega)
                write_basis(output, basis, iterate, state.slot)
        gap, unit = final_gap(problem, full, iterate, direction, tableau.probes, state.row, state.tracked)
        state.gap = (state.gap if state.gap > gap else gap) / unit
        _restore(full, iterate, state)
        slot, epoch = slot + (state.knots if output.mode == KNOTS else 1), state.epoch


@subroutine
def _begin(
    problem: DualQP, full: FullFit, full_basis: Basis, workspace: Workspace, state: Any, by_tableau: bool
) -> None:
    """Go back to the full fit's basis."""
    screening, basis, iterate, _, _ = workspace
    size = basis.size[0] = full_basis.size[0]
    tracked = 0 if problem.linear else len(problem.y)
    for i in range(size):
        basis.members[i] = full_basis.members[i]
        tracked = max(tracked, full_basis.members[i] + 1)
        if not by_tableau:
            copy(basis.R[i][:size], full_basis.R[i])
    for i in range(len(basis.Qt)):
        copy(basis.Qt[i], full_basis.Qt[i])
    state.tracked = tracked
    copy(iterate.residual[:tracked], full.residual)
    fill(iterate.coef, 0.0)
    fill(screening.change, 0.0)


@subroutine
def _set_final_bounds(full: FullFit, iterate: DualIterate, state: Any) -> None:
    """Bring the other bounds of the case down too. Its residual moves away from them, so none mattered before."""
    row, upper = state.row, state.weight_rest + state.weight_end
    iterate.upper[row] = iterate.upper[state.twin] = upper
    iterate.lower[row] *= upper / max(full.upper[row], 1e-300)
    iterate.dual[row] = min(iterate.dual[row], upper)
    if upper == 0.0:
        iterate.side[state.twin] = 0.0


@subroutine
def _restore(full: FullFit, iterate: DualIterate, state: Any) -> None:
    """Undo what a path did to the duals; it can have touched only the rows that it tracked, and its own."""
    row, twin = state.row, state.twin
    copy(iterate.dual[: state.tracked], full.dual)
    copy(iterate.side[: state.tracked], full.side)
    iterate.dual[row], iterate.side[row], iterate.upper[row] = full.dual[row], full.side[row], full.upper[row]
    iterate.lower[row], iterate.side[twin], iterate.upper[twin] = (
        full.lower[row],
        full.side[twin],
        full.upper[twin],
    )


@subroutine
def _shrink_bound(full: FullFit, tableau: Tableau, swaps: Swaps, workspace: Workspace, state: Any) -> bool:
    """Lower the row's upper bound to its dual, and take the row out of the basis; True if more is to do."""
    _, basis, iterate, _, output = workspace
    row, dual, upper = state.row, iterate.dual[state.row], iterate.upper[state.row]
    state.weight_rest = max(upper - state.weight, 0.0)
    state.weight_end, state.tolerance = state.target * state.weight, _DUAL_TOLERANCE * dual
    state.weight_now = state.weight if dual >= upper - state.tolerance else dual - state.weight_rest
    if state.weight_now - state.weight_end <= state.tolerance:
        return False
    if state.weight_now < state.weight:
        state.omega = state.weight_now / state.weight
        if output.mode == SLOPE and state.omega < 1.0 - LEAST_SEGMENT:
            return False
        record_knot(output, full, iterate, state)
    iterate.side[row], iterate.upper[row] = 0.0, dual
    for place in range(basis.size[0]):
        if basis.members[place] == row:
            state.outcome = DONE if leave(tableau, basis, swaps, place) else UNFINISHED
            break
    return state.outcome == DONE


@subroutine
def _lower_dual(
    problem: DualQP, full: FullFit, tableau: Tableau, swaps: Swaps, workspace: Workspace, state: Any
) -> int:
    """Lower the dual of the path's row until omega is at the target, and give the outcome."""
    y, (screening, basis, iterate, direction, output) = problem.y, workspace
    while state.weight_now - state.weight_end > state.tolerance:
        limit = state.weight_now - state.weight_end
        state.steps += 1
        if state.steps > 1000 + 100 * len(y):  # termination is not proved
            return UNFINISHED
        if basis.size[0] == 0 and not jump_to_elbow(problem, full, workspace, state):
            # The other class has no duals left, so what remains of this one can only be rounding error.
            return DONE if limit <= 10 * LEAST_SEGMENT * state.weight else UNFINISHED
        members, rates, by_index = (
            basis.members[: basis.size[0]],
            direction.signed,
            state.stalls > STALL_LIMIT,
        )

        if problem.linear:
            moves, noise = set_direction(problem, basis, direction, state.row, -y[state.row]) > 0.0, 0.0
        else:
            moves, noise = set_kernel_direction(problem, tableau, basis, swaps, direction, state.row)
        length, place = first_to_leave(members, rates, y, iterate, limit, state.tolerance, by_index)
        # A leaving member wins a tie, until the path stalls. Then the least row does, leaving or entering.
        first = Entering(length, -1, -float(members[place]) if by_index and place >= 0 else math.inf)
        if moves and (length > 0.0 or by_index):
            first = first_to_enter(problem, screening, full, iterate, direction, state, first, limit, noise)
        length, entering, _ = first

        state.stalls = 0 if length > 0.0 else state.stalls + 1
        if output.mode == SLOPE and length > LEAST_SEGMENT * state.weight:
            write_slope(output, y, members, direction, state)
            return DONE
        if length > 0.0:
            move_duals(members, rates, y, iterate.dual, length)
            _advance(problem, full, workspace, state, length, moves)
            if output.mode == KNOTS:
                record_knot(output, full, iterate, state)

        if entering >= 0:
            outcome = enter(problem, tableau, basis, swaps, screening.rejected, state, entering)
            if outcome != DONE:
                return outcome
            if screening.rejected[entering] != state.epoch:
                iterate.side[entering] = 0.0
        elif place >= 0:
            fix_at_bound(y, iterate, members[place], rates[place])
            state.epoch += 1
            if not leave(tableau, basis, swaps, place):
                return UNFINISHED
    return DONE


@subroutine
def _advance(
    problem: DualQP, full: FullFit, workspace: Workspace, state: Any, length: float, moves: bool
) -> None:
    """Take a step in omega, and in the scores if it `moves` them; add to the area and update the gap."""
    screening, _, iterate, direction, _ = workspace
    arrives = state.weight_now - length - state.weight_end <= state.tolerance
    state.weight_now = state.weight_end if arrives else state.weight_now - length
    state.omega = state.target if arrives else state.weight_now / state.weight
    iterate.dual[state.row] = iterate.upper[state.row] = state.weight_rest + state.weight_now

    residual = iterate.residual[: state.tracked]
    if problem.linear:
        mean = screened_mean_square(screening, length if moves else 0.0)
    else:
        mean = mean_square(residual, full.residual, direction.residual, full.share, length)
    state.area += mean * length / state.weight
    add_scaled(iterate.coef, length, direction.coef)  # b can offset a constant in g while f stays put
    if moves:
        add_scaled(screening.change, length, screening.rate)
        add_scaled(residual, length, direction.residual)
        state.gap = max(state.gap, slackness(residual, problem.y, iterate.dual, iterate.lower, iterate.upper))
