"""A panel model's data as arrays."""

from dataclasses import dataclass, replace

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.panel.core.factors import Factors


@dataclass(frozen=True, eq=False)
class PanelData:
    X: Array
    Z: Array  # the excluded instruments; no columns if there are none
    endogenous: BoolArray  # by column of X
    precision: Array  # by column of X and then of Z: the relative rounding error of the input
    y: Array
    offset: Array
    prior: Array
    factors: Factors
    cluster: IntArray | None
    poisson: bool

    def without_instruments(self) -> "PanelData":
        return replace(self, Z=self.Z[:, :0], precision=self.precision[: self.X.shape[1]])

    def first_stage(self, column: int) -> "PanelData":
        """The regression of an endogenous column on the exogenous ones and then the instruments."""
        exogenous = np.r_[~self.endogenous, np.ones(self.Z.shape[1], bool)]
        return replace(
            self,
            X=np.hstack([self.X[:, ~self.endogenous], self.Z]),
            Z=self.Z[:, :0],
            endogenous=np.zeros(exogenous.sum(), bool),
            precision=self.precision[exogenous],
            y=self.X[:, column],
            offset=np.zeros(len(self.y)),
        )
