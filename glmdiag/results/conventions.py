"""What a summary says of its standard errors: their convention, where that matters, and which are missing."""

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag.diagnostics.wald import p_values
from glmdiag.errors import quietly
from glmdiag.protocol import PARTIAL, Status, Wald
from glmdiag.report.numbers import format_pvalue, stars
from glmdiag.results.estimates import explain_negative
from glmdiag.results.record import Record
from glmdiag.results.wording import joined

_MOST_NAMED = 5


def remarks_on_errors(fit: Record, shown: int) -> list[str]:
    """For a fit that has a `wald`, of whose tests the first `shown` are in the table."""
    wald = fit.model.wald
    assert wald is not None
    remarks = []
    if wald.convention:
        remarks.append(
            f"Tests use {_distribution(wald)}, with {wald.convention}'s small-sample corrections."
            + _other_stars(fit, wald, shown)
        )
    elif wald.kind != "model":
        remarks.append(f"Tests use {_distribution(wald)}.")
    variances = fit.by_term(wald.covariance.diagonal(), "variance")
    if len(untested := variances.index[variances == 0]):
        remarks.append(
            f"The standard error is 0 for {listing(untested)}, as it is for a dummy that is its own cluster, so "
            "there is no test."
        )
    if len(negative := variances.index[variances < 0]):
        remarks.append(explain_negative(negative))
    deletes = wald.kind.startswith(("HC2", "HC3", "jackknife")) and fit.model.status in (Status.OK, *PARTIAL)
    if deletes and len(lost := variances.index[variances.isna() & fit.params.notna()]):
        remarks.append(
            f"There is no standard error for {listing(lost)}, which cannot be estimated without some one "
            f"{'cluster' if 'clustered' in wald.kind else 'case'}."
        )
    return remarks


def _distribution(wald: Wald) -> str:
    if wald.df == np.inf:
        return "z"
    return f"t on {round(wald.df, 2):,.12g} degree{'s' * bool(wald.df != 1)} of freedom"


def _other_stars(fit: Record, wald: Wald, shown: int) -> str:
    """The tests whose stars the other convention would change."""
    if wald.caveat or (other := wald.otherwise()) is None:
        return ""
    with quietly():
        ours, theirs = (_p_values(fit, each)[:shown] for each in (wald, other))
    changed = [
        f"{term} ({'no test' if np.isnan(p) else f'p-value {format_pvalue(p)}'})"
        for term, p in theirs.items()
        if stars(p) != stars(ours[term])
    ]
    if not changed:
        return ""
    if len(changed) > _MOST_NAMED:
        changed[_MOST_NAMED:] = [f"{len(changed) - _MOST_NAMED:,} more"]
    kind = "" if other.kind == wald.kind else f"{other.kind.partition(',')[0]} and "
    return f" With ssc={other.convention!r} ({kind}{_distribution(other)}), the stars change for {joined(changed)}."


def _p_values(fit: Record, wald: Wald) -> pd.Series:
    variances = fit.by_term(wald.covariance.diagonal(), "variance")
    return p_values(wald, fit.params / np.sqrt(variances.where(variances > 0)))
