"""A model's data as arrays, with the labels to put back on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from glmdiag._keys import Keys, State
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.errors import DataError
from glmdiag.formula.case_index import CaseIndex, labels_at, sorted_groups
from glmdiag.formula.cases import Flaws, choose_rows, floats_at
from glmdiag.formula.columns import Column, Factor, Numbers
from glmdiag.formula.encoding import Encoding, Variable
from glmdiag.formula.frames import Table, checked_weights, numbers_per_row, per_row, subject, subset_mask
from glmdiag.formula.screening import require_usable
from glmdiag.formula.storage import VERSION, frame_from_state, frame_to_state, require_version

_RESPONSE_KEYS = Keys("name values levels")
_KEYS = Keys(
    "labels rows n_missing frame X names has_intercept formula numeric term_of response offset weights cluster "
    "cluster_name encoding"
)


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
class Design(CaseIndex):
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
    encoding: Encoding

    def __repr__(self) -> str:
        return f"<Design {self.formula!r}: {self.X.shape[0]:,} rows, {self.X.shape[1]:,} columns>"

    def same_rows(self, other: CaseIndex, positions: IntArray) -> bool:
        """A matrix has no columns to go by, so there the responses must agree too."""
        if isinstance(other, Design) and self.frame.columns.intersection(other.frame.columns).empty:
            return super().same_rows(other, positions) and np.array_equal(
                self.response.values, other.response.values
            )
        return super().same_rows(other, positions)

    def take(self, cases: IntArray) -> "Design":
        """Some of the cases, in the same columns. The frame and the clusters' codes stay as they are."""
        by_case = {
            name: getattr(self, name) for name in ("labels", "rows", "X", "offset", "weights", "cluster")
        }
        taken = {name: values[cases] for name, values in by_case.items() if values is not None}
        return replace(self, **taken, response=replace(self.response, values=self.response.values[cases]))

    def to_state(self) -> State:
        """Plain contents only: builtins and numpy arrays."""
        state = _KEYS.pack(self)
        del state["labels"]
        if not isinstance(X := self.X, np.ndarray):
            state["X"] = {
                "data": X.data,
                "indices": X.indices,
                "indptr": X.indptr,
                "shape": tuple(map(int, X.shape)),
            }
        parts = {"response": _RESPONSE_KEYS.pack(self.response), "encoding": self.encoding.to_state()}
        return {**state, **parts, "frame": frame_to_state(self.frame), "version": VERSION}

    @classmethod
    def from_state(cls, state: State) -> "Design":
        require_version(state)
        given = dict(state)
        if isinstance(X := state["X"], dict):
            given["X"] = sparse.csr_array((X["data"], X["indices"], X["indptr"]), shape=X["shape"])
        frame = given["frame"] = frame_from_state(state["frame"])
        given |= {
            "response": Response(*_RESPONSE_KEYS.unpack(state["response"])),
            "labels": labels_at(frame.index, state["rows"]),
            "encoding": Encoding.from_state(state["encoding"]),
        }
        return cls(*_KEYS.unpack(given))


class CaseArguments:
    """The `weights`, `offset`, `cluster` and `subset` of a fit, which take part in choosing its rows."""

    def __init__(self, table: Table, weights: Any, offset: Any, cluster: Any, subset: Any = None) -> None:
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
        self.chosen = subset_mask(subset, table)

    def choose(
        self,
        columns: Mapping[str, Column],
        sources: Mapping[str, list[Column]],
        removed: Mapping[str, Column],
    ) -> tuple[IntArray, Flaws]:
        """See `choose_rows`."""
        needed = {**columns, **self.weights, **self.offsets, **self.cluster}
        return choose_rows(needed, self.labels, self.chosen, sources, removed)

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
