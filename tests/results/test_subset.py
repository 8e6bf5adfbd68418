"""What a Subset holds and shows, and the errors on the way to one."""

import pickle

import numpy as np
import pandas as pd
import pytest

import glmdiag as gd
from glmdiag.report.page import new_figure
from tests.samples import fit_to, sample


@pytest.fixture(scope="module")
def data():
    frame = sample(n=42)
    frame.loc[["c0", "c5"], "a"] = np.nan
    return frame


@pytest.fixture(scope="module")
def subset(data):
    return fit_to(data).most_influential_subset(0.1, "a", direction="decrease")


def test_positions_are_in_the_input_and_the_curve_is_of_refits(data, subset):
    assert data.index[subset.positions].equals(subset.cases)
    refits = [fit_to(data.drop(subset.cases[:count])).params["a"] for count in range(5)]
    np.testing.assert_allclose(subset.curve.loc[range(5)], refits)
    assert (subset.before, subset.after) == pytest.approx((refits[0], refits[-1]))


def test_first_order_values_are_those_of_the_influence_function(data):
    fit = fit_to(data, weights="w", lam=1.0)
    v = fit.influence().on("a")
    subset = fit.most_influential_subset(0.1, "a", direction="decrease", method="linear")
    assert subset.cases.equals(v.nlargest(4).index)
    assert subset.predicted_change == pytest.approx(-v[subset.cases].sum() / 40)
    assert subset.superquantile == pytest.approx((-v).nlargest(36).mean())


def test_a_case_weight_is_deleted_whole(data):
    doubled = fit_to(data).refit(case_weights=np.full(40, 2.0))
    once, twice = (fit.most_influential_subset(0.1, "a", method="linear") for fit in (fit_to(data), doubled))
    assert twice.cases.equals(once.cases) and twice.predicted_change == pytest.approx(once.predicted_change)


def test_inactive_cases_are_neither_chosen_nor_counted(data):
    weights = data["w"].where(data["k"] > 2, 0)
    zeroed, absent = fit_to(data, weights=weights), fit_to(data[weights > 0], weights="w")
    for by in (None, "k"):
        first, second = (fit.most_influential_subset(0.2, "a", by=by) for fit in (zeroed, absent))
        assert set(first.cases) == set(second.cases)
        assert first.superquantile == pytest.approx(second.superquantile)


@pytest.mark.filterwarnings("ignore:Some labels in cases belong to several rows")
def test_row_order_repeated_labels_and_aliased_columns_do_not_matter(data, subset):
    other = data.sample(frac=1, random_state=0).assign(twin=lambda frame: 2 * frame["b"]).set_index("g")
    fit = fit_to(other, formula="y ~ a + b + twin")
    found = fit.most_influential_subset(0.1, "a", direction="decrease")
    assert set(other["y"].iloc[found.positions]) == set(data["y"].iloc[subset.positions])
    assert fit.refit(drop=found).params["a"] == pytest.approx(subset.after)


def test_groups_give_all_their_rows(data):
    fit = fit_to(data)
    subset = fit.most_influential_subset(h="a", size=2, by=["g", "k"])
    wanted = pd.MultiIndex.from_frame(data[["g", "k"]]).isin(subset.cases) & data["a"].notna()
    assert sorted(subset.positions) == np.flatnonzero(wanted).tolist()
    assert fit.refit(drop=subset).params["a"] == pytest.approx(fit_to(data[~wanted]).params["a"])


@pytest.mark.parametrize("method", ["linear", "greedy", "search"])
def test_groups_that_all_lose_the_target_give_a_warning(data, method):
    fit = fit_to(data, formula="y ~ a + g")
    with pytest.warns(gd.GlmdiagWarning, match="empty.*not determined"):
        subset = fit.most_influential_subset(h="g[T.v] + g[T.w]", size=2, by="g", method=method)
    assert subset.change == 0 and not subset.optimal and "No deletion was found" in repr(subset)


def test_a_subset_serves_other_models_of_the_same_data_only(data, subset):
    assert fit_to(data, formula="y ~ b").refit(drop=subset).nobs == 38
    for other in (sample(n=42, seed=1), data.iloc[::-1], data.iloc[:30]):
        with pytest.raises(gd.DataError, match="other data"):
            fit_to(other).refit(drop=subset)
    with pytest.raises(gd.DataError, match="left out"):
        fit_to(data, subset=data.index != subset.cases[0]).refit(drop=subset)


def test_it_pickles_even_with_a_lambda_for_a_target(data):
    fit = fit_to(data)
    subset = fit.most_influential_subset(h=lambda b: b["a"] ** 2, size=2, method="greedy")
    loaded = pickle.loads(pickle.dumps(subset))
    assert repr(loaded) == repr(subset)
    pd.testing.assert_series_equal(loaded.curve, subset.curve)
    pd.testing.assert_series_equal(fit.refit(drop=loaded).params, loaded.refit.params)


def test_the_summary_says_what_is_proved_and_escapes_labels(data):
    fit = fit_to(data.rename(lambda label: f"<b>{label}"))
    proved, unproved = (
        fit.most_influential_subset(h="a", size=1, method=m) for m in ("exhaustive", "greedy")
    )
    assert "proved optimum" in repr(proved) and "not proved" in repr(unproved)
    assert "&lt;b&gt;c" in proved._repr_html_() and "<b>c" not in proved._repr_html_()


def test_the_plot_draws_the_curve(subset):
    refitted, predicted = subset.plot(ax=new_figure(4, 3).subplots()).lines[:2]
    np.testing.assert_allclose(refitted.get_ydata(), subset.curve)
    assert predicted.get_ydata()[-1] == pytest.approx(subset.before + subset.predicted_change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"h": "a"}, "either alpha"),
        ({"alpha": 0.1, "size": 2, "h": "a"}, "not both"),
        ({"alpha": 0.1}, "h is required"),
        ({"alpha": 0.01, "h": "a"}, "alpha=0.025"),
        ({"alpha": 5, "h": "a"}, "below 1"),
        ({"alpha": 0.1, "h": "a", "by": "k"}, "no group"),
        ({"size": 40, "h": "a"}, "below the 40"),
        ({"size": 1.5, "h": "a"}, "whole number"),
        ({"size": 1, "h": "a", "direction": "up"}, "direction"),
        ({"size": 1, "h": "a", "method": "gredy"}, "greedy"),
        ({"size": 10, "h": "a", "method": "exhaustive"}, "1,221,246,131 sets"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        fit_to(data).most_influential_subset(**options)
