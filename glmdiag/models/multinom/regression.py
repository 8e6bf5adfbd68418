"""A multinomial logit's `Regression`."""

from dataclasses import dataclass, replace

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.models.multinom.core.fit import solve
from glmdiag.models.multinom.core.model import MultinomModel
from glmdiag.models.multinom.core.problem import Problem
from glmdiag.models.multinom.core.wald import MultinomWald
from glmdiag.results.regression import Goodness


@dataclass(frozen=True, eq=False)
class MultinomRegression:
    model: MultinomModel
    lam: float
    link, link_name, least_squares, in_memory, penalised_ratio = None, "logit", False, True, None

    @property
    def family(self) -> str:
        return "multinomial with the logit link" + f", lam={self.lam}" * bool(self.lam)

    @property
    def other_objective(self) -> str:
        return "a penalty" if self.lam else ""

    def goodness(self, columns: IntArray | None = None, *, relearn: bool = False) -> Goodness:
        """A coefficient with no finite estimate still counts as a parameter."""
        model, count = self.model, int(self.model.problem.present.sum())
        if columns is not None and not model.problem.data.X[:, columns].any():
            deviance, parameters = 2 * np.log(count) * model.total_weights.sum(), 0.0
        else:
            model = model if columns is None else self.submodel(columns)
            rank = np.linalg.matrix_rank(model.problem.Z[model.active])
            penalised = self.lam and model.estimate.converged
            deviance, parameters = model.deviance, model.complexity() if penalised else (count - 1) * rank
        df_resid = (count - 1) * model.nobs - parameters
        return Goodness(deviance, df_resid, None, deviance + 2 * parameters, None, -deviance / 2)

    def submodel(self, columns: IntArray) -> MultinomModel:
        whole = self.model.problem
        data = replace(whole.data, X=whole.data.X[:, columns])
        problem = Problem.of(data, whole.count, whole.ridge[columns], whole.precision[columns])
        return MultinomModel(problem, solve(problem), self.model.cov)

    def plain_covariance(self) -> Array:
        return MultinomWald(self.model.expansion, "model").covariance
