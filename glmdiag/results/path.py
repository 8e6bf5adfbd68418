"""The fit as a function of one case's weight."""

from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import number
from glmdiag._keys import State
from glmdiag._typing import Array
from glmdiag.errors import UnsupportedError
from glmdiag.protocol import refuse, required
from glmdiag.report.document import Summary, Table
from glmdiag.report.labels import label_text
from glmdiag.results.display import Shown
from glmdiag.results.estimates import record_of
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.record import Record
from glmdiag.results.storage import Stored


def require_paths(fit: Record, what: str) -> None:
    fit.model.require_optimum(what)
    if not fit.model.takes_weights:
        refuse(f"Following {what}", "weights", "Give the function a weights argument.")


class CaseWeightPath(Shown, Stored):
    """The exact fit as one case's weight is multiplied by omega, from 1 (the fit) to 0 (deletion).

    A fit's `case_weight_path` method makes one.

    Examples
    --------
    >>> path = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial").case_weight_path(24)
    >>> [round(float(path.params(omega)["LI"]), 2) for omega in (1, 0.5, 0)]
    [2.9, 3.5, 4.5]
    """

    def __init__(self, fit: Record, position: int) -> None:
        require_paths(fit, "a case-weight path")
        self._fit, self._position = fit.determined_part, position

    @property
    def case(self) -> Any:
        """The case's label."""
        return self._fit.cases.labels[self._position]

    @property
    def exact(self) -> bool:
        """True: every point of the path is an exact fit."""
        return True

    @property
    def status(self) -> str:
        """``"ok"``, or why the fit at omega = 0 does not exist."""
        return STATUS_NAMES[self._fit.model.paths(1).at(np.array([self._position]), np.zeros(1)).status[0]]

    def decision_function(self, omega: float) -> Any:
        """Give every case's score at omega.

        Parameters
        ----------
        omega : float
            In [0, 1].

        Returns
        -------
        Series or DataFrame
            As the fit's own `decision_function`.
        """
        return self._refit(omega).decision_function()

    def params(self, omega: float) -> pd.Series:
        """Give the coefficients at omega.

        Parameters
        ----------
        omega : float
            In [0, 1].

        Returns
        -------
        Series
            NaN for those that the fit there does not determine.
        """
        return self._refit(omega).params

    def verify(self) -> pd.DataFrame:
        """Raise, since only the path of a fit with kinks has breakpoints to check.

        Returns
        -------
        DataFrame
            For such a fit, a row per breakpoint.
        """
        raise UnsupportedError(
            "Only an SVM's path, or that of another fit with kinks, has breakpoints to verify. Each point of this "
            "one is a refit."
        )

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the case's own score along its path; with several classes, its margin against each.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from glmdiag.report.plots import margin_paths, score_path

        omega = np.linspace(1, 0, 41)
        if self._fit.model.classes is not None:
            return margin_paths(
                self._own_margins(omega), case=self.case, ylabel="Log odds of its class", ax=ax
            )
        return score_path(omega, self._own_scores(omega), case=self.case, ylabel="Linear predictor", ax=ax)

    def _refit(self, omega: float) -> Any:
        model, cases = self._fit.model, np.array([self._position])
        return self._fit.wrap(model.refit(cases, number("omega", omega, 0, 1) * model.case_weights[cases]))

    def _own_scores(self, omega: Array) -> Array:
        model, cases = self._fit.model, np.full(len(omega), self._position)
        scores = required(model.predictor, "This plot", "predictor", "Use params(omega).").scores
        shifts = model.paths(len(omega)).at(cases, omega)
        return np.where(shifts.status == 0, (scores[cases] + shifts.score_of(cases)).T, np.nan).T

    def _own_margins(self, omega: Array, scores: Array | None = None) -> pd.DataFrame:
        """The case's lead over each other class."""
        classifier, classes = self._fit.classifier_for("A margin")
        own, scores = (
            classifier.classes[self._position],
            self._own_scores(omega) if scores is None else scores,
        )
        rivals = [classes.texts[rival] for rival in classifier.pairs.rivals[own]]
        margins = classifier.pairs.margins(scores, np.full(len(omega), own))
        return pd.DataFrame(margins, pd.Index(omega, name="omega"), rivals)

    def _shown(self) -> Summary:
        omega = np.linspace(1, 0, 5)
        index = pd.Index(omega, name="omega")
        if self._fit.model.predictor is None:
            table = pd.DataFrame(map(self.params, omega)).set_axis(index)
        elif self._fit.model.classes is not None:
            table = self._own_margins(omega).add_prefix("its margin against ")
        else:
            table = pd.DataFrame({"its own score": self._own_scores(omega)}, index)
        return Summary(f"Exact case-weight path of case {label_text(self.case)}", [Table(table)])

    def _state(self) -> State:
        return {"fit": self._fit.result(), "position": self._position}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(record_of(state["fit"]), state["position"])
