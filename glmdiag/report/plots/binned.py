"""Averages within bins, for responses whose single residuals say little."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmdiag._typing import Array
from glmdiag.report.numbers import count_of
from glmdiag.report.plots._canvas import (
    BLUE,
    GREY,
    GUIDE,
    PALE,
    RED,
    add_note,
    label_ticks,
    name_axes,
    one_axes,
)
from glmdiag.report.plots._points import floats

_HISTOGRAM_BARS, _HISTOGRAM_HEIGHT = 50, 0.08  # of the axes
_MOST_TICKS = 30


def binned_residual_plot(
    bins: pd.DataFrame, *, xlabel: str, level: float, ticks: pd.Index | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each bin's mean `residual` at its `x`, within a band of `reach` to either side of 0.

    With `ticks`, the bins are categories with those names.
    """
    ax = one_axes(ax)
    x, residual, reach = (floats(bins[name]) for name in ("x", "residual", "reach"))
    if ticks is None and len(x) > 2:
        ax.fill_between(x, -reach, reach, color=PALE, alpha=0.45, linewidth=0)
    else:
        ax.vlines(x, -reach, reach, color=PALE, alpha=0.6, linewidth=min(10, 200 / len(x)))
        ax.margins(x=0.15)
    ax.axhline(0, **GUIDE)
    outside = np.abs(residual) > reach
    for which, colour, marker in ((~outside, BLUE, "o"), (outside, RED, "D")):
        ax.scatter(x[which], residual[which], s=22, color=colour, marker=marker, linewidths=0, zorder=2)
    add_note(
        ax, f"{outside.sum():,} of {count_of(len(x), 'bin')} outside the model's {100 * level:.6g}% band"
    )
    name_axes(ax, xlabel, "Mean of observed less fitted")
    if ticks is not None:
        step = 1 + (len(x) - 1) // _MOST_TICKS
        label_ticks(ax, x[::step].tolist(), ticks[::step])
    return ax


def calibration_plot(
    bins: pd.DataFrame, fitted: Array, weights: Array, *, level: float, ax: Axes | None = None
) -> Axes:
    """Draw each bin's `observed` proportion, between its `lower` and `upper` limits, against its mean `x`.

    Along the bottom is a histogram of the `fitted` probabilities.
    """
    ax = one_axes(ax)
    x, observed, lower, upper = (floats(bins[name]) for name in ("x", "observed", "lower", "upper"))
    top = min(1.0, 1.05 * max(np.nanmax(upper), fitted.max()))  # rare events would otherwise fill one corner
    ax.plot(x, observed, color=BLUE, linewidth=1, marker="o", markersize=4.5)
    ax.vlines(x, lower, upper, color=BLUE, linewidth=1, alpha=0.6)
    ax.plot([0, top], [0, top], **GUIDE)
    counts, edges = np.histogram(fitted, _HISTOGRAM_BARS, (0, top), weights=weights)
    floor = -1.25 * _HISTOGRAM_HEIGHT * top
    heights = floor + _HISTOGRAM_HEIGHT * top * counts / counts.max()
    ax.stairs(heights, edges, baseline=floor, fill=True, color=GREY, alpha=0.5, linewidth=0)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(floor, 1.02 * top))
    ax.set_yticks([tick for tick in ax.get_yticks() if 0 <= tick <= top + 1e-12])
    add_note(ax, f"{count_of(len(x), 'bin')}, with {100 * level:.6g}% Wilson intervals; dotted: equal")
    name_axes(ax, "Fitted probability", "Observed proportion")
    return ax
