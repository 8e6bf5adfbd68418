"""What the user's function returned, as arrays."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array, BoolArray
from glmdiag.errors import DataError
from glmdiag.numerics.coordinates import analyse
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Status
from glmdiag.report.labels import label_text

_FACTOR = re.compile(r"\[.*\]$|(?<=\))\.\S+$|_[^_()]+$")  # what follows a factor's name in that of a column
_THRESHOLD = re.compile(r"[^/()]+/[^/()]+")
_CONSTANTS = frozenset(("Intercept", "const"))


@dataclass(frozen=True, eq=False)
class Output:
    names: tuple[str, ...]
    values: Array  # NaN where there is no estimate
    status: Status = Status.OK
    covariance: Array | None = None
    df: float = np.inf
    nobs: float = np.nan  # as the estimator counts them
    named: bool = True
    complaint: tuple[str, str] | None = None  # the kind and the text of an error, or of the first warning

    def like(self, first: "Output") -> "Output":
        """A refit's output under the first fit's names."""
        places = pd.Index(self.names, object).get_indexer(first.names)
        if not self.named and self.names != first.names:
            places[:] = -1
        places[_recoded(first.names, self.names)] = -1
        values = np.append(self.values, np.nan)[places]
        covariance = None
        if first.covariance is not None:
            given = np.full((len(self.names),) * 2, np.nan) if self.covariance is None else self.covariance
            covariance = np.pad(given, (0, 1), constant_values=np.nan)[np.ix_(places, places)]
        lost = self.status == Status.OK and (np.isnan(values) & ~np.isnan(first.values)).any()
        status = Status.RANK_LOST if lost else self.status
        return replace(self, names=first.names, values=values, status=status, covariance=covariance)


def _recoded(before: Sequence[str], after: Sequence[str]) -> BoolArray:
    """The estimates that keep their names, though a lost level may have changed what they mean.

    Names tell which: patsy's ``g[T.b]`` and ``C(g, Sum)[S.b]``, pandas' ``g_b``, and thresholds such as ``1/2``.
    """
    gone, parts = set(before) - set(after), [name.split(":") for name in before]
    factor_of = {part: _FACTOR.sub("", part) for name in parts for part in name}
    factors, lost = set(), {part for name in parts if ":".join(name) in gone for part in name}
    lost -= {part for name in after for part in name.split(":")}
    for factor in {factor_of[part] for part in lost if factor_of[part] != part}:
        columns = [part for part in factor_of if factor_of[part] == factor != part]
        # Against a baseline, only the loss of the first column can mean that it has become the baseline.
        if columns[0] in lost or not re.search(r"\[T\.|_", columns[0][len(factor) :]):
            factors.add(factor)
    # Each term with such a factor is affected, and so is what is left of it without the factor.
    terms = [frozenset(factor_of[part] for part in name) - _CONSTANTS for name in parts]
    margins = {term - factors for term in terms if term & factors}
    thresholds = bool(margins) or any(_THRESHOLD.fullmatch(name) for name in gone)
    return np.array(
        [
            bool(term & factors or term in margins or (thresholds and _THRESHOLD.fullmatch(name)))
            for name, term in zip(before, terms, strict=True)
        ]
    )


def read_output(result: Any) -> Output:
    is_plain = isinstance(result, pd.Series | Mapping) or not hasattr(result, "params")
    given = result if is_plain else result.params
    try:
        estimates = pd.Series(np.atleast_1d(given) if np.isscalar(given) else given, dtype=float)
    except (TypeError, ValueError):
        estimates = pd.Series()
    if estimates.empty:
        raise DataError(
            "fit must return a Series, dict or one-dimensional array of numbers, or an object that has one as "
            f"params, but it gave a {type(given).__name__}. Pick out the estimates, as with pd.Series(model.coef_)."
        )
    labels, named = estimates.index, isinstance(given, pd.Series | Mapping)
    if not named:
        theirs = getattr(getattr(result, "model", None), "exog_names", None)
        named = theirs is not None and len(theirs) == len(estimates)
        labels = theirs if named else ["estimate"] if len(labels) == 1 else [f"x{j}" for j in labels]
    names = pd.Index([label_text(label) for label in labels])
    if names.has_duplicates:
        raise DataError(
            f"fit gave more than one estimate named {listing(names[names.duplicated()])}. Rename them."
        )
    values = estimates.to_numpy()
    output = Output(tuple(names), np.where(np.isfinite(values), values, np.nan), named=named)
    if is_plain:
        return output
    covariance, model = _covariance(result, estimates.index), getattr(result, "model", None)
    if covariance is not None:
        output.values[names.isin(_not_identified(model))] = np.nan
    return replace(
        output,
        status=Status.OK if _converged(result) else Status.NOT_CONVERGED,
        covariance=covariance,
        df=_degrees_of_freedom(result),
        nobs=float(getattr(result, "nobs", None) or len(getattr(model, "endog", ())) or np.nan),
    )


def _not_identified(model: Any) -> list[str]:
    """The columns that depend on each other, for which statsmodels gives arbitrary values by a pseudo-inverse."""
    X, names = getattr(model, "exog", None), getattr(model, "exog_names", None)
    if not isinstance(X, np.ndarray) or X.ndim != 2 or not X.size or names is None:
        return []
    ones = np.ones(len(X))
    involved = analyse(Block(X.astype(float), ones, ones, ones, ones), np.zeros(X.shape[1]))[1].involved
    return [label_text(name) for name, lost in zip(names, involved, strict=False) if lost]


def _converged(result: Any) -> bool:
    """By statsmodels' two conventions, or by our own."""
    flags = (
        getattr(result, "converged", True),
        (getattr(result, "mle_retvals", None) or {}).get("converged", True),
    )
    return all(flags) and getattr(result, "status", "") != "not_converged"


def _degrees_of_freedom(result: Any) -> float:
    if not getattr(result, "use_t", False):
        return np.inf
    return float(getattr(result, "df_resid_inference", None) or result.df_resid)


def _covariance(result: Any, labels: pd.Index) -> Array | None:
    try:
        given = result.cov_params()
    except (AttributeError, NotImplementedError):
        return None
    if (
        isinstance(given, pd.DataFrame)
        and labels.isin(given.index).all()
        and labels.isin(given.columns).all()
    ):
        given = given.loc[labels, labels]
    covariance = np.array(given, dtype=float, ndmin=2)
    if covariance.shape != (len(labels),) * 2:
        raise DataError(
            f"cov_params() has the shape {covariance.shape}, but there are {len(labels)} estimates. Return the "
            "estimates alone, or an object in which the two match."
        )
    return covariance
