"""The default search: swaps from several starts, to get past cases that mask one another.

Greedy deletion misses a tight cluster of outliers, since deleting one of them changes little while the rest
hold the fit in place. So the search also starts from whole clusters, and from the cases that would look
outlying if the target had already moved.
"""

from collections.abc import Iterator

import numpy as np

from glmdiag._typing import IntArray
from glmdiag.diagnostics.subsets.exhaustive import enumerate_sets, enumeration_cost
from glmdiag.diagnostics.subsets.greedy import greedy, linear
from glmdiag.diagnostics.subsets.linear import leading
from glmdiag.diagnostics.subsets.objective import Candidate, SubsetObjective
from glmdiag.diagnostics.subsets.updates import RankOneUpdates, updates_at

_POLISHED = 4  # how many of the starts' results go on to swaps
_SWAPS_REFITTED = 4
_EXCHANGED = 6  # how many members are taken out in turn, each for a refit
_SHIFTS = (1, 2, 4, 8, 16)  # in multiples of the predicted change


def improve(objective: SubsetObjective, size: int) -> bool:
    """Look for better sets of at most `size` than the objective has seen; say if the best is now proved."""
    if not objective.model.refits_only:
        linear(objective, size)
    if enumeration_cost(objective, size) <= objective.refits * objective.cost:
        return enumerate_sets(objective, size)
    _Search(objective, size).run()
    return False


class _Search:
    """Each stage may bring the effort spent up to its share of one allowance of refits."""

    def __init__(self, objective: SubsetObjective, size: int) -> None:
        self.objective, self.size, self._start = objective, size, objective.spent
        self._polished: set[bytes] = set()

    def _within(self, share: float) -> bool:
        objective = self.objective
        reached = objective.smallest_over_goal()
        wanted = reached is None or len(reached) > self.size
        return wanted and objective.spent - self._start < share * objective.refits

    def run(self) -> None:
        objective = self.objective
        self._polish(objective.best(self.size), 0.3)
        updates = updates_at(objective.root, self.size) if self._within(0.6) else None
        starts = _lone_starts(objective) if updates is None else _cluster_starts(updates, self.size)
        if updates is not None:
            self._finish_by_updates(updates, starts, 1.0 if objective.exact else 0.5)
            starts = (
                [] if objective.exact else [updates.pool[start] for start in starts] + _lone_starts(objective)
            )
        self._finish_by_refits(starts)
        self._polish(objective.best(self.size), 1.1)

    def _finish_by_updates(self, updates: RankOneUpdates, starts: list[IntArray], share: float) -> None:
        ends: dict[bytes, RankOneUpdates] = {}
        for start in starts:
            if self._within(0.7 * share) and (end := updates.copy()).delete(start):
                ends.setdefault(end.fill(self.size).out.tobytes(), end)
                ends = dict(sorted(ends.items(), key=lambda item: -item[1].change)[: 2 * _POLISHED])
        candidates = [
            self.objective.visit(end.settle().chosen) for end in ends.values() if self._within(share)
        ]
        self._polish_best(candidates, share)

    def _finish_by_refits(self, starts: list[IntArray]) -> None:
        objective, candidates = self.objective, []
        rounds = min(self.size, max(objective.refits // 12, 2))
        for start in starts:
            if self._within(0.85) and (candidate := objective.visit(start)).exists:
                end = greedy(candidate, self.size, max(min(rounds, self.size - len(start)), 1))
                candidates.append(Candidate(objective, end.chosen, end.change, None))  # lets go of its fit
        self._polish_best(candidates, 1.0)

    def _polish_best(self, candidates: list[Candidate], share: float) -> None:
        distinct = {
            np.sort(candidate.chosen).tobytes(): candidate for candidate in candidates if candidate.exists
        }
        for candidate in sorted(distinct.values(), key=lambda candidate: -candidate.change)[:_POLISHED]:
            self._polish(candidate, share)

    def _polish(self, candidate: Candidate, share: float) -> None:
        """Move to a better neighbour until there is none."""
        while self._within(share) and (key := np.sort(candidate.chosen).tobytes()) not in self._polished:
            for neighbour in self._neighbours(candidate):
                if neighbour.beats(candidate):
                    candidate = neighbour
                    break
                if not self._within(share):
                    return
            else:
                self._polished.add(key)

    def _neighbours(self, candidate: Candidate) -> Iterator[Candidate]:
        """Nearby sets, the likeliest first; each is refitted only when its turn comes."""
        objective = self.objective
        if len(candidate) < self.size:
            yield greedy(candidate, self.size, 2)
        updates = updates_at(candidate, self.size // 2)
        if updates is not None:
            for chosen in _proposals(updates, self.size, 0 if objective.exact else _SWAPS_REFITTED):
                yield objective.visit(chosen, candidate)
        if updates is None or not objective.exact:
            for unit in weakest_last(candidate, updates)[::-1][:_EXCHANGED]:
                if (rest := objective.visit(candidate.chosen[candidate.chosen != unit], candidate)).exists:
                    yield greedy(rest, self.size, 2, barred=np.array([unit]))


def weakest_last(candidate: Candidate, updates: RankOneUpdates | None) -> IntArray:
    """A set's members by what restoring each would cost; as they were chosen without rank-one updates."""
    if updates is None:
        return candidate.chosen
    return candidate.chosen[np.argsort(-updates.worth(np.array(updates.order, np.intp)), kind="stable")]


def _proposals(updates: RankOneUpdates, size: int, swaps: int) -> Iterator[IntArray]:
    """Nearby sets that the updates predict to be better."""
    members = np.array(updates.order, np.intp)
    yield updates.pool[leading(updates.pulls(), size, above=0.0)]
    yield updates.copy().settle().chosen
    yield updates.pool[members[updates.worth(members) > 0]]
    for _, restored, deleted in updates.swaps(swaps):
        yield updates.pool[np.append(members[members != restored], deleted)]


def _cluster_starts(updates: RankOneUpdates, size: int) -> list[IntArray]:
    """Sets to begin from, as places in the updates' pool; the largest first, in case effort runs out."""
    gains = updates.gains()
    predicted = gains[leading(gains, size, above=0.0)].sum()
    starts = [leading(updates.pulls(times * predicted), size, above=0.0) for times in _SHIFTS]
    leaders = leading(updates.w * updates.q, 8), leading(updates.w * updates.a**2, 4), leading(gains, 4)
    seeds = np.array(list(dict.fromkeys(np.concatenate(leaders).tolist())), np.intp)
    cross_leverage = updates.cross_leverage(seeds) * np.sqrt(np.abs(updates.w))
    cross_leverage[np.arange(len(seeds)), seeds] = np.inf
    clusters = [leading(row, size) for row in cross_leverage]
    for length in sorted({1, 2, 3, size // 2, size}, reverse=True):
        starts += [cluster[:length] for cluster in clusters if length <= size]
    return list({np.sort(start).tobytes(): start for start in starts if len(start)}.values())


def _lone_starts(objective: SubsetObjective) -> list[IntArray]:
    """Single units that matter on their own, whichever way: one that hurts alone may help in company."""
    gains = objective.root.gains
    sizes = np.where(np.isfinite(gains), np.abs(gains), 0.0)
    leaders = np.concatenate([leading(gains, 12, objective.noise), leading(sizes, 12, objective.noise)])
    return [np.array([unit], np.intp) for unit in dict.fromkeys(leaders.tolist())]
