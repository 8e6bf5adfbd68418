"""What any fit says about its coefficients: estimates and, where it has a covariance, Wald tests."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import confidence_level, flag, listing, one_of
from glmdiag.diagnostics.wald import critical_value, p_values
from glmdiag.errors import quietly, warn
from glmdiag.formula import Design
from glmdiag.protocol import Wald, refuse, required
from glmdiag.results.display import Shown
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.record import Record
from glmdiag.results.targets import contrast_of

_RATIO_LINKS = ("log", "logit", "cloglog", "identity")  # the last for a response that is a logarithm


class Estimates(Shown, ABC):
    """The part of a result that has nothing to do with single cases."""

    @property
    @abstractmethod
    def _record(self) -> Record:
        """Made afresh each time: it refers back to the result, and a stored cycle would keep the data alive."""

    @property
    def _wald(self) -> Wald:
        return required(self._record.model.wald, "A test or an interval", "wald")

    @property
    def _design(self) -> Design:
        cases = self._record.cases
        return cases if isinstance(cases, Design) else refuse("A formula or a model matrix", "predictor")

    @property
    def formula(self) -> str:
        """The formula as it was given."""
        return self._design.formula

    @property
    def status(self) -> str:
        """``"ok"``, or why the fit does not fully exist, such as ``"separated"``."""
        return STATUS_NAMES[self._record.model.status]

    @property
    def nobs(self) -> int | float:
        """The number of cases of positive weight, case weights counting as frequencies. R: ``nobs``."""
        return self._record.nobs

    @property
    def params(self) -> pd.Series:
        """The coefficients, in the data's units; NaN for one that is aliased or has no estimate. R: ``coef``."""
        return self._record.params

    def cov_params(self) -> pd.DataFrame:
        """Give the covariance of the coefficients, of the kind that ``cov=``, ``cluster=`` and ``ssc=`` chose.

        With ``A = X'WX + penalty``, a GLM's plain one is ``phi A^-1 X'WX A^-1``. R: ``vcov``, or sandwich's
        ``vcovHC``, ``vcovCL`` and ``vcovJK``.

        Returns
        -------
        DataFrame
            Coefficients by coefficients.

        Examples
        --------
        >>> gd.lm("y ~ x", gd.datasets.load("cloth")).cov_params().round(2).to_numpy().tolist()
        [[6.45, -0.97], [-0.97, 0.17]]
        """
        missing, terms = self._record.model.undetermined, self._record.terms
        self._variances()  # to warn of a negative one
        return pd.DataFrame(np.where(missing | missing[:, None], np.nan, self._wald.covariance), terms, terms)

    @property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return np.sqrt(self._variances())

    def _variances(self) -> pd.Series:
        variances = self._record.by_term(self._wald.covariance.diagonal(), "std_error")
        if (negative := variances < 0).any():
            warn(explain_negative(variances.index[negative]))
        return variances.mask(negative)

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
        wald, target = self._wald, contrast_of(term, self.params, "term")
        if (variance := wald.variance(target.contrast)) < 0:
            warn(explain_negative([target.name]))
            return np.nan
        return float(np.sqrt(variance))

    @property
    def use_t(self) -> bool:
        """Whether tests use t, because the dispersion is estimated, and not z."""
        return bool(self._wald.df != np.inf)

    @property
    def tvalues(self) -> pd.Series:
        """The t or z statistics."""
        errors = self.bse
        return (self.params / errors.where(errors > 0)).rename("statistic")

    @property
    def pvalues(self) -> pd.Series:
        """The two-sided p-values."""
        return p_values(self._wald, self.tvalues).rename("p_value")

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
        level = confidence_level("alpha", alpha)
        profiled = one_of("method", method, ("wald", "profile")) == "profile"
        return self._profile_limits(level) if profiled else self._wald_limits(level)

    def _wald_limits(self, level: float) -> pd.DataFrame:
        reach = self.bse * critical_value(self._wald, level)
        return pd.DataFrame({0: self.params - reach, 1: self.params + reach})

    def _profile_limits(self, level: float) -> pd.DataFrame:
        refuse("method='profile'", "likelihood", "Use method='wald'.")

    def tidy(self, *, level: float = 0.95, exponentiate: bool = False, method: str = "wald") -> pd.DataFrame:
        """Give one row per coefficient, as broom's ``tidy(fit, conf.int = TRUE)``.

        Parameters
        ----------
        level : float, default 0.95
            The confidence level of the interval.
        exponentiate : bool, default False
            Whether to give the estimates and limits as odds or rate ratios. As in broom, `std_error` and the tests
            stay on the link scale.
        method : {"wald", "profile"}
            The kind of interval, as in `conf_int`. The p-values are Wald's either way.

        Returns
        -------
        DataFrame
            `term` and `estimate`; with standard errors, `std_error`, `statistic`, `p_value`, `conf_low`
            and `conf_high`.

        Examples
        --------
        >>> gd.lm("re78 ~ treat", gd.datasets.load("nsw")).tidy()[["term", "estimate", "p_value"]].round(3)
                term  estimate  p_value
        0  Intercept  4554.801    0.000
        1      treat  1794.342    0.005
        """
        level, columns = confidence_level("level", level), [self.params]
        profiled = one_of("method", method, ("wald", "profile")) == "profile"
        limits = self._profile_limits(level) if profiled else None
        if self._record.model.wald is not None:
            columns.append(self.bse)
            with quietly():  # the standard errors have given any warning
                limits = self._wald_limits(level) if limits is None else limits
                columns += [self.tvalues, self.pvalues, limits.set_axis(["conf_low", "conf_high"], axis=1)]
        table = pd.concat(columns, axis=1)
        if flag("exponentiate", exponentiate):
            regression = self._record.regression
            if regression is not None and regression.link_name not in _RATIO_LINKS:
                warn(
                    f"With link={regression.link_name!r}, exponentiated coefficients are not odds or rate ratios."
                )
            ratios = table.columns.intersection(["estimate", "conf_low", "conf_high"])
            with np.errstate(over="ignore"):
                table[ratios] = np.exp(table[ratios])
        return table.rename_axis("term").reset_index()

    def glance(self) -> pd.DataFrame:
        """Give one row about the whole fit, as broom's ``glance``.

        Returns
        -------
        DataFrame
            `nobs`, `status` and the model's measures of fit: a GLM's deviances, dispersion, likelihood and (for
            least squares) R-squared; an SVM's kernel, `lam`, objective, duality gap and training errors.

        Examples
        --------
        >>> gd.lm("re78 ~ treat", gd.datasets.load("nsw")).glance()[["nobs", "df_resid", "r_squared"]].round(3)
           nobs  df_resid  r_squared
        0   445       443      0.018
        """
        return pd.DataFrame([{"nobs": self.nobs, **self._measures_of_fit(), "status": self.status}])

    def _measures_of_fit(self) -> dict[str, Any]:
        return {}


def explain_negative(terms: Iterable[str]) -> str:
    return (
        f"The estimated variance is negative for {listing(terms)}, as a two-way one can be, so there is no standard "
        "error. Cluster one way, or use a sandwich with ssc='fixest', which sets negative eigenvalues to 0."
    )


def record_of(fit: Estimates) -> Record:
    """The way from a result to its record, for the package's own functions."""
    return fit._record  # noqa: SLF001
