"""R's operators on columns and constants: arithmetic in float64, and missing values that carry through."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.formula.columns import (
    Column,
    Factor,
    Numbers,
    Opaque,
    as_numbers,
    is_narrow,
    level_text,
    logical,
    plain_level,
    to_column,
)
from glmdiag.formula.precision import at_precision_of

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "%%": operator.mod,
    "%": operator.mod,
    "%/%": operator.floordiv,
    "//": operator.floordiv,
}
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
LONGEST_SEQUENCE = 100_000


def is_column(value: Any) -> bool:
    return isinstance(value, Numbers | Factor | Opaque)


def floats(value: Any) -> Array:
    """The numbers in a column or a constant."""
    if is_column(value):
        return as_numbers(value, "the column").floats
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise DataError(f"a number is needed, not {value!r}.")
    return array.astype(np.float64)


def constant(values: Any) -> Any:
    """A computed constant as a user would have typed it, so that 2 + 1 can be a degree or an index."""
    return plain_level(np.asarray(values)[()]) if np.ndim(values) == 0 else values


def listed(value: Any) -> list[Any]:
    """A constant, single or not, as a list of levels."""
    if is_column(value):
        raise DataError("a constant such as c(1, 2) is needed, not a column.")
    return [plain_level(each) for each in ([value] if np.isscalar(value) or value is None else value)]


def require_single(*values: Any) -> None:
    """Refuse to pair a vector of constants with a column; R would recycle it."""
    if any(map(is_column, values)) and any(np.size(value) != 1 for value in values if not is_column(value)):
        raise DataError("a column can be combined only with columns and single values. For a set, use %in%.")


def elementwise(function: Callable[..., Any], *values: Any) -> Any:
    """Apply a function of float arrays, giving a column if any of `values` is one."""
    require_single(*values)
    arrays = [floats(value) for value in values]
    if not any(map(is_column, values)):
        return constant(function(*arrays))
    if any(array.ndim == 2 for array in arrays):
        arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
    return Numbers(function(*arrays))


def keeping_precision(function: np.ufunc, value: Any) -> Any:
    """`elementwise`, for a function that changes only signs, so that a float32 column is still known as one."""
    narrow = isinstance(value, Numbers) and is_narrow(value.values.dtype)
    return Numbers(function(value.values)) if narrow else elementwise(function, value)


def predicate(function: Callable[..., Any], *values: Any) -> Any:
    """`elementwise`, for a function that gives 0, 1 or NaN."""
    result = elementwise(function, *values)
    if not isinstance(result, Numbers):
        return result == 1
    if result.values.ndim > 1:
        raise DataError("a condition needs one value per row, not a matrix.")
    return logical(result.values == 1, result.missing)


def binary(symbol: str, left: Any, right: Any) -> Any:
    """Compute `left symbol right`."""
    if symbol == "%in%":
        return _member(left, right)
    if symbol == ":":
        return _sequence(left, right)
    if symbol in "&|":
        return predicate(lambda a, b: _three_valued(a, b, decisive=symbol == "|"), left, right)
    if isinstance(left, Opaque) or isinstance(right, Opaque):
        return _by_pandas((_ARITHMETIC | _COMPARISONS)[symbol], left, right)
    if symbol in _COMPARISONS:
        return _compare(symbol, left, right)
    return elementwise(_ARITHMETIC[symbol], left, right)


def unary(symbol: str, value: Any) -> Any:
    """Compute a sign, or a negation (! in R, ~ in Python)."""
    if symbol in "!~":
        return predicate(lambda a: np.where(np.isnan(a), np.nan, a == 0), value)
    return keeping_precision(np.negative if symbol == "-" else np.positive, value)


def _three_valued(a: Array, b: Array, *, decisive: bool) -> Array:
    """One true settles an 'or', and one false an 'and', even if the other side is missing."""
    settled = (np.abs(np.sign(a)) == decisive) | (np.abs(np.sign(b)) == decisive)
    return np.where(settled, decisive, np.where(np.isnan(a) | np.isnan(b), np.nan, not decisive))


def _sequence(first: Any, last: Any) -> Array:
    if is_column(first) or is_column(last):
        raise DataError("inside a function ':' makes a range such as 1:3. Use * or interaction(a, b).")
    start, stop = float(floats(first)), float(floats(last))
    if not abs(stop - start) < LONGEST_SEQUENCE:
        raise DataError(f"a range can have {LONGEST_SEQUENCE:,} values at most.")
    return start + np.copysign(np.arange(int(abs(stop - start)) + 1), stop - start)


def has_labels(value: Any) -> bool:
    """Whether a value is text or categories, as opposed to numbers or truth values."""
    return isinstance(value, str) or (isinstance(value, Factor) and value.kind != "logical")


def is_na(value: Any) -> bool:
    return (
        value is None or value is pd.NA or (isinstance(value, float | np.floating) and bool(np.isnan(value)))
    )


def _spelling(*sides: Sequence[Any]) -> Callable[[Any], str]:
    """How labels are matched as text. Beside a logical, Python's "True" is as good as R's "TRUE"."""
    if any(isinstance(each, bool) for side in sides for each in side):
        return lambda level: level.upper() if level in ("True", "False") else level_text(level)
    return level_text


def _member(value: Any, members: Any) -> Any:
    """As in R, a missing value is a member only if NA is one, and 1 matches "1"."""
    given = listed(members)
    gaps = [is_na(each) for each in ([members] if np.isscalar(members) or members is None else members)]
    choices, has_na = [each for each, gap in zip(given, gaps, strict=True) if not gap], any(gaps)
    if isinstance(value, Opaque):
        return logical(value.series.isin(choices).to_numpy() | (value.missing & has_na))
    is_logical = isinstance(value, Factor) and value.kind == "logical"
    if not has_labels(value) and not (is_logical and any(map(has_labels, choices))):
        exact = isinstance(members, np.ndarray) and is_narrow(members.dtype)
        numbers = at_precision_of(np.array([*choices, *(members if exact else ())], dtype=np.float64), value)
        return predicate(lambda a: np.isin(a, numbers) | (np.isnan(a) & has_na), value)
    levels = [value] if isinstance(value, str) else value.levels
    spell = _spelling(levels, choices)
    texts = set(map(spell, choices))
    found = [spell(level) in texts for level in levels]
    return found[0] if isinstance(value, str) else logical(value.lookup(found, has_na, bool))


def _compare(symbol: str, left: Any, right: Any) -> Any:
    require_single(left, right)
    if has_labels(left) or has_labels(right):
        left, right = _on_one_scale(symbol, left, right)

    def compare(a: Array, b: Array) -> Array:
        a, b = (at_precision_of(each, left, right) for each in (a, b))
        return np.where(np.isnan(a) | np.isnan(b), np.nan, _COMPARISONS[symbol](a, b))

    return predicate(compare, left, right)


def _on_one_scale(symbol: str, *sides: Any) -> list[Any]:
    """Number the labels of both sides, so that they can be compared as numbers."""
    if any(isinstance(side, Numbers) and not side.missing.all() for side in sides):
        raise DataError("numbers cannot be compared with text or categories.")
    labels = [
        side.levels if isinstance(side, Factor) else [] if is_column(side) or is_na(side) else listed(side)
        for side in sides
    ]
    spell = _spelling(*labels)
    scale = {text: code for code, text in enumerate({spell(each) for side in labels for each in side})}
    if symbol not in ("==", "!="):
        ordered = next((side for side in sides if isinstance(side, Factor) and side.kind == "ordered"), None)
        if ordered is None:
            raise DataError(f"{symbol} needs numbers or an ordered factor, not text or unordered categories.")
        scale = {spell(level): code for code, level in enumerate(ordered.levels)}
        if unknown := [each for side in labels for each in side if spell(each) not in scale]:
            raise DataError(f"{listing(unknown)} is not among the ordered levels {listing(ordered.levels)}.")
    positions = [[scale[spell(each)] for each in side] for side in labels]
    return [
        Numbers(side.lookup(codes)) if isinstance(side, Factor) else codes[0] if codes else side
        for side, codes in zip(sides, positions, strict=True)
    ]


def _by_pandas(function: Callable[[Any, Any], Any], *sides: Any) -> Column:
    """Dates and durations follow pandas' rules."""
    result = to_column(function(*(side.to_pandas() if is_column(side) else side for side in sides)))
    return blank_where_missing(result, [side for side in sides if is_column(side)])


def blank_where_missing(result: Column, sources: list[Column]) -> Column:
    """Make `result` missing wherever a source is: Python says False to `nan > 2`, where R says NA."""
    missing = np.logical_or.reduce([source.missing for source in sources])
    if not missing.any():
        return result
    if isinstance(result, Factor):
        return Factor(np.where(missing, -1, result.codes), result.levels, result.kind)
    if isinstance(result, Numbers):
        return Numbers(np.where(missing, np.nan, result.floats.T).T)
    return Opaque(result.to_pandas().mask(missing), result.what)
