"""Weighted least squares in one or two stages, on what the absorbed effects leave."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.panel.core.data import PanelData
from glmdiag.models.panel.core.projection import Projection
from glmdiag.numerics.coordinates import Cholesky, Coordinates, NullSpace, analyse
from glmdiag.numerics.rows import Block, gram

_DEMEANING_ERROR = 1e-11  # relative to the column as it was given
_IRRELEVANT = 1e-7  # the least canonical correlation of instruments and regressors


@dataclass(frozen=True, eq=False)
class Regression:
    """Coefficients are in coordinates where ``fitted' W fitted`` is the identity."""

    projection: Projection
    X: Array  # the regressors, without the effects
    fitted: Array  # their projection on the instruments; X itself if there are none
    Z: Array  # an orthonormal basis of all the instruments; X itself if there are none
    coordinates: Coordinates
    aliases: NullSpace
    absorbed: BoolArray  # the regressors that the effects fit perfectly
    identified: bool  # whether the instruments are enough
    beta: Array
    residuals: Array

    @classmethod
    def of(
        cls, data: PanelData, weights: Array, response: Array, projection: Projection | None = None
    ) -> Self:
        projection, p = projection or Projection(data.factors, weights), data.X.shape[1]
        given = np.column_stack([data.X, data.Z, response])
        left = projection.residuals(given)
        before, after = (np.sqrt(weights @ np.square(each))[:-1] for each in (given, left))
        errors = np.maximum(data.precision, _DEMEANING_ERROR * bool(data.factors)) * before
        absorbed = after <= 4 * errors
        left[:, np.flatnonzero(absorbed)] = 0.0
        precision = errors / np.where(absorbed, np.inf, after)

        X, coordinates, aliases = _orthonormal(left[:, :p], weights, precision[:p])
        fitted, Z, identified = X, X, True
        if data.Z.shape[1]:
            exogenous = np.flatnonzero(np.r_[~data.endogenous, np.ones(data.Z.shape[1], bool)])
            Z = _orthonormal(left[:, exogenous], weights, precision[exogenous])[0]
            basis, correlations, rotation = np.linalg.svd(Z.T @ (X * weights[:, None]), full_matrices=False)
            identified = np.count_nonzero(correlations > _IRRELEVANT) == X.shape[1]
            if identified:
                further = rotation.T / correlations
                X, fitted = X @ further, Z @ basis
                coordinates = replace(coordinates, whitening=coordinates.whitening @ further)
        beta = (weights * left[:, -1]) @ fitted
        residuals = left[:, -1] - X @ beta
        return cls(projection, X, fitted, Z, coordinates, aliases, absorbed[:p], identified, beta, residuals)

    @property
    def weights(self) -> Array:
        return self.projection.weights

    @property
    def rank(self) -> int:
        return self.X.shape[1]

    @property
    def has_instruments(self) -> bool:
        return self.fitted is not self.X

    def explained(self, values: Array) -> Array:
        """The part of a column that the instruments fit, beyond the effects."""
        return self.Z @ ((self.weights * values) @ self.Z)

    @cached_property
    def explained_residuals(self) -> Array:
        return self.explained(self.residuals)

    def slopes(self, rows: IntArray | slice = slice(None)) -> Array:
        """The derivatives of beta in the logarithm of each row's weight."""
        fitted, weights = self.fitted[rows], self.weights[rows]
        slopes = fitted * (weights * self.residuals[rows])[:, None]
        if self.has_instruments:  # the weight moves the first stage too
            slopes += (self.X[rows] - fitted) * (weights * self.explained_residuals[rows])[:, None]
        return slopes


def _orthonormal(columns: Array, weights: Array, precision: Array) -> tuple[Array, Coordinates, NullSpace]:
    ones, width = np.ones(len(weights)), columns.shape[1]
    coordinates, aliases = analyse(
        Block(columns, ones, weights, ones, ones), np.zeros(width), None, precision
    )
    basis, condition = coordinates.matrix(columns), np.inf
    while condition > 100:  # a second round takes out what the normal equations lost
        factor = Cholesky.of(gram(basis, weights))
        assert factor is not None
        basis, coordinates, condition = (
            basis @ factor.whitening(),
            coordinates.whitened(factor),
            factor.condition,
        )
    return basis, coordinates, aliases
