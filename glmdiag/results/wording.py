"""Phrases that the summaries of different models share."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from glmdiag.report.document import Note, SummaryBlock, Table
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of

_MOST_ESTIMATES = 20


def estimates_only(params: pd.Series) -> list[SummaryBlock]:
    """The first few coefficients, without tests."""
    table = Table(params.iloc[:_MOST_ESTIMATES].to_frame("Estimate"), formats={"Estimate": "estimate"})
    more = len(params) - _MOST_ESTIMATES
    return (
        [table, Note(f"{count_of(more, 'more coefficient')} not shown; see params.")] if more > 0 else [table]
    )


def describe_counts(nobs: float, *, missing: int, outside: int, deleted: int, weightless: int) -> str:
    """How many cases a fit used, and what became of the other rows."""
    others = {
        "dropped for missing values": missing,
        "outside the subset": outside,
        "deleted": deleted,
        "of weight 0": weightless,
    }
    remarks = "; ".join(f"{count_of(count, 'row')} {fate}" for fate, count in others.items() if count)
    return f"{nobs:,.10g}" + (f" ({remarks})" if remarks else "")


def listed_labels(
    labels: Sequence[Any], conjunction: str = "and", *, noun: str = "case", more: int = 0
) -> str:
    """Name cases in a sentence: "case 3", "cases 3, 7 and 9", or "groups a, b and 12 more"."""
    texts = [f"({label_text(label)})" if isinstance(label, tuple) else label_text(label) for label in labels]
    if more:
        texts.append(f"{more:,} more")
    if len(texts) == 1:
        return f"{noun} {texts[0]}"
    return f"{noun}{'s' if conjunction == 'and' else ''} {', '.join(texts[:-1])} {conjunction} {texts[-1]}"
