"""Batches of SVM fits, as differences from the full fit: the `Shifts` of the model protocol."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.models.svm.core.space import Space


@dataclass(frozen=True)
class Frame:
    """What it takes to read the solver's differences case by case."""

    space: Space
    lam: float
    weights: Array  # of the cases
    share: Array  # each row's weight in a mean over the cases
    metric: Array  # linear: see Screen


@dataclass(frozen=True)
class LinearShifts:
    """Changes of the solver's ``[b, beta]``; scores follow from them when asked for."""

    frame: Frame
    status: IntArray
    shift: Array

    def coef(self) -> Array:
        return self.frame.space.in_data_units(self.shift)

    def scores(self, fits: slice) -> Array:
        space, shift = self.frame.space, self.shift[fits]
        scores = shift[:, 1:] @ space.geometry(self.frame.lam).columns
        scores += shift[:, :1]
        return scores[:, space.row_of] if space.merged else scores

    def score_of(self, cases: IntArray) -> Array:
        space = self.frame.space
        rows = space.geometry(self.frame.lam).rows[space.row_of[cases]]
        return self.shift[:, 0] + np.einsum("ij,ij->i", rows, self.shift[:, 1:])

    def mean_square(self) -> Array:
        image = self.shift @ self.frame.metric.T
        return np.einsum("ij,ij->i", image, image)


@dataclass(frozen=True)
class KernelShifts:
    """Changes of b and of every row's score (`shift`), and of every row's dual."""

    frame: Frame
    status: IntArray
    shift: Array
    theta: Array

    def coef(self) -> Array:
        """Equal cases have equal features, so a row's change is split among them by their weights."""
        space, weights = self.frame.space, self.frame.weights
        cap = space.total(weights)[space.row_of]
        part = np.divide(weights, cap, out=np.zeros_like(cap), where=cap > 0)
        theta = self.theta[:, space.row_of] if space.merged else self.theta
        return np.column_stack([self.shift[:, 0], theta * (part * space.y / self.frame.lam)])

    def scores(self, fits: slice) -> Array:
        space, scores = self.frame.space, self.shift[fits, 1:]
        return scores[:, space.row_of] if space.merged else scores.copy()

    def score_of(self, cases: IntArray) -> Array:
        return self.shift[np.arange(len(self.shift)), 1 + self.frame.space.row_of[cases]]

    def mean_square(self) -> Array:
        return np.square(self.shift[:, 1:]) @ self.frame.share


class KernelKnotShifts:
    """The knots of many kernel paths. Each knot is as long as the data, so only some paths are kept.

    `trace(j)` gives the knots of path j again when they are wanted and are not among those `kept`.
    """

    def __init__(
        self,
        frame: Frame,
        status: IntArray,
        start: IntArray,
        kept: dict[int, KernelShifts],
        trace: Callable[[int], KernelShifts],
    ) -> None:
        self.status, self._start, self._kept, self._trace = status, start, kept, trace
        self._n = len(frame.weights)
        self._latest: tuple[int, KernelShifts] | None = None

    def _path(self, j: int) -> KernelShifts:
        if j in self._kept:
            return self._kept[j]
        latest = self._latest
        if latest is None or latest[0] != j:
            latest = self._latest = j, self._trace(j)
        return latest[1]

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
