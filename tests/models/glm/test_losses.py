"""Derivatives of every family and link, against differences and in the far tails."""

import numpy as np
import pytest

from glmdiag.models.glm.core.families import FAMILIES, make_family
from glmdiag.models.glm.core.losses import make_loss

PAIRS = [(name, link) for name, kind in FAMILIES.items() if "quasi" not in name for link in kind.links]


def points(name, link):
    loss = make_loss(make_family(name, 2.5), link)
    mu, y = ([0.1, 0.4, 0.85], [1.0, 0.3, 0.0]) if name == "binomial" else ([0.7, 2.0, 5.0], [2.0, 1.0, 9.0])
    return loss, loss.link.predictor(np.array(mu)), np.array(y)


def slope_of(function, eta):
    step = 1e-5 * np.abs(eta)
    return (function(eta + step) - function(eta - step)) / (2 * step)


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_derivatives_match_differences(name, link):
    loss, eta, y = points(name, link)
    value, slope, curvature = loss.terms(eta, y)
    pairs = [
        (value, loss.family.half_deviance(loss.link.mean(eta), y)),
        (value, loss.value(eta, y)),
        (slope, loss.slope(eta, y)),
        (slope[::2], loss.slope(eta[::2], y[::2])),  # binary responses alone
        (slope, slope_of(lambda at: loss.value(at, y), eta)),
        (curvature, slope_of(lambda at: loss.slope(at, y), eta)),
        (loss.third(eta, y), slope_of(lambda at: loss.terms(at, y).curvature, eta)),
        (loss.information(eta), loss.terms(eta, loss.link.mean(eta)).curvature),
        (loss.log_information_slope(eta), slope_of(lambda at: np.log(loss.information(at)), eta)),
        (loss.pearson(eta, y) ** 2, slope**2 / loss.information(eta)),
    ]
    if loss.concordant:
        assert (np.abs(loss.third(eta, y)) <= curvature * (1 + 1e-12)).all()
    for ours, numerical in pairs:
        np.testing.assert_allclose(ours, numerical, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_remainder_is_what_the_linear_expansion_misses(name, link):
    loss, eta, y = points(name, link)
    at, t = loss.terms(eta, y), 0.05 * eta
    expected = loss.slope(eta + t, y) - at.slope - at.curvature * t
    np.testing.assert_allclose(loss.remainder(t, eta, y, at), expected, atol=1e-12)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
def test_binomial_tails_are_finite_and_keep_their_sign(link):
    loss, eta = make_loss(make_family("binomial"), link), np.array([-800.0, -40.0, 40.0, 800.0])
    for y in (0.0, 1.0):
        terms = loss.terms(eta, np.full(4, y))
        assert np.isfinite([*terms, loss.information(eta)]).all()
        assert (terms.slope * (1 - 2 * y) >= 0).all()


def test_a_tiny_logistic_slope_keeps_its_digits():
    slope = make_loss(make_family("binomial"), "logit").slope(np.array([50.0]), np.ones(1))
    assert slope[0] == pytest.approx(-np.exp(-50), rel=1e-14, abs=0)
