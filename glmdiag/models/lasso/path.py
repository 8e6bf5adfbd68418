"""A lasso's exact path in one case's weight, with the points where its selection changes."""

from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import FitError
from glmdiag.models.lasso.core.model import LassoModel
from glmdiag.models.lasso.core.reweighting import Events
from glmdiag.models.lasso.core.verify import points_of, verify_breakpoints
from glmdiag.report.document import Facts, Note, Summary, SummaryBlock, Table
from glmdiag.report.labels import label_text
from glmdiag.results.path import CaseWeightPath

_EVENTS_SHOWN = 10
_SAME_OMEGA = 1e-8


class LassoPath(CaseWeightPath):
    """A lasso's `CaseWeightPath`: smooth in omega between `breakpoints`, at which a column enters or leaves.

    Examples
    --------
    >>> fit = gd.lasso("progression ~ .", gd.datasets.load("diabetes"), lam=2000)
    >>> bool(fit.case_weight_path(fit.cooks_distance().idxmax()).verify()["ok"].all())
    True
    """

    @property
    def _model(self) -> LassoModel:
        return cast(LassoModel, self._fit.model)

    @cached_property
    def _events(self) -> Events:
        if not self._model.active[self._position]:
            return Events.joined([])
        return self._model.paths(1).events(np.array([self._position]))

    @property
    def breakpoints(self) -> Array:
        """The omegas at which the selection changes, between the ends 1 and 0, falling."""
        inner = self._events.omega
        inner = inner[(-np.diff(np.r_[1.0, inner]) > _SAME_OMEGA) & (inner > _SAME_OMEGA)]
        return np.r_[1.0, inner, 0.0]

    @property
    def events(self) -> pd.DataFrame:
        """Each change of the selection, as omega falls: `omega`, `term`, and `event` ("enters" or "leaves")."""
        events = self._events
        terms = np.array(self._fit.terms, object)[events.column]
        return pd.DataFrame(
            {"omega": events.omega, "term": terms, "event": np.where(events.entered, "enters", "leaves")}
        )

    @cached_property
    def violation(self) -> float:
        """The certificate: the worst relative violation of the optimality conditions at a breakpoint."""
        points = points_of(self._model.fit, self._position, self.breakpoints)
        if None in points[:-1] or (points[-1] is None and self.status == "not_converged"):
            return np.nan
        return max(point[0].violation(point[1]) for point in points if point is not None)

    def verify(self, *, progress: bool | None = None) -> pd.DataFrame:
        """Solve the problem afresh with cvxpy at every breakpoint, and compare the objectives.

        Parameters
        ----------
        progress : bool, optional
            Whether to show a bar; by default, after two seconds.

        Returns
        -------
        DataFrame
            A row per breakpoint: `omega`, `objective` (of the path's solution), `cvxpy_objective`, `violation` and
            `ok`. That says that the violation is at most 1e-6, and that cvxpy's objective is not lower by a share
            of 1e-9. If no fit exists at 0, as `status` says, its row is left out.
        """
        table = pd.DataFrame(
            verify_breakpoints(self._model.fit, self._position, self.breakpoints, Work(1, progress))
        )
        return table if self.status in ("ok", "not_converged") else table.dropna(subset="objective")

    def plot(self, kind: str = "score", *, ax: Any = None) -> Any:
        """Draw the path.

        Parameters
        ----------
        kind : {"score", "params"}
            The case's own score against omega; or the coefficients of the columns that enter or leave, each times
            its column's standard deviation.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from glmdiag.report import plots

        inner = self.breakpoints[1:-1]
        omega = np.unique(np.r_[np.linspace(0, 1, 41), inner])[::-1]
        if one_of("kind", kind, ("score", "params")) == "score":
            scores = self._own_scores(omega)
            return plots.score_path(
                omega, scores, case=self.case, ylabel="Linear predictor", breakpoints=inner, ax=ax
            )
        if not len(columns := pd.unique(self._events.column)):
            raise FitError(
                f"No column enters or leaves on the path of case {label_text(self.case)}, so kind='params' has nothing "
                "to draw. selection(relearn=False) lists the cases whose paths have such events."
            )
        shifts = self._model.paths(1).at(np.full(len(omega), self._position), omega)
        values = np.where(shifts.open, np.nan, self._model.fit.beta + shifts.changes)[:, columns]
        curves = pd.DataFrame(values, omega, np.array(self._fit.terms, object)[columns])
        return plots.coefficient_paths(curves, case=self.case, ax=ax)

    def _shown(self) -> Summary:
        events, (start, end) = self.events, self._own_scores(np.array([1.0, 0.0]))
        facts: list[tuple[str, Any]] = [
            ("Breakpoints", len(self.breakpoints)),
            ("Score at 1", start),
            ("Score at 0", end),
            (
                "Optimality",
                f"holds to {max(worst, 1e-12):.0e}" if (worst := self.violation) >= 0 else "not certified",
            ),
            ("Status", self.status),
        ]
        blocks: list[SummaryBlock] = [Facts(facts)]
        blocks += [Table(events.head(_EVENTS_SHOWN), "Events")] * bool(len(events))
        if len(events) > _EVENTS_SHOWN:
            blocks.append(Note(f"The first {_EVENTS_SHOWN} of {len(events):,} events."))
        return Summary(f"Exact case-weight path of case {label_text(self.case)}", blocks)
