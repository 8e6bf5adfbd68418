"""The preconditioned conjugate gradient method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from glmdiag._checks import whole_number
from glmdiag._typing import Array
from glmdiag.solvers.operator import NegativeCurvature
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


class Iterate(NamedTuple):
    """Where `conjugate_gradient` stopped."""

    x: Array
    converged: bool
    iterations: int
    residual: float  # Scaled and relative. It comes from the recurrence, so it ignores rounding.


def conjugate_gradient(
    product: Callable[[Array], Array],
    v: Array,
    *,
    diagonal: Array | None,
    tol: float,
    max_iter: int,
    on_step: Callable[[Array], None] | None = None,
) -> Iterate:
    """Solve ``H x = v`` from x = 0, with one product per iteration and without warning.

    It stops when ``|r| <= tol |v|``, both divided by the root of H's `diagonal` if that is given. Every
    iterate has ``x'v > 0``, so a Newton step cut short still descends. `on_step` sees each residual r.
    A direction of zero or negative curvature raises `NegativeCurvature`.
    """
    scale = 1.0 if diagonal is None else unit_diagonal_scale(diagonal)
    residual = scale * np.asarray(v, dtype=float)
    y, direction = np.zeros_like(residual), residual.copy()
    start = square = residual @ residual
    iterations, sharpest = 0, 0.0
    while square > tol**2 * start and iterations < max_iter:
        image = scale * finite(product(scale * direction))
        energy = direction @ image
        curvature = energy / (direction @ direction)
        sharpest = max(sharpest, curvature)
        if curvature <= EPSILON * sharpest:
            raise NegativeCurvature
        y += square / energy * direction
        residual -= square / energy * image
        square, previous = residual @ residual, square
        direction = residual + square / previous * direction
        iterations += 1
        if on_step:
            on_step(residual / scale)
    relative = float(np.sqrt(square / start)) if start else 0.0
    return Iterate(scale * y, bool(square <= tol**2 * start), iterations, relative)


@dataclass(frozen=True, kw_only=True)
class CG(BaseSolver):
    """Solve ``H x = v`` by conjugate gradients, with one pass over the data per iteration.

    It needs about ``sqrt(kappa) log(2 / tol) / 2`` passes at most, kappa being the condition number of H,
    and memory for a few vectors. It is the best choice when H is too large to factorise.

    Parameters
    ----------
    tol : float, optional
        The scaled relative residual to reach; 1e-10 by default.
    precondition : bool, default True
        Whether to scale H to a unit diagonal, where the model gives it.
    max_iter : int, optional
        The most iterations. By default 10 per parameter, but from 100 to 5,000.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> H = np.array([[2.0, 1.0], [1.0, 3.0]])
    >>> CG(tol=1e-12).solve(SimpleNamespace(n=1, dim=2, product=H.dot), [4.0, 7.0]).x
    array([1., 2.])
    """

    name: ClassVar[str] = "cg"
    _default_tol: ClassVar[float] = 1e-10

    max_iter: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_iter is not None:
            whole_number("max_iter", self.max_iter)

    def _run(self, system: System, tol: float) -> Outcome:
        budget = remaining = self.max_iter or min(max(10 * system.dim, 100), 5000)
        y, residual = np.zeros(system.dim), system.rhs
        # The recurrence drifts from the true residual, so check it, and solve again for what is left.
        while True:
            before = norm(residual)
            correction = conjugate_gradient(
                system.product,
                residual,
                diagonal=None,
                tol=max(0.5 * tol / before, system.rounding),
                max_iter=remaining,
                on_step=system.record,
            )
            y += correction.x
            remaining -= correction.iterations
            residual = system.residual(y)
            if norm(residual) <= tol:
                return Outcome(y, residual, None)
            if remaining == 0:
                advice = f"Allow more with gd.solvers.CG(max_iter={10 * budget}), or add a penalty with lam=."
                return Outcome(y, residual, advice)
            if norm(residual) > before / 2:
                return Outcome(y, residual, rounding_advice(self, residual))
