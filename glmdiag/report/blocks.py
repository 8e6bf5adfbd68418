"""The parts of a summary. They hold plain text and unrounded numbers; the renderers escape and round."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pandas as pd

from glmdiag._checks import one_of

FORMATS = ("number", "estimate", "pvalue", "percent", "count", "text", "printed")


@dataclass(frozen=True)
class Heading:
    """The title of a section."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """Running text."""

    text: str


@dataclass(frozen=True)
class Note:
    """Small print."""

    text: str


@dataclass(frozen=True)
class Facts:
    """Named values, one to a line. An int is shown as a count, a float to four significant digits."""

    items: Sequence[tuple[str, str | int | float]]


@dataclass(frozen=True, eq=False)
class Table:
    """A frame with its index.

    `formats` maps a column to "number" (the default for numbers), "estimate" (a digit more), "pvalue",
    "percent" (of a fraction), "count", "text" (the default for the rest) or "printed" (numbers already turned
    into text, whose stars and closing brackets hang to the right). A line is drawn before each row whose
    position is in `rules`.
    """

    frame: pd.DataFrame
    caption: str = ""
    formats: Mapping[Any, str] = field(default_factory=dict)
    rules: Sequence[int] = ()

    def __post_init__(self) -> None:
        for column, kind in self.formats.items():
            one_of(f"formats[{column!r}]", kind, FORMATS)


SummaryBlock: TypeAlias = Heading | Paragraph | Note | Facts | Table
