"""What a GLM adds to a summary and a report: what R prints, and the classical statistics of the leading cases."""

from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._checks import listing
from glmdiag._typing import Array
from glmdiag.formula import Design
from glmdiag.models.glm.core.events import Events, count_events
from glmdiag.models.glm.core.firth.fit import FirthInference
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.estimates import GlmEstimates
from glmdiag.models.glm.firth import penalised_test
from glmdiag.models.glm.fitting import explain_status, suits_firth
from glmdiag.models.glm.statistics import cutoffs_of
from glmdiag.numerics.rows import Block
from glmdiag.numerics.sandwich import REPAIRED
from glmdiag.protocol import Status
from glmdiag.report.document import Note, SummaryBlock
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import format_count, format_number, format_pvalue
from glmdiag.results.description import CaseSection, Description, FactList, NewAxes, error_facts
from glmdiag.results.doubts import Doubt, few_clusters, few_events, overdispersion
from glmdiag.results.labels import ranked
from glmdiag.results.leaders import Leaders, delete_leaders
from glmdiag.results.wording import listed_labels

_DELETE_ALL_UP_TO = 1_000  # cases; beyond that, only those that lead on the one-step value or on leverage
_EXACT_PLOT_UP_TO = 5_000
_MISLEADING = 0.25  # a one-step distance this far off, relatively, is pointed out
_MOST_OPERATIONS, _FITS_PER_INTERVAL = 3e9, 8  # for the penalised likelihood's tests, or its intervals


class GlmDescription(Description):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model, self.design = cast(GlmModel, self.record.model), cast(Design, self.record.cases)
        self.inference = self.model.whole.inference
        self.least_squares, self.wide = (
            self.model.inference.loss.quadratic,
            not self.model.quadratic.can_whiten,
        )
        self.title = (
            f"{'Linear model' if self.least_squares else 'Generalised linear model'}: {self.design.formula}"
        )

    def problem(self) -> str:
        return explain_status(self.inference, self.design.names)

    @cached_property
    def events(self) -> Events | None:
        binomial = self.fit.family in ("binomial", "quasibinomial")
        return count_events(self.inference.problem.rows) if binomial else None

    def doubts(self) -> list[Doubt]:
        if self.model.status != Status.OK:
            return []
        counts, in_memory = self.model.sandwich.cluster_counts, isinstance(self.inference.problem.rows, Block)
        return [
            *self._overdispersion(),
            *self._few_events(),
            *few_clusters(self.fit.cov_type, counts, in_memory=in_memory),
        ]

    def _overdispersion(self) -> list[Doubt]:
        fit, part = self.fit, self.model.inference
        grouped = fit.family == "binomial" and self.events is not None and self.events.grouped
        if fit.cov_type != "model" or self.wide or not (grouped or fit.family == "poisson"):
            return []
        # With proportions as the response, the weights are the trials.
        weighted = self.design.weights is not None and (not grouped or self.design.response.values.ndim == 2)
        name = "binomial" if grouped else "Poisson"
        return overdispersion(
            name, part.totals.pearson, part.df_resid, self._for_dispersion(), weighted=weighted
        )

    def _few_events(self) -> list[Doubt]:
        """A ridge penalty is itself a remedy, and a separated fit has said more than this."""
        if self.events is None or self.fit.lam or self.whole.model.status != Status.OK:
            return []
        slopes = int(self.inference.rank) - self.inference.has_intercept
        events, trials, *_ = self.events
        return few_events(events, trials - events, slopes, self._for_few_events())

    def _for_dispersion(self) -> str:
        poisson = self.fit.family == "poisson"
        return f"""family={"'quasipoisson' or 'negative_binomial'" if poisson else "'quasibinomial'"}"""

    def _for_few_events(self) -> str:
        return f"Consider fewer terms{', or firth=True' * suits_firth(self.inference)}."

    def setup(self) -> FactList:
        fit, response = self.fit, self.design.response
        facts: FactList = [
            ("Family", f"{fit.family}, {fit.link} link" + f", variance {fit.variance}" * bool(fit.variance))
        ]
        if (levels := response.levels) is not None:
            facts.append(
                ("Success", f"{response.name} = {label_text(levels[1])}, against {label_text(levels[0])}")
            )
        facts += super().setup()
        if (counted := self.events) and counted.trials:
            whole = f"{counted.trials:,.0f}{' trials' * counted.grouped}{' rows, unweighted' * counted.unweighted}"
            facts.append(
                ("Events", f"{counted.events:,.0f} of {whole} ({_percent(counted.events / counted.trials)})")
            )
        if fit.lam:
            facts.append(("Ridge penalty", f"lam = {fit.lam:g}"))
        return facts + error_facts(fit.cov_type, self.design.cluster_name, self.model.sandwich.cluster_counts)

    def remarks_on_errors(self) -> list[str]:
        return super().remarks_on_errors() + [REPAIRED] * self.model.is_repaired

    def coefficients(self) -> list[SummaryBlock]:
        if self.wide:
            advice = (
                "Standard errors and case statistics need a p-by-p matrix, so they are left out. Use "
                "standard_error(term) and influence().on(term)."
            )
            return [*self.estimates(), Note(advice)]
        aliased = np.delete(np.array(self.design.names, object), self.inference.problem.columns)
        if self.inference.aliases is None:
            return super().coefficients()
        note = f"Not defined, because aliased with earlier columns: {listing(aliased, 10)}."
        others = self.inference.aliases.involved & ~self.inference.undetermined
        if terms := dict.fromkeys(np.array(self.design.term_of, object)[others]):
            note += (
                f" They depend on {listing(terms, 12)}, whose coefficients hang on which column was left out."
            )
        return [*super().coefficients(), Note(note)]

    def measures_of_fit(self) -> FactList:
        facts = _least_squares_facts if self.least_squares else _deviance_facts
        return [] if self.wide else facts(self.fit, self.inference)

    def has_cases(self) -> bool:
        return (
            super().has_cases() and not self.wide and self.fit.scale > 0 and not self.inference.fits_perfectly
        )

    def cases(self, count: int) -> CaseSection:
        classical, cases = self.model.cases.classical, np.flatnonzero(self.model.active)
        one_step, cutoffs = classical.cooks_distance(), cutoffs_of(self.model.inference)
        if len(cases) > _DELETE_ALL_UP_TO or self.model.cases.block.width > 100:
            cases = np.union1d(ranked(np.nan_to_num(one_step), 4 * count), ranked(classical.hat(), count))
        leaders = delete_leaders(self.record, cases, count, self.work)
        leaders = replace(
            leaders, without_fit=np.union1d(leaders.without_fit, np.flatnonzero(classical.lost))
        )
        columns = {"Leverage": classical.hat(), "rstudent": classical.rstudent()}
        columns |= {} if self.least_squares else {"Cook, one-step": one_step}
        table = leaders.table(
            {name: values[leaders.cases] for name, values in columns.items()}, "Cook, exact"
        )
        every = len(cases) >= self.model.inference.totals.rows
        note = leaders.note("Each case was" if every else f"The {len(cases):,} likeliest cases were each") + (
            f" R's cut-offs are {format_number(cutoffs['cooks_distance'], 3)} for Cook's distance and "
            f"{format_number(cutoffs['hat'], 3)} for leverage."
        )
        if self.inference.estimate.escapes:
            note += " These are the diagnostics of the fit without the separated cases."
        findings, advice = _findings(leaders, cutoffs["cooks_distance"]), leaders.advice()
        if len(labels := _misled(leaders, one_step[leaders.cases], cutoffs["cooks_distance"])):
            findings.append(
                f"The usual one-step approximation to Cook's distance is off by more than a quarter for "
                f"{listed_labels(labels)}."
            )
            advice.append("Use exact=True in cooks_distance() and influence().")
        return CaseSection(table, note, findings, leaders.headlines(), advice)

    def figures(self, axes: NewAxes) -> None:
        exact = not self.least_squares and len(self.model.active) <= _EXACT_PLOT_UP_TO
        influence = self.fit.influence(exact=exact)
        if self.model.predictor.signs is None:
            self.fit.plot(ax=axes("Residuals, their distribution and spread, and leverage.", 2, 2))
        else:  # single residuals of a binary response show only its two values
            pair = axes(
                "Mean residuals in bins of the fitted probability, and observed against fitted risk.", 1, 2
            )
            self.fit.plot("binned_residuals", ax=pair[0])
            self.fit.plot("calibration", ax=pair[1])
        self.draw_distances(influence, axes)
        if exact:
            influence.plot(
                "exact", ax=axes("One-step against exact deletion. Off the line, the usual value misleads.")
            )


class FirthDescription(GlmDescription):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.title = f"Firth's logistic regression: {self.design.formula}"

    def _affords(self, fits: int) -> bool:
        """Whether so many restricted fits are wanted, and quick."""
        has_likelihood = self.model.status == Status.OK and self.fit.cov_type == "model"
        return has_likelihood and fits * self.model.refit_cost < _MOST_OPERATIONS

    @property
    def _has_ratio_tests(self) -> bool:
        return self._affords(len(self.design.names))

    def other_tests(self, count: int) -> dict[str, pd.Series]:
        if not self._has_ratio_tests:
            return {}
        known = np.flatnonzero(~self.model.undetermined[:count])
        values = {self.design.names[j]: penalised_test(self.record, np.array([j])).pvalue for j in known}
        return {"Pr(>Chisq)": pd.Series(values, dtype=float)}

    def remarks_on_errors(self) -> list[str]:
        kinds = "Pr(>|z|), its stars and any robustness check are Wald tests."
        if self._has_ratio_tests:
            kinds += (
                " Pr(>Chisq) is the penalised likelihood-ratio test, which logistf reports; trust it more where the "
                "two differ."
            )
        return [kinds, *super().remarks_on_errors()]

    def interval_method(self) -> str:
        return "profile" if self._affords(_FITS_PER_INTERVAL * len(self.design.names)) else "wald"

    def measures_of_fit(self) -> FactList:
        if self.model.status != Status.OK:
            return []
        inference = cast(FirthInference, self.model.inference)
        facts: FactList = [
            ("Residual deviance", _on(self.fit.deviance, self.fit.df_resid)),
            ("Penalised log-likelihood", format_number(inference.penalised_log_likelihood, 5)),
        ]
        slopes = np.arange(int(self.design.has_intercept), len(self.design.names))
        if self._affords(1) and (test := penalised_test(self.record, slopes)).df:
            value = f"{format_number(test.statistic)} on {test.df:,} df, p-value {format_pvalue(test.pvalue)}"
            facts.append(("Penalised likelihood ratio", value))
        return facts

    def _for_dispersion(self) -> str:
        return "cov='jackknife'"

    def _for_few_events(self) -> str:
        return (
            "Prefer conf_int(method='profile')." if self.fit.cov_type == "model" else "Consider fewer terms."
        )


def _findings(leaders: Leaders, cutoff: float) -> list[str]:
    exact, findings = leaders.distances, leaders.findings()
    if len(labels := leaders.labels[exact > cutoff]):
        findings.append(f"Cook's distance passes its cut-off for {listed_labels(labels)}.")
    elif not findings:
        findings.append(
            "No single case passes the cut-off for Cook's distance; a few together may still matter."
        )
    return findings


def _misled(leaders: Leaders, one_step: Array, cutoff: float) -> pd.Index:
    exact = leaders.distances
    return leaders.labels[
        (np.abs(one_step - exact) > _MISLEADING * exact) & (np.fmax(one_step, exact) > cutoff / 10)
    ]


def _percent(share: float) -> str:
    return f"{format_number(100 * share, 3)}%"


def _on(value: float, degrees: float) -> str:
    count = format_count(degrees) if float(degrees).is_integer() else f"{degrees:,.2f}"
    return f"{format_number(value, 5)} on {count} degrees of freedom"


def _least_squares_facts(fit: GlmEstimates, inference: Inference) -> FactList:
    facts: FactList = [
        ("Residual standard error", _on(np.sqrt(fit.scale), fit.df_resid)),
        ("R-squared", f"{format_number(fit.rsquared)}, adjusted {format_number(fit.rsquared_adj)}"),
    ]
    terms = inference.rank - inference.has_intercept
    if terms > 0 and fit.cov_type == "model" and not fit.lam and fit.scale > 0:
        f = (fit.null_deviance - fit.deviance) / terms / fit.scale
        p = format_pvalue(special.fdtrc(terms, fit.df_resid, f))
        facts.append(
            ("F statistic", f"{format_number(f)} on {terms:,g} and {fit.df_resid:,.10g} df, p-value {p}")
        )
    return [*facts, ("AIC", format_number(fit.aic, 5))]


def _deviance_facts(fit: GlmEstimates, inference: Inference) -> FactList:
    facts: FactList = [
        ("Dispersion", f"{format_number(fit.scale)}, estimated" if fit.use_t else "1, fixed"),
        ("Null deviance", _on(fit.null_deviance, inference.nobs - inference.has_intercept)),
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
