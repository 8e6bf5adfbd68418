"""The fewest cases that overturn a result, against enumeration and fresh fits."""

import itertools
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import glmdiag as gd
from glmdiag.diagnostics.subsets import objective as objectives
from glmdiag.diagnostics.subsets import search
from glmdiag.report.page import new_figure
from tests.samples import fit_to, sample


@pytest.fixture(scope="module")
def nsw():
    return gd.lm("re78 ~ treat", gd.datasets.load("nsw")).robustness("treat")


def makes(change, before, after, term):
    flipped = before.params[term] * after.params[term] < 0
    was, now = (fit.pvalues[term] < 0.05 for fit in (before, after))
    return {"sign": flipped, "significance": was != now and (was or not flipped), "both": flipped and now}[
        change
    ]


def test_the_job_training_trial(nsw):
    assert nsw.table["n_dropped"].tolist()[:2] == [17, 4] and nsw.table.loc["sign", "lower_bound"] == 17
    assert "deleting 17 (3.8%) changes its sign, and no fewer can" in nsw.summary().blocks[0].text


def test_the_cash_transfers():
    fit = gd.lm("Support ~ Participation * Income_Centered", gd.datasets.load("gov_transfers"))
    table = fit.robustness("Participation", changes=["sign", "significance"]).table
    assert (table["n_dropped"] <= [41, 15]).all() and table["lower_bound"].tolist() == [41, 15]


def test_not_found_is_not_called_a_proof():
    fit = gd.lm("got ~ any", gd.datasets.load("thornton_hiv"), cov="HC1")
    check = fit.robustness("any", max_fraction=0.005)
    assert check.table["n_dropped"].isna().all() and not len(check.cases["sign"])
    assert check.table["lower_bound"].tolist() == [15, pd.NA, 15]
    text = check.summary().blocks[0].text
    assert "proved that deleting up to 14 of the 2,834 cases (0.49%) never changes its sign" in text
    assert text.endswith("removes its significance at the 5% level, though one may exist.")
    with pytest.raises(gd.GlmdiagError, match="max_fraction"):
        check.refit("sign")


@pytest.mark.parametrize(
    ("family", "options", "by"),
    [
        ("gaussian", {"cov": "HC3", "weights": "w"}, None),
        ("gaussian", {"cluster": "k", "cov": "HC2"}, None),
        ("gaussian", {"cluster": "pair"}, "pair"),
        ("binomial", {}, None),
        ("quasipoisson", {"cov": "HC1"}, None),
    ],
)
def test_a_fresh_fit_confirms_each_row(family, options, by, monkeypatch):
    monkeypatch.setattr(objectives, "_MOST_REFITS", 30)
    data = sample(family, 60).assign(pair=np.arange(60) // 2, c=np.random.default_rng(3).standard_normal(60))
    options = {"family": family, "formula": "y ~ a + c", **options}
    fit = fit_to(data, **options)
    check = fit.robustness("c", max_fraction=0.4, by=by)
    for change, row in check.table.iterrows():
        fresh = fit_to(data.drop(data.index[check.positions[change]]), **options)
        assert makes(change, fit, fresh, "c") and len(check.cases[change]) == row["n_dropped"]
        wanted = [each["c"] for each in (fresh.params, fresh.bse, fresh.pvalues)]
        assert row[["estimate", "se", "pvalue"]].tolist() == pytest.approx(wanted, rel=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_no_smaller_set_exists_in_small_problems(seed, monkeypatch):
    monkeypatch.setattr(search, "enumeration_cost", lambda *_: np.inf)
    data = sample(n=10, seed=seed)
    fit = fit_to(data, formula="y ~ b")
    refits = [(k, fit.refit(drop=list(rows))) for k in (1, 2, 3) for rows in combinations(data.index, k)]
    for change, count in fit.robustness("b", max_fraction=0.3, effort=0).table["n_dropped"].fillna(0).items():
        assert count == next((k for k, refit in refits if makes(change, fit, refit, "b")), 0)


def test_jumping_to_the_other_side_is_not_a_loss_of_significance():
    rng = np.random.default_rng(0)
    x = np.r_[rng.standard_normal(30), 40]
    fit = gd.lm("y ~ x", pd.DataFrame({"x": x, "y": np.r_[-x[:30] + 0.1 * rng.standard_normal(30), 80]}))
    table = fit.robustness("x").table
    assert table["n_dropped"].tolist() == [1, pd.NA, 1]


def test_an_estimate_of_exactly_zero_has_not_changed_sign():
    data = pd.DataFrame({"d": [0] * 20 + [1] * 10, "y": [0, 1] * 10 + [1] * 6 + [0] * 4})
    row = gd.lm("y ~ d", data).robustness("d", changes="sign", max_fraction=0.5).table.loc["sign"]
    assert row["n_dropped"] == row["lower_bound"] == 3 and row["estimate"] < -0.01


def test_groups_that_take_their_dummies_are_in_the_proof():
    data, formula = sample(), "y ~ b + C(pmin(k, 6))"
    check = fit_to(data, formula=formula).robustness("b", changes="sign", by="k", max_fraction=0.5)
    fewest = next(
        (
            size
            for size in range(1, 5)
            for groups in itertools.combinations(range(9), size)
            if fit_to(data[~data["k"].isin(groups)], formula=formula).params["b"] > 0
        ),
        5,
    )
    assert check.table.loc["sign", "lower_bound"] == fewest


def test_it_pickles_and_plots(nsw):
    loaded = pickle.loads(pickle.dumps(nsw))
    pd.testing.assert_frame_equal(loaded.table, nsw.table)
    assert repr(loaded) == repr(nsw) and loaded.refit("sign").nobs == 428
    curve, rows = loaded.plot(ax=new_figure(8, 3).subplots(1, 2))
    assert curve.lines[0].get_ydata()[-1] == pytest.approx(nsw.table.loc["sign", "estimate"])
    assert "Dropped (17)" in [text.get_text() for text in rows.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"changes": []}, "empty"),
        ({"changes": ["sing"]}, "'sign'"),
        ({"changes": 3}, "changes"),
        ({"level": 95}, "level"),
        ({"max_fraction": 0.001}, "max_fraction=0.025"),
        ({"max_fraction": 2}, "max_fraction"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        fit_to(sample()).robustness("a", **options)


def test_significance_needs_a_standard_error():
    fit = fit_to(sample().assign(own=np.eye(40)[0]), formula="y ~ a + own", cov="HC3")
    with pytest.raises(gd.FitError, match="standard error"):
        fit.robustness("own")
