"""What everyday analysis needs of a fit with absorbed effects or instruments."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from glmdiag._typing import Array, IntArray
from glmdiag.models.panel.core.covariance import PanelWald
from glmdiag.models.panel.core.fit import PanelFit
from glmdiag.models.panel.core.model import PanelModel
from glmdiag.models.panel.fitting import PanelSpec
from glmdiag.results.regression import Goodness


@dataclass(frozen=True, eq=False)
class PanelRegression:
    model: PanelModel
    link, in_memory = None, True

    @property
    def family(self) -> str:
        name = "poisson" if self.model.fit.data.poisson else "gaussian"
        return f"{name} with the {self.link_name} link" + ", by 2SLS" * bool(self.other_objective)

    @property
    def link_name(self) -> str:
        return "identity" if self.least_squares else "log"

    @property
    def least_squares(self) -> bool:
        return not self.model.fit.data.poisson

    penalised_ratio = None

    @property
    def other_objective(self) -> str:
        return "instruments" if self.model.fit.data.endogenous.any() else ""

    def goodness(self, columns: IntArray | None = None, *, relearn: bool = False) -> Goodness:
        fit = self.model.fit if columns is None else self._fit(columns)
        df_resid, data, rows = fit.nobs - fit.parameters, fit.data, fit.regression.weights > 0
        if self.least_squares:
            return Goodness(fit.sum_of_squares, df_resid, fit.dispersion())
        halves = special.kl_div(data.y[rows], np.exp(fit.eta[rows]))
        return Goodness(
            2 * (fit.case_weights * data.prior)[rows] @ halves if fit.converged else np.nan, df_resid, None
        )

    def submodel(self, columns: IntArray) -> PanelModel:
        return PanelModel(self._fit(columns), self.model.errors)

    def plain_covariance(self) -> Array:
        return PanelWald(self.model.fit, "model", self.model.errors.convention).covariance

    def _fit(self, columns: IntArray) -> PanelFit:
        data = self.model.fit.data
        precision = np.r_[data.precision[columns], data.precision[data.X.shape[1] :]]
        data = replace(data, X=data.X[:, columns], endogenous=data.endogenous[columns], precision=precision)
        return PanelFit.of(data, self.model.case_weights)


def called_with(spec: PanelSpec, *, clustered: bool) -> tuple[str, dict[str, Any]]:
    """The function and the options that give `spec`, with None for those that are defaults."""
    default = "model" if not clustered else "HC1" if spec.ssc == "fixest" else None
    options = {
        "cov": None if spec.cov == default else spec.cov,
        "ssc": None if spec.ssc == "fixest" else spec.ssc,
    }
    return "lm" if spec.family == "gaussian" else "glm", {"family": spec.family, **options}
