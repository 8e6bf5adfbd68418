"""The machines of a one-against-one SVM, each giving a score to every case, in its pair or not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.active_set.data import TrainingData
from glmdiag.numerics.active_set.kernels import blocks
from glmdiag.numerics.active_set.model import Part

_BLOCK_FLOATS = 500_000


@dataclass(frozen=True, eq=False)
class Machines:
    data: TrainingData  # of all the cases
    parts: Sequence[Part]  # by pair
    weights: Array

    @cached_property
    def scores(self) -> Array:
        """(n, pairs)."""
        return np.column_stack(
            [self.extended(pair, part.model.coef, part.model.scores) for pair, part in enumerate(self.parts)]
        )

    def extended(self, pair: int, coef: Array, scores: Array) -> Array:
        """(n,) all the scores of one fit of a machine, from its coefficients and its own cases' scores."""
        machine, cases, _ = self.parts[pair]
        if np.isnan(scores).any():
            return np.full(len(self.weights), np.nan)
        every = (
            machine.data.decision(self.data.X, coef, scores)
            if self.data.linear
            else self.images(pair, coef[None])[0]
        )
        every[cases] = scores
        return every

    def images(self, pair: int, coef: Array, cases: IntArray | slice = slice(None)) -> Array:
        """(k, cases) the scores that each of k rows of a machine's coefficients, or changes of them, gives."""
        data = self.data
        if data.linear:
            return coef[:, 1:] @ data.X[cases].T + coef[:, :1]
        used = np.flatnonzero(coef[:, 1:].any(axis=0))
        gram = data.gram.take(data.row_of[self.parts[pair].cases[used]], axis=0)
        if isinstance(cases, slice):
            return data.per_case(coef[:, 1 + used] @ gram + coef[:, :1])[:, cases]
        return coef[:, 1 + used] @ gram[:, data.row_of[cases]] + coef[:, :1]

    def mean_squares(self, pair: int, coef: Array) -> Array:
        """(k,) the mean square of each of `images`, over the active cases."""
        if self.data.linear:
            return np.square(self.centred(coef) @ self._root.T).sum(axis=1)
        images = self.images(pair, coef)
        return np.square(images, out=images) @ self._shares

    @cached_property
    def _shares(self) -> Array:
        return (self.weights > 0) / np.count_nonzero(self.weights)

    @cached_property
    def _root(self) -> Array:
        return np.asarray(np.linalg.qr(self.centred_design() * np.sqrt(self._shares)[:, None], mode="r"))

    def centred_design(self) -> Array:
        return np.c_[np.ones(len(self.weights)), self.data.X - self.data.centre]

    def centred(self, coef: Array) -> Array:
        """Linear machines' coefficients, along the last axis, for `centred_design`."""
        return np.concatenate([coef[..., :1] + coef[..., 1:] @ self.data.centre[:, None], coef[..., 1:]], -1)

    def decision(self, X: Array) -> Array:
        """(len(X), pairs) the scores of new rows of the predictors."""
        data, X = self.data, np.asarray(X, float)
        if data.linear:
            return np.column_stack([part.model.decision(X) for part in self.parts])
        weights = np.zeros((len(data.first), len(self.parts)))
        for pair, (machine, cases, _) in enumerate(self.parts):
            weights[:, pair] = np.bincount(data.row_of[cases], machine.coef[1:], len(weights))
        support = np.flatnonzero(weights.any(axis=1))
        result = np.tile([part.model.intercept for part in self.parts], (len(X), 1))
        for block in blocks(len(X), _BLOCK_FLOATS // len(support) + 1) if len(support) else ():
            result[block] += (
                data.kernel.reduced_gram(data.scaled(X[block]), data.distinct[support]) @ weights[support]
            )
        return result

    def by_pair(self, values: Sequence[Array]) -> Array:
        """(n, pairs) a value for each machine's own cases, and 0 for the others."""
        result = np.zeros((len(self.weights), len(self.parts)))
        for pair, (part, own) in enumerate(zip(self.parts, values, strict=True)):
            result[part.cases, pair] = own
        return result

    def places(self, pair: int, cases: IntArray) -> tuple[IntArray, IntArray]:
        """Which of `cases` a machine has, and their positions among its own."""
        own = self.parts[pair].cases
        found = np.minimum(np.searchsorted(own, cases), len(own) - 1)
        which = np.flatnonzero(own[found] == cases)
        return which, found[which]
