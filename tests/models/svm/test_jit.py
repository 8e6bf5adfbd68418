"""How the solver is compiled, with a guard for each undocumented part of numba that this relies on."""

import ast
import gc
from pathlib import Path

import numpy as np
import pytest
from numba import njit
from numba.core import codegen
from numba.core.errors import NumbaError

from glmdiag.numerics.active_set import _jit


def total(values):
    return values[1:][0] + values[:1][0]


def test_numba_still_drops_reference_counting():
    def counts_references(function):
        function(np.ones(2))
        return "NRT_decref" in function.inspect_llvm(function.signatures[0])

    assert counts_references(njit(total)), "numba renamed NRT_decref, so this guard sees nothing"
    assert not counts_references(njit(**_jit._OPTIONS)(total)), "numba ignores _nrt=False; paths will be slow"


def test_compiled_code_cannot_allocate():
    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        njit(**_jit._OPTIONS)(lambda n: np.empty(n))(3)


def test_only_an_entry_is_optimised_and_it_has_its_subroutines(monkeypatch):
    optimised, optimise = [], codegen.CPUCodeLibrary._optimize_final_module
    monkeypatch.setattr(
        codegen.CPUCodeLibrary,
        "_optimize_final_module",
        lambda self: (optimised.append(type(self)), optimise(self)),
    )
    inner = _jit.vectorised(lambda values, k: k * values[0])
    middle = _jit.subroutine(lambda values: inner(values, 2) + inner(values, 3))
    outer = njit(pipeline_class=_jit._EntryCompiler, **_jit._OPTIONS)(lambda values: middle(values))
    assert outer(np.ones(2)) == 5
    assert optimised.count(_jit._OptimisedOnce) == 1 and _jit._Unoptimised not in optimised
    libraries = outer.overloads[outer.signatures[0]].library._linking_libraries
    assert sum(isinstance(each, _jit._Unoptimised) for each in libraries) == 2, "one for all constants"


def test_numba_still_keys_its_cache_by_the_checksum(tmp_path, monkeypatch):
    source = tmp_path / "cached.py"
    source.write_text("def scaled(x): return FACTOR * x")

    def result(factor, checksum):
        monkeypatch.setattr(_jit, "_SOURCES", checksum)
        namespace = {"__name__": _jit.__package__, "FACTOR": factor}
        exec(compile(source.read_text(), source, "exec"), namespace)
        return _jit.entry(namespace["scaled"])(1)

    assert result(2, checksum=1) == result(3, checksum=1) == 2, "the cache was not read"
    assert result(3, checksum=2) == 3, "numba ignores __qualname__, so an edited subroutine would stay stale"


def test_the_checksum_follows_code_and_not_prose():
    code = b'def f(x):\n    """Old."""\n    if x:\n        x += 1\n    return x\n'
    reworded = code.replace(b"Old.", b"New,\n\n    and longer.").replace(
        b"+= 1", b"+= 1  # why\n\n    # and how"
    )
    assert _jit.checksum(reworded) == _jit.checksum(code)
    for old, new in [(b"1", b"2"), (b"    return", b"        return")]:
        assert _jit.checksum(code.replace(old, new)) != _jit.checksum(code)


@pytest.mark.parametrize(
    "path", sorted(Path(_jit.__file__).parent.glob("[!_]*.py")), ids=lambda path: path.stem
)
def test_the_checksum_ignores_nothing_but_prose(path):
    """It strips by pattern, so a string that looked like a comment or a docstring could hide an edit."""
    tree = ast.parse(path.read_bytes())
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    lines = path.read_bytes().splitlines()
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes) and node not in docstrings:
            assert "# " not in str(node.value) and '"""' not in str(node.value)
            assert b'"""' not in lines[node.lineno - 1]


def test_a_function_with_nowhere_to_cache_is_compiled_all_the_same():
    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # numba finds no cache folder for code without a file
    assert _jit.entry(namespace["double"])(2.0) == 4.0


def test_the_garbage_collector_is_back_after_a_compilation_fails(monkeypatch):
    monkeypatch.setattr(_jit._CompileNotice, "given", True)
    namespace = {"__name__": _jit.__name__}
    exec("def broken(x): return x.missing", namespace)
    with pytest.raises(NumbaError):
        _jit.entry(namespace["broken"])(1)
    assert gc.isenabled()


def test_the_notice_is_given_once_and_only_for_the_solver(monkeypatch, capsys):
    from numba.core import event

    notice = _jit._CompileNotice()
    monkeypatch.setattr(_jit._CompileNotice, "given", True)  # silences the one that is always listening
    notice.given = False

    def compile_in(module):
        namespace = {"__name__": module}
        exec("def same(x): return x", namespace)
        with event.install_listener("numba:compile", notice):
            _jit.entry(namespace["same"])(1)
        return capsys.readouterr().err

    assert compile_in(__name__) == ""
    assert "compiling" in compile_in(_jit.__name__)
    assert compile_in(_jit.__name__) == ""
