"""A fitted support vector machine."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._keys import Keys, State
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import warn
from glmdiag.formula import Design, NewRows
from glmdiag.models.svm.classes import Classes
from glmdiag.models.svm.describe import SvmDescription, error_rate
from glmdiag.models.svm.fitting import Learning
from glmdiag.models.svm.influence import SVMInfluence, case_table
from glmdiag.models.svm.path import SVMPath
from glmdiag.models.svm.plots import draw_fit
from glmdiag.protocol import Status
from glmdiag.results.hinge.fit import HingeFit
from glmdiag.results.record import Record, as_count
from glmdiag.results.relearning import relearnt_design
from glmdiag.results.storage import nameable

_LEARNING_KEYS = Keys("scale gamma class_weight")


class SVMResult(HingeFit):
    """A fitted support vector machine, as `gd.svm` returns it. It is solved to an exact optimum.

    Examples
    --------
    >>> clf = gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf")
    >>> clf.classes, bool(clf.duality_gap < 1e-9)
    ((3, 8), True)
    """

    _description, _influence, _path = SvmDescription, SVMInfluence, SVMPath

    def __init__(self, design: Design, model: Any, classes: Classes, learning: Learning) -> None:
        # The model is an SvmModel, whose module loads numba.
        self._cases, self._model, self._classes, self._learning = design, model, classes, learning

    @property
    def _record(self) -> Record:
        names = self._cases.names if self.kernel == "linear" else None
        nobs = as_count(self._model.case_weights[self._model.active].sum())
        ways = self._with, self._encode, self._predictions, self._with_lam
        return Record(
            self._model,
            self._cases,
            names,
            nobs,
            lambda: self,
            *ways,
            relearn=self._relearn,
            learnt=self._learning.in_words(self._cases),
        )

    @property
    def classes(self) -> tuple[Any, Any]:
        """The labels of the classes -1 and +1."""
        return self._classes.labels

    @property
    def dual(self) -> pd.Series:
        """Each case's dual variable, between 0 and its weight. Equal cases share theirs."""
        return self._record.by_case(self._model.dual, "dual")

    @property
    def margin(self) -> pd.Series:
        """Each case's margin ``y f``, with y as -1 or +1."""
        return self._record.by_case(self._model.y * self._model.scores, "margin")

    @property
    def support(self) -> pd.Index:
        """The labels of the support vectors: the cases with a positive dual."""
        return self._cases.labels[self._model.dual > 0]

    def suspect_labels(self, *, n_jobs: int | None = None, progress: bool | None = None) -> pd.DataFrame:
        """Rank the cases by how strongly the rest of the data contradict their labels.

        The key is the leave-one-out margin, ``y_i f(x_i)`` in the exact fit without case i. R has no counterpart.

        Parameters
        ----------
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

        Returns
        -------
        DataFrame
            Every case of positive weight, most suspect first, with its label, its leave-one-out prediction and
            the columns of ``influence().to_frame()``.

        Examples
        --------
        >>> digits = gd.datasets.load("digits38")
        >>> digits.loc[7, "digit"] = 11 - digits.loc[7, "digit"]  # turn a 3 into an 8, or the reverse
        >>> int(gd.svm("digit ~ .", digits, kernel="rbf").suspect_labels().index[0])
        7
        """
        table = case_table(self._record, Work(n_jobs, progress))
        signs = self._model.y
        table.insert(0, "label", self._predictions(signs))
        table.insert(1, "loo_prediction", self._predictions(signs * table["loo_margin"].to_numpy()))
        return table[self._model.active].sort_values("loo_margin", kind="stable")

    def _measures_of_fit(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel,
            "lam": self.lam,
            "n_support": len(self.support),
            "objective": self.objective,
            "duality_gap": self.duality_gap,
            "training_error": error_rate(self._model, self._model.scores),
            "unweighted_training_error": error_rate(self._model, self._model.scores, weighted=False),
        }

    def plot(self, kind: str | None = None, *, label: int = 3, ax: Any = None) -> Any:
        """Draw the fit with each case's influence.

        Parameters
        ----------
        kind : {"boundary", "margin"}, optional
            The boundary and margins over two predictors, with influence as marker size, as e1071's ``plot.svm``
            without the sizes; or influence against margin. The first is the default if there are two predictors.
        label : int, default 3
            How many notable cases to name.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> ax = gd.svm("target ~ `mean radius` + `mean texture`", gd.datasets.load("breast_cancer")).plot()
        """
        return draw_fit(self._record, kind, label, ax)

    def _with(self, model: Any) -> Self:
        if model.status == Status.CLASS_LOST:
            warn("No case of one class remains, so this is no classifier: its status is 'class_lost'.")
        elif model.status != Status.OK:
            model.require_certified()
        return type(self)(self._cases, model, self._classes, self._learning)

    def _relearn(self, case_weights: Array) -> Self:
        design, weights = relearnt_design(self._cases, case_weights)
        return type(self)(design, *self._learning.refit(design, self._model, weights))

    def _called(self) -> tuple[str, dict[str, Any]]:
        unset = (
            self.coding == "treatment" and not self._cases.has_baseline
        )  # so that a first factor is warned of
        return "svm", self._learning.options(self._cases, self._model) | {
            "coding": None if unset else self.coding
        }

    def _with_lam(self, lam: float) -> Self:
        return self._with(self._model.with_lam(lam))

    def _encode(self, newdata: Any, response: bool) -> NewRows:
        rows = self._cases.encoding.encode(newdata, response=response)
        if rows.response is None:
            return rows
        return replace(rows, response=self._classes.signs(rows.response, self._cases.response.name))

    def _predictions(self, scores: Array) -> Any:
        return self._classes.named(scores > self._model.threshold, np.isnan(scores))

    def _case_columns(self) -> pd.DataFrame:
        model = self._model
        columns = {
            ".score": model.scores,
            ".fitted": self._predictions(model.scores),
            ".margin": model.y * model.scores,
            ".dual": model.dual,
            ".cooksd": self.cooks_distance().to_numpy(),
        }
        return pd.DataFrame(columns)

    def _state(self) -> State:
        nameable(self._model.kernel.function, "kernel")
        return {
            "design": self._cases.to_state(),
            "model": self._model.to_state(),
            "learning": _LEARNING_KEYS.pack(self._learning),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        from glmdiag.models.svm.core.model import SvmModel

        design = Design.from_state(state["design"])
        model, stored = SvmModel.from_state(state["model"]), state.get("learning")
        learning = Learning(*_LEARNING_KEYS.unpack(stored)) if stored else Learning.seen_in(design, model)
        return cls(design, model, Classes.of(design.response), learning)
