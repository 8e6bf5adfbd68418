"""Whether the optimum is unique. The scores of the fitted cases always are, and the coefficients need not be."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from glmdiag._typing import Array, BoolArray
from glmdiag.models.lasso.core.problem import Problem
from glmdiag.models.lasso.core.solve import Solution

NEAR = 100  # tolerances: a correlation this near its penalty has reached it
_NULL = 1e-7  # a singular value, among columns of norm 1, that counts as 0


class Ties(NamedTuple):
    waiting: BoolArray  # the columns at 0 whose correlation has reached the penalty
    directions: Array  # (m, p) a basis of the differences between optima

    @property
    def columns(self) -> BoolArray:
        """Those whose coefficient is not unique."""
        return np.asarray(self.directions.any(axis=0))

    def moves(self, rows: Array) -> BoolArray:
        """Which of ``rows @ beta`` differ between optima."""
        sizes = np.abs(rows) @ np.abs(self.directions).T
        return np.asarray(
            (np.abs(rows @ self.directions.T) > 1e-6 * sizes + 1e-9 * sizes.max(initial=0)).any(axis=1)
        )


def find_ties(problem: Problem, solution: Solution) -> Ties:
    """Optima differ by null vectors of the columns at the penalty, with the right sign wherever beta is 0."""
    held = (solution.beta != 0) | problem.free
    waiting = ~held & (np.abs(solution.correlations) >= problem.l1 - NEAR * solution.tolerance)
    rooted = np.sqrt(problem.weights[problem.used])[:, None]
    waiting[waiting] = problem.Z[np.ix_(problem.used, waiting)].any(axis=0)
    columns = np.flatnonzero(held | waiting)
    if problem.data.l1_ratio < 1 or not len(columns):
        return Ties(waiting, np.zeros((0, len(held))))
    null = _null_space(problem.Z[np.ix_(problem.used, columns)] * rooted, quick=not waiting.any())
    if len(null) and waiting.any():
        signed = (null * np.sign(solution.correlations[columns]))[:, waiting[columns]]
        if (stuck := ~_can_grow(signed) & signed.any(axis=0)).any():
            null = _null_space(signed[:, stuck].T) @ null
    directions = np.zeros((len(null), len(held)))
    directions[:, columns] = np.where(np.abs(null) > _NULL, null, 0.0)
    return Ties(waiting, directions)


def _null_space(matrix: Array, *, quick: bool = False) -> Array:
    """Orthonormal rows. With `quick`, the columns are likely to be independent."""
    if quick and np.linalg.eigvalsh(matrix.T @ matrix)[0] > 100 * _NULL**2:
        return np.zeros((0, matrix.shape[1]))
    _, values, vectors = linalg.svd(np.linalg.qr(matrix, mode="r"), lapack_driver="gesvd")
    null = vectors[np.count_nonzero(values > _NULL) :]
    return np.where(np.abs(null) > 1e-12, null, 0.0)


def _can_grow(signed: Array) -> BoolArray:
    """The columns that some combination of the rows makes positive, while making none negative."""
    count, width = signed.shape
    signed = np.where(np.abs(signed) > _NULL, signed, 0.0)
    if count == width and np.linalg.matrix_rank(signed) == width:
        return np.ones(width, bool)
    found = optimize.linprog(
        np.r_[np.zeros(count), -np.ones(width)],
        np.c_[-signed.T, np.eye(width)],
        np.zeros(width),
        bounds=[(None, None)] * count + [(0, 1)] * width,
    )
    return found.x[count:] > 0.5 if found.success else np.ones(width, bool)
