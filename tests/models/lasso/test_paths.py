"""The lasso's paths, derivatives and special cases, against cvxpy, scikit-learn, differences and quadrature."""

import pickle
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path

import glmdiag as gd
from glmdiag.results.estimates import record_of


def frame(n, p, family="gaussian", seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    signal = X[:, 0] - X[:, 1] / 2 + rng.standard_normal(n)
    y = {"gaussian": signal, "binomial": 1.0 * (signal > 0), "poisson": np.floor(np.exp(signal / 2))}[family]
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def at_weight(fit, case, omega):
    return fit.refit(case_weights=np.where(fit.model_matrix.index == case, omega, 1.0))


@pytest.mark.parametrize(("p", "lam"), [(6, 2.0), (40, 0.01), (520, 1.0)])
def test_every_deletion_is_that_of_lars_and_needs_no_refit(p, lam):
    data = frame(14, p)
    fit = gd.lasso("y ~ .", data, lam=lam, scale=False)
    without = fit.params - fit.influence().dfbeta
    for case in data.index:
        rest = data.drop(case) - data.drop(case).mean()
        path = lars_path(rest.to_numpy()[:, :-1], rest["y"].to_numpy(), method="lasso", alpha_min=lam / 13)[2]
        assert_allclose(without.loc[case][1:], path[:, -1], atol=1e-8)
    model = record_of(fit).model
    assert model.paths(14).certified_at(np.arange(14), np.zeros(14))[1].all()
    assert p != 40 or np.allclose(model.leverages(), 1)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_the_selection_changes_at_the_breakpoints_and_areas_are_exact(family):
    fit = gd.lasso("y ~ .", frame(30, 8, family), family, lam=1.2)
    case = fit.selection(relearn=False).table["n_changes"].idxmax()
    path, selected = fit.case_weight_path(case), set(fit.selected)
    assert len(path.events) >= 2 and path.violation < 1e-8
    for omega, term, event in path.events.itertuples(index=False):
        assert set(at_weight(fit, case, omega + 1e-6).selected) == selected
        selected ^= {term}
        assert set(at_weight(fit, case, omega - 1e-6).selected) == selected
        assert (term in selected) == (event == "enters")
    assert set(fit.refit(drop=case).selected) == selected
    checked = path.verify()
    assert checked["ok"].all() and len(checked) == len(path.events) + 2
    assert_allclose(checked["objective"], checked["cvxpy_objective"], rtol=1e-7)

    nodes, weights = np.polynomial.legendre.leggauss(8)
    area, full = 0.0, fit.decision_function()
    for high, low in zip(path.breakpoints[:-1], path.breakpoints[1:], strict=True):
        heights = [
            np.mean((path.decision_function(low + (high - low) * (x + 1) / 2) - full) ** 2) for x in nodes
        ]
        area += (high - low) / 2 * weights @ heights
    assert fit.case_influence_graph([case]).global_influence.item() == pytest.approx(area, rel=1e-7)
    assert repr(pickle.loads(pickle.dumps(path))) == repr(path) and "Events" in repr(path)
    assert len(path.plot("params").lines) > path.events["term"].nunique() and path.plot().collections


def test_grouped_binomial_data_without_an_intercept_against_cvxpy():
    data = frame(20, 4).assign(s=np.arange(20) % 4, f=np.arange(20) % 3 + 1)
    fit = gd.lasso("cbind(s, f) ~ 0 + x0 + x1 + x2 + x3", data, "binomial", lam=2, l1_ratio=0.7, scale=False)
    b = cp.Variable(4)
    scores = data.to_numpy()[:, :4] @ b
    loss = (data["s"] + data["f"]).to_numpy() @ cp.logistic(scores) - data["s"].to_numpy() @ scores
    cp.Problem(cp.Minimize(loss + 1.4 * cp.norm1(b) + 0.3 * cp.sum_squares(b))).solve(cp.CLARABEL)
    assert_allclose(fit.params, b.value, atol=1e-4)


def test_at_a_kink_derivatives_are_from_below_and_those_of_groups_are_not_sums():
    data = frame(20, 4).assign(k=np.arange(20) % 4)
    centred = data.drop(columns="k") - data.mean()[:-1]
    lam = lars_path(centred.to_numpy()[:, :-1], centred["y"].to_numpy(), method="lasso")[0][2] * 20
    fit = gd.lasso("y ~ . - k", data, lam=lam, scale=False)
    assert len(fit.selected) == 2

    def differences(keys):
        nudged = [fit.refit(case_weights=1 - 1e-6 * (keys == key)).params for key in np.unique(keys)]
        return 20 * (fit.params - pd.DataFrame(nudged)).to_numpy() / 1e-6

    by_case, by_group = fit.influence().function, fit.influence(by="k").function
    assert_allclose(by_case, differences(data.index), atol=1e-4)
    assert_allclose(by_group, differences(data["k"]), atol=1e-4)
    assert not np.allclose(by_group, by_case.groupby(data["k"]).sum(), atol=1e-2)
    assert_allclose(fit.influence().on("x0"), by_case["x0"])
    assert_allclose(fit.influence(by="k").on("x0"), by_group["x0"])


def test_a_column_that_is_not_selected_has_no_derivative_but_can_be_moved():
    fit = gd.lasso("y ~ .", frame(60, 4), lam=20, scale=False)
    assert "x3" not in fit.selected and not fit.influence().dfbeta["x3"].any()
    with pytest.warns(gd.GlmdiagWarning, match="Every derivative of x3 is 0"):
        assert not fit.influence().on("x3").any()
    subset = fit.most_influential_subset(h="x3", size=20, direction="decrease", method="greedy")
    assert subset.after == pytest.approx(fit.refit(drop=subset).params["x3"]) and subset.after < 0
    with pytest.raises(gd.FitError, match="no sign to change"):
        fit.robustness("x3")


@pytest.mark.parametrize(("family", "ratio"), [("gaussian", 1), ("gaussian", 0.4), ("poisson", 0.4)])
def test_complexity_is_the_sensitivity_of_the_pulls(family, ratio):
    data = frame(16, 6, family)
    fit = gd.lasso("y ~ .", data, family, lam=2, l1_ratio=ratio)
    residuals = data["y"] - fit.predict()
    nudged = [data["y"][case] - at_weight(fit, case, 1 - 1e-6).predict()[case] for case in data.index]
    assert fit.complexity() == pytest.approx(np.log(nudged / residuals).sum() / 1e-6, rel=1e-4)


def test_equal_columns_are_named_and_the_rest_keep_their_influence():
    data = frame(25, 3)
    plain = gd.lasso("y ~ .", data, lam=2)
    with pytest.warns(gd.GlmdiagWarning, match="not unique.* 'x0', 'copy' can"):
        fit = gd.lasso("y ~ .", data.assign(copy=data["x0"]), lam=2)
    dfbeta = fit.influence().dfbeta
    assert not fit.unique and plain.unique and dfbeta[["x0", "copy"]].isna().all(axis=None)
    assert_allclose(dfbeta[["Intercept", "x1"]], plain.influence().dfbeta[["Intercept", "x1"]], atol=1e-12)
    assert_allclose(fit.cooks_distance(), plain.cooks_distance())
    assert_allclose(fit.influence().on("x0 + copy"), plain.influence().on("x0"))
    assert fit.predict(data[:2].assign(copy=[data["x0"][0], 9])).isna().tolist() == [False, True]
    assert fit.selection().terms["n_deletions"].isna().tolist() == [True, False, False, True]
    assert "not unique" in str(fit.summary())
    with pytest.raises(gd.GlmdiagError, match="not identified"):
        fit.robustness("x0")
    assert gd.lasso("y ~ .", data.assign(copy=data["x0"]), lam=2, l1_ratio=0.9).unique


def test_a_deletion_that_makes_two_columns_equal_has_no_prediction():
    data = frame(20, 2)
    data["near"] = data["x0"] + 3 * (data.index == 4)
    fit = gd.lasso("y ~ .", data, lam=1, scale=False)
    with pytest.warns(gd.GlmdiagWarning, match="Without case 4"):
        left = fit.leave_one_out()
    assert left.index[left["status"] == "rank_lost"].tolist() == [4] and np.isnan(left["score"][4])
    assert fit.selection().table["unique"].tolist() == (data.index != 4).tolist()
    assert fit.leave_out("x0").table["status"][4] != "ok"


def test_a_dummy_of_one_case_leaves_with_it():
    data = frame(20, 2).assign(own=np.eye(20)[3], y=lambda d: d["y"] + 9 * np.eye(20)[3])
    fit = gd.lasso("y ~ .", data, lam=1, scale=False)
    assert fit.case_weight_path(3).events["term"].tolist() == ["own"]
    rest = gd.lasso("y ~ x0 + x1", data.drop(3), lam=1, scale=False)
    assert fit.leave_one_out()["score"][3] == pytest.approx(rest.predict(data)[3])


def test_constant_responses():
    data = frame(12, 3)
    fit = gd.lasso("y ~ .", data.assign(y=0.1), lam=1e-6)
    assert fit.params.tolist() == [0.1, 0, 0, 0] and fit.unique and "No single case" in str(fit.summary())
    for family, status in (("binomial", "class_lost"), ("poisson", "separated")):
        with pytest.warns(gd.SeparationWarning, match="no finite estimate"):
            fit = gd.lasso("y ~ .", data.assign(y=0), family, lam=1)
        assert fit.status == status and fit.params.isna().all() and "no finite" in str(fit.summary())
        one = gd.lasso("y ~ .", data.assign(y=np.eye(12)[5]), family, lam=1)
        assert one.influence().status.tolist() == ["ok"] * 5 + [status] + ["ok"] * 6
        assert one.selection().table["n_changes"].isna().tolist() == (data.index == 5).tolist()


def test_units_and_a_deleted_outlier_cost_no_accuracy():
    data = frame(20, 3)
    plain, units = gd.lasso("y ~ .", data, lam=2), np.array([1e-40, 1e40, 1, 1e30])
    scaled = gd.lasso("y ~ .", data * units, lam=2e30)
    assert_allclose(scaled.cooks_distance(), plain.cooks_distance() * 1e60, rtol=1e-9)
    rest = gd.lasso("y ~ .", data[1:], lam=2, scale=False)
    for column in ("x0", "y"):
        wild = gd.lasso(
            "y ~ .", data.assign(**{column: data[column] + 1e11 * np.eye(20)[0]}), lam=2, scale=False
        )
        assert_allclose(wild.refit(drop=0).params, rest.params, rtol=1e-9)
        assert set(wild.selection().table.loc[0, "entered"]) == set(rest.selected) - set(wild.selected)


ERRORS = {
    "lam=0 leaves": {"lam": 0},
    "lam=-1 must": {"lam": -1},
    "l1_ratio=0 is ridge": {"l1_ratio": 0},
    "l1_ratio=2 must": {"l1_ratio": 2},
    "family='gamma' is not known": {"family": "gamma"},
    "scale='no' must": {"scale": "no"},
    "at least one predictor": {"formula": "y ~ 1"},
    "needs counts of 0 or more": {"family": "poisson"},
    "needs values from 0 to 1": {"family": "binomial"},
    "Change their units": {"formula": "y ~ I(x0 * 1e200)"},
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input(message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.lasso(**{"formula": "y ~ .", "data": frame(10, 2), "lam": 1} | ERRORS[message])


@pytest.mark.parametrize(("family", "l1_ratio"), [("binomial", 0.5), ("poisson", 1.0)])
def test_deletions_by_taylor_tensors_are_the_refits(family, l1_ratio):
    data = frame(4000, 5, family).assign(w=np.arange(4000) % 7 / 3, o=np.sin(np.arange(4000)) / 3)
    data.loc[1, "x0"] = 8.0
    options = {"l1_ratio": l1_ratio, "weights": "w", "offset": "o"}
    call = partial(gd.lasso, "y ~ x0 + x1 + x2 + x3 + x4", family=family, **options)
    fit = call(data, lam=150.0)
    for margin in (3, 1.5, 1.1, 1.02, 1.005):  # until a column is about to enter
        solved = record_of(fit).model.fit
        ratios = np.abs(solved.solution.correlations[3:]) / solved.problem.l1[3:]
        fit = call(data, lam=fit.lam * ratios.max() * margin)
    changes, model = fit.influence().dfbeta, record_of(fit).model
    in_tableau = model.paths(0).at(np.arange(200), np.zeros(200)).changes * model.fit.tableau.root
    assert model.paths(4000).taylor.holds_for(in_tableau).mean() > 0.5
    assert 0 < (changes[fit.params.index[fit.params == 0]] != 0).any(axis=1).sum() < 4000
    for case in [*range(12), *changes.abs().idxmax()]:
        assert_allclose(changes.loc[case], fit.params - fit.refit(drop=[case]).params, rtol=1e-7, atol=1e-11)
    switched = fit.selection().table["n_changes"]
    for case in [*switched.nlargest(4).index, 2, 3]:
        assert switched[case] == ((call(data.drop(case), lam=fit.lam).params != 0) != (fit.params != 0)).sum()
