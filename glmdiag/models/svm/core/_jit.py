"""How this folder's functions are compiled.

Compiled code never allocates: Python hands it every array. That lets numba drop reference counting, which
would otherwise cost more than the arithmetic of a small step, and compile much sooner.
"""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core import event, types

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def entry(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk where that is possible."""
    # numba checks only the function's own file for changes, but the steps that it calls live in others.
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no folder that numba knows can be written to
        return njit(**_OPTIONS)(function)


def step(function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return _for_any_value(njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Paste a long `step` into its one caller, so that LLVM does not optimise it twice."""
    return njit(inline="always", **_OPTIONS)(function)


def vectorised(function: Function) -> Function:
    """Compile a `step` whose sums may be reordered, so that they use SIMD. NaN still propagates."""
    return _for_any_value(
        njit(no_cpython_wrapper=True, fastmath={"reassoc", "contract"}, **_OPTIONS)(function)
    )


def _for_any_value(dispatcher: Any) -> Any:
    """Stop numba from compiling a function anew for each constant that is passed to it."""
    if resolve := getattr(dispatcher, "get_call_template", None):
        dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(types.unliteral, args)), kws)
    return dispatcher


def is_loaded(function: Any) -> bool:
    """Whether an `entry` has been compiled, or read from the cache, in this process."""
    return bool(getattr(function, "overloads", True))


class _CompileNotice(event.Listener):
    """Explains the pause, once. numba sends the event only after missing its cache."""

    given = False

    def on_start(self, started: Any) -> None:
        module = getattr(getattr(started.data["dispatcher"], "py_func", None), "__module__", None)
        if not self.given and str(module).startswith(f"{__package__}."):  # anyone's compilation comes here
            self.given = True
            print(
                "glmdiag: compiling the SVM solver for its first use; this takes a moment.", file=sys.stderr
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
