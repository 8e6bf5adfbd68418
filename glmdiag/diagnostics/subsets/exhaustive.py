"""Trying every set, which alone proves an optimum."""

import math
from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np

from glmdiag._typing import IntArray
from glmdiag.diagnostics.subsets.landscape import Landscape, rises
from glmdiag.diagnostics.subsets.linear import leading
from glmdiag.errors import UnsupportedError
from glmdiag.models.protocol import Paths, Status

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


def enumeration_cost(landscape: Landscape, size: int) -> float:
    """The operations that `enumerate_sets` would take."""
    units, per_set = landscape.units, landscape.cost
    if _in_batches(landscape):
        rows, width = size * len(units.active) / len(units.eligible), len(landscape.model.coef)
        low_rank = 1e4 + rows * width * (width + 20)
        per_set = low_rank if landscape.exact else low_rank + per_set / 4
    return count_sets(units.count, size) * per_set


def require_enumerable(landscape: Landscape, size: int) -> None:
    if enumeration_cost(landscape, size) <= _MOST_OPERATIONS:
        return
    count = count_sets(landscape.units.count, size)
    feasible = next(each for each in range(size) if enumeration_cost(landscape, each + 1) > _MOST_OPERATIONS)
    raise UnsupportedError(
        f"method='exhaustive' would have to try {'over ' if count > _COUNTLESS else ''}{min(count, _COUNTLESS):,} "
        f"sets of at most {size:,} out of {landscape.units.count:,}, which is too many. Use method='search'"
        + (f", or size={feasible}." if feasible else ".")
    )


def enumerate_sets(landscape: Landscape, size: int) -> bool:
    """Bring the best set of each size up to `size` into the landscape; say whether every set was settled."""
    total = count_sets(landscape.units.count, size)
    paths = landscape.model.paths(total) if _in_batches(landscape) else None
    unsettled, confirmed = landscape.rejected[Status.NOT_CONVERGED], True
    with landscape.work.bar("Trying every set", total) as bar:
        for each in range(1, size + 1):
            leaders = []
            for sets in _batches(landscape, each, 64 if paths is None else paths.batch_size):
                if paths is None:
                    leaders.append(max((landscape.measure(chosen), tuple(chosen)) for chosen in sets))
                else:
                    leaders += _best_of_batch(landscape, paths, sets)
                bar.advance(len(sets))
            height, chosen = max(leaders, key=lambda leader: leader[0], default=(-np.inf, ()))
            if height > -np.inf:
                confirmed &= landscape.visit(np.array(chosen)).exists
    return confirmed and landscape.rejected[Status.NOT_CONVERGED] == unsettled


def _in_batches(landscape: Landscape) -> bool:
    """Paths give coefficients only, so a target that also reads the case weights needs whole refits."""
    return landscape.curved is not None and np.ndim(landscape.target.partials(landscape.model)[1]) == 0


def _batches(landscape: Landscape, size: int, most: int) -> Iterator[IntArray]:
    units = landscape.units
    numbers = size * len(landscape.model.coef) * len(units.active) // len(units.eligible)
    sets = combinations(np.flatnonzero(units.eligible).tolist(), size)
    count = max(1, min(most, _BATCH_NUMBERS // numbers))
    while len(batch := np.fromiter(chain.from_iterable(islice(sets, count)), np.intp)):
        yield batch.reshape(-1, size)


def _best_of_batch(landscape: Landscape, paths: Paths, sets: IntArray) -> list[tuple[float, tuple]]:
    shifts = paths.without([landscape.units.cases(chosen) for chosen in sets])
    landscape.rejected.update(map(Status, shifts.status[shifts.status != Status.OK].tolist()))
    heights = landscape.sign * rises(landscape.model, landscape.target, shifts)
    return [
        (heights[best], tuple(sets[best])) for best in leading(np.where(heights < np.inf, heights, np.nan), 1)
    ]
