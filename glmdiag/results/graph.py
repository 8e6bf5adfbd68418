"""Case influence graphs, with labels."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import number, whole_number
from glmdiag._keys import State
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.batches import Answers
from glmdiag.diagnostics.graphs import Graphs
from glmdiag.diagnostics.measures import LossChoice, choose_measure
from glmdiag.errors import ConvergenceWarning, warn
from glmdiag.report.document import Note, Summary, Table
from glmdiag.report.numbers import count_of
from glmdiag.results.display import Shown
from glmdiag.results.distances import warn_of_failures, warn_of_losses
from glmdiag.results.estimates import record_of
from glmdiag.results.labels import marked, ranked, status_series
from glmdiag.results.path import require_paths
from glmdiag.results.record import Record
from glmdiag.results.storage import Stored, nameable


class CaseInfluenceGraph(Shown, Stored):
    """A measure ``M_i(omega)`` of the change in the fit, as the weight of case i falls from 1 to 0.

    All values come from exact fits. A fit's `case_influence_graph` method makes one.

    Examples
    --------
    >>> graph = gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")).case_influence_graph()
    >>> graph.global_influence.nlargest(2).round(3).to_dict()
    {20: 0.193, 0: 0.042}
    """

    def __init__(
        self, fit: Record, cases: IntArray, measure: str | None, loss: LossChoice, work: Work
    ) -> None:
        fit = fit.determined_part
        require_paths(fit, "case influence graphs")
        self._fit, self._loss, self._index = fit, loss, fit.cases.labels[cases]
        self._graphs = Graphs(choose_measure(fit.model, measure, loss), cases, work)

    @property
    def measure(self) -> str:
        """The name of the measure."""
        return self._graphs.measure.name

    @property
    def exact(self) -> bool:
        """True: no value is a one-step approximation."""
        return True

    def at(self, omega: Any) -> Any:
        """Give the measure with each case's weight multiplied by omega.

        Parameters
        ----------
        omega : float or array_like
            In [0, 1]. At 0 this is ``cooks_distance(exact=True)``.

        Returns
        -------
        Series or DataFrame
            By case; for several omegas, cases by omegas. NaN where that fit does not exist.

        Examples
        --------
        >>> graph = gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")).case_influence_graph()
        >>> round(float(graph.at(0.5)[20]), 3)
        0.12
        """
        omegas = [number("omega", each, 0, 1) for each in np.ravel(omega).tolist()]
        values = [self._deleted[1] if each == 0 else self._at(each)[1] for each in omegas]
        if 0 in omegas:
            warn_of_losses(self._index, self._deleted[0])
        if np.ndim(omega) == 0:
            return self._series(values[0], self.measure)
        table = np.reshape(values, (len(omegas), len(self._index))).T
        return marked(pd.DataFrame(table, self._index, pd.Index(omegas, name="omega")), exact=True)

    @property
    def global_influence(self) -> pd.Series:
        """The area under each graph, the integral of ``M_i(omega)`` over [0, 1].

        It is in closed form where the graph is piecewise quadratic, and otherwise by adaptive quadrature to a
        relative error of 1e-7 (1e-4 for a GLM's classification discrepancy).
        """
        return self._series(self._areas, "global_influence")

    @property
    def local_influence(self) -> pd.Series:
        """The second derivative of each graph at omega = 1, from below; NaN where the path jumps there."""
        return self._series(self._curvatures, "local_influence")

    @property
    def status(self) -> pd.Series:
        """``"ok"``, or why the fit at omega = 0 does not exist."""
        return status_series(self._deleted[0], self._index)

    @property
    def jumps(self) -> pd.Series:
        """Whether a case's path has a jump, as an SVM's can where its intercept is not unique."""
        return pd.Series(self._graphs.jumps[:, 1], self._index, name="jumps", copy=True)

    def plot(self, *, top: int = 20, label: int = 3, ax: Any = None) -> Any:
        """Draw the graphs that have the largest areas.

        Parameters
        ----------
        top : int, default 20
            How many graphs to draw.
        label : int, default 3
            How many of them to colour and name. The case whose deletion matters most is named too, and so are
            cases whose deletion leaves no fit.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> ax = gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")).case_influence_graph().plot()
        """
        from glmdiag.report.plots import influence_graphs

        top, label = whole_number("top", top), whole_number("label", label, low=0)
        with self._graphs.work.bar("Graphs"):
            by_area = ranked(np.nan_to_num(self._areas), top).tolist()
            status, at_zero = self._deleted
        # A graph that rises late has a small area, though deleting its case may matter most.
        worst = [each for each in ranked(np.nan_to_num(at_zero), 1) if at_zero[each] > 0]
        named = [*by_area[:label], *worst[:label], *np.flatnonzero(status)[:label]]
        curves = [
            (self._index[each], *self._graphs.curve(self._graphs.cases[each]))
            for each in dict.fromkeys([*named, *by_area])
        ]
        return influence_graphs(curves, ylabel=self._graphs.measure.title, ax=ax, label=len(set(named)))

    def _at(self, omega: float) -> Answers:
        answers = self._graphs.at(omega)
        warn_of_failures(answers[0])
        return answers

    @cached_property
    def _deleted(self) -> Answers:
        return self._at(0.0)

    @cached_property
    def _areas(self) -> Array:
        areas = self._graphs.areas()
        if failures := np.count_nonzero(np.isnan(areas)):
            warn(
                f"The area under {count_of(failures, 'graph')} could not be found to its tolerance, and is NaN.",
                ConvergenceWarning,
            )
        return areas

    @cached_property
    def _curvatures(self) -> Array:
        if self.measure == "classification":
            warn(
                "Predicted labels change in steps, so their local influence is 0 for every case. Use global_influence."
            )
        else:
            self._fit.model.warn_of_derivatives()
        return self._graphs.curvatures()

    def _series(self, values: Array, name: str) -> pd.Series:
        return marked(pd.Series(values, self._index, name=name, copy=True), exact=True, measure=self.measure)

    def _shown(self) -> Summary:
        with self._graphs.work.bar("Graphs"):
            chosen = ranked(self._deleted[1], 5)
            top = Graphs(self._graphs.measure, self._graphs.cases[chosen], self._graphs.work)
            columns = {
                "at 0": self._deleted[1][chosen],
                "at 0.5": top.at(0.5)[1],
                "global influence": top.areas(),
            }
        return Summary(
            f"Case influence graphs of {count_of(len(self._index), 'case')}",
            [
                Table(
                    pd.DataFrame(columns, self._index[chosen]),
                    f"{self._graphs.measure.title}: the largest at 0",
                ),
                Note("From exact fits. See at(omega), global_influence, local_influence and plot()."),
            ],
        )

    def _state(self) -> State:
        # The 0-1 loss is computed as the classification measure, and is stored as that.
        loss = nameable(self._loss, "loss") if self.measure == "loss" else None
        return {"fit": self._fit.result(), "cases": self._graphs.cases, "measure": self.measure, "loss": loss}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(record_of(state["fit"]), state["cases"], state["measure"], state["loss"], Work())
