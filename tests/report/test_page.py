import base64
import re
import subprocess
import sys

import pytest

from glmdiag.errors import GlmdiagError
from glmdiag.report.document import Paragraph, Summary
from glmdiag.report.page import new_figure, write_page

SUMMARY = Summary("Fit", [Paragraph("Body")])


def test_the_page_holds_everything_it_shows(tmp_path):
    figure = new_figure(2, 1)
    figure.subplots()
    path = write_page(str(tmp_path / "a.html"), "<µ>", ["1 < 2"], [SUMMARY], [('A "plot"', figure)])
    page = path.read_text(encoding="utf-8")
    for part in (
        "<title>&lt;µ&gt;</title>",
        "<li>1 &lt; 2</li>",
        'alt="A &quot;plot&quot;"',
        "<h2>Fit</h2>",
        "<p>Body</p>",
    ):
        assert part in page
    (source,) = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert base64.b64decode(source.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")


def test_a_path_that_cannot_be_a_file_is_refused(tmp_path):
    for path, cause in [
        (tmp_path, "is a folder"),
        (tmp_path / "no" / "a.html", "does not exist"),
        (3, "name of"),
    ]:
        with pytest.raises(GlmdiagError, match=cause):
            write_page(path, "", [], [SUMMARY], [])


def test_matplotlib_loads_only_for_figures_and_pyplot_not_even_then():
    code = """
import sys
from glmdiag.report import document, page, side_by_side
assert "matplotlib" not in sys.modules
page.new_figure(1, 1)
assert "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
