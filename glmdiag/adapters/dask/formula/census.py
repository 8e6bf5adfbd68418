"""The first passes over the partitions: learn the transforms, count the rows and find the levels."""

import operator
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from glmdiag.adapters.dask.formula.evaluate import Lesson, PartEvaluator, WitnessEvaluator
from glmdiag.adapters.dask.formula.reader import Reader, Reduce
from glmdiag.adapters.dask.formula.recipe import Recipe
from glmdiag.adapters.dask.formula.witnesses import Counted, Witnesses, stacked
from glmdiag.formula.build import check_options, formula_at_fault, learn_design
from glmdiag.formula.cases import Flaws, choose_rows, floats_at
from glmdiag.formula.columns import Factor
from glmdiag.formula.design import Design, labels_at
from glmdiag.formula.frames import WeightCheck, require_rows


@dataclass(frozen=True)
class Census:
    """What a pass found. The first four hold an entry for each partition."""

    n_rows: list[int]
    n_chosen: list[int]
    n_complete: list[int]
    fingerprints: list[int]
    lessons: dict[str, Lesson]  # while there are any, the fields below are empty
    flaws: Flaws
    weights: dict[str, WeightCheck]
    levels: dict[str, Witnesses]

    def __add__(self, later: "Census") -> "Census":
        return Census(*(_both(getattr(self, each.name), getattr(later, each.name)) for each in fields(self)))


def _both(first: Any, second: Any) -> Any:
    if isinstance(first, dict):
        return first | {key: first[key] + value if key in first else value for key, value in second.items()}
    return first + second


_ANY_ROW = ""  # among the levels: a witness that even a model without factors has


def learn_recipe(
    reader: Reader, reduce: Reduce, *, missing: str, sparse: bool | None
) -> tuple[Recipe, Census]:
    """Do for partitions what `build_design` does for one frame, with the same errors and warnings.

    It takes one pass, one more if some dtype leaves the levels open, and one for each depth of transforms.
    """
    drop, sparse = check_options(missing, sparse)
    reader.learn_types(reduce)
    while (census := reduce(partial(_count, reader), operator.add)).lessons:
        for lesson in census.lessons.values():
            lesson.learn(reader.memory)
    require_rows(sum(census.n_rows), sum(census.n_chosen))
    with formula_at_fault():
        census.flaws.report(n_complete=sum(census.n_complete), drop=drop)
        for name, check in census.weights.items():
            check.report(name)
        return Recipe.of(reader, _design_of_witnesses(reader, census, sparse)), census


def _count(reader: Reader, frame: Any) -> Census:
    plan, table = reader.plan, reader.table(frame)
    fingerprint, flawless = reader.fingerprint(table), Flaws({}, {}, {}, {})
    if not len(frame):
        return Census([0], [0], [0], [fingerprint], {}, flawless, {}, {})
    evaluator, (arguments, chosen) = PartEvaluator(table, reader.memory), reader.case_arguments(table)
    counts = [len(frame)], [int(chosen.sum())]
    with formula_at_fault():
        columns, removed = evaluator.variables(plan.used), evaluator.variables(plan.removed)
        if evaluator.lessons:
            return Census(*counts, [0], [fingerprint], evaluator.lessons, flawless, {}, {})
        rows, flaws = choose_rows(
            columns | arguments.columns, table.labels, chosen, evaluator.sources, removed
        )
        labels = labels_at(table.labels, rows)
        weights = {
            k: WeightCheck.of(floats_at(each.values, rows), labels) for k, each in arguments.weights.items()
        }
        factors = {name: column for name, column in columns.items() if isinstance(column, Factor)}
        factors[_ANY_ROW] = Factor(np.zeros(len(frame), dtype=np.int8), (0,))
        levels = {name: Witnesses.of(name, factor, frame, rows) for name, factor in factors.items()}
    return Census(*counts, [len(rows)], [fingerprint], {}, flaws, weights, levels)


def _design_of_witnesses(reader: Reader, census: Census, sparse: bool | None) -> Design:
    table = reader.table(stacked([each.frame for each in census.levels.values()]))
    evaluator, (arguments, _) = WitnessEvaluator(table, reader.memory), reader.case_arguments(table)
    columns = {node.text: evaluator.variable(node) for node in (*reader.plan.used, *reader.plan.removed)}
    for name, column in columns.items():
        if isinstance(column, Factor) and name in census.levels:
            columns[name] = Counted.of(column, census.levels[name])
    arguments.weights = {}  # they have been checked, and these few rows' may all be 0
    n_missing = sum(census.n_chosen) - sum(census.n_complete)
    rows = np.arange(len(table.labels))
    return learn_design(reader.plan, evaluator, columns, arguments, rows, n_missing=n_missing, sparse=sparse)
