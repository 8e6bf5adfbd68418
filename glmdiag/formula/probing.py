"""Finding out whether a Python function looks across rows, by calling it again on a few of them."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from glmdiag._typing import IntArray
from glmdiag.errors import GlmdiagError
from glmdiag.formula.columns import Column, Factor, Numbers
from glmdiag.formula.evaluate import Evaluator
from glmdiag.formula.frames import Table
from glmdiag.formula.syntax import Node

_MOST_ROWS = 200
_FEW_ROWS = 3


def probe_functions(evaluator: Evaluator) -> None:
    """Note each Python call whose value in a row changes, or fails, when other rows are taken away."""
    results = {text: column for text, (_, column) in evaluator.to_probe.items()}
    for text, (node, column) in evaluator.to_probe.items():
        if text in evaluator.recomputed:
            continue
        inner = {
            each.text: results[each.text] for each in node.walk() if each.text in results.keys() - {text}
        }
        if not all(_agrees(evaluator, node, column, inner, rows) for rows in _samples(column)):
            evaluator.note_recomputed(node)


def _samples(column: Column) -> Iterator[IntArray]:
    """Rows at random; those at either end of the results, where clipping and ranks show; and single rows."""
    present = np.flatnonzero(~column.missing)
    count = len(column.missing)
    yield np.random.default_rng(0).choice(count, min((count + 1) // 2, _MOST_ROWS), replace=False)
    if isinstance(column, Numbers | Factor) and len(present):
        values = column.codes if isinstance(column, Factor) else column.values.reshape(count, -1)[:, 0]
        order = present[np.argsort(values[present])]
        yield from (order[:_FEW_ROWS], order[-_FEW_ROWS:], order[:1], order[-1:])


class _OnRows(Evaluator):
    """Takes the results of inner calls as given, so that only the outer one is tested."""

    def __init__(self, whole: Evaluator, inner: Mapping[str, Column], rows: IntArray) -> None:
        super().__init__(Table(whole.table.frame.iloc[rows]), whole.memory)
        self.inner = {text: column.take(rows) for text, column in inner.items()}

    def evaluate(self, node: Node) -> Any:
        return self.inner[node.text] if node.text in self.inner else super().evaluate(node)


def _agrees(
    whole: Evaluator, node: Node, column: Column, inner: Mapping[str, Column], rows: IntArray
) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):  # such as of the variance of one row
            got, want = _OnRows(whole, inner, rows).variable(node), column.take(rows)
    except GlmdiagError:
        return False
    if isinstance(want, Factor) and want.kind == "logical" and isinstance(got, Numbers):
        want = Numbers(want.lookup([0, 1]))
    if isinstance(got, Factor) and got.kind == "logical" and isinstance(want, Numbers):
        got = Numbers(got.lookup([0, 1]))
    if isinstance(got, Numbers) and isinstance(want, Numbers):
        same_shape = got.values.shape == want.values.shape
        return same_shape and np.allclose(got.floats, want.floats, rtol=1e-12, atol=0, equal_nan=True)
    if isinstance(got, Factor) and isinstance(want, Factor):
        return np.array_equal(got.extend(want.levels).codes, want.codes)
    return bool(want.missing.all() and got.missing.all()) or got.to_pandas().equals(want.to_pandas())
