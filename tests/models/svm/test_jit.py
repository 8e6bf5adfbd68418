"""How the solver is compiled, with a guard for each undocumented part of numba that this relies on."""

import ast
import gc
from pathlib import Path

import numpy as np
import pytest
from numba import njit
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


def test_numba_still_leaves_out_the_wrappers():
    inner = _jit.subroutine(total)
    assert njit(**_jit._OPTIONS)(lambda values: inner(values))(np.ones(2)) == 2
    defined = [
        line for line in inner.inspect_llvm(inner.signatures[0]).splitlines() if line.startswith("define")
    ]
    assert defined and not any("cpython" in line for line in defined), "numba ignores no_cpython_wrapper"
    assert not any("cfunc" in line for line in defined), "numba ignores no_cfunc_wrapper"


@pytest.mark.parametrize("decorator", [_jit.subroutine, _jit.vectorised])
def test_numba_still_compiles_a_subroutine_once_for_all_constants(decorator):
    inner = decorator(lambda x: x + 1)
    assert njit(lambda: inner(1) + inner(2))() == 5
    assert len(inner.signatures) == 1, "numba bypasses get_call_template: mend _jit._for_any_value"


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
