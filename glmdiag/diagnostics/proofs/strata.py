"""The rows of a factor's levels, stacked by the size of the level so that one array operation serves many levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.proofs.partialled import Partialled
from glmdiag.diagnostics.proofs.sums import extreme_sums, top_sums


@dataclass(frozen=True, eq=False)
class Stratum:
    """Levels with the same number of rows that may be deleted. A table is by the number deleted, then by level."""

    rows: IntArray  # (levels, rows of each)
    loadings: Array  # likewise; over a whole level, penalty included, their squares add up to 1
    fixed: Array  # by level, the part of that which no one can delete
    depth: int  # the most rows that may go from a level

    @cached_property
    def inverse_kept(self) -> Array:
        """A table of the most that 1 / (the share of the level that is kept) can be; 0 once nothing is kept."""
        lightest = np.sort(self.loadings**2, axis=1).cumsum(axis=1)
        kept = self.fixed + np.vstack([lightest.T[-2::-1], np.zeros(len(self.fixed))])[: self.depth]
        return 1 / np.where(kept > 0, kept, np.inf)

    def sums(self, values: Array) -> tuple[Array, Array]:
        """Tables of a range that holds 0, and every sum of ``loadings * values`` over the deleted rows."""
        low, high = extreme_sums(self.loadings * values, self.depth)
        return np.minimum(low, 0.0), np.maximum(high, 0.0)

    def largest_sums(self, values: Array) -> Array:
        return top_sums(values, self.depth)


def strata_of(fit: Partialled, size: int) -> list[Stratum]:
    """For deleting up to `size` rows from the full fit."""
    regression, levels, loadings = fit.regression, fit.levels, fit.loadings
    counts = np.bincount(levels, minlength=len(fit.totals))
    penalty = slice(len(levels), None)
    fixed = (
        np.bincount(regression.levels[penalty], regression.loadings[penalty] ** 2, len(counts)) / fit.totals
    )
    order, starts = np.argsort(levels, kind="stable"), np.cumsum(counts) - counts
    strata = []
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        rows = order[starts[alike, None] + np.arange(count)]
        strata.append(Stratum(rows, loadings[rows], fixed[alike], min(count, size)))
    return strata
