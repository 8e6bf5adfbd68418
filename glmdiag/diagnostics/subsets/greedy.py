"""The two simple methods: the units of largest first-order effect, and greedy deletion with refits."""

from functools import reduce

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.subsets.linear import leading, linear_selection
from glmdiag.diagnostics.subsets.objective import Candidate, SubsetObjective
from glmdiag.diagnostics.subsets.updates import enough, updates_at
from glmdiag.protocol import Status

_CASES_TRIED, _GROUPS_TRIED = 3, 10  # how many of the most promising a single step refits, at most
_EXACT_ROUNDS = 16  # where rank-one updates are exact, a refit only renews the pool of candidates
_SETBACKS = 6  # steps that may turn out not to help, at the least


def linear(objective: SubsetObjective, size: int) -> Candidate:
    """Delete the units of largest first-order effect, passing over any whose turn would lose the target."""
    values, stop = -objective.first_order, objective.spent + 2 * objective.refits
    while True:
        chosen = linear_selection(values, size)
        if (failing := objective.empties(chosen, objective.used)).any():
            objective.rejected[Status.RANK_LOST] += 1
            values[chosen[failing]] = 0.0
            continue
        if (candidate := objective.visit(chosen)).exists:
            return candidate
        candidate = _longest_prefix(objective.root, chosen)
        if objective.spent > stop:
            return candidate
        values[chosen[len(candidate)]] = 0.0


def _longest_prefix(start: Candidate, more: IntArray) -> Candidate:
    """Add as many of `more` as leave a fit, by bisection, given that all of them do not."""
    good, low, high = start, 0, len(more)
    while high - low > 1:
        middle = (low + high) // 2
        candidate = start.objective.visit(np.concatenate([start.chosen, more[:middle]]), good)
        good, low, high = (candidate, middle, high) if candidate.exists else (good, low, middle)
    return good


def greedy(start: Candidate, size: int, rounds: int, barred: IntArray | None = None) -> Candidate:
    """Delete the most helpful unit and refit, until `size` are gone, the goal is passed, or none helps.

    To finish in about `rounds` refits it deletes several units between them, if it has to.
    """
    objective, candidate = start.objective, start
    if objective.exact and not objective.units.grouped:
        rounds = min(rounds, _EXACT_ROUNDS)
    passed_over = [] if barred is None else barred.tolist()
    setbacks, widest = _SETBACKS + rounds / 4, size
    while len(candidate) < size and candidate.change <= objective.goal and setbacks > 0:
        gains = candidate.gains.copy()
        gains[passed_over] = -np.inf
        helpful = leading(gains, size - len(candidate), objective.noise)
        needed = enough(helpful, gains, objective.goal - candidate.change)
        if not len(needed):
            break
        batch = min(-(-len(needed) // max(rounds, 1)), widest)
        if batch == 1:
            following, duds = _best_step(candidate, gains, max(rounds // len(needed), 1))
        else:
            following, duds = _batch_step(candidate, needed[:batch], passed_over)
        passed_over += duds
        if following.beats(candidate):
            # A batch that was cut short leaves its round, and its share of the deletions, to the next.
            cut_short = batch > 1 and bool(duds)
            candidate, rounds, setbacks = following, rounds - (not cut_short), setbacks - cut_short / 2
        else:
            setbacks, widest = setbacks - 1, widest if duds else max(batch // 2, 1)
    return candidate


def _best_step(candidate: Candidate, gains: Array, refits: int) -> tuple[Candidate, list[int]]:
    """The best refit among the few most promising deletions, and those not worth trying again."""
    objective, steps = candidate.objective, []
    breadth = min(
        refits, _GROUPS_TRIED if objective.units.grouped or objective.model.refits_only else _CASES_TRIED
    )
    for unit in leading(gains, breadth, objective.noise):
        steps.append(objective.visit(np.append(candidate.chosen, unit), candidate))
        if np.isclose(steps[-1].change - candidate.change, gains[unit], rtol=1e-6, atol=0):
            break  # the gains are exact, and so is their order
    best = reduce(lambda best, step: step if step.beats(best) else best, steps)
    return best, [int(step.chosen[-1]) for step in steps if not (step.exists and best.beats(candidate))]


def _batch_step(
    candidate: Candidate, ranked: IntArray, passed_over: list[int]
) -> tuple[Candidate, list[int]]:
    """Delete about as many units as are `ranked`, choosing them one by one by rank-one updates where they exist."""
    if updates := updates_at(candidate, len(ranked)):
        proposed = updates.fill(len(candidate) + len(ranked)).chosen[len(candidate) :]
        proposed = proposed[~np.isin(proposed, passed_over)]
        ranked = proposed if len(proposed) else ranked
    # The last case of a column moves no other coefficient, and its refit is a costly one.
    columns = np.ones(len(candidate.model.coef), bool)
    failing = candidate.objective.empties(np.concatenate([candidate.chosen, ranked]), columns)[
        len(candidate) :
    ]
    ranked, failed = ranked[~failing], ranked[failing].tolist()
    following = candidate.objective.visit(np.concatenate([candidate.chosen, ranked]), candidate)
    if following.exists:
        return following, failed
    following = _longest_prefix(candidate, ranked)
    return following, [*failed, int(ranked[len(following) - len(candidate)])]
