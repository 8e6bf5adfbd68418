"""An upper bound on how far the deletion of some units can move the estimate."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from glmdiag._typing import IntArray
from glmdiag.diagnostics.proofs.branching import candidates
from glmdiag.diagnostics.proofs.conditions import Beyond, Condition
from glmdiag.diagnostics.proofs.prover import Prover

_SECANT_STEPS = 6
_NEAR = 1.002  # a bound is not refined to less than this factor
# Branching closes the gap in steps: the share of the gap that each leaves, and of the budget that it may take.
_STEPS = (0.75, 0.15), (0.5, 0.3), (0.25, 0.5), (0.0, 1.0)


def prove_maximum(
    prover: Prover,
    sign: float,
    size: int,
    found: float,
    tolerance: float,
    change_of: Callable[[IntArray], float] | None,
) -> float:
    """No set of up to `size` units raises ``sign * estimate`` by more than this; infinite if nothing is proved.

    `found` is the largest rise known. `change_of` gives that of a set by refitting; without it there is no search for
    better sets. Where the best set is proved to be so, the answer is its rise plus `tolerance`.
    """
    if means := prover.two_means(sign, size):
        furthest, chosen = means.furthest(size)
        with prover.budget.attempt():
            found = max(found, change_of(chosen)) if change_of else found
        return max(furthest - sign * prover.estimate, found + tolerance)
    return _Maximum(prover, sign, size, tolerance, change_of, found + tolerance).run()


@dataclass
class _Maximum:
    """The bounds in the order of their cost. Each lowers `bound` towards `floor`, the best change known."""

    prover: Prover
    sign: float
    size: int
    tolerance: float
    change_of: Callable[[IntArray], float] | None
    floor: float
    bound: float = math.inf

    def run(self) -> float:
        prover, budget = self.prover, self.prover.budget
        has_pairs = prover.affords_pairs(self._beyond(self.floor), self.size)
        self._branch(self.floor, 0.1)
        if not (has_pairs and prover.root.width):
            with budget.attempt(0.5 if has_pairs else 1.0):
                self._lower_by(prover.in_linear_time)
        if has_pairs:
            with budget.attempt():
                self._lower_by(prover.by_pairs)
            with budget.attempt(prover.level_share):
                for fit in prover.by_factor() if self.bound > self.floor else ():
                    self._lower_by(partial(prover.by_levels, fit))
        gap = min(self.bound - self.floor, 4 * self.floor)
        for left, share in _STEPS:
            if not self._branch(self.floor + left * gap, share):
                break
        return self.bound

    def _beyond(self, change: float) -> Beyond:
        return Beyond(self.prover.estimate + self.sign * change, self.sign)

    def _lower_by(self, ratio_at: Callable[[Condition, int], float]) -> None:
        """The secant method. The ratio is nearly linear in the reciprocal of the change."""
        change, last, failed = self.floor * _NEAR, (0.0, 0.0), self.floor
        for _ in range(_SECANT_STEPS):
            if self.bound <= failed * _NEAR**2:
                break
            value = ratio_at(self._beyond(change), self.size)
            if value < 1:
                self.bound = change
            elif value < 1e12:
                failed = change
            else:
                break
            slope = (value - last[1]) / (1 / change - last[0])
            last = 1 / change, value
            reciprocal = 1 / change + (1 / _NEAR - value) / slope if slope > 0 else 0.0
            change = 1 / reciprocal if reciprocal > 0 else 8 * change
            if not failed < change < self.bound:
                change = min(math.sqrt(failed * self.bound), 8 * failed)

    def _branch(self, change: float, share: float) -> bool:
        """Try to rule out a larger change than this, or than that of a better set if one turns up."""
        if self.change_of is None or self.bound <= change:
            return self.bound <= change
        condition = self._beyond(change)
        with self.prover.budget.attempt(share):
            for chosen in candidates(self.prover.root, condition, self.size, self.prover.budget):
                self.floor = max(self.floor, self.change_of(chosen) + self.tolerance)
                change = max(change, self.floor)
                condition.threshold = self._beyond(change).threshold
            self.bound = change
            return True
        return False
