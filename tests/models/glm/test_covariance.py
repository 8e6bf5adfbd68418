"""Two-way clusters, conventions, leverage 1 and the jackknife, against refits and differences."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from glmdiag.diagnostics.wald import guiding_derivatives
from glmdiag.numerics.sandwich import is_indefinite, positive_part
from glmdiag.report.numbers import format_pvalue, stars
from glmdiag.results.estimates import record_of
from tests.samples import sample

DATA = sample(n=45).assign(t=np.arange(45) // 2 % 5, count=sample("poisson", 45)["y"])
TWO_WAY = ["k", "t"]
REPAIR = "The two-way covariance has negative eigenvalues"
pytestmark = pytest.mark.filterwarnings(f"ignore:{REPAIR}")


def said(result):
    return " ".join(result.summary().as_text().split())


def changes(fit_to, data, by):
    keys = data.index if by is None else data[by]
    return pd.DataFrame([fit_to(data[keys != key]).params - fit_to(data).params for key in keys.unique()])


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ a", "gaussian", {"cluster": TWO_WAY, "cov": "HC1", "weights": "w"}),
        ("count ~ a", "gamma", {"cluster": TWO_WAY, "link": "log"}),
        ("count ~ a", "poisson", {"cluster": TWO_WAY, "ssc": "fixest", "lam": 3.0}),
        ("y ~ a + b + C(t)", "gaussian", {"cluster": TWO_WAY, "ssc": "fixest"}),
        ("count ~ a + C(t)", "poisson", {"cluster": TWO_WAY, "ssc": "fixest", "sparse": True}),
        ("count ~ a", "poisson", {"ssc": "fixest"}),
        ("count ~ a", "quasipoisson", {"ssc": "fixest", "lam": 3.0}),
        ("count ~ a + I(b == max(b))", "poisson", {"cov": "HC3"}),
    ],
)
@pytest.mark.filterwarnings("ignore:cov='HC3' does not exist")
def test_a_t_statistics_derivative_is_its_difference(formula, family, options):
    fit = gd.glm(formula, DATA, family, **options)
    assert record_of(fit).model.is_repaired or "C(t)" not in formula
    nudged = [fit.refit(case_weights=1 - 1e-7 * row).tvalues["a"] for row in np.eye(45)[:15]]
    ours = fit.influence().on(gd.targets.t_statistic("a"))[:15] / 45
    assert_allclose(ours, (fit.tvalues["a"] - np.array(nudged)) / 1e-7, atol=2e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": TWO_WAY},
        {"cluster": TWO_WAY, "ssc": "fixest"},
        {"ssc": "fixest"},
        {"cluster": "k", "cov": "HC2"},
        {"cluster": TWO_WAY, "cov": "HC3"},
        {"cov": "jackknife"},
        {"cluster": TWO_WAY, "cov": "jackknife"},
    ],
)
@pytest.mark.filterwarnings("ignore:The estimated variance is negative")
def test_case_weights_are_frequencies_and_can_empty_a_cluster(options):
    counts = np.resize([1, 2, 0, 1, 3, 1, 1], 45) * (DATA["t"] != 2)
    fit_to = partial(gd.glm, "count ~ a + b", family="gamma", link="log", weights="w", **options)
    ours, theirs = fit_to(DATA).refit(case_weights=counts), fit_to(DATA.iloc[np.repeat(range(45), counts)])
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-6)
    assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-5)


def test_nested_clusters_are_the_coarser_ones():
    data = DATA.assign(coarse=DATA["k"] // 2)
    two, one = (gd.lm("y ~ a + b", data, cluster=each) for each in (["k", "coarse"], "coarse"))
    assert_allclose(two.cov_params(), one.cov_params())
    assert_allclose(*(each.influence().at(data[:2], se=True)[1] for each in (two, one)))


class TestNegativeVariance:
    # A chequerboard: the residuals cancel in each row and in each column, but not in the cells.
    BOARD = pd.DataFrame({"k": np.arange(16) // 4, "t": np.arange(16) % 4}).eval("y = (k + t) % 2")

    @pytest.mark.parametrize("cov", ["HC1", "HC3", "jackknife"])
    def test_is_missing_and_said(self, cov):
        fit = gd.lm("y ~ 1", self.BOARD, cluster=TWO_WAY, cov=cov)
        for ask in (lambda: fit.bse, lambda: fit.pvalues, lambda: fit.standard_error("Intercept")):
            with pytest.warns(gd.GlmdiagWarning, match="negative for 'Intercept'"):
                assert np.isnan(ask()).all()
        with pytest.warns(gd.GlmdiagWarning, match="negative for 'Intercept'"):
            assert fit.cov_params().iloc[0, 0] < 0 and "variance is negative for 'Intercept'" in said(fit)
        with pytest.raises(gd.FitError, match="standard error"):
            fit.robustness("Intercept", changes=["significance"])

    def test_fixests_repair_is_said_at_once(self):
        with pytest.warns(gd.GlmdiagWarning, match=REPAIR):
            fit = gd.lm("y ~ 1", self.BOARD, cluster=TWO_WAY, ssc="fixest")
        assert REPAIR in said(fit) and fit.pvalues.isna().all()
        with pytest.warns(gd.GlmdiagWarning, match=REPAIR):
            fit.refit(drop=[0])

    def test_is_found_in_any_units(self):
        sizes = np.array([1e6, 1e-6, 1.0])
        singular = np.outer([1.0, 2.0, -0.3], [1.0, 2.0, -0.3]) * np.outer(sizes, sizes)
        assert positive_part(singular) is singular
        assert is_indefinite(singular - np.diag([0, 1e-13, 0]))


class TestSummary:
    def test_names_the_convention(self):
        text = said(gd.lm("y ~ a", DATA, cluster=TWO_WAY, ssc="fixest"))
        assert "HC1, clustered by k and t (9 and 5 clusters)" in text
        assert "Tests use t on 4 degrees of freedom, with fixest's small-sample corrections." in text
        assert "Tests use z, with sandwich's" in said(gd.glm("count ~ a", DATA, "poisson", cluster="k"))
        assert "Tests use t on 8 degrees of freedom." in said(
            gd.lm("y ~ a", DATA, cluster="k", cov="jackknife")
        )
        assert "Tests use" not in said(gd.glm("count ~ a", DATA, "poisson"))

    @pytest.mark.parametrize("pair", [("sandwich", "fixest"), ("fixest", "sandwich")])
    def test_gives_the_other_calls_p_value_where_a_star_changes(self, pair):
        ours, theirs = (gd.glm("count ~ a + b", DATA, "quasipoisson", cluster="t", ssc=each) for each in pair)
        differ = ours.pvalues.map(stars) != theirs.pvalues.map(stars)
        assert 0 < differ.sum() < 3 and f"With ssc={pair[1]!r} ({theirs.cov_type} and t on" in said(ours)
        for term, p in theirs.pvalues.items():
            assert (f"{term} (p-value {format_pvalue(p)})" in said(ours)) == differ[term]

    def test_says_no_more_where_none_does(self):
        assert "With ssc" not in said(gd.lm("y ~ 1", DATA, cluster="k"))


class TestLeverageOne:
    @pytest.mark.parametrize("cov", ["HC2", "HC3"])
    @pytest.mark.parametrize("sparse", [False, True])
    def test_a_case_with_its_own_dummy_leaves_the_others_errors(self, cov, sparse):
        fit = gd.lm("y ~ a + own", DATA.assign(own=np.eye(45)[0]), cov=cov, weights="w", sparse=sparse)
        theirs = gd.lm("y ~ a", DATA[1:], cov=cov, weights="w").bse
        with pytest.warns(gd.GlmdiagWarning, match="does not exist for 1 of the coefficients"):
            assert_allclose(fit.bse, [*theirs, np.nan])
        assert_allclose([fit.standard_error(term) for term in fit.params.index], [*theirs, np.nan])
        assert "no standard error for 'own'" in said(fit)

    @pytest.mark.parametrize(("cov", "power"), [("HC2", 0.5), ("HC3", 1.0)])
    @pytest.mark.parametrize("sparse", [False, True])
    def test_a_dummy_for_each_cluster(self, cov, power, sparse):
        fit = gd.lm("y ~ a + C(k)", DATA, cluster="k", cov=cov, weights="w", sparse=sparse)
        root = np.sqrt(DATA["w"].to_numpy())
        X, residuals = (
            root[:, None] * np.asarray(fit.model_matrix),
            root * fit.residuals("response").to_numpy(),
        )
        inverse, variance = np.linalg.pinv(X), 0.0
        for rows in (DATA["k"].to_numpy() == k for k in range(9)):
            values, vectors = np.linalg.eigh(np.eye(5) - X[rows] @ inverse[:, rows])
            values, vectors = values[values > 1e-9], vectors[:, values > 1e-9]
            variance += (inverse[1, rows] @ vectors / values**power @ vectors.T @ residuals[rows]) ** 2
        with pytest.warns(gd.GlmdiagWarning, match="does not exist for 9 of the coefficients"):
            assert fit.bse.dropna().to_dict() == pytest.approx({"a": np.sqrt(variance)})
        assert fit.standard_error("a") == pytest.approx(np.sqrt(variance))

    def test_penalised_hc3_sums_the_squared_deletions(self):
        fit_to = partial(gd.lm, "y ~ a + b", weights="w", lam=7.0)
        d = changes(fit_to, DATA, "k")
        assert_allclose(fit_to(DATA, cluster="k", cov="HC3").cov_params(), d.T @ d)


class TestJackknife:
    def test_a_coefficient_that_a_deletion_loses_has_no_error(self):
        fit_to = partial(gd.glm, "count ~ a + C(k)", family="poisson")
        fit = fit_to(DATA, cluster="k", cov="jackknife")
        error = np.sqrt(8 / 9 * np.square(changes(fit_to, DATA, "k")["a"]).sum())
        with pytest.warns(gd.GlmdiagWarning, match="does not exist for 9 of the coefficients"):
            assert fit.bse.dropna().to_dict() == pytest.approx({"a": error})

    @pytest.mark.filterwarnings("ignore::glmdiag.SeparationWarning")
    @pytest.mark.parametrize("by", [None, "k"])
    def test_separated_cases_count_and_change_nothing(self, by):
        data = DATA.assign(count=DATA["count"] * (DATA["k"] != 0), empty=1.0 * (DATA["k"] == 0))
        fit_to = partial(gd.glm, "count ~ a + empty", family="poisson")
        d = changes(fit_to, data, by)["a"]
        fit = fit_to(data, cluster=by, cov="jackknife")
        assert fit.status == "separated" and fit.bse["a"] ** 2 == pytest.approx((1 - 1 / len(d)) * d @ d)

    def test_fractional_weights_scale_it_as_they_scale_hc0(self):
        fits = [gd.lm("y ~ a", sample(n=400), cov=cov) for cov in ("jackknife", "HC0")]
        assert_allclose(*(fit.refit(case_weights=np.full(400, 0.5)).bse for fit in fits), rtol=0.03)

    def test_rounding_is_no_variance(self):
        data = DATA.assign(y=DATA["y"].mask(DATA["g"] == "u", 0.1))
        fit = gd.lm("y ~ 0 + g", data, cov="jackknife")
        assert fit.pvalues.isna().tolist() == [True, False, False] and np.isnan(fit.standard_error("g[u]"))

    @pytest.mark.parametrize(("cluster", "by"), [(None, None), ("k", None), ("k", "k")])
    def test_robustness_holds_for_the_same_call(self, cluster, by):
        fit_to = partial(gd.glm, "count ~ a + b", family="quasipoisson", cluster=cluster, cov="jackknife")
        fit = fit_to(DATA)
        dropped = fit.robustness("a", by=by, changes=["significance"], max_fraction=0.7).cases["significance"]
        keys = DATA.index if by is None else DATA[by]
        assert fit.pvalues["a"] > 0.05 > fit_to(DATA[~keys.isin(dropped)]).pvalues["a"]

    @pytest.mark.parametrize("cov", ["jackknife", "HC2"])
    def test_hc1_guides_a_search_but_is_never_reported(self, cov):
        data = sample(n=300).assign(k=np.arange(300) % 60)
        fit = gd.lm("y ~ a", data, cluster="k", cov=cov)
        model, contrast = record_of(fit).model, np.array([0.0, 1.0])
        by_coef, by_weight = guiding_derivatives(model.wald, contrast)
        nudged = np.array([fit.refit(case_weights=1 - 1e-5 * row).bse["a"] for row in np.eye(300)[:30]])
        truth = (fit.bse["a"] ** 2 - nudged**2) / 1e-5
        guide = (model.case_derivatives(by_coef) + by_weight)[:30]
        assert np.linalg.norm(guide - truth) < 0.2 * np.linalg.norm(truth)
        with pytest.raises(gd.UnsupportedError, match="no derivative"):
            fit.influence().on(gd.targets.t_statistic("a"))


def test_a_convention_leaves_profile_intervals_alone():
    fits = (gd.glm("count ~ a", DATA, "quasipoisson", ssc=each) for each in (None, "fixest"))
    assert_allclose(*(fit.conf_int(method="profile") for fit in fits))


def test_a_matrix_takes_two_ways_and_a_convention():
    ours = gd.from_matrix(DATA[["a"]], DATA["count"], "poisson", cluster=DATA[TWO_WAY], ssc="fixest")
    assert_allclose(ours.bse, gd.glm("count ~ a", DATA, "poisson", cluster=TWO_WAY, ssc="fixest").bse)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ssc": "stata"}, "ssc='stata' is not known"),
        ({"cluster": ["k", "one"]}, "second column of cluster="),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.lm("y ~ a", DATA.assign(one=1), **options)
