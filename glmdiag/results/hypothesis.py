"""The result of one or more tests."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag.formula.storage import frame_from_state, frame_to_state
from glmdiag.report.document import Note, Summary, SummaryBlock, Table
from glmdiag.results.display import Shown
from glmdiag.results.storage import Stored


class HypothesisTests(Shown, Stored):
    """A table of tests. It prints and exports as a summary does.

    Examples
    --------
    >>> fit = gd.lm("lwage ~ exper + black | educ ~ nearc4", gd.datasets.load("close_college"))
    >>> fit.first_stage().table.columns[:4].tolist()
    ['statistic', 'df', 'df_resid', 'pvalue']
    """

    def __init__(self, title: str, table: pd.DataFrame, notes: Sequence[str] = ()) -> None:
        self._title, self._table, self._notes = title, table, tuple(notes)

    @property
    def table(self) -> pd.DataFrame:
        """A row per test, with its `statistic`, `df` and `pvalue`; for an F test, also `df_resid`.

        A t or z test has the degrees of freedom of t as its `df`, which are infinite for z.
        """
        return self._table.copy()

    def summary(self) -> Summary:
        """Give the table with its title and notes.

        Returns
        -------
        Summary
            What printing shows.
        """
        return Summary(self._title, self._blocks())

    def as_text(self) -> str:
        """Write the summary as plain text.

        Returns
        -------
        str
            As `Summary.as_text`.
        """
        return self.summary().as_text()

    def as_html(self) -> str:
        """Write the summary as HTML.

        Returns
        -------
        str
            As `Summary.as_html`.
        """
        return self.summary().as_html()

    def as_latex(self, **options: str) -> str:
        """Write the summary as LaTeX.

        Parameters
        ----------
        **options
            Those of `Summary.as_latex`.

        Returns
        -------
        str
            As `Summary.as_latex`.
        """
        return self.summary().as_latex(**options)

    def as_markdown(self) -> str:
        """Write the summary as Markdown.

        Returns
        -------
        str
            As `Summary.as_markdown`.
        """
        return self.summary().as_markdown()

    def _blocks(self) -> list[SummaryBlock]:
        return [table_of_tests(self._table), *map(Note, self._notes)]

    def _state(self) -> State:
        return {"title": self._title, "table": frame_to_state(self._table), "notes": self._notes}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(state["title"], frame_from_state(state["table"]), state["notes"])


def table_of_tests(frame: pd.DataFrame) -> Table:
    kinds = {"pvalue": "pvalue", "unadjusted": "pvalue", "df": "count", "df_resid": "count"}
    if "df" in frame and np.isinf(frame["df"]).all():  # z tests
        frame = frame.drop(columns="df")
    return Table(frame, formats={name: kind for name, kind in kinds.items() if name in frame})
