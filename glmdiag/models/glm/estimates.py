"""A GLM's estimates and tests, with R's values under statsmodels' names. Nothing here is per case."""

from abc import abstractmethod
from dataclasses import asdict
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmdiag.errors import UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.profile import profile_limit
from glmdiag.models.glm.core.theta import theta_standard_error
from glmdiag.models.glm.dispersion import dispersion_test
from glmdiag.models.glm.regression import GlmRegression
from glmdiag.models.glm.response import encode_rows
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.report.numbers import count_of
from glmdiag.results.analysis import Analysis
from glmdiag.results.classes import Classes
from glmdiag.results.hypothesis import HypothesisTests
from glmdiag.results.record import Record, as_count


class GlmEstimates(Analysis):
    """The part of a GLM result that needs only passes over the rows."""

    def __init__(self, design: Design, model: GlmModel, spec: GlmSpec) -> None:
        self._cases, self._model, self._inference, self._spec = design, model, model.inference, spec

    def _record_for(self, design: Design, model: GlmModel, **more: Any) -> Record:
        """The record of this fit, with some or all of its cases."""
        encode = partial(encode_rows, design, self._inference.loss, self._inference.aliases)
        mean = np.errstate(all="ignore")(self._inference.loss.link.mean)
        nobs = as_count(self._inference.nobs)
        return Record(
            model,
            design,
            design.names,
            nobs,
            lambda: self,
            self._with,
            encode,
            mean,
            learnt=("theta",) * self._spec.theta_estimated,
            classes=Classes.binary(design.response),
            regression=GlmRegression(design, model, self._spec),
            **more,
        )

    @abstractmethod
    def _with(self, model: GlmModel) -> Any:
        """The result for a refit."""

    def _called(self) -> tuple[str, dict[str, Any]]:
        """A fit without clusters does not show whether `lm` or `glm` made it, so least squares counts as `lm`."""
        spec = self._spec.as_called()
        options = asdict(spec) | ({"cov": None} if spec.sandwich_default or spec.cov == "model" else {})
        return (
            "lm"
            if spec.family == "gaussian" and spec.least_squares and spec.sandwich_default != "HC0"
            else "glm",
            options,
        )

    def _dispersion_test(self, power: Any, alternative: Any) -> HypothesisTests:
        return dispersion_test(self._model, self.family, power, alternative)

    @property
    def fittedvalues(self: Any) -> Any:
        """The fitted means. R: ``fitted``."""
        return self.predict()

    @property
    def family(self) -> str:
        """The family's name."""
        return self._spec.family

    @property
    def link(self) -> str:
        """The link's name."""
        return self._spec.link

    @property
    def variance(self) -> str | None:
        """The variance function of the quasi family; None for the others."""
        return self._spec.variance

    @property
    def lam(self) -> float:
        """The ridge penalty."""
        return self._spec.lam

    @property
    def cov_type(self) -> str:
        """The kind of covariance: "model", "HC0" to "HC3", or "jackknife"."""
        return self._spec.cov

    @property
    def theta(self) -> float | None:
        """The negative binomial's shape, given or estimated; None for other families."""
        return self._spec.theta

    @property
    def theta_se(self) -> float | None:
        """The standard error of an estimated `theta`, as in ``MASS::glm.nb``; NaN in a refit, None if given."""
        if not self._spec.theta_estimated or self.theta is None:
            return None
        fit = self._inference
        return (
            theta_standard_error(fit.problem, fit.estimate, self.theta) if np.isfinite(self.theta) else np.nan
        )

    def _profile_limits(self, level: float) -> pd.DataFrame:
        if self.lam or self.cov_type != "model":
            raise UnsupportedError(
                "Profile intervals rest on the likelihood alone, so they ignore lam and cov. Use method='wald'."
            )
        if self._spec.least_squares:
            return self._wald_limits(level)
        self._model.require_optimum("profile intervals")
        errors, covariance, cutoff = (
            self.bse.to_numpy(),
            self.cov_params().to_numpy(),
            special.ndtri((1 + level) / 2),
        )
        limits = np.full((len(errors), 2), np.nan)
        for column in np.flatnonzero(errors > 0).tolist():
            limits[column] = [
                profile_limit(self._inference.determined_part, column, covariance[column], side * cutoff)
                for side in (-1, 1)
            ]
        if failures := np.count_nonzero(np.isnan(limits[errors > 0])):
            warn(f"{count_of(failures, 'profile limit')} could not be reached within the link's range: NaN.")
        return pd.DataFrame(limits, self._record.terms)

    @property
    def scale(self) -> float:
        """The dispersion: 1 where the family fixes it, otherwise Pearson's sum of squares over `df_resid`."""
        return self._inference.dispersion

    @property
    def deviance(self) -> float:
        """The residual deviance."""
        return self._inference.totals.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the intercept alone, with the same weights and offset."""
        return self._inference.null_deviance

    @property
    def df_resid(self) -> int | float:
        """The number of observations less the rank; under a penalty, less the sum of the hat values."""
        return as_count(self._inference.df_resid)

    @property
    def llf(self) -> float:
        """The log-likelihood; NaN for a quasi family. R: ``logLik``."""
        return self._inference.log_likelihood

    @property
    def aic(self) -> float:
        """``-2 llf + 2 k``, where k counts an estimated scale or theta too. R: ``AIC``."""
        return 2 * (self._inference.n_parameters - self.llf)

    @property
    def bic(self) -> float:
        """``-2 llf + k log n``. R: ``BIC``."""
        return float(np.log(self._inference.nobs) * self._inference.n_parameters - 2 * self.llf)

    @property
    def rsquared(self) -> float:
        """``1 - deviance / null_deviance`` for least squares; otherwise NaN."""
        return (
            1 - self.deviance / self.null_deviance
            if self._spec.least_squares and self.null_deviance > 0
            else np.nan
        )

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for degrees of freedom."""
        fit = self._inference
        return (
            1 - (1 - self.rsquared) * (fit.nobs - fit.has_intercept) / fit.df_resid
            if fit.df_resid > 0
            else np.nan
        )

    @property
    def model(self) -> SimpleNamespace:
        """`endog_names` and `exog_names`, which statsmodels' table tools read."""
        names = self._record.terms
        return SimpleNamespace(
            endog_names=self._cases.response.name, exog_names=names, data=SimpleNamespace(param_names=names)
        )

    def _measures_of_fit(self) -> dict[str, Any]:
        return {
            "df_resid": self.df_resid,
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "dispersion": self.scale,
            "log_likelihood": self.llf,
            "aic": self.aic,
            "bic": self.bic,
            "r_squared": self.rsquared,
            "adj_r_squared": self.rsquared_adj,
        }
