"""`weights`, `offset` and `subset` given as expressions in the formula language, such as ``subset="age > 17"``."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from glmdiag._checks import suggestion
from glmdiag._keys import State
from glmdiag.errors import DataError, FormulaError
from glmdiag.formula.columns import Column, Numbers
from glmdiag.formula.environment import Environment
from glmdiag.formula.evaluate import Evaluator
from glmdiag.formula.frames import Table
from glmdiag.formula.memory import Memory
from glmdiag.formula.probing import probe_functions
from glmdiag.formula.syntax import TermError, parse_expression


def is_expression(argument: str, value: Any, table: Table) -> bool:
    """Whether `value` is to be computed. A column of exactly that name wins, and a lone name must be a column."""
    if not isinstance(value, str) or value in table:
        return False
    with _naming(argument, value, table):
        node = parse_expression(value)
    return node.kind != "name" or node.value in table or node.value.partition(".")[0] in table


class Expressions:
    """Evaluates arguments beside a formula, into whose memory go their transforms and the caller's names."""

    def __init__(self, formula: Evaluator) -> None:
        self._formula = formula
        self.columns: dict[str, dict[str, State]] = {}  # by argument, the kind of each column that it reads
        self.sources: dict[str, list[Column]] = {}  # by argument, those columns

    def learn(self, argument: str, text: str) -> Column:
        table, shared = self._formula.table, self._formula.memory
        own = replace(shared, columns={}, learnt=set())
        evaluator = Evaluator(table, own, Environment(self._formula.outer))
        column = evaluate_argument(argument, text, evaluator)
        probe_functions(evaluator)
        # Named apart from the formula's own, so that nobody takes a subset's scale() for a term's.
        shared.learnt |= {f"{argument}={name}" for name in own.learnt}
        self.columns[argument], (self.sources[argument],) = own.columns, evaluator.sources.values()
        return column


def evaluator_for_new_rows(table: Table, memory: Memory, columns: dict[str, State]) -> Evaluator:
    """`columns` is one argument's entry of `Expressions.columns`."""
    return Evaluator(table, replace(memory, columns=columns))


def evaluate_argument(argument: str, text: str, evaluator: Evaluator) -> Column:
    with _naming(argument, text, evaluator.table):
        column = evaluator.variable(parse_expression(text))
    if isinstance(column, Numbers) and column.values.ndim == 2:
        if (width := column.values.shape[1]) != 1:
            raise DataError(f"{argument}={text!r} must give one value per row, not {width}.")
        return Numbers(column.values[:, 0])
    return column


@contextmanager
def _naming(argument: str, text: str, table: Table) -> Iterator[None]:
    try:
        yield
    except (FormulaError, RecursionError) as error:
        raise TermError(
            f"{argument}={text!r} must name a column, or be an expression that can be computed from the data."
            f"{suggestion(text, [*table.unread, *table.names]) * ('Did you mean' not in str(error))} {error}"
        ) from None
