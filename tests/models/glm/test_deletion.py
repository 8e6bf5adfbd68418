"""Exact deletion, by every route, against refits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from glmdiag.models.glm.core import paths
from glmdiag.numerics import chord
from tests.samples import PAIRS, fit_to, sample, statsmodels_params, without


def relative_errors(fit, ours, theirs):
    """Each row's error over its size, in the metric of the coefficients' covariance."""
    root = np.linalg.cholesky(np.linalg.inv(fit.cov_params()))
    return np.linalg.norm((np.asarray(ours) - theirs) @ root, axis=1) / np.linalg.norm(theirs @ root, axis=1)


def by_refitting(fit, sets):
    return np.array([fit.params - fit.refit(drop=cases).params for cases in sets])


@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_every_case_against_statsmodels(family, link):
    data = sample(family, 30, link=link)
    fit = fit_to(data, family, link, weights="w", offset="o")
    refits = np.array(
        [statsmodels_params(fit, data, without(fit, case), data["w"], data["o"]) for case in data.index]
    )
    assert relative_errors(fit, fit.influence(exact=True).dfbeta, fit.params.to_numpy() - refits).max() < 1e-8
    scores = np.einsum("ij,ij->i", fit.model_matrix, refits) + data["o"]
    assert_allclose(fit.leave_one_out()["score"], scores, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "gamma"])
def test_a_penalty_and_frequencies(family):
    data = sample(family)
    fit = fit_to(data, family, "log" if family == "gamma" else None, lam=3.0).refit(case_weights="w")
    assert relative_errors(fit, fit.influence(exact=True).dfbeta, by_refitting(fit, data.index)).max() < 1e-8


@pytest.mark.parametrize("route", [0, 1], ids=["tensors", "passes"])
@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_what_a_shortcut_vouches_for_is_within_tolerance(family, link, route, monkeypatch):
    data = sample(family, 6000 if family == "binomial" else 2500, link=link)
    data["b"] = np.random.default_rng(1).standard_t(3, len(data))
    data.loc[data.index[:12], "g"] = "rare"
    fit = fit_to(data, family, link, "y ~ a + b + g", weights="w")
    cases, omega = np.arange(0, 400, 3), np.resize([0, 0, 0.4], 134)
    with monkeypatch.context() as patch:
        patch.setattr(chord, "TOLERANCE", 1e-11)
        reference = fit._model.paths(1).at(cases, omega).coef()

    # With the other routes out of action, whatever has a value has it from this one.
    def alone(expansion, shortcuts, removal, start):
        d, solved = chord._iterate(shortcuts[route], removal, start, 0.0)
        return np.where(solved[:, None], d, np.nan), np.ones(len(d), bool)

    monkeypatch.setattr(paths, "solve_by_chord", alone)
    ours = fit._model.paths(len(data)).at(cases, omega).coef()
    vouched = np.isfinite(ours).all(axis=1)
    assert vouched.mean() > (0.6, 0.85)[route]
    assert relative_errors(fit, ours[vouched], reference[vouched]).max() < 1e-8


@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_the_default_route_at_size_against_refits(family, link):
    data = sample(family, 1000, link=link)
    fit = fit_to(data, family, link)
    cases = [*fit.cooks_distance().nlargest(5).index, *data.index[:10]]
    assert (
        relative_errors(fit, fit.influence(exact=True).dfbeta.loc[cases], by_refitting(fit, cases)).max()
        < 1e-8
    )


@pytest.mark.parametrize(("family", "link"), [("gaussian", None), ("binomial", "probit"), ("poisson", "log")])
@pytest.mark.parametrize("n", [70, 900])
def test_groups_of_all_sizes(family, link, n):
    data = sample(family, n).assign(k=np.sqrt(np.arange(n)).astype(int))
    fit = fit_to(data, family, link)
    groups = [rows.index for _, rows in data.groupby("k")]
    assert (
        relative_errors(fit, fit.influence(exact=True, by="k").dfbeta, by_refitting(fit, groups)).max() < 1e-8
    )


def test_one_step_deletion_of_a_group_is_a_scoring_step():
    data = sample("gamma")
    fit = fit_to(data, "gamma", "log")
    X, score = fit.model_matrix, data["y"] / fit.fittedvalues - 1
    for k, rows in data.groupby("k"):
        rest = X.drop(rows.index)
        expected = np.linalg.solve(rest.T @ rest, X.loc[rows.index].T @ score[rows.index])
        assert_allclose(fit.influence(by="k").dfbeta.loc[k], expected, rtol=1e-8)
    assert_allclose(fit.cooks_distance(by=np.arange(len(data))), fit.cooks_distance())


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_only_row_of_a_level_loses_just_its_coefficient(family):
    data = sample(family)
    data.loc["c5", "g"] = "z"
    fit = fit_to(data, family, formula="y ~ a + g")
    for influence in (fit.influence(), fit.influence(exact=True)):
        assert influence.status[influence.status != "ok"].to_dict() == {"c5": "rank_lost"}
        with pytest.warns(gd.GlmdiagWarning, match="Without case c5"):
            assert np.isnan(influence.cooks_distance["c5"]) and influence.flagged["c5"]
    assert_allclose(fit.influence(exact=True).dfbeta.loc["c5"], [0, 0, 0, 0, np.nan], atol=1e-10)
    assert fit.influence().hat["c5"] == 1
    assert (
        fit.influence(by="g").status.tolist()
        == fit.influence(by="g", exact=True).status.tolist()
        == ["rank_lost"] * 4
    )
    assert fit.case_influence_graph().global_influence["c5"] == 0
    assert "Without case c5" in fit.summary().as_text()


@pytest.mark.parametrize("code", [1e4, 1e6, 1e9])
def test_an_extreme_leverage_is_not_a_loss_of_rank(code):
    data = sample()
    data.loc["c2", "a"] = code
    fit = fit_to(data)
    influence = fit.influence(exact=True)
    assert influence.status["c2"] == "ok"
    assert_allclose(influence.dfbeta.loc["c2"], fit.params - fit_to(data.drop("c2")).params, rtol=1e-8)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_deletion_that_separates_says_so(link):
    data = sample("binomial", 60)
    level = data.index[data["g"] == "w"]
    data.loc[level, "y"] = 1.0
    data.loc[level[0], "y"] = 0.0
    fit = fit_to(data, "binomial", link, "y ~ a + g")
    influence = fit.influence(exact=True)
    assert influence.status[influence.status != "ok"].to_dict() == {level[0]: "separated"}
    rest = fit_to(data.drop(level), "binomial", link, "y ~ a + g")
    assert_allclose(influence.dfbeta.loc[level[0]], [*(fit.params[:3] - rest.params), np.nan], rtol=1e-7)
    with pytest.warns(gd.GlmdiagWarning, match=f"Without case {level[0]}, the data are separated"):
        assert fit.leave_one_out().loc[level[0], ["score", "loss"]].isna().all()
    graph = fit.case_influence_graph([level[0]])
    with pytest.warns(gd.GlmdiagWarning, match="separated"):
        assert np.isnan(graph.at(0).item()) and graph.at(0.01).item() > graph.global_influence.item() > 0


def test_a_deleted_case_may_leave_the_links_domain():
    data = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6, 30], "y": [1, 1.2, 1.3, 1.9, 2.4, 3.6, 5]})
    fit = gd.glm("y ~ x", data, "gamma")
    refit = gd.glm("y ~ x", data.drop(6), "gamma")
    assert refit.decision_function(data)[6] < 0
    assert_allclose(fit.influence(exact=True).dfbeta.loc[6], fit.params - refit.params, rtol=1e-8)
