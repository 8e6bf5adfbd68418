"""The arguments that go with a formula: as columns while the rows are chosen, and as a record afterwards."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._keys import Keys, State
from glmdiag._typing import IntArray
from glmdiag.errors import DataError, FormulaError, UnsupportedError
from glmdiag.formula.case_index import labels_at, sorted_groups
from glmdiag.formula.cases import Flaws, choose_rows, floats_at
from glmdiag.formula.columns import Column, Factor, Numbers, as_numbers, to_column
from glmdiag.formula.environment import captured_from_state, captured_to_state
from glmdiag.formula.evaluate import Evaluator
from glmdiag.formula.expressions import Expressions, is_expression
from glmdiag.formula.frames import Table, checked_weights, per_row, subject, subset_mask
from glmdiag.formula.screening import warn_of_twins

_CALL_KEYS = Keys("weights offset cluster subset drop sparse coding captured")


@dataclass(frozen=True, eq=False)
class Call:
    """What it takes, besides the formula and the frame, to make a design again.

    Each of the first four is None, a column's name or an expression, or a value for every row of the frame.
    """

    weights: Any = None
    offset: Any = None
    cluster: Any = None  # an array holds codes, with NaN for a missing one
    subset: Any = None
    drop: bool = True
    sparse: bool | None = None
    coding: str = "treatment"
    captured: Mapping[str, Any] = field(default_factory=dict)  # the caller's names in removed variables

    def by_row(self, rows: IntArray) -> list[Any]:
        """The weights, offset, cluster and subset for some rows of the frame."""
        given = (self.weights, self.offset, self.cluster, self.subset)
        return [each[rows] if isinstance(each, np.ndarray) else each for each in given]

    def to_state(self) -> State:
        captured = {}
        for name, value in self.captured.items():
            with suppress(UnsupportedError):  # the fit is whole without it
                captured[name] = captured_to_state(name, value)
        return _CALL_KEYS.pack(self) | {"captured": captured}

    @classmethod
    def from_state(cls, state: State) -> "Call":
        captured = {}
        for name, value in state["captured"].items():
            with suppress(FormulaError):
                captured[name] = captured_from_state(name, value)
        return cls(*_CALL_KEYS.unpack(state | {"captured": captured}))


class CaseArguments:
    """The `weights`, `offset`, `cluster` and `subset` of a fit, which take part in choosing its rows.

    Given the formula's evaluator, all but `cluster` may be expressions.
    """

    def __init__(
        self,
        table: Table,
        weights: Any,
        offset: Any,
        cluster: Any,
        subset: Any = None,
        *,
        evaluator: Evaluator | None = None,
    ) -> None:
        self.labels, self._table = table.labels, table
        self._expressions = evaluator and Expressions(evaluator)
        given = {"weights": weights, "offset": offset, "cluster": cluster, "subset": subset}
        self.column_names: dict[str, Any] = {
            name: value for name, value in given.items() if isinstance(value, str)
        }
        # Each of these holds one column, under its name in messages, or none; there may be two clusterings.
        self.weights: dict[str, Numbers] = {}
        self.offsets: dict[str, Numbers] = {}
        self.cluster: dict[str, Factor] = {}
        self.cluster_name: str | None = None
        if weights is not None:
            self.weights = {subject("weights", weights): self._numbers("weights", weights)}
            if (name := _column_behind(weights, table)) is not None:
                self.column_names["weights"] = name  # so that new rows can bring their own
        if offset is not None:
            self.offsets = {subject("offset", offset): self._numbers("offset", offset)}
        if cluster is not None:
            ways, names = _clusterings(cluster, table), []
            if len(ways) == 2 and all(isinstance(way, str) for way in ways):
                self.column_names["cluster"] = ways
            for place, way in enumerate(ways):
                series, name = per_row(way, "cluster", table), subject("cluster", way) + " " * place
                codes, groups = sorted_groups(series, name)
                if groups.inferred_type == "string":
                    warn_of_twins(groups.tolist(), name.strip(), "use numbers")
                self.cluster[name] = Factor(codes, tuple(range(len(groups))))
                names.append("cluster" if series.name is None else str(series.name))
            self.cluster_name = " and ".join(names)
        self.chosen = (
            np.ones(len(table.labels), dtype=bool)
            if subset is None
            else subset_mask(self._column("subset", subset), subject("subset", subset))
        )

    def _column(self, argument: str, given: Any) -> Column:
        if self._expressions and is_expression(argument, given, self._table):
            return self._expressions.learn(argument, given)
        return to_column(per_row(given, argument, self._table))

    def _numbers(self, argument: str, given: Any) -> Numbers:
        return as_numbers(self._column(argument, given), subject(argument, given))

    @property
    def expressions(self) -> dict[str, dict[str, State]]:
        """See `Expressions.columns`."""
        return self._expressions.columns if self._expressions else {}

    def choose(
        self,
        columns: Mapping[str, Column],
        sources: Mapping[str, list[Column]],
        removed: Mapping[str, Column],
    ) -> tuple[IntArray, Flaws]:
        """See `choose_rows`."""
        needed = {**columns, **self.weights, **self.offsets, **self.cluster}
        read = self._expressions.sources if self._expressions else {}
        ours = {subject(argument, self.column_names[argument]): each for argument, each in read.items()}
        return choose_rows(needed, self.labels, self.chosen, {**sources, **ours}, removed)

    def at(self, rows: IntArray) -> dict[str, Any]:
        """The fields of a `Design` that follow from the rows kept."""
        labels = labels_at(self.labels, rows)
        weights = cluster = None
        for name, column in self.weights.items():
            weights = checked_weights(floats_at(column.values, rows), name, labels)
        if self.cluster:
            cluster = renumbered(_side_by_side([factor.codes[rows] for factor in self.cluster.values()]))
        return {
            "weights": weights,
            "cluster": cluster,
            "cluster_name": self.cluster_name,
            "labels": labels,
            "rows": rows,
        }

    def recorded(self) -> dict[str, Any]:
        """The first four fields of a `Call`. Arrays are copied, since the caller may change them."""
        codes = [np.where(each.missing, np.nan, each.codes) for each in self.cluster.values()]
        values = {
            "weights": [each.floats.copy() for each in self.weights.values()],
            "offset": [each.floats.copy() for each in self.offsets.values()],
            "cluster": [_side_by_side(codes)] if codes else [],
            "subset": [] if self.chosen.all() else [self.chosen],
        }
        return {name: each[0] for name, each in values.items() if each} | self.column_names


def _clusterings(cluster: Any, table: Table) -> list[Any]:
    """One or two things that each give a cluster for every row."""
    if isinstance(cluster, pd.DataFrame):
        ways = [column for _, column in cluster.items()]
    elif isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        ways = list(cluster.T)
    elif isinstance(cluster, list | tuple) and (
        len(cluster) != len(table.labels) or all(isinstance(each, str) and each in table for each in cluster)
    ):
        is_ways = len(cluster) <= 4 and all(isinstance(each, str) or np.ndim(each) == 1 for each in cluster)
        ways = list(cluster) if is_ways else [cluster]
    else:
        ways = [cluster]
    if len(ways) not in (1, 2) or (
        len(ways) == 2 and all(isinstance(way, str) for way in ways) and len(set(ways)) < 2
    ):
        raise DataError(
            f"cluster takes one column, or two different ones for two-way errors, but got {len(ways)}."
        )
    return ways


def _side_by_side(columns: list[Any]) -> Any:
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _column_behind(values: Any, table: Table) -> str | None:
    """The name of the data's column, if that is what `values` is."""
    name = getattr(values, "name", None)
    known = isinstance(values, pd.Series) and isinstance(name, str) and name in table
    return name if known and values.equals(table.frame.get(name)) else None


def renumbered(codes: IntArray) -> IntArray:
    """Codes in the same order, without gaps; for a matrix, column by column."""
    if codes.ndim == 2:
        return np.column_stack([renumbered(column) for column in codes.T])
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
