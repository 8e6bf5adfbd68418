"""Branch and bound: delete the unit of largest score, or keep it, until the scores rule out what is left."""

from collections.abc import Iterator

import numpy as np

from glmdiag._typing import IntArray
from glmdiag.diagnostics.proofs.budget import Budget
from glmdiag.diagnostics.proofs.conditions import Condition
from glmdiag.diagnostics.proofs.pairs import scores_of
from glmdiag.diagnostics.proofs.partialled import Partialled
from glmdiag.diagnostics.proofs.sums import top

_RESCORE = 0.7  # scores are worth renewing once the free units are down to this share


def candidates(root: Partialled, condition: Condition, size: int, budget: Budget) -> Iterator[IntArray]:
    """Sets of 1 to `size` units, among which is every one that meets the condition. Only a refit can say which do.

    The caller may make the condition stricter between one set and the next.
    """
    stack = [_branches(root, condition, size, budget)]
    while stack:
        if (fit := next(stack[-1], None)) is None:
            stack.pop()
            continue
        if any(form.needed <= 0 for form in condition.forms(fit, 0)):
            yield np.array(fit.deleted, np.intp)
        if len(fit.deleted) < size:
            stack.append(_branches(fit, condition, size - len(fit.deleted), budget))


def _branches(fit: Partialled, condition: Condition, size: int, budget: Budget) -> Iterator[Partialled]:
    """The fits without one more unit. Each branch keeps the units that those before it deleted."""
    scores = None
    while len(fit.free):
        if scores is None or size > 1:  # a lone unit's score does not depend on which others are free
            forms = condition.forms(fit, size)
            scores, needed = scores_of(fit, forms, size, budget), np.array([form.needed for form in forms])
        scored = len(fit.free)
        # A unit is out of the question if it misses every margin even with the best `size - 1` beside it.
        possible = ~(scores < (needed - top(scores, size - 1))[:, None]).all(axis=0)
        fit, scores = fit.among(possible), scores[:, possible]
        if len(fit.free) > _RESCORE * scored:
            place = int(np.argmax(scores[np.argmax(top(scores, size) - needed)]))
            if (branch := fit.without(place, budget)) is not None:
                yield branch
            others = fit.free != fit.free[place]
            fit, scores = fit.among(others), scores[:, others]
