"""A fitted support vector machine."""

from dataclasses import replace
from typing import Any, Self

import pandas as pd

from glmdiag._keys import Keys, State
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import warn
from glmdiag.formula import Design, NewRows
from glmdiag.models.svm.describe import SvmDescription
from glmdiag.models.svm.fitting import Learning
from glmdiag.models.svm.influence import SVMInfluence, case_table, least_margins, total_duals
from glmdiag.models.svm.path import MulticlassSVMPath, SVMPath
from glmdiag.models.svm.plots import draw_fit
from glmdiag.protocol import Status
from glmdiag.results.classes import Classes
from glmdiag.results.classification import error_rate, lost_classes
from glmdiag.results.estimates import record_of
from glmdiag.results.hinge.fit import HingeFit
from glmdiag.results.record import Record, as_count, in_equations
from glmdiag.results.relearning import relearnt_design
from glmdiag.results.storage import nameable

_LEARNING_KEYS = Keys("scale gamma class_weight")


class SVMFit(HingeFit):
    """What SVMs of two classes and of more have in common."""

    def __init__(self, design: Design, model: Any, classes: Classes, learning: Learning) -> None:
        # The model is an SvmModel or a OneAgainstOne, whose module loads numba.
        self._cases, self._model, self._classes, self._learning = design, model, classes, learning

    @property
    def _record(self) -> Record:
        pairs = self._classes.pair_names
        equations = tuple(f"{pair}:" for pair in pairs) if len(pairs) > 1 else ("",)
        names = in_equations(equations, self._cases.names) if self.kernel == "linear" else None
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
            classes=self._classes,
            with_gamma=None if self.gamma is None else self._with_gamma,
            equations=equations,
        )

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the classes, in order. Of two, the first is -1 and the second +1."""
        return self._classes.labels

    @property
    def dual(self) -> Any:
        """Each case's dual variable, between 0 and its weight; with more than two classes, in each pair's machine.

        Equal cases share theirs.
        """
        return self._record.by_case(self._model.dual, "dual")

    @property
    def margin(self) -> pd.Series:
        """Each case's margin ``y f``, with y as -1 or +1; with more than two classes, the least in its pairs."""
        return self._record.by_case(least_margins(self._model, self._model.scores), "margin")

    @property
    def support(self) -> pd.Index:
        """The labels of the support vectors: the cases with a positive dual."""
        return self._cases.labels[total_duals(self._model) > 0]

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
            The boundary (and for two classes the margins) over two predictors,
            with influence as marker size, as e1071's ``plot.svm``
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
        result = type(self)(self._cases, model, self._classes, self._learning)
        if model.status == Status.CLASS_LOST:
            fate = "this is no classifier" if len(self.classes) == 2 else "its pairs have no machine"
            warn(
                f"No case of {lost_classes(record_of(result))} remains, so {fate}: its status is 'class_lost'."
            )
        elif model.status != Status.OK:
            model.require_certified()
        return result

    def _relearn(self, case_weights: Array) -> "SVMFit":
        design, weights = relearnt_design(self._cases, case_weights)
        return result_for(design, *self._learning.refit(design, self.classes, self._model, weights))

    def _called(self) -> tuple[str, dict[str, Any]]:
        unset = (
            self.coding == "treatment" and not self._cases.has_baseline
        )  # so that a first factor is warned of
        return "svm", self._learning.options(self.classes, self._model) | {
            "coding": None if unset else self.coding
        }

    def _with_lam(self, lam: float) -> Self:
        return self._with(self._model.with_lam(lam))

    def _with_gamma(self, gamma: float) -> Self:
        return type(self)(
            self._cases, self._at_gamma(gamma), self._classes, self._learning._replace(gamma=False)
        )

    def _encode(self, newdata: Any, response: bool) -> NewRows:
        rows = self._cases.encoding.encode(newdata, response=response)
        if rows.response is None:
            return rows
        codes = self._classes.codes(rows.response, self._cases.response.name)
        return replace(rows, response=2.0 * codes - 1 if len(self.classes) == 2 else codes)

    def _predictions(self, scores: Array) -> Any:
        return self._classes.named(self._record.classifier_for("Predicting")[0].predicted(scores))

    def _case_columns(self) -> pd.DataFrame:
        model = self._model
        columns = {
            **({".score": model.scores} if model.classes is None else {}),
            ".fitted": self._predictions(model.scores),
            ".margin": least_margins(model, model.scores),
            ".dual": total_duals(model),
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
        from glmdiag.models.svm.core.one_against_one import OneAgainstOne

        design, stored = Design.from_state(state["design"]), state.get("learning")
        model = (OneAgainstOne if "machines" in state["model"] else SvmModel).from_state(state["model"])
        learning = Learning(*_LEARNING_KEYS.unpack(stored)) if stored else Learning.seen_in(design, model)
        return cls(design, model, Classes.of(design.response), learning)


class SVMResult(SVMFit):
    """A fitted support vector machine of two classes, as `gd.svm` returns it. It is solved to an exact optimum.

    Examples
    --------
    >>> clf = gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf")
    >>> clf.classes, bool(clf.duality_gap < 1e-9)
    ((3, 8), True)
    """

    _description, _influence, _path = SvmDescription, SVMInfluence, SVMPath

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


class MulticlassSVMResult(SVMFit):
    """A fitted SVM of more than two classes, as `gd.svm` returns it: an exact machine for each pair.

    The pair "b vs a" has b as +1. Each votes, and a tie goes to the earlier class. `objective` is the sum of the
    machines' own, and `duality_gap` the largest.

    Examples
    --------
    >>> clf = gd.svm("species ~ .", gd.datasets.load("iris"), kernel="rbf")
    >>> len(clf.support), int(clf.cooks_distance().idxmax())
    (52, 106)
    """

    _description, _influence, _path = SvmDescription, SVMInfluence, MulticlassSVMPath

    @property
    def intercept(self) -> pd.Series:
        """Each pair's intercept; where it is not unique, the midpoint of its interval."""
        return self._record.by_pair([part.model.intercept for part in self._model.parts], "intercept")


def result_for(design: Design, model: Any, classes: Classes, learning: Learning) -> SVMFit:
    return (SVMResult if len(classes.labels) == 2 else MulticlassSVMResult)(design, model, classes, learning)
