"""A fitted quantile regression, or support vector regression."""

from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import DataError, warn
from glmdiag.formula import Design, NewRows
from glmdiag.models.piecewise.describe import RegressionDescription, mean_loss
from glmdiag.models.piecewise.fitting import RegressionSpec, fit_design, spec_of, warn_of_fit
from glmdiag.models.piecewise.influence import RegressionInfluence
from glmdiag.models.piecewise.path import RegressionPath
from glmdiag.models.piecewise.plots import KINDS
from glmdiag.protocol import Status
from glmdiag.results.fit_plots import draw_kind
from glmdiag.results.hinge.coding import columns_to_scale
from glmdiag.results.hinge.fit import HingeFit
from glmdiag.results.record import Record, as_count
from glmdiag.results.relearning import relearnt_design
from glmdiag.results.storage import nameable


class PiecewiseResult(HingeFit):
    """What the results of `rq` and `svr` share."""

    _description, _influence, _path = RegressionDescription, RegressionInfluence, RegressionPath

    def __init__(self, design: Design, model: Any, spec: RegressionSpec) -> None:
        self._cases, self._model, self._spec = design, model, spec

    @property
    def _record(self) -> Record:
        design, model = self._cases, self._model
        scaled = model.lam > 0 and self._spec.penalty.scale and bool(columns_to_scale(design).any())
        return Record(
            model,
            design,
            design.names if self.kernel == "linear" else None,
            as_count(model.nobs),
            lambda: self,
            self._with,
            self._encode,
            with_lam=self._with_lam,
            relearn=self._relearn,
            learnt=("the scaling",) * scaled,
            with_gamma=None if self.gamma is None else self._with_gamma,
        )

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted values. R: ``fitted``."""
        return self._record.by_case(self._model.predictor.scores, "fitted")

    @property
    def resid(self) -> pd.Series:
        """The response less the fitted value; exactly 0 for a case that the fit passes through. R: ``residuals``."""
        return self._record.by_case(self._model.residuals(self._model.predictor.scores), "residual")

    @property
    def dual(self) -> pd.Series:
        """Each case's pull on the fit, positive from above. They sum to 0, and equal cases share theirs.

        Per unit of weight it lies in ``[tau - 1, tau]`` for a quantile, and in [-1, 1] for `svr`.
        """
        return self._record.by_case(self._model.shown_dual(self._model.dual), "dual")

    @property
    def is_unique(self) -> bool:
        """Whether no other fit has the same objective. With a penalty, only the intercept can have a range."""
        self._model.require_optimum("uniqueness")
        return bool(self._model.is_unique)

    def plot(self, kind: str | None = None, *, label: int = 3, ax: Any = None, **options: Any) -> Any:
        """Draw the fit with its most influential cases.

        Parameters
        ----------
        kind : {"curve", "residuals", "coefficients"}, optional
            The data with the fit, and the fit without the leading case, which needs a single column and is then
            the default; each deletion's mean squared change against the residual; or the estimates with intervals.
        label : int, default 3
            How many notable cases to name.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.
        options
            For "coefficients", as for a GLM: `keep`, `drop`, `rename` and `level`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> ax = gd.rq("foodexp ~ income", gd.datasets.load("engel")).plot()
        """
        kind = ("curve" if self._model.X.shape[1] == 1 else "residuals") if kind is None else kind
        return draw_kind(self._record, KINDS, kind, label, ax, **options)

    def _measures_of_fit(self) -> dict[str, Any]:
        model = self._model
        return {
            "kernel": self.kernel,
            "lam": self.lam,
            "objective": self.objective,
            "duality_gap": self.duality_gap,
            "mean_loss": mean_loss(model, model.y - model.scores),
        }

    def _case_columns(self) -> pd.DataFrame:
        columns = {
            ".fitted": self.fittedvalues,
            ".resid": self.resid,
            ".dual": self.dual,
            ".cooksd": self.cooks_distance(),
        }
        return pd.DataFrame({name: column.to_numpy() for name, column in columns.items()})

    def _with(self, model: Any) -> Self:
        if model.require_certified().status == Status.RANK_LOST:
            warn("The cases that remain do not determine every coefficient: the status is 'rank_lost'.")
        return type(self)(self._cases, model, self._spec)

    def _relearn(self, case_weights: Array) -> Self:
        design, weights = relearnt_design(self._cases, case_weights)
        model = fit_design(design, self._spec, self._model.data.work, weights)
        warn_of_fit(design, model)
        return type(self)(design, model, self._spec)

    def _with_lam(self, lam: float) -> Self:
        model, spec = self._model, spec_of(self._spec.function, self._spec.options() | {"lam": lam})
        if lam and model.lam:
            return type(self)(self._cases, model.with_lam(lam), spec)
        return type(self)(
            self._cases, fit_design(self._cases, spec, model.data.work, model.case_weights), spec
        )

    def _with_gamma(self, gamma: float) -> Self:
        spec = spec_of(self._spec.function, self._spec.options() | {"gamma": gamma})
        return type(self)(self._cases, self._at_gamma(gamma), spec)

    def _called(self) -> tuple[str, dict[str, Any]]:
        unset = self.coding == ("full" if self.lam else "treatment")  # so that it follows a change of lam
        return self._spec.function, self._spec.options() | {"coding": None if unset else self.coding}

    def _encode(self, newdata: Any, response: bool) -> NewRows:
        rows = self._cases.encoding.encode(newdata, response=response)
        if rows.response is not None and not np.issubdtype(rows.response.dtype, np.number):
            raise DataError(
                f"{self._cases.response.name} must be numeric in the new rows, as it was in the fit."
            )
        return rows

    def _state(self) -> State:
        nameable(self._model.kernel.function, "kernel")
        return {
            "design": self._cases.to_state(),
            "model": self._model.to_state(),
            "options": self._spec.options(),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        from glmdiag.models.piecewise.core.model import RegressionModel
        from glmdiag.models.piecewise.core.unpenalised import UnpenalisedModel

        spec = spec_of("rq" if "tau" in state["options"] else "svr", state["options"])
        model = (RegressionModel if spec.penalty.lam else UnpenalisedModel).from_state(state["model"])
        return cls(Design.from_state(state["design"]), model, spec)


class QuantileResult(PiecewiseResult):
    """A fitted quantile regression, as `gd.rq` returns it. It is solved to an exact optimum.

    Examples
    --------
    >>> fit = gd.rq("foodexp ~ income", gd.datasets.load("engel"), 0.9)
    >>> fit.tau, fit.is_unique, round(float((fit.resid <= 0).mean()), 2)
    (0.9, True, 0.91)
    """

    @property
    def tau(self) -> float:
        """The quantile."""
        return self._model.loss.tau

    def _measures_of_fit(self) -> dict[str, Any]:
        return {"tau": self.tau, **super()._measures_of_fit()}


class SVRResult(PiecewiseResult):
    """A fitted support vector regression, as `gd.svr` returns it. It is solved to an exact optimum.

    Examples
    --------
    >>> fit = gd.svr("STACKLOSS ~ .", gd.datasets.load("stackloss"), epsilon=1, C=10)
    >>> bool((fit.resid[fit.support].abs() > 1 - 1e-9).all())
    True
    """

    @property
    def epsilon(self) -> float:
        """Half the width of the tube, inside which a residual costs nothing."""
        return self._model.loss.epsilon

    @property
    def support(self) -> pd.Index:
        """The labels of the support vectors: the cases whose dual is not 0."""
        return self._cases.labels[self._model.dual != 0]

    def _measures_of_fit(self) -> dict[str, Any]:
        return {"epsilon": self.epsilon, "n_support": len(self.support), **super()._measures_of_fit()}


def fit_regression(design: Design, spec: RegressionSpec, work: Work) -> Any:
    model = fit_design(design, spec, work)
    warn_of_fit(design, model)
    return (SVRResult if spec.tau is None else QuantileResult)(design, model, spec)
