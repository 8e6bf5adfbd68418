"""A regression's loss, and its training cases as the solver sees them."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.numerics.active_set.data import TrainingData, scaling
from glmdiag.numerics.active_set.hinges import Hinges, location_and_scale
from glmdiag.numerics.active_set.kernels import Kernel
from glmdiag.numerics.coordinates import NullSpace, analyse
from glmdiag.numerics.rows import Block


@dataclass(frozen=True, eq=False)
class ResidualLoss:
    """A `protocol.CaseLoss`: the check loss of the quantile `tau`; or with None, ``(|y - f| - epsilon)_+``."""

    y: Array
    tau: float | None
    epsilon: float = 0.0
    tolerance: float = 0.0
    piecewise_linear = True

    @property
    def _steepness(self) -> tuple[float, float]:
        return (1.0, 1.0) if self.tau is None else (self.tau, 1 - self.tau)

    def value(self, scores: Array, y: Array) -> Array:
        (above, below), residual = self._steepness, y - scores
        return np.where(residual > 0, above, below) * np.maximum(np.abs(residual) - self.epsilon, 0.0)

    def slope(self, scores: Array, y: Array, direction: Array | None = None) -> Array:
        """On a kink it is 0 unless `direction` raises the loss."""
        slope, heading = np.zeros(()), 0.0 if direction is None else direction
        for side, steepness in zip((1, -1), self._steepness, strict=True):
            beyond = side * (y - scores) - self.epsilon
            sloping = (beyond > self.tolerance) | ((beyond >= -self.tolerance) & (side * heading < 0))
            slope = slope - side * steepness * sloping
        return slope

    def hinges(self, counted: BoolArray, kernel: Kernel) -> Hinges:
        units = location_and_scale(self.y, counted, self.epsilon)
        if kernel.name != "linear" and np.ptp(self.y[counted]) == 0:
            # Any of these losses then has the constant as its fit, at any weights. With one hinge a case, every
            # dual would lie between its bounds, and a kernel's basis cannot hold them all.
            return Hinges.of_tube(self.y, self.epsilon, *units)
        return Hinges.of_regression(self.y, self.tau, self.epsilon, *units)


class RegressionData(TrainingData):
    """`counted` are the cases that the units were learnt from."""

    def __init__(
        self,
        X: Array,
        loss: ResidualLoss,
        counted: BoolArray,
        kernel: Kernel,
        centre: Array,
        scale: Array,
        work: Work,
    ) -> None:
        super().__init__(X, loss.hinges(counted, kernel), kernel, centre, scale, work)
        self.loss, self.counted = loss, counted


class WhitenedData(RegressionData):
    """For a fit without a penalty: the solver's columns are uncorrelated over the `counted` cases, of variance 1.

    Of dependent columns the later is left out, as in R. Only `candidates` are considered, if given; they count
    the intercept as column 0, and so does `precision`, each column's relative rounding error.
    """

    def __init__(
        self,
        X: Array,
        loss: ResidualLoss,
        counted: BoolArray,
        precision: Array | None,
        work: Work,
        candidates: IntArray | None = None,
    ) -> None:
        units = scaling(X, counted, np.ones(X.shape[1], bool), Kernel())
        super().__init__(X, loss, counted, Kernel(), *units, work)
        self.precision, self.candidates = precision, candidates
        self.columns, self.null = self._independent(candidates)
        self.aliases = self.null if candidates is None else self._independent(None)[1]
        self._kept = self.columns[1:] - 1
        scaled = self.scaled(X[counted])[:, self._kept]
        self._factor = np.linalg.qr(scaled, mode="r") / np.sqrt(len(scaled))

    def _independent(self, candidates: IntArray | None) -> tuple[IntArray, NullSpace]:
        ones = np.ones(len(self.y))
        rows = Block(np.column_stack([ones, self.X]), ones, ones, 1.0 * self.counted, 0 * ones)
        coordinates, null = analyse(rows, np.zeros(rows.width), candidates, self.precision)
        return coordinates.columns, null

    @property
    def has_lost_rank(self) -> bool:
        """Whether some of the `candidates` are dependent."""
        return self.candidates is not None and self.null.dimension > 0

    @cached_property
    def axes(self) -> Array:
        axes = np.zeros((self.X.shape[1], len(self._kept)))
        axes[self._kept] = np.linalg.inv(self._factor)
        return axes

    def in_solver_units(self, beta: Array) -> Array:
        return self._factor @ (beta * self.scale)[self._kept]

    @cached_property
    def design(self) -> Array:
        """The solver's columns for each case, after a column of ones."""
        return np.column_stack([np.ones(len(self.y)), self._problem.rows[self.row_of]])

    def among(self, counted: BoolArray) -> "WhitenedData":
        """The same cases, in units that are learnt from other ones of them."""
        candidates = self.columns if self.candidates is None else self.candidates
        return WhitenedData(self.X, self.loss, counted, self.precision, self.work, candidates)

    def at_quantile(self, tau: float) -> Self:
        other = copy.copy(self)
        other.loss = replace(self.loss, tau=tau)
        other.hinges = other.loss.hinges(self.counted, self.kernel)
        other.y = other.hinges.signs[0]
        vars(other).pop("_problem", None)
        return other
