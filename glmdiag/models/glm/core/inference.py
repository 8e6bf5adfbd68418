"""What R reports about a fit as a whole. Everything here is a pass over rows, in memory or not."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from glmdiag._typing import Array, BoolArray, Matrix
from glmdiag.errors import warn
from glmdiag.models.glm.core.families import Totals
from glmdiag.models.glm.core.fit import Estimate, Problem, total_loss
from glmdiag.models.glm.core.information import Information, expected_weights, observed_weights
from glmdiag.models.glm.core.losses import Loss
from glmdiag.models.glm.core.wide import is_wide
from glmdiag.numerics.coordinates import Coordinates, NullSpace
from glmdiag.numerics.rows import Block, Rows, gram
from glmdiag.numerics.separation import unless_separated
from glmdiag.protocol import PARTIAL, Status

_EXACT_TRACE_UP_TO = 10_000  # columns
_TRACE_PROBES = 16


@dataclass(frozen=True, eq=False)
class Inference:
    """A problem and its estimate."""

    problem: Problem
    estimate: Estimate
    has_intercept: bool
    theta_estimated: bool = False  # the negative binomial's, which then counts in the AIC
    aliases: NullSpace | None = None  # the dependences among the columns, which `problem` has left out
    working: Rows | None = None  # `rows`, if they are at hand
    lost: NullSpace | None = None  # in a `determined_part`, what the whole fit leaves open

    @property
    def determined_part(self) -> "Inference":
        """A separated or rank-deficient fit as an ordinary one: to the other rows, on the columns that they need."""
        estimate = self.estimate
        if estimate.status not in PARTIAL or not len(self.beta) or np.isnan(self.beta).any():
            return self
        rows = self.problem.rows.map(partial(unless_separated, self.loss, estimate.escapes))
        problem = replace(self.problem, rows=rows, columns=self.coordinates.columns)
        ordinary = replace(estimate, status=Status.OK, null=None, escapes=())
        return replace(self, problem=problem, estimate=ordinary, working=None, lost=estimate.null)

    def confounded(self, rows: Matrix) -> BoolArray:
        """See `protocol.Model`."""
        spaces = [space for space in (self.aliases, self.estimate.null, self.lost) if space is not None]
        return np.any(
            [np.zeros(self.coordinates.width), *(space.confounded(rows) for space in spaces)], axis=0
        )

    def at(self, problem: Problem, start: Estimate, working: Rows | None = None) -> "Inference":
        """Solve a like problem from `start`; `working` is its rows in those coordinates, if at hand."""
        estimate = problem.solve(start, working)
        working = working if estimate.coordinates is start.coordinates else None
        return replace(self, problem=problem, estimate=estimate, working=working)

    @property
    def loss(self) -> Loss:
        return self.problem.loss

    @property
    def beta(self) -> Array:
        """The coefficients in working coordinates."""
        return self.estimate.beta

    @property
    def coordinates(self) -> Coordinates:
        return self.estimate.coordinates

    @property
    def penalised(self) -> bool:
        return bool(self.problem.ridge.any())

    @cached_property
    def rows(self) -> Rows:
        """The rows in working coordinates."""
        return (
            self.estimate.working_rows(self.loss, self.problem.rows) if self.working is None else self.working
        )

    @cached_property
    def undetermined(self) -> BoolArray:
        """The coefficients that are aliased, or that this fit does not determine."""
        missing = (
            ~np.isin(np.arange(self.coordinates.width), self.problem.columns) | self.estimate.undetermined
        )
        return missing if self.lost is None else missing | self.lost.involved

    @cached_property
    def mean_gram(self) -> Array:
        """The mean of ``x x'`` over the working rows of positive weight."""
        products, count = self.rows.reduce(_active_gram)
        return products / count

    @cached_property
    def observed(self) -> Information:
        """The Hessian, which derivatives need."""
        weigh = partial(observed_weights, self.loss, self.beta)
        return Information(self.rows, weigh, self.coordinates, self.problem.ridge, self.estimate.factor)

    @cached_property
    def expected(self) -> Information:
        """Fisher's information, which R's statistics use."""
        if self.loss.canonical:
            return self.observed
        weigh = partial(expected_weights, self.loss, self.beta)
        return Information(self.rows, weigh, self.coordinates, self.problem.ridge)

    @cached_property
    def nobs(self) -> float:
        return self.problem.rows.nobs

    @cached_property
    def totals(self) -> Totals:
        sums = partial(_totals, self.loss, self.beta)
        nobs, weight, deviance, pearson, rows = self.rows.reduce(sums)
        if self.estimate.escapes:  # separated rows fit perfectly, but they still count
            nobs, weight = self.nobs, self.problem.rows.reduce(_weight, split=False)
        return Totals(nobs, weight, max(deviance, 0.0), pearson, rows)

    @cached_property
    def rank(self) -> float:
        """The number of parameters; under a penalty the effective number, the sum of the hat values."""
        if self.estimate.escapes:
            return len(self.problem.analyse()[0].columns)
        size = self.rows.width
        if not self.penalised:
            return size
        if self.estimate.status == Status.NOT_CONVERGED:
            return np.nan
        if is_wide(self.rows) and size > _EXACT_TRACE_UP_TO:
            return size - self._sampled_shrinkage()
        return size - float(np.sum(self.expected.inverse * self.coordinates.penalty(self.problem.ridge)))

    def _sampled_shrinkage(self) -> float:
        """Hutchinson's estimate of ``trace(A^-1 penalty)``."""
        root = np.sqrt(self.problem.ridge[self.coordinates.columns])
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_TRACE_PROBES, len(root)))
        draws = [probe @ self.expected.solve(probe) for probe in signs * root]
        warn(
            f"With {len(root):,} columns the effective number of parameters is estimated from random probes, "
            f"with standard error {np.std(draws, ddof=1) / np.sqrt(len(draws)):.2g}. It enters df_resid, the "
            "AIC and an estimated dispersion."
        )
        return float(np.mean(draws))

    @property
    def df_resid(self) -> float:
        return self.nobs - self.rank

    @cached_property
    def dispersion(self) -> float:
        if self.loss.family.fixed_dispersion:
            return 1.0
        return self.totals.pearson / self.df_resid if self.df_resid > 0 else np.nan

    @cached_property
    def fits_perfectly(self) -> bool:
        """Whether an estimated dispersion is only rounding."""
        if self.loss.family.fixed_dispersion or self.df_resid <= 0 or self.estimate.escapes:
            return False
        return self.totals.pearson <= 1e-28 * self.rows.reduce(partial(_scaled_squares, self.loss, self.beta))

    def warn_if_perfect(self) -> None:
        if self.fits_perfectly:
            warn(
                "The model fits the response perfectly, so standard errors and case statistics are only rounding "
                "noise. Check that the response is not computed from the predictors."
            )

    @cached_property
    def null_deviance(self) -> float:
        """The deviance of the intercept alone, or of no terms at all; weights and offset stay."""
        width = int(self.has_intercept)
        rows = self.problem.rows.map(partial(_constant_design, width))
        if not width:
            deviance = 2 * rows.reduce(partial(total_loss, self.loss, np.zeros(0)))
            return deviance if np.isfinite(deviance) else np.nan
        problem = Problem(rows, self.loss, np.zeros(1), np.arange(1))
        null = Inference(problem, problem.solve(), has_intercept=True)
        return np.nan if null.estimate.status == Status.NOT_CONVERGED else null.totals.deviance

    @cached_property
    def log_likelihood(self) -> float:
        if self.loss.family.quasi:
            return np.nan
        value = self.problem.rows.reduce(partial(_log_likelihood, self.loss, self.estimate, self.totals))
        return value if np.isfinite(value) else np.nan

    @property
    def n_parameters(self) -> float:
        """What the AIC counts."""
        return self.rank + self.loss.family.has_scale + self.theta_estimated


def _active_gram(block: Block) -> tuple[Array, int]:
    active = block.weight > 0
    return gram(block.X, active.astype(float)), int(active.sum())


def _weight(block: Block) -> float:
    return float(block.weight.sum())


def _totals(loss: Loss, beta: Array, block: Block) -> tuple[float, float, float, float, int]:
    eta = block.scores(beta)
    deviance = 2 * block.weighted(loss.value(eta, block.y)).sum()
    pearson = block.weighted(loss.pearson(eta, block.y) ** 2).sum()
    return block.nobs, _weight(block), float(deviance), float(pearson), int(np.count_nonzero(block.weight))


def _scaled_squares(loss: Loss, beta: Array, block: Block) -> float:
    variance = loss.family.variance(loss.link.mean(block.scores(beta)))
    return float(np.sum(block.weight * block.y**2 / variance, where=variance > 0))


def _constant_design(width: int, block: Block) -> Block:
    return replace(block, X=np.ones((len(block), width)))


def _log_likelihood(loss: Loss, estimate: Estimate, totals: Totals, block: Block) -> float:
    eta = estimate.limit_scores(loss, block)
    return float(block.weighted(loss.family.log_likelihood(loss.link, eta, block, totals), block.count).sum())
