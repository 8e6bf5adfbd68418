"""Inverting the Hessian on its leading eigenvectors."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import eigh_tridiagonal

from glmdiag._checks import whole_number
from glmdiag._memory import require_memory
from glmdiag._typing import Array
from glmdiag.errors import GlmdiagError
from glmdiag.solvers.cache import cached
from glmdiag.solvers.operator import NegativeCurvature
from glmdiag.solvers.system import EPSILON, BaseSolver, Outcome, System, norm, rounding_advice

_FULL_RANK_UP_TO = 1000
_RANK_BEYOND = 50
_CHECKPOINTS = 20


@dataclass(frozen=True, kw_only=True)
class Arnoldi(BaseSolver):
    """Approximate ``H^-1 v`` by ``sum_j u_j u_j'v / lambda_j`` over the largest eigenvalues of H.

    The eigenpairs come from Arnoldi's iteration, at one pass over the data and one stored vector per
    iteration. They are kept, so each later solve costs only the pass that checks it.

    Below full rank the answer is **biased**, often badly: the smallest eigenvalues, which are the ones
    left out, dominate an inverse.

    Parameters
    ----------
    tol : float, optional
        The scaled relative residual above which to warn; 1e-6 by default.
    precondition : bool, default True
        Whether to scale H to a unit diagonal first, where the model gives it. The eigenvalues are then
        those of the scaled matrix.
    rank : int, optional
        How many eigenvalues to keep. By default all of them up to 1,000 parameters, and 50 beyond.
    iterations : int, optional
        The size of the basis in which they are sought; twice `rank` by default.
    seed : int, default 0
        Fixes the starting vector.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> H = np.array([[2.0, 1.0], [1.0, 3.0]])
    >>> solution = Arnoldi().solve(SimpleNamespace(n=1, dim=2, product=H.dot), [4.0, 7.0])
    >>> solution.x, solution.biased
    (array([1., 2.]), False)
    """

    name: ClassVar[str] = "arnoldi"
    _default_tol: ClassVar[float] = 1e-6

    rank: int | None = None
    iterations: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for setting in ("rank", "iterations"):
            if getattr(self, setting) is not None:
                whole_number(setting, getattr(self, setting))
        whole_number("seed", self.seed, 0)
        if self.rank and self.iterations and self.iterations < self.rank:
            raise GlmdiagError(f"iterations={self.iterations} must be at least rank={self.rank}.")

    def _run(self, system: System, tol: float) -> Outcome:
        dim = system.dim
        rank = self.rank or (dim if dim <= _FULL_RANK_UP_TO else _RANK_BEYOND)
        size = min(self.iterations or 2 * rank, dim)
        rank = min(rank, size)
        settings = size, self.seed, system.is_scaled
        basis = cached(system.operator, "arnoldi", settings, lambda: _build_basis(system, size, self.seed))
        values, vectors = basis.values[-rank:], basis.ritz_vectors[:, -rank:]
        if values[0] <= 4 * EPSILON * values[-1]:
            raise NegativeCurvature
        coordinates = basis.rows @ system.rhs
        if system.count:
            _record_progress(system, basis, coordinates, rank)
        y = vectors @ (coordinates @ vectors / values) @ basis.rows
        residual = system.residual(y)
        if norm(residual) <= tol:
            advice = None
        elif rank < dim:
            advice = (
                f"The answer is biased, since it keeps only {rank:,} of {dim:,} eigenvalues. "
                'Raise the rank in gd.solvers.Arnoldi(rank=...), or use solver="cg".'
            )
        else:
            advice = rounding_advice(self, residual)
        return Outcome(y, residual, advice, biased=rank < dim)


@dataclass(frozen=True)
class _Basis:
    """Orthonormal `rows` Q, the tridiagonal matrix ``Q H Q'`` and its eigenpairs, in ascending order."""

    rows: Array
    diagonal: Array
    off_diagonal: Array
    values: Array
    ritz_vectors: Array


def _build_basis(system: System, size: int, seed: int) -> _Basis:
    require_memory(
        size * (system.dim + 2 * size),
        f"An Arnoldi basis of {size:,} vectors of length {system.dim:,}",
        'Lower the rank in gd.solvers.Arnoldi(rank=...), or use solver="cg".',
    )
    rng = np.random.default_rng(seed)
    rows, diagonal, lengths = np.empty((size, system.dim)), np.empty(size), np.zeros(size)
    image = np.zeros(system.dim)
    for t in range(size):
        fresh = _orthogonal_part(image, rows[:t])
        if norm(fresh) > 10 * EPSILON * norm(image):
            lengths[t] = norm(fresh)
        else:  # The start, or repeated eigenvalues have closed the space early: open a new direction.
            fresh = _orthogonal_part(rng.standard_normal(system.dim), rows[:t])
        rows[t] = fresh / norm(fresh)
        image = system.product(rows[t])
        diagonal[t] = rows[t] @ image
    return _Basis(rows, diagonal, lengths[1:], *eigh_tridiagonal(diagonal, lengths[1:]))


def _orthogonal_part(vector: Array, rows: Array) -> Array:
    for _ in range(2):  # The second sweep removes what rounding left of the first.
        vector = vector - (rows @ vector) @ rows
    return vector


def _record_progress(system: System, basis: _Basis, coordinates: Array, rank: int) -> None:
    """Record the residuals that stopping earlier would have left; they need no further product."""
    size = len(basis.rows)
    for t in np.unique(np.geomspace(1, size, _CHECKPOINTS).astype(int))[:-1]:
        values, vectors = eigh_tridiagonal(basis.diagonal[:t], basis.off_diagonal[: t - 1])
        values, vectors = values[-rank:], vectors[:, -rank:]
        if values[0] > 0:
            kept = coordinates[:t] @ vectors
            # H maps the first t rows into the first t + 1, and only row t reaches the last of those.
            image = np.append(vectors @ kept, basis.off_diagonal[t - 1] * (vectors[-1] @ (kept / values)))
            system.record(system.rhs - image @ basis.rows[: t + 1], t * system.n)
