"""An SVM's exact, piecewise linear path in one case's weight."""

from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import FitError
from glmdiag.models.svm.plots import plane_of
from glmdiag.protocol import Status
from glmdiag.report.document import Facts, Note, Summary, Table
from glmdiag.report.labels import label_text
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.path import CaseWeightPath
from glmdiag.results.record import Record

_EVENTS_SHOWN = 10


class SVMPath(CaseWeightPath):
    """An SVM's `CaseWeightPath`: linear in omega between `breakpoints`, and found without refitting.

    Examples
    --------
    >>> clf = gd.svm("target ~ `mean radius` + `mean texture`", gd.datasets.load("breast_cancer")[::5])
    >>> path = clf.case_weight_path(clf.cooks_distance().idxmax())
    >>> bool(path.verify()["ok"].all())
    True
    """

    def __init__(self, fit: Record, position: int) -> None:
        super().__init__(fit, position)
        model: Any = fit.model
        self._path, self._sign = model.case_path(position), model.y[position]
        if self._path.status == Status.NOT_CONVERGED:
            raise FitError(
                f"The path of case {label_text(self.case)} could not be certified. Scale the predictors, or use a "
                "larger lam."
            )

    @property
    def status(self) -> str:
        """``"ok"``, or ``"class_lost"`` if the case is the last of its class."""
        return STATUS_NAMES[self._path.status]

    @property
    def breakpoints(self) -> Array:
        """The omegas at which the path bends, from 1 down to 0. One is repeated where the intercept jumps."""
        return self._path.breakpoints.copy()

    @property
    def events(self) -> pd.DataFrame:
        """Each move of a case between the sets left (margin below 1), elbow and right.

        The columns are `omega`, `case`, `from` and `to`.
        """
        events = pd.DataFrame(self._path.events, columns=["omega", "case", "from", "to"])
        return events.assign(case=list(self._fit.cases.labels[events["case"].to_numpy(int)]))

    def decision_function(self, omega: float) -> pd.Series:
        return self._fit.by_case(self._path.scores(omega), "score")

    def params(self, omega: float) -> pd.Series:
        return self._fit.by_term(self._path.coef(omega), "estimate")

    def dual(self, omega: float) -> pd.Series:
        """Give every case's dual variable at omega.

        Parameters
        ----------
        omega : float
            In [0, 1].

        Returns
        -------
        Series
            By case.
        """
        return self._fit.by_case(self._path.dual(omega), "dual")

    def intercept(self, omega: float) -> float:
        """Give the intercept at omega.

        Parameters
        ----------
        omega : float
            In [0, 1].

        Returns
        -------
        float
            Where it is not unique, the midpoint of its interval.
        """
        return self._path.intercept(omega)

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
            `duality_gap` and `ok`.
        """
        return pd.DataFrame(self._path.verify(Work(n_jobs, progress)))

    def plot(self, kind: str = "score", *, ax: Any = None) -> Any:
        """Draw the path.

        Parameters
        ----------
        kind : {"score", "boundary"}
            The case's own score against omega; or, with two predictors, the boundary as it moves.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from glmdiag.report import plots

        if one_of("kind", kind, ("score", "boundary")) == "boundary":
            decisions = {
                omega: partial(self._path.decision, omega=omega) for omega in (1.0, 0.75, 0.5, 0.25, 0.0)
            }
            return plots.moving_boundary(*plane_of(self._fit), decisions, case_position=self._position, ax=ax)
        omega, sign = self.breakpoints, self._sign
        scores = np.array([self._path.at_knot(knot)[2][self._position] for knot in range(len(omega))])
        return plots.score_path(
            omega, scores, case=self.case, ylabel="Decision value", breakpoints=omega, reference=sign, ax=ax
        )

    def _shown(self) -> Summary:
        events, model = self.events, cast(Any, self._fit.model)
        start, end = (model.margins(self._path.scores(omega))[self._position] for omega in (1.0, 0.0))
        facts = [
            ("Breakpoints", len(self.breakpoints)),
            ("Margin at 1", start),
            ("Margin at 0", end),
            ("Status", self.status),
        ]
        shown = events.head(_EVENTS_SHOWN).assign(case=lambda table: table["case"].map(label_text))
        blocks: list[Any] = [Facts(facts), *([Table(shown, "Events")] if len(events) else [])]
        if len(events) > _EVENTS_SHOWN:
            blocks.append(Note(f"The first {_EVENTS_SHOWN} of {len(events):,} events."))
        return Summary(f"Exact case-weight path of case {label_text(self.case)}", blocks)
