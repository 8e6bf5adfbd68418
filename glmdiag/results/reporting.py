"""A fit's report, written for a referee: findings first, each said once, and no advice on what to type."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import confidence_level
from glmdiag.errors import GlmdiagError, quietly
from glmdiag.report.document import Facts, Heading, Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.report.numbers import format_number
from glmdiag.report.page import checked_path, new_figure, write_page
from glmdiag.results.coefficient_rows import INTERVALS, coefficient_rows, ratio_name
from glmdiag.results.description import Description
from glmdiag.results.robustness import Robustness
from glmdiag.results.wording import listed_labels

_SIZES = {(1, 1): (7.5, 4.3), (1, 2): (9.5, 4.0), (2, 2): (9.5, 7.2)}  # in inches, by panels
_MOST_IN_FOREST, _MOST_CASES = 25, 100
_SEARCHED = 0.1


class _Figures(list[tuple[str, Any]]):
    def axes(self, caption: str, rows: int = 1, columns: int = 1) -> Any:
        self.append((caption, new_figure(*_SIZES[rows, columns])))
        return self[-1][1].subplots(rows, columns)


class _Intervals:
    """The coefficients' intervals: of ratios where the link gives those."""

    def __init__(self, description: Description, level: float) -> None:
        self._fit, self._level, self._method = description.fit, level, description.interval_method()
        self._intercepts = description.record.intercepts
        with quietly():  # a link without ratios is no fault here, and the tests have given any other warning
            name = ratio_name(self._fit)
            self._ratio = name if name.endswith("ratio") else ""
            self._rows = coefficient_rows(
                self._fit, exponentiate=bool(self._ratio), method=self._method, level=level
            )
        self._percent = f"{100 * level:.6g}%"
        self._name = f"{self._percent} {INTERVALS[self._method]} interval"

    def beside(self, tests: Table) -> list[SummaryBlock]:
        rows = self._rows.loc[tests.frame.index]
        columns = {self._ratio.capitalize(): rows["estimate"]} if self._ratio else {}
        columns |= {f"Lower {self._percent}": rows["lower"], f"Upper {self._percent}": rows["upper"]}
        frame = tests.frame.drop(columns=["t value", "z value"], errors="ignore")
        note = f"The limits are a {self._name} for the {self._ratio or 'coefficient'}."
        if self._ratio and rows.index.isin(self._intercepts).any():
            note += " The intercept gives the baseline, not a ratio."
        return [replace(tests, frame=pd.concat([frame, pd.DataFrame(columns)], axis=1)), Note(note)]

    def sentence(self, term: Any) -> list[str]:
        if not isinstance(term, str) or term not in self._rows.index or term in self._intercepts:
            return []
        values = self._rows.loc[term, ["estimate", "lower", "upper"]].to_numpy(float)
        if np.isnan(values).any():
            return []
        estimate, lower, upper = map(format_number, values)
        if self._ratio:
            return [f"The {self._ratio} for {term} is {estimate}, with a {self._name} of {lower} to {upper}."]
        return [f"The {self._name} for {term} is {lower} to {upper}."]

    def draw(self, figures: _Figures) -> None:
        """Only ratios, since plain coefficients in different units share no axis."""
        slopes = self._rows.drop(index=self._intercepts, errors="ignore")[["estimate", "lower", "upper"]]
        slopes = slopes.dropna(how="all")
        drawable = (slopes.gt(1e-30) & slopes.lt(1e30)).all(axis=None)
        if self._ratio and 2 <= len(slopes) <= len(self._rows) <= _MOST_IN_FOREST and drawable:
            ax = figures.axes(f"Each {self._ratio}, with its {self._name}.")
            with quietly():
                self._fit.plot("forest", exponentiate=True, interval=self._method, level=self._level, ax=ax)


def write_report(
    description: Description, path: str | PathLike[str], term: Any, by: Any, level: float
) -> Path:
    target, level = checked_path(path), confidence_level("level", level)
    check, figures = _robustness(description, term, by, level), _Figures()
    findings = [description.problem(), *(doubt.finding for doubt in description.doubts())]
    sections = [Summary("Model", [Facts([*description.setup(), *description.measures_of_fit()])])]

    blocks: list[SummaryBlock] = [
        block for block in description.coefficients() if not isinstance(block, Heading)
    ]
    if blocks and isinstance(tests := blocks[0], Table) and "Std. Error" in tests.frame:
        intervals = _Intervals(description, level)
        blocks[:1] = intervals.beside(tests)
        findings += intervals.sentence(term)
        intervals.draw(figures)
    sections += [Summary("Coefficients", blocks)] * bool(blocks)

    if check is not None:
        summary = check.summary()
        sentence = next(block for block in summary.blocks if isinstance(block, Paragraph))
        findings.append(
            sentence.text + " These tests are Wald's." * (description.interval_method() != "wald")
        )
        rest = [block for block in summary.blocks if block is not sentence]
        sections.append(Summary(summary.title, [*rest, *_sets(check, "case" if by is None else "group")]))
        check.plot(ax=figures.axes("The estimate as a set from the robustness search is deleted."))

    if description.has_cases():
        cases = description.cases(5)
        findings += cases.headlines + cases.findings
        if len(cases.table):
            sections.append(Summary("Most influential cases", [Table(cases.table), Note(cases.note)]))
        description.figures(figures.axes)
    elif not description.problem():
        findings.append("Case statistics are not available for this fit.")
    return write_page(
        target, description.title, list(filter(None, dict.fromkeys(findings))), sections, figures
    )


def _robustness(description: Description, term: Any, by: Any, level: float) -> Robustness | None:
    if term is None:
        if by is not None:
            raise GlmdiagError("by= groups the cases for the robustness of a term. Give term= too.")
        return None
    cases, active = description.record.cases, description.record.model.active
    units = np.count_nonzero(active) if by is None else len(np.unique(cases.groups(by)[0][active]))
    return description.fit.robustness(
        term, by=by, level=level, max_fraction=min(max(_SEARCHED, 1.5 / units), 1)
    )


def _sets(check: Robustness, noun: str) -> list[SummaryBlock]:
    """The labels, so that a reader can repeat the refits."""
    return [
        Note(
            f"The set for {change!r}: {listed_labels(each[:_MOST_CASES], noun=noun, more=len(each[_MOST_CASES:]))}."
        )
        for change, each in check.cases.items()
        if len(each)
    ]
