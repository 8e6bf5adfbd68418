"""Firth's logistic regression against closed forms, a grid, refits and differences."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import glmdiag as gd
from tests.samples import sample

DATA = sample("binomial", 60)
TABLE = pd.DataFrame({"g": list("abc"), "s": [0, 3, 7], "f": [9, 5, 0]})


def firth(formula, data=DATA, **options):
    return gd.glm(formula, data, "binomial", firth=True, **options)


def penalised_log_likelihood(X, y, coef):
    """For each row of `coef`."""
    eta = coef @ X.T
    information = np.einsum("kn,ni,nj->kij", special.expit(eta) * special.expit(-eta), X, X)
    return (y * eta - np.logaddexp(0, eta)).sum(axis=1) + np.linalg.slogdet(information)[1] / 2


def test_a_saturated_model_adds_a_half_to_each_cell():
    fit = firth("cbind(s, f) ~ 0 + g", TABLE)
    assert_allclose(fit.params, np.log((TABLE.s + 0.5) / (TABLE.f + 0.5)), rtol=1e-10)
    assert_allclose(fit.bse**2, 1 / (TABLE.s + 0.5) + 1 / (TABLE.f + 0.5), rtol=1e-10)


def test_a_row_of_leverage_one_moves_its_own_coefficient_until_it_is_lost():
    fit = firth("cbind(s, f) ~ 0 + g", TABLE)
    assert_allclose(fit.case_weight_path(0).params(0.2), [np.log(0.5 / 2.3), *fit.params[1:]], rtol=1e-9)
    influence = fit.influence(exact=True)
    assert (influence.status == "rank_lost").all()
    assert_allclose(influence.dfbeta, np.where(np.eye(3), np.nan, 0), atol=1e-10)


@pytest.mark.parametrize("sparse", [False, True])
def test_aliased_columns_are_left_out_of_the_penalty(sparse):
    fit, plain = firth("y ~ a + I(2 * a) + g", sparse=sparse), firth("y ~ a + g")
    fit, kept = pickle.loads(pickle.dumps(fit)), plain.params.index
    assert fit.firth and np.isnan(fit.params["I(2 * a)"])
    assert_allclose(fit.bse[kept], plain.bse)
    assert_allclose(fit.influence().function[kept], plain.influence().function, atol=1e-10)
    assert_allclose(fit.cooks_distance(exact=True), plain.cooks_distance(exact=True), rtol=1e-7)


def test_ill_conditioned_columns_change_nothing():
    data = DATA.assign(year=2000 + DATA.a)
    raw, centred = firth("y ~ year + I(year^2)", data), firth("y ~ a + I(a^2)", data)
    assert_allclose(raw.fittedvalues, centred.fittedvalues, rtol=1e-6)
    assert_allclose(*(fit.conf_int(method="profile").iloc[2] for fit in (raw, centred)), rtol=1e-6)
    assert raw.summary(top=0).blocks[-1] == centred.summary(top=0).blocks[-1]  # the penalised likelihood


def test_the_highest_of_two_peaks_is_found():
    x, y = np.array([-1.0, -0.6, -0.3, 0.1, 0.2, 0.5, 0.9, 1.2, 14.0]), np.array([0, 0, 0, 1, 0, 1, 1, 1, 1])
    with pytest.warns(gd.GlmdiagWarning, match="more than one peak"):
        fit = gd.from_matrix(x[:, None], y, "binomial", firth=True)
    X = np.c_[np.ones(9), x]
    grid = np.stack(np.meshgrid(np.linspace(-2, 2, 81), np.linspace(-1, 6, 141)), axis=-1).reshape(-1, 2)
    heights = penalised_log_likelihood(X, y, grid)
    assert penalised_log_likelihood(X, y, fit.params.to_numpy()[None]) >= heights.max()
    assert_allclose(fit.params, grid[heights.argmax()], atol=0.05)


@pytest.mark.parametrize("count", [1, 2])
def test_far_outliers_do_not_hold_the_fit_at_a_low_peak(count):
    data = sample("binomial", 400).assign(rare=np.arange(400) > 390)
    data.loc[data.rare, "y"] = 0.0
    far = pd.concat([data, data[:count].assign(a=1e5, y=1.0)])
    with pytest.warns(gd.GlmdiagWarning, match="more than one peak"):
        assert_allclose(firth("y ~ a + rare", far).params, firth("y ~ a + rare", data).params, rtol=1e-8)


def test_profile_limits_under_complete_separation():
    """logistf's iterations stall at the outer limit of such data."""
    x = np.linspace(-1, 2, 20)
    X, y = np.c_[np.ones(20), x], 1.0 * (x > 0.3)
    fit = gd.from_matrix(x[:, None], y, "binomial", firth=True)
    top = penalised_log_likelihood(X, y, fit.params.to_numpy()[None])
    for slope in fit.conf_int(method="profile").loc["x0"]:
        grid = np.c_[-slope * np.linspace(-0.2, 0.8, 4001), np.full(4001, slope)]
        assert_allclose(
            2 * (top - penalised_log_likelihood(X, y, grid).max()), special.chdtri(1, 0.05), rtol=1e-5
        )


def test_deletion_from_many_rows_is_a_new_fit():
    data = sample("binomial", 400).assign(rare=np.arange(400) < 12)
    data.loc[data.rare, "y"] = 0.0
    fit = firth("y ~ a + b + rare", data, weights="w")
    without = fit.params - fit.influence(exact=True).dfbeta
    for case in data.index[[0, 5, 200, 399]]:
        afresh = firth("y ~ a + b + rare", data.drop(case), weights="w")
        assert_allclose(without.loc[case], afresh.params, atol=1e-9)


def test_the_likelihood_displacement_is_penalised():
    fit = firth("y ~ a + b")
    X, y, graph = (
        fit.model_matrix.to_numpy(),
        DATA.y.to_numpy(),
        fit.case_influence_graph("c1", measure="likelihood"),
    )
    for omega in (0.0, 0.97):
        heights = penalised_log_likelihood(
            X, y, np.array([fit.params, fit.case_weight_path("c1").params(omega)])
        )
        assert_allclose(np.ravel(graph.at(omega)), -2 * np.diff(heights), rtol=1e-7)


def test_a_new_points_influence_is_a_derivative():
    fit, more = firth("y ~ a + b", DATA[:-1]), firth("y ~ a + b")
    nudged = more.refit(case_weights=np.r_[np.ones(59), 1e-6])
    assert_allclose(
        fit.influence().at(DATA[-1:]).iloc[0] / 59, (nudged.params - fit.params) / 1e-6, rtol=1e-5
    )
    assert_allclose(fit.influence(solver="cg").on("a"), fit.influence().function["a"], rtol=1e-6)


def test_the_jackknife_deletes_from_the_penalised_fit():
    fit = firth("y ~ a", cov="jackknife", cluster="k")
    changes = np.array([firth("y ~ a", DATA[DATA.k != k]).params - fit.params for k in range(9)])
    assert_allclose(fit.cov_params(), 8 / 9 * changes.T @ changes, rtol=1e-7)


def test_it_is_the_advice_on_separation_where_it_applies():
    with pytest.warns(gd.SeparationWarning, match="firth=True"):
        assert "firth=True" in gd.glm("cbind(s, f) ~ g", TABLE, "binomial").summary().as_text()
    with pytest.warns(gd.SeparationWarning, match="or set lam > 0"):
        gd.glm("cbind(s, f) ~ g", TABLE, "binomial", link="probit")


REFUSED = {
    "family='poisson'": lambda: gd.glm("y ~ a", DATA, "poisson", firth=True),
    "link='probit'": lambda: firth("y ~ a", link="probit"),
    "lam=2": lambda: firth("y ~ a", lam=2),
    "lam=1": lambda: gd.tune(firth("y ~ a"), lam=[1]),
    "cov='HC1'": lambda: firth("y ~ a", cov="HC1"),
    "cluster=": lambda: firth("y ~ a", cluster="k"),
    "ssc=": lambda: firth("y ~ a", ssc="fixest"),
    "formula with |": lambda: firth("y ~ a | g"),
    "in memory": lambda: firth("y ~ a", pytest.importorskip("dask.dataframe").from_pandas(DATA, 2)),
    "guarantees": lambda: firth("y ~ a").guarantees(),
    "influence_convergence": lambda: firth("y ~ a").influence_convergence(),
    "se=True": lambda: firth("y ~ a").influence().at(DATA, se=True),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_has_no_meaning_is_refused(cause):
    with pytest.raises(gd.UnsupportedError, match="firth=True") as caught:
        REFUSED[cause]()
    assert cause in str(caught.value)
