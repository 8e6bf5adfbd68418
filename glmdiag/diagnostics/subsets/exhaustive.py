"""Trying every set, which alone proves an optimum."""

import math
from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np

from glmdiag._typing import IntArray
from glmdiag.diagnostics.subsets.linear import leading
from glmdiag.diagnostics.subsets.objective import SubsetObjective, rises
from glmdiag.errors import UnsupportedError
from glmdiag.protocol import PARTIAL, Paths, Status

_MOST_OPERATIONS = 1e11
_COUNTLESS = 10**18
_BATCH_NUMBERS = 2**20


def count_sets(n: int, size: int) -> int:
    """How many sets of 1 to `size` out of n there are; counting stops once they are countless."""
    total = 0
    for each in range(1, size + 1):
        total += math.comb(n, each)
        if total > _COUNTLESS:
            break
    return total


def enumeration_cost(objective: SubsetObjective, size: int) -> float:
    """The operations that `enumerate_sets` would take."""
    units, per_set = objective.units, objective.cost
    if size == 1 and objective.model.refits_only:
        return 0.0  # every search makes those refits anyway
    if _in_batches(objective):
        rows, width = size * len(units.active) / len(units.eligible), len(objective.model.coef)
        low_rank = 1e4 + rows * width * (width + 20)
        per_set = low_rank if objective.exact or objective.model.one_step_is_exact else low_rank + per_set / 4
    return count_sets(units.count, size) * per_set


def require_enumerable(objective: SubsetObjective, size: int) -> None:
    if enumeration_cost(objective, size) <= _MOST_OPERATIONS:
        return
    count = count_sets(objective.units.count, size)
    feasible = next(each for each in range(size) if enumeration_cost(objective, each + 1) > _MOST_OPERATIONS)
    raise UnsupportedError(
        f"method='exhaustive' would have to try {'over ' if count > _COUNTLESS else ''}{min(count, _COUNTLESS):,} "
        f"sets of at most {size:,} out of {objective.units.count:,}, which is too many. Use method='search'"
        + (f", or size={feasible}." if feasible else ".")
    )


def enumerate_sets(objective: SubsetObjective, size: int) -> bool:
    """Bring the best set of each size up to `size` into the objective; say whether every set was settled."""
    total = count_sets(objective.units.count, size)
    paths = objective.model.paths(total) if _in_batches(objective) else None
    unsettled, confirmed = _unsettled(objective), True
    with objective.work.bar("Trying every set", total) as bar:
        for each in range(1, size + 1):
            leaders = []
            for sets in _batches(objective, each, 64 if paths is None else paths.batch_size):
                if paths is None:
                    leaders.append(max(zip(objective.measure(sets), map(tuple, sets), strict=True)))
                else:
                    leaders += _best_of_batch(objective, paths, sets)
                bar.advance(len(sets))
            change, chosen = max(leaders, key=lambda leader: leader[0], default=(-np.inf, ()))
            if change > -np.inf:
                confirmed &= objective.visit(np.array(chosen)).exists
    return confirmed and _unsettled(objective) == unsettled


def _unsettled(objective: SubsetObjective) -> int:
    return objective.rejected[Status.NOT_CONVERGED] + objective.rejected[Status.FAILED]


def _in_batches(objective: SubsetObjective) -> bool:
    """Paths give coefficients only, so a target that also reads the case weights needs whole refits."""
    return (
        objective.can_score
        and not objective.groups_lose_rank
        and np.ndim(objective.target.partials(objective.model)[1]) == 0
    )


def _batches(objective: SubsetObjective, size: int, most: int) -> Iterator[IntArray]:
    units = objective.units
    numbers = size * len(objective.model.coef) * len(units.active) // len(units.eligible)
    sets = combinations(np.flatnonzero(units.eligible).tolist(), size)
    count = max(1, min(most, _BATCH_NUMBERS // numbers))
    while len(batch := np.fromiter(chain.from_iterable(islice(sets, count)), np.intp)):
        yield batch.reshape(-1, size)


def _best_of_batch(objective: SubsetObjective, paths: Paths, sets: IntArray) -> list[tuple[float, tuple]]:
    shifts = paths.without([objective.units.cases(chosen) for chosen in sets])
    changes = objective.sign * rises(objective.model, objective.target, objective.used, shifts)
    # A combination can survive the loss of its coefficients, which only the refit shows.
    unsure = np.isnan(changes) & np.isin(shifts.status, PARTIAL) & (objective.used.sum() > 1)
    objective.rejected.update(
        map(Status, shifts.status[np.isnan(changes) & ~unsure & (shifts.status > 0)].tolist())
    )
    changes[unsure] = objective.measure(sets[unsure])
    return [
        (changes[best], tuple(sets[best])) for best in leading(np.where(changes < np.inf, changes, np.nan), 1)
    ]
