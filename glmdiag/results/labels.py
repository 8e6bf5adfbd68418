"""From the caller's row labels to positions, and from arrays back to labelled output."""

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing, suggestion
from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.subsets.linear import largest
from glmdiag.errors import DataError, warn
from glmdiag.formula import CaseIndex, Design
from glmdiag.protocol import Status

STATUS_NAMES = [status.name.lower() for status in Status]
UNNAMED_GROUPS = "group"


def status_series(codes: IntArray, index: pd.Index) -> pd.Series:
    return pd.Series(
        pd.Categorical.from_codes(codes, STATUS_NAMES).remove_unused_categories(), index, name="status"
    )


def marked(output: Any, **facts: Any) -> Any:
    """Record in a Series' or frame's ``attrs`` how it was computed, such as ``exact=True``."""
    output.attrs.update(facts)
    return output


def side_by_side(parts: list[Any]) -> pd.DataFrame:
    """Series and frames with the same index as one frame, though its labels may repeat."""
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1).set_axis(parts[0].index)


def with_columns(frame: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    """A frame with more columns, which are indexed by position and may lack some rows."""
    return frame.assign(**{name: column.array for name, column in added.reindex(range(len(frame))).items()})


def matrix_frame(design: Design) -> pd.DataFrame:
    X, index, names = design.X, design.labels, list(design.names)
    if isinstance(X, np.ndarray):
        return pd.DataFrame(X, index, names, copy=True)
    by_column = X.tocsc()
    columns = (by_column[:, [j]].toarray()[:, 0] for j in range(len(names)))
    return pd.DataFrame(
        dict(zip(names, (pd.arrays.SparseArray(c, fill_value=0.0) for c in columns), strict=True)), index
    )


def checked_case_weights(known: CaseIndex, given: Any) -> Array:
    weights = known.case_values(given, "case_weights")
    if (weights < 0).any():
        raise DataError(
            f"case_weights is negative in rows {listing(known.labels[weights < 0])}; use 0 or more."
        )
    return weights


def locate(known: CaseIndex, cases: Any, argument: str) -> IntArray:
    """The positions among the fitted rows of a label, several labels, or a mask."""
    index = known.labels
    one_tuple = (
        isinstance(cases, tuple) and isinstance(index, pd.MultiIndex) and not isinstance(cases[0], tuple)
    )
    if one_tuple or not pd.api.types.is_list_like(cases):
        cases = [cases]
    elif not hasattr(cases, "dtype"):
        cases = list(cases)
    if len(cases) and index.inferred_type != "boolean" and pd.api.types.infer_dtype(cases) == "boolean":
        return np.flatnonzero(
            known.case_values(pd.Series(cases) if hasattr(cases, "iloc") else cases, argument)
        )
    wanted = list(dict.fromkeys(cases))
    if not wanted:
        return np.zeros(0, int)
    refuse_lookalikes(cases, index, argument, (len(index), len(known.frame)), known.frame)
    repeated = index.duplicated(keep=False)
    found = _find(index[~repeated], wanted)
    if (found < 0).any():
        raise _not_found(
            known, [label for label, place in zip(wanted, found, strict=True) if place < 0], argument
        )
    return np.flatnonzero(~repeated)[found]


def refuse_lookalikes(
    given: Any, index: pd.Index, argument: str, lengths: Container[int], frame: Any
) -> None:
    """Refuse a mask of 0s and 1s, and the labels of groups, either of which could pass for row labels."""
    if len(given) > 2 and len(given) in lengths and set(given) <= {0, 1}:
        raise DataError(
            f"{argument} has a 0 or a 1 for each row, which would be read as the row labels 0 and 1. For a mask, "
            "use .astype(bool)."
        )
    name = getattr(given, "name", None)
    if name is None or name in index.names or not (name in frame.columns or name == UNNAMED_GROUPS):
        return
    if (
        name not in frame.columns
        or not len(frame)
        or not np.array_equal(frame[name].isin(given), frame.index.isin(given))
    ):
        raise DataError(
            f"{argument} holds values of {name!r}, not row labels. To take those groups, pass the Subset itself, or "
            f"a mask such as data[{name!r}].isin(values). If they are row labels, pass them as a list."
        )


def locate_one(known: CaseIndex, case: Any) -> int:
    positions = locate(known, case, "case")
    if len(positions) != 1:
        raise DataError(f"case must be one row label, but it names {len(positions)} rows.")
    return int(positions[0])


def _find(index: pd.Index, labels: list[Any]) -> IntArray:
    try:
        return index.get_indexer(labels)
    except (TypeError, ValueError, AssertionError):  # labels of the wrong shape for a MultiIndex
        return np.full(len(labels), -1)


def _not_found(known: CaseIndex, labels: list[Any], argument: str) -> DataError:
    def among(index: pd.Index) -> list[Any]:
        return [
            label for label, place in zip(labels, _find(index.unique(), labels), strict=True) if place >= 0
        ]

    if repeated := among(known.labels):
        return DataError(
            f"{argument}: more than one row is labelled {listing(repeated)}. Give the data a unique index, as "
            "with data.reset_index(drop=True)."
        )
    if left_out := among(known.frame.index):
        return DataError(
            f"{argument}: {listing(left_out)} is not in the fit, because of a missing value or subset=. Leave it out."
        )
    near = suggestion(labels[0], known.labels[:2000]) if isinstance(labels[0], str) else ""
    return DataError(
        f"{argument}: no row is labelled {listing(labels)}. Cases are named by the data's index, which starts "
        f"{listing(known.labels[:3])}.{near}"
    )


def warn_if_labels_repeat(known: CaseIndex, *sets: pd.Index) -> None:
    index = known.frame.index
    if not index.is_unique and any(index[index.duplicated()].isin(labels).any() for labels in sets):
        warn(
            "Some labels in cases belong to several rows, so data.drop(cases) would delete more than was found. "
            "Use positions, or fit with data.reset_index(drop=True)."
        )


def labels_at(index: pd.Index, positions: IntArray) -> pd.Index:
    """Some labels. pandas would show the rows 15 and 4 of a default index as a range with step -11."""
    chosen = index[positions]
    return pd.Index(chosen.to_numpy(), name=chosen.name) if isinstance(chosen, pd.RangeIndex) else chosen


def spread(values: Array, rows: IntArray, length: int) -> Array:
    """Values at some rows, NaN at the others."""
    everywhere = np.full((length, *values.shape[1:]), np.nan)
    everywhere[rows] = values
    return everywhere


def ranked(values: Array, count: int) -> IntArray:
    """The positions of the `count` largest values, largest first. NaN, a deletion with no fit, leads."""
    return largest(np.where(np.isnan(values), np.inf, values), count)
