"""Newton's method with step halving. It stops on the size of the step, never on the gradient alone.

Under separation the gradient vanishes while the steps stay large, so a rule on the gradient or on the
deviance would report convergence at arbitrary coefficients.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from glmdiag._typing import Array
from glmdiag._work import stop_if_interrupted
from glmdiag.numerics.coordinates import Cholesky

_MAX_STEPS = 100
_MAX_HALVINGS = 40
_LAST_STEP = 3e-6  # convergence is quadratic, so the step after one this small reaches rounding level
_SAFE_STEP = 1e-4  # a step this small is taken on trust: its gain can be below the objective's rounding


@dataclass(frozen=True)
class Point:
    """What one pass learns about the objective at beta."""

    beta: Array
    value: float
    gradient: Array
    hessian: Any  # in whatever form the objective's `direction` wants
    moved: float  # how far the step to here changed any score, in the link's units


@dataclass(frozen=True)
class Direction:
    step: Array
    newton: bool  # False where the observed Hessian was indefinite and Fisher scoring stood in
    factor: Cholesky | None = None


@dataclass(frozen=True)
class Minimum:
    beta: Array
    converged: bool
    factor: Cholesky | None = None  # of the last Hessian


class LossShape(Protocol):
    @property
    def quadratic(self) -> bool:
        """Whether one step reaches the minimum."""

    @property
    def canonical(self) -> bool:
        """Whether Fisher's information is the Hessian."""


class Objective(Protocol):
    @property
    def loss(self) -> LossShape: ...

    def evaluate(self, beta: Array, last: Point | None) -> Point:
        """Make a pass at beta, having come from `last`."""

    def direction(self, point: Point, scoring: bool = False) -> Direction | None:
        """Newton's step, or Fisher's if need be or if `scoring`; None if the Hessian is singular."""


def minimise(objective: Objective, start: Array, *, patient: bool = False) -> Minimum:
    """Run to convergence. Unless `patient`, give up once the objective is flat and the steps are not small."""
    point = objective.evaluate(start, None)
    flat = 1e-11 * point.value
    settled, factor, halvings = False, None, 0
    for _ in range(_MAX_STEPS if np.isfinite(point.value) else 0):
        stop_if_interrupted()
        direction = objective.direction(point)
        if direction is None:
            break
        factor = direction.factor
        if settled and direction.newton:
            return Minimum(point.beta + direction.step, True, factor)
        following, halvings = _line_search(objective, point, direction.step, halvings)
        if following is None and direction.newton and not objective.loss.canonical:
            # Observed curvatures can cancel to almost nothing, and no halving tames the step that results.
            direction = objective.direction(point, scoring=True) or direction
            following, halvings = _line_search(objective, point, direction.step, halvings)
        if following is None:
            break
        settled = objective.loss.quadratic or (
            not halvings and direction.newton and following.moved <= _LAST_STEP
        )
        drifting = not settled and following.moved > 1e-3 and -point.gradient @ direction.step <= flat
        point = following
        if drifting and not patient:
            break
    return Minimum(point.beta, False, factor)


def _line_search(objective: Objective, point: Point, step: Array, last: int) -> tuple[Point | None, int]:
    """Halve the step until the objective exists and is no worse; also say how often.

    At the edge of the domain each search takes about as many halvings as the `last`, and longer steps all leave it.
    """
    outside = last > 3 and not np.isfinite(
        objective.evaluate(point.beta + step / 2 ** (last - 1), point).value
    )
    for halvings in range(last if outside else 0, _MAX_HALVINGS):
        trial = objective.evaluate(point.beta + step / 2**halvings, point)
        no_worse = trial.value <= point.value + 1e-13 * abs(point.value)
        trusted = objective.loss.quadratic or (halvings == 0 and trial.moved < _SAFE_STEP)
        if np.isfinite(trial.value) and np.isfinite(trial.gradient).all() and (no_worse or trusted):
            return trial, halvings
    return None, _MAX_HALVINGS
