"""The exact, piecewise linear path in one case's weight."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import FitError
from glmdiag.protocol import Status
from glmdiag.report.document import Facts, Note, Summary, Table
from glmdiag.report.labels import label_text
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.path import CaseWeightPath
from glmdiag.results.record import Record

_EVENTS_SHOWN = 10


class PiecewisePath(CaseWeightPath):
    """A `CaseWeightPath` that is linear in omega between `breakpoints`, and is found without refitting."""

    def __init__(self, fit: Record, position: int) -> None:
        super().__init__(fit, position)
        model: Any = fit.model
        self._model, self._path = model, model.case_path(position)
        if self._path.status == Status.NOT_CONVERGED:
            raise FitError(
                f"The path of case {label_text(self.case)} could not be certified. Scale the predictors, or use a "
                "larger lam."
            )

    @property
    def status(self) -> str:
        """``"ok"``; ``"class_lost"`` if the case is the last of its class; ``"rank_lost"`` if a column needs it."""
        return STATUS_NAMES[self._path.status]

    @property
    def breakpoints(self) -> Array:
        """The omegas at which the path bends, from 1 down to 0. One is repeated where the fit jumps."""
        return self._path.breakpoints.copy()

    @property
    def events(self) -> pd.DataFrame:
        """Each move of a case between the sets of ``influence().to_frame()["set"]``.

        The columns are `omega`, `case`, `from` and `to`. An SVM's sets are left (margin below 1), elbow and right.
        With more than two classes, `pair` names the machine.
        """
        columns = ["omega", "case", "from", "to", *["pair"] * (self._model.classes is not None)]
        events = self._with_pair_names(pd.DataFrame(self._path.events, columns=columns))
        events = events.assign(
            **{end: [self._model.set_names[code] for code in events[end]] for end in ("from", "to")}
        )
        return events.assign(case=list(self._fit.cases.labels[events["case"].to_numpy(int)]))

    def _with_pair_names(self, table: pd.DataFrame) -> pd.DataFrame:
        if "pair" not in table or self._fit.classes is None:
            return table
        return table.assign(pair=np.array(self._fit.classes.pair_names, object)[table["pair"].to_numpy(int)])

    def decision_function(self, omega: float) -> Any:
        return self._fit.by_case(self._path.scores(omega), "score")

    def params(self, omega: float) -> pd.Series:
        return self._fit.by_term(self._path.coef(omega), "estimate")

    def dual(self, omega: float) -> Any:
        """Give every case's dual variable at omega.

        Parameters
        ----------
        omega : float
            In [0, 1].

        Returns
        -------
        Series or DataFrame
            By case; with more than two classes, by pair too.
        """
        return self._fit.by_case(self._model.shown_dual(self._path.dual(omega)), "dual")

    def intercept(self, omega: float) -> Any:
        """Give the intercept at omega.

        Parameters
        ----------
        omega : float
            In [0, 1].

        Returns
        -------
        float or Series
            Where it is not unique, the midpoint of its interval. With more than two classes, one for each pair.
        """
        intercept = self._path.intercept(omega)
        return intercept if self._model.classes is None else self._fit.by_pair(intercept, "intercept")

    def verify(self, *, n_jobs: int | None = None, progress: bool | None = None) -> pd.DataFrame:
        """Solve the problem afresh with cvxpy at every breakpoint, and compare the objectives.

        Parameters
        ----------
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

        Returns
        -------
        DataFrame
            A row per breakpoint: `omega`, `objective` (of the path's solution), `cvxpy_objective`,
            `duality_gap` and `ok`. With more than two classes, each `pair` of the case's class has its own rows.
        """
        return self._with_pair_names(pd.DataFrame(self._path.verify(Work(n_jobs, progress))))

    def _draw_score(self, ylabel: str, ax: Any, **lines: float) -> Any:
        from glmdiag.report.plots import score_path

        omega = self.breakpoints
        scores = np.array([self._path.at_knot(knot)[2][self._position] for knot in range(len(omega))])
        return score_path(omega, scores, case=self.case, ylabel=ylabel, breakpoints=omega, ax=ax, **lines)

    @abstractmethod
    def _ends(self) -> list[tuple[str, Any]]:
        """Facts about the case itself, at omega = 1 and at 0."""

    def _shown(self) -> Summary:
        events = self.events
        facts = [("Breakpoints", len(self.breakpoints)), *self._ends(), ("Status", self.status)]
        shown = events.head(_EVENTS_SHOWN).assign(case=lambda table: table["case"].map(label_text))
        blocks: list[Any] = [Facts(facts), *([Table(shown, "Events")] if len(events) else [])]
        if len(events) > _EVENTS_SHOWN:
            blocks.append(Note(f"The first {_EVENTS_SHOWN} of {len(events):,} events."))
        return Summary(f"Exact case-weight path of case {label_text(self.case)}", blocks)
