"""Evaluating a formula on one partition of the training data, where nothing may look across rows."""

import operator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmdiag._keys import State
from glmdiag.adapters.dask.formula.level_examples import LevelExamples
from glmdiag.adapters.dask.formula.moments import (
    LEARNERS,
    Moments,
    NeedsEveryValue,
    learn_from_moments,
    rule_size,
)
from glmdiag.errors import UnsupportedError
from glmdiag.formula import foreign
from glmdiag.formula.columns import Column, as_factor
from glmdiag.formula.evaluate import Evaluator, Unlearnt, blaming
from glmdiag.formula.factors import FACTORS
from glmdiag.formula.frames import Table
from glmdiag.formula.memory import Memory
from glmdiag.formula.operators import floats, has_labels, is_column, require_single
from glmdiag.formula.syntax import Node
from glmdiag.formula.transforms import Transform

_ROWWISE_FUNCTIONS = (np.clip, np.round, np.nan_to_num, np.isclose, np.sinc, pow)
# Members of a Series, or of its .dt and .str, whose value in a row depends on that row alone.
_LOOK_UPS = {"isin", "map", "replace"}  # unless what they look in is a column
_ROWWISE_MEMBERS = _LOOK_UPS | {
    *("abs", "astype", "between", "clip", "fillna", "isna", "isnull", "mask", "notna", "notnull", "pow"),
    *("round", "where", "dt", "year", "quarter", "month", "day", "hour", "minute", "second", "dayofweek"),
    *("day_of_week", "weekday", "dayofyear", "day_of_year", "day_name", "month_name", "days"),
    *("normalize", "strftime", "str", "lower", "upper", "title", "strip", "lstrip", "rstrip", "len", "slice"),
    *("contains", "startswith", "endswith", "total_seconds"),
}
_AS_COLUMN = "Compute it as a column first, as with data.assign(...)."
_INSTEAD = {"reorder": _AS_COLUMN} | dict.fromkeys(("cr", "cc", "te"), "Use bs() or ns() with knots=.")


def _refusal(node: Node, why: str) -> Exception:
    return UnsupportedError(*node.error(f"{node.text} cannot be learnt across partitions: {why}").args)


@dataclass(frozen=True)
class PartialState:
    """What a transform needs from the rows seen so far. Those of partitions add up."""

    node: Node
    arguments: list[Any]  # with a `Moments` or `LevelExamples` in place of each column
    options: State

    def __add__(self, later: "PartialState") -> "PartialState":
        def both(first: Any, second: Any) -> Any:
            return first + second if isinstance(first, Moments | LevelExamples) else first

        options = {key: both(value, later.options[key]) for key, value in self.options.items()}
        return replace(self, arguments=list(map(both, self.arguments, later.arguments)), options=options)

    def learn(self, memory: Memory) -> None:
        """Put the transform's state in `memory`, once every partition has been added."""
        given = (*self.arguments, *self.options.values())
        if examples := next((each for each in given if isinstance(each, LevelExamples)), None):
            ExampleEvaluator(Table(examples.frame), memory).evaluate(self.node)
            return
        with blaming(self.node):
            try:
                state = learn_from_moments(self.node.children[0].value, self.arguments, self.options)
            except NeedsEveryValue:
                raise _refusal(self.node, "its knots are quantiles. Give knots= instead of df=.") from None
        memory.transforms[self.node.text] = state


class ExampleEvaluator(Evaluator):
    """On rows that hold every level, a transform that has no state yet can learn it."""

    learns_transforms = True


class PartitionEvaluator(Evaluator):
    """Applies what has been learnt. Any other transform records a partial state, and is not applied."""

    def __init__(self, table: Table, memory: Memory) -> None:
        super().__init__(table, replace(memory, transforms=dict(memory.transforms)))
        self.partial_states: dict[str, PartialState] = {}

    def variables(self, nodes: list[Node]) -> dict[str, Column]:
        """Those of the variables that can be evaluated already."""
        columns = {}
        for node in nodes:
            with suppress(Unlearnt):
                columns[node.text] = self.variable(node)
        return columns

    def state_of(self, node: Node, transform: Transform, arguments: list[Any], options: State) -> State:
        if node.text in self.memory.transforms:
            return self.memory.transforms[node.text]
        name, columns = node.children[0].value, list(filter(is_column, [*arguments, *options.values()]))
        if not columns or _is_parsed(name, columns[0]):
            return transform.learn(*arguments, **options)
        if name not in LEARNERS and name not in FACTORS:
            fix = _INSTEAD.get(name, "Compute the number first, and write it in the formula.")
            raise _refusal(node, f"{name}() needs every value at once. {fix}")

        def summarised(value: Any) -> Any:
            if not is_column(value):
                return value
            if name not in LEARNERS:
                factor = as_factor(value)
                return LevelExamples.of(node.text, factor, self.table.frame, np.flatnonzero(~factor.missing))
            if (values := floats(value)).size != self.n_rows:
                raise _refusal(node, f"give {name}() one column at a time.")
            return Moments.of(values.ravel(), rule_size(name, arguments, options))

        summaries = {key: summarised(value) for key, value in options.items()}
        self.partial_states[node.text] = PartialState(node, list(map(summarised, arguments)), summaries)
        raise Unlearnt

    def note_recomputed(self, node: Node) -> None:
        raise _refusal(node, f"it looks across rows. {_AS_COLUMN}")

    def remembered(self, node: Node, learn: Any) -> State:
        raise _refusal(node, f"it is a stateful transform of patsy's. {_AS_COLUMN}")

    def python(self, node: Node | None, function: Any, arguments: list[Any], options: State) -> Any:
        given = [*arguments, *options.values()]
        sources = foreign.sources_of([function, *given])
        if sources and not _is_rowwise(function, given):
            what = node.text if node else f".{arguments[1]}"
            raise UnsupportedError(
                f"{what} cannot be evaluated on partitions, because it may look across rows. {_AS_COLUMN} "
                "For a summary, use mean(), sd(), min() or max(); for a function of one row, np.vectorize."
            )
        if sources and not _is_look_up(function):
            # A vector would be paired with each partition in turn, if it had their length.
            require_single(*sources, *given)
        return super().python(node, function, arguments, options)


def _is_parsed(name: str, column: Column) -> bool:
    """Whether this is as.numeric of something that has no levels to count."""
    to_number = name in ("as.numeric", "as.double", "as.integer", "unclass")
    return to_number and not (has_labels(column) and getattr(column, "kind", "") != "text")


def _is_look_up(function: Any) -> bool:
    return isinstance(function, foreign.Derived) and getattr(function.value, "__name__", "") in _LOOK_UPS


def _is_rowwise(function: Any, given: list[Any]) -> bool:
    """Only what is known to be: Python cannot say whether a function looks across rows."""
    if function is getattr:
        return given[1] in _ROWWISE_MEMBERS
    if function is operator.getitem:  # x.str[0]
        return isinstance(given[0], foreign.Derived) and not foreign.sources_of(given[1])
    if isinstance(function, foreign.Derived):  # a method, vetted when it was looked up
        return not (_is_look_up(function) and foreign.sources_of(given))
    return foreign.is_elementwise(function) or any(function is each for each in _ROWWISE_FUNCTIONS)
