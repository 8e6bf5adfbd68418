"""Several models in one table, in the manner of R's modelsummary."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from glmdiag._checks import flag, whole_number
from glmdiag.errors import GlmdiagError
from glmdiag.report import numbers
from glmdiag.report._layout import value_text
from glmdiag.report.document import Note, Summary, Table

_LEGEND = "+ p < 0.1, * p < 0.05, ** p < 0.01, *** p < 0.001."


def model_table(
    estimates: Mapping[str, pd.DataFrame],
    facts: Mapping[str, Mapping[str, object]],
    *,
    digits: int = 3,
    stars: bool = True,
) -> Summary:
    """Set models side by side: each estimate above its standard error, then the facts about each fit.

    Both mappings are keyed by the model's name. A frame of `estimates` is indexed by term and has the
    columns `estimate`, `std_error` and `p_value`. `digits` counts decimals. A term or a fact that a model
    lacks is left blank.
    """
    digits, stars = whole_number("digits", digits, low=0), flag("stars", stars)
    if not estimates:
        raise GlmdiagError("There are no models to set side by side; give at least one.")
    models = [frame.to_dict("index") for frame in estimates.values()]
    about = [facts.get(name, {}) for name in estimates]

    rows: list[tuple[object, list[str]]] = []
    for term in _union(models):
        entries = [model.get(term) for model in models]
        rows.append((term, [_estimate(entry, digits, stars) if entry else "" for entry in entries]))
        errors = [_standard_error(entry, digits) if entry else "" for entry in entries]
        rows += [("", errors)] if any(errors) else []
    first_fact = len(rows)
    rows += [
        (key, [_fact(each[key], digits) if key in each else "" for each in about]) for key in _union(about)
    ]

    index = pd.Index([name for name, _ in rows], dtype=object, tupleize_cols=False)
    frame = pd.DataFrame([cells for _, cells in rows], index=index, columns=list(estimates))
    table = Table(frame, formats=dict.fromkeys(estimates, "printed"), rules=[first_fact])
    notes = ["Standard errors in parentheses."] if _any_given(models, "std_error") else []
    notes += [_LEGEND] if stars and _any_given(models, "p_value") else []
    return Summary("", [table, Note(" ".join(notes))] if notes else [table])


def _union(mappings: Iterable[Mapping[Any, Any]]) -> list[Any]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))


def _any_given(models: Iterable[Mapping[Any, Any]], column: str) -> bool:
    return any(not numbers.is_missing(entry[column]) for model in models for entry in model.values())


def _decimal(x: Any, digits: int) -> str:
    """Round to `digits` decimals, unless that would show a value that is not zero as zero."""
    if numbers.is_missing(x) or not math.isfinite(x):
        return numbers.format_number(x)
    if x != 0 and (round(x, digits) == 0 or abs(x) >= 1e12):
        return f"{x:.{max(digits - 1, 1)}e}"
    return f"{x + 0.0:.{digits}f}"


def _estimate(entry: Mapping[str, Any], digits: int, stars: bool) -> str:
    # R's dot for p < 0.1 would read as a second decimal point here.
    code = numbers.stars(entry["p_value"]).replace(".", "+") if stars else ""
    return _decimal(entry["estimate"], digits) + code


def _standard_error(entry: Mapping[str, Any], digits: int) -> str:
    return "" if numbers.is_missing(entry["std_error"]) else f"({_decimal(entry['std_error'], digits)})"


def _fact(value: object, digits: int) -> str:
    if value is None:
        return ""
    return _decimal(value, digits) if isinstance(value, float) else value_text(value)
