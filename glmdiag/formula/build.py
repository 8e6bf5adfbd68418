"""From a formula and a data frame to the arrays of a model."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from glmdiag._checks import flag, listing, one_of
from glmdiag._typing import BoolArray, IntArray
from glmdiag.errors import DataError, FormulaError, warn
from glmdiag.formula.absorbed import Effect, Instruments
from glmdiag.formula.arguments import Call, CaseArguments
from glmdiag.formula.columns import Column, Factor, Numbers
from glmdiag.formula.contrasts import coding_for
from glmdiag.formula.encoding import FormulaEncoding, Variable, total_offset
from glmdiag.formula.environment import Environment
from glmdiag.formula.evaluate import Evaluator, blaming
from glmdiag.formula.layout import Part, TermLayout, sparse_pays
from glmdiag.formula.memory import Memory
from glmdiag.formula.model_data import ModelData, Response, fitted_levels
from glmdiag.formula.precision import variable_precision
from glmdiag.formula.screening import (
    refuse_identifier,
    require_usable,
    warn_of_polynomials,
    warn_of_value_labels,
)
from glmdiag.formula.syntax import Node, TermError
from glmdiag.formula.terms import Plan, full_codings

CODINGS = ("treatment", "full", "e1071")


def learn_formula(plan: Plan, evaluator: Evaluator, arguments: CaseArguments, call: Call) -> ModelData:
    """Work in R's order: transforms learn from every row; then the rows are chosen; then unused levels go."""
    aside = Evaluator(
        evaluator.table, Memory(format_1=evaluator.memory.format_1), Environment(evaluator.outer)
    )
    columns, removed = evaluator.variables(plan.used), aside.variables(plan.removed)
    rows, flaws = arguments.choose(columns, evaluator.sources, removed)
    flaws.report(n_complete=len(rows), drop=call.drop)
    data = learn_columns(plan, evaluator, columns, arguments, rows, call)
    if plan.first_stage:
        first = learn_columns(plan.first_stage, evaluator, columns, arguments, rows, call)
        excluded = _of_last_terms(plan.first_stage, first)
        names = tuple(compress(first.names, excluded))
        found = Instruments(
            first.X[:, excluded], names, first.precision[excluded], _of_last_terms(plan, data)
        )
        data = replace(data, instruments=found)
    data = replace(data, effects=tuple(Effect.learn(nodes, columns, rows) for nodes in plan.effects))
    return replace(data, call=replace(call, **arguments.recorded(), captured=aside.memory.captured))


def _of_last_terms(plan: Plan, data: ModelData) -> BoolArray:
    """Which columns come from the plan's last terms. `_layouts` has moved them to the front."""
    terms = list(dict.fromkeys(data.term_of))[int(plan.has_constant) :]
    return np.isin(np.array(data.term_of, object), terms[: plan.n_last])


def check_options(missing: str, sparse: bool | None) -> Call:
    drop = one_of("missing", missing, ("drop", "raise")) == "drop"
    return Call(drop=drop, sparse=None if sparse is None else flag("sparse", sparse))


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


def learn_columns(
    plan: Plan,
    evaluator: Evaluator,
    columns: Mapping[str, Column],
    arguments: CaseArguments,
    rows: IntArray,
    call: Call,
) -> ModelData:
    """Fix the levels and the columns from the evaluated variables at `rows`, and fill the matrix."""
    nodes = plan.predictors
    response = Response.learn(plan.response.text, columns[plan.response.text], rows)
    predictors = [columns[node.text] for node in nodes]
    variables = [_learn_variable(node, column, rows) for node, column in zip(nodes, predictors, strict=True)]
    layouts = _layouts(plan, variables, predictors, call.coding)
    _warn_of_labelled_columns(plan, evaluator, predictors, layouts)
    encoding = FormulaEncoding(
        response=Variable(response.name, response.levels),
        variables=variables,
        layouts=layouts,
        offsets=[node.text for node in plan.offsets],
        memory=evaluator.memory,
        sparse=sparse_pays(layouts) if call.sparse is None else call.sparse,
        weights_column=arguments.column_names.get("weights"),
        offset_column=arguments.column_names.get("offset"),
        offset_is_array=bool(arguments.offsets) and "offset" not in arguments.column_names,
        expressions=arguments.expressions,
    )
    return ModelData(
        **arguments.at(rows),
        X=encoding.matrix(predictors, rows),
        **_describe_columns(layouts, encoding.labels),
        has_intercept=plan.has_constant,
        formula=plan.formula,
        response=response,
        offset=total_offset({text: columns[text] for text in encoding.offsets} | arguments.offsets, rows),
        n_missing=int(arguments.chosen.sum()) - len(rows),
        frame=evaluator.table.frame,
        encoding=encoding,
        precision=encoding.by_column(precisions(plan, evaluator, columns, rows)),
    )


def precisions(
    plan: Plan, evaluator: Evaluator, columns: Mapping[str, Column], rows: IntArray
) -> list[float]:
    """The relative rounding error of each predictor at `rows`."""
    return [
        variable_precision(columns[node.text], evaluator.sources[node.text], rows) for node in plan.predictors
    ]


def _learn_variable(node: Node, column: Column, rows: IntArray) -> Variable:
    """Screen a predictor, and fix its levels as those of the rows kept."""
    if isinstance(column, Numbers):
        if column.values.shape[1:] == (0,):
            raise node.error(f"{node.text} gives no columns.")
        if node.value == "Unnamed: 0":
            warn("The predictor 'Unnamed: 0' looks like row numbers. Read the file with index_col=0.")
        return Variable(node.text)
    kept = column.take(rows)
    if not any(map(node.calls, ("paste", "paste0", "as.character"))):  # text on purpose, even if of numbers
        require_usable(kept, node.text)
    assert isinstance(kept, Factor)
    if node.is_column_name:
        refuse_identifier(kept, node.text)
    levels = fitted_levels(kept)
    if len(levels) < 2:
        raise DataError(
            f"{node.text} has only the level {listing(levels)} in the rows used, so its effect cannot be "
            "estimated. Remove it from the formula."
        )
    return Variable(node.text, levels)


def _warn_of_labelled_columns(
    plan: Plan, evaluator: Evaluator, columns: list[Column], layouts: list[TermLayout]
) -> None:
    """Only where the formula does not say how to read them."""
    parts = [part for term in layouts for part in term.parts]
    with_contrasts = {part.variable for part in parts if part.coding and not part.is_indicator}
    for j, (node, column) in enumerate(zip(plan.predictors, columns, strict=True)):
        wraps = len(node.children) == 2 and any(map(node.calls, ("factor", "as.factor", "C")))
        if wraps and j in with_contrasts and node.children[1].is_column_name and isinstance(column, Factor):
            warn_of_polynomials(column, node.children[1].text)
        elif node.is_column_name or isinstance(column, Numbers):
            mixed = any(warn_of_value_labels(source, node.text) for source in evaluator.sources[node.text])
            if j in with_contrasts and isinstance(column, Factor) and not mixed:
                warn_of_polynomials(column, node.text)


def _layouts(plan: Plan, variables: list[Variable], columns: Sequence[Any], style: str) -> list[TermLayout]:
    parts: dict[tuple[int, bool], Part] = {}

    def part(j: int, full: bool) -> Part:
        column, levels = columns[j], variables[j].levels
        if levels is None:
            return Part(j, column.values.shape[1] if column.values.ndim == 2 else 1)
        if (j, full) not in parts:
            with blaming(plan.predictors[j]):
                contrast = None if style == "full" else column.contrast
                coding = coding_for(levels, contrast, ordered=column.kind == "ordered", full=full)
            parts[j, full] = Part(j, len(coding.suffixes), coding)
        return parts[j, full]

    factors = {j for j, variable in enumerate(variables) if variable.levels is not None}
    in_full = full_codings(plan.terms, factors, plan.intercept and style != "e1071")
    codings = zip(plan.terms, [factors] * len(in_full) if style == "full" else in_full, strict=True)
    layouts = [TermLayout(tuple(part(j, j in full) for j in term)) for term, full in codings]
    cut = len(layouts) - plan.n_last
    return [TermLayout(())] * plan.has_constant + layouts[cut:] + layouts[:cut]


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
