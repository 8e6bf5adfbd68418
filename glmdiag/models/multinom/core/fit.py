"""Fitting a multinomial logit. Where no finite estimate exists, the fit is the limit that the likelihood tends to."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.multinom.core.contrasts import Contrasts, OwnClassWins
from glmdiag.models.multinom.core.problem import Objective, Problem
from glmdiag.numerics.coordinates import Cholesky, NullSpace, analyse
from glmdiag.numerics.newton import Minimum, minimise
from glmdiag.numerics.separation import find_separation, separated_rows
from glmdiag.protocol import Status

_WELL_CONDITIONED, _SINGULAR = 1e6, 1e14


@dataclass(frozen=True, eq=False)
class Estimate:
    theta: Array
    converged: bool
    possible: BoolArray | None = None  # (classes, n): False where a probability is 0 in the limit
    basis: Array | None = None  # see `Objective`
    null: NullSpace | None = None  # of `coef`, without the aliased columns
    factor: Cholesky | None = None

    def objective(self, problem: Problem) -> Objective:
        return Objective(problem, self.possible, self.basis)

    def separated(self, problem: Problem) -> BoolArray:
        """(classes, n): the classes that have cases, and yet are ruled out for an active one."""
        ruled_out = np.zeros_like(problem.own) if self.possible is None else ~self.possible
        return ruled_out & problem.present[:, None] & (problem.data.weight > 0)

    def status(self, problem: Problem) -> Status:
        if not self.converged:
            return Status.NOT_CONVERGED
        if not problem.present.all():
            return Status.CLASS_LOST
        if self.possible is not None and self.separated(problem).any():
            return Status.SEPARATED
        return Status.OK if self.null is None else Status.RANK_LOST


def solve(problem: Problem, near: tuple[Problem, Estimate] | None = None) -> Estimate:
    """Fit, starting if possible from the fit to other case weights."""
    start, limit = Estimate(np.zeros((problem.count - 1) * problem.Z.shape[1]), True), _WELL_CONDITIONED
    if near is not None and _serves_as_start(problem, *near):
        start = near[1]
        limit = max(limit, 10 * start.factor.condition if start.factor else 0.0)
        if np.array_equal(problem.data.weight > 0, near[0].data.weight > 0):  # and so the same separations
            outcome = minimise(start.objective(problem), start.theta, patient=True)
            return replace(
                start, theta=outcome.beta, converged=_is_sound(outcome, _SINGULAR), factor=outcome.factor
            )
    if start.possible is not None or problem.present.all():
        outcome = minimise(start.objective(problem), start.theta)
        if _is_sound(outcome, limit):
            return replace(start, theta=outcome.beta, factor=outcome.factor)
    possible = (problem.present[:, None] | problem.own) if start.possible is None else start.possible
    return _solve_in_the_limit(problem, possible)


def _serves_as_start(problem: Problem, other: Problem, estimate: Estimate) -> bool:
    """What is separated stays so when cases go, but perhaps not when they come."""
    fewer = not problem.data.weight[other.data.weight == 0].any()
    same_classes = np.array_equal(problem.present, other.present)
    return estimate.converged and (estimate.possible is None or (fewer and same_classes))


def _is_sound(outcome: Minimum, limit: float = _WELL_CONDITIONED) -> bool:
    return outcome.converged and outcome.factor is not None and outcome.factor.condition <= limit


def _solve_in_the_limit(problem: Problem, possible: BoolArray) -> Estimate:
    while True:
        rows = _contrasts(problem, possible)
        kept, null = analyse(
            rows, np.zeros(rows.width), _columns(problem), np.tile(problem.precision, problem.count - 1)
        )
        basis = _basis(problem, kept.columns) if null.dimension else None
        objective, theta = Objective(problem, possible, basis), np.zeros(len(kept.columns))
        for patient in (False, True):
            outcome = minimise(objective, theta, patient=patient)
            theta, coef = outcome.beta, problem.to_coef(objective.beta(outcome.beta))
            settled = _is_sound(outcome) or problem.ridge.any()
            ruled_out = np.zeros_like(possible) if settled else _ruled_out(problem, rows, kept.columns, coef)
            if ruled_out.any() or outcome.converged:
                break
        if not ruled_out.any():
            parts = None if possible.all() else possible, basis, null if null.dimension else None
            return Estimate(theta, _is_sound(outcome, _SINGULAR), *parts, outcome.factor)
        possible = possible & ~ruled_out


def _contrasts(problem: Problem, possible: BoolArray) -> Contrasts:
    if not problem.ridge.any():
        return Contrasts(problem.data.X, problem.classes, problem.data.weight * (possible & ~problem.own))
    # A penalty determines every difference between classes that have cases.
    first, width = problem.present.argmax(), problem.data.width
    others = problem.present & (np.arange(problem.count) != first)
    return Contrasts(np.eye(width), np.full(width, first), np.outer(others, np.ones(width)))


def _columns(problem: Problem) -> IntArray:
    return (problem.coordinates.columns + problem.data.width * np.arange(problem.count - 1)[:, None]).ravel()


def _basis(problem: Problem, kept: IntArray) -> Array:
    """Orthonormal directions of beta that move only the coefficients `kept`."""
    coordinates = problem.coordinates
    of_one_class = coordinates.from_coef(np.eye(coordinates.width))
    return np.asarray(np.linalg.qr(np.kron(np.eye(problem.count - 1), of_one_class)[:, kept])[0])


def _ruled_out(problem: Problem, rows: Contrasts, columns: IntArray, coef: Array) -> BoolArray:
    """(classes, n): the probabilities that some direction takes to 0, with no case the worse for it."""
    ruled_out, loss = rows.weights > 0, OwnClassWins()
    eta = np.pad(problem.by_class(coef) @ problem.data.X.T, ((1, 0), (0, 0)))
    if ((eta * problem.own).sum(axis=0) - eta)[ruled_out].min(initial=np.inf) > 1:
        return ruled_out  # the stalled fit is itself such a direction, for all of them
    escape = find_separation(rows, loss, np.zeros(len(coef)), columns, coef)
    ruled_out[ruled_out] = escape is not None and rows.reduce(
        partial(separated_rows, loss, escape), np.append
    )
    return ruled_out
