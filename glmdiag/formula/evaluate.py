"""Computing a formula's variables from a table. The tree is walked; no text is ever handed to eval."""

import copy
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import suggestion
from glmdiag._keys import State
from glmdiag.errors import FormulaError, GlmdiagError, UnsupportedError, warn
from glmdiag.formula import foreign, operators
from glmdiag.formula.across_rows import GROUP_FUNCTIONS, RECOMPUTED
from glmdiag.formula.columns import Column, Factor, Numbers, is_narrow
from glmdiag.formula.contrasts import PATSY_CONTRASTS, R_CONTRASTS, contrast_of
from glmdiag.formula.environment import Environment
from glmdiag.formula.factors import C
from glmdiag.formula.frames import Table
from glmdiag.formula.functions import DEFAULTS, FUNCTIONS, RESERVED, YIELDING, ifelse
from glmdiag.formula.memory import Memory, column_state, conform
from glmdiag.formula.operators import is_column
from glmdiag.formula.syntax import Node, TermError
from glmdiag.formula.transforms import Transform
from glmdiag.formula.vectors import MAKE_VECTORS, elements

_UNKNOWN = object()
_EVENT_STUDY = " For fixest's i(f, x, ref = r), write x + x:relevel(factor(f), 'r')."


class Unlearnt(Exception):
    """Evaluation cannot go on until a transform has seen the rest of the data."""


@contextmanager
def blaming(node: Node) -> Iterator[None]:
    """Turn whatever goes wrong in computing `node` into an error that underlines it."""
    try:
        with np.errstate(all="ignore"):  # the rows that NaN or infinity reach are reported afterwards
            yield
    except (FormulaError, UnsupportedError, RecursionError, Unlearnt):
        raise
    except GlmdiagError as error:
        raise node.error(f"In {node.text}, {error}", TermError) from None
    except Exception as error:
        raise node.error(f"{node.text} failed: {type(error).__name__}: {error}") from error


class Evaluator:
    """Given an environment it learns into `memory` as it goes; given none it only applies what is there."""

    learns_transforms = False  # even without an environment

    def __init__(self, table: Table, memory: Memory, environment: Environment | None = None) -> None:
        self.table = table
        self.memory = memory
        self.learning = environment is not None
        self.outer: Mapping[str, Any] = environment.names if environment else memory.captured
        self.n_rows = len(table.labels)
        self.sources: dict[str, list[Column]] = {}  # the columns that each variable read, by its text
        self.recomputed: set[str] = set()  # the calls met that look across rows, but keep no state
        self.to_probe: dict[str, tuple[Node, Column]] = {}  # Python's results, innermost first
        self._read: list[Column] = []

    @property
    def remembers(self) -> bool:
        return self.learning or self.learns_transforms

    def variables(self, nodes: list[Node]) -> dict[str, Column]:
        return {node.text: self.variable(node) for node in nodes}

    def variable(self, node: Node) -> Column:
        """Evaluate a whole variable, which must have a value for each row."""
        self._read = self.sources[node.text] = []
        value = self.evaluate(node)
        if is_column(value):
            return value
        if node.calls("offset") and isinstance(value, int | float):
            return Numbers(np.full(self.n_rows, float(value)))
        if node.kind == "name":
            raise node.error(self.table.no_column(node.value))
        raise node.error(f"{node.text} does not give one value for each row of the data.")

    def evaluate(self, node: Node) -> Any:
        if node.kind == "literal":
            return node.value
        if node.kind == "name":
            return self.name(node)
        if node.kind == "call":
            return self.call(node)
        values = [self.evaluate(child) for child in node.children]
        with blaming(node):
            return self.combine(node, values)

    def combine(self, node: Node, values: list[Any]) -> Any:
        match node.kind:
            case "group":
                return values[0]
            case "list":
                return values
            case "dict":
                return dict(zip(values[::2], values[1::2], strict=True))
            case "unary":
                return operators.unary(node.value, values[0])
            case "binary":
                return operators.binary(node.value, *values)
            case "attribute":
                return self.python(node, getattr, [values[0], node.value], {})
            case "index":
                return self.index(node, *values)
        total = values[0]
        for sign, value in zip(node.value[1:], values[1:], strict=True):
            total = operators.binary(sign, total, value)
        return total

    def is_column_name(self, name: str) -> bool:
        return name in self.table if self.learning else name in self.memory.columns

    def column(self, name: str) -> Column:
        """Read a column. In new data it is given the type that it had in training."""
        column = self.table[name]
        if self.learning:
            self.memory.columns[name] = column_state(column)
        else:
            column = conform(column, self.memory.columns[name], name)
        self._read.append(column)
        if self.memory.format_1 and isinstance(column, Numbers) and is_narrow(column.values.dtype):
            return Numbers(column.floats)
        return column

    def name(self, node: Node, *, called: bool = False) -> Any:
        """Look a name up. In `a.b.c` the longest known prefix is the object, and the rest are attributes."""
        words = node.value.split(".")
        for length in range(len(words), 0, -1):
            attributes = words[length:]
            # A column called `np` must not hide np.log, nor a column `Air` a misspelt `Air.Flw`.
            may_be_column = hasattr(pd.Series, attributes[0]) if attributes else not called
            value = self.lookup(
                ".".join(words[:length]), column=may_be_column, function=called and not attributes
            )
            if value is _UNKNOWN or (
                attributes and not is_column(value) and not hasattr(value, attributes[0])
            ):
                continue
            with blaming(node):
                for k, attribute in enumerate(attributes, 1):
                    value = self.python(
                        node if k == len(attributes) else None, getattr, [value, attribute], {}
                    )
            return self.refuse_vector(value, node)
        if called:
            known = _EVENT_STUDY if node.value == "i" else suggestion(node.value, FUNCTIONS)
            raise node.error(f"There is no function {node.value!r}, built in or among your variables.{known}")
        raise node.error(self.table.no_column(node.value))

    def lookup(self, name: str, *, column: bool, function: bool) -> Any:
        if column and self.is_column_name(name):
            return self.column(name)
        if name in RESERVED:
            return RESERVED[name]
        if name in self.outer and (callable(self.outer[name]) or not function):
            return self.capture(name)
        if name in PATSY_CONTRASTS:
            import patsy

            return getattr(patsy, name)
        return DEFAULTS.get(name, _UNKNOWN)

    def capture(self, name: str) -> Any:
        if name not in self.memory.captured:
            value = self.outer[name]
            mutable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
            self.memory.captured[name] = copy.copy(value) if mutable else value
        return self.memory.captured[name]

    def refuse_vector(self, value: Any, node: Node) -> Any:
        """A caller's vector has no labels to align by, and would not be there for new data."""
        is_array = isinstance(value, pd.Series | np.ndarray) and value.shape[:1] == (self.n_rows,)
        is_list = isinstance(value, list) and len(value) == self.n_rows and str not in map(type, value)
        if self.learning and (is_array or is_list or isinstance(value, pd.DataFrame)):
            raise node.error(
                f"{self.table.no_column(node.text)} Your variable of that name is not used in its place: "
                "per-row values must be columns of the data."
            )
        return value

    def call(self, node: Node) -> Any:
        callee = node.children[0]
        name = callee.value if callee.kind == "name" else None
        ours = means_ours(callee, self.outer)
        if ours and name == "Q":
            return self.quoted(node)
        if ours and name in FUNCTIONS:
            return self.built_in(node, FUNCTIONS[name])
        function = self.evaluate(callee) if name is None else self.name(callee, called=True)
        arguments, options = self.arguments(node, self.evaluate)
        with blaming(node):
            if function is np.where and len(arguments) == 3:
                return ifelse(*arguments)
            if factory := getattr(function, "__patsy_stateful_transform__", None):
                state = self.remembered(node, lambda: foreign.learn_stateful(factory, arguments, options))
                self.note_learnt(node.function_name)
                function = foreign.restore_stateful(factory, state)
            return self.python(node, function, arguments, options)

    def arguments(self, node: Node, evaluate: Callable[[Node], Any]) -> tuple[list[Any], dict[str, Any]]:
        given = [(key, evaluate(child)) for key, child in zip(node.value, node.children[1:], strict=True)]
        options = {key.replace(".", "_"): value for key, value in given if key is not None}
        return [value for key, value in given if key is None], options

    def quoted(self, node: Node) -> Column:
        names, options = self.arguments(node, self.evaluate)
        if options or len(names) != 1 or not isinstance(names[0], str | int):
            raise node.error('Q takes the name of one column: Q("my column").')
        if not self.is_column_name(str(names[0])):
            raise node.error(self.table.no_column(str(names[0])))
        return self.column(str(names[0]))

    def built_in(self, node: Node, function: Any) -> Any:
        name = node.children[0].value
        by_name = self.passed_by_name(node)
        if name in RECOMPUTED:
            self.note_recomputed(node)

        def argument(child: Node) -> Any:
            return child.value if any(child is each for each in by_name) else self.evaluate(child)

        arguments, options = self.arguments(node, argument)
        given = _bind(
            node, function.learn if isinstance(function, Transform) else function, arguments, options
        )
        with blaming(node):
            if not isinstance(function, Transform):
                return function(*arguments, **options)
            state = self.state_of(node, function, arguments, options)
            columns = list(filter(is_column, [*arguments, *options.values()]))
            result = function.apply(state, *columns)
            if columns and not function.fixed(given):
                self.note_learnt(name)
            if function is C and self.remembers:
                declared = isinstance(x := given["x"], Factor) and x.declared and given["levels"] is None
                return replace(result, contrast=contrast_of(given, x.levels if declared else result.levels))
            return result

    def passed_by_name(self, node: Node) -> list[Node]:
        """The arguments that name a contrast of C(), or the FUN of ave() or reorder()."""
        name, arguments = node.children[0].value, node.children[1:]
        if name == "C":
            return [each for each in arguments[1:] if each.kind == "name" and each.value in R_CONTRASTS]
        functions = [each for key, each in zip(node.value, arguments, strict=True) if key == "FUN"]
        functions += arguments[2:3] if name == "reorder" else ()
        return [each for each in functions if each.value in GROUP_FUNCTIONS and means_ours(each, self.outer)]

    def index(self, node: Node, owner: Any, key: Any) -> Any:
        if is_column(owner):
            raise node.error("A column cannot be indexed in a formula. To choose rows, pass subset=.")
        if self.memory.format_1 or not self.is_r_vector(node.children[0]):
            return self.python(node, operator.getitem, [owner, key], {})
        if type(key) is int and key == 0:
            key = 1
            if self.remembers:
                warn(
                    f"{node.text} is read as the first element. R's vectors count from 1, so write [1] "
                    "for it, and [2] for the next."
                )
        return elements(owner, key)

    def is_r_vector(self, node: Node) -> bool:
        """Whether a constant comes from one of R's functions or a range, perhaps through arithmetic."""
        if node.kind == "call":
            callee, *arguments = node.children
            built_in = callee.value in FUNCTIONS and means_ours(callee, self.outer)
            return built_in and (callee.value in MAKE_VECTORS or any(map(self.is_r_vector, arguments)))
        if node.kind == "index":
            return self.is_r_vector(node.children[0])
        arithmetic = node.kind in ("group", "sum", "binary", "unary")
        return arithmetic and (node.value == ":" or any(map(self.is_r_vector, node.children)))

    def state_of(self, node: Node, transform: Transform, arguments: list[Any], options: State) -> State:
        return self.remembered(node, lambda: transform.learn(*arguments, **options))

    def remembered(self, node: Node, learn: Callable[[], State]) -> State:
        if self.remembers and node.text not in self.memory.transforms:
            self.memory.transforms[node.text] = learn()
        return self.memory.transforms[node.text]

    def note_learnt(self, name: str) -> None:
        if self.remembers:
            self.memory.learnt.add(name)

    def note_recomputed(self, node: Node) -> None:
        self.recomputed.add(node.text)
        self.note_learnt(node.function_name)
        if self.remembers:
            self.memory.recomputed.add(node.text)

    def python(self, node: Node | None, function: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
        """Call Python. A summary of columns, such as np.mean(x), keeps its training value."""
        known = self.memory.transforms.get(node.text, {}) if node else {}
        if "value" in known:
            return known["value"]
        sources = foreign.sources_of([function, *arguments, *options.values()])
        function = foreign.to_python(function)
        result = function(
            *foreign.to_python(arguments), **{k: foreign.to_python(v) for k, v in options.items()}
        )
        result = foreign.from_python(result, sources, self.n_rows, function, arguments, options)
        if node is None or not sources:
            return result
        if self.learning and not foreign.sources_of(result):
            self.memory.transforms[node.text] = {"value": result}
            self.note_learnt(node.function_name)
        if is_column(result) and (node.text in self.memory.recomputed or foreign.looks_across_rows(function)):
            self.note_recomputed(node)
        if is_column(result) and self.learning and not foreign.is_elementwise(function):
            self.to_probe[node.text] = node, result
        return result


def means_ours(callee: Node, names: Mapping[str, Any]) -> bool:
    """Whether a built-in function of this name comes before any among the caller's `names`."""
    if callee.kind != "name":
        return False
    theirs = None if callee.has_package else names.get(callee.value)
    return not (foreign.is_own_function(theirs) or (callee.value in YIELDING and callable(theirs)))


_signature = cache(inspect.signature)


def _bind(node: Node, function: Any, arguments: list[Any], options: dict[str, Any]) -> State:
    """The arguments of a built-in function by name, with its defaults."""
    signature = _signature(function)
    try:
        bound = signature.bind(*arguments, **options)
    except TypeError as error:
        reason = f"takes {', '.join(signature.parameters)}: {error}".replace("_", ".")
        raise node.error(f"{node.children[0].text}() {reason}.") from None
    bound.apply_defaults()
    return bound.arguments
