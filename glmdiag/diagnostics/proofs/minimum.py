"""A lower bound on the number of units whose deletion meets a condition."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial

from glmdiag._typing import IntArray
from glmdiag.diagnostics.proofs.branching import candidates
from glmdiag.diagnostics.proofs.conditions import Beyond, Condition, Form
from glmdiag.diagnostics.proofs.levels import LevelBound
from glmdiag.diagnostics.proofs.pairs import scoring_cost
from glmdiag.diagnostics.proofs.partialled import Partialled
from glmdiag.diagnostics.proofs.prover import Prover, ratio

_POWER = 0.7  # of the size, as which a ratio roughly grows
_GROWTH = 1.2  # branching seldom costs less than this many times what it did for one unit fewer


def prove_minimum(
    prover: Prover, condition: Condition, most: int, meets: Callable[[IntArray], bool], ruled_out: int = 0
) -> int:
    """No set of fewer units than this meets the condition. Sizes up to `most` are tried, above those `ruled_out`.

    `meets` judges a set by refitting. Where one is found that does, it is a smallest, and its size is the answer.
    """
    if ruled_out >= most:
        return ruled_out + 1
    if isinstance(condition, Beyond) and (means := prover.two_means(condition.sign, most)):
        threshold = condition.sign * condition.threshold
        size = bisect_left(range(most + 1), True, 1, key=lambda size: means.furthest(size)[0] > threshold)
        with prover.budget.attempt():
            if size <= most:
                meets(means.furthest(size)[1])
        return size
    return _Minimum(prover, condition, most, meets, ruled_out).run()


class _Minimum:
    """The bounds in the order of their cost. Each begins where the last left off."""

    def __init__(
        self,
        prover: Prover,
        condition: Condition,
        most: int,
        meets: Callable[[IntArray], bool],
        ruled_out: int,
    ) -> None:
        self.prover, self.condition, self.meets = prover, condition, meets
        self.ruled_out, self.most = ruled_out, most
        self._root, self._budget = prover.root, prover.budget
        self._branched = ruled_out, 0.0  # the last size that branching ruled out, and at what cost

    def run(self) -> int:
        prover, budget, condition = self.prover, self._budget, self.condition
        has_pairs = prover.affords_pairs(condition, self.most)
        if not (has_pairs and self._root.width):
            with budget.attempt(0.5 if has_pairs else 1.0):
                self._raise_by(partial(prover.in_linear_time, condition))
        if has_pairs:
            with budget.attempt():
                self._raise_by(partial(prover.by_pairs, condition))
        self._branched = self.ruled_out, scoring_cost(self._root, 1, self.ruled_out + 1)
        if has_pairs and prover.level_share:
            self._branch(0.1)
            with budget.attempt(prover.level_share):
                for fit in prover.by_factor() if self.ruled_out < self.most else ():
                    self._raise_by_levels(fit)
        self._branch(1.0)
        return self.ruled_out + 1

    def _raise_by(self, ratio_at: Callable[[int], float]) -> None:
        for size in _sizes_ruled_out(ratio_at, self.ruled_out, self.most):
            self.ruled_out = size

    def _raise_by_levels(self, fit: Partialled) -> None:
        """One form at a time, since each has large tables."""
        forms, most = self.condition.forms(fit, self.most), self.most
        for done, form in enumerate(forms):
            reached = self.ruled_out
            with self._budget.attempt(1 / (len(forms) - done)):
                for size in self._ruled_out_by_levels(fit, form, most) if most > reached else ():
                    reached = size
            most = reached
        self.ruled_out = most

    def _ruled_out_by_levels(self, fit: Partialled, form: Form, most: int) -> Iterator[int]:
        bound, reached = LevelBound(fit, form, most, self._budget, paired=True), self.ruled_out
        for size in _sizes_ruled_out(lambda size: ratio(bound.fall(size, 1), form), reached, most):
            yield (reached := size)
        step = max(reached // 12, 1)  # further passes gain about a tenth
        while step and reached < most:
            if bound.fall(size := min(reached + step, most)) < form.needed:
                yield (reached := size)
            else:
                step //= 2

    def _branch(self, share: float) -> None:
        budget = self._budget
        with budget.attempt(share):
            while (size := self.ruled_out + 1) <= self.most:
                (last, cost), before = self._branched, budget.left
                if not budget.affords(cost * _GROWTH ** min(size - last, 200)):
                    break
                if any(map(self.meets, candidates(self._root, self.condition, size, budget))):
                    self.most = self.ruled_out
                    break
                self.ruled_out, self._branched = size, (size, before - budget.left)


def _sizes_ruled_out(ratio_at: Callable[[int], float], low: int, most: int) -> Iterator[int]:
    """Ever larger sizes above `low` whose ratio is below 1: the secant method, on the logarithms of both."""
    high, size, last = most + 1, most, None
    while low + 1 < high:
        if (value := ratio_at(size)) < 1:
            yield (low := size)
        else:
            high = size
        guess = math.sqrt((low + 1) * high)
        if 0.01 < value < 100:
            power = math.log(value / last[1]) / math.log(size / last[0]) if last else _POWER
            secant, last = size * value ** (-1 / max(power, _POWER / 3)), (size, value)
            guess = secant if low <= secant < high or high > most else guess
        size = min(max(int(guess), low + 1), high - 1)
