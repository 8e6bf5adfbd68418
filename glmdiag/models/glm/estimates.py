"""A GLM's estimates and tests, with R's values under statsmodels' names. Nothing here is per case."""

from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._checks import number, one_of
from glmdiag._typing import Array, BoolArray, Matrix
from glmdiag.errors import UnsupportedError, warn
from glmdiag.formula import Encoding, NewRows, Response
from glmdiag.models.glm.core.covariance import Covariance
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.profile import profile_limit
from glmdiag.models.glm.core.theta import theta_standard_error
from glmdiag.models.glm.response import code_response
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.numerics.coordinates import NullSpace
from glmdiag.protocol import Status
from glmdiag.report.numbers import count_of
from glmdiag.results.targets import contrast_of


class GlmEstimates:
    """The part of a GLM result that needs only passes over the rows."""

    _covariance: Covariance
    _spec: GlmSpec
    _aliases: NullSpace | None
    _names: tuple[str, ...]
    _response: Response  # only its name and levels are read
    _encoding: Encoding

    @property
    def _inference(self) -> Inference:
        return self._covariance.fit

    @cached_property
    def _missing(self) -> BoolArray:
        """The coefficients that are aliased, or that this fit does not determine."""
        return (
            ~np.isin(np.arange(len(self._names)), self._inference.problem.columns)
            | self._inference.estimate.undetermined
        )

    def _by_term(self, values: Array, name: str) -> pd.Series:
        return pd.Series(np.where(self._missing, np.nan, values), list(self._names), name=name)

    @property
    def family(self) -> str:
        """The family's name."""
        return self._spec.family

    @property
    def link(self) -> str:
        """The link's name."""
        return self._spec.link

    @property
    def lam(self) -> float:
        """The ridge penalty."""
        return self._spec.lam

    @property
    def cov_type(self) -> str:
        """The kind of covariance: "model", or "HC0" to "HC3"."""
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

    @property
    def params(self) -> pd.Series:
        """The coefficients; NaN for one that is aliased or has no finite estimate. R: ``coef``."""
        return self._by_term(self._inference.estimate.coef, "estimate")

    @cached_property
    def _cov(self) -> Array:
        fit, size = self._inference, len(self._names)
        if fit.estimate.status == Status.NOT_CONVERGED:
            return np.full((size, size), np.nan)
        self._warn_if_perfect()
        matrix = np.array(fit.coordinates.to_coef(fit.coordinates.to_coef(self._covariance.matrix).T))
        matrix[self._missing] = matrix[:, self._missing] = np.nan
        return matrix

    def _warn_if_perfect(self) -> None:
        fit = self._inference
        if fit.fits_perfectly:
            warn(
                f"The model fits {self._response.name} perfectly, so standard errors and case statistics are only "
                "rounding noise. Check that the response is not computed from the predictors."
            )

    def cov_params(self) -> pd.DataFrame:
        """Give the covariance of the coefficients, of the kind that ``cov=`` and ``cluster=`` chose.

        With ``A = X'WX + penalty``, the model's is ``phi A^-1 X'WX A^-1``. R: ``vcov``, or sandwich's
        ``vcovHC`` and ``vcovCL``.

        Returns
        -------
        DataFrame
            Coefficients by coefficients.

        Examples
        --------
        >>> gd.lm("y ~ x", gd.datasets.load("cloth")).cov_params().round(2).to_numpy().tolist()
        [[6.45, -0.97], [-0.97, 0.17]]
        """
        return pd.DataFrame(self._cov, list(self._names), list(self._names), copy=True)

    @property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return self._by_term(np.sqrt(np.maximum(self._cov.diagonal(), 0)), "std_error")

    def standard_error(self, term: Any) -> float:
        """Give one standard error, ``sqrt(c' V c)``, from a single solve; a wide model needs no p-by-p matrix.

        R: ``car::deltaMethod``.

        Parameters
        ----------
        term : str or array_like
            A coefficient's name, or a linear combination such as ``"a - b"``.

        Returns
        -------
        float
            Of the fit's own kind.

        Examples
        --------
        >>> round(gd.lm("re78 ~ treat", gd.datasets.load("nsw")).standard_error("treat"))
        633
        """
        if self._inference.estimate.status == Status.NOT_CONVERGED:
            return np.nan
        contrast = contrast_of(term, self.params, "term").contrast
        return float(np.sqrt(self._covariance.variance(self._inference.coordinates.pull(contrast))))

    @property
    def use_t(self) -> bool:
        """Whether tests use t, because the dispersion is estimated, and not z."""
        return not self._inference.loss.family.fixed_dispersion

    @property
    def tvalues(self) -> pd.Series:
        """The t or z statistics."""
        errors = self.bse
        return (self.params / errors.where(errors > 0)).rename("statistic")

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-values."""
        tail = -np.abs(self.tvalues.to_numpy())
        return self._by_term(
            2 * (special.stdtr(self.df_resid, tail) if self.use_t else special.ndtr(tail)), "p_value"
        )

    def conf_int(self, alpha: float = 0.05, *, method: str = "wald") -> pd.DataFrame:
        """Give confidence intervals for the coefficients.

        Parameters
        ----------
        alpha : float, default 0.05
            One less the confidence level.
        method : {"wald", "profile"}
            "wald" is the estimate plus or minus a t or z quantile times `bse`, as R's ``confint`` for ``lm``.
            "profile" inverts the likelihood ratio, as R's ``confint`` for ``glm``; for least squares the two
            are the same.

        Returns
        -------
        DataFrame
            Lower limits in column 0 and upper ones in column 1, as in statsmodels.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> fit.conf_int(method="profile").loc["LI"].round(2).tolist()
        [0.85, 5.69]
        """
        level = 1 - number("alpha", alpha, 0, 1, strict=True) / 2
        if one_of("method", method, ("wald", "profile")) == "profile":
            if self.lam or self.cov_type != "model":
                raise UnsupportedError(
                    "Profile intervals rest on the likelihood alone, so they ignore lam and cov. Use method='wald'."
                )
            if not self._spec.least_squares:
                return self._profile(special.ndtri(level))
        reach = self.bse * (special.stdtrit(self.df_resid, level) if self.use_t else special.ndtri(level))
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def _profile(self, cutoff: float) -> pd.DataFrame:
        self._inference.require_optimum("profile intervals")
        errors = self.bse.to_numpy()
        limits = np.full((len(errors), 2), np.nan)
        for column in np.flatnonzero(errors > 0).tolist():
            limits[column] = [
                profile_limit(self._inference, column, self._cov[column], side * cutoff) for side in (-1, 1)
            ]
        if failures := np.count_nonzero(np.isnan(limits[errors > 0])):
            warn(f"{count_of(failures, 'profile limit')} could not be reached within the link's range: NaN.")
        return pd.DataFrame(limits, list(self._names))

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
        degrees = float(self._inference.df_resid)
        return int(degrees) if degrees.is_integer() else degrees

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
        names = list(self._names)
        return SimpleNamespace(
            endog_names=self._response.name, exog_names=names, data=SimpleNamespace(param_names=names)
        )

    def tidy(self, *, level: float = 0.95) -> pd.DataFrame:
        """Give one row per coefficient, as broom's ``tidy(fit, conf.int = TRUE)``.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the Wald interval.

        Returns
        -------
        DataFrame
            `term`, `estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and `conf_high`.

        Examples
        --------
        >>> gd.lm("re78 ~ treat", gd.datasets.load("nsw")).tidy()[["term", "estimate", "p_value"]].round(3)
                term  estimate  p_value
        0  Intercept  4554.801    0.000
        1      treat  1794.342    0.005
        """
        limits = self.conf_int(1 - number("level", level, 0, 1, strict=True)).set_axis(
            ["conf_low", "conf_high"], axis=1
        )
        table = pd.concat([self.params, self.bse, self.tvalues, self.pvalues, limits], axis=1)
        return table.rename_axis("term").reset_index()

    def glance(self) -> pd.DataFrame:
        """Give one row about the whole fit, as broom's ``glance``.

        Returns
        -------
        DataFrame
            The counts, deviances, dispersion, likelihood and status; R-squared is NaN except for least squares.

        Examples
        --------
        >>> gd.lm("re78 ~ treat", gd.datasets.load("nsw")).glance()[["nobs", "df_resid", "r_squared"]].round(3)
           nobs  df_resid  r_squared
        0   445       443      0.018
        """
        fit = self._inference
        facts = {
            "nobs": int(fit.nobs) if fit.nobs.is_integer() else fit.nobs,
            "df_resid": self.df_resid,
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "dispersion": self.scale,
            "log_likelihood": self.llf,
            "aic": self.aic,
            "bic": self.bic,
            "r_squared": self.rsquared,
            "adj_r_squared": self.rsquared_adj,
            "status": fit.estimate.status.name.lower(),
        }
        return pd.DataFrame([facts])

    # New rows

    def _require_standard_errors(self) -> None:
        """A GLM has them."""

    def _require_optimum(self, what: str) -> None:
        self._inference.require_optimum(what)

    def _new_rows(self, newdata: Any, *, response: bool = False) -> NewRows:
        rows = self._encoding.encode(newdata, response=response)
        if self._aliases is not None and (
            odd := np.count_nonzero(self._aliases.components(rows.X).any(axis=1))
        ):
            warn(
                f"In {count_of(odd, 'row')} of newdata the columns do not depend on each other as they did in the "
                "fit, so results there hang on which coefficient was aliased. Remove the redundant term."
            )
        if rows.response is None:
            return rows
        given = replace(self._response, values=rows.response)
        y, trials = code_response(self._inference.loss.family, given, rows.labels[rows.complete])
        weights = np.ones(len(y)) if rows.weights is None else rows.weights
        return replace(rows, response=y, weights=weights if trials is None else weights * trials)

    def _scores_at(self, X: Matrix, offset: Array | None) -> Array:
        """The linear predictor of any rows: NaN where the fit leaves it open, infinite where it is separated."""
        estimate = self._inference.estimate
        scores = estimate.coordinates.matrix(X) @ estimate.beta + (0.0 if offset is None else offset)
        if estimate.null is not None:
            scores[estimate.null.components(X).any(axis=1)] = np.nan
            if estimate.escapes and estimate.null.dimension == 1:
                heading = estimate.escapes[0].components(X)[:, 0]
                scores[heading != 0] = np.inf * heading[heading != 0]
        return scores

    def _predictions(self, scores: Array) -> Array:
        with np.errstate(all="ignore"):
            return self._inference.loss.link.mean(scores)
