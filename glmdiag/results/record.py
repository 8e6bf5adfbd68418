"""The one record that every view of a fit takes, in place of the result that users hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray
from glmdiag.errors import DataError, UnsupportedError
from glmdiag.formula import CaseIndex, Design, NewRows
from glmdiag.formula.mapped import formula_of
from glmdiag.numerics.classifier import Classifier, classifier_of
from glmdiag.protocol import Model, refuse, required
from glmdiag.results.classes import Classes
from glmdiag.results.regression import Regression


@dataclass(frozen=True, eq=False)
class Record:
    """A model with its labels. The optional parts are capabilities, as in `protocol`."""

    model: Model
    cases: CaseIndex
    names: tuple[str, ...] | None  # of the coefficients; None for a kernel model
    nobs: int | float
    result: Callable[[], Any]  # the result that users hold for this fit, which is what pickles
    wrap: Callable[[Any], Any]  # the same kind of result for a refit of `model`
    encode: Callable[[Any, bool], NewRows] | None = None  # new rows, and whether their response is wanted
    predictions: Callable[[Array], Any] = np.asarray  # scores on the scale of the response
    with_lam: Callable[[float], Any] | None = None  # the result at another penalty
    draw_rows: Callable[[str, IntArray, Any], Any] | None = None  # a term's data, cases to mark, and axes
    # The result of the same call without the rows of weight 0, from weights by case or by row of the frame.
    relearn: Callable[[Array], Any] | None = None
    learnt: tuple[str, ...] = ()  # in words, what that call learns again and a refit holds fixed
    regression: Regression | None = None
    absorbed: tuple[str, ...] = ()  # the effects that have no coefficients, such as ("state", "origin^year")
    classes: Classes | None = None  # their labels, which mean something only if the model is a classifier
    with_gamma: Callable[[float], Any] | None = None  # the result at another gamma of its kernel
    # Where `coef` holds a coefficient of every column for each class or pair in turn, what their names start with.
    equations: tuple[str, ...] = ("",)

    @property
    def determined_part(self) -> "Record":
        """See `Model.determined_part`."""
        part = self.model.determined_part
        if part is self.model:
            return self
        separated = self.model.case_weights[self.model.active & ~part.active].sum()
        return replace(self, model=part, nobs=as_count(self.nobs - separated))

    @property
    def terms(self) -> list[str]:
        advice = "Use decision_function(); as a target, use gd.targets.prediction or gd.targets.test_loss."
        return list(required(self.names, "Output by term", "coefficients", advice))

    @property
    def params(self) -> pd.Series:
        return self.by_term(self.model.coef, "estimate")

    def by_term(self, values: Array, name: str) -> pd.Series:
        return pd.Series(np.where(self.model.undetermined, np.nan, values), self.terms, name=name)

    def coefficients_of(self, columns: IntArray) -> IntArray:
        """The places in `coef` of some columns of the design, in every equation."""
        width = len(self.model.coef) // len(self.equations)
        return (columns + width * np.arange(len(self.equations))[:, None]).ravel()

    @property
    def intercepts(self) -> list[str]:
        return [f"{equation}Intercept" for equation in self.equations]

    def by_case(self, values: Any, name: str) -> Any:
        return self.by_row(values, self.cases.labels, name)

    def by_row(self, values: Any, labels: pd.Index, name: str) -> Any:
        """A Series; or where there is a value for each pair of classes, a frame."""
        if np.ndim(values) == 1 or self.classes is None:
            return pd.Series(values, labels, name=name, copy=True)
        return pd.DataFrame(values, labels, pd.Index(self.classes.pair_names, name="pair"), copy=True)

    def by_pair(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, pd.Index(self.classifier_for(name)[1].pair_names, name="pair"), name=name)

    def classifier_for(self, what: str) -> tuple[Classifier, Classes]:
        return required(classifier_of(self.model), what, "classes"), required(self.classes, what, "classes")

    def new_rows(self, newdata: Any, *, response: bool = False) -> NewRows:
        return required(self.encode, "Scoring new rows", "predictor")(newdata, response)

    def regression_for(self, what: str, *, in_memory: bool = False) -> Regression:
        regression = required(self.regression, what, "regression")
        if in_memory and not regression.in_memory:
            refuse(
                what, "memory", "Fit a sample of the Dask frame, such as data.sample(frac=0.01).compute()."
            )
        return regression

    def formula_for(self, what: str) -> Design:
        cases = self.cases
        return cases if isinstance(cases, Design) and formula_of(cases.encoding) else refuse(what, "formula")

    def require_room_for_coefficients(self, rows: int, copies: int = 2) -> None:
        require_memory(
            copies * rows * len(self.terms),
            f"A table of {rows:,} cases by {len(self.terms):,} coefficients",
            "Use influence().on(h), which gives one quantity's influence from a single solve.",
            UnsupportedError,
        )


def in_equations(equations: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """The coefficients' names. See `Record.equations`."""
    joined = pd.Index([equation + name for equation in equations for name in names])
    if joined.has_duplicates:
        raise DataError(
            f"Two coefficients would be called {joined[joined.duplicated()][0]!r}. Rename that class."
        )
    return tuple(joined)


def as_count(total: float) -> int | float:
    return int(total) if float(total).is_integer() else float(total)
