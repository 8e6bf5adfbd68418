"""`from_function`, against the built-in models and plain refits. The contract suite has more."""

import os
import pickle
import threading
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import glmdiag as gd
from tests.samples import sample

DATA = sample(n=24)


def mean(rows):
    return rows["y"].mean()


def test_a_wrapped_regression_has_the_built_in_ones_answers():
    ours = gd.lm("y ~ a + b", DATA)
    wrapped = gd.from_function(lambda rows: gd.lm("y ~ a + b", rows), DATA)
    assert_allclose(wrapped.tidy().set_index("term"), ours.tidy().set_index("term"))
    assert_allclose(wrapped.cooks_distance(), ours.cooks_distance())
    assert_allclose(wrapped.cooks_distance(by="k"), ours.cooks_distance(by="k"))
    tables = [
        each.robustness("b", max_fraction=0.3).table.iloc[:, :5].astype(float) for each in (wrapped, ours)
    ]
    assert_allclose(tables[0]["n_dropped"], tables[1]["n_dropped"])


def test_cox_regression_against_refits():
    data = DATA.assign(event=DATA["k"] > 1)

    def cox(rows):
        return smf.phreg("y ~ a + b", rows, status=rows["event"]).fit()

    fit = gd.from_function(cox, data)
    assert_allclose(fit.pvalues[["a", "b"]], cox(data).pvalues)
    assert_allclose(fit.influence().dfbeta.loc["c3"], cox(data).params - cox(data.drop("c3")).params)


def test_each_set_is_fitted_once_and_the_data_is_never_changed():
    calls = []

    def meddling(rows):
        calls.append(len(rows))
        rows["y"] *= 2
        return rows["y"].mean()

    data = DATA.copy()
    fit = gd.from_function(meddling, data, n_jobs=1)
    fit.summary(), fit.influence().to_frame(), fit.most_influential_subset(h="estimate", size=1)
    assert calls.count(23) == 24 and data.equals(DATA)
    assert_allclose(fit.influence().dfbeta["estimate"], 2 * (DATA["y"] - DATA["y"].mean()) / 23)


def test_an_error_is_a_status_and_is_told_once():
    def fussy(rows):
        if not {"c2", "c5"} <= set(rows.index):
            raise ZeroDivisionError("needs both")
        return mean(rows)

    fit = gd.from_function(fussy, DATA)
    with pytest.warns(gd.GlmdiagWarning, match="ZeroDivisionError: needs both") as caught:
        status = fit.influence().status
        subset = fit.most_influential_subset(h="estimate", size=2)
    assert len(caught) == 1 and status[status != "ok"].to_dict() == {"c2": "failed", "c5": "failed"}
    assert not subset.optimal and "Without case c2 or c5, the fit raises" in fit.summary().as_text()


def test_contrasts_are_not_compared_across_baselines():
    fit = gd.from_function(lambda rows: smf.ols("y ~ a + g", rows).fit(), DATA)
    ours, theirs = fit.influence(by="g").dfbeta, gd.lm("y ~ a + g", DATA).influence(by="g").dfbeta
    assert_allclose(ours["a"], theirs["a"])
    assert ours.loc["u", ["Intercept", "g[T.v]", "g[T.w]"]].isna().all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rows: np.random.default_rng().random(), "other estimates when called again"),
        (lambda rows: DATA["y"].mean(), "uses the rows"),
        (
            lambda rows: len(rows) == 24 or warnings.warn("shaky", stacklevel=1) or 0.5,
            "warned of UserWarning: shaky",
        ),
    ],
)
def test_a_doubtful_function_gets_a_warning(function, message):
    with pytest.warns(gd.GlmdiagWarning, match=message):
        gd.from_function(function, DATA).influence().to_frame()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("y ~ a", "must be a function"),
        (lambda rows: rows, "gave a DataFrame"),
        (lambda rows: None, "gave a NoneType"),
        (lambda rows: pd.Series([1, 2], ["a", "a"]), "more than one estimate named 'a'"),
    ],
)
def test_bad_functions(function, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.from_function(function, DATA)


def test_a_weights_argument_that_has_a_value_is_left_alone():
    fit = gd.from_function(partial(gd.lm, "y ~ a", weights="w"), DATA)
    assert_allclose(fit.cooks_distance(), gd.lm("y ~ a", DATA, weights="w").cooks_distance())


def polars_mean(rows):
    return rows.select(pl.col("y").mean()).item()


def test_polars_stays_polars_through_a_pickle():
    fit = pickle.loads(pickle.dumps(gd.from_function(polars_mean, pl.from_pandas(DATA))))
    assert_allclose(fit.influence().dfbeta, gd.from_function(mean, DATA).influence().dfbeta)
    assert fit.refit(drop=[0, 1], relearn=True).params.item() == pytest.approx(DATA["y"][2:].mean())


def test_refits_run_in_other_processes_with_a_bar(capsys):
    here, lock = os.getpid(), threading.Lock()
    fit = gd.from_function(lambda rows: {"mean": rows["y"].mean(), "away": os.getpid() != here}, DATA)
    dfbeta = fit.influence(n_jobs=2, progress=True).dfbeta
    assert (dfbeta["away"] == -1).all() and "24 refits" in capsys.readouterr().err
    assert_allclose(dfbeta["mean"], (DATA["y"] - DATA["y"].mean()) / 23)
    with pytest.raises(gd.UnsupportedError, match="n_jobs=1"):
        gd.from_function(lambda rows: lock and rows["y"].mean(), DATA).influence(n_jobs=2).to_frame()


def line(rows, weights=None):
    slope, intercept = np.polyfit(rows["a"], rows["y"], 1, w=None if weights is None else np.sqrt(weights))
    return {"Intercept": intercept, "a": slope}


class TestJackknife:
    def test_of_a_mean_is_the_t_test(self):
        fit = gd.from_function(lambda rows: rows["a"].mean(), DATA, cov="jackknife")
        assert fit.pvalues.item() == pytest.approx(stats.ttest_1samp(DATA["a"], 0).pvalue)

    @pytest.mark.parametrize("cluster", ["k", ["k", "g"]])
    @pytest.mark.filterwarnings("ignore:The estimated variance is negative")
    def test_is_that_of_the_built_in_model(self, cluster):
        ours, theirs = (
            gd.from_function(line, DATA, cluster=cluster),
            gd.lm("y ~ a", DATA, cluster=cluster, cov="jackknife"),
        )
        weights, dropped = np.resize([2, 1, 0, 1], 24), DATA.index[DATA["k"] == 3]
        for change in ({"case_weights": weights}, {"drop": dropped, "relearn": True}):
            one, other = (each.refit(**change) for each in (ours, theirs))
            assert_allclose(one.cov_params(), other.cov_params())
            assert_allclose(one.pvalues, other.pvalues)
        assert_allclose(*(each.leave_out("a", "k").table[["se", "pvalue"]] for each in (ours, theirs)))
        assert "jackknife, clustered by k" in ours.summary().as_text()

    def test_replaces_the_estimators_errors_but_not_cooks_metric(self):
        def ordinary(rows):
            return smf.ols("y ~ a", rows).fit()

        fit = gd.from_function(ordinary, DATA, cov="jackknife")
        assert_allclose(fit.pvalues, gd.lm("y ~ a", DATA, cov="jackknife").pvalues)
        assert_allclose(fit.cooks_distance(), gd.lm("y ~ a", DATA).cooks_distance())

    def test_robustness_holds_for_the_same_call(self):
        fit_to = partial(gd.from_function, line, cluster="k")
        found = fit_to(DATA).robustness("a", by="k", changes=["significance"], max_fraction=0.6)
        afresh = fit_to(DATA[~DATA["k"].isin(found.cases["significance"])])
        assert (afresh.pvalues["a"] < 0.05) != (fit_to(DATA).pvalues["a"] < 0.05)

    def test_a_refit_that_fails_leaves_no_error(self):
        fit = gd.from_function(lambda rows: rows["y"].mean() + 0 * rows.loc["c0", "y"], DATA, cov="jackknife")
        with pytest.warns(gd.GlmdiagWarning) as caught:
            assert fit.bse.isna().all()
        assert "cov='jackknife' does not exist" in str(caught[-1].message)

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"cov": "HC1"}, "Use cov='jackknife'"),
            ({"cluster": "kk"}, "kk"),
            ({"cluster": np.ones(24)}, "same cluster"),
            ({"cluster": DATA["k"].mask(DATA["k"] == 0)}, "no value of cluster in 3 rows"),
        ],
    )
    def test_bad_arguments(self, options, message):
        with pytest.raises(gd.GlmdiagError, match=message):
            gd.from_function(mean, DATA, **options)


def with_dummies(rows):
    return sm.OLS(
        rows["y"], sm.add_constant(pd.get_dummies(rows[["a", "g"]], drop_first=True, dtype=float))
    ).fit()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", [str, "category"])
@pytest.mark.parametrize("terms", ["a + g", "b + a * g", "a + C(g, Sum)", "dummies"])
def test_a_value_whose_meaning_a_lost_level_changes_is_never_given(terms, dtype):
    data = sample(n=48).assign(g=pd.Series(list("pqrs") * 12, dtype=dtype).array)
    estimator = with_dummies if terms == "dummies" else lambda rows: smf.ols(f"y ~ {terms}", rows).fit()
    first = estimator(data)
    dfbeta = gd.from_function(estimator, data).influence(by="g").dfbeta
    for level, changes in dfbeta.iterrows():
        X, y = first.model.exog[data["g"] != level], data["y"][data["g"] != level]
        estimable = np.isclose((np.linalg.pinv(X) @ X).diagonal(), 1)
        truth = (first.params - np.linalg.pinv(X) @ y).where(estimable)
        assert_allclose(changes.dropna(), truth[changes.notna()], atol=1e-9)
        assert changes.notna().sum() == estimable.sum() or level == "q"  # which may have become the baseline


def test_rows_that_the_estimator_drops_are_not_counted():
    fit = gd.from_function(lambda rows: smf.ols("y ~ a", rows).fit(), DATA.assign(y=DATA["y"][5:]))
    assert fit.nobs == 19 and "19 (5 rows left out by the estimator)" in repr(fit)
    assert fit.leave_out("a").table["nobs"].tolist() == [19] * 5 + [18] * 19


def test_a_function_without_any_estimate_is_refused():
    with pytest.raises(gd.FitError, match="no estimate"):
        gd.from_function(lambda rows: np.nan, DATA)
