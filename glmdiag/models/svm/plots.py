"""What an SVM's plots and report page show."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from glmdiag._checks import one_of
from glmdiag._work import Work
from glmdiag.errors import UnsupportedError
from glmdiag.models.svm.summary import examine, title_of
from glmdiag.report.labels import label_text
from glmdiag.report.page import new_figure, write_page
from glmdiag.results.graph import CaseInfluenceGraph
from glmdiag.results.labels import ranked

if TYPE_CHECKING:
    from glmdiag.models.svm.result import SVMResult


def classes_of(fit: "SVMResult") -> pd.Series:
    labels = pd.Categorical.from_codes((fit._model.y > 0).astype(int), list(fit.classes))
    return pd.Series(labels, fit._design.labels, name=fit._design.response.name)


def plane_of(fit: "SVMResult") -> tuple[pd.DataFrame, pd.Series]:
    """The two predictors and the classes."""
    if (count := len(fit._design.names) - 1) != 2:
        raise UnsupportedError(
            f"A boundary can be drawn over two predictors, and this SVM has {count}. Use the default kind of plot."
        )
    return fit.model_matrix.iloc[:, 1:], classes_of(fit)


def draw_fit(fit: "SVMResult", kind: str | None, label: int, ax: Any) -> Any:
    from glmdiag.report import plots

    fit._require_optimum("a plot")
    kind = ("boundary" if len(fit._design.names) == 3 else "margin") if kind is None else kind
    active, name = fit._model.active, "Margin difference"
    if one_of("kind", kind, ("boundary", "margin")) == "margin":
        columns = (each[active] for each in (fit.margin, fit.cooks_distance(), classes_of(fit)))
        return plots.margin_plot(*columns, ylabel=name, ax=ax, label=label)
    points, classes = (each[active] for each in plane_of(fit))
    sizes = fit.cooks_distance()[active]
    return plots.svm_boundary(
        points, classes, fit._model.decision, size=sizes, size_name=name, ax=ax, label=label
    )


def write_report(fit: "SVMResult", path: str | PathLike[str]) -> Path:
    fit._require_optimum("a report")
    leaning = examine(fit, 5)
    findings = [
        f"The classifier rests on {len(fit.support):,} support vectors among {fit.nobs:,.10g} cases. Its exact "
        f"leave-one-out error is {leaning.loo_error:.1%}.",
        *leaning.findings,
    ]
    figures = []

    def axes(caption: str) -> Any:
        figures.append((caption, new_figure(7.5, 4.4)))
        return figures[-1][1].subplots()

    if len(leaning.table):
        case, row = leaning.table.index[0], leaning.table.iloc[0]
        if "Status" not in row or row["Status"] == "ok":
            findings.insert(
                1,
                f"It leans most on case {label_text(case)}. Without that case, the case's own margin falls from "
                f"{row['Margin']:.2f} to {row['Margin without it']:.2f}, and {row['Labels changed']:,.0f} of the "
                "predicted labels change.",
            )
        leading = ranked(fit.cooks_distance().fillna(0).to_numpy(), 12)
        fit.plot(ax=axes("Each case's influence: the mean squared change of the scores when it is deleted."))
        graph = CaseInfluenceGraph(fit, leading, None, None, Work())
        graph.plot(ax=axes("The leading cases' influence as their weight falls from 1 to 0."))
        fit._path(int(leading[0])).plot(ax=axes("The leading case's own score along its exact path."))
    return write_page(path, title_of(fit), findings, fit.summary(), figures)
