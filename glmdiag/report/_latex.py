"""A summary as a LaTeX fragment, which needs the booktabs package and no other."""

import re
from collections.abc import Sequence

from glmdiag.report._latex_escape import escape
from glmdiag.report._layout import (
    LONG_TEXT,
    Cell,
    Column,
    fact_cells,
    rows_of,
    split_to_fit,
    table_columns,
    total_width,
)
from glmdiag.report.blocks import Facts, Heading, Note, SummaryBlock, Table

_GAP = 2
# About how many characters of a table fit across an article's page, by size of type.
_SIZES = ((62, ""), (68, r"\small"), (73, r"\footnotesize"), (80, r"\scriptsize"))
_ROWS_PER_PAGE = 40  # a tabular cannot break across pages


def render(title: str, blocks: Sequence[SummaryBlock]) -> str:
    """Return the blocks in order. Nothing floats, so the text stays with its tables."""
    parts = [r"% Needs \usepackage{booktabs}"]
    parts += [rf"\subsection*{{{escape(title)}}}"] if title else []
    return "\n\n".join([*parts, *filter(None, map(_block, blocks))]) + "\n"


def _block(block: SummaryBlock) -> str:
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Facts):
        return _facts(block)
    if isinstance(block, Heading):
        return rf"\subsubsection*{{{escape(block.text)}}}"
    if isinstance(block, Note):
        return rf"{{\nopagebreak\footnotesize\noindent {escape(block.text)}\par}}"
    return rf"\smallskip\noindent {escape(block.text)}\par\smallskip"


def _facts(facts: Facts) -> str:
    pairs = fact_cells(facts)
    if not pairs:
        return ""
    name_width = min(max(len(name) for name, _ in pairs), LONG_TEXT)
    share = 0.94 - name_width / _SIZES[0][0]
    specification = "@{}" + (r"p{0.6\linewidth}" if name_width == LONG_TEXT else "l")
    specification += rf"p{{{share:.2f}\linewidth}}@{{}}"
    rows = [rf"{escape(name)} & {_cell(cell)} \\" for name, cell in pairs]
    return _tabular(specification, rows)


def _table(table: Table) -> str:
    parts = []
    caption = rf"\textbf{{{escape(table.caption)}}}\par\nopagebreak\smallskip" if table.caption else ""
    for columns in split_to_fit(table_columns(table), _SIZES[-1][0], _GAP):
        size = next((size for most, size in _SIZES if total_width(columns, _GAP) <= most), _SIZES[-1][1])
        header = " & ".join(escape(column.header) for column in columns) + r" \\"
        rows = [
            (r"\midrule " if position in table.rules and position % _ROWS_PER_PAGE else "")
            + " & ".join(_cell(cell) for _, cell in row)
            + r" \\"
            for position, row in enumerate(rows_of(columns))
        ]
        for start in range(0, len(rows) or 1, _ROWS_PER_PAGE):
            lines = [r"\toprule", header, r"\midrule", *rows[start : start + _ROWS_PER_PAGE], r"\bottomrule"]
            parts.append(_tabular("".join(map(_alignment, columns)), lines, caption, size))
            caption = ""
    return "\n\n".join(parts)


def _tabular(specification: str, lines: Sequence[str], caption: str = "", size: str = "") -> str:
    opening = [r"\begin{flushleft}", caption, size, rf"\begin{{tabular}}{{{specification}}}"]
    return "\n".join([*filter(None, opening), *lines, r"\end{tabular}", r"\end{flushleft}"])


def _alignment(column: Column) -> str:
    if column.text_width > LONG_TEXT:
        return rf"p{{{LONG_TEXT / 2:g}em}}"
    if column.tail_width:
        return rf"r@{{\hspace{{{1 + 0.4 * column.tail_width:.1f}em}}}}"
    return "r" if column.flush_right else "l"


def _cell(cell: Cell) -> str:
    if not cell.is_number or not any(map(str.isdigit, cell.text)):
        return escape(cell.text)
    number = re.sub(r"e([-+]\d+)", lambda match: rf"\times 10^{{{int(match[1])}}}", cell.text)
    number = number.replace(",", "{,}").replace("%", r"\%").replace("<", "{<}")
    tail = cell.tail if ")" in cell.tail else f"$^{{{cell.tail}}}$"
    return rf"${number}$\rlap{{{tail}}}" if cell.tail else f"${number}$"
