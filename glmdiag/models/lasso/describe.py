"""What a lasso adds to a summary and a report: its selection, and the cases that decide it."""

from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag.formula import Design
from glmdiag.models.lasso.core.model import LassoModel
from glmdiag.models.lasso.fitting import LassoSpec, explain_problem
from glmdiag.models.lasso.selection import SelectionChanges, findings_of
from glmdiag.models.lasso.switches import Switches, find_switches
from glmdiag.report.document import Note, SummaryBlock, Table
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of, format_number
from glmdiag.results.description import CaseSection, Description, FactList, NewAxes
from glmdiag.results.labels import STATUS_NAMES, ranked
from glmdiag.results.wording import describe_losses

_MOST_ESTIMATES, _MOST_NAMES = 30, 2
_NOTE = (
    "Each case was deleted exactly. The margin difference is the mean squared change of all scores, with the scaling "
    "held fixed. The columns that enter and leave are those of the same call without the case."
)


class LassoDescription(Description):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model = cast(LassoModel, self.record.model)
        self.title = f"{'Lasso' if self.fit.l1_ratio == 1 else 'Elastic net'}: {self.fit.formula}"

    @cached_property
    def _switches(self) -> Switches:
        spec = LassoSpec(self.fit.family, self.fit.lam, self.fit.l1_ratio, bool(self.record.learnt))
        return find_switches(self.record, spec, None, True, self.work)

    def problem(self) -> str:
        return explain_problem(cast(Design, self.record.cases), self.model)

    def setup(self) -> FactList:
        fit = self.fit
        penalty = f"lam = {fit.lam:g}" + f", l1_ratio = {fit.l1_ratio:g}" * (fit.l1_ratio < 1)
        penalty += (
            ", on standardised numeric columns" if self.record.learnt else ", on the columns as they are"
        )
        return [("Family", fit.family), ("Penalty", penalty), *super().setup()]

    def estimates(self) -> list[SummaryBlock]:
        if self.model.status:
            return []
        held = self.record.params[self.model.selected | self.model.fit.problem.free]
        zeros, more = len(self.record.terms) - len(held), len(held) - _MOST_ESTIMATES
        notes = [f"{count_of(more, 'more selected column')} not shown."] * (more > 0)
        notes += [
            f"{count_of(zeros, 'other coefficient')} {'is' if zeros == 1 else 'are'} exactly 0."
        ] * bool(zeros)
        table = Table(held[:_MOST_ESTIMATES].to_frame("Estimate"), formats={"Estimate": "estimate"})
        return [*[table] * bool(len(held)), *[Note(" ".join(notes))] * bool(notes)]

    def measures_of_fit(self) -> FactList:
        if not self.has_cases():
            return []
        model, (status, scores, _) = self.model, self.held_out
        facts: FactList = [("Deviance", self.fit.deviance), ("Complexity", f"{model.complexity():.4g}")]
        if not status.any():
            losses, weights = (
                each[model.active] for each in (model.loss.value(scores, model.loss.y), model.total_weights)
            )
            facts.append(("Leave-one-out deviance", f"{format_number(2 * weights @ losses)} (exact)"))
        return facts

    def cases(self, count: int) -> CaseSection:
        (status, _, distances), labels = self.held_out, self.record.cases.labels
        cases = ranked(distances, count)
        cases = cases[~(distances[cases] <= 0)]
        changes = SelectionChanges(self.record, self._switches).table.iloc[cases]
        columns = {
            "Margin difference": distances[cases],
            "Enters": [_some(names) for names in changes["entered"]],
            "Leaves": [_some(names) for names in changes["left"]],
        }
        if status[cases].any():
            columns["Status"] = [STATUS_NAMES[code] for code in status[cases]]
        findings = [" ".join(findings_of(self.record, self._switches))]
        findings += describe_losses(labels, np.where(self._switches.status == status, 0, status))
        headlines = [
            f"The scores move most without case {label_text(labels[case])}: by "
            f"{format_number(distances[case] ** 0.5, 3)}, as a root mean square."
            for case in cases[status[cases] == 0][:1]
        ]
        return CaseSection(pd.DataFrame(columns, labels[cases]), _NOTE, findings, headlines)

    def figures(self, axes: NewAxes) -> None:
        if len(self._switches.unit):
            caption = "The columns that enter or leave when one case is deleted."
            SelectionChanges(self.record, self._switches).plot(ax=axes(caption))
        if np.nan_to_num(self.held_out[2]).any():
            super().figures(axes)


def _some(names: tuple[str, ...]) -> str:
    more = len(names) - _MOST_NAMES
    return ", ".join(names[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)
