"""The most influential subset by any of the methods, with its first-order counterparts."""

from dataclasses import dataclass

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.exhaustive import enumerate_sets, require_enumerable
from glmdiag.diagnostics.subsets.greedy import greedy, linear
from glmdiag.diagnostics.subsets.objective import SubsetObjective
from glmdiag.diagnostics.subsets.search import improve
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Target
from glmdiag.errors import GlmdiagError
from glmdiag.protocol import Model, Status

METHODS = ("search", "greedy", "linear", "exhaustive")


@dataclass(frozen=True)
class Found:
    chosen: IntArray  # units, the most important first
    influence: Array  # by unit, ``n`` times the derivative of ``sign * target`` in its weight
    optimal: bool
    rejected: tuple[Status, ...]  # why some sets that were tried left no fit


def most_influential(
    model: Model, target: Target, sign: float, units: Units, size: int, method: str, work: Work
) -> Found:
    """Find at most `size` units whose deletion raises ``sign * target``."""
    with work.bar("Refitting") as bar:
        objective = SubsetObjective(model, target, sign, units, work=work, on_refit=bar.advance)
        if not np.isfinite(objective.before):
            raise GlmdiagError(
                f"The target ({target.name}) is {objective.before} at this fit. Choose another."
            )
        chosen, optimal = _run(objective, size, method)
    return Found(chosen, -units.count * objective.first_order, optimal, tuple(sorted(objective.rejected)))


def _run(objective: SubsetObjective, size: int, method: str) -> tuple[IntArray, bool]:
    if method == "linear":
        return linear(objective, size).chosen, False
    if method == "exhaustive":
        require_enumerable(objective, size)
        optimal = enumerate_sets(objective, size)
    else:
        chosen = greedy(objective.root, size, objective.refits).chosen
        if method == "greedy":
            return chosen, False
        optimal = improve(objective, size)
    return objective.by_importance(objective.best(size).chosen), optimal
