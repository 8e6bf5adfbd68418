"""Phrases that the summaries of different models share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glmdiag._typing import IntArray
from glmdiag.protocol import Status
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of

CONSEQUENCES = {
    "rank_lost": "some coefficient is no longer determined",
    "separated": "the data are separated",
    "not_converged": "the fit does not converge",
    "class_lost": "one class has no case left",
    "failed": "the fit raises an error",
}


def describe_counts(nobs: float, *counts: Any, more: Mapping[str, int] | None = None) -> str:
    """How many cases a fit used, and what became of the other rows. Each count is among the one before."""
    rows, chosen, complete, kept, active = counts
    others = {
        "dropped for missing values": chosen - complete,
        "outside the subset": rows - chosen,
        "deleted": complete - kept,
        "of weight 0": kept - active,
        **(more or {}),
    }
    remarks = "; ".join(f"{count_of(count, 'row')} {fate}" for fate, count in others.items() if count)
    return f"{nobs:,.10g}" + (f" ({remarks})" if remarks else "")


def listed_labels(
    labels: Sequence[Any], conjunction: str = "and", *, noun: str = "case", more: int = 0
) -> str:
    """Name cases in a sentence: "case 3", "cases 3, 7 and 9", or "groups a, b and 12 more"."""
    texts = [f"({label_text(label)})" if isinstance(label, tuple) else label_text(label) for label in labels]
    if more:
        texts.append(f"{more:,} more" if conjunction == "and" else f"any of {more:,} more")
    if len(texts) == 1:
        return f"{noun} {texts[0]}"
    return f"{noun}{'s' if conjunction == 'and' else ''} {joined(texts, conjunction)}"


def joined(texts: Sequence[str], conjunction: str = "and") -> str:
    """Such as "a, b and c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def describe_losses(labels: Any, status: IntArray, noun: str = "case", most: int = 8) -> list[str]:
    """A sentence for each way in which deleting one of some cases leaves no fit."""
    sentences = []
    for code in np.unique(status[status != Status.OK]):
        alike = labels[status == code]
        named = listed_labels(alike[:most], "or", noun=noun, more=max(len(alike) - most, 0))
        sentences.append(f"Without {named}, {CONSEQUENCES[Status(code).name.lower()]}.")
    return sentences
