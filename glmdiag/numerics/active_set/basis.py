"""Keeping the basis factorised as rows enter and leave, and the direction that it gives."""

import math

from glmdiag._typing import Array
from glmdiag.numerics.active_set._jit import subroutine
from glmdiag.numerics.active_set.state import KERNEL_RANK_TOL, LINEAR_RANK_TOL, Basis, DualQP, Rates
from glmdiag.numerics.active_set.vectors import (
    add_rows,
    add_scaled,
    dot,
    fill,
    rotate,
    solve_lower,
    solve_upper,
)


@subroutine
def project(problem: DualQP, basis: Basis, row: int) -> float:
    """Set the basis's coordinates of `row`; give its squared distance from the hull, 0 if it lies there."""
    rank, z = basis.size[0] - 1, basis.coordinates
    if rank < 0:
        return math.inf
    anchor = basis.members[0]
    own, anchors = problem.rows[row], problem.rows[anchor]
    if problem.linear:
        offset, p = basis.offset, len(own)
        for c in range(p):
            offset[c] = own[c] - anchors[c]
        for i in range(p):
            z[i] = dot(basis.Qt[i], offset)
        distance = dot(z[rank:p], z[rank:p])
        return distance if distance > LINEAR_RANK_TOL * dot(offset, offset) else 0.0
    shared = own[anchor] - anchors[anchor]
    for i in range(rank):
        member = basis.members[i + 1]
        z[i] = (own[member] - anchors[member]) - shared
    solve_lower(basis.R, z[:rank])
    distance = (own[row] - anchors[row]) - shared - dot(z[:rank], z[:rank])
    return distance if distance > KERNEL_RANK_TOL * problem.magnitude else 0.0


@subroutine
def append(basis: Basis, row: int, distance: float) -> None:
    """Add the row that was projected last, given its squared distance from the hull."""
    rank, z, Qt = basis.size[0] - 1, basis.coordinates, basis.Qt
    basis.members[rank + 1] = row
    basis.size[0] += 1
    if rank < 0:
        return
    if len(Qt) == 0:
        z[rank] = math.sqrt(distance)
    for i in range(len(Qt) - 1, rank, -1):  # rotate the rest of Q, to put the new direction in one column
        if z[i] != 0.0:
            length = math.sqrt(z[i - 1] * z[i - 1] + z[i] * z[i])
            if length > 0.0:
                rotate(Qt[i - 1], Qt[i], z[i - 1] / length, z[i] / length)
                z[i - 1] = length
    for i in range(rank + 1):
        basis.R[i, rank] = z[i]


@subroutine
def drop_member(basis: Basis, place: int) -> None:
    """Take the member at `place` off the list, leaving the factors alone."""
    basis.size[0] -= 1
    for i in range(place, basis.size[0]):
        basis.members[i] = basis.members[i + 1]


@subroutine
def remove(basis: Basis, place: int) -> None:
    """Take the member at `place` out of the basis."""
    drop_member(basis, place)
    R, Qt, rank = basis.R, basis.Qt, basis.size[0] - 1
    if place == 0:  # measure every difference from the next member, which becomes the anchor
        for j in range(1, rank + 1):
            R[0, j] -= R[0, 0]
    column = max(place - 1, 0)
    for i in range(rank + 1):
        tail = R[i][max(column, i - 1) : rank + 1]
        for j in range(len(tail) - 1):
            tail[j] = tail[j + 1]
    for i in range(column, rank):  # closing the gap left one entry below the diagonal in each later column
        length = math.sqrt(R[i, i] * R[i, i] + R[i + 1, i] * R[i + 1, i])
        cosine, sine = R[i, i] / length, R[i + 1, i] / length
        rotate(R[i][i:rank], R[i + 1][i:rank], cosine, sine)
        if len(Qt):
            rotate(Qt[i], Qt[i + 1], cosine, sine)


@subroutine
def set_direction(problem: DualQP, basis: Basis, direction: Rates, row: int, sign: float) -> float:
    """Set the rates of the duals and coefficients as the signed dual of `row` moves by `sign`.

    The members make up for the move so that they stay on the elbow. Gives what `project` gives.
    """
    distance = project(problem, basis, row)
    size, z, rates = basis.size[0], basis.coordinates, direction.signed
    for i in range(1, size):
        rates[i] = -sign * z[i - 1]
    solve_upper(basis.R, rates[1:size])
    rates[0] = -sign
    for i in range(1, size):
        rates[0] -= rates[i]
    basis.members[size], rates[size] = row, sign

    anchors, beta = problem.rows[basis.members[0]], direction.coef[1:]
    fill(direction.coef, 0.0)
    if not problem.linear:
        for i in range(size + 1):
            direction.coef[0] -= rates[i] * anchors[basis.members[i]] / problem.lam
    elif distance > 0.0:
        for i in range(size - 1, len(beta)):
            add_scaled(beta, sign * z[i] / problem.lam, basis.Qt[i])
        direction.coef[0] = -dot(beta, anchors)
    return distance


@subroutine
def linear_scores(problem: DualQP, coef: Array, start: int, out: Array) -> None:
    """Set `out` to the scores that `coef` gives the rows from `start` on."""
    fill(out, coef[0])
    add_rows(out, problem.columns, start, problem.features, coef[1:], 1.0)


@subroutine
def kernel_rates(problem: DualQP, basis: Basis, direction: Rates) -> None:
    """Set the rates of all residuals from those of the duals."""
    moving = basis.members[: basis.size[0] + 1]
    fill(direction.residual, direction.coef[0])
    add_rows(direction.residual, problem.columns, 0, moving, direction.signed, 1.0 / problem.lam)
