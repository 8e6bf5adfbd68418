"""What the `plot` methods of different fits share: the choice of kind, and the added-variable plot."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._typing import Array, IntArray
from glmdiag.errors import GlmdiagError
from glmdiag.formula import Design
from glmdiag.formula.combination import two_level_factors
from glmdiag.results.forest import draw_coefficients
from glmdiag.results.record import Record
from glmdiag.results.subset import positions_in

Draw = Callable[..., Any]


def draw_kind(fit: Record, kinds: Mapping[str, Draw], kind: str, label: int, ax: Any, **options: Any) -> Any:
    """Draw one kind of plot. An option that is None was not given; one for another kind is refused."""
    draw = kinds[one_of("kind", kind, kinds)]
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if not (owners := [each for each in kinds if _takes(kinds[each], name)]):
            raise GlmdiagError(f"{name}= is not an option of any of this fit's plots. Leave it out.")
        if kind not in owners:
            raise GlmdiagError(
                f"{name}= belongs to kind={' or '.join(map(repr, owners))}, not to kind={kind!r}. Leave it out."
            )
    if draw is draw_coefficients:
        return draw(fit.result(), ax=ax, **given)
    fit = fit.determined_part
    fit.model.require_optimum("diagnostic plots")
    return draw(fit, ax=ax, **given, **({"label": label} if _takes(draw, "label") else {}))


def _takes(draw: Draw, option: str) -> bool:
    return option in inspect.signature(draw).parameters


@dataclass(frozen=True)
class AddedVariable:
    """A term against the working response, each freed of the other columns by weighted least squares."""

    # From a model and a unit contrast: that column so freed, the working residuals and the working weights.
    parts: Callable[[Any, Array], tuple[Array, Array, Array]]

    def __call__(self, fit: Record, *, term: str | None = None, mark: Any = None, label: int, ax: Any) -> Any:
        marked = None if mark is None else positions_in(fit.cases, mark, "mark")
        term = two_level_factors(fit.terms).get(term, term) if isinstance(term, str) else term
        return self.draw(fit, one_of("term", term, fit.params.dropna().index), marked, ax, label)

    def draw(self, fit: Record, term: str, marked: IntArray | None, ax: Any, label: int = 3) -> Any:
        from glmdiag.report import plots

        model, column = fit.model, fit.terms.index(term)
        unit = np.eye(1, len(fit.terms), column)
        x, residuals, weights = self.parts(model, unit[0])
        mask = slope_without = None
        if marked is not None:
            mask = np.isin(np.arange(len(x)), marked)[model.active]
            without = model.refit(marked, np.zeros(len(marked)))
            slope_without = float(without.coef[column]) if without.determines(unit) else None
        return plots.added_variable_plot(
            *(
                pd.Series(each, fit.cases.labels)[model.active]
                for each in (x, residuals + model.coef[column] * x)
            ),
            term=f"Fitted {term}" if model.first_stage(column) else term,
            response=cast(Design, fit.cases).response.name,
            slope=model.coef[column],
            weights=weights[model.active],
            marked=mask,
            slope_without=slope_without,
            ax=ax,
            label=label,
        )
