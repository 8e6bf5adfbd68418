"""How this folder's functions are compiled. With NUMBA_DISABLE_JIT=1 they run as plain Python.

Compiled code never allocates: Python hands it every array. That lets numba drop reference counting, which
would otherwise cost more than the arithmetic of a small step, and compile much sooner. Left to itself,
numba would also optimise each subroutine and make machine code of it, and again within every caller. What prevents
both, and the cache key, are not in numba's documentation; test_jit.py guards each.
"""

import gc
import re
import sys
import zlib
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core import codegen, compiler, event, registry, types
from numba.extending import lower_builtin, type_callable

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
        return njit(cache=True, pipeline_class=_EntryCompiler, **_OPTIONS)(function)
    except RuntimeError:  # no folder that numba knows can be written to
        return njit(pipeline_class=_EntryCompiler, **_OPTIONS)(function)


def subroutine(function: Function, **options: Any) -> Function:
    """Let compiled code call a function. It is optimised and made machine code only as part of an `entry`."""

    @cache
    def lowered(*arguments: Any) -> Any:
        flags, target = _Flags(), registry.cpu_target
        target.options.parse_as_flags(
            flags, {"nopython": True, "no_cpython_wrapper": True, **options, **_OPTIONS}
        )
        flags.no_compile = True
        library = _Unoptimised(target.target_context.codegen(), function.__qualname__)
        contexts = target.typing_context, target.target_context
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library)

    @wraps(function)
    def signature(*arguments: Any) -> Any:
        return lowered(*map(types.unliteral, arguments)).signature  # once for all constants

    def call(context: Any, builder: Any, types_: Any, values: Any) -> Any:
        result = lowered(*types_.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, types_, values)

    type_callable(function)(lambda context: signature)
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


class _OptimisedOnce(codegen.JITCodeLibrary):
    """An entry's code: without numba's first round, function by function, and with each subroutine linked once."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def add_linking_library(self, library: Any) -> None:
        for each in [library, *library._linking_libraries * isinstance(library, _Unoptimised)]:
            if each not in self._linking_libraries:
                super().add_linking_library(each)


class _Unoptimised(_OptimisedOnce):
    """A subroutine's code."""

    def finalize(self) -> None:
        self._finalized = True


class _Flags(compiler.Flags):
    """numba looks up every operator's overloads by the flags, which it compares option by option."""

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Flags)


class _EntryCompiler(compiler.Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.flags = _Flags(self.state.flags)
        self.state.library = _OptimisedOnce(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


def vectorised(function: Function) -> Function:
    """Compile a `subroutine` whose sums may be reordered, so that they use SIMD. NaN still propagates."""
    return subroutine(function, fastmath={"reassoc", "contract"})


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
