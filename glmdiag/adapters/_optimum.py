"""Whether another library's fit is at our optimum."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import Array
from glmdiag.errors import FitError, warn
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.result import GLMResult
from glmdiag.models.multinom.core.problem import Objective
from glmdiag.models.panel.core.model import PanelModel
from glmdiag.numerics.coordinates import Coordinates
from glmdiag.protocol import Status
from glmdiag.results.estimates import record_of

NEGLIGIBLE = 0.02  # standard errors; iterative solvers at their default tolerances usually end within this


class Gap(NamedTuple):
    """How far other coefficients are from a fit's. Aliased columns do not matter to any of these."""

    errors: float  # the most that any combination of the coefficients differs, in its standard errors
    relative: float  # the same distance, over the spread of the linear predictor
    gradient: float  # the largest entry of the mean gradient there, with large columns scaled to size 1


def model_of(fit: GLMResult) -> GlmModel:
    return cast(GlmModel, record_of(fit).model)


def gap_to(fit: GLMResult, coef: Array) -> Gap:
    """Measure `coef` against the fit. It is infinitely far if it misplaces a row that the fit separates."""
    model = model_of(fit)
    _require_optimum(model.status)
    data, ridge = model.cases.data, model.inference.problem.ridge
    theirs, ours = data.scores(coef), model.predictor.scores
    finite = model.active & np.isfinite(ours)
    separated = model.active & ~finite
    if not np.isfinite(coef).all() or (np.sign(theirs[separated]) != np.sign(ours[separated])).any():
        return Gap(np.inf, np.inf, np.inf)
    with np.errstate(all="ignore"):
        slopes = data.weighted(model.loss.slope(theirs, data.y))
        total = data.weight.sum()
        sizes = np.maximum(1, np.sqrt(data.weight @ (data.X * data.X) / total))
        gradient = np.abs((slopes @ data.X + ridge * coef) / sizes).max() / total
        if not finite.any():
            return Gap(0.0, 0.0, gradient)
        theirs, ours = theirs[finite], ours[finite]
        information = data.weight[finite] * model.inference.loss.information(ours)
        distance = information @ (theirs - ours) ** 2 + ridge @ (coef - model.coef) ** 2
        spread = information @ (ours - information @ ours / information.sum()) ** 2
        noise = _noise(model, information @ ours**2)
        errors, relative = np.sqrt(distance / np.array([noise, spread])) if distance else (0.0, 0.0)
    return Gap(errors, relative, gradient)


def multinom_gap_to(model: Any, coef: Array) -> Gap:
    """As `gap_to`, with the distance taken from the rise of the objective."""
    _require_optimum(model.status)
    problem, data = model.problem, model.problem.data
    plain = replace(problem, coordinates=Coordinates(data.width, np.arange(data.width)), Z=data.X)
    theirs = Objective(plain, None, None).evaluate(coef, None)
    rise = theirs.value - model.deviance / 2 - model.beta @ problem.penalty @ model.beta / 2
    total = data.weight.sum()
    sizes = np.maximum(1, np.sqrt(data.weight @ (data.X * data.X) / total))
    gradient = np.abs(plain.by_class(theirs.gradient) / sizes).max() / total
    return Gap(np.sqrt(2 * np.maximum(rise, 0.0) * data.nobs / total), np.nan, gradient)


def panel_gap_to(model: PanelModel, coef: Array) -> Gap:
    """As `gap_to`, with the effects at their best for `coef`. Separated rows do not count."""
    _require_optimum(model.status)
    fit, weights = model.fit, model.fit.regression.weights
    if not np.isfinite(coef).all():
        return Gap(np.inf, np.inf, np.inf)
    scores = fit.data.X @ np.column_stack([coef - model.coef, model.coef])
    distance, spread = weights @ fit.regression.projection.residuals(scores) ** 2
    noise = max(fit.sum_of_squares, 1e-10 * spread) / fit.nobs
    with np.errstate(divide="ignore"):
        errors, relative = np.sqrt(distance / np.array([noise, spread])) if distance else (0.0, 0.0)
    return Gap(errors, relative, np.nan)


def _require_optimum(status: Status) -> None:
    if status == Status.NOT_CONVERGED:
        raise FitError(
            "This model has no optimum that glmdiag can find, so the given fit cannot be confirmed. "
            "Try the family's default link, or a simpler model."
        )


def _noise(model: GlmModel, signal: float) -> float:
    """A dispersion that follows the scale of the weights, and stays above rounding in a perfect fit."""
    totals = model.inference.totals
    floor = (
        min(totals.weight, totals.nobs) if model.inference.loss.family.fixed_dispersion else 1e-10 * signal
    )
    return max(totals.pearson, floor) / totals.nobs


def describe(gap: Gap) -> str:
    """The start of a sentence about coefficients that are not at the optimum."""
    if not np.isfinite(gap.errors):
        return "are far from the optimum"
    return f"are {gap.errors:.2g} standard errors from the optimum"


def warn_of_aliases(fit: GLMResult, library: str) -> None:
    if len(aliased := fit.params.index.delete(model_of(fit).inference.problem.columns)):
        warn(
            f"The columns are linearly dependent. {library} shares their effect among them; glmdiag, like R, "
            f"gives NaN for {listing(aliased)}. So some coefficients differ from yours, "
            "though the fitted values are the same."
        )
