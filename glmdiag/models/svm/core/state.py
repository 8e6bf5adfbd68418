"""The named state that the compiled steps work on.

Everything here is indexed by distinct row. A row has a class y, a cap (the summed weight of its cases), a
dual theta in [0, cap], a signed dual ``a = y theta`` and a residual ``r = f - y``, where ``f = b + g`` and
``g = K a / lam``. A fit is optimal when ``sum a = 0``, ``r >= 0`` wherever a can rise, and ``r <= 0``
wherever it can fall.
"""

from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray

GAP_LIMIT = 1e-7  # the largest relative duality gap that counts as certified
CLEARLY_FREE = 1e-7  # a dual this far inside its bounds, relatively, pins the intercept
STALL_LIMIT = 30  # zero-length steps in a row before ties go to the least index, which cannot cycle

# How a compiled routine ended.
DONE, UNFINISHED, OUT_OF_ROOM = 0, 1, 2


class Geometry(NamedTuple):
    """The rows in feature space, and the constants of one problem."""

    linear: bool
    rows: Array  # linear: (n, p) centred features; otherwise the kernel matrix
    columns: Array  # the transpose of `rows`, contiguous
    features: IntArray  # linear: 0..p-1; otherwise empty
    y: Array
    lam: float
    spread: float  # the largest squared norm of a row, or the largest kernel entry in size
    tolerance: float  # a residual below this is zero


class Basis(NamedTuple):
    """Affinely independent rows on the elbow: the only ones whose duals may lie between their bounds.

    The first member is the anchor. With the others' differences from it as the columns of D, ``R'R = D'D``,
    and for the linear kernel ``D = Q R``. Entries below R's diagonal are never read.
    """

    size: IntArray  # (1,)
    members: IntArray  # with a spare place, for the row that drives a direction
    R: Array
    Qt: Array  # linear: (p, p) the transpose of Q; otherwise empty
    offset: Array  # linear: the last projected row, less the anchor
    coordinates: Array  # that difference, in the orthonormal frame of R


class Point(NamedTuple):
    """Where a fit or a path stands."""

    theta: Array
    cap: Array
    side: Array  # the sign that the residual must keep; 0 for rows that cannot reach the elbow as an event
    residual: Array
    coef: Array  # b, then beta for the linear kernel; on a path, their change since the full fit


class Direction(NamedTuple):
    """Rates of change, per unit step of the driving row's dual."""

    dual: Array  # of the members' signed duals, in the order of the basis
    coef: Array
    residual: Array


def new_basis(geometry: Geometry, room: int) -> Basis:
    """An empty basis that can take `room` members, or as many as can be independent."""
    p = len(geometry.features)
    room = p + 1 if geometry.linear else min(room, len(geometry.y))
    size, members = np.zeros(1, np.int64), np.zeros(room + 1, np.int64)
    return Basis(size, members, np.zeros((room, room)), np.eye(p), np.zeros(p), np.zeros(room))


def copy_basis(geometry: Geometry, basis: Basis, room: int) -> Basis:
    """A copy of `basis` that can take `room` members."""
    result, size = new_basis(geometry, room), basis.size[0]
    result.size[0] = size
    result.members[:size] = basis.members[:size]
    result.R[:size, :size] = basis.R[:size, :size]
    result.Qt[:] = basis.Qt
    return result


def trimmed(basis: Basis) -> Basis:
    """`basis` with no room to grow, and R padded with a 1 so that LAPACK can take it without a copy."""
    size = basis.size[0]
    R = basis.R[:size, :size].copy()
    R[:, size - 1 :], R[size - 1 :] = 0.0, 0.0
    R[size - 1 :, size - 1 :] = 1.0
    return basis._replace(R=R)


def new_direction(geometry: Geometry, basis: Basis) -> Direction:
    """Space for a direction."""
    return Direction(*map(np.zeros, (len(basis.members), len(geometry.features) + 1, len(geometry.y))))


def members_of(basis: Basis) -> IntArray:
    """The rows in the basis, anchor first."""
    return basis.members[: basis.size[0]]


def clearly_free(point: Point) -> BoolArray:
    """The rows whose duals are between their bounds by more than rounding error."""
    theta, cap = point.theta, point.cap
    return np.minimum(theta, cap - theta) > CLEARLY_FREE * np.minimum(cap, theta.max())


def sides(y: Array, theta: Array, cap: Array, basis: Basis) -> Array:
    """`Point.side` for these duals."""
    side = y * ((theta <= 0).astype(float) - (theta >= cap))
    side[members_of(basis)] = 0.0
    return side
