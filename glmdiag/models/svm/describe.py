"""What an SVM adds to a summary and a report: its leave-one-out error, and the cases that it leans on."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag.diagnostics.deletion import delete_cases
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.formula import Design
from glmdiag.models.svm.influence import total_duals
from glmdiag.models.svm.path import MulticlassSVMPath, SVMPath
from glmdiag.protocol import Status
from glmdiag.report.document import SummaryBlock, Table
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of
from glmdiag.results.classification import classes_of, count_classes, error_rate, lost_classes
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
_NOTE_OF_PAIRS = (
    "Each case was deleted exactly. The margin difference is the mean squared change of the decision values, over all "
    "cases and pairs. A case's margin is the least in its class's pairs; if negative, it loses that pair's vote."
)


class SvmDescription(Description):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model: Any = self.record.model
        self.classifier, self.classes = self.record.classifier_for("An SVM")
        self.title = f"Support vector machine: {self.fit.formula}"

    @property
    def _no_change(self) -> float:
        """The margin difference up to which a deletion's effect is only rounding."""
        return max(1e-24, self.model.threshold**2)

    def problem(self) -> str:
        return "" if self.model.status == Status.OK else f"No case of {lost_classes(self.record)} remains."

    def setup(self) -> FactList:
        fit, model = self.fit, self.model
        support, design = total_duals(model) > 0, cast(Design, self.record.cases)
        name, (negative, positive, *_) = classes_of(self.record).name, self.classes.texts
        if self.classifier.binary:
            classes = [("Classes", f"{name} = {positive} is +1, {negative} is -1")]
            on_margin = f", of which {np.sum(support & (model.sets == 0)):,} on the margin"
        else:
            machines = f"{len(model.parts):,}, one for each pair of classes; in 'b vs a', b is +1"
            classes = [("Classes", f"{name} = {count_classes(self.record)}"), ("Machines", machines)]
            on_margin = ", in one machine or more"
        return [
            ("Kernel", kernel_in_words(model.kernel)),
            ("Penalty", f"lam = {fit.lam:g} (C = {1 / fit.lam:g})"),
            *classes,
            *[("Factor coding", coding_of(design))] * has_factors(design),
            *super().setup(),
            ("Support vectors", f"{support.sum():,}{on_margin}"),
            ("Objective", objective_in_words(fit)),
        ]

    def estimates(self) -> list[SummaryBlock]:
        """A coefficient is shown as 0 if no score could tell it from 0."""
        if self.record.names is None:
            return []
        table, *notes = super().estimates()
        assert isinstance(table, Table)
        reach = np.resize(np.r_[1.0, np.abs(self.model.X).max(axis=0)], (len(table.frame), 1))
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
        margins = self.classifier.margins(scores).min(axis=1)
        _, changed = delete_cases(
            model, [choose_measure(model, "classification", None).of], self.work, cases=cases
        )
        columns = {
            "Class": np.array(self.classes.texts, object)[self.classifier.classes[cases]],
            "Margin": self.classifier.margins(model.scores).min(axis=1)[cases],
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
        findings += self._open_intercepts()
        if "the class weights" in self.record.learnt:
            findings.append(
                "Deletions keep the class weights as they are; a new fit would balance them again."
            )
        table = pd.DataFrame(columns, labels[cases]).astype({"Labels changed": "Int64"})
        return CaseSection(
            table,
            _NOTE if self.classifier.binary else _NOTE_OF_PAIRS,
            findings,
            self._headlines(table),
            advice,
        )

    def _open_intercepts(self) -> list[str]:
        if self.classifier.binary:
            return describe_open_intercept(self.model)
        pairs = zip(self.classes.pair_names, self.model.parts, strict=True)
        if not (names := [name for name, part in pairs if part.model.intercept_is_open]):
            return []
        named = listed_labels(names[:4], noun="pair", more=len(names[4:]))
        return [
            f"The intercept is not unique for the {named}, so the midpoint is used. Distances include its jumps."
        ]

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
            path = (SVMPath if self.classifier.binary else MulticlassSVMPath)(
                self.record, int(distances.argmax())
            )
            path.plot(ax=axes("The leading case's own score along its exact path."))
