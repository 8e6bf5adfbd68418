"""The `protocol.Model` of a fit with absorbed effects or instruments."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.diagnostics.jackknife import Jackknife
from glmdiag.models.panel.core.covariance import PanelWald
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.models.panel.core.paths import Closed, LeastSquaresPaths, PoissonPaths
from glmdiag.models.panel.core.quadratic import PanelQuadratic
from glmdiag.models.panel.core.regression import Regression
from glmdiag.numerics.refitting import BaseModel
from glmdiag.numerics.rows import typical_coefficients
from glmdiag.numerics.sandwich import LEVERAGE_ONE, rests_on
from glmdiag.protocol import PARTIAL, LeastSquares, Paths, Status, Wald
from glmdiag.solvers.operator import Solver

_OPERATIONS = 1e11  # the most to spend on deleting every row
_FEWEST_EXACT, _MOST_EXACT = 30, 1_000


class Errors(NamedTuple):
    cov: str
    convention: str


class PanelModel(BaseModel):
    """`coef` holds the regressors' coefficients alone. Rows that the effects fit perfectly are not active."""

    default_measure, refits_only = "cook", False

    def __init__(
        self,
        fit: PanelFit,
        errors: Errors,
        expected: tuple[int, BoolArray] | None = None,
        *,
        part: bool = False,
    ) -> None:
        """`expected` is the first fit's rank and its aliased columns. To have less than that is to lose rank.

        A `part` is what is left of a fit that lost some coefficients.
        """
        self.fit, self.errors = fit, errors
        self.coef, self.case_weights, self.active = fit.coef, fit.case_weights, fit.used
        self.total_weights = fit.case_weights * fit.data.prior
        regression, involved = fit.regression, fit.regression.aliases.involved
        self.expected = rank, aliased = expected or (regression.rank if part else fit.rank, involved)
        self._is_determined = fit.converged and regression.identified and regression.rank > 0
        if not fit.converged:
            self.status = Status.NOT_CONVERGED
        elif not self._is_determined or regression.rank < rank or (involved > aliased).any():
            self.status = Status.SEPARATED if regression.rank < fit.rank else Status.RANK_LOST
        else:
            self.status = Status.OK
        self._hides_aliases = part or self.status != Status.OK

    @property
    def wald(self) -> Wald:  # type: ignore[override]
        return self._jackknife if self.errors.cov == "jackknife" else self.sandwich

    @cached_property
    def sandwich(self) -> PanelWald:
        return PanelWald(self.fit, *self.errors)

    @cached_property
    def _jackknife(self) -> Jackknife:
        return Jackknife(self, self.fit.data.cluster, self.sandwich.df, guide=self.sandwich.guide)

    @property
    def one_step(self) -> Closed:  # type: ignore[override]
        return Closed(self, self.fit)

    cook = one_step  # type: ignore[assignment]

    @property
    def quadratic(self) -> PanelQuadratic | None:  # type: ignore[override]
        return None if self.fit.data.Z.shape[1] else PanelQuadratic(self.fit)

    @property
    def least_squares(self) -> LeastSquares | None:  # type: ignore[override]
        data = self.fit.data
        if data.poisson or data.Z.shape[1]:
            return None
        weights = self.case_weights * self.active
        return LeastSquares(data.X, data.y, data.prior, weights, tuple(data.factors.codes), data.offset)

    @property
    def one_step_is_exact(self) -> bool:  # type: ignore[override]
        return not self.fit.data.poisson and self.fit.regression.projection.is_exact

    @property
    def exact_cases(self) -> float:  # type: ignore[override]
        if self.one_step_is_exact:
            return np.inf
        count, projection = len(self.active), self.fit.regression.projection
        each = projection.row_cost / 10 if projection.is_exact else projection.row_cost
        each = 5 * (each + 8.0 * count) if self.fit.data.poisson else each
        affordable = _OPERATIONS / each
        return np.inf if affordable >= count else int(np.clip(affordable / 20, _FEWEST_EXACT, _MOST_EXACT))

    @property
    def refit_cost(self) -> float:
        data, projection = self.fit.data, self.fit.regression.projection
        width = data.X.shape[1] + data.Z.shape[1] + 1
        one_pass = len(self.active) * width * (width / 4 + 15 + 10 * len(data.factors.codes)) + 2e6
        return one_pass * (4 if data.poisson else 1) + projection.cost

    @property
    def undetermined(self) -> BoolArray:
        regression = self.fit.regression
        if not self._is_determined:
            return np.ones(len(self.coef), bool)
        left_out = ~np.isin(np.arange(len(self.coef)), regression.coordinates.columns)
        return left_out | (regression.aliases.involved & self._hides_aliases)

    def confounded(self, rows: Matrix) -> BoolArray:
        return (
            self.fit.regression.aliases.confounded(rows) if self._is_determined else super().confounded(rows)
        )

    @property
    def determined_part(self) -> Self:
        has_part = self.status in PARTIAL and self._is_determined
        return type(self)(self.fit, self.errors, part=True) if has_part else self

    def refit(self, cases: IntArray, weights: Array) -> Self:
        case_weights = self.case_weights.copy()
        case_weights[cases] = weights
        return type(self)(PanelFit.of(self.fit.data, case_weights, self.fit.eta), self.errors, self.expected)

    def paths(self, count: int) -> Paths:
        if count > len(self.active) / 2 and self.fit.regression.projection.is_exact:
            self.leverages()  # before the batches share out the cores
        return (PoissonPaths if self.fit.data.poisson else LeastSquaresPaths)(self.one_step)

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        regression = self.fit.regression
        rates = regression.slopes() @ regression.coordinates.pull(gradient)
        return rates / np.where(self.active, self.case_weights, 1.0)

    def deletion_effects(self, gradient: Array) -> Array:
        regression, every = self.fit.regression, np.arange(len(self.active))
        changes = self.one_step.deletion.of_rows(every, 1.0, regression.projection.leverages)
        along = regression.coordinates.pull(gradient)
        effects = changes.beta @ along
        # A row that takes a direction of the coefficients with it moves no other.
        rows = np.flatnonzero(changes.unsettled)
        x = regression.fitted[rows] * np.sqrt(regression.weights[rows, None])
        if not regression.has_instruments:
            lost = 1 - regression.weights[rows] * self.fit.leverages()[rows] < LEVERAGE_ONE
            rows, x = rows[lost], x[lost]
        effects[rows] = np.where(rests_on((x @ along)[None], along @ along), np.nan, 0.0)
        return effects

    def leverages(self) -> Array | None:
        weights = self.fit.regression.weights
        return np.where(weights > 0, weights * self.fit.leverages(), 0.0) if self._is_determined else None

    def coefficient_sizes(self) -> Array:
        data = self.fit.data
        return typical_coefficients(data.X[self.active], np.nan_to_num(self.fit.eta[self.active]))

    def first_stage(self, column: int) -> tuple[Self, Array] | None:
        return self.stage_of(column) if self.fit.data.endogenous[column] else None

    def stage_of(self, column: int) -> tuple[Self, Array]:
        """It shares this fit's rows and projection."""
        if column not in self._first_stages:
            data = self.fit.data.first_stage(column)
            regression = Regression.of(
                data, self.fit.regression.weights, data.y, self.fit.regression.projection
            )
            coef, eta = regression.coordinates.to_coef(regression.beta), data.y - regression.residuals
            fit = replace(
                self.fit, data=data, regression=regression, coef=coef, eta=eta, rank=regression.rank
            )
            columns = regression.coordinates.columns
            excluded = np.eye(len(coef))[columns[columns >= np.count_nonzero(~self.fit.data.endogenous)]]
            self._first_stages[column] = type(self)(fit, self.errors), excluded
        return self._first_stages[column]

    def conditional_f(self, column: int) -> float:
        """The classical F for the part of an endogenous column that the other regressors leave."""
        regression, first = self.fit.regression, self.stage_of(column)[0]
        along = regression.coordinates.pull(np.eye(len(self.coef))[column])
        unexplained = regression.weights @ np.square((regression.X - regression.fitted) @ along)
        df = regression.Z.shape[1] - regression.rank + 1, first.fit.nobs - first.fit.parameters
        with np.errstate(all="ignore"):
            return float(along @ along / df[0] / (unexplained / df[1])) if along.any() else np.nan

    @cached_property
    def _first_stages(self) -> dict[int, tuple[Self, Array]]:
        return {}
