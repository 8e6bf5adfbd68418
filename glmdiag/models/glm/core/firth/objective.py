"""Firth's objective, ``sum_i W_i loss_i - log det(A) / 2``, and its derivatives.

W is the whole weight, ``v = mu (1 - mu)`` and ``A = X' diag(W v) X``. With z_i the rows whitened by A,
``q_i = z_i'z_i`` is the variance of a score, and ``h_i = W_i v_i q_i`` the hat value.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from glmdiag._typing import Array
from glmdiag.numerics.coordinates import Cholesky
from glmdiag.numerics.rows import Block, dense, gram, squared_norms

_NUMBERS_AT_ONCE = 1 << 20


def densified(block: Block) -> Block:
    return replace(block, X=dense(block.X))


@dataclass(frozen=True, eq=False)
class Penalised:
    """The objective at one beta, for a dense block."""

    block: Block
    beta: Array
    eta: Array
    mu: Array
    variance: Array  # v
    slope: Array  # mu - y
    factor: Cholesky  # of A
    z: Array
    q: Array

    @classmethod
    def at(cls, block: Block, beta: Array) -> "Penalised | None":
        """None where A is singular."""
        eta = block.scores(beta)
        mu, rest = special.expit(eta), special.expit(-eta)
        variance = mu * rest
        if (factor := Cholesky.of(gram(block.X, block.weight * variance))) is None:
            return None
        z, slope = block.X @ factor.whitening(), mu * (1 - block.y) - rest * block.y
        return cls(block, beta, eta, mu, variance, slope, factor, z, squared_norms(z))

    def hat(self) -> Array:
        return self.block.weight * self.variance * self.q

    def penalty(self) -> float:
        return -float(np.log(self.factor.lower.diagonal()).sum())

    def value(self) -> float:
        eta, y = self.eta, self.block.y
        losses = np.log1p(np.exp(-np.abs(eta))) + eta * ((eta > 0) - y)
        return float(self.block.weight @ losses) + self.penalty()

    def gradient(self) -> Array:
        return (self.block.weight * self.slope + self.hat() * (self.mu - 0.5)) @ self.block.X

    def augmented_information(self) -> Array:
        """That of the data with h/2 successes and h/2 failures added to each row."""
        return gram(self.block.X, (self.block.weight + self.hat()) * self.variance)

    def hessian(self) -> Array:
        own = self.block.weight * self.variance - self.hat() * (1 - 6 * self.variance) / 2
        slopes = self.block.X * self._information_slopes()[:, None]
        return gram(self.block.X, own) + slopes.T @ self._spread(self.z, slopes) / 2

    def pulls(self, points: Block) -> Array:
        """The gradient's derivative in the weight of each of `points`, which need not be in the data."""
        X, eta = dense(points.X), points.scores(self.beta)
        mu, rest, z = special.expit(eta), special.expit(-eta), X @ self.factor.whitening()
        own = mu * (1 - points.y) - rest * points.y + mu * rest * squared_norms(z) * (mu - 0.5)
        others = self._spread(z, self.block.X * self._information_slopes()[:, None])
        return own[:, None] * X + (mu * rest / 2)[:, None] * others

    def pulls_along(self, direction: Array) -> Array:
        """``pulls(block) @ direction``, at a cost of n p^2."""
        reach = self.block.X @ direction
        own = (self.slope + self.variance * self.q * (self.mu - 0.5)) * reach
        return own + self.variance / 2 * self.spread(self._information_slopes() * reach)

    def spread(self, values: Array) -> Array:
        """``sum_j (z_i'z_j)^2 values_j`` for each row i: how its weight takes leverage from the others."""
        return self._spread(self.z, values[:, None])[:, 0]

    def _information_slopes(self) -> Array:
        """The derivative of ``W v`` in the score."""
        return self.block.weight * self.variance * (1 - 2 * self.mu)

    def _spread(self, rows: Array, values: Array) -> Array:
        """`spread` at any whitened rows, for each column of `values`: by pairs of rows, or of columns."""
        (n, p), m, k = self.z.shape, len(rows), values.shape[1]
        if m * n * (p + k) < k * (m + n) * p * p:
            parts = np.array_split(rows, 1 + m * n // _NUMBERS_AT_ONCE)
            return np.concatenate([np.square(part @ self.z.T) @ values for part in parts])
        columns = [np.einsum("ip,ip->i", rows @ gram(self.z, each), rows) for each in values.T]
        return np.reshape(columns, (k, m)).T
