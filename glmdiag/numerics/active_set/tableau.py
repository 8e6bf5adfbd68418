"""The tableau: a kernel fit's basis swept out of the kernel matrix, once for all paths.

At the full fit each row has an input and an output. Outside the basis the input is the signed dual and the
output the residual; inside, the other way round. Row s of the tableau is the change of every output per
unit of input s. A path needs only the rows that have since swapped roles, and the inverse of their block,
so a step costs O(n s) for s such rows where the basis method takes O(n m) for m members.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from glmdiag._memory import memory_limit
from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work, single_threaded_blas
from glmdiag.numerics.active_set._jit import entry, subroutine
from glmdiag.numerics.active_set.kernels import blocks
from glmdiag.numerics.active_set.state import Basis, DualQP, Rates, members_of
from glmdiag.numerics.active_set.vectors import add_rows, add_scaled, copy, dot, fill

LEAST_PIVOT = 1e-9  # relative to DualQP.magnitude; smaller pivots are left to the basis method
_LEAST_BASIS = 8
_MOST_SWAPS = 512
_BLOCK = 192


class Tableau(NamedTuple):
    """The swept kernel matrix; empty where paths take the basis method."""

    matrix: Array
    intercept: Array  # the change of b per unit of each input
    basic: BoolArray  # the members of the full fit's basis
    probes: Array  # (4, n): two vectors of random signs, then the kernel matrix times each


class Swaps(NamedTuple):
    """The rows whose roles differ from those at the full fit, on one path."""

    size: IntArray  # (1,)
    rows: IntArray
    inverse: Array  # of the block that maps their inputs to their outputs
    scratch: Array  # (3, capacity + 1)


def no_tableau() -> Tableau:
    """The tableau that sends paths to the basis method."""
    return Tableau(np.empty((0, 0)), np.empty(0), np.empty(0, bool), np.empty((4, 0)))


def new_swaps(tableau: Tableau) -> Swaps:
    """Arrays to hold one path's swaps."""
    capacity = min(len(tableau.matrix), _MOST_SWAPS)
    count, rows = np.zeros(1, np.int64), np.zeros(capacity + 1, np.int64)
    return Swaps(count, rows, np.empty((capacity, capacity)), np.empty((3, capacity + 1)))


def worth_building(problem: DualQP, basis: Basis, paths: int) -> bool:
    """Whether a tableau would be accurate, fit in memory and pay for itself over so many paths."""
    n, size = len(problem.y), int(basis.size[0])
    if problem.linear or size < _LEAST_BASIS or paths < 4 + n / 100:
        return False
    fits = 8.0 * (2 * n * n + size * n) <= memory_limit()
    return fits and bool((basis.R.diagonal()[: size - 1] ** 2).min() > LEAST_PIVOT * problem.magnitude)


def build_tableau(problem: DualQP, basis: Basis, work: Work) -> Tableau:
    """Sweep `basis`, which must be `trimmed`, out of the kernel matrix. Temporaries are kept to blocks."""
    K, lam, L = problem.rows, problem.lam, basis.R.T
    members = np.roll(members_of(basis), -1)  # the anchor goes last, where the factor is padded
    anchors, basic = K[members[-1]], np.isin(np.arange(len(K)), members)
    others, matrix, intercept = np.flatnonzero(~basic), np.empty_like(K), np.empty(len(K))

    coordinates = np.empty((len(others), len(members)))
    probes = np.empty((4, len(K)))
    probes[:2] = np.random.default_rng(0).choice([-1.0, 1.0], (2, len(K)))

    def project_on_hull(block: slice) -> None:
        """Each other row's nearest point in the hull: its coordinates, then as a combination of the members."""
        rows = others[block]
        part = _gather(K, rows, members) - anchors[members]
        coordinates[block] = blas.dtrsm(1.0, L, (part - part[:, -1:]).T, lower=True, overwrite_b=True).T
        weights = blas.dtrsm(1.0, L, coordinates[block].T, lower=True, trans_a=1).T
        weights[:, -1] = 1.0 - weights[:, :-1].sum(axis=1)
        _write_weights(matrix, rows, members, weights)
        intercept[rows] = (weights @ anchors[members] - anchors[rows]) / lam

    def schur_complement(block: slice) -> None:
        within = coordinates[block] @ coordinates[: block.stop].T
        _write_complement(matrix, K, members[-1], others[block], others[: block.stop], within, lam)

    def invert_basic_block(block: slice) -> None:
        inverse = _basic_block(L, np.arange(len(members))[block])
        matrix[np.ix_(members[block], members)] = lam * inverse
        intercept[members[block]] = (members[block] == members[-1]) - inverse @ anchors[members]

    def probe(block: slice) -> None:
        probes[2:, block] = np.dot(K[block], probes[:2].T).T

    with single_threaded_blas():  # its own threads would still be spinning when ours start
        work.in_threads(project_on_hull, blocks(len(others), _BLOCK))
        work.in_threads(schur_complement, blocks(len(others), _BLOCK)[::-1])
        work.in_threads(invert_basic_block, blocks(len(members), _BLOCK))
        work.in_threads(probe, blocks(len(K), _BLOCK))
    return Tableau(matrix, intercept, basic, probes)


def _gather(K: Array, rows: IntArray, columns: IntArray) -> Array:
    """``K[np.ix_(rows, columns)]``; `take` is quicker, and lets other threads run."""
    return K.take(len(K) * rows[:, None] + columns)


@entry
def _write_weights(matrix: Array, rows: IntArray, members: IntArray, weights: Array) -> None:
    for i in range(len(rows)):
        for j in range(len(members)):
            matrix[rows[i], members[j]] = -weights[i, j]
    for j in range(len(members)):
        for i in range(len(rows)):
            matrix[members[j], rows[i]] = weights[i, j]


@entry
def _write_complement(
    matrix: Array, K: Array, anchor: int, rows: IntArray, columns: IntArray, within: Array, lam: float
) -> None:
    """Write a block of the Schur complement and its mirror image, in strips that suit the cache for both."""
    anchors, scale = K[anchor], 1.0 / lam
    for start in range(0, len(columns), 32):
        for i in range(len(rows)):
            row = rows[i]
            shared = anchors[row] - anchors[anchor]
            for j in range(start, min(start + 32, len(columns))):
                column = columns[j]
                value = scale * (K[row, column] - anchors[column] - shared - within[i, j])
                matrix[row, column] = matrix[column, row] = value


def _basic_block(L: Array, places: IntArray) -> Array:
    """The members' signed duals over lam, per unit residual of the members at `places`; the anchor is last."""
    differences = np.zeros((len(places), len(L)))
    differences[np.arange(len(places)), places] = 1.0
    differences -= differences[:, -1:].copy()
    duals = lapack.dpotrs(L, differences.T, lower=True, overwrite_b=True)[0].T
    duals[:, -1] = -duals[:, :-1].sum(axis=1)
    return duals


@subroutine
def set_tableau_direction(
    tableau: Tableau, swaps: Swaps, members: IntArray, direction: Rates, row: int, sign: float
) -> None:
    """Set all of `direction` as the signed dual of `row` moves by `sign`."""
    count, rows, outputs = swaps.size[0], swaps.rows, direction.residual
    inputs, wanted = swaps.scratch[0], swaps.scratch[1][:count]
    for i in range(count):  # swapped rows keep their outputs fixed, apart from the dual of `row`
        if tableau.basic[row]:
            wanted[i] = sign if rows[i] == row else 0.0
        else:
            wanted[i] = -sign * tableau.matrix[row, rows[i]]
    for i in range(count):
        inputs[i] = dot(wanted, swaps.inverse[i])
    rows[count], inputs[count] = row, sign
    moving = rows[: count if tableau.basic[row] else count + 1]

    fill(outputs, 0.0)
    add_rows(outputs, tableau.matrix, 0, moving, inputs, 1.0)
    direction.coef[0] = 0.0
    for i in range(len(moving)):
        direction.coef[0] += inputs[i] * tableau.intercept[moving[i]]
    for i in range(count):
        outputs[rows[i]] = inputs[i]
    for i in range(len(members)):  # by now a member's entry is its dual's rate, and any other a residual's
        direction.signed[i] = outputs[members[i]]
        outputs[members[i]] = 0.0
    direction.signed[len(members)] = sign


@subroutine
def swap(matrix: Array, swaps: Swaps, row: int, least: float) -> bool:
    """Exchange the roles of the row's dual and residual; False if the pivot is not above `least`."""
    count, rows, inverse = swaps.size[0], swaps.rows, swaps.inverse
    for place in range(count):
        if rows[place] == row:
            return _swap_back(swaps, place, least)
    if count == len(inverse):
        return False
    given, right, below = swaps.scratch[0][:count], swaps.scratch[1][:count], swaps.scratch[2][:count]
    for i in range(count):
        given[i] = matrix[row, rows[i]]
    fill(below, 0.0)
    pivot = matrix[row, row]
    for i in range(count):
        right[i] = dot(given, inverse[i])
        add_scaled(below, matrix[rows[i], row], inverse[i])
        pivot -= matrix[rows[i], row] * right[i]
    if not pivot > least:
        return False
    for i in range(count):  # the inverse of a bordered matrix
        add_scaled(inverse[i][:count], right[i] / pivot, below)
        inverse[i, count], inverse[count, i] = -right[i] / pivot, -below[i] / pivot
    inverse[count, count], rows[count] = 1.0 / pivot, row
    swaps.size[0] += 1
    return True


@subroutine
def _swap_back(swaps: Swaps, place: int, least: float) -> bool:
    last, inverse = swaps.size[0] - 1, swaps.inverse
    pivot = inverse[place, place]
    if not pivot > least:
        return False
    for i in range(last + 1):
        if i != place:
            add_scaled(inverse[i][: last + 1], -inverse[i, place] / pivot, inverse[place])
    copy(inverse[place][: last + 1], inverse[last])
    for i in range(last):
        inverse[i, place] = inverse[i, last]
    swaps.rows[place] = swaps.rows[last]
    swaps.size[0] = last
    return True
