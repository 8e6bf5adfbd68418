"""A classifier's boundary and margins, with the cases that hold them in place."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.report.numbers import format_number
from glmdiag.report.plots._callouts import call_out, most_notable, name_cases
from glmdiag.report.plots._canvas import (
    GREEN,
    GREY,
    MARKERS,
    Key,
    add_legend,
    add_note,
    line_style,
    name_axes,
    one_axes,
    short,
)
from glmdiag.report.plots._points import (
    MANY,
    check_same_length,
    floats,
    ink_factor,
    largest,
    note_missing,
    scatter,
)

# From points to their scores; or with several classes, to a column for each that is positive in its region.
Decision = Callable[[Array], Array]

_PATH_COLOURS = LinearSegmentedColormap.from_list("weight", [GREEN, "black"])
_GRID = 120  # the decision function is evaluated at this many points along each axis
_SMALLEST_AREA, _LARGEST_AREA = 10.0, 260.0
_MOST_ENLARGED = 60  # among many cases, more large markers than this would hide the rest
_BOUNDARY: dict[str, Any] = {"color": "black", "linewidth": 1.4, "linestyle": "-"}
_MARGIN: dict[str, Any] = {"color": "black", "linewidth": 0.8, "linestyle": "--"}


def svm_boundary(
    points: pd.DataFrame,
    classes: pd.Series,
    decision: Decision,
    *,
    size: pd.Series,
    size_name: str,
    ax: Axes | None = None,
    label: int = 3,
) -> Axes:
    """Draw the boundary and margins over two predictors. Marker area grows in proportion to `size`."""
    check_same_length(points=points, classes=classes, size=size)
    x, y = _coordinates(points)
    ax = one_axes(ax)
    influence = np.abs(floats(size))
    top = largest(influence)
    areas = _area(np.nan_to_num(influence) / (top or 1.0))
    keys = _draw_classes(ax, x, y, classes, areas)
    note_missing(ax, x, y + influence, points.index)
    grid = _grid(ax)
    scores = _scores(decision, grid)
    keys.append((_boundary(ax, grid, scores, _BOUNDARY), "Boundary"))
    if scores.ndim == 2:
        keys.append((_contour(ax, grid, scores, [-1, 1], _MARGIN), "Margins"))
    if top > 0:
        keys.append((Line2D([], [], linestyle=""), short(size_name, 24)))
        keys += [(_marker("o", GREY, _area(share)), format_number(share * top, 2)) for share in (1, 0.25, 0)]
    add_legend(ax, keys)
    cases = most_notable(np.where(np.isnan(x + y), np.nan, influence), label)
    names = [short(case) for case in points.index[cases]]
    call_out(ax, x[cases], y[cases], names, clearance=np.sqrt(areas[cases]) / 2 - 1)
    name_axes(ax, *points.columns)
    return ax


def moving_boundary(
    points: pd.DataFrame,
    classes: pd.Series,
    decisions: Mapping[float, Decision],
    *,
    case_position: int,
    ax: Axes | None = None,
) -> Axes:
    """Draw the boundary at several weights of one case, which is ringed and named."""
    check_same_length(points=points, classes=classes)
    x, y = _coordinates(points)
    ax = one_axes(ax)
    keys = _draw_classes(ax, x, y, classes)
    grid = _grid(ax)
    for omega in sorted(decisions, reverse=True):
        colour = _PATH_COLOURS(float(omega))
        style = {
            "color": colour,
            "linewidth": 1.9 if omega in (0, 1) else 1,
            "linestyle": "-" if omega else "--",
        }
        line = _boundary(ax, grid, _scores(decisions[omega], grid), style)
        meaning = {0.0: " (deleted)", 1.0: " (full fit)"}.get(omega, "")
        keys.append((line, f"ω = {format_number(omega, 3)}{meaning}"))
    case = [case_position]
    ax.scatter(x[case], y[case], s=130, facecolors="none", edgecolors="black", linewidths=1.3, zorder=4)
    add_legend(ax, keys)
    call_out(ax, x[case], y[case], [short(points.index[case_position])], clearance=4)
    name_axes(ax, *points.columns)
    return ax


def margin_plot(
    margin: pd.Series,
    influence: pd.Series,
    classes: pd.Series,
    *,
    ylabel: str,
    hinge: bool = True,
    ax: Axes | None = None,
    label: int = 3,
) -> Axes:
    """Draw influence against the margin y f, which is negative for a misclassified case."""
    check_same_length(margin=margin, influence=influence, classes=classes)
    ax = one_axes(ax)
    x, y = floats(margin), floats(influence)
    if largest(np.abs(x)) > 15:
        # Cases far from the boundary would squeeze the ones that matter into a sliver.
        ax.set_xscale("symlog", linthresh=2, linscale=2)
        ax.xaxis.set_major_formatter("{x:g}")
        add_note(ax, "log scale beyond ±2")
    keys = _draw_classes(ax, x, y, classes)
    note_missing(ax, x, y, margin.index)
    keys.append((ax.axvline(0, **{**_BOUNDARY, "linewidth": 0.8}), "Boundary"))
    if hinge:
        keys.append((ax.axvline(1, **_MARGIN), "Margin"))
    add_legend(ax, keys)
    name_cases(ax, x, y, margin.index, np.abs(y), label, ring=True)
    name_axes(ax, "Margin (negative if misclassified)", ylabel)
    return ax


def _coordinates(points: pd.DataFrame) -> tuple[Array, Array]:
    if points.shape[1] != 2:
        raise DataError(f"A boundary can be drawn over two predictors, not {points.shape[1]}.")
    return floats(points.iloc[:, 0]), floats(points.iloc[:, 1])


def _area(share: Any) -> Any:
    return _SMALLEST_AREA + (_LARGEST_AREA - _SMALLEST_AREA) * share


def _marker(marker: str, colour: str, area: float) -> Line2D:
    return Line2D([], [], linestyle="", marker=marker, color=colour, markersize=area**0.5, mew=0, alpha=0.8)


def _draw_classes(ax: Axes, x: Array, y: Array, classes: pd.Series, areas: Array | None = None) -> list[Key]:
    """Draw each class in its own colour and marker, and return their entries for a legend."""
    codes, levels = pd.factorize(classes, sort=True)
    prefix = "" if classes.name is None else f"{short(classes.name, 16)} = "
    keys: list[Key] = []
    for code, level in enumerate(levels):
        # Once the colours repeat, the markers shift.
        colour, marker = line_style(code)["color"], MARKERS[(code + code // len(MARKERS)) % len(MARKERS)]
        cases = np.flatnonzero(codes == code)
        own_areas = None if areas is None else areas[cases]
        bulk = scatter(ax, x[cases], y[cases], colour=colour, marker=marker, areas=own_areas)
        if len(cases) > MANY:
            bulk.set_alpha(0.5)  # so that neither class hides the other
        if len(cases) > MANY and areas is not None:
            big = cases[most_notable(areas[cases] - _SMALLEST_AREA, _MOST_ENLARGED)]
            ax.scatter(
                x[big],
                y[big],
                areas[big] * ink_factor(marker),
                colour,
                marker=marker,
                edgecolors="white",
                lw=0.5,
                zorder=1.5,
            )
            add_note(ax, f"sizes for each class's top {_MOST_ENLARGED}")
        keys.append((_marker(marker, colour, 36), prefix + short(level, 20)))
    return keys


def _grid(ax: Axes) -> tuple[Array, Array]:
    """Fix the limits around the cases, and lay a grid over them."""
    ax.margins(0.07)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    across, up = np.meshgrid(np.linspace(*ax.get_xlim(), _GRID), np.linspace(*ax.get_ylim(), _GRID))
    return across, up


def _scores(decision: Decision, grid: tuple[Array, Array]) -> Array:
    scores = np.asarray(decision(np.column_stack([side.ravel() for side in grid])), float)
    return scores.reshape(_GRID, _GRID, *scores.shape[1:])


def _boundary(ax: Axes, grid: tuple[Array, Array], scores: Array, style: Any) -> Line2D:
    if scores.ndim == 2:
        return _contour(ax, grid, scores, [0], style)
    for region in np.moveaxis(scores, 2, 0):
        if (region > 0).any():
            # Neighbours share a border, where their dashes would fill each other's gaps.
            _contour(ax, grid, region, [0], {**style, "linestyle": "-"})
    return Line2D([], [], **{**style, "linestyle": "-"})


def _contour(ax: Axes, grid: tuple[Array, Array], scores: Array, levels: list[int], style: Any) -> Line2D:
    """Draw those of the levels that the scores cross, and return a line for the legend."""
    if crossed := [level for level in levels if (scores < level).any() and (scores > level).any()]:
        looks: dict[str, Any] = {f"{name}s": [value] for name, value in style.items()}
        ax.contour(*grid, scores, levels=crossed, zorder=2, **looks)
    elif levels == [0]:
        add_note(ax, "a boundary lies outside the plot")
    return Line2D([], [], **style)
