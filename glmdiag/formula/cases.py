"""Choosing the rows that a model uses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.errors import DataError, warn
from glmdiag.formula.columns import Column
from glmdiag.formula.screening import in_rows, maybe_not_finite, require_finite


def floats_at(values: Array, rows: IntArray) -> Array:
    """A float64 copy of `rows`, which are increasing."""
    return np.array(values if len(rows) == len(values) else values[rows], dtype=np.float64, order="C")


def gaps_in(columns: Mapping[str, Column]) -> tuple[dict[str, BoolArray], list[str]]:
    """Where each column that has missing values has them, and the names of those that could be infinite."""
    names = list(columns)
    suspects = [names[j] for j in sorted(maybe_not_finite(list(columns.values())))]
    return {name: missing for name in suspects if (missing := columns[name].missing).any()}, suspects


def complete_rows(columns: Mapping[str, Column], labels: Any) -> BoolArray:
    """The rows of new data in which no column is missing. An infinite value there is refused."""
    gaps, suspects = gaps_in(columns)
    complete = ~_any_of(gaps.values(), len(labels))
    for name in suspects:
        require_finite(columns[name], name, complete, labels)
    return complete


def training_rows(
    columns: Mapping[str, Column],
    labels: Any,
    chosen: BoolArray,
    *,
    drop: bool = True,
    sources: Mapping[str, Sequence[Column]] | None = None,
    removed: Mapping[str, Column] | None = None,
) -> IntArray:
    """The positions of the complete rows among `chosen`.

    `sources` are the data columns behind each computed one. `removed` are variables that the formula names
    only to take them out; R drops their incomplete rows too.
    """
    if not len(labels):
        raise DataError("The data have no rows.")
    gaps, suspects = gaps_in(columns)
    gaps = {name: missing & chosen for name, missing in gaps.items()}
    keep = chosen & ~_any_of(gaps.values(), len(labels))
    idle = {name: missing & keep for name, missing in gaps_in(removed or {})[0].items()}
    keep &= ~_any_of(idle.values(), len(labels))
    report = _report(gaps | idle, labels)
    if report and not drop:
        raise DataError(f"With missing='raise', no value may be missing, but {report}.")
    if not keep.any():
        raise DataError(f"No row is complete: {report}.")
    for name in suspects:
        require_finite(columns[name], name, keep, labels)
    for name, missing in gaps.items():
        if read := (sources or {}).get(name):
            _warn_of_undefined(name, missing & ~_any_of([each.missing for each in read], len(labels)), labels)
    if idle_report := _report(idle, labels):
        warn(
            f"As in R, rows are dropped for a variable that the formula removes: {idle_report}. "
            "To keep them, drop the column from the data instead."
        )
    return np.flatnonzero(keep)


def _any_of(masks: Any, n_rows: int) -> BoolArray:
    result = np.zeros(n_rows, dtype=bool)
    for mask in masks:
        result |= mask
    return result


def _report(gaps: Mapping[str, BoolArray], labels: Any) -> str:
    worst = sorted((name for name in gaps if gaps[name].any()), key=lambda name: -gaps[name].sum())
    return "; ".join(f"{name} is missing {in_rows(gaps[name], labels)}" for name in worst[:4])


def _warn_of_undefined(name: str, undefined: BoolArray, labels: Any) -> None:
    if undefined.any():
        warn(f"{name} is undefined {in_rows(undefined, labels)}, which the fit leaves out as missing.")
