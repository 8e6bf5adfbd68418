"""The rows of the caller's data that a fit uses: their labels, their groups, and arguments given by row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import Array, IntArray
from glmdiag.errors import DataError
from glmdiag.formula.columns import collation_key
from glmdiag.formula.frames import Table, numbers_per_row, per_row, subject
from glmdiag.formula.screening import in_rows


@dataclass(frozen=True, eq=False, repr=False)
class CaseIndex:
    """A fit's cases are the complete rows, in the input's order."""

    labels: Any
    rows: IntArray  # positions in the input
    n_missing: int
    frame: Any  # the whole input; only its index for a matrix

    def groups(self, by: Any, argument: str = "by") -> tuple[IntArray, Any]:
        """Codes over the complete rows and the sorted groups, from a name, names, an array or a Series."""
        table = Table(self.frame)
        listed = isinstance(by, list | tuple) and len(by) > 0 and all(isinstance(each, str) for each in by)
        by_row = (
            listed and len(by) in (len(self.rows), len(self.frame)) and not all(each in table for each in by)
        )
        coded = [self._group_codes(each, argument, table) for each in (by if listed and not by_row else [by])]
        if len(coded) == 1:
            return coded[0]
        cells, codes = np.unique(np.column_stack([codes for codes, _ in coded]), axis=0, return_inverse=True)
        levels = [groups[cells[:, k]] for k, (_, groups) in enumerate(coded)]
        return codes.ravel(), pd.MultiIndex.from_arrays(levels)

    def row_groups(self, by: Any) -> IntArray | None:
        """Codes for every row of the frame, -1 where unknown; None unless `by` also groups rows that are not cases."""
        if by is None or len(self.rows) == len(self.frame):
            return None
        names, rows = list(by) if isinstance(by, list | tuple) else [by], np.arange(len(self.frame))
        if all(isinstance(name, str) and name in self.frame.columns for name in names):
            rows = np.flatnonzero(self.frame[names].notna().all(axis=1))
        codes = np.full(len(self.frame), -1)
        try:
            codes[rows] = CaseIndex(self.frame.index[rows], rows, 0, self.frame).groups(by)[0]
        except DataError:  # it has values for the cases alone
            return None
        return codes

    def _group_codes(self, by: Any, argument: str, table: Table) -> tuple[IntArray, Any]:
        series = per_row(by, argument, table, self.rows)
        codes, groups = sorted_groups(series, subject(argument, by))
        if (codes < 0).any():
            raise DataError(
                f"{subject(argument, by)} is missing {in_rows(codes < 0, self.labels)}. "
                "Give every case a group, or fit without those rows."
            )
        return codes, groups.rename(by if isinstance(by, str) else series.name)

    def case_values(self, values: Any, argument: str) -> Array:
        """A finite number for each complete row, from a column name, a Series or an array."""
        result = np.array(
            numbers_per_row(values, argument, Table(self.frame), self.rows).values, dtype=np.float64
        )
        if not (finite := np.isfinite(result)).all():
            raise DataError(
                f"{subject(argument, values)} is missing or infinite {in_rows(~finite, self.labels)}."
            )
        return result

    def same_rows(self, other: "CaseIndex", positions: IntArray) -> bool:
        """Whether the other data has these rows in these places, as far as shared columns can tell."""
        if len(self.frame) != len(other.frame):
            return False
        mine, theirs = self.frame.iloc[positions], other.frame.iloc[positions]
        if (shared := mine.columns.intersection(theirs.columns)).empty:
            return mine.index.equals(theirs.index)
        return mine[shared].astype(object).equals(theirs[shared].astype(object))


def labels_at(index: Any, rows: IntArray) -> Any:
    return index if len(rows) == len(index) else index[rows]


def sorted_groups(series: Any, name: str) -> tuple[IntArray, Any]:
    """Codes (-1 if missing) and the distinct values in their own dtype. Text sorts as levels do."""
    try:
        codes, groups = pd.factorize(series, sort=True)
    except (TypeError, NotImplementedError):
        raise DataError(
            f"{name} holds values that cannot be sorted into groups; convert them to text."
        ) from None
    if not isinstance(groups, pd.CategoricalIndex) and groups.inferred_type == "string":
        keys = [collation_key(each) for each in groups.tolist()]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)
        return np.append(np.argsort(order), -1)[codes], groups[order]
    return codes, groups
