"""One self-contained HTML page: findings, sections and figures."""

import base64
import html
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from glmdiag.errors import GlmdiagError
from glmdiag.report._html import escape
from glmdiag.report.document import Summary
from glmdiag.report.labels import label_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DOTS_PER_INCH = 160
_CSS_PIXELS_PER_INCH = 96
_STYLE = """
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, -apple-system, "Segoe UI", Roboto, sans-serif; max-width: 56rem;
  margin: 2.5rem auto; padding: 0 1.25rem; }
h1 { font-size: 1.7em; line-height: 1.25; overflow-wrap: anywhere; }
h2 { font-size: 1.3em; margin-top: 2em; padding-bottom: 0.2em; border-bottom: 1px solid #8886; }
li { margin: 0.4em 0; overflow-wrap: anywhere; }
figure { margin: 2em 0; break-inside: avoid; }
img { display: block; max-width: 100%; height: auto; background: white; }
figcaption { font-size: 0.9em; margin-top: 0.5em; }
"""


def new_figure(width: float, height: float) -> "Figure":
    """Make a figure of this size in inches that pyplot knows nothing of: it never shows or needs closing."""
    from glmdiag.report.plots import detached_figure

    return detached_figure(width, height)


def checked_path(path: str | os.PathLike[str]) -> Path:
    """Where a page can be written."""
    if not isinstance(path, str | os.PathLike):
        raise GlmdiagError(f"path={path!r} must be the name of a file, such as 'report.html'.")
    target = Path(path).expanduser()
    if target.is_dir():
        raise GlmdiagError(f"path={str(path)!r} is a folder; name a file, such as 'report.html'.")
    if not target.parent.is_dir():
        raise GlmdiagError(f"path={str(path)!r} lies in a folder that does not exist; create it first.")
    return target


def write_page(
    path: str | os.PathLike[str],
    title: str,
    findings: Sequence[str],
    sections: Sequence[Summary],
    figures: Sequence[tuple[str, "Figure"]],
) -> Path:
    """Write the page in UTF-8 with its images inside it, and return where it is."""
    target = checked_path(path)
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en">',
        "<head>",
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{_plain(title)}</title>",
        f"<style>{_STYLE}</style>",
        "</head>",
        "<body>",
        f"<h1>{escape(title)}</h1>",
    ]
    if findings:
        lines += ["<h2>Findings</h2>", "<ul>", *(f"<li>{escape(text)}</li>" for text in findings), "</ul>"]
    for section in sections:
        lines += [f"<h2>{escape(section.title)}</h2>", Summary("", section.blocks).as_html()]
    if figures:
        lines += ["<h2>Figures</h2>", *(_figure(number, *each) for number, each in enumerate(figures, 1))]
    target.write_text("\n".join([*lines, "</body>", "</html>", ""]), encoding="utf-8")
    return target


def _plain(text: str) -> str:
    """Escape text for a place that can hold no tags."""
    return html.escape(label_text(text))


def _figure(number: int, caption: str, figure: "Figure") -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=_DOTS_PER_INCH)
    source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode("ascii")
    width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
    return (
        f'<figure><img alt="{_plain(caption)}" width="{width}" src="{source}">\n'
        f"<figcaption><b>Figure {number}.</b> {escape(caption)}</figcaption></figure>"
    )
