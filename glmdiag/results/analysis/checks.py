"""Checks of a regression: collinearity, and outlying responses."""

from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._checks import listing, number
from glmdiag.errors import FitError, GlmdiagError, UnsupportedError, warn
from glmdiag.formula import Design
from glmdiag.formula.model_terms import terms_of
from glmdiag.numerics.sandwich import LEVERAGE_ONE
from glmdiag.protocol import refuse
from glmdiag.report.numbers import count_of
from glmdiag.results.hypothesis import HypothesisTests
from glmdiag.results.record import Record
from glmdiag.results.regression import Goodness


def variance_inflation(fit: Record) -> pd.DataFrame:
    regression, design, model = fit.regression_for("vif()"), fit.cases, fit.model
    assert isinstance(design, Design)
    require_one_score(
        fit, "vif()", "Collinearity lies in the predictors, so ask a gd.lm fit to the same ones."
    )
    if not (terms := terms_of(design)):
        raise GlmdiagError("vif() has no term to measure: the model has only an intercept.")
    if model.wald is not None and model.wald.caveat:
        raise UnsupportedError("vif() is for unpenalised estimates. Use fit.update(lam=0).vif().")
    if model.undetermined.any():
        raise FitError(
            f"The fit does not determine {listing(compress(design.names, model.undetermined))}, so the inflation is "
            "infinite. Remove the redundant terms, or merge the levels concerned."
        )
    model.require_optimum("variance inflation factors")
    if not (design.has_intercept or design.effects):
        warn("Without an intercept the columns are not centred, so these factors are not the usual ones.")
    first = int(design.has_intercept)
    covariance = regression.plain_covariance()[first:, first:]
    if not (covariance.diagonal() > 0).all():
        raise FitError("vif() needs standard errors, and this fit has none: it leaves no residual variation.")
    errors = np.sqrt(covariance.diagonal())
    correlation = covariance / errors / errors[:, None]
    inverse = np.linalg.inv(correlation)
    blocks = [np.ix_(term.columns - first, term.columns - first) for term in terms]
    logs = np.array(
        [sum(np.linalg.slogdet(each[block])[1] for each in (correlation, inverse)) for block in blocks]
    )
    df = np.array([len(term.columns) for term in terms])
    index = pd.Index([term.label for term in terms], name="term")
    return pd.DataFrame({"vif": np.exp(logs), "df": df, "adjusted": np.exp(logs / (2 * df))}, index)


def outlier_test(fit: Record, alpha: float) -> HypothesisTests:
    regression, alpha = fit.regression_for("outlier_test()", in_memory=True), number("alpha", alpha, 0, 1)
    require_one_score(fit, "outlier_test()", "Use suspect_labels().")
    model = fit.model.determined_part
    model.require_optimum("an outlier test")
    require_single_rows(fit, "outlier_test()")
    residuals = _likelihood_residuals(fit.result(), regression.goodness())
    residuals = residuals[model.active & np.isfinite(residuals.to_numpy())]
    if residuals.empty:
        raise FitError("No case has a studentised residual: the fit leaves too few degrees of freedom.")
    df = regression.goodness().df_resid - 1 if regression.least_squares else np.inf
    sizes = np.abs(residuals.to_numpy())
    unadjusted = 2 * (special.stdtr(df, -sizes) if regression.least_squares else special.ndtr(-sizes))
    adjusted = np.minimum(len(sizes) * unadjusted, 1.0)
    columns = {"statistic": residuals.to_numpy(), "df": df, "pvalue": adjusted, "unadjusted": unadjusted}
    count = int(np.count_nonzero(adjusted <= alpha))
    table = pd.DataFrame(columns, residuals.index).iloc[np.argsort(-sizes, kind="stable")[: max(count, 1)]]
    notes = [
        f"statistic is the {'studentised' if regression.least_squares else 'likelihood'} residual, and pvalue has "
        f"Bonferroni's correction for {count_of(len(sizes), 'case')}."
    ]
    if not count:
        notes.append(f"None is below {alpha:g}, so this is the case with the largest residual.")
    if not regression.least_squares:
        notes.append(
            "The residuals are taken to be normal, which is rough for small counts and binary responses."
        )
    if model.wald is not None and (model.wald.kind != "model" or model.wald.caveat):
        notes.append("The test assumes the model's own variance, independent rows and no penalty.")
    return HypothesisTests("Outlier test", table, notes)


def _likelihood_residuals(result: Any, goodness: Goodness) -> pd.Series:
    """Williams' approximation to the root of the likelihood ratio for one case's own parameter.

    It is `rstudent` for least squares. Elsewhere that is a Pearson residual, whose tails are far from normal.
    """
    influence = result.influence()
    if result.link == "identity" and result.family == "gaussian":
        return influence.rstudent
    hat, deviance, pearson = influence.hat, result.residuals("deviance"), result.residuals("pearson")
    slack = (1 - hat).where(hat < 1 - LEVERAGE_ONE)
    squares = deviance**2 + hat * pearson**2 / slack
    if goodness.dispersion is not None:
        squares /= (goodness.deviance - deviance**2 / slack) / (goodness.df_resid - 1)
    return np.sign(deviance) * np.sqrt(squares.where(squares >= 0))


def require_one_score(fit: Record, what: str, advice: str) -> None:
    if fit.model.classes is not None:
        refuse(what, "one_score", advice)


def require_single_rows(fit: Record, what: str) -> None:
    if not np.isin(fit.model.case_weights, (0, 1)).all():
        raise UnsupportedError(
            f"{what} takes each row as one observation, but this fit has case weights. Repeat the rows instead."
        )
