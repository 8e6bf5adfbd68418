"""An SVM's influence statistics, from its exact paths."""

from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import held_out_scores
from glmdiag.diagnostics.graphs import Graphs
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.numerics.classifier import pairs_behind
from glmdiag.protocol import Status
from glmdiag.results.distances import warn_of_failures
from glmdiag.results.hinge.influence import HingeInfluence
from glmdiag.results.labels import marked, side_by_side, status_series
from glmdiag.results.record import Record


def least_margins(model: Any, scores: Array) -> Array:
    """(n,) each case's ``y f``, or the least of those in its pairs."""
    if model.classes is None:
        return model.y * scores
    return pairs_behind(scores).margins(scores, model.classes).min(axis=1)


def total_duals(model: Any) -> Array:
    return model.dual if model.classes is None else model.dual.sum(axis=1)


def case_table(fit: Record, work: Work) -> pd.DataFrame:
    """Every case's place in the fit, and every exact measure of it."""
    fit.model.require_optimum("case statistics")
    model, labels = cast(Any, fit.model), fit.cases.labels
    measures = [choose_measure(model, name, None) for name in ("margin", "loss", "classification")]
    status, scores, *distances = held_out_scores(model, work, [measure.of for measure in measures])
    warn_of_failures(status)
    graphs = Graphs(measures[0], np.arange(len(labels)), work)
    columns = {
        "margin": (margins := least_margins(model, model.scores)),
        "dual": total_duals(model),
        "set": pd.Categorical.from_codes(_sets(model, margins) + 1, list(model.set_names.values())),
        "loo_margin": least_margins(model, scores),
        **dict(
            zip(
                ("margin_difference", "loss_difference", "classification_discrepancy"), distances, strict=True
            )
        ),
        "global_influence": graphs.areas(),
        "local_influence": graphs.curvatures(),
        "jump": graphs.jumps[:, 1],
        "status": status_series(status, labels).array,
    }
    return marked(pd.DataFrame(columns, labels), exact=True)


def _sets(model: Any, margins: Array) -> IntArray:
    if model.classes is None:
        return model.sets
    return np.sign(margins - 1).astype(int) * (np.abs(margins - 1) > model.threshold)


class SVMInfluence(HingeInfluence):
    """An SVM's `Influence`. `cooks_distance` is the margin difference; `function` and `dfbeta` need the linear kernel.

    Examples
    --------
    >>> table = gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf").influence().to_frame()
    >>> bool((table.loc[table["set"] == "right", "margin_difference"] == 0).all())
    True
    """

    def to_frame(self) -> pd.DataFrame:
        """Gather the exact statistics in one table.

        Returns
        -------
        DataFrame
            By case: `margin`, `dual`, `set` (left, elbow or right), `loo_margin`, the three deletion measures,
            the global and local influence of the margin difference, `jump` (whether the intercept jumps on the
            path) and `status`. With more than two classes, the margins and the set are those of the case's closest
            pair, and `dual` is the sum over its pairs. By group: `cooks_distance` and `status`.
        """
        return (
            case_table(self._fit, self._deleted.work) if self._deleted.codes is None else self._brief_frame()
        )

    def _dfbeta(self) -> Array:
        changes = super()._dfbeta()
        if self._model.classes is not None:  # the machines that are lost are NaN already
            return changes
        return np.where((self._deleted.status == Status.OK)[:, None], changes, np.nan)

    def _brief_frame(self) -> pd.DataFrame:
        duals = self._fit.by_case(total_duals(self._model), "dual")
        places = [self._fit.result().margin, duals] if self._deleted.codes is None else []
        return side_by_side([*places, self.cooks_distance, self.status])
