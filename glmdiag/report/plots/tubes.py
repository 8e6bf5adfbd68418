"""A regression whose loss has kinks: its curve through the data, and influence against the residual."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmdiag._typing import Array
from glmdiag.report.plots._callouts import name_cases
from glmdiag.report.plots._canvas import GREY, RED, Key, add_legend, name_axes, one_axes
from glmdiag.report.plots._points import check_same_length, floats, note_missing, scatter


def fitted_curve(
    x: pd.Series,
    y: pd.Series,
    influence: pd.Series,
    grid: Array,
    curves: dict[str, Array],
    *,
    epsilon: float = 0.0,
    ax: Axes | None = None,
    label: int = 3,
) -> Axes:
    """Draw the cases, naming the most influential, and `curves` over `grid`: the fit, and perhaps one other."""
    check_same_length(x=x, y=y, influence=influence)
    ax = one_axes(ax)
    scatter(ax, floats(x), floats(y))
    keys: list[Key] = []
    for (name, curve), (colour, dashes) in zip(curves.items(), [("black", "-"), (RED, "--")], strict=False):
        keys.append((ax.plot(grid, curve, color=colour, linestyle=dashes, linewidth=1.3)[0], name))
    if epsilon:
        fit = next(iter(curves.values()))
        keys.append(
            (ax.fill_between(grid, fit - epsilon, fit + epsilon, color=GREY, alpha=0.25, lw=0), "Tube")
        )
    add_legend(ax, keys)
    name_cases(ax, floats(x), floats(y), x.index, floats(influence), label, ring=True)
    name_axes(ax, x.name, y.name)
    return ax


def influence_by_residual(
    residual: pd.Series,
    influence: pd.Series,
    *,
    ylabel: str,
    epsilon: float = 0.0,
    ax: Axes | None = None,
    label: int = 3,
) -> Axes:
    """Draw influence against the residual, with a line at each kink of the loss."""
    check_same_length(residual=residual, influence=influence)
    ax = one_axes(ax)
    x, y = floats(residual), floats(influence)
    scatter(ax, x, y)
    note_missing(ax, x, y, residual.index)
    lines = [
        ax.axvline(kink, color=GREY, linewidth=0.9, linestyle="--") for kink in np.unique([-epsilon, epsilon])
    ]
    add_legend(ax, [(lines[0], "Edge of the tube" if epsilon else "On the fit")])
    name_cases(ax, x, y, residual.index, y, label, ring=True)
    name_axes(ax, "Residual", ylabel)
    return ax
