"""Every measure and its graph, on both models, against refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate

import glmdiag as gd
from glmdiag.diagnostics import quadrature
from tests.samples import fit_to, sample, two_classes

LOSSES = {
    "hinge": lambda m: np.maximum(1 - m, 0),
    "logistic": lambda m: np.log1p(np.exp(-m)),
    "exponential": lambda m: np.exp(-m),
    "zero_one": lambda m: 1.0 * (m <= 0),
}
SHARED = [
    ("margin", None),
    ("loss", None),
    ("classification", None),
    *(("loss", name) for name in LOSSES),
    ("loss", np.tanh),
]
CASES = [
    *((kind, *choice) for kind in ("logistic", "linear", "rbf") for choice in SHARED),
    ("logistic", "cook", None),
    ("logistic", "likelihood", None),
]
DATA = two_classes(24, 6, seed=3)
SIGNS = np.where(DATA["y"] == "yes", 1, -1)


def fitted(kind):
    return (
        gd.glm("y ~ .", DATA, "binomial", lam=1.0)
        if kind == "logistic"
        else gd.svm("y ~ .", DATA, kernel=kind, lam=2.0)
    )


def by_refitting(fit, measure, loss, case, omega):
    refit = fit.refit(case_weights=np.where(DATA.index == case, omega, 1.0))
    full, moved = (SIGNS * each.decision_function().to_numpy() for each in (fit, refit))
    if measure == "cook":
        mu, change = fit.fittedvalues, (refit.params - fit.params)[1:]
        return ((mu * (1 - mu)) @ (moved - full) ** 2 + change @ change) / fit.influence().hat.sum()
    if measure == "likelihood":
        sizes = [each.params[1:] @ each.params[1:] for each in (refit, fit)]
        return 2 * np.sum(LOSSES["logistic"](moved) - LOSSES["logistic"](full)) + sizes[0] - sizes[1]
    own = {
        "margin": np.positive,
        "classification": "zero_one",
        "loss": "hinge" if hasattr(fit, "dual") else "logistic",
    }
    function = LOSSES.get(loss or own[measure], loss or own[measure])
    return np.mean((function(moved) - function(full)) ** 2)


@pytest.mark.parametrize(("kind", "measure", "loss"), CASES)
def test_values_area_and_curvature(kind, measure, loss):
    fit = fitted(kind)
    graph = fit.case_influence_graph(measure=measure, loss=loss)
    distances = fit.cooks_distance(exact=True, measure=measure, loss=loss)
    case, stepped = distances.idxmax(), measure == "classification" or loss == "zero_one"
    assert distances[case] > 0
    assert_allclose(
        distances[:8],
        [by_refitting(fit, measure, loss, each, 0) for each in DATA.index[:8]],
        rtol=1e-6,
        atol=1e-14,
    )
    expected = [by_refitting(fit, measure, loss, case, omega) for omega in (0, 0.3, 1)]
    assert_allclose(graph.at([0, 0.3, 1]).loc[case], expected, rtol=1e-6, atol=1e-14)

    own = fit.case_influence_graph(case, measure=measure, loss=loss)
    omega = (np.arange(400) + 0.5) / 400
    assert graph.global_influence[case] == pytest.approx(
        own.at(omega).mean(axis=1).item(), rel=2e-2 if stepped else 1e-4
    )
    if stepped:
        with pytest.warns(gd.GlmdiagWarning, match="in steps"):
            assert (graph.local_influence == 0).all()
    else:
        steepest = graph.local_influence.idxmax()
        numerical = 2 * by_refitting(fit, measure, loss, steepest, 1 - 1e-4) / 1e-8
        assert graph.local_influence[steepest] == pytest.approx(numerical, rel=1e-3)


def test_least_squares_follows_cooks_closed_form():
    data = sample()
    data.loc["c0", "a"] = 60.0
    fit = fit_to(data)
    graph, hat, deleted = fit.case_influence_graph(), fit.influence().hat, fit.cooks_distance()

    def cook(omega):
        return (deleted * ((1 - omega) * (1 - hat) / (1 - (1 - omega) * hat)) ** 2).to_numpy()

    assert_allclose(graph.at(0.25), cook(0.25), rtol=1e-9)
    assert_allclose(graph.global_influence, integrate.quad_vec(cook, 0, 1, epsrel=1e-12)[0], rtol=1e-7)
    assert_allclose(graph.local_influence, 2 * deleted * (1 - hat) ** 2, rtol=1e-9)


@pytest.mark.parametrize("measure", ["likelihood", "margin", "loss"])
def test_one_step_values_of_other_measures_are_labelled_and_near(measure):
    fit = fit_to(sample("poisson", 300), "poisson")
    exact, one_step = fit.cooks_distance(measure=measure), fit.cooks_distance(measure=measure, exact=False)
    assert (exact.attrs["exact"], one_step.attrs["exact"]) == (True, False)
    assert 1e-6 < np.abs(one_step / exact - 1).max() < 0.05


def test_an_svms_one_step_value_extends_its_first_segment():
    fit = fitted("rbf")
    assert_allclose(fit.cooks_distance(exact=False), fit.case_influence_graph().local_influence / 2)


def test_threads_do_not_change_the_answer():
    fit = fit_to(sample("binomial", 900), "binomial", "probit")
    assert_allclose(*(fit.cooks_distance(exact=True, n_jobs=count) for count in (1, 2)), rtol=1e-12)


def test_quadrature_meets_its_tolerance_or_gives_nan():
    functions = [np.exp, lambda x: np.log(x) ** 2, lambda x: np.abs(x - 0.3), np.zeros_like, lambda x: 1 / x]

    def evaluate(which, x):
        return np.array([functions[j](each) for j, each in zip(which, x, strict=True)])

    assert_allclose(
        quadrature.integrate(evaluate, 5), [np.e - 1, 2, 0.29, 0, np.nan], rtol=quadrature.TOLERANCE
    )
