"""What a GLM's plots and report page show."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._typing import IntArray
from glmdiag._work import Work
from glmdiag.errors import GlmdiagError
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.models.glm.fitting import explain_status
from glmdiag.models.glm.summary import case_findings, title_of, top_cases
from glmdiag.protocol import Status
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import format_number
from glmdiag.report.page import new_figure, write_page
from glmdiag.results.graph import CaseInfluenceGraph
from glmdiag.results.labels import ranked

if TYPE_CHECKING:
    from glmdiag.models.glm.result import GLMResult

_EXACT_PLOT_UP_TO = 5_000  # cases


def draw_fit(fit: "GLMResult", kind: str, term: str | None, mark: Any, label: int, ax: Any) -> Any:
    from glmdiag.report import plots

    one_of("kind", kind, ("diagnostics", "leverage", "added_variable"))
    fit._require_optimum("diagnostic plots")
    if kind == "added_variable":
        marked = None if mark is None else fit._positions(mark, "mark")
        return draw_added_variable(fit, one_of("term", term, fit.params.dropna().index), marked, label, ax)
    if term is not None or mark is not None:
        raise GlmdiagError(f"term= and mark= belong to kind='added_variable', not to kind={kind!r}.")
    classical, rank = fit._model.classical, fit._inference.rank
    columns = {
        "score": fit._model.scores,
        "residual": classical.pearson,
        "rstandard": classical.rstandard(),
        "hat": classical.hat(),
        "cooks_distance": classical.cooks_distance(),
    }
    frame = pd.DataFrame(columns, fit._design.labels)[fit._model.active]
    if kind == "leverage":
        return plots.leverage_plot(frame, rank, ax=ax, label=label)
    score_name = "Fitted value" if fit.link == "identity" else "Linear predictor"
    return plots.diagnostic_panels(
        frame, rank, score_name=score_name, normal=fit.family == "gaussian", ax=ax, label=label
    )


def draw_added_variable(fit: "GLMResult", term: str, marked: IntArray | None, label: int, ax: Any) -> Any:
    """The term and the working response, each freed of the other columns by weighted least squares."""
    from glmdiag.report import plots

    model, inference = fit._model, fit._inference
    column = fit._names.index(term)
    contrast = inference.coordinates.pull(np.eye(1, len(fit._names), column)[0])
    along = inference.expected.solve(contrast)
    x = model.block.X @ along / (contrast @ along)
    y = fit.residuals("working").to_numpy() + model.coef[column] * x
    weights = model.block.reduce(inference.expected.weigh, split=False)

    mask = slope_without = None
    if marked is not None:
        mask = np.isin(np.arange(len(x)), marked)[model.active]
        without = model.refit(marked, np.zeros(len(marked)))
        slope_without = float(without.coef[column]) if without.status == Status.OK else None
    x, y = (pd.Series(values, fit._design.labels)[model.active] for values in (x, y))
    return plots.added_variable_plot(
        x,
        y,
        term=term,
        response=fit._response.name,
        slope=model.coef[column],
        weights=weights[model.active],
        marked=mask,
        slope_without=slope_without,
        ax=ax,
        label=label,
    )


def write_report(fit: "GLMResult", path: str | PathLike[str]) -> Path:
    title, model = title_of(fit, fit.formula), fit._model
    if model.status != Status.OK or is_wide(model.block) or not fit.scale > 0:
        problem = explain_status(model.fit, fit._names) or "Case statistics are not available for this fit."
        return write_page(path, title, [problem], fit.summary(), [])
    table = top_cases(fit, 5).table
    findings = case_findings(fit, table)
    for case, row in table[table["Status"] == "ok"].head(1).iterrows():
        distance, shift = format_number(row["Cook, exact"], 3), row["By (SEs)"]
        finding = (
            f"The most influential case is {label_text(case)}, with an exact Cook's distance of {distance}."
        )
        if np.isfinite(shift):
            finding += (
                f" Deleting it {'raises' if shift > 0 else 'lowers'} the coefficient of {row['Moves most']} by "
                f"{format_number(abs(shift), 2)} standard errors."
            )
        findings.insert(0, finding)
    return write_page(path, title, findings, fit.summary(), _figures(fit))


def _figures(fit: "GLMResult") -> list[tuple[str, Any]]:
    exact = not fit._spec.least_squares and len(fit._model.y) <= _EXACT_PLOT_UP_TO
    influence = fit._influence(exact, "auto", None, Work())
    leading = ranked(np.nan_to_num(influence.cooks_distance.to_numpy()), 12)
    figures = []

    def axes(caption: str, side: int = 1) -> Any:
        figure = new_figure(7.5, 4.2) if side == 1 else new_figure(9.5, 7.2)
        figures.append((caption, figure))
        return figure.subplots(side, side)

    fit.plot(ax=axes("Residuals, their distribution and spread, and leverage.", 2))
    influence.plot(ax=axes("Cook's distance: how far deleting each case moves the coefficients."))
    if exact:
        influence.plot(
            "exact", ax=axes("One-step against exact deletion. Off the line, the usual value misleads.")
        )
    graph = CaseInfluenceGraph(fit, leading, None, None, Work())
    graph.plot(ax=axes("The leading cases' influence as their weight falls from 1 to 0."))
    return figures
