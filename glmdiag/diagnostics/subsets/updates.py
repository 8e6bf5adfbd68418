"""Deleting and restoring cases by rank-one updates of a fit's quadratic model, without refitting.

With the cases in S taken out of a `SecondOrder` model, the Hessian is ``M = I - sum_S w z z'``. Each case
keeps its slope g at the moved fit, ``a = direction' M^-1 z`` and ``q = z' M^-1 z``. Deleting it then
raises the target by ``a g / (1 - w q)``, and restoring it lowers it by ``a g / (1 + w q)``. For least squares
and a linear target this is exact. Otherwise it only proposes, and a refit decides.
"""

import copy
from typing import Self

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.subsets.linear import leading
from glmdiag.diagnostics.subsets.objective import Candidate
from glmdiag.protocol import Quadratic

_POOL_NUMBERS = 200_000  # a design with no more entries than this has every case in the pool
_MOST_NUMBERS = 10_000_000
_SLACK = 1e-9  # a case with 1 - h below this holds up the rank
_SINGLE_STEPS, _BLOCKS = 256, 8  # more deletions than the first are made in that many blocks
_RESTORED, _DELETED = 48, 384  # how many cases on either side are paired for swaps
_OVERHEAD = 4e4  # operations that the interpreter's share of one step is worth


def updates_at(candidate: Candidate, steps: int) -> "RankOneUpdates | None":
    """Updates with room for `steps` more deletions; None for groups, or where the model offers none."""
    objective = candidate.objective
    if not objective.can_update or objective.units.grouped:
        return None
    quadratic, width = candidate.model.quadratic, len(candidate.model.coef)
    assert quadratic is not None
    if len(candidate) + steps > quadratic.most_cases:
        return None
    room = int(max(min(_POOL_NUMBERS // width, quadratic.most_cases), 3 * steps + 500))
    if objective.units.count <= room:
        pool = np.flatnonzero(objective.units.eligible)
    else:
        outlying = leading(quadratic.leverages(), 200, above=0.0)
        pool = np.unique(np.concatenate([candidate.chosen, leading(candidate.gains, room), outlying]))
    return RankOneUpdates(candidate, quadratic, pool) if len(pool) * width <= _MOST_NUMBERS else None


class RankOneUpdates:
    """Cases are numbered by their place in `pool`, which is sorted."""

    def __init__(self, candidate: Candidate, quadratic: Quadratic, pool: IntArray) -> None:
        self._objective = objective = candidate.objective
        self.pool, self.change, self._origin = pool, candidate.change, candidate.change
        self.order: list[int] = np.searchsorted(pool, candidate.chosen).tolist()
        self.out = np.zeros(len(pool), bool)
        self.out[self.order] = True
        self._first_out = self.out.copy()

        gradient, direct = candidate.partials
        self.z, slope, curvature, self._direction = quadratic.expand(pool, gradient)
        weights = objective.model.case_weights[pool]
        # A deleted case may lie outside the loss's domain, and no longer has a direct effect to read off.
        usable = np.isfinite(slope) & np.isfinite(curvature)
        self._first_g, self.w = (np.where(usable, weights * each, 0.0) for each in (slope, curvature))
        self._direct = np.where(self.out, objective.root.partials[1][pool], direct[pool])
        self.g, self.a = self._first_g, self.z @ self._direction
        self.q, self._inverse = np.einsum("ip,ip->i", self.z, self.z), np.eye(self.z.shape[1])
        self._charge(self.z.shape[1] / 40 + 4)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.out, twin.order = self.out.copy(), list(self.order)
        return twin

    @property
    def chosen(self) -> IntArray:
        """The deleted cases, as the objective numbers them."""
        return self.pool[self.order]

    def _charge(self, products: float) -> None:
        """Count a step that costs about so many products with the rows and with the inverse."""
        m, p = self.z.shape
        self._objective.charge(_OVERHEAD + 40 * m + products * (m + 6 * p) * p)

    def gains(self) -> Array:
        """The rise on deleting each case that is in; -inf for the others."""
        slack = 1 - self.w * self.q
        free = ~self.out & (slack > _SLACK)
        return np.where(free, self.a * self.g / np.where(free, slack, 1.0) + self._direct, -np.inf)

    def worth(self, cases: IntArray) -> Array:
        """The fall on restoring each of some deleted cases."""
        return self.a[cases] * self.g[cases] / self._stiffness(cases) + self._direct[cases]

    def _stiffness(self, cases: IntArray) -> Array:
        return np.maximum(1 + self.w[cases] * self.q[cases], _SLACK)

    def pulls(self, shift: float = 0.0) -> Array:
        """Each case's first-order gain, in or out, once the fit is moved so as to add `shift` to the change."""
        reach = self._direction @ self._inverse @ self._direction
        return self.a * (self.g + self.w * self.a * (shift / reach if reach > 0 else 0.0)) + self._direct

    def cross_leverage(self, cases: IntArray, others: IntArray | slice = slice(None)) -> Array:
        """``z' M^-1 z`` between cases and others: how far the weight of one moves the score of another."""
        return self.z[cases] @ self._inverse @ self.z[others].T

    def toggle(self, case: int) -> bool:
        """Delete a case that is in, or restore one that is out; False if the rank would not survive."""
        sign = -1.0 if self.out[case] else 1.0
        slack = 1 - sign * self.w[case] * self.q[case]
        if not slack > _SLACK:
            return False
        along = self._inverse @ self.z[case]
        cross_leverage = self.z @ along
        step, softening = sign * self.g[case] / slack, sign * self.w[case] / slack
        self.change += self.a[case] * step + sign * self._direct[case]
        self.g = self.g + step * self.w * cross_leverage
        self.a = self.a + softening * self.a[case] * cross_leverage
        self.q = self.q + softening * cross_leverage**2
        self._inverse = self._inverse + np.outer(softening * along, along)
        self.out[case] = sign > 0
        self.order.append(case) if sign > 0 else self.order.remove(case)
        self._charge(1)
        return True

    def delete(self, cases: IntArray) -> bool:
        """Delete several cases; False if the rank would not survive."""
        if len(cases) <= max(4, self.z.shape[1] // 8):
            return all(self.toggle(case) for case in cases.tolist())
        out = self.out.copy()
        out[cases] = True
        moved = np.flatnonzero(out != self._first_out)
        signs, z = np.where(out[moved], 1.0, -1.0), self.z[moved]
        values, vectors = np.linalg.eigh(np.eye(z.shape[1]) - z.T @ (z * (signs * self.w[moved])[:, None]))
        self._charge(z.shape[1] / 10 + 4)
        if not values[0] > _SLACK:
            return False
        self.out, self.order, self._inverse = out, self.order + cases.tolist(), vectors / values @ vectors.T
        pull, reach = (signs * self._first_g[moved]) @ z, self.z @ self._inverse
        self.g, self.a = self._first_g + self.w * (reach @ pull), reach @ self._direction
        self.q = np.einsum("ip,ip->i", reach, self.z)
        self.change = self._origin + self._direction @ self._inverse @ pull + signs @ self._direct[moved]
        return True

    def fill(self, size: int) -> Self:
        """Delete greedily until `size` cases are out, the goal is passed, or nothing helps."""
        steps = size - len(self.order)
        block = (
            1 if steps <= (_BLOCKS if self._objective.is_thrifty else _SINGLE_STEPS) else -(-steps // _BLOCKS)
        )
        while (room := size - len(self.order)) > 0 and self.change <= self._objective.goal:
            gains = self.gains()
            best = enough(leading(gains, min(block, room), 0.0), gains, self._objective.goal - self.change)
            if not (len(best) and gains[best[0]] > self._objective.noise and self.delete(best)):
                break
        return self

    def swaps(self, count: int) -> list[tuple[float, int, int]]:
        """The best few exchanges, by two rank-one updates each: the rise, the case restored, the one deleted."""
        out = np.array(self.order, np.intp)
        out = out[leading(-self.worth(out), _RESTORED)]
        free = leading(self.gains(), _DELETED)
        cross_leverage, stiffness = self.cross_leverage(out, free), self._stiffness(out)
        step, firming = (self.g[out] / stiffness)[:, None], (self.w[out] / stiffness)[:, None]
        g = self.g[free] - step * self.w[free] * cross_leverage
        a = self.a[free] - firming * self.a[out, None] * cross_leverage
        slack = np.maximum(1 - self.w[free] * (self.q[free] - firming * cross_leverage**2), _SLACK)
        rises = a * g / slack + self._direct[free] - self.worth(out)[:, None]
        self._objective.charge(3 * _OVERHEAD + rises.size * (30 + self.z.shape[1] / 8))
        rows, columns = np.divmod(leading(rises.ravel(), count), max(len(free), 1))
        return list(
            zip(rises[rows, columns].tolist(), out[rows].tolist(), free[columns].tolist(), strict=True)
        )

    def settle(self, most: int = 30) -> Self:
        """Make the best exchange again and again, while one helps."""
        for _ in range(most):
            rise, restored, deleted = next(iter(self.swaps(1)), (0.0, 0, 0))
            if not (rise > self._objective.noise and self.toggle(restored) and self.toggle(deleted)):
                break
        return self


def enough(ranked: IntArray, gains: Array, gap: float) -> IntArray:
    """The first few of `ranked` whose gains add up to more than `gap`; all of them if they never do."""
    over = np.flatnonzero(np.cumsum(gains[ranked]) > gap)
    return ranked[: over[0] + 1] if len(over) else ranked
