"""An SVM's summary: the fit, then the cases that it leans on."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from glmdiag._checks import whole_number
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import delete_cases, held_out_scores
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.protocol import Status
from glmdiag.report.document import Facts, Heading, Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of, format_number
from glmdiag.results.labels import STATUS_NAMES, ranked
from glmdiag.results.wording import estimates_only, listed_labels

if TYPE_CHECKING:
    from glmdiag.models.svm.result import SVMResult


class Leaning(NamedTuple):
    """What exact deletion says about a fit."""

    table: pd.DataFrame
    loo_error: float
    findings: list[str]


def title_of(fit: "SVMResult") -> str:
    return f"Support vector machine: {fit.formula}"


def brief(fit: "SVMResult") -> Summary:
    return Summary(title_of(fit), [Facts(_facts(fit)), Note("summary() says more.")])


def summarise(fit: "SVMResult", top: int) -> Summary:
    top, facts = whole_number("top", top, 0), _facts(fit)
    if fit._model.status != Status.OK:
        return Summary(title_of(fit), [Paragraph("Warning. No case of one class remains."), Facts(facts)])
    leaning = examine(fit, top)
    facts.append(("Training error", f"{fit._error_rate(fit._model.scores):.2%}"))
    facts.append(("Leave-one-out error", f"{leaning.loo_error:.2%} (exact)"))
    blocks: list[SummaryBlock] = [Facts(facts)]
    if fit.kernel == "linear":
        blocks += [Heading("Coefficients"), *estimates_only(fit.params)]
    if len(leaning.table):
        note = (
            "Each case was deleted exactly. The margin difference is the mean squared change of all decision values; "
            "a negative margin is a misclassification."
        )
        blocks += [
            Heading("Most influential cases"),
            Table(leaning.table, formats={"Labels changed": "count"}),
            Note(note),
        ]
    return Summary(title_of(fit), [*blocks, *map(Paragraph, leaning.findings)])


def _facts(fit: "SVMResult") -> list[tuple[str, Any]]:
    model, kernel = fit._model, fit._model.kernel
    settings = {
        "rbf": f", gamma = {kernel.gamma:.4g}",
        "poly": f", degree {kernel.degree}, gamma = {kernel.gamma:.4g}, coef0 = {kernel.coef0:g}",
    }
    negative, positive = map(label_text, fit.classes)
    support = model.dual > 0
    return [
        ("Kernel", kernel.name + settings.get(kernel.name, "")),
        ("Penalty", f"lam = {fit.lam:g} (C = {1 / fit.lam:g})"),
        ("Classes", f"{fit._design.response.name} = {positive} is +1, {negative} is -1"),
        ("Cases", fit._describe_cases()),
        (
            "Support vectors",
            f"{support.sum():,}, of which {np.sum(support & (model.sets == 0)):,} on the margin",
        ),
        ("Objective", f"{format_number(fit.objective, 6)}, with duality gap {abs(fit.duality_gap):.0e}"),
    ]


def examine(fit: "SVMResult", count: int) -> Leaning:
    model, labels = fit._model, fit._design.labels
    status, scores, distances = held_out_scores(model, Work(), [choose_measure(model, "margin", None).of])
    cases = ranked(distances, count)
    cases = cases[~(distances[cases] < 1e-24)]
    _, changed = delete_cases(model, [choose_measure(model, "classification", None).of], Work(), cases=cases)
    columns = {
        "Class": [label_text(label) for label in fit._predictions(model.y[cases])],
        "Margin": (model.y * model.scores)[cases],
        "Margin without it": (model.y * scores)[cases],
        "Margin difference": distances[cases],
        "Labels changed": np.round(changed * np.count_nonzero(model.active)),
    }
    if status[cases].any():
        columns["Status"] = [STATUS_NAMES[code] for code in status[cases]]

    findings = []
    if undefined := np.count_nonzero(status):
        findings.append(f"The leave-one-out error leaves out {count_of(undefined, 'case')} with no refit.")
    if count and not len(cases):
        findings.append("No single deletion changes this fit, so the cases cannot be ranked.")
    margins = np.where(model.active, np.nan_to_num(model.y * scores), np.inf)
    contradicted = ranked(-margins, 5)
    if len(contradicted := contradicted[margins[contradicted] < 0]):
        findings.append(
            f"The rest of the data most contradict the label of {listed_labels(labels[contradicted])}; see "
            "suspect_labels()."
        )
    if fit._intercept_is_open:
        low, high = model.intercept_interval
        findings.append(
            f"The intercept is not unique: anything from {format_number(low)} to {format_number(high)} is optimal, and "
            "the midpoint is used. Distances include its jumps."
        )
    return Leaning(pd.DataFrame(columns, labels[cases]), fit._error_rate(scores), findings)
