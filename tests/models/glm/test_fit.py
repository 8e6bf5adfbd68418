"""The fit: properties, awkward designs, and fits that do not exist."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse

import glmdiag as gd
from tests.samples import PAIRS, fit_to, sample, statsmodels_params, without

every_pair = pytest.mark.parametrize(("family", "link"), PAIRS)
COVARIANCES = [{}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "k", "cov": "HC1"}, {"lam": 2.0}]


def same_fit(one, other):
    for member in (
        "params",
        "bse",
        "pvalues",
        "deviance",
        "null_deviance",
        "df_resid",
        "nobs",
        "aic",
        "scale",
    ):
        assert_allclose(getattr(one, member), getattr(other, member), rtol=1e-7, atol=1e-12, err_msg=member)


@every_pair
def test_weights_and_offset_agree_with_statsmodels(family, link):
    data = sample(family, link=link)
    fit = fit_to(data, family, link, weights="w", offset="o")
    assert_allclose(fit.params, statsmodels_params(fit, data, without(fit), data["w"], data["o"]), rtol=1e-8)


@pytest.mark.parametrize("options", COVARIANCES)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "gamma"])
def test_case_weight_0_is_deletion_and_2_is_duplication(family, options):
    data = sample(family)
    counts = np.resize([1, 2, 0, 1, 3], len(data))
    repeated = data.iloc[np.repeat(range(len(data)), counts)]
    reweighted = fit_to(data, family, weights="w", **options).refit(case_weights=counts)
    same_fit(reweighted, fit_to(repeated, family, weights="w", **options))


@every_pair
def test_row_order_does_not_matter(family, link):
    data = sample(family, link=link)
    fit, shuffled = (fit_to(each, family, link) for each in (data, data.sample(frac=1, random_state=0)))
    same_fit(fit, shuffled)
    assert_allclose(
        fit.cooks_distance(exact=True), shuffled.cooks_distance(exact=True)[data.index], rtol=1e-7
    )


def test_a_row_of_prior_weight_0_stays_with_no_influence():
    data = sample("gamma")
    data.loc["c3", ["w", "a"]] = 0.0, 1e3  # far outside the link's domain
    fit = fit_to(data, "gamma", weights="w")
    same_fit(fit, fit_to(data.drop("c3"), "gamma", weights="w"))
    for influence in (fit.influence(), fit.influence(exact=True)):
        assert influence.cooks_distance["c3"] == 0
        assert (influence.dfbetas.loc["c3"] == 0).all() and (influence.function.loc["c3"] == 0).all()
        assert not influence.flagged["c3"]


def test_ridge_follows_its_definitions():
    data = sample("poisson")
    fit = fit_to(data, "quasipoisson", formula="y ~ a + b + I(a + b)", lam=30.0)
    X, mu, penalty = fit.model_matrix.to_numpy(), fit.fittedvalues.to_numpy(), np.diag([0, 30, 30, 30])
    assert_allclose(X.T @ (data["y"] - mu), penalty @ fit.params, atol=1e-9)
    information = X.T @ (mu[:, None] * X)
    inverse = np.linalg.inv(information + penalty)
    hat = mu * np.einsum("ij,jk,ik->i", X, inverse, X)
    assert_allclose(fit.influence().hat, hat)
    assert fit.df_resid == pytest.approx(len(data) - hat.sum())
    assert_allclose(fit.cov_params(), fit.scale * inverse @ information @ inverse, atol=1e-14)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_cubic_in_calendar_year_is_as_accurate_as_a_centred_one(family):
    data = sample(family, 120).assign(year=np.resize(np.arange(1990, 2020), 120))
    raw = fit_to(data, family, formula="y ~ year + I(year^2) + I(year^3)")
    centred = fit_to(data, family, formula="y ~ poly(year, 3)")
    assert_allclose(raw.influence().hat, centred.influence().hat, rtol=1e-6)
    assert_allclose(raw.cooks_distance(exact=True), centred.cooks_distance(exact=True), rtol=1e-5)
    assert raw.tvalues.iloc[-1] == pytest.approx(centred.tvalues.iloc[-1], rel=1e-6)


@pytest.mark.parametrize("stored_sparsely", [False, True])
@pytest.mark.parametrize("shift", [0.0, 1e5])
def test_the_later_of_dependent_columns_is_aliased(shift, stored_sparsely):
    data = sample().assign(a=lambda d: d["a"] + shift, zero=0.0, one=1.0)
    fit = gd.lm("y ~ a + one + b + I(a - b) + zero + g", data, sparse=stored_sparsely)
    assert fit.params.index[fit.params.isna()].tolist() == ["one", "I(a - b)", "zero"]
    clean = gd.lm("y ~ a + b + g", data)
    assert_allclose(fit.bse.dropna(), clean.bse, rtol=1e-8)
    assert_allclose(fit.influence(exact=True).dfbeta.dropna(axis=1), clean.influence().dfbeta, rtol=1e-6)


def test_a_thinned_start_survives_a_level_that_it_misses():
    data = sample("poisson", 9000)
    data.loc[["c1", "c2"], "g"] = "rare"
    fit = fit_to(data, "poisson", formula="y ~ a + g")
    assert_allclose(fit.params, statsmodels_params(fit, data, without(fit)), atol=1e-10)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_a_level_of_successes_is_named_and_the_rest_is_fitted(link):
    data = sample("binomial", 90)
    data.loc[data["g"] == "w", "y"] = 1.0
    with pytest.warns(gd.SeparationWarning, match=r"for 'g\[T.w\]'\."):
        fit = fit_to(data, "binomial", link, "y ~ a + g")
    rest = fit_to(data[data["g"] != "w"], "binomial", link, "y ~ a + g")
    assert fit.status == "separated"
    assert_allclose(fit.params, [*rest.params, np.nan], rtol=1e-7)
    assert_allclose(fit.bse, [*rest.bse, np.nan], rtol=1e-7)
    assert (fit.deviance, fit.df_resid) == (pytest.approx(rest.deviance), 86)
    assert (fit.fittedvalues[data["g"] == "w"] == 1).all()
    assert_allclose(fit.predict(data), fit.fittedvalues)
    assert "separated" in fit.summary().as_text()
    with pytest.raises(gd.GlmdiagError, match="does not determine"):
        fit.influence().on("g[T.w]")


def test_a_poisson_baseline_of_zeros_is_separation():
    data = sample("poisson")
    data.loc[data["g"] == "u", "y"] = 0.0
    with pytest.warns(gd.SeparationWarning):
        fit = fit_to(data, "poisson", formula="y ~ a + g")
    assert fit.params.notna().tolist() == [False, True, False, False]


def is_separable(X, y):
    signed = X * (2 * y - 1)[:, None]
    return (
        optimize.linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(y)), bounds=(-1, 1)).fun < -1e-7
    )


@pytest.mark.filterwarnings("ignore::glmdiag.SeparationWarning")
def test_separation_agrees_with_a_linear_programme():
    rng, seen = np.random.default_rng(0), set()
    for trial in range(80):
        n, p = rng.integers(8, 30), rng.integers(1, 5)
        X = rng.integers(0, 3, (n, p)) * 1.0 if trial % 2 else rng.standard_normal((n, p))
        y = (X @ rng.normal(0, 2, p) + rng.logistic(size=n) > 0) * 1.0
        fit = gd.from_matrix(
            X * 10.0 ** rng.integers(-3, 4, p), y, "binomial", link=("logit", "probit")[trial % 3 == 0]
        )
        assert fit.status == ("separated" if is_separable(np.c_[np.ones(n), X], y) else "ok"), trial
        seen.add(fit.status)
    assert seen == {"ok", "separated"}


def test_extreme_probabilities_alone_are_not_separation():
    data = sample("binomial")
    data.loc["c0", ["a", "y"]] = 500.0, 1.0
    assert_allclose(fit_to(data, "binomial").params, fit_to(data.drop("c0"), "binomial").params)


def test_a_penalty_cures_separation():
    data = sample().assign(y=lambda d: d["a"] > 0)
    assert fit_to(data, "binomial", lam=0.1).status == "ok"


def test_an_optimum_on_the_boundary_is_not_reported_as_convergence():
    data = pd.DataFrame({"x": range(8), "y": [0, 0, 0, 0, 1, 4, 9, 20]})
    with pytest.warns(gd.ConvergenceWarning, match="did not converge"):
        fit = gd.glm("y ~ x", data, "poisson", link="identity")
    assert fit.status == "not_converged" and fit.bse.isna().all() and fit.cooks_distance().isna().all()


def test_a_start_where_the_observed_curvature_cancels():
    data = pd.DataFrame({"g": list("aaaaabbb"), "y": [0, 0, 0, 0, 0.2, 1, 1, 1]})
    start = fit_to(data, "quasipoisson", "inverse", "y ~ g")._model.inference
    # Where eta is 2 / y, the second level's curvature is zero.
    outcome = start.problem._newton(start.coordinates, np.array([20, -18 - 1e-14]))
    assert outcome.converged
    assert_allclose(outcome.beta, [25, -24])


def test_counts_without_overdispersion_give_the_poisson_limit():
    data = sample().assign(y=np.resize([4, 5, 6], 40))
    with pytest.warns(gd.ConvergenceWarning, match="not overdispersed"):
        fit = gd.glm("y ~ a", data, "negative_binomial")
    assert fit.theta == np.inf
    assert_allclose(fit.params, gd.glm("y ~ a", data, "poisson").params)


def test_a_refit_that_loses_the_baseline_keeps_only_what_is_determined():
    data = sample()
    gone = data.index[data["g"] == "u"]
    with pytest.warns(gd.GlmdiagWarning, match="do not determine"):
        refit = gd.lm("y ~ a + g", data).refit(drop=gone)
    assert refit.status == "rank_lost"
    assert_allclose(refit.params, [np.nan, gd.lm("y ~ a + g", data.drop(gone)).params["a"], np.nan, np.nan])
    assert refit.fittedvalues.isna().equals(data["g"] == "u")


def test_a_perfect_fit_warns_that_its_errors_are_noise():
    fit = gd.lm("I(2 * a - 1) ~ a", sample())
    with pytest.warns(gd.GlmdiagWarning, match="perfectly"):
        fit.cooks_distance()


def test_a_saturated_fit_has_no_errors_or_distances():
    fit = gd.lm("y ~ a + b", sample(n=3))
    with pytest.warns(gd.GlmdiagWarning, match="c0, c1 or c2"):
        assert fit.bse.isna().all() and fit.cooks_distance().isna().all()
    assert "Linear model" in fit.summary().as_text()


@pytest.mark.parametrize("options", COVARIANCES)
def test_sparse_storage_changes_nothing(options):
    data = sample("poisson", 60)
    fits = [
        fit_to(data, "quasipoisson", formula="y ~ a * g", sparse=each, **options) for each in (False, True)
    ]
    same_fit(*fits)
    for ask in (
        lambda fit: fit.influence().dfbetas,
        lambda fit: fit.influence(exact=True, by="k").dfbeta,
        lambda fit: fit.influence().on(gd.targets.t_statistic("a")),
        lambda fit: fit.leave_one_out()["score"],
        lambda fit: fit.case_influence_graph(["c1"], measure="loss").global_influence,
        lambda fit: fit.model_matrix,
    ):
        assert_allclose(*map(ask, fits), rtol=1e-7, atol=1e-12)


class TestWide:
    @pytest.fixture(autouse=True)
    def _every_sparse_design_is_wide(self, monkeypatch):
        monkeypatch.setattr("glmdiag.models.glm.core.wide.WIDE", 10)

    @staticmethod
    def problem(family):
        X = sparse.random_array(
            (1500, 150), density=0.08, format="csr", random_state=np.random.default_rng(0)
        )
        return X, sample(family, 1500)["y"].to_numpy()

    @pytest.mark.parametrize(
        ("family", "options"),
        [("binomial", {"lam": 1}), ("gaussian", {}), ("gamma", {"cov": "HC1", "link": "log"})],
    )
    def test_it_needs_no_hessian(self, family, options, monkeypatch):
        X, y = self.problem(family)

        def ask(fit):
            t = fit.influence().on(gd.targets.t_statistic("x3"))
            return (
                fit.params,
                fit.standard_error("x3"),
                fit.influence().on("x3"),
                t,
                fit.refit(drop=[1, 2]).params,
            )

        expected = ask(gd.from_matrix(X.toarray(), y, family, **options))
        monkeypatch.setenv("GLMDIAG_MEMORY_LIMIT_GB", "0.0005")
        fit = gd.from_matrix(X, y, family, **options)
        for ours, dense in zip(ask(fit), expected, strict=True):
            assert_allclose(ours, dense, rtol=1e-7, atol=1e-9)
        assert "standard_error" in fit.summary().as_text()
        with pytest.raises(gd.UnsupportedError, match="151 by 151"):
            fit.cooks_distance()

    def test_dependent_columns_are_found_or_refused(self, monkeypatch):
        X, y = self.problem("gaussian")
        X = sparse.hstack([X, X[:, [0]] + X[:, [1]]], format="csr")
        monkeypatch.setenv("GLMDIAG_MEMORY_LIMIT_GB", "0.0005")
        assert_allclose(
            gd.from_matrix(X, y).params, [*gd.from_matrix(X[:, :-1], y).params, np.nan], atol=1e-8
        )
        X = sparse.hstack([X, X[:, :25]], format="csr")
        with pytest.raises(gd.FitError, match="depend on others"):
            gd.from_matrix(X, y)

    def test_separation_is_found(self):
        X, y = self.problem("binomial")
        with pytest.warns(gd.SeparationWarning, match="'x0'"):
            gd.from_matrix(X, np.where(X[:, [0]].toarray()[:, 0] > 0, 1, y), "binomial")
