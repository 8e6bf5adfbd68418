"""Choosing the penalty by exact leave-one-out."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import number, one_of
from glmdiag._keys import State
from glmdiag._typing import Array
from glmdiag._work import Progress, Work
from glmdiag.diagnostics.deletion import held_out_scores
from glmdiag.errors import FitError, GlmdiagError, UnsupportedError, quietly, warn
from glmdiag.protocol import CaseLoss, Model, Predictor, Status, required
from glmdiag.report.document import Facts, Note, Paragraph, Summary, Table
from glmdiag.results.display import Shown
from glmdiag.results.estimates import record_of
from glmdiag.results.fit import Fit
from glmdiag.results.labels import marked
from glmdiag.results.record import Record
from glmdiag.results.storage import Stored

_TITLES = {"loss": "Leave-one-out loss", "error": "Leave-one-out error rate"}
_ROUNDING = 1e-12
_FLAT = 1e-4  # a relative change of the loss that is not worth another decade of penalties
_CLOSE = 1.001  # times the best loss: at an edge, the curve may yet fall below that
_MOST_DECADES = 10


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

        `undefined` counts the cases whose deletion leaves no fit, and `complexity` is the fit's own.
        """
        return marked(
            pd.DataFrame(self._columns, copy=True).astype({"undefined": int}).set_index("lam"), exact=True
        )

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the criterion against `lam`, with one standard error either side and the complexity along the top.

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
        return tuning_curve(
            values,
            best=self.lam,
            ylabel=self._title,
            se=errors,
            complexity=self.table.get("complexity"),
            ax=ax,
        )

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
            "error treats them as independent, which they are not, so it is only a guide. The loss is the one that the "
            "model minimises: for least squares, half the squared error."
        )
        edge = _edge_remark(self.table.reset_index(), self.table.index.get_loc(self.lam), self.criterion)
        return Summary(
            "Penalty chosen by exact leave-one-out",
            [facts, Table(table, formats={"undefined": "count"}), *[Paragraph(edge)] * bool(edge), note],
        )

    def _state(self) -> State:
        return {"fit": self.fit, "columns": self._columns, "criterion": self.criterion}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(state["fit"], state["columns"], state["criterion"])


def tune(
    fit: Any,
    lam: Any = None,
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
        Any fit that takes a `lam`. Its model matrix, scaling, kernel and theta are kept.
    lam : sequence of float, optional
        The penalties to try. By default, for a lasso, six to a decade over the two decades below the least that selects
        nothing; otherwise three to a decade over the four around the fit's own, or around 1. That grid is extended
        while the loss at an edge is the best, or nearly so, and still changing.
    criterion : {"loss", "error"}, optional
        The model's own loss, which is a GLM's default; or the share misclassified, which is an SVM's. Ties go
        to the smaller loss, then to the larger penalty.
    n_jobs, progress : optional
        How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

    Returns
    -------
    Tuning
        `lam`, the `fit` there, a `table` and `plot()`.

    Warns
    -----
    GlmdiagWarning
        If the best of several penalties is at an edge of the grid, other than 0.

    Examples
    --------
    >>> gd.tune(gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")), lam=[1, 10, 100, 1000]).lam
    10.0
    >>> tuned = gd.tune(gd.lasso("progression ~ .", gd.datasets.load("diabetes"), lam=1))
    >>> round(tuned.lam), tuned.fit.complexity()
    (29, 10.0)
    """
    if not isinstance(fit, Fit):
        raise UnsupportedError(f"tune needs a model that was fitted in memory, not a {type(fit).__name__}.")
    curve = _Curve(record_of(fit), criterion, n_jobs)
    given = None if lam is None else _checked_grid(lam)
    with Work(n_jobs, progress).bar("Tuning", len(given) if given else None) as bar:
        if given:
            curve.add(given, bar)
        else:
            _explore(curve, bar)
    table, best = curve.table(), curve.best()
    if undefined := table["undefined"][best]:
        warn(
            f"{undefined:,.0f} of the cases leave no fit when deleted, at any lam; the means leave them out."
        )
    if remark := _edge_remark(table, best, curve.criterion):
        warn(remark)
    columns = {name: column.to_numpy() for name, column in table.items()}
    return Tuning(curve.with_lam(float(table["lam"][best])), columns, curve.criterion)


def _checked_grid(lam: Any) -> list[float]:
    grid = sorted({number("lam", each, 0) for each in np.ravel(np.array(lam, dtype=object)).tolist()})
    if not grid:
        raise GlmdiagError(
            "lam is empty. Give the penalties to try, such as np.logspace(-2, 2, 9), or leave it out."
        )
    return grid


class _Curve:
    """The held-out scores and the complexity at the penalties tried so far."""

    def __init__(self, fit: Record, criterion: str | None, n_jobs: int | None) -> None:
        self.fit, self.with_lam, self._work = (
            fit,
            required(fit.with_lam, "tune", "penalty"),
            Work(n_jobs, False),
        )
        self._loss = required(fit.model.loss, "tune", "loss")
        self._predictor = required(fit.model.predictor, "tune", "predictor")
        default = "error" if self._loss.piecewise_linear and self._predictor.signs is not None else "loss"
        self.criterion = one_of("criterion", default if criterion is None else criterion, _TITLES)
        if self.criterion == "error":
            required(self._predictor.signs, "criterion='error'", "classes", "Use criterion='loss'.")
        self._points: dict[float, tuple[Array, float]] = {}

    def add(self, grid: Iterable[float], bar: Progress) -> None:
        for lam in grid:
            model, complexity = record_of(self.with_lam(lam)).model, np.nan
            scores = np.full(len(model.active), np.nan)
            if model.status == Status.OK:
                scores = held_out_scores(model, self._work)[1]
                with suppress(UnsupportedError):
                    complexity = model.complexity()
            self._points[lam] = scores, complexity
            bar.advance()

    def table(self) -> pd.DataFrame:
        grid = sorted(self._points)
        scores, complexity = zip(*map(self._points.__getitem__, grid), strict=True)
        means = _assess(self._loss, self._predictor, self.fit.model.total_weights, np.array(scores))
        return pd.DataFrame(means).assign(complexity=complexity, lam=grid)

    def best(self) -> int:
        """Its row in the table."""
        if (eligible := _eligible(self.table(), self.criterion)).empty:
            raise FitError("At every lam tried, the leave-one-out fits do not exist. Include larger values.")
        for key in (self.criterion, "loss"):
            least = eligible[key].min()
            eligible = eligible[eligible[key] <= least + _rounding(least, self.fit.model)]
        return int(eligible.index[-1])


def _eligible(table: pd.DataFrame, criterion: str) -> pd.DataFrame:
    """Means over different cases cannot be compared, so a penalty that leaves more of them undefined is out."""
    return table[table["undefined"] == table["undefined"].min()].dropna(subset=criterion)


def _explore(curve: _Curve, bar: Progress) -> None:
    """Try a geometric grid, and extend it by a decade at a time."""
    largest = curve.fit.model.largest_lam
    anchor, steps = (largest, 6) if largest else (curve.fit.result().lam or 1.0, 3)
    ends = {-1: -2, 1: 0 if largest else 2}  # in decades from the anchor, by direction

    def add(first: int, last: int) -> None:
        for step in range(first, last + 1):
            with suppress(FitError), quietly():  # the caller did not choose this penalty
                curve.add([anchor * 10 ** (step / steps)], bar)

    add(ends[-1] * steps, ends[1] * steps)
    for _ in range(_MOST_DECADES):
        losses, best = curve.table()["loss"].to_numpy(), curve.best()
        ways = [
            way
            for way, edge, decade in (
                (-1, 0, losses[: steps + 1]),
                (1, len(losses) - 1, losses[-steps - 1 :]),
            )
            if (_is_flat(losses) and not largest)
            or ((best == edge or losses[edge] <= _CLOSE * losses[best]) and not _is_flat(decade))
        ]
        for way in ways:
            add(*sorted([ends[way] * steps + way, (ends[way] + way) * steps]))
            ends[way] += way
        if not ways:
            break


def _is_flat(losses: Array) -> bool:
    return bool(np.ptp(losses) <= _FLAT * losses.max())


def _edge_remark(table: pd.DataFrame, best: int, criterion: str) -> str:
    """Empty if the best penalty has been compared with one on either side."""
    compared, lam = _eligible(table, criterion).index, table["lam"][best]
    if len(table) == 1 or compared[0] < best < compared[-1] or (lam == 0 and len(compared) > 1):
        return ""
    if _is_flat(table["loss"].to_numpy()) and table["lam"].max() > 10**_MOST_DECADES * table["lam"].min() > 0:
        return "The loss is the same at every lam tried, so the data do not choose one."
    if best == len(table) - 1:
        return (
            f"The best lam, {lam:g}, is the largest tried, at the edge of the grid. A larger one may be better, or the "
            "predictors may be of no use."
        )
    if best == 0:
        return (
            f"The best lam, {lam:g}, is the smallest tried, at the edge of the grid. A smaller one, or no penalty, may "
            "be better."
        )
    return (
        f"The best lam, {lam:g}, is at the edge of those that can be compared: beyond it, more deletions leave no "
        "prediction. See the column 'undefined'."
    )


def _rounding(means: Any, model: Model) -> Any:
    """The rounding error of mean losses. A hinge is a difference of numbers near 1, however small it is."""
    return _ROUNDING * (abs(means) + (model.loss is not None and model.loss.piecewise_linear))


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
