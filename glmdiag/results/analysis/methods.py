"""The methods of everyday analysis. Each is written once, and a fit that lacks what one needs refuses it."""

from typing import Any

import pandas as pd

from glmdiag.formula import Environment
from glmdiag.protocol import refuse
from glmdiag.results.analysis import checks, deviance, updating, wald_tests
from glmdiag.results.estimates import Estimates
from glmdiag.results.hypothesis import HypothesisTests


class Analysis(Estimates):
    """Model building and tests."""

    def update(self, formula: str | None = None, *, data: Any = None, **options: Any) -> Any:
        """Run the fit's call again with some of it changed. R: ``update``.

        All else stays: the data, weights, clusters and subset, and a refit's deleted rows and case weights. As in
        R, theta and spline knots are learnt again, and rows return if only a removed variable was missing.

        Parameters
        ----------
        formula : str, optional
            A dot stands for that side as it was: ``". ~ . - age"``, ``"log(.) ~ ."``. Absorbed effects and
            instruments stay unless their part is written: ``". ~ . | . + year"``, or ``". ~ . | 0"`` for none.
        data : DataFrame, optional
            Other data. Arguments that were arrays, and case weights, follow only if its rows are among the old ones.
        **options
            Those of `gd.glm` or `gd.svm`. A new `family` gets its own default link.

        Returns
        -------
        result
            A new fit.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat * age", gd.datasets.load("nsw"))
        >>> fit.update(". ~ . - treat:age + educ", cov="HC1").formula
        're78 ~ treat + age + educ'
        """
        record = self._record
        if record.regression is not None:
            record.regression_for("update()", in_memory=True)
        return updating.update(record, self._called(), formula, data, options, Environment.capture(1))

    def _called(self) -> tuple[str, dict[str, Any]]:
        """The name of the function that makes this fit, and its options that have no value by row."""
        refuse("update()", "formula")

    def anova(self, *, test: str | None = None) -> HypothesisTests:
        """Test the terms in the order of the formula, each added to those before it. R: ``anova(fit)``.

        The statistic is the fall of the deviance, by chi-squared; or, where the dispersion phi is estimated,
        ``F = (fall / df) / phi``. As in R, a negative binomial's theta is held at the full fit's. To compare fits,
        use `gd.anova`.

        Parameters
        ----------
        test : {"deviance", "wald"}, optional
            By default the deviance, unless the fit has robust standard errors or a penalty. A Wald test is made in
            the fit that ends with that term, by its own covariance.

        Returns
        -------
        HypothesisTests
            A row per term. Tests by deviance also give `deviance_change`, and the `deviance` that is left.

        Examples
        --------
        >>> fit = gd.glm("y ~ factor(age) + smoke + offset(log(n))", gd.datasets.load("breslow"), "poisson")
        >>> fit.anova().table[["statistic", "df"]].round(1)
                     statistic  df
        term
        factor(age)      911.1   4
        smoke             11.9   1
        """
        return deviance.sequential(self._record, test)

    def drop1(self, terms: Any = None, *, test: str | None = None) -> HypothesisTests:
        """Test each term by dropping it from the full fit, on the same rows. R: ``drop1(fit, test=)``.

        The statistic is the rise of the deviance D, by chi-squared; or, where the dispersion is estimated,
        ``F = (rise / df) / (D / df_resid)``. As in R, a negative binomial's theta is held at the full fit's.

        Parameters
        ----------
        terms : str or list of str, optional
            By default, every term that is not part of an interaction.
        test : {"deviance", "wald"}, optional
            By default the deviance, unless the fit has robust standard errors, a penalty or instruments.

        Returns
        -------
        HypothesisTests
            A row per term. Tests by deviance also give `deviance_change`, and the `deviance` and `aic` without it.

        Examples
        --------
        >>> gd.lm("re78 ~ treat * age + educ", gd.datasets.load("nsw")).drop1().table["pvalue"].round(3).to_dict()
        {'educ': 0.023, 'treat:age': 0.309}
        """
        return deviance.dropping_each(self._record, terms, test)

    def wald_test(self, terms: Any, *, null: Any = 0.0) -> HypothesisTests:
        """Test several restrictions together: ``d' (R V R')^-1 d``, with ``d = R b - null``.

        V is the fit's own covariance. Where its tests use t, the statistic is divided by the number of restrictions,
        and is an F; otherwise it is chi-squared. R: ``car::linearHypothesis``.

        Parameters
        ----------
        terms : str, array_like or a list of them
            Terms such as ``"g"`` or ``"g:x"``, which stand for all their coefficients; coefficients; combinations
            such as ``"a - 2*b"``; equations such as ``"a = b"`` or ``"a = 1"``; or the rows of R.
        null : float or array_like, default 0
            The values under the hypothesis.

        Returns
        -------
        HypothesisTests
            One row.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat + re74 + re75", gd.datasets.load("nsw"), cov="HC1")
        >>> fit.wald_test(["treat = 1000", "re74 = re75"]).table.iloc[0].round(3).to_dict()
        {'statistic': 0.676, 'df': 2.0, 'df_resid': 441.0, 'pvalue': 0.509}
        """
        return wald_tests.wald_test(self._record, terms, null)

    def contrast(
        self, h: Any, *, null: Any = 0.0, level: float = 0.95, exponentiate: bool = False
    ) -> HypothesisTests:
        """Estimate and test quantities one at a time, each with the standard error ``sqrt(g' V g)``.

        g is the quantity's gradient in the coefficients, and V the fit's own covariance. R: ``car::deltaMethod``.

        Parameters
        ----------
        h : str, array_like, callable, target or a list of them
            A combination such as ``"a - b"``, a function of `params`, `gd.targets.prediction` or
            `gd.targets.marginal_effect`.
        null : float or array_like, default 0
            The value to test against, before any exponentiating.
        level : float, default 0.95
            The confidence level.
        exponentiate : bool, default False
            Whether to give the estimate and limits as ratios.

        Returns
        -------
        HypothesisTests
            `estimate`, `se`, `statistic`, `df` (infinite for z), `pvalue`, `lower` and `upper`. The p-values are not
            adjusted for their number.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> fit.contrast(lambda b: -b["Intercept"] / b["LI"]).table.iloc[0, :2].round(3).to_dict()
        {'estimate': 1.304, 'se': 0.19}
        """
        return wald_tests.contrasts(self._record, h, null, level, exponentiate)

    def marginal_effects(
        self, columns: Any = None, *, level: float = 0.95, weighted: bool = False
    ) -> pd.DataFrame:
        """Give average marginal effects on the scale of the response. R: ``marginaleffects::avg_slopes``.

        For a number this is the mean over the cases of ``d mu_i / d x_i``, through every term and offset that uses
        it. For a factor or a 0/1 column it is the mean of ``mu_i(level) - mu_i(first level)``. Standard errors are
        the delta method's, with the fit's own covariance and the predictors taken as fixed.

        Parameters
        ----------
        columns : str or list of str, optional
            Columns of the data; by default, all that the terms use.
        level : float, default 0.95
            The confidence level.
        weighted : bool, default False
            Whether the mean uses the prior weights and binomial trials. Case weights always count.

        Returns
        -------
        DataFrame
            The columns of `tidy`, and `contrast`, which is "slope" or names the two levels. `multinom` has a row
            for each class's probability, named in `outcome`.

        Examples
        --------
        >>> fit = gd.glm("I(re78 > 0) ~ treat * age", gd.datasets.load("nsw"), "binomial")
        >>> fit.marginal_effects().iloc[:, :4].round(4)
            term contrast  estimate  std_error
        0  treat    1 - 0    0.1104     0.0434
        1    age    slope   -0.0010     0.0031
        """
        return wald_tests.marginal_effects(self._record, columns, level, weighted)

    def vif(self) -> pd.DataFrame:
        """Give each term's generalised variance inflation factor, ``det(R_11) det(R_22) / det(R)``.

        R is the correlation matrix of the coefficients but the intercept, split into the term's and the others. It
        comes from the model's own covariance, whatever `cov` is. R: ``car::vif``.

        Returns
        -------
        DataFrame
            `vif`, `df`, and `adjusted`, which is ``vif^(1 / (2 df))``: the inflation of a standard error.

        Examples
        --------
        >>> gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")).vif()["vif"].round(2).tolist()
        [2.91, 2.57, 1.33]
        """
        return checks.variance_inflation(self._record)

    def outlier_test(self, *, alpha: float = 0.05) -> HypothesisTests:
        """Test each case's studentised residual, with Bonferroni's correction ``min(n p, 1)``.

        For least squares the residuals have a t distribution. Otherwise they are Williams' likelihood residuals,
        ``sign(d) sqrt(d^2 + h r^2 / (1 - h))`` for deviance and Pearson residuals d and r, taken to be normal.
        Outliers can mask each other, so see also `most_influential_subset`. R: ``car::outlierTest``.

        Parameters
        ----------
        alpha : float, default 0.05
            List the cases whose corrected p-value is at most this, or else the worst one.

        Returns
        -------
        HypothesisTests
            By case: `statistic`, `df`, the corrected `pvalue`, and the `unadjusted` one.

        Examples
        --------
        >>> gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")).outlier_test().table["pvalue"].round(3).to_dict()
        {20: 0.089}
        """
        return checks.outlier_test(self._record, alpha)

    def dispersion_test(self, *, power: float | None = None, alternative: str = "greater") -> HypothesisTests:
        """Test a Poisson fit's variance, by Cameron and Trivedi's regression of ``((y - mu)^2 - y) / mu``.

        R: ``AER::dispersiontest``.

        Parameters
        ----------
        power : float, optional
            Test ``var(y) = mu + alpha mu^power`` and estimate alpha; 2 is the negative binomial. By default test
            ``var(y) = phi mu`` and estimate phi.
        alternative : {"greater", "less", "two-sided"}
            Overdispersion, underdispersion, or either.

        Returns
        -------
        HypothesisTests
            One row: `estimate`, the z `statistic`, `df` (infinite) and `pvalue`.

        Examples
        --------
        >>> fit = gd.glm("y ~ x", gd.datasets.load("cloth"), "poisson")
        >>> fit.dispersion_test().table.iloc[0].round(3).to_dict()
        {'estimate': 1.986, 'statistic': 1.924, 'df': inf, 'pvalue': 0.027}
        """
        return self._dispersion_test(power, alternative)

    def _dispersion_test(self, power: Any, alternative: Any) -> HypothesisTests:
        refuse("dispersion_test()", "counts")
