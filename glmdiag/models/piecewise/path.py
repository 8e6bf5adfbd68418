"""The exact path of `rq` or `svr` in one case's weight."""

from typing import Any

from glmdiag.results.hinge.path import PiecewisePath


class RegressionPath(PiecewisePath):
    """The `CaseWeightPath` of `rq` or `svr`: linear in omega between `breakpoints`; without a penalty, constant there.

    At the omega of a jump every fit between its two sides is optimal, and the midpoint is given.

    Examples
    --------
    >>> path = gd.rq("foodexp ~ income", gd.datasets.load("engel")).case_weight_path(137)
    >>> [round(float(path.params(omega)["income"]), 3) for omega in (1, 0)], bool(path.verify()["ok"].all())
    ([0.56, 0.573], True)
    """

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the case's own fitted value against omega.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        return self._draw_score("Fitted value", ax)

    def _ends(self) -> list[tuple[str, Any]]:
        residuals = {omega: self._model.residuals(self._path.scores(omega)) for omega in (1, 0)}
        return [(f"Residual at {omega}", values[self._position]) for omega, values in residuals.items()]
