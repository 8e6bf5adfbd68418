"""Curves: against the number dropped, the penalty and the sample size."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmdiag._typing import Array
from glmdiag.report.numbers import format_count, format_number
from glmdiag.report.plots._callouts import call_out
from glmdiag.report.plots._canvas import (
    BLUE,
    GUIDE,
    MARKERS,
    RED,
    Key,
    add_legend,
    count_along_x,
    line_style,
    name_axes,
    one_axes,
    short,
)
from glmdiag.report.plots._points import complete, floats

_MOST_MARKERS = 40
_BAND: dict[str, Any] = {"color": BLUE, "alpha": 0.16, "linewidth": 0}


def subset_curve(
    curve: pd.Series,
    *,
    ylabel: str,
    unit: str = "cases",
    predicted: pd.Series | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a quantity against the number of `unit` dropped, which is the index, and its `predicted` value."""
    ax = one_axes(ax)
    keys = [(_curve(ax, curve), "Refitted")]
    if predicted is not None:
        keys.append((_curve(ax, predicted, color=RED, linestyle="--", marker=""), "First-order\nprediction"))
        add_legend(ax, keys)
    bottom, top = ax.get_ylim()
    if bottom < 0 < top:
        ax.axhline(0, **GUIDE)
    _dropped_axis(ax, unit, ylabel)
    return ax


def robustness_curve(
    curve: pd.DataFrame,
    *,
    ylabel: str,
    unit: str,
    marks: Mapping[str, int],
    others: Mapping[str, tuple[int, float, float]] | None = None,
    null: float = 0.0,
    ax: Axes | None = None,
) -> Axes:
    """Draw an `estimate` between its `lower` and `upper` limits, against the number of `unit` dropped.

    `marks` says after how many each change of conclusion comes. `others` has the changes that sets off this curve
    make: how many they drop, and their own estimate and the half-width of its interval.
    """
    ax = one_axes(ax)
    dropped = floats(curve.index)
    band = ax.fill_between(dropped, floats(curve["lower"]), floats(curve["upper"]), **_BAND)
    keys: list[Key] = [(_curve(ax, curve["estimate"]), "Statistic" if np.isnan(null) else "Estimate")]
    keys += [(band, "Interval")] * bool(curve["lower"].notna().any())
    if not np.isnan(null):
        ax.axhline(null, color="black", linewidth=0.8)
    points: dict[tuple[int, float], list[str]] = {}
    if marks and len(known := curve["estimate"].dropna()):
        for name, count in marks.items():
            height = float(np.interp(count, floats(known.index), floats(known)))
            points.setdefault((count, height), []).append(name)
        for count, _ in points:
            ax.axvline(count, **{**GUIDE, "color": RED})
        across, up = np.transpose(list(points))
        ax.scatter(across, up, s=36, color=RED, marker="D", zorder=3)
    if others:
        counts, estimates, reaches = np.transpose(list(others.values()))
        ax.vlines(counts, estimates - reaches, estimates + reaches, color=RED, linewidth=1)
        apart = ax.scatter(counts, estimates, s=36, facecolors="white", edgecolors=RED, marker="D", zorder=3)
        keys.append((apart, "Another set"))
        for name, (count, estimate, _) in others.items():
            points.setdefault((count, estimate), []).append(name)
    places = sorted(points)
    texts = [f"{', '.join(short(name, 40) for name in points[at])}: {format_count(at[0])}" for at in places]
    across, up = np.reshape(places, (-1, 2)).T
    call_out(ax, across, up, texts, clearance=2)
    add_legend(ax, keys)
    _dropped_axis(ax, unit, ylabel)
    return ax


def tuning_curve(
    error: pd.Series,
    *,
    best: float,
    ylabel: str,
    se: pd.Series | None = None,
    complexity: pd.Series | None = None,
    by_gamma: Mapping[Any, pd.Series] | None = None,
    best_gamma: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw an error against the penalty, which is the index, with one standard error to either side."""
    ax = one_axes(ax)
    order = np.argsort(floats(error.index))
    lam, value = floats(error.index)[order], floats(error)[order]
    if (lam > 0).all():
        ax.set_xscale("log")
    elif (lam > 0).any():
        ax.set_xscale("symlog", linthresh=lam[lam > 0].min())  # leaves a place for no penalty at all
    line = _curve(ax, error.iloc[order])
    chosen = ax.axvline(best, color=RED, linewidth=1, linestyle="--")
    keys: list[Key] = [(chosen, f"Best:\nlam = {format_number(best)}")]
    if se is not None:
        spread = floats(se)[order]
        keys.append((ax.fill_between(lam, value - spread, value + spread, **_BAND), "±1 standard\nerror"))
    others = iter(range(2, 2 + len(by_gamma or ())))
    for gamma, values in (by_gamma or {}).items():
        own = (
            line
            if gamma == best_gamma
            else _curve(ax, values, **{"linewidth": 1, **line_style(next(others))}, marker="")
        )
        keys.append((own, f"gamma = {gamma:.3g}"))
    add_legend(ax, keys)
    name_axes(ax, "Penalty lam", ylabel)
    if complexity is not None and len(known := complexity.sort_index().dropna()):
        _complexity_above(ax, known)
    return ax


def _complexity_above(ax: Axes, complexity: pd.Series) -> None:
    """As in glmnet's plots, with those left out that would overlap."""
    places = ax.xaxis.get_transform().transform(floats(complexity.index))
    last, above = (
        -np.inf,
        {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points", "ha": "center"},
    )
    for place, (lam, value) in zip(places, complexity.items(), strict=True):
        if place - last >= 0.085 * np.ptp(places):
            text = f"{value:,.{0 if value >= 100 or not value % 1 else 1}f}"
            ax.annotate(text, (lam, 1), (0, 4), fontsize="small", **cast(Any, above))
            last = place
    ax.set_title("Complexity (degrees of freedom)", fontsize="medium", pad=19)


def convergence_plot(
    errors: pd.DataFrame,
    *,
    slopes: Mapping[Any, float],
    ylabel: str = "Mean squared error",
    ax: Axes | None = None,
) -> Axes:
    """Draw each column against the sample size, which is the index, on log scales with a 1/n guide."""
    ax = one_axes(ax)
    sizes = floats(errors.index)
    keys: list[Key] = []
    starts = []
    for number, (name, column) in enumerate(errors.items()):
        values = _positive(floats(column))
        (line,) = ax.plot(sizes, values, marker=MARKERS[number % len(MARKERS)], ms=4.5, **line_style(number))
        slope = slopes.get(name, np.nan)
        keys.append((line, short(name, 40) + (f" (slope {slope:.2f})" if np.isfinite(slope) else "")))
        starts += list((sizes * values)[complete(sizes, values)[:1]])
    if starts:
        # Just under the lowest curve, so that the eye can compare their slopes.
        keys.append((ax.plot(sizes, 0.5 * min(starts) / sizes, **{**GUIDE, "linewidth": 1.2})[0], "1/n"))
        ax.set(xscale="log", yscale="log")
        if len(sizes) <= 8:
            ax.set_xticks(sizes, [format_count(size) for size in sizes])
            ax.set_xticks([], minor=True)
    add_legend(ax, keys)
    name_axes(ax, "Sample size n", ylabel)
    return ax


def _curve(ax: Axes, values: pd.Series, **style: Any) -> Any:
    marker = "o" if len(values) <= _MOST_MARKERS else ""
    style = {"color": BLUE, "linewidth": 1.6, "marker": marker, "markersize": 4, **style}
    return ax.plot(floats(values.index), floats(values), **style)[0]


def _dropped_axis(ax: Axes, unit: str, ylabel: str) -> None:
    name_axes(ax, f"Number of {unit} dropped", ylabel)
    count_along_x(ax)


def _positive(values: Array) -> Array:
    return np.where(values > 0, values, np.nan)
