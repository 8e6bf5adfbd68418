"""`robustness` of joint tests, marginal effects, functions and other null values, against fresh fits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd

MEN = gd.datasets.load("nsw").iloc[::4].assign(works=lambda d: 1 * (d["re78"] > 0))


def logit(rows, **options):
    return gd.glm("works ~ treat + scale(age) + educ", rows, "binomial", **options)


def odds_ratio(params):
    return np.exp(params["treat"])


def of_effect(fit, null):
    effect = fit.marginal_effects().set_index("term").loc["treat"]
    return effect["estimate"], abs(effect["estimate"] - null) > 1.959964 * effect["std_error"]


def of_contrast(h):
    def read(fit, null):
        row = fit.contrast(h, null=null).table.iloc[0]
        return row["estimate"], row["pvalue"] < 0.05

    return read


@pytest.mark.parametrize(
    ("h", "null", "read"),
    [
        ("treat", np.log(2), of_contrast("treat")),
        (odds_ratio, 2.0, of_contrast(odds_ratio)),
        (gd.targets.marginal_effect("treat"), 0.0, of_effect),
    ],
)
def test_each_change_is_made_in_a_fresh_fit(h, null, read):
    fit = logit(MEN, cov="HC1")
    # A ratio's delta-method limit hardly rises with it, so "both" is out of its reach.
    changes, (estimate, significant) = ["sign", "significance"] if callable(h) else None, read(fit, null)
    found = fit.robustness(h, null=null, changes=changes, max_fraction=0.3)
    for change, cases in found.cases.items():
        after, still = read(logit(MEN.drop(cases), cov="HC1"), null)
        assert_allclose(found.table.loc[change, "estimate"], after)
        crossed = (after - null) * (estimate - null) < 0
        assert {"sign": crossed, "significance": still != significant, "both": crossed and still}[change]
    loaded = pickle.loads(pickle.dumps(found))
    ours, theirs = (np.ravel(each.plot())[0].lines[0].get_xydata() for each in (found, loaded))
    assert repr(loaded) == repr(found) and ours.tolist() == theirs.tolist()
    assert f"against {null:.4g}" in " ".join(repr(found).split())


@pytest.mark.parametrize(
    "options", [{}, {"cluster": "age"}, {"cluster": "educ", "cov": "jackknife"}], ids=str
)
def test_a_joint_test_changes_with_the_refits_own_covariance(options):
    rows, terms = MEN.iloc[:: 1 + ("cov" in options)], ["treat", "educ"]
    fit = gd.lm("re78 ~ treat + educ", rows, **options)
    found = fit.robustness(gd.targets.wald(terms), max_fraction=0.2)
    before, after = (
        each.wald_test(terms).table.iloc[0]
        for each in (fit, fit.update(data=rows.drop(found.cases["significance"])))
    )
    assert found.table.index.tolist() == ["significance"] and (before["pvalue"] < 0.05) != (
        after["pvalue"] < 0.05
    )
    assert_allclose(found.table[["estimate", "pvalue"]].iloc[0], after[["statistic", "pvalue"]])
    assert "The Wald F of treat, educ is" in repr(found) and found.plot() is not None


def test_a_null_value_is_a_shift_of_the_response_proofs_included():
    ours = gd.lm("re78 ~ treat + age", MEN).robustness("treat", null=500).table
    theirs = gd.lm("I(re78 - 500 * treat) ~ treat + age", MEN).robustness("treat").table
    assert ours[["n_dropped", "lower_bound"]].equals(theirs[["n_dropped", "lower_bound"]])
    assert_allclose(ours["pvalue"], theirs["pvalue"])


def test_how_few_rows_make_the_instrument_weak():
    men = gd.datasets.load("close_college")
    fit, strength = gd.lm("lwage ~ exper + black + south | educ ~ nearc4", men), gd.targets.first_stage_f()
    found = fit.robustness(strength, null=10)
    assert fit.update(data=men.drop(found.cases["sign"])).first_stage().table["statistic"].item() < 10
    assert "takes it below 10" in " ".join(repr(found).split())
    with pytest.raises(gd.GlmdiagError, match="null=10"):
        fit.robustness(strength)


def test_leave_out_tests_a_ratio_against_its_null():
    table = logit(MEN).leave_out(odds_ratio, by="educ", null=1).table
    fresh = logit(MEN[MEN["educ"] != 10]).contrast(odds_ratio, null=1).table
    assert_allclose(table.loc[10, "pvalue"], fresh["pvalue"].item())


@pytest.mark.parametrize(
    ("h", "options", "message"),
    [
        (gd.targets.wald(["treat", "educ"]), {"changes": "sign"}, "has no meaning for the Wald"),
        (gd.targets.wald(["treat", "educ"]), {"null": 1}, "null= is for one quantity"),
        ("treat", {"null": "two"}, "null="),
    ],
)
def test_bad_questions(h, options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        logit(MEN).robustness(h, **options)
