"""What `robustness` and `most_influential_subset` prove, and what they say where they cannot."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import glmdiag as gd
from glmdiag.diagnostics.proofs import branching, budget
from glmdiag.diagnostics.subsets import fewest, methods, objective
from tests.samples import fit_to, sample


@pytest.fixture(autouse=True)
def short_searches(monkeypatch):
    monkeypatch.setattr(objective, "_OPERATIONS", 0)


def said(result):
    return " ".join(repr(pickle.loads(pickle.dumps(result))).split())


def test_each_change_is_proved_to_need_the_set_found():
    check = fit_to(sample(n=20), weights="w").robustness("b", max_fraction=0.5, level=0.6)
    assert check.table["lower_bound"].tolist() == check.table["n_dropped"].tolist()
    assert "opposite sign, and no fewer can" in said(check) and "need not be the smallest" not in said(check)


def test_a_strong_result_is_proved_to_stand():
    check = gd.lm("got ~ any", gd.datasets.load("thornton_hiv")).robustness("any", max_fraction=0.02)
    assert check.table["lower_bound"].tolist() == [57] * 3
    assert "never changes its sign or removes its significance at the 5% level." in said(check)


def test_a_smaller_set_that_the_proof_finds_is_the_answer(monkeypatch):
    monkeypatch.setattr(fewest, "improve", lambda *_: False)
    monkeypatch.setattr(fewest, "greedy", lambda start, *_: start)
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((2, 40))
    data = pd.DataFrame({"x": np.r_[x, 9, 9, 9], "y": np.r_[noise - 0.3 * x, 6, 6, 6]})
    searched, proved = (
        gd.lm("y ~ x", data).robustness("x", changes="sign", max_fraction=0.3, effort=each) for each in (0, 1)
    )
    assert searched.cases["sign"].empty and sorted(proved.cases["sign"]) == [40, 41, 42]


@pytest.mark.parametrize("options", [{}, {"weights": "w", "lam": 2.0}])
@pytest.mark.parametrize("h", ["a", "a - 2*b", gd.targets.prediction(sample(n=3, seed=1))])
def test_the_upper_bound_holds_and_the_search_meets_it(h, options):
    data = sample(n=16)
    fit = fit_to(data, formula="y ~ a + b + offset(o)", **options)
    best, searched, quick = (
        fit.most_influential_subset(h=h, size=3, direction="decrease", method=method)
        for method in ("exhaustive", "search", "linear")
    )
    assert searched.optimal is True and "proved optimum" in said(searched)
    assert searched.upper_bound == pytest.approx(-searched.change) == best.upper_bound
    assert quick.upper_bound >= -best.change
    assert (
        quick.change
        == fit.most_influential_subset(h=h, size=3, direction="decrease", method="linear", effort=0).change
    )


def test_more_effort_proves_more_and_the_same_each_time():
    fit = fit_to(sample(n=150), formula="y ~ a + b + g + w")
    bounds = [
        fit.robustness("b", changes="sign", max_fraction=0.3, effort=effort).table["lower_bound"].item()
        for effort in (0.02, 0.02, 0.5)
    ]
    assert 1 < bounds[0] == bounds[1] < bounds[2]
    subset = fit.most_influential_subset(0.1, "b", effort=0.1)
    assert (
        not subset.optimal and subset.change < subset.upper_bound and "pass the proved bound" in said(subset)
    )


def test_a_panel_has_a_large_bound_where_pairs_give_none():
    rng, (state, year) = np.random.default_rng(0), np.divmod(np.arange(240), 4)
    x, noise = rng.standard_normal((2, 240))
    data = pd.DataFrame({"state": state, "year": year, "x": x, "y": 0.4 * x + noise + state})
    for formula, share in (("y ~ x + C(state)", 0.9), ("y ~ x + C(year) + C(state)", 0.6)):
        row = (
            gd.lm(formula, data).robustness("x", changes="sign", max_fraction=0.3, effort=0.25).table.iloc[0]
        )
        assert 10 < share * row["n_dropped"] <= row["lower_bound"] <= row["n_dropped"]


def test_a_far_outlier_is_not_taken_for_a_singleton():
    data = sample(n=30).assign(y=lambda d: 3 * d["b"] - d["a"] + d["y"] / 20, a=lambda d: d["a"] + d["b"])
    data.iloc[0, data.columns.get_loc("b")] = 1e10
    table = fit_to(data).robustness("a", changes="sign").table
    assert table["n_dropped"].item() == table["lower_bound"].item() == 1


@pytest.mark.filterwarnings("ignore::glmdiag.GlmdiagWarning")
@pytest.mark.parametrize("code", [1e12, 1e30])
def test_a_column_that_one_huge_row_aliases_gives_no_false_proof(code):
    data = sample(n=30).assign(y=lambda d: 3 * d["b"] - d["a"] + d["y"] / 20, a=lambda d: d["a"] + d["b"])
    data.loc["c0", ["w", "b"]] = code
    fit, fresh = (fit_to(rows, formula="y ~ a + w + b") for rows in (data, data.drop("c0")))
    assert np.isnan(fit.params["b"]) and fit.params["a"] * fresh.params["a"] < 0
    assert fit.robustness("a", changes="sign", max_fraction=0.3).table["lower_bound"].fillna(1).item() == 1


def test_a_refit_with_frequencies_and_a_lost_column_is_proved_as_it_stands(monkeypatch):
    monkeypatch.setattr(methods, "improve", lambda *_: False)
    data = sample(n=14).assign(own=np.eye(14)[0])
    with pytest.warns(gd.GlmdiagWarning):
        fit = fit_to(data, formula="y ~ own + a + b").refit(case_weights=np.arange(14) % 3)
        rises = [
            fit.refit(drop=list(rows)).params["a"] - fit.params["a"] for rows in combinations(data.index, 2)
        ]
        subset = fit.most_influential_subset(h="a", size=2)
    assert subset.optimal and subset.upper_bound == pytest.approx(max(rises))


@pytest.mark.parametrize(
    ("options", "asked", "words"),
    [
        ({"cov": "HC1"}, {"changes": ["significance", "both"]}, "no proof for significance with sandwich"),
        ({"cluster": "k"}, {"changes": "significance"}, "no proof for significance with sandwich"),
        ({"lam": 1.0}, {"changes": "significance", "level": 0.99999}, "Under a penalty, the only proof"),
        ({"link": "log"}, {"changes": "sign"}, "only for least squares"),
        ({"formula": "y ~ b + ns(a, 2)"}, {"changes": "sign"}, "learns them from the rows"),
        ({"formula": "y ~ b + a + I(a + 1e-10 * w)"}, {"changes": "sign"}, "rounding error"),
        ({}, {"changes": "sign", "effort": 0}, "effort=0"),
        ({}, {"changes": "sign", "effort": 1e-6}, "take too long"),
    ],
)
def test_the_summary_says_why_there_is_no_proof(options, asked, words):
    check = fit_to(sample(), **options).robustness("b", **asked)
    assert check.table["lower_bound"].isna().all() and words in said(check)


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ({"link": "log"}, {"h": "b"}),
        ({"formula": "y ~ b + ns(a, 2)"}, {"h": "b"}),
        ({}, {"h": gd.targets.t_statistic("b")}),
        ({}, {"h": "b", "effort": 0}),
    ],
)
def test_a_subset_without_a_proof_has_no_bound(options, asked):
    subset = fit_to(sample(), **options).most_influential_subset(size=4, **asked)
    assert np.isnan(subset.upper_bound) and not subset.optimal and "bound" not in said(subset)


def test_a_design_too_large_to_hold_is_declined(monkeypatch):
    monkeypatch.setattr(budget, "_MOST_NUMBERS", 10)
    assert "take too long" in said(fit_to(sample()).robustness("b", changes="sign"))


def test_an_interrupt_is_not_swallowed(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(branching, "scores_of", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_to(sample()).most_influential_subset(h="a", size=5)


@pytest.mark.parametrize("effort", [-1, np.inf, "high", None, True])
def test_bad_effort(effort):
    fit = fit_to(sample())
    with pytest.raises(gd.GlmdiagError, match=r"effort=.* at least 0"):
        fit.robustness("a", effort=effort)
    with pytest.raises(gd.GlmdiagError, match=r"effort=.* at least 0"):
        fit.most_influential_subset(0.1, "a", effort=effort)
