"""The absorbed factors, and all that follows from their codes whatever the weights."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, BoolArray, IntArray, Matrix


class Factors:
    """The factor with the most levels is the first. The levels of the others are numbered in one run."""

    def __init__(self, codes: Sequence[IntArray], n_rows: int) -> None:
        self.codes, self.n_rows = list(codes), n_rows
        self.sizes = [int(each.max()) + 1 for each in codes]
        self.order = sorted(range(len(codes)), key=lambda k: -self.sizes[k])
        self.first = codes[self.order[0]] if codes else np.zeros(n_rows, np.intp)
        self._starts = np.cumsum([0, *(self.sizes[k] for k in self.order[1:])])
        self.others = np.empty((n_rows, len(self._starts) - 1), np.intp)
        for place, k in enumerate(self.order[1:]):
            self.others[:, place] = codes[k] + self._starts[place]
        self.n_first, self.n_others = max(self.sizes, default=1), int(self._starts[-1])

    def __bool__(self) -> bool:
        return bool(self.codes)

    @cached_property
    def dummies(self) -> Matrix:
        """Those of the other factors."""
        starts = self.others.shape[1] * np.arange(self.n_rows + 1)
        return sparse.csr_array(
            (np.ones(self.others.size), self.others.ravel(), starts), (self.n_rows, self.n_others)
        )

    @cached_property
    def members(self) -> Matrix:
        """The first factor's dummies, transposed."""
        rows = np.arange(self.n_rows)
        return sparse.csr_array((np.ones(self.n_rows), (self.first, rows)), (self.n_first, self.n_rows))

    def adder(self, weights: Array) -> Matrix:
        """The matrix that gives weighted sums by level of the first factor."""
        members = self.members
        return sparse.csr_array((weights[members.indices], members.indices, members.indptr), members.shape)

    @cached_property
    def cells(self) -> IntArray:
        """The same code for rows that agree in every factor."""
        cells = self.first
        for other in self.others.T:
            cells = np.unique(cells * self.n_others + other, return_inverse=True)[1]
        return cells

    def by_factor(self, first: Array, others: Array) -> list[Array]:
        """Values by level, as an array for each factor in the order given."""
        parts = [first, *np.split(others, self._starts[1:-1])]
        return [parts[self.order.index(k)] for k in range(len(self.codes))]

    def perfectly_fitted(self, counts: Array, positive: BoolArray | None) -> tuple[BoolArray, BoolArray]:
        """Singletons; and, given which responses are `positive`, rows in a level that has none such.

        Dropping either can make more. `counts` are frequencies, so a row that counts twice is no singleton.
        """
        singletons, zeros = np.zeros((2, self.n_rows), bool)
        left, settled = counts > 0, 0
        while settled < len(self.codes):
            for codes, size in zip(self.codes, self.sizes, strict=True):
                before = np.count_nonzero(left)
                if positive is not None:
                    zeros |= left & (np.bincount(codes, left & positive, size) == 0)[codes]
                    left &= ~zeros
                if (alone := np.bincount(codes, left, size) == 1).any():
                    singletons |= left & alone[codes] & (counts <= 1)
                    left &= ~singletons
                settled = 1 + settled * (np.count_nonzero(left) == before)
        return singletons, zeros

    def levels_used(self, rows: BoolArray) -> list[int]:
        return [int(np.count_nonzero(np.bincount(codes, rows))) for codes in self.codes]

    def nested_in(self, clusters: IntArray, rows: BoolArray) -> BoolArray:
        """For each factor, whether each of its levels lies within one cluster, among `rows`."""
        nested, clusters = np.zeros(len(self.codes), bool), clusters[rows]
        for k, size in enumerate(self.sizes):
            codes, home = self.codes[k][rows], np.zeros(size, clusters.dtype)
            home[codes] = clusters
            nested[k] = np.array_equal(home[codes], clusters)
        return nested
