"""Each case against each other class, as rows of a binary logit. They have the same separations and null space."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.rows import Block, add

_BLOCK_NUMBERS = 1 << 21


def contrast_rows(X: Array, ahead: IntArray, behind: IntArray, count: int) -> Array:
    """Rows whose product with `coef` is the log odds of one class against another, for each row of X."""
    signs = np.eye(count)[ahead, 1:] - np.eye(count)[behind, 1:]
    return (signs[:, :, None] * X[:, None, :]).reshape(len(X), (count - 1) * X.shape[1])


class OwnClassWins:
    """The `separation.Loss` of such rows."""

    def value(self, eta: Array, y: Array) -> Array:
        return np.logaddexp(0, -eta)

    def escape(self, y: Array) -> Array:
        return y


@dataclass(frozen=True, eq=False)
class Contrasts:
    """`rows.Rows`, made piece by piece: one for each positive weight, class by class."""

    X: Array
    classes: IntArray
    weights: Array  # (classes, n); 0 for the case's own class
    maps: tuple[Callable[[Block], Block], ...] = ()
    is_sparse = False

    @property
    def width(self) -> int:
        return next(self._blocks(1)).width

    @property
    def nobs(self) -> float:
        return float(np.count_nonzero(self.weights))

    def _blocks(self, size: int) -> Iterator[Block]:
        rivals, cases = np.nonzero(self.weights)
        for start in range(0, max(len(cases), 1), size):
            own, other = cases[start : start + size], rivals[start : start + size]
            X, ones = (
                contrast_rows(self.X[own], self.classes[own], other, len(self.weights)),
                np.ones(len(own)),
            )
            block = Block(X, ones, self.weights[other, own], ones, 0 * ones)
            yield reduce(lambda block, function: function(block), self.maps, block)

    def reduce(self, function: Callable[[Block], Any], combine: Any = add, *, split: bool = True) -> Any:
        """It combines them in order."""
        with np.errstate(all="ignore"):
            size = 1 + _BLOCK_NUMBERS // (len(self.weights) * self.X.shape[1])
            return reduce(combine, map(function, self._blocks(size)))

    def map(self, function: Callable[[Block], Block]) -> Self:
        return replace(self, maps=(*self.maps, function))

    def thinned(self) -> None:
        return None
