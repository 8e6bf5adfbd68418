"""An SVM's plots."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._typing import Array
from glmdiag.errors import UnsupportedError
from glmdiag.results.classification import classes_of
from glmdiag.results.record import Record


def plane_of(fit: Record) -> tuple[pd.DataFrame, pd.Series]:
    """The two predictors and the classes."""
    points = fit.result().model_matrix.iloc[:, 1:]
    if (count := points.shape[1]) != 2:
        raise UnsupportedError(
            f"A boundary can be drawn over two predictors, and this SVM has {count}. Use the default kind of plot."
        )
    return points, classes_of(fit)


def for_drawing(fit: Record, decision: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """With more than two classes, a function whose columns are positive where each class is predicted."""
    classifier, _ = fit.classifier_for("A boundary")

    def regions(points: Array) -> Array:
        scores, pairs = decision(points), classifier.pairs
        leads = np.abs(
            (scores[:, pairs.own] * pairs.signs).min(axis=2)
        )  # 0 at a border, which keeps it smooth
        return np.where(classifier.predicted(scores)[:, None] == np.arange(pairs.count), leads, -leads)

    return decision if classifier.binary else regions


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
    decision = for_drawing(fit, model.decision)
    return plots.svm_boundary(points, classes, decision, size=sizes, size_name=name, ax=ax, label=label)
