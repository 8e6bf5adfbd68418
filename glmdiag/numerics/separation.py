"""Proving separation: a direction that sends some rows to a perfect fit and harms none.

Along such a direction the likelihood rises for ever. Rows that the stalled fit does not already fit
almost perfectly cannot be among the separated ones, so the search is confined to their null space. A
linear programme then decides; it is given only the constraints that it turns out to violate.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.numerics.coordinates import NullSpace, analyse
from glmdiag.numerics.rows import Block, Rows

_NEARLY_PERFECT = 1e-3  # a unit loss below this makes a row a suspect
_SLACK = 1e-9
_MAX_ROUNDS = 200


class Loss(Protocol):
    def value(self, eta: Array, y: Array) -> Array: ...

    def escape(self, y: Array) -> Array:
        """+1 or -1 where the loss falls to 0 as eta goes to that infinity; 0 elsewhere."""


def find_separation(rows: Rows, loss: Loss, ridge: Array, columns: IntArray, coef: Array) -> NullSpace | None:
    """Return a separating direction, as a space of one dimension, or None if there is none."""
    suspects = partial(_suspects, loss, coef)
    if not rows.reduce(partial(_count, suspects)):
        return None
    _, space = analyse(rows.map(partial(_without, suspects)), ridge, columns)
    if not space.dimension:
        return None
    sizes = np.sqrt(rows.reduce(partial(_squared_sizes, space)))
    direction = _best_direction(rows, partial(_gains, loss, suspects, space, sizes), space.dimension)
    if direction is None:
        return None
    return replace(space, basis=space.basis @ (direction / sizes)[:, None])


def separated_rows(loss: Loss, direction: NullSpace, block: Block) -> BoolArray:
    """The active rows that `direction` sends to a perfect fit."""
    return (loss.escape(block.y) * direction.components(block.X)[:, 0] > 0) & (block.weight > 0)


def without_separated(loss: Loss, direction: NullSpace, block: Block) -> Block:
    return _without(partial(separated_rows, loss, direction), block)


def unless_separated(loss: Loss, directions: Sequence[NullSpace], block: Block) -> Block:
    """The rows with a prior weight of 0 for the separated ones, so that no reweighting brings them back."""
    for direction in directions:
        block = replace(block, prior=np.where(separated_rows(loss, direction, block), 0.0, block.prior))
    return block


def _best_direction(rows: Rows, gains: partial, dimension: int) -> Array | None:
    """Maximise the suspects' total gain, none of them losing, over the unit box."""
    from scipy.optimize import linprog

    total = rows.reduce(partial(_total, gains))
    constraints = np.zeros((0, dimension))
    for _ in range(_MAX_ROUNDS):
        result = linprog(
            -total,
            A_ub=sparse.csr_array(-constraints),
            b_ub=np.zeros(len(constraints)),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": _SLACK / 10},
        )
        if not result.success or -result.fun < 1e-6:
            return None
        worst = partial(_most_violated, result.x, 5 * dimension + 20)
        violated = rows.reduce(partial(_compose, worst, gains), partial(_merge, worst))
        if not len(violated):
            return result.x
        constraints = np.vstack([constraints, violated])
    return None


def _suspects(loss: Loss, coef: Array, block: Block) -> BoolArray:
    nearly_perfect = loss.value(block.scores(coef), block.y) < _NEARLY_PERFECT
    return nearly_perfect & (loss.escape(block.y) != 0) & (block.weight > 0)


def _gains(loss: Loss, suspects: partial, space: NullSpace, sizes: Array, block: Block) -> Array:
    """For each suspect, the unit vector of directions that improve its fit."""
    chosen = block[np.flatnonzero(suspects(block))]
    gains = loss.escape(chosen.y)[:, None] * space.components(chosen.X) / sizes
    gains = gains[gains.any(axis=1)]
    return gains / np.linalg.norm(gains, axis=1, keepdims=True)


def _most_violated(direction: Array, count: int, gains: Array) -> Array:
    gain = gains @ direction
    losing = np.flatnonzero(gain < -_SLACK)
    _, first = np.unique(gain[losing], return_index=True)  # sorted, and equal rows only once
    return gains[losing[first[:count]]]


def _without(chosen: partial, block: Block) -> Block:
    with np.errstate(all="ignore"):
        return replace(block, case=np.where(chosen(block), 0.0, block.case))


def _count(chosen: partial, block: Block) -> int:
    return int(chosen(block).sum())


def _squared_sizes(space: NullSpace, block: Block) -> Array:
    return (block.weight > 0) @ space.components(block.X) ** 2 + np.finfo(float).tiny


def _total(gains: partial, block: Block) -> Array:
    return gains(block).sum(axis=0)


def _compose(outer: partial, inner: partial, block: Block) -> Array:
    return outer(inner(block))


def _merge(select: partial, first: Array, second: Array) -> Array:
    return select(np.vstack([first, second]))
