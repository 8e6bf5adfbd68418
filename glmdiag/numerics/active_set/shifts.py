"""Batches of fits, as differences from the full fit: the `Shifts` of the model protocol."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.active_set.solved import SolvedFit


@dataclass(frozen=True)
class LinearShifts:
    """Changes of the solver's ``[b, beta]``; scores follow from them when asked for."""

    fit: SolvedFit
    status: IntArray
    shift: Array

    def coef(self) -> Array:
        return self.fit.data.in_data_units(self.shift)

    @property
    def moves(self) -> Array:
        return self.shift

    def design(self) -> Array:
        return np.pad(
            self.fit.solution.problem.rows[self.fit.data.row_of], ((0, 0), (1, 0)), constant_values=1
        )

    def scores(self, fits: slice) -> Array:
        scores = self.shift[fits, 1:] @ self.fit.solution.problem.columns[:, : len(self.fit.data.first)]
        scores += self.shift[fits, :1]
        return self.fit.data.per_case(scores)

    def score_of(self, cases: IntArray) -> Array:
        rows = self.fit.solution.problem.rows[self.fit.data.row_of[cases]]
        return self.shift[:, 0] + np.einsum("ij,ij->i", rows, self.shift[:, 1:])

    def mean_square(self) -> Array:
        image = self.shift @ self.fit.driver.metric.T
        return np.einsum("ij,ij->i", image, image)


@dataclass(frozen=True)
class KernelShifts:
    """Changes of b and of every row's score (`shift`), and of every row's dual."""

    fit: SolvedFit
    status: IntArray
    shift: Array
    dual: Array

    def coef(self) -> Array:
        """Equal cases have equal features, so a row's change is split among them by their weights."""
        data, weights = self.fit.data, self.fit.weights
        upper = data.total(weights)[data.row_of]
        part = np.divide(weights, upper, out=np.zeros_like(upper), where=upper > 0)
        dual = data.per_case(data.net_dual(self.dual))
        return np.column_stack([self.shift[:, 0], dual * (part * data.y / self.fit.solution.problem.lam)])

    def scores(self, fits: slice) -> Array:
        return self.fit.data.per_case(self.shift[fits, 1:]).copy()

    def score_of(self, cases: IntArray) -> Array:
        return self.shift[np.arange(len(self.shift)), 1 + self.fit.data.row_of[cases]]

    def mean_square(self) -> Array:
        return np.square(self.shift[:, 1:]) @ self.fit.share


class KernelKnotShifts:
    """The knots of many kernel paths. Each knot is as long as the data, so only some paths are kept.

    `follow(j)` gives the knots of path j again when they are wanted and are not among those `kept`.
    """

    def __init__(
        self,
        fit: SolvedFit,
        status: IntArray,
        start: IntArray,
        kept: dict[int, KernelShifts],
        follow: Callable[[int], KernelShifts],
    ) -> None:
        self.status, self._start, self._kept, self._n = status, start, kept, len(fit.weights)
        self._follow = lru_cache(maxsize=1)(follow)

    def _path(self, j: int) -> KernelShifts:
        return self._kept[j] if j in self._kept else self._follow(j)

    def _paths(self) -> Iterator[KernelShifts]:
        return map(self._path, range(len(self._start) - 1))

    def coef(self) -> Array:
        return np.concatenate([np.empty((0, self._n + 1)), *(path.coef() for path in self._paths())])

    def scores(self, fits: slice) -> Array:
        knots = np.arange(len(self.status))[fits]
        owners = np.searchsorted(self._start, knots, side="right") - 1
        result = np.empty((len(knots), self._n))
        for j in np.unique(owners):
            own = knots[owners == j] - self._start[j]
            first = own.min()
            result[owners == j] = self._path(j).scores(slice(first, own.max() + 1))[own - first]
        return result

    def score_of(self, cases: IntArray) -> Array:
        parts = zip(self._paths(), np.split(cases, self._start[1:-1]), strict=False)
        return np.concatenate([np.empty(0), *(path.score_of(own) for path, own in parts)])

    def mean_square(self) -> Array:
        return np.concatenate([np.empty(0), *(path.mean_square() for path in self._paths())])
