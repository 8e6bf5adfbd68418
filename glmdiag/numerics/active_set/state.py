"""The named state that the compiled steps work on.

Everything here is indexed by distinct row. A row is one hinge: it has a sign y, a target, an upper bound (the
summed weight of its cases), a dual in [lower, upper], a signed dual ``a = y dual`` and a residual
``r = f - target``, where ``f = b + g`` and ``g = K a / lam``. For an SVM the target is y, and lower is 0.
A fit is optimal when ``sum a = 0``, ``r >= 0`` wherever a can rise, and ``r <= 0`` wherever it can fall.
The elbow is the set of rows with ``r = 0``.
"""

from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray

GAP_LIMIT = 1e-7  # the largest relative duality gap that counts as certified
CLEARLY_FREE = 1e-7  # a dual this far inside its bounds, relatively, fixes the intercept
STALL_LIMIT = 30  # zero-length steps in a row before ties go to the least index, which cannot cycle

# Squared distances from the hull of the basis below which a row counts as lying in it.
LINEAR_RANK_TOL = 1e-24  # relative to the squared distance from the anchor
KERNEL_RANK_TOL = 1e-14  # relative to DualQP.magnitude

DONE, UNFINISHED, BASIS_FULL = 0, 1, 2  # how a compiled routine ended


class DualQP(NamedTuple):
    """The dual quadratic programme. A path changes the upper bounds, so the iterate holds those."""

    linear: bool
    rows: Array  # linear: (n, p) centred features; otherwise the kernel matrix
    columns: Array  # the transpose of `rows`, contiguous
    features: IntArray  # linear: 0..p-1; otherwise empty
    y: Array
    target: Array
    floor: float  # the lower bound of a dual, per unit of its upper bound
    scale: float  # a typical target's size
    lam: float
    magnitude: float  # the largest squared norm of a row, or the largest kernel entry in size
    tolerance: float  # a residual below this is zero


class Basis(NamedTuple):
    """Affinely independent rows on the elbow: the only ones whose duals may lie between their bounds.

    The first member is the anchor. With the others' differences from it as the columns of D, ``R'R = D'D``,
    and for the linear kernel ``D = Q R``. Entries below R's diagonal are never read.
    """

    size: IntArray  # (1,)
    members: IntArray  # with a spare place, for the row whose dual a direction moves
    R: Array
    Qt: Array  # linear: (p, p) the transpose of Q; otherwise empty
    offset: Array  # linear: the last projected row, less the anchor
    coordinates: Array  # that difference, in the orthonormal frame of R


class DualIterate(NamedTuple):
    """The current point of a fit or a path."""

    dual: Array
    lower: Array
    upper: Array
    side: Array  # the sign that the residual must keep; 0 for rows that cannot reach the elbow as an event
    residual: Array
    coef: Array  # b, then beta for the linear kernel; on a path, their change since the full fit


class Rates(NamedTuple):
    """A direction: rates of change per unit step of one row's dual."""

    signed: Array  # of the members' signed duals, in the order of the basis
    coef: Array
    residual: Array


def new_basis(problem: DualQP, capacity: int) -> Basis:
    """An empty basis that can take `capacity` members, or as many as can be independent."""
    p = len(problem.features)
    capacity = p + 1 if problem.linear else min(capacity, len(problem.y))
    size, members = np.zeros(1, np.int64), np.zeros(capacity + 1, np.int64)
    return Basis(size, members, np.zeros((capacity, capacity)), np.eye(p), np.zeros(p), np.zeros(capacity))


def copy_basis(problem: DualQP, basis: Basis, capacity: int) -> Basis:
    """A copy of `basis` that can take `capacity` members."""
    result, size = new_basis(problem, capacity), basis.size[0]
    result.size[0] = size
    result.members[:size] = basis.members[:size]
    result.R[:size, :size] = basis.R[:size, :size]
    result.Qt[:] = basis.Qt
    return result


def trimmed(basis: Basis) -> Basis:
    """`basis` with no spare capacity, and R padded with a 1 so that LAPACK can take it without a copy."""
    size = basis.size[0]
    R = basis.R[:size, :size].copy()
    R[:, size - 1 :], R[size - 1 :] = 0.0, 0.0
    R[size - 1 :, size - 1 :] = 1.0
    return basis._replace(R=R)


def new_direction(problem: DualQP, basis: Basis) -> Rates:
    """Arrays to hold a direction."""
    return Rates(*map(np.zeros, (len(basis.members), len(problem.features) + 1, len(problem.y))))


def members_of(basis: Basis) -> IntArray:
    """The rows in the basis, anchor first."""
    return basis.members[: basis.size[0]]


def clearly_free(iterate: DualIterate) -> BoolArray:
    """The rows whose duals are between their bounds by more than rounding error."""
    return depth(iterate) > CLEARLY_FREE * np.minimum(iterate.upper, np.abs(iterate.dual).max())


def depth(iterate: DualIterate) -> Array:
    """Each dual's distance from its nearer bound."""
    return np.minimum(iterate.dual - iterate.lower, iterate.upper - iterate.dual)


def sides(y: Array, iterate: DualIterate, basis: Basis) -> Array:
    """`DualIterate.side` for the iterate's duals."""
    side = y * ((iterate.dual <= iterate.lower).astype(float) - (iterate.dual >= iterate.upper))
    side[members_of(basis)] = 0.0
    return side
