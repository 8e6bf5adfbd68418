"""A GLM's capabilities. `protocol` says what each member means."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.classical import NEARLY_ONE
from glmdiag.models.glm.core.families import Binomial
from glmdiag.models.glm.core.losses import Loss, Terms
from glmdiag.models.glm.core.paths import GlmShifts
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.numerics.removal import Removal, padded
from glmdiag.numerics.row_sums import SmoothSums
from glmdiag.numerics.rows import Block
from glmdiag.protocol import LinearShifts, SecondOrder, Shifts, Status


class _OfCases:
    def __init__(self, cases: FittedCases) -> None:
        self._cases, self._fit = cases, cases.inference


class GlmPredictor(_OfCases):
    @cached_property
    def scores(self) -> Array:
        estimate = self._fit.estimate
        return (
            self._cases.eta
            if estimate.null is None
            else estimate.fitted_scores(self._fit.loss, self._cases.data)
        )

    @cached_property
    def signs(self) -> Array | None:
        y = self._cases.data.y
        return 2 * y - 1 if isinstance(self._fit.loss.family, Binomial) and not np.any(y * (1 - y)) else None

    @property
    def threshold(self) -> float:
        return float(self._fit.loss.link.predictor(np.asarray(0.5))) + 1e-12

    def features(self, X: Matrix) -> Matrix:
        return X

    def scores_of(self, X: Matrix, offset: Array | None) -> Array:
        return self._fit.estimate.scores_of(X, offset)


@dataclass(frozen=True, eq=False)
class HalfDeviance:
    loss: Loss
    y: Array
    piecewise_linear = False

    @np.errstate(all="ignore")
    def value(self, scores: Array, y: Array) -> Array:
        return self.loss.value(scores, y)

    @np.errstate(all="ignore")
    def slope(self, scores: Array, y: Array, direction: Array | None = None) -> Array:
        return self.loss.slope(scores, y)


class GlmLikelihood(_OfCases):
    """Cook's metric and the likelihood displacement, which both measure a shift in units of the dispersion."""

    def distance(self, shifts: Shifts) -> Array:
        return self._squared_size(shifts, self._fit.expected.factor.lower) / self._fit.rank

    def curvature(self, slopes: Shifts) -> Array:
        return 2 * self._squared_size(slopes, self._fit.observed.factor.lower)

    def displacement(self, shifts: Shifts) -> Array:
        assert isinstance(shifts, LinearShifts)
        fit, moves = self._fit, shifts.moves
        if fit.loss.quadratic:
            return self.curvature(shifts) / 2
        if self._cases.complete:
            rise = self._rises(moves)
        else:
            rise = fit.rows.reduce(partial(_rise_of_block, fit.loss, fit.beta, moves), split=False)
        penalty = np.square(fit.coordinates.to_coef(moves)) @ fit.problem.ridge
        return (2 * rise + penalty) / (fit.dispersion or np.nan)

    @cached_property
    def _rises(self) -> SmoothSums:
        return _rises(self._fit.loss, self._fit.beta, self._cases.block)

    def _squared_size(self, shifts: Shifts, root: Array) -> Array:
        assert isinstance(shifts, LinearShifts)
        return np.square(shifts.moves @ root).sum(axis=1) / (self._fit.dispersion or np.nan)


def _rises(loss: Loss, beta: Array, block: Block) -> SmoothSums:
    """Of the summed loss, less its linear part, for any changes of beta."""
    eta = block.scores(beta)
    unit = np.broadcast_to(loss.link.unit(eta), eta.shape)
    by_row = eta, block.y, block.weight, 5e-3 * unit, *loss.terms(eta, block.y)
    return SmoothSums(block.X, block.weight > 0, partial(_rise, loss, by_row), 1e-4 * unit)


def _rise(loss: Loss, by_row: tuple[Array, ...], t: Array, rows: IntArray | slice) -> Array:
    """Subtracting losses would leave mostly rounding where t is small. There Gauss's rule integrates the slope."""
    eta, y, weight, small, *terms = (each[rows] for each in by_row)
    at = Terms(*terms)
    rise = t * (at.curvature * t / 2 + 16 / 27 * loss.remainder(0.75 * t, eta, y, at))
    if (large := ~(np.abs(t) < small)).any():
        own = np.nonzero(large)[1]
        rise[large] = loss.value(eta[own] + t[large], y[own]) - at.value[own] - t[large] * at.slope[own]
    return weight * rise


def _rise_of_block(loss: Loss, beta: Array, moves: Array, block: Block) -> Array:
    return _rises(loss, beta, block)(moves)


class ScoringStep(_OfCases):
    def without(self, sets: Sequence[IntArray]) -> GlmShifts:
        whitening, block = self._fit.expected.whitening, self._cases.block
        shifts = GlmShifts.zeros(self._cases, len(sets))
        for which, rows, share in padded(sets, block.width):
            removal = Removal.of(rows, share, block.X[rows.ravel()] @ whitening, *self._terms)
            lost = removal.slack < NEARLY_ONE / 1000
            shifts.beta[which] = removal.solve(removal.pull) @ whitening.T
            for place, fit in zip(np.flatnonzero(lost).tolist(), which[lost].tolist(), strict=True):
                step, null = removal.solve_singular(place, NEARLY_ONE / 1000)
                shifts.beta[fit], shifts.status[fit] = whitening @ step, Status.RANK_LOST
                shifts.undetermined[fit] = self._cases.moved_by(null @ whitening.T)
        return shifts

    @cached_property
    def _terms(self) -> tuple[Array, Array]:
        block = self._cases.block
        return block.case * self._cases.slope, block.reduce(self._fit.expected.weigh, split=False)

    def distances(self) -> tuple[IntArray, Array]:
        self._fit.warn_if_perfect()
        return self._cases.classical.status(), self._cases.classical.cooks_distance()


class GlmQuadratic(_OfCases):
    most_cases = np.inf

    @property
    def exact(self) -> bool:
        return self._fit.loss.quadratic and self._cases.complete

    @property
    def can_whiten(self) -> bool:
        return not is_wide(self._fit.rows)

    def last_of_a_column(self, cases: IntArray, among: BoolArray) -> BoolArray:
        result = np.zeros(len(cases), bool)
        if not self._fit.penalised:
            filled = sparse.csc_array(self._cases.data.X[cases] != 0)
            filled.sort_indices()
            emptied = among & (np.diff(filled.indptr) >= np.maximum(self._column_counts, 1))
            result[filled.indices[filled.indptr[1:][emptied] - 1]] = True
        return result

    @cached_property
    def _column_counts(self) -> Array:
        """How many active rows are not 0 in each column; infinite for an aliased one, which may be emptied."""
        return np.where(self._fit.undetermined, np.inf, self._fit.problem.rows.reduce(_nonzeros))

    def leverages(self) -> Array:
        return self._cases.block.weighted(self._cases.terms.curvature) * self._cases.observed_leverage

    def expand(self, cases: IntArray, gradient: Array) -> SecondOrder:
        whitening, terms, prior = (
            self._fit.observed.whitening,
            self._cases.terms,
            self._cases.data.prior[cases],
        )
        z, direction = (
            self._cases.block.X[cases] @ whitening,
            self._fit.coordinates.pull(gradient) @ whitening,
        )
        return SecondOrder(z, prior * terms.slope[cases], prior * terms.curvature[cases], direction)


def _nonzeros(block: Block) -> Array:
    return (block.weight > 0).astype(float) @ (block.X != 0)
