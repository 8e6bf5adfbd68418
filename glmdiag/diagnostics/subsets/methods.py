"""The most influential subset by any of the methods, with its first-order counterparts."""

from dataclasses import dataclass, replace

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.exhaustive import enumerate_sets, require_enumerable
from glmdiag.diagnostics.subsets.greedy import greedy, linear
from glmdiag.diagnostics.subsets.objective import SubsetObjective
from glmdiag.diagnostics.subsets.proving import Proofs, Proving
from glmdiag.diagnostics.subsets.search import improve
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Linear, Target
from glmdiag.errors import GlmdiagError
from glmdiag.protocol import Model, Status

METHODS = ("search", "greedy", "linear", "exhaustive")

_QUICK_SHARE = 0.05  # of the effort, for the methods that are chosen for their speed
_TIE = 100  # in multiples of the objective's noise: a set that does no more than this better is no better


@dataclass(frozen=True)
class Found:
    chosen: IntArray  # units, the most important first
    influence: Array  # by unit, ``n`` times the derivative of ``sign * target`` in its weight
    optimal: bool
    upper_bound: float  # on the rise that any allowed set gives; NaN if none is proved
    rejected: tuple[Status, ...]  # why some sets that were tried left no fit


def most_influential(
    model: Model,
    target: Target,
    sign: float,
    units: Units,
    size: int,
    method: str,
    work: Work,
    proving: Proving,
) -> Found:
    """Find at most `size` units whose deletion raises ``sign * target``."""
    with work.bar("Refitting") as bar:
        objective = SubsetObjective(model, target, sign, units, work=work, on_refit=bar.advance)
        if not np.isfinite(objective.before):
            raise GlmdiagError(
                f"The target ({target.name}) is {objective.before} at this fit. Choose another."
            )
        chosen, optimal = _run(objective, size, method)
        bound = np.nan
        if optimal and size < proving.valid_below:
            bound = objective.best(size).change + objective.noise
        elif not optimal and model.least_squares and isinstance(target, Linear):
            chosen, optimal, bound = _proved(objective, target, size, chosen, method == "search", proving)
    influence = -units.count * objective.first_order
    return Found(chosen, influence, optimal, bound, tuple(sorted(objective.rejected)))


def _proved(
    objective: SubsetObjective, target: Linear, size: int, chosen: IntArray, search: bool, proving: Proving
) -> tuple[IntArray, bool, float]:
    """Bound the change. Only the default search may trade its set for a better one that the proof turns up."""
    proving = proving if search else replace(proving, effort=_QUICK_SHARE * proving.effort)
    tolerance = _TIE * objective.noise
    with Proofs.of(objective.model, target, objective.units, proving, objective.work) as proofs:
        bound = proofs.furthest(objective, size, tolerance, search=search)
    if search and objective.best(size).beats(objective.visit(chosen)):
        chosen = objective.by_importance(objective.best(size).chosen)
    change = objective.visit(chosen).change
    if change > bound:  # a refit's own rounding is more than the proof allowed for
        return chosen, False, np.nan
    return chosen, bool(bound <= change + 2 * tolerance), bound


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
