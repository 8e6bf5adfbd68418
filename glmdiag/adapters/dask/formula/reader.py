"""What a fit reads from each partition: which columns, of what types, and the per-row arguments."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._keys import State
from glmdiag._typing import IntArray
from glmdiag.errors import DataError, UnsupportedError
from glmdiag.formula.arguments import CaseArguments
from glmdiag.formula.build import formula_at_fault
from glmdiag.formula.columns import Factor, Numbers, Opaque, as_factor, collation_key
from glmdiag.formula.environment import Environment
from glmdiag.formula.expressions import is_expression
from glmdiag.formula.frames import Table, per_row
from glmdiag.formula.memory import Memory, column_state
from glmdiag.formula.syntax import Node
from glmdiag.formula.terms import Plan, expand

# Applies a function to each partition's frame, and combines the results in the partitions' order.
Reduce: TypeAlias = Callable[[Callable[[Any], Any], Callable[[Any, Any], Any]], Any]

_SAMPLED_ROWS = 1024


@dataclass(frozen=True)
class Reader:
    """A formula and its arguments, as they apply to any partition."""

    plan: Plan
    memory: Memory
    arguments: Mapping[str, str]  # the column of each of weights, offset, cluster and subset that was given
    unnamed: frozenset[str]  # the arguments that were given as Series, and have been made columns
    columns: list[str]  # those that must be read
    all_columns: list[str]

    @classmethod
    def of(
        cls, formula: str, empty: Any, env: Environment, arguments: Mapping[str, str], unnamed: frozenset[str]
    ) -> "Reader":
        """`empty` is a frame with the data's columns and dtypes."""
        table, made = Table(empty), {arguments[each] for each in unnamed}
        for argument, column in arguments.items():
            if argument != "cluster" and is_expression(argument, column, table):
                raise UnsupportedError(
                    f"With a Dask frame, {argument}={column!r} cannot be an expression. Pass a column's name, or a "
                    "Dask Series computed from the frame. An offset() in the formula works too."
                )
            per_row(column, argument, table)
        own = [name for name in table.names if name not in made]
        with formula_at_fault():
            plan = expand(formula, own)
            nodes = [inner for node in (*plan.used, *plan.removed) for inner in node.walk()]
            named = _columns_named(nodes, own)
            memory = Memory({name: _state_of_dtype(table, name) for name in named})
        memory.captured = _captured(nodes, env, table)
        return cls(plan, memory, arguments, unnamed, list(dict.fromkeys([*named, *arguments.values()])), own)

    def learn_types(self, reduce: Reduce) -> None:
        """Look at the partitions for the columns whose dtype does not settle what they hold."""
        unsettled = [name for name, state in self.memory.columns.items() if not state]
        if unsettled:
            found = reduce(partial(_types, unsettled), _add_types)
            self.memory.columns.update({name: _common_type(name, found[name]) for name in unsettled})

    def table(self, frame: Any) -> Table:
        return Table(frame, self.all_columns)

    def case_arguments(self, table: Table) -> CaseArguments:
        given: dict[str, Any] = dict(self.arguments)
        given |= {each: table.series(given[each]).rename(None) for each in self.unnamed}
        return CaseArguments(table, *map(given.get, ("weights", "offset", "cluster", "subset")))

    def cluster_keys(self, table: Table, rows: IntArray) -> IntArray | None:
        """A number for each row's cluster that is the same in every partition."""
        if "cluster" not in self.arguments:
            return None
        column = table[self.arguments["cluster"]].take(rows)
        if isinstance(column, Numbers):
            return _number_keys(column.values)
        factor = as_factor(column)
        keys = pd.util.hash_array(np.array(list(map(str, factor.levels)), dtype=object)).view(np.int64)
        for code, level in enumerate(factor.levels):
            if not isinstance(level, str) and abs(level) < 2**63:
                keys[code] = _number_keys(np.array([level]))[0]
        return keys[factor.codes]

    def fingerprint(self, table: Table) -> int:
        """A cheap checksum: every value counts towards a sum, and a sample of rows counts in its order."""
        step = len(table.labels) // _SAMPLED_ROWS + 1
        checksum = zlib.crc32(pd.util.hash_pandas_object(table.labels[::step]).to_numpy(), len(table.labels))
        for column in map(table.__getitem__, self.columns):
            if isinstance(column, Opaque):
                values = pd.util.hash_pandas_object(column.series.iloc[::step].astype(str)).to_numpy()
            else:
                values = column.codes if isinstance(column, Factor) else column.values
            total = values.view(f"u{values.itemsize}").sum(dtype=np.uint64)
            levels = repr(column.levels[:_SAMPLED_ROWS]) if isinstance(column, Factor) else ""
            checksum = zlib.crc32(values[::step].tobytes() + total.tobytes() + levels.encode(), checksum)
        return checksum


def _number_keys(values: Any) -> IntArray:
    """Whole numbers stand for themselves, whatever their dtype in this partition; others, their bits."""
    if values.dtype.kind != "f":
        return values.astype(np.int64)
    values = values.astype(np.float64)
    whole = (values == np.trunc(values)) & (np.abs(values) < 2.0**63)
    return np.where(whole, np.where(whole, values, 0).astype(np.int64), values.view(np.int64))


def _prefixes(nodes: list[Node]) -> dict[str, Node]:
    """What the names could refer to: `a.b.c` may be an attribute of `a.b` or of `a`."""
    words = [(node.value.split("."), node) for node in nodes if node.kind == "name"]
    return {".".join(each[: k + 1]): node for each, node in words for k in range(len(each))}


def _columns_named(nodes: list[Node], columns: list[str]) -> list[str]:
    quoted = [child for node in nodes if node.calls("Q") for child in node.children[1:]]
    if any(child.kind != "literal" for child in quoted):
        return columns
    named = {*_prefixes(nodes), *(str(child.value) for child in quoted)}
    return [name for name in columns if name in named]


class _Vectorized(np.vectorize):
    """It has `otypes`, or each partition's first row would choose the dtype; and it pickles after use."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Vectorized, (self.pyfunc, self.otypes)


def _captured(nodes: list[Node], env: Environment, table: Table) -> dict[str, Any]:
    """Those of the caller's variables that the formula can mean. Only they go to the workers."""
    callees = _prefixes([node.children[0] for node in nodes if node.kind == "call"])
    values = _prefixes([node for node in nodes if not any(node is each for each in callees.values())])
    captured = {}
    for name in filter(env.names.__contains__, callees | values):
        value = env.names[name]
        if hasattr(type(value), "__dask_graph__") or isinstance(value, pd.DataFrame):
            continue  # per-row values must be columns, as the error for an unknown name will say
        is_callee = name in callees and (callable(value) or callees[name].value != name)
        if isinstance(value, np.vectorize) and value.signature is None and not value.excluded:
            value = _Vectorized(value.pyfunc, value.otypes or "O")
        if isinstance(value, ModuleType) or (is_callee and callable(value)):
            captured[name] = value
        elif name not in table and (name in values or is_callee):
            captured[name] = value.copy() if isinstance(value, list | dict | set | np.ndarray) else value
    return captured


def _state_of_dtype(table: Table, name: str) -> State:
    """Empty where the dtype does not say: objects may be anything, and categories may vary by partition."""
    dtype = table.series(name).dtype
    if isinstance(dtype, pd.StringDtype):
        return {"kind": "text", "levels": None}
    return column_state(table[name]) if dtype.kind in "biufmM" else {}


def _types(names: list[str], frame: Any) -> dict[str, list[State]]:
    table = Table(frame)
    return {name: [column_state(table[name])] * (not table[name].missing.all()) for name in names}


def _add_types(first: dict[str, list[State]], second: dict[str, list[State]]) -> dict[str, list[State]]:
    return {name: seen + [each for each in second[name] if each not in seen] for name, seen in first.items()}


def _common_type(name: str, states: list[State]) -> State:
    """Categories that differ between partitions have no declared order, so they sort as text does."""
    if len(states) <= 1:
        return states[0] if states else {"kind": "number", "levels": None}
    kinds = {state["kind"] for state in states}
    if kinds == {"number"}:
        return {"kind": "number", "levels": None}
    if kinds == {"factor"}:
        levels = {level for state in states for level in state["levels"]}
        key: Any = collation_key if any(isinstance(level, str) for level in levels) else None
        return {"kind": "factor", "levels": sorted(levels, key=key)}
    if kinds == {"factor", "text"}:
        return {"kind": "text", "levels": None}
    if kinds == {"ordered"}:
        raise DataError(
            f"The ordered categories of {name!r} differ between partitions. Declare them once, with "
            "astype(pd.CategoricalDtype([...], ordered=True))."
        )
    raise DataError(
        f"The partitions disagree on what {name!r} holds: {listing(sorted(kinds))}. Give it one dtype with astype."
    )
