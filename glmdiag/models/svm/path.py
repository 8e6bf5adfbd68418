"""An SVM's exact, piecewise linear path in one case's weight."""

from functools import partial
from typing import Any

import pandas as pd

from glmdiag._checks import one_of
from glmdiag.models.svm.plots import for_drawing, plane_of
from glmdiag.report.numbers import format_number
from glmdiag.results.hinge.path import PiecewisePath


class SVMPath(PiecewisePath):
    """An SVM's `CaseWeightPath`: linear in omega between `breakpoints`, and found without refitting.

    Examples
    --------
    >>> clf = gd.svm("target ~ `mean radius` + `mean texture`", gd.datasets.load("breast_cancer")[::5])
    >>> path = clf.case_weight_path(clf.cooks_distance().idxmax())
    >>> bool(path.verify()["ok"].all())
    True
    """

    def plot(self, kind: str = "score", *, ax: Any = None) -> Any:
        """Draw the path.

        Parameters
        ----------
        kind : {"score", "boundary"}
            The case's own score against omega, or with more than two classes its margin against each;
            or, with two predictors, the boundary as it moves.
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
                omega: for_drawing(self._fit, partial(self._path.decision, omega=omega))
                for omega in (1.0, 0.75, 0.5, 0.25, 0.0)
            }
            return plots.moving_boundary(*plane_of(self._fit), decisions, case_position=self._position, ax=ax)
        return self._draw_own(ax)

    def _draw_own(self, ax: Any) -> Any:
        return self._draw_score("Decision value", ax, reference=self._model.y[self._position])

    def _ends(self) -> list[tuple[str, Any]]:
        margins = {omega: self._model.margins(self._path.scores(omega)) for omega in (1, 0)}
        return [(f"Margin at {omega}", values[self._position]) for omega, values in margins.items()]


class MulticlassSVMPath(SVMPath):
    """The paths of the machines of the case's class, together. The other machines do not move.

    Examples
    --------
    >>> path = gd.svm("species ~ .", gd.datasets.load("iris")).case_weight_path(83)
    >>> path.verify().groupby("pair")["ok"].all().to_dict()
    {'versicolor vs setosa': True, 'virginica vs versicolor': True}
    """

    @property
    def _margins(self) -> pd.DataFrame:
        return self._own_margins(self.breakpoints, self._path.own_scores())

    def _draw_own(self, ax: Any) -> Any:
        from glmdiag.report.plots import margin_paths

        return margin_paths(self._margins, case=self.case, ylabel="Margin of its class", reference=1.0, ax=ax)

    def _ends(self) -> list[tuple[str, Any]]:
        ends = {1: self._margins.iloc[0], 0: self._margins.iloc[-1]}
        return [
            (f"Least margin at {omega}", f"{format_number(row.min())}, against {row.idxmin()}")
            for omega, row in ends.items()
        ]
