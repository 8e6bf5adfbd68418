"""What all renderers share: tables and facts turned into cells of text, not yet escaped."""

import numbers
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from glmdiag.report.blocks import Facts, Table
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import (
    format_column,
    format_count,
    format_number,
    format_percents,
    format_pvalues,
    is_missing,
)

LONG_TEXT = 48  # a cell wider than this is wrapped

_FORMATTERS: dict[str, Callable[[list[Any]], list[str]]] = {
    "number": format_column,
    "estimate": partial(format_column, digits=5),
    "pvalue": format_pvalues,
    "percent": format_percents,
    "count": lambda values: [format_count(value) for value in values],
}
MARK = r"[^\d\s,%()\[\]]{1,4}"  # of significance
_NUMBER = r"-?\d[\d,.]*(?:e[-+]\d+)?"
_PRINTED = [
    re.compile(rf"(\(?<?{_NUMBER}%?)(\)|{MARK}|)"),
    re.compile(rf"(\[(?:{_NUMBER}|-Inf|NA), (?:{_NUMBER}|Inf|NA))(\])"),
    re.compile(rf"(p [<=] {_NUMBER})()"),
]


@dataclass(frozen=True)
class Cell:
    """One entry. Its `tail` (stars, a bracket) hangs outside the edge on which the digits line up."""

    text: str
    tail: str = ""
    is_number: bool = False


@dataclass(frozen=True)
class Column:
    """One column of a table; a stub is a level of the index."""

    header: str
    cells: Sequence[Cell]
    flush_right: bool = False
    is_stub: bool = False

    @cached_property
    def tail_width(self) -> int:
        return max((len(cell.tail) for cell in self.cells), default=0)

    @cached_property
    def text_width(self) -> int:
        return max(map(display_width, [self.header, *(cell.text for cell in self.cells)]))

    @cached_property
    def width(self) -> int:
        """The characters that the column takes once long text is wrapped."""
        return min(self.text_width, LONG_TEXT) + self.tail_width


def display_width(text: str) -> int:
    """Count the places that `text` takes in a terminal: two for a wide character, none for an accent."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def pad(text: str, width: int, flush_right: bool = False) -> str:
    """Fill `text` out with spaces."""
    padding = " " * (width - display_width(text))
    return padding + text if flush_right else text + padding


def table_columns(table: Table) -> list[Column]:
    """Format a table: the levels of its index, then its columns."""
    index = table.frame.index
    # Without its names, since a level that is named by an integer would be mistaken for a position.
    levels = index.set_names([None] * index.nlevels).to_frame(index=False).items()
    columns = [
        Column(_header(name), [Cell(label_text(label)) for label in labels], is_stub=True)
        for name, (_, labels) in zip(index.names, levels, strict=True)
    ]
    return columns + [
        _column(name, list(values), table.formats.get(name)) for name, values in table.frame.items()
    ]


def rows_of(columns: Sequence[Column]) -> Iterator[list[tuple[Column, Cell]]]:
    """Go through a table row by row, giving each cell with its column."""
    for position in range(len(columns[0].cells)):
        yield [(column, column.cells[position]) for column in columns]


def split_to_fit(columns: Sequence[Column], width: int, gap: int) -> list[list[Column]]:
    """Split a wide table into several, as R does; each repeats the index."""
    stubs = [column for column in columns if column.is_stub]
    parts = [list(stubs)]
    for column in columns[len(stubs) :]:
        if len(parts[-1]) > len(stubs) and total_width([*parts[-1], column], gap) > width:
            parts.append(list(stubs))
        parts[-1].append(column)
    return parts


def total_width(columns: Sequence[Column], gap: int) -> int:
    """Count the characters across a table."""
    return sum(column.width + gap for column in columns) - gap


def fact_cells(facts: Facts) -> list[tuple[str, Cell]]:
    """Format each fact by its type."""
    return [(label_text(name), Cell(value_text(x), is_number=_is_number(x))) for name, x in facts.items]


def value_text(value: object) -> str:
    """Show a lone value: an int as a count, a float rounded, anything else as it is."""
    if not _is_number(value):
        return label_text(value)
    return format_count(value) if isinstance(value, numbers.Integral) else format_number(value)


def _header(name: object) -> str:
    return "" if name is None else label_text(name)


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _column(name: object, values: list[Any], kind: str | None) -> Column:
    if kind is None:
        kind = "number" if all(_is_number(x) or is_missing(x) for x in values) else "text"
    if kind == "text":
        return Column(_header(name), [Cell(_free_text(value)) for value in values])
    if kind == "printed":
        return Column(_header(name), [_printed_cell(label_text(x)) for x in values], flush_right=True)
    # Words may stand among the numbers, such as "none found" in a column of counts.
    texts = iter(_FORMATTERS[kind]([x for x in values if not isinstance(x, str)]))
    cells = [Cell(label_text(x)) if isinstance(x, str) else Cell(next(texts), is_number=True) for x in values]
    return Column(_header(name), cells, flush_right=True)


def _free_text(value: object) -> str:
    return format_number(value) if isinstance(value, float) else label_text(value)


def _printed_cell(text: str) -> Cell:
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _PRINTED)), None)
    return Cell(match[1], match[2], is_number=True) if match else Cell(text)
