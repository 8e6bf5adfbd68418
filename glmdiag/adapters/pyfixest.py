"""A fitted pyfixest model, as a glmdiag result."""

# ruff: noqa: SLF001  (pyfixest has no public access to a fit's options)

import re
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmdiag.adapters._differences import Reasons
from glmdiag.adapters._foreign_fit import ANY_MODEL, ForeignFit, Reported, Result, as_codes, take_over
from glmdiag.adapters._pyfixest_data import recover
from glmdiag.errors import DataError, UnsupportedError

_COVARIANCES = {
    "iid": "model",
    "hetero": "HC1",
    "HC1": "HC1",
    "HC2": "HC2",
    "HC3": "HC3",
    "CRV1": "HC1",
    "CRV3": "jackknife",
}
_DEFAULT_SSC = {"k_adj": True, "k_fixef": "nonnested", "G_adj": True, "G_df": "min"}


def from_pyfixest(fit: Any, data: Any = None) -> Result:
    """Take over a fit by pyfixest's ``feols`` or ``fepois``, having checked that glmdiag's fit is the same.

    pyfixest evaluates the formula, so ``i()`` and your own functions work. "aweights" become prior weights, and
    "fweights" case weights. Standard errors and tests are those of R's fixest, with a warning where that makes
    them differ from pyfixest's.

    Parameters
    ----------
    fit : pyfixest.Feols, Feiv or Fepois
        One model, with `vcov` "iid", "hetero", "HC1" to "HC3", "CRV1" or "CRV3". It is neither changed nor kept.
    data : DataFrame, optional
        The frame that pyfixest was given, which may have gained columns. pyfixest discards its index, so without
        `data` the rows are labelled "position 0", "position 1" and so on, counting as ``iloc`` does.

    Returns
    -------
    PanelResult or GLMResult
        The latter if there are neither effects nor instruments. The coefficients have pyfixest's names.

    Raises
    ------
    UnsupportedError
        For other models and covariances, multiple estimation, and fits that hold no data.
    DataError
        If `data` is not what was fitted, or is needed to rebuild the model's columns.
    FitError
        If the coefficients are not at the optimum.

    Warns
    -----
    GlmdiagWarning
        If a term such as ``scale(x)`` depends on other rows. Deletions do not compute it again.

    Examples
    --------
    >>> import pyfixest as pf  # doctest: +SKIP
    >>> castle = gd.datasets.load("castle")
    >>> theirs = pf.feols("l_homicide ~ post | sid + year", castle, {"CRV1": "sid"}, weights="popwt")  # doctest: +SKIP
    >>> left = gd.from_pyfixest(theirs, castle).leave_out("post", by="sid").table  # doctest: +SKIP
    >>> left.index[left["pvalue"] > 0.05].tolist()  # doctest: +SKIP
    [5, 10]
    """
    _require_supported(fit)
    placement, columns, learnt = recover(fit, data)
    weights = None if fit._weights_df is None else fit._weights_df.to_numpy(float)[:, 0].copy()
    are_frequencies, poisson = fit._weights_type == "fweights", fit._method == "fepois"
    theirs = ForeignFit(
        library="pyfixest",
        formula=fit._fml,
        placement=placement,
        y=columns.y,
        X=columns.X,
        cov=_COVARIANCES[fit._vcov_type_detail],
        ssc="fixest",
        reported=Reported(fit.coef(), fit.se(), np.inf if poisson else float(fit._df_t), float(fit._N)),
        family="poisson" if poisson else "gaussian",
        effects=_effects_of(fit, columns.effects),
        endogenous=list(columns.endogenous),
        instruments=columns.Z.drop(columns=columns.X.columns, errors="ignore"),
        clusters={name: fit._cluster_df[name] for name in fit._clustervar or ()},
        weights=None if are_frequencies else weights,
        frequencies=weights if are_frequencies else None,
        offset=None if fit._offset_df is None else fit._offset_df.to_numpy(float)[:, 0].copy(),
        learnt=learnt,
    )
    return take_over(theirs, partial(_conventions, fit))


def _require_supported(fit: Any) -> None:
    kind, is_theirs = type(fit).__name__, type(fit).__module__.startswith("pyfixest.")
    if is_theirs and kind == "FixestMulti":
        raise UnsupportedError(
            "from_pyfixest takes one model, not multiple estimation. Pass fit.fetch_model(0), or each of "
            "fit.to_list()."
        )
    method = getattr(fit, "_method", None) if is_theirs else None
    if method not in ("feols", "fepois") or kind not in ("Feols", "Feiv", "Fepois"):
        name = kind if method in (None, "feols") else method
        raise UnsupportedError(
            f"from_pyfixest cannot represent {name}. It takes what feols and fepois return. {ANY_MODEL}"
        )
    if not all(hasattr(fit, name) for name in ("_na_index", "_offset_df")):
        raise UnsupportedError(
            "from_pyfixest needs a fit by pyfixest 0.60 or later. Upgrade it, and fit again."
        )
    if not hasattr(fit, "_data"):
        raise UnsupportedError(
            f"This fit holds no data, because of {'lean=True' if fit._lean else 'store_data=False'}. Fit it again "
            "without that option."
        )
    if "[" in (fit._fixef or ""):
        raise UnsupportedError(
            f"from_pyfixest cannot represent the varying slopes in {fit._fixef!r}. Put i(g, x) among the "
            f"regressors. {ANY_MODEL}"
        )
    if fit._X_is_empty:
        raise DataError("This fit has no regressor, so there is no estimate to diagnose. Add one.")
    if fit._vcov_type_detail not in _COVARIANCES:
        raise UnsupportedError(
            f"from_pyfixest cannot represent vcov={fit._vcov_type_detail!r} ({fit._vcov_type}). Use 'iid', 'hetero' or "
            f"clusters; the coefficients are the same. {ANY_MODEL}"
        )


def _effects_of(fit: Any, codes: pd.DataFrame) -> list[dict[str, pd.Series]]:
    effects = []
    for text in dict.fromkeys(re.split(r"\s*\+\s*", fit._fixef) if fit._has_fixef else ()):
        names = [name.strip("`") for name in text.split("^")]
        if all(name in fit._data for name in names):
            effects.append({name: fit._data[name] for name in names})
        else:  # an expression, which formulaic spaces and quotes in its own way
            by_text = {_bare(name): column for name, column in codes.items()}
            effects.append({text: as_codes(by_text[_bare(f"__fixed_effect__({text})")])})
    return effects


def _bare(expression: str) -> str:
    return re.sub(r"""[\s'"]""", "", expression)


def _conventions(theirs: Any, ours: Result) -> Reasons:
    """The known differences that apply to this fit."""
    kind, are_frequencies = theirs._vcov_type_detail, theirs._weights_type == "fweights"
    changed = [
        f"{key}={value!r}" for key, value in theirs._ssc_dict.items() if value != _DEFAULT_SSC.get(key)
    ]
    return {
        f"glmdiag has fixest's default corrections, not ssc({', '.join(changed)}).": changed,
        f"pyfixest multiplies {kind} by n/(n - K).": kind in ("HC2", "HC3") and theirs._ssc_dict["k_adj"],
        "CRV3 is the jackknife, with the factor (G - 1)/G, where pyfixest applies that of CRV1.": kind
        == "CRV3",
        "pyfixest leaves the offset out of its refits for CRV3.": kind == "CRV3" and theirs._offset_name,
        "Frequencies count as repeated rows here.": are_frequencies and ours.nobs > theirs._N,
        "pyfixest takes its covariance from the last iteration but one; lower iwls_tol.": (
            theirs._method == "fepois"
            and not changed
            and kind not in ("HC2", "HC3", "CRV3")
            and ours.nobs == theirs._N
        ),
    }
