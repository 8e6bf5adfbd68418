"""What a solver knows about a Hessian, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from glmdiag._typing import Array, IntArray
from glmdiag.errors import FitError


class NegativeCurvature(FitError):
    """H is not positive definite, so the fit is not at a strict minimum."""

    def __init__(self, message: str | None = None) -> None:
        super().__init__(
            message
            or "The Hessian is not positive definite: it is flat or curves downwards in some direction, so "
            "influence is not defined. Drop redundant terms, fit to convergence or add a penalty with lam=."
        )


class Operator(Protocol):
    """A symmetric mean Hessian ``H = mean_i H_i``, known by its products. Each H_i holds the penalty."""

    @property
    def n(self) -> int:
        """The number of cases."""

    @property
    def dim(self) -> int:
        """The number of parameters."""

    def product(self, v: Array) -> Array:
        """``H @ v``, from all cases."""

    def batch_product(self, v: Array, cases: IntArray) -> Array:
        """The mean of ``H_i @ v`` over `cases`, positions below `n` that may repeat."""


@runtime_checkable
class HasDiagonal(Protocol):
    """An operator whose diagonal is cheap; solvers precondition with it."""

    def diagonal(self) -> Array:
        """The diagonal of H."""


@runtime_checkable
class Factorable(Protocol):
    """An operator that can factorise itself more cheaply or more stably than `dim` products would."""

    def factorise(self) -> Callable[[Array], Array]:
        """A function that gives ``H^-1 v``. Every solve asks for it, so keep the factors."""


@runtime_checkable
class HasRounding(Protocol):
    """An operator whose products are less precise than float64; default tolerances allow for it."""

    @property
    def rounding(self) -> float:
        """The machine epsilon of its arithmetic."""


@dataclass(frozen=True, eq=False)
class Solution:
    """The answer to ``H x = v``, with what it cost and how good it is.

    Attributes
    ----------
    x : numpy.ndarray
        The solution.
    residual : float
        ``|v - H x| / |v|``, from a product with all cases.
    converged : bool
        Whether the solver met its tolerance, which applies to `scaled_residual`.
    hvp_count : int
        The per-case Hessian-vector products that this solve made; a product with all cases counts n.
        Estimates of curvature are included, unless an earlier solve had already paid for them.
    history : numpy.ndarray
        One row per checkpoint: the products so far, and the relative residual there.
    solver : str
        The name of the solver.
    biased : bool
        Whether part of H was left out on purpose, as `Arnoldi` does below full rank.
    scaled_residual : float
        The relative residual once H is scaled to a unit diagonal, which does not depend on the units
        of the columns. It equals `residual` where the diagonal is not used.

    Examples
    --------
    >>> from types import SimpleNamespace
    >>> from glmdiag.solvers import CG
    >>> hessian = SimpleNamespace(n=50, dim=2, product=lambda v: 4 * v)
    >>> CG().solve(hessian, np.array([1.0, 0.0]))
    <Solution by cg: 2 values, converged, residual 0, 100 per-case products>
    """

    x: Array
    residual: float
    converged: bool
    hvp_count: int
    history: Array  # (steps, 2): per-case products so far, relative residual
    solver: str = "unnamed"
    biased: bool = False
    scaled_residual: float = float("nan")

    def __repr__(self) -> str:
        state = ("converged" if self.converged else "NOT converged") + (", biased" if self.biased else "")
        residual = f"residual {self.residual:.2g}"
        if abs(self.residual - self.scaled_residual) > 0.1 * self.residual:
            residual += f" ({self.scaled_residual:.2g} scaled)"
        return (
            f"<Solution by {self.solver}: {len(self.x):,} values, {state}, {residual}, "
            f"{self.hvp_count:,} per-case products>"
        )


class Solver(Protocol):
    """A method, with its settings, for ``H^-1 v``."""

    @property
    def name(self) -> str:
        """What the method is called, such as "cg"."""

    def solve(self, operator: Operator, v: Array) -> Solution:
        """Solve ``H x = v``."""
