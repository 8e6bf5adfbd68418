"""The multinomial logit, against statsmodels, scikit-learn, the binary logit and refits."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import glmdiag as gd
from tests.samples import several_classes

DATA = several_classes(80, 4)
IRIS = gd.datasets.load("iris")


def mnlogit(rows, **options):
    X = sm.add_constant(rows[["a", "b"]])
    return sm.MNLogit(rows["y"], X).fit(disp=0, tol=1e-13, **options)


def flat(values):
    return np.asarray(values).T.ravel()


def test_every_deletion_and_measure_is_that_of_a_refit():
    fit, full = gd.multinom("y ~ a + b", DATA), mnlogit(DATA)
    refits = [mnlogit(DATA.drop(case)) for case in DATA.index]
    changes = np.array([flat(full.params - each.params) for each in refits])
    assert_allclose(fit.influence().dfbeta, changes, atol=1e-8)
    cook = np.einsum("ij,jk,ik->i", changes, np.linalg.inv(full.cov_params()), changes) / 9
    assert_allclose(fit.cooks_distance(), cook, rtol=1e-6)
    displacement = [2 * (full.llf - full.model.loglike(flat(each.params))) for each in refits]
    assert_allclose(fit.cooks_distance(measure="likelihood"), displacement, rtol=1e-6)
    before, after = np.array(full.predict()), np.array([each.predict(full.model.exog) for each in refits])
    own = full.model.wendog > 0
    losses = np.square(np.log(after[:, own] / before[own])).mean(axis=1)
    assert_allclose(fit.cooks_distance(measure="loss"), losses, rtol=1e-6)
    changed = (after.argmax(axis=2) != before.argmax(axis=1)).mean(axis=1)
    assert_allclose(fit.cooks_distance(measure="classification"), changed)
    held_out = after[np.arange(80), np.arange(80)]
    assert_allclose(fit.leave_one_out().filter(like="probability"), held_out, atol=1e-8)
    table = pd.crosstab(DATA["y"], held_out.argmax(axis=1))
    assert fit.confusion(leave_one_out=True).to_numpy().tolist() == table.to_numpy().tolist()
    suspects = fit.suspect_labels().loc[DATA.index]
    assert_allclose(suspects["loo_margin"], np.log(held_out[own] / (held_out * ~own).max(axis=1)), atol=1e-7)
    assert suspects["proposed_label"].tolist() == [fit.classes[k] for k in (held_out * ~own).argmax(axis=1)]


def test_sandwiches_and_the_jackknife():
    full = mnlogit(DATA)
    bread, scores = (
        np.linalg.inv(full.model.hessian(flat(full.params))),
        full.model.score_obs(flat(full.params)),
    )
    sums = pd.DataFrame(scores).groupby(DATA["k"].to_numpy()).sum().to_numpy()
    changes = np.array([flat(mnlogit(DATA[DATA["k"] != k]).params - full.params) for k in range(9)])
    for options, covariance in [
        ({"cov": "HC1"}, bread @ scores.T @ scores @ bread * 80 / 71),
        ({"cluster": "k"}, bread @ sums.T @ sums @ bread * 9 / 8),
        ({"cluster": "k", "cov": "jackknife"}, changes.T @ changes * 8 / 9),
    ]:
        assert_allclose(gd.multinom("y ~ a + b", DATA, **options).cov_params(), covariance, rtol=1e-6)


def test_marginal_effects_are_statsmodels():
    ours, theirs = gd.multinom("y ~ a + b", DATA).marginal_effects(), mnlogit(DATA).get_margeff()
    assert_allclose(ours["estimate"], theirs.margeff.ravel(), rtol=1e-6)
    assert_allclose(ours["std_error"], theirs.margeff_se.ravel(), rtol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"lam": 3.0}, {"cluster": ["k", np.arange(80) // 5]}, {"cov": "HC1", "lam": 2}]
)
def test_two_classes_give_the_binary_logit(options):
    data = DATA.assign(y=DATA["y"] > "q")
    ours, theirs = (
        each("y ~ a + b + I(2 * a)", data, weights="w", **options)
        for each in (gd.multinom, lambda *given, **more: gd.glm(*given, "binomial", **more))
    )
    assert_allclose(ours.params, theirs.params, atol=1e-9)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-7)
    assert_allclose(ours.cooks_distance(), theirs.cooks_distance(exact=True), rtol=1e-6)
    t_ours, t_theirs = (
        each.influence().on(gd.targets.t_statistic(name)) for each, name in ((ours, "True:b"), (theirs, "b"))
    )
    assert_allclose(t_ours, t_theirs, atol=1e-7)


def test_the_penalty_is_scikit_learns_whatever_the_baseline():
    X, model = DATA[["a", "b"]], LogisticRegression(solver="newton-cholesky", tol=1e-12)
    for formula in ("y ~ a + b", "relevel(factor(y), ref='r') ~ a + b"):
        ours = gd.multinom(formula, DATA, lam=1, weights="w").predict()
        assert_allclose(ours[list("pqrs")], model.fit(X, DATA["y"], DATA["w"]).predict_proba(X), atol=1e-8)


def test_a_separated_class_is_named_and_the_others_are_fitted():
    with pytest.warns(gd.SeparationWarning, match="tell 'setosa' perfectly.*'setosa:Intercept'"):
        fit = gd.multinom("relevel(factor(species), ref='versicolor') ~ .", IRIS)
    rest = gd.glm("species ~ .", IRIS[50:], "binomial")
    assert fit.status == "separated" and fit.params[:5].isna().all()
    assert_allclose([fit.params[5:], fit.bse[5:]], [rest.params, rest.bse], rtol=1e-7)
    with pytest.warns(gd.GlmdiagWarning, match="Without case 83 or 133, the data are separated"):
        ours, theirs = fit.cooks_distance(), rest.cooks_distance(exact=True)
    assert_allclose(ours, np.r_[np.zeros(50), theirs], rtol=1e-6, atol=1e-12)


def test_a_separated_fit_predicts_only_where_every_separating_plane_agrees():
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5, 9, 10.0], "y": list("ababbacc")})
    with pytest.warns(gd.SeparationWarning):
        fit = gd.multinom("y ~ x", data)
    with pytest.warns(gd.GlmdiagWarning, match="leaves open the prediction for 1 row"):
        assert_allclose(fit.predict({"x": [-1, 4.5, 7, 9.5, 20]})["c"], [0, 0, np.nan, 1, 1])
    with pytest.warns(gd.GlmdiagWarning, match="Without case 5 or 6"):
        assert fit.leave_one_out()["prediction"].isna().tolist() == [False] * 5 + [True] * 2 + [False]


@pytest.mark.parametrize("seed", range(12))
def test_small_awkward_fits_delete_as_they_refit(seed):
    """Empty cells, rare classes and a level of one case."""
    data = several_classes(24, 3 + seed % 2, seed, spread=seed % 3)
    data.loc["c0", "g"] = "z"
    formula, lam = "y ~ a + g" if seed % 4 else "y ~ a", 0.5 * (seed > 9)
    with warnings.catch_warnings(action="ignore", category=gd.GlmdiagWarning):
        fit = gd.multinom(formula, data, lam=lam, weights="w")
        X, theirs = (
            fit.model_matrix.iloc[:, 1:],
            LogisticRegression(C=1 / (lam or 1e-9), tol=1e-12, max_iter=10**5),
        )
        assert_allclose(fit.predict(), theirs.fit(X, data["y"], data["w"]).predict_proba(X), atol=2e-3)
        dfbeta = fit.influence().dfbeta
        for case in data.index[1:]:
            again = gd.multinom(formula, data.drop(case), lam=lam, weights="w")
            if again.params.index.equals(fit.params.index):
                assert_allclose(dfbeta.loc[case], fit.params - again.params, atol=1e-6)


def test_deletions_that_lose_rank_or_a_class_have_a_status():
    data = DATA.assign(own=DATA.index.isin(["c0"]) * 1.0)
    data.loc["c1", "y"] = "z"
    assert gd.multinom("y ~ a", data, lam=1).influence().status.loc[["c0", "c1"]].tolist() == [
        "ok",
        "class_lost",
    ]
    fit = gd.multinom("y ~ a + g", DATA)
    assert (fit.influence(by="g").status == "rank_lost").all()
    with pytest.warns(gd.GlmdiagWarning, match="No case of 's' remains"):
        lost = fit.refit(drop=DATA["y"] == "s")
    assert lost.status == "class_lost" and (lost.predict(DATA)["s"] == 0).all()
    assert_allclose(lost.params.dropna(), gd.multinom("y ~ a + g", DATA[DATA["y"] != "s"]).params, atol=1e-8)


def test_a_case_whose_deletion_separates_is_still_predicted():
    data = pd.DataFrame({"g": list("uuuuuuvvvvvv"), "y": list("aabbccaaabbc")})
    fit, binary = gd.multinom("y ~ g", data), gd.glm("I(y == 'c') ~ g", data, "binomial")
    assert_allclose(fit.leave_one_out().filter(like="probability").loc[11], [0.6, 0.4, 0])
    for each, proposed in ((fit, "a"), (binary, False)):
        assert each.confusion(leave_one_out=True).to_numpy().sum() == 12
        assert each.suspect_labels().iloc[0][["proposed_label", "status"]].tolist() == [proposed, "separated"]


def test_a_summary_doubts_a_rare_class():
    assert "fewer than the usual 10" in " ".join(
        gd.multinom("y ~ a + b + g", DATA).summary().as_text().split()
    )


def test_units_do_not_matter():
    raw = gd.multinom("y ~ year + I(year^2)", DATA.assign(year=2000 + 5 * DATA["a"]))
    assert_allclose(raw.cooks_distance(), gd.multinom("y ~ a + I(a^2)", DATA).cooks_distance(), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("a ~ b", {}, "80 different numbers.*gd.svr"),
        ("y ~ a + offset(o)", {}, "takes no offset"),
        ("cbind(k, w) ~ a", {}, "counts as weights="),
        ("y ~ a", {"cov": "HC3"}, "cov='HC3'"),
        ("y ~ a", {"cov": "model", "cluster": "k"}, "ignores clusters"),
        ("y ~ a", {"weights": "as.numeric(y != 'q')"}, "y = 'q' has weight 0"),
        ("y ~ a", {"subset": "y == 'q'"}, "needs two classes"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.multinom(formula, DATA, **options)


@pytest.mark.parametrize(("n", "spread"), [(400, 1), (3000, 1), (3000, 4)])
def test_the_shortcuts_are_within_tolerance_of_refits(n, spread):
    data = several_classes(n, 4, spread=spread)
    fit = gd.multinom("y ~ a + b", data, weights="w")
    root, dfbeta = np.linalg.cholesky(np.linalg.inv(fit.cov_params())), fit.influence().dfbeta
    for case in np.square(dfbeta @ root).sum(axis=1).sort_values().index[n - 1 : n // 3 : -n // 60]:
        change = (fit.params - fit.refit(drop=case).params).to_numpy() @ root
        assert np.linalg.norm(dfbeta.loc[case].to_numpy() @ root - change) < 1e-8 * np.linalg.norm(change)
