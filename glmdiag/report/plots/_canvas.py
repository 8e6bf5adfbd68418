"""Figures, axes, colours and text: the look that all plots share."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from glmdiag.errors import GlmdiagError
from glmdiag.report.labels import label_text

# The palette of Okabe and Ito, without its yellow. Series also differ in marker or dashes.
BLUE, RED, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
GREY, PALE = "#777777", "#C4C4C4"
_COLOURS = (BLUE, RED, GREEN, PURPLE, ORANGE, SKY)
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
MARKERS = ("o", "^", "s", "D", "v", "P")
_CHARACTERS_ACROSS = 48  # of the narrowest panel

GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":", "zorder": 1.5}
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}  # a $ in a name is not mathematics

Key = tuple[Artist, str]  # an entry of a legend


def line_style(number: int) -> dict[str, Any]:
    """Give the colour and dashes of the `number`th line of a plot."""
    return {"color": _COLOURS[number % len(_COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def detached_figure(width: float, height: float) -> Figure:
    """Make a figure that pyplot does not track."""
    figure = Figure(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def axes_grid(rows: int, columns: int, ax: Any = None) -> NDArray[Any]:
    """Make a figure with a grid of axes, or check that `ax` holds as many.

    The array is flat for one row or one column and otherwise `rows` by `columns`, as in `plt.subplots`.
    """
    shape = (rows, columns) if min(rows, columns) > 1 else (rows * columns,)
    if ax is None:
        width, height = (
            (6.4, 4.4) if rows == columns == 1 else (min(4.7 * columns + 1.6 * (rows == 1), 11), 3.6 * rows)
        )
        ax = pyplot_figure(width, height).subplots(rows, columns)
    return given_axes(ax, rows * columns).reshape(shape)


def pyplot_figure(width: float, height: float) -> Figure:
    """Make a figure that `plt.show()` and notebooks will show."""
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="constrained")


def given_axes(ax: Any, count: int) -> NDArray[Any]:
    """Return `ax` as a flat array of `count` axes."""
    axes = np.asarray(ax, dtype=object).ravel()
    strangers = [each for each in axes if not isinstance(each, Axes)]
    if strangers or axes.size != count:
        wanted = "one matplotlib Axes" if count == 1 else f"{count} matplotlib Axes, one for each panel"
        found = f"a {type(strangers[0]).__name__}" if strangers else axes.size
        raise GlmdiagError(f"ax must hold {wanted}, not {found}; leave it out to get a new figure.")
    return axes


def one_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return axes_grid(1, 1, ax)[0]


def short(label: object, most: int = 28) -> str:
    """Show a label in at most `most` characters. Its end is kept, since that often tells labels apart."""
    text = label_text(label)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[most // 2 + 1 - most :]}"


def name_axes(ax: Axes, xlabel: object, ylabel: object) -> None:
    """Name the axes, and take away the frame's top and right sides."""
    ax.set_xlabel(textwrap.fill(short(xlabel, 110), 56), **AS_TYPED)
    ax.set_ylabel(textwrap.fill(short(ylabel, 80), 42), **AS_TYPED)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize="small")


def set_title(ax: Axes, text: object) -> None:
    """Put a title above the axes' left end."""
    ax.set_title(short(text, 40), loc="left", fontsize="medium", fontweight="bold", **AS_TYPED)


def add_note(ax: Axes, text: str) -> None:
    """Add small print above the axes' right end."""
    notes = ax.get_title("right").splitlines()
    if text not in notes:
        ax.set_title("\n".join([*notes, text]), loc="right", fontsize="x-small", color=GREY, **AS_TYPED)


def count_along_x(ax: Axes) -> None:
    """Put the horizontal ticks at whole numbers, with their thousands separated."""
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if ax.dataLim.x1 >= 1e5:
        ax.locator_params(axis="x", nbins=4)


def label_ticks(ax: Axes, places: Sequence[float], labels: Iterable[object]) -> None:
    """Put labels along the horizontal axis, at a slant if they would run into each other."""
    texts = [short(label, 14) for label in labels]
    crowded = len(texts) * (max(map(len, texts), default=0) + 1) > _CHARACTERS_ACROSS
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    ax.set_xticks(places, texts, **slant, **AS_TYPED)


def add_legend(ax: Axes, keys: Sequence[Key], *, title: str | None = None) -> None:
    """Add a legend beside the axes. Inside, it would seek an empty corner, where a notable case may lie alone."""
    if not keys:
        return
    has_room = ax.figure.figure.get_layout_engine() is not None or ax.get_legend() is not None
    legend = ax.legend(
        [artist for artist, _ in keys],
        ["key"] * len(keys),  # set below, since matplotlib may skip a name that starts with an underscore
        title=title,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        frameon=False,
        ncols=1 + (len(keys) - 1) // 14,
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        labelspacing=0.8,
    )
    for text, (_, name) in zip(legend.get_texts(), keys, strict=True):
        text.set(text=name, **AS_TYPED)
    legend.get_title().set(**AS_TYPED)
    if not has_room:
        _make_room(ax, legend.get_window_extent().width)


def _make_room(ax: Axes, pixels: float) -> None:
    """In a figure with no layout engine, narrow the axes for something on their right, as a colour bar does."""
    box = ax.get_position(original=True)
    ax.set_position(box.shrunk(max(1 - pixels / ax.bbox.width, 0.5), 1))
    ax.set_in_layout(True)  # which set_position turns off
