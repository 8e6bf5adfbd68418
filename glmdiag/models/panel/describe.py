"""What a fit with absorbed effects or instruments adds to a summary and a report. It never lists the effects."""

from typing import Any, cast

import numpy as np

from glmdiag._checks import listing
from glmdiag.diagnostics.batches import members_of
from glmdiag.formula import Design
from glmdiag.models.panel.core.model import PanelModel
from glmdiag.models.panel.first_stage import first_stage_findings, first_stage_of
from glmdiag.models.panel.fitting import alias_note, explain_status
from glmdiag.numerics.rows import squared_norms
from glmdiag.numerics.sandwich import REPAIRED
from glmdiag.report.document import Note, Paragraph, SummaryBlock
from glmdiag.report.numbers import count_of, format_count, format_number
from glmdiag.results.description import CaseSection, Description, FactList, NewAxes, error_facts
from glmdiag.results.doubts import Doubt, few_clusters, overdispersion
from glmdiag.results.labels import ranked
from glmdiag.results.leaders import delete_leaders
from glmdiag.results.wording import describe_counts, joined, listed_labels

_DELETE_ALL_UP_TO = 1_000
_MOST_SUSPECTS = 10


class PanelDescription(Description):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model, self.design = cast(PanelModel, self.record.model), cast(Design, self.record.cases)
        self.poisson = self.model.fit.data.poisson
        kind = (
            "Poisson model"
            if self.poisson
            else "Two-stage least squares"
            if self.design.instruments
            else "Linear model"
        )
        self.title = f"{kind}: {self.design.formula}"

    def problem(self) -> str:
        return explain_status(self.design, cast(PanelModel, self.whole.model))

    def doubts(self) -> list[Doubt]:
        fit, doubts = self.fit, few_clusters(self.fit.cov_type, self.model.sandwich.small_sample.clusters)
        if self.poisson and fit.cov_type == "model" and self.has_cases():
            pearson, weighted = (fit.residuals("pearson") ** 2).sum(), self.design.weights is not None
            doubts += overdispersion(
                "Poisson", pearson, fit.df_resid, "cov='HC1' or cluster=", weighted=weighted
            )
        return doubts + self._lone_clusters()

    def _lone_clusters(self) -> list[Doubt]:
        """A regressor that one cluster identifies has residuals that sum to 0 there, as with one treated state."""
        cluster, name, model = self.design.cluster, self.design.cluster_name, self.model
        if (
            cluster is None
            or cluster.ndim > 1
            or self.fit.cov_type not in ("HC0", "HC1")
            or not self.has_cases()
        ):
            return []
        codes, labels = self.design.groups(name if name in self.design.frame.columns else cluster + 1)
        sets = members_of(codes, len(labels))
        # Such a cluster holds much of the variation that the effects leave.
        shares = np.bincount(codes, model.fit.regression.weights * squared_norms(model.fit.regression.fitted))
        suspects = ranked(shares, _MOST_SUSPECTS)
        lost = np.isnan(model.one_step.without([sets[each] for each in suspects]).coef())
        if not lost.any():
            return []
        named = listed_labels(labels[suspects[lost.any(axis=1)]], "or", noun="cluster")
        terms = listing(np.array(self.design.names)[lost.any(axis=0)])
        return [
            Doubt(
                f"Without {named} there is no estimate for {terms}. Where one cluster identifies an effect, its "
                "clustered standard error can be far too small.",
                "Test it by placebo treatments of the other clusters.",
            )
        ]

    def counts(self) -> str:
        fit, design = self.model.fit, self.design
        rows = len(design.frame), len(design.rows) + design.n_missing, len(design.rows)
        weighted = map(np.count_nonzero, (fit.case_weights, fit.case_weights * fit.data.prior))
        singletons = "dropped as singleton" + "s" * bool(fit.singletons.sum() > 1)
        dropped = {singletons: fit.singletons, "dropped in levels with only zeros": fit.zeros}
        return describe_counts(
            self.whole.nobs,
            *rows,
            *weighted,
            more={fate: int(rows.sum()) for fate, rows in dropped.items()},
        )

    def setup(self) -> FactList:
        design, facts = self.design, super().setup()
        levels = zip(design.effects, self.model.fit.levels, strict=True)
        if design.effects:
            facts.append(
                ("Absorbed", joined([f"{effect.name} ({count_of(n, 'level')})" for effect, n in levels]))
            )
        return facts + error_facts(
            self.fit.cov_type, design.cluster_name, self.model.sandwich.small_sample.clusters
        )

    def remarks_on_errors(self) -> list[str]:
        return super().remarks_on_errors() + [REPAIRED] * self.model.sandwich.is_repaired

    def coefficients(self) -> list[SummaryBlock]:
        blocks = super().coefficients()
        if note := alias_note(self.design, cast(PanelModel, self.whole.model)):
            blocks.append(Note(note))
        if self.design.instruments and self.has_cases():
            blocks += map(Paragraph, first_stage_findings(self.record, first_stage_of(self.record).table))
        return blocks

    def measures_of_fit(self) -> FactList:
        fit, facts = self.fit, []
        df = f" on {format_count(fit.df_resid)} degrees of freedom"
        if self.poisson:
            return [
                ("Residual deviance", format_number(fit.deviance, 5) + df),
                ("AIC", format_number(fit.aic, 5)),
            ]
        facts.append(("Residual standard error", format_number(np.sqrt(fit.scale), 5) + df))
        if self.design.instruments:
            for term, row in first_stage_of(self.record).table.iterrows():
                value = (
                    f"{format_number(row['statistic'])} on {row['df']:,.0f} and {row['df_resid']:,.10g} df"
                )
                facts.append((f"First-stage F, {term}", value))
        else:
            facts.append(
                ("R-squared", f"{format_number(fit.rsquared)}, within {format_number(fit.rsquared_within)}")
            )
        return facts

    def has_cases(self) -> bool:
        fit = self.model.fit
        return super().has_cases() and fit.dispersion() > 0 and (self.poisson or not fit.is_perfect)

    def cases(self, count: int) -> CaseSection:
        model, cases = self.model, np.flatnonzero(self.model.active)
        every, leverages = len(cases) <= _DELETE_ALL_UP_TO or model.one_step_is_exact, model.leverages()
        assert leverages is not None
        if not every:
            cases = np.sort(ranked(model.one_step.distances()[1], 4 * count))
        leaders = delete_leaders(self.record, cases, count, self.work)
        name = "Leverage" if model.fit.regression.projection.is_exact else "Leverage, approximate"
        note = leaders.note("Each case was" if every else f"The {len(cases):,} likeliest cases were each")
        table = leaders.table({name: leverages[leaders.cases]})
        advice = leaders.advice() + ["For whole groups, see leave_out(term, by=)."] * bool(
            self.design.effects
        )
        return CaseSection(table, note, leaders.findings(), leaders.headlines(), advice)

    def figures(self, axes: NewAxes) -> None:
        self.draw_distances(self.fit.influence(), axes)
