"""One fit with absorbed effects or instruments, at given case weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from glmdiag._typing import Array, BoolArray
from glmdiag.models.panel.core.data import PanelData
from glmdiag.models.panel.core.poisson import fit_poisson
from glmdiag.models.panel.core.regression import Regression
from glmdiag.numerics.rows import squared_norms

_ROUNDING = 1e-26  # of the response's sum of squares


@dataclass(frozen=True, eq=False)
class PanelFit:
    data: PanelData
    case_weights: Array
    singletons: BoolArray
    zeros: BoolArray  # the rows of levels that have no positive count
    separated: BoolArray  # other zeros that are fitted perfectly. As in fixest, they count as observations
    regression: Regression
    coef: Array
    eta: Array  # NaN where there is no weight
    rank: int  # of the regressors, separated ones included
    converged: bool

    @classmethod
    def of(cls, data: PanelData, case_weights: Array, start: Array | None = None) -> Self:
        counts = np.where(data.prior > 0, case_weights, 0.0)
        singletons, zeros = data.factors.perfectly_fitted(counts, data.y > 0 if data.poisson else None)
        weights = np.where(singletons | zeros, 0.0, counts * data.prior)
        if data.poisson and weights.any():
            regression, coef, eta, separated, rank, converged = fit_poisson(data, weights, start)
        else:
            regression = Regression.of(data, weights, data.y - data.offset)
            coef, eta = regression.coordinates.to_coef(regression.beta), data.y - regression.residuals
            separated, rank, converged = np.zeros(len(eta), bool), regression.rank, True
        eta = np.where(regression.weights > 0, eta, np.nan)
        return cls(data, case_weights, singletons, zeros, separated, regression, coef, eta, rank, converged)

    @cached_property
    def used(self) -> BoolArray:
        return (self.regression.weights > 0) | self.separated

    @cached_property
    def nobs(self) -> float:
        return float(self.case_weights @ self.used)

    @cached_property
    def unit_weights(self) -> Array:
        """The working weight of one copy of each row."""
        return self.regression.weights / np.where(self.used, self.case_weights, 1.0)

    @cached_property
    def levels(self) -> list[int]:
        return self.data.factors.levels_used(self.used)

    @property
    def parameters(self) -> int:
        """As fixest counts them: every level, less one for each further factor."""
        return self.rank + sum(self.levels) - max(len(self.levels) - 1, 0)

    @cached_property
    def sum_of_squares(self) -> float:
        """Of the working residuals."""
        return float(self.regression.weights @ self.regression.residuals**2)

    @cached_property
    def is_perfect(self) -> bool:
        squares = 1.0 if self.data.poisson else (self.data.y - self.data.offset) ** 2
        return bool(self.sum_of_squares <= _ROUNDING * np.sum(self.regression.weights * squares))

    def dispersion(self, parameters: float | None = None) -> float:
        df = self.nobs - (self.parameters if parameters is None else parameters)
        return 1.0 if self.data.poisson else self.sum_of_squares / df if df > 0 else np.nan

    def leverages(self) -> Array:
        """Per unit of weight, with the effects; for two stages, those of the second."""
        return self.regression.projection.leverages + squared_norms(self.regression.fitted)
