"""Phrases that the summaries of different models share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmdiag.formula import Design
from glmdiag.models.protocol import Model
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of


def describe_cases(design: Design, model: Model, nobs: float) -> str:
    """How many cases a fit used, and what became of the other rows."""
    deleted = np.count_nonzero(model.case_weights == 0)
    others = {
        "dropped for missing values": design.n_missing,
        "outside the subset": len(design.frame) - len(design.rows) - design.n_missing,
        "deleted": deleted,
        "of weight 0": np.count_nonzero(~model.active) - deleted,
    }
    remarks = "; ".join(f"{count_of(count, 'row')} {fate}" for fate, count in others.items() if count)
    return f"{nobs:,.10g}" + (f" ({remarks})" if remarks else "")


def listed_labels(labels: Sequence[Any], conjunction: str = "and") -> str:
    """Name cases in a sentence: "case 3", or "cases 3, 7 and 9"."""
    texts = [f"({label_text(label)})" if isinstance(label, tuple) else label_text(label) for label in labels]
    if len(texts) == 1:
        return f"case {texts[0]}"
    return f"{'cases' if conjunction == 'and' else 'case'} {', '.join(texts[:-1])} {conjunction} {texts[-1]}"
