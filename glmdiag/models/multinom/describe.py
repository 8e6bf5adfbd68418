"""What a multinomial logit adds to a summary and a report."""

from typing import Any, cast

import numpy as np

from glmdiag._checks import listing
from glmdiag.formula import Design
from glmdiag.models.multinom.core.model import MultinomModel
from glmdiag.models.multinom.fitting import explain_status
from glmdiag.numerics.sandwich import count_clusters
from glmdiag.protocol import Status
from glmdiag.report.document import Note, SummaryBlock
from glmdiag.report.numbers import format_number
from glmdiag.results.classification import count_classes, error_rate
from glmdiag.results.description import CaseSection, Description, FactList, NewAxes, error_facts
from glmdiag.results.doubts import Doubt, few_clusters, few_events
from glmdiag.results.labels import ranked
from glmdiag.results.leaders import delete_leaders

_DELETE_ALL_UP_TO, _PLOT_UP_TO = 1_000, 5_000


class MultinomDescription(Description):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model, self.design = cast(MultinomModel, self.whole.model), cast(Design, self.record.cases)
        self.classes = self.record.classifier_for("A multinomial logit")[1]
        self.title = f"Multinomial logit: {self.design.formula}"
        cluster = self.design.cluster
        self.cluster_counts = [] if cluster is None else count_clusters(cluster[self.model.active])

    def problem(self) -> str:
        return explain_status(self.design, self.classes, self.model)

    def doubts(self) -> list[Doubt]:
        model, doubts = self.model, few_clusters(self.model.cov, self.cluster_counts)
        if model.status != Status.OK or self.fit.lam:
            return doubts
        counts = np.bincount(model.classes, model.case_weights * model.active)
        slopes = model.problem.Z.shape[1] - self.design.has_intercept
        remedy = f"They are the cases of {self.classes.labels[counts.argmin()]!r}; consider fewer terms or classes."
        return (
            doubts
            if self.design.weights is not None
            else few_events(float(counts.min()), np.inf, slopes, remedy) + doubts
        )

    def setup(self) -> FactList:
        return [
            ("Classes", f"{self.design.response.name} = {count_classes(self.whole)}"),
            ("Baseline", self.classes.texts[0]),
            *super().setup(),
            *[("Total weight", f"{self.model.total_weights.sum():,.10g}")]
            * (self.design.weights is not None),
            *[("Ridge penalty", f"lam = {self.fit.lam:g}")] * bool(self.fit.lam),
            *error_facts(self.model.cov, self.design.cluster_name, self.cluster_counts),
        ]

    def coefficients(self) -> list[SummaryBlock]:
        aliased = np.delete(np.array(self.design.names, object), self.model.problem.coordinates.columns)
        note = Note(f"Not defined, because aliased with earlier columns: {listing(aliased, 10)}.")
        return [*super().coefficients(), *[note] * bool(len(aliased))]

    def measures_of_fit(self) -> FactList:
        if not self.model.estimate.converged:
            return []
        fit, error = self.fit, error_rate(self.model, self.model.predictor.scores)
        values = {"Null deviance": fit.null_deviance, "Residual deviance": fit.deviance, "AIC": fit.aic}
        return [
            *((name, format_number(value, 5)) for name, value in values.items()),
            ("Training error", f"{error:.2%}" + ", weighted" * (self.design.weights is not None)),
        ]

    def cases(self, count: int) -> CaseSection:
        model, cases, method = self.model, np.flatnonzero(self.model.active), "Each case was"
        if len(cases) > _DELETE_ALL_UP_TO:
            cases = np.sort(ranked(model.one_step_distances(), 5 * count))
            method = f"The {len(cases):,} likeliest cases were each"
        leaders = delete_leaders(self.record, cases, count, self.work)
        columns = {
            "Class": np.array(self.classes.texts, object)[model.classes[leaders.cases]],
            "Its probability": np.exp(-model.expansion.terms[1][leaders.cases]),
        }
        table = leaders.table(columns, "Cook, exact")
        return CaseSection(
            table, leaders.note(method), leaders.findings(), leaders.headlines(), leaders.advice()
        )

    def figures(self, axes: NewAxes) -> None:
        influence = self.fit.influence(exact=len(self.model.active) <= _PLOT_UP_TO)
        if influence.exact:
            self.fit.plot(
                ax=axes("Each case's Cook's distance, against how well the fit predicts its class.")
            )
        self.draw_distances(influence, axes)
