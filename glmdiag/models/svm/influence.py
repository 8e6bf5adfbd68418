"""An SVM's influence statistics, from its exact paths."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._typing import Array, BoolArray
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import held_out_scores
from glmdiag.diagnostics.graphs import Graphs
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.diagnostics.targets import Linear, Target
from glmdiag.protocol import Status
from glmdiag.results.distances import warn_of_failures
from glmdiag.results.influence import Influence
from glmdiag.results.labels import marked, side_by_side, status_series
from glmdiag.results.record import Record

SETS = ["left", "elbow", "right"]
_NUDGE = 1e-6


def case_table(fit: Record, work: Work) -> pd.DataFrame:
    """Every case's place in the fit, and every exact measure of it."""
    fit.model.require_optimum("case statistics")
    model, labels = cast(Any, fit.model), fit.cases.labels
    measures = [choose_measure(model, name, None) for name in ("margin", "loss", "classification")]
    status, scores, *distances = held_out_scores(model, work, [measure.of for measure in measures])
    warn_of_failures(status)
    graphs = Graphs(measures[0], np.arange(len(labels)), work)
    columns = {
        "margin": model.y * model.scores,
        "dual": model.dual,
        "set": pd.Categorical.from_codes(model.sets + 1, SETS),
        "loo_margin": model.y * scores,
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


class SVMInfluence(Influence):
    """An SVM's `Influence`. `cooks_distance` is the margin difference; `function` and `dfbeta` need the linear kernel.

    Examples
    --------
    >>> table = gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf").influence().to_frame()
    >>> bool((table.loc[table["set"] == "right", "margin_difference"] == 0).all())
    True
    """

    @property
    def _model(self) -> Any:
        return self._fit.model

    def to_frame(self) -> pd.DataFrame:
        """Gather the exact statistics in one table.

        Returns
        -------
        DataFrame
            By case: `margin`, `dual`, `set` (left, elbow or right), `loo_margin`, the three deletion measures,
            the global and local influence of the margin difference, `jump` (whether the intercept jumps on the
            path) and `status`. By group: `cooks_distance` and `status`.
        """
        return (
            case_table(self._fit, self._deleted.work) if self._deleted.codes is None else self._brief_frame()
        )

    def _jumping(self) -> BoolArray:
        """The units at the least change of whose weight the intercept jumps, so that it has no derivative."""
        model, codes = self._model, self._deleted.codes
        if not model.intercept_is_open:
            return np.zeros(len(self._deleted.index), bool)
        if codes is not None:
            return (
                np.abs(self._by_nudging(lambda fit: fit.intercept)) * _NUDGE
                > np.ptp(model.intercept_interval) / 4
            )
        return Graphs(self._deleted.measure, np.arange(len(model.y)), self._deleted.work).jumps[:, 0]

    def _by_nudging(self, value: Callable[[Any], Any]) -> Array:
        """Each group's derivative as a difference, which is exact on the first linear piece of its path."""
        model = self._model
        refits = (
            model.refit(cases, (1 - _NUDGE) * model.case_weights[cases]) for cases in self._deleted.groups
        )
        return np.array([(value(model) - value(refit.require_certified())) / _NUDGE for refit in refits])

    def _confirmed(self, summed: Array, value: Callable[[Any], Any]) -> Array:
        """One-sided derivatives need not add at a degenerate fit, so a group's sum is checked against a refit."""
        if self._deleted.codes is None:
            return summed
        nudged = self._by_nudging(value)
        noise = 1e-12 / _NUDGE * np.abs(value(self._model))
        return np.where(np.abs(nudged - summed) <= 1e-4 * np.abs(summed) + noise, summed, nudged)

    def _coef_derivatives(self) -> Array:
        slopes = self._confirmed(super()._coef_derivatives(), lambda fit: fit.coef)
        slopes[self._jumping(), 0] = np.nan
        return slopes

    def _target_derivatives(self, target: Target) -> Array:
        slopes = self._confirmed(super()._target_derivatives(target), target.value)
        continuous = self._model.is_continuous(target.contrast if isinstance(target, Linear) else None)
        return slopes if continuous else np.where(self._jumping(), np.nan, slopes)

    def _dfbeta(self) -> Array:
        changes = super()._dfbeta()
        return np.where((self._deleted.status == Status.OK)[:, None], changes, np.nan)

    def _brief_frame(self) -> pd.DataFrame:
        places = [self._fit.result().margin, self._fit.result().dual] if self._deleted.codes is None else []
        return side_by_side([*places, self.cooks_distance, self.status])
