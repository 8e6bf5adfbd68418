"""Asking one question of many cases' paths: once per distinct path, in batches, in parallel."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.protocol import Paths

Answers = tuple[Array, ...]  # each has one row per case, and is zero for a case that moves nothing

_SETS_PER_TASK = 256


def per_case(
    paths: Paths, cases: IntArray, ask: Callable[[Paths, IntArray], Answers], work: Work, label: str
) -> Answers:
    """Put `ask` to the path of each of `cases`."""
    chosen = paths.representatives(cases)
    moving = np.flatnonzero(chosen >= 0)
    distinct, copy_of = np.unique(chosen[moving], return_inverse=True)
    # With nothing to follow, one case still shows what shape the answers have.
    asked = distinct if len(distinct) else np.zeros(1, int)
    count = -(-len(asked) // paths.batch_size)
    batches = np.array_split(asked, min(count + count % 2 * (count > 1), len(asked)))  # even, for two cores
    answers = _joined(work.map(partial(ask, paths), batches, label))
    if np.array_equal(distinct, cases) and len(cases):
        return answers
    spread = tuple(np.zeros((len(cases), *answer.shape[1:]), answer.dtype) for answer in answers)
    for everyone, answer in zip(spread, answers, strict=True):
        everyone[moving] = answer[copy_of]
    return spread


def per_set(
    sets: Sequence[IntArray],
    ask: Callable[[Sequence[IntArray]], Answers],
    work: Work,
    size: int = _SETS_PER_TASK,
) -> Answers:
    """Put `ask` to each set of cases."""
    batches = [sets[start : start + size] for start in range(0, len(sets), size)]
    return _joined(work.map(ask, batches, "Deleting groups"))


def members_of(codes: IntArray, count: int) -> list[IntArray]:
    """The cases of each of `count` groups."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(1, count)))


def _joined(parts: list[Answers]) -> Answers:
    return tuple(np.concatenate(pieces) for pieces in zip(*parts, strict=True))
