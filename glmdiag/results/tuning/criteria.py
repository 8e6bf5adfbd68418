"""From held-out scores to a table of criteria, and from that to the best row."""

from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import Array
from glmdiag.errors import FitError
from glmdiag.numerics.classifier import classifier_of
from glmdiag.protocol import Model, required

TITLES = {"loss": "Leave-one-out loss", "error": "Leave-one-out error rate", "auc": "Leave-one-out AUC"}
MOST_DECADES = 10
_ROUNDING = 1e-12
_FLAT = 1e-4  # a relative change of the loss that is not worth another decade of penalties


def is_weighted(model: Model) -> bool:
    """Whether prior or class weights make some cases count for more than others. Frequencies do not."""
    weights = model.total_weights[model.active] / model.case_weights[model.active]
    return bool(len(weights) and np.ptp(weights) > _ROUNDING * weights.max())


def assess(model: Model, scores: Array, criterion: str) -> dict[str, Array]:
    """Means and their standard errors, for each set of held-out scores along the first axis."""
    loss, classifier, weights = (
        required(model.loss, "tune", "loss"),
        classifier_of(model),
        model.total_weights,
    )
    values = {"loss": loss.value(scores, loss.y)}
    if classifier is not None:
        values["error"] = (classifier.predicted(scores) != classifier.classes).astype(float)
    undefined = ~np.isfinite(values["loss"]) & (weights > 0)
    counted = (weights > 0) & ~(undefined & (undefined.sum(axis=1) == undefined.sum(axis=1).min())[:, None])
    columns = {}
    with np.errstate(all="ignore"):
        share = counted * weights / (counted @ weights)[:, None]
        for name, value in values.items():
            value = np.where(counted, np.where(undefined, np.nan, value), 0.0)
            columns[name] = np.sum(share * value, axis=1)
            columns[f"{name}_se"] = np.linalg.norm(share * (value - columns[name][:, None]), axis=1)
    if classifier is not None and criterion == "auc":
        areas = [
            (np.nan, np.nan) if (lost & used).any() else classifier.auc(each, weights * used)
            for each, lost, used in zip(scores, undefined, counted, strict=True)
        ]
        columns["auc"], columns["auc_se"] = np.array(areas).T
    return {**columns, "undefined": undefined.sum(axis=1)}


def best_row(table: pd.DataFrame, criterion: str, model: Model) -> int:
    """Ties go to the smaller loss, then to the larger penalty, then to the earlier row."""
    if (eligible := _eligible(table, criterion)).empty:
        raise FitError("At every lam tried, the leave-one-out fits do not exist. Include larger values.")
    for key in (criterion, "loss"):
        badness = eligible[key] * (-1 if key == "auc" else 1)
        eligible = eligible[badness <= badness.min() + rounding(badness.min(), model)]
    return int(eligible["lam"].idxmax())


def _eligible(table: pd.DataFrame, criterion: str) -> pd.DataFrame:
    """Means over different cases cannot be compared, so a penalty that leaves more of them undefined is out."""
    return table[table["undefined"] == table["undefined"].min()].dropna(subset=criterion)


def is_flat(losses: Array) -> bool:
    return bool(np.ptp(losses) <= _FLAT * losses.max())


def edge_remark(table: pd.DataFrame, best: int, criterion: str) -> str:
    """Empty if the best row has been compared with others on every side."""
    if "gamma" not in table:
        return _edge_of_penalties(table, best, criterion)
    gamma, tried = table["gamma"][best], table["gamma"].unique()
    own = table[table["gamma"] == gamma]
    remarks = [_edge_of_penalties(own.reset_index(drop=True), best - own.index[0], criterion)]
    if len(tried) > 1 and gamma in (tried[0], tried[-1]):
        end = "smallest" if gamma == tried[0] else "largest"
        remarks.append(f"The best gamma, {gamma:g}, is the {end} tried, at the edge of the grid.")
    return " ".join(filter(None, remarks))


def _edge_of_penalties(table: pd.DataFrame, best: int, criterion: str) -> str:
    compared, lam = _eligible(table, criterion).index, table["lam"][best]
    named = f"{lam:g}" + (f" (C = {table['C'][best]:g})" if "C" in table else "")
    if len(table) == 1 or compared[0] < best < compared[-1] or (lam == 0 and len(compared) > 1):
        return ""
    if is_flat(table["loss"].to_numpy()) and table["lam"].max() > 10**MOST_DECADES * table["lam"].min() > 0:
        return "The loss is the same at every lam tried, so the data do not choose one."
    if best == len(table) - 1:
        return (
            f"The best lam, {named}, is the largest tried, at the edge of the grid. A larger one may be better, or the "
            "predictors may be of no use."
        )
    if best == 0:
        return (
            f"The best lam, {named}, is the smallest tried, at the edge of the grid. A smaller one, or no penalty, may "
            "be better."
        )
    return (
        f"The best lam, {named}, is at the edge of those that can be compared: beyond it, more deletions leave no "
        "prediction. See the column 'undefined'."
    )


def rounding(means: Any, model: Model) -> Any:
    """The rounding error of mean losses. A hinge is a difference of numbers near 1, however small it is."""
    return _ROUNDING * (abs(means) + (model.loss is not None and model.loss.piecewise_linear))
