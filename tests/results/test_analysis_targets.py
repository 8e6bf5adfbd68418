"""Joint tests and marginal effects as targets, against differences and the same call on fewer rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.samples import panel, sample

DATA = sample("poisson", 36)
JOINT, SLOPE = gd.targets.wald(["g", "b"]), gd.targets.marginal_effect("a")
LEVEL = gd.targets.marginal_effect("g", level="w", weighted=True)
READERS = {
    JOINT: lambda fit: fit.wald_test(["g", "b"]).table.iloc[0][["statistic", "pvalue"]],
    SLOPE: lambda fit: fit.marginal_effects("a").iloc[0][["estimate", "p_value", "std_error"]],
    LEVEL: lambda fit: fit.marginal_effects("g", weighted=True).iloc[1][["estimate", "p_value", "std_error"]],
}
each_target = pytest.mark.parametrize("h", READERS, ids=["joint", "slope", "level"])


def fitted(data=DATA, right="a + I(a^2) + a:b + b + g", **options):
    return gd.glm(f"y ~ {right}", data, "quasipoisson", weights="w", offset=data["o"].to_numpy(), **options)


@each_target
@pytest.mark.parametrize("options", [{}, {"cluster": "k"}, {"sparse": True}], ids=str)
def test_influence_is_the_derivative_in_the_case_weight(h, options):
    fit, step = fitted(**options), 1e-4 * (np.arange(36) == 7)
    up, down = (READERS[h](fit.refit(case_weights=1 + side * step)).iloc[0] for side in (1, -1))
    assert_allclose(fit.influence().on(h)["c7"], 36 * (up - down) / 2e-4, rtol=1e-5)


@each_target
def test_a_subset_is_confirmed_by_a_new_fit(h):
    subset = fitted(cov="HC1").most_influential_subset(h=h, size=2, direction="decrease", method="greedy")
    assert subset.after < subset.before
    assert_allclose(subset.after, READERS[h](fitted(DATA.drop(subset.cases), cov="HC1")).iloc[0], rtol=1e-7)


@each_target
@pytest.mark.parametrize("right", ["a * b + g", "ns(a, 3) + b + g"])
def test_leaving_out_gives_the_test_of_the_same_call(h, right):
    wanted = READERS[h](fitted(DATA[DATA["k"] != 4], right))
    line = fitted(right=right).leave_out(h, by="k").table.loc[4, ["estimate", "pvalue", "se"]]
    assert_allclose(line[: len(wanted)].astype(float), wanted.astype(float), rtol=1e-6)


@pytest.mark.parametrize("right", ["a + b + g", "scale(a) + b + g"])
def test_only_the_target_must_survive(right):
    fit = fitted(right=right)
    lost = {h: fit.leave_out(h, by="g").table["estimate"].isna().tolist() for h in READERS}
    assert lost == {JOINT: [True] * 3, SLOPE: [False] * 3, LEVEL: [True, False, True]}


def test_a_joint_test_with_absorbed_effects():
    data = panel(90)
    fit = gd.lm("y ~ x * u | unit", data, cluster="firm")
    left = fit.leave_out(gd.targets.wald(["u", "x:u"]), by="year").table
    fresh = fit.update(data=data[data["year"] != 2])
    assert_allclose(left.loc[2, "pvalue"], fresh.wald_test(["u", "u:x"]).table["pvalue"])
    left = fit.leave_out(gd.targets.marginal_effect("x"), by="year").table
    assert_allclose(left.loc[2, "se"], fresh.marginal_effects("x")["std_error"])


def test_slopes_go_through_every_term_and_offset():
    data = DATA.assign(t=np.exp(5 * DATA["b"]))  # over ten orders of magnitude
    fit = gd.glm("y ~ log(t) + a + offset(log(t) / 50)", data, "poisson")
    wanted = (fit.predict() * (fit.params["log(t)"] + 1 / 50) / data["t"]).mean()
    assert_allclose(fit.marginal_effects("t")["estimate"], wanted, rtol=1e-7)
    years = gd.lm("y ~ poly(t, 2)", DATA.assign(t=2000 + DATA["a"])).marginal_effects()
    assert_allclose(
        years.iloc[:, 2:], gd.lm("y ~ a + I(a^2)", DATA).marginal_effects().iloc[:, 2:], rtol=1e-7
    )


@pytest.mark.parametrize(
    "term", ["cut(k, 3)", "I(k > 3)", "floor(k / 2)", "as.numeric(k > 3.5)", "sqrt(k)", "rank(k)"]
)
def test_a_column_without_a_slope_is_not_given_one(term):
    fit = gd.lm(f"y ~ a + {term}", DATA)
    with pytest.raises(gd.UnsupportedError):
        fit.marginal_effects("k")
    with pytest.warns(gd.GlmdiagWarning, match="effect of k is left out"):
        assert fit.marginal_effects()["term"].tolist() == ["a"]


def test_a_bad_column_or_level_is_named():
    fit = fitted()
    for column, level, message in [
        ("g", None, "level="),
        ("g", "u", "'v', 'w'"),
        ("a", 1, "a number"),
        ("k", None, "'k'"),
    ]:
        with pytest.raises(gd.DataError, match=message):
            fit.influence().on(gd.targets.marginal_effect(column, level=level))


@pytest.mark.parametrize("term", ["arm", "factor(arm)", "relevel(factor(arm), 'yes')", "C(arm)"])
def test_a_two_level_factor_is_named_by_its_column(term):
    fit = gd.lm(f"y ~ {term} * a + g", DATA.assign(arm=np.where(DATA["b"] > 0, "yes", "no")))
    name = fit.params.index[1]
    assert fit.influence().on("arm").name == name
    assert name in fit.plot("added_variable", term="arm").get_xlabel()
    assert fit.standard_error("arm - a") == fit.standard_error(f"{name} - a")
    assert fit.contrast("arm").table.loc[name, "estimate"] == fit.params[name]
    with pytest.raises(gd.FormulaError, match="That term has the coefficients"):
        fit.contrast("g")
