"""Choosing the penalty by exact leave-one-out."""

from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import number, one_of
from glmdiag._keys import State
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import held_out_scores
from glmdiag.errors import FitError, GlmdiagError, UnsupportedError, warn
from glmdiag.protocol import CaseLoss, Model, Predictor, Status, required
from glmdiag.report.document import Facts, Note, Summary, Table
from glmdiag.results.display import Shown
from glmdiag.results.estimates import record_of
from glmdiag.results.fit import Fit
from glmdiag.results.labels import marked
from glmdiag.results.storage import Stored

_TITLES = {"loss": "Leave-one-out loss", "error": "Leave-one-out error rate"}
_ROUNDING = 1e-12


def is_weighted(model: Model) -> bool:
    """Whether prior or class weights make some cases count for more than others. Frequencies do not."""
    weights = model.total_weights[model.active] / model.case_weights[model.active]
    return bool(len(weights) and np.ptp(weights) > _ROUNDING * weights.max())


class Tuning(Shown, Stored):
    """The leave-one-out performance of each penalty, as `gd.tune` returns it.

    Attributes
    ----------
    fit : result
        The fit at the best `lam`.
    criterion : str
        "loss" or "error".

    Examples
    --------
    >>> tuned = gd.tune(gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")), lam=[1, 10, 100, 1000])
    >>> tuned.table["loss"].round(2).tolist()
    [6.93, 6.81, 7.24, 15.65]
    """

    def __init__(self, fit: Any, columns: dict[str, Array], criterion: str) -> None:
        self.fit, self._columns, self.criterion = fit, columns, criterion

    @property
    def lam(self) -> float:
        """The best penalty."""
        return self.fit.lam

    @property
    def table(self) -> pd.DataFrame:
        """By `lam`: the weighted mean `loss` and, for a classifier, `error`, with standard errors.

        `undefined` counts the cases whose deletion leaves no fit.
        """
        return marked(
            pd.DataFrame(self._columns, copy=True).astype({"undefined": int}).set_index("lam"), exact=True
        )

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the criterion against `lam`, with one standard error either side.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from glmdiag.report.plots import tuning_curve

        values, errors = self.table[self.criterion], self.table[f"{self.criterion}_se"]
        return tuning_curve(values, best=self.lam, ylabel=self._title, se=errors, ax=ax)

    @property
    def _title(self) -> str:
        return _TITLES[self.criterion] + ", weighted" * is_weighted(record_of(self.fit).model)

    def _shown(self) -> Summary:
        table, model = self.table, record_of(self.fit).model
        for name in table.columns.intersection(list(_TITLES)):
            pair, noise = [name, f"{name}_se"], _rounding(table[name], model)
            table[pair] = table[pair].mask(table[pair].le(noise, axis=0), 0.0)
        digits = next(d for d in range(4, 18) if len({f"{lam:.{d}g}" for lam in table.index}) == len(table))
        table = table.rename(index=lambda lam: f"{lam:.{digits}g}")
        facts = Facts([("Best lam", f"{self.lam:.{max(digits, 6)}g}"), ("Chosen by", self._title.lower())])
        note = Note(
            f"Each value is a {'weighted ' * is_weighted(model)}mean over the cases left out in turn. Its standard "
            "error treats them as independent, which they are not, so it is only a guide."
        )
        return Summary(
            "Penalty chosen by exact leave-one-out",
            [facts, Table(table, formats={"undefined": "count"}), note],
        )

    def _state(self) -> State:
        return {"fit": self.fit, "columns": self._columns, "criterion": self.criterion}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(state["fit"], state["columns"], state["criterion"])


def tune(
    fit: Any,
    lam: Any,
    *,
    criterion: str | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Choose `lam` by exact leave-one-out: ``mean_i loss(y_i, f_(-i)(x_i))``, weighted as the fit is.

    In R this is ``cv.glmnet`` or ``e1071::tune`` with n folds, and takes n refits for each value.

    Parameters
    ----------
    fit : result
        A GLM or an SVM. Its model matrix, scaling, kernel and theta are kept.
    lam : sequence of float
        The penalties to try.
    criterion : {"loss", "error"}, optional
        The model's own loss, which is a GLM's default; or the share misclassified, which is an SVM's. Ties go
        to the smaller loss, then to the larger penalty.
    n_jobs, progress : optional
        How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

    Returns
    -------
    Tuning
        `lam`, the `fit` there, a `table` and `plot()`.

    Examples
    --------
    >>> gd.tune(gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")), lam=[1, 10, 100, 1000]).lam
    10.0
    """
    if not isinstance(fit, Fit):
        raise UnsupportedError(f"tune needs a model that was fitted in memory, not a {type(fit).__name__}.")
    model, with_lam = record_of(fit).model, required(record_of(fit).with_lam, "tune", "penalty")
    loss, predictor = required(model.loss, "tune", "loss"), required(model.predictor, "tune", "predictor")
    grid = sorted({number("lam", each, 0) for each in np.ravel(np.array(lam, dtype=object)).tolist()})
    if not grid:
        raise GlmdiagError("lam is empty. Give the penalties to try, such as np.logspace(-2, 2, 9).")
    default = "error" if loss.piecewise_linear and predictor.signs is not None else "loss"
    criterion = one_of("criterion", default if criterion is None else criterion, _TITLES)
    if criterion == "error":
        required(predictor.signs, "criterion='error'", "classes", "Use criterion='loss'.")

    work = Work(n_jobs, progress)
    scores = []
    with work.bar("Tuning", len(grid)) as bar:
        for each in grid:
            scores.append(_held_out(record_of(with_lam(each)).model, Work(n_jobs, False)))
            bar.advance()
    table = pd.DataFrame(_assess(loss, predictor, model.total_weights, np.array(scores))).assign(lam=grid)
    # Means over different cases cannot be compared, so a penalty that leaves more of them undefined is out.
    eligible = table[table["undefined"] == table["undefined"].min()].dropna(subset=criterion)
    if eligible.empty:
        raise FitError("At every lam tried, the leave-one-out fits do not exist. Include larger values.")
    for key in (criterion, "loss"):
        least = eligible[key].min()
        eligible = eligible[eligible[key] <= least + _rounding(least, model)]
    best = eligible.iloc[-1]
    if best["undefined"]:
        warn(
            f"{best['undefined']:,.0f} of the cases leave no fit when deleted, at any lam; the means leave them out."
        )
    return Tuning(
        with_lam(float(best["lam"])), {name: column.to_numpy() for name, column in table.items()}, criterion
    )


def _rounding(means: Any, model: Model) -> Any:
    """The rounding error of mean losses. A hinge is a difference of numbers near 1, however small it is."""
    return _ROUNDING * (abs(means) + (model.loss is not None and model.loss.piecewise_linear))


def _held_out(model: Model, work: Work) -> Array:
    return (
        held_out_scores(model, work)[1] if model.status == Status.OK else np.full(len(model.active), np.nan)
    )


def _assess(loss: CaseLoss, predictor: Predictor, weights: Array, scores: Array) -> dict[str, Array]:
    """Means and their standard errors, for each row of held-out scores."""
    values = {"loss": loss.value(scores, loss.y)}
    if predictor.signs is not None:
        values["error"] = ((scores > predictor.threshold) != (predictor.signs > 0)).astype(float)
    undefined = ~np.isfinite(values["loss"]) & (weights > 0)
    counted = (weights > 0) & ~(undefined & (undefined.sum(axis=1) == undefined.sum(axis=1).min())[:, None])
    columns = {}
    with np.errstate(all="ignore"):
        share = counted * weights / (counted @ weights)[:, None]
        for name, value in values.items():
            value = np.where(counted, np.where(undefined, np.nan, value), 0.0)
            columns[name] = np.sum(share * value, axis=1)
            columns[f"{name}_se"] = np.linalg.norm(share * (value - columns[name][:, None]), axis=1)
    return {**columns, "undefined": undefined.sum(axis=1)}
