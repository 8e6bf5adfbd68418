"""Wald tests of several restrictions together, of single quantities, and of average marginal effects."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import confidence_level, flag, listing
from glmdiag._typing import Array
from glmdiag.diagnostics.estimability import needs_of
from glmdiag.diagnostics.marginal import MarginalEffect
from glmdiag.diagnostics.targets import Linear, Smooth, WaldStatistic
from glmdiag.diagnostics.wald import WaldTest, joint_p_value
from glmdiag.errors import DataError, GlmdiagError, UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.formula.model_terms import ModelTerm, terms_of
from glmdiag.formula.varying import predictor_columns
from glmdiag.protocol import Model, Status, Wald, required
from glmdiag.results.contrasts import contrast_of
from glmdiag.results.hypothesis import HypothesisTests
from glmdiag.results.marginal import by_outcome, design_for_effects, effects_of
from glmdiag.results.record import Record
from glmdiag.results.restrictions import as_list, as_nulls, can_stand_in, joint_test
from glmdiag.results.targets import require_identified, resolve_target
from glmdiag.targets import TargetRequest

SINGULAR = (
    "The covariance of what is tested is singular or does not exist, so there is no statistic. That happens with "
    "too few clusters, with a case of leverage 1, and with a perfect fit."
)


def require_estimates(fit: Record, what: str) -> None:
    """Some coefficients may be lost or separated."""
    if fit.model.status not in (Status.OK, Status.RANK_LOST, Status.SEPARATED):
        fit.model.require_optimum(what)


def joint_columns(statistic: float, df: float, df_resid: float) -> dict[str, float]:
    """What every joint test has. `df_resid` is infinite for chi-squared."""
    denominator = {} if df_resid == np.inf else {"df_resid": df_resid}
    return {
        "statistic": statistic,
        "df": df,
        **denominator,
        "pvalue": float(joint_p_value(statistic, df, df_resid)),
    }


def wald_columns(model: Model, rows: Array, null: Array | float = 0.0) -> dict[str, float]:
    df_resid = required(model.wald, "A Wald test", "wald").df
    statistic = WaldStatistic("", rows, null, df_resid != np.inf).value(model)
    return joint_columns(statistic, len(rows), df_resid)


def describe_errors(wald: Wald) -> list[str]:
    kind = "the model's" if wald.kind == "model" else wald.kind
    return list(
        filter(
            None,
            [f"Standard errors: {kind}{f', as in {wald.convention}' * bool(wald.convention)}.", wald.caveat],
        )
    )


def wald_test(fit: Record, terms: Any, null: Any) -> HypothesisTests:
    wald = required(fit.model.wald, "A Wald test", "wald")
    require_estimates(fit, "a Wald test")
    target, model = joint_test(fit, terms, null), fit.model
    used = np.flatnonzero(target.rows.any(axis=0))
    # Where an empty cell ties an interaction's columns to its margins, only all of them together mean something.
    whole = (
        _are_whole_terms(fit, target)
        and model.status == Status.OK
        and not can_stand_in(model, _of_terms(fit, used))
    )
    if not whole:
        require_identified(target, fit, "terms")
    row = wald_columns(model, target.rows, target.null)
    if np.isnan(row["statistic"]):
        warn(SINGULAR)
    notes = [f"Hypothesis: {_in_words(fit, target)}.", *describe_errors(wald), *_marginality(fit, used)]
    title, _, named = target.name.partition(" of ")
    return HypothesisTests(f"{title} test", pd.DataFrame([row], [named]), notes)


def _terms(fit: Record) -> list[ModelTerm]:
    """With the places of their coefficients."""
    terms = terms_of(fit.cases) if isinstance(fit.cases, Design) else []
    return [term._replace(columns=fit.coefficients_of(term.columns)) for term in terms]


def _of_terms(fit: Record, used: Array) -> Array:
    """All the columns of the terms that have some among `used`."""
    terms = _terms(fit)
    return np.unique(
        np.concatenate([used, *(term.columns for term in terms if np.isin(term.columns, used).any())])
    )


def _are_whole_terms(fit: Record, target: WaldStatistic) -> bool:
    columns = _of_terms(fit, np.flatnonzero(target.rows.any(axis=0)))
    return not np.any(target.null) and len(target.rows) == np.count_nonzero(~fit.model.undetermined[columns])


def _in_words(fit: Record, target: WaldStatistic, most: int = 8) -> str:
    names, equations = fit.terms, []
    for row, value in zip(target.rows[:most], np.broadcast_to(target.null, len(target.rows)), strict=False):
        pieces = (
            f"{'-' if row[j] < 0 else '+'} {f'{abs(row[j]):g}*' * bool(abs(row[j]) != 1)}{names[j]}"
            for j in np.flatnonzero(row)
        )
        equations.append(f"{' '.join(pieces).removeprefix('+ ')} = {value:g}")
    more = len(target.rows) - most
    return "; ".join(equations) + f"; and {more:,} more" * (more > 0)


def _marginality(fit: Record, used: Array) -> list[str]:
    terms = _terms(fit)
    tested = [term for term in terms if np.isin(term.columns, used).any()]
    kept = [term for term in terms if not np.isin(term.columns, used).any()]
    return [
        f"{term.label} is also in {', '.join(above)}, so this is its effect where the other variables there are 0 "
        "or at their baselines."
        for term in tested
        if (above := term.containing(kept))
    ]


def contrasts(fit: Record, h: Any, null: Any, level: float, exponentiate: bool) -> HypothesisTests:
    wald, level = required(fit.model.wald, "A contrast", "wald"), confidence_level("level", level)
    require_estimates(fit, "a contrast")
    items, rows, names = as_list(h, "h"), [], []
    nulls = as_nulls(null, len(items))
    for item, value in zip(items, nulls, strict=True):
        is_linear = not (callable(item) or isinstance(item, TargetRequest))
        target = (
            contrast_of(item, fit.params, "h") if is_linear else resolve_target(item, fit.determined_part)
        )
        if not isinstance(target, Linear | Smooth | MarginalEffect):
            raise GlmdiagError(
                f"h: the {target.name} has no standard error. For a joint test, use wald_test."
            )
        require_identified(target, fit.determined_part, "h")
        test = WaldTest.of_target(
            fit.model, target, level, value, needs_of(target, fit.model.determined_part)
        )
        lower, upper = test.estimate - test.half_width, test.estimate + test.half_width
        rows.append(
            (test.estimate, test.se, (test.estimate - value) / test.se, wald.df, test.pvalue, lower, upper)
        )
        names.append(target.name)
    table = pd.DataFrame(rows, names, ["estimate", "se", "statistic", "df", "pvalue", "lower", "upper"])
    if table["se"].isna().any():
        warn(SINGULAR)
    against = ", ".join(f"{value:g}" for value in (nulls if np.ptp(nulls) else nulls[:1]))
    notes = [
        f"{'z' if wald.df == np.inf else 't'} tests against {against}, and {100 * level:.6g}% intervals."
    ]
    if flag("exponentiate", exponentiate):
        table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
        notes.append("Estimates and limits are exponentiated; standard errors and tests are not.")
    return HypothesisTests("Contrasts", table, [*notes, *describe_errors(wald)])


def marginal_effects(fit: Record, columns: Any, level: float, weighted: bool) -> pd.DataFrame:
    design, level = design_for_effects(fit), confidence_level("level", level)
    names: Iterable[Any] = predictor_columns(design) if columns is None else as_list(columns, "columns")
    rows = []
    for name in names:
        try:
            rows += [
                (name, contrast, label, *_tidy_row(WaldTest.of_target(fit.model, each, level)))
                for contrast, target in effects_of(fit, name, weighted)
                for label, each in by_outcome(fit, target)
            ]
        except UnsupportedError as error:
            if columns is not None:
                raise
            warn(f"The marginal effect of {name} is left out. {error}")
    if not rows:
        raise DataError(f"No column of {design.formula!r} has a marginal effect. Add a predictor.")
    headings = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
    table = pd.DataFrame(rows, columns=["term", "contrast", "outcome", *headings])
    if fit.model.classes is None:
        del table["outcome"]
    if (open_ := table["estimate"].isna()).any():
        warn(
            f"Some marginal effects of {listing(table['term'][open_].unique())} are not identified, and are NaN: the "
            "change gives rows that the fit cannot predict. Remove redundant terms, or merge the levels of empty cells."
        )
    return table


def _tidy_row(test: WaldTest) -> tuple[float, ...]:
    estimate, se, pvalue, reach = test
    return estimate, se, estimate / se, pvalue, estimate - reach, estimate + reach
