"""`rq` and `svr` where the contract suite does not reach: steps, ties, lost rank, other libraries and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from glmdiag.models.piecewise.core import unpenalised
from tests.samples import sample

DATA = sample(n=41)
X = DATA[["a", "b"]]
FITS = {
    "quantile": lambda data, **options: gd.rq("y ~ a + b", data, 0.3, **options),
    "kernel quantile": lambda data, **options: gd.rq(
        "y ~ a + b", data, 0.8, lam=0.3, kernel="rbf", **options
    ),
    "svr": lambda data, **options: gd.svr("y ~ a + g", data, epsilon=0.4, C=3, **options),
}


@pytest.mark.parametrize("name", FITS)
def test_cvxpy_agrees_at_every_breakpoint(name):
    fit = FITS[name](DATA, weights="w")
    path = fit.case_weight_path(fit.cooks_distance().idxmax())
    table = path.verify()
    assert len(table) > 2 and table["ok"].all() and len(path.events)
    assert_allclose(table["objective"], table["cvxpy_objective"], rtol=1e-7)
    assert table["objective"].iloc[0] == pytest.approx(fit.objective, rel=1e-9)
    assert_allclose(path.dual(1), fit.dual, atol=1e-12)


@pytest.mark.parametrize("name", FITS)
def test_duals_sets_and_complexity_follow_the_residuals(name):
    fit = FITS[name](DATA)
    table = fit.influence().to_frame()
    high, low = (1, -1) if name == "svr" else (fit.tau, fit.tau - 1)
    assert_allclose(table.loc[table["set"] == "above", "dual"], high)
    assert_allclose(table.loc[table["set"] == "below", "dual"], low)
    assert (table.loc[table["set"] == "above", "residual"] > 0).all() and abs(table["dual"].sum()) < 1e-10
    assert_allclose(table["loo_residual"], DATA["y"] - fit.leave_one_out()["score"], atol=1e-9)
    nudged = [fit.update(data=DATA.assign(y=DATA["y"] + 1e-6 * (DATA.index == case))) for case in DATA.index]
    divergence = np.trace([each.fittedvalues - fit.fittedvalues for each in nudged]) / 1e-6
    assert fit.complexity() == pytest.approx(divergence, abs=1e-4)


def test_a_median_steps_where_the_weights_balance():
    fit = gd.rq("y ~ 1", pd.DataFrame({"y": [1.0, 2, 4, 8]}), weights=[1, 1, 1, 4.0])
    path = fit.case_weight_path(3)
    assert_allclose(path.breakpoints, [1, 0.75, 0.75, 0.25, 0.25, 0], atol=1e-12)
    assert_allclose([path.intercept(omega) for omega in (0.8, 0.75, 0.5, 0.1)], [8, 6, 4, 2], atol=1e-12)
    assert fit.case_influence_graph([3]).global_influence[3] == pytest.approx(0.5 * 16 + 0.25 * 36)
    changes = [np.mean((np.abs(fit.augment()["y"] - each) - fit.resid.abs()) ** 2) / 4 for each in (4, 2)]
    assert fit.case_influence_graph([3], measure="loss").global_influence[3] == pytest.approx(
        np.dot([0.5, 0.25], changes)
    )


def test_a_fit_that_is_not_unique_says_so_and_varies_least():
    data = pd.DataFrame({"g": list("uuuuvvvvv"), "y": [1.0, 2, 3, 4, 5, 6, 7, 8, 9]})
    with pytest.warns(gd.GlmdiagWarning, match="not unique"):
        fit = gd.rq("y ~ g", data)
    assert_allclose(fit.params, [3, 4], atol=1e-9)  # the first group's median is anything from 2 to 3
    assert not fit.is_unique and "not unique" in fit.summary().as_text()
    with pytest.warns(gd.GlmdiagWarning, match="step function"):
        slopes = fit.influence().function
    assert slopes["Intercept"].isna().tolist() == [False, False, True, True] + [False] * 5
    assert fit.influence().to_frame()["unique"].tolist() == [True] * 4 + [False] * 5
    assert fit.refit(drop=0).is_unique


def test_many_cases_on_the_fit_need_not_make_it_ambiguous():
    data = pd.DataFrame({"x": np.arange(9.0), "y": [0.0, 1, 2, 3, 4, 5, 6, 9, 0]})
    fit = gd.rq("y ~ x", data)
    assert fit.is_unique and fit.complexity() == 2 and (fit.resid == 0).sum() == 7


def test_the_only_case_of_a_dummy_loses_rank():
    data = DATA.assign(alone=1.0 * (DATA.index == "c5"))
    fit, rest = gd.rq("y ~ a + alone", data, 0.37), gd.rq("y ~ a", data.drop("c5"), 0.37)
    influence = fit.influence()
    assert influence.status[influence.status != "ok"].to_dict() == {"c5": "rank_lost"}
    assert_allclose(influence.dfbeta.loc["c5"], [0, 0, np.nan], atol=1e-12)
    assert np.isnan(fit.bse["alone"]) and "no standard error for 'alone'" in " ".join(
        fit.summary().as_text().split()
    )
    assert_allclose(fit.bse[:2], rest.bse, rtol=0.1)  # the bandwidth counts one more case
    with pytest.warns(gd.GlmdiagWarning, match="rank_lost"):
        refit = pickle.loads(pickle.dumps(fit.refit(drop="c5")))
    assert_allclose(refit.params, [*rest.params, np.nan])
    assert_allclose(refit.bse, [*rest.bse, np.nan])
    assert_allclose(refit.cooks_distance().drop("c5"), rest.cooks_distance(), atol=1e-12)
    assert (
        refit.predict(data).isna().tolist() == refit.fittedvalues.isna().tolist() == list(data["alone"] == 1)
    )
    path = fit.case_weight_path("c5")
    assert (
        path.status == "rank_lost"
        and np.isnan(path.params(0)["alone"])
        and path.params(0.1).equals(fit.params)
    )


def test_a_dependent_column_is_aliased():
    with pytest.warns(gd.GlmdiagWarning, match="linearly dependent"):
        fit = gd.rq("y ~ a + b + I(a - b)", DATA, 0.3)
    plain = FITS["quantile"](DATA)
    assert_allclose(fit.params, [*plain.params, np.nan])
    assert_allclose(fit.bse, [*plain.bse, np.nan])


@pytest.mark.parametrize("far", [1e3, 1e9])
def test_deleting_a_far_point_recovers_the_fit_to_the_rest(far):
    data = DATA.assign(a=DATA["a"].mask(DATA.index == "c0", far))
    fit = FITS["quantile"](data)
    assert_allclose(
        fit.params - fit.influence().dfbeta.loc["c0"], FITS["quantile"](data[1:]).params, rtol=1e-6
    )


def test_a_ridge_that_moves_the_fit_is_noticed(monkeypatch):
    expected = FITS["quantile"](DATA).influence().dfbeta
    monkeypatch.setattr(unpenalised, "_RIDGE", 0.3)
    assert_allclose(FITS["quantile"](DATA).influence().dfbeta, expected, atol=1e-9)


@pytest.mark.parametrize("name", FITS)
@pytest.mark.filterwarnings("ignore:This regression ignores its predictors")
def test_a_constant_response_has_no_influential_case(name):
    fit = FITS[name](DATA.assign(y=2.5))
    assert (
        (fit.fittedvalues == 2.5).all()
        and fit.objective == 0
        and "cannot be ranked" in fit.summary().as_text()
    )
    with pytest.warns(gd.GlmdiagWarning, match="No single deletion"):
        assert (fit.cooks_distance() == 0).all()


def test_relearning_and_tuning_are_the_same_call():
    fit = FITS["svr"](DATA)
    assert_allclose(
        fit.refit(drop="c3", relearn=True).params, FITS["svr"](DATA.drop("c3")).params, atol=1e-10
    )
    table = gd.tune(FITS["quantile"](DATA), lam=[0, 0.01, 5, 1e4]).table
    losses = [FITS["quantile"](DATA, lam=lam).leave_one_out()["loss"].mean() for lam in table.index]
    assert_allclose(table["loss"], losses)


def test_plots_draw_the_fit_and_name_the_leading_case():
    fit = gd.svr("y ~ a", DATA, kernel="rbf", epsilon=0.5)
    leader, curve = fit.cooks_distance().idxmax(), fit.plot()
    grid, heights = curve.lines[0].get_data()
    assert_allclose(heights, fit.predict({"a": grid}))
    assert_allclose(curve.lines[1].get_ydata(), fit.refit(drop=leader).predict({"a": grid}))
    assert leader in [text.get_text() for text in fit.plot("residuals").texts]


def test_other_libraries_fits_are_taken_over():
    import statsmodels.formula.api as smf
    from sklearn.linear_model import QuantileRegressor
    from sklearn.svm import SVR

    quantile = QuantileRegressor(quantile=0.3, alpha=0).fit(X, DATA["y"], sample_weight=DATA["w"])
    svr = SVR(C=3, tol=1e-8).fit(X, DATA["y"], sample_weight=DATA["w"])
    for estimator in (quantile, svr):
        fit = gd.from_sklearn(estimator, X, DATA["y"], sample_weight=DATA["w"])
        assert_allclose(fit.predict(X), estimator.predict(X), atol=1e-4)
        with pytest.raises(gd.FitError, match="optimum"):
            gd.from_sklearn(estimator, X, DATA["y"][::-1].to_numpy(), sample_weight=DATA["w"])
    with pytest.raises(gd.UnsupportedError, match="alpha=0"):
        gd.from_sklearn(QuantileRegressor().fit(X, DATA["y"]), X, DATA["y"])
    with pytest.warns(gd.GlmdiagWarning, match="quantreg's 'nid'"):
        fit = gd.from_statsmodels(smf.quantreg("y ~ a + b", DATA).fit(q=0.3))
    assert_allclose(fit.predict(DATA[:3]), FITS["quantile"](DATA).fittedvalues[:3])


@pytest.mark.parametrize(
    ("function", "formula", "options", "message"),
    [
        (gd.rq, "y ~ a", {"tau": 1}, "tau"),
        (gd.rq, "y ~ a", {"tau": [0.1, 0.9]}, "one quantile"),
        (gd.rq, "y ~ a", {"kernel": "rbf"}, "needs a penalty"),
        (gd.rq, "y ~ a", {"lam": -1}, "lam"),
        (gd.rq, "y ~ 0 + a", {}, "intercept"),
        (gd.rq, "y ~ a + offset(o)", {}, "offset"),
        (gd.rq, "g ~ a", {}, "numeric response"),
        (gd.svr, "y ~ 1", {}, "predictor"),
        (gd.svr, "y ~ a", {"epsilon": -0.1}, "epsilon"),
        (gd.svr, "y ~ a", {"lam": 0}, "lam"),
    ],
)
def test_bad_input_is_named(function, formula, options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        function(formula, DATA, **options)
