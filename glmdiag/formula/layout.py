"""The columns of a model matrix, and filling it by row blocks, dense or sparse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product, starmap
from math import prod
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from glmdiag._keys import Keys, State
from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray, Matrix
from glmdiag._work import over_spans
from glmdiag.errors import DataError
from glmdiag.formula.contrasts import Coding
from glmdiag.formula.screening import block_rows

_MANY_COLUMNS = 200  # from here on a factor's indicators are worth storing sparsely
_SPARSE_DENSITY = 0.1
_CODING_KEYS = Keys("suffixes baseline matrix")


@dataclass(frozen=True)
class Part:
    """One variable in one term: a factor with its coding, or `width` columns of numbers."""

    variable: int
    width: int
    coding: Coding | None = None

    @property
    def is_indicator(self) -> bool:
        return self.coding is not None and self.coding.matrix is None

    @property
    def suffixes(self) -> list[str]:
        if self.coding:
            return self.coding.suffixes
        return [""] if self.width == 1 else [f"[{k}]" for k in range(self.width)]

    def to_state(self) -> State:
        coding = self.coding and _CODING_KEYS.pack(self.coding)
        return {"variable": self.variable, "width": self.width, "coding": coding}

    @classmethod
    def from_state(cls, state: State) -> "Part":
        coding = state["coding"] and Coding(*_CODING_KEYS.unpack(state["coding"]))
        return cls(state["variable"], state["width"], coding)


@dataclass(frozen=True)
class TermLayout:
    """The columns of one term: every product of its parts' columns. With no parts it is the intercept.

    `parts` are in the order typed, which names the columns; as in R, the lowest variable changes fastest.
    """

    parts: tuple[Part, ...]

    @property
    def width(self) -> int:
        return prod(part.width for part in self.parts)

    @property
    def entries_per_row(self) -> int:
        return prod(part.width for part in self.parts if not part.is_indicator)

    def label(self, variables: Sequence[str]) -> str:
        return ":".join(variables[part.variable] for part in self.parts) or "Intercept"

    def names(self, variables: Sequence[str]) -> list[str]:
        slowest_first = sorted(self.parts, key=lambda part: -part.variable)
        typed = [slowest_first.index(part) for part in self.parts] if len(self.parts) > 1 else [0]
        pieces = [[variables[part.variable] + suffix for suffix in part.suffixes] for part in slowest_first]
        return [":".join(each[k] for k in typed) for each in product(*pieces)] if pieces else ["Intercept"]

    def entries(
        self, values: Sequence[Array], rows: Any, count: int
    ) -> tuple[IntArray | None, IntArray, Array]:
        """For `count` rows: `entries[i, k]` belongs in column `shift[i] + columns[k]` of the term.

        Indicators only move a row's entries (`shift`, None if there are none) or zero them.
        """
        shift, columns, entries = None, np.zeros(1, dtype=np.intp), np.ones((count, 1))
        stride = 1
        for part in sorted(self.parts, key=lambda part: part.variable):
            given = values[part.variable][rows]
            if part.coding and part.coding.matrix is None:
                position = given.astype(np.intp)
                if (baseline := part.coding.baseline) is not None:
                    entries = entries * (position != baseline)[:, None]
                    position = np.maximum(position - (position >= baseline), 0)
                shift = position * stride + (0 if shift is None else shift)
            else:
                dense = part.coding.matrix[given] if part.coding else given.reshape(count, -1)  # type: ignore[index]
                entries = (dense[:, :, None] * entries[:, None, :]).reshape(count, -1)
                columns = (stride * np.arange(part.width)[:, None] + columns).ravel()
            stride *= part.width
        return shift, columns, entries


def sparse_pays(layouts: Sequence[TermLayout]) -> bool:
    """Whether a factor with hundreds of levels leaves the matrix mostly zeros."""
    filled, width = sum(term.entries_per_row for term in layouts), sum(term.width for term in layouts)
    many = any(term.width >= _MANY_COLUMNS * term.entries_per_row for term in layouts)
    return many and filled <= _SPARSE_DENSITY * width


def require_room(layouts: Sequence[TermLayout], variables: Sequence[str], n_rows: int, sparse: bool) -> None:
    """Refuse a matrix that cannot fit, before making it or its names."""
    width = sum(term.width for term in layouts)
    # A sparse entry has an index, and the terms are joined by a copy. A name costs about 16 floats.
    per_row = 3 * sum(term.entries_per_row for term in layouts) if sparse else width
    widest = max(layouts, key=lambda term: term.width)
    fix = (
        f"Its widest term, {widest.label(variables)}, has {widest.width:,} columns; use fewer columns or rows"
    )
    require_memory(
        min(n_rows * per_row + 16 * width, 10**30),
        f"The model matrix of {n_rows:,} rows by {width:,} columns",
        f"{fix}{', or sparse=True' if not sparse and sparse_pays(layouts) else ''}.",
    )


def _row_blocks(rows: IntArray, n_input: int, width: int) -> Iterator[tuple[slice, Any]]:
    """Pairs of (rows of the matrix, rows of the input); the latter is a slice unless rows were dropped."""
    step = block_rows(width)
    for start in range(0, len(rows), step):
        here = slice(start, min(start + step, len(rows)))
        yield here, here if len(rows) == n_input else rows[here]


def fill(
    layouts: Sequence[TermLayout],
    variables: Sequence[str],
    values: Sequence[Array],
    rows: IntArray,
    sparse: bool,
) -> Matrix:
    """The model matrix at `rows`, from each variable's numbers or level codes for every input row."""
    require_room(layouts, variables, len(rows), sparse)
    starts = np.cumsum([0, *(term.width for term in layouts)]).tolist()
    n_input = len(values[0]) if values else len(rows)

    def entries(term: TermLayout, source: Any, count: int) -> tuple[IntArray | None, IntArray, Array]:
        with np.errstate(all="ignore"):
            shift, columns, numbers = term.entries(values, source, count)
        if len(term.parts) > 1 and not np.isfinite(numbers).all():
            raise DataError(f"The product {term.label(variables)} overflows. Rescale its variables.")
        return shift, columns, numbers

    if sparse:
        return _fill_sparse(layouts, starts, entries, rows, n_input)
    X = np.zeros((len(rows), starts[-1]))
    plain = [len(term.parts) == 1 and term.parts[0].coding is None for term in layouts]

    def fill_rows(here: slice, source: Any) -> None:
        target = X[here]
        for term, start, stop, copied in zip(layouts, starts, starts[1:], plain, strict=False):
            if copied:
                given = values[term.parts[0].variable][source]
                target[:, start if given.ndim == 1 else slice(start, stop)] = given
            elif not term.parts:
                target[:, start] = 1.0
            else:
                shift, columns, numbers = entries(term, source, len(target))
                if shift is None:
                    target[:, start:stop] = numbers
                else:
                    np.put_along_axis(target, shift[:, None] + (start + columns), numbers, axis=1)

    over_spans(lambda span: list(starmap(fill_rows, span)), list(_row_blocks(rows, n_input, starts[-1])))
    return X


def _fill_sparse(
    layouts: Sequence[TermLayout], starts: list[int], entries: Any, rows: IntArray, n_input: int
) -> Matrix:
    per_row = sum(term.entries_per_row for term in layouts)
    index_type = np.int32 if max(starts[-1], per_row * len(rows)) < 2**31 else np.int64
    indices, data = np.empty((len(rows), per_row), dtype=index_type), np.empty((len(rows), per_row))
    for here, source in _row_blocks(rows, n_input, per_row):
        at = 0
        for term, start in zip(layouts, starts, strict=False):
            shift, columns, numbers = entries(term, source, here.stop - here.start)
            slots = slice(at, at := at + len(columns))
            indices[here, slots] = start + columns + (0 if shift is None else shift[:, None])
            data[here, slots] = numbers
    pointers = np.arange(0, per_row * len(rows) + 1, per_row, dtype=index_type)
    X = csr_array((data.ravel(), indices.ravel(), pointers), shape=(len(rows), starts[-1]))
    X.eliminate_zeros()
    X.sort_indices()
    return X
