"""The fewest deletions that overturn a conclusion about a linear combination of coefficients."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.bounds import Proof, prove_minimum
from glmdiag.diagnostics.subsets.greedy import greedy
from glmdiag.diagnostics.subsets.objective import SubsetObjective
from glmdiag.diagnostics.subsets.search import improve, weakest_last
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.subsets.updates import updates_at
from glmdiag.diagnostics.targets import Linear, Target
from glmdiag.diagnostics.wald import critical_value
from glmdiag.errors import UnsupportedError
from glmdiag.protocol import Model, Status

CHANGES = ("sign", "significance", "both")

_CLEARLY = 1e-10  # of a target's size: it must pass 0 by more than rounding
_ALLOWANCES = 2  # how many searches' worth of effort may go into shrinking a set


@dataclass(frozen=True, eq=False)
class ConfidenceLimit:
    """The estimate plus `side` times the half-width of its interval. Significance changes where it is 0."""

    name: str
    contrast: Array
    side: float
    level: float
    must_cover: bool = False  # NaN once the whole interval is past 0, where significance is not lost

    def value(self, model: Any) -> float:
        estimate, variance = float(self.contrast @ model.coef), model.wald.variance(self.contrast)
        reach = critical_value(model.wald, self.level) * np.sqrt(variance) if variance > 0 else np.nan
        return np.nan if self.must_cover and self.side * estimate > reach else estimate + self.side * reach

    def partials(self, model: Any) -> tuple[Array, Array]:
        # Some covariances have no derivative. The estimate then guides the search, and refits still judge it.
        with suppress(UnsupportedError):
            by_coef, by_weight = model.wald.variance_derivatives(self.contrast)
            rate = (
                self.side
                * critical_value(model.wald, self.level)
                / (2 * np.sqrt(model.wald.variance(self.contrast)))
            )
            return self.contrast + rate * by_coef, rate * by_weight
        return self.contrast, np.zeros(len(model.active))


@dataclass(frozen=True)
class Overturn:
    """The smallest set found that makes a change; failing that, the set that came nearest."""

    chosen: IntArray
    reached: bool
    proof: Proof | None
    rejected: frozenset[Status]


def overturn(
    model: Model, term: Linear, changes: Sequence[str], level: float, units: Units, limit: int, work: Work
) -> dict[str, Overturn]:
    """For each change, look for the fewest units, up to `limit`, whose deletion makes it."""
    objectives: dict[str, SubsetObjective] = {}
    proofs: dict[str, Proof | None] = {}
    with work.bar("Refitting") as bar:
        for kind in sorted(changes, key=CHANGES.index):
            target, sign = _aim(model, term, kind, level)
            distance = -sign * target.value(model)
            goal = distance + _CLEARLY * (distance + typical_change(model, term))
            objective = SubsetObjective(
                model, target, sign, units, goal=goal, work=work, on_refit=bar.advance
            )
            objectives[kind] = objective
            greedy(objective.root, limit, objective.refits)
            of_sign = proofs.get("sign") if kind == "both" else None
            proofs[kind] = of_sign if of_sign and of_sign.fewest > limit else _shrink(objective, limit)
        _share_sets(list(objectives.values()))
        return {kind: _outcome(objectives[kind], limit, proofs[kind]) for kind in changes}


def _share_sets(objectives: list[SubsetObjective]) -> None:
    """A set that was found for one change may make another too, and with fewer than that one's own."""
    found = [each.smallest_over_goal() for each in objectives]
    for objective, own in zip(objectives, found, strict=True):
        for other in found:
            if other is not None and (own is None or len(other) < len(own)):
                objective.visit(other)


def typical_change(model: Model, term: Linear) -> float:
    """A scale for the estimate that does not vanish with it."""
    return 0.0 if model.refits_only else float(np.linalg.norm(model.case_derivatives(term.contrast)))


def _aim(model: Any, term: Linear, kind: str, level: float) -> tuple[Target, float]:
    """The quantity that must cross 0 for a change, and the way in which it must move."""
    side = 1.0 if term.value(model) >= 0 else -1.0
    if kind == "sign":
        return term, -side
    if kind == "both":
        return ConfidenceLimit(term.name, term.contrast, side, level), -side
    inner = ConfidenceLimit(term.name, term.contrast, -side, level, must_cover=True)
    return inner, -side if side * inner.value(model) > 0 else side


def _shrink(objective: SubsetObjective, limit: int) -> Proof | None:
    """Search with one unit fewer than is known to pass the goal, for as long as that works."""
    size = _next_size(objective, limit)
    proof = prove_minimum(objective, max(size, 1))
    if proof is not None and proof.chosen is not None:
        objective.visit(proof.chosen)
        size = _next_size(objective, limit)
    stop = objective.spent + _ALLOWANCES * objective.refits
    while size >= (proof.fewest if proof else 1) and objective.spent < stop:
        tried_all = improve(objective, size)
        tried, size = size, _next_size(objective, limit)
        if tried_all:
            # A set that loses rank was not judged, yet the term itself may survive it with the other sign.
            return Proof(size + 1, "exact") if objective.exact and not objective.rejected else proof
        if size == tried:
            break
    return proof


def _next_size(objective: SubsetObjective, limit: int) -> int:
    """The size at which a set would be news, once the smallest known has shed what it can spare."""
    chosen = objective.smallest_over_goal()
    if chosen is None:
        return limit
    candidate = objective.visit(chosen)
    order = weakest_last(candidate, updates_at(candidate, 0))
    short, enough, stride = 0, len(order), 1
    while enough - short > 1:  # strides double until one falls short, and then this bisects
        count = max(enough - stride, (short + enough) // 2)
        if objective.visit(order[:count], candidate).change > objective.goal:
            enough, stride = count, 2 * stride
        else:
            short = count
    return enough - 1


def _outcome(objective: SubsetObjective, limit: int, proof: Proof | None) -> Overturn:
    smallest = objective.smallest_over_goal()
    chosen = objective.best(limit).chosen if smallest is None else smallest
    return Overturn(
        objective.by_importance(chosen), smallest is not None, proof, frozenset(objective.rejected)
    )
