"""Which cases make which columns enter or leave a lasso."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes

from glmdiag._checks import whole_number
from glmdiag.report.plots._canvas import (
    AS_TYPED,
    BLUE,
    GREY,
    GUIDE,
    PALE,
    RED,
    Key,
    add_legend,
    add_note,
    name_axes,
    one_axes,
    pyplot_figure,
    short,
)
from glmdiag.report.plots.cases import label_positions

_MOST_LINES = 25


def selection_plot(
    lines: Sequence[tuple[str, bool, list[int]]],
    labels: pd.Index,
    *,
    noun: str,
    label: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """Draw, for each of `lines`, a column's name, whether it is selected, and the positions that switch it."""
    counts = Counter(unit for _, _, units in lines for unit in units)
    named = sorted(unit for unit, _ in counts.most_common(whole_number("label", label, low=0)))
    shown = lines[:_MOST_LINES]
    ax = one_axes(pyplot_figure(7.4, max(2.6, 1.5 + 0.22 * len(shown))).subplots() if ax is None else ax)
    ax.hlines(range(len(shown)), -0.5, len(labels) - 0.5, color=PALE, linewidth=0.6, zorder=1)
    keys: list[Key] = []
    for selected, name, colour, marker in ((True, "leaves", RED, "v"), (False, "enters", BLUE, "^")):
        points = [(unit, row) for row, line in enumerate(shown) if line[1] == selected for unit in line[2]]
        if points:
            across, down = zip(*points, strict=True)
            area, many = (26, False) if len(points) < 2000 else (8, True)
            keys.append(
                (
                    ax.scatter(across, down, s=area, color=colour, marker=marker, zorder=3, rasterized=many),
                    name,
                )
            )
    for number, unit in enumerate(named):
        top = -0.7 - 0.05 * (len(shown) + 6) * (number % 3)
        ax.vlines(unit, top, len(shown) - 0.5, **GUIDE)
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        ax.text(
            unit,
            top,
            short(labels[unit], 14),
            ha="center",
            va="bottom",
            fontsize="x-small",
            bbox=box,
            **AS_TYPED,
        )
    ax.set_yticks(
        range(len(shown)), [f"{short(name, 24)} ({len(units):,})" for name, _, units in shown], **AS_TYPED
    )
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(max(len(shown), 1) - 0.5, -0.8 - 0.05 * (len(shown) + 6) * min(len(named), 3))
    ax.set_xlim(-0.5 - 0.02 * len(labels), 1.02 * len(labels) - 0.5)
    if not shown:
        ax.text(
            0.5,
            0.5,
            f"No single {noun} changes the selection",
            ha="center",
            color=GREY,
            transform=ax.transAxes,
        )
    if len(lines) > len(shown):
        add_note(ax, f"{len(shown)} of {len(lines):,} columns drawn")
    name_axes(ax, f"Deleted {noun}", f"Column (number of {noun}s)")
    label_positions(ax, labels)
    add_legend(ax, keys, title="The column")
    return ax
