"""Residuals case by case: the four panels of R's plot.lm, and quantile residuals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy.special import ndtri

from glmdiag._typing import Array
from glmdiag.report.plots._callouts import name_cases
from glmdiag.report.plots._canvas import GREY, GUIDE, add_legend, axes_grid, name_axes, one_axes, set_title
from glmdiag.report.plots._points import add_smooth, complete, floats, largest, note_missing, scatter


def diagnostic_panels(
    frame: pd.DataFrame, n_params: float, *, score_name: str, normal: bool, ax: Any = None, label: int = 3
) -> NDArray[Any]:
    """Draw panels 1, 2, 3 and 5 of R's plot.lm, and return their axes, two by two.

    `frame` has the columns `score`, `residual`, `rstandard`, `hat` and `cooks_distance`. Unless the residuals
    should be `normal`, those are Pearson's, the smooths are not robust, and the Q-Q plot is a half-normal one of
    the column `deviance`, the standardised deviance residuals.
    """
    axes = axes_grid(2, 2, ax)
    score, residual, rstandard = (floats(frame[name]) for name in ("score", "residual", "rstandard"))
    index, size, name = frame.index, np.abs(rstandard), _standardised(normal)

    _against_score(axes[0, 0], score, residual, index, label, robust=normal)
    axes[0, 0].axhline(0, **GUIDE)
    name_axes(axes[0, 0], score_name, "Residual" if normal else "Pearson residual")

    ordered = rstandard if normal else np.abs(floats(frame["deviance"]))
    _quantile_plot(axes[0, 1], ordered, index, label, normal=normal)
    _quartile_line(axes[0, 1], ordered[~np.isnan(ordered)], normal=normal)
    names = ("Normal quantile", name) if normal else ("Half-normal quantile", "|Std. deviance residual|")
    name_axes(axes[0, 1], *names)

    _against_score(axes[1, 0], score, np.sqrt(size), index, label, robust=normal)
    axes[1, 0].set_ylim(bottom=0)
    name_axes(axes[1, 0], score_name, f"√|{name}|")

    leverage_plot(frame, n_params, normal=normal, ax=axes[1, 1], label=label)
    add_smooth(axes[1, 1], floats(frame["hat"]), rstandard, robust=normal)

    titles = ("Residuals and fit", "Normal Q-Q" if normal else "Half-normal Q-Q", "Scale and location")
    for panel, title in zip(axes.flat, (*titles, "Residuals and leverage"), strict=True):
        set_title(panel, title)
    return axes


def quantile_residual_panels(
    score: pd.Series, residuals: pd.Series, *, score_name: str, name: str, ax: Any = None, label: int = 3
) -> NDArray[Any]:
    """Draw residuals that should be standard normal: against the score, and against normal quantiles."""
    axes = against, ordered = axes_grid(1, 2, ax)
    values = floats(residuals)
    _against_score(against, floats(score), values, residuals.index, label, robust=False)
    against.axhline(0, **GUIDE)
    name_axes(against, score_name, name)
    set_title(against, "Residuals and fit")
    _quantile_plot(ordered, values, residuals.index, label, normal=True)
    ordered.axline((0, 0), slope=1, **GUIDE)  # not through the quartiles, which would hide overdispersion
    name_axes(ordered, "Normal quantile", name)
    set_title(ordered, "Normal Q-Q")
    return axes


def leverage_plot(
    frame: pd.DataFrame, n_params: float, *, normal: bool = True, ax: Axes | None = None, label: int = 3
) -> Axes:
    """Draw `rstandard` against `hat`, with contours of `cooks_distance`, whose largest cases are named."""
    ax = one_axes(ax)
    hat, rstandard, distance = (floats(frame[name]) for name in ("hat", "rstandard", "cooks_distance"))
    scatter(ax, hat, rstandard)
    note_missing(ax, hat, rstandard, frame.index, most=1)
    ax.axhline(0, **GUIDE)
    ax.margins(y=0.1)
    # Fix the limits now, since the contours run off to infinity.
    right = 1.08 * largest(hat[complete(hat, rstandard)]) or 1.0
    ax.set(xlim=(0, right), ylim=ax.get_ylim())
    ax.locator_params(axis="x", nbins=5)
    if n_params > 0:
        _cook_contours(ax, min(right, 1.0), n_params, largest(distance))
    name_cases(ax, hat, rstandard, frame.index, distance, label)
    name_axes(ax, "Leverage", _standardised(normal))
    return ax


def _standardised(normal: bool) -> str:
    return "Standardised residual" if normal else "Std. Pearson residual"


def _against_score(ax: Axes, score: Array, y: Array, index: pd.Index, label: int, *, robust: bool) -> None:
    scatter(ax, score, y)
    note_missing(ax, score, y, index)
    add_smooth(ax, score, y, robust=robust)
    name_cases(ax, score, y, index, np.abs(y), label)
    ax.margins(y=0.08)


def _quantile(p: Array, normal: bool) -> Array:
    return ndtri(p if normal else (1 + p) / 2)


def _quantile_plot(ax: Axes, values: Array, index: pd.Index, label: int, *, normal: bool) -> None:
    n = int(np.count_nonzero(~np.isnan(values)))
    order = np.argsort(values)[:n]  # NaN sorts last
    shift = 3 / 8 if n <= 10 else 1 / 2  # R's ppoints
    expected = np.full(len(values), np.nan)
    expected[order] = _quantile((np.arange(1, n + 1) - shift) / (n + 1 - 2 * shift), normal)
    scatter(ax, expected, values)
    note_missing(ax, expected, values, index)
    name_cases(ax, expected, values, index, np.abs(values), label)


def _quartile_line(ax: Axes, values: Array, *, normal: bool) -> None:
    if len(values) > 1:
        quartiles = np.array([0.25, 0.75])
        first, third = zip(_quantile(quartiles, normal), np.quantile(values, quartiles), strict=True)
        ax.axline(first, third, **GUIDE)


def _cook_contours(ax: Axes, right: float, n_params: float, worst: float) -> None:
    """Draw where r^2 h / (p (1 - h)) is constant."""
    hat = np.linspace(0, right, 201)[1:]
    keys = []
    for level, dashes in zip(_contour_levels(worst), [(0, (2, 2)), (0, (6, 2))], strict=True):
        residual = np.sqrt(level * n_params * (1 - hat) / hat)
        lines = ax.plot(hat, residual, hat, -residual, color=GREY, linewidth=0.9, linestyle=dashes)
        keys.append((lines[0], f"{level:g}"))
    add_legend(ax, keys, title="Cook's distance")


def _contour_levels(worst: float) -> tuple[float, float]:
    """Use R's 0.5 and 1, unless they lie far off the plot; then use round levels that the cases reach."""
    if worst >= 0.4 or worst <= 0:
        return 0.5, 1.0
    power = 10.0 ** np.floor(np.log10(worst))
    level = max(step for step in (0.5, 1, 2, 5) if step * power <= worst) * power
    return level / 2, level
