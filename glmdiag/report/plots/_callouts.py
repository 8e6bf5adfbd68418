"""Names beside the notable cases, placed so that they cover neither each other nor the data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PathCollection
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation, Text

from glmdiag._checks import whole_number
from glmdiag._typing import Array, IntArray
from glmdiag.report.plots._canvas import AS_TYPED, GREY, RED, short

_DOT: dict[str, Any] = {"s": 24, "color": RED, "linewidths": 0}
_RING: dict[str, Any] = {"s": 75, "facecolors": "none", "edgecolors": "black", "linewidths": 0.7}

# A name may go in any of these directions from its case, at any of these distances (in points).
_ANGLES = np.radians([0, 180, 90, 270, 45, 135, 315, 225, 22, 158, 338, 202, 68, 112, 292, 248])
_DISTANCES = np.array([4.5, 12, 21, 32, 46, 64, 88])
_DIRECTIONS = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_DISTANCES), 1))
_REACH = np.repeat(_DISTANCES, len(_ANGLES))
# The cost of a place, in points of distance.
_COVERS_DATA, _CROSSES_TEXT, _NEAR_OTHER_NAMED_CASE, _IS_OUTSIDE, _COVERS_TEXT = 14, 100, 200, 2000, 10_000


def most_notable(importance: Array, count: int) -> IntArray:
    """Find the `count` cases of largest importance, largest first. Zero and NaN are never notable."""
    count = whole_number("label", count, low=0)
    cases = np.flatnonzero(importance > 0)
    if len(cases) > count:
        cases = cases[np.argpartition(-importance[cases], count)[:count]]
    return cases[np.argsort(-importance[cases], kind="stable")]


def name_cases(
    ax: Axes, x: Array, y: Array, index: pd.Index, importance: Array, count: int, *, ring: bool = False
) -> None:
    """Name the `count` most important cases among those drawn. A `ring` leaves their own colour showing."""
    cases = most_notable(np.where(np.isnan(x + y), np.nan, importance), count)
    if len(cases):
        ax.scatter(x[cases], y[cases], zorder=2.6, **(_RING if ring else _DOT))
    call_out(ax, x[cases], y[cases], [short(label) for label in index[cases]], clearance=2.0 * ring)


def call_out(ax: Axes, x: Array, y: Array, names: Sequence[str], *, clearance: float | Array = 0.0) -> None:
    """Write each name beside its point, at least `clearance` points further off than usual."""
    callouts = [
        ax.annotate(
            name,
            point,
            xytext=(0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize="small",
            arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkA": 0, "shrinkB": 2},
            bbox={"boxstyle": "square,pad=0.1", "facecolor": "none", "edgecolor": "none"},
            path_effects=[withStroke(linewidth=2, foreground=ax.get_facecolor())],
            in_layout=False,
            zorder=6,
            **AS_TYPED,
        )
        for name, point in zip(names, zip(x, y, strict=True), strict=True)
    ]
    if callouts:
        ax.add_artist(_Arranger(ax, callouts, np.broadcast_to(clearance, len(callouts))))


class _Arranger(Artist):
    """Moves the names into place just before they are drawn, when the layout and the limits are final."""

    zorder = 5.5

    def __init__(self, ax: Axes, callouts: Sequence[Annotation], clearances: Array) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax, self._callouts, self._clearances = ax, callouts, clearances

    def draw(self, renderer: RendererBase) -> None:
        ax = self._ax
        scale: Any = renderer.points_to_pixels(1.0)  # all that follows is in points
        anchors = ax.transData.transform([callout.xy for callout in self._callouts]) / scale
        data, frame = _drawn_points(ax) / scale, ax.bbox.get_points() / scale
        legend = ax.get_legend()
        taken = [legend.get_window_extent(renderer).get_points() / scale] if legend else []
        earlier_leaders = np.empty((0, 2))
        for callout, anchor, clearance in zip(self._callouts, anchors, self._clearances, strict=True):
            # Text's own extent, since an annotation's includes its leader line.
            half = Text.get_window_extent(callout, renderer).size / scale / 2 + 0.5
            towards_edge = _DIRECTIONS / np.abs(_DIRECTIONS).max(axis=1, keepdims=True)
            offsets = _DIRECTIONS * (_REACH + clearance)[:, None] + towards_edge * half
            low, high = anchor + offsets - half, anchor + offsets + half
            others = anchors[(anchors != anchor).any(axis=1)]
            leaders = anchor + np.linspace(0, 1, 12)[:, None, None] * offsets
            cost = (
                _REACH
                + _COVERS_DATA * np.minimum(_count_within(data, low - 1.5, high + 1.5), 3)
                + _NEAR_OTHER_NAMED_CASE * _count_within(others, low - 4, high + 4)
                + _CROSSES_TEXT
                * sum(((leaders > box[0]) & (leaders < box[1])).all(axis=2).any(axis=0) for box in taken)
                + _CROSSES_TEXT * (_count_within(earlier_leaders, low, high) > 0)
                + _IS_OUTSIDE * ((low < frame[0]) | (high > frame[1])).any(axis=1)
                + _COVERS_TEXT * sum(((low < box[1]) & (high > box[0])).all(axis=1) for box in taken)
            )
            best = int(np.argmin(cost))
            callout.xyann = tuple(offsets[best])
            if callout.arrow_patch is not None:
                # A name right beside its point needs no leader line.
                callout.arrow_patch.set_visible(bool(_REACH[best] > _DISTANCES[0]))
            taken.append(np.array([low[best], high[best]]))
            earlier_leaders = np.vstack([earlier_leaders, leaders[:, best]])


def _count_within(points: Array, low: Array, high: Array) -> IntArray:
    """Count the points in each of the boxes whose corners are `low` and `high`."""
    x, y = points[((points > low.min(axis=0)) & (points < high.max(axis=0))).all(axis=1)].T
    return ((x > low[:, :1]) & (x < high[:, :1]) & (y > low[:, 1:]) & (y < high[:, 1:])).sum(axis=1)


def _drawn_points(ax: Axes) -> Array:
    """Collect the markers, and points along the lines, in pixels."""
    markers = [each.get_offsets() for each in ax.collections if isinstance(each, PathCollection)]
    points = [ax.transData.transform(np.asarray(offsets)) for offsets in markers]
    for line in ax.lines:
        corners = line.get_transform().transform(np.asarray(line.get_xydata()))
        if len(corners) > 1:
            steps = np.linspace(0, len(corners) - 1, 200)
            points.append(
                np.column_stack([np.interp(steps, range(len(corners)), each) for each in corners.T])
            )
    return np.vstack([np.empty((0, 2)), *points])
