"""One marker for each case: index plots, one step against exact, and added variables."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from glmdiag._typing import Array, BoolArray
from glmdiag.errors import DataError
from glmdiag.report.numbers import format_count, format_number
from glmdiag.report.plots._callouts import name_cases
from glmdiag.report.plots._canvas import (
    BLUE,
    GREY,
    GUIDE,
    RED,
    Key,
    add_legend,
    add_note,
    given_axes,
    label_ticks,
    name_axes,
    one_axes,
    pyplot_figure,
    set_title,
    short,
)
from glmdiag.report.plots._points import (
    MANY,
    check_same_length,
    complete,
    floats,
    largest,
    note_missing,
    scatter,
)

_MOST_STEMS = 300
_MOST_PANELS = 24
_MOST_TICKS = 20  # up to here, every case is marked on the axis
_FAR = 2.0  # times the largest value


def index_plot(
    values: pd.Series,
    *,
    ylabel: str,
    cutoff: float | None = None,
    two_sided: bool = False,
    noun: str = "case",
    why_missing: str = "undefined",
    ax: Axes | None = None,
    label: int = 3,
) -> Axes:
    """Draw one value for each case, evenly spaced, with a line at `cutoff` (and its negative, if `two_sided`).

    A cut-off far beyond every value is only stated, since its line would flatten the plot.
    """
    ax = one_axes(ax)
    x, y = np.arange(len(values), dtype=float), floats(values)
    if len(y) <= _MOST_STEMS:
        ax.vlines(x, 0, y, color=BLUE, linewidth=0.8, alpha=0.5)
    scatter(ax, x, y)
    if len(missing := x[np.isnan(y)][:MANY]):
        ax.scatter(missing, 0 * missing, s=30, color=RED, marker="x", linewidths=1.3, zorder=2.6)
    note_missing(ax, x, y, values.index, noun=noun, why=f"{why_missing} (\N{MULTIPLICATION SIGN})", most=4)
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0.5)
    if cutoff is not None and math.isfinite(cutoff):
        name = f"cut-off {'±' * two_sided}{format_number(cutoff, 3)}"
        near = not 0 < _FAR * largest(np.abs(y)) < cutoff
        for level in (cutoff, -cutoff)[: near * (1 + two_sided)]:
            ax.axhline(level, color=RED, linewidth=0.9, linestyle="--")
        add_note(ax, f"dashed: {name}" if near else f"{name} is far off the scale")
    ax.margins(y=0.1)
    name_cases(ax, x, y, values.index, np.abs(y), label)
    names = [name for name in values.index.names if name is not None]
    name_axes(ax, tuple(names) or noun.capitalize(), ylabel)
    label_positions(ax, values.index)
    return ax


def index_panels(
    values: pd.DataFrame, *, ylabel: str, cutoff: float | None = None, ax: Any = None, label: int = 3
) -> NDArray[Any]:
    """Draw a two-sided index plot of each column, and return the axes in a flat array.

    A new figure holds at most 24 panels: those with the largest values, and it says so.
    """
    if values.shape[1] == 0:
        raise DataError("There are no columns to plot; give at least one.")
    if ax is None:
        values, axes = _new_panels(values)
    else:
        axes = given_axes(ax, values.shape[1])
    for panel, (name, column) in zip(axes, values.items(), strict=True):
        index_plot(column, ylabel=ylabel, cutoff=cutoff, two_sided=True, ax=panel, label=label)
        set_title(panel, short(name, 26))
    return axes


def exact_against_one_step(
    one_step: pd.Series, exact: pd.Series, *, name: str, ax: Axes | None = None, label: int = 3
) -> Axes:
    """Draw true deletion against its one-step approximation, naming the cases where they differ most."""
    check_same_length(one_step=one_step, exact=exact)
    ax = one_axes(ax)
    x, y = floats(one_step), floats(exact)
    scatter(ax, x, y)
    note_missing(ax, x, y, exact.index, most=4)
    add_legend(ax, [(ax.axline((0, 0), slope=1, **GUIDE), "Equal")])
    # Where the two agree to rounding, as in least squares, the largest values are the notable ones.
    gap = np.abs(y - x)
    differ = largest(gap) > 1e-6 * largest(np.abs(y))
    name_cases(ax, x, y, exact.index, gap if differ else np.abs(y), label)
    ax.locator_params(nbins=6)
    name_axes(ax, f"{name}, one step", f"{name}, exact")
    return ax


def added_variable_plot(
    x: pd.Series,
    y: pd.Series,
    *,
    term: str,
    response: str,
    slope: float,
    weights: Any = None,
    marked: BoolArray | None = None,
    slope_without: float | None = None,
    ax: Axes | None = None,
    label: int = 3,
) -> Axes:
    """Draw the response against a term, both adjusted for the other terms, with the `marked` cases apart.

    Marker area shows the weight. The cases named are those that pull hardest on the slope, among the marked
    ones if there are any.
    """
    check_same_length(x=x, y=y, weights=weights, marked=marked)
    ax = one_axes(ax)
    across, up = floats(x), floats(y)
    weight = np.ones(len(x)) if weights is None else np.nan_to_num(floats(weights))
    dropped = np.zeros(len(x), dtype=bool) if marked is None else np.asarray(marked, dtype=bool)

    areas = None
    if len(x) <= MANY and len(np.unique(weight)) > 1:
        areas = 4 + 40 * weight / largest(weight)
        add_note(ax, "area shows weight")
    scatter(ax, np.where(dropped, np.nan, across), up, areas=areas)
    note_missing(ax, across, up, x.index)
    keys = _slope_line(ax, (0.0, 0.0), slope, "All cases", color="black")
    pull = np.abs(weight * across * (up - np.nan_to_num(slope) * across))
    if dropped.any():
        marks = scatter(ax, across[dropped], up[dropped], colour=RED, marker="^")
        marks.set(alpha=1, sizes=[32 if dropped.sum() <= _MOST_STEMS else 10], zorder=2.5)
        keys.append((marks, f"Dropped ({format_count(dropped.sum())})"))
        pull = np.where(dropped, pull, np.nan)
    if slope_without is not None:
        centre = _centre(across, up, weight * ~dropped)
        keys += _slope_line(ax, centre, slope_without, "Without them", color=RED, linestyle="--")
    add_legend(ax, keys)
    name_cases(ax, across, up, x.index, pull, label, ring=bool(dropped.any()))
    name_axes(ax, f"{term} | others", f"{response} | others")
    return ax


def label_positions(ax: Axes, index: pd.Index) -> None:
    """Mark some positions with their cases' labels, which are names even where they are digits."""
    count = len(index)
    ticks = MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]).tick_values(0, max(count - 1, 1))
    places = [int(each) for each in (range(count) if count <= _MOST_TICKS else ticks) if 0 <= each < count]
    label_ticks(ax, places, index[places])


def _new_panels(values: pd.DataFrame) -> tuple[pd.DataFrame, NDArray[Any]]:
    """Choose the columns to show, and make a figure for them."""
    count = min(values.shape[1], _MOST_PANELS)
    columns = 1 if count == 1 else 2 if count <= 6 else 3
    rows = math.ceil(count / columns)
    figure = pyplot_figure(max(6.4, 4.4 * columns), max(3.6, 2.7 * rows))
    if count < values.shape[1]:
        sizes = np.array([largest(np.abs(floats(column))) for _, column in values.items()])
        figure.suptitle(f"The {count} of {len(sizes):,} columns with the largest values", fontsize="medium")
        values = values.iloc[:, np.sort(np.argsort(-sizes, kind="stable")[:count])]
    grid = figure.add_gridspec(rows, columns)
    return values, np.array([figure.add_subplot(grid[place]) for place in range(count)])


def _centre(x: Array, y: Array, weight: Array) -> tuple[float, float]:
    shown = complete(x, y)
    share = weight[shown] / (weight[shown].sum() or 1.0)
    return float(share @ x[shown]), float(share @ y[shown])


def _slope_line(ax: Axes, through: tuple[float, float], slope: float, name: str, **style: Any) -> list[Key]:
    if not math.isfinite(slope):
        return []
    line = ax.axline(through, slope=slope, linewidth=1.3, **style)
    return [(line, f"{name}:\nslope {format_number(slope)}")]
