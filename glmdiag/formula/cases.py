"""Choosing the rows that a model uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.errors import DataError, warn
from glmdiag.formula.columns import Column
from glmdiag.formula.screening import Additive, Tally, infinite_rows, maybe_not_finite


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
    _refuse_infinite(_tallies({name: infinite_rows(columns[name], complete) for name in suspects}, labels))
    return complete


@dataclass(frozen=True)
class Flaws(Additive):
    """What choosing the rows found, by variable."""

    missing: dict[str, Tally]
    idle: dict[str, Tally]  # missing only in a variable that the formula removes
    infinite: dict[str, Tally]
    undefined: dict[str, Tally]  # missing although the columns that it is computed from are not

    def report(self, *, n_complete: int, drop: bool) -> None:
        """Raise for what stops the fit, and warn of rows lost in ways that are easy to miss."""
        gaps = _report(self.missing | self.idle)
        if gaps and not drop:
            raise DataError(f"With missing='raise', no value may be missing, but {gaps}.")
        if not n_complete:
            raise DataError(f"No row is complete: {gaps}.")
        _refuse_infinite(self.infinite)
        for name, rows in self.undefined.items():
            warn(f"{name} is undefined {rows}, which the fit leaves out as missing.")
        if self.idle:
            warn(
                f"As in R, rows are dropped for a variable that the formula removes: {_report(self.idle)}. "
                "To keep them, drop the column from the data instead."
            )


def choose_rows(
    columns: Mapping[str, Column],
    labels: Any,
    chosen: BoolArray,
    sources: Mapping[str, Sequence[Column]],
    removed: Mapping[str, Column],
) -> tuple[IntArray, Flaws]:
    """The positions of the complete rows among `chosen`, and what is wrong with the data.

    `sources` are the data columns behind each computed one. `removed` are variables that the formula names
    only to take them out; R drops their incomplete rows too.
    """
    gaps, suspects = gaps_in(columns)
    gaps = {name: missing & chosen for name, missing in gaps.items()}
    keep = chosen & ~_any_of(gaps.values(), len(labels))
    idle = {name: missing & keep for name, missing in gaps_in(removed)[0].items()}
    keep &= ~_any_of(idle.values(), len(labels))
    infinite = {name: infinite_rows(columns[name], keep) for name in suspects}
    undefined = {
        name: missing & ~_any_of([each.missing for each in read], len(labels))
        for name, missing in gaps.items()
        if (read := sources.get(name))
    }
    return np.flatnonzero(keep), Flaws(
        *(_tallies(masks, labels) for masks in (gaps, idle, infinite, undefined))
    )


def _any_of(masks: Any, n_rows: int) -> BoolArray:
    result = np.zeros(n_rows, dtype=bool)
    for mask in masks:
        result |= mask
    return result


def _tallies(masks: Mapping[str, BoolArray], labels: Any) -> dict[str, Tally]:
    return {name: Tally.of(mask, labels) for name, mask in masks.items() if mask.any()}


def _report(gaps: Mapping[str, Tally]) -> str:
    worst = sorted(gaps, key=lambda name: -gaps[name].count)
    return "; ".join(f"{name} is missing {gaps[name]}" for name in worst[:4])


def _refuse_infinite(infinite: Mapping[str, Tally]) -> None:
    for name, rows in infinite.items():
        raise DataError(
            f"{name} is infinite {rows}. Correct the values or the transform, or leave those rows out."
        )
