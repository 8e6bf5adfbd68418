"""A summary as Markdown with pipe tables."""

import html
import re
from collections.abc import Sequence

from glmdiag.report._layout import Column, display_width, fact_cells, pad, rows_of, table_columns
from glmdiag.report.blocks import Facts, Heading, Note, SummaryBlock, Table
from glmdiag.report.labels import label_text

_INLINE_MARKUP = re.compile(r"[\\`*_\[\]|~^$#@]")
# What would open a list, a rule, a fence or a comment at the start of a line.
_BLOCK_MARKUP = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|^[-+=:%(])")


def render(title: str, blocks: Sequence[SummaryBlock]) -> str:
    """Return the blocks, with an empty line between them."""
    parts = [f"### {escape(title)}" if title else "", *map(_block, blocks)]
    return "\n\n".join(filter(None, parts)) + "\n"


def escape(text: str) -> str:
    """Make text stand for itself within a line."""
    return _INLINE_MARKUP.sub(r"\\\g<0>", html.escape(label_text(text).strip(), quote=False))


def _line(text: str) -> str:
    return _BLOCK_MARKUP.sub(r"\1\\\2", escape(text))


def _block(block: SummaryBlock) -> str:
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Facts):
        return "\n".join(f"- {_line(name)}: {escape(cell.text)}" for name, cell in fact_cells(block))
    if isinstance(block, Heading):
        return f"#### {escape(block.text)}"
    return f"<small>{escape(block.text)}</small>" if isinstance(block, Note) else _line(block.text)


def _table(table: Table) -> str:
    columns = table_columns(table)
    rows = [[escape(column.header) for column in columns]]
    rows += [[escape(cell.text + cell.tail) for _, cell in row] for row in rows_of(columns)]
    widths = [max(3, *map(display_width, texts)) for texts in zip(*rows, strict=True)]
    rows.insert(1, [_alignment(column, width) for column, width in zip(columns, widths, strict=True)])
    lines = [f"**{escape(table.caption)}**", ""] if table.caption else []
    for row in rows:
        padded = map(pad, row, widths, [column.flush_right for column in columns])
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join(lines)


def _alignment(column: Column, width: int) -> str:
    return ":".rjust(width, "-") if column.flush_right else ":".ljust(width, "-")
