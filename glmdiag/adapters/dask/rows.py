"""Partitions as rows to pass over. Each pass reads and encodes them afresh, so no worker holds many."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.formula import FirstPass, Recipe
from glmdiag.adapters.dask.scheduling import Job, Partitions
from glmdiag.errors import DataError
from glmdiag.formula.frames import Table
from glmdiag.models.glm.core.families import Family
from glmdiag.numerics.rows import Block, add
from glmdiag.results.labels import checked_case_weights

T = TypeVar("T")


@dataclass(frozen=True)
class Reweighting:
    """Case weights: those of a column, or ones, except at a few sorted positions."""

    column: str | None = None
    positions: IntArray = field(default_factory=lambda: np.zeros(0, np.int64))
    weights: Array = field(default_factory=lambda: np.zeros(0))

    def changed(self, positions: IntArray, weights: Array) -> "Reweighting":
        merged, first = np.unique(np.r_[positions, self.positions], return_index=True)
        return replace(self, positions=merged, weights=np.r_[weights, self.weights][first])

    def between(self, start: int, stop: int) -> "Reweighting":
        part = slice(*np.searchsorted(self.positions, [start, stop]))
        return replace(self, positions=self.positions[part], weights=self.weights[part])


@dataclass(frozen=True)
class Encoder:
    """Turns a run of rows into cases, given the position of its first."""

    recipe: Recipe
    family: Family
    reweighting: Reweighting

    def __call__(self, table: Table, start: int) -> Cases:
        reweighting = self.reweighting.between(start, start + len(table.labels))
        design = self.recipe.design(table)
        case = np.ones(len(design.rows))
        if reweighting.column is not None and len(case):
            case = checked_case_weights(design, reweighting.column)
        design = replace(design, rows=design.rows + start)
        case[np.searchsorted(design.rows, reweighting.positions)] = reweighting.weights
        return Cases(design, self.family, case)


@dataclass(frozen=True)
class Loader:
    """Turns one partition into cases, having checked that it is the partition that the first pass saw."""

    encode: Encoder
    number: int
    start: int
    fingerprint: int

    def __call__(self, frame: Any) -> Cases:
        return self.encode(self.checked(frame), self.start)

    def checked(self, frame: Any) -> Table:
        reader = self.encode.recipe.reader
        table = reader.table(frame)
        if reader.fingerprint(table) != self.fingerprint:
            raise DataError(
                f"Partition {self.number} gave other rows, or another order, when it was read again. A fit reads "
                "its data many times. If they come from a shuffle, a merge or a random sample, call persist() "
                "or write them to Parquet first; if the files have changed, fit again."
            )
        return table


@dataclass(frozen=True, eq=False)
class Source:
    """The data of a fit. `sample` and `examples` are of bounded size, and take no notice of case weights."""

    partitions: Partitions
    recipe: Recipe
    first_pass: FirstPass
    family: Family
    reweighting: Reweighting = field(default_factory=Reweighting)
    sample: Block | None = None  # enough rows to start Newton's method near its end
    nobs: float = 0.0
    examples: Any = None  # a few cases, to show what output looks like

    @property
    def starts(self) -> IntArray:
        """The position of each partition's first row, and last the number of rows."""
        return np.cumsum([0, *self.first_pass.n_rows])

    def reweighted(self, cases: Cases, weights: Array) -> "Source":
        """`cases` must come from this source."""
        nobs = self.nobs + float((weights - cases.case) @ (cases.block.prior > 0))
        return replace(self, reweighting=self.reweighting.changed(cases.positions, weights), nobs=nobs)

    def rows_at(self, cases: Cases, weights: Array) -> "PartitionRows":
        return PartitionRows.of(self.reweighted(cases, weights))

    def jobs(self, function: Callable[[Loader, Any], Any]) -> list[Job]:
        """`function` of each partition's loader and frame."""
        starts = self.starts.tolist()
        shares = map(self.reweighting.between, starts, starts[1:])
        return [
            partial(
                function,
                Loader(
                    Encoder(self.recipe, self.family, share), k, starts[k], self.first_pass.fingerprints[k]
                ),
            )
            for k, share in enumerate(shares)
        ]

    def reduce(self, function: Callable[[Cases], T], combine: Callable[[T, T], T] = add) -> T:
        """One pass over the partitions that have any cases."""
        return self.partitions.reduce(self.jobs(partial(on_cases, function)), combine)

    def require_unchanged(self) -> None:
        """One pass, which only reads."""
        self.partitions.reduce(self.jobs(_check), add)


def _check(load: Loader, frame: Any) -> None:
    load.checked(frame)


def on_cases(function: Callable[[Cases], T], load: Loader, frame: Any) -> T | None:
    cases = load(frame)
    with np.errstate(all="ignore"):
        return function(cases) if len(cases) else None


@dataclass(frozen=True, eq=False)
class PartitionRows:
    """See `Rows`."""

    source: Source
    shape: Block  # no rows, and the columns that the steps give
    steps: tuple[Callable[[Block], Block], ...] = ()

    @classmethod
    def of(cls, source: Source) -> "PartitionRows":
        return cls(source, source.examples.block[np.zeros(0, np.intp)])

    @property
    def nobs(self) -> float:
        return self.reduce(attrgetter("nobs"), split=False) if self.steps else self.source.nobs

    @property
    def width(self) -> int:
        return self.shape.width

    @property
    def is_sparse(self) -> bool:
        return self.shape.is_sparse

    def reduce(
        self, function: Callable[[Block], T], combine: Callable[[T, T], T] = add, *, split: bool = True
    ) -> T:
        return self.source.reduce(partial(_reduce_block, self.steps, function, combine, split), combine)

    def map(self, function: Callable[[Block], Block]) -> "PartitionRows":
        return PartitionRows(self.source, function(self.shape), (*self.steps, function))

    def thinned(self) -> Block | None:
        sample = self.source.sample
        return None if sample is None else _mapped(self.steps, sample)


def _mapped(steps: tuple[Callable[[Block], Block], ...], block: Block) -> Block:
    for step in steps:
        block = step(block)
    return block


def _reduce_block(steps: tuple, function: Callable[[Block], T], combine: Any, split: bool, cases: Cases) -> T:
    return _mapped(steps, cases.block).reduce(function, combine, split=split)
