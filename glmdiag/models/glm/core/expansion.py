"""The fit's optimality condition, expanded about the full-data estimate.

Let ``A = L L'`` be the observed Hessian and ``z_j = L^-1 x_j``. Moving beta by ``L^-T d`` changes row j's
score by ``t_j = z_j'd``, and the gradient of the full objective becomes ``d + R(d)``, where

    R(d) = sum_j [g_j(eta_j + t_j) - g_j - w_j t_j] z_j

gathers everything that is not linear. Exact deletion comes down to evaluating R for many d at once.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import pieces_of
from glmdiag.models.glm.core.losses import Loss, Terms
from glmdiag.numerics.removal import Removal
from glmdiag.numerics.rows import Block, Rows

_TILE_NUMBERS = 1 << 15  # a tile and its temporaries stay in the second-level cache


@dataclass(frozen=True, eq=False)
class Expansion:
    """The rows, in working coordinates, with the loss's terms at the fit."""

    block: Block
    loss: Loss
    eta: Array
    terms: Terms  # without weights
    whitening: Array  # L^-T
    reach: float = np.nan  # see `chord.Expansion`
    others: tuple[Rows, Array] | None = None  # rows that are not in memory, which no fit skips, and beta
    batch_size = 512

    @cached_property
    def gradients(self) -> Array:
        """g_j."""
        return self.block.weighted(self.terms.slope)

    @cached_property
    def curvatures(self) -> Array:
        """w_j."""
        return self.block.weighted(self.terms.curvature)

    @cached_property
    def _weighted(self) -> bool:
        return bool((self.block.weight != 1).any())

    @property
    def bounded(self) -> bool:
        return self.loss.concordant

    def rate(self, size: Array) -> Array:
        return np.expm1(self.reach * size)

    def whitened(self, rows: IntArray | slice) -> Array:
        """z_j for some rows."""
        return self.block.X[rows] @ self.whitening

    def part(self, rows: IntArray) -> "Expansion":
        """Some of the rows, in the same whitened coordinates."""
        terms = Terms(*(values[rows] for values in self.terms))
        return Expansion(self.block[rows], self.loss, self.eta[rows], terms, self.whitening)

    def row_remainders(self, t: Array, rows: IntArray | slice) -> Array:
        """The bracket of R, unweighted, for rows along the last axis of t."""
        at = Terms(*(values[rows] for values in self.terms))
        return self.loss.remainder(t, self.eta[rows], self.block.y[rows], at)

    def remainder_after(self, removal: Removal, d: Array) -> tuple[Array, float]:
        omega = np.where(removal.share > 0, 1 - removal.share, 0)
        return self.remainder(d, *removal.members()) + self.own_remainder(removal, d, omega), 0.0

    def own_remainder(self, removal: Removal, d: Array, omega: Array) -> Array:
        """The part of R that comes from each fit's own rows, counted with weight `omega`."""
        weight = omega * self.block.weight[removal.rows]
        if not weight.any():
            return np.zeros_like(d)
        values = self.row_remainders(removal.scores(d), removal.rows)
        return removal.combine(np.where(weight != 0, weight * values, 0.0))

    def moves_after(self, removal: Removal, d: Array) -> Array:
        parts = np.array_split(np.arange(len(d)), 1 + len(d) * len(self.eta) // 2**22)
        return np.concatenate([self.largest_moves(d[some], *removal[some].members()) for some in parts])

    def remainder(self, d: Array, skip_fits: IntArray, skip_rows: IntArray) -> Array:
        """R for each row of d, leaving row ``skip_rows[i]`` out of fit ``skip_fits[i]``.

        A deleted row may leave the loss's domain, so it is skipped and not subtracted afterwards.
        """
        block, moves = self.block, d @ self.whitening.T
        total = np.zeros_like(d)
        height = max(_TILE_NUMBERS // max(len(d), 1), 8192 if block.is_sparse else 64)
        order = np.argsort(skip_rows)
        skip_fits, skip_rows = skip_fits[order], skip_rows[order]
        starts = np.arange(0, len(block) + height, height)
        skips = np.searchsorted(skip_rows, starts)
        for tile, rows in enumerate(pieces_of(len(block), height)):
            skipped = slice(skips[tile], skips[tile + 1])
            X, weight = block.X[rows], block.weight[rows]
            values = self.row_remainders(moves @ X.T, rows)
            values[skip_fits[skipped], skip_rows[skipped] - rows.start] = 0.0
            if not block.all_active:
                values[:, weight == 0] = 0.0
            if self._weighted:
                values *= weight
            total += values @ X
        return total @ self.whitening + self._of_others(Expansion.remainder, d, np.add)

    def largest_moves(self, d: Array, skip_fits: IntArray, skip_rows: IntArray) -> Array:
        """For each row of d, the largest change of an active row's score, in the link's units."""
        moves = np.abs((d @ self.whitening.T) @ self.block.X.T) / self.loss.link.unit(self.eta)
        moves[skip_fits, skip_rows] = 0.0
        largest = moves.max(axis=1, where=self.block.weight > 0, initial=0.0)
        return np.maximum(largest, self._of_others(Expansion.largest_moves, d, np.maximum))

    def _of_others(self, method: Any, d: Array, combine: Any) -> Array | float:
        """One pass for the whole batch."""
        if self.others is None or not len(d):
            return 0.0
        rows, beta = self.others
        return rows.reduce(partial(_ask, method, self.loss, beta, self.whitening, d), combine)


def _ask(method: Any, loss: Loss, beta: Array, whitening: Array, d: Array, block: Block) -> Array:
    eta, none = block.scores(beta), np.zeros(0, np.intp)
    return method(Expansion(block, loss, eta, loss.terms(eta, block.y), whitening), d, none, none)
