"""A summary as plain text."""

import itertools
import textwrap
from collections.abc import Sequence

from glmdiag.report._layout import (
    LONG_TEXT,
    Cell,
    Column,
    display_width,
    fact_cells,
    pad,
    rows_of,
    split_to_fit,
    table_columns,
    total_width,
)
from glmdiag.report.blocks import Facts, Heading, Note, SummaryBlock, Table
from glmdiag.report.labels import label_text

WIDTH = 100
_GAP = 2


def render(title: str, blocks: Sequence[SummaryBlock]) -> str:
    """Lay the blocks out in at most `WIDTH` columns."""
    lines = _underlined(title, "=")
    previous = None
    for block in blocks:
        is_footnote = isinstance(block, Note) and isinstance(previous, Table | Note)
        if lines and not is_footnote and not isinstance(previous, Heading):
            lines.append("")
        lines += _block(block)
        previous = block
    return "\n".join(line.rstrip() for line in lines)


def _block(block: SummaryBlock) -> list[str]:
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Facts):
        return _facts(block)
    return _underlined(block.text, "-") if isinstance(block, Heading) else _wrap(block.text, WIDTH)


def _wrap(text: str, width: int) -> list[str]:
    text = label_text(text)
    # textwrap counts characters, so give it fewer until wide ones fit too.
    for count in range(width, 0, -1):
        lines = textwrap.wrap(text, count, break_on_hyphens=False)
        if all(display_width(line) <= width for line in lines):
            break
    return lines


def _underlined(text: str, mark: str) -> list[str]:
    lines = _wrap(text, WIDTH)
    return [*lines, mark * max(map(display_width, lines))] if lines else []


def _facts(facts: Facts) -> list[str]:
    pairs = [(f"{name}:", cell.text) for name, cell in fact_cells(facts)]
    left = min(max((display_width(name) for name, _ in pairs), default=0), LONG_TEXT)
    return [
        pad(start, left + _GAP) + end
        for name, value in pairs
        for start, end in itertools.zip_longest(
            _wrap(name, left), _wrap(value, WIDTH - left - _GAP), fillvalue=""
        )
    ]


def _table(table: Table) -> list[str]:
    lines = _wrap(table.caption, WIDTH)
    for number, columns in enumerate(split_to_fit(table_columns(table), WIDTH, _GAP)):
        if number:
            lines.append("")
        lines += _row([(column, Cell(column.header)) for column in columns])
        for position, row in enumerate(rows_of(columns)):
            if position in table.rules:
                lines.append("-" * total_width(columns, _GAP))
            lines += _row(row)
    return lines


def _row(row: Sequence[tuple[Column, Cell]]) -> list[str]:
    """Lay out one row, on several lines if a cell is long."""
    wrapped = [_wrap(cell.text, LONG_TEXT) or [""] for _, cell in row]
    return [
        (" " * _GAP).join(
            pad(text, column.width - column.tail_width, column.flush_right)
            + (cell.tail if number == 0 else "").ljust(column.tail_width)
            for text, (column, cell) in zip(texts, row, strict=True)
        )
        for number, texts in enumerate(itertools.zip_longest(*wrapped, fillvalue=""))
    ]
