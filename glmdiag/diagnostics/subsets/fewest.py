"""The fewest deletions that overturn a conclusion about a target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from glmdiag._typing import IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.claims import CHANGES, Aim, Claim
from glmdiag.diagnostics.subsets.greedy import greedy
from glmdiag.diagnostics.subsets.linear import leading
from glmdiag.diagnostics.subsets.objective import SubsetObjective
from glmdiag.diagnostics.subsets.proving import Proof, Proofs, Proving
from glmdiag.diagnostics.subsets.search import improve, weakest_last
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.subsets.updates import enough, updates_at
from glmdiag.diagnostics.targets import Target
from glmdiag.protocol import Model, Status

_CLEARLY = 1e-10  # of a target's size: it must pass 0 by more than rounding
_AGREEMENT = 1e-7
_CORRECTIONS = 8
_MOST_SUSPECTS = 4
_ALLOWANCES = 2  # how many searches' worth of effort may go into shrinking a set


@dataclass(frozen=True)
class Overturn:
    """The smallest set found that makes a change; failing that, the set that came nearest."""

    chosen: IntArray
    reached: bool
    proof: Proof
    rejected: frozenset[Status]
    indispensable: IntArray  # some units, each of whose deletion alone leaves no target


# From the cases to delete to the same call's fit without them, and the target in its coefficients; or None.
Relearn = Callable[[IntArray], tuple[Model, Target] | None]


def overturn(
    model: Model,
    claim: Claim,
    changes: Sequence[str],
    units: Units,
    limit: int,
    work: Work,
    relearn: Relearn,
    proving: Proving,
) -> dict[str, Overturn]:
    """For each change, look for the fewest units, up to `limit`, whose deletion makes it in the relearnt fit."""
    searches: dict[str, _Confirmed] = {}
    proved: dict[str, Proof] = {}
    term, scale = claim.difference(claim.target), claim.typical_change(model)
    with work.bar("Refitting") as bar, Proofs.of(model, term, units, proving, work) as proofs:
        for kind in sorted(changes, key=CHANGES.index):
            aim = claim.aim(model, kind)
            target, sign = aim.of(claim.target), aim.sign
            distance = -sign * target.value(model)
            goal = distance + _CLEARLY * (distance + scale)
            objective = SubsetObjective(
                model, target, sign, units, goal=goal, work=work, on_refit=bar.advance
            )
            gains = objective.root.gains
            objective.expect(len(enough(leading(gains, limit, 0.0), gains, goal)))
            objective.expect(len(greedy(objective.root, limit, objective.rounds)))
            for earlier in searches.values():  # such a set may make this change too, with cases to spare
                if objective.is_thrifty and earlier.smallest is not None:
                    objective.visit(earlier.smallest)
            # What cannot change the sign cannot do both.
            ruled_out = (proved["sign"].fewest or 1) - 1 if kind == "both" and "sign" in proved else 0
            if ruled_out >= limit:
                proof = proved["sign"]
            else:
                most, share = _next_size(objective, limit), 1 / (len(changes) - len(proved))
                proof = proofs.fewest(objective, kind, claim.level, most, share=share, ruled_out=ruled_out)
            in_vain = (
                objective.is_thrifty
                and kind == "both"
                and "sign" in searches
                and searches["sign"].smallest is None
            )
            enumerated = None if in_vain else _shrink(objective, limit, proof.fewest or 1)
            if proof.fewest and enumerated:
                proof = Proof(int(min(enumerated, proving.valid_below)))
            proved[kind] = proof
            searches[kind] = _Confirmed(objective, aim, relearn)
            searches[kind].search(limit)
        # A set that was found for one change may make another too, and with fewer than that one's own.
        for search, other in permutations(searches.values(), 2):
            if other.smallest is not None and search.is_smaller(other.smallest):
                search.judge(other.smallest)
        return {kind: searches[kind].outcome(limit, proved[kind]) for kind in changes}


class _Confirmed:
    """The smallest set that passes the goal when the fit learns everything again.

    The objective holds theta, knots and scaling fixed. Where that misleads it, its goal is moved by the
    discrepancy at the set that it found, and it searches on.
    """

    def __init__(self, objective: SubsetObjective, aim: Aim, relearn: Relearn) -> None:
        self._aim = aim
        self._objective, self._relearn, self._goal = objective, relearn, objective.goal
        self.smallest: IntArray | None = None
        self._judged: set[bytes] = set()

    def is_smaller(self, chosen: IntArray) -> bool:
        return self.smallest is None or len(chosen) < len(self.smallest)

    def judge(self, chosen: IntArray) -> float:
        """The change in the relearnt fit; NaN if it has no target."""
        objective, change = self._objective, np.nan
        self._judged.add(np.sort(chosen).tobytes())
        if relearnt := self._relearn(objective.units.cases(chosen)):
            value = self._aim.of(relearnt[1]).value(relearnt[0])
            change = objective.sign * (value - objective.before)
        if change > self._goal and self.is_smaller(chosen) and objective.visit(chosen).exists:
            self.smallest = chosen
        return change

    def search(self, limit: int) -> None:
        objective, misled = self._objective, False
        for _ in range(_CORRECTIONS):
            found = objective.smallest_over_goal()
            chosen = objective.best(limit).chosen if found is None else found
            if not len(chosen) or not self.is_smaller(chosen) or np.sort(chosen).tobytes() in self._judged:
                break
            frozen = objective.visit(chosen).change
            excess = frozen - self.judge(chosen)
            if abs(excess) <= _AGREEMENT * (abs(frozen) + self._goal) and (
                found is None or self.smallest is found
            ):
                break
            misled = True
            if np.isnan(excess):
                objective.forbid(chosen)
            else:
                objective.goal = self._goal + excess + objective.noise
            size = limit if self.smallest is None else len(self.smallest) - 1
            greedy(objective.best(size), size, objective.refits)
            if size:
                _shrink(objective, size)
        if misled:
            self._settle(limit)

    def _settle(self, limit: int) -> None:
        """The discrepancy differs from set to set, so the last steps are all judged by the relearnt fit."""
        objective = self._objective
        if self.smallest is None:
            objective.goal = np.inf
            order, count = greedy(objective.root, limit, objective.refits).chosen, 1
            while self.smallest is None and count < 2 * len(order):
                self.judge(order[:count])
                count *= 2
        for _ in range(_CORRECTIONS):
            if (known := self.smallest) is None or len(known) == 1:
                break
            weakest = objective.by_importance(known)[::-1][:3]
            for chosen in (
                objective.best(len(known) - 1).chosen,
                *(known[known != unit] for unit in weakest),
            ):
                if len(chosen) and self.is_smaller(chosen) and np.sort(chosen).tobytes() not in self._judged:
                    self.judge(chosen)
            if self.smallest is known:
                break

    def outcome(self, limit: int, proof: Proof) -> Overturn:
        objective = self._objective
        if self.smallest is not None and len(self.smallest) < (proof.fewest or 0):
            proof = Proof(obstacle="rounding")  # a refit's own rounding has carried a tie over the goal
        chosen = objective.best(limit).chosen if self.smallest is None else self.smallest
        rejected, suspects = (
            frozenset(objective.rejected),
            np.isinf(objective.root.gains) & objective.units.eligible,
        )
        tried = np.flatnonzero(suspects)[:_MOST_SUSPECTS]
        indispensable = tried[np.isinf(objective.measure(tried[:, None]))]
        return Overturn(
            objective.by_importance(chosen), self.smallest is not None, proof, rejected, indispensable
        )


def _shrink(objective: SubsetObjective, limit: int, fewest: int = 1) -> int | None:
    """Search with one unit fewer than is known to pass the goal, for as long as that works and `fewest` allows.

    If it came to try every set, it gives the fewest units that can pass.
    """
    if fewest > limit:
        return None
    size, stop = _next_size(objective, limit), objective.spent + _ALLOWANCES * objective.refits
    while size >= fewest and objective.spent < stop:
        tried_all = improve(objective, size)
        tried, size = size, _next_size(objective, limit)
        if tried_all:
            return size + 1
        if size == tried:
            break
    return None


def _next_size(objective: SubsetObjective, limit: int) -> int:
    """The size at which a set would be news, once the smallest known has shed what it can spare."""
    chosen = objective.smallest_over_goal()
    if chosen is None or len(chosen) > limit + 1:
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
