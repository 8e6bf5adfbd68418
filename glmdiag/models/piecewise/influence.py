"""The influence statistics of `rq` and `svr`, from their exact paths."""

from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import Array, BoolArray
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import held_out_scores
from glmdiag.diagnostics.graphs import Graphs
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.diagnostics.targets import Target, total_derivatives
from glmdiag.results.distances import warn_of_failures
from glmdiag.results.hinge.influence import HingeInfluence
from glmdiag.results.labels import marked, side_by_side, status_series

_NUDGE = 1e-5


def _is_proved_unique(shifts: Any) -> Array:
    return 1 - 2 * shifts.unique.astype(np.int8)  # 0 is left for the deletions that move nothing


def held_out_table(model: Any, work: Work, measures: dict[str, str]) -> tuple[Array, dict[str, Array]]:
    """The status of each deletion, and its `loo_residual`, its `measures` and, without a penalty, `unique`."""
    readers = [choose_measure(model, name, None).of for name in measures]
    status, scores, *values = held_out_scores(model, work, readers + [_is_proved_unique] * (model.lam == 0))
    columns = {"loo_residual": model.residuals(scores), **dict(zip(measures.values(), values, strict=False))}
    if model.lam == 0:
        columns["unique"] = np.where(model.active, values[-1] < 0, model.is_unique)
    return status, columns


class RegressionInfluence(HingeInfluence):
    """The `Influence` of `rq` or `svr`. `cooks_distance` is the mean squared change of the fitted values.

    Without a penalty `function` is 0, since the fit is a step function of each weight; use `dfbeta`.

    Examples
    --------
    >>> table = gd.rq("foodexp ~ income", gd.datasets.load("engel")).influence().to_frame()
    >>> table["set"].value_counts().to_dict()
    {'below': 117, 'above': 116, 'on': 2}
    """

    def to_frame(self) -> pd.DataFrame:
        """Gather the exact statistics in one table.

        Returns
        -------
        DataFrame
            By case: `residual`, `dual`, `set`, `loo_residual`, `margin_difference`, `loss_difference`, the global
            and local influence of the margin difference, `jump` (whether the fit jumps on the path) and `status`.
            Without a penalty, `unique` says whether the fit without the case is proved to be the only optimum.
            The sets are below, on and above the fit; with a tube, below, lower edge, inside, upper edge and above.
            By group: `cooks_distance` and `status`.
        """
        if self._deleted.codes is not None:
            return self._brief_frame()
        model, labels, work = self._model, self._deleted.index, self._deleted.work
        model.require_optimum("case statistics")
        status, held_out = held_out_table(
            model, work, {"margin": "margin_difference", "loss": "loss_difference"}
        )
        warn_of_failures(status)
        graphs = Graphs(self._deleted.measure, np.arange(len(labels)), work)
        columns = {
            "residual": model.residuals(model.predictor.scores),
            "dual": model.shown_dual(model.dual),
            "set": pd.Categorical(model.sets, list(model.set_names)).rename_categories(model.set_names),
            **held_out,
            "global_influence": graphs.areas(),
            "local_influence": graphs.curvatures(),
            "jump": graphs.jumps[:, 1],
            "status": status_series(status, labels).array,
        }
        return marked(pd.DataFrame(columns, labels), exact=True)

    def _jumping(self, part: Any) -> BoolArray:
        model = self._model
        if model.lam or model.is_unique or self._deleted.codes is None:
            return super()._jumping(part)
        refits = (
            model.refit(cases, (1 - _NUDGE) * model.case_weights[cases]) for cases in self._deleted.groups
        )
        moves = [np.abs(refit.scores - model.scores)[model.active].max() for refit in refits]
        return ~(np.array(moves) <= _NUDGE * model.data.hinges.scale)

    def _coef_derivatives(self) -> Array:
        if self._model.lam:
            return super()._coef_derivatives()
        return np.where(self._jumping(*self._model.parts)[:, None], np.nan, np.zeros(len(self._model.coef)))

    def _target_derivatives(self, target: Target) -> Array:
        if self._model.lam:
            return super()._target_derivatives(target)
        return np.where(
            self._jumping(*self._model.parts), np.nan, self._per_unit(total_derivatives(self._model, target))
        )

    def _brief_frame(self) -> pd.DataFrame:
        places = [self._fit.result().resid, self._fit.result().dual] if self._deleted.codes is None else []
        return side_by_side([*places, self._deleted.quiet_series(), self.status])
