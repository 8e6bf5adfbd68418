"""A path's direction and its changes of basis, by the tableau if there is one and by the factors if not."""

from typing import Any

from glmdiag._typing import Array, IntArray
from glmdiag.models.svm.core._jit import step
from glmdiag.models.svm.core.basis import (
    KERNEL_DEPENDENCE,
    aim,
    append,
    kernel_rates,
    project,
    remove,
    strike,
)
from glmdiag.models.svm.core.state import DONE, OUT_OF_ROOM, UNFINISHED, Basis, Direction, Geometry
from glmdiag.models.svm.core.tableau import Swaps, Tableau, aim_by_tableau, least_pivot, swap
from glmdiag.models.svm.core.vectors import fill


@step
def steer_kernel(
    geometry: Geometry, tableau: Tableau, basis: Basis, swaps: Swaps, direction: Direction, row: int
) -> tuple[bool, float]:
    """Set `direction` as the dual of `row` falls; give whether scores move, and their rates' rounding error."""
    size, sign = basis.size[0], -geometry.y[row]
    if len(tableau.matrix):
        aim_by_tableau(tableau, swaps, basis.members[:size], direction, row, sign)
    else:
        aim(geometry, basis, direction, row, sign)
        kernel_rates(geometry, basis, direction)
    noise = 0.0
    for i in range(size + 1):
        noise += abs(direction.dual[i])
    noise *= 1e-15 * geometry.spread / geometry.lam
    if _exceeds(direction.residual, noise):
        return True, noise
    fill(direction.residual, 0.0)
    return False, noise


@step
def _exceeds(values: Array, bound: float) -> bool:
    i = 0
    while i < len(values) and abs(values[i]) <= bound:
        i += 1
    return i < len(values)


@step
def enter(
    geometry: Geometry, tableau: Tableau, basis: Basis, swaps: Swaps, refused: IntArray, walk: Any, row: int
) -> int:
    """Add `row` to the basis, or refuse it for lying in the hull of the members; give the outcome."""
    size = basis.size[0]
    if len(tableau.matrix):
        basis.members[size], basis.size[0] = row, size + 1
        return DONE if swap(tableau.matrix, swaps, row, least_pivot(geometry)) else UNFINISHED
    distance = project(geometry, basis, row)
    if walk.floors_pivots:
        distance = max(distance, KERNEL_DEPENDENCE * geometry.spread)
    if distance == 0.0:
        refused[row] = walk.epoch
    elif size == len(basis.R):
        return OUT_OF_ROOM
    else:
        append(basis, row, distance)
    return DONE


@step
def leave(tableau: Tableau, basis: Basis, swaps: Swaps, place: int) -> bool:
    """Take a member out of the basis; False if the tableau cannot go on."""
    if len(tableau.matrix) == 0:
        remove(basis, place)
        return True
    row = basis.members[place]
    strike(basis, place)
    return basis.size[0] > 0 and swap(tableau.matrix, swaps, row, 0.0)
