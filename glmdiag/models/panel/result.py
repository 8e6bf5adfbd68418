"""A fit with absorbed effects or instruments, as users hold it."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._checks import one_of
from glmdiag._keys import Keys, State
from glmdiag._typing import Array, IntArray
from glmdiag.errors import UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.models.panel.core.effects import effects_of, linear_predictor
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.models.panel.core.model import Errors, PanelModel
from glmdiag.models.panel.describe import PanelDescription
from glmdiag.models.panel.first_stage import FirstStage, first_stage_of
from glmdiag.models.panel.fitting import PanelSpec, fit_panel_model, panel_data, warn_of_problem
from glmdiag.models.panel.influence import PanelInfluence
from glmdiag.models.panel.plots import ADDED_VARIABLE, PLOTS
from glmdiag.models.panel.regression import PanelRegression, called_with
from glmdiag.report.numbers import count_of
from glmdiag.results.fit import Fit
from glmdiag.results.fit_plots import draw_kind
from glmdiag.results.labels import spread
from glmdiag.results.record import Record, as_count
from glmdiag.results.relearning import relearnt_design

_SPEC_KEYS = Keys("family cov ssc")


def fit_panel(design: Design, spec: PanelSpec, case_weights: Array | None = None) -> "PanelResult":
    return PanelResult(design, fit_panel_model(design, spec, case_weights), spec)


class PanelResult(Fit):
    """A fit with absorbed effects or instruments, as `gd.lm` and `gd.glm` return it for a formula with ``|``.

    Its numbers are those of ``feols`` and ``fepois`` in R's fixest 0.14. `params` holds the regressors alone.

    Examples
    --------
    >>> castle = gd.datasets.load("castle")
    >>> fit = gd.lm("l_homicide ~ post | sid + year", castle, weights="popwt", cluster="sid")
    >>> fit.tidy().loc[0, ["estimate", "std_error"]].astype(float).round(4).tolist()
    [0.0755, 0.0332]
    """

    _description, _influence = PanelDescription, PanelInfluence

    def __init__(self, design: Design, model: PanelModel, spec: PanelSpec) -> None:
        self._cases, self._model, self._fit, self._spec = design, model, model.fit, spec

    @property
    def _record(self) -> Record:
        design = self._cases
        return Record(
            self._model,
            design,
            design.names,
            as_count(self._fit.nobs),
            lambda: self,
            self._with,
            predictions=np.exp if self._fit.data.poisson else np.asarray,
            draw_rows=self._draw_rows,
            relearn=self._relearn,
            regression=PanelRegression(self._model),
            absorbed=tuple(effect.name for effect in design.effects),
        )

    @property
    def family(self) -> str:
        """``"gaussian"`` or ``"poisson"``."""
        return self._spec.family

    @property
    def link(self) -> str:
        """``"identity"`` or ``"log"``."""
        return "log" if self._fit.data.poisson else "identity"

    @property
    def cov_type(self) -> str:
        """The kind of covariance: "model", "HC0" to "HC3", or "jackknife"."""
        return self._spec.cov

    @property
    def df_resid(self) -> int | float:
        """`nobs` less the regressors and the effects' levels, as fixest counts them."""
        return as_count(self._fit.nobs - self._fit.parameters)

    @property
    def scale(self) -> float:
        """The residual sum of squares over `df_resid`; 1 for Poisson."""
        return self._fit.dispersion()

    @property
    def deviance(self) -> float:
        """The residual deviance; for least squares, the weighted sum of squared residuals."""
        return float(np.nansum(self._fit.case_weights * self.residuals() ** 2))

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN with instruments. R: ``logLik``."""
        fit, rows = self._fit, self._fit.regression.weights > 0
        y, eta, prior, copies = (
            each[rows] for each in (fit.data.y, fit.eta, fit.data.prior, fit.case_weights)
        )
        if fit.data.poisson:
            return float((copies * prior) @ (y * eta - np.exp(eta) - special.gammaln(y + 1)))
        if fit.regression.has_instruments or not fit.sum_of_squares:
            return np.nan
        return (
            float(copies @ np.log(prior) - fit.nobs * (np.log(2 * np.pi * fit.sum_of_squares / fit.nobs) + 1))
            / 2
        )

    @property
    def aic(self) -> float:
        """``-2 llf + 2 k``, where k counts the effects but, as in fixest, not the scale."""
        return 2 * (self._fit.parameters - self.llf)

    @property
    def bic(self) -> float:
        """``-2 llf + k log n``."""
        return float(np.log(self._fit.nobs) * self._fit.parameters - 2 * self.llf)

    @property
    def rsquared(self) -> float:
        """The share of the response's variation that regressors and effects fit; NaN for Poisson."""
        values, weights = self._fit.data.y - self._fit.data.offset, self._fit.regression.weights
        centred = self._cases.effects or self._cases.has_intercept
        return self._share_fitted(
            values - np.average(values, weights=weights) if centred and weights.any() else values
        )

    @property
    def rsquared_within(self) -> float:
        """The share that the regressors fit of what the effects leave; NaN for Poisson, or without effects."""
        fit = self._fit.regression
        return self._share_fitted(fit.residuals + fit.X @ fit.beta) if self._cases.effects else np.nan

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means, effects included. R: ``fitted``."""
        return self.predict()

    def residuals(self, type: str = "deviance") -> pd.Series:
        """Give the residuals, as R's ``residuals(fit, type)``. Those of 2SLS use the regressors as observed.

        Parameters
        ----------
        type : {"deviance", "pearson", "working", "response"}
            As for a GLM. "response" is ``y - mu``; the first two also carry the root of the weight.

        Returns
        -------
        Series
            By case; 0 for a row that the effects fit perfectly.

        Examples
        --------
        >>> fit = gd.lm("l_homicide ~ post | sid + year", gd.datasets.load("castle"))
        >>> int(fit.residuals().abs().idxmax())
        441
        """
        data, mean = self._fit.data, self.predict().to_numpy()
        values = data.y - mean
        with np.errstate(all="ignore"):
            if (
                one_of("type", type, ("deviance", "pearson", "working", "response")) != "response"
                and data.poisson
            ):
                root_deviance = np.sign(values) * np.sqrt(2 * np.maximum(special.kl_div(data.y, mean), 0))
                kinds = {
                    "deviance": root_deviance,
                    "pearson": values / np.sqrt(mean),
                    "working": values / mean,
                }
                values = np.where(values == 0, 0.0, kinds[type])
        weighted = type in ("deviance", "pearson")
        return self._record.by_case(
            values * np.sqrt(data.prior * (self._fit.case_weights > 0)) if weighted else values, type
        )

    def decision_function(self, newdata: Any = None) -> pd.Series:
        """Give the linear predictor, with the effects and any offset. R: ``predict(fit, newdata, type = "link")``.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The rows to score; by default the fitted ones.

        Returns
        -------
        Series
            NaN where the fit leaves the value open, as for a level that it has not seen.

        Examples
        --------
        >>> fit = gd.lm("l_homicide ~ post | sid + year", gd.datasets.load("castle"))
        >>> fit.decision_function({"post": [0, 1], "sid": [1, 1], "year": [2008, 2008]}).round(3).tolist()
        [1.965, 2.034]
        """
        fit, design = self._fit, self._cases
        if newdata is None:
            return self._record.by_case(self._fitted_scores(), "score")
        rows = design.encoding.encode(newdata)
        codes = [effect.codes_of(newdata, design.encoding)[rows.complete] for effect in design.effects]
        scores = linear_predictor(fit, rows.X, codes) + (0.0 if rows.offset is None else rows.offset)
        if count := np.count_nonzero(np.isnan(scores)):
            warn(
                f"The prediction is NaN for {count_of(count, 'row')} of newdata: a level is missing or was not in the "
                "fit, or the data do not link the row's levels and regressors."
            )
        return pd.Series(
            spread(scores, np.flatnonzero(rows.complete), len(rows.complete)), rows.labels, name="score"
        )

    def fixef(self) -> dict[str, pd.Series]:
        """Give the absorbed effects, as fixest's ``fixef``.

        Only their sums are identified. Each later factor has a level at 0 in every connected group of levels.

        Returns
        -------
        dict of Series
            By effect, and then by level. Levels whose rows were all dropped are left out.

        Examples
        --------
        >>> fit = gd.lm("l_homicide ~ post | sid + year", gd.datasets.load("castle"))
        >>> fit.fixef()["year"].loc[[2000, 2010]].round(3).tolist()
        [0.0, -0.127]
        """
        if not self._cases.effects:
            raise UnsupportedError(
                "This fit has no absorbed effects. Write them as in 'y ~ x | state + year'."
            )
        pairs = zip(self._cases.effects, effects_of(self._fit), strict=True)
        return {
            effect.name: pd.Series(values, effect.levels, name=effect.name).dropna()
            for effect, values in pairs
        }

    def first_stage(self) -> FirstStage:
        """Test the excluded instruments in the regression of each endogenous regressor: ``F = b' V^-1 b / m``.

        V and the degrees of freedom are those of the fit's own tests. R: ``fixest::fitstat(fit, ~ ivwald + ivf)``.

        Returns
        -------
        FirstStage
            `table` has a row per endogenous regressor, and `coefficients` the instruments' own.

        Examples
        --------
        >>> fit = gd.lm("lwage ~ exper + black | educ ~ nearc4", gd.datasets.load("close_college"), cov="HC1")
        >>> round(float(fit.first_stage().table.loc["educ", "statistic"]), 1)
        49.1
        """
        return first_stage_of(self._record)

    def plot(self, kind: str = "forest", *, label: int = 3, ax: Any = None, **options: Any) -> Any:
        """Draw the coefficients, or the rows behind one of them. See also ``leave_out(term, by).plot()``.

        Parameters
        ----------
        kind : {"forest", "added_variable"}
            The estimates with their intervals, as fixest's ``coefplot``; or the response against a regressor,
            both freed of the effects and the other regressors, as car's ``avPlot``.
        label : int, default 3
            How many notable cases to name.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.
        **options
            For "forest", `keep`, `drop`, `rename`, `exponentiate` and `level`, as in `gd.table`. For
            "added_variable", the `term`, and cases or a subset to `mark`.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.

        Examples
        --------
        >>> fit = gd.lm("l_homicide ~ poverty | sid + year", gd.datasets.load("castle"))
        >>> ax = fit.plot("added_variable", term="poverty")
        """
        return draw_kind(self._record, PLOTS, kind, label, ax, **options)

    def _share_fitted(self, values: Array) -> float:
        total = self._fit.regression.weights @ values**2
        return np.nan if self._fit.data.poisson or not total else float(1 - self._fit.sum_of_squares / total)

    def _fitted_scores(self) -> Array:
        fit, data, scores = self._fit, self._fit.data, self._fit.eta.copy()
        exact = fit.singletons | fit.zeros | fit.separated
        with np.errstate(divide="ignore"):
            scores[exact] = np.log(data.y[exact]) if data.poisson else data.y[exact]
        if (others := np.isnan(scores)).any():
            codes = [each[others] for each in data.factors.codes]
            scores[others] = linear_predictor(fit, data.X[others], codes) + data.offset[others]
        return scores

    def _measures_of_fit(self) -> dict[str, Any]:
        return {
            "df_resid": self.df_resid,
            "deviance": self.deviance,
            "dispersion": self.scale,
            "log_likelihood": self.llf,
            "aic": self.aic,
            "bic": self.bic,
            "r_squared": self.rsquared,
            "within_r_squared": self.rsquared_within,
        }

    def _case_columns(self) -> pd.DataFrame:
        influence, kind = self.influence(), "deviance" if self._fit.data.poisson else "response"
        columns = {".fitted": self.predict(), ".resid": self.residuals(kind), ".hat": influence.hat}
        return pd.DataFrame(
            {
                name: each.to_numpy()
                for name, each in (columns | {".cooksd": influence.cooks_distance}).items()
            }
        )

    def _with(self, model: PanelModel) -> Self:
        warn_of_problem(self._cases, model)
        return type(self)(self._cases, model, self._spec)

    def _called(self) -> tuple[str, dict[str, Any]]:
        return called_with(self._spec, clustered=self._cases.cluster is not None)

    def _relearn(self, case_weights: Array) -> "PanelResult":
        design, weights = relearnt_design(self._cases, case_weights)
        return fit_panel(design, self._spec, weights)

    def _draw_rows(self, term: str, marked: IntArray | None, ax: Any) -> Any:
        return ADDED_VARIABLE.draw(self._record.determined_part, term, marked, ax)

    def _state(self) -> State:
        return {
            "design": self._cases.to_state(),
            "spec": _SPEC_KEYS.pack(self._spec),
            "case_weights": self._fit.case_weights,
            "expected": self._model.expected,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        design, spec = Design.from_state(state["design"]), PanelSpec(*_SPEC_KEYS.unpack(state["spec"]))
        fit = PanelFit.of(panel_data(design, spec.family), state["case_weights"])
        return cls(design, PanelModel(fit, Errors(spec.cov, spec.ssc), state["expected"]), spec)
