"""A robustness check, as users hold it. It stores and shows what was found, and searches for nothing."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._keys import Keys, State
from glmdiag._typing import IntArray
from glmdiag._work import Work
from glmdiag.errors import GlmdiagError
from glmdiag.report.document import Facts, Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.report.numbers import count_of
from glmdiag.results.display import Shown
from glmdiag.results.robustness.evidence import Evidence
from glmdiag.results.robustness.findings import Outcome, Question, proof_note, sentence
from glmdiag.results.storage import Stored
from glmdiag.results.subset.selection import Selection, loss_note, rejection_note
from glmdiag.results.wording import joined

_HEADINGS = {
    "n_dropped": "Dropped",
    "fraction": "Share",
    "estimate": "Estimate",
    "se": "Std. error",
    "pvalue": "p-value",
    "lower_bound": "At least",
}
_FORMATS = {"Dropped": "count", "Share": "percent", "p-value": "pvalue", "At least": "count"}

_QUESTION_KEYS = Keys(
    "term level noun total limit estimate se pvalue errors proof rejected",
    learnt=(),
    caveat="",
    obstacles=(),
    null=0.0,
    kind="coefficient",
    indispensable="",
)
_OUTCOME_KEYS = Keys("selection estimate se pvalue lower_bound", lost=())


class Robustness(Shown, Stored):
    """The fewest cases found whose deletion overturns a result, each set confirmed by a refit.

    A fit's `robustness` method makes one. A set that was found shows that so many cases suffice. Only
    `lower_bound` says that fewer cannot do it.

    Examples
    --------
    >>> check = gd.lm("re78 ~ treat", gd.datasets.load("nsw")).robustness("treat", changes=["sign"])
    >>> check.table[["n_dropped", "lower_bound"]]
            n_dropped  lower_bound
    change
    sign           17           17
    """

    def __init__(self, question: Question, outcomes: Mapping[str, Outcome], evidence: Evidence) -> None:
        self._question, self._outcomes, self._evidence = question, dict(outcomes), evidence

    @property
    def table(self) -> pd.DataFrame:
        """A row per change: `n_dropped`, `fraction`, the refit's `estimate`, `se` and `pvalue`, `lower_bound`.

        The first five are missing where no set was found, and the last where nothing is proved.
        """
        outcomes, total = self._outcomes.values(), self._question.total
        columns = {
            "n_dropped": pd.array([each.count for each in outcomes], "Int64"),
            "fraction": [np.nan if each.count is None else each.count / total for each in outcomes],
            **{name: [getattr(each, name) for each in outcomes] for name in ("estimate", "se", "pvalue")},
            "lower_bound": pd.array([each.lower_bound for each in outcomes], "Int64"),
        }
        return pd.DataFrame(columns, pd.Index(list(self._outcomes), name="change"))

    @property
    def cases(self) -> dict[str, pd.Index]:
        """By change, the labels of the cases to delete, or with ``by=`` the groups; empty if none were found."""
        return {
            change: pd.Index([]) if each.selection is None else each.selection.labels
            for change, each in self._outcomes.items()
        }

    @property
    def positions(self) -> dict[str, IntArray]:
        """By change, the positions of all the rows to delete in the data as it was given, for ``data.iloc``."""
        return {
            change: np.zeros(0, np.intp) if each.selection is None else each.selection.positions.copy()
            for change, each in self._outcomes.items()
        }

    def refit(self, change: str) -> Any:
        """Give the fit of the same call to the data without the cases that make a change.

        Whatever the call learns from the rows, such as theta or a spline's knots, is learnt again.

        Parameters
        ----------
        change : {"sign", "significance", "both"}
            One for which a set was found.

        Returns
        -------
        result
            Of the same kind as the full fit.

        Examples
        --------
        >>> check = gd.lm("re78 ~ treat", gd.datasets.load("nsw")).robustness("treat", changes=["sign"])
        >>> check.refit("sign").nobs
        428
        """
        if self._outcomes[one_of("change", change, self._outcomes)].selection is None:
            raise GlmdiagError(f"No set was found for change={change!r}. Try a larger max_fraction.")
        return self._evidence.refit(change)

    def summary(self) -> Summary:
        """Give the findings as one sentence and as a table, and say what is proved.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook.

        Examples
        --------
        >>> print(gd.lm("re78 ~ treat", gd.datasets.load("nsw")).robustness("treat", changes=["sign"]).summary())
        Robustness of treat to deleting cases
        ...
        """
        question = self._question
        facts: list[tuple[str, str | int | float]] = [
            ("Estimate", question.estimate),
            (f"Std. error ({question.errors})", question.se),
            ("Searched", f"up to {question.limit:,} of {count_of(question.total, question.noun)}"),
        ]
        table = self.table.rename(columns=_HEADINGS).rename_axis("Change")
        if not question.errors:
            del facts[1], table["Std. error"], table["p-value"]
        elif question.kind == "joint":
            facts[:2] = [("Statistic", question.estimate), ("Standard errors", question.errors)]
            table = table.drop(columns="Std. error").rename(columns={"Estimate": "Statistic"})
        blocks: list[SummaryBlock] = [
            Paragraph(sentence(question, self._outcomes)),
            Facts(facts),
            Table(table, "The smallest sets found, and the refits without them", _FORMATS),
            Note(proof_note(question, self._outcomes)),
        ]
        notes = [
            f"Each refit learns {joined(question.learnt)} again." if question.learnt else "",
            *(loss_note(f"the set for {change!r}", each.lost) for change, each in self._outcomes.items()),
            rejection_note(question.rejected),
            question.caveat,
        ]
        blocks += map(Note, filter(None, notes))
        return Summary(f"Robustness of {question.term} to deleting {question.noun}s", blocks)

    def plot(self, change: str | None = None, *, ax: Any = None) -> Any:
        """Draw the estimate and its interval as a set is dropped, and beside it the data with the set marked.

        A change that another set makes is a point off the curve, with its own interval. The second panel
        is an added-variable plot. It is drawn for one coefficient of a regression.

        Parameters
        ----------
        change : {"sign", "significance", "both"}, optional
            Whose set to follow; by default the first of these for which one was found. Where none was, the
            plot follows the set that came nearest.
        ax : Axes or pair of Axes, optional
            Where to draw; a new figure by default. A single Axes gets the first panel only.

        Returns
        -------
        matplotlib.axes.Axes or array of Axes
            The axes.

        Examples
        --------
        >>> axes = gd.lm("re78 ~ treat", gd.datasets.load("nsw")).robustness("treat", changes=["sign"]).plot()
        """
        from glmdiag.report.plots import axes_grid, robustness_curve

        question, outcomes = self._question, self._outcomes
        if change is None:
            asked = [each for each in ("sign", "significance", "both") if each in outcomes]
            change = min(asked, key=lambda each: outcomes[each].count is None)
        one_of("change", change, outcomes)
        both = self._evidence.can_draw_rows and (ax is None or np.ndim(ax) > 0)
        axes = axes_grid(1, 2, ax) if both else [ax]
        with Work().bar("Refitting"):
            curve, marks = self._evidence.curve(change), self._marks(change)
            others = {
                each: (len(self.cases[each]), *self._evidence.end(each))
                for each in outcomes
                if outcomes[each].count and each not in marks
            }
        name = f"Coefficient of {question.term}" if question.kind == "coefficient" else question.term
        null = np.nan if question.kind == "joint" else question.null
        first = robustness_curve(
            curve, ylabel=name, null=null, unit=f"{question.noun}s", marks=marks, others=others, ax=axes[0]
        )
        if not both:
            return first
        self._evidence.draw_rows(change, axes[1])
        return axes

    def _marks(self, change: str) -> dict[str, int]:
        """The changes whose sets lie on the way to this one's. The others are not on its curve."""
        way = self.positions[change]
        return {
            other: len(self.cases[other])
            for other, rows in self.positions.items()
            if len(rows) and np.array_equal(np.sort(rows), np.sort(way[: len(rows)]))
        }

    def _state(self) -> State:
        outcomes = {
            change: _OUTCOME_KEYS.pack(each) | {"selection": each.selection and each.selection.to_state()}
            for change, each in self._outcomes.items()
        }
        return {
            "evidence": self._evidence.to_state(),
            "question": _QUESTION_KEYS.pack(self._question),
            "outcomes": outcomes,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        evidence, outcomes = Evidence.from_state(state["evidence"]), {}
        for change, each in state["outcomes"].items():
            selection = each["selection"] and Selection.from_state(each["selection"], evidence.fit.cases)
            outcomes[change] = Outcome(*_OUTCOME_KEYS.unpack(each | {"selection": selection}))
        return cls(Question(*_QUESTION_KEYS.unpack(state["question"])), outcomes, evidence)
