"""Calling Python from a formula: the caller's functions, numpy's, and methods of a column."""

import dis
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag.errors import DataError, warn
from glmdiag.formula.columns import Column, Factor, Numbers, to_column
from glmdiag.formula.operators import blank_where_missing, is_column

# Functions whose purpose is to say something about a missing value.
_HANDLE_MISSING = {
    *("isna", "isnull", "notna", "notnull", "isnan", "isfinite", "fillna", "nan_to_num", "fmin", "fmax"),
    "combine_first",
}
_REPLACE = {"where", "mask", "replace"}  # methods that leave a missing value as it is, unless told otherwise
_WINDOWS = {"rolling", "expanding", "ewm", "groupby"}
_COMPARE = {
    *("eq", "ne", "lt", "le", "gt", "ge", "between", "isin", "digitize", "searchsorted"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
}
# Functions that carry values from one row to another.
_MOVE_VALUES = {"shift", "roll", "ffill", "bfill", "interpolate", "diff", "pct_change"}
# Others that look across rows, and that a test on some of the rows could miss.
_WHOLE_COLUMN = {"rank", "rankdata", "qcut", "duplicated", "cumsum", "cumprod", "cummin", "cummax"}
_FILLING = _HANDLE_MISSING | _MOVE_VALUES | _WINDOWS
_LIBRARIES = {
    "numpy",
    "scipy",
    "pandas",
    "patsy",
    "formulaic",
    "sklearn",
    "matplotlib",
    "sympy",
    "torch",
    "toolz",
}


@dataclass(frozen=True)
class Derived:
    """A Python object that depends on columns without being one, such as `seen.dt` or `x.clip`."""

    value: Any
    sources: list[Column]


def is_own_function(value: Any) -> bool:
    """Whether the caller wrote it. Then it beats ours of that name, which `from math import log` must not."""
    if not isinstance(value, FunctionType):
        return False
    package = (value.__module__ or "").partition(".")[0]
    return package not in _LIBRARIES and (package == "__main__" or package not in sys.stdlib_module_names)


def is_elementwise(function: Any) -> bool:
    """Whether a function treats each row alone by its very type."""
    plain = isinstance(function, np.ufunc | np.vectorize) and function.signature is None
    return plain and not getattr(function, "excluded", None)


def looks_across_rows(function: Any) -> bool:
    """Whether a function is known to. Of most, only a test can tell."""
    return (
        _is_by_group_or_window(function) or getattr(function, "__name__", "") in _MOVE_VALUES | _WHOLE_COLUMN
    )


def _is_by_group_or_window(function: Any) -> bool:
    kinds = pd.api.typing
    owners = (
        kinds.SeriesGroupBy,
        kinds.Rolling,
        kinds.Expanding,
        kinds.ExponentialMovingWindow,
        kinds.Window,
    )
    return isinstance(getattr(function, "__self__", None), owners)


def sources_of(value: Any) -> list[Column]:
    """The columns that a value depends on."""
    if isinstance(value, Derived):
        return value.sources
    if isinstance(value, list):
        return [source for item in value for source in sources_of(item)]
    return [value] if is_column(value) else []


def to_python(value: Any) -> Any:
    """What a Python function receives: a column is a Series of its own, numbers being float64."""
    if isinstance(value, Derived):
        return value.value
    if isinstance(value, list):
        return [to_python(item) for item in value]
    return value.to_pandas() if is_column(value) else value


def from_python(
    result: Any, sources: list[Column], n_rows: int, made_by: Any, arguments: list[Any], options: State
) -> Any:
    """Classify what Python returned: a column, a summary of columns (a constant), or a `Derived` object."""
    if not sources or np.isscalar(result):
        return result
    if not isinstance(
        result, np.ndarray | list | pd.Series | pd.DataFrame | pd.api.extensions.ExtensionArray
    ):
        return Derived(result, sources)
    if np.ndim(result) == 0 or len(result) != n_rows:
        return np.asarray(result)
    if isinstance(result, pd.Series | pd.DataFrame) and _is_shuffled(result.index):
        result = result.sort_index()  # a groupby, say, returned the rows in its own order
    column = to_column(result) if np.ndim(result) == 1 else Numbers(np.asarray(result, dtype=np.float64))
    if isinstance(column, Numbers) and column.values.ndim > 2:
        raise DataError("the function must return a column or a matrix.")
    if _says_what_is_missing(made_by, arguments, options, column):
        return column
    blanked = blank_where_missing(column, sources)
    if (
        is_own_function(made_by)
        and _words_in(made_by.__code__)[0] & _FILLING
        and (lost := int((blanked.missing & ~column.missing).sum()))
    ):
        warn(
            f"{made_by.__name__}() gave a value in {lost:,} rows where its input is missing. They are "
            "left out, since it makes comparisons, which Python takes to be False there. To keep them, compute "
            "it as a column first."
        )
    return blanked


def _says_what_is_missing(function: Any, arguments: list[Any], options: State, result: Column) -> bool:
    """Whether a result's own missing values are the right ones.

    Python says False to `nan > 2`, where R says NA. So a value in a row whose input is missing is believed only
    from a function that is about missing values, or that takes values from elsewhere.
    """
    name, function = getattr(function, "__name__", ""), getattr(function, "pyfunc", function)
    if is_own_function(function):
        words, compares = _words_in(function.__code__)
        return not compares and bool(words & _FILLING)
    if name in _HANDLE_MISSING | _MOVE_VALUES or name.startswith("nan"):
        return True
    handed_over = filter(is_own_function, [*arguments, *options.values()])  # as to groupby's transform
    if (isinstance(result, Factor) and result.kind == "logical") or any(
        _words_in(each.__code__)[1] for each in handed_over
    ):
        return False
    is_method = isinstance(getattr(function, "__self__", None), pd.Series)
    return _is_by_group_or_window(function) or (is_method and (name in _REPLACE or "fill_value" in options))


def _words_in(code: CodeType) -> tuple[set[str], bool]:
    """The names that a function's code uses, and whether it compares anything."""
    inner = [_words_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    words = set(code.co_names).union(*(names for names, _ in inner))
    operator = any(step.opname == "COMPARE_OP" for step in dis.get_instructions(code))
    return words, operator or bool(words & _COMPARE) or any(compares for _, compares in inner)


def _is_shuffled(index: Any) -> bool:
    return not index.is_monotonic_increasing and index.sort_values().equals(pd.RangeIndex(len(index)))


def learn_stateful(
    factory: Callable[[], Any], arguments: list[Any], options: dict[str, Any]
) -> dict[str, Any]:
    """Train a transform made with patsy.stateful_transform, on the rows where its columns are complete."""
    complete = ~np.logical_or.reduce(
        [source.missing for source in sources_of([*arguments, *options.values()])]
    )

    def given(value: Any) -> Any:
        return to_python(value.take(np.flatnonzero(complete)) if is_column(value) else value)

    transform = factory()
    transform.memorize_chunk(*map(given, arguments), **{key: given(value) for key, value in options.items()})
    transform.memorize_finish()
    return {"attributes": vars(transform)}


def restore_stateful(factory: Callable[[], Any], state: dict[str, Any]) -> Callable[..., Any]:
    """The trained function of `learn_stateful`."""
    transform = factory()
    vars(transform).update(state["attributes"])
    return transform.transform
