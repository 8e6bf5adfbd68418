"""A forest plot of one fit's coefficients, with their values written beside it."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from glmdiag.report.numbers import format_decimals, format_interval
from glmdiag.report.plots._canvas import AS_TYPED, GUIDE, one_axes, pyplot_figure, short
from glmdiag.report.plots.forest import forest_plot
from glmdiag.report.side_by_side import REFERENCE

MOST_COEFFICIENTS = 70
_INCHES_PER_LINE = 0.27


def coefficient_plot(rows: pd.DataFrame, *, xlabel: str, ratios: bool, ax: Axes | None = None) -> Axes:
    """Draw each `estimate` between its `lower` and `upper` limits; `ratios` go on a log scale, about 1.

    Rows marked as a `reference` have no interval.
    """
    if ax is None:
        ax = pyplot_figure(6.8, 1.0 + _INCHES_PER_LINE * max(len(rows), 3)).subplots()
    ax = one_axes(ax)
    if ratios:
        ax.set_xscale("log")
    forest_plot(rows, xlabel=xlabel, null=np.nan, ax=ax)
    ax.axvline(float(ratios), **GUIDE)  # however far off: each coefficient is read against it
    places = np.arange(len(rows))
    ax.set_yticks(places, [short(name, 40) for name in rows.index], **AS_TYPED)
    values = ax.secondary_yaxis("right")
    values.set_yticks(places, [_text(row) for _, row in rows.iterrows()], **AS_TYPED)
    values.tick_params(length=0, labelsize="small")
    values.spines["right"].set_visible(False)
    if ratios:
        _ratio_ticks(ax)
    else:
        ax.locator_params(axis="x", nbins=6)
    return ax


def _text(row: pd.Series) -> str:
    if row["reference"] or np.isnan(row["estimate"]):
        return REFERENCE * bool(row["reference"])
    estimate, limits = row["estimate"], row[["lower", "upper"]].to_numpy(float)
    # Enough decimals for two digits of the interval's width, or of an estimate that has none.
    size = np.ptp(limits) if np.isfinite(limits).all() else abs(estimate) / 10
    digits = (
        int(np.clip(1 - np.floor(np.log10(size)), 0 if size >= 100 else 2, 6)) if 0 < size < np.inf else 2
    )
    interval = "" if np.isnan(limits).all() else f"  {format_interval(limits[0], limits[1], digits)}"
    return format_decimals(estimate, digits) + interval


def _ratio_ticks(ax: Axes) -> None:
    """Plain numbers such as 0.5, 1 and 2, whatever the range."""
    low, high = ax.get_xlim()
    decades = np.log10(high) - np.log10(low)
    steps = (1.0, 2.0, 5.0) if decades < 3 else (1.0,)
    ax.xaxis.set_major_locator(
        MaxNLocator(6, steps=[1, 2, 5, 10]) if decades < 0.8 else LogLocator(subs=steps)
    )
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
