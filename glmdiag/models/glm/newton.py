"""Newton's method with step halving. It stops on the size of the step, never on the gradient alone.

Under separation the gradient vanishes while the steps stay large, so a rule on the gradient or on the
deviance would report convergence at arbitrary coefficients.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from glmdiag._typing import Array
from glmdiag.models.glm.coordinates import Factor
from glmdiag.models.glm.losses import Loss
from glmdiag.models.glm.rows import Block, Rows, gram

_MAX_STEPS = 100
_MAX_HALVINGS = 40
_LAST_STEP = 3e-6  # convergence is quadratic, so the step after one this small reaches rounding level
_SAFE_STEP = 1e-4  # a step this small is taken on trust: its gain can be below the objective's rounding


@dataclass(frozen=True)
class Point:
    """What one pass learns about the objective at theta."""

    theta: Array
    value: float
    gradient: Array
    hessian: Any  # in whatever form the objective's `direction` wants
    moved: float  # how far the step to here changed any score, in the link's units


@dataclass(frozen=True)
class Direction:
    step: Array
    newton: bool  # False where the observed Hessian was indefinite and Fisher scoring stood in
    factor: Factor | None = None


@dataclass(frozen=True)
class Outcome:
    theta: Array
    converged: bool
    factor: Factor | None = None  # of the last Hessian


class Objective(Protocol):
    @property
    def loss(self) -> Loss: ...

    def evaluate(self, theta: Array, last: Point | None) -> Point:
        """Make a pass at theta, having come from `last`."""

    def direction(self, point: Point, scoring: bool = False) -> Direction | None:
        """Newton's step, or Fisher's if need be or if `scoring`; None if the Hessian is singular."""


def minimise(objective: Objective, start: Array, *, patient: bool = False) -> Outcome:
    """Run to convergence. Unless `patient`, give up once the objective is flat and the steps are not small."""
    point = objective.evaluate(start, None)
    flat = 1e-11 * point.value
    settled, factor = False, None
    for _ in range(_MAX_STEPS if np.isfinite(point.value) else 0):
        direction = objective.direction(point)
        if direction is None:
            break
        factor = direction.factor
        if settled and direction.newton:
            return Outcome(point.theta + direction.step, True, factor)
        following, full_step = _line_search(objective, point, direction.step)
        if following is None and direction.newton and not objective.loss.canonical:
            # Observed curvatures can cancel to almost nothing, and no halving tames the step that results.
            direction = objective.direction(point, scoring=True) or direction
            following, full_step = _line_search(objective, point, direction.step)
        if following is None:
            break
        settled = objective.loss.quadratic or (
            full_step and direction.newton and following.moved <= _LAST_STEP
        )
        drifting = not settled and following.moved > 1e-3 and -point.gradient @ direction.step <= flat
        point = following
        if drifting and not patient:
            break
    return Outcome(point.theta, False, factor)


def _line_search(objective: Objective, point: Point, step: Array) -> tuple[Point | None, bool]:
    """Halve the step until the objective exists and is no worse; also say whether the first try did."""
    for halvings in range(_MAX_HALVINGS):
        trial = objective.evaluate(point.theta + step / 2**halvings, point)
        no_worse = trial.value <= point.value + 1e-13 * abs(point.value)
        trusted = objective.loss.quadratic or (halvings == 0 and trial.moved < _SAFE_STEP)
        if np.isfinite(trial.value) and np.isfinite(trial.gradient).all() and (no_worse or trusted):
            return trial, halvings == 0
    return None, False


@dataclass(frozen=True)
class DenseObjective:
    """The objective with its Hessian summed over blocks and factorised."""

    rows: Rows
    loss: Loss
    penalty: Array
    whitened: bool  # then the columns' units are comparable, and a vanishing one is a loss of rank

    def evaluate(self, theta: Array, last: Point | None) -> Point:
        known = last is not None and self.loss.quadratic
        step = None if last is None or known else theta - last.theta
        one_pass = partial(_newton_pass, self.loss, theta, step, not known)
        value, gradient, hessian, moved = self.rows.reduce(one_pass, _combine)
        pull = self.penalty @ theta
        point = Point(theta, value + theta @ pull / 2, gradient + pull, None, moved)
        if last is not None and known:
            return replace(point, hessian=last.hessian)
        return replace(point, hessian=self._factor(hessian) if np.isfinite(value) else None)

    def direction(self, point: Point, scoring: bool = False) -> Direction | None:
        factor = None if scoring else point.hessian
        if factor is None and not self.loss.canonical:
            factor = self._factor(self.rows.reduce(partial(_expected_information, self.loss, point.theta)))
        if factor is None:
            return None
        return Direction(-factor.solve(point.gradient), factor is point.hessian, factor)

    def _factor(self, information: Array) -> Factor | None:
        return Factor.of(information + self.penalty, rescale=not self.whitened)


def largest_move(loss: Loss, block: Block, eta: Array, step: Array | None) -> float:
    """The largest change that `step` made to an active row's score, in the link's units."""
    if step is None:
        return np.inf
    moves = np.abs(block.X @ step) / loss.link.unit(eta)
    return float((moves if block.all_active else moves[block.weight > 0]).max(initial=0.0))


def _expected_information(loss: Loss, theta: Array, block: Block) -> Array:
    """X'WX."""
    return gram(block.X, block.weighted(loss.information(block.scores(theta))))


def _newton_pass(loss: Loss, theta: Array, step: Array | None, with_hessian: bool, block: Block) -> tuple:
    eta = block.scores(theta)
    value, slope, curvature = map(block.weighted, loss.terms(eta, block.y))
    hessian = gram(block.X, curvature) if with_hessian else 0.0
    return value.sum(), block.X.T.dot(slope), hessian, largest_move(loss, block, eta, step)


def _combine(first: tuple, second: tuple) -> tuple:
    return first[0] + second[0], first[1] + second[1], first[2] + second[2], max(first[3], second[3])
