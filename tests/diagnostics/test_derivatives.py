"""Influence functions and targets, against finite differences of refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.samples import PAIRS, fit_to, sample, statsmodels_params, two_classes

STEP = 1e-4


def nudged(fit, case, by, weights=1.0):
    return weights + by * (fit.model_matrix.index == case)


def differences(fit, value, cases, weights=1.0):
    def at(case, by):
        return value(fit.refit(case_weights=nudged(fit, case, by, weights)))

    return [fit.nobs * (at(case, STEP) - at(case, -STEP)) / (2 * STEP) for case in cases]


@pytest.mark.parametrize(("family", "link"), PAIRS)
def test_the_influence_function_uses_the_observed_hessian(family, link):
    data = sample(family, link=link)
    fit = fit_to(data, family, link, weights="w")
    above, below = (statsmodels_params(fit, data, nudged(fit, "c4", by), data["w"]) for by in (STEP, -STEP))
    assert_allclose(fit.influence().function.loc["c4"], len(data) * (above - below) / (2 * STEP), rtol=1e-5)


@pytest.mark.parametrize("lam", [0.0, 5.0])
@pytest.mark.parametrize(
    "options", [{}, *({"cov": f"HC{j}"} for j in range(4)), {"cluster": "k", "cov": "HC1"}]
)
@pytest.mark.parametrize(
    ("family", "link"), [("gaussian", None), ("binomial", "cloglog"), ("gamma", "inverse")]
)
def test_a_t_statistic_moves_with_its_standard_error(family, link, options, lam):
    data = sample(family)
    frequencies = np.resize([1.0, 2.0], len(data))
    fit = fit_to(data, family, link, weights="w", lam=lam, **options).refit(case_weights=frequencies)
    expected = differences(fit, lambda refit: refit.tvalues["a"], data.index[:4], frequencies)
    assert_allclose(fit.influence().on(gd.targets.t_statistic("a"))[:4], expected, rtol=1e-5, atol=1e-7)


def test_every_kind_of_target():
    data, new = sample("poisson"), sample("poisson", 9, seed=1)
    fit = fit_to(data, "poisson", formula="y ~ a + b + offset(o)")

    def mean_loss(refit):
        mu = refit.predict(new)
        return np.mean(new["y"] * np.log(new["y"] / mu) - new["y"] + mu)

    def ratio(params):
        return params["a"] / params["b"]

    given = gd.targets.function(ratio, gradient=lambda b: {"a": 1 / b["b"], "b": -ratio(b) / b["b"]})
    targets = [
        *((h, lambda refit: refit.params @ [0, 1, -2]) for h in ("a - 2*b", [0, 1, -2], {"b": -2, "a": 1})),
        *((h, lambda refit: ratio(refit.params)) for h in (ratio, given)),
        (gd.targets.prediction(new), lambda refit: refit.decision_function(new).mean()),
        (gd.targets.test_loss(new), mean_loss),
    ]
    for h, value in targets:
        assert_allclose(fit.influence().on(h)[:3], differences(fit, value, data.index[:3]), rtol=1e-6)


@pytest.mark.parametrize(
    "solver", ["direct", "cg", "svrg", "accelerated_svrg", "arnoldi", gd.solvers.CG(tol=1e-9)]
)
def test_solvers_invert_the_mean_hessian(solver):
    data = sample("binomial", 200)
    data.loc["c0", "w"] = 0
    fit = fit_to(data, "binomial", weights="w", lam=2.0)
    X, mu = fit.model_matrix, fit.fittedvalues
    hessian = (X.T @ X.mul(data["w"] * mu * (1 - mu), axis=0) + np.diag([0, 2, 2])) / 199
    influence = fit.influence(solver=solver)
    assert_allclose(influence.solve([1, 2, 3]).x, np.linalg.solve(hessian, [1, 2, 3]), rtol=1e-6)
    assert_allclose(influence.on("a"), fit.influence().function["a"], atol=1e-5)


def test_a_groups_derivative_is_the_sum_of_its_cases():
    data = sample()
    fit = fit_to(data)
    assert_allclose(fit.influence(by="k").function, fit.influence().function.groupby(data["k"]).sum())
    assert_allclose(fit.influence(by="k").on("a"), fit.influence(by="k").function["a"])


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_an_svms_derivative_is_from_below(kernel):
    data, new = two_classes(24, 8), two_classes(10, 8, seed=1)
    fit = gd.svm("y ~ .", data, kernel=kernel, lam=6.0, class_weight={"yes": 1.01})
    signs = np.where(new["y"] == "yes", 1, -1)
    targets = [
        (gd.targets.prediction(new), lambda refit: refit.decision_function(new).mean()),
        (
            gd.targets.test_loss(new),
            lambda refit: np.maximum(1 - signs * refit.decision_function(new), 0).mean(),
        ),
    ]
    for h, value in targets:
        below = [value(fit.refit(case_weights=nudged(fit, case, -1e-6))) for case in data.index]
        ours = fit.influence().on(h)
        assert ours.abs().max() > 0.01
        assert_allclose(ours, len(data) * (value(fit) - np.array(below)) / 1e-6, atol=1e-5)
    if kernel == "linear":
        assert_allclose(fit.influence().function["a"], fit.influence().on("a"), atol=1e-10)


def test_an_intercept_that_jumps_has_no_derivative():
    data = two_classes(24, 8).assign(y=["yes", "no"] * 12)
    fit = gd.svm("y ~ .", data, lam=500.0)
    with pytest.warns(gd.GlmdiagWarning, match="not unique"):
        function, on_score = fit.influence().function, fit.influence().on(gd.targets.prediction(data))
    assert function["Intercept"].isna().all() and on_score.isna().all()
    nearby = fit.refit(case_weights=nudged(fit, "c0", -1e-6))
    assert abs(nearby.intercept - fit.intercept) > 0.1
    assert function.loc["c0", "a"] == pytest.approx(
        24 * (fit.params["a"] - nearby.params["a"]) / 1e-6, rel=1e-5
    )


def test_vanishing_derivatives_warn():
    fit = gd.svm("y ~ .", two_classes(300))
    with pytest.warns(gd.GlmdiagWarning, match="every derivative"):
        assert (fit.case_influence_graph().local_influence == 0).all()
