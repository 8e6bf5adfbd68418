"""`gd.table`: its arguments, and the order of its parts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import confidence_level, flag, one_of
from glmdiag._work import Work
from glmdiag.errors import GlmdiagError
from glmdiag.report.document import Note, Summary
from glmdiag.report.labels import label_text
from glmdiag.report.side_by_side import Style, model_table
from glmdiag.results.coefficient_names import renamer
from glmdiag.results.coefficient_rows import (
    INTERVALS,
    coefficient_rows,
    ratio_name,
    with_reference_levels,
)
from glmdiag.results.comparison.deletions import Deletions
from glmdiag.results.comparison.facts import absorbed_rows, fact_rows, in_order
from glmdiag.results.comparison.notes import caveat_notes, caveat_of, ratio_note, rows_note
from glmdiag.results.comparison.terms import aligned, differ_in_reference, shown_rows
from glmdiag.results.estimates import Estimates, record_of


def table(
    fits: Mapping[Any, Any] | Sequence[Any],
    *,
    keep: Any = None,
    drop: Any = None,
    rename: Any = None,
    exponentiate: bool | Sequence[bool] = False,
    interval: bool | str | None = None,
    level: float = 0.95,
    pvalues: bool = False,
    reference: bool | None = None,
    stars: bool | Mapping[str, float] | Sequence[float] = True,
    digits: int = 3,
    robustness: str | None = None,
    cooks: bool = False,
    flip: str | None = None,
    by: Any = None,
    max_fraction: float = 0.1,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Summary:
    """Set models side by side, as R's ``modelsummary`` and gtsummary's ``tbl_regression``.

    ``x:z`` and ``z:x`` share a row, absorbed effects are yes/no rows, and a note says if the fits use different
    rows of data.

    Parameters
    ----------
    fits : result, or sequence or dict of results
        A dict's keys head the columns.
    keep : str, compiled pattern or list of them, optional
        The coefficients to show, in this order. A term, or a factor's column, stands for all its coefficients,
        and so does a class of `multinom`.
    drop : str, compiled pattern or list of them, optional
        Coefficients to hide, named in the same way; or rows such as "AIC".
    rename : dict or callable, optional
        Labels, by the name of a coefficient, a variable, an absorbed effect or a row such as "Observations". A
        variable's label carries over to its levels and interactions. Coefficients of different fits that get
        the same label share a row. A function takes a coefficient's name.
    exponentiate : bool or sequence of bool, default False
        Show ``exp(b)``: odds, risk or rate ratios. A sequence has one value for each fit.
    interval : bool or {"wald", "profile"}, optional
        Show confidence intervals, as `conf_int` makes them, in place of standard errors; the default for ratios.
        A ratio's limits are the coefficient's, exponentiated, and its standard error is ``exp(b) se``.
    level : float, default 0.95
        The confidence level, of the intervals and for `robustness`.
    pvalues : bool, default False
        Add each coefficient's p-value.
    reference : bool, optional
        Give each factor's reference level a row. By default it has one with ratios or intervals, and where the
        fits differ in it.
    stars : bool, dict or sequence of float, default True
        Marks for small p-values: ``{"*": 0.05, "**": 0.01}``, or limits such as ``(0.1, 0.05, 0.01)`` for one,
        two and three stars. True gives ``+`` below 0.1, and stars below 0.05, 0.01 and 0.001.
    digits : int, default 3
        Decimals.
    robustness : str, optional
        A coefficient or a combination. Add rows for the fewest cases found whose deletion changes its
        significance and its sign, from each fit's `robustness`.
    cooks : bool, default False
        Add a row for the largest exact Cook's distance, and its case.
    flip : str, optional
        Add a row for the fewest cases found whose deletion changes this coefficient's sign.
    by : str, list of str, array_like or Series, optional
        Delete whole groups, for `robustness`, `cooks` and `flip`.
    max_fraction : float, default 0.1
        For `robustness` and `flip`: give up beyond this share of the cases.
    n_jobs, progress : optional
        How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

    Returns
    -------
    Summary
        It prints as text and shows as HTML in a notebook; see also its `as_latex` and `as_markdown`.

    Examples
    --------
    >>> fit = gd.glm("got ~ any + distvct", gd.datasets.load("thornton_hiv"), "binomial")
    >>> print(gd.table(fit, keep="any", rename={"any": "Incentive"}, exponentiate=True, digits=2, stars=False))
                          (1)
    Incentive            7.52
                  [6.18, 9.15]
    ...
    """
    named, level = _named(fits), confidence_level("level", level)
    ratios = dict(zip(named, _one_for_each(exponentiate, len(named)), strict=True))
    method = _interval_method(any(ratios.values()) if interval is None else interval)
    style = Style.of(digits, stars, pvalues, f"{100 * level:.6g}% {INTERVALS[method]}" if method else "")
    deletions = Deletions(robustness, cooks, flip, by, level, max_fraction, Work(n_jobs, progress))
    deletions.check(named.values())
    records = {name: record_of(fit) for name, fit in named.items()}
    if reference is None:
        reference = bool(method) or any(ratios.values()) or differ_in_reference(records.values())
    reference = flag("reference", reference)

    estimates: dict[str, pd.DataFrame] = {}
    for name, fit in named.items():
        rows = pd.DataFrame()
        if records[name].names is not None:
            rows = coefficient_rows(fit, exponentiate=ratios[name], method=method, level=level)
            rows = rows.assign(p_value=np.nan) if caveat_of(fit) else rows
            rows = with_reference_levels(rows, records[name], np.nan) if reference else rows
        estimates[name] = rows
    facts = {name: fact_rows(fit) for name, fit in named.items()}
    terms = [term for rows in estimates.values() for term in rows.index]
    measures = [row for each in facts.values() for row in each]
    effects = [
        part for each in records.values() for name in each.absorbed for part in (name, *name.split("^"))
    ]
    label_of = renamer(rename, [*terms, *effects, *measures])
    equations = [equation for each in records.values() for equation in each.equations]
    shown, hidden = shown_rows(terms, measures, keep, drop, equations, by_term=reference)
    estimates = aligned(estimates, shown, label_of)

    fact_label = label_of if isinstance(rename, Mapping) else str
    absorbed, found = absorbed_rows(records, fact_label), deletions.rows(named, label_of)
    facts = {
        name: absorbed[name] | {fact_label(row): value for row, value in each.items() if row not in hidden}
        for name, each in in_order(facts).items()
    }
    intercept = next(
        (label_of(name) for each in records.values() for name in each.intercepts if name in shown), None
    )
    kinds = {name: ratio_name(fit) if ratios[name] else "" for name, fit in named.items()}
    style = replace(style, opening=ratio_note(kinds, estimates, intercept, method))
    # `robustness` gets a section of its own, and the single rows of `cooks` and `flip` follow the facts.
    sections = [facts, found] if robustness else [{name: facts[name] | found[name] for name in named}]
    made = model_table(estimates, sections, style)
    notes = [*caveat_notes(named), rows_note(named), deletions.note(found, label_of)]
    return Summary("", [*made.blocks, *map(Note, filter(None, notes))])


def _named(fits: Any) -> dict[str, Any]:
    if isinstance(fits, Mapping):
        named = {label_text(name): fit for name, fit in fits.items()}
        if len(named) < len(fits):
            raise GlmdiagError("Two keys of fits print alike. Give each column its own heading.")
    else:
        named = {
            f"({place})": fit for place, fit in enumerate(fits if isinstance(fits, Sequence) else [fits], 1)
        }
    strangers = [type(fit).__name__ for fit in named.values() if not isinstance(fit, Estimates)]
    if strangers or not named:
        found = f"a {strangers[0]}" if strangers else "none"
        raise GlmdiagError(
            f"fits must be a list or dict of glmdiag's fits, but it holds {found}. Wrap another library's fit with "
            "gd.from_statsmodels, gd.from_sklearn or gd.from_function."
        )
    return named


def _one_for_each(exponentiate: Any, count: int) -> list[bool]:
    given = list(exponentiate) if np.ndim(exponentiate) else [exponentiate] * count
    if len(given) != count:
        raise GlmdiagError(
            f"exponentiate has {len(given)} values for {count} fits. Give one True or False, or one for each."
        )
    return [flag("exponentiate", each) for each in given]


def _interval_method(interval: Any) -> str:
    """Empty for standard errors."""
    if isinstance(interval, float):
        raise GlmdiagError(
            f"interval={interval} is not a kind of interval. Use interval=True, level={interval}."
        )
    if isinstance(interval, str):
        return one_of("interval", interval, INTERVALS)
    return "wald" if flag("interval", interval) else ""
