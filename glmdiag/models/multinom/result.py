"""A fitted multinomial logit."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._keys import Keys, State
from glmdiag._typing import Array
from glmdiag.errors import UnsupportedError, warn
from glmdiag.formula import Design, NewRows
from glmdiag.models.multinom.core.fit import Estimate
from glmdiag.models.multinom.core.model import MultinomModel
from glmdiag.models.multinom.core.scores import probabilities
from glmdiag.models.multinom.describe import MultinomDescription
from glmdiag.models.multinom.fitting import (
    MultinomSpec,
    check_spec,
    classes_in,
    equations_of,
    fit_design,
    problem_of,
    warn_of_status,
)
from glmdiag.models.multinom.regression import MultinomRegression
from glmdiag.numerics.coordinates import Coordinates, NullSpace
from glmdiag.report.numbers import count_of
from glmdiag.results.classes import Classes
from glmdiag.results.classification import classes_of, error_rate
from glmdiag.results.fit import Fit
from glmdiag.results.fit_plots import draw_kind
from glmdiag.results.forest import draw_coefficients
from glmdiag.results.prediction import warn_of_aliased_rows
from glmdiag.results.record import Record, as_count, in_equations
from glmdiag.results.relearning import relearnt_design

_SPEC_KEYS, _ESTIMATE_KEYS = Keys("lam cov"), Keys("theta converged possible basis null factor")
_SPACE_KEYS, _COORDINATE_KEYS = Keys("basis column_norms tolerance"), Keys("width columns whitening")


class MultinomResult(Fit):
    """A fitted multinomial logit, as `gd.multinom` returns it.

    `params` is named ``class:term``, and holds log odds against the first class. `cooks_distance` is exact by default.

    Examples
    --------
    >>> fit = gd.multinom("cultivar ~ alcohol + hue", gd.datasets.load("wine"))
    >>> fit.classes, round(fit.deviance, 1)
    ((1, 2, 3), 107.3)
    """

    _description = MultinomDescription

    def __init__(self, design: Design, model: MultinomModel, spec: MultinomSpec, classes: Classes) -> None:
        self._cases, self._model, self._spec, self._classes = design, model, spec, classes
        self._names = in_equations(equations_of(classes), design.names)

    @property
    def _record(self) -> Record:
        return Record(
            self._model,
            self._cases,
            self._names,
            as_count(self._model.nobs),
            lambda: self,
            self._with,
            self._encode,
            probabilities,
            self._with_lam,
            relearn=self._relearn,
            regression=self._regression,
            classes=self._classes,
            equations=equations_of(self._classes),
        )

    @property
    def _regression(self) -> MultinomRegression:
        return MultinomRegression(self._model, self.lam)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of the classes, in order. The first is the baseline."""
        return self._classes.labels

    @property
    def family(self) -> str:
        """``"multinomial"``."""
        return "multinomial"

    @property
    def link(self) -> str:
        """``"logit"``."""
        return "logit"

    @property
    def lam(self) -> float:
        """The ridge penalty."""
        return self._spec.lam

    @property
    def cov_type(self) -> str:
        """The kind of covariance: "model", "HC0", "HC1" or "jackknife"."""
        return self._spec.cov

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The fitted probabilities, a column for each class. R: ``fitted``."""
        return self.predict()

    @property
    def deviance(self) -> float:
        """``-2 llf``. R: ``deviance``."""
        return self._model.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the intercepts alone, with the same weights."""
        return self._regression.goodness(np.arange(int(self._cases.has_intercept))).deviance

    @property
    def llf(self) -> float:
        """The log-likelihood, ``sum_i w_i log p_i(y_i)``. R: ``logLik``."""
        return -self.deviance / 2

    @property
    def df_resid(self) -> int | float:
        """``nobs (K - 1)`` for K classes, less the number of parameters; under a penalty, less `complexity`."""
        return as_count(self._regression.goodness().df_resid)

    @property
    def aic(self) -> float:
        """``deviance + 2 k``, for k parameters. R: ``AIC``."""
        return self._regression.goodness().aic

    @property
    def bic(self) -> float:
        """``deviance + k log n``, where n is the sum of the weights. R: ``BIC``."""
        return float(self.deviance + (self.aic - self.deviance) / 2 * np.log(self._model.total_weights.sum()))

    def predict(
        self, newdata: Any = None, type: str = "response", *, interval: str | None = None, level: float = 0.95
    ) -> Any:
        """Predict each class's probability, ``exp(x'b_k) / sum_j exp(x'b_j)``.

        R: ``predict(fit, newdata, type = "probs")``. Note that R's default is the class.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to predict; by default the fitted ones.
        type : {"response", "probs", "class", "link"}
            The first two are the probabilities. "class" is the likeliest class, and "link" gives `decision_function`.
        interval, level : optional
            Not available: use `gd.targets.prediction`, whose log odds have tests and intervals.

        Returns
        -------
        DataFrame or Series
            A column for each class, or the classes. Missing for a row with a missing predictor, or one that a
            separated fit leaves open.

        Examples
        --------
        >>> fit = gd.multinom("cultivar ~ alcohol + hue", gd.datasets.load("wine"))
        >>> fit.predict({"alcohol": [13.0], "hue": [0.9]}).round(2).to_numpy().tolist()
        [[0.33, 0.41, 0.26]]
        """
        if one_of("type", type, ("response", "probs", "class", "link")) == "link" or interval is not None:
            return super().predict(newdata, "link", interval=interval, level=level)
        scores, name = self.decision_function(newdata), self._cases.response.name
        values = probabilities(scores.to_numpy())
        if self.status == "separated" and (
            count := (np.isnan(values).any(axis=1) & scores.notna().any(axis=1)).sum()
        ):
            warn(
                f"The fit is separated, and leaves open the prediction for {count_of(count, 'row')}. Set lam > 0."
            )
        if type != "class":
            return pd.DataFrame(values, scores.index, pd.Index(self.classes, name=name))
        predicted = self._record.classifier_for("Predicting")[0].predicted(scores.to_numpy())
        return pd.Series(self._classes.named(predicted), scores.index, name=name)

    def plot(self, kind: str = "margin", *, label: int = 3, ax: Any = None, **options: Any) -> Any:
        """Draw the cases' influence, or the coefficients.

        Parameters
        ----------
        kind : {"margin", "forest"}
            Each case's exact Cook's distance against the log odds of its class over the likeliest other; or the
            coefficients with their intervals.
        label : int, default 3
            How many notable cases to name.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.
        options
            For "forest", as for a GLM: `keep`, `drop`, `rename`, `exponentiate` and `level`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> ax = gd.multinom("cultivar ~ alcohol + hue", gd.datasets.load("wine")).plot()
        """
        return draw_kind(
            self._record, {"margin": _draw_margins, "forest": draw_coefficients}, kind, label, ax, **options
        )

    def _profile_limits(self, level: float) -> pd.DataFrame:
        raise UnsupportedError("A multinomial logit has no profile intervals here. Use method='wald'.")

    def _measures_of_fit(self) -> dict[str, Any]:
        return {
            "df_resid": self.df_resid,
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "log_likelihood": self.llf,
            "aic": self.aic,
            "bic": self.bic,
            "training_error": error_rate(self._model, self._model.predictor.scores),
        }

    def _case_columns(self) -> pd.DataFrame:
        fitted = self.predict().to_numpy().T
        columns = {
            ".fitted": self.predict(type="class").to_numpy(),
            **dict(zip(map(".probability_{}".format, self._classes.texts), fitted, strict=True)),
            ".cooksd": self.cooks_distance().to_numpy(),
        }
        return pd.DataFrame(columns)

    def _called(self) -> tuple[str, dict[str, Any]]:
        return "multinom", {"lam": self.lam, "cov": None if self.cov_type == "model" else self.cov_type}

    def _with(self, model: MultinomModel) -> Self:
        warn_of_status(self._cases, self._classes, model)
        return type(self)(self._cases, model, self._spec, self._classes)

    def _with_lam(self, lam: float) -> "MultinomResult":
        spec = check_spec(lam, self.cov_type, clustered=False)
        return fit_multinom(self._cases, spec, self._model.case_weights)

    def _relearn(self, case_weights: Array) -> "MultinomResult":
        design, weights = relearnt_design(self._cases, case_weights)
        return fit_multinom(design, self._spec, weights)

    def _encode(self, newdata: Any, response: bool) -> NewRows:
        rows = self._cases.encoding.encode(newdata, response=response)
        warn_of_aliased_rows(self._model.problem.aliases, rows)
        if rows.response is None:
            return rows
        return replace(rows, response=self._classes.codes(rows.response, self._cases.response.name))

    def _state(self) -> State:
        estimate = self._model.estimate
        null = estimate.null and _SPACE_KEYS.pack(estimate.null)
        return {
            "design": self._cases.to_state(),
            "spec": _SPEC_KEYS.pack(self._spec),
            "case_weights": self._model.case_weights,
            "coordinates": _COORDINATE_KEYS.pack(self._model.problem.coordinates),
            "estimate": _ESTIMATE_KEYS.pack(estimate) | {"null": null, "factor": None},
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        design, spec = Design.from_state(state["design"]), MultinomSpec(*_SPEC_KEYS.unpack(state["spec"]))
        classes, coordinates = classes_in(design), Coordinates(*_COORDINATE_KEYS.unpack(state["coordinates"]))
        problem = problem_of(design, classes, spec.lam, None)
        data = replace(problem.data, case=state["case_weights"])
        problem = replace(problem, data=data, coordinates=coordinates, Z=coordinates.matrix(data.X))
        null = (stored := state["estimate"]["null"]) and NullSpace(*_SPACE_KEYS.unpack(stored))
        estimate = Estimate(*_ESTIMATE_KEYS.unpack(state["estimate"] | {"null": null}))
        return cls(design, MultinomModel(problem, estimate, spec.cov), spec, classes)


def fit_multinom(design: Design, spec: MultinomSpec, case_weights: Array | None = None) -> MultinomResult:
    model, classes = fit_design(design, spec, case_weights), classes_in(design)
    warn_of_status(design, classes, model)
    return MultinomResult(design, model, spec, classes)


def _draw_margins(fit: Record, *, ax: Any = None, label: int = 3) -> Any:
    from glmdiag.report.plots import margin_plot

    model: Any = fit.model
    margins = fit.by_case(
        fit.classifier_for("A plot")[0].margins(model.predictor.scores).min(axis=1), "margin"
    )
    shown = model.active & np.isfinite(margins.to_numpy())
    columns = (each[shown] for each in (margins, fit.result().cooks_distance(), classes_of(fit)))
    return margin_plot(*columns, ylabel="Cook's distance", hinge=False, ax=ax, label=label)
