"""Indexes, frames and constants as plain states (builtins and numpy arrays) that later releases open."""

import datetime
import uuid
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag.errors import UnsupportedError
from glmdiag.formula.zones import zone_from_state, zone_to_state

VERSION = 1
_BUILTIN = (type(None), bool, int, float, complex, str, bytes)
_CONTAINERS: dict[str, type] = {each.__name__: each for each in (list, tuple, set, frozenset)}
# Values that their text restores. A subclass comes before its base.
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "na": (type(pd.NA), lambda _: pd.NA),
    "nat": (type(pd.NaT), lambda _: pd.NaT),
    "decimal": (Decimal, Decimal),
    "fraction": (Fraction, Fraction),
    "uuid": (uuid.UUID, uuid.UUID),
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.fromisoformat),
}


class NotPlainError(TypeError):
    """A value has no plain form."""


def require_version(state: State) -> None:
    """Refuse a state written by a later release."""
    if state["version"] > VERSION:
        raise UnsupportedError(
            "This fit was saved by a later version of glmdiag. Upgrade glmdiag to open it."
        )


def value_to_state(value: Any) -> Any:
    """A builtin scalar stands for itself; anything else becomes a (tag, contents) pair."""
    if type(value) in _BUILTIN:
        return value
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype == object:
            return "objects", (value.shape, [value_to_state(each) for each in value.ravel()])
        return "array" if isinstance(value, np.ndarray) else "scalar", np.array(value)
    if type(value) in _CONTAINERS.values():
        return type(value).__name__, [value_to_state(each) for each in value]
    if isinstance(value, dict):
        return "dict", [(value_to_state(key), value_to_state(each)) for key, each in value.items()]
    if isinstance(value, range):
        return "range", (value.start, value.stop, value.step)
    if isinstance(value, pd.Timestamp | pd.Timedelta | pd.Period | pd.Interval):
        return "pandas scalar", _array_to_state(pd.Series([value]))
    if isinstance(value, datetime.timedelta):
        return "timedelta", (value.days, value.seconds, value.microseconds)
    if isinstance(value, pd.Index):
        return "index", index_to_state(value)
    if isinstance(value, pd.Series):
        return "series", (_array_to_state(value), index_to_state(value.index))
    for tag, (kind, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return tag, str(value)
    raise NotPlainError(type(value).__name__)


def value_from_state(state: Any) -> Any:
    """The inverse of `value_to_state`."""
    if not isinstance(state, tuple):
        return state
    tag, contents = state
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](map(value_from_state, contents))
    if tag in _AS_TEXT:
        return _AS_TEXT[tag][1](contents)
    readers: dict[str, Callable[[], Any]] = {
        "array": lambda: contents,
        "scalar": lambda: contents[()],
        "objects": lambda: _objects(contents[1]).reshape(contents[0]),
        "dict": lambda: {value_from_state(key): value_from_state(each) for key, each in contents},
        "range": lambda: range(*contents),
        "pandas scalar": lambda: _array_from_state(contents).iloc[0],
        "timedelta": lambda: datetime.timedelta(*contents),
        "index": lambda: index_from_state(contents),
        "series": lambda: _array_from_state(contents[0]).set_axis(index_from_state(contents[1])),
    }
    return readers[tag]()


def _cell_to_state(value: Any) -> Any:
    """A cell of the user's own class is kept as its text, so that a fit opens where that class is unknown."""
    try:
        return value_to_state(value)
    except NotPlainError:
        return str(value)


def _objects(states: list[Any]) -> Any:
    return np.fromiter(map(value_from_state, states), dtype=object, count=len(states))


def _array_to_state(values: Any) -> State:
    """Store the values and dtype of a Series or a flat Index."""
    dtype, array = values.dtype, values.array
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return {"kind": "numpy", "values": values.to_numpy(copy=True)}
    if isinstance(dtype, pd.CategoricalDtype):
        levels = index_to_state(dtype.categories)
        return {
            "kind": "category",
            "codes": array.codes.copy(),
            "levels": levels,
            "ordered": bool(dtype.ordered),
        }
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"kind": "zoned", "utc": np.array(array.tz_convert(None)), "zone": zone_to_state(dtype.tz)}
    if isinstance(dtype, pd.PeriodDtype):
        return {"kind": "period", "ordinals": array.asi8.copy(), "dtype": str(dtype)}
    if isinstance(dtype, pd.IntervalDtype):
        ends = [_array_to_state(array.left), _array_to_state(array.right)]
        return {"kind": "interval", "ends": ends, "closed": array.closed}
    if isinstance(dtype, pd.SparseDtype):
        dense = np.array(array)
        if dense.dtype != object:
            return {"kind": "sparse", "values": dense, "fill": value_to_state(dtype.fill_value)}
    if isinstance(dtype, pd.ArrowDtype):
        return {"kind": "arrow", "stream": _arrow_bytes(array.__arrow_array__())}
    if isinstance(dtype, pd.StringDtype):
        codes, texts = pd.factorize(array)
        name = "string" if dtype.na_value is pd.NA else "str"
        return {"kind": "text", "codes": codes, "texts": texts.tolist(), "dtype": name}
    if dtype.kind in "biuf" and hasattr(dtype, "numpy_dtype"):
        filled = array.to_numpy(dtype=dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0), copy=True)
        return {"kind": "nullable", "values": filled, "missing": np.array(array.isna()), "dtype": str(dtype)}
    return {"kind": "objects", "values": [_cell_to_state(each) for each in values]}


def _array_from_state(state: State) -> Any:
    """The inverse of `_array_to_state`, as a Series."""
    match state["kind"]:
        case "numpy":
            return pd.Series(state["values"])
        case "category":
            return pd.Series(
                pd.Categorical.from_codes(*_coded(state["codes"], state["levels"]), state["ordered"])
            )
        case "zoned":
            return pd.Series(state["utc"]).dt.tz_localize("UTC").dt.tz_convert(zone_from_state(state["zone"]))
        case "period":
            return pd.Series(
                pd.arrays.PeriodArray(state["ordinals"], pd.api.types.pandas_dtype(state["dtype"]))
            )
        case "interval":
            left, right = map(_array_from_state, state["ends"])
            return pd.Series(pd.arrays.IntervalArray.from_arrays(left, right, state["closed"]))
        case "sparse":
            return pd.Series(
                pd.arrays.SparseArray(state["values"], fill_value=value_from_state(state["fill"]))
            )
        case "arrow":
            import pyarrow

            column = pyarrow.ipc.open_stream(state["stream"]).read_all().column(0)
            return pd.Series(pd.arrays.ArrowExtensionArray(column))
        case "text":
            texts = np.array([*state["texts"], None], dtype=object)[state["codes"]]
            try:
                return pd.Series(texts, dtype=state["dtype"])
            except UnicodeError:  # Arrow, which holds pandas' text by default, refuses undecodable bytes
                return pd.Series(texts, dtype=object)
        case "nullable":
            return pd.Series(state["values"], dtype=state["dtype"]).mask(state["missing"])
    return pd.Series(_objects(state["values"]), dtype=object)


def _coded(codes: Any, levels: State) -> tuple[Any, Any]:
    """Codes and their levels. Levels that were kept as their text may have become equal, and are then joined."""
    index = index_from_state(levels)
    if index.is_unique:
        return codes, index
    joined, distinct = index.factorize()
    return np.append(joined, -1)[codes], distinct


def _arrow_bytes(column: Any) -> bytes:
    """Arrow's own stream format, which is stable and covers every Arrow type."""
    import pyarrow

    table, sink = pyarrow.table({"values": column}), pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def index_to_state(index: Any) -> State:
    """Store any pandas index with its dtype and names."""
    names = [_cell_to_state(name) for name in index.names]
    if isinstance(index, pd.RangeIndex):
        return {"names": names, "range": (index.start, index.stop, index.step)}
    if isinstance(index, pd.MultiIndex):
        levels = [index_to_state(level) for level in index.levels]
        return {"names": names, "levels": levels, "codes": [np.array(codes) for codes in index.codes]}
    regular = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) and index.freq is not None
    return {"names": names, "values": _array_to_state(index), "regular": regular}


def index_from_state(state: State) -> Any:
    """The inverse of `index_to_state`."""
    names = [value_from_state(name) for name in state["names"]]
    if "range" in state:
        return pd.RangeIndex(*state["range"], name=names[0])
    if "levels" in state:
        codes, levels = zip(*map(_coded, state["codes"], state["levels"]), strict=True)
        return pd.MultiIndex(levels, codes, names=names)
    values = _array_from_state(state["values"])
    index = pd.Index(values, dtype=values.dtype, name=names[0], tupleize_cols=False)
    return type(index)(index, freq="infer") if state["regular"] else index


def frame_to_state(frame: Any) -> State:
    """Store a frame column by column."""
    return {
        "index": index_to_state(frame.index),
        "columns": index_to_state(frame.columns),
        "values": [_array_to_state(series) for _, series in frame.items()],
    }


def frame_from_state(state: State) -> Any:
    """The inverse of `frame_to_state`."""
    index = index_from_state(state["index"])
    columns = dict(enumerate(map(_array_from_state, state["values"])))
    frame = pd.DataFrame(columns, index=pd.RangeIndex(len(index)), copy=False)
    frame.index, frame.columns = index, index_from_state(state["columns"])
    return frame
