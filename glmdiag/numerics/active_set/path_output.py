"""Writing a path's knots, end or slope to its `PathOutput`."""

from typing import Any

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.active_set._jit import subroutine
from glmdiag.numerics.active_set.path_state import KNOTS, FullFit, PathOutput
from glmdiag.numerics.active_set.ratio_test import move_duals
from glmdiag.numerics.active_set.state import Basis, DualIterate, Rates
from glmdiag.numerics.active_set.vectors import add_scaled, copy


@subroutine
def record_knot(output: PathOutput, full: FullFit, iterate: DualIterate, state: Any) -> None:
    if output.mode == KNOTS:
        write_slot(output, full, iterate, state.slot + state.knots, state.omega)
        state.knots += 1


@subroutine
def write_slot(output: PathOutput, full: FullFit, iterate: DualIterate, slot: int, omega: float) -> None:
    if slot >= len(output.omega):
        return
    output.omega[slot] = omega
    copy(output.shift[slot][: len(iterate.coef)], iterate.coef)
    scores, dual = output.shift[slot][len(iterate.coef) :], output.dual[slot]
    for row in range(len(scores)):
        scores[row] = iterate.residual[row] - full.residual[row]
    for row in range(len(dual)):
        dual[row] = iterate.dual[row] - full.dual[row]


@subroutine
def write_basis(output: PathOutput, basis: Basis, iterate: DualIterate, slot: int) -> None:
    for i in range(min(basis.size[0], output.members.shape[1])):
        output.members[slot, i], output.basic_dual[slot, i] = basis.members[i], iterate.dual[basis.members[i]]


@subroutine
def write_slope(output: PathOutput, y: Array, members: IntArray, direction: Rates, state: Any) -> None:
    """Write the derivative in omega to a slot of zeros. A step of 1 lowers omega by ``1 / state.weight``."""
    shift, dual, width = output.shift[state.slot], output.dual[state.slot], len(direction.coef)
    add_scaled(shift[:width], -state.weight, direction.coef)
    add_scaled(shift[width:], -state.weight, direction.residual)
    if len(dual):
        move_duals(members, direction.signed, y, dual, -state.weight)
        dual[state.row] = state.weight
