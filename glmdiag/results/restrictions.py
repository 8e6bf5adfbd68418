"""From the terms, combinations and equations that a caller names to the rows of a joint Wald test."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.targets import WaldStatistic
from glmdiag.errors import FitError, GlmdiagError
from glmdiag.formula import Design
from glmdiag.formula.model_terms import find_term
from glmdiag.protocol import Model, required
from glmdiag.results.contrasts import contrast_of
from glmdiag.results.record import Record

_EQUALS = re.compile(r"(?<![<>=!])==?(?!=)")


def as_list(given: Any, argument: str) -> list[Any]:
    """One hypothesis or several. A list of numbers is one, and so is a Series or dict of weights."""
    if isinstance(given, pd.DataFrame):
        items = [row for _, row in given.iterrows()]
    elif isinstance(given, str | Mapping | pd.Series) or not np.iterable(given):
        items = [given]
    else:
        items = list(given)
        items = (
            [items] if items and all(isinstance(each, int | float | np.number) for each in items) else items
        )
    if not items:
        raise GlmdiagError(f"{argument} is empty. Name one or more terms, coefficients or combinations.")
    return items


def as_nulls(null: Any, count: int) -> Array:
    try:
        values = np.broadcast_to(np.asarray(null, float), count)
    except (TypeError, ValueError):
        values = np.full(count, np.nan)
    if not np.isfinite(values).all():
        raise GlmdiagError(f"null={null!r} must be a finite number, or one for each of the {count} tested.")
    return values


def joint_test(fit: Record, terms: Any, null: Any = 0.0) -> WaldStatistic:
    wald = required(fit.model.wald, "A Wald test", "wald")
    items = as_list(terms, "terms")
    parts = [_rows_of(fit, item) for item in items]
    rows, values = np.vstack([rows for rows, _ in parts]), np.concatenate([values for _, values in parts])
    nulls = as_nulls(null, len(rows))
    if nulls.any() and values.any():
        raise GlmdiagError(
            "The hypothesis has values both in its equations and in null=. Give them in one place."
        )
    values = values + nulls
    distinct = np.sort(np.unique(np.column_stack([rows, values]), axis=0, return_index=True)[1])
    rows, values = rows[distinct], values[distinct]
    scaled = rows[:, rows.any(axis=0)] / np.abs(rows[:, rows.any(axis=0)]).max(axis=0)
    if np.linalg.matrix_rank(scaled / np.abs(scaled).max(axis=1, keepdims=True)) < len(rows):
        raise GlmdiagError(
            "terms: some of these restrictions follow from, or contradict, others. Leave those out."
        )
    named = ", ".join(item if isinstance(item, str) else "a linear combination" for item in items)
    as_f = wald.df != np.inf
    return WaldStatistic(f"Wald {'F' if as_f else 'chi-squared'} of {named}", rows, values, bool(as_f))


def rows_for_columns(model: Model, columns: IntArray) -> Array:
    """One for each of `columns` that is not aliased."""
    kept = columns[~model.undetermined[columns]]
    rows = np.zeros((len(kept), len(model.coef)))
    rows[np.arange(len(kept)), kept] = 1.0
    return rows


def can_stand_in(model: Model, columns: IntArray) -> bool:
    """Whether some aliased column outside `columns` would take their place if they went."""
    others = np.setdiff1d(np.flatnonzero(model.undetermined), columns)
    rows = np.zeros((len(others), len(model.coef)))
    rows[np.arange(len(others)), others] = 1.0
    return bool(len(others) and model.confounded(rows)[columns].any())


def _rows_of(fit: Record, item: Any) -> tuple[Array, Array]:
    if isinstance(item, str) and item not in fit.terms:
        if isinstance(fit.cases, Design) and (term := find_term(fit.cases, item)):
            columns = fit.coefficients_of(term.columns)
            rows = rows_for_columns(fit.model, columns)
            lost = fit.result().status != "ok" and len(rows) < len(columns)
            if lost or not len(rows):
                missing = np.array(fit.terms, object)[columns[fit.model.undetermined[columns]]]
                raise FitError(
                    f"terms: {item} cannot be tested, because the fit does not determine {listing(missing)}. Merge "
                    "or remove the levels concerned; after a deletion, use refit(..., relearn=True)."
                )
            return rows, np.zeros(len(rows))
        for sign in _EQUALS.finditer(item):
            left, right = item[: sign.start()].strip(), item[sign.end() :].strip()
            if sum(map(left.count, "([")) == sum(map(left.count, ")]")):
                return _equation(fit, left, right)
    return contrast_of(item, fit.params, "terms").contrast[None], np.zeros(1)


def _equation(fit: Record, left: str, right: str) -> tuple[Array, Array]:
    try:
        value = float(right)
    except ValueError:
        left, value = f"{left} - ({right})", 0.0
    return contrast_of(left, fit.params, "terms").contrast[None], as_nulls(value, 1)
