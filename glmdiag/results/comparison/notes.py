"""The small print under a table of fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmdiag.formula import Design
from glmdiag.results.estimates import record_of
from glmdiag.results.fit import Fit
from glmdiag.results.record import Record
from glmdiag.results.wording import joined


def caveat_of(fit: Any) -> str:
    """Why a fit's tests and intervals do not mean what they usually do; empty if they do."""
    wald = record_of(fit).model.wald
    return wald.caveat if wald else ""


def caveat_notes(fits: Mapping[str, Any]) -> list[str]:
    caveats = _headings_by_text({name: caveat_of(fit) for name, fit in fits.items()})
    return [f"No stars for {headings}. {text}" for text, headings in caveats.items() if text]


def ratio_note(
    kinds: Mapping[str, str], estimates: Mapping[str, pd.DataFrame], intercept: str | None, method: str
) -> str:
    """What the estimates are, if any is exponentiated. `kinds` has each fit's kind of ratio, or is empty."""
    if not any(kinds.values()):
        return ""
    groups = _headings_by_text({name: f"{kind or 'coefficient'}s" for name, kind in kinds.items()})
    note = "; ".join(kind + f" in {headings}" * (len(groups) > 1) for kind, headings in groups.items())
    if any(kind.endswith("ratio") and intercept in estimates[name].index for name, kind in kinds.items()):
        note += "; the intercept is the baseline, not a ratio"
    return f"{note[0].upper()}{note[1:]}." + " A ratio's standard error is by the delta method." * (
        not method
    )


def rows_note(fits: Mapping[str, Any]) -> str:
    """Empty if all the fits use the same rows of data."""
    (heading, first), *rest = fits.items()
    others = [name for name, fit in rest if not _same_rows(first, fit)]
    if not others:
        return ""
    return (
        f"The fits use different rows: those of {joined(others)} are not those of {heading}, so their measures of "
        "fit cannot be compared."
    )


def _headings_by_text(texts: Mapping[str, str]) -> dict[str, str]:
    return {text: joined([name for name in texts if texts[name] == text]) for text in texts.values()}


def _same_rows(first: Any, second: Any) -> bool:
    """The same labels with the same responses, or else the same data under other labels."""
    if first.nobs != second.nobs or not (isinstance(first, Fit) and isinstance(second, Fit)):
        return first.nobs == second.nobs  # of partitioned data, only the count is at hand
    one, other = record_of(first), record_of(second)
    mine, theirs = _by_label(one), _by_label(other)
    if mine.index.is_unique and theirs.index.is_unique and theirs.index.isin(mine.index).all():
        theirs = theirs.reindex(mine.index)
    shared = mine.columns.intersection(theirs.columns)
    if mine.index.equals(theirs.index) and np.array_equal(mine[shared], theirs[shared]):
        return True
    mine, theirs = (fit.cases.frame.iloc[fit.cases.rows[fit.model.active]] for fit in (one, other))
    shared = mine.columns.intersection(theirs.columns)
    return len(shared) > 0 and mine[shared].reset_index(drop=True).equals(
        theirs[shared].reset_index(drop=True)
    )


def _by_label(fit: Record) -> pd.DataFrame:
    """The case weights of the rows in use, and their response under its name, if it is in numbers."""
    columns = {"": fit.model.case_weights}
    if isinstance(fit.cases, Design) and (response := fit.cases.response).levels is None:
        columns[response.name] = response.values.reshape(len(response.values), -1)[:, 0]
    return pd.DataFrame(columns, fit.cases.labels)[fit.model.active]
