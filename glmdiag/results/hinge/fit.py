"""What every fit by the active-set solver tells of its kernel, its penalty and its certificate."""

from dataclasses import replace
from typing import Any

from glmdiag.formula import Design
from glmdiag.report.numbers import format_number
from glmdiag.results.fit import Fit
from glmdiag.results.hinge.coding import coding_of


class HingeFit(Fit):
    _cases: Design
    _model: Any  # a HingeModel, whose module loads numba

    @property
    def kernel(self) -> str:
        """The kernel's name: "linear", "rbf", "poly" or "callable"."""
        return self._model.kernel.name

    @property
    def lam(self) -> float:
        """The penalty. The cost C of an SVM, or of `svr`, is 1 / lam."""
        return self._model.lam

    @property
    def gamma(self) -> float | None:
        """The kernel's gamma; None if it has none."""
        return self._model.kernel.gamma if self.kernel in ("rbf", "poly") else None

    def _at_gamma(self, gamma: float) -> Any:
        """The model."""
        return self._model.with_kernel(replace(self._model.kernel, gamma=gamma))

    @property
    def coding(self) -> str:
        """How factors are coded: "treatment", "full" or "e1071"."""
        return coding_of(self._cases)

    @property
    def intercept(self) -> Any:
        """The intercept; where it is not unique, the midpoint of its interval."""
        return self._model.intercept

    @property
    def objective(self) -> float:
        """``sum_i w_i loss_i + lam/2 |g|^2`` at the fit."""
        return float(self._model.objective)

    @property
    def duality_gap(self) -> float:
        """The objective less that of the dual, relative to the objective: the certificate of the fit."""
        return float(self._model.duality_gap)


def objective_in_words(fit: HingeFit) -> str:
    gap = "below 1e-12" if abs(fit.duality_gap) < 1e-12 else f"{abs(fit.duality_gap):.0e}"
    return f"{format_number(fit.objective, 6)}, with relative duality gap {gap}"


def describe_open_intercept(model: Any) -> list[str]:
    """A sentence if the intercept is not unique, and otherwise none."""
    if not model.intercept_is_open:
        return []
    low, high = model.intercept_interval
    return [
        f"The intercept is not unique: anything from {format_number(low)} to {format_number(high)} is "
        "optimal, and the midpoint is used. Distances include its jumps."
    ]
