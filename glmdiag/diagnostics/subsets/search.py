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
from glmdiag.diagnostics.subsets.landscape import Landscape, Trial
from glmdiag.diagnostics.subsets.linear import leading
from glmdiag.diagnostics.subsets.sketch import Sketch, sketch_of

_POLISHED = 4  # how many of the starts' results go on to swaps
_SWAPS_REFITTED = 4
_EXCHANGED = 6  # how many members are taken out in turn, each for a refit
_SHIFTS = (1, 2, 4, 8, 16)  # in multiples of the predicted change


def improve(landscape: Landscape, size: int) -> bool:
    """Look for higher sets of at most `size` than the landscape has seen; say if the best is now proved."""
    linear(landscape, size)
    if enumeration_cost(landscape, size) <= landscape.refits * landscape.cost:
        return enumerate_sets(landscape, size)
    _Search(landscape, size).run()
    return False


class _Search:
    """Each stage may bring the effort spent up to its share of one allowance of refits."""

    def __init__(self, landscape: Landscape, size: int) -> None:
        self.landscape, self.size, self._start = landscape, size, landscape.spent
        self._polished: set[bytes] = set()

    def _within(self, share: float) -> bool:
        landscape = self.landscape
        reached = landscape.smallest_over_goal()
        wanted = reached is None or len(reached) > self.size
        return wanted and landscape.spent - self._start < share * landscape.refits

    def run(self) -> None:
        landscape = self.landscape
        self._polish(landscape.best(self.size), 0.3)
        sketch = sketch_of(landscape.root, self.size) if self._within(0.6) else None
        starts = _lone_starts(landscape) if sketch is None else _cluster_starts(sketch, self.size)
        if sketch is not None:
            self._finish_in_sketch(sketch, starts, 1.0 if landscape.exact else 0.5)
            starts = (
                [] if landscape.exact else [sketch.pool[start] for start in starts] + _lone_starts(landscape)
            )
        self._finish_by_refits(starts)
        self._polish(landscape.best(self.size), 1.1)

    def _finish_in_sketch(self, sketch: Sketch, starts: list[IntArray], share: float) -> None:
        ends: dict[bytes, Sketch] = {}
        for start in starts:
            if self._within(0.7 * share) and (end := sketch.copy()).delete(start):
                ends.setdefault(end.fill(self.size).out.tobytes(), end)
                ends = dict(sorted(ends.items(), key=lambda item: -item[1].height)[: 2 * _POLISHED])
        trials = [self.landscape.visit(end.settle().chosen) for end in ends.values() if self._within(share)]
        self._polish_best(trials, share)

    def _finish_by_refits(self, starts: list[IntArray]) -> None:
        landscape, trials = self.landscape, []
        rounds = min(self.size, max(landscape.refits // 12, 2))
        for start in starts:
            if self._within(0.85) and (trial := landscape.visit(start)).exists:
                end = greedy(trial, self.size, max(min(rounds, self.size - len(start)), 1))
                trials.append(Trial(landscape, end.chosen, end.height, None))  # lets go of its fit
        self._polish_best(trials, 1.0)

    def _polish_best(self, trials: list[Trial], share: float) -> None:
        distinct = {np.sort(trial.chosen).tobytes(): trial for trial in trials if trial.exists}
        for trial in sorted(distinct.values(), key=lambda trial: -trial.height)[:_POLISHED]:
            self._polish(trial, share)

    def _polish(self, trial: Trial, share: float) -> None:
        """Move to a higher neighbour until there is none."""
        while self._within(share) and (key := np.sort(trial.chosen).tobytes()) not in self._polished:
            for neighbour in self._neighbours(trial):
                if neighbour.beats(trial):
                    trial = neighbour
                    break
                if not self._within(share):
                    return
            else:
                self._polished.add(key)

    def _neighbours(self, trial: Trial) -> Iterator[Trial]:
        """Nearby sets, the likeliest first; each is refitted only when its turn comes."""
        landscape = self.landscape
        if len(trial) < self.size:
            yield greedy(trial, self.size, 2)
        sketch = sketch_of(trial, self.size // 2)
        if sketch is not None:
            for chosen in _proposals(sketch, self.size, 0 if landscape.exact else _SWAPS_REFITTED):
                yield landscape.visit(chosen, trial)
        if sketch is None or not landscape.exact:
            for unit in weakest_last(trial, sketch)[::-1][:_EXCHANGED]:
                if (rest := landscape.visit(trial.chosen[trial.chosen != unit], trial)).exists:
                    yield greedy(rest, self.size, 2, barred=np.array([unit]))


def weakest_last(trial: Trial, sketch: Sketch | None) -> IntArray:
    """A set's members by what restoring each would cost; as they were chosen if there is no sketch to say."""
    if sketch is None:
        return trial.chosen
    return trial.chosen[np.argsort(-sketch.worth(np.array(sketch.order, np.intp)), kind="stable")]


def _proposals(sketch: Sketch, size: int, swaps: int) -> Iterator[IntArray]:
    """Sets near a sketch's own that it expects to be higher."""
    members = np.array(sketch.order, np.intp)
    yield sketch.pool[leading(sketch.pulls(), size, above=0.0)]
    yield sketch.copy().settle().chosen
    yield sketch.pool[members[sketch.worth(members) > 0]]
    for _, restored, deleted in sketch.swaps(swaps):
        yield sketch.pool[np.append(members[members != restored], deleted)]


def _cluster_starts(sketch: Sketch, size: int) -> list[IntArray]:
    """Sets to begin from, as places in the sketch's pool; the boldest first, in case effort runs out."""
    gains = sketch.gains()
    predicted = gains[leading(gains, size, above=0.0)].sum()
    starts = [leading(sketch.pulls(times * predicted), size, above=0.0) for times in _SHIFTS]
    leaders = leading(sketch.w * sketch.q, 8), leading(sketch.w * sketch.a**2, 4), leading(gains, 4)
    seeds = np.array(list(dict.fromkeys(np.concatenate(leaders).tolist())), np.intp)
    kinship = sketch.kinship(seeds) * np.sqrt(np.abs(sketch.w))
    kinship[np.arange(len(seeds)), seeds] = np.inf
    clusters = [leading(row, size) for row in kinship]
    for length in sorted({1, 2, 3, size // 2, size}, reverse=True):
        starts += [cluster[:length] for cluster in clusters if length <= size]
    return list({np.sort(start).tobytes(): start for start in starts if len(start)}.values())


def _lone_starts(landscape: Landscape) -> list[IntArray]:
    """Single units that matter on their own, whichever way: one that hurts alone may help in company."""
    gains = landscape.root.gains
    sizes = np.where(np.isfinite(gains), np.abs(gains), 0.0)
    leaders = np.concatenate([leading(gains, 12, landscape.noise), leading(sizes, 12, landscape.noise)])
    return [np.array([unit], np.intp) for unit in dict.fromkeys(leaders.tolist())]
