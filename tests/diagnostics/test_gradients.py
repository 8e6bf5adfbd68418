"""Numerical gradients of a function as `h`, against the chain rule."""

import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import glmdiag as gd
from glmdiag.diagnostics.gradients import NumericalGradient
from glmdiag.models.glm.core.information import Information
from glmdiag.numerics.refitting import BaseModel
from glmdiag.protocol import Status
from tests.samples import sample, two_classes

NSW = gd.datasets.load("nsw").assign(year=lambda d: 1976 - d["age"], works=lambda d: d["re78"] > 0)
QUADRATIC, AT_1950 = "works ~ treat + year + I(year^2)", np.array([1, 1, 1950, 1950.0**2])
LINE = gd.lm("y ~ a + b", sample())
A, SE = LINE.params["a"], LINE.bse["a"]


def agree(ours, theirs, tol=1e-7):
    theirs = np.asarray(theirs)
    assert np.abs(theirs).max() > 0
    np.testing.assert_allclose(np.asarray(ours), theirs, rtol=0, atol=tol * np.abs(theirs).max())


def check_risk(fit, row, tol=1e-7):
    def risk(params):
        return expit(np.nan_to_num(params.to_numpy()) @ row)

    influence, p = fit.influence(), risk(fit.params)
    agree(influence.on(risk), p * (1 - p) * influence.on(row), tol)


@pytest.mark.parametrize("options", [{}, {"lam": 0.1}, {"cov": "HC3"}, {"sparse": True}, {"link": "probit"}])
def test_a_calendar_year_and_its_square(options):
    check_risk(gd.glm(QUADRATIC, NSW, "binomial", **options), AT_1950)


def test_a_cube_whose_covariance_is_singular_to_rounding():
    # The score itself has only about nine digits here.
    check_risk(gd.glm(QUADRATIC + " + I(year^3)", NSW, "binomial"), np.r_[AT_1950, 1950.0**3], 1e-5)


def test_an_aliased_column():
    check_risk(gd.glm(QUADRATIC + " + re75 + I(2 * re75)", NSW, "binomial"), np.r_[AT_1950, 0, 0])


def test_partitions():
    dd = pytest.importorskip("dask.dataframe")
    check_risk(gd.glm(QUADRATIC, dd.from_pandas(NSW, npartitions=2), "binomial"), AT_1950)


def test_a_linear_svm_with_a_far_off_column():
    data = two_classes(60).assign(a=lambda d: d["a"] + 1e6)
    check_risk(gd.svm("y ~ a + b", data, lam=200.0, class_weight={"yes": 1.01}), np.array([1, 1e6 + 0.5, 1]))


@pytest.mark.parametrize("levels", [2, 200])
def test_a_wide_design_forms_no_square_matrix(levels, monkeypatch):
    rng, n, p = np.random.default_rng(0), 9000, 2600
    year = rng.integers(1990, 2020, n)
    X = sparse.hstack([year[:, None], sparse.eye_array(p, format="csr")[np.arange(n) % p]], format="csr")
    fit = gd.from_matrix(X, rng.random(n) < expit((year - 2005) / 10), "binomial", lam=1.0)
    monkeypatch.setattr(Information, "factor", property(lambda _: pytest.fail("factorised")))
    check_risk(fit, np.r_[1, 2010, np.full(levels, 1 / levels), np.zeros(p - levels)])


class Given(BaseModel):
    """Only coefficients, and perhaps a covariance."""

    def __init__(self, coef, covariance=None):
        self.coef, self.status = np.array(coef), Status.OK
        self.wald = None if covariance is None else SimpleNamespace(covariance=covariance)

    def refit(self, cases, weights):
        pytest.fail("refitted")


@pytest.mark.parametrize("with_covariance", [True, False])
def test_the_delta_method_for_any_model(with_covariance):
    fit = gd.glm(QUADRATIC, NSW, "binomial")
    model = Given(fit.params, fit.cov_params().to_numpy() if with_covariance else None)
    gradient, p = NumericalGradient(lambda b: expit(b @ AT_1950), model).at_fit, expit(model.coef @ AT_1950)
    agree(fit.influence().on(gradient), p * (1 - p) * fit.influence().on(AT_1950), 1e-5)


def test_a_coefficient_that_is_zero_to_rounding():
    agree(NumericalGradient(lambda b: np.exp(b[0] + 2 * b[1]), Given([1e-17, 0.0])).at_fit, [1, 2])


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_the_units_of_the_response_do_not_matter(unit):
    fit = gd.lm("y ~ a + b", sample().assign(y=lambda d: unit * d["y"]))
    a, b = fit.params[["a", "b"]]
    agree(fit.influence().on(lambda c: c["a"] / c["b"]), fit.influence().on([0, 1 / b, -a / b**2]))


def test_a_perfect_fit():
    model = gd.lm("y ~ x", pd.DataFrame({"x": [1.0, 2, 3, 5], "y": [3.0, 5, 7, 11]}))._model
    agree(NumericalGradient(lambda b: b[0] / b[1], model).at_fit, [1 / 2, -1 / 4])


NEAR = 1e-3 * SE
SMOOTH_HERE = {
    "a kink nearby": (lambda b: abs(b["a"] - A + NEAR), 1),
    "a pole nearby": (lambda b: 1 / (b["a"] - A + NEAR), -1 / NEAR**2),
    "the domain ends nearby": (lambda b: math.log(b["a"] - A + NEAR), 1 / NEAR),
    "steep": (lambda b: np.exp((b["a"] - A) / NEAR), 1 / NEAR),
    "a jump nearby": (lambda b: b["a"] + (b["a"] > A + NEAR), 1),
    "a floor in another": (lambda b: b["a"] + max(b["b"], LINE.params["b"] + NEAR), 1),
    "stationary in another": (lambda b: b["a"] + (b["b"] - LINE.params["b"]) ** 2, 1),
}


@pytest.mark.parametrize("name", SMOOTH_HERE)
def test_trouble_near_the_fit_is_stepped_inside(name):
    h, slope = SMOOTH_HERE[name]
    agree(LINE.influence().on(h), slope * LINE.influence().on("a"))


NOT_SMOOTH = {
    "a kink": lambda b: abs(b["a"] - A) + b["b"],
    "a kink on a height": lambda b: 1e6 + max(b["a"] - A, 0),
    "a jump": lambda b: b["b"] + (b["a"] > A),
    "a cusp": lambda b: np.cbrt(b["a"] - A),
    "rounded": lambda b: round(np.exp(b["a"]), 3),
    "swamped": lambda b: (1e12 + b["a"]) - 1e12,
}


@pytest.mark.parametrize("name", NOT_SMOOTH)
def test_a_derivative_in_doubt_is_pointed_out(name):
    with pytest.warns(gd.GlmdiagWarning, match="cannot be trusted.*gradient="):
        LINE.influence().on(NOT_SMOOTH[name])


def test_a_step_function_is_pointed_out():
    with pytest.warns(gd.GlmdiagWarning, match="derivatives are all 0"):
        assert not LINE.influence().on(lambda b: float(b["a"] > 0)).any()


def test_the_edge_of_the_domain_is_refused():
    with pytest.raises(gd.GlmdiagError, match=r"no derivative.*gradient="):
        LINE.influence().on(lambda b: math.sqrt(b["a"] - A))


def test_a_search_follows_the_function_as_it_does_the_score():
    fit = gd.glm(QUADRATIC, NSW, "binomial")
    by_risk, by_score = (
        fit.most_influential_subset(h=h, size=5) for h in (lambda b: expit(b.to_numpy() @ AT_1950), AT_1950)
    )
    assert by_risk.after == pytest.approx(expit(by_score.after), rel=1e-8)
