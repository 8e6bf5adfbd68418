"""A fitted linearmodels model, as a glmdiag result."""

# ruff: noqa: SLF001  (linearmodels has no public access to a fit's clusters, effects or original rows)

import re
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag.adapters._differences import Reasons
from glmdiag.adapters._foreign_fit import (
    ANY_MODEL,
    ForeignFit,
    Placement,
    Reported,
    Result,
    as_codes,
    same_groups,
    take_over,
)
from glmdiag.adapters._linearmodels_data import placement
from glmdiag.errors import FitError, UnsupportedError

_MODELS = ("IV2SLS", "PanelOLS", "AbsorbingLS")
_ADVICE = {"PooledOLS": "PanelOLS without effects is the same model."}
_COVARIANCES = ("HomoskedasticCovariance", "HeteroskedasticCovariance", "ClusteredCovariance")
# linearmodels keeps no data to try a formula's functions on, so these are known by name.
_ACROSS_ROWS = re.compile(
    r"\b(center|scale|standardize|poly|bs|cc|cr|cs|lag|shift|diff|rank|cumsum|transform|q?cut"
    r"|mean|median|quantile|std|var|min|max|sum)\("
)

Effects = list[dict[str, pd.Series]]


def from_linearmodels(fit: Any, data: Any = None) -> Result:
    """Take over a fit by linearmodels, having checked that glmdiag's fit is the same.

    The model is solved again from its own arrays. Standard errors and tests follow whichever of R's conventions
    is nearer to the fit's options, with a warning where that makes them differ from linearmodels'.

    Parameters
    ----------
    fit : linearmodels results
        What ``fit()`` returned for IV2SLS, PanelOLS or AbsorbingLS, with `cov_type` "unadjusted", "robust" or
        "clustered". It is neither changed nor kept.
    data : DataFrame, optional
        The frame that the model's variables came from, so that `by=` can name its columns. Without it, `by=` can
        name a panel's entity and time, and absorbed effects.

    Returns
    -------
    PanelResult or GLMResult
        The latter if there are neither effects nor instruments. It has the model's row labels and column names.
        A constant comes first, or is absorbed by any effects.

    Raises
    ------
    UnsupportedError
        For other models and covariances, and for absorbed slopes.
    DataError
        If `data` is not what was fitted.
    FitError
        If the coefficients are not at the optimum.

    Examples
    --------
    >>> from linearmodels import IV2SLS  # doctest: +SKIP
    >>> college = gd.datasets.load("close_college")
    >>> model = IV2SLS.from_formula("lwage ~ 1 + exper + black + [educ ~ nearc4]", college)  # doctest: +SKIP
    >>> fit = gd.from_linearmodels(model.fit(debiased=True))  # doctest: +SKIP
    >>> round(float(fit.first_stage().table.loc["educ", "statistic"]), 1)  # doctest: +SKIP
    49.1
    """
    model = _model_of(fit)
    is_panel = type(model).__name__ == "PanelOLS"
    estimator = fit._deferred_cov.__self__ if is_panel else fit._cov_estimator
    if type(estimator).__name__ not in _COVARIANCES:
        raise UnsupportedError(
            f"from_linearmodels cannot represent cov_type={fit._cov_type!r} (HAC). Use 'unadjusted', 'robust' or "
            f"'clustered'; the coefficients are the same. {ANY_MODEL}"
        )
    given, effects = _panel_rows(model) if is_panel else _rows(model)
    y, X, endogenous, Z = (_columns(model, name) for name in ("dependent", "exog", "endog", "instruments"))
    X, weights = pd.concat([X, endogenous], axis=1), _columns(model, "weights").to_numpy()[:, 0]
    values = pd.concat([y, X, Z], axis=1)
    clusters = _clusters(estimator, effects, given)
    cov, ssc = _covariance_of(fit, estimator, absorbs=bool(effects))
    with np.errstate(invalid="ignore"):  # two-way clusters can give a negative variance
        errors = pd.Series(np.sqrt(np.diag(fit.cov)), fit.params.index.map(str))
    theirs = ForeignFit(
        library="linearmodels",
        formula=_formula_of(y, X, effects, endogenous, Z),
        placement=placement(given, values, data),
        y=y.iloc[:, 0],
        X=X,
        cov=cov,
        ssc=ssc,
        reported=Reported(
            fit.params.rename(str), errors, fit.df_resid if fit._debiased else np.inf, fit.nobs
        ),
        effects=effects,
        endogenous=list(endogenous),
        instruments=Z,
        clusters=clusters,
        weights=None if (weights == 1).all() else weights,
        learnt=[name for name in values if getattr(model, "formula", "") and _ACROSS_ROWS.search(name)],
    )
    return take_over(theirs, partial(_conventions, fit, estimator))


def _model_of(fit: Any) -> Any:
    if hasattr(fit, "dependent") and hasattr(fit, "fit"):
        raise FitError(f"This {type(fit).__name__} is not fitted. Pass what its fit() returns.")
    model: Any = getattr(fit, "model", None)
    kind = type(fit if model is None else model).__name__
    if not type(model).__module__.startswith("linearmodels.") or kind not in _MODELS:
        raise UnsupportedError(
            f"from_linearmodels cannot represent {kind}. It takes the fitted result of {', '.join(_MODELS)}. "
            + _ADVICE.get(kind, ANY_MODEL)
        )
    if kind == "AbsorbingLS" and (model._interaction_list or model._absorb_inter.cont.shape[1]):
        continuous = list(model._absorb_inter.cont)
        slopes = f"the continuous {listing(continuous)} in absorb=" if continuous else "interactions="
        raise UnsupportedError(
            f"from_linearmodels cannot represent {slopes}. Absorb only categorical columns, and put slopes in "
            f"exog. {ANY_MODEL}"
        )
    return model


def _columns(model: Any, name: str) -> pd.DataFrame:
    """From the model's arrays, which the caller's later edits do not reach."""
    if (part := getattr(model, name, None)) is None:
        return _columns(model, "dependent").iloc[:, :0]
    values, names = (part.values2d, part.vars) if hasattr(part, "vars") else (part.ndarray, part.cols)
    return pd.DataFrame(np.array(values, float), columns=list(map(str, names)))


def _rows(model: Any) -> tuple[Placement, Effects]:
    labels = model._original_index if getattr(model, "_labels", None) is None else model._labels
    rows = np.flatnonzero(~np.asarray(model._drop_locs))
    absorbed = model._absorb_inter.cat if hasattr(model, "_absorb_inter") else pd.DataFrame(index=rows)
    frame = absorbed.rename(columns=str).set_axis(rows).reindex(range(len(labels))).set_axis(labels)
    effects = [{name: column.iloc[rows]} for name, column in frame.items()]
    return Placement(frame, rows, len(labels) - len(rows)), effects


def _panel_rows(model: Any) -> tuple[Placement, Effects]:
    labels, complete = model._original_index, np.flatnonzero(model.not_null)
    rows = complete if model._singleton_index is None else complete[~model._singleton_index]
    effects = [
        {str(labels.names[level]): pd.Series(labels.get_level_values(level)[rows])}
        for level, is_absorbed in enumerate((model.entity_effects, model.time_effects))
        if is_absorbed
    ]
    if model.other_effects:
        for place, (name, codes) in enumerate(model._other_effect_cats.dataframe.items()):
            levels = as_codes(codes)
            with suppress(
                AttributeError, IndexError, ValueError
            ):  # they may have come as an array, or a grid
                original = pd.DataFrame(model._other_effects_input).iloc[rows, place]
                levels = original if same_groups(original, codes) else levels
            effects.append({str(name): levels})
    return Placement(pd.DataFrame(index=labels), rows, len(labels) - len(complete)), effects


def _clusters(estimator: Any, effects: Effects, given: Placement) -> dict[str, Any]:
    """linearmodels keeps only their values, so each is named after an effect or index level that groups alike."""
    if not hasattr(estimator, "_clusters"):
        return {}
    index = given.frame.index[given.rows]
    known = {name: index.get_level_values(name) for name in index.names if isinstance(name, str)}
    known |= {name: values for effect in effects for name, values in effect.items()}
    ways, clusters = np.reshape(estimator._clusters, (len(index), -1)).T, {}
    for place, way in enumerate(ways, 1):
        alike = (name for name, values in known.items() if name not in clusters and same_groups(values, way))
        clusters[next(alike, "cluster" if len(ways) == 1 else f"cluster {place}")] = way
    return clusters


def _covariance_of(fit: Any, estimator: Any, *, absorbs: bool) -> tuple[str, str]:
    """The nearest `cov` and `ssc`. As fixest does, linearmodels may leave nested effects uncounted."""
    counts_effects = _counts_effects(fit, estimator)
    robust = "HC1" if fit._debiased or counts_effects else "HC0"
    if not hasattr(estimator, "_clusters"):
        kind = "model" if type(estimator).__name__ == "HomoskedasticCovariance" else robust
        return kind, "fixest" if absorbs else "sandwich"
    return robust, "fixest" if absorbs and fit._debiased and not counts_effects else "sandwich"


def _counts_effects(fit: Any, estimator: Any) -> bool:
    """Whether the K of its factor n/(n - K) has more than the regressors and a constant."""
    return bool(fit.nobs - fit.nobs / estimator._scale > len(fit.params) * fit._debiased + 1.5)


def _formula_of(y: Any, X: Any, effects: Effects, endogenous: Any, Z: Any) -> str:
    """In our notation, with the model's columns as terms; a long list of them is cut short."""

    def terms(names: Any) -> str:
        names = list(names)
        return " + ".join(names if len(names) <= 12 else [*names[:10], "..."]) or "1"

    exogenous = [name for name in X if name not in endogenous and not (effects and (X[name] == 1).all())]
    parts = [f"{y.columns[0]} ~ {terms(exogenous)}"]
    parts += [terms(name for effect in effects for name in effect)] * bool(effects)
    parts += [f"{terms(endogenous)} ~ {terms(Z)}"] * bool(endogenous.shape[1])
    return " | ".join(parts)


def _conventions(theirs: Any, estimator: Any, ours: Result) -> Reasons:
    """The known differences that apply to this fit."""
    clustered, is_panel = hasattr(estimator, "_clusters"), hasattr(estimator, "_extra_df")
    counts_clusters = getattr(estimator, "_group_debias", theirs._debiased)
    fixest = _covariance_of(theirs, estimator, absorbs=hasattr(ours, "fixef"))[1] == "fixest"
    option = "group_debias=True" if is_panel else "debiased=True"
    return {
        "R divides by n - K, which linearmodels does only with debiased=True.": (
            not theirs._debiased and ours.cov_type != "HC0"
        ),
        f"R applies the factor G/(G - 1) for G clusters, which linearmodels does only with {option}.": (
            clustered and not counts_clusters
        ),
        "With clusters, R's factor is (n - 1)/(n - K), and that of linearmodels n/(n - K).": (
            clustered and is_panel and ours.cov_type == "HC1" and not counts_clusters
        ),
        "K counts the effects here, but for those nested in a cluster, which count as one.": (
            fixest and (clustered or not _counts_effects(theirs, estimator))
        ),
        "fixest takes the smaller G for both ways.": fixest
        and np.ndim(getattr(estimator, "_clusters", 0)) == 2,
    }
