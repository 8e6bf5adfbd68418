"""A fit's coefficients as a table or a forest plot shows them: with limits, as ratios, beside reference levels."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from glmdiag.errors import UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.formula.mapped import formula_of
from glmdiag.results.estimates import Estimates, record_of
from glmdiag.results.record import Record

INTERVALS = {"wald": "Wald", "profile": "profile-likelihood"}
_RATIOS = {"logit": "odds ratio", "cloglog": "hazard ratio"}
_LOG_RATIOS = {"binomial": "risk ratio", "poisson": "rate ratio", "negative_binomial": "rate ratio"}


def coefficient_rows(fit: Estimates, *, exponentiate: bool, method: str, level: float) -> pd.DataFrame:
    """By name: `estimate`, `std_error`, `p_value`, `lower` and `upper`, missing where the fit has none.

    A ratio's limits are those of the coefficient, exponentiated, and its standard error is the delta method's.
    """
    rows = fit.tidy().set_index("term").reindex(columns=["estimate", "std_error", "p_value"])
    rows["lower"] = rows["upper"] = np.nan
    if method and record_of(fit).model.wald is not None:
        try:
            rows[["lower", "upper"]] = fit.conf_int(1 - level, method=method).to_numpy()
        except UnsupportedError as error:  # it names the argument of conf_int
            raise type(error)(str(error).replace("method=", "interval=")) from None
    if exponentiate:
        with np.errstate(over="ignore"):
            rows[["estimate", "lower", "upper"]] = np.exp(rows[["estimate", "lower", "upper"]])
        rows["std_error"] *= rows["estimate"]
    return rows.assign(reference=False)


def with_reference_levels(rows: pd.DataFrame, fit: Record, value: float) -> pd.DataFrame:
    """Add a row for each factor's reference level, in its place among the levels."""
    order = list(rows.index)
    for names, place in reference_levels(fit).values():
        at = order.index(names[place - 1]) + 1 if place else order.index(names[1])
        order.insert(at, names[place])
    added = ~pd.Index(order).isin(rows.index)
    rows = rows.reindex(order).assign(reference=added)
    return rows.assign(estimate=rows["estimate"].mask(added, value))


def reference_levels(fit: Record) -> dict[str, tuple[list[str], int]]:
    """For each main effect in treatment coding: a name for every level, and which of them is the reference."""
    encoding = formula_of(fit.cases.encoding) if isinstance(fit.cases, Design) else None
    if encoding is None or fit.names is None:
        return {}
    found, terms = {}, pd.Index(fit.names)
    main_effects = [term.parts[0] for term in encoding.layouts if len(term.parts) == 1]
    for equation, part in product(fit.equations, main_effects):
        if part.coding is None or (place := part.coding.baseline) is None:
            continue
        variable, levels = equation + encoding.labels[part.variable], encoding.variables[part.variable].levels
        names = [f"{variable}[T.{level}]" for level in levels or ()]
        own = terms.isin(names)
        # Where the reference has lost its cases, or the factor is aliased, the estimates are not against it.
        against = (own & ~fit.model.undetermined)[None].astype(float)
        as_coded = own.sum() == len(names) - 1 and names[place] not in terms
        if as_coded and against.any() and fit.model.determines(against):
            found[variable] = names, place
    return found


def ratio_name(fit: Any) -> str:
    """What an exponentiated coefficient is called. It warns if the link gives that no meaning."""
    family, link = getattr(fit, "family", ""), getattr(fit, "link", None)
    if family == "multinomial":
        return "relative risk ratio"
    if link == "log":
        return _LOG_RATIOS.get(family.removeprefix("quasi"), "mean ratio")
    if link not in (None, *_RATIOS) and "log" not in fit.formula.partition("~")[0]:
        warn(
            f"exponentiate=True: under the {link} link, an exponentiated coefficient is not a ratio of odds, "
            "risks or rates. Leave it out; a table takes one True or False for each fit."
        )
    return _RATIOS.get(link or "", "exponentiated coefficient")
