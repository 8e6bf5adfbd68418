"""A fitted statsmodels model, as a glmdiag result."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array, IntArray
from glmdiag.adapters._differences import SAME_ERRORS, Reasons, warn_of_other_errors, warn_of_other_tests
from glmdiag.adapters._lasso import from_regularized, is_regularized
from glmdiag.adapters._live_data import placement
from glmdiag.adapters._new_rows import MappedEncoding, Source, formula_encoding
from glmdiag.adapters._optimum import NEGLIGIBLE, describe, gap_to, model_of, warn_of_aliases
from glmdiag.adapters._piecewise import from_quantreg
from glmdiag.errors import DataError, FitError, UnsupportedError
from glmdiag.formula import Design, Environment, design_from_matrix
from glmdiag.formula.matrices import MatrixEncoding
from glmdiag.models.glm.result import GLMResult, fit_glm
from glmdiag.models.glm.spec import GlmSpec, check_spec
from glmdiag.models.lasso.result import LassoResult
from glmdiag.models.piecewise.result import QuantileResult

_MODELS = {
    "OLS": ("gaussian", "identity"),
    "WLS": ("gaussian", "identity"),
    "GLM": (None, None),
    "Logit": ("binomial", "logit"),
    "Probit": ("binomial", "probit"),
    "Poisson": ("poisson", "log"),
    "QuantReg": (None, None),
}
_ADVICE = {
    "GLS": "Its cases are correlated, so they have no separate losses. For unequal variances use WLS.",
    "NegativeBinomial": "Use gd.glm(formula, data, 'negative_binomial'), which estimates theta.",
    "GEE": "For the independence model, fit a GLM with cov_type='cluster'.",
}


def from_statsmodels(
    result: Any, *, alpha: Any = None, L1_wt: float = 1.0
) -> GLMResult | LassoResult | QuantileResult:
    """Take over a fitted statsmodels model, having checked that it is at the optimum.

    The model is solved again from its own arrays. `var_weights` and WLS's weights become prior weights,
    `freq_weights` case weights, and ``offset + log(exposure)`` the offset. Standard errors and tests follow R,
    with a warning where that makes them differ from statsmodels'. R has no counterpart.

    Parameters
    ----------
    result : statsmodels results
        What ``fit()`` returned for OLS, WLS, GLM, Logit, Probit or Poisson, with `cov_type` "nonrobust", "HC0"
        to "HC3", or "cluster" with one or two groupings. It is neither changed nor kept.
        QuantReg gives an `rq`.
    alpha, L1_wt : optional
        For what ``fit_regularized()`` returned, the penalty that it was given, which statsmodels does not keep. The
        result is then a `lasso`. One `alpha` penalises the constant too; an array may give that 0.

    Returns
    -------
    GLMResult or LassoResult
        With the model's row labels and column names; a constant column comes first. Its `predict` takes a data
        frame for a formula fit, and otherwise rows like those of `exog`.

    Raises
    ------
    UnsupportedError
        For other models and covariances, and for constrained fits.
    FitError
        If the fit has not converged.

    Warns
    -----
    GlmdiagWarning
        If the model's data frame has been sorted or edited since the fit. Its columns are then not used.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> result = smf.ols("re78 ~ treat + age", gd.datasets.load("nsw")).fit(cov_type="HC1")
    >>> fit = gd.from_statsmodels(result)
    >>> fit.cov_type, int(fit.cooks_distance().idxmax()), fit.predict({"treat": 1, "age": 30}).round().tolist()
    ('HC1', 131, [6545.0])
    """
    model = _model_of(result)
    cov, cluster = ("model", None) if is_regularized(result) else _covariance_of(result)
    order = _constant_first(model.exog)
    design = _design_of(result, order, cluster, Environment({"np": np, **Environment.capture(1).names}))
    if is_regularized(result):
        return from_regularized(result, design, order, _family_of(model, cov), alpha, L1_wt)
    if alpha is not None or L1_wt != 1:
        raise UnsupportedError(
            "alpha= and L1_wt= are for fit_regularized() without refit=True. Leave them out."
        )
    if type(model).__name__ == "QuantReg":
        return from_quantreg(result, design, order)
    frequencies = _unless_ones(getattr(model, "freq_weights", None))
    if frequencies is not None and not (frequencies >= 0).all():
        raise DataError("freq_weights has negative or missing values. Use frequencies of 0 or more.")
    fit = fit_glm(design, _spec_of(result, cov, clustered=cluster is not None), frequencies)

    gap = gap_to(fit, np.asarray(result.params, float)[order])
    if not gap.errors <= 5 * NEGLIGIBLE:
        raise FitError(
            f"The coefficients of this {type(model).__name__} {describe(gap)}. It has not converged, or its data "
            "have changed since. Centre and scale the predictors, raise maxiter, and fit it again."
        )
    warn_of_aliases(fit, "statsmodels")
    if fit.status == "ok":
        _warn_of_other_errors(fit, result, order)
        their_df = getattr(result, "df_resid_inference", result.df_resid) if result.use_t else np.inf
        warn_of_other_tests("statsmodels", fit.df_resid if fit.use_t else np.inf, their_df)
    return fit


def _model_of(result: Any) -> Any:
    """Subclasses are refused: they are how statsmodels itself builds other models."""
    if hasattr(result, "exog") and hasattr(result, "fit"):
        raise FitError(f"This {type(result).__name__} is not fitted. Pass what its fit() returns.")
    model: Any = getattr(result, "model", None)
    kind = type(result if model is None else model).__name__
    if not type(model).__module__.startswith("statsmodels.") or kind not in _MODELS:
        advice = _ADVICE.get(kind, f"It takes the fitted result of {', '.join(_MODELS)}.")
        raise UnsupportedError(f"from_statsmodels cannot represent {kind}. {advice}")
    if getattr(result, "regularized", False) and not (chosen := np.asarray(result.params) != 0).all():
        raise UnsupportedError(
            "from_statsmodels cannot represent fit_regularized(refit=True), which holds "
            f"{listing(np.array(model.exog_names)[~chosen].tolist())} at 0. Fit the other columns with fit(). "
            "The diagnostics then take the choice of columns as fixed."
        )
    if hasattr(result, "constraints"):
        raise UnsupportedError(
            "from_statsmodels cannot represent fit_constrained(). Write the constraint into the model's terms "
            "or its offset."
        )
    if model.exog is None or model.endog is None:
        raise DataError("This fit holds no data, as happens after remove_data(). Fit it again.")
    if model.endog.ndim != 1:
        raise UnsupportedError(f"This {kind} has several responses. Fit one at a time.")
    return model


def _covariance_of(result: Any) -> tuple[str, Array | None]:
    """Our name for the covariance, and the clusters."""
    kind = result.cov_type
    if kind == "nonrobust" or kind.upper() in ("HC0", "HC1", "HC2", "HC3"):
        return "model" if kind == "nonrobust" else kind.upper(), None
    if kind.lower() == "cluster":
        groups = np.array(result.cov_kwds["groups"])
        return "HC1" if result.cov_kwds.get("use_correction", True) else "HC0", groups
    raise UnsupportedError(
        f"from_statsmodels cannot represent cov_type={kind!r}. Fit with 'nonrobust', 'HC0' to 'HC3', "
        "or 'cluster'; the coefficients are the same."
    )


def _family_of(model: Any, cov: str, *, clustered: bool = False) -> GlmSpec:
    family, link = _MODELS[type(model).__name__]
    return check_spec(family or model.family, link, None, 0.0, cov, clustered=clustered)


def _spec_of(result: Any, cov: str, *, clustered: bool) -> GlmSpec:
    spec = _family_of(result.model, cov, clustered=clustered)
    if spec.family in ("binomial", "poisson") and result.scale != 1:  # as after fit(scale="X2")
        return replace(spec, family=f"quasi{spec.family}")
    return spec


def _unless_ones(weights: Any) -> Array | None:
    return None if weights is None or np.all(weights == 1) else np.array(weights, float)


# The data


def _constant_first(exog: Array) -> IntArray:
    constant = np.flatnonzero(_is_constant(exog))[:1]
    return np.r_[constant, np.delete(np.arange(exog.shape[1]), constant)]


def _is_constant(columns: Array) -> Any:
    return (columns == columns[0]).all(axis=0) & (columns[0] != 0)


def _design_of(result: Any, order: IntArray, cluster: Array | None, env: Environment) -> Design:
    model = result.model
    name, y = _response_of(model)
    # A GLM's `weights` are the working ones, and OLS ignores an offset. `exposure` is already logged.
    linear = type(model).__name__ in ("OLS", "WLS")
    parts = () if linear else (getattr(model, each, None) for each in ("offset", "exposure"))
    offsets = [np.broadcast_to(np.asarray(part, float), len(y)) for part in parts if np.any(part)]
    design = design_from_matrix(
        model.exog[:, order],
        y,
        intercept=False,
        names=[model.exog_names[j] for j in order],
        response_name=name,
        weights=_unless_ones(getattr(model, "weights" if linear else "var_weights", None)),
        offset=np.sum(offsets, axis=0) if offsets else None,
        cluster=cluster,
    )
    if design.n_missing:
        raise DataError("This model's data have missing values. Fit it with missing='drop'.")
    constant = bool(_is_constant(design.X[:, 0]))
    design = replace(
        design,
        **placement(result, design, _response_text(model, design), env),
        has_intercept=constant,
        numeric=np.arange(len(order)) >= constant,
        formula=_formula_of(model) or f"{name} ~ {'' if constant else '0 + '}X",
    )
    return replace(design, encoding=_encoding_of(model, design, order, offsets, env))


def _response_of(model: Any) -> tuple[str, Array]:
    """With two columns, as a factor also gives, statsmodels models the first."""
    names, y = model.endog_names, np.array(model.endog, float)
    if isinstance(names, str) or np.ndim(model.data.orig_endog) == 1:
        return str(names), y
    if np.all(getattr(model, "n_trials", 1) == 1):
        return str(names[0]), y
    return f"cbind({', '.join(map(str, names))})", np.array(model.data.endog, float)


def _formula_of(model: Any) -> str:
    formula = getattr(model, "formula", None)
    return formula if isinstance(formula, str) else ""


def _response_text(model: Any, design: Design) -> str:
    """The formula's response as we spell it."""
    return design.response.name if design.response.values.ndim == 2 else _formula_of(model).partition("~")[0]


def _encoding_of(
    model: Any, design: Design, order: IntArray, offsets: list[Array], env: Environment
) -> MappedEncoding:
    hint = ""
    if formula := _formula_of(model):
        source = Source(
            f"{_response_text(model, design).rstrip()} ~{formula.partition('~')[2]}", offsets, env
        )
        if encoding := formula_encoding(design, source):
            return encoding
        hint = (
            "glmdiag could not reproduce this statsmodels formula from its data frame, so new rows must be given "
            "as rows of the model matrix, like result.model.exog. Or fit with gd.glm."
        )
    assert isinstance(design.encoding, MatrixEncoding)
    named = isinstance(model.data.orig_exog, pd.DataFrame | pd.Series)
    inner = replace(design.encoding, frame_columns=list(map(str, model.exog_names)) if named else None)
    refusal = (
        "statsmodels keeps only the values of this fit's offset or exposure, and glmdiag cannot tell what they "
        "would be for new rows. Fit with gd.glm, and put offset(...) in the formula."
    )
    return MappedEncoding(inner, order, refusal=refusal if offsets else "", hint=hint)


# Where statsmodels and R disagree


def _warn_of_other_errors(fit: GLMResult, result: Any, order: IntArray) -> None:
    if model_of(fit).inference.fits_perfectly or result.normalized_cov_params is None:
        return
    theirs = np.sqrt(np.abs(np.asarray(result.cov_params()).diagonal()))[order]
    if (aliases := model_of(fit).inference.aliases) is not None:
        theirs[aliases.involved] = np.nan
    warn_of_other_errors("statsmodels", fit.bse.to_numpy(), theirs, lambda: _conventions(fit, result))


def _conventions(fit: GLMResult, result: Any) -> Reasons:
    """The known differences that apply to this fit."""
    inference, data, kind = model_of(fit).inference, model_of(fit).cases.data, type(result.model).__name__
    robust, clustered = fit.cov_type != "model", data.cluster is not None
    uses_hessian = robust or kind != "GLM" or result.method != "IRLS"
    return {
        f"Outside OLS and WLS, statsmodels computes HC0 when asked for {fit.cov_type}.": (
            kind not in ("OLS", "WLS") and not clustered and fit.cov_type in ("HC1", "HC2", "HC3")
        ),
        "R always applies the factor G/(G - 1) for G clusters.": clustered and fit.cov_type == "HC0",
        "R uses the expected information, and statsmodels here the observed Hessian.": (
            uses_hessian and not _is_canonical(fit)
        ),
        "R does not count rows of weight 0 as observations.": not data.prior.all(),
        "R does not count aliased columns as parameters.": model_of(fit).inference.aliases is not None
        and clustered,
        "Frequencies count as repeated rows here.": robust and (data.case != 1).any(),
        f"The dispersion is {inference.dispersion:.4g} here, and {result.scale:.4g} there.": (
            not robust and not np.isclose(inference.dispersion, result.scale, rtol=SAME_ERRORS, atol=0)
        ),
    }


def _is_canonical(fit: GLMResult) -> bool:
    others = (("gamma", "inverse"), ("inverse_gaussian", "1/mu^2"))
    return model_of(fit).inference.loss.canonical or (fit.family, fit.link) in others
