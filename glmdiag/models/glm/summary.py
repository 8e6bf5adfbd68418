"""A GLM's summary: what R prints, then the cases that matter."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._checks import listing, whole_number
from glmdiag._typing import IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import coef_of, delete_cases
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.models.glm.core.classical import Classical
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.models.glm.estimates import GlmEstimates
from glmdiag.models.glm.fitting import explain_status
from glmdiag.models.glm.influence import cutoffs_of
from glmdiag.protocol import Status
from glmdiag.report.document import Facts, Heading, Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of, format_count, format_number, format_pvalue, stars
from glmdiag.results.labels import STATUS_NAMES, ranked
from glmdiag.results.wording import estimates_only, listed_labels

if TYPE_CHECKING:
    from glmdiag.models.glm.result import GLMResult

_MOST_TERMS = 60
_DELETE_ALL_UP_TO = 1_000  # cases; beyond that, only those that lead on the one-step value or on leverage
_MISLEADING = 0.25  # a one-step distance this far off, relatively, is pointed out


class TopCases(NamedTuple):
    table: pd.DataFrame
    examined: int
    unlisted: int = 0  # further cases whose deletion leaves no fit


def title_of(fit: GlmEstimates, formula: str) -> str:
    return f"{'Linear model' if fit._spec.least_squares else 'Generalised linear model'}: {formula}"


def brief(fit: "GLMResult") -> Summary:
    blocks = [*_warning(fit), _set_up(fit), *estimates_only(fit.params), Note("summary() says more.")]
    return Summary(title_of(fit, fit.formula), blocks)


def summarise(fit: "GLMResult", top: int) -> Summary:
    top = whole_number("top", top, 0)
    blocks = [*_warning(fit), _set_up(fit)]
    if is_wide(fit._model.block):
        advice = (
            "Standard errors and case statistics need a p-by-p matrix, so they are left out. Use "
            "standard_error(term) and influence().on(term)."
        )
        blocks += [*estimates_only(fit.params), Note(advice)]
        return Summary(title_of(fit, fit.formula), blocks)
    blocks += estimate_blocks(fit)
    if fit._model.status == Status.OK and top and fit.scale > 0:
        blocks += case_blocks(fit, top_cases(fit, top))
    return Summary(title_of(fit, fit.formula), blocks)


def _set_up(fit: "GLMResult") -> Facts:
    return set_up_facts(fit, fit._describe_cases(), fit._design.cluster_name)


def set_up_facts(fit: GlmEstimates, cases: str, cluster_name: str | None) -> Facts:
    facts: list[tuple[str, Any]] = [("Family", f"{fit.family}, {fit.link} link")]
    if (levels := fit._response.levels) is not None:
        facts.append(
            ("Success", f"{fit._response.name} = {label_text(levels[1])}, against {label_text(levels[0])}")
        )
    facts.append(("Cases", cases))
    if fit.lam:
        facts.append(("Ridge penalty", f"lam = {fit.lam:g}"))
    if cluster_name is not None:
        clusters = count_of(fit._covariance.n_clusters, "cluster")
        facts.append(("Standard errors", f"{fit.cov_type}, clustered by {cluster_name} ({clusters})"))
    elif fit.cov_type != "model":
        facts.append(("Standard errors", fit.cov_type))
    return Facts(facts)


def _warning(fit: GlmEstimates) -> list[SummaryBlock]:
    problem = explain_status(fit._inference, fit._names)
    return [Paragraph(f"Warning. {problem}")] if problem else []


def _left_out(fit: GlmEstimates) -> list[SummaryBlock]:
    more = len(fit._names) - _MOST_TERMS
    return [Note(f"{count_of(more, 'more coefficient')} not shown; see tidy().")] if more > 0 else []


def estimate_blocks(fit: GlmEstimates) -> list[SummaryBlock]:
    """The coefficient table and the measures of fit."""
    letter = "t" if fit.use_t else "z"
    tail = f"Pr(>|{letter}|)"
    columns = {
        "Estimate": fit.params,
        "Std. Error": fit.bse,
        f"{letter} value": fit.tvalues,
        tail: fit.pvalues,
    }
    table = pd.DataFrame(columns).iloc[:_MOST_TERMS]
    table[""] = table[tail].map(stars)
    blocks: list[SummaryBlock] = [
        Heading("Coefficients"),
        Table(table, formats={"Estimate": "estimate", "Std. Error": "estimate", tail: "pvalue", "": "text"}),
        *_left_out(fit),
    ]
    if table[""].any():
        blocks.append(Note("Significance: *** 0.001, ** 0.01, * 0.05, . 0.1"))
    kept = set(fit._inference.problem.columns.tolist())
    if aliased := [name for column, name in enumerate(fit._names) if column not in kept]:
        blocks.append(Note(f"Not defined, because aliased with earlier columns: {listing(aliased, 10)}."))
    return [*blocks, Facts(_least_squares_facts(fit) if fit._spec.least_squares else _deviance_facts(fit))]


def _on(value: float, degrees: float) -> str:
    count = format_count(degrees) if float(degrees).is_integer() else f"{degrees:,.2f}"
    return f"{format_number(value, 5)} on {count} degrees of freedom"


def _least_squares_facts(fit: GlmEstimates) -> list[tuple[str, Any]]:
    facts: list[tuple[str, Any]] = [
        ("Residual standard error", _on(np.sqrt(fit.scale), fit.df_resid)),
        ("R-squared", f"{format_number(fit.rsquared)}, adjusted {format_number(fit.rsquared_adj)}"),
    ]
    terms = fit._inference.rank - fit._inference.has_intercept
    if terms > 0 and fit.cov_type == "model" and not fit.lam and fit.scale > 0:
        f = (fit.null_deviance - fit.deviance) / terms / fit.scale
        p = format_pvalue(special.fdtrc(terms, fit.df_resid, f))
        facts.append(
            ("F statistic", f"{format_number(f)} on {terms:,g} and {fit.df_resid:,.10g} df, p-value {p}")
        )
    return [*facts, ("AIC", format_number(fit.aic, 5))]


def _deviance_facts(fit: GlmEstimates) -> list[tuple[str, Any]]:
    facts: list[tuple[str, Any]] = [
        ("Dispersion", f"{format_number(fit.scale)}, estimated" if fit.use_t else "1, fixed"),
        ("Null deviance", _on(fit.null_deviance, fit._inference.nobs - fit._inference.has_intercept)),
        ("Residual deviance", _on(fit.deviance, fit.df_resid)),
        ("AIC", format_number(fit.aic, 5)),
    ]
    if fit.theta_se is not None and np.isnan(fit.theta_se) and fit.theta != np.inf:
        facts.append(("Theta", f"{format_number(fit.theta)}, held at the first fit's estimate"))
    elif fit.theta is not None:
        origin = (
            "given"
            if fit.theta_se is None
            else f"estimated, with standard error {format_number(fit.theta_se)}"
        )
        facts.append(("Theta", f"{format_number(fit.theta)}, {origin}"))
    return facts


def top_cases(fit: "GLMResult", count: int) -> TopCases:
    """The cases of largest exact Cook's distance. Those whose deletion leaves no fit come first."""
    model = fit._model
    classical, cases = model.classical, np.flatnonzero(model.active)
    one_step = classical.cooks_distance()
    if len(cases) > _DELETE_ALL_UP_TO or model.block.width > 100:
        leaders = ranked(np.nan_to_num(one_step), 4 * count), ranked(classical.hat(), count)
        cases = np.unique(np.concatenate(leaders))
    status, exact, changes = delete_cases(
        model, [choose_measure(model, "cook", None).of, coef_of], Work(), cases=cases
    )
    lost, fine = np.flatnonzero(status != Status.OK), np.flatnonzero(status == Status.OK)
    order = np.r_[lost[:count], fine[ranked(exact[fine], count)]]
    labels = fit._design.labels[cases[order]]
    table = case_table(fit, classical, cases[order], labels, status[order], exact[order], changes[order])
    without_fit = np.union1d(cases[lost], np.flatnonzero(classical.lost))
    return TopCases(table, len(cases), len(without_fit) - len(lost[:count]))


def case_table(
    fit: GlmEstimates,
    classical: Classical,
    cases: IntArray,
    labels: pd.Index,
    status: IntArray,
    exact: Any,
    changes: Any,
) -> pd.DataFrame:
    """A row for each of `cases` in `classical`, given the status, distance and coefficient change of its deletion."""
    shifts = changes / fit.bse.where(fit.bse > 0).to_numpy()
    most = np.nan_to_num(np.abs(shifts), nan=-1).argmax(axis=1)
    fine = np.isfinite(shifts).any(axis=1) & (status == Status.OK)
    columns = {
        "Leverage": classical.hat()[cases],
        "rstudent": classical.rstudent()[cases],
        "Cook, one-step": classical.cooks_distance()[cases],
        "Cook, exact": exact,
        "Moves most": np.where(fine, np.array(fit._names, object)[most], ""),
        "By (SEs)": np.where(fine, shifts[np.arange(len(most)), most], np.nan),
        "Status": [STATUS_NAMES[code] for code in status],
    }
    return pd.DataFrame(columns, labels)


def case_blocks(fit: GlmEstimates, top: TopCases) -> list[SummaryBlock]:
    table, cutoffs = top.table, cutoffs_of(fit._inference)
    hidden = ["Status"] * bool((table["Status"] == "ok").all()) + ["Cook, one-step"] * fit._spec.least_squares
    method = (
        "Each case was"
        if top.examined >= fit._inference.totals.rows
        else f"The {top.examined:,} likeliest cases were each"
    )
    note = (
        f"{method} deleted exactly. 'By' is the change that deletion makes to the coefficient named, in standard "
        f"errors. R's cut-offs are {format_number(cutoffs['cooks_distance'], 3)} for Cook's distance and "
        f"{format_number(cutoffs['hat'], 3)} for leverage."
    )
    if top.unlisted:
        note += f" Deletion leaves no fit for {count_of(top.unlisted, 'more case')}; see influence(exact=True).status."
    remarks = map(Paragraph, case_findings(fit, table))
    return [Heading("Most influential cases"), Table(table.drop(columns=hidden)), Note(note), *remarks]


def case_findings(fit: GlmEstimates, table: pd.DataFrame) -> list[str]:
    """What a table of top cases says, in words."""
    cutoff = cutoffs_of(fit._inference)["cooks_distance"]
    exact, one_step = table["Cook, exact"], table["Cook, one-step"]
    findings = []
    consequences = {
        "rank_lost": "some coefficient is no longer determined",
        "separated": "the data are separated",
        "not_converged": "the fit does not converge",
    }
    for status, consequence in consequences.items():
        if len(labels := table.index[table["Status"] == status]):
            findings.append(f"Without {listed_labels(labels, 'or')}, {consequence}.")
    if len(labels := table.index[exact > cutoff]):
        findings.append(f"Cook's distance passes its cut-off for {listed_labels(labels)}.")
    elif not findings:
        findings.append(
            "No single case passes the cut-off for Cook's distance; a few together may still matter."
        )
    misleading = ((one_step / exact - 1).abs() > _MISLEADING) & (np.fmax(one_step, exact) > cutoff / 10)
    if len(labels := table.index[misleading]):
        findings.append(
            f"The one-step distance, which R reports, is off by more than a quarter for {listed_labels(labels)}. "
            "Use exact=True."
        )
    return findings
