"""The classical case statistics, as R 4.6 defines them: expected information and Pearson residuals.

A row is deleted whole, whatever its case weight. Rows of weight 0 get zero influence.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.information import Information
from glmdiag.models.glm.core.losses import Loss
from glmdiag.numerics.coordinates import Coordinates
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Status

NEARLY_ONE = 1e-6  # below this, 1 - h has lost too many digits to be taken by subtraction
_LEVERAGE_ONE = 1e-13


@dataclass(frozen=True)
class FitTotals:
    """What the statistics need from the fit as a whole. It holds no rows, so it travels cheaply."""

    loss: Loss
    beta: Array
    coordinates: Coordinates
    leverage: Callable[[Matrix], Array]
    inverse: Array
    dispersion: float
    rank: float
    df_resid: float

    @classmethod
    def of(cls, fit: Inference) -> "FitTotals":
        information = fit.expected
        return cls(
            fit.loss,
            fit.beta,
            fit.coordinates,
            information.leverage,
            information.inverse,
            fit.dispersion,
            fit.rank,
            fit.df_resid,
        )

    @cached_property
    def to_change(self) -> Array:
        """Turns a working row x into ``A^-1 x`` on the original columns; NaN for aliased ones."""
        return self.coordinates.to_coef(self.inverse, np.nan)

    @cached_property
    def unit_errors(self) -> Array:
        """The roots of the diagonal of ``A^-1`` on the original columns."""
        return np.sqrt(self.coordinates.to_coef(self.to_change.T, np.nan).diagonal())


class Classical:
    """The statistics of the rows of `block`, which is in working coordinates.

    With `information`, the block is all the data, and leverages near 1 are resolved to full accuracy.
    """

    def __init__(self, totals: FitTotals, block: Block, information: Information | None = None) -> None:
        self._totals, self._block = totals, block
        self._hat, self.pearson, self.score = np.empty((3, len(block)))
        block.visit(self._measure)
        slack = 1 - self._hat
        if information is not None:
            refine_slack(slack, block, information)
        self.lost: BoolArray = slack < (1e-9 if information is None else _LEVERAGE_ONE)
        self._hat[self.lost], slack[self.lost] = 1.0, np.nan
        self.slack = slack

    def _measure(self, rows: slice) -> None:
        block, loss = self._block[rows], self._totals.loss
        eta = block.scores(self._totals.beta)
        information, pearson = loss.information(eta), loss.pearson(eta, block.y)
        self._hat[rows] = block.weighted(information * self._totals.leverage(block.X))
        self.pearson[rows] = block.weighted(pearson, np.sqrt(block.weight))
        self.score[rows] = block.weighted(
            pearson * np.sqrt(information) * (-1 if loss.link.decreasing else 1)
        )

    def deleted_scale(self) -> Array:
        """The root of the dispersion without each case; 1 where the dispersion is fixed."""
        fit = self._totals
        if fit.loss.family.fixed_dispersion:
            return np.ones(len(self._hat))
        squares = fit.dispersion * fit.df_resid - self.pearson**2 / self.slack
        degrees = fit.df_resid - self._block.count
        return np.sqrt(_ratio(np.where(squares > 0, squares, np.nan), degrees))

    def status(self) -> IntArray:
        return np.where(self.lost, Status.RANK_LOST, Status.OK).astype(np.int8)

    def hat(self) -> Array:
        return self._hat

    def cooks_distance(self) -> Array:
        fit = self._totals
        return _ratio((self.pearson / self.slack) ** 2 * self._hat, fit.dispersion * fit.rank)

    def rstandard(self) -> Array:
        return _ratio(self.pearson, np.sqrt(self._totals.dispersion * self.slack))

    def rstudent(self) -> Array:
        return self.pearson / (self.deleted_scale() * np.sqrt(self.slack))

    def dffits(self) -> Array:
        sign = -1 if self._totals.loss.link.decreasing else 1
        return sign * self.rstudent() * np.sqrt(self._hat / self.slack)

    def covratio(self) -> Array:
        fit = self._totals
        shrinkage = _ratio(fit.df_resid - self._block.count + self.rstudent() ** 2, fit.df_resid)
        with np.errstate(over="ignore", invalid="ignore"):
            return _ratio(np.ones(len(self._hat)), self.slack * shrinkage**fit.rank)

    def dfbeta(self) -> Array:
        return self._changes(self.score / self.slack, self._totals.to_change)

    def dfbetas(self) -> Array:
        fit = self._totals
        return self._changes(self.score / self.slack / self.deleted_scale(), fit.to_change / fit.unit_errors)

    def standardise(self, dfbeta: Array, *, by_case: bool) -> Array:
        """Divide changes of the coefficients by the divisor of `dfbetas`, or by the full fit's like it."""
        fit = self._totals
        scale = self.deleted_scale()[:, None] if by_case else np.sqrt(fit.dispersion)
        return _ratio(dfbeta / fit.unit_errors, scale)

    def _changes(self, sizes: Array, directions: Array) -> Array:
        block = self._block
        result = np.empty((len(block), directions.shape[1]))
        block.visit(lambda rows: np.multiply(block.X[rows] @ directions, sizes[rows, None], out=result[rows]))
        return result


def refine_slack(slack: Array, block: Block, information: Information) -> None:
    """Recompute, in place, each ``1 - h`` that subtraction has left with few digits.

    With ``u = A^-1 x_i``, the rest of the data hold ``u'(A - w_i x_i x_i')u = h (1 - h) / w_i``. That is a
    sum of small terms with no cancellation, so a true leverage of 1 can be told from a merely extreme one.
    """
    extreme = np.flatnonzero(slack < NEARLY_ONE)
    if not len(extreme):
        return
    weights = block.reduce(information.weigh, split=False)
    for case in extreme:
        direction = (block.X[[case]] @ information.inverse)[0]
        shares = weights * (block.X @ direction) ** 2
        shares[case] = 0.0
        slack[case] = (
            weights[case] * (shares.sum() + direction @ information.penalise(direction)) / (1 - slack[case])
        )


def _ratio(numerator: Array, denominator: Array | float) -> Array:
    """The quotient, NaN where the denominator is not positive."""
    return numerator / np.where(np.greater(denominator, 0), denominator, np.nan)
