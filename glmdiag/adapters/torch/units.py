"""The caller's labels for a dataset's cases, or for groups of them."""

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from glmdiag._checks import listing
from glmdiag._typing import BoolArray, IntArray
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.errors import DataError


def case_labels(labels: Any, count: int, argument: str = "labels") -> pd.Index:
    if labels is None:
        return pd.RangeIndex(count)
    values = _plain(labels)
    if not pd.api.types.is_list_like(values, allow_sets=False) or len(values) != count:
        raise DataError(
            f"{argument} must hold one value for each of the {count:,} cases, in the data's order."
        )
    return values if isinstance(values, pd.Index) else pd.Index(values)


def units_of(labels: pd.Index, active: BoolArray, by: Any) -> tuple[Units, pd.Index]:
    """The cases, or the groups that `by` puts them in, and their labels. A Series is aligned by label."""
    if by is None:
        return Units(active), labels
    if isinstance(by, pd.Series) and not by.index.equals(labels):
        if not by.index.is_unique:
            raise DataError("by has repeated labels, so it cannot be aligned. Pass by.to_numpy().")
        by = by.reindex(labels)
    values = case_labels(by, len(labels), "by")
    codes, groups = values.factorize(sort=True)
    if (codes < 0).any():
        raise DataError(f"by is missing for the cases {listing(labels[codes < 0])}. Give every case a group.")
    return Units(active, codes), groups.set_names(values.names)


def positions_of(labels: pd.Index, cases: Any, argument: str) -> IntArray:
    """The positions of a label, several labels, or a mask."""
    cases = _plain(cases)
    wanted = list(cases) if pd.api.types.is_list_like(cases) and not isinstance(cases, tuple) else [cases]
    if pd.api.types.infer_dtype(wanted) == "boolean" and labels.inferred_type != "boolean":
        if isinstance(cases, pd.Series) and not cases.index.equals(labels):
            return positions_of(labels, cases.index[cases], argument)
        return np.flatnonzero(case_labels(wanted, len(labels), argument))
    unique = np.flatnonzero(~labels.duplicated(keep=False))
    wanted = list(dict.fromkeys(wanted))
    found = labels[unique].get_indexer(wanted)
    if unknown := [label for label, place in zip(wanted, found, strict=True) if place < 0]:
        raise DataError(
            f"{argument}: no case, or more than one, is labelled {listing(unknown)}. The labels are {listing(labels)}."
        )
    return unique[found]


def _plain(values: Any) -> Any:
    return values.tolist() if isinstance(values, Tensor) else values
