"""Another library's lasso, solved again and compared with ours."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from glmdiag._checks import listing, number
from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray
from glmdiag.adapters._optimum import NEGLIGIBLE
from glmdiag.errors import ConvergenceWarning, FitError, GlmdiagError, UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.models.lasso.core.model import LassoModel
from glmdiag.models.lasso.fitting import check_spec
from glmdiag.models.lasso.result import LassoResult, fit_lasso
from glmdiag.results.estimates import record_of

_LINKS = {"gaussian": "identity", "binomial": "logit", "poisson": "log"}
_NEAR = 2e-3  # of the spread of the scores: what coordinate descent leaves at its default tolerance


def adopt_lasso(
    design: Design, family: str, lam: float, l1_ratio: float, coef: Array, kind: str, advice: str
) -> LassoResult:
    """Our fit, once `coef` is seen to be at its optimum. `advice` says what to check if it is not."""
    if not isinstance(design.X, np.ndarray):
        require_memory(
            4.0 * np.prod(design.X.shape), "A lasso's X, made dense,", "Use fewer rows or columns."
        )
        design = replace(design, X=design.X.toarray())
    fit = fit_lasso(design, check_spec(family, lam, l1_ratio, False))
    model = cast(LassoModel, record_of(fit).model)
    model.require_optimum(f"a check of this {kind}")
    errors, relative = _distances(model, coef)
    if not (errors <= NEGLIGIBLE or relative <= _NEAR):
        how_far = f"{errors:.2g} standard errors" if np.isfinite(errors) else "far"
        raise FitError(f"The coefficients of this {kind} are {how_far} from the optimum. {advice}")
    differing = ((coef != 0) != model.selected) & ~model.fit.problem.free & ~model.fit.open
    if differing.any():
        warn(
            f"This {kind} stopped short of the optimum, which differs in whether it selects "
            f"{listing(np.array(design.names, object)[differing])}. The result describes the optimum.",
            ConvergenceWarning,
        )
    return fit


def _distances(model: LassoModel, coef: Array) -> tuple[float, float]:
    """As `errors` and `relative` in `Gap`."""
    fit, problem = model.fit, model.fit.problem
    curvature, scores, change = fit.solution.terms.curvature, problem.linear(fit.beta), coef - model.coef
    moved = fit.data.X @ change
    distance = curvature @ moved**2 + problem.l2 @ (change * problem.size) ** 2
    spread = curvature @ (scores - curvature @ scores / curvature.sum()) ** 2
    noise = 2 * fit.solution.terms.value.sum() if problem.is_quadratic else 1.0
    with np.errstate(all="ignore"):
        errors, relative = np.sqrt(distance / np.array([noise / model.nobs, spread]))
    # Where columns are dependent, the right scores can come with too large a penalty.
    ours, theirs = (fit.data.scale @ np.abs(each) for each in (model.coef, coef))
    excess = problem.lam * fit.data.l1_ratio * (theirs - ours) / problem.total
    if excess > 0.01 * problem.objective(fit.beta):
        return np.inf, np.inf
    return (errors, relative) if distance else (0.0, 0.0)


def is_regularized(result: Any) -> bool:
    """Whether it came from statsmodels' ``fit_regularized`` without a refit."""
    return type(getattr(result, "_results", result)).__name__.startswith(("Regularized", "L1"))


def from_regularized(
    result: Any, design: Design, order: IntArray, spec: GlmSpec, alpha: Any, l1_ratio: Any
) -> LassoResult:
    """statsmodels does not keep the penalty, so the caller repeats it."""
    model, kind = result.model, type(result.model).__name__
    if alpha is None:
        raise UnsupportedError(
            "The result of fit_regularized() does not hold its penalty. Repeat it, as in from_statsmodels(result, "
            "alpha=0.1, L1_wt=1). For a ridge penalty use gd.glm(..., lam=)."
        )
    if _LINKS.get(spec.family) != spec.link:
        raise UnsupportedError(
            f"A lasso is gaussian, logistic or Poisson with the log link, not {spec.family} with link={spec.link!r}."
        )
    if np.ndim(alpha) and np.shape(alpha) != order.shape:
        raise GlmdiagError(
            f"alpha has shape {np.shape(alpha)}; give one number, or one for each of {len(order)} columns."
        )
    alphas = np.array(
        [number("alpha", each, 0) for each in np.broadcast_to(alpha, order.shape)[order].tolist()]
    )
    free = bool(design.has_intercept and alphas[0] == 0 and design.X[0, 0] == 1)
    if not alphas[-1] or np.ptp(alphas[int(free) :]):
        raise UnsupportedError(
            "alpha must be positive and the same for every column; only a constant of 1 may have 0."
        )
    weights = np.ones(len(design.rows)) if design.weights is None else design.weights
    if kind == "GLM":
        design = replace(design, weights=weights * model.freq_weights)
    total = weights.sum() if kind == "WLS" else len(weights) if kind in ("OLS", "GLM") else 1.0
    advice = (
        "Check that alpha and L1_wt are those that it was fitted with. If they are, it has not converged, as happens "
        "when its coordinate descent fixes a coefficient at 0 too early: start it from other values, or use gd.lasso."
    )
    ratio, coef = number("L1_wt", l1_ratio, 0, 1), np.asarray(result.params, float)[order]
    return adopt_lasso(
        replace(design, has_intercept=free), spec.family, alphas[-1] * total, ratio, coef, kind, advice
    )
