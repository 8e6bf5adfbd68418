"""What the plots of results show and name. Their numbers are compared with R's in tests/r."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmdiag as gd

MEN = gd.datasets.load("nsw").assign(employed=lambda d: d["re78"] > 0)
CLOTH = gd.datasets.load("cloth")


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def simulated(seed):
    x = np.linspace(-2, 2, 300)
    y = np.random.default_rng(seed).random(len(x)) < stats.logistic.cdf(x)
    return gd.glm("y ~ x", {"x": x, "y": y}, "binomial")


def test_quantile_residuals_of_a_true_model_are_normal_even_with_the_datas_own_seed():
    values = [simulated(seed).residuals("quantile", seed=seed) for seed in range(40)]
    assert stats.kstest(np.ravel(values), "norm").pvalue > 0.05


def test_the_seed_fixes_quantile_residuals_and_their_plot():
    fit = simulated(0)
    values = fit.residuals("quantile", seed=3)
    assert_allclose(fit.plot("quantile_residuals", seed=3)[0].collections[0].get_offsets()[:, 1], values)
    assert (values != fit.residuals("quantile")).all()


@pytest.mark.parametrize("count", [120, 3000])
def test_a_far_outlier_has_a_finite_quantile_residual(count):
    fit = gd.glm("y ~ 1", {"y": [2] * 200 + [count]}, "poisson")
    tail = np.logaddexp.reduce(stats.poisson.logpmf(count + np.arange(50), fit.fittedvalues[0]))
    assert stats.norm.logsf(fit.residuals("quantile")[200]) == pytest.approx(tail, rel=0.01)


def test_a_rate_with_its_exposure_as_weight_has_the_residuals_of_its_count():
    with pytest.warns(gd.GlmdiagWarning, match="not whole"):
        rates = gd.glm("I(y / x) ~ 1", CLOTH, "poisson", weights="x")
    counts = gd.glm("y ~ offset(log(x))", CLOTH, "poisson")
    assert_allclose(rates.residuals("quantile"), counts.residuals("quantile"), atol=1e-8)


@pytest.mark.parametrize(
    ("kind", "options"), [("calibration", {"bins": 4}), ("binned_residuals", {"bins": 4, "term": "educ"})]
)
def test_bins_are_the_same_for_grouped_and_for_single_trials(kind, options):
    groups = MEN.groupby("educ", as_index=False)["employed"].agg(["sum", "size"])
    single = gd.glm("employed ~ educ", MEN, "binomial").refit(drop=MEN["educ"] == 9)
    grouped = gd.glm("cbind(sum, size - sum) ~ educ", groups[groups["educ"] != 9], "binomial")
    one, other = (fit.plot(kind, **options) for fit in (single, grouped))
    for mine, theirs in zip(one.collections, other.collections, strict=True):
        assert_allclose(mine.get_offsets(), theirs.get_offsets(), atol=1e-8)
        assert_allclose(mine.get_paths()[0].vertices, theirs.get_paths()[0].vertices, atol=1e-8)


def test_residuals_are_binned_by_the_levels_of_a_column():
    data = MEN.assign(race=np.where(MEN["black"], "black", "other"))
    fit = gd.lm("re78 ~ treat", data)
    ax = fit.plot("binned_residuals", term="race")
    points = np.vstack([each.get_offsets() for each in ax.collections[1:]])
    assert_allclose(points[np.argsort(points[:, 0]), 1], fit.residuals().groupby(data["race"]).mean())
    assert [text.get_text() for text in ax.get_xticklabels()] == ["black", "other"]


def test_any_estimator_has_a_forest_plot():
    ax = gd.from_function(lambda rows: rows.mean(), CLOTH).plot(keep=["y", "x"])
    assert_allclose(ax.lines[0].get_xdata(), CLOTH.mean()[["y", "x"]])


def test_groups_without_a_fit_are_named():
    fit = gd.lm("re78 ~ treat + I(educ == 8)", MEN)
    assert "1 group without a fit (\N{MULTIPLICATION SIGN}): 8" in fit.influence(by="educ").plot().get_title(
        "right"
    )


def test_the_graph_of_the_largest_deletion_effect_is_named():
    x, y = np.r_[np.linspace(-1, 1, 20), 12], np.r_[np.zeros(19), 3, 6]
    graph = gd.lm("y ~ x", {"x": x, "y": y}).case_influence_graph()
    by_area, at_zero = graph.global_influence.idxmax(), graph.at(0).idxmax()
    assert by_area != at_zero
    assert legend(graph.plot(top=1, label=1)) == [str(by_area), str(at_zero)]


def test_the_robustness_plot_shows_changes_that_other_sets_make():
    check = gd.lm("re78 ~ treat", MEN).robustness("treat")
    ax, counts = check.plot()[0], check.table["n_dropped"]
    assert [text.get_text() for text in ax.texts] == [
        f"{change}: {count}" for change, count in counts.sort_values().items()
    ]
    bar = ax.collections[-2].get_segments()[-1]
    assert_allclose(bar[:, 1], check.refit("both").conf_int().loc["treat"])


@pytest.mark.parametrize(
    ("family", "kind", "options", "message"),
    [
        ("poisson", "calibration", {}, "is for probabilities"),
        ("quasipoisson", "quantile_residuals", {}, "need a distribution"),
        ("poisson", "quantile_residuals", {"seed": -1}, "seed=-1"),
        ("poisson", "leverage", {"bins": 3}, "bins= belongs to kind='binned_residuals' or 'calibration'"),
        ("poisson", "binned_residuals", {"bins": 0}, "bins=0"),
        ("poisson", "binned_residuals", {"term": "X"}, "Did you mean 'x'"),
        ("poisson", "forest", {"drop": ["x", "Intercept"]}, "would have 0"),
    ],
)
def test_bad_arguments_are_refused(family, kind, options, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.glm("y ~ x", CLOTH, family).plot(kind, **options)
