"""From cases in the data's units to distinct rows in feature space."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from glmdiag._memory import require_memory
from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.numerics.active_set.hinges import Hinges
from glmdiag.numerics.active_set.kernels import Kernel, blocks, make_symmetric, require_definite
from glmdiag.numerics.active_set.state import DualQP
from glmdiag.numerics.scaling import standardisation

_BLOCK_FLOATS = 500_000  # entries of a kernel matrix to compute at a time


def scaling(X: Array, counted: BoolArray, standardise: BoolArray, kernel: Kernel) -> tuple[Array, Array]:
    """The centre and the divisor of each column, from the `counted` rows.

    Where a shift changes nothing but the intercept, every column is centred, to keep far-off ones accurate.
    """
    centre, scale, standardise = standardisation(X if counted.all() else X[counted], standardise)
    return (centre if kernel.name in ("linear", "rbf") else np.where(standardise, centre, 0.0)), scale


def distinct_rows(table: Array) -> tuple[IntArray, IntArray]:
    """The first of each group of equal rows, and the group of every row."""
    table = np.ascontiguousarray(table + 0.0)  # turns -0.0 into 0.0
    keys = table.view(np.dtype((np.void, table.strides[0]))).ravel()
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


class TrainingData:
    """The training cases as the solver sees them: scaled, with equal (x, y) merged into one point.

    A point has a row for each of its hinges: the first hinges' rows come first, so a point's number is also that
    of its first row. This is what stays fixed when weights or lam change, kernel matrix included, so a fit's
    refits share it.
    """

    def __init__(
        self, X: Array, hinges: Hinges, kernel: Kernel, centre: Array, scale: Array, work: Work
    ) -> None:
        self.X, self.kernel, self.centre, self.scale, self.work = X, kernel, centre, scale, work
        self.hinges, self.y, y = hinges, hinges.signs[0], hinges.response
        self.linear = kernel.name == "linear"
        self.first = self.row_of = np.arange(len(y))  # each point's first case, and each case's point
        if not (X.shape[1] and np.diff(np.sort(X[:, 0])).all()):  # one column usually rules out equal rows
            first, row_of = self._equal_rows()
            if len(first) < len(y):
                self.first, self.row_of = first, row_of
        self.merged = len(self.first) < len(y)
        self.latest_tableau: tuple[Any, Any] | None = None  # one (solution, tableau), to bound the memory

    def _equal_rows(self) -> tuple[IntArray, IntArray]:
        return distinct_rows(np.column_stack([self.X, self.hinges.response]))

    def with_kernel(self, kernel: Kernel) -> "TrainingData":
        return TrainingData(self.X, self.hinges, kernel, self.centre, self.scale, self.work)

    def scaled(self, X: Array) -> Array:
        """Rows of the model matrix in the units that the kernel takes."""
        return (X - self.centre) / self.scale

    def total(self, values: Array) -> Array:
        """Sum a per-case quantity over the cases of each point."""
        return np.bincount(self.row_of, values, len(self.first))

    def per_row(self, values: Array) -> Array:
        """Sum a per-case quantity over the cases of each row."""
        return np.tile(self.total(values), self.hinges.count)

    def per_case(self, values: Array) -> Array:
        """Give each case the value of its first row, along the last axis. This may be a view."""
        return values[..., self.row_of] if self.merged else values[..., : len(self.first)]

    def net_dual(self, dual: Array) -> Array:
        """Each point's dual from those of its rows, along the last axis. A second hinge's counts as negative."""
        count = len(self.first)
        return dual if self.hinges.count == 1 else dual[..., :count] - dual[..., count:]

    def row_duals(self, dual: Array) -> Array:
        """The inverse of `split_dual`."""
        net = self.total(dual)
        return net if self.hinges.count == 1 else np.maximum(np.r_[net, -net], 0.0)

    def split_dual(self, dual: Array, weights: Array) -> Array:
        """Split the duals of the rows among their cases, in proportion to their weights."""
        dual, least = self.net_dual(dual), self.hinges.least_dual
        if not self.merged:
            return np.clip(dual, least * weights, weights)
        upper = self.total(weights)
        fraction = np.divide(dual, upper, out=np.zeros_like(upper), where=upper > 0)
        return fraction.clip(least, 1.0)[self.row_of] * weights

    @cached_property
    def distinct(self) -> Array:
        """The points, scaled."""
        return self.scaled(self.X[self.first] if self.merged else self.X)

    @cached_property
    def axes(self) -> Array | None:
        """With more columns than rows, orthonormal axes that span the rows; beta lies in their span."""
        return np.linalg.qr(self.distinct.T)[0] if self.linear and self.X.shape[1] > len(self.first) else None

    def problem(self, lam: float) -> DualQP:
        """The dual problem at `lam`, with the tolerance that holds whatever the duals are."""
        base, lam = self._problem, lam / self.hinges.unit
        tolerance = 1e-11 * min(base.scale, base.magnitude / lam) + 2e-15 * base.scale
        return base._replace(lam=lam, tolerance=tolerance)

    @cached_property
    def _problem(self) -> DualQP:
        hinges = self.hinges
        if self.linear:
            points = self.distinct if self.axes is None else self.distinct @ self.axes
            rows = np.ascontiguousarray(points if hinges.count == 1 else np.vstack([points, points]))
            magnitude = float(np.einsum("ij,ij->i", rows, rows).max())
            columns, features = rows.T.copy(), np.arange(rows.shape[1])
        else:
            rows, magnitude = self._kernel_matrix()
            columns, features = rows, np.arange(0)
        y, target = hinges.signs[:, self.first].ravel(), hinges.targets[:, self.first].ravel()
        return DualQP(
            self.linear, rows, columns, features, y, target, hinges.floor, hinges.scale, 1.0, magnitude, 0.0
        )

    def _kernel_matrix(self) -> tuple[Array, float]:
        distinct, n, copies = self.distinct, len(self.distinct), self.hinges.count
        require_memory(
            2.0 * (copies * n) ** 2,
            f"A kernel fit to {n:,} distinct rows",
            'Use kernel="linear", which needs no such matrices, or fit a sample of the rows.',
        )
        gram = np.empty((n, n))

        def compute(block: slice) -> float:
            part = self.kernel.reduced_gram(distinct[block], distinct, gram[block])
            return float(-part.min() if self.kernel.name == "rbf" else np.abs(part).max())

        # A user's function need not be thread-safe.
        work = replace(self.work, n_jobs=1) if self.kernel.name == "callable" else self.work
        magnitude = max(work.in_threads(compute, self._blocks(n)))
        if self.kernel.name != "rbf":
            make_symmetric(gram)
        if not self.kernel.surely_definite:
            require_definite(gram)
        return gram if copies == 1 else np.tile(gram, (copies, copies)), abs(magnitude)

    @property
    def gram(self) -> Array:
        """The points' `Kernel.reduced_gram`."""
        return self._problem.rows

    def _blocks(self, count: int) -> list[slice]:
        return blocks(count, max(_BLOCK_FLOATS // len(self.first), 1))

    def kernel_features(self, X: Array) -> Array:
        """``[1, K(X, training cases)]``."""
        require_memory(
            2.0 * len(X) * len(self.y),
            f"The kernel matrix of {len(X):,} new rows",
            "Pass fewer rows at a time.",
        )
        features, scaled = np.ones((len(X), len(self.y) + 1)), self.scaled(X)
        for block in self._blocks(len(X)):
            gram = self.kernel.reduced_gram(scaled[block], self.distinct)
            features[block, 1:] = gram[:, self.row_of] + self.kernel.offset
        return features

    def decision(self, X: Array, coef: Array, scores: Array) -> Array:
        """The scores of new rows, under the fit that has these coefficients and training scores."""
        if self.linear:
            # Measured from a central training case: the intercept of far-off features has lost digits.
            case = self.first[np.einsum("ij,ij->i", self.distinct, self.distinct).argmin()]
            return scores[case] + (X - self.X[case]) @ coef[1:]
        weights = self.total(coef[1:])
        support = np.flatnonzero(weights)
        result, scaled, rows = np.full(len(X), coef[0]), self.scaled(X), self.distinct[support]
        for block in self._blocks(len(X) if len(support) else 0):
            result[block] += self.kernel.reduced_gram(scaled[block], rows) @ weights[support]
        return result

    def in_data_units(self, coef: Array) -> Array:
        """Convert the solver's linear ``[b, beta]``, or changes of it, along the last axis."""
        beta = (coef[..., 1:] if self.axes is None else coef[..., 1:] @ self.axes.T) / self.scale
        return np.concatenate([(coef[..., 0] - beta @ self.centre)[..., None], beta], axis=-1)

    def in_solver_units(self, beta: Array) -> Array:
        """The solver's beta, for one in the data's units."""
        return beta * self.scale if self.axes is None else (beta * self.scale) @ self.axes


class SomeCases(TrainingData):
    """Some cases of `whole`, with hinges of their own. They share its scaling, and copy from its kernel matrix."""

    def __init__(self, whole: TrainingData, cases: IntArray, hinges: Hinges) -> None:
        self._whole, self._cases = whole, cases
        super().__init__(whole.X[cases], hinges, whole.kernel, whole.centre, whole.scale, whole.work)

    def _equal_rows(self) -> tuple[IntArray, IntArray]:
        return np.unique(self._whole.row_of[self._cases], return_index=True, return_inverse=True)[1:]

    def _kernel_matrix(self) -> tuple[Array, float]:
        points = self._whole.row_of[self._cases[self.first]]
        gram = self._whole.gram.take(points, axis=0).take(points, axis=1)
        return gram, float(max(gram.max(), -gram.min()))
