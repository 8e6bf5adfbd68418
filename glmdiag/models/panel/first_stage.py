"""How strong the instruments are, and whether a few cases make them so."""

from collections.abc import Sequence
from typing import Self, cast

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._keys import State
from glmdiag.diagnostics.subsets.greedy import greedy
from glmdiag.diagnostics.subsets.objective import SubsetObjective
from glmdiag.diagnostics.targets import FirstStageF
from glmdiag.diagnostics.wald import WaldTest
from glmdiag.formula import Design
from glmdiag.formula.storage import frame_from_state, frame_to_state
from glmdiag.models.panel.core.model import PanelModel
from glmdiag.protocol import required
from glmdiag.report.document import Heading, SummaryBlock
from glmdiag.report.numbers import format_number
from glmdiag.results.hypothesis import HypothesisTests, table_of_tests
from glmdiag.results.record import Record
from glmdiag.results.subset.selection import LabelledUnits

WEAK = 10.0  # Staiger and Stock's rule of thumb
_FEW = {"case": 5, "group": 2}
_MOST_SHARE = 0.05  # of the cases or clusters


class FirstStage(HypothesisTests):
    """The strength of the instruments for each endogenous regressor. A 2SLS fit's `first_stage` makes one.

    Examples
    --------
    >>> fit = gd.lm("lwage ~ exper + black | educ ~ nearc4", gd.datasets.load("close_college"))
    >>> round(float(fit.first_stage().coefficients.loc[("educ", "nearc4"), "estimate"]), 2)
    0.53
    """

    def __init__(
        self, title: str, table: pd.DataFrame, notes: Sequence[str], coefficients: pd.DataFrame
    ) -> None:
        super().__init__(title, table, notes)
        self._coefficients = coefficients

    @property
    def coefficients(self) -> pd.DataFrame:
        """The `estimate`, `se` and `pvalue` of each excluded instrument, by endogenous regressor."""
        return self._coefficients.copy()

    def _blocks(self) -> list[SummaryBlock]:
        return [*super()._blocks(), Heading("Excluded instruments"), table_of_tests(self._coefficients)]

    def _state(self) -> State:
        return super()._state() | {"coefficients": frame_to_state(self._coefficients)}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        table, coefficients = (frame_from_state(state[key]) for key in ("table", "coefficients"))
        return cls(state["title"], table, state["notes"], coefficients)


def first_stage_of(fit: Record) -> FirstStage:
    model, advice = cast(PanelModel, fit.model), "Write the formula as 'y ~ x | endogenous ~ instruments'."
    instruments = required(cast(Design, fit.cases).instruments, "first_stage()", "instruments", advice)
    tests, coefficients = {}, {}
    for column in np.flatnonzero(instruments.endogenous).tolist():
        term, (first, rows) = fit.terms[column], model.stage_of(column)
        statistic, df = FirstStageF("", column).value(model), first.wald.df
        pvalue = special.fdtrc(len(rows), df, statistic)
        tests[term] = statistic, len(rows), df, pvalue, model.conditional_f(column)
        for name, row in zip(
            instruments.names, np.eye(len(first.coef))[-len(instruments.names) :], strict=True
        ):
            coefficients[term, name] = WaldTest.of(first, row, 0.95)[:3]
    notes = [
        f"statistic is the Wald F of the excluded instruments, with {model.wald.kind} errors. classical assumes "
        "independent errors of equal variance"
        + (
            ", and is conditional on the other endogenous regressors (Sanderson and Windmeijer)."
            if len(tests) > 1
            else "."
        )
    ]
    table = pd.DataFrame(tests.values(), list(tests), ["statistic", "df", "df_resid", "pvalue", "classical"])
    index = pd.MultiIndex.from_tuples(coefficients, names=["endogenous", "instrument"])
    return FirstStage(
        "First stage", table, notes, pd.DataFrame(coefficients.values(), index, ["estimate", "se", "pvalue"])
    )


def first_stage_findings(fit: Record, table: pd.DataFrame) -> list[str]:
    findings = []
    for term, row in table.iterrows():
        if np.isnan(row["statistic"]):
            findings.append(
                f"The first stage of {term} has no F: the covariance of its instruments is singular."
            )
        elif row["statistic"] < WEAK:
            findings.append(
                f"The instruments for {term} are weak (F below {WEAK:g}), so its estimate and test can mislead."
            )
        elif len(table) > 1 and row["classical"] < WEAK:
            findings.append(
                f"The instruments hardly tell {term} from the other endogenous regressors: its conditional F is "
                f"{format_number(row['classical'], 3)}."
            )
        elif carried := _carried_by_few(fit, str(term), row["statistic"]):
            findings.append(carried)
    return findings


def _carried_by_few(fit: Record, term: str, statistic: float) -> str:
    """A greedy search for a few cases, or else clusters, without which F is halved or the instruments are weak."""
    target, cluster = FirstStageF("", fit.terms.index(term)), cast(Design, fit.cases).cluster_name
    for by in [None, *[cluster] * (cluster in fit.cases.frame.columns)]:
        labelled = LabelledUnits.of(fit.cases, fit.model.active, by)
        size = int(np.clip(_MOST_SHARE * labelled.units.count, 1, _FEW[labelled.noun]))
        goal = statistic - max(WEAK, statistic / 2)
        found = greedy(SubsetObjective(fit.model, target, -1.0, labelled.units, goal=goal).root, size, size)
        if found.change > goal:
            named = labelled.select(found.chosen).named("case" if by is None else "cluster")
            how = "rests on little" if statistic - found.change < WEAK else "is concentrated"
            return (
                f"The first stage of {term} {how}: without {named}, F falls from "
                f"{format_number(statistic, 3)} to {format_number(statistic - found.change, 3)}."
            )
    return ""
