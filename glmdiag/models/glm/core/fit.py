"""Fitting a GLM: choose coordinates and a start, run Newton's method, and explain any failure."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from glmdiag._memory import memory_limit
from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.errors import FitError
from glmdiag.models.glm.core.losses import Loss
from glmdiag.models.glm.core.objective import DenseObjective
from glmdiag.models.glm.core.wide import find_dependences, fit_wide, is_wide
from glmdiag.numerics.coordinates import Cholesky, Coordinates, NullSpace, analyse, condition_limit
from glmdiag.numerics.newton import Minimum, minimise
from glmdiag.numerics.rows import Block, Rows, gram
from glmdiag.numerics.separation import find_separation, separated_rows, without_separated
from glmdiag.protocol import PARTIAL, Status


@dataclass(frozen=True)
class Estimate:
    """Where a fit ended. Under separation, the fit to the rows that are not separated: the finite limit."""

    coordinates: Coordinates
    beta: Array
    status: Status
    null: NullSpace | None = None  # among the problem's columns; None if the data determine them all
    escapes: tuple[NullSpace, ...] = ()  # separating directions, each for the rows left by those before
    factor: Cholesky | None = field(default=None, compare=False)  # of the observed Hessian, if at hand

    @property
    def coef(self) -> Array:
        return self.coordinates.to_coef(self.beta)

    @property
    def undetermined(self) -> BoolArray:
        return np.zeros(self.coordinates.width, bool) if self.null is None else self.null.involved

    def working_rows(self, loss: Loss, rows: Any) -> Any:
        """Rows in working coordinates; separated ones have weight 0, as they do in the limit."""
        for escape in self.escapes:
            rows = rows.map(partial(without_separated, loss, escape))
        return self.coordinates.rows(rows)

    def scores_of(self, X: Matrix, offset: Array | None) -> Array:
        """The linear predictor of any rows: NaN where the fit leaves it open, infinite where it is separated."""
        scores = self.coordinates.matrix(X) @ self.beta + (0.0 if offset is None else offset)
        if self.null is not None:
            scores[self.null.components(X).any(axis=1)] = np.nan
            if self.escapes and self.null.dimension == 1:
                heading = self.escapes[0].components(X)[:, 0]
                scores[heading != 0] = np.inf * heading[heading != 0]
        return scores

    def fitted_scores(self, loss: Loss, block: Block) -> Array:
        """`limit_scores` for the rows of positive weight, and `scores_of` for the others."""
        scores = self.scores_of(block.X, block.offset)
        return (
            scores
            if self.null is None
            else np.where(block.weight > 0, self.limit_scores(loss, block), scores)
        )

    def limit_scores(self, loss: Loss, block: Block) -> Array:
        """The linear predictor of fitted rows: infinite where they are separated."""
        scores = self.coordinates.block(block).scores(self.beta)
        for escape in reversed(self.escapes):
            separated = separated_rows(loss, escape, block)
            scores[separated] = np.inf * loss.escape(block.y[separated])
        return scores


@dataclass(frozen=True)
class Problem:
    """Minimise the weighted loss plus ``sum(ridge * coef**2) / 2``, over `columns`."""

    rows: Rows
    loss: Loss
    ridge: Array
    columns: IntArray
    precision: Array | None = None  # see `analyse`

    def analyse(self) -> tuple[Coordinates, NullSpace]:
        return analyse(self.rows, self.ridge, self.columns, self.precision)

    def solve(self, start: Estimate | None = None, working: Rows | None = None) -> Estimate:
        """Fit, from a nearby estimate if there is one; `working` is the rows in its coordinates, if at hand.

        Dependent columns give the status RANK_LOST.
        """
        if is_wide(self.rows) and (estimate := self._solve_wide(start)):
            return estimate
        if start is None and (few := self.rows.thinned()):
            start = replace(self, rows=few).solve()
        if start is not None and start.status == Status.OK:
            outcome = self._newton(start.coordinates, start.beta, working)
            if self._is_sound(outcome):
                return Estimate(start.coordinates, outcome.beta, Status.OK, factor=outcome.factor)
        elif start is not None and start.status in PARTIAL and self._loses_the_same(start):
            outcome = self._newton(start.coordinates, start.beta, start.working_rows(self.loss, self.rows))
            if self._is_sound(outcome):
                return replace(start, beta=outcome.beta, factor=outcome.factor)
        return self.solve_cold()

    def _loses_the_same(self, start: Estimate) -> bool:
        """Whether each separating direction of `start` still has rows, and the others still miss its null space."""
        rows = self.rows
        for escape in start.escapes:
            before, rows = rows, rows.map(partial(without_separated, self.loss, escape))
            if rows.reduce(_active_count) == before.reduce(_active_count):
                return False
        return start.null is not None and not rows.reduce(partial(_count_reaching, start.null))

    def _solve_wide(self, start: Estimate | None) -> Estimate | None:
        """Newton-CG. If it fails, only a Hessian can say why, so None hands over where one fits."""
        assert isinstance(self.rows, Block)
        unused = (self.rows.weight @ abs(self.rows.X) == 0) & (self.ridge == 0)
        empty, used = self.columns[unused[self.columns]], self.columns[~unused[self.columns]]
        null = NullSpace.among(empty, self.rows.width) if len(empty) else None
        can_factorise = 32 * len(self.columns) ** 2 <= memory_limit()
        if not self.ridge.any():
            found = find_dependences(self.rows, used)
            if found is None:
                unknown = NullSpace.among(self.columns, self.rows.width)
                nowhere = Coordinates(self.rows.width, used), np.full(len(used), np.nan)
                return None if can_factorise else Estimate(*nowhere, Status.RANK_LOST, unknown)
            used, directions = found
            if directions.size:
                basis = directions if null is None else np.hstack([null.basis, directions])
                null = NullSpace(basis, np.ones(self.rows.width))
        plain = Coordinates(self.rows.width, used)
        beta = None if start is None or start.status != Status.OK else plain.from_coef(start.coef)
        beta, status = fit_wide(plain.block(self.rows), self.loss, self.ridge[used], beta)
        if status != Status.OK:
            return None if can_factorise else Estimate(plain, beta, status)
        return Estimate(plain, beta, Status.OK if null is None else Status.RANK_LOST, null)

    def solve_cold(self) -> Estimate:
        coordinates, null = self.analyse()
        beta = self._first_guess(coordinates)
        lost, stalled = null if null.dimension else None, None
        for retry in (False, True, True):
            outcome = self._newton(coordinates, beta, patient=retry)
            if retry or not self._is_sound(outcome):
                coef = coordinates.to_coef(outcome.beta)
                if escape := find_separation(self.rows, self.loss, self.ridge, coordinates.columns, coef):
                    return self._limit(escape)
            if self._is_sound(outcome):
                status = Status.RANK_LOST if lost else Status.OK
                return Estimate(coordinates, outcome.beta, status, lost, factor=outcome.factor)
            stalled = stalled or Estimate(coordinates, outcome.beta, Status.NOT_CONVERGED, lost)
            if outcome.factor is None:
                break
            # The working weights, not the design, may be what is ill conditioned: whiten by them and go on.
            coordinates, beta = coordinates.whitened(outcome.factor), outcome.factor.lower.T @ outcome.beta
        assert stalled is not None
        return stalled

    def _limit(self, escape: NullSpace) -> Estimate:
        """The fit to the rows that `escape` leaves; it determines the coefficients that stay finite."""
        rest = self.rows.map(partial(without_separated, self.loss, escape))
        if rest.reduce(_active_count) == self.rows.reduce(_active_count):
            nowhere = Coordinates(self.rows.width, self.columns)
            return Estimate(nowhere, np.zeros(len(self.columns)), Status.NOT_CONVERGED)
        limit = replace(self, rows=rest).solve_cold()
        if limit.status == Status.NOT_CONVERGED:
            return limit
        return replace(limit, status=Status.SEPARATED, escapes=(escape, *limit.escapes))

    def _newton(
        self, coordinates: Coordinates, beta: Array, working: Rows | None = None, *, patient: bool = False
    ) -> Minimum:
        rows = coordinates.rows(self.rows) if working is None else working
        whitened = coordinates.whitening is not None
        objective = DenseObjective(rows, self.loss, coordinates.penalty(self.ridge), whitened)
        return minimise(objective, beta, patient=patient)

    def _is_sound(self, outcome: Minimum) -> bool:
        factor = outcome.factor
        return outcome.converged and factor is not None and factor.condition <= condition_limit(self.rows)

    def _first_guess(self, coordinates: Coordinates) -> Array:
        """One scoring step from means near the responses, as R takes; or from their average if that fails."""
        rows, penalty = coordinates.rows(self.rows), coordinates.penalty(self.ridge)
        origin = np.zeros(rows.width)
        if self.loss.quadratic or not rows.width:
            return origin
        weight, total = rows.reduce(partial(_guess_totals, self.loss))
        guesses = []
        for common_mean in (None, total / weight if weight else 0.5):
            products, target = rows.reduce(partial(_regress_guess, self.loss, common_mean))
            if factor := Cholesky.of(products + penalty):
                beta = factor.solve(target)
                guesses.append((rows.reduce(partial(total_loss, self.loss, beta)), beta))
        usable = [guess for guess in guesses if np.isfinite(guess[0])]
        return min(usable, key=lambda guess: guess[0])[1] if usable else origin


def first_fit(
    rows: Rows, loss: Loss, ridge: Array, precision: Array | None = None, kind: type[Problem] = Problem
) -> tuple[Problem, Estimate, NullSpace | None]:
    """Fit the full data. Dependent columns are no failure here: the later ones are aliased, as in R.

    Returns the problem without the aliased columns, its estimate, and the dependences.
    """
    problem = kind(rows, loss, ridge, np.arange(rows.width), precision)
    estimate = problem.solve()
    if estimate.status == Status.RANK_LOST and np.isnan(estimate.beta).any():
        raise FitError(
            f"Some of the {rows.width:,} columns depend on others, and there are too many to find which. "
            "Remove the redundant terms, or set lam > 0."
        )
    if estimate.null is None:
        _require_resolved_penalty(problem, estimate)
        return problem, estimate, None
    if estimate.status == Status.RANK_LOST:
        kept = replace(problem, columns=estimate.coordinates.columns)
        return kept, replace(estimate, status=Status.OK, null=None), estimate.null
    coordinates, aliases = problem.analyse()
    if not aliases.dimension:
        return problem, estimate, None
    problem = replace(problem, columns=coordinates.columns)
    return problem, problem.solve(), aliases


def _require_resolved_penalty(problem: Problem, estimate: Estimate) -> None:
    """Where columns are dependent, the penalty alone shares out their effect; rounding must not outweigh it."""
    if not problem.ridge.any() or estimate.coordinates.whitening is None or estimate.status != Status.OK:
        return
    _, null = analyse(problem.rows, np.zeros(len(problem.ridge)))
    stiffness = problem.ridge @ null.basis**2 / (null.column_norms**2 @ null.basis**2)
    pull = problem.ridge * estimate.coef
    # At the true optimum the penalty has no slope along a direction that leaves the scores as they are.
    unbalanced = np.abs(pull @ null.basis) > 1e-6 * (np.abs(pull) @ np.abs(null.basis))
    if (unbalanced & (stiffness < 1e-9)).any():
        raise FitError(
            f"Some columns depend on others, and lam={problem.ridge.max():g} is too small beside their size to decide "
            "how they share their effect. Rescale them, as with scale(), remove the redundant term, or raise lam."
        )


def total_loss(loss: Loss, beta: Array, block: Block) -> float:
    return float(block.weighted(loss.value(block.scores(beta), block.y)).sum())


def _active_count(block: Block) -> int:
    return int(np.count_nonzero(block.weight))


def _count_reaching(space: NullSpace, block: Block) -> int:
    return int(np.count_nonzero(block.weight * space.components(block.X).any(axis=1)))


def _guess_totals(loss: Loss, block: Block) -> tuple[float, float]:
    return block.weight.sum(), block.weighted(loss.family.first_guess(block.y, block.prior)).sum()


def _regress_guess(loss: Loss, common_mean: float | None, block: Block) -> tuple[Array, Array]:
    mu = (
        loss.family.first_guess(block.y, block.prior)
        if common_mean is None
        else np.full(len(block), common_mean)
    )
    eta = loss.link.predictor(mu)
    weights = block.weighted(loss.information(eta))
    return gram(block.X, weights), block.weighted(eta - block.offset, weights) @ block.X
