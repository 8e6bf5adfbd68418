"""How this folder's functions are compiled. With NUMBA_DISABLE_JIT=1 they run as plain Python.

Compiled code never allocates: Python hands it every array. That lets numba drop reference counting, which
would otherwise cost more than the arithmetic of a small step, and compile much sooner. That option, the
wrapper options, `_for_any_value` and the cache key are not in numba's documentation; test_jit.py guards each.
"""

import gc
import re
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core import event, types

Function = TypeVar("Function", bound=Callable[..., Any])


def checksum(source: bytes) -> int:
    """A checksum of Python source that ignores docstrings, comments and blank lines."""
    lines = re.sub(rb'(?s:""".*?""")|# .*', b"", source).splitlines()
    return zlib.crc32(b"\n".join(filter(None, map(bytes.rstrip, lines))))


_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = checksum(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk where that is possible."""
    # numba checks only the function's own file for changes, but its subroutines live in others.
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder that numba knows can be written to
        return njit(**_OPTIONS)(function)


def subroutine(function: Function, **options: Any) -> Function:
    """Compile a function that only compiled code calls."""
    return _for_any_value(njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Paste a long `subroutine` into its one caller, so that LLVM does not optimise it twice."""
    return njit(inline="always", **_OPTIONS)(function)


def vectorised(function: Function) -> Function:
    """Compile a `subroutine` whose sums may be reordered, so that they use SIMD. NaN still propagates."""
    return subroutine(function, fastmath={"reassoc", "contract"})


def _for_any_value(dispatcher: Any) -> Any:
    """Stop numba from compiling a function anew for each constant that is passed to it."""
    if resolve := getattr(dispatcher, "get_call_template", None):
        dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(types.unliteral, args)), kws)
    return dispatcher


def _is_ours(compilation: Any) -> bool:
    """Anyone's compilation comes to a listener."""
    module = getattr(getattr(compilation.data["dispatcher"], "py_func", None), "__module__", None)
    return str(module).startswith(f"{__package__}.")


class _CollectorPause(event.Listener):
    """Holds off the garbage collector, which would scan the compiler's many objects again and again."""

    outermost: Any = None

    def on_start(self, started: Any) -> None:
        if gc.isenabled() and _is_ours(started):
            self.outermost = started.data["dispatcher"]
            gc.disable()

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self.outermost:
            self.outermost = None
            gc.enable()


class _CompileNotice(event.Listener):
    """Explains the pause, once. numba sends the event only after missing its cache."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and _is_ours(started):
            self.given = True
            print(
                "glmdiag: compiling the path solver for its first use; this takes a moment.", file=sys.stderr
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
event.register("numba:compile", _CollectorPause())
