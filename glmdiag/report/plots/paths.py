"""What happens as one case's weight falls from 1 to 0."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from glmdiag._checks import whole_number
from glmdiag._typing import Array
from glmdiag.report.plots._canvas import (
    BLUE,
    GREY,
    PALE,
    RED,
    Key,
    add_legend,
    add_note,
    line_style,
    name_axes,
    one_axes,
    short,
)
from glmdiag.report.plots._points import floats

_MOST_GREY_CURVES = 400
_MOST_NAMED = 8


def influence_graphs(
    curves: Sequence[tuple[object, Array, Array]], *, ylabel: str, ax: Axes | None = None, label: int = 3
) -> Axes:
    """Draw each case's influence against its weight.

    `curves` holds (label, omega, value) in falling order of importance. The first `label` are coloured and
    named, and the rest are grey. An omega that repeats is a jump.
    """
    named = min(whole_number("label", label, low=0), len(curves))
    ax = one_axes(ax)
    keys: list[Key] = []
    for number in range(named):
        case, omega, value = curves[number]
        (line,) = ax.plot(
            omega, floats(value), linewidth=1.8, zorder=3 - number / named, **line_style(number)
        )
        keys.append((line, short(case, 20) + " (no fit at 0)" * bool(np.isnan(floats(value)[-1]))))
    if rest := _grey_positions(named, len(curves)):
        lines = [np.column_stack([curves[position][1], floats(curves[position][2])]) for position in rest]
        grey = LineCollection(lines, colors=PALE, linewidths=0.7, zorder=1)
        ax.add_collection(grey)
        ax.autoscale_view()
        keys += [(grey, f"{len(curves) - named:,} more")] if named else []
        if len(rest) < len(curves) - named:
            add_note(ax, f"{named + len(rest):,} of {len(curves):,} curves drawn")
    add_legend(ax, keys, title="Case")
    _weight_axis(ax, "Case weight ω", ylabel)
    return ax


def score_path(
    omega: Array,
    score: Array,
    *,
    case: object,
    ylabel: str,
    breakpoints: Array | None = None,
    reference: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one case's score against its own weight. `reference` is the score that puts it on its margin."""
    ax = one_axes(ax)
    omega, score = floats(omega), floats(score)
    ax.plot(omega, score, color=BLUE, linewidth=1.8)
    keys: list[Key] = []
    if breakpoints is not None and len(breakpoints):
        order = np.argsort(omega, kind="stable")
        heights = np.interp(breakpoints, omega[order], score[order])
        # Where the score jumps, mark both ends.
        jumps = np.flatnonzero(np.diff(omega) == 0)
        ends = np.concatenate([jumps, jumps + 1])
        at, heights = np.append(breakpoints, omega[ends]), np.append(heights, score[ends])
        area = 22 if len(breakpoints) <= 40 else 7
        keys.append((ax.scatter(at, heights, s=area, color=BLUE, zorder=3), "Breakpoints"))
    if reference is not None:
        keys.append((ax.axhline(reference, color=RED, linewidth=1, linestyle="--"), "Its margin"))
        bottom, top = ax.get_ylim()
        if bottom < 0 < top:
            keys.append((ax.axhline(0, color=GREY, linewidth=0.8), "Boundary"))
    add_legend(ax, keys)
    _weight_axis(ax, f"Weight ω of case {short(case)}", ylabel)
    return ax


def coefficient_paths(curves: pd.DataFrame, *, case: object, ax: Axes | None = None) -> Axes:
    """Draw standardised coefficients against one case's weight, which is the index. The first few are named."""
    ax = one_axes(ax)
    add_legend(ax, _named_curves(ax, curves), title="Column")
    _weight_axis(ax, f"Weight ω of case {short(case)}", "Coefficient, per standard deviation")
    return ax


def margin_paths(
    curves: pd.DataFrame, *, case: object, ylabel: str, reference: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one case's margin against each other class, by its weight. The closest rivals are named first."""
    ax = one_axes(ax)
    finite = curves.where(np.isfinite(curves))
    keys = _named_curves(
        ax, finite.iloc[:, np.argsort(finite.min().to_numpy(), kind="stable")].dropna(axis=1, how="all")
    )
    if np.isinf(curves).any(axis=None):
        add_note(ax, "infinite against a class that it is separated from")
    if reference is not None:
        keys.append((ax.axhline(reference, color="black", linewidth=0.8, linestyle=":"), "On the margin"))
    add_legend(ax, keys, title="Against")
    _weight_axis(ax, f"Weight ω of case {short(case)}", ylabel)
    return ax


def _named_curves(ax: Axes, curves: pd.DataFrame) -> list[Key]:
    keys: list[Key] = []
    for number, (name, curve) in enumerate(curves.items()):
        style = line_style(number) if number < _MOST_NAMED else {"color": PALE, "zorder": 1}
        (line,) = ax.plot(floats(curves.index), floats(curve), linewidth=1.6, **style)
        keys += [(line, short(name, 20))] * (number < _MOST_NAMED)
    if (more := curves.shape[1] - _MOST_NAMED) > 0:
        keys.append((line, f"{more:,} more"))
    ax.axhline(0, color=GREY, linewidth=0.6, zorder=0.5)
    return keys


def _grey_positions(start: int, stop: int) -> list[int]:
    """Choose the unnamed curves to draw: the most important ones, and an even sample of the others."""
    if stop - start <= _MOST_GREY_CURVES:
        return list(range(start, stop))
    half = _MOST_GREY_CURVES // 2
    return [*range(start, start + half), *np.linspace(start + half, stop - 1, half).astype(int)]


def _weight_axis(ax: Axes, xlabel: str, ylabel: str) -> None:
    name_axes(ax, xlabel, ylabel)
    ax.set_xlim(-0.03, 1.03)
    ax.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0\ndeleted", "0.25", "0.5", "0.75", "1\nfull fit"])
