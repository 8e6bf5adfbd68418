"""A multinomial logit about its estimate, in coordinates d where the Hessian is the identity.

See `numerics.chord`. A case's Hessian is ``sum_k p_k z_k z_k'`` with ``z_k = (e_k - p) x``, so to a `Removal` it is
a row for each class.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.models.multinom.core.fit import Estimate
from glmdiag.models.multinom.core.problem import Problem
from glmdiag.numerics.removal import Removal

_TILE_NUMBERS = 1 << 15


@dataclass(frozen=True, eq=False)
class Expansion:
    problem: Problem
    estimate: Estimate
    beta: Array
    concordant = True  # in the largest change of any log odds

    @cached_property
    def terms(self) -> tuple[Array, Array]:
        """The probabilities and the losses."""
        return self.problem.probabilities(self.beta, self.estimate.possible)

    @property
    def p(self) -> Array:
        return self.terms[0]

    @cached_property
    def slopes(self) -> Array:
        return self.problem.slopes(self.p)

    @cached_property
    def whitening(self) -> Array:
        """The change of beta is ``whitening @ d``."""
        objective = self.estimate.objective(self.problem)
        factor = self.estimate.factor or objective.factor(self.p)
        assert factor is not None
        return objective.beta(factor.whitening())

    @cached_property
    def information(self) -> Array:
        """Without the penalty."""
        return np.eye(self.whitening.shape[1]) - self.whitening.T @ self.problem.penalty @ self.whitening

    def centred(self, eta: Array) -> Array:
        """Linear predictors less their mean under each case's probabilities."""
        return eta - (self.p * eta).sum(axis=0)

    def whitened(self, cases: IntArray | slice) -> Array:
        """(cases, classes - 1, len(d)): the derivatives in d of their linear predictors."""
        Z = self.problem.Z
        return (Z[cases] @ self.whitening.reshape(self.problem.count - 1, Z.shape[1], -1)).swapaxes(0, 1)

    def gradients(self, cases: IntArray | slice) -> Array:
        """(cases, len(d)) of their losses, without weights."""
        return np.einsum("kj,jkq->jq", self.slopes[1:, cases], self.whitened(cases))

    @cached_property
    def variances(self) -> Array:
        """(n, classes - 1, classes - 1): of each case's linear predictors, under the inverse Hessian."""
        parts = map(self.whitened, self.problem.data.slices(self.problem.count * len(self.beta)))
        return np.concatenate([z @ z.mT for z in parts])

    @cached_property
    def hat(self) -> Array:
        """Each case's block of the hat matrix."""
        p, weight = self.p[1:].T, self.problem.data.weight
        return (weight[:, None] * p)[:, :, None] * (self.variances - p[:, None] @ self.variances)

    @cached_property
    def one_step(self) -> Array:
        """(n, classes - 1): Newton's first step without a case is ``whitened(case).T @`` its row; NaN if none."""
        matrix = np.eye(self.problem.count - 1) - self.hat
        singular = np.linalg.det(matrix) < 1e-12
        matrix[singular] = np.eye(self.problem.count - 1)
        steps = np.linalg.solve(matrix, (self.slopes[1:] * self.problem.data.weight).T[:, :, None])[:, :, 0]
        return np.where(singular[:, None], np.nan, steps)

    @cached_property
    def reach(self) -> float:
        """The most that a unit d moves any log odds that counts."""
        variances = np.pad(self.variances, ((0, 0), (1, 0), (1, 0)))
        squares = np.einsum("jkk->jk", variances)
        counted = (self.p > 0).T & (self.problem.data.weight > 0)[:, None]
        apart = squares[:, :, None] + squares[:, None] - 2 * variances
        return float(np.sqrt(apart.max(where=counted[:, :, None] & counted[:, None], initial=1e-300)))

    def removal(self, cases: IntArray, share: Array) -> Removal:
        """For k fits, each taking `share` of the weight from a row of `cases`."""
        count, flat = self.problem.count, cases.ravel()
        z = np.pad(self.whitened(flat), ((0, 0), (1, 0), (0, 0)))
        z -= self.p.T[flat, None] @ z
        rows = (cases[:, :, None] * count + np.arange(count)).reshape(len(cases), -1)
        return Removal.of(rows, np.repeat(share, count, axis=1), z, *self._by_row)

    @cached_property
    def _by_row(self) -> tuple[Array, Array]:
        weight = self.problem.data.weight
        return (self.problem.own * -weight).T.ravel(), (self.p * weight).T.ravel()

    def _moves(self, d: Array) -> Iterator[tuple[slice, Array]]:
        """For some cases at a time, (classes, fits, cases) the centred changes of their linear predictors."""
        problem = self.problem
        changes = np.pad(problem.by_class(d @ self.whitening.T), ((0, 0), (1, 0), (0, 0))).swapaxes(0, 1)
        changes = changes.reshape(-1, changes.shape[2])
        height = max(_TILE_NUMBERS // len(changes), 64)
        for start in range(0, len(problem.Z), height):
            rows = slice(start, start + height)
            moves = (changes @ problem.Z[rows].T).reshape(problem.count, len(d), -1)
            moves -= np.einsum("kj,kfj->fj", self.p[:, rows], moves)
            yield rows, moves

    def _weights_after(self, removal: Removal, rows: slice) -> Array:
        """(fits, cases)."""
        weights = np.tile(self.problem.data.weight[rows], (len(removal.rows), 1))
        cases, share = (each[:, :: self.problem.count] for each in (removal.rows, removal.share))
        places = cases // self.problem.count - rows.start
        fits, own = np.nonzero((places >= 0) & (places < weights.shape[1]) & (share > 0))
        weights[fits, places[fits, own]] *= 1 - share[fits, own]
        return weights

    def remainder_after(self, removal: Removal, d: Array) -> Array:
        """With ``g = e^u - 1 - u`` and ``s = p'g``, a probability rises by ``p u + p (g - s - s u) / (1 + s)``."""
        Z = self.problem.Z
        total = np.zeros((self.problem.count - 1, len(d), Z.shape[1]))
        for rows, u in self._moves(d):
            g = np.expm1(u) - u
            s = np.einsum("kj,kfj->fj", self.p[:, rows], g)
            beyond = g[1:] - s * (1 + u[1:])
            beyond *= self._weights_after(removal, rows) / (1 + s)
            total += beyond @ (self.p[1:, rows, None] * Z[rows])
        return total.swapaxes(0, 1).reshape(len(d), -1) @ self.whitening

    def moves_after(self, removal: Removal, d: Array) -> Array:
        counted = ((np.abs(u) * (self.p[:, None, rows] > 0), rows) for rows, u in self._moves(d))
        return np.max(
            [(u * (self._weights_after(removal, rows) > 0)).max(axis=(0, 2)) for u, rows in counted], axis=0
        )

    def rise(self, d: Array) -> Array:
        """Of the objective, for each row of d."""
        total, beta = np.zeros(len(d)), d @ self.whitening.T
        for rows, u in self._moves(d):
            s = np.einsum("kj,kfj->fj", self.p[:, rows], np.expm1(u) - u)
            total += np.log1p(s) @ self.problem.data.weight[rows]
        return total + np.einsum("kp,kp->k", beta @ self.problem.penalty, beta) / 2
