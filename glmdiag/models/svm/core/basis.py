"""Keeping the basis factorised as rows enter and leave, and the direction that it gives."""

import math

from glmdiag._typing import Array
from glmdiag.models.svm.core._jit import step
from glmdiag.models.svm.core.state import Basis, Direction, Geometry
from glmdiag.models.svm.core.vectors import add_multiple, add_rows, dot, fill, rotate

# Squared distances from the hull of the basis below which a row counts as lying in it.
LINEAR_DEPENDENCE = 1e-24  # relative to the squared distance from the anchor
KERNEL_DEPENDENCE = 1e-14  # relative to Geometry.spread


@step
def solve_lower(R: Array, values: Array) -> None:
    """Overwrite `values` with ``R'^-1 values``."""
    for i in range(len(values)):
        values[i] /= R[i, i]
        add_multiple(values[i + 1 :], -values[i], R[i][i + 1 :])


@step
def solve_upper(R: Array, values: Array) -> None:
    """Overwrite `values` with ``R^-1 values``."""
    for i in range(len(values) - 1, -1, -1):
        values[i] = (values[i] - dot(values[i + 1 :], R[i][i + 1 :])) * (1.0 / R[i, i])


@step
def project(geometry: Geometry, basis: Basis, row: int) -> float:
    """Set the basis's coordinates of `row`; give its squared distance from the hull, 0 if it lies there."""
    rank, z = basis.size[0] - 1, basis.coordinates
    if rank < 0:
        return math.inf
    anchor = basis.members[0]
    own, anchors = geometry.rows[row], geometry.rows[anchor]
    if geometry.linear:
        offset, p = basis.offset, len(own)
        for c in range(p):
            offset[c] = own[c] - anchors[c]
        for i in range(p):
            z[i] = dot(basis.Qt[i], offset)
        distance = dot(z[rank:p], z[rank:p])
        return distance if distance > LINEAR_DEPENDENCE * dot(offset, offset) else 0.0
    shared = own[anchor] - anchors[anchor]
    for i in range(rank):
        member = basis.members[i + 1]
        z[i] = (own[member] - anchors[member]) - shared
    solve_lower(basis.R, z[:rank])
    distance = (own[row] - anchors[row]) - shared - dot(z[:rank], z[:rank])
    return distance if distance > KERNEL_DEPENDENCE * geometry.spread else 0.0


@step
def append(basis: Basis, row: int, distance: float) -> None:
    """Add the row that was projected last, given its squared distance from the hull."""
    rank, z, Qt = basis.size[0] - 1, basis.coordinates, basis.Qt
    basis.members[rank + 1] = row
    basis.size[0] += 1
    if rank < 0:
        return
    if len(Qt) == 0:
        z[rank] = math.sqrt(distance)
    for i in range(len(Qt) - 1, rank, -1):  # turn the rest of Q, so that one vector holds what is new
        if z[i] != 0.0:
            length = math.sqrt(z[i - 1] * z[i - 1] + z[i] * z[i])
            if length > 0.0:
                rotate(Qt[i - 1], Qt[i], z[i - 1] / length, z[i] / length)
                z[i - 1] = length
    for i in range(rank + 1):
        basis.R[i, rank] = z[i]


@step
def strike(basis: Basis, place: int) -> None:
    """Take the member at `place` off the list, leaving the factors alone."""
    basis.size[0] -= 1
    for i in range(place, basis.size[0]):
        basis.members[i] = basis.members[i + 1]


@step
def remove(basis: Basis, place: int) -> None:
    """Take the member at `place` out of the basis."""
    strike(basis, place)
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


@step
def aim(geometry: Geometry, basis: Basis, direction: Direction, row: int, sign: float) -> float:
    """Set the rates of the duals and coefficients as the signed dual of `row` moves by `sign`.

    The members make up for the move so that they stay on the elbow. Gives what `project` gives.
    """
    distance = project(geometry, basis, row)
    size, z, dual = basis.size[0], basis.coordinates, direction.dual
    for i in range(1, size):
        dual[i] = -sign * z[i - 1]
    solve_upper(basis.R, dual[1:size])
    dual[0] = -sign
    for i in range(1, size):
        dual[0] -= dual[i]
    basis.members[size], dual[size] = row, sign

    anchors, beta = geometry.rows[basis.members[0]], direction.coef[1:]
    fill(direction.coef, 0.0)
    if not geometry.linear:
        for i in range(size + 1):
            direction.coef[0] -= dual[i] * anchors[basis.members[i]] / geometry.lam
    elif distance > 0.0:
        for i in range(size - 1, len(beta)):
            add_multiple(beta, sign * z[i] / geometry.lam, basis.Qt[i])
        direction.coef[0] = -dot(beta, anchors)
    return distance


@step
def linear_scores(geometry: Geometry, coef: Array, start: int, out: Array) -> None:
    """Set `out` to the scores that `coef` gives the rows from `start` on."""
    fill(out, coef[0])
    add_rows(out, geometry.columns, start, geometry.features, coef[1:], 1.0)


@step
def kernel_rates(geometry: Geometry, basis: Basis, direction: Direction) -> None:
    """Set the rates of all residuals from those of the duals."""
    moving = basis.members[: basis.size[0] + 1]
    fill(direction.residual, direction.coef[0])
    add_rows(direction.residual, geometry.columns, 0, moving, direction.dual, 1.0 / geometry.lam)
