"""From a formula and a data frame to a `Design`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from glmdiag._checks import flag, listing, one_of
from glmdiag._typing import IntArray
from glmdiag.errors import DataError, FormulaError, warn
from glmdiag.formula.columns import Column, Factor, Numbers
from glmdiag.formula.contrasts import coding_for
from glmdiag.formula.design import CaseArguments, Design, Response, fitted_levels
from glmdiag.formula.encoding import FormulaEncoding, Variable, total_offset
from glmdiag.formula.environment import Environment
from glmdiag.formula.evaluate import Evaluator, Memory, blaming
from glmdiag.formula.frames import Table, require_rows, to_frame
from glmdiag.formula.layout import Part, TermLayout, sparse_pays
from glmdiag.formula.screening import refuse_identifier, require_usable
from glmdiag.formula.syntax import Node, TermError
from glmdiag.formula.terms import Plan, expand, full_codings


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
    arguments = CaseArguments(table, weights, offset, cluster, subset)
    require_rows(len(table.labels), n_chosen := int(arguments.chosen.sum()))
    with formula_at_fault():
        plan = expand(formula, table.names)
        evaluator, aside = Evaluator(table, Memory(), env), Evaluator(table, Memory(), env)
        columns, removed = evaluator.variables(plan.used), aside.variables(plan.removed)
        rows, flaws = arguments.choose(columns, evaluator.sources, removed)
        flaws.report(n_complete=len(rows), drop=drop)
        n_missing = n_chosen - len(rows)
        return learn_design(plan, evaluator, columns, arguments, rows, n_missing=n_missing, sparse=sparse)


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
    layouts = _layouts(plan, variables, predictors)
    encoding = FormulaEncoding(
        response=Variable(response.name, response.levels),
        variables=variables,
        layouts=layouts,
        offsets=[node.text for node in plan.offsets],
        memory=evaluator.memory,
        sparse=sparse_pays(layouts) if sparse is None else sparse,
        weights_column=arguments.weights_column,
        offset_column=arguments.offset_column,
        offset_is_array=bool(arguments.offsets) and arguments.offset_column is None,
    )
    return Design(
        **arguments.at(rows),
        X=encoding.matrix(predictors, rows),
        **_describe_columns(layouts, encoding.labels),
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


def _layouts(plan: Plan, variables: list[Variable], columns: Sequence[Any]) -> list[TermLayout]:
    parts: dict[tuple[int, bool], Part] = {}

    def part(j: int, full: bool) -> Part:
        column, levels = columns[j], variables[j].levels
        if levels is None:
            return Part(j, column.values.shape[1] if column.values.ndim == 2 else 1)
        if (j, full) not in parts:
            with blaming(plan.predictors[j]):
                coding = coding_for(levels, column.contrast, ordered=column.kind == "ordered", full=full)
            parts[j, full] = Part(j, len(coding.suffixes), coding)
        return parts[j, full]

    factors = {j for j, variable in enumerate(variables) if variable.levels is not None}
    codings = zip(plan.terms, full_codings(plan.terms, factors, plan.intercept), strict=True)
    layouts = [TermLayout(tuple(part(j, j in full) for j in term)) for term, full in codings]
    return [TermLayout(())] * plan.intercept + layouts


def _describe_columns(layouts: list[TermLayout], labels: list[str]) -> dict[str, Any]:
    names = tuple(name for term in layouts for name in term.names(labels))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Two columns would both be named {listing(repeated)}. Rename a level or a variable.")
    numeric = [all(part.coding is None for part in term.parts) and bool(term.parts) for term in layouts]
    return {
        "names": names,
        "numeric": np.repeat(numeric, [term.width for term in layouts]),
        "term_of": tuple(label for term in layouts for label in [term.label(labels)] * term.width),
    }
