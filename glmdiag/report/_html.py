"""A summary as an HTML fragment, which takes its colours from the page around it."""

import html
import re
from collections.abc import Sequence

from glmdiag.report._layout import LONG_TEXT, Cell, Column, fact_cells, rows_of, table_columns
from glmdiag.report.blocks import Facts, Heading, Note, SummaryBlock, Table
from glmdiag.report.labels import label_text

# The selectors are long so as to outrank Jupyter's own, which stripe tables and push all text to the right.
_STYLE = """<style>
div.glmdiag { line-height: 1.45; }
div.glmdiag h3 { font-size: 1.2em; font-weight: 600; margin: 0.4em 0 0.6em; }
div.glmdiag h4 { font-size: 1.05em; font-weight: 600; margin: 1.4em 0 0.4em; }
div.glmdiag p { max-width: 52em; margin: 0.6em 0; text-align: left; overflow-wrap: anywhere; }
div.glmdiag p.gd-note { font-size: 0.86em; opacity: 0.78; margin: 0.3em 0; }
div.glmdiag p.gd-caption { font-weight: 600; margin: 1.1em 0 0.2em; }
div.glmdiag .gd-scroll { overflow-x: auto; }
div.glmdiag .gd-scroll table { border: 0; border-collapse: collapse; table-layout: auto; width: auto;
  margin: 0.4em 0; color: inherit; font-size: 0.95em; font-variant-numeric: tabular-nums; }
div.glmdiag .gd-scroll table tr, div.glmdiag .gd-scroll table thead { background: none; border: 0; }
div.glmdiag .gd-scroll table tbody tr:nth-child(n) { background: none; }
div.glmdiag .gd-scroll table :is(th, td) { border: 0; padding: 0.18em 0.7em; text-align: left;
  vertical-align: top; white-space: nowrap; font-weight: 400; background: none; }
div.glmdiag .gd-scroll table .gd-right { text-align: right; }
div.glmdiag .gd-scroll table .gd-long { white-space: normal; min-width: 16em; overflow-wrap: anywhere; }
div.glmdiag .gd-scroll table.gd-table { border-top: 2px solid; border-bottom: 2px solid; }
div.glmdiag .gd-scroll table thead th { font-weight: 600; border-bottom: 1px solid; vertical-align: bottom;
  white-space: normal; }
div.glmdiag .gd-scroll table tr.gd-rule > * { border-top: 1px solid; }
div.glmdiag .gd-scroll table.gd-facts th { opacity: 0.78; padding-left: 0; }
div.glmdiag .gd-tail { display: inline-block; text-align: left; }
</style>"""


def render(title: str, blocks: Sequence[SummaryBlock]) -> str:
    """Return one `div` that holds the summary and its style."""
    parts = ['<div class="glmdiag tex2jax_ignore mathjax_ignore">', _STYLE]
    parts += [f"<h3>{escape(title)}</h3>"] if title else []
    return "\n".join([*parts, *map(_block, blocks), "</div>"])


def escape(text: str) -> str:
    """Make text safe between tags. MathJax pairs no delimiters that lie in elements of their own."""
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(label_text(text)))


def _block(block: SummaryBlock) -> str:
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Facts):
        return _facts(block)
    if isinstance(block, Heading):
        return f"<h4>{escape(block.text)}</h4>"
    kind = ' class="gd-note"' if isinstance(block, Note) else ""
    return f"<p{kind}>{escape(block.text)}</p>"


def _frame(kind: str, lines: Sequence[str]) -> str:
    return "\n".join([f'<div class="gd-scroll"><table class="{kind}">', *lines, "</table></div>"])


def _facts(facts: Facts) -> str:
    rows = [
        f'<tr><th scope="row">{escape(name)}</th><td class="gd-long">{escape(cell.text)}</td></tr>'
        for name, cell in fact_cells(facts)
    ]
    return _frame("gd-facts", ["<tbody>", *rows, "</tbody>"])


def _table(table: Table) -> str:
    columns = table_columns(table)
    header = "".join(_cell(column, Cell(column.header), "col") for column in columns)
    lines = [f"<thead><tr>{header}</tr></thead>", "<tbody>"]
    for position, row in enumerate(rows_of(columns)):
        cells = "".join(_cell(column, cell, "row" if column.is_stub else "") for column, cell in row)
        lines.append(f'<tr class="gd-rule">{cells}</tr>' if position in table.rules else f"<tr>{cells}</tr>")
    caption = f'<p class="gd-caption">{escape(table.caption)}</p>\n' if table.caption else ""
    return caption + _frame("gd-table", [*lines, "</tbody>"])


def _cell(column: Column, cell: Cell, scope: str) -> str:
    """Write one cell; with a `scope` it is the header of its row or column."""
    tag, attributes = ("th", f' scope="{scope}"') if scope else ("td", "")
    classes = ["gd-right"] * column.flush_right + ["gd-long"] * (column.text_width > LONG_TEXT)
    if classes:
        attributes += f' class="{" ".join(classes)}"'
    content = escape(cell.text)
    if column.tail_width:
        content += f'<span class="gd-tail" style="width:{column.tail_width}ch">{escape(cell.tail)}</span>'
    return f"<{tag}{attributes}>{content}</{tag}>"
