"""An SVM's exact, piecewise linear path in one case's weight."""

from functools import partial
from typing import Any

from glmdiag._checks import one_of
from glmdiag.models.svm.plots import plane_of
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
        return self._draw_score("Decision value", ax, reference=self._model.y[self._position])

    def _ends(self) -> list[tuple[str, Any]]:
        margins = {omega: self._model.margins(self._path.scores(omega)) for omega in (1, 0)}
        return [(f"Margin at {omega}", values[self._position]) for omega, values in margins.items()]
