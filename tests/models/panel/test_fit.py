"""What users see of fits with absorbed effects and instruments."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from glmdiag.diagnostics.targets import Linear
from glmdiag.diagnostics.wald import WaldTest
from glmdiag.results.estimates import record_of
from tests.models.panel.dummies import fit_of
from tests.samples import panel

DATA = panel(120, 4)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x |", "ends too soon"),
        ("y ~ x | unit | year", "one too many"),
        ("y ~ x | unit | year | u ~ z1", "one too many"),
        ("y ~ x ~ z1", "endogenous ~ instruments"),
        ("y ~ u | (x ~ z1)", "endogenous ~ instruments"),
        ("y ~ u | x ~ z1 | unit", "instruments come last"),
        ("y ~ x | unit * year", "interaction such as a\\^b"),
        ("y ~ x | unit - year", "joined by"),
        ("y ~ x | unit[year]", "factor\\(g\\):x"),
        ("y ~ i(year, x, ref=0) | unit", "x:relevel"),
        ("y ~ x | unti", "Did you mean 'unit'"),
        ("y ~ x + (1 | unit)", "from_function"),
        ("y ~ 1 | unit", "no regressor"),
        ("y ~ fixed | unit", "No regressor is left: 'fixed'"),
        ("y ~ x | z1", "No row is left"),
        ("y ~ x | x ~ z1", "both an exogenous regressor and an endogenous"),
        ("y ~ u | x ~ x", "both an endogenous regressor and an instrument"),
        ("y ~ u | x ~ 1", "must be an instrument"),
        ("y ~ 1 | x + u ~ z1", "too few instruments for 'x', 'u'"),
        ("y ~ u | unit | x ~ fixed", "add too little"),
        ("y ~ u | unit | fixed ~ z1", "No endogenous regressor is left"),
        ("factor(year) ~ x | unit", "one number per row"),
    ],
)
def test_bad_formulas(formula, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.lm(formula, DATA)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gd.glm("I(y > 0) ~ x | unit", DATA, "binomial"), "incidental parameters"),
        (lambda: gd.glm("count ~ u | x ~ z1", DATA, "poisson"), "Instruments are for least squares"),
        (lambda: gd.glm("y ~ x | unit", DATA, "poisson"), "y is negative in rows"),
        (lambda: gd.lm("y ~ x | unit", DATA, lam=1), "lam= does not apply"),
        (lambda: gd.lm("y ~ x | unit", DATA.assign(one=1), cluster="one"), "same cluster"),
        (lambda: gd.svm("I(y > 0) ~ x | unit", DATA), "for gd.lm and gd.glm"),
        (lambda: gd.lm("y ~ x | unit", DATA).first_stage(), "needs an endogenous regressor"),
        (lambda: gd.lm("y ~ x", DATA).influence().on(gd.targets.first_stage_f("x")), "needs an endogenous"),
        (lambda: gd.lm("y ~ u | x ~ z1", DATA).influence().on(gd.targets.first_stage_f("u")), "term='u'"),
        (lambda: gd.lm("y ~ u | x ~ z1", DATA).fixef(), "no absorbed effects"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        call()


def test_the_dot_leaves_out_other_parts_and_missing_levels_drop_rows():
    data = DATA[["y", "x", "u", "z1", "unit"]].assign(
        unit=DATA["unit"].map("u{}".format).where(DATA.index > 2)
    )
    fit = gd.lm("y ~ . | unit | x ~ z1", data)
    assert_allclose(fit.params, gd.lm("y ~ u | unit | x ~ z1", DATA[3:]).params[["x", "u"]])
    assert "3 rows dropped for missing values" in repr(fit)


def test_factors_keep_their_baseline_beside_effects():
    ours = gd.lm("y ~ 0 + x * C(year) | unit", DATA).params
    assert_allclose(ours, gd.lm("y ~ x * C(year) + C(unit)", DATA).params[ours.index])


def test_what_is_dropped_is_counted_and_named():
    data = DATA.assign(both=DATA["x"] + DATA["fixed"])
    with pytest.warns(gd.GlmdiagWarning, match="absorbed by the effects: 'fixed'.*aliased.*'both'.*'x' hang"):
        fit = gd.glm("count ~ x + u + fixed + both | unit", data, "poisson")
    totals, sizes = (
        data.groupby("unit")["count"].transform("sum"),
        data.groupby("unit")["y"].transform("size"),
    )
    text = " ".join(fit.summary().as_text().split())
    assert f"{(totals == 0).sum()} rows dropped in levels with only zeros" in text
    assert fit.nobs == ((totals > 0) & (sizes > 1)).sum() and "dropped as singleton" in text
    assert fit.params.isna().tolist() == [False, False, True, True] and fit.status == "ok"
    with pytest.raises(gd.FitError, match="x is not identified"):
        fit.robustness("x")


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_an_absorbed_regressor_is_seen_at_the_inputs_precision(dtype):
    data = DATA.assign(age=(1e3 + np.sqrt(DATA["unit"]) + np.pi * DATA["year"]).astype(dtype))
    with pytest.warns(gd.GlmdiagWarning, match="absorbed by the effects: 'age'"):
        assert np.isnan(gd.lm("y ~ x + age | unit + year", data).params["age"])


def test_scale_and_location_do_not_matter():
    fit = gd.lm("y ~ u | unit + year | x ~ z1", DATA, cov="HC1")
    moved = DATA.assign(x=1e-9 * DATA["x"], u=DATA["u"] + 1e6, y=1e12 * DATA["y"], z1=DATA["z1"] - 1e5)
    other = gd.lm("y ~ u | unit + year | x ~ z1", moved, cov="HC1")
    assert_allclose(other.tvalues, fit.tvalues, rtol=1e-7)
    assert_allclose(other.cooks_distance(), fit.cooks_distance(), atol=1e-8)


def test_a_separated_regressor_leaves_the_rest():
    rows = DATA.index[(DATA["count"] == 0) & (DATA.groupby("unit")["count"].transform("sum") > 3)][:3]
    data = DATA.assign(site=DATA.index.isin(rows) * (1 + DATA["year"]))
    with pytest.warns(gd.SeparationWarning, match="3 zeros.*no finite estimate for 'site'"):
        fit = gd.glm("count ~ x + site | unit + year", data, "poisson")
    rest = gd.glm("count ~ x | unit + year", data.drop(rows), "poisson")
    assert fit.status == "separated" and np.isnan(fit.params["site"])
    assert_allclose(fit.params["x"], rest.params["x"])
    dfbeta = fit.influence(exact=True).dfbeta["x"]
    assert_allclose(dfbeta.drop(rows), rest.influence(exact=True).dfbeta["x"], atol=1e-8)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_effects_and_predictions_are_those_of_dummies(response, family):
    data = DATA[DATA.groupby("unit")["count"].transform(lambda counts: counts.min() > 0 and len(counts) > 1)]
    fit = gd.glm(f"{response} ~ x + offset(u) | unit + year", data, family)
    wide = gd.glm(f"{response} ~ 0 + C(unit) + C(year) + x + offset(u)", data, family)
    effects = fit.fixef()
    assert effects["year"].iloc[0] == 0 and effects["unit"].index.tolist() == sorted(set(data["unit"]))
    assert_allclose(np.r_[effects["unit"], effects["year"][1:]], wide.params[:-1], atol=1e-8)
    new = data.assign(year=data["year"].to_numpy()[::-1])
    assert_allclose(fit.predict(new), wide.predict(new))
    for kind in ("deviance", "pearson", "working", "response"):
        assert_allclose(fit.residuals(kind), wide.residuals(kind), atol=1e-7)
    assert_allclose(fit.deviance, wide.deviance)
    assert_allclose(fit.refit(drop=data.index[:1]).fittedvalues, wide.refit(drop=data.index[:1]).fittedvalues)


def test_a_prediction_that_the_data_leave_open_is_nan():
    fit = gd.lm("y ~ x | unit + region^year", DATA)
    new = DATA.iloc[[0, 0, 0]].reset_index(drop=True)
    new.loc[1, "unit"], new.loc[2, "region"] = -5, (new.loc[2, "region"] + 1) % 7
    with pytest.warns(gd.GlmdiagWarning, match="NaN for 2 rows"):
        assert_allclose(fit.predict(new), [fit.fittedvalues[0], np.nan, np.nan])
    assert fit.fixef()["region^year"].index.names == ["region", "year"]


@pytest.mark.filterwarnings("ignore:cov=.* does not exist for 27")
@pytest.mark.parametrize("cov", ["model", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("cluster", [None, "region"])
def test_the_sandwich_convention_gives_the_errors_of_dummies(cov, cluster):
    data = DATA[DATA["unit"].duplicated(keep=False)]
    options = {"weights": "w", "cov": "HC1" if cluster and cov == "model" else cov, "cluster": cluster}
    ours = gd.lm("y ~ x + u | unit + year", data, ssc="sandwich", **options)
    assert_allclose(ours.pvalues, gd.lm("y ~ x + u + C(unit) + C(year)", data, **options).pvalues[1:3])


@pytest.mark.parametrize("name", ["two factors", "two stages", "poisson"])
def test_the_jackknife_is_made_of_fresh_fits(name):
    fit = fit_of(name, DATA, cluster="region", cov="jackknife")
    changes = np.array([fit_of(name, DATA[DATA["region"] != g]).params - fit.params for g in range(7)])
    assert_allclose(fit.cov_params(), 6 / 7 * changes.T @ changes, rtol=1e-6)


@pytest.mark.parametrize("name", ["two factors", "two stages, absorbed", "poisson"])
def test_findings_hold_with_new_singletons(name):
    data = panel(50, 8).eval("y = y - 0.8 * x")
    fit = fit_of(name, data, cluster="unit")
    for by, keys in ((None, data.index), ("unit", data["unit"])):
        found = fit.robustness("x", by=by, changes="significance", max_fraction=0.5)
        fresh = fit_of(name, data[~keys.isin(found.cases["significance"])], cluster="unit")
        assert (fresh.pvalues["x"] < 0.05) != (fit.pvalues["x"] < 0.05)
        assert_allclose(found.table.loc["significance", "pvalue"], fresh.pvalues["x"])
    best = fit.most_influential_subset(h="x", size=2, by="region", method="exhaustive")
    pairs = [fit_of(name, data[~data["region"].isin(pair)]).params["x"] for pair in combinations(range(7), 2)]
    assert best.optimal and best.after == pytest.approx(
        max(*pairs, *fit.leave_out("x", "region").table["estimate"])
    )


def test_the_first_stage_is_the_regression_on_the_instruments():
    fit = gd.lm("y ~ u | unit | x ~ z1 + z2", DATA, weights="w")
    first, small = (gd.lm(f"x ~ u {more} | unit", DATA, weights="w") for more in ("+ z1 + z2", ""))
    table, f = fit.first_stage().table, (small.deviance - first.deviance) / 2 / first.scale
    assert_allclose(table.loc["x", ["statistic", "classical", "df", "df_resid"]], [f, f, 2, first.df_resid])
    assert_allclose(
        fit.first_stage().coefficients.loc["x"], np.c_[first.params, first.bse, first.pvalues][1:]
    )
    assert "First-stage F, x" in fit.summary().as_text()
    assert repr(pickle.loads(pickle.dumps(fit.first_stage()))) == repr(fit.first_stage())


def test_the_summary_says_when_few_cases_carry_the_first_stage():
    data = DATA.assign(z=DATA["z3"].where(DATA.index != 9, 12), x=DATA["x"].where(DATA.index != 9, 14))
    text = " ".join(gd.lm("y ~ 1 | x ~ z", data).summary().as_text().split())
    after = gd.lm("y ~ 1 | x ~ z", data.drop(9))
    assert "rests on little: without case 9, F falls from" in text
    assert f"to {after.first_stage().table['statistic'].item():.3g}" in text
    assert "are weak" in after.summary().as_text()


def test_a_perfect_fit_has_no_tests():
    fit = gd.lm("I(2 * x + fixed + year) ~ x | unit + year", DATA, cov="HC1")
    assert fit.params["x"] == pytest.approx(2) and fit.pvalues.isna().all() and fit.summary().as_text()


def test_levels_of_any_type_are_stored():
    data = DATA.assign(day=pd.to_datetime("2020-01-01") + pd.to_timedelta(DATA["year"], "D"))
    data["unit"] = data["unit"].map("u{}".format).astype("category")
    fit = gd.lm("y ~ scale(u) | unit + day | x ~ z1", data, cluster=["unit", "day"])
    loaded = pickle.loads(pickle.dumps(fit))
    assert_allclose(loaded.predict(data[:5]), fit.fittedvalues[:5])
    pd.testing.assert_series_equal(loaded.fixef()["day"], fit.fixef()["day"])
    assert_allclose(loaded.refit(drop=[1, 2], relearn=True).bse, fit.refit(drop=[1, 2], relearn=True).bse)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(4))
def test_proofs_are_those_of_enumeration_with_singletons_and_a_null(seed):
    data, null = panel(24, seed).assign(year=lambda d: d["year"] % 3), [0.0, 1.0][seed % 2]
    fit = gd.lm("y ~ x | unit + year", data, weights="w")
    table = fit.robustness("x", null=null, max_fraction=2.5 / fit.nobs).table
    side, was = np.sign(fit.params["x"] - null), fit.contrast("x", null=null).table["pvalue"].item() < 0.05
    model, fewest = record_of(fit).model, dict.fromkeys(table.index, 3)
    for rows in [*combinations(range(24), 2), *combinations(range(24), 1)]:
        estimate, _, p, _ = WaldTest.of_target(
            model.refit(list(rows), 0.0), Linear("", np.ones(1)), 0.95, null
        )
        flipped = side * (estimate - null) < 0
        made = {
            "sign": flipped,
            "both": flipped and p < 0.05,
            "significance": p >= 0.05 if was else p < 0.05 and not flipped,
        }
        fewest |= {change: len(rows) for change in made if made[change]}
    assert table["lower_bound"].tolist() == table["n_dropped"].fillna(3).tolist() == list(fewest.values())


def test_one_treated_cluster_is_named_first():
    data = DATA.assign(post=1.0 * ((DATA["region"] == 3) & (DATA["year"] > 1)))
    fit = gd.lm("y ~ post + x | unit + year", data, cluster="region")
    assert "Without cluster 3 there is no estimate for 'post'" in " ".join(fit.summary().as_text().split())
    found = fit.robustness("post", by="region", changes="sign", max_fraction=0.2)
    assert "without group 3 there is none" in " ".join(repr(found).split())


@pytest.mark.parametrize("options", [{"formula": "y ~ x | name"}, {"formula": "y ~ x", "cluster": "name"}])
def test_a_stray_space_in_an_identifier_is_noticed(options):
    data = DATA.assign(name=DATA["region"].map("r{}".format) + np.where(DATA.index == 5, " ", ""))
    with pytest.warns(gd.GlmdiagWarning, match="differ only in case, spaces"):
        gd.lm(data=data, **options)


def test_a_saved_fit_with_two_effects_has_its_diagnostics():
    """Under protocol 4, an array of more than 1,000 bytes comes back on memory that it does not own."""
    fit = gd.lm("y ~ x | unit + year", panel(200))
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(fit, 4)).cooks_distance(), fit.cooks_distance())
