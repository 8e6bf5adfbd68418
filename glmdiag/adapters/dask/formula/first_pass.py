"""The first passes over the partitions: learn the transforms, count the rows and find the levels."""

import operator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from glmdiag.adapters.dask.formula.evaluate import ExampleEvaluator, PartialState, PartitionEvaluator
from glmdiag.adapters.dask.formula.level_examples import CountedFactor, LevelExamples, stacked
from glmdiag.adapters.dask.formula.reader import Reader, Reduce
from glmdiag.adapters.dask.formula.recipe import Recipe
from glmdiag.formula.arguments import Call
from glmdiag.formula.build import check_options, formula_at_fault, learn_columns, precisions
from glmdiag.formula.case_index import labels_at
from glmdiag.formula.cases import Flaws, floats_at
from glmdiag.formula.columns import Factor
from glmdiag.formula.design import Design
from glmdiag.formula.encoding import FormulaEncoding
from glmdiag.formula.frames import WeightCheck, require_rows
from glmdiag.formula.screening import Additive


@dataclass(frozen=True)
class FirstPass(Additive):
    """What a pass found. The first four hold an entry for each partition."""

    n_rows: list[int]
    n_chosen: list[int]
    n_complete: list[int]
    fingerprints: list[int]
    partial_states: dict[str, PartialState] = field(default_factory=dict)  # if any, the rest are empty
    flaws: Flaws = field(default_factory=lambda: Flaws({}, {}, {}, {}))
    weights: dict[str, WeightCheck] = field(default_factory=dict)
    levels: dict[str, LevelExamples] = field(default_factory=dict)
    precisions: list[list[float]] = field(default_factory=list)  # by partition, then predictor


_ANY_ROW = ""  # among the levels: gives an example row even to a model without factors


def learn_recipe(
    reader: Reader, reduce: Reduce, *, missing: str, sparse: bool | None
) -> tuple[Recipe, FirstPass]:
    """Do for partitions what `build_design` does for one frame, with the same errors and warnings.

    It takes one pass, one more if some dtype leaves the levels open, and one for each depth of transforms.
    """
    call = check_options(missing, sparse)
    reader.learn_types(reduce)
    while (found := reduce(partial(_count, reader), operator.add)).partial_states:
        for state in found.partial_states.values():
            state.learn(reader.memory)
    require_rows(sum(found.n_rows), sum(found.n_chosen))
    with formula_at_fault():
        found.flaws.report(n_complete=sum(found.n_complete), drop=call.drop)
        for name, check in found.weights.items():
            check.report(name)
        return Recipe.of(reader, _design_of_examples(reader, found, call)), found


def _count(reader: Reader, frame: Any) -> FirstPass:
    plan, table = reader.plan, reader.table(frame)
    fingerprint = reader.fingerprint(table)
    if not len(frame):
        return FirstPass([0], [0], [0], [fingerprint])
    evaluator, arguments = PartitionEvaluator(table, reader.memory), reader.case_arguments(table)
    counts = [len(frame)], [int(arguments.chosen.sum())]
    with formula_at_fault():
        columns, removed = evaluator.variables(plan.used), evaluator.variables(plan.removed)
        if evaluator.partial_states:
            return FirstPass(*counts, [0], [fingerprint], evaluator.partial_states)
        rows, flaws = arguments.choose(columns, evaluator.sources, removed)
        labels = labels_at(table.labels, rows)
        weights = {
            k: WeightCheck.of(floats_at(each.values, rows), labels) for k, each in arguments.weights.items()
        }
        factors = {name: column for name, column in columns.items() if isinstance(column, Factor)}
        factors[_ANY_ROW] = Factor(np.zeros(len(frame), dtype=np.int8), (0,))
        levels = {name: LevelExamples.of(name, factor, frame, rows) for name, factor in factors.items()}
    errors = precisions(plan, evaluator, columns, rows)
    return FirstPass(*counts, [len(rows)], [fingerprint], {}, flaws, weights, levels, [errors])


def _design_of_examples(reader: Reader, found: FirstPass, call: Call) -> Design:
    table = reader.table(stacked([each.frame for each in found.levels.values()]))
    evaluator, arguments = ExampleEvaluator(table, reader.memory), reader.case_arguments(table)
    columns = evaluator.variables([*reader.plan.used, *reader.plan.removed])
    for name, column in columns.items():
        if isinstance(column, Factor) and name in found.levels:
            columns[name] = CountedFactor.of(column, found.levels[name])
    arguments.weights = {}  # they have been checked, and these few rows' may all be 0
    data = learn_columns(reader.plan, evaluator, columns, arguments, np.arange(len(table.labels)), call)
    assert isinstance(data.encoding, FormulaEncoding)
    precision = data.encoding.by_column(np.max(found.precisions, axis=0))
    return replace(
        Design.of(data), n_missing=sum(found.n_chosen) - sum(found.n_complete), precision=precision
    )
