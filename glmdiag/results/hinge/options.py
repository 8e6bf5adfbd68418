"""The options of a kernel and its penalty, checked."""

from dataclasses import dataclass
from typing import Any

from glmdiag._checks import flag, number, one_of, whole_number
from glmdiag.errors import GlmdiagError, UnsupportedError
from glmdiag.numerics.active_set.kernels import Kernel

_SPELLINGS = {"radial": "rbf", "radial basis": "rbf", "polynomial": "poly"}  # e1071's


@dataclass(frozen=True)
class KernelSpec:
    kernel: Any
    lam: float
    gamma: float | None
    degree: int
    coef0: float
    scale: bool

    def kernel_for(self, width: int) -> Kernel:
        """The kernel for so many columns."""
        function = self.kernel if callable(self.kernel) else None
        gamma = self.gamma or 1 / max(width, 1)
        return Kernel("callable" if function else self.kernel, gamma, self.degree, self.coef0, function)


def check_spec(kernel: Any, lam: Any, C: Any, gamma: Any, degree: Any, coef0: Any, scale: Any) -> KernelSpec:
    if not callable(kernel):
        kernel = _kernel_name(kernel)
    if lam is not None and C is not None:
        raise GlmdiagError(f"lam={lam!r} and C={C!r} both set the penalty, since lam = 1/C. Give only one.")
    if C is not None:
        lam = 1 / number("C", C, 0, strict=True)
    if gamma is not None and kernel not in ("rbf", "poly"):
        raise GlmdiagError(
            f"gamma={gamma!r} has no effect on this kernel. Leave it out, or use kernel='rbf'."
        )
    return KernelSpec(
        kernel,
        1.0 if lam is None else number("lam", lam, 0, strict=True),
        None if gamma is None else number("gamma", gamma, 0, strict=True),
        whole_number("degree", degree),
        number("coef0", coef0),
        flag("scale", scale),
    )


def _kernel_name(given: Any) -> str:
    if isinstance(given, str) and given == "sigmoid":
        raise UnsupportedError(
            "kernel='sigmoid' is not positive semi-definite, so no optimum can be certified. Use kernel='rbf'."
        )
    return one_of(
        "kernel", _SPELLINGS.get(given, given) if isinstance(given, str) else given, ("linear", "rbf", "poly")
    )


def kernel_in_words(kernel: Kernel) -> str:
    settings = {
        "rbf": f", gamma = {kernel.gamma:.4g}",
        "poly": f", degree {kernel.degree}, gamma = {kernel.gamma:.4g}, coef0 = {kernel.coef0:g}",
    }
    return kernel.name + settings.get(kernel.name, "")
