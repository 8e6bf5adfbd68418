"""Solving by factorising the Hessian."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.linalg import cho_solve, lapack

from glmdiag._memory import require_memory
from glmdiag._typing import Array
from glmdiag.solvers.cache import cached
from glmdiag.solvers.operator import Factorable, NegativeCurvature
from glmdiag.solvers.system import (
    EPSILON,
    BaseSolver,
    Outcome,
    System,
    finite,
    norm,
    rounding_advice,
    unit_diagonal_scale,
)


@dataclass(frozen=True, kw_only=True)
class Direct(BaseSolver):
    """Solve ``H x = v`` exactly, by factorising H, as R's ``chol2inv(chol(H)) %*% v`` does.

    A model that has a factorisation of its own lends it. Otherwise H is built from one product per
    parameter, and its Cholesky factor is kept for later solves. One more product checks the answer.

    Parameters
    ----------
    tol : float, optional
        The scaled relative residual above which to warn; 1e-6 by default.
    precondition : bool, default True
        Whether to measure that residual with H scaled to a unit diagonal, where the model gives it.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> H = np.array([[2.0, 1.0], [1.0, 3.0]])
    >>> Direct().solve(SimpleNamespace(n=1, dim=2, product=H.dot), [4.0, 7.0]).x
    array([1., 2.])
    """

    name: ClassVar[str] = "direct"
    _default_tol: ClassVar[float] = 1e-6

    def _run(self, system: System, tol: float) -> Outcome:
        if isinstance(system.operator, Factorable):
            y = finite(system.operator.factorise()(system.rhs / system.scale)) / system.scale
            # A model's own factors, from a QR decomposition say, can be more accurate than the product that
            # checks them. A residual within that product's rounding is no evidence against them.
            if system.is_scaled:
                tol = max(tol, 10 * system.dim * system.rounding * norm(y))
        else:
            scale, factor = cached(system.operator, "cholesky", system.is_scaled, lambda: _cholesky(system))
            y = scale * cho_solve((factor, False), scale * system.rhs, check_finite=False)
        residual = system.residual(y)
        return Outcome(y, residual, None if norm(residual) <= tol else rounding_advice(self, residual))


def _cholesky(system: System) -> tuple[Array, Array]:
    """The scale that gives H a unit diagonal, and the upper Cholesky factor of H so scaled."""
    dim = system.dim
    require_memory(2 * dim**2, f"A {dim:,} by {dim:,} Hessian", 'Use solver="cg", which never forms it.')
    matrix = np.empty((dim, dim), order="F")
    for j in range(dim):
        matrix[:, j] = system.product(np.eye(1, dim, j)[0])
    scale = unit_diagonal_scale(matrix.diagonal())
    matrix *= scale
    matrix *= scale[:, None]
    size = np.linalg.norm(matrix, 1)
    factor, failed = lapack.dpotrf(matrix, overwrite_a=True)
    # Rounding can carry a singular matrix through the factorisation; its condition number gives it away.
    if failed or lapack.dpocon(factor, size)[0] < 4 * EPSILON:
        raise NegativeCurvature
    return scale, factor
