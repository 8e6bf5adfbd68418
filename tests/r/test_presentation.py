"""Tables, plots and quantile residuals against the values that presentation.R wrote."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmdiag as gd

R = json.loads(Path(__file__).with_name("presentation.json").read_text())
MEN = gd.datasets.load("nsw").assign(employed=lambda d: d["re78"] > 0)
CLOTH = gd.datasets.load("cloth")
LOGIT = gd.glm("employed ~ treat + age + educ + factor(nodegree)", MEN, "binomial")
COUNTS = gd.glm("y ~ log(x)", CLOTH, "quasipoisson")


def printed(**options):
    """The numbers in each coefficient's cells."""
    table = gd.table(LOGIT, exponentiate=True, digits=6, reference=False, **options)
    cells = table.blocks[0].frame.iloc[: table.blocks[0].rules[0], 0]
    return np.array(re.findall(r"\d+\.\d+", " ".join(cells)), float).reshape(5, -1)


def test_odds_ratios_with_their_limits_errors_and_tests():
    assert_allclose(printed(level=0.9), R["odds"], atol=1e-6)
    assert_allclose(printed(interval="profile")[:, 1:], R["profile"], rtol=2e-4)  # R interpolates its profile
    (odds, errors, pvalues), (se, p) = printed(interval=False, pvalues=True).T, np.transpose(R["tests"])
    assert_allclose(errors, odds * se, atol=2e-6)
    assert_allclose(pvalues, np.maximum(p, 0.001), atol=5e-4)


def test_the_forest_plot_has_those_ratios_on_a_log_scale():
    ax = LOGIT.plot("forest", exponentiate=True, level=0.9, rename={"nodegree": "No degree"})
    odds = np.insert(R["odds"][1:], 3, [1, np.nan, np.nan], axis=0)
    assert_allclose(ax.lines[0].get_xdata(), odds[:, 0], rtol=1e-7)
    bars = [bar[:, 0] for bar in ax.collections[0].get_segments() if len(bar)]
    assert_allclose(bars, np.delete(odds, 3, axis=0)[:, 1:], rtol=1e-7)
    assert [text.get_text() for text in ax.get_yticklabels()][2:] == ["educ", "No degree: 0", "No degree: 1"]
    values = [text.get_text() for text in ax.child_axes[0].get_yticklabels()]
    assert values[0] == "{:.2f}  [{:.2f}, {:.2f}]".format(*odds[0]) and values[3] == "ref."
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio, with 90% Wald interval")


def test_the_qq_panel_is_the_one_that_r_draws():
    points = np.sort(COUNTS.plot()[0, 1].collections[0].get_offsets(), axis=0)
    assert_allclose(points[:, 1], R["qq"]["y"], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "fit", "options"), [("binned", COUNTS, {}), ("binned_by_age", LOGIT, {"term": "age", "bins": 8})]
)
def test_binned_residuals(name, fit, options):
    band, inside, outside = fit.plot("binned_residuals", **options).collections
    points, want = np.vstack([inside.get_offsets(), outside.get_offsets()]), R[name]
    assert_allclose(points[np.argsort(points[:, 0])].T, [want["x"], want["residual"]], rtol=1e-6)
    assert_allclose(np.unique(np.abs(band.get_paths()[0].vertices[:, 1])), np.sort(want["reach"]), rtol=1e-6)
    assert len(outside.get_offsets()) == np.sum(np.abs(want["residual"]) > want["reach"])


def test_calibration():
    ax = LOGIT.plot("calibration")
    limits = np.array(ax.collections[0].get_segments())[:, :, 1].T
    assert_allclose([*ax.lines[0].get_data(), *limits], R["calibration"], rtol=1e-7)


@pytest.mark.parametrize(
    ("family", "formula", "data", "options"),
    [
        ("binomial", "cbind(r, m - r) ~ poly(age, 2)", gd.datasets.load("downs.bc"), {}),
        ("poisson", "y ~ offset(log(x))", CLOTH, {}),
        ("negative_binomial", "y ~ log(x)", CLOTH, {"theta": 8}),
    ],
)
def test_a_counts_quantile_residual_is_uniform_within_its_step(family, formula, data, options):
    fit = gd.glm(formula, data, family, **options)
    low, high = stats.norm.cdf(np.array(R["quantile"][family], float))
    draws = [
        (stats.norm.cdf(fit.residuals("quantile", seed=seed)) - low) / (high - low) for seed in range(20)
    ]
    assert 0 < np.min(draws) < np.max(draws) < 1
    assert stats.kstest(np.ravel(draws), "uniform").pvalue > 0.01


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_a_continuous_responses_quantile_residual(family):
    data = gd.datasets.load("engel").assign(w=lambda d: 1 + (np.arange(len(d)) + 1) % 3)
    fit = gd.glm("foodexp ~ log(income)", data, family, link="log", weights="w")
    assert_allclose(fit.residuals("quantile")[:20], R["quantile"][family], atol=1e-6)
