"""The kernels, and the checks that a kernel matrix must pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmdiag._checks import one_of
from glmdiag._typing import Array
from glmdiag.errors import DataError, GlmdiagError

NAMES = ("linear", "rbf", "poly", "callable")

_ROUNDING = 1e-12  # relative to the largest entry, the asymmetry that is put down to rounding
_BLOCK = 256


@dataclass(frozen=True)
class Kernel:
    """A kernel with all of its parameters fixed.

    "linear" is ``x.z``, "rbf" is ``exp(-gamma |x - z|^2)``, "poly" is ``(gamma x.z + coef0)^degree``, and
    "callable" takes the Gram matrix of two sets of rows from ``function(A, B)``.
    """

    name: str = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    function: Callable[[Array, Array], Any] | None = None

    def __post_init__(self) -> None:
        one_of("kernel", self.name, NAMES)
        if self.name == "callable" and not callable(self.function):
            raise GlmdiagError("A callable kernel needs a function(A, B) that gives the Gram matrix.")

    @property
    def offset(self) -> float:
        """The constant that `reduced_gram` leaves out."""
        return 1.0 if self.name == "rbf" else 0.0

    @property
    def surely_definite(self) -> bool:
        """Whether every Gram matrix is positive semidefinite by construction."""
        return self.name in ("linear", "rbf") or (self.name == "poly" and self.coef0 >= 0)

    def reduced_gram(self, A: Array, B: Array, out: Array | None = None) -> Array:
        """The Gram matrix of the rows of A with those of B, less `offset`.

        The signed duals sum to zero, so a constant cancels; without it a wide RBF keeps its digits.
        """
        out = np.empty((len(A), len(B))) if out is None else out
        if self.name == "rbf":
            from glmdiag.numerics.active_set.vectors import squared_distances

            squared_distances(np.array(A, order="C"), np.array(B.T, order="C"), -float(self.gamma), out)
            return np.expm1(out, out=out)
        if self.name == "callable":
            out[:] = self._call(A, B)
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                np.matmul(A, B.T, out=out)
                if self.name == "poly":
                    np.power(self.gamma * out + self.coef0, self.degree, out=out)
        if not np.isfinite(out).all():
            raise DataError(
                f"The {self.name} kernel gave missing or infinite values. "
                "Scale the predictors, or check the kernel's parameters."
            )
        return out

    def _call(self, A: Array, B: Array) -> Array:
        assert self.function is not None
        result = self.function(A.copy(), B.copy())
        result = result.toarray() if hasattr(result, "toarray") else result
        try:
            gram = np.asarray(result, dtype=float)
        except (TypeError, ValueError):
            raise DataError(
                f"The kernel function must return numbers, not {type(result).__name__}."
            ) from None
        if gram.shape != (len(A), len(B)):
            raise DataError(
                f"The kernel function returned shape {gram.shape} for {len(A)} and {len(B)} rows. "
                f"kernel(A, B) must give the Gram matrix, of shape {(len(A), len(B))}."
            )
        return gram


def blocks(count: int, size: int) -> list[slice]:
    """Consecutive slices of `size` that cover ``range(count)``."""
    return [slice(start, start + size) for start in range(0, count, size)]


def make_symmetric(gram: Array) -> None:
    """Remove asymmetry that is due to rounding, in place, and refuse any other."""
    allowed = _ROUNDING * max(gram.max(), -gram.min())
    for block in blocks(len(gram), _BLOCK):
        rows, mirror = gram[block, : block.stop], gram[: block.stop, block].T
        difference = np.abs(rows - mirror).max()
        if difference > allowed:
            raise DataError(
                f"The kernel is not symmetric: k(x, z) and k(z, x) differ by {difference:.3g}. "
                "Use a symmetric kernel, computed in float64."
            )
        rows[:] = mirror[:] = (rows + mirror) / 2


def require_definite(gram: Array) -> None:
    """Refuse a symmetric matrix with an eigenvalue further below zero than rounding explains."""
    from scipy.linalg.lapack import dpotrf

    shifted = gram.copy()
    shifted.flat[:: len(gram) + 1] += _ROUNDING * len(gram) * (max(gram.max(), -gram.min()) or 1.0)
    if dpotrf(shifted.T, overwrite_a=True, clean=False)[1]:
        raise DataError(
            "The kernel is not positive semidefinite on these data, so there is no well-defined fit. "
            "Use a valid kernel (a polynomial one with coef0 >= 0), computed in float64."
        )
