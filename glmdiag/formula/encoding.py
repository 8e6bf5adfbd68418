"""Turning new rows into the columns that a fit was made with."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from glmdiag._checks import listing, suggestion
from glmdiag._keys import Keys, State
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.errors import DataError, warn
from glmdiag.formula.cases import complete_rows, floats_at
from glmdiag.formula.columns import Column, Numbers, as_factor, as_numbers
from glmdiag.formula.evaluate import Evaluator
from glmdiag.formula.expressions import evaluate_argument, evaluator_for_new_rows
from glmdiag.formula.frames import Table, checked_weights, numbers_per_row, subject, to_frame
from glmdiag.formula.layout import Part, TermLayout, fill
from glmdiag.formula.memory import Memory
from glmdiag.formula.storage import VERSION, require_version
from glmdiag.formula.syntax import parse_expression

VARIABLE_KEYS = Keys("text levels")
_KEYS = Keys(
    "response variables terms offsets memory sparse weights_column offset_column offset_is_array",
    expressions={},
)
ARRAY_OFFSET = (
    "The fit's offset was given as an array or Series, so it is not known for new rows. Fit again with "
    "offset(...) in the formula, or with offset= as a column's name or an expression."
)


@dataclass(frozen=True)
class NewRows:
    """Encoded rows. `labels` and the mask `complete` cover every input row; the rest, the complete ones."""

    X: Matrix
    offset: Array | None
    response: Array | None
    weights: Array | None
    labels: Any
    complete: BoolArray


@dataclass(frozen=True)
class Variable:
    """An expression of the formula, with the levels that it had in the fit if it is a factor."""

    text: str
    levels: tuple[Any, ...] | None = None

    def values(self, column: Column, rows: IntArray, width: int | None = None) -> Array:
        """Numbers or level codes for every input row. Only `rows` must be free of unseen levels."""
        if self.levels is None:
            values = as_numbers(column, f"As in the fitted data, {self.text}").values
            if width not in (None, found := values.shape[1] if values.ndim == 2 else 1):
                raise DataError(f"{self.text} gives {found} columns here, but gave {width} in the fit.")
            return values
        factor = as_factor(column)
        codes = factor.recode(self.levels).codes
        if (codes[rows] < 0).any():
            unseen = factor.take(rows).beyond(self.levels)
            raise DataError(
                f"{self.text} has a level that was not in the fit: {listing(unseen)}. The levels are "
                f"{listing(self.levels, 8)}.{suggestion(unseen[0], self.levels[:1000])}"
            )
        return codes

    def response_values(self, column: Column, rows: IntArray) -> Array:
        values = floats_at(self.values(column, rows), rows)
        return values[:, 0] if values.shape[1:] == (1,) else values


class Encoding(ABC):
    """How a fit turns rows of data into rows of its model matrix."""

    _kinds: ClassVar[dict[str, type["Encoding"]]] = {}
    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str) -> None:
        cls._kind, Encoding._kinds[kind] = kind, cls

    @abstractmethod
    def encode(self, newdata: Any, *, response: bool = False) -> NewRows:
        """Encode rows as the training rows were; with `response`, also their response and weights."""

    @abstractmethod
    def contents(self) -> State: ...

    @classmethod
    @abstractmethod
    def from_contents(cls, state: State) -> "Encoding": ...

    def with_response(self, response: Variable) -> "Encoding":
        """The same columns, for a response that has lost some levels."""
        return self

    def to_state(self) -> State:
        return {"version": VERSION, "kind": self._kind, **self.contents()}

    @staticmethod
    def from_state(state: State) -> "Encoding":
        require_version(state)
        return Encoding._kinds[state["kind"]].from_contents(state)


@dataclass(frozen=True, eq=False)
class FormulaEncoding(Encoding, kind="formula"):
    """Variables are kept as text and parsed on use, so the stored form does not depend on the parser."""

    response: Variable
    variables: Sequence[Variable]
    layouts: Sequence[TermLayout]
    offsets: Sequence[str]
    memory: Memory
    sparse: bool
    weights_column: str | None
    offset_column: str | None
    offset_is_array: bool
    expressions: Mapping[str, State] = field(default_factory=dict)  # see `Expressions.columns`

    @property
    def labels(self) -> list[str]:
        """The variables as column names show them. A column called Intercept is told from the constant."""
        constant = not self.layouts[0].parts
        return [
            "`Intercept`" if constant and each.text == "Intercept" else each.text for each in self.variables
        ]

    @property
    def has_baseline(self) -> bool:
        codings = [part.coding for term in self.layouts for part in term.parts if part.coding]
        return any(each.baseline is not None or each.matrix is not None for each in codings)

    def by_column(self, by_variable: Sequence[float]) -> Array:
        """For each column of the matrix, the largest value among its variables."""
        by_term = [
            max((by_variable[part.variable] for part in term.parts), default=0.0) for term in self.layouts
        ]
        return np.repeat(by_term, [term.width for term in self.layouts])

    def matrix(self, columns: Sequence[Column], rows: IntArray) -> Matrix:
        """The model matrix at `rows`, from the evaluated variables."""
        widths = {part.variable: part.width for term in self.layouts for part in term.parts}
        values = [each.values(columns[j], rows, widths[j]) for j, each in enumerate(self.variables)]
        return fill(self.layouts, self.labels, values, rows, self.sparse)

    def encode(self, newdata: Any, *, response: bool = False) -> NewRows:
        if self.offset_is_array:
            raise DataError(ARRAY_OFFSET)
        table = Table(to_frame(newdata, "newdata"))
        evaluator = Evaluator(table, self.memory)
        texts = [each.text for each in self.variables]
        needed = [*texts, *self.offsets, *([self.response.text] if response else [])]
        columns = {text: evaluator.variable(parse_expression(text)) for text in needed}
        _warn_of_recomputed(evaluator)
        offsets = list(self.offsets)
        if self.offset_column is not None:
            offsets.append(subject("offset", self.offset_column))
            columns[offsets[-1]] = self._argument("offset", self.offset_column, table)
        weights = subject("weights", self.weights_column)
        known = all(name in table for name in self.expressions.get("weights", [self.weights_column]))
        prior = self._argument("weights", self.weights_column, table) if known else None
        if response and prior:  # a prediction does not need its weight
            columns[weights] = prior
        complete = complete_rows(columns, table.labels)
        rows = np.flatnonzero(complete)
        weight_values = floats_at(prior.values, rows) if prior else None
        if response and weight_values is not None:
            checked_weights(weight_values, weights, table.labels[rows], all_zero_ok=True)
        return NewRows(
            X=self.matrix([columns[text] for text in texts], rows),
            offset=total_offset({name: columns[name] for name in offsets}, rows),
            response=self.response.response_values(columns[self.response.text], rows) if response else None,
            weights=weight_values,
            labels=table.labels,
            complete=complete,
        )

    def _argument(self, argument: str, text: Any, table: Table) -> Numbers:
        """The weights or the offset of new rows: a column or an expression, as in the fit."""
        if argument not in self.expressions:
            return numbers_per_row(text, argument, table)
        evaluator = evaluator_for_new_rows(table, self.memory, self.expressions[argument])
        column = evaluate_argument(argument, text, evaluator)
        _warn_of_recomputed(evaluator)
        return as_numbers(column, subject(argument, text))

    def contents(self) -> State:
        state = _KEYS.pack(self)
        memory = state.pop("memory")
        return state | {
            "response": VARIABLE_KEYS.pack(self.response),
            "variables": [VARIABLE_KEYS.pack(each) for each in self.variables],
            "terms": [[part.to_state() for part in term.parts] for term in self.layouts],
            **memory.to_state(),
        }

    @classmethod
    def from_contents(cls, state: State) -> "FormulaEncoding":
        parts = {
            "response": Variable(*VARIABLE_KEYS.unpack(state["response"])),
            "variables": [Variable(*VARIABLE_KEYS.unpack(each)) for each in state["variables"]],
            "terms": [TermLayout(tuple(map(Part.from_state, term))) for term in state["terms"]],
            "memory": Memory.from_state(state),
        }
        return cls(*_KEYS.unpack(state | parts))


def _warn_of_recomputed(evaluator: Evaluator) -> None:
    for text in sorted(evaluator.recomputed):
        warn(
            f"{text} depends on other rows, and is computed afresh from the new rows alone, so it may not mean "
            "what it did in the fit. Make it a column of both frames first, or use cut(x, quantile(x)), scale(x) "
            "or mean(x), which keep their fitted values."
        )


def total_offset(offsets: Mapping[str, Column], rows: IntArray) -> Array | None:
    """The sum of the offsets at `rows`, or None if there are none."""
    total = None
    for name, column in offsets.items():
        values = floats_at(as_numbers(column, name).values, rows)
        if values.size != len(rows):
            raise DataError(f"{name} must be one number per row, not {values.shape[1]}.")
        total = values.ravel() if total is None else total + values.ravel()
    return total
