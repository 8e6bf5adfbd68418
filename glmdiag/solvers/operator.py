"""What a solver knows about a Hessian, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from glmdiag._typing import Array, IntArray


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
        """A function that gives ``H^-1 v``."""


@dataclass(frozen=True)
class Solution:
    """The answer to ``H x = v``."""

    x: Array
    residual: float
    converged: bool
    hvp_count: int
    history: Array  # (steps, 2): per-case products so far, relative residual


class Solver(Protocol):
    """A method, with its settings, for ``H^-1 v``."""

    def solve(self, operator: Operator, v: Array) -> Solution:
        """Solve ``H x = v``."""
