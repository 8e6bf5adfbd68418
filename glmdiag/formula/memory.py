"""What evaluating a formula learnt from the training data, and applies to any other rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from glmdiag._keys import State
from glmdiag.formula.columns import Column, Factor, Numbers, Opaque, as_factor, as_numbers, is_narrow
from glmdiag.formula.environment import captured_from_state, captured_to_state


@dataclass
class Memory:
    columns: dict[str, State] = field(default_factory=dict)  # the kind, and any declared levels, of each used
    transforms: dict[str, State] = field(default_factory=dict)  # by the text of the call
    captured: dict[str, Any] = field(default_factory=dict)  # the caller's functions, modules and constants
    learnt: set[str] = field(default_factory=set)  # the names of the functions that look across rows
    recomputed: set[str] = field(default_factory=set)  # the calls among them that keep no state
    # A fit of format 1 indexed every vector from 0 and read float32 as float64, so its new rows must too.
    # It has no record of `learnt` and `recomputed`.
    format_1: bool = False

    def to_state(self) -> State:
        return {
            "columns": self.columns,
            "transforms": {text: captured_to_state(text, each) for text, each in self.transforms.items()},
            "captured": {name: captured_to_state(name, each) for name, each in self.captured.items()},
            "learnt": sorted(self.learnt),
            "recomputed": sorted(self.recomputed),
            "format_1": self.format_1,
        }

    @classmethod
    def from_state(cls, state: State) -> "Memory":
        def restored(key: str) -> State:
            return {name: captured_from_state(name, each) for name, each in state[key].items()}

        return cls(
            state["columns"],
            restored("transforms"),
            restored("captured"),
            set(state.get("learnt", ())),
            set(state.get("recomputed", ())),
            state.get("format_1", True),
        )


def column_state(column: Column) -> State:
    if isinstance(column, Factor):
        declared = column.kind in ("factor", "ordered")
        return {"kind": column.kind, "levels": list(column.levels) if declared else None}
    if isinstance(column, Numbers) and is_narrow(column.values.dtype):
        return {"kind": "number", "levels": None, "dtype": column.values.dtype.name}
    return {"kind": "number" if isinstance(column, Numbers) else "other", "levels": None}


def conform(column: Column, state: State, name: str) -> Column:
    """A column of new data, in the type that it had in training."""
    kind = state["kind"]
    if kind == "number":
        if isinstance(column, Factor) and all(isinstance(level, int | float) for level in column.levels):
            return Numbers(column.lookup(column.levels))
        numbers = as_numbers(column, f"As in the fitted data, {name!r}")
        if "dtype" in state and numbers.values.dtype == np.float64:  # they may be the same values, widened
            with np.errstate(over="ignore"):
                narrow = numbers.values.astype(state["dtype"])
            return Numbers(narrow) if np.array_equal(narrow, numbers.values, equal_nan=True) else numbers
        return numbers
    if kind == "other" or isinstance(column, Opaque):
        return column
    factor = as_factor(column)
    if kind == "logical":
        return replace(factor.extend((False, True)), kind="factor" if factor.beyond((False, True)) else kind)
    return replace(factor.extend(state["levels"] or ()), kind=kind)
