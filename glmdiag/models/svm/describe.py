"""What an SVM adds to a summary and a report: its leave-one-out error, and the cases that it leans on."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._typing import Array
from glmdiag.diagnostics.deletion import delete_cases
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.formula import Design
from glmdiag.models.svm.path import SVMPath
from glmdiag.models.svm.plots import classes_of
from glmdiag.protocol import Status
from glmdiag.report.document import SummaryBlock, Table
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of
from glmdiag.results.description import CaseSection, Description, FactList, NewAxes
from glmdiag.results.hinge.coding import coding_of, has_factors
from glmdiag.results.hinge.fit import describe_open_intercept, objective_in_words
from glmdiag.results.hinge.options import kernel_in_words
from glmdiag.results.labels import STATUS_NAMES, ranked
from glmdiag.results.tuning import is_weighted
from glmdiag.results.wording import listed_labels

_NOTE = (
    "Each case was deleted exactly. The margin difference is the mean squared change of all decision values; a "
    "negative margin is a misclassification."
)


def error_rate(model: Any, scores: Array, *, weighted: bool = True) -> float:
    """The share of the weight, or of the cases, that `scores` misclassify; those with no score are left out."""
    weights = (model.total_weights if weighted else model.case_weights * model.active) * np.isfinite(scores)
    wrong = (scores > model.threshold) != (model.y > 0)
    return float(np.average(wrong, weights=weights)) if weights.any() else np.nan


class SvmDescription(Description):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model: Any = self.record.model
        self.title = f"Support vector machine: {self.fit.formula}"

    @property
    def _no_change(self) -> float:
        """The margin difference up to which a deletion's effect is only rounding."""
        return max(1e-24, self.model.threshold**2)

    def problem(self) -> str:
        return "" if self.model.status == Status.OK else "No case of one class remains."

    def setup(self) -> FactList:
        fit, model = self.fit, self.model
        negative, positive = map(label_text, fit.classes)
        support, design = model.dual > 0, cast(Design, self.record.cases)
        return [
            ("Kernel", kernel_in_words(model.kernel)),
            ("Penalty", f"lam = {fit.lam:g} (C = {1 / fit.lam:g})"),
            ("Classes", f"{classes_of(self.record).name} = {positive} is +1, {negative} is -1"),
            *[("Factor coding", coding_of(design))] * has_factors(design),
            *super().setup(),
            (
                "Support vectors",
                f"{support.sum():,}, of which {np.sum(support & (model.sets == 0)):,} on the margin",
            ),
            ("Objective", objective_in_words(fit)),
        ]

    def estimates(self) -> list[SummaryBlock]:
        """A coefficient is shown as 0 if no score could tell it from 0."""
        if self.record.names is None:
            return []
        table, *notes = super().estimates()
        assert isinstance(table, Table)
        reach = np.r_[1.0, np.abs(self.model.X).max(axis=0)][: len(table.frame), None]
        shown = table.frame.mask(table.frame.abs() * reach <= self.model.threshold, 0.0)
        return [replace(table, frame=shown), *notes]

    def measures_of_fit(self) -> FactList:
        if not self.has_cases():
            return []
        kinds = {"Weighted ": True, "Unweighted ": False} if is_weighted(self.model) else {"": True}
        errors = ("training", self.model.scores, ""), ("leave-one-out", self.held_out[1], " (exact)")
        return [
            (
                f"{kind}{name} error".capitalize(),
                f"{error_rate(self.model, scores, weighted=weighted):.2%}{note}",
            )
            for kind, weighted in kinds.items()
            for name, scores, note in errors
        ]

    def cases(self, count: int) -> CaseSection:
        model, labels, (status, scores, distances) = self.model, self.record.cases.labels, self.held_out
        cases = ranked(distances, count)
        cases = cases[~(distances[cases] <= self._no_change)]
        margins = model.margins(scores)
        _, changed = delete_cases(
            model, [choose_measure(model, "classification", None).of], self.work, cases=cases
        )
        columns = {
            "Class": [label_text(label) for label in self.record.predictions(model.y[cases])],
            "Margin": model.margins(model.scores)[cases],
            "Margin without it": margins[cases],
            "Margin difference": distances[cases],
            "Labels changed": np.round(changed * model.active.sum()),
        }
        if status[cases].any():
            columns["Status"] = [STATUS_NAMES[code] for code in status[cases]]

        findings, advice = [], []
        if undefined := np.count_nonzero(status):
            findings.append(
                f"The leave-one-out error leaves out {count_of(undefined, 'case')} with no refit."
            )
        if not len(cases):
            findings.append("No single deletion changes this fit, so the cases cannot be ranked.")
        margins = np.where(model.active, np.nan_to_num(margins), np.inf)
        contradicted = ranked(-margins, 5)
        if len(contradicted := contradicted[margins[contradicted] < 0]):
            findings.append(
                f"The rest of the data most contradict the label of {listed_labels(labels[contradicted])}."
            )
            advice.append("suspect_labels() ranks all the cases in that way.")
        findings += describe_open_intercept(model)
        table = pd.DataFrame(columns, labels[cases]).astype({"Labels changed": "Int64"})
        return CaseSection(table, _NOTE, findings, self._headlines(table), advice)

    def _headlines(self, table: pd.DataFrame) -> list[str]:
        plain, weighted = (error_rate(self.model, self.held_out[1], weighted=each) for each in (False, True))
        error = (
            f"{weighted:.1%} weighted, {plain:.1%} unweighted" if is_weighted(self.model) else f"{plain:.1%}"
        )
        headlines = [
            f"The classifier rests on {len(self.fit.support):,} support vectors among {self.fit.nobs:,.10g} cases. Its "
            f"exact leave-one-out error is {error}."
        ]
        return headlines + [
            f"It leans most on case {label_text(case)}. Without that case, the case's own margin falls from "
            f"{row['Margin']:.2f} to {row['Margin without it']:.2f}, and {row['Labels changed']:,} of the predicted "
            "labels change."
            for case, row in table.head(1).dropna().iterrows()
        ]

    def figures(self, axes: NewAxes) -> None:
        if (distances := np.nan_to_num(self.held_out[2])).max() > self._no_change:
            self.fit.plot(
                ax=axes("Each case's influence: the mean squared change of the scores when it is deleted.")
            )
            self.draw_graphs(distances, axes)
            path = SVMPath(self.record, int(distances.argmax()))
            path.plot(ax=axes("The leading case's own score along its exact path."))
