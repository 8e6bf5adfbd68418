"""What evaluating a formula learnt from the training data, and applies to any other rows."""

from dataclasses import dataclass, field
from typing import Any

from glmdiag._keys import State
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
