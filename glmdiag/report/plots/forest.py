"""The forest plot: estimates with their intervals, one to a line."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmdiag._typing import Array, BoolArray
from glmdiag.report.numbers import format_count
from glmdiag.report.plots._canvas import (
    AS_TYPED,
    BLUE,
    GREY,
    GUIDE,
    RED,
    Key,
    add_note,
    name_axes,
    one_axes,
    pyplot_figure,
    short,
)
from glmdiag.report.plots._points import floats

_MOST_LABELLED = 70
_EXTREMES = 3  # named at each end, where there are more lines than that
_INCHES_PER_LINE = 0.17


def forest_plot(
    rows: pd.DataFrame,
    *,
    xlabel: str,
    ylabel: str = "",
    null: float = 0.0,
    reference: tuple[str, float, float, float] | None = None,
    marked: tuple[str, BoolArray] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's `estimate` between its `lower` and `upper` limits, from the top down, named by the index.

    `reference` is a name, an estimate and its limits, to draw behind all the lines. `marked` is a name and the
    lines that stand out. There is a line at `null`, unless that lies far from everything else.
    """
    estimate, lower, upper = (floats(rows[name]) for name in ("estimate", "lower", "upper"))
    few, places = len(rows) <= _MOST_LABELLED, np.arange(len(rows), dtype=float)
    if ax is None:
        ax = pyplot_figure(6.4, max(3.0, 1.3 + _INCHES_PER_LINE * len(rows)) if few else 5.0).subplots()
    ax = one_axes(ax)
    keys = [] if reference is None else [_draw_reference(ax, *reference)]
    name, apart = marked or ("", np.zeros(len(rows), bool))
    for which, colour, marker in ((~apart, BLUE, "o"), (apart, RED, "D")):
        thin = not few and which.sum() > _MOST_LABELLED
        style: dict[str, Any] = {"color": colour, "rasterized": thin, "zorder": 2 + (colour == RED)}
        width, shade = (0.6, 0.25) if thin else (1.2, 1.0)
        ax.hlines(places[which], lower[which], upper[which], linewidth=width, alpha=shade, **style)
        (dots,) = ax.plot(estimate[which], places[which], marker, markersize=2 if thin else 4, **style)
    keys += [(dots, name)] if apart.any() else []

    left, right = ax.dataLim.intervalx
    if left - (right - left) <= null <= right + (right - left):
        ax.axvline(null, **GUIDE)
    name_axes(ax, xlabel, ylabel if few or not ylabel else f"{ylabel} (rank)")
    (_name_every_line if few else _name_extremes)(ax, rows.index, estimate)
    _legend_above(ax, keys)
    return ax


def _draw_reference(ax: Axes, name: str, estimate: float, lower: float, upper: float) -> Key:
    if np.isfinite(upper - lower):
        ax.axvspan(lower, upper, color=GREY, alpha=0.14, linewidth=0, zorder=0)
    return ax.axvline(estimate, color="black", linewidth=1, linestyle="--", zorder=2.5), name


def _name_every_line(ax: Axes, labels: pd.Index, estimate: Array) -> None:
    ax.set_yticks(range(len(labels)), [short(label) for label in labels], **AS_TYPED)
    ax.tick_params(axis="y", length=0, labelsize="small" if len(labels) <= 30 else "x-small")
    ax.set_ylim(len(labels) - 0.3, -0.7)
    across = ax.get_yaxis_transform()
    for place in np.flatnonzero(np.isnan(estimate)).tolist():
        ax.text(0.01, place, "no estimate", transform=across, va="center", fontsize="x-small", color=RED)


def _name_extremes(ax: Axes, labels: pd.Index, estimate: Array) -> None:
    """Neighbouring lines are too close to be named at their own heights, so names fan out from them."""
    missing, count = np.isnan(estimate), len(labels)
    order = np.argsort(estimate, kind="stable")[: count - missing.sum()]
    ends = order[:_EXTREMES], order[_EXTREMES:][::-1][:_EXTREMES]
    for end, side, start, step in zip(ends, (-1, 1), (0.9, 0.1), (-0.05, 0.05), strict=True):
        for rank, place in enumerate(end.tolist()):
            ax.annotate(
                short(labels[place], 18),
                (estimate[place], place),
                (0.5 + 0.47 * side, start + step * rank),
                textcoords="axes fraction",
                ha="left" if side < 0 else "right",
                va="center",
                fontsize="x-small",
                bbox={"facecolor": "white", "edgecolor": "none", "pad": 1},
                arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.5},
                **AS_TYPED,
            )
    ax.set_ylim(1.02 * count, -0.02 * count)
    ax.set_yticks([0, count - 1], ["1", format_count(count)])
    if missing.any():
        named, more = labels[missing][:_EXTREMES], missing.sum() - _EXTREMES
        rest = f" and {format_count(more)} more" if more > 0 else ""
        add_note(ax, f"no estimate: {'; '.join(short(label, 12) for label in named)}{rest}")


def _legend_above(ax: Axes, keys: list[Key]) -> None:
    """Inside the axes it would hide some line."""
    if keys:
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.1}
        columns = 1 if ax.get_title("right") else len(keys)
        ax.legend(*zip(*keys, strict=True), ncols=columns, fontsize="small", frameon=False, **place)
