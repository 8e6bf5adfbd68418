import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import glmdiag as gd


def make_data(n=120, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"u": rng.normal(size=n), "v": rng.normal(1, 2, n), "w": rng.uniform(0.5, 2, n)})
    eta = 0.6 * data.u - 0.2 * data.v
    return data.assign(
        y=eta + 3 * rng.normal(size=n),
        b=(eta + rng.logistic(size=n) > 0).astype(int),
        k=rng.poisson(np.exp(eta)),
        pos=rng.gamma(5, np.exp(eta) / 5),
        f=rng.integers(0, 4, n),
    )


DATA = make_data()
# The first two derivatives of half the unit deviance in the linear predictor.
MODELS = {
    "gaussian": ("y", None, lambda eta, y: (eta - y, np.ones_like(eta))),
    "binomial": (
        "b",
        None,
        lambda eta, y: (special.expit(eta) - y, special.expit(eta) * special.expit(-eta)),
    ),
    "poisson": ("k", None, lambda eta, y: (np.exp(eta) - y, np.exp(eta))),
    "gamma": ("pos", "log", lambda eta, y: (1 - y * np.exp(-eta), y * np.exp(-eta))),
}
SCALARS = [
    "p_star",
    "mu_star",
    "kappa",
    "kappa_case",
    "sgd_noise",
    "influence_error_scale",
    "subset_error_scale",
]


def fit_of(family, data=DATA, **options):
    response, link, _ = MODELS[family]
    return gd.glm(f"{response} ~ u + v", data, family, link=link, **options)


def scalars(guarantees):
    return [getattr(guarantees, name) for name in SCALARS]


@pytest.mark.parametrize("lam", [0.0, 8.0])
@pytest.mark.parametrize("family", MODELS)
def test_constants_against_per_case_matrices(family, lam):
    fit, (response, _, derivatives) = fit_of(family, weights="w", lam=lam), MODELS[family]
    X, n = fit.model_matrix.to_numpy(), len(DATA)
    slope, curvature = DATA.w.to_numpy() * derivatives(X @ fit.params.to_numpy(), DATA[response].to_numpy())
    hessians = np.einsum("i,ia,ib->iab", curvature, X, X) + np.diag([0, lam, lam]) / n
    H, gradients = hessians.mean(axis=0), slope[:, None] * X
    inverse, (mu, _, top) = np.linalg.inv(H), np.linalg.eigvalsh(H)
    p_star = np.trace(inverse @ gradients.T @ gradients) / n
    noise = np.einsum("iab,jb->ija", hessians - H, gradients @ inverse)
    noise = np.einsum("ija,ab,ijb->", noise, inverse, noise) / n**2
    steepest = (np.max(curvature * (X**2).sum(axis=1)) + lam / n) / mu

    assert_allclose(scalars(fit.guarantees())[:5], [p_star, mu, top / mu, steepest, noise], rtol=1e-7)


def test_the_theorems_for_a_problem_that_is_solved_by_hand():
    # H is diag(1, 4) and every residual is 1 in size, so G = H, p_star = 2, mu_star = 1 and kappa = 4. A case's
    # Hessian has the norm 5, and differs from H by 2 off the diagonal, which gives a noise of 2.
    data = pd.DataFrame({"x": np.tile([2.0, 2, -2, -2], 25), "y": np.tile([1.0, -1], 50)})
    result = gd.lm("y ~ x", data).guarantees(delta=2 / np.e**2, alpha=0.5, tol=0.25)  # log(p / delta) = 2
    assert_allclose(scalars(result), [2, 1, 4, 5, 2, 0.32, 0.47296184])
    assert_allclose(result.sample_size_scale, 4.61370564)
    costs = {"cg": [200, 128], "sgd": [13, 13], "svrg": [105, 85], "accelerated_svrg": [122.36068, 100]}
    assert_allclose(result.costs.loc[list(costs)], list(costs.values()))


def test_the_error_scales_fall_as_the_talk_says():
    small, large = (fit_of("binomial", pd.concat([DATA] * copies)).guarantees() for copies in (1, 16))
    assert small.influence_error_scale / large.influence_error_scale == pytest.approx(16)
    assert 8 < small.subset_error_scale / large.subset_error_scale < 16  # 1/n, but for a logarithm
    assert large.costs.loc["cg", "computational"] == pytest.approx(
        16 * small.costs.loc["cg", "computational"]
    )
    assert_allclose(large.costs["total"], small.costs["total"])
    assert_allclose(large.costs.loc["sgd"], small.costs.loc["sgd"])


def test_p_star_is_p_times_the_dispersion_for_a_correct_model():
    data = make_data(20_000)
    assert fit_of("binomial", data).guarantees().p_star == pytest.approx(3, rel=0.03)
    assert fit_of("gaussian", data).guarantees().p_star == pytest.approx(27, rel=0.05)


def test_storage_aliases_and_frequencies_change_nothing():
    repeated = scalars(fit_of("poisson", DATA.loc[DATA.index.repeat(DATA.f)]).guarantees())
    assert_allclose(scalars(fit_of("poisson").refit(case_weights="f").guarantees()), repeated)
    plain = scalars(fit_of("poisson").guarantees())
    assert_allclose(scalars(fit_of("poisson", sparse=True).guarantees()), plain)
    assert_allclose(scalars(gd.glm("k ~ u + I(2 * u) + v", DATA, "poisson").guarantees()), plain)


def test_an_ill_conditioned_design_keeps_its_smallest_eigenvalue():
    data = DATA.assign(year=2000 + 5 * DATA.u)
    fit = gd.lm("y ~ year + I(year^2)", data)
    singular = np.linalg.svd(fit.model_matrix, compute_uv=False)
    result = fit.guarantees()
    assert_allclose(
        [result.mu_star, result.kappa], [singular[-1] ** 2 / 120, (singular[0] / singular[-1]) ** 2], 1e-4
    )
    assert_allclose(result.p_star, gd.lm("y ~ u + I(u^2)", data).guarantees().p_star, rtol=1e-6)


def test_assumptions_and_wording():
    assert all(fit_of(family).guarantees().meets_assumptions for family in MODELS)
    assert gd.glm("k ~ u", DATA, "negative_binomial", theta=2).guarantees().meets_assumptions
    for fit, failing in [
        (gd.glm("b ~ u", DATA, "binomial", link="probit"), "self-concordant loss"),
        (gd.glm("pos ~ v", DATA, "gamma"), "self-concordant loss"),
        (gd.lm("y ~ u", DATA, cluster="f"), "independent cases"),
    ]:
        result = pickle.loads(pickle.dumps(fit.guarantees()))
        assert list(result.assumptions.query("holds == 'no'").index) == [failing]
        assert "do not cover this model" in repr(result)
        assert "Scales, not bounds" in result._repr_html_()


def test_what_is_refused(monkeypatch):
    fit = fit_of("binomial")
    for call, message in [
        (lambda: fit.guarantees(delta=1), "delta"),
        (lambda: fit.guarantees(tol=0), "tol"),
        (lambda: fit.influence_convergence(100), "two or more"),
        (lambda: fit.influence_convergence([100, 100]), "two or more"),
        (lambda: fit.influence_convergence([100, -5]), "each of sizes"),
        (lambda: fit.influence_convergence(repeats=1), "repeats"),
        (lambda: fit.influence_convergence(h="t"), "'t'"),
    ]:
        with pytest.raises(gd.GlmdiagError, match=message):
            call()
    with pytest.warns(gd.SeparationWarning):
        separated = gd.glm("I(u > 0) ~ u", DATA, "binomial")
    X = sparse.random_array((120, 3000), density=0.01, random_state=0)
    wide = gd.from_matrix(X, DATA.b, "binomial", lam=1.0)
    monkeypatch.setenv("GLMDIAG_MEMORY_LIMIT_GB", "0.05")
    for method in ("guarantees", "influence_convergence"):
        with pytest.raises(gd.FitError, match="separated"):
            getattr(separated, method)()
        with pytest.raises(gd.UnsupportedError, match="3,001"):
            getattr(wide, method)()


@pytest.mark.parametrize(("family", "lam"), [("gaussian", 40.0), ("binomial", 0.0)])
def test_the_slope_is_minus_one_even_beyond_the_size_of_the_data(family, lam):
    result = fit_of(family, lam=lam).influence_convergence([200, 800, 3200, 12800], 60, n_jobs=1)
    assert result.slope == pytest.approx(-1, abs=0.15)
    assert result.subset_slope == pytest.approx(-1, abs=0.25)
    assert result.slope == pytest.approx(
        np.polyfit(*np.log([result.table.index, result.table.influence_error]), 1)[0]
    )


def test_the_error_for_a_mean_is_its_sampling_variance():
    """Here I(z) = y - mean, so every point's error is that of the sample mean."""
    table = gd.lm("y ~ 1", DATA).influence_convergence([10, 100], 300, n_jobs=1).table
    assert (np.abs(table.influence_error - DATA.y.var(ddof=0) / table.index) < 3 * table.influence_se).all()


def test_errors_against_fresh_fits_to_the_same_samples():
    fit = fit_of("poisson", weights="w", lam=6.0)
    X, truth = fit.model_matrix.to_numpy(), fit.influence().function
    H = (X.T @ (X * (DATA.w * fit.predict()).to_numpy()[:, None]) + np.diag([0, 6, 6])) / 120
    errors = []
    for repeat in range(3):
        rows = (np.random.default_rng([4, 60, repeat]).random(60) * 120).astype(int)
        influence = fit_of("poisson", DATA.iloc[rows], weights="w", lam=3.0).influence()
        miss = (influence.at(DATA) - truth).to_numpy()
        subset_miss = np.sort(influence.on("u"))[6:].mean() - np.sort(truth["u"])[12:].mean()
        errors.append([np.einsum("ia,ab,ib->", miss, H, miss) / 120, subset_miss**2])
    table = fit.influence_convergence([60, 90], 3, 4, h="u", alpha=0.1).table
    assert_allclose(table.loc[60, ["influence_error", "subset_error"]], np.mean(errors, axis=0), rtol=1e-6)


def test_frequencies_are_repeated_rows_and_threads_change_nothing():
    repeated = fit_of("binomial", DATA.loc[DATA.index.repeat(DATA.f)])
    options = {"sizes": [200, 4e2], "repeats": 4, "h": gd.targets.t_statistic("u")}
    result = fit_of("binomial").refit(case_weights="f").influence_convergence(**options, n_jobs=2)
    assert_allclose(result.table, repeated.influence_convergence(**options, n_jobs=1).table, rtol=1e-6)
    assert repeated.influence_convergence(**options, seed=1).slope != pytest.approx(result.slope)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).table, result.table)


def test_samples_without_a_fit_are_counted():
    fit = gd.glm("b ~ u + rare", DATA.assign(rare=DATA.index < 8), "binomial")
    with pytest.warns(gd.GlmdiagWarning, match="some had no fit"):
        result = fit.influence_convergence([2, 15, 2000], 20)
    table = result.table
    assert (table[["used", "rank_lost", "separated", "not_converged"]].sum(axis=1) == 20).all()
    assert table.loc[15, "rank_lost"] + table.loc[15, "separated"] > 10
    assert table.loc[2000, "used"] == 20
    assert np.isnan(table.loc[2, "influence_error"])
    assert "separated" in repr(result)
    assert "had no fit" in result.plot().get_ylabel().replace("\n", " ")


POINT = pd.DataFrame({"u": [1.2], "v": [-0.5], "w": [1.5], "y": [4.0], "b": [0], "k": [4], "pos": [0.7]})


@pytest.mark.parametrize("family", MODELS)
def test_influence_at_a_new_point_is_the_derivative_of_adding_it(family):
    options, step = {"weights": "w", "lam": 2.0}, 1e-3
    both = fit_of(family, pd.concat([DATA, POINT], ignore_index=True), **options)
    none, one, two = (both.refit(case_weights=np.r_[np.ones(120), k * step]).params for k in range(3))
    value = fit_of(family, **options).influence().at(POINT)
    assert_allclose(value.iloc[0], 120 * (4 * one - 3 * none - two) / (2 * step), rtol=1e-5)


@pytest.mark.parametrize("cluster", [None, "f"])
@pytest.mark.parametrize("family", MODELS)
def test_standard_errors_are_the_infinitesimal_jackknife(family, cluster):
    data, step = DATA.head(30), 1e-5
    fit = fit_of(family, data, weights="w", lam=2.0, cluster=cluster)
    value, error = fit.influence().at(POINT, se=True)
    units = data.f if cluster else data.index
    effects = []
    for unit in np.unique(units):
        weights = 1 + step * np.asarray(units == unit)
        effects.append(
            (fit.refit(case_weights=weights / weights.mean()).influence().at(POINT) - value) / step
        )
    assert_allclose(error, np.sqrt(np.sum(np.square(effects), axis=0)), rtol=1e-3)


def test_intervals_cover_the_population_value():
    rng, coef = np.random.default_rng(0), np.array([-0.3, 0.8])
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    grid, point = np.c_[np.ones(60), nodes], np.array([1, 1.2])
    mean = special.expit(grid @ coef)
    H = grid.T @ (grid * (weights * mean * (1 - mean))[:, None]) / weights.sum()
    truth = -np.linalg.solve(H, point) * special.expit(point @ coef)
    covered = []
    for _ in range(400):
        x = rng.normal(size=(500, 1))
        y = (coef[0] + coef[1] * x[:, 0] + rng.logistic(size=500) > 0).astype(int)
        value, error = gd.from_matrix(x, y, "binomial").influence().at(([[1.2]], [0]), se=True)
        covered.append(np.abs(value.to_numpy()[0] - truth) < 1.96 * error.to_numpy()[0])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)  # about three Monte Carlo standard errors
