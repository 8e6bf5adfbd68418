"""Tests of a fit's terms: added in order, or dropped one at a time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing, one_of, suggestion
from glmdiag._typing import IntArray
from glmdiag.errors import GlmdiagError, UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.formula.model_terms import ModelTerm, find_term, terms_of
from glmdiag.protocol import Model, Status, required
from glmdiag.results.analysis.wald_tests import (
    describe_errors,
    joint_columns,
    require_estimates,
    wald_columns,
)
from glmdiag.results.hypothesis import HypothesisTests
from glmdiag.results.record import Record
from glmdiag.results.regression import Goodness
from glmdiag.results.restrictions import as_list, can_stand_in, rows_for_columns

Row = dict[str, float]


def uses_deviance(fit: Record, test: Any, what: str) -> bool:
    """Whether to test by the change of deviance, or by Wald's statistic."""
    other, wald = fit.regression_for(what).other_objective, required(fit.model.wald, what, "wald")
    require_estimates(fit, what)
    if test is None:
        return not other and wald.kind == "model"
    if one_of("test", test, ("deviance", "wald")) == "wald":
        return False
    if other:
        raise UnsupportedError(
            f"With {other} the estimates do not minimise the deviance, so its change is no test. Use test='wald'."
        )
    if wald.kind != "model":
        warn(_ignores(wald.kind))
    return True


def _ignores(kind: str) -> str:
    return (
        f"Tests by deviance assume the model's own variance and independent rows, and ignore the fit's standard "
        f"errors ({kind}). test='wald' uses those."
    )


def deviance_row(smaller: Goodness, larger: Goodness, dispersion: float | None, df_resid: float) -> Row:
    df, change = round(smaller.df_resid - larger.df_resid), smaller.deviance - larger.deviance
    if smaller.theta != larger.theta and None not in (smaller.theta, larger.theta):
        change = 2 * (larger.log_likelihood - smaller.log_likelihood)
    change = float(np.maximum(change, 0.0)) if df else 0.0
    if dispersion is None:
        row = joint_columns(change if df else np.nan, df, np.inf)
    else:
        row = joint_columns(change / df / dispersion if df and dispersion > 0 else np.nan, df, df_resid)
    return row | {"deviance_change": change}


def result_of(
    title: str, fit: Record, table: pd.DataFrame, by_deviance: bool, notes: Sequence[str]
) -> HypothesisTests:
    """With what the reader must know of any such table."""
    wald, is_f = required(fit.model.wald, title, "wald"), "df_resid" in table
    if by_deviance:
        said = ["F tests of the change of deviance." if is_f else "Likelihood ratio tests, by chi-squared."]
        said += [_ignores(wald.kind)] * (wald.kind != "model")
        if fit.model.status == Status.SEPARATED:
            said.append("The fit is separated, so its deviance is a limit, and the p-values are rough.")
    else:
        said = [f"Wald {'F' if is_f else 'chi-squared'} tests.", *describe_errors(wald)]
    if (aliased := table["df"] == 0).any():
        said.append(f"There is nothing to test for {listing(table.index[aliased])}: its columns are aliased.")
    if (failed := table["statistic"].isna() & (table["df"] > 0)).any():
        reason = (
            "a fit did not converge, or there is no dispersion"
            if by_deviance
            else "a coefficient has no unique, finite estimate, or the covariance is singular"
        )
        said.append(f"There is no test for {listing(table.index[failed])}: {reason}.")
        warn(said[-1])
    return HypothesisTests(title, table[_shown(table)], [*notes, *said])


def _shown(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name in ("statistic", "df", "pvalue") or table[name].notna().any()]


def sequential(fit: Record, test: Any) -> HypothesisTests:
    by_deviance, regression = uses_deviance(fit, test, "anova()"), fit.regression_for("anova()")
    design, terms = _terms(fit, "anova()")
    if design.instruments:
        raise UnsupportedError(
            "With instruments, leaving out the later terms changes what identifies the earlier ones. Use drop1() or "
            "wald_test()."
        )
    start = np.arange(int(design.has_intercept))
    steps = [
        np.sort(np.concatenate([start, *(term.columns for term in terms[:count])]))
        for count in range(len(terms))
    ]
    notes = ["Each term is tested after those above it, and without those below."]
    if by_deviance:
        fits = [*map(regression.goodness, steps), full := regression.goodness()]
        rows = [
            deviance_row(before, after, full.dispersion, full.df_resid) | {"deviance": after.deviance}
            for before, after in pairwise(fits)
        ]
        notes += _theta_note(full)
    else:
        rows = [
            _wald_row(fit, regression.submodel(columns), np.searchsorted(columns, term.columns))
            for term, columns in zip(terms, steps[1:], strict=False)
        ]
        rows.append(_wald_row(fit, fit.model, terms[-1].columns))
    return result_of(f"Terms added in order: {design.formula}", fit, _table(rows, terms), by_deviance, notes)


def dropping_each(fit: Record, named: Any, test: Any) -> HypothesisTests:
    by_deviance, regression = uses_deviance(fit, test, "drop1()"), fit.regression_for("drop1()")
    design, terms = _terms(fit, "drop1()")
    title = f"Dropping each term: {design.formula}"
    margins = [term.label for term in terms if term.containing(terms)]
    if named is None:
        chosen = [term for term in terms if term.label not in margins]
        notes = [f"Not tested, being part of an interaction: {', '.join(margins)}."] * bool(margins)
    else:
        chosen = [_named_term(design, name) for name in as_list(named, "terms")]
        notes = [
            f"{term.label} is part of an interaction, so its test depends on how the other variables there are coded."
            for term in chosen
            if term.label in margins
        ]
    if by_deviance:
        full, every = regression.goodness(), np.arange(len(design.names))
        # As in R's drop1, and unlike its anova, the dispersion is the deviance's and not Pearson's.
        dispersion = (
            full.dispersion and full.deviance / full.df_resid if full.df_resid > 0 else full.dispersion
        )
        rows = [
            deviance_row(rest, full, dispersion, full.df_resid) | {"deviance": rest.deviance, "aic": rest.aic}
            for rest in (regression.goodness(np.setdiff1d(every, term.columns)) for term in chosen)
        ]
        aic = f", and the AIC {full.aic:.6g}" * bool(np.isfinite(full.aic))
        notes += [f"With every term, the deviance is {full.deviance:.6g}{aic}.", *_theta_note(full)]
    elif (
        test is None
        and (ratio := regression.penalised_ratio)
        and fit.model.wald
        and fit.model.wald.kind == "model"
    ):
        fitted = [term.columns[~fit.model.undetermined[term.columns]] for term in chosen]
        rows = [joint_columns(ratio(each) if len(each) else np.nan, len(each), np.inf) for each in fitted]
        return HypothesisTests(
            title, _table(rows, chosen), [*notes, "Penalised likelihood-ratio tests, by chi-squared."]
        )
    else:
        rows = [_wald_row(fit, fit.model, term.columns) for term in chosen]
    return result_of(title, fit, _table(rows, chosen), by_deviance, notes)


def _terms(fit: Record, what: str) -> tuple[Design, list[ModelTerm]]:
    design = fit.cases
    assert isinstance(design, Design)
    if not (terms := terms_of(design)):
        raise GlmdiagError(f"{what} has no term to test: the model has only an intercept.")
    return design, terms


def _named_term(design: Design, name: Any) -> ModelTerm:
    if isinstance(name, str) and (term := find_term(design, name)):
        return term
    labels = [term.label for term in terms_of(design)]
    raise GlmdiagError(
        f"terms: there is no term {name!r}; there are {listing(labels, 12)}.{suggestion(name, labels)}"
    )


def _wald_row(fit: Record, model: Model, of_design: IntArray) -> Row:
    """`model` is the fit, or that to some of its columns."""
    columns = replace(fit, model=model).coefficients_of(of_design)
    rows = rows_for_columns(model, columns)
    if model.status == Status.OK:
        testable = not can_stand_in(model, columns)
    else:
        testable = len(rows) == len(columns) and model.determines(rows)
    if testable:
        return wald_columns(model, rows)
    return joint_columns(np.nan, len(rows) or len(columns), required(model.wald, "A Wald test", "wald").df)


def _table(rows: list[Row], terms: Sequence[ModelTerm]) -> pd.DataFrame:
    return pd.DataFrame(rows, pd.Index([term.label for term in terms], name="term"))


def _theta_note(full: Goodness) -> list[str]:
    if full.theta is None:
        return []
    return [
        f"As in R, theta is held at {full.theta:.4g} in the smaller fits, which overstates the evidence. "
        "gd.anova(small, large) estimates it in each."
    ]
