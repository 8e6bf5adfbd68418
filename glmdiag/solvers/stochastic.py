"""The solvers that step on mini-batches: SGD, SVRG and accelerated SVRG."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from glmdiag._checks import number, whole_number
from glmdiag.errors import FitError
from glmdiag.solvers.cache import cached
from glmdiag.solvers.descent import Descent, Diverged, batch_curvature, least_curvature
from glmdiag.solvers.system import BaseSolver, Outcome, System, norm

_FEWEST_STEPS = 16  # between checks; fewer would average away too little noise
_SAFETY = 5  # how many times the predicted cost a solve may take
# The default budget never exceeds so many passes, unless the problem is small enough for these limits.
_MOST_PASSES, _CHEAP_STEPS, _CHEAP_OPERATIONS = 500, 300_000, 4e8


@dataclass(frozen=True, kw_only=True)
class _Stochastic(BaseSolver):
    """Choosing the batch, the step and the budget."""

    batch_size: int | None = None
    step: float | None = None
    max_passes: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for setting in ("batch_size", "max_passes"):
            if getattr(self, setting) is not None:
                whole_number(setting, getattr(self, setting))
        if self.step is not None:
            number("step", self.step, 0, strict=True)
        whole_number("seed", self.seed, 0)

    def _run(self, system: System, tol: float) -> Outcome:
        batch_size = min(self.batch_size or self._default_batch_size(system.n), system.n)
        for step in [self.step] if self.step else self._steps_to_try(system, batch_size):
            try:
                return self._iterate(Descent(system, batch_size, step, self.seed), tol)
            except Diverged:
                continue
        fix = "Leave step unset, so that it is estimated" if self.step else "Set a larger batch_size"
        raise FitError(f'The {self.name} solver diverged with step={step:.3g}. {fix}, or use solver="cg".')

    def _steps_to_try(self, system: System, batch_size: int) -> list[float]:
        """The first step suits convex losses; the others are for cases whose own Hessians are indefinite."""
        settings = batch_size, self.seed, system.is_scaled
        curvature = cached(
            system.operator,
            "batch curvature",
            settings,
            lambda: batch_curvature(system, batch_size, self.seed),
        )
        return [0.5 / curvature / 4**attempt for attempt in range(3)]

    def _steps_left(self, descent: Descent, predicted_cost: float) -> int:
        """How many more steps the budget allows, once the pass that will check them is set aside."""
        n, dim, batch_size = descent.system.n, descent.system.dim, descent.batch_size
        if self.max_passes:
            budget = float(self.max_passes * n)
        else:
            ceiling = max(_MOST_PASSES * n, min(_CHEAP_STEPS * batch_size, _CHEAP_OPERATIONS / dim))
            budget = min(_SAFETY * predicted_cost, ceiling)
        return int((budget - descent.spent - n) // batch_size)

    def _first_steps(self, descent: Descent) -> int:
        """A pass's worth of steps if the budget allows, and never none."""
        return max(min(_steps_per_pass(descent), self._steps_left(descent, math.inf)), 1)

    def _advice(self, descent: Descent) -> str:
        passes = 10 * math.ceil(descent.spent / descent.system.n)
        return (
            f"Allow more with gd.solvers.{type(self).__name__}(max_passes={passes}), raise tol if the "
            'residual in .history has stopped falling, or use solver="cg".'
        )

    def _default_batch_size(self, n: int) -> int:
        return min(max(math.isqrt(n), 32), 1024)

    @abstractmethod
    def _iterate(self, descent: Descent, tol: float) -> Outcome:
        """Solve with the given step, or raise `Diverged`."""

    @abstractmethod
    def _predicted_cost(self, descent: Descent, tol: float) -> float:
        """The per-case products that theory asks for, given the curvature met so far."""


def _steps_per_pass(descent: Descent) -> int:
    return max(descent.system.n // descent.batch_size, _FEWEST_STEPS)


@dataclass(frozen=True, kw_only=True)
class SGD(_Stochastic):
    """Solve ``H x = v`` roughly, by stochastic gradient descent.

    Each step is ``x += step * (v - H_B x)`` for a random batch B, and the answer is the mean of the
    second half of the iterates. The error falls only as the square root of the work, so expect about
    two digits.

    Parameters
    ----------
    tol : float, optional
        The scaled relative residual to reach; 0.01 by default. The answer must also have settled,
        even in the direction in which H is flattest.
    precondition : bool, default True
        Whether to scale H to a unit diagonal, where the model gives it.
    batch_size : int, optional
        Cases per step; 256 by default. A batch of n or more is the whole data.
    step : float, optional
        The step on the scaled H. By default ``0.5 / L``, where L is the largest curvature of a batch.
    max_passes : int, optional
        The budget, in passes over the data, apart from estimating curvature, which sets its default.
    seed : int, default 0
        Fixes the batches.

    Examples
    --------
    >>> influence = gd.lm("y ~ x", gd.datasets.load("cloth")).influence(solver=SGD())
    >>> influence.solve([1, 0]).x.round(0).tolist()
    [9.0, -1.0]
    """

    name: ClassVar[str] = "sgd"
    _default_tol: ClassVar[float] = 1e-2

    def _default_batch_size(self, n: int) -> int:
        return 256  # Noise, not the number of steps, limits SGD, so large batches cost nothing.

    def _iterate(self, descent: Descent, tol: float) -> Outcome:
        system = descent.system
        settings = self.seed, system.is_scaled
        descent.note_curvature(
            cached(system.operator, "least curvature", settings, lambda: least_curvature(system, self.seed))
        )
        last = mean = np.zeros(system.dim)
        done = averaged = 0
        steps = self._first_steps(descent)
        while steps >= 1:
            last, tail = descent.walk(last, system.rhs, steps)
            # A round that doubles the work is the tail by itself; one cut short joins the round before.
            averaged = steps if steps >= done else averaged + steps
            drift = tail - mean
            mean, done = mean + drift * (steps / averaged), done + steps
            residual = descent.check(mean)
            # A residual this loose can hide a large error in a flat direction, so wait for that to relax.
            relaxed = done >= -1.5 * math.log(tol) * descent.relaxation_steps
            settled = relaxed and norm(drift) <= 5 * tol * norm(mean)
            if norm(residual) <= tol and settled:
                return Outcome(mean, residual, None)
            steps = min(done, self._steps_left(descent, self._predicted_cost(descent, tol)))
        moving = "" if settled else "The answer is still moving. "
        return Outcome(mean, residual, moving + self._advice(descent))

    def _predicted_cost(self, descent: Descent, tol: float) -> float:
        steps = descent.relaxation_steps / tol**2 + 4 * _steps_per_pass(descent)
        return steps * descent.batch_size


@dataclass(frozen=True, kw_only=True)
class SVRG(_Stochastic):
    """Solve ``H x = v`` by the stochastic variance-reduced gradient method.

    An epoch takes the residual ``r = v - H x`` from all cases, and then about one pass of steps
    ``d += step * (r - H_B d)`` on random batches B. The mean of their second half is added to x. The
    noise shrinks with r, so the cost is of order ``(n + kappa) log(1 / tol)`` per-case products.

    Parameters
    ----------
    tol : float, optional
        The scaled relative residual to reach; 1e-8 by default.
    precondition : bool, default True
        Whether to scale H to a unit diagonal, where the model gives it.
    batch_size : int, optional
        Cases per step. By default ``sqrt(n)``, but from 32 to 1,024. A batch of n or more is the whole data.
    step, max_passes, seed : optional
        As in `SGD`.

    Examples
    --------
    >>> influence = gd.lm("y ~ x", gd.datasets.load("cloth")).influence(solver=SVRG())
    >>> influence.solve([1, 0]).x.round(2).tolist()
    [8.98, -1.36]
    """

    name: ClassVar[str] = "svrg"
    _default_tol: ClassVar[float] = 1e-8
    _accelerated: ClassVar[bool] = False

    def _iterate(self, descent: Descent, tol: float) -> Outcome:
        system, epoch_steps = descent.system, _steps_per_pass(descent)
        y, residual = np.zeros(system.dim), system.rhs
        anchor, anchor_residual = y, residual
        streak = 0  # epochs since the momentum was last dropped
        steps = self._first_steps(descent)
        while steps >= 1:
            correction = np.zeros(system.dim)
            for part in filter(None, (steps // 2, steps - steps // 2)):
                correction, tail = descent.walk(correction, anchor_residual, part)
            y, previous, previous_residual = anchor + tail, y, residual
            residual = descent.check(y)
            if norm(residual) <= tol:
                return Outcome(y, residual, None)
            still_downhill = residual @ (y - previous) > 0
            streak = streak + 1 if self._accelerated and still_downhill else 0
            momentum = streak / (streak + 3)
            # The residual is linear in y, so the anchor's own needs no pass.
            anchor = y + momentum * (y - previous)
            anchor_residual = residual + momentum * (residual - previous_residual)
            steps = min(epoch_steps, self._steps_left(descent, self._predicted_cost(descent, tol)))
        return Outcome(y, residual, self._advice(descent))

    def _predicted_cost(self, descent: Descent, tol: float) -> float:
        steps = _steps_per_pass(descent)
        slowness = descent.relaxation_steps / steps
        epochs = (1 + (math.sqrt(slowness) if self._accelerated else slowness)) * (1 - math.log(tol))
        return epochs * (descent.system.n + steps * descent.batch_size)


@dataclass(frozen=True, kw_only=True)
class AcceleratedSVRG(SVRG):
    """Solve ``H x = v`` by `SVRG` with Nesterov's momentum between epochs.

    Epoch k + 1 starts from ``x_k + k / (k + 3) (x_k - x_(k-1))``, and k returns to 0 whenever the last
    move overshot, so the smallest eigenvalue need not be known. The number of epochs then grows as
    ``sqrt(kappa / n)`` instead of ``kappa / n``, which pays when H is ill conditioned.

    Parameters
    ----------
    tol, precondition, batch_size, step, max_passes, seed : optional
        As in `SVRG`.

    Examples
    --------
    >>> influence = gd.lm("y ~ x", gd.datasets.load("cloth")).influence(solver=AcceleratedSVRG())
    >>> influence.solve([1, 0]).x.round(2).tolist()
    [8.98, -1.36]
    """

    name: ClassVar[str] = "accelerated_svrg"
    _accelerated: ClassVar[bool] = True
