"""The rows below a table's coefficients: absorbed effects, counts and measures of fit."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from glmdiag.formula import Design
from glmdiag.formula.mapped import formula_of
from glmdiag.results.coefficient_names import TIMES, Key, aliases_of
from glmdiag.results.estimates import record_of
from glmdiag.results.record import Record
from glmdiag.results.tuning import is_weighted

_GLANCE_ROWS = {
    "nobs": "Observations",
    "r_squared": "R-squared",
    "deviance": "Deviance",
    "aic": "AIC",
    "n_support": "Support vectors",
    "training_error": "Training error",
}

ByFit = dict[str, dict[str, Any]]  # by the column's heading, and then by row


def fact_rows(fit: Any) -> dict[str, Any]:
    glance = fit.glance().to_dict("records")[0]
    if pd.notna(glance.get("r_squared")):
        glance.pop("deviance", None)
    if getattr(fit, "firth", False):  # these do not compare two such fits
        glance |= {"deviance": None, "aic": None}
    facts = {row: glance[key] for key, row in _GLANCE_ROWS.items() if pd.notna(glance.get(key))}
    facts |= {row: f"{facts[row]:.3f}" for row in ("R-squared", "Training error") if row in facts}
    model = record_of(fit).model
    if "Training error" in facts and is_weighted(model):
        facts["Weighted training error"] = facts.pop("Training error")
    if model.wald is not None and model.wald.kind != "model":
        facts["Standard errors"] = model.wald.kind
        if clusters := getattr(record_of(fit).cases, "cluster_name", None):
            facts["Standard errors"] += f" by {clusters}" * (clusters != "cluster")
    if "tau" in glance:
        facts["Quantile"] = f"{glance['tau']:g}"
    if getattr(fit, "lam", 0):
        facts["Penalty"] = f"{fit.lam:g}"
    options = {"l1_ratio": "L1 share of the penalty", "epsilon": "Epsilon"}
    facts |= {
        row: f"{value:g}" for name, row in options.items() if (value := getattr(fit, name, None)) is not None
    }
    if fit.status != "ok":
        facts["Status"] = fit.status
    return facts


def in_order(facts: ByFit) -> ByFit:
    """Give every fit the same rows in the usual order, with None for those that it lacks."""
    used = [row for each in facts.values() for row in each]
    rows = [row for row in [*_GLANCE_ROWS.values(), "Standard errors", "Status", *used] if row in used]
    return {name: {row: each.get(row) for row in rows} for name, each in facts.items()}


def absorbed_rows(fits: Mapping[str, Record], label_of: Callable[[str], str]) -> ByFit:
    """A yes/no row for each effect that some fit absorbs. A fit that has it as dummies has it too."""
    labels: dict[Key, str] = {}
    for effect in (effect for fit in fits.values() for effect in fit.absorbed):
        label = label_of(effect)
        label = TIMES.join(map(label_of, effect.split("^"))) if label == effect else label
        labels.setdefault(_key(effect), f"{label} fixed effects")
    rows: ByFit = {}
    for name, fit in fits.items():
        held = {*map(_key, fit.absorbed), *(_dummies(fit) if labels else ())}
        rows[name] = {}
        for key, label in labels.items():  # effects that were given one label share a row
            rows[name][label] = "yes" if key in held else rows[name].get(label, "no")
    return rows


def _key(effect: str) -> Key:
    return tuple(sorted(part.strip("` ") for part in effect.split("^")))


def _dummies(fit: Record) -> set[Key]:
    """The terms made of factors alone, by their columns."""
    if not isinstance(fit.cases, Design) or (formula := formula_of(fit.cases.encoding)) is None:
        return set()
    factors = [term for term in formula.layouts if all(part.coding for part in term.parts)]
    return {aliases_of(term.label(formula.labels))[2] for term in factors}
