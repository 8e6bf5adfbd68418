"""The package's modules form no circle, counting imports inside functions and under TYPE_CHECKING."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import glmdiag

ROOT = Path(glmdiag.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_module_imports_itself_by_any_route():
    graph = {name: set(imported_by(path)) & MODULES.keys() for name, path in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_scikit_learn_is_not_needed():
    code = """
import sys
sys.modules["sklearn"] = None
import glmdiag as gd
data = gd.datasets.load("remission")
gd.glm("r ~ LI", data, "binomial").summary(), gd.svm("r ~ LI", data, kernel="rbf").summary()
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
