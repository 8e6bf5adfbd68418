"""A fit's summary, and the parts of its report. A model's `describe` module subclasses `Description`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmdiag._checks import whole_number
from glmdiag._work import Work
from glmdiag.diagnostics.batches import Answers
from glmdiag.diagnostics.deletion import held_out_scores
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.errors import quietly
from glmdiag.protocol import Status
from glmdiag.report.document import Facts, Heading, Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.report.numbers import count_of, stars
from glmdiag.results.conventions import remarks_on_errors
from glmdiag.results.doubts import Doubt
from glmdiag.results.estimates import Estimates, record_of
from glmdiag.results.graph import CaseInfluenceGraph
from glmdiag.results.influence import Influence
from glmdiag.results.labels import STATUS_NAMES, ranked
from glmdiag.results.leaders import delete_leaders
from glmdiag.results.record import Record
from glmdiag.results.wording import describe_counts

_MOST_ESTIMATES, _MOST_TESTS = 20, 60

FactList = list[tuple[str, Any]]
NewAxes = Callable[..., Any]  # from a caption, and optionally the rows and columns of panels


class CaseSection(NamedTuple):
    """The cases that matter."""

    table: pd.DataFrame
    note: str
    findings: list[str]
    headlines: list[str]  # what a report says first
    advice: Sequence[str] = ()  # what to call next, which a report leaves out


class Description:
    title = "Model"

    def __init__(self, fit: Any, record: Record | None = None, work: Work | None = None) -> None:
        self.fit, self.whole, self.work = fit, record or record_of(fit), work or Work()
        self.record = self.whole.determined_part

    @cached_property
    def held_out(self) -> Answers:
        """For each case's exact deletion: its status, the case's own score, and the margin difference."""
        model = self.record.model
        return held_out_scores(model, self.work, [choose_measure(model, "margin", None).of])

    def problem(self) -> str:
        """What is wrong with the fit; empty if nothing is."""
        status = self.whole.model.status
        return "" if status == Status.OK else f"The fit has the status {STATUS_NAMES[status]!r}."

    def doubts(self) -> list[Doubt]:
        """What makes the model as a whole doubtful, though it has a fit."""
        return []

    def setup(self) -> FactList:
        """What was fitted, to what."""
        return [("Cases", self.counts())]

    def counts(self) -> str:
        model, cases = self.whole.model, self.whole.cases
        rows = len(cases.frame), len(cases.rows) + cases.n_missing, len(cases.rows)
        return describe_counts(
            self.whole.nobs, *rows, *map(np.count_nonzero, (model.case_weights, model.active))
        )

    def coefficients(self) -> list[SummaryBlock]:
        if self.record.names is None:
            return []
        if (wald := self.record.model.wald) is None:
            return [Heading("Coefficients"), *self.estimates()]
        tests = _tests(self.fit, wald.caveat, self.other_tests(_MOST_TESTS))
        return [Heading("Coefficients"), *tests, *map(Note, self.remarks_on_errors())]

    def other_tests(self, count: int) -> dict[str, pd.Series]:
        """Further columns of p-values, for the first `count` coefficients."""
        return {}

    def interval_method(self) -> str:
        """The `method` of the intervals in a report."""
        return "wald"

    def remarks_on_errors(self) -> list[str]:
        """What goes under the tests: their convention, and where that matters."""
        return remarks_on_errors(self.whole, _MOST_TESTS)

    def estimates(self) -> list[SummaryBlock]:
        """The first few coefficients, without tests."""
        if self.record.names is None:
            return []
        return _first_terms(self.record.params.to_frame("Estimate"), _MOST_ESTIMATES, {}, "params")

    def measures_of_fit(self) -> FactList:
        return []

    def has_cases(self) -> bool:
        """Whether case statistics exist, and are within reach."""
        return self.record.model.status == Status.OK

    def cases(self, count: int) -> CaseSection:
        leaders = delete_leaders(self.record, np.flatnonzero(self.record.model.active), count, self.work)
        return CaseSection(
            leaders.table(), leaders.note(), leaders.findings(), leaders.headlines(), leaders.advice()
        )

    def figures(self, axes: NewAxes) -> None:
        if self.record.model.default_measure:
            self.draw_distances(self.fit.influence(), axes)

    def draw_distances(self, influence: Influence, axes: NewAxes) -> None:
        influence.plot(ax=axes("How far deleting each case moves the fit."))
        with quietly():  # the findings name the cases that have no distance
            self.draw_graphs(influence.cooks_distance, axes)

    def draw_graphs(self, distances: Any, axes: NewAxes) -> None:
        if self.record.model.takes_weights and not self.record.model.refits_only:  # or it takes thousands
            leading = ranked(np.nan_to_num(np.asarray(distances)), 12)
            graph = CaseInfluenceGraph(self.record, leading, None, None, self.work)
            graph.plot(ax=axes("The leading cases' influence as their weight falls from 1 to 0."))

    # What is made of those parts

    def _opening(self, doubts: Sequence[Doubt] = ()) -> list[SummaryBlock]:
        problems = [f"Warning. {problem}"] if (problem := self.problem()) else []
        return [*map(Paragraph, [*problems, *map(" ".join, doubts)]), Facts(self.setup())]

    def brief(self) -> Summary:
        return Summary(self.title, [*self._opening(), *self.estimates(), Note("summary() says more.")])

    def summary(self, top: int) -> Summary:
        section = self.cases(top) if whole_number("top", top, 0) and self.has_cases() else None
        blocks = [*self._opening(self.doubts()), *self.coefficients()]
        if facts := self.measures_of_fit():
            blocks.append(Facts(facts))
        if section and len(section.table):
            blocks += [Heading("Most influential cases"), Table(section.table), Note(section.note)]
        if section:
            blocks += map(Paragraph, section.findings)
            blocks += [Note(" ".join(section.advice))] * bool(section.advice)
        return Summary(self.title, blocks)


def error_facts(cov: str, cluster_name: str | None, counts: Sequence[int]) -> FactList:
    """The line of `setup` for any but the plain errors. `counts` has the number of clusters in each way."""
    if cluster_name is None:
        return [] if cov == "model" else [("Standard errors", cov)]
    sizes = (
        count_of(counts[0], "cluster") if len(counts) == 1 else f"{counts[0]:,} and {counts[1]:,} clusters"
    )
    return [("Standard errors", f"{cov}, clustered by {cluster_name} ({sizes})")]


def _tests(fit: Estimates, caveat: str, others: dict[str, pd.Series]) -> list[SummaryBlock]:
    letter = "t" if fit.use_t else "z"
    tail = f"Pr(>|{letter}|)"
    columns = {"Estimate": fit.params, "Std. Error": fit.bse}
    with quietly():  # the standard errors have given any warning
        columns |= {f"{letter} value": fit.tvalues, tail: fit.pvalues}
    table = pd.DataFrame(columns | ({} if caveat else {"": columns[tail].map(stars)})).assign(**others)
    formats = {"Std. Error": "estimate", tail: "pvalue", "": "text"} | dict.fromkeys(others, "pvalue")
    note = caveat or "Significance: *** 0.001, ** 0.01, * 0.05, . 0.1" * bool(
        (table[tail][:_MOST_TESTS] < 0.1).any()
    )
    return [*_first_terms(table, _MOST_TESTS, formats, "tidy()"), *([Note(note)] if note else [])]


def _first_terms(table: pd.DataFrame, most: int, formats: dict[str, str], rest: str) -> list[SummaryBlock]:
    shown, more = Table(table.iloc[:most], formats={"Estimate": "estimate", **formats}), len(table) - most
    return (
        [shown, Note(f"{count_of(more, 'more coefficient')} not shown; see {rest}.")] if more > 0 else [shown]
    )
