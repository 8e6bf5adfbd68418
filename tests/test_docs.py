"""The README's examples and the first vignette run, and public docstrings match their signatures."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import jupytext
import pytest
from numpydoc.docscrape import NumpyDocString

import glmdiag as gd
from glmdiag.results.storage import KINDS

ROOT = Path(__file__).parent.parent


def public_functions():
    for module in (gd, gd.datasets, gd.targets):
        yield from (each for each in map(vars(module).get, module.__all__) if inspect.isfunction(each))
    for kind in (resolve_name(f"glmdiag.{place}") for place in KINDS.values()):
        yield from (
            each for name, each in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")
        )


@pytest.mark.parametrize(
    "function", dict.fromkeys(public_functions()), ids=lambda function: function.__qualname__
)
def test_a_docstring_describes_every_parameter(function):
    described = [
        name.strip(" *")
        for each in NumpyDocString(inspect.getdoc(function))["Parameters"]
        for name in each.name.split(",")
    ]
    assert described == [name for name in inspect.signature(function).parameters if name != "self"]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in (
                "reports",
                "errors",
                "function",
                "panels",
                "lasso",
                "quantiles",
                "analysis",
                "methods",
                "classes",
            )
        ),
    ],
)
def test_a_pages_examples_run_and_print_what_it_shows(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    namespace = {}
    for language, text in blocks:
        if language == "python":
            exec(text, namespace)
        elif language == "text":
            assert capsys.readouterr().out.split() == text.split()
    assert namespace["fit"].status == "ok"


def test_the_first_vignette_reaches_its_conclusions():
    namespace = {}
    for cell in jupytext.read(ROOT / "vignettes/getting_started.md").cells:
        if cell.cell_type == "code":
            exec(cell.source, namespace)
    assert namespace["fit"].pvalues["treat"] < 0.05 < namespace["subset"].refit.pvalues["treat"]
    assert namespace["leaders"].index[0] == 253
