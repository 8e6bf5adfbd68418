"""Intervals for predictions: for the mean, for a new response, and by the jackknife+."""

from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import confidence_level, one_of
from glmdiag._typing import Array, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.jackknife_plus import JackknifePlus, fewest_cases
from glmdiag.diagnostics.marginal import InverseLink
from glmdiag.diagnostics.wald import critical_value
from glmdiag.errors import DataError, FitError, GlmdiagError, UnsupportedError, warn
from glmdiag.formula import Design, NewRows
from glmdiag.numerics.rows import dense
from glmdiag.protocol import Status, Wald, refuse, required
from glmdiag.results.analysis.checks import require_one_score, require_single_rows
from glmdiag.results.labels import spread
from glmdiag.results.record import Record

_NUMBERS = 1 << 20  # in one block of rows
_THROUGH_ZERO = {"inverse": np.inf, "1/mu^2": np.inf, "sqrt": 0.0}  # the mean where such a link's range ends


def predict_interval(
    fit: Record, newdata: Any, type: str, interval: Any, level: float, work: Work
) -> pd.DataFrame:
    kind = one_of("interval", interval, ("confidence", "prediction", "jackknife+"))
    what, level = f"interval={kind!r}", confidence_level("level", level)
    on_link = one_of("type", type, ("response", "link")) == "link"
    advice = "Absorbed effects have no standard errors; write them as factor(g)." * bool(
        getattr(fit.cases, "effects", ())
    )
    predictor = required(fit.model.predictor, what, "predictor", advice)
    advice = "Use contrast(gd.targets.prediction(newdata, pair=...)) for a log odds." * bool(fit.model.wald)
    require_one_score(fit, what, advice)
    if on_link and kind != "confidence":
        raise GlmdiagError(f"{what} is for a new response, so it has no link scale. Leave out type='link'.")
    if kind == "jackknife+" and newdata is None:
        raise GlmdiagError(f"{what} is for rows that were not fitted. Give newdata, or use leave_one_out().")
    rows = _fitted_rows(fit, what) if newdata is None else fit.new_rows(newdata)
    scores = predictor.scores if newdata is None else predictor.scores_of(rows.X, rows.offset)
    if kind == "jackknife+":
        columns = _jackknife_plus(fit, rows, scores, level, work)
    else:
        columns = _by_covariance(
            fit, rows, scores, level, what, on_link=on_link, new_response=kind == "prediction"
        )
    complete = np.flatnonzero(rows.complete)
    return pd.DataFrame(
        {name: spread(each, complete, len(rows.complete)) for name, each in columns.items()}, rows.labels
    )


def _fitted_rows(fit: Record, what: str) -> NewRows:
    required(fit.model.wald, what, "wald")
    fit.regression_for(f"{what} without newdata", in_memory=True)
    design = fit.cases
    assert isinstance(design, Design)
    return NewRows(
        design.X, design.offset, None, design.weights, design.labels, np.ones(len(design.rows), bool)
    )


def _by_covariance(
    fit: Record, rows: NewRows, scores: Array, level: float, what: str, *, on_link: bool, new_response: bool
) -> dict[str, Array]:
    wald = required(fit.model.wald, what, "wald")
    if new_response and not fit.regression_for(what).least_squares:
        refuse(
            what,
            "least_squares",
            "Use interval='jackknife+' for a new response, or 'confidence' for its mean.",
        )
    variances = np.where(np.isfinite(scores), _variances(wald, rows.X), np.nan)
    noise = _noise(fit, wald, rows) if new_response else 0.0
    errors, reach = np.sqrt(variances), critical_value(wald, level) * np.sqrt(variances + noise)
    if wald.caveat:
        warn(wald.caveat)
    if on_link or fit.regression is None:  # a quantile regression has no link
        return {"estimate": scores, "se": errors, "lower": scores - reach, "upper": scores + reach}
    link = required(fit.regression.link, what, "predictor")
    with np.errstate(all="ignore"):
        ends = [_mean_at_limit(link, scores, scores + side * reach) for side in (-1, 1)]
        errors = errors * np.abs(link.slope(scores))
        return {
            "estimate": link.mean(scores),
            "se": errors,
            "lower": np.minimum(*ends),
            "upper": np.maximum(*ends),
        }


def _variances(wald: Wald, X: Matrix) -> Array:
    """NaN for a row that needs a coefficient without a variance."""
    missing, covariance = np.isnan(wald.covariance.diagonal()), np.nan_to_num(wald.covariance)
    size, result = max(_NUMBERS // X.shape[1], 1), np.zeros(X.shape[0])
    for start in range(0, X.shape[0], size):
        block = dense(X[start : start + size])
        values = np.einsum("ij,ij->i", block @ covariance, block)
        result[start : start + size] = np.where(block[:, missing].any(axis=1) | (values < 0), np.nan, values)
    return result


def _mean_at_limit(link: InverseLink, scores: Array, limits: Array) -> Array:
    if link.name not in _THROUGH_ZERO:
        return link.mean(limits)
    return np.where(limits * scores <= 0, np.copysign(_THROUGH_ZERO[link.name], scores), link.mean(limits))


def _noise(fit: Record, wald: Wald, rows: NewRows) -> Array | float:
    """The variance of each new response."""
    dispersion = fit.regression_for("A prediction interval").goodness().dispersion or 0.0
    if wald.kind != "model":
        warn(
            f"A prediction interval assumes errors of equal variance, whatever the standard errors ({wald.kind}). "
            "interval='jackknife+' covers on average without that."
        )
    if getattr(fit.cases, "weights", None) is None:
        return dispersion
    if rows.weights is None or not (rows.weights >= 0).all():
        raise DataError(
            "The fit has weights, so a new response's variance depends on its own. Fit with weights= naming a column, "
            "and give that column, with no missing or negative value, in newdata."
        )
    with np.errstate(divide="ignore"):
        return dispersion / rows.weights


def _jackknife_plus(fit: Record, rows: NewRows, scores: Array, level: float, work: Work) -> dict[str, Array]:
    what, model = "interval='jackknife+'", fit.model
    predictor = required(model.predictor, what, "predictor")
    if predictor.signs is not None:
        raise UnsupportedError(
            f"{what} is for a numeric response, not two classes. A GLM has interval='confidence'."
        )
    if fit.regression is not None:
        fit.regression_for(what, in_memory=True)
    require_single_rows(fit, what)
    if model.status == Status.SEPARATED:
        raise FitError(
            f"{what} needs finite estimates, but the fit is separated. Remove or merge the terms concerned."
        )
    model.require_optimum("the jackknife+")
    if getattr(fit.cases, "cluster", None) is not None:
        warn(f"{what} deletes single rows, so it does not have its level for a row from a new cluster.")
    if np.ptp(model.total_weights[model.active]) > 0:
        warn(
            f"{what} treats all rows alike, whatever their weights or trials. It covers on average over rows drawn "
            "as the fitted ones were: too seldom for those of low precision, and too often for the others."
        )
    deletions = JackknifePlus.of(model.determined_part, fit.predictions, work)
    lower, upper = deletions.limits(predictor.features(rows.X), scores, level)
    if (count := len(deletions.residuals)) < (fewest := fewest_cases(level)):
        warn(
            f"At level={level:g} the jackknife+ needs {fewest:,} cases, and there are {count:,}, so its limits "
            "are infinite."
        )
    elif np.isinf(upper - lower).any():
        warn("Some limits are infinite, because too many deletions leave no prediction. Use a simpler model.")
    return {"estimate": fit.predictions(scores), "lower": lower, "upper": upper}
