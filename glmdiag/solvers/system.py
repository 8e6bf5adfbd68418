"""What all solvers share: scaling, counting products, judging the answer and reporting on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from glmdiag._checks import flag, number
from glmdiag._typing import Array, IntArray
from glmdiag.errors import ConvergenceWarning, DataError, FitError, warn
from glmdiag.solvers.cache import cached
from glmdiag.solvers.operator import HasDiagonal, HasRounding, NegativeCurvature, Operator, Solution

EPSILON = float(np.finfo(float).eps)


def norm(vector: Array) -> float:
    """The Euclidean length."""
    return float(np.sqrt(vector @ vector))


def unit_diagonal_scale(diagonal: Array) -> Array:
    """The vector s for which ``diag(s) H diag(s)`` has a unit diagonal; 1 where H's diagonal is 0."""
    diagonal = finite(diagonal)
    if (diagonal < 0).any():
        raise NegativeCurvature
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))


def finite(values: Array) -> Array:
    """Return what an operator gave, as float64, unless it holds NaN or infinity."""
    values = np.asarray(values, dtype=float)
    if not np.isfinite(values).all():
        raise FitError(
            "The Hessian holds NaN or infinite values. Check that the fit converged and its loss is finite."
        )
    return values


class System:
    """One solve of ``H x = v``, restated as ``(S H S) y = rhs`` with S diagonal and ``|rhs| = 1``.

    Solvers work on y alone, so the units of the columns change neither their steps nor when they stop.
    """

    def __init__(self, operator: Operator, v: Array, *, precondition: bool) -> None:
        self.operator, self.n, self.dim = operator, int(operator.n), int(operator.dim)
        self.rounding = float(operator.rounding) if isinstance(operator, HasRounding) else EPSILON
        self.is_scaled = precondition and isinstance(operator, HasDiagonal)
        self.scale: Array | float = 1.0
        if precondition and isinstance(operator, HasDiagonal):
            self.scale = cached(operator, "scale", None, lambda: unit_diagonal_scale(operator.diagonal()))
        peak = np.abs(v).max()  # Dividing by it first keeps the squares in range.
        self.rhs = self.scale * (v / peak)
        self._peak, self._v_length, self._rhs_length = peak, norm(v / peak), norm(self.rhs)
        self.rhs /= self._rhs_length
        self.count = 0
        self.history: list[tuple[int, float]] = []

    def product(self, y: Array) -> Array:
        """The scaled Hessian times `y`, from all cases."""
        self.count += self.n
        return self.scale * finite(self.operator.product(self.scale * y))

    def batch_product(self, y: Array, cases: IntArray) -> Array:
        """The same from some of the cases."""
        self.count += len(cases)
        return self.scale * finite(self.operator.batch_product(self.scale * y, cases))

    def residual(self, y: Array) -> Array:
        """``rhs - H y``, computed afresh and recorded."""
        residual = self.rhs - self.product(y)
        self.record(residual)
        return residual

    def record(self, residual: Array, count: int | None = None) -> None:
        """Add a checkpoint to the history, in the caller's units."""
        relative = norm(residual / self.scale) * self._rhs_length / self._v_length
        self.history.append((self.count if count is None else count, relative))

    def unscale(self, y: Array) -> Array:
        """The x that corresponds to `y`."""
        return self.scale * y * self._rhs_length * self._peak


@dataclass(frozen=True)
class Outcome:
    """Where a solver stopped. `residual` is that of `y`, and was the last one recorded."""

    y: Array
    residual: Array
    advice: str | None  # What to change; None if it converged.
    biased: bool = False


@dataclass(frozen=True, kw_only=True)
class BaseSolver(ABC):
    """The settings and the `solve` method of every solver."""

    name: ClassVar[str]
    _default_tol: ClassVar[float]

    tol: float | None = None
    precondition: bool = True

    def __post_init__(self) -> None:
        if self.tol is not None:
            number("tol", self.tol, 0, 1, strict=True)
        flag("precondition", self.precondition)

    def solve(self, operator: Operator, v: Array) -> Solution:
        """Solve ``H x = v``.

        Parameters
        ----------
        operator : object
            A positive definite mean Hessian: it has `n`, `dim`, ``product(v)`` and, for the stochastic
            solvers, ``batch_product(v, cases)``. It must not change between solves.
        v : array_like
            One number per parameter.

        Returns
        -------
        Solution
            The answer, with its residual and its cost.

        Raises
        ------
        FitError
            If H is found not to be positive definite, or the iteration diverges.

        Warns
        -----
        ConvergenceWarning
            If the tolerance is not met.
        """
        v = _checked_vector(v, operator.dim)
        if not v.any():
            return Solution(np.zeros_like(v), 0.0, True, 0, np.zeros((1, 2)), self.name, scaled_residual=0.0)
        system = System(operator, v, precondition=self.precondition)
        tol = self.tol or max(self._default_tol, 1000 * system.rounding)
        outcome = self._run(system, tol)
        solution = Solution(
            x=system.unscale(outcome.y),
            residual=system.history[-1][1],
            converged=outcome.advice is None,
            hvp_count=system.count,
            history=np.array(system.history, dtype=float),
            solver=self.name,
            biased=outcome.biased,
            scaled_residual=norm(outcome.residual),
        )
        if not solution.converged:
            warn(
                f"The {self.name} solver did not converge: its residual is {solution.scaled_residual:.2g} "
                f"(tol={tol:.2g}) after {system.count / system.n:,.0f} passes over the data. "
                f"{outcome.advice}",
                ConvergenceWarning,
            )
        return solution

    @abstractmethod
    def _run(self, system: System, tol: float) -> Outcome:
        """The method itself."""


def rounding_advice(solver: BaseSolver, residual: Array) -> str:
    """What to say when more work would not help."""
    accept = f", or accept it with gd.solvers.{type(solver).__name__}(tol={2 * norm(residual):.1g})"
    return (
        "Rounding allows no better, because the Hessian is ill conditioned or its products are imprecise. "
        f"Centre the predictors or add a penalty with lam={accept if norm(residual) < 0.1 else ''}."
    )


def _checked_vector(v: Array, dim: int) -> Array:
    try:
        if np.iscomplexobj(v):
            raise TypeError
        v = np.asarray(v, dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"v must hold {dim:,} real numbers, one per parameter.") from None
    if v.shape != (dim,):
        raise DataError(f"v has shape {v.shape}; give a vector of {dim:,} numbers, one per parameter.")
    if not np.isfinite(v).all():
        position = np.flatnonzero(~np.isfinite(v))[0]
        raise DataError(f"v holds {v[position]} at position {position}; every entry must be finite.")
    return v
