"""What a model with a family and a link offers to analyses of deviance, marginal effects and intervals."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.marginal import InverseLink
from glmdiag.protocol import Model


class Goodness(NamedTuple):
    """How well a model fits."""

    deviance: float
    df_resid: float
    dispersion: float | None  # None where the family fixes it
    aic: float = np.nan
    theta: float | None = None  # if it was estimated
    log_likelihood: float = np.nan


class Regression(Protocol):
    @property
    def family(self) -> str:
        """In words, all that two fits must share for one to be a special case of the other."""

    @property
    def link(self) -> InverseLink | None:
        """None where the means depend on parameters other than `coef`, and are not linear in it."""

    @property
    def link_name(self) -> str: ...

    @property
    def least_squares(self) -> bool: ...

    @property
    def in_memory(self) -> bool:
        """Whether the record's cases are all the rows."""

    @property
    def other_objective(self) -> str:
        """What keeps the estimates from minimising the deviance, such as "a penalty"; empty if nothing does."""

    @property
    def penalised_ratio(self) -> Callable[[IntArray], float] | None:
        """For a Firth fit, from some columns to the chi-squared for their being 0."""

    def goodness(self, columns: IntArray | None = None, *, relearn: bool = False) -> Goodness:
        """Of this fit, or of the fit to some of its columns. With `relearn`, theta is estimated again."""

    def submodel(self, columns: IntArray) -> Model:
        """The fit to some of the columns, with the same kind of covariance."""

    def plain_covariance(self) -> Array:
        """The model's own covariance of `coef`, whichever kind the tests use."""
