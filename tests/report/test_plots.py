import itertools

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats

from glmdiag.errors import DataError, GlmdiagError
from glmdiag.report import plots
from glmdiag.report.page import new_figure
from glmdiag.report.plots._points import smooth, thin

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAME = r"_$\notmath$"  # drawing fails if this is read as mathematics
COLUMNS = ["score", "residual", "rstandard", "deviance", "hat", "cooks_distance"]


def residual_frame(n=40):
    rng = np.random.default_rng(0)
    r, hat = rng.normal(size=n), rng.uniform(0.01, 0.4, n)
    return pd.DataFrame(
        dict(
            zip(COLUMNS, [rng.normal(size=n), r, r, np.tanh(r), hat, r**2 * hat / (1 - hat) / 2], strict=True)
        )
    )


def axes(rows=1, columns=1):
    return new_figure(6, 4).subplots(rows, columns)


def names(ax):
    return [text.get_text() for text in ax.texts]


def draw_everything(frame):
    """Draw each plot of cases on one figure, and return its axes."""
    figure = new_figure(20, 12)
    figure.set_layout_engine("none")
    ax = figure.subplots(3, 4).ravel()
    a, b = frame["score"], frame["residual"]
    points = frame[["score", "residual"]].set_axis([NAME, NAME], axis=1)
    classes = pd.Series(np.where(np.arange(len(a)) % 2, NAME, "b"), frame.index, name=NAME)
    marked = np.arange(len(a)) < 4
    plots.diagnostic_panels(frame, 2, score_name=NAME, normal=False, ax=ax[:4])
    plots.index_panels(points, ylabel=NAME, cutoff=0.5, ax=ax[4:6])
    plots.exact_against_one_step(a, b, name=NAME, ax=ax[6])
    plots.added_variable_plot(
        a,
        b,
        term=NAME,
        response=NAME,
        slope=1,
        slope_without=np.nan,
        marked=marked,
        weights=frame["hat"],
        ax=ax[7],
    )
    plots.svm_boundary(points, classes, lambda z: z[:, 0], size=b, size_name=NAME, ax=ax[8])
    plots.moving_boundary(
        points, classes, {1: lambda z: z[:, 0], 0: lambda z: 0 * z[:, 0]}, case_position=0, ax=ax[9]
    )
    plots.margin_plot(a, b, classes, ylabel=NAME, ax=ax[10])
    plots.influence_graphs(
        [(case, [0, 0.5, 0.5, 1], [x, x, 0, 0]) for case, x in b.astype(float).items()],
        ylabel=NAME,
        ax=ax[11],
    )
    figure.draw_without_rendering()
    return ax


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda frame: frame.set_axis([NAME] * len(frame)), [NAME] * 3),
        (lambda frame: frame.set_axis(pd.MultiIndex.from_tuples([("a", 1)] * len(frame))), ["a, 1"] * 3),
        (lambda frame: frame * 0, []),
        (lambda frame: (frame * np.nan).astype("Float64"), []),
        (lambda frame: frame.iloc[:1], ["0"]),
    ],
    ids=["repeated", "multiindex", "zero", "missing", "one"],
)
def test_plots_of_cases_cope(change, named):
    before = dict(matplotlib.rcParams)
    ax = draw_everything(change(residual_frame()))
    for panel in [*ax[:9], ax[10]]:
        assert names(panel) == named
    assert dict(matplotlib.rcParams) == before


def test_the_largest_cases_are_named_and_undefined_ones_counted():
    values = pd.Series([1, -9, np.nan, 5, np.inf, 0], list("abcdef"))
    ax = plots.index_plot(values, ylabel="y", cutoff=2, two_sided=True, ax=axes(), label=2)
    assert [(text.get_text(), *text.xy) for text in ax.texts] == [("b", 1, -9), ("d", 3, 5)]
    assert "2 cases undefined (\N{MULTIPLICATION SIGN}): c; e" in ax.get_title("right")
    assert {line.get_ydata()[0] for line in ax.lines} == {0, 2, -2}


def test_a_far_cutoff_is_stated_and_does_not_flatten_the_plot():
    ax = plots.index_plot(pd.Series([0.01, 0.03]), ylabel="y", cutoff=0.9, ax=axes())
    assert ax.get_ylim()[1] < 0.04 and "cut-off 0.9 is far off" in ax.get_title("right")


def test_numbers_that_label_cases_are_evenly_spaced_and_printed_as_they_are():
    values = pd.Series([1.0, 2, 3], pd.Index([10001, 10002, 90001], name="patient"))
    ax = plots.index_plot(values, ylabel="y", ax=axes())
    assert ax.get_xticks().tolist() == [0, 1, 2] and ax.get_xlabel() == "patient"
    assert [text.get_text() for text in ax.get_xticklabels()] == ["10001", "10002", "90001"]


@pytest.mark.parametrize("layout", ["constrained", "none"])
def test_a_legend_lies_beside_the_data_and_within_the_figure(layout):
    figure = new_figure(6, 4)
    figure.set_layout_engine(None if layout == "none" else layout)
    ax = plots.subset_curve(pd.Series([1, 2]), ylabel="y", predicted=pd.Series([2, 1]), ax=figure.subplots())
    figure.canvas.draw()
    box = ax.get_legend().get_window_extent()
    assert ax.bbox.x1 <= box.x0 and box.x1 <= figure.bbox.x1


def test_crowded_names_stay_apart_and_inside_at_any_size():
    values = pd.Series(np.r_[np.zeros(500), np.ones(8)]).rename("case {}".format)
    ax = plots.index_plot(values, ylabel="y", ax=axes(), label=8)
    for size in [(6, 4), (4, 3)]:
        ax.figure.set_size_inches(size)
        ax.figure.canvas.draw()
        boxes = [Text.get_window_extent(text) for text in ax.texts]
        assert len(boxes) == 8
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
        assert all(ax.bbox.contains(*corner) for box in boxes for corner in box.get_points())


def test_a_million_cases_are_thinned_but_no_outlier_is_lost():
    x, y = np.random.default_rng(1).standard_t(5, size=(2, 1_000_000))
    kept, counts = thin(x, y)
    assert counts.sum() == len(x)
    assert {x.argmin(), x.argmax(), y.argmin(), y.argmax()} <= set(kept)
    for far in np.argsort(-np.hypot(x, y))[:200]:
        assert np.hypot((x[kept] - x[far]) / np.ptp(x), (y[kept] - y[far]) / np.ptp(y)).min() < 0.01
    ax = plots.index_plot(pd.Series(y), ylabel="y", ax=axes())
    assert sum(len(each.get_offsets()) for each in ax.collections) < 25_000
    assert names(ax) == [str(case) for case in np.argsort(-np.abs(y))[:3]]


def test_the_smooth_is_rs_lowess():
    x = np.arange(1.0, 13)
    # R 4.6: lowess(1:12, sin(1:12))$y[c(1, 6, 12)]
    np.testing.assert_allclose(
        smooth(x, np.sin(x), robust=True)[1][[0, 5, 11]], [0.9127862, -0.0587821, -0.9013769], atol=1e-6
    )


@pytest.mark.parametrize(("normal", "law"), [(True, stats.norm), (False, stats.halfnorm)])
def test_quantiles(normal, law):
    frame = residual_frame()
    panels = plots.diagnostic_panels(frame, 2, score_name="Fit", normal=normal, ax=axes(2, 2))
    expected, seen = np.asarray(panels[0, 1].collections[0].get_offsets()).T
    np.testing.assert_allclose(seen, frame["rstandard"] if normal else frame["deviance"].abs())
    np.testing.assert_allclose(expected, law.ppf((stats.rankdata(seen) - 0.5) / 40))


@pytest.mark.parametrize("n_params", [2, 2000])
def test_contours_are_at_the_distances_that_the_legend_gives(n_params):
    frame = residual_frame()
    frame["cooks_distance"] *= 2 / n_params
    ax = plots.leverage_plot(frame, n_params, ax=axes())
    levels = [float(text.get_text()) for text in ax.get_legend().get_texts()]
    for line, level in zip(ax.lines[1:], np.repeat(levels, 2), strict=True):
        hat, r = line.get_data()
        np.testing.assert_allclose(r**2 * hat / (1 - hat) / n_params, level)
    assert names(ax) == [str(case) for case in frame["cooks_distance"].nlargest(3).index]


def test_boundary_and_margins_lie_at_their_scores():
    frame = residual_frame()
    points, size = frame[["score", "residual"]], frame["hat"]
    ax = plots.svm_boundary(
        points, frame["score"] > 0, lambda z: z @ [2, 1], size=size, size_name="s", ax=axes()
    )
    paths = [path for contours in ax.collections[2:] for path in contours.get_paths()]
    for path, level in zip(paths, [0, -1, 1], strict=True):
        np.testing.assert_allclose(path.vertices @ [2, 1], level, atol=1e-9)


@pytest.mark.parametrize("scale", [1, 0, np.nan])
def test_curves(scale):
    ax = new_figure(14, 8).subplots(2, 3).ravel()
    values = pd.Series([3.0, 2, 1, 0.5]) * scale
    band = pd.DataFrame({"estimate": values, "lower": values - 1, "upper": values + 1})
    plots.subset_curve(values, ylabel=NAME, unit="groups", predicted=values / 2, ax=ax[0])
    plots.robustness_curve(band, ylabel=NAME, unit="cases", marks={"sign": 2, "both": 2, NAME: 1}, ax=ax[1])
    plots.tuning_curve(values, best=3, ylabel=NAME, se=values / 9, ax=ax[2])
    plots.convergence_plot(values.set_axis([10, 20, 40, 80]).to_frame(NAME), slopes={NAME: -1}, ax=ax[3])
    plots.score_path(
        [1, 0.5, 0.5, 0], values, case=NAME, ylabel=NAME, breakpoints=[0.5], reference=1, ax=ax[5]
    )
    ax[0].figure.draw_without_rendering()
    for panel in ax[[0, 1, 2, 5]]:
        np.testing.assert_allclose(panel.lines[0].get_ydata(), values, atol=1e-15)
    np.testing.assert_array_equal(ax[3].lines[0].get_ydata(), values.where(values > 0))  # a log scale
    assert names(ax[1]) == ([] if np.isnan(scale) else [f"{NAME}: 1", "sign, both: 2"])
    assert ax[3].get_legend().get_texts()[0].get_text() == f"{NAME} (slope -1.00)"


def test_a_new_figure_holds_the_columns_with_the_largest_values():
    panels = plots.index_panels(pd.DataFrame([np.arange(30.0)]), ylabel="y", label=0)
    plt.close(panels[0].figure)
    assert [panel.get_title("left") for panel in panels] == [str(column) for column in range(6, 30)]
    assert "24 of 30" in panels[0].figure.get_suptitle()


def test_bad_arguments_are_refused():
    values = pd.Series([1.0, 2])
    with pytest.raises(GlmdiagError, match="4 matplotlib Axes, one for each panel, not 1"):
        plots.axes_grid(2, 2, axes())
    with pytest.raises(GlmdiagError, match="not a Figure"):
        plots.index_plot(values, ylabel="y", ax=new_figure(1, 1))
    with pytest.raises(GlmdiagError, match="label=-1"):
        plots.index_plot(values, ylabel="y", ax=axes(), label=-1)
    with pytest.raises(DataError, match="one_step has 2, exact has 1"):
        plots.exact_against_one_step(values, values[:1], name="y")
