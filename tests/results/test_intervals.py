"""Intervals for predictions, against refits and a simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.samples import sample

NEW = pd.DataFrame({"a": [0.3, np.nan, -2.0], "g": "u", "o": 0.5})


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_jackknife_plus_is_that_of_refits(family):
    data = sample(family, 25)
    fit, rest = gd.glm("y ~ a + g + offset(o)", data, family).refit(drop="c0"), data.index[1:]
    refits = [fit.refit(drop=case) for case in rest]
    errors = np.array(
        [abs(data["y"] - each.predict())[case] for case, each in zip(rest, refits, strict=True)]
    )
    means = np.array([each.predict(NEW) for each in refits]).T
    wanted = np.sort(means - errors)[:, 4], np.sort(means + errors)[:, 19]  # the 5th and 20th of 24
    assert_allclose(
        fit.predict(NEW, interval="jackknife+", level=0.8)[["lower", "upper"]].T, wanted, rtol=1e-7
    )


def test_the_jackknife_plus_covers_where_the_model_is_wrong():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        X = rng.standard_normal((130, 5))
        y = X[:, 0] ** 2 + np.exp(X[:, 1] / 2) * rng.standard_t(3, 130)
        band = gd.from_matrix(X[:30], y[:30]).predict(X[30:], interval="jackknife+", level=0.9)
        covered.append(np.mean((band["lower"] <= y[30:]) & (y[30:] <= band["upper"])))
    assert abs(np.mean(covered) - 0.9) < 0.02  # its standard error is 0.005


def test_what_the_jackknife_plus_cannot_promise():
    data = sample(n=19)
    assert np.isfinite(gd.lm("y ~ a", data).predict(data, interval="jackknife+")).all(axis=None)
    with pytest.warns(gd.GlmdiagWarning, match="needs 19 cases"):
        assert np.isinf(gd.lm("y ~ a", data[1:]).predict(data, interval="jackknife+")["upper"]).all()
    with pytest.warns(gd.GlmdiagWarning, match="too many deletions"):
        lone = gd.lm("y ~ a + g", data.assign(g=["v"] + ["u"] * 18))
        assert lone.predict(NEW[:1], interval="jackknife+")["lower"].item() == -np.inf
    for option, message in [({"weights": "w"}, "whatever their weights"), ({"cluster": "k"}, "new cluster")]:
        with pytest.warns(gd.GlmdiagWarning, match=message):
            gd.lm("y ~ a", data, **option).predict(NEW, interval="jackknife+")
    for fit in (gd.lm("y ~ a", data).refit(case_weights="w"), gd.glm("I(a > 0) ~ b", data, "binomial")):
        with pytest.raises(gd.UnsupportedError):
            fit.predict(data, interval="jackknife+")


def test_limits_are_ordered_and_stay_within_the_links_range():
    fit = gd.glm("y ~ a", sample("gamma"), "gamma")
    edge = -fit.params["Intercept"] / fit.params["a"]
    band = fit.predict({"a": [0, 0.99 * edge]}, interval="confidence")
    assert (
        (band["lower"] > 0) & (band["lower"] < band["estimate"]) & (band["estimate"] < band["upper"])
    ).all()
    assert band["upper"][1] == np.inf


def test_a_new_response_needs_least_squares_and_its_own_weight():
    with pytest.raises(gd.DataError, match="weights"):
        gd.lm("y ~ a", sample(), weights="w").predict(NEW, interval="prediction")
    with pytest.raises(gd.MissingCapabilityError, match="jackknife"):
        gd.glm("y ~ a", sample("poisson"), "poisson").predict(NEW, interval="prediction")
    fit = gd.lm("y ~ a", sample(), weights="w")
    assert_allclose(fit.predict(interval="prediction"), fit.predict(sample(), interval="prediction"))
