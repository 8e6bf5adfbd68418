"""A GLM in memory, as a function of its case weights: the protocols of `models.protocol`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import sparse

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.models.glm.core.classical import NEARLY_ONE, Classical, FitTotals
from glmdiag.models.glm.core.covariance import Covariance
from glmdiag.models.glm.core.families import Binomial
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.information import MeanHessian, weighted_gram
from glmdiag.models.glm.core.losses import Terms
from glmdiag.models.glm.core.paths import GlmPaths, GlmShifts
from glmdiag.models.glm.core.sensitivity import VarianceSensitivity
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.numerics.removal import Removal, padded
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Quadratic, Shifts, Status
from glmdiag.solvers.operator import Solution, Solver


@dataclass(frozen=True, eq=False)
class GlmModel:
    covariance: Covariance

    @property
    def fit(self) -> Inference:
        return self.covariance.fit

    @property
    def data(self) -> Block:
        """The rows with their original columns."""
        assert isinstance(self.fit.problem.rows, Block)
        return self.fit.problem.rows

    @property
    def block(self) -> Block:
        """The rows in working coordinates."""
        assert isinstance(self.fit.rows, Block)
        return self.fit.rows

    # The fit as it stands

    @property
    def status(self) -> Status:
        return self.fit.estimate.status

    @cached_property
    def coef(self) -> Array:
        return self.fit.estimate.coef

    @property
    def case_weights(self) -> Array:
        return self.data.case

    @cached_property
    def active(self) -> BoolArray:
        return self.data.weight > 0

    @property
    def y(self) -> Array:
        return self.data.y

    @cached_property
    def scores(self) -> Array:
        if self.fit.estimate.escapes:
            return self.fit.estimate.limit_scores(self.fit.loss, self.data)
        return self.block.scores(self.fit.beta)

    @cached_property
    def signs(self) -> Array | None:
        binary = isinstance(self.fit.loss.family, Binomial) and not np.any(self.y * (1 - self.y))
        return 2 * self.y - 1 if binary else None

    @property
    def threshold(self) -> float:
        return float(self.fit.loss.link.predictor(np.asarray(0.5))) + 1e-12

    def features(self, X: Matrix) -> Matrix:
        return X

    def loss(self, scores: Array, y: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.fit.loss.value(scores, y)

    def loss_slope(self, scores: Array, y: Array, direction: Array | None = None) -> Array:
        with np.errstate(all="ignore"):
            return self.fit.loss.slope(scores, y)

    @cached_property
    def terms(self) -> Terms:
        with np.errstate(all="ignore"):
            return self.fit.loss.terms(self.scores, self.y)

    @cached_property
    def classical(self) -> Classical:
        return Classical(FitTotals.of(self.fit), self.block, self.fit.expected)

    @cached_property
    def observed_leverage(self) -> Array:
        """``x' A^-1 x`` for each row, with the observed Hessian."""
        leverage, block = self.fit.observed.leverage, self.block
        return (
            leverage(block.X)
            if block.is_sparse
            else np.concatenate([leverage(block.X[rows]) for rows in block.slices()])
        )

    @cached_property
    def mean_gram(self) -> Array:
        return self.block.reduce(partial(weighted_gram, _is_active)) / np.count_nonzero(self.active)

    @cached_property
    def column_norms(self) -> Array:
        return np.sqrt(self.data.reduce(_column_squares))

    # Derivatives

    @cached_property
    def hessian(self) -> MeanHessian:
        return MeanHessian(self.block, self.fit.observed)

    def solve(self, v: Array, solver: Solver) -> Solution:
        """``H^-1 v``, with H the observed Hessian over the number of observations."""
        coordinates = self.fit.coordinates
        solution = solver.solve(self.hessian, coordinates.pull(v))
        return replace(solution, x=coordinates.to_coef(solution.x * self.fit.nobs / len(self.block), np.nan))

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        pulled = self.fit.coordinates.pull(gradient)
        along = (
            self.fit.observed.solve(pulled)
            if solver is None
            else solver.solve(self.hessian, pulled).x / len(self.block)
        )
        return np.where(self.active, -self.data.prior * (self.block.X @ along) * self._finite_slope, 0.0)

    @cached_property
    def _finite_slope(self) -> Array:
        return np.where(self.active, self.terms.slope, 0.0)

    def deletion_effects(self, gradient: Array) -> Array:
        """One Newton step; for a wide design, which has no leverages to hand, the first-order effect."""
        first_order = -self.case_weights * self.case_derivatives(gradient)
        if is_wide(self.block):
            return first_order
        slack = 1 - self.leverages()
        return first_order / np.where(slack > 1e-12, slack, np.nan)

    # The local quadratic model

    @property
    def refit_cost(self) -> float:
        n, p = self.block.X.shape
        if is_wide(self.block):
            one_pass = 300.0 * self.block.X.nnz  # a solve by conjugate gradients
        elif self.block.is_sparse:
            one_pass = 30.0 * self.block.X.nnz**2 / n + p**3 / 20 + 20 * p**2
        else:
            one_pass = n * (p**2 / 8 + 10 * p + 120) + p**3 / 20
        return (one_pass + 5e5) * (1 if self.is_quadratic else 3)

    @property
    def can_whiten(self) -> bool:
        return not is_wide(self.block)

    @property
    def is_quadratic(self) -> bool:
        return self.fit.loss.quadratic

    def last_of_a_column(self, cases: IntArray) -> BoolArray:
        result = np.zeros(len(cases), bool)
        if not self.fit.penalised:
            filled = sparse.csc_array(self.data.X[cases] != 0)
            filled.sort_indices()
            emptied = np.diff(filled.indptr) >= np.maximum(self._column_counts, 1)
            result[filled.indices[filled.indptr[1:][emptied] - 1]] = True
        return result

    @cached_property
    def _column_counts(self) -> Array:
        """How many active rows are not 0 in each column; infinite for an aliased one, which may be emptied."""
        counts, kept = np.full(self.data.width, np.inf), self.fit.problem.columns
        counts[kept] = self.data.reduce(_nonzeros)[kept]
        return counts

    def leverages(self) -> Array:
        return self.block.weighted(self.terms.curvature) * self.observed_leverage

    def quadratic(self, cases: IntArray, gradient: Array) -> Quadratic:
        whitening, prior = self.fit.observed.whitening, self.data.prior[cases]
        return Quadratic(
            self.block.X[cases] @ whitening,
            prior * self.terms.slope[cases],
            prior * self.terms.curvature[cases],
            self.fit.coordinates.pull(gradient) @ whitening,
        )

    # Other weights

    def refit(self, cases: IntArray, weights: Array) -> Self:
        fit, case = self.fit, self.case_weights.copy()
        case[cases] = weights
        problem = replace(fit.problem, rows=replace(self.data, case=case))
        working = replace(self.block, case=case)
        estimate = problem.solve(fit.estimate, working)
        refitted = replace(fit, problem=problem, estimate=estimate)
        if estimate.coordinates is fit.coordinates:
            refitted.__dict__["rows"] = working  # spares it a second copy of the working design
        return replace(self, covariance=self.covariance.of(refitted))

    def paths(self, count: int) -> GlmPaths:
        return GlmPaths(self, count)

    def one_step(self, sets: Sequence[IntArray]) -> GlmShifts:
        """One scoring step with each set's score and expected information taken out."""
        whitening, block = self.fit.expected.whitening, self.block
        shifts = GlmShifts(self, np.zeros((len(sets), block.width)), np.zeros(len(sets), np.int8), {})
        for which, rows, share in padded(sets):
            z = block.X[rows.ravel()] @ whitening
            removal = Removal.of(rows, share, z, *self._scoring_terms)
            lost = removal.slack < NEARLY_ONE / 1000
            shifts.beta[which] = np.where(lost[:, None], np.nan, removal.solve(removal.pull) @ whitening.T)
            shifts.status[which[lost]] = Status.RANK_LOST
        return shifts

    @cached_property
    def _scoring_terms(self) -> tuple[Array, Array]:
        return self.block.weighted(self._finite_slope), self.block.reduce(
            self.fit.expected.weigh, split=False
        )

    # The likelihood

    def cook_distance(self, shifts: Shifts) -> Array:
        assert isinstance(shifts, GlmShifts)
        size = np.square(shifts.beta @ self.fit.expected.factor.lower).sum(axis=1)
        return size / (self.fit.rank * self._positive_dispersion)

    def displacement(self, shifts: Shifts) -> Array:
        assert isinstance(shifts, GlmShifts)
        quadratic = self.displacement_curvature(shifts) / 2
        if self.fit.loss.quadratic:
            return quadratic
        rise = np.empty(len(quadratic))
        step = max(1, 2**16 // len(self.block))
        for start in range(0, len(rise), step):
            rise[start : start + step] = self._beyond_quadratic(shifts.scores(slice(start, start + step)))
        return quadratic + 2 * rise / self._positive_dispersion

    def _beyond_quadratic(self, t: Array) -> Array:
        """The rise of the summed loss, less its linear and quadratic parts, for each row of score changes."""
        loss, at, eta = self.fit.loss, self.terms, self.scores
        with np.errstate(all="ignore"):
            # Subtracting would leave only rounding where t is tiny; there the cubic term is all there is.
            cubic = self._third * t * t * t / 6
            direct = loss.value(eta + t, self.y) - at.value - t * (at.slope + at.curvature * t / 2)
            return self.block.weighted(np.where(np.abs(t) < 2e-4 * loss.link.unit(eta), cubic, direct)).sum(
                axis=1
            )

    @cached_property
    def _third(self) -> Array:
        return self.fit.loss.third(self.scores, self.y)

    def displacement_curvature(self, slopes: Shifts) -> Array:
        assert isinstance(slopes, GlmShifts)
        return (
            2
            * np.square(slopes.beta @ self.fit.observed.factor.lower).sum(axis=1)
            / self._positive_dispersion
        )

    @property
    def _positive_dispersion(self) -> float:
        return self.fit.dispersion if self.fit.dispersion > 0 else np.nan

    def variance(self, contrast: Array) -> float:
        return self.covariance.variance(self.fit.coordinates.pull(contrast))

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        sensitivity = VarianceSensitivity.of(self.covariance, self.fit.coordinates.pull(contrast))
        by_eta, by_weight = self.block.reduce(sensitivity.by_row, split=False)
        return by_eta @ self.data.X, by_weight


def _is_active(block: Block) -> Array:
    return (block.weight > 0).astype(float)


def _nonzeros(block: Block) -> Array:
    return _is_active(block) @ (block.X != 0)


def _column_squares(block: Block) -> Array:
    return block.weight @ (block.X * block.X)
