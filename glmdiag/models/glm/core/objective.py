"""A GLM's objective as Newton's method takes it, from passes over blocks of rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmdiag._typing import Array
from glmdiag.models.glm.core.losses import Loss
from glmdiag.numerics.coordinates import Cholesky
from glmdiag.numerics.newton import Direction, Point
from glmdiag.numerics.rows import Block, Rows, gram


@dataclass(frozen=True)
class DenseObjective:
    """The objective with its Hessian summed over blocks and factorised."""

    rows: Rows
    loss: Loss
    penalty: Array
    whitened: bool  # then the columns' units are comparable, and a vanishing one is a loss of rank

    def evaluate(self, beta: Array, last: Point | None) -> Point:
        known = last is not None and self.loss.quadratic
        step = None if last is None or known else beta - last.beta
        one_pass = partial(_newton_pass, self.loss, beta, step, not known)
        value, gradient, hessian, moved = self.rows.reduce(one_pass, _combine)
        pull = self.penalty @ beta
        point = Point(beta, value + beta @ pull / 2, gradient + pull, None, moved)
        if last is not None and known:
            return replace(point, hessian=last.hessian)
        return replace(point, hessian=self._factor(hessian) if np.isfinite(value) else None)

    def direction(self, point: Point, scoring: bool = False) -> Direction | None:
        factor = None if scoring else point.hessian
        if factor is None and not self.loss.canonical:
            factor = self._factor(self.rows.reduce(partial(_expected_information, self.loss, point.beta)))
        if factor is None:
            return None
        return Direction(-factor.solve(point.gradient), factor is point.hessian, factor)

    def _factor(self, information: Array) -> Cholesky | None:
        return Cholesky.of(information + self.penalty, rescale=not self.whitened)


def largest_move(loss: Loss, block: Block, eta: Array, step: Array | None) -> float:
    """The largest change that `step` made to an active row's score, in the link's units."""
    if step is None:
        return np.inf
    moves = np.abs(block.X @ step) / loss.link.unit(eta)
    return float((moves if block.all_active else moves[block.weight > 0]).max(initial=0.0))


def _expected_information(loss: Loss, beta: Array, block: Block) -> Array:
    """X'WX."""
    return gram(block.X, block.weighted(loss.information(block.scores(beta))))


def _newton_pass(loss: Loss, beta: Array, step: Array | None, with_hessian: bool, block: Block) -> tuple:
    eta = block.scores(beta)
    value, slope, curvature = map(block.weighted, loss.terms(eta, block.y))
    hessian = gram(block.X, curvature) if with_hessian else 0.0
    return value.sum(), block.X.T.dot(slope), hessian, largest_move(loss, block, eta, step)


def _combine(first: tuple, second: tuple) -> tuple:
    return first[0] + second[0], first[1] + second[1], first[2] + second[2], max(first[3], second[3])
