"""Mini-batch gradient descent on ``y'Hy/2 - y'rhs``, the loop inside every stochastic solver."""

import math

import numpy as np

from glmdiag._typing import Array
from glmdiag.solvers.cg import conjugate_gradient
from glmdiag.solvers.operator import NegativeCurvature
from glmdiag.solvers.system import System, norm

_POWER_ITERATIONS = 4
_PROBE_ITERATIONS = 30
_RUNAWAY = 1000.0


class Diverged(Exception):
    """The step is too long for this Hessian."""


def batch_curvature(system: System, batch_size: int, seed: int) -> float:
    """The largest eigenvalue of a batch's Hessian, estimated over batches that cover every case.

    It is the batches, not their mean, that make a step unstable, and one rare case can be enough.
    """
    rng = np.random.default_rng([seed, 1])
    n_batches = math.ceil(system.n / batch_size)
    largest = 0.0
    for cases in np.resize(rng.permutation(system.n), (n_batches, batch_size)):
        vector = rng.standard_normal(system.dim)
        for _ in range(_POWER_ITERATIONS):
            if vector.any():
                vector = system.batch_product(vector / norm(vector), cases)
        largest = max(largest, norm(vector))
    if largest == 0:
        raise NegativeCurvature
    return largest


def least_curvature(system: System, seed: int) -> float:
    """H's smallest eigenvalue, estimated from above by one rough step of inverse iteration."""
    probe = np.random.default_rng([seed, 2]).standard_normal(system.dim)
    # Any one eigenvector holds about 1 / sqrt(dim) of the probe, so this tolerance cannot overlook it.
    tol = 0.03 / math.sqrt(system.dim)
    x = conjugate_gradient(system.product, probe, diagonal=None, tol=tol, max_iter=_PROBE_ITERATIONS).x
    return float(x @ probe / (x @ x))


class Descent:
    """Steps of a fixed length on random batches, and what the iterates reveal about the curvature."""

    def __init__(self, system: System, batch_size: int, step: float, seed: int) -> None:
        self.system, self.batch_size, self.step = system, batch_size, step
        self._flattest = 1 / step  # The least curvature met so far; H's least eigenvalue is no larger.
        self._rng = np.random.default_rng([seed, 0])
        self.spent = 0  # Per-case products, apart from those that estimate curvature.
        self._best_length = 1.0
        self._last = np.zeros(system.dim), system.rhs

    def note_curvature(self, curvature: float) -> None:
        """Take account of a direction in which H has this curvature."""
        self._flattest = min(self._flattest, curvature)

    @property
    def relaxation_steps(self) -> float:
        """About how many steps shrink the error by a factor of e in the flattest direction."""
        return 1 / (self.step * self._flattest)

    def walk(self, start: Array, rhs: Array, steps: int) -> tuple[Array, Array]:
        """Take `steps` steps towards ``H^-1 rhs``; return the last iterate and the mean of all of them."""
        y, total = start.copy(), np.zeros_like(start)
        # No stable iteration gets further than it would by going straight ahead with nothing in its way.
        reach = _RUNAWAY * (norm(start) + steps * self.step * norm(rhs))
        for _ in range(steps):
            y += self.step * (rhs - self._noisy_product(y))
            total += y
            if norm(y) > reach:
                y /= norm(y)
                raise NegativeCurvature if y @ self.system.product(y) <= 0 else Diverged
        self.spent += steps * self.batch_size
        return y, total / steps

    def check(self, y: Array) -> Array:
        """The true residual at `y`, from one pass, which also tells of curvature and divergence."""
        residual = self.system.residual(y)
        self.spent += self.system.n
        energy, length = y @ (self.system.rhs - residual), norm(residual)
        if energy <= 0:
            raise NegativeCurvature
        if length > 10 and energy > 2 * y @ self.system.rhs:  # The objective is worse than at y = 0.
            raise Diverged
        # Moves that gain nothing may be rounding noise, which says nothing about the curvature.
        if length < self._best_length:
            move, image = y - self._last[0], self._last[1] - residual
            if move @ image > 0:
                self.note_curvature(move @ image / (move @ move))
            self._best_length = length
        self._last = y, residual
        return residual

    def _noisy_product(self, y: Array) -> Array:
        if self.batch_size == self.system.n:
            return self.system.product(y)
        return self.system.batch_product(y, self._rng.integers(self.system.n, size=self.batch_size))
