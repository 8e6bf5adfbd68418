"""What `rq` and `svr` add to a summary and a report."""

from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array
from glmdiag.formula import Design
from glmdiag.models.piecewise.influence import held_out_table
from glmdiag.models.piecewise.path import RegressionPath
from glmdiag.protocol import Status
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of, format_number
from glmdiag.results.description import CaseSection, Description, FactList, NewAxes
from glmdiag.results.hinge.coding import coding_of, has_factors
from glmdiag.results.hinge.fit import describe_open_intercept, objective_in_words
from glmdiag.results.hinge.options import kernel_in_words
from glmdiag.results.labels import ranked
from glmdiag.results.leaders import delete_leaders
from glmdiag.results.tuning import is_weighted
from glmdiag.results.wording import describe_losses

_DISTANCE = "Margin difference"
_NOTE = "The margin difference is the mean squared change of all fitted values."


def mean_loss(model: Any, residuals: Array) -> float:
    """The weighted mean; cases with no residual are left out."""
    known = model.active & np.isfinite(residuals)
    losses = model.loss.value(0.0, residuals[known])
    return float(np.average(losses, weights=model.total_weights[known])) if known.any() else np.nan


class RegressionDescription(Description):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.model: Any = self.record.model
        tau = cast(Any, self.record.model).loss.tau
        self.title = f"{'Support vector' if tau is None else 'Quantile'} regression: {self.fit.formula}"

    @cached_property
    def _held_out(self) -> tuple[Array, dict[str, Array]]:
        return held_out_table(self.model, self.work, {"margin": _DISTANCE})

    def problem(self) -> str:
        if self.whole.model.status == Status.RANK_LOST:
            return "The cases that remain do not determine every coefficient; those that they do not are NaN."
        if self.model.status == Status.OK and self.model.lam == 0 and not self.model.is_unique:
            return "The fit is not unique. This is the optimum whose fitted values vary least."
        return super().problem()

    def setup(self) -> FactList:
        model, loss, design = self.model, self.model.loss, cast(Design, self.record.cases)
        facts: FactList = [
            ("Quantile", f"tau = {loss.tau:g}") if loss.tau else ("Tube", f"epsilon = {loss.epsilon:g}")
        ]
        if model.lam:
            cost = f" (C = {1 / model.lam:g})" * (loss.tau is None)
            facts += [("Kernel", kernel_in_words(model.kernel)), ("Penalty", f"lam = {model.lam:g}{cost}")]
            facts += [("Factor coding", coding_of(design))] * has_factors(design)
        facts += super().setup()
        on = np.count_nonzero(model.on_elbow)
        if loss.tau is None:
            facts.append(
                (
                    "Support vectors",
                    f"{np.count_nonzero(model.dual):,}; {count_of(on, 'case')} on the tube's edge",
                )
            )
        else:
            facts.append(("On the fit", count_of(on, "case")))
        return [*facts, ("Objective", objective_in_words(self.fit))]

    def remarks_on_errors(self) -> list[str]:
        wald, names = self.model.wald, np.array(self.record.terms, object)
        remarks = ["Standard errors are quantreg's 'nid'.", *super().remarks_on_errors()]
        if count := wald.without_density:
            remarks.append(
                f"The fits at the quantiles either side meet or cross at {count_of(count, 'case')}, whose density is "
                "taken as 0."
            )
        if len(missing := names[np.isnan(wald.covariance.diagonal()) & ~self.model.undetermined]):
            remarks.append(f"That leaves no standard error for {listing(missing)}.")
        if not wald.is_unique:
            remarks.append("Those fits are not unique, so quantreg's standard errors can differ.")
        return [" ".join(remarks)]

    def measures_of_fit(self) -> FactList:
        if not self.has_cases():
            return []
        model, kind = self.model, "weighted " * is_weighted(self.model)
        training, held_out = (
            format_number(mean_loss(model, each), 4)
            for each in (model.y - model.scores, self._held_out[1]["loo_residual"])
        )
        return [
            (f"Mean {kind}loss", training),
            (f"Leave-one-out {kind}loss", f"{held_out} (exact)"),
            ("Complexity", f"{model.complexity():g}"),
        ]

    def cases(self, count: int) -> CaseSection:
        model, labels, (status, held_out) = self.model, self.record.cases.labels, self._held_out
        distances, findings = held_out[_DISTANCE], describe_losses(labels, status)
        cases = ranked(np.nan_to_num(distances), count)
        cases = cases[distances[cases] > model.threshold**2]
        if not len(cases):
            findings.append("No single deletion changes this fit, so the cases cannot be ranked.")
        if model.lam:
            findings += describe_open_intercept(model)
        elif tied := np.count_nonzero(~held_out["unique"] & model.active & (status == Status.OK)):
            findings.append(
                f"The fit may not be unique after {tied:,} of the single deletions. Each then gives the optimum whose "
                "fitted values vary least, and another program may give another."
            )
        columns = {"Residual": model.residuals(model.scores), "Residual without it": held_out["loo_residual"]}
        if model.wald is not None and len(cases):
            leaders = delete_leaders(self.record, cases, count, self.work)
            table = leaders.table({name: values[leaders.cases] for name, values in columns.items()})
            return CaseSection(table, f"{leaders.note()} {_NOTE}", findings, leaders.headlines())
        table = pd.DataFrame(columns | {_DISTANCE: distances}, labels).iloc[cases]
        headlines = [
            f"The most influential case is {label_text(case)}. Without it the fitted values move by "
            f"{format_number(np.sqrt(row[_DISTANCE]), 3)} in root mean square, and its own residual goes from "
            f"{format_number(row['Residual'], 3)} to {format_number(row['Residual without it'], 3)}."
            for case, row in table.head(1).iterrows()
        ]
        return CaseSection(table, f"Each case was deleted exactly. {_NOTE}", findings, headlines)

    def figures(self, axes: NewAxes) -> None:
        if (distances := np.nan_to_num(self._held_out[1][_DISTANCE])).max() <= self.model.threshold**2:
            return
        if self.model.X.shape[1] == 1:
            self.fit.plot("curve", ax=axes("The fit, with and without its most influential case."))
        self.fit.plot("residuals", ax=axes("How far deleting each case moves the fit, against its residual."))
        leader = np.array([distances.argmax()])
        if np.isfinite(self.model.paths(1).mean_square_area(leader)).all():
            self.draw_graphs(distances, axes)
            path = RegressionPath(self.record, int(leader[0]))
            path.plot(ax=axes("The leading case's own fitted value along its exact path."))
