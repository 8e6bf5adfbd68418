"""A GLM's diagnostic and added-variable plots."""

from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._typing import IntArray
from glmdiag.errors import GlmdiagError
from glmdiag.formula import Design
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.statistics import residuals
from glmdiag.results.record import Record
from glmdiag.results.subset import positions_in


def draw_fit(fit: Record, kind: str, term: str | None, mark: Any, label: int, ax: Any) -> Any:
    from glmdiag.report import plots

    one_of("kind", kind, ("diagnostics", "leverage", "added_variable"))
    model = cast(GlmModel, fit.model)
    model.require_optimum("diagnostic plots")
    if kind == "added_variable":
        marked = None if mark is None else positions_in(fit.cases, mark, "mark")
        return draw_added_variable(fit, one_of("term", term, fit.params.dropna().index), marked, ax, label)
    if term is not None or mark is not None:
        raise GlmdiagError(f"term= and mark= belong to kind='added_variable', not to kind={kind!r}.")
    classical, rank, loss = model.cases.classical, model.inference.rank, model.inference.loss
    columns = {
        "score": model.cases.eta,
        "residual": classical.pearson,
        "rstandard": classical.rstandard(),
        "hat": classical.hat(),
        "cooks_distance": classical.cooks_distance(),
    }
    frame = pd.DataFrame(columns, fit.cases.labels)[model.active]
    if kind == "leverage":
        return plots.leverage_plot(frame, rank, ax=ax, label=label)
    score_name = "Fitted value" if loss.link.name == "identity" else "Linear predictor"
    return plots.diagnostic_panels(
        frame, rank, score_name=score_name, normal=loss.family.name == "gaussian", ax=ax, label=label
    )


def draw_added_variable(fit: Record, term: str, marked: IntArray | None, ax: Any, label: int = 3) -> Any:
    """The term and the working response, each freed of the other columns by weighted least squares."""
    from glmdiag.report import plots

    model = cast(GlmModel, fit.model)
    inference, block = model.inference, model.cases.block
    column = fit.terms.index(term)
    unit = np.eye(1, len(fit.terms), column)
    contrast = inference.coordinates.pull(unit[0])
    along = inference.expected.solve(contrast)
    x = block.X @ along / (contrast @ along)
    y = residuals(inference.loss, block, model.cases.eta, "working") + model.coef[column] * x
    weights = block.reduce(inference.expected.weigh, split=False)

    mask = slope_without = None
    if marked is not None:
        mask = np.isin(np.arange(len(x)), marked)[model.active]
        without = model.refit(marked, np.zeros(len(marked)))
        slope_without = float(without.coef[column]) if without.determines(unit) else None
    x, y = (pd.Series(values, fit.cases.labels)[model.active] for values in (x, y))
    return plots.added_variable_plot(
        x,
        y,
        term=term,
        response=cast(Design, fit.cases).response.name,
        slope=model.coef[column],
        weights=weights[model.active],
        marked=mask,
        slope_without=slope_without,
        ax=ax,
        label=label,
    )
