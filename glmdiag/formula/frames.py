"""Any data frame to pandas, and the per-row arguments that go with it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing, suggestion
from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.errors import DataError
from glmdiag.formula.columns import Column, Factor, Numbers, as_numbers, describe, sort_dictionary, to_column
from glmdiag.formula.screening import Additive, Tally, in_rows


def to_frame(data: Any, argument: str = "data") -> Any:
    """Return `data` as a pandas frame that the caller's later edits do not reach."""
    if isinstance(data, pd.DataFrame):
        copy_on_write = int(pd.__version__.partition(".")[0]) >= 3 or pd.options.mode.copy_on_write is True
        return data.copy(deep=not copy_on_write)
    if isinstance(data, Mapping):
        return _from_mapping(data, argument)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data, copy=True)
    return _from_other_library(data, argument)


def _from_other_library(data: Any, argument: str) -> Any:
    import narwhals

    frame = narwhals.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        hint = " Call .collect() on it first." if hasattr(data, "collect") else ""
        raise DataError(
            f"{argument} must be a data frame (pandas, polars or Arrow) or a dict of columns, "
            f"not a {type(data).__name__}.{hint}"
        )
    wide = [name for name, dtype in frame.schema.items() if dtype in (narwhals.Int128, narwhals.UInt128)]
    try:  # as a whole: that restores an index, and narwhals loses the nulls of a lone Arrow dictionary
        converted = (frame.with_columns(narwhals.col(wide).is_null()) if wide else frame).to_pandas()
    except ImportError:  # polars without pyarrow
        converted = pd.DataFrame({name: frame[name].to_list() for name in frame.columns})
    for name, dtype in frame.schema.items():
        if name not in converted.columns:
            continue
        if dtype == narwhals.Enum:  # its levels are declared, but say nothing of a scale
            converted[name] = pd.Categorical(converted[name], list(dtype.categories), ordered=False)
        elif dtype == narwhals.Categorical:
            converted[name] = sort_dictionary(converted[name].astype("category"))
        elif name in wide:  # pandas has no such type, so a logical column has held its place
            converted[name] = pd.Series(frame[name].to_list(), converted.index, dtype=object)
        elif dtype == narwhals.Float32:
            converted[name] = converted[name].astype(np.float32)
        elif dtype.is_integer() and converted[name].dtype.kind == "f":  # floats would merge long IDs
            converted[name] = pd.array(frame[name].to_list(), dtype=str(dtype))
    return converted


def _library_of(values: Any) -> str:
    return type(values).__module__.partition(".")[0]


def _from_other_column(values: Any, argument: str) -> Any:
    """A polars or Arrow column as it would be in its frame. numpy would lose its levels and its nulls."""
    if _library_of(values) == "polars" and hasattr(values, "to_frame"):
        return to_frame(values.to_frame(), argument).iloc[:, 0].rename(values.name or None)
    if _library_of(values) == "pyarrow" and hasattr(values, "type"):
        import pyarrow

        return to_frame(pyarrow.table({"values": values}), argument).iloc[:, 0].rename(None)
    return values


def _from_mapping(data: Mapping[Any, Any], argument: str) -> Any:
    try:
        columns = {
            name: values if (column := _from_other_column(values, argument)) is values else column.array
            for name, values in data.items()
        }
        scalars = all(np.ndim(values) == 0 for values in columns.values())
        return pd.DataFrame(columns, index=[0] if scalars and columns else None, copy=True)
    except (ValueError, TypeError) as error:
        raise DataError(f"{argument} must be columns of one length, or single values: {error}.") from None


class Table:
    """A frame's columns by name, each classified on first use. The column 0 is known as '0'."""

    def __init__(self, frame: Any, unread: Sequence[str] = ()) -> None:
        self.frame = frame
        self.unread = unread  # further columns of the data, for messages to suggest
        self.labels = frame.index
        self._keys: dict[str, list[Any]] = {}
        for key in frame.columns.tolist():
            self._keys.setdefault(str(key), []).append(key)
        self._columns: dict[str, Column] = {}

    @property
    def names(self) -> list[str]:
        return list(self._keys)

    def __contains__(self, name: object) -> bool:
        return name in self._keys

    def __getitem__(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = to_column(self.series(name))
        return self._columns[name]

    def series(self, name: str) -> Any:
        if name not in self._keys:
            raise DataError(self.no_column(name))
        keys = self._keys[name]
        if len(keys) > 1:
            raise DataError(f"The data have {len(keys)} columns named {name!r}. Rename or drop all but one.")
        return self.frame[keys[0]]

    def no_column(self, name: str) -> str:
        """The message for a name that is not a column."""
        if name in self.labels.names:
            hint = " It is the index; use data.reset_index()."
        else:
            known = dict.fromkeys([*self.unread, *self._keys])
            hint = suggestion(name, known) or f" The columns are {listing(known, 8)}." * bool(known)
        return f"The data have no column {name!r}.{hint}"


def per_row(values: Any, argument: str, table: Table, rows: IntArray | None = None) -> Any:
    """Turn a column name, a Series or an array into a Series over `rows` (by default, all).

    A Series is matched by label. An array is as long as the table, or as `rows`.
    """
    labels = table.labels if rows is None else table.labels[rows]
    if isinstance(values, str):
        if values not in table:
            raise DataError(f"{argument}={values!r} must name a column. {table.no_column(values)}")
        series = table.series(values)
    elif isinstance(values, pd.Series):
        if not values.index.equals(table.labels):
            return _aligned(values, labels, argument)
        series = values
    else:
        series = _from_array(_from_other_column(values, argument), argument)
        if len(series) == len(labels):
            return series
        if len(series) != len(table.labels):
            also = "" if len(labels) == len(table.labels) else f", {len(labels):,} of them in the fit"
            raise DataError(
                f"{argument} has {len(series):,} values, but the data have {len(table.labels):,} rows{also}."
            )
    return series if rows is None else series.iloc[rows]


def _from_array(values: Any, argument: str) -> Any:
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values.to_flat_index() if isinstance(values, pd.MultiIndex) else values)
    if isinstance(values, list | tuple | range) and not any(isinstance(each, list) for each in values):
        return pd.Series(values)
    array = (
        values
        if np.ma.isMaskedArray(values)
        else np.asarray(values, dtype=object if isinstance(values, list) else None)
    )
    if array.ndim != 1:
        raise DataError(
            f"{argument} must be a column name, a Series or an array with one value per row, "
            f"not a {type(values).__name__}" + (f" of shape {array.shape}." if array.ndim else ".")
        )
    return pd.Series(array, name=getattr(values, "name", None) or None, copy=False)


def _aligned(series: Any, labels: Any, argument: str) -> Any:
    if series.index.equals(labels):
        return series
    by_position = f"To match by position, pass {argument} as an array (.to_numpy())."
    if not series.index.is_unique:
        repeated = series.index[series.index.duplicated()].unique()
        raise DataError(
            f"{argument} cannot be matched by label: it repeats {listing(repeated)}. {by_position}"
        )
    comparable = series.index.nlevels == labels.nlevels
    positions = series.index.get_indexer(labels) if comparable else np.full(len(labels), -1)
    if (positions < 0).any():
        raise DataError(
            f"{argument} is matched by label, and has no value {in_rows(positions < 0, labels)}. {by_position}"
        )
    return series.iloc[positions]


def subject(argument: str, values: Any) -> str:
    """How a message names an argument: with its column, if it was given as one."""
    return f"{argument}={values!r}" if isinstance(values, str) else argument


def numbers_per_row(values: Any, argument: str, table: Table, rows: IntArray | None = None) -> Numbers:
    """`per_row`, for an argument that must be numeric."""
    return as_numbers(to_column(per_row(values, argument, table, rows)), subject(argument, values))


def subset_mask(column: Column, name: str) -> BoolArray:
    """The rows that a subset keeps. As in R, a missing value does not keep its row."""
    if isinstance(column, Factor) and column.kind == "logical":
        keep = column.codes == 1
    elif isinstance(column, Numbers) and np.isin(column.values[~column.missing], (0, 1)).all():
        keep = column.values == 1
    else:
        holds = "other numbers" if isinstance(column, Numbers) else describe(column)
        raise DataError(f"{name} must be True or False for each row, but holds {holds}.")
    return keep


def require_rows(n_rows: int, n_chosen: int) -> None:
    """Refuse data that are empty, or that `subset` leaves so."""
    if not n_chosen:
        raise DataError("subset keeps no rows." if n_rows else "The data have no rows.")


def checked_weights(weights: Array, name: str, labels: Any, *, all_zero_ok: bool = False) -> Array:
    """Return finite `weights` if none is negative and some are positive."""
    WeightCheck.of(weights, labels).report(name, all_zero_ok=all_zero_ok)
    return weights


@dataclass(frozen=True)
class WeightCheck(Additive):
    """The negative weights, and how many are not zero."""

    negative: Tally
    examples: tuple[float, ...]
    n_nonzero: int

    @classmethod
    def of(cls, weights: Array, labels: Any) -> "WeightCheck":
        negative = weights < 0
        return cls(Tally.of(negative, labels), tuple(weights[negative][:5]), int(np.count_nonzero(weights)))

    def report(self, name: str, *, all_zero_ok: bool = False) -> None:
        if self.negative.count:
            raise DataError(
                f"{name} is negative {self.negative}: {listing(self.examples)}. A weight must be 0 or more."
            )
        if not all_zero_ok and not self.n_nonzero:
            raise DataError(f"{name} is 0 in every complete row, which leaves nothing to fit.")
