"""Tests, intervals and marginal effects against the values that analysis.R wrote."""

from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmdiag as gd

R = pd.read_csv(Path(__file__).with_name("analysis.csv")).groupby("name")["value"]
DATA = pd.read_csv(Path(__file__).with_name("analysis_data.csv"))
RIGHT, RATE = "log(x) + z * g + factor(k) + arm", " + offset(log(t))"
CALLS = {
    "lm": ("y", "", "gaussian", {"weights": "w"}),
    "logit": ("event", "", "binomial", {}),
    "probit": ("event", "", "binomial", {"link": "probit"}),
    "poisson": ("count", RATE, "poisson", {}),
    "quasipoisson": ("count", RATE, "quasipoisson", {}),
    "gamma": ("cost", "", "gamma", {"weights": "w"}),
    "negative_binomial": ("count", RATE, "negative_binomial", {}),
}
each_family = pytest.mark.parametrize("name", CALLS)


@cache
def fitted(name):
    left, offset, family, options = CALLS[name]
    return gd.glm(f"{left} ~ {RIGHT}{offset}", DATA, family, **options)


def agrees(key, ours):
    np.testing.assert_allclose(np.ravel(np.asarray(ours, float), "F"), R.get_group(key), rtol=2e-6)


@each_family
def test_analyses_of_deviance(name):
    fit = fitted(name)
    agrees(f"{name} sequential", fit.anova().table["pvalue"])
    agrees(f"{name} drop1", fit.drop1().table[["statistic", "pvalue"]])
    small, middle = fit.update(". ~ . - z:g - g - factor(k)"), fit.update(". ~ . - g:z")
    agrees(f"{name} nested", gd.anova(fit, small, middle).table["pvalue"].dropna())


@each_family
def test_wald_tests_and_inflation(name):
    fit = fitted(name)
    agrees(f"{name} vif", fit.vif())
    joint = fit.wald_test(["g:z", "arm = 0.5", "g[T.b] = 2*g[T.c]"])
    agrees(f"{name} wald", joint.table[["statistic", "pvalue"]])
    agrees(f"{name} ratio", fit.contrast(lambda b: b["arm"] / b["z"]).table[["estimate", "se"]])


@pytest.mark.parametrize("name", list(CALLS)[:-1])
def test_clustered_fits_get_wald_tests(name):
    fit = fitted(name).update(cluster="id")
    agrees(f"{name} clustered", gd.anova(fit.update("~ . - z:g"), fit).table.loc[2, ["statistic", "pvalue"]])
    for tests in (fit.drop1(), fit.anova()):
        agrees(f"{name} clustered", tests.table.loc["z:g", ["statistic", "pvalue"]])
    np.testing.assert_allclose(fit.vif(), fitted(name).vif())


@each_family
def test_predictions_and_marginal_effects(name):
    fit = fitted(name)
    for scale in ("link", "response"):
        agrees(f"{name} {scale}", fit.predict(DATA[:3], scale, interval="confidence")[["estimate", "se"]])
    with pytest.warns(gd.GlmdiagWarning, match="through infinity") if name == "gamma" else nullcontext():
        effects = fit.marginal_effects().sort_values(["term", "contrast"])
    agrees(f"{name} effects", effects[["estimate", "std_error"]])


def test_intervals_and_outliers_of_a_weighted_linear_model():
    fit = fitted("lm")
    for kind in ("confidence", "prediction"):
        agrees(kind, fit.predict(DATA[:3], interval=kind, level=0.9)[["estimate", "lower", "upper"]])
    agrees("outliers", fit.outlier_test(alpha=0.99).table[["statistic", "unadjusted", "pvalue"]])


def test_dispersion():
    fit, columns = fitted("poisson"), ["estimate", "statistic", "pvalue"]
    agrees("dispersion", fit.dispersion_test().table[columns])
    agrees("dispersion squared", fit.dispersion_test(power=2, alternative="two-sided").table[columns])


def test_options():
    agrees("weighted effect", fitted("gamma").marginal_effects("z", weighted=True)[["estimate", "std_error"]])
    agrees("drop1 aic", fitted("logit").drop1().table["aic"])
    agrees("no intercept", gd.glm("count ~ 0 + x + z", DATA, "poisson").anova().table["deviance_change"])
