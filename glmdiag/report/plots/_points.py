"""Scatters that stay quick and readable at a million cases, and the smooth through them."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_rgb

from glmdiag._typing import Array, IntArray
from glmdiag.errors import DataError
from glmdiag.report.numbers import count_of
from glmdiag.report.plots._canvas import BLUE, RED, add_note, short

MANY = 4000  # more cases than this are thinned
_CELLS = 150  # along each axis; a cell is smaller than a marker
_SMOOTHED = 1000  # more cases than this are averaged in bins before smoothing
_FEW_VALUES = 8


def floats(values: Any) -> Array:
    """Return values as floats, with NaN for those that are missing or infinite."""
    if isinstance(values, pd.Series | pd.Index):
        values = values.to_numpy(dtype=float, na_value=np.nan)
    values = np.asarray(values, dtype=float)
    return np.where(np.isfinite(values), values, np.nan)


def check_same_length(**arguments: Any) -> None:
    """Check that per-case arguments, which are matched by position, have one value for each case."""
    lengths = {name: len(value) for name, value in arguments.items() if value is not None}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise DataError(f"Give one value for each case: {found}.")


def largest(values: Array) -> float:
    """Return the largest value that is not missing, or 0 if that is larger."""
    return float(np.fmax.reduce(values, initial=0.0))


def complete(x: Array, y: Array) -> IntArray:
    """Find the cases that have both coordinates."""
    return np.flatnonzero(~np.isnan(x + y))


def thin(x: Array, y: Array) -> tuple[IntArray, IntArray]:
    """Keep one case from each cell of a fine grid; return their positions and how many each stands for.

    A case that lies apart has a cell to itself, so the outline and every outlier remain.
    """
    cells = _cell(x) * _CELLS + _cell(y)
    kept = np.full(_CELLS**2, -1)
    kept[cells] = np.arange(len(cells))
    for extreme in (x.argmin(), x.argmax(), y.argmin(), y.argmax()):
        kept[cells[extreme]] = extreme
    counts = np.bincount(cells, minlength=_CELLS**2)
    used = np.flatnonzero(counts)
    used = used[np.argsort(counts[used], kind="stable")]
    return kept[used], counts[used]


def scatter(
    ax: Axes, x: Array, y: Array, *, colour: str = BLUE, marker: str = "o", areas: Array | None = None
) -> PathCollection:
    """Draw the cases, thinned and shaded by density if they are many, and say how many cannot be drawn."""
    shown = complete(x, y)
    if len(shown) <= MANY:
        area = 20.0 if len(shown) <= 300 else 10.0
        sizes = area if areas is None else areas[shown]
        style: dict[str, Any] = {"color": colour, "alpha": 0.65 if len(shown) <= 300 else 0.45}
    else:
        kept, counts = thin(ax.xaxis.get_transform().transform(x[shown]), y[shown])
        shown, sizes = shown[kept], 8.0
        style = {"color": _shades(colour, counts), "rasterized": True}
        add_note(ax, "darker is denser")
    return ax.scatter(x[shown], y[shown], s=sizes * ink_factor(marker), marker=marker, linewidths=0, **style)


def ink_factor(marker: str) -> float:
    """Give the factor on a marker's size that makes it cover as much as a circle."""
    return np.pi / 2 if marker == "^" else 1.0


def note_missing(
    ax: Axes,
    x: Array,
    y: Array,
    index: pd.Index,
    *,
    noun: str = "case",
    why: str = "undefined",
    most: int = 2,
) -> None:
    """Count and name the cases that have no value to draw: they may be the ones that matter most."""
    if len(missing := np.flatnonzero(np.isnan(x + y))):
        names = [short(label, 16) for label in index[missing[:most]]] + ["…"] * (len(missing) > most)
        add_note(
            ax, textwrap.fill(f"{count_of(len(missing), noun)} {why}: {'; '.join(names)}", 12 * most + 16)
        )


def add_smooth(ax: Axes, x: Array, y: Array, *, robust: bool) -> None:
    """Draw R's lowess line. Robust steps would take a binary response's rarer outcome for outliers."""
    shown = complete(x, y)
    if len(shown) >= 5:
        ax.plot(*smooth(x[shown], y[shown], robust=robust), color=RED, linewidth=1.3)


def smooth(x: Array, y: Array, *, robust: bool) -> tuple[Array, Array]:
    """Smooth y against x, as R's `lowess` does for up to a thousand cases."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    order = np.argsort(x)
    x, y = x[order], y[order]
    # A few distinct values (a factor's levels, up to rounding) leave nothing to smooth: join their means.
    starts = np.flatnonzero(np.diff(x, prepend=-np.inf) > 1e-9 * np.abs(x).max())
    if len(starts) <= _FEW_VALUES:
        return _means(x, starts), _means(y, starts)
    if len(x) > _SMOOTHED:
        starts = np.linspace(0, len(x), _SMOOTHED, endpoint=False).astype(int)
        x, y = _means(x, starts), _means(y, starts)
    with np.errstate(all="ignore"):
        line = lowess(y, x, frac=2 / 3, it=3 if robust else 0, delta=0.01 * np.ptp(x))
    return line[:, 0], line[:, 1]


def _means(values: Array, starts: IntArray) -> Array:
    return np.add.reduceat(values, starts) / np.diff(starts, append=len(values))


def _cell(values: Array) -> IntArray:
    return ((values - values.min()) / (np.ptp(values) or 1.0) * (_CELLS - 1)).astype(np.intp)


def _shades(colour: str, counts: IntArray) -> Array:
    """Run from a tint of `colour` for a lone case to a dark shade of it for the fullest cell."""
    base = np.array(to_rgb(colour))
    depth = (np.log(counts) / np.log(max(counts.max(), 20)))[:, None]
    return (1 - depth) * (0.4 + 0.6 * base) + depth * 0.55 * base
