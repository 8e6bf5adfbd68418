"""The caller's variables, as a formula sees them."""

import importlib
import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np

from glmdiag.errors import FormulaError, UnsupportedError
from glmdiag.formula.storage import NotPlainError, value_from_state, value_to_state


@dataclass(frozen=True)
class Environment:
    """Names that a formula may use besides the data's columns. A design keeps only those that it did use."""

    names: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def capture(cls, depth: int) -> "Environment":
        """The variables `depth` calls up: 0 is the function that calls this, 1 is its caller."""
        frame = inspect.currentframe()
        for _ in range(depth + 1):
            frame = frame.f_back if frame else None
        if frame and frame.f_code is Environment.call.__code__:
            return frame.f_locals["self"]
        return cls(ChainMap(dict(frame.f_locals), frame.f_globals)) if frame else cls()

    def call(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call a function that captures its caller's variables, so that it gets these."""
        return function(*arguments, **options)


def captured_to_state(name: str, value: Any) -> dict[str, Any]:
    """Store a module by name, a function by reference and a constant by value."""
    if isinstance(value, ModuleType):
        return {"module": value.__name__, "path": ""}
    try:
        return {"value": value_to_state(value)}
    except NotPlainError:
        pass
    path = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if isinstance(path, str):
        module = _home_of(value) if isinstance(value, np.ufunc) else getattr(value, "__module__", "")
        if _follow(sys.modules.get(module), path) is value:
            return {"module": module, "path": path}
    raise UnsupportedError(
        f"This fit cannot be saved: its formula uses {name!r}, a {type(value).__name__} that a new process "
        "could not find by name. Define a function with def at the top level of a module, "
        "or compute the column before fitting."
    )


def captured_from_state(name: str, state: dict[str, Any]) -> Any:
    """The inverse of `captured_to_state`."""
    if "value" in state:
        return value_from_state(state["value"])
    try:
        value = _follow(importlib.import_module(state["module"]), state["path"])
    except ImportError:
        value = None
    if value is None:
        where = f"{state['module']}.{state['path']}".rstrip(".")
        raise FormulaError(
            f"The saved formula uses {name!r}, but {where} is not defined here. Define it first."
        )
    return value


def _home_of(ufunc: np.ufunc) -> str:
    return "numpy" if getattr(np, ufunc.__name__, None) is ufunc else "scipy.special"


def _follow(module: ModuleType | None, path: str) -> Any:
    return reduce(lambda owner, name: getattr(owner, name, None), filter(None, path.split(".")), module)
