"""A model's data as arrays, with the labels to put back on."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.errors import DataError
from glmdiag.formula.cases import floats_at
from glmdiag.formula.columns import Column, Factor, Numbers, collation_key
from glmdiag.formula.encoding import Encoding, Variable
from glmdiag.formula.frames import Table, checked_weights, numbers_per_row, per_row, subject
from glmdiag.formula.screening import in_rows, require_usable
from glmdiag.formula.storage import VERSION, State, frame_from_state, frame_to_state, require_version


@dataclass(frozen=True, eq=False)
class Response:
    """Numbers, two columns of them for cbind, or codes 0.0, 1.0, ... into `levels`."""

    name: str
    values: Array
    levels: tuple[Any, ...] | None

    @classmethod
    def learn(cls, name: str, column: Column, rows: IntArray) -> "Response":
        kept = require_usable(column.take(rows), name)
        levels = fitted_levels(kept) if isinstance(kept, Factor) else None
        values = Variable(name, levels).response_values(column, rows)
        if values.ndim == 2 and values.shape[1] != 2:
            raise DataError(
                f"The response {name} has {values.shape[1]} columns; give one, or successes and failures."
            )
        return cls(name, values, levels)


def fitted_levels(factor: Factor) -> tuple[Any, ...]:
    """Unused levels are dropped, except that a logical always has both."""
    return factor.levels if factor.kind == "logical" else factor.used_levels


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """Everything that a fit takes from its data. Arrays cover the complete rows, in the input's order."""

    X: Matrix  # C-ordered float64, or csr_array
    names: tuple[str, ...]
    has_intercept: bool
    formula: str
    numeric: BoolArray  # per column: its term involves no factor
    term_of: tuple[str, ...]
    response: Response
    offset: Array | None
    weights: Array | None
    cluster: IntArray | None
    cluster_name: str | None
    labels: Any
    rows: IntArray  # positions in the input
    n_missing: int
    frame: Any  # the whole input; only its index for a matrix
    encoding: Encoding

    def __repr__(self) -> str:
        return f"<Design {self.formula!r}: {self.X.shape[0]:,} rows, {self.X.shape[1]:,} columns>"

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

    def to_state(self) -> State:
        """Plain contents only: builtins and numpy arrays."""
        state = {each.name: getattr(self, each.name) for each in fields(self) if each.name != "labels"}
        if not isinstance(X := self.X, np.ndarray):
            state["X"] = {
                "data": X.data,
                "indices": X.indices,
                "indptr": X.indptr,
                "shape": tuple(map(int, X.shape)),
            }
        parts = {"response": asdict(self.response), "encoding": self.encoding.to_state()}
        return {**state, **parts, "frame": frame_to_state(self.frame), "version": VERSION}

    @classmethod
    def from_state(cls, state: State) -> "Design":
        require_version(state)
        given = {key: value for key, value in state.items() if key != "version"}
        if isinstance(X := state["X"], dict):
            given["X"] = sparse.csr_array((X["data"], X["indices"], X["indptr"]), shape=X["shape"])
        frame = given["frame"] = frame_from_state(state["frame"])
        given |= {
            "response": Response(**state["response"]),
            "encoding": Encoding.from_state(state["encoding"]),
        }
        return cls(**given, labels=labels_at(frame.index, state["rows"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Design.from_state, (self.to_state(),)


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


class CaseArguments:
    """The `weights`, `offset` and `cluster` of a fit, as columns that take part in choosing its rows."""

    def __init__(self, table: Table, weights: Any, offset: Any, cluster: Any) -> None:
        self.labels = table.labels
        self.weights_column = weights if isinstance(weights, str) else None
        self.offset_column = offset if isinstance(offset, str) else None
        # Each of these holds one column, under its name in messages, or none.
        self.weights: dict[str, Numbers] = {}
        self.offsets: dict[str, Numbers] = {}
        self.cluster: dict[str, Factor] = {}
        self.cluster_name: str | None = None
        if weights is not None:
            self.weights = {subject("weights", weights): numbers_per_row(weights, "weights", table)}
        if offset is not None:
            self.offsets = {subject("offset", offset): numbers_per_row(offset, "offset", table)}
        if cluster is not None:
            series, name = per_row(cluster, "cluster", table), subject("cluster", cluster)
            codes, groups = sorted_groups(series, name)
            self.cluster = {name: Factor(codes, tuple(range(len(groups))))}
            self.cluster_name = "cluster" if series.name is None else str(series.name)

    @property
    def columns(self) -> dict[str, Column]:
        return {**self.weights, **self.offsets, **self.cluster}

    def at(self, rows: IntArray) -> dict[str, Any]:
        """The fields of a `Design` that follow from the rows kept."""
        labels = labels_at(self.labels, rows)
        weights = cluster = None
        for name, column in self.weights.items():
            weights = checked_weights(floats_at(column.values, rows), name, labels)
        for factor in self.cluster.values():
            kept = factor.take(rows)
            cluster = (np.cumsum(kept.counts > 0) - 1)[kept.codes]
        return {
            "weights": weights,
            "cluster": cluster,
            "cluster_name": self.cluster_name,
            "labels": labels,
            "rows": rows,
        }
