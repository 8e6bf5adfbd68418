"""A path's direction and its changes of basis, by the tableau if there is one and by the factors if not."""

from typing import Any

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.active_set._jit import subroutine
from glmdiag.numerics.active_set.basis import (
    append,
    drop_member,
    kernel_rates,
    project,
    remove,
    set_direction,
)
from glmdiag.numerics.active_set.state import (
    BASIS_FULL,
    DONE,
    KERNEL_RANK_TOL,
    UNFINISHED,
    Basis,
    DualQP,
    Rates,
)
from glmdiag.numerics.active_set.tableau import LEAST_PIVOT, Swaps, Tableau, set_tableau_direction, swap
from glmdiag.numerics.active_set.vectors import fill


@subroutine
def set_kernel_direction(
    problem: DualQP, tableau: Tableau, basis: Basis, swaps: Swaps, direction: Rates, row: int
) -> tuple[bool, float]:
    """Set `direction` as the dual of `row` falls; give whether scores move, and their rates' rounding error."""
    size, sign = basis.size[0], -problem.y[row]
    if len(tableau.matrix):
        set_tableau_direction(tableau, swaps, basis.members[:size], direction, row, sign)
    else:
        set_direction(problem, basis, direction, row, sign)
        kernel_rates(problem, basis, direction)
    noise = 0.0
    for i in range(size + 1):
        noise += abs(direction.signed[i])
    noise *= 1e-15 * problem.magnitude / problem.lam
    if _exceeds(direction.residual, noise):
        return True, noise
    fill(direction.residual, 0.0)
    return False, noise


@subroutine
def _exceeds(values: Array, bound: float) -> bool:
    i = 0
    while i < len(values) and abs(values[i]) <= bound:
        i += 1
    return i < len(values)


@subroutine
def enter(
    problem: DualQP, tableau: Tableau, basis: Basis, swaps: Swaps, rejected: IntArray, state: Any, row: int
) -> int:
    """Add `row` to the basis, or reject it for lying in the hull of the members; give the outcome."""
    size = basis.size[0]
    if len(tableau.matrix):
        basis.members[size], basis.size[0] = row, size + 1
        least = LEAST_PIVOT * problem.magnitude / problem.lam
        return DONE if swap(tableau.matrix, swaps, row, least) else UNFINISHED
    distance = project(problem, basis, row)
    if state.floors_pivots:
        distance = max(distance, KERNEL_RANK_TOL * problem.magnitude)
    if distance == 0.0:
        rejected[row] = state.epoch
    elif size == len(basis.R):
        return BASIS_FULL
    else:
        append(basis, row, distance)
    return DONE


@subroutine
def leave(tableau: Tableau, basis: Basis, swaps: Swaps, place: int) -> bool:
    """Take a member out of the basis; False if the tableau cannot go on."""
    if len(tableau.matrix) == 0:
        remove(basis, place)
        return True
    row = basis.members[place]
    drop_member(basis, place)
    return basis.size[0] > 0 and swap(tableau.matrix, swaps, row, 0.0)
