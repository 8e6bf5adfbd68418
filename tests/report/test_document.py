import pickle
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from glmdiag.errors import GlmdiagError
from glmdiag.report.document import Facts, Heading, Note, Paragraph, Summary, Table
from glmdiag.report.side_by_side import Style, model_table

AWKWARD = [
    "<b>a</b> &amp; b",
    "[T.$5-$10]",
    "*a* _b_ `c` ~~d~~",
    "a|b\\|c",
    "x^2 ~ 50% #1 {z}",
    "\\(x\\) \\end{tabular}",
    "1. first",
    "- [link](to)",
    "µg é ő λ Ω m² ≤ 中 --",
]


class Texts(HTMLParser):
    """Collects the tags of a page, and the text of each of its cells, paragraphs and headings."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = set(), [""]
        self.feed(source)
        self.texts = [text.strip() for text in self.texts]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag != "span":
            self.texts.append("")

    def handle_data(self, data):
        self.texts[-1] += data


def everywhere(text):
    frame = pd.DataFrame({text: [text, text]}, index=pd.Index([text, text], name=text))
    return Summary(
        text, [Heading(text), Paragraph(text), Table(frame, text), Note(text), Facts([(text, text)])]
    )


def estimates(**terms):
    rows = pd.DataFrame.from_dict(terms, orient="index", columns=["estimate", "std_error", "p_value"])
    return rows.assign(reference=False, order=rows.index)


def test_text_of_a_table():
    index = pd.MultiIndex.from_tuples([("a", 1), ("b", 20)], names=["site", 0])
    frame = pd.DataFrame(
        {
            "x": [-12.3456, np.nan],
            "p": [0.25, 0.0],
            "n": [1200, 3],
            "share": [0.0225, 1],
            "ok": [True, False],
        },
        index,
    )
    table = Table(frame, "Cases", {"p": "pvalue", "n": "count", "share": "percent"}, rules=[1])
    assert str(Summary("", [table])).splitlines() == [
        "Cases",
        "site  0        x       p      n    share  ok",
        "a     1   -12.35  0.2500  1,200    2.25%  True",
        "-----------------------------------------------",
        "b     20      NA  <2e-16      3  100.00%  False",
    ]


def test_text_is_wrapped_and_loses_nothing():
    frame = pd.DataFrame(np.arange(60).reshape(2, 30) + 0.5, ["long name " * 20, "b"]).add_prefix("column_")
    text = str(Summary("t " * 90, [Paragraph("word " * 90), Facts([("k" * 70, "v " * 90)]), Table(frame)]))
    assert max(map(len, text.splitlines())) <= 100
    assert {f"{x}.5" for x in range(60)} <= set(text.split())
    assert text.split().count("word") == text.split().count("v") == 90


@pytest.mark.parametrize("text", AWKWARD)
def test_html_shows_text_as_typed(text):
    source = everywhere(text).as_html()
    assert Texts(source).texts.count(text) == 13
    assert source.count("$") == source.count("<span>$</span>")


@pytest.mark.parametrize("text", AWKWARD)
def test_markdown_shows_text_as_typed(text):
    parser = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    page = Texts(parser.render(everywhere(text).as_markdown()))
    assert page.texts.count(text) == 11
    assert f"{text}: {text}" in page.texts
    assert not page.tags & {"a", "b", "em", "code", "s", "ol"}


def test_a_line_break_in_a_label_does_not_end_the_row():
    broken, plain = everywhere("a\r\n\nb"), everywhere("a b")
    for method in ("as_text", "as_html", "as_latex", "as_markdown"):
        assert getattr(broken, method)() == getattr(plain, method)()


def test_latex_sets_numbers_as_mathematics():
    frame = pd.DataFrame({"b": [-1.5e-12], "p": [0.0]}, ["[a]_b"])
    latex = Summary("", [Table(frame, formats={"p": "pvalue"})]).as_latex()
    assert r"{[}a{]}\_b & $-1.5\times 10^{-12}$ & ${<}2\times 10^{-16}$ \\" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    alphabet = " ".join(map(chr, [*range(1, 0x250), *range(0x370, 0x400), *range(0x2010, 0x2090)]))
    summaries = [
        *map(everywhere, AWKWARD),
        Summary(
            "", [Paragraph(alphabet), Table(pd.DataFrame(np.eye(50, 30))), Table(pd.DataFrame()), Facts([])]
        ),
        model_table({"[a]": estimates(x=(1e-9, 2, 0.0))}, [{"[a]": {"n": 1200}}], Style.of()),
    ]
    body = "".join(summary.as_latex() for summary in summaries)
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{preamble}\n{body}\\end{{document}}", encoding="ascii")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert run.returncode == 0, run.stdout[-1500:]


def test_a_summary_pickles_and_shows_in_a_notebook():
    summary = everywhere("a")
    assert pickle.loads(pickle.dumps(summary))._repr_html_() == summary.as_html()


def test_an_unknown_format_is_refused():
    with pytest.raises(GlmdiagError, match="Did you mean 'pvalue'"):
        Table(pd.DataFrame({"p": [1]}), formats={"p": "p_value"})


def test_models_side_by_side():
    models = {
        "one": estimates(a=(1.23456, 0.1, 1e-5), b=(-2e-5, 1e-5, 0.07)),
        "two": estimates(a=(-10, np.nan, np.nan), c=(np.nan, np.nan, np.nan)),
    }
    facts = {"one": {"Cases": 1200}, "two": {"Cases": 7, "AIC": 3.14159}}
    assert str(model_table(models, [facts], Style.of())).splitlines()[:-1] == [
        "             one         two",
        "a          1.235***  -10.000",
        "          (0.100)",
        "b      -2.00e-05+",
        "       (1.00e-05)",
        "c                         NA",
        "----------------------------",
        "Cases      1,200           7",
        "AIC                    3.142",
    ]
    plain = str(model_table(models, [facts], Style.of(digits=1, stars=False)))
    assert "1.2 " in plain
    assert "*" not in plain


def test_a_caption_makes_the_first_table_float_with_its_notes():
    table = Table(pd.DataFrame({"x": range(90)}, ["first", *["a", "", ""] * 29, "b", ""]))
    summary = Summary("", [Heading("Own"), table, Note("Small print"), Paragraph("Outside")])
    latex = summary.as_latex(caption="50% & more", label="tab:a_b")
    *pages, after = latex.split(r"\end{table}")
    assert r"\caption{50\% \& more}\label{tab:a_b}" in pages[0] and latex.count(r"\caption") == 1
    assert ["Small print" in page for page in pages] == [False, False, True]
    assert "Outside" in after and "Own" not in latex
    assert all("\\midrule\na &" in page for page in pages[1:])  # no page opens with a row that has no name
    assert re.findall(r"\$(\d+)\$", latex) == [str(row) for row in range(90)]


def test_bad_captions_and_labels_are_refused():
    summary = Summary("", [Table(pd.DataFrame({"x": [1]}))])
    with pytest.raises(GlmdiagError, match="A label needs one"):
        summary.as_latex(label="tab:a")
    with pytest.raises(GlmdiagError, match="label='a}%' is not safe"):
        summary.as_latex(caption="A", label="a}%")
    with pytest.raises(GlmdiagError, match="has none"):
        Summary("", [Note("a")]).as_latex(caption="A")
