"""The three kinds of column that a formula computes with, and how any pandas column becomes one."""

import numbers
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.errors import DataError

# Punctuation in the order of R's English collation, moved ahead of digits and letters.
_PUNCTUATION = {ord(mark): rank for rank, mark in enumerate("\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$")}


@dataclass(frozen=True)
class Numbers:
    """A number per row, or several. NaN is missing. `values` may be the caller's memory, in its own dtype."""

    values: Array

    @property
    def floats(self) -> Array:
        return np.asarray(self.values, dtype=np.float64)

    @property
    def missing(self) -> BoolArray:
        gaps = np.isnan(self.values)
        return gaps if gaps.ndim == 1 else np.asarray(gaps.any(axis=1))

    def take(self, rows: IntArray | slice) -> "Numbers":
        return Numbers(self.values[rows])

    def to_pandas(self) -> Any:
        return pd.Series(self.floats, copy=True) if self.values.ndim == 1 else self.floats.copy()


@dataclass(frozen=True)
class Factor:
    """A level per row, as a position in `levels`; -1 is missing.

    `kind` is "text" (levels merely sorted), "logical", "factor" (declared as such) or "ordered".
    """

    codes: IntArray
    levels: tuple[Any, ...]
    kind: str = "factor"
    contrast: Any = None
    declared: bool = False  # the levels are a categorical column's own, whichever rows it has

    @property
    def missing(self) -> BoolArray:
        return self.codes < 0

    @property
    def counts(self) -> IntArray:
        return np.bincount(self.codes.astype(np.intp) + 1, minlength=len(self.levels) + 1)[1:]

    @property
    def used_levels(self) -> tuple[Any, ...]:
        return tuple(level for level, count in zip(self.levels, self.counts, strict=True) if count)

    def take(self, rows: IntArray | slice) -> "Factor":
        return replace(self, codes=self.codes[rows])

    def lookup(self, by_level: Any, missing: Any = np.nan, dtype: Any = np.float64) -> Array:
        """Spread one value per level over the rows."""
        table = np.empty(len(self.levels) + 1, dtype)
        table[:-1], table[-1] = by_level, missing
        return table[self.codes]

    def recode(self, levels: Sequence[Any]) -> "Factor":
        """The same values on other levels; a value that is not among them becomes missing."""
        levels = tuple(levels)
        if levels == self.levels:
            return self
        return replace(self, codes=self.lookup(_positions(self.levels, levels), -1, np.int32), levels=levels)

    def beyond(self, levels: Sequence[Any]) -> list[Any]:
        """The values that occur here and are not among `levels`."""
        used = self.used_levels
        return [level for level, position in zip(used, _positions(used, levels), strict=True) if position < 0]

    def extend(self, levels: Sequence[Any]) -> "Factor":
        """The same values on `levels`, with any others after them."""
        return self.recode([*levels, *self.beyond(levels)])

    def to_pandas(self) -> Any:
        if self.kind == "logical":
            return pd.Series(self.lookup([0, 1]) if self.missing.any() else self.codes == 1)
        if self.kind == "text":
            return pd.Series(self.lookup(self.levels, None, object))
        return pd.Series(pd.Categorical.from_codes(self.codes, list(self.levels), self.kind == "ordered"))


@dataclass(frozen=True)
class Opaque:
    """Dates, durations and other values that must become numbers or levels before a model sees them."""

    series: Any
    what: str

    @property
    def missing(self) -> BoolArray:
        return self.series.isna().to_numpy()

    def take(self, rows: IntArray | slice) -> "Opaque":
        return Opaque(self.series.iloc[rows], self.what)

    def to_pandas(self) -> Any:
        return self.series.reset_index(drop=True)


Column: TypeAlias = Numbers | Factor | Opaque


def _rounded(level: Any) -> Any:
    """As in R, numbers that agree to 15 digits are one level."""
    return float(f"{level:.15g}") if type(level) is float else level


def _positions(values: Sequence[Any], levels: Sequence[Any]) -> list[int]:
    """Where each value is among the levels, or -1."""
    exact = {level: code for code, level in enumerate(levels)}
    near = {_rounded(level): code for level, code in exact.items() if type(level) is float} | exact
    return [exact[value] if value in exact else near.get(_rounded(value), -1) for value in values]


def is_narrow(dtype: Any) -> bool:
    """Whether this is numpy's float32 or float16."""
    return isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8


def logical(truth: Any, missing: Any = False) -> Factor:
    """A logical column with R's three values: true, false and missing."""
    return Factor(np.where(missing, np.int8(-1), np.asarray(truth, dtype=np.int8)), (False, True), "logical")


def collation_key(level: Any) -> tuple[Any, ...]:
    """Sort as R does in English: by letters, then accents, then lower case before upper."""
    text = str(level)
    accented = letters = text.casefold()
    if not text.isascii():
        accented = unicodedata.normalize("NFKD", accented)
        letters = "".join(mark for mark in accented if not unicodedata.combining(mark))
    return letters.translate(_PUNCTUATION), accented, text.swapcase()


def plain_level(value: Any) -> Any:
    """A level as a builtin, so that it can be stored; 2.0 is 2, however the column was typed."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, float | np.floating | Decimal):
        if float(value).is_integer() and abs(float(value)) < 1e19:
            return int(value)
        # The shortest decimal that a float32 stands for: 0.1, not 0.10000000149.
        return float(
            np.format_float_scientific(value) if isinstance(value, np.float32 | np.float16) else value
        )
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def level_text(level: Any) -> str:
    """A level as R's as.character spells it."""
    if isinstance(level, bool):
        return str(level).upper()
    return "NA" if level != level else str(plain_level(_rounded(level)))


def _plain_levels(values: Any, dtype: Any) -> tuple[Any, ...]:
    """pandas hands out the values of a narrow `dtype` as Python floats, which have other digits."""
    dtype = getattr(dtype, "numpy_dtype", dtype)
    if (
        isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    ):  # identifiers, of which there can be many
        return tuple(values.tolist())
    return tuple(map(plain_level, np.asarray(values, dtype) if is_narrow(dtype) else values))


def as_factor(column: Column) -> Factor:
    """Treat each distinct value as a level, in sorted order."""
    if isinstance(column, Factor):
        return column
    if isinstance(column, Numbers) and column.values.ndim > 1:
        raise DataError("A matrix cannot be a factor.")
    values = column.values if isinstance(column, Numbers) else column.series
    try:
        codes, distinct = pd.factorize(values, sort=True)
    except TypeError:
        raise DataError("These values cannot be sorted into levels; convert them to text.") from None
    factor = Factor(codes, _plain_levels(distinct, values.dtype))
    return _merged(factor) if values.dtype.kind == "f" else factor


def _merged(factor: Factor) -> Factor:
    """Join the levels that differ only by rounding, as 0.1 + 0.2 and 0.3 do, under the shortest name."""
    groups: dict[Any, list[Any]] = {}
    for level in factor.levels:
        groups.setdefault(_rounded(level), []).append(level)
    return factor.recode([min(group, key=lambda level: len(str(level))) for group in groups.values()])


def text_factor(codes: IntArray, values: Sequence[Any]) -> Factor:
    """A text column from codes into `values`, which may repeat once they are text."""
    texts = [value if type(value) is str else str(plain_level(value)) for value in values]
    return Factor(codes, tuple(texts), "text").recode(sorted(set(texts), key=collation_key))


def sort_dictionary(series: Any) -> Any:
    """Sort the levels of an unordered Arrow or polars dictionary, whose order is an accident."""
    if series.cat.ordered:
        return series
    levels = series.cat.categories.tolist()
    key = collation_key if all(isinstance(level, str) for level in levels) else None
    return series.cat.reorder_categories(sorted(levels, key=key))


def to_column(values: Any) -> Column:
    """Classify a Series, or anything one-dimensional that makes one. Plain numbers are not copied."""
    series = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
        return Numbers(series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        levels = _plain_levels(dtype.categories, dtype.categories.dtype)
        factor = Factor(series.array.codes, levels, "ordered" if dtype.ordered else "factor", declared=True)
        return factor.recode(tuple(dict.fromkeys(levels)))
    if isinstance(dtype, pd.SparseDtype):
        return to_column(series.sparse.to_dense())
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        return to_column(sort_dictionary(series.array.__arrow_array__().to_pandas()))
    if dtype.kind == "b":
        return logical(series.to_numpy(dtype=bool, na_value=False), series.isna().to_numpy())
    if dtype.kind in "iu" and not series.hasnans:
        return Numbers(series.to_numpy(dtype=dtype.numpy_dtype))
    if dtype.kind == "f":
        return Numbers(series.to_numpy(dtype=getattr(dtype, "numpy_dtype", np.float64), na_value=np.nan))
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        return Opaque(series, "durations" if dtype.kind == "m" else "dates")
    return _from_objects(series)


def _from_objects(series: Any) -> Column:
    """Classify by the distinct values, so that text is hashed once and the rest is per level."""
    try:
        codes, distinct = pd.factorize(series)
    except (TypeError, NotImplementedError):
        return Opaque(series, "lists or other containers")
    values = distinct.tolist()
    types = set(map(type, values))
    if types and types <= {bool, np.bool_}:
        return logical(Factor(codes, tuple(values)).lookup(values, False, bool), codes < 0)
    for each in types:
        if each is np.timedelta64 or not issubclass(each, str | numbers.Real | Decimal | np.bool_):
            return Opaque(series, "dates" if hasattr(each, "isoformat") else f"{each.__name__} objects")
    if any(issubclass(each, str) for each in types):
        return text_factor(codes, values)
    if any(isinstance(value, numbers.Integral) and abs(int(value)) > 2**53 for value in values):
        return Opaque(series, "integers too long for floating point")  # IDs, which rounding would merge
    return Numbers(Factor(codes, tuple(values)).lookup([float(value) for value in values]))


def as_numbers(column: Column, subject: str) -> Numbers:
    """Return a numeric or logical column as numbers. `subject` names it in the error for any other."""
    if isinstance(column, Numbers):
        return column
    if isinstance(column, Factor) and column.kind == "logical":
        return Numbers(column.lookup([0.0, 1.0]))
    if column.missing.all():
        return Numbers(np.full(len(column.missing), np.nan))
    raise DataError(f"{subject} must hold numbers, but holds {describe(column)}.")


def describe(column: Factor | Opaque) -> str:
    """Say what a column holds, showing first the values that are least like numbers."""
    if isinstance(column, Opaque):
        return f"{column.what} ({listing(map(str, column.series.dropna().iloc[:2]))})"
    levels = sorted(column.used_levels, key=lambda level: not np.isnan(parse_number(level)))
    return f"{'text' if column.kind == 'text' else 'categories'} ({listing(levels)})"


def parse_number(level: Any) -> float:
    """The number that a level spells, or NaN."""
    try:
        return np.nan if "_" in str(level) else float(level)
    except ValueError:
        return np.nan
