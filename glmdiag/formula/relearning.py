"""Making a design again without some of its cases, as someone would who deleted them from the data."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import BoolArray, IntArray, Matrix
from glmdiag.errors import GlmdiagError, UnsupportedError, quietly
from glmdiag.formula.arguments import Call, CaseArguments, renumbered
from glmdiag.formula.build import formula_at_fault, learn_formula
from glmdiag.formula.encoding import FormulaEncoding, Variable, total_offset
from glmdiag.formula.environment import Environment
from glmdiag.formula.evaluate import Evaluator, means_ours
from glmdiag.formula.frames import Table, checked_weights, require_rows
from glmdiag.formula.functions import FUNCTIONS
from glmdiag.formula.layout import sparse_pays
from glmdiag.formula.mapped import MappedEncoding, formula_of, in_their_columns
from glmdiag.formula.memory import Memory
from glmdiag.formula.model_data import ModelData, Response
from glmdiag.formula.probing import probe_functions
from glmdiag.formula.syntax import Node, parse_expression
from glmdiag.formula.terms import Plan, expand


class Relearner:
    """Holds what every deletion from one design shares."""

    def __init__(self, data: ModelData) -> None:
        self.data = data

    @cached_property
    def learnt(self) -> frozenset[str]:
        if (encoding := formula_of(self.data.encoding)) is None:
            return frozenset()
        if encoding is not self.data.encoding and self._repeated is None:
            return frozenset()
        if not encoding.memory.format_1:
            return frozenset(encoding.memory.learnt)
        again = self._repeated and formula_of(self._repeated.encoding)
        return frozenset(again.memory.learnt if again else (node.function_name for node in self._calls))

    def keeping(self, keep: BoolArray) -> ModelData:
        """See `Design.relearnt`. `keep` is by row of the frame."""
        data = self.data
        if formula_of(data.encoding) is None:
            return _in_same_columns(data, keep)
        if self._repeated is None and isinstance(data.encoding, MappedEncoding):
            return _in_same_columns(data, keep)
        if self._repeated is None:
            raise UnsupportedError(
                f"{data.formula!r} no longer gives this fit's columns from its data, so it cannot be learnt again "
                "without some rows. A function in it may be random or have changed, or the fit was saved by an "
                "earlier release. Fit it again, with any such term computed as a column."
            )
        return self._learn(keep, formula_of(self._repeated.encoding), probe=False)

    @cached_property
    def _repeated(self) -> ModelData | None:
        """The design learnt again from all its rows; None unless that gives it back."""
        data = self.data
        try:
            again = self._learn(
                np.ones(len(data.frame), dtype=bool), None, probe=self._encoding.memory.format_1
            )
        except GlmdiagError:
            return None
        if again.names != data.names or not np.array_equal(again.rows, data.rows):
            return None
        pairs = [
            (again.X, data.X),
            (again.response.values, data.response.values),
            (again.offset, data.offset),
            (again.weights, data.weights) if self._encoding.expressions else (None, None),
            (again.instruments and again.instruments.Z, data.instruments and data.instruments.Z),
            *((ours.codes, theirs.codes) for ours, theirs in zip(again.effects, data.effects, strict=True)),
        ]
        return again if all(_close(*pair) for pair in pairs) else None

    def _learn(self, keep: BoolArray, known: FormulaEncoding | None, *, probe: bool) -> ModelData:
        data, call, before = self.data, self._call, (known or self._encoding).memory
        left = np.flatnonzero(keep)
        require_rows(len(left), len(left))
        table = Table(data.frame.iloc[left])
        names = {**call.captured, **before.captured}
        names |= {
            name: _cut(names[name], left, len(data.frame)) for name in self._given_to_python & set(names)
        }
        memory = Memory(
            learnt=set(before.learnt), recomputed=set(before.recomputed), format_1=before.format_1
        )
        evaluator = Evaluator(table, memory, Environment(names))
        with quietly():
            arguments = CaseArguments(table, *call.by_row(left), evaluator=evaluator)
        arguments.cluster_name = data.cluster_name
        require_rows(len(left), int(arguments.chosen.sum()))
        with quietly(), formula_at_fault():
            ours = learn_formula(self._plan, evaluator, arguments, replace(call, subset=None))
            if probe:
                probe_functions(evaluator)
        if data.call is None and call.subset is not None:
            ours = replace(ours, n_missing=ours.n_missing + data.n_missing, call=None)
        if isinstance(data.encoding, MappedEncoding):
            return in_their_columns(ours, _in_same_columns(data, keep), self._names, data.encoding)
        return ours

    @property
    def _encoding(self) -> FormulaEncoding:
        encoding = formula_of(self.data.encoding)
        assert encoding is not None
        return encoding

    @cached_property
    def _names(self) -> list[str]:
        """Our names for the columns."""
        return [name for term in self._encoding.layouts for name in term.names(self._encoding.labels)]

    @cached_property
    def _plan(self) -> Plan:
        data, encoding = self.data, self._encoding
        if encoding is data.encoding:
            with quietly():
                return expand(data.formula, Table(data.frame).names, in_parts=True)
        # A wrapped fit has the formula as its own library spells it, without the offsets.
        return Plan(
            data.formula,
            parse_expression(encoding.response.text),
            [parse_expression(each.text) for each in encoding.variables],
            list(map(parse_expression, encoding.offsets)),
            removed=[],
            terms=[tuple(part.variable for part in term.parts) for term in encoding.layouts if term.parts],
            intercept=not encoding.layouts[0].parts,
        )

    @cached_property
    def _calls(self) -> list[Node]:
        return [node for variable in self._plan.used for node in variable.walk() if node.kind == "call"]

    @cached_property
    def _given_to_python(self) -> set[str]:
        """The names that may hold a value per row. Our own functions take none, and a look-up takes a set."""
        captured = self._encoding.memory.captured

        def is_ours(callee: Node) -> bool:
            return callee.value in FUNCTIONS and means_ours(callee, captured)

        return {
            inner.value.partition(".")[0]
            for node in self._calls
            if not is_ours(node.children[0]) and node.function_name not in ("isin", "map", "replace")
            for argument in node.children[1:]
            for inner in argument.walk()
            if inner.kind == "name"
        }

    @cached_property
    def _call(self) -> Call:
        """The call as recorded, or else one that gives the same cases, from the values kept for them."""
        data, encoding = self.data, self._encoding
        if data.call is not None:
            return data.call

        def by_row(values: Any, elsewhere: Any = np.nan) -> Any:
            if values is None:
                return None
            result = np.full((len(data.frame), *np.shape(values)[1:]), elsewhere)
            result[data.rows] = values
            return result

        offset = encoding.offset_column
        if encoding.offset_is_array:
            in_formula = Evaluator(Table(data.frame), encoding.memory).variables(self._plan.offsets)
            known = total_offset(in_formula, data.rows)
            assert data.offset is not None
            offset = by_row(data.offset if known is None else data.offset - known)
        # Which of the other rows were outside the subset, and which incomplete, is not known.
        closed = len(data.rows) + data.n_missing < len(data.frame) or not _knows_other_rows(data)
        mapped = encoding is not data.encoding
        return Call(
            weights=encoding.weights_column or by_row(data.weights),
            offset=offset,
            cluster=by_row(data.cluster),
            subset=by_row(True, False) if closed else None,
            sparse=encoding.sparse if mapped or encoding.sparse != sparse_pays(encoding.layouts) else None,
        )


def _knows_other_rows(data: ModelData) -> bool:
    """Whether a row that was not a case could be one: a wrapped fit may have its response for the cases only."""
    return not isinstance(data.encoding, MappedEncoding) or data.encoding.computes_response


def _cut(value: Any, rows: IntArray, n_rows: int) -> Any:
    """A caller's variable at `rows`, if it has a value for each row or is a dict of such."""
    if isinstance(value, dict):
        return {key: _cut(each, rows, n_rows) for key, each in value.items()}
    if isinstance(value, list | tuple | range) and len(value) == n_rows:
        return (list if isinstance(value, list) else tuple)(value[row] for row in rows)
    if getattr(value, "shape", ())[:1] == (n_rows,):
        # Python functions get columns indexed by position, so a Series must be too.
        return value.iloc[rows].reset_index(drop=True) if isinstance(value, pd.Series) else value[rows]
    return value


def _close(first: Matrix | None, second: Matrix | None) -> bool:
    """Equal to within rounding, each column on its own scale."""
    if first is None or second is None:
        return first is second
    if first.shape != second.shape:
        return False
    excess = abs(first - second).max(axis=0) - 1e-8 * abs(second).max(axis=0)
    return bool(excess.max() <= 0)


def _in_same_columns(data: ModelData, keep: BoolArray) -> ModelData:
    """For a ready-made matrix: only the response's levels and the clusters can change."""
    left, part = np.flatnonzero(keep), data.take(np.flatnonzero(keep[data.rows]))
    require_rows(len(part.rows), len(part.rows))
    if part.weights is not None:
        checked_weights(part.weights, "weights", part.labels)
    response = part.response
    if response.levels is not None and not all(isinstance(level, bool) for level in response.levels):
        used, codes = np.unique(response.values.astype(np.intp), return_inverse=True)
        response = Response(response.name, codes.astype(np.float64), tuple(response.levels[k] for k in used))
        part = replace(part, encoding=part.encoding.with_response(Variable(response.name, response.levels)))
    return replace(
        part,
        frame=data.frame.iloc[left],
        rows=np.searchsorted(left, part.rows),
        response=response,
        cluster=None if part.cluster is None else renumbered(part.cluster),
    )
