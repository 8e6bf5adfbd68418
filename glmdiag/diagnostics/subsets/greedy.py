"""The two simple methods: the units of largest first-order effect, and greedy deletion with refits."""

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.subsets.landscape import Landscape, Trial
from glmdiag.diagnostics.subsets.linear import leading, linear_selection
from glmdiag.diagnostics.subsets.sketch import enough, sketch_of

_CASES_TRIED, _GROUPS_TRIED = 3, 10  # how many of the most promising a single step refits, at most
_EXACT_ROUNDS = 16  # where sketches are exact, a refit only renews the pool of candidates
_SETBACKS = 6  # steps that may turn out not to help, at the least


def linear(landscape: Landscape, size: int) -> Trial:
    """Delete the units of largest first-order effect, passing over any whose turn would leave no fit."""
    values, stop = -landscape.first_order, landscape.spent + 2 * landscape.refits
    while True:
        chosen = linear_selection(values, size)
        if (failing := landscape.sure_to_fail(chosen)).any():
            values[chosen[failing]] = 0.0
            continue
        if (trial := landscape.visit(chosen)).exists:
            return trial
        trial = _longest_prefix(landscape.root, chosen)
        if landscape.spent > stop:
            return trial
        values[chosen[len(trial)]] = 0.0


def _longest_prefix(start: Trial, more: IntArray) -> Trial:
    """Add as many of `more` as leave a fit, by bisection, given that all of them do not."""
    good, low, high = start, 0, len(more)
    while high - low > 1:
        middle = (low + high) // 2
        trial = start.landscape.visit(np.concatenate([start.chosen, more[:middle]]), good)
        good, low, high = (trial, middle, high) if trial.exists else (good, low, middle)
    return good


def greedy(start: Trial, size: int, rounds: int, barred: IntArray | None = None) -> Trial:
    """Delete the most helpful unit and refit, until `size` are gone, the goal is passed, or none helps.

    To finish in about `rounds` refits it deletes several units between them, if it has to.
    """
    landscape, trial = start.landscape, start
    if landscape.exact and not landscape.units.grouped:
        rounds = min(rounds, _EXACT_ROUNDS)
    passed_over = [] if barred is None else barred.tolist()
    setbacks, widest = _SETBACKS + rounds / 4, size
    while len(trial) < size and trial.height <= landscape.goal and setbacks > 0:
        gains = trial.gains.copy()
        gains[passed_over] = -np.inf
        helpful = leading(gains, size - len(trial), landscape.noise)
        needed = enough(helpful, gains, landscape.goal - trial.height)
        if not len(needed):
            break
        batch = min(-(-len(needed) // max(rounds, 1)), widest)
        if batch == 1:
            following, duds = _best_step(trial, gains, max(rounds // len(needed), 1))
        else:
            following, duds = _batch_step(trial, needed[:batch], passed_over)
        passed_over += duds
        if following.beats(trial):
            # A batch that was cut short leaves its round, and its share of the deletions, to the next.
            cut_short = batch > 1 and bool(duds)
            trial, rounds, setbacks = following, rounds - (not cut_short), setbacks - cut_short / 2
        else:
            setbacks, widest = setbacks - 1, widest if duds else max(batch // 2, 1)
    return trial


def _best_step(trial: Trial, gains: Array, refits: int) -> tuple[Trial, list[int]]:
    """The best refit among the few most promising deletions, and those not worth trying again."""
    landscape, steps = trial.landscape, []
    breadth = min(refits, _GROUPS_TRIED if landscape.units.grouped else _CASES_TRIED)
    for unit in leading(gains, breadth, landscape.noise):
        steps.append(landscape.visit(np.append(trial.chosen, unit), trial))
        if np.isclose(steps[-1].height - trial.height, gains[unit], rtol=1e-6, atol=0):
            break  # the gains are exact, and so is their order
    best = max(steps, key=lambda step: step.height)
    return best, [int(step.chosen[-1]) for step in steps if not (step.exists and best.beats(trial))]


def _batch_step(trial: Trial, ranked: IntArray, passed_over: list[int]) -> tuple[Trial, list[int]]:
    """Delete about as many units as are `ranked`, choosing them one by one in a sketch if there is one."""
    if sketch := sketch_of(trial, len(ranked)):
        proposed = sketch.fill(len(trial) + len(ranked)).chosen[len(trial) :]
        proposed = proposed[~np.isin(proposed, passed_over)]
        ranked = proposed if len(proposed) else ranked
    failing = trial.landscape.sure_to_fail(np.concatenate([trial.chosen, ranked]))[len(trial) :]
    ranked, failed = ranked[~failing], ranked[failing].tolist()
    following = trial.landscape.visit(np.concatenate([trial.chosen, ranked]), trial)
    if following.exists:
        return following, failed
    following = _longest_prefix(trial, ranked)
    return following, [*failed, int(ranked[len(following) - len(trial)])]
