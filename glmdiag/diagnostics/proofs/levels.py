"""The bound with one absorbed factor, for large sets of rows. It follows the idea of Rubinstein and Hopkins' OHARE.

With D, T and f as in `controls`, a deletion takes at most ``D(u, u) + D(f, u) + D(f, f) / (1 - |T|)`` from the sum of
squares of u, and at least ``D(w, w)`` from that of w. Each term is a sum over the levels. So every count of rows
from every level gets a score, and a knapsack bounds the total.
"""

import math

import numpy as np

from glmdiag._typing import Array
from glmdiag.diagnostics.proofs.budget import Budget
from glmdiag.diagnostics.proofs.conditions import Form
from glmdiag.diagnostics.proofs.controls import CoarseControls, PairedControls
from glmdiag.diagnostics.proofs.knapsack import best_total
from glmdiag.diagnostics.proofs.partialled import Partialled
from glmdiag.diagnostics.proofs.strata import Stratum, strata_of
from glmdiag.diagnostics.proofs.sums import largest, row_blocks, top_sums

_STEPS_IN_C, _STEPS_IN_D = 24, 16
_MOST_PASSES = 8


class LevelBound:
    """For one form, and sets of up to `most` rows. `paired` looks at all pairs of rows, for a sharper bound."""

    def __init__(self, fit: Partialled, form: Form, most: int, budget: Budget, *, paired: bool) -> None:
        budget.spend(1e5 + len(fit.free) * (150 + 3 * fit.width))
        rows = fit.blocks[:, 0]
        self._form, self._budget, self._strata = form, budget, strata_of(fit, most)
        self._u, self._w = rows[:, -2:] @ form.u, rows[:, -2:] @ form.w
        kind = PairedControls if paired and fit.width else CoarseControls
        self._controls = kind(rows[:, :-2], self._u, self._strata, most, budget)

    def fall(self, size: int, passes: int = _MOST_PASSES) -> float:
        """A bound on the fall, for those sets of `size` rows that take away the margin: below it, there are none."""
        least, needed = 1 - self._controls.eigenvalue(size), self._form.needed
        kept = 1 / max(1.0, *(each.inverse_kept[:size].max() for each in self._strata))
        if np.isinf(allowance := float(self._form.allowance(least * kept))):
            return np.inf
        limits, last = self._controls.limits(size), np.inf
        for left in reversed(range(passes)):
            scores = [self._scores(each, limits, 1 / least, size) for each in self._strata]
            fall = best_total(scores, size) + allowance
            if fall < needed or not left or fall - needed > left * (last - fall):
                break
            if (tighter := self._controls.tightened(limits, scores, needed - allowance, size)) is None:
                break
            limits, last = tighter, fall
        return fall

    def _scores(self, stratum: Stratum, limits: Array, kappa: float, size: int) -> Array:
        """A table of the most that deleting so many of a level's rows adds to the fall.

        ``D(u, u) + D(f, u)`` is ``sum_S [(u - l c)^2 + f (u - l c)] - c^2``, where c is u's effect in the rows kept.
        ``D(w, w)`` is at least ``sum_S (w - l d)^2 - d^2`` for any d.
        """
        rows, depth, loadings = stratum.rows, min(stratum.depth, size), stratum.loadings
        self._budget.spend(3e5 + rows.size * 100)
        u, w, (high, low) = self._u[rows], self._w[rows], limits[:, rows]
        reach, inverse_kept = np.maximum(np.abs(high), np.abs(low)), stratum.inverse_kept[:depth]
        squares = kappa * reach**2
        # D(f, f) is the deleted squares plus a shift of the mean, which the squares of the rows kept also bound.
        shift = kappa * top_sums(loadings * reach, depth) ** 2 * inverse_kept
        kept = squares.sum(axis=1) + top_sums(-squares, depth)
        table = np.where(stratum.fixed > 0, shift, np.minimum(shift, kept))
        effects = [-np.array(stratum.sums(z))[:, :depth] * inverse_kept for z in (u, w)]
        for band in _bands(rows.shape[1], depth):
            c, d = (
                np.linspace(each[:, band].min(axis=(0, 1)), each[:, band].max(axis=(0, 1)), steps + 1)
                for each, steps in zip(effects, (_STEPS_IN_C, _STEPS_IN_D), strict=True)
            )
            columns = _contenders(np.array([u, w, high, low, squares, loadings]), c, d, band.stop)
            self._budget.spend(2e5 + 12 * len(c) * len(d) * columns[0].size)
            # The sum is convex in c, so only -c^2 can make it larger between two points of the grid.
            table[band] += _saddle(columns, c, d, band.stop)[band] + (c[1] - c[0]) ** 2 / 4
        return table


def _bands(count: int, depth: int) -> list[slice]:
    """Runs of counts that share their grids. Fewer deletions move a mean less, and so allow a finer grid."""
    edges = [0, math.isqrt(count) // 2 or 1]
    while edges[-1] < depth:
        edges.append(3 * edges[-1])
    stops = sorted({min(edge, depth, count - 1) for edge in edges} | {depth})
    return list(map(slice, stops[:-1], stops[1:]))


def _row_values(columns: Array, c: Array | float, d: Array | float) -> Array:
    u, w, high, low, squares, loadings = columns
    centred = u - loadings * c
    return centred**2 + np.maximum(centred * high, -centred * low) + squares - (w - loadings * d) ** 2


def _contenders(columns: Array, c: Array, d: Array, depth: int) -> Array:
    """Leave out the rows that are not among a level's `depth` best anywhere on the grids."""
    if columns.shape[2] < 2 * depth:
        return columns
    u, w, high, low, _, loadings = np.abs(columns)
    by_c, by_d = (loadings * np.abs(each).max(axis=0)[:, None] for each in (c, d))
    values = _row_values(columns, 0.0, 0.0)
    radius = by_c * (2 * u + by_c + np.maximum(high, low)) + by_d * (2 * w + by_d)
    bar = largest(values - radius, depth).min(axis=1, keepdims=True)
    count = max(int((values + radius >= bar).sum(axis=1).max()), depth)
    chosen = np.argpartition(values + radius, -count, axis=1)[:, -count:]
    return np.take_along_axis(columns, chosen[None], axis=2)


def _saddle(columns: Array, c: Array, d: Array, depth: int) -> Array:
    """A table of the largest over c of the least over d."""
    c, d = c[:, None, :, None], d[:, :, None]
    best = np.full((depth, columns.shape[1]), -np.inf)
    for block in row_blocks(len(c), len(d) * columns[0].size):
        sums = top_sums(_row_values(columns, c[block], d), depth) + (d**2 - c[block] ** 2)[..., 0]
        best = np.maximum(best, sums.min(axis=2).max(axis=1))
    return best
