"""A summary as a LaTeX fragment, which needs the booktabs package and no other."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import cast

from glmdiag.errors import GlmdiagError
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
_NARROWEST_FLOAT = 0.5  # of the page's width
_PROPORTIONAL = 0.95  # those counts leave room to spare, which a float takes up
_LABEL = re.compile(r"[\w:.+/-]+", re.ASCII)


def render(
    title: str, blocks: Sequence[SummaryBlock], caption: str | None = None, label: str | None = None
) -> str:
    """Return the blocks in order. Only a table with a `caption` floats, so other text stays with its tables."""
    parts = [r"% Needs \usepackage{booktabs}"]
    parts += [rf"\subsection*{{{escape(title)}}}"] if title else []
    if caption is None and label is None:
        parts += map(_block, blocks)
    else:
        heading = _caption(caption, label)
        before, table, notes, after = _around_first_table(blocks)
        parts += [*map(_block, before), _floats(table, notes, heading), *map(_block, after)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _caption(caption: object, label: object) -> str:
    if not isinstance(caption, str):
        raise GlmdiagError(f"caption={caption!r} must be text. A label needs one too, to number the table.")
    if label is None:
        return rf"\caption{{{escape(caption)}}}"
    if not (isinstance(label, str) and _LABEL.fullmatch(label)):
        raise GlmdiagError(
            f"label={label!r} is not safe as a LaTeX key. Use letters, digits and : . _ - + /, as in 'tab:main'."
        )
    return rf"\caption{{{escape(caption)}}}\label{{{label}}}"


def _around_first_table(
    blocks: Sequence[SummaryBlock],
) -> tuple[Sequence[SummaryBlock], Table, list[Note], Sequence[SummaryBlock]]:
    """What comes before it, less its own heading; the table; its notes; and the rest."""
    for place, block in enumerate(blocks):
        if isinstance(block, Table):
            notes = cast(
                list[Note], list(takewhile(lambda each: isinstance(each, Note), blocks[place + 1 :]))
            )
            headed = place > 0 and isinstance(blocks[place - 1], Heading)
            return blocks[: place - headed], block, notes, blocks[place + 1 + len(notes) :]
    raise GlmdiagError("caption= is for a table, and this summary has none. Leave it out.")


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
    return _environment("flushleft", [_environment("tabular", rows, f"{{{specification}}}")])


def _table(table: Table) -> str:
    parts: list[str] = []
    caption = rf"\textbf{{{escape(table.caption)}}}\par\nopagebreak\smallskip" if table.caption else ""
    for width, columns, lines in _tabulars(table):
        tabular = _environment("tabular", lines, f"{{{columns}}}")
        parts.append(_environment("flushleft", [caption * (not parts), _size_for(width)[1], tabular]))
    return "\n\n".join(parts)


def _floats(table: Table, notes: Sequence[Note], caption: str) -> str:
    """A float for each page of a table. It is stretched a little, so that its notes can have the same width."""
    tabulars, floats = list(_tabulars(table)), []
    for number, (width, columns, lines) in enumerate(tabulars, 1):
        most, size = _size_for(width * _PROPORTIONAL)
        share = min(max(width / most, _NARROWEST_FLOAT), 1.0)
        stretched = rf"{{\linewidth}}{{@{{\extracolsep{{\fill}}\hspace{{\tabcolsep}}}}{columns}}}"
        body = [size, _environment("tabular*", lines, stretched)]
        if notes and number == len(tabulars):
            body += [r"\par\smallskip\raggedright" + (size if size == _SIZES[-1][1] else r"\footnotesize")]
            body += [escape(note.text).replace(r" p \textless{} ", "~$p<{}$") + r"\par" for note in notes]
        heading = caption if number == 1 else r"\tablename~\thetable, continued\par"
        box = _environment("minipage", body, rf"{{{share:.2f}\linewidth}}")
        floats.append(_environment("table", [r"\centering", heading, r"\smallskip", box], "[htbp]"))
    return "\n\n".join(floats)


def _size_for(width: float) -> tuple[int, str]:
    return next((each for each in _SIZES if width <= each[0]), _SIZES[-1])


def _tabulars(table: Table) -> Iterator[tuple[int, str, list[str]]]:
    """The parts of a table that each fit on a page: their width in characters, alignments and lines."""
    for columns in split_to_fit(table_columns(table), _SIZES[-1][0], _GAP):
        header = " & ".join(escape(column.header) for column in columns) + r" \\"
        rows = [" & ".join(_cell(cell) for _, cell in row) + r" \\" for row in rows_of(columns)]
        for page in _pages(columns[0]):
            body = [r"\midrule " * (at in table.rules and at != page.start) + rows[at] for at in page]
            lines = [r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
            yield total_width(columns, _GAP), "".join(map(_alignment, columns)), lines


def _pages(stub: Column) -> Iterator[range]:
    """Rows without a name, such as standard errors, stay with the row above."""
    start, count = 0, len(stub.cells)
    while (stop := start + _ROWS_PER_PAGE) < count:
        stop = next((at for at in range(stop, start, -1) if stub.cells[at].text), stop)
        yield range(start, stop)
        start = stop
    yield range(start, count)


def _environment(name: str, lines: Sequence[str], arguments: str = "") -> str:
    return "\n".join([rf"\begin{{{name}}}{arguments}", *filter(None, lines), rf"\end{{{name}}}"])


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
    number = (
        re.sub(r",(?=\d)", "{,}", number).replace(", ", r",\,").replace("%", r"\%").replace("Inf", r"\infty")
    )
    number = re.sub(r"<(?! )", "{<}", number).replace("NA", r"\mbox{NA}")
    return rf"${number}$\rlap{{{_tail(cell.tail)}}}" if cell.tail else f"${number}$"


def _tail(tail: str) -> str:
    if tail in (")", "]"):
        return tail
    return f"$^{{{tail}}}$" if set(tail) <= set("*+") else rf"\textsuperscript{{{escape(tail)}}}"
