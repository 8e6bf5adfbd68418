"""Proofs that fewer deletions cannot raise a linear target of a least-squares fit past a goal.

Scale each case's whitened row z, residual e and ``a = z' direction`` by the root of its weight. Deleting S
then raises the target by exactly ``sum_S a e + u' (I - T)^-1 v``, where ``u = sum_S a z``, ``v = sum_S e z``
and ``T = sum_S z z'``. The bounds on u, v and T follow the ACRE algorithm of Rubinstein and Hopkins.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.batches import members_of
from glmdiag.diagnostics.subsets.objective import SubsetObjective

_MOST_NUMBERS = 4e7
_MOST_OPERATIONS = 3e9
_MOST_PAIRED = 1000  # the largest size for which pairs are looked at
_BLOCK_NUMBERS = 2**20
_ROUNDING = 1e-11


@dataclass(frozen=True)
class Proof:
    """No set of fewer than `fewest` units passes the goal."""

    fewest: int
    kind: str  # "exact"; "pairwise"; or "coarse", where the pairwise bound would cost too much
    chosen: IntArray | None = None  # a set of that size that does pass it


def prove_minimum(objective: SubsetObjective, most: int) -> Proof | None:
    """Rule out as many of the sizes 1 to `most` as can be; None if that is too costly, or not least squares."""
    quadratic, units = objective.model.quadratic, objective.units
    if (
        quadratic is None
        or not objective.exact
        or len(units.active) * len(objective.model.coef) > _MOST_NUMBERS
    ):
        return None
    cases = np.flatnonzero(units.active)
    z, slope, curvature, direction = quadratic.expand(cases, objective.root.partials[0])
    root = np.sqrt(objective.model.case_weights[cases] * curvature)
    z *= root[:, None]
    a, e, goal = z @ direction, root * slope / curvature, objective.goal * (1 - _ROUNDING)
    if units.codes is None and (cells := _two_cells(z)):
        fewest, chosen = _exact_minimum(z, a * e, cells, goal, most)
        return Proof(fewest, "exact", None if chosen is None else cases[chosen])
    codes = None if units.codes is None else np.unique(units.codes[cases], return_inverse=True)[1]
    return _Sums(z, a, e, codes).prove(goal, most)


def _two_cells(z: Array) -> list[IntArray] | None:
    """The cases of each of two orthogonal rows, if the design holds no others: one binary regressor."""
    tolerance = 1e-13 * np.abs(z).max()
    like_first = (np.abs(z - z[0]) <= tolerance).all(axis=1)
    first, second = np.flatnonzero(like_first), np.flatnonzero(~like_first)
    if len(second):
        other = z[second[0]]
        if (
            np.abs(z[second] - other).max() > tolerance
            or abs(z[0] @ other) > 10 * tolerance * np.abs(z).max()
        ):
            return None
    return [first, second]


def _exact_minimum(
    z: Array, pulls: Array, cells: list[IntArray], goal: float, most: int
) -> tuple[int, IntArray | None]:
    """Each cell's mean moves on its own, and furthest without its most extreme cases. Try every split."""
    ranked = [cell[np.argsort(-pulls[cell], kind="stable")][:most] for cell in cells]
    reach = np.zeros((2, most + 1))
    for side, cell in zip(reach, ranked, strict=True):
        slack = 1 - np.cumsum(np.square(z[cell]).sum(axis=1))
        side[1 : len(cell) + 1] = np.cumsum(pulls[cell]) / np.where(slack > 1e-9, slack, np.inf)
    reach = np.maximum.accumulate(reach, axis=1)

    def splits(size: int) -> Array:
        return reach[0, : size + 1] + reach[1, size::-1]

    fewest = bisect_left(range(most + 1), True, key=lambda size: bool(splits(size).max() > goal))
    if fewest > most:
        return fewest, None
    share = int(np.argmax(splits(fewest)))
    return fewest, np.concatenate([ranked[0][:share], ranked[1][: fewest - share]])


class _Sums:
    """What each unit adds to the first term, u, v and the trace of T."""

    def __init__(self, z: Array, a: Array, e: Array, codes: IntArray | None) -> None:
        self._z, self._codes = z, codes
        parts = [a * e, a[:, None] * z, e[:, None] * z, np.square(z).sum(axis=1)]
        if codes is not None:
            adder = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
            parts = [adder @ part for part in parts]
        self.first, self.u, self.v, self.trace = parts

    def prove(self, goal: float, most: int) -> Proof:
        # By the triangle inequality, which takes every unit to point the same way.
        sizes = np.linalg.norm(self.u, axis=1), np.linalg.norm(self.v, axis=1), self.trace
        norms = np.array([_largest_sums(each, most) for each in sizes])
        count, width = self.u.shape
        depth = width if self._codes is None else width**2
        affordable = count * depth <= _MOST_NUMBERS and count**2 * (36 + depth / 5) <= _MOST_OPERATIONS
        if self._first_possible(norms, goal) > most:
            return Proof(most + 1, "pairwise")  # which could add nothing
        if affordable:
            paired = min(most, _MOST_PAIRED)
            products = partial(_products, self.u), partial(_products, self.v), self._overlaps()
            sharper = np.sqrt([_paired_sums(each, count, paired) for each in products])
            norms[:, :paired] = np.minimum(norms[:, :paired], sharper)
        return Proof(self._first_possible(norms, goal), "pairwise" if affordable else "coarse")

    def _first_possible(self, norms: Array, goal: float) -> int:
        """The first size that bounds on the norms of u, v and T fail to rule out."""
        u, v, t = norms
        ruled_out = (t < 1 - 1e-9) & (u * v <= (goal - _largest_sums(self.first, len(t))) * (1 - t))
        return 1 + int(np.argmin(np.append(ruled_out, False)))

    def _overlaps(self) -> Callable[[slice], Array]:
        """Rows of the matrix of inner products between the units' parts of T."""
        z, codes = self._z, self._codes
        if codes is None:
            return lambda rows: np.square(_products(z, rows))
        parts = [(z[members].T @ z[members]).ravel() for members in members_of(codes, len(self.u))]
        return partial(_products, np.array(parts))


def _products(vectors: Array, rows: slice) -> Array:
    return vectors[rows] @ vectors.T


def _largest(values: Array, count: int) -> Array:
    """The `count` largest along the last axis, largest first."""
    top = np.partition(values, -count, axis=-1)[..., -count:]
    return np.sort(top, axis=-1)[..., ::-1]


def _largest_sums(values: Array, most: int) -> Array:
    """For k = 1 to `most`, the largest sum of at most k values."""
    return np.cumsum(np.maximum(_largest(values, most), 0))


def _paired_sums(rows_of: Callable[[slice], Array], count: int, most: int) -> Array:
    """For k = 1 to `most`, a bound on a Gram matrix's sum over ``S x S``, for any S of at most k units.

    A row can give no more than its diagonal and its k - 1 largest other entries, and S has k rows.
    """
    best, step = np.zeros((most, most)), max(_BLOCK_NUMBERS // count, most // 4, 1)
    for start in range(0, count, step):
        block = rows_of(slice(start, start + step))
        own = np.arange(len(block)), start + np.arange(len(block))
        diagonal, block[own] = block[own], np.inf  # so that it sorts first
        entries = np.maximum(_largest(block, most), 0)
        entries[:, 0] = diagonal
        best = _largest(np.hstack([best, np.cumsum(entries, axis=1).T]), most)
    return np.cumsum(best, axis=1).diagonal()
