"""An SVM's plots."""

from typing import Any, cast

import pandas as pd

from glmdiag._checks import one_of
from glmdiag.errors import UnsupportedError
from glmdiag.formula import Design
from glmdiag.results.record import Record


def classes_of(fit: Record) -> pd.Series:
    model: Any = fit.model
    labels = pd.Categorical.from_codes((model.y > 0).astype(int), list(fit.result().classes))
    return fit.by_case(labels, cast(Design, fit.cases).response.name)


def plane_of(fit: Record) -> tuple[pd.DataFrame, pd.Series]:
    """The two predictors and the classes."""
    points = fit.result().model_matrix.iloc[:, 1:]
    if (count := points.shape[1]) != 2:
        raise UnsupportedError(
            f"A boundary can be drawn over two predictors, and this SVM has {count}. Use the default kind of plot."
        )
    return points, classes_of(fit)


def draw_fit(fit: Record, kind: str | None, label: int, ax: Any) -> Any:
    from glmdiag.report import plots

    model: Any = fit.model
    model.require_optimum("a plot")
    kind = ("boundary" if model.X.shape[1] == 2 else "margin") if kind is None else kind
    active, name = model.active, "Margin difference"
    if one_of("kind", kind, ("boundary", "margin")) == "margin":
        columns = (
            each[active] for each in (fit.result().margin, fit.result().cooks_distance(), classes_of(fit))
        )
        return plots.margin_plot(*columns, ylabel=name, ax=ax, label=label)
    points, classes = (each[active] for each in plane_of(fit))
    sizes = fit.result().cooks_distance()[active]
    return plots.svm_boundary(points, classes, model.decision, size=sizes, size_name=name, ax=ax, label=label)
