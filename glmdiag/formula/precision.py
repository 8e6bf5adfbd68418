"""Columns held in less than double precision: how far their values can be trusted, and comparing them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.formula.columns import Column, Numbers, is_narrow
from glmdiag.formula.screening import block_rows


def rounding_error(values: Any, rows: IntArray, dtype: Any = None) -> Array:
    """Per column of `values`, the epsilon of a narrow `dtype`; 0 if `rows` hold only small whole numbers.

    `dtype` is by default that of the values.
    """
    dtype = dtype or values.dtype
    rounded = np.zeros(values.shape[1:], dtype=bool)
    if not is_narrow(dtype):
        return np.zeros(rounded.shape)
    step = min(block_rows(rounded.size), 8192)  # the first rows mostly settle it
    for start in range(0, len(rows), step):
        rounded |= is_rounded(values[rows[start : start + step]], dtype).any(axis=0)
        if rounded.all():
            break
    return rounded * float(np.finfo(dtype).eps)


def is_rounded(values: Any, dtype: Any) -> Any:
    """Where a value is not a whole number in the range in which `dtype` holds every one."""
    return (np.abs(values - np.trunc(values)) > 0) | (np.abs(values) > 2 ** (np.finfo(dtype).nmant + 1))


def variable_precision(column: Column, sources: Sequence[Column], rows: IntArray) -> float:
    """The relative rounding error that a variable has from the data columns that it is computed from."""
    if not isinstance(column, Numbers):
        return 0.0
    inputs = [each.values for each in (column, *sources) if isinstance(each, Numbers)]
    with np.errstate(invalid="ignore"):
        rounded = {
            each.dtype for each in inputs if is_narrow(each.dtype) and rounding_error(each, rows).any()
        }
        return max(
            (float(rounding_error(column.values, rows, dtype).max()) for dtype in rounded), default=0.0
        )


def at_precision_of(values: Array, *sides: Any) -> Array:
    """`values` rounded as the narrowest column among `sides` was, so that its 0.1 equals their 0.1."""
    narrow = [
        each.values.dtype for each in sides if isinstance(each, Numbers) and is_narrow(each.values.dtype)
    ]
    if not narrow:
        return values
    rounded = values.astype(min(narrow, key=lambda dtype: dtype.itemsize))
    # A small whole number in the column is exact, so what is merely near it stays different.
    return np.where(np.isfinite(rounded) & is_rounded(rounded, rounded.dtype), rounded, values)
