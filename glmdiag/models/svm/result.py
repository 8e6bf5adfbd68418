"""A fitted support vector machine."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag._typing import Array, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.targets import Linear, Target
from glmdiag.errors import FitError, UnsupportedError, warn
from glmdiag.formula import Design, NewRows
from glmdiag.models.svm.classes import Classes
from glmdiag.models.svm.influence import SVMInfluence, case_table
from glmdiag.models.svm.path import SVMPath
from glmdiag.models.svm.plots import draw_fit, write_report
from glmdiag.models.svm.summary import brief, summarise
from glmdiag.protocol import Status
from glmdiag.report.document import Summary
from glmdiag.results.display import Shown
from glmdiag.results.fit import Fit
from glmdiag.results.storage import nameable


class SVMResult(Shown, Fit, kind="svm"):
    """A fitted support vector machine, as `gd.svm` returns it. It is solved to an exact optimum.

    Examples
    --------
    >>> clf = gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf")
    >>> clf.classes, bool(clf.duality_gap < 1e-9)
    ((3, 8), True)
    """

    _model: Any  # an SvmModel, whose module loads numba

    def __init__(self, design: Design, model: Any, classes: Classes) -> None:
        self._design, self._model, self._classes = design, model, classes

    @property
    def classes(self) -> tuple[Any, Any]:
        """The labels of the classes -1 and +1."""
        return self._classes.labels

    @property
    def kernel(self) -> str:
        """The kernel's name: "linear", "rbf", "poly" or "callable"."""
        return self._model.kernel.name

    @property
    def lam(self) -> float:
        """The penalty, which is 1 / C."""
        return self._model.lam

    @property
    def gamma(self) -> float | None:
        """The kernel's gamma; None if it has none."""
        return self._model.kernel.gamma if self.kernel in ("rbf", "poly") else None

    @property
    def params(self) -> pd.Series:
        """The intercept and the coefficients, in the data's own units. Only the linear kernel has them."""
        return self._by_term(self._model.coef)

    @property
    def intercept(self) -> float:
        """The intercept; where it is not unique, the midpoint of its interval."""
        return self._model.intercept

    @property
    def objective(self) -> float:
        """``sum_i w_i (1 - y_i f_i)_+ + lam/2 |g|^2`` at the fit."""
        return float(self._model.objective)

    @property
    def duality_gap(self) -> float:
        """The objective less that of the dual, over ``max(1, objective)``: the certificate of the fit."""
        return float(self._model.duality_gap)

    @property
    def dual(self) -> pd.Series:
        """Each case's dual variable, between 0 and its weight. Equal cases share theirs."""
        return self._by_case(self._model.dual, "dual")

    @property
    def margin(self) -> pd.Series:
        """Each case's margin ``y f``, with y as -1 or +1."""
        return self._by_case(self._model.y * self._model.scores, "margin")

    @property
    def support(self) -> pd.Index:
        """The labels of the support vectors: the cases with a positive dual."""
        return self._design.labels[self._model.dual > 0]

    def suspect_labels(self, *, n_jobs: int | None = None, progress: bool | None = None) -> pd.DataFrame:
        """Rank the cases by how strongly the rest of the data contradict their labels.

        The key is the leave-one-out margin, ``y_i f(x_i)`` in the exact fit without case i. R has no counterpart.

        Parameters
        ----------
        n_jobs : int, optional
            Threads; all cores by default.
        progress : bool, optional
            Whether to show a progress bar; by default one appears after two seconds.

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
        table = case_table(self, Work(n_jobs, progress))
        signs = self._model.y
        table.insert(0, "label", self._predictions(signs))
        table.insert(1, "loo_prediction", self._predictions(signs * table["loo_margin"].to_numpy()))
        return table[self._model.active].sort_values("loo_margin", kind="stable")

    def summary(self, *, top: int = 5) -> Summary:
        """Describe the fit, its exact leave-one-out error, and the cases that it leans on.

        R: ``summary`` of an ``e1071::svm``, which has only the first part.

        Parameters
        ----------
        top : int, default 5
            How many cases to list.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook; see also its `as_latex` and `as_markdown`.

        Examples
        --------
        >>> print(gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf").summary())
        Support vector machine: digit ~ .
        ...
        """
        return summarise(self, top)

    def tidy(self) -> pd.DataFrame:
        """Give one row per coefficient, as broom's ``tidy``. It needs the linear kernel.

        Returns
        -------
        DataFrame
            `term` and `estimate`.
        """
        return self.params.rename_axis("term").reset_index()

    def glance(self) -> pd.DataFrame:
        """Give one row about the whole fit, as broom's ``glance``.

        Returns
        -------
        DataFrame
            The kernel, `lam`, counts, objective, duality gap, weighted training error and status.
        """
        facts = {
            "nobs": self.nobs,
            "kernel": self.kernel,
            "lam": self.lam,
            "n_support": len(self.support),
            "objective": self.objective,
            "duality_gap": self.duality_gap,
            "training_error": self._error_rate(self._model.scores),
            "status": self.status,
        }
        return pd.DataFrame([facts])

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
        return draw_fit(self, kind, label, ax)

    def _by_case(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self._design.labels, name=name, copy=True)

    def _by_term(self, coef: Array) -> pd.Series:
        if self.kernel != "linear":
            raise UnsupportedError(
                f"An SVM with kernel={self.kernel!r} has no coefficients. Use decision_function() or dual; as a "
                "target, use gd.targets.prediction(newdata) or gd.targets.test_loss(newdata)."
            )
        missing = self._model.status != Status.OK
        return pd.Series(np.where(missing, np.nan, coef), list(self._design.names), name="estimate")

    def _error_rate(self, scores: Array) -> float:
        """The weighted share of cases that `scores` misclassify; those with no score are left out."""
        model = self._model
        wrong, weights = (scores > model.threshold) != (model.y > 0), self._weights * np.isfinite(scores)
        return float(np.average(wrong, weights=weights)) if weights.any() else np.nan

    @property
    def _weights(self) -> Array:
        return self._model.weights * self._model.case_weights

    def _with(self, model: Any) -> Self:
        if model.status == Status.CLASS_LOST:
            warn("No case of one class remains, so this is no classifier: its status is 'class_lost'.")
        elif model.status != Status.OK:
            model.require_certified()
        return type(self)(self._design, model, self._classes)

    def _with_lam(self, lam: float) -> Self:
        return self._with(self._model.with_lam(lam))

    def _influence(self, exact: bool | None, solver: Any, by: Any, work: Work) -> SVMInfluence:
        if solver != "auto":
            raise UnsupportedError(
                "An SVM's derivatives come from its paths, not from a Hessian. Leave out solver=."
            )
        return SVMInfluence(self, exact, solver, by, work)

    def _path(self, case: int) -> SVMPath:
        return SVMPath(self, case)

    def _new_rows(self, newdata: Any, *, response: bool = False) -> NewRows:
        rows = self._design.encoding.encode(newdata, response=response)
        if rows.response is None:
            return rows
        return replace(rows, response=self._classes.signs(rows.response, self._design.response.name))

    def _features(self, X: Matrix) -> Matrix:
        return self._model.features(X[:, 1:])

    def _scores(self, rows: NewRows | None) -> Array:
        return self._model.scores if rows is None else self._model.decision(rows.X[:, 1:])

    def _predictions(self, scores: Array) -> Any:
        return self._classes.named(scores > self._model.threshold, np.isnan(scores))

    def _require_optimum(self, what: str) -> None:
        if self._model.status != Status.OK:
            raise FitError(f"Cannot give {what}: the fit has no case left in one class. Drop fewer cases.")

    @property
    def _intercept_is_open(self) -> bool:
        low, high = self._model.intercept_interval
        return high - low > self._model.threshold

    def _is_smooth_for(self, target: Target) -> bool:
        # A target that is not linear can be flat in the intercept here, and still change across a jump.
        return not self._intercept_is_open or (isinstance(target, Linear) and target.contrast[0] == 0)

    def _before_first_order(self) -> None:
        if self._intercept_is_open:
            warn(
                "This SVM's intercept is not unique, so it jumps at the least change of some weights. Derivatives "
                "and first-order predictions that involve it are NaN. Use "
                "cooks_distance() or global influence, which include it."
            )
        elif self._model.first_order_vanishes:
            warn(
                "A small change of any one weight leaves this SVM as it is, so every derivative, and local influence, "
                "is 0 and gives no ranking. Use cooks_distance() or global influence, which follow the whole path."
            )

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

    def _write_report(self, path: str | PathLike[str]) -> Path:
        return write_report(self, path)

    def _shown(self) -> Summary:
        return brief(self)

    def _state(self) -> State:
        nameable(self._model.kernel.function, "kernel")
        return {"design": self._design.to_state(), "model": self._model.to_state()}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        from glmdiag.models.svm.core.model import SvmModel

        design = Design.from_state(state["design"])
        return cls(design, SvmModel.from_state(state["model"]), Classes.of(design.response))
