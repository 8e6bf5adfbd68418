"""Several models in one table, in the manner of R's modelsummary."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from glmdiag._checks import flag, number, whole_number
from glmdiag.errors import GlmdiagError
from glmdiag.report._layout import MARK, value_text
from glmdiag.report.document import Note, Summary, Table
from glmdiag.report.numbers import format_decimals, format_interval, is_missing

REFERENCE = "ref."
# R's dot for p < 0.1 would read as a second decimal point here.
_STARS = {"+": 0.1, "*": 0.05, "**": 0.01, "***": 0.001}

Entry = Mapping[str, Any]


@dataclass(frozen=True)
class Style:
    """How estimates are printed."""

    digits: int  # decimals
    stars: Mapping[str, float]  # from the largest limit to the smallest
    pvalues: bool
    interval: str  # such as "95% Wald"; empty for standard errors
    opening: str = ""  # what the note under the table says first

    @classmethod
    def of(cls, digits: Any = 3, stars: Any = True, pvalues: Any = False, interval: str = "") -> "Style":
        return cls(whole_number("digits", digits, low=0), _limits(stars), flag("pvalues", pvalues), interval)


def model_table(
    estimates: Mapping[str, pd.DataFrame],
    sections: Sequence[Mapping[str, Mapping[str, object]]],
    style: Style,
) -> Summary:
    """Set models side by side: each estimate above its standard error or interval, then sections of facts.

    The mappings are keyed by the model's name. A frame of `estimates` is indexed by term, with the columns
    `estimate`, `std_error`, `p_value`, `lower`, `upper`, `reference` and `order`, which sorts the rows. A term
    or a fact that a model lacks is left blank.
    """
    models = [frame.to_dict("index") for frame in estimates.values()]
    places = {term: entry["order"] for model in models for term, entry in model.items()}
    rows: list[tuple[object, Sequence[str]]] = []
    for term in sorted(places, key=places.__getitem__):
        first, *rest = zip(*(_lines(model.get(term), style) for model in models), strict=True)
        rows += [(term, first), *(("", line) for line in rest if any(line))]
    rules = []
    for section in sections:
        about = [section[name] for name in estimates]
        names = dict.fromkeys(row for each in about for row in each)
        rules += [len(rows)] if rows and names else []
        rows += [(row, [_fact(each.get(row), style.digits) for each in about]) for row in names]

    index = pd.Index([name for name, _ in rows], dtype=object, tupleize_cols=False)
    frame = pd.DataFrame([cells for _, cells in rows], index=index, columns=list(estimates))
    table = Table(frame, formats=dict.fromkeys(estimates, "printed"), rules=rules)
    note = _note([entry for model in models for entry in model.values()], style)
    return Summary("", [table, Note(note)] if note else [table])


def _limits(stars: Any) -> dict[str, float]:
    if isinstance(stars, Mapping):
        given = {mark: number("stars", limit, 0, 1, strict=True) for mark, limit in stars.items()}
    elif isinstance(stars, float) or (isinstance(stars, Iterable) and not isinstance(stars, str)):
        limits = [stars] if isinstance(stars, float) else stars
        falling = sorted((number("stars", limit, 0, 1, strict=True) for limit in limits), reverse=True)
        given = {"*" * count: limit for count, limit in enumerate(falling, 1)}
    else:
        return _STARS if flag("stars", stars) else {}
    for mark in given:
        if not (isinstance(mark, str) and re.fullmatch(MARK, mark)):
            raise GlmdiagError(
                f"stars: {mark!r} cannot follow a number as its mark. Use up to four symbols or letters, as in "
                "{'*': 0.05}."
            )
    if len(set(given.values())) < len(given):
        raise GlmdiagError(f"stars={stars!r} repeats a limit. Give each mark its own.")
    return dict(sorted(given.items(), key=lambda item: -item[1]))


def _lines(entry: Entry | None, style: Style) -> tuple[str, str, str]:
    """The estimate, its standard error or interval, and its p-value."""
    if entry is None or entry["reference"]:
        return "" if entry is None else REFERENCE, "", ""
    p, spread = entry["p_value"], ""
    marks = [mark for mark, limit in style.stars.items() if p < limit]
    if not is_missing(entry["std_error"]):
        spread = (
            format_interval(entry["lower"], entry["upper"], style.digits)
            if style.interval
            else f"({format_decimals(entry['std_error'], style.digits)})"
        )
    test = "" if not style.pvalues or is_missing(p) else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"
    return format_decimals(entry["estimate"], style.digits) + "".join(marks[-1:]), spread, test


def _fact(value: object, digits: int) -> str:
    if value is None:
        return ""
    return format_decimals(value, digits) if isinstance(value, float) else value_text(value)


def _note(entries: Sequence[Entry], style: Style) -> str:
    has_errors, has_tests = (
        any(not is_missing(entry[column]) for entry in entries) for column in ("std_error", "p_value")
    )
    spread = f"{style.interval} confidence intervals in brackets."
    legend = ", ".join(f"{mark} p < {limit:g}" for mark, limit in style.stars.items())
    tested = has_tests and (style.pvalues or bool(legend))
    sentences = [
        style.opening,
        (spread if style.interval else "Standard errors in parentheses.") * has_errors,
        "Tests are Wald's." * (tested and "profile" in style.interval),
        f"{legend}." * (has_tests and bool(legend)),
    ]
    return " ".join(filter(None, sentences))
