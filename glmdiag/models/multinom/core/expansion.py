"""A multinomial logit about its estimate, in coordinates d where the Hessian is the identity.

See `numerics.chord`. A case's Hessian is ``sum_k p_k z_k z_k'`` with ``z_k = (e_k - p) x``, so to a `Removal` it is
a row for each class.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import factorial

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import pieces_of
from glmdiag.models.multinom.core.fit import Estimate
from glmdiag.models.multinom.core.problem import Problem
from glmdiag.numerics.classifier import pairs_of
from glmdiag.numerics.removal import Removal
from glmdiag.numerics.row_sums import SmoothSums
from glmdiag.protocol import PairDesign

_TILE_BYTES = 1 << 19


@dataclass(frozen=True, eq=False)
class Expansion:
    problem: Problem
    estimate: Estimate
    beta: Array
    bounded, batch_size = True, 128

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
    def singular_values(self) -> Array:
        """Of `whitening`, largest first."""
        return np.linalg.svd(self.whitening, compute_uv=False)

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
    def reaches(self) -> Array:
        """(n,) the most that a unit d moves any of a case's log odds that count."""
        variances, pairs = np.pad(self.variances, ((0, 0), (1, 0), (1, 0))), pairs_of(self.problem.count)
        a, b = pairs.earlier, pairs.later
        apart = variances[:, a, a] + variances[:, b, b] - 2 * variances[:, a, b]
        return np.sqrt(
            apart.max(axis=1, where=(self.p[a] * self.p[b] * self.problem.data.weight > 0).T, initial=1e-300)
        )

    @cached_property
    def reach(self) -> float:
        return float(self.reaches.max())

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

    def rate(self, size: Array) -> Array:
        """A case's Hessian changes by at most the factor e^t when no log odds move by more than t."""
        return np.expm1(self.reach * size)

    @cached_property
    def _columns(self) -> tuple[Array, Array, Array, Array]:
        """With the cases as their last axis: Z, the later classes' probabilities, their products, and the weights."""
        Z, p = np.ascontiguousarray(self.problem.Z.T), self.p[1:]
        return Z, p, (p[:, None] * Z).reshape(-1, Z.shape[1]), self.problem.data.weight

    @cached_property
    def _single_columns(self) -> tuple[Array, ...]:
        return tuple(each.astype(np.float32) for each in self._columns)

    def _moves(self, d: Array, *, single: bool = False) -> Iterator[tuple[slice, Array, Array]]:
        """Some cases at a time: (classes - 1, fits, cases) the changes of their linear predictors, and their means."""
        Z, _, products, _ = self._single_columns if single else self._columns
        changes = (d @ self.whitening.T).astype(Z.dtype)
        by_class = self.problem.by_class(changes).swapaxes(0, 1).reshape(-1, len(Z))
        height = max(_TILE_BYTES // by_class[:, 0].nbytes, 128)
        for rows in pieces_of(Z.shape[1], height):
            yield (
                rows,
                (by_class @ Z[:, rows]).reshape(self.problem.count - 1, len(d), -1),
                changes @ products[:, rows],
            )

    def _reweighted(self, removal: Removal, rows: slice, values: Array) -> Array:
        """Multiply (fits, cases) values by the share of its weight that each case keeps."""
        cases, share = (each[:, :: self.problem.count] for each in (removal.rows, removal.share))
        places = cases // self.problem.count - rows.start
        fits, own = np.nonzero((places >= 0) & (places < values.shape[1]) & (share > 0))
        values[fits, places[fits, own]] *= 1 - share[fits, own]
        return values

    def remainder_after(self, removal: Removal, d: Array, terms: int | None = None) -> tuple[Array, Array]:
        """With `terms`, ``g = e^t - 1 - t`` is so many terms of its series, in float32; the error is its rounding.

        With m and s the means of t and g, a probability rises by ``p (t - m)`` and, beyond that, by
        ``p (g - s - (m + s) (t - m)) / (1 + m + s)``.
        """
        Z, p, products, weight = self._single_columns if terms else self._columns
        total, products = np.zeros((len(p), len(d), len(Z))), products.reshape(len(p), len(Z), -1)
        squares = np.zeros(len(d))
        for rows, t, m in self._moves(d, single=bool(terms)):
            g = _beyond_linear(t, terms)
            s = np.einsum("kj,kfj->fj", p[:, rows], g)
            rise = m + s
            t -= m
            t *= rise
            g -= t
            g -= s
            rise += 1
            g *= self._reweighted(removal, rows, np.divide(weight[rows], rise, out=rise))
            total += g @ products[:, :, rows].mT
            squares += np.square(s, out=s) @ weight[rows]
        rounding = np.finfo(Z.dtype).eps * np.sqrt(squares) * self.singular_values[0] * bool(terms)
        return total.swapaxes(0, 1).reshape(len(d), -1) @ self.whitening, rounding

    def moves_after(self, removal: Removal, d: Array) -> Array:
        counted, largest = self.p * self.problem.data.weight > 0, np.zeros(len(d))
        for rows, t, m in self._moves(d):
            u = np.concatenate([-m[None], t - m])
            moves = (np.abs(u) * counted[:, None, rows]).max(axis=0)
            largest = np.maximum(largest, self._reweighted(removal, rows, moves).max(axis=1))
        return largest

    def rise(self, d: Array) -> Array:
        """Of the objective, for each row of d."""
        beta = d @ self.whitening.T
        return self._rises(beta) + np.einsum("kp,kp->k", beta @ self.problem.penalty, beta) / 2

    @cached_property
    def _rises(self) -> SmoothSums:
        design = PairDesign(self.problem.Z, np.eye(self.problem.count - 1))
        return SmoothSums(design, self.problem.data.weight > 0, self._rise, 1e-4)

    def _rise(self, changes: Array, rows: IntArray | slice) -> Array:
        """Of some cases' losses, less its linear part, for (fits, cases, classes - 1) changes of their predictors."""
        t, p = changes.transpose(2, 0, 1), self.p[:, rows]
        mean = np.einsum("kj,kfj->fj", p[1:], t)
        rises = np.einsum("kj,kfj->fj", p, _beyond_linear(np.concatenate([-mean[None], t - mean])))
        return np.log1p(rises) * self.problem.data.weight[rows]


def _beyond_linear(u: Array, terms: int | None = None) -> Array:
    if terms is None:
        return np.expm1(u) - u
    result = u * (1 / factorial(terms + 1))
    for power in range(terms, 1, -1):
        result += 1 / factorial(power)
        result *= u
    result *= u
    return result
