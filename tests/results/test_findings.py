"""A finding holds for someone who deletes those rows and runs the same call."""

import itertools
import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.samples import sample, two_classes

pytestmark = pytest.mark.filterwarnings("ignore::glmdiag.SeparationWarning")


def overdispersed(seed, n=60):
    rng, data = np.random.default_rng(seed), sample(n=n, seed=seed)
    return data.assign(y=rng.poisson(rng.gamma(1.2, np.exp(1 + 0.45 * data["a"] + np.sin(2 * data["b"])))))


def panel(seed=0, states=12, years=5):
    rng = np.random.default_rng(seed)
    state, year = np.divmod(np.arange(states * years), years)
    post = (year >= 1 + state % years) * 1.0
    y = rng.standard_normal(states)[state] + 0.2 * year + 0.4 * post + 0.5 * rng.standard_t(3, len(post))
    return pd.DataFrame({"state": state, "year": year, "post": post, "y": y, "coast": state % 2 * 1.0})


CALLS = {
    "theta": partial(gd.glm, "y ~ a + b", family="negative_binomial"),
    "knots": partial(gd.lm, "log(y + 1) ~ a + ns(b, 3)"),
    "scaling": partial(gd.lm, "log(y + 1) ~ a + scale(b) + a:scale(b)", cov="HC1"),
    "median": partial(gd.glm, "y ~ a + I(b > median(b))", family="quasipoisson"),
}


@pytest.mark.filterwarnings("ignore:The counts are not overdispersed")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", CALLS)
def test_robustness_reports_the_fit_that_learns_again(name, seed):
    data, call = overdispersed(seed, 40), CALLS[name]
    fit = call(data)
    found = fit.robustness("a", changes=["sign", "significance"], max_fraction=0.45)
    assert found.table["n_dropped"].notna().all() and "again" in repr(found)
    assert found.table["lower_bound"].isna().all()
    for change, cases in found.cases.items():
        fresh = call(data.drop(cases))
        row = found.table.loc[change, ["estimate", "se", "pvalue"]].astype(float)
        assert_allclose(row, [fresh.params["a"], fresh.bse["a"], fresh.pvalues["a"]], rtol=1e-7)
        assert_allclose(found.refit(change).params, fresh.params, rtol=1e-7)
        assert_allclose(fit.refit(drop=cases, relearn=True).bse, fresh.bse, rtol=1e-7)
        if change == "sign":
            assert fresh.params["a"] * fit.params["a"] < 0
        else:
            assert (fresh.pvalues["a"] < 0.05) != (fit.pvalues["a"] < 0.05)


def test_a_subset_shows_the_relearnt_value_beside_the_frozen_one():
    data, call = overdispersed(0), CALLS["knots"]
    for h, value in (("a", lambda b: b["a"]), (lambda b: 2 * b["a"], lambda b: 2 * b["a"])):
        subset = call(data).most_influential_subset(h=h, size=4)
        assert subset.after == pytest.approx(value(call(data).refit(drop=subset).params))
        said = " ".join(repr(pickle.loads(pickle.dumps(subset))).split())
        fresh = value(call(data.drop(subset.cases)).params)
        assert f"ns() held fixed. The same call on the remaining rows gives {fresh:.4g}" in said


def test_controls_that_learn_only_their_basis_keep_the_proof():
    data = sample()
    plain, learnt = (gd.lm(f"y ~ b + {term}", data) for term in ("a + I(a^2)", "poly(a, 2)"))
    tables = [fit.robustness("b", changes="sign", max_fraction=0.5).table for fit in (plain, learnt)]
    assert tables[0]["lower_bound"].item() == tables[1]["lower_bound"].item() > 1


def test_a_penalised_proof_stops_where_a_baseline_could_go():
    data = sample().assign(g=["rare"] * 2 + ["usual"] * 38)
    table = gd.lm("y ~ a + g", data, lam=1).robustness("a", changes="sign", max_fraction=0.5).table
    assert table["lower_bound"].item() == 2


def test_an_svm_learns_its_scaling_and_balance_again():
    data, call = two_classes(), partial(gd.svm, "y ~ a + b", class_weight="balanced", lam=5)
    gone = ["c1", "c4", "c9"]
    for fit in (call(data), pickle.loads(pickle.dumps(call(data)))):
        assert_allclose(fit.refit(drop=gone, relearn=True).params, call(data.drop(gone)).params, atol=1e-9)
    assert not np.allclose(call(data).refit(drop=gone).params, call(data.drop(gone)).params, atol=1e-3)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("method", ["linear", "greedy", "search", "exhaustive"])
def test_a_state_leaves_with_its_dummy(method, wide, monkeypatch):
    if wide:
        monkeypatch.setattr("glmdiag.models.glm.core.wide.WIDE", 5)
    data, call = (
        panel(),
        partial(gd.lm, "y ~ post + factor(state) + factor(year)", cluster="state", sparse=wide),
    )
    for direction, best in (("increase", max), ("decrease", min)):
        subset = call(data).most_influential_subset(
            h="post", size=2, by="state", method=method, direction=direction
        )
        assert subset.after == pytest.approx(call(data[~data["state"].isin(subset.cases)]).params["post"])
        assert len(subset.cases) == 2 and "no estimate for" in " ".join(repr(subset).split())
        if method in ("search", "exhaustive"):
            pairs = itertools.combinations(range(12), 2)
            assert subset.after == pytest.approx(
                best(call(data[~data["state"].isin(each)]).params["post"] for each in pairs)
            )


@pytest.mark.parametrize("wide", [False, True])
def test_robustness_deletes_states_that_have_dummies(wide, monkeypatch):
    if wide:
        monkeypatch.setattr("glmdiag.models.glm.core.wide.WIDE", 5)
    data, call = (
        panel(),
        partial(gd.lm, "y ~ post + factor(state) + factor(year)", cluster="state", sparse=wide),
    )
    found = call(data).robustness("post", changes="significance", by="state", max_fraction=0.5)
    fresh = call(data[~data["state"].isin(found.cases["significance"])])
    assert found.table["pvalue"].item() == pytest.approx(fresh.pvalues["post"])
    assert (fresh.pvalues["post"] < 0.05) != (call(data).pvalues["post"] < 0.05)


def test_one_step_keeps_the_coefficients_that_a_group_leaves():
    fit = gd.lm("y ~ post + factor(state) + factor(year)", panel())
    one_step, exact = (fit.influence(by="state", exact=each).dfbeta for each in (False, True))
    assert exact["post"].notna().all()
    assert_allclose(one_step, exact, atol=1e-9)


def test_a_combination_survives_the_loss_of_the_baseline():
    data, h = sample(n=60), "g[T.v] - g[T.w]"
    after = gd.lm("y ~ a + g", data[data["g"] != "u"]).params["g[T.w]"]
    fit = gd.lm("y ~ a + g", data)
    direction = "increase" if -after > fit.params["g[T.v]"] - fit.params["g[T.w]"] else "decrease"
    found = fit.most_influential_subset(h=h, size=1, by="g", direction=direction)
    assert found.cases.tolist() == ["u"] and found.after == pytest.approx(-after)


def test_a_regressor_that_the_dummies_absorb_is_refused():
    fit = gd.lm("y ~ coast + post + factor(state)", panel())
    for ask in (
        partial(fit.robustness, "coast"),
        partial(fit.most_influential_subset, 0.1, lambda b: b["coast"] ** 2),
    ):
        with pytest.raises(gd.FitError, match=r"not identified.*'coast', 'factor\(state\)'"):
            ask()
    with pytest.warns(gd.GlmdiagWarning, match="not identified"):
        fit.influence().on("coast")
    assert "depend on 'coast', 'factor(state)'" in " ".join(fit.summary().as_text().split())
    assert "not identified" in gd.table([fit], flip="coast").as_text()
    assert fit.robustness("post", changes="sign", max_fraction=0.4).table["n_dropped"].notna().all()


@pytest.mark.parametrize(("family", "level"), [("binomial", "w"), ("binomial", "u"), ("quasipoisson", "u")])
def test_a_separated_level_leaves_the_rest(family, level, tmp_path):
    data, call = sample(family, 75), partial(gd.glm, "y ~ a + b + g", family=family)
    apart = data["g"] == level
    data.loc[apart, "y"] = 0.0
    fit, rest, terms = call(data), call(data[~apart]), ["a", "b"]
    for exact in (False, True):
        ours, theirs = fit.influence(exact=exact), rest.influence(exact=exact)
        for member in ("hat", "rstudent", "cooks_distance"):
            assert_allclose(getattr(ours, member)[~apart], getattr(theirs, member), atol=1e-7)
        for member in ("dfbeta", "dfbetas", "function"):
            assert_allclose(
                getattr(ours, member).loc[~apart, terms], getattr(theirs, member)[terms], atol=1e-6
            )
        assert (ours.dfbeta.loc[apart, terms] == 0).all(axis=None) and ours.dfbeta["g[T.w]"].isna().all()
    for measure in ("likelihood", "margin", "loss"):
        assert_allclose(
            fit.cooks_distance(measure=measure)[~apart], rest.cooks_distance(measure=measure), atol=1e-7
        )
    assert_allclose(fit.augment()[".hat"][~apart], rest.augment()[".hat"], atol=1e-8)
    assert_allclose(
        fit.conf_int(method="profile").loc[terms], rest.conf_int(method="profile").loc[terms], atol=1e-6
    )
    subsets = [each.most_influential_subset(h="a", size=2) for each in (fit, rest)]
    assert subsets[0].after == pytest.approx(subsets[1].after)
    assert subsets[0].predicted_change == pytest.approx(subsets[1].predicted_change)
    found = fit.robustness("a", changes="significance", max_fraction=0.4)
    assert found.table["pvalue"].item() == pytest.approx(
        call(data.drop(found.cases["significance"])).pvalues["a"]
    )
    assert "without the separated cases" in fit.report(tmp_path / "page.html").read_text()
    with pytest.warns(gd.GlmdiagWarning, match="separated"):
        assert_allclose(fit.leave_one_out()["score"][~apart], rest.leave_one_out()["score"], atol=1e-6)


def test_a_deletion_may_separate_other_coefficients():
    data, call = sample("binomial", 45), partial(gd.glm, "y ~ a + g", family="binomial")
    level = data.index[data["g"] == "w"]
    event = data.loc[level, "a"].idxmin()
    data.loc[level, "y"] = (level == event) * 1.0
    subset = call(data).most_influential_subset(h="a", size=1)
    assert subset.cases.tolist() == [event] and "'g[T.w]'" in repr(subset)
    assert subset.after == pytest.approx(call(data.drop(event)).params["a"])


def test_a_fully_separated_fit_has_empty_tables():
    fit = gd.glm("y ~ x", {"x": [1.0, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]}, "binomial")
    table = fit.influence().to_frame()
    assert (table["status"] == "separated").all() and table["cooks_distance"].isna().all()
    assert repr(fit.influence()) and repr(fit.summary())


def test_a_summary_shows_no_rounding_noise():
    data = panel().assign(post=lambda d: (d["year"] > 2) * (d["state"] - 5.5) - 0.4 * (d["state"] - 5.5))
    fit = gd.lm("y ~ post + factor(state)", data, cluster="state")
    text = " ".join(fit.summary().as_text().split())
    assert "e+1" not in text and "standard error is 0" in text
    assert fit.pvalues.dropna().index.tolist() == ["post"]


def test_shrunken_estimates_get_no_stars():
    fit = gd.lm("y ~ a + b", sample(), lam=30)
    for shown in (fit.summary(), gd.table([fit]), fit.robustness("a").summary()):
        assert "*" not in shown.as_text() and "shrunken" in shown.as_text()


def test_groups_and_masks_are_not_read_as_row_labels():
    data = panel().assign(row=range(60))
    fit = gd.lm("y ~ post", data)
    for by in ("state", data["state"].to_numpy()):
        found = fit.most_influential_subset(h="post", size=2, by=by)
        assert fit.refit(drop=found).nobs == 50
        with pytest.raises(gd.DataError, match="not row labels"):
            fit.refit(drop=found.cases)
    with pytest.raises(gd.DataError, match="astype"):
        fit.case_influence_graph((data["y"] > 1).astype(int))
    assert fit.refit(drop=data["row"][:3]).nobs == 57 and fit.refit(drop=[0, 1]).nobs == 58


def test_no_output_is_shared_with_the_caller():
    fit = gd.glm("y ~ a + b", sample("poisson"), "poisson")
    results = fit, fit.influence(), fit.influence(exact=True), fit.case_influence_graph(), fit.robustness("a")
    for result in (
        *results,
        fit.most_influential_subset(h="a", size=2),
        gd.svm("y ~ a", two_classes()).influence(),
    ):
        for name in (name for name in dir(result) if not name.startswith("_")):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                first = getattr(result, name, None)
            if isinstance(first, pd.Series | pd.DataFrame) and np.all(first.dtypes == np.float64):
                before = first.copy()
                first.iloc[0] = 99.0
                assert getattr(result, name).equals(before), name


def test_new_points_keep_weights_that_were_given_as_a_series():
    data = sample()
    influence = gd.lm("y ~ a", data, weights=data["w"]).influence()
    assert_allclose(influence.at(data), influence.function)
    influence = gd.lm("y ~ a", data, weights=1 / data["w"]).influence()
    assert_allclose(influence.at(data[::-1], weights=1 / data["w"])[::-1], influence.function)
    with pytest.warns(gd.GlmdiagWarning, match="weights="):
        influence.at(data)


def test_a_level_that_is_an_alpha_gets_a_warning():
    fit = gd.lm("y ~ a", sample())
    for ask in (
        partial(fit.conf_int, 0.95),
        partial(fit.tidy, level=0.05),
        partial(fit.robustness, "a", level=0.05),
    ):
        with pytest.warns(gd.GlmdiagWarning, match="confidence level of 5%"):
            ask()


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_columns_are_aliased_at_their_own_precision(family, sparse):
    data = sample(family, 80)
    data[["p", "q", "r"]] = np.random.default_rng(0).dirichlet([2, 2, 2], 80).astype("float32")
    fit, plain = (gd.glm(f"y ~ a + p + q{more}", data, family, sparse=sparse) for more in (" + r", ""))
    assert_allclose(fit.params, [*plain.params, np.nan], rtol=1e-7)
    assert_allclose(fit.predict(data), plain.predict(data))
    assert len(fit.most_influential_subset(h="a", size=1).cases) == 1
    data["r"] += np.float32(1e-4) * data["b"].astype("float32")
    assert gd.glm("y ~ a + p + q + r", data, family).params.notna().all()


def test_a_deleted_group_takes_its_incomplete_rows_along():
    data = sample(n=60)
    data["y"] = data["y"].where(np.arange(60) % 4 > 0)
    fit = gd.lm("y ~ scale(b) + ns(a, 3)", data)
    table, found = (
        fit.leave_out("scale(b)", by="k").table,
        fit.robustness("scale(b)", by="k", max_fraction=0.7),
    )
    for group in table.index:
        fresh = gd.lm(fit.formula, data[data["k"] != group])
        assert_allclose(table.loc[group, "pvalue"], fresh.pvalues["scale(b)"])
        assert_allclose(fit.refit(drop=data["k"] == group, relearn=True).params, fresh.params)
    fresh = gd.lm(fit.formula, data[~data["k"].isin(found.cases["significance"])])
    assert_allclose(found.table.loc["significance", "estimate"], fresh.params["scale(b)"])
    assert_allclose(pickle.loads(pickle.dumps(found)).refit("significance").params, fresh.params)


def test_labels_that_name_several_rows_are_warned_of():
    fit = gd.lm("y ~ a", sample(n=30).set_index("k"))
    for ask in (lambda: fit.robustness("a", max_fraction=0.6), lambda: fit.most_influential_subset(0.1, "a")):
        with pytest.warns(gd.GlmdiagWarning, match="would delete more than was found"):
            ask()


def test_no_optimum_is_claimed_for_columns_that_are_learnt():
    subset = gd.lm("y ~ a + I(b > median(b))", sample(n=30)).most_influential_subset(h="a", size=1)
    assert not subset.optimal and np.isnan(subset.upper_bound)


def test_the_outlier_test_keeps_its_size_in_a_logistic_model():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.standard_normal(400)})
    draws = (data.assign(y=rng.random(400) < 1 / (1 + np.exp(2.5 - data["x"]))) for _ in range(20))
    assert (
        sum(gd.glm("y ~ x", each, "binomial").outlier_test().table["pvalue"].min() < 0.05 for each in draws)
        <= 2
    )


def test_drop1_of_a_firth_fit_is_by_the_penalised_likelihood():
    """With one binary column, the penalty adds a half to each cell's count."""
    counts = np.array([[4, 6], [0, 10]])
    data = pd.DataFrame({"arm": np.repeat([0, 1], 10), "event": [1] * 4 + [0] * 16})
    padded = counts + 0.5
    ratio = 2 * (padded * np.log(padded / 11 / (padded.sum(axis=0) / 22))).sum()
    assert_allclose(
        gd.glm("event ~ arm", data, "binomial", firth=True).drop1().table["statistic"], ratio, rtol=1e-6
    )


@pytest.mark.parametrize(
    "call", [partial(gd.lm, lam=2.0), partial(gd.lasso, lam=0.3), partial(gd.rq, lam=0.5, coding="treatment")]
)
def test_a_penalty_does_not_hide_a_lost_baseline(call):
    data = sample(n=45)
    fit = call("y ~ a + g", data)
    assert fit.leave_out("g[T.w]", by="g").table["status"].tolist()[:2] == ["rank_lost", "ok"]
    assert_allclose(
        fit.leave_out("a", by="g").table.loc["u", "estimate"],
        call("y ~ a + g", data[data["g"] != "u"]).params["a"],
    )
    if hasattr(fit, "selection"):
        assert "g[T.v]" not in fit.selection(by="g").table.loc["u", "left"]
