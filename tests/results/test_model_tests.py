"""Analyses of deviance, Wald tests and checks: against refits, and wherever a plain answer would be wrong."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.samples import panel, sample, two_classes

DATA, COUNTS, PANEL = sample(n=60), sample("poisson", 60), panel(120)
TEST = ["statistic", "df", "pvalue"]


def same(first, second, columns=TEST):
    assert_allclose(first.table[columns].dropna(), second.table[columns].dropna(), rtol=1e-7)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": COUNTS.assign(b=COUNTS["b"].mask(COUNTS.index == "c3"))}, "different rows.*'c3'"),
        ({"data": COUNTS[::-1]}, "another order"),
        ({"formula": ". ~ b + g"}, "not a special case.*'a'"),
        ({"data": COUNTS.assign(a=COUNTS["a"] ** 2)}, "not a special case.*'a'"),
        ({"offset": "w"}, "the offset"),
        ({"family": "quasipoisson"}, "not nested"),
        ({"link": "sqrt"}, "not nested"),
        ({"lam": 1.0}, "lam=1"),
        ({"weights": "w"}, "different weights"),
        ({"formula": "I(y + 1) ~ ."}, "different responses"),
        ({"cov": "HC1"}, "different kinds of standard error"),
    ],
)
def test_fits_that_cannot_be_compared_are_refused(change, message):
    small = gd.glm("y ~ a", COUNTS, "poisson")
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.anova(small, small.update(". ~ . + b").update(**change))


@pytest.mark.parametrize("test", ["deviance", "wald"])
def test_nesting_goes_by_the_columns_and_not_by_their_names(test):
    large = gd.lm("y ~ a + I(a^2) + b", DATA)
    same(
        gd.anova(gd.lm("y ~ poly(a, 1) + offset(2 * b)", DATA), large, test=test),
        large.wald_test(["I(a^2)", "b = 2"]),
    )
    same(gd.anova(gd.lm("y ~ poly(a, 2)", DATA), large, test=test), large.drop1("b"))
    equal = gd.anova(gd.lm("y ~ poly(a, 2) + b", DATA), large, test=test).table
    assert equal["df"].iloc[1] == 0
    assert equal["pvalue"].isna().all()


def test_deleted_rows_and_frequencies_count_as_they_would_in_the_data():
    fit, weights = gd.glm("y ~ a + g", COUNTS, "quasipoisson"), np.arange(60) % 3
    refit, copies = fit.refit(case_weights=weights), fit.update(data=COUNTS.loc[COUNTS.index.repeat(weights)])
    for name in ("anova", "drop1", "dispersion_test"):
        same(getattr(refit, name)(), getattr(copies, name)())
    same(gd.anova(refit.update(". ~ . - g"), refit), copies.drop1("g"), ["df", "deviance_change"])
    assert_allclose(refit.vif(), copies.vif())
    assert_allclose(refit.marginal_effects().iloc[:, 2:], copies.marginal_effects().iloc[:, 2:], rtol=1e-6)
    with pytest.raises(gd.UnsupportedError, match="case weights"):
        refit.outlier_test()


def test_theta_is_estimated_again_for_a_refit():
    data = COUNTS.assign(y=COUNTS["y"] * COUNTS["w"])
    fits = [gd.glm(f"y ~ {right}", data, "negative_binomial") for right in ("a", "a + b")]
    frozen, fresh = (
        gd.anova([fit.refit(drop=["c1", "c2"], relearn=way) for fit in fits]) for way in (False, True)
    )
    same(frozen, fresh)
    assert "theta is held" in str(fits[1].drop1())


def test_robust_errors_and_penalties_are_not_ignored():
    fit = gd.lm("y ~ a + g", DATA, cluster="k")
    same(fit.drop1("g"), fit.wald_test("g"))
    assert_allclose(fit.anova().table.loc["a", "pvalue"], fit.update(". ~ a").pvalues["a"])
    with pytest.warns(gd.GlmdiagWarning, match="ignore the fit's standard errors"):
        same(fit.drop1(test="deviance"), fit.update(cluster=None).drop1())
    ridge = gd.lm("y ~ a + g", DATA, lam=3)
    assert "penalty shrinks" in str(ridge.drop1())
    with pytest.raises(gd.UnsupportedError, match="penalty"):
        ridge.anova(test="deviance")
    with pytest.warns(gd.GlmdiagWarning, match="singular"):
        assert fit.update(cluster=np.arange(60) % 2).wald_test("g").table["pvalue"].isna().all()


def test_marginality():
    fit = gd.lm("y ~ a * g + b", DATA)
    assert fit.drop1().table.index.tolist() == ["b", "a:g"]
    assert "part of an interaction" in str(fit.drop1("g"))
    assert "g is also in a:g" in str(fit.wald_test("g"))


@pytest.mark.parametrize("cell", [("u", 1), ("w", 3)])
def test_an_empty_cell_costs_a_degree_of_freedom(cell):
    fit = gd.lm("y ~ g * factor(w)", DATA[(DATA["g"] != cell[0]) | (DATA["w"] != cell[1])])
    assert fit.drop1().table["df"].tolist() == [3]
    same(fit.drop1(), fit.drop1(test="wald"))
    same(fit.drop1(), fit.wald_test("factor(w):g"))
    with pytest.warns(gd.GlmdiagWarning, match="not identified"):
        assert fit.marginal_effects("g")["estimate"].isna().any()


def test_aliased_columns():
    fit = gd.lm("y ~ a + b + I(2 * a)", DATA)
    assert fit.drop1().table["df"].tolist() == [0, 1, 0]
    assert fit.anova().table["df"].tolist() == [1, 1, 0]
    with pytest.warns(gd.GlmdiagWarning, match="no test for 'a'"):
        assert fit.drop1(test="wald").table["pvalue"].isna().tolist() == [True, False, True]
    for call in (lambda: fit.wald_test("a"), lambda: fit.contrast("a"), fit.vif):
        with pytest.raises(gd.FitError):
            call()
    assert_allclose(fit.marginal_effects("a")["estimate"], gd.lm("y ~ a + b", DATA).params["a"])


def test_a_separated_level_has_a_likelihood_ratio_but_no_wald_test():
    data = sample("binomial", 60)
    with pytest.warns(gd.SeparationWarning):
        fit = gd.glm("y ~ a + g", data.assign(y=data["y"].mask(data["g"] == "w", 1)), "binomial")
    assert_allclose(
        fit.drop1().table.loc["g", ["statistic", "df"]], [fit.update(". ~ a").deviance - fit.deviance, 2]
    )
    assert_allclose(fit.wald_test("a").table["pvalue"], fit.pvalues["a"])
    for call in (lambda: fit.wald_test("g"), fit.marginal_effects):
        with pytest.raises(gd.FitError):
            call()
    assert fit.predict(data, interval="confidence")["se"].isna().tolist() == (data["g"] == "w").tolist()


@pytest.mark.parametrize(("left", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_absorbed_effects_give_the_tests_of_dummies(left, family):
    absorbed = gd.glm(f"{left} ~ x + u + z1 | year", PANEL, family, ssc="sandwich")
    dummies, terms = gd.glm(f"{left} ~ factor(year) + x + u + z1", PANEL, family), ["x", "u", "z1"]
    assert_allclose(absorbed.anova().table[TEST], dummies.anova().table.loc[terms, TEST], rtol=1e-6)
    same(absorbed.drop1(), dummies.drop1(terms))
    same(absorbed.wald_test(terms), dummies.wald_test(terms))
    same(*(gd.anova(fit.update(". ~ . - u - x"), fit) for fit in (absorbed, dummies)))
    with pytest.raises(gd.GlmdiagError, match="different effects"):
        gd.anova(absorbed, absorbed.update(". ~ . | . + firm"))
    with pytest.raises(gd.MissingCapabilityError, match="factor"):
        absorbed.predict(PANEL, interval="confidence")
    if family == "gaussian":
        same(absorbed.outlier_test(), dummies.outlier_test())
        assert_allclose(absorbed.marginal_effects().iloc[:, 2:], dummies.marginal_effects(terms).iloc[:, 2:])


def test_instruments_get_wald_tests():
    fit = gd.lm("y ~ u | year | x ~ z1 + z2", PANEL, cluster="firm")
    assert_allclose(fit.drop1().table["pvalue"], fit.pvalues)
    with pytest.raises(gd.UnsupportedError, match="instruments"):
        fit.anova()


def test_a_function_has_the_tests_that_need_only_a_covariance():
    def estimator(rows):
        fit = gd.lm("y ~ a + b", rows)
        return SimpleNamespace(
            params=fit.params, cov_params=fit.cov_params, df_resid=fit.df_resid, use_t=True
        )

    wrapped, fit = gd.from_function(estimator, DATA), gd.lm("y ~ a + b", DATA)
    same(wrapped.wald_test(["a", "b"]), fit.wald_test(["a", "b"]))
    same(wrapped.contrast("a - b"), fit.contrast("a - b"))
    svm = gd.svm("y ~ a + b", two_classes())
    for name in ("anova", "drop1", "vif", "outlier_test", "dispersion_test", "marginal_effects"):
        for other in (wrapped, svm):
            with pytest.raises(gd.MissingCapabilityError):
                getattr(other, name)()


def test_a_wrapped_fit_keeps_a_factors_columns_together():
    import statsmodels.formula.api as smf

    wrapped, fit = (
        gd.from_statsmodels(smf.ols("y ~ a + C(g) + b", DATA).fit()),
        gd.lm("y ~ a + C(g) + b", DATA),
    )
    same(wrapped.anova(), fit.anova())
    assert_allclose(wrapped.vif(), fit.vif())
    assert_allclose(wrapped.marginal_effects().iloc[:, 2:], fit.marginal_effects().iloc[:, 2:])
    same(gd.from_matrix(DATA[["a", "b"]], DATA["y"]).drop1(), gd.lm("y ~ a + b", DATA).drop1())


def test_a_dask_frame_has_what_needs_only_totals():
    dd = pytest.importorskip("dask.dataframe")
    frames = dd.from_pandas(COUNTS, npartitions=2, sort=False), COUNTS
    lazy, fit = (gd.glm("y ~ a + b", data, "poisson", cov="HC1") for data in frames)
    same(lazy.anova(), fit.anova())
    with pytest.warns(gd.GlmdiagWarning, match="ignore"):
        same(lazy.drop1("a", test="deviance"), fit.drop1("a", test="deviance"))
    same(lazy.dispersion_test(), fit.dispersion_test())
    assert_allclose(lazy.vif(), fit.vif())
    assert_allclose(*(each.predict(COUNTS[:2], interval="confidence") for each in (lazy, fit)))
    joint = gd.targets.wald(["a", "b"])
    assert_allclose(lazy.influence().on(joint).compute(), fit.influence().on(joint), rtol=1e-6)
    for call in (lazy.marginal_effects, lazy.outlier_test, lazy.update, lambda: gd.anova(lazy, lazy)):
        with pytest.raises(gd.MissingCapabilityError, match="memory"):
            call()


def test_ways_to_write_a_hypothesis():
    fit = gd.lm("y ~ a + b + I(g == 'u')", DATA)
    wanted = fit.wald_test(["a = 1", "b == a"])
    same(fit.wald_test([[0, 1, 0, 0], [0, -1, 1, 0]], null=[1, 0]), wanted)
    same(fit.wald_test([{"a": 1}, "b"], null=1), wanted)
    same(fit.wald_test("I(g == 'u') = 2"), fit.wald_test([0, 0, 0, 1], null=2))
    assert_allclose(fit.contrast("a", null=1).table["pvalue"], fit.wald_test("a = 1").table["pvalue"])
    for terms, message in [([], "empty"), (["a", "b", "a + b"], "follow from"), ("c", "no coefficient 'c'")]:
        with pytest.raises(gd.GlmdiagError, match=message):
            fit.wald_test(terms)


def test_ratios_and_their_intervals():
    fit = gd.glm("y ~ a + b", COUNTS, "poisson")
    plain, ratios = fit.tidy(), fit.tidy(level=0.9, exponentiate=True, method="profile")
    assert_allclose(ratios[["conf_low", "conf_high"]], np.exp(fit.conf_int(0.1, method="profile")))
    assert_allclose(ratios["estimate"], np.exp(fit.params))
    pd.testing.assert_frame_equal(ratios[["std_error", "p_value"]], plain[["std_error", "p_value"]])
    limits = fit.contrast(["a", "b"], exponentiate=True).table[["lower", "upper"]]
    assert_allclose(limits, np.exp(fit.conf_int()[1:]))
    with pytest.warns(gd.GlmdiagWarning, match="not odds or rate ratios"):
        fit.update(link="sqrt").tidy(exponentiate=True)


def test_tests_print_and_pickle():
    fit = gd.glm("y ~ a + g", COUNTS, "poisson")
    for tests in (
        gd.anova(fit.update(". ~ a"), fit),
        fit.contrast("a"),
        fit.outlier_test(),
        fit.dispersion_test(),
    ):
        assert str(pickle.loads(pickle.dumps(tests))) == str(tests)
        assert "pvalue" in tests.as_latex()
