"""From a formula and a data frame to a `Design`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmdiag._checks import flag, listing, one_of
from glmdiag._typing import BoolArray, IntArray
from glmdiag.errors import DataError, FormulaError, warn
from glmdiag.formula.cases import choose_rows
from glmdiag.formula.columns import Column, Factor, Numbers
from glmdiag.formula.contrasts import coding_for
from glmdiag.formula.design import CaseArguments, Design, Response, fitted_levels
from glmdiag.formula.encoding import FormulaEncoding, Variable, total_offset
from glmdiag.formula.environment import Environment
from glmdiag.formula.evaluate import Evaluator, Memory, blaming
from glmdiag.formula.frames import Table, require_rows, subset_mask, to_frame
from glmdiag.formula.layout import Block, Part, sparse_pays
from glmdiag.formula.screening import refuse_identifier, require_usable
from glmdiag.formula.syntax import Node, TermError
from glmdiag.formula.terms import Term, expand, full_codings


def build_design(
    formula: str,
    data: Any,
    env: Environment,
    *,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    sparse: bool | None = None,
) -> Design:
    """Evaluate `formula` on `data` in R's order of work.

    Transforms learn from every row; then `subset` and missing values choose the rows; then unused levels go.
    """
    drop, sparse = check_options(missing, sparse)
    if isinstance(data, str) and not isinstance(formula, str):
        raise FormulaError("The formula comes first, then the data.")
    table = Table(to_frame(data))
    require_rows(len(table.labels), len(table.labels))
    arguments, chosen = CaseArguments(table, weights, offset, cluster), subset_mask(subset, table)
    require_rows(len(table.labels), int(chosen.sum()))
    with formula_at_fault():
        return _build(Plan.of(formula, table.names), table, env, arguments, chosen, drop=drop, sparse=sparse)


def check_options(missing: str, sparse: bool | None) -> tuple[bool, bool | None]:
    """Whether to drop incomplete rows, and whether to store the matrix sparsely."""
    drop = one_of("missing", missing, ("drop", "raise")) == "drop"
    return drop, None if sparse is None else flag("sparse", sparse)


@contextmanager
def formula_at_fault() -> Iterator[None]:
    """Mark errors about the data as ones that another formula might have avoided."""
    try:
        yield
    except RecursionError:
        raise FormulaError("The formula is nested too deeply. Compute part of it as a column.") from None
    except FormulaError:
        raise
    except DataError as error:
        raise TermError(*error.args) from None


@dataclass(frozen=True)
class Plan:
    """A formula's variables by their roles. `terms` number the predictors."""

    formula: str
    response: Node
    predictors: list[Node]
    offsets: list[Node]
    removed: list[Node]  # named only to be taken out
    terms: list[Term]
    intercept: bool

    @classmethod
    def of(cls, formula: str, columns: Sequence[str]) -> "Plan":
        model = expand(formula, columns)
        used = {old: new for new, old in enumerate(sorted(set().union(*model.terms)))}
        return cls(
            formula,
            model.response,
            [model.variables[old] for old in used],
            model.offsets,
            [node for j, node in enumerate(model.variables) if j not in used],
            [tuple(used[variable] for variable in term) for term in model.terms],
            model.intercept,
        )

    @property
    def used(self) -> list[Node]:
        return [self.response, *self.predictors, *self.offsets]


def _build(
    plan: Plan,
    table: Table,
    env: Environment,
    arguments: CaseArguments,
    chosen: BoolArray,
    *,
    drop: bool,
    sparse: bool | None,
) -> Design:
    evaluator, aside = Evaluator(table, Memory(), env), Evaluator(table, Memory(), env)
    columns = {node.text: evaluator.variable(node) for node in plan.used}
    removed = {node.text: aside.variable(node) for node in plan.removed}
    rows, flaws = choose_rows(columns | arguments.columns, table.labels, chosen, evaluator.sources, removed)
    flaws.report(n_complete=len(rows), drop=drop)
    return learn_design(
        plan, evaluator, columns, arguments, rows, n_missing=int(chosen.sum()) - len(rows), sparse=sparse
    )


def learn_design(
    plan: Plan,
    evaluator: Evaluator,
    columns: Mapping[str, Column],
    arguments: CaseArguments,
    rows: IntArray,
    *,
    n_missing: int,
    sparse: bool | None,
) -> Design:
    """Fix the levels and the columns from the evaluated variables at `rows`, and fill the matrix."""
    nodes = plan.predictors
    response = Response.learn(plan.response.text, columns[plan.response.text], rows)
    predictors = [columns[node.text] for node in nodes]
    variables = [_learn_variable(node, column, rows) for node, column in zip(nodes, predictors, strict=True)]
    blocks = _blocks(plan.terms, plan.intercept, nodes, variables, predictors)
    encoding = FormulaEncoding(
        response=Variable(response.name, response.levels),
        variables=variables,
        blocks=blocks,
        offsets=[node.text for node in plan.offsets],
        memory=evaluator.memory,
        sparse=sparse_pays(blocks) if sparse is None else sparse,
        weights_column=arguments.weights_column,
        offset_column=arguments.offset_column,
        offset_is_array=bool(arguments.offsets) and arguments.offset_column is None,
    )
    return Design(
        **arguments.at(rows),
        X=encoding.matrix(predictors, rows),
        **_describe_columns(blocks, encoding.labels),
        has_intercept=plan.intercept,
        formula=plan.formula,
        response=response,
        offset=total_offset({text: columns[text] for text in encoding.offsets} | arguments.offsets, rows),
        n_missing=n_missing,
        frame=evaluator.table.frame,
        encoding=encoding,
    )


def _learn_variable(node: Node, column: Column, rows: IntArray) -> Variable:
    """Screen a predictor, and fix its levels as those of the rows kept."""
    if isinstance(column, Numbers):
        if column.values.shape[1:] == (0,):
            raise node.error(f"{node.text} gives no columns.")
        if node.value == "Unnamed: 0":
            warn("The predictor 'Unnamed: 0' looks like row numbers. Read the file with index_col=0.")
        return Variable(node.text)
    kept = require_usable(column.take(rows), node.text)
    assert isinstance(kept, Factor)
    if node.kind == "name" or node.calls("Q"):
        refuse_identifier(kept, node.text)
    levels = fitted_levels(kept)
    if len(levels) < 2:
        raise DataError(
            f"{node.text} has only the level {listing(levels)} in the rows used, so its effect cannot be "
            "estimated. Remove it from the formula."
        )
    return Variable(node.text, levels)


def _blocks(
    terms: list[Term], intercept: bool, nodes: list[Node], variables: list[Variable], columns: Sequence[Any]
) -> list[Block]:
    parts: dict[tuple[int, bool], Part] = {}

    def part(j: int, full: bool) -> Part:
        column, levels = columns[j], variables[j].levels
        if levels is None:
            return Part(j, column.values.shape[1] if column.values.ndim == 2 else 1)
        if (j, full) not in parts:
            with blaming(nodes[j]):
                coding = coding_for(levels, column.contrast, ordered=column.kind == "ordered", full=full)
            parts[j, full] = Part(j, len(coding.suffixes), coding)
        return parts[j, full]

    factors = {j for j, variable in enumerate(variables) if variable.levels is not None}
    codings = zip(terms, full_codings(terms, factors, intercept), strict=True)
    return [Block(())] * intercept + [
        Block(tuple(part(j, j in full) for j in term)) for term, full in codings
    ]


def _describe_columns(blocks: list[Block], labels: list[str]) -> dict[str, Any]:
    names = tuple(name for block in blocks for name in block.names(labels))
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(f"Two columns would both be named {listing(repeated)}. Rename a level or a variable.")
    numeric = [all(part.coding is None for part in block.parts) and bool(block.parts) for block in blocks]
    return {
        "names": names,
        "numeric": np.repeat(numeric, [block.width for block in blocks]),
        "term_of": tuple(label for block in blocks for label in [block.label(labels)] * block.width),
    }
