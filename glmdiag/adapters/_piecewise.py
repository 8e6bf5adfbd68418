"""Another library's quantile or support vector regression, solved again and compared with ours."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmdiag._memory import require_memory
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.adapters._differences import warn_of_other_errors
from glmdiag.errors import ConvergenceWarning, FitError, UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.models.piecewise.fitting import quantile_spec, svr_spec
from glmdiag.models.piecewise.result import QuantileResult, SVRResult, fit_regression
from glmdiag.results.estimates import record_of

_EXCESS_LOSS = 0.05  # of one case's mean loss; coefficients a standard error off cost about 0.8 of it
_NEAR, _SAME = 0.03, 1e-3  # of the response's spread


def adopt_quantile(design: Design, tau: float, coef: Array, kind: str, advice: str) -> QuantileResult:
    """Our fit, once `coef` is seen to have the least loss. Optima need not be unique, so losses are compared."""
    if not design.has_intercept or design.X[0, 0] != 1:
        raise UnsupportedError(
            f"This {kind} has no intercept, which gd.rq always has. Fit it with a column of ones."
        )
    fit = fit_regression(design, quantile_spec(tau, "linear", 0.0, None, 3, 0.0, False), Work())
    model: Any = record_of(fit).model
    theirs, weights, spread = design.X @ coef, model.total_weights, model.data.hinges.scale
    ours = model.loss.value(model.scores, model.y)
    excess = weights @ (model.loss.value(theirs, model.y) - ours)
    distance = np.abs(theirs - model.scores)[model.active].max()
    if not (
        distance <= 1e-6 * spread or excess <= _EXCESS_LOSS * (weights * np.minimum(ours, 10 * spread)).mean()
    ):
        raise FitError(
            f"This {kind} is not at the optimum for these data: its loss is {excess:.2g} above the least, "
            f"{fit.objective:.6g}. {advice}"
        )
    if distance > _SAME * spread and model.is_unique:
        warn(
            f"This {kind} stopped on a flat slope: its fitted values differ from the optimum's by up to "
            f"{distance:.2g}. The result describes the optimum.",
            ConvergenceWarning,
        )
    return fit


def from_quantile_regressor(estimator: Any, design: Design, advice: str) -> QuantileResult:
    if estimator.alpha:
        raise UnsupportedError(
            f"This QuantileRegressor has an L1 penalty, alpha={estimator.alpha:g}, which gd.rq has not. Fit it with "
            "alpha=0, or use gd.rq(..., lam=) for a ridge."
        )
    if not isinstance(design.X, np.ndarray):
        require_memory(
            6.0 * np.prod(design.X.shape), "A quantile regression's X, made dense,", "Use fewer columns."
        )
        design = replace(design, X=design.X.toarray())
    coef = np.r_[estimator.intercept_, estimator.coef_]
    return adopt_quantile(design, estimator.quantile, coef, "QuantileRegressor", advice)


def from_quantreg(result: Any, design: Design, order: Array) -> QuantileResult:
    advice = "Its iterations are approximate: raise max_iter, lower p_tol or scale the data. Or use gd.rq."
    fit = adopt_quantile(design, result.q, np.asarray(result.params, float)[order], "QuantReg", advice)
    reason = "statsmodels estimates the density with a kernel; these are quantreg's 'nid' errors."
    warn_of_other_errors(
        "statsmodels", fit.bse.to_numpy(), np.asarray(result.bse, float)[order], lambda: {reason: True}
    )
    return fit


def from_svr(estimator: Any, design: Design, gamma: float | None, theirs: Array, advice: str) -> SVRResult:
    """The intercept need not be unique, so fitted values are compared up to an optimal shift."""
    kernel = estimator.kernel, None, estimator.C, gamma, estimator.degree, estimator.coef0, False
    fit = fit_regression(design, svr_spec(estimator.epsilon, *kernel), Work())
    model: Any = record_of(fit).model
    difference, allowed = (theirs - model.scores)[model.active], _NEAR * model.data.hinges.scale
    shift = np.clip(np.median(difference), *np.subtract(model.intercept_interval, model.intercept))
    if not np.abs(difference - shift).max() <= allowed:
        raise FitError(
            "The fitted values of this SVR differ from the optimum's for these data, by up to "
            f"{np.abs(difference).max():.2g}. {advice}"
        )
    if abs(shift) > allowed:
        warn(
            "This SVR's intercept is not unique. glmdiag takes the midpoint of the optimal ones, so its fitted values "
            f"differ from scikit-learn's by {-shift:.2g}."
        )
    return fit
