"""A regression after some deletions, in an orthonormal basis, with an allowance for its rounding errors.

Within levels, Q spans the other columns, a is the part of the target's column that they leave, and e is the residual.
Both have length 1. Let M project off Q and the factor. Deleting a set S takes ``z_S' pinv(M_SS) z_S`` from the sum
of squares of any z in the span of a and e, whatever other coefficients the deletion loses.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.diagnostics.proofs.budget import Budget, Inconclusive, require_room
from glmdiag.diagnostics.proofs.problem import Regression
from glmdiag.numerics.rows import squared_norms

EPSILON = float(np.finfo(float).eps)
_DEPENDENT = 1e-13  # a singular value of columns of length 1; a fit drops a column well before that
_MOST_ROUNDING = 1e-4
_MOST_GROWTH = 1e4  # of the errors through updates, before the basis is made again from the data
_LEVERAGE_ONE = 1e-9


class IllConditioned(Inconclusive):
    """Rounding leaves the rank, or the basis, in doubt."""


@dataclass(frozen=True, eq=False)
class Partialled:
    regression: Regression
    deleted: tuple[int, ...]
    free: IntArray  # the units that may still be deleted
    blocks: Array  # (free, rows of a unit, p + 2): [Q, a, e]. A group's rows are rotated and padded.
    inert: BoolArray  # by free unit: a row that has a parameter to itself, so that deleting it moves nothing
    totals: Array  # by level, the sum of the squared loadings that remain
    counts: IntArray  # by level, the rows that remain
    rank: int
    estimate: float
    lengths: tuple[float, float]  # of a and e, before they were scaled to 1
    errors: tuple[float, float]  # allowances for the error in norm of [Q, a], and of e
    growth: float = 1.0

    @property
    def width(self) -> int:
        return self.blocks.shape[2] - 2

    @property
    def levels(self) -> IntArray:
        """By free row."""
        return self.regression.levels[self.free]

    @property
    def loadings(self) -> Array:
        """By free row, its entry in the vector of length 1 that is its level's effect."""
        return self.regression.loadings[self.free] / np.sqrt(self.totals[self.levels])

    def among(self, chosen: BoolArray) -> "Partialled":
        """The same regression, in which only some of the free units may still be deleted."""
        return replace(self, free=self.free[chosen], blocks=self.blocks[chosen], inert=self.inert[chosen])

    def without(self, place: int, budget: Budget) -> "Partialled | None":
        """Delete the free unit at `place`; None if that loses the target."""
        regression, unit, block = self.regression, int(self.free[place]), self.blocks[place]
        budget.spend(1e5 + self.blocks.size * (4 + self.width / 8) + self.width**3 + 2 * len(self.totals))
        rest = replace(self.among(self.free != unit), deleted=(*self.deleted, unit))
        if self.inert[place]:
            return replace(rest, rank=self.rank - 1)
        if regression.problem.grouped:
            gram = np.eye(self.width + 2) - block.T @ block
            least = float(np.linalg.eigvalsh(gram)[0])
            rest = replace(rest, rank=self.rank - regression.levels_by_group[unit])
            return _whitened(rest, gram, least, budget)
        level, loading = regression.levels[unit], regression.loadings[unit]
        totals, counts = self.totals.copy(), self.counts.copy()
        totals[level] -= loading**2
        counts[level] -= loading > 0
        share = max(totals[level] / self.totals[level], 1 / _MOST_GROWTH**2)
        mates = np.flatnonzero(rest.levels == level)
        shift = loading / (share * self.totals[level]) * block
        rest.blocks[mates] += regression.loadings[rest.free[mates], None, None] * shift
        rest.inert[mates] |= counts[level] == 1
        gram = np.eye(self.width + 2) - block.T @ block / share
        least = share - float(block[0] @ block[0])
        return _whitened(replace(rest, totals=totals, counts=counts), gram, least, budget)


def _whitened(fit: Partialled, gram: Array, least: float, budget: Budget) -> Partialled | None:
    """Make the columns orthonormal again. `least` is at most the smallest eigenvalue of their Gram matrix."""
    if least * _MOST_GROWTH < fit.growth or fit.errors[0] > least * _MOST_ROUNDING:
        fresh = partial_out(fit.regression, budget, fit.deleted, fit.free)
        if fresh is not None and fresh.rank > fit.rank:
            raise IllConditioned  # columns only seemed dependent, because a few huge rows hid the others
        return fresh
    lower = linalg.lapack.dpotrf(gram, lower=1)[0]
    whitening = linalg.lapack.dtrtri(lower, lower=1)[0].T
    lengths = fit.lengths[0] * lower[-2, -2], fit.lengths[1] * lower[-1, -1]
    own = 4 * EPSILON * len(gram)
    return replace(
        fit,
        blocks=(fit.blocks.reshape(-1, len(gram)) @ whitening).reshape(fit.blocks.shape),
        estimate=fit.estimate + fit.lengths[1] * lower[-1, -2] / lengths[0],
        lengths=lengths,
        errors=((fit.errors[0] + own) / least, (fit.errors[1] + own) / least),
        growth=fit.growth / least,
    )


def factorisation_cost(rows: int, width: int) -> float:
    return 6e5 + rows * width * (40 + width / 2) + 2 * width**3


def partial_out(
    regression: Regression, budget: Budget, deleted: tuple[int, ...] = (), free: IntArray | None = None
) -> Partialled | None:
    """Factorise the rows that the deleted units leave; None if they do not determine the target."""
    if (fit := _factorised(regression, budget, deleted)) is None:
        return None
    problem, basis = regression.problem, fit.blocks[:, 0]
    free = np.arange(len(problem.labels)) if free is None else free
    if problem.grouped:
        blocks = _stacked(basis, [problem.members[unit] for unit in free.tolist()])
        return replace(fit, free=free, blocks=blocks, inert=np.zeros(len(free), bool))
    fit = replace(fit, free=free, blocks=fit.blocks[free], inert=fit.counts[regression.levels[free]] == 1)
    slack = 1 - fit.loadings**2 - squared_norms(fit.blocks[:, 0, :-2])
    doubtful = ~fit.inert & (slack < _LEVERAGE_ONE)
    if doubtful.any():
        # A far outlier has a leverage that rounds to 1 too, but its deletion keeps the rank and moves the fit.
        with budget.attempt(0.5):
            other = _factorised(regression, budget, (*deleted, *free[doubtful].tolist()))
            if other is not None and other.rank == fit.rank - doubtful.sum():
                fit = replace(fit, inert=fit.inert | doubtful)
    return fit


def _factorised(regression: Regression, budget: Budget, deleted: tuple[int, ...]) -> Partialled | None:
    """With a block for every row of the regression, and none of them free."""
    budget.spend(factorisation_cost(*regression.matrix.shape))
    kept = np.ones(len(regression.matrix), bool)
    kept[: len(regression.problem.units)] = ~np.isin(regression.problem.units, deleted)
    matrix, loadings, levels = (
        regression.matrix * kept[:, None],
        regression.loadings * kept,
        regression.levels,
    )
    norms = np.linalg.norm(matrix, axis=0)
    norms[:-2] += regression.mixing * norms[-2]
    norms[norms == 0] = 1.0
    matrix /= norms

    shape = regression.level_count + 1, len(levels)
    totals, counts = (
        np.bincount(levels, loadings**2, shape[0]),
        np.bincount(levels[loadings > 0], None, shape[0]),
    )
    rank = int(np.count_nonzero(counts))
    totals[totals == 0] = 1.0
    effects = sparse.csr_array((loadings / np.sqrt(totals[levels]), (levels, np.arange(len(levels)))), shape)
    for _ in range(2):  # the second pass removes the rounding of the first
        matrix -= effects.T @ (effects @ matrix)

    Q, singular, pair = matrix[:, :-2], np.zeros(0), matrix[:, -2:]
    if Q.shape[1]:
        Q, singular, _ = linalg.svd(Q, full_matrices=False, overwrite_a=True, lapack_driver="gesvd")
        singular = singular[singular > _DEPENDENT]
        Q = Q[:, : len(singular)]
    coefficients = np.linalg.norm(Q.T @ pair / singular[:, None], axis=0)
    for _ in range(2):
        pair = pair - Q @ (Q.T @ pair)
    a, y = pair.T
    roundoff = 16 * EPSILON * np.sqrt(matrix.size)
    condition, length = 1 / singular.min(initial=1.0), float(np.linalg.norm(a))
    if roundoff * condition > _MOST_ROUNDING:
        raise IllConditioned
    if length <= _DEPENDENT:
        return None
    slope = float(a @ y) / length**2
    e = y - slope * a
    error = roundoff * (condition + (1 + coefficients[0]) / length)
    if error > _MOST_ROUNDING:
        raise IllConditioned
    noise = roundoff * (1 + coefficients[1] + abs(slope) * (1 + coefficients[0]))
    spread = max(float(np.linalg.norm(e)), noise)  # so that a perfect fit has a residual that is all error
    return Partialled(
        regression,
        deleted,
        free=np.zeros(0, np.intp),
        blocks=np.column_stack([Q, a / length, e / spread])[:, None],
        inert=np.zeros(0, bool),
        totals=totals,
        counts=counts,
        rank=rank + Q.shape[1] + 1,
        estimate=slope * norms[-1] / norms[-2],
        lengths=(length * norms[-2], spread * norms[-1]),
        errors=(error, error + noise / spread),
    )


def _stacked(basis: Array, members: list[IntArray]) -> Array:
    """For each group, rows that have the same Gram matrix as its own; as many for every group."""
    depth = min(max(map(len, members), default=1), basis.shape[1])
    require_room(len(members) * depth * basis.shape[1])
    blocks = np.zeros((len(members), depth, basis.shape[1]))
    for block, rows in zip(blocks, members, strict=True):
        block[: len(rows)] = basis[rows] if len(rows) <= depth else np.linalg.qr(basis[rows], mode="r")
    return blocks
