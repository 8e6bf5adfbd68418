"""A GLM's `Regression`. It needs only passes over the rows."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.errors import quietly
from glmdiag.formula import Design
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.covariance import ErrorSpec
from glmdiag.models.glm.core.firth.model import FirthInference
from glmdiag.models.glm.core.firth.profile import ratio_statistic
from glmdiag.models.glm.core.fit import total_loss
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.links import Link
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.wald import GlmWald
from glmdiag.models.glm.fitting import fit_rows
from glmdiag.models.glm.spec import GlmSpec
from glmdiag.numerics.rows import Block, Rows
from glmdiag.protocol import Status
from glmdiag.results.regression import Goodness

_UNLISTED = (
    "family",
    "link",
    "theta_estimated",
    "cov",
    "ssc",
    "sandwich_default",
)  # among a family's options


@dataclass(frozen=True, eq=False)
class GlmRegression:
    design: Design
    model: GlmModel
    spec: GlmSpec

    @property
    def family(self) -> str:
        spec = self.spec.as_called()
        given = {name: value for name, value in asdict(spec).items() if name not in _UNLISTED}
        options = "".join(f", {name}={value}" for name, value in given.items() if value)
        return f"{spec.family} with the {spec.link} link{options}"

    @property
    def link(self) -> Link:
        return self.model.inference.loss.link

    @property
    def link_name(self) -> str:
        return self.spec.link

    @property
    def least_squares(self) -> bool:
        return self.spec.least_squares

    @property
    def in_memory(self) -> bool:
        return self.model.cases.complete

    @property
    def other_objective(self) -> str:
        return "a penalty" if self.spec.lam or self.spec.firth else ""

    @property
    def penalised_ratio(self) -> Callable[[IntArray], float] | None:
        return (
            partial(ratio_statistic, cast(FirthInference, self.model.inference)) if self.spec.firth else None
        )

    def goodness(self, columns: IntArray | None = None, *, relearn: bool = False) -> Goodness:
        fit, spec = self.model.inference, self.spec
        if columns is not None and not len(columns):
            nothing = fit.problem.rows.map(partial(_with_columns, columns))
            return Goodness(2 * nothing.reduce(partial(total_loss, fit.loss, np.zeros(0))), fit.nobs, None)
        if columns is not None or (relearn and spec.theta_estimated):
            columns = np.arange(len(self.model.coef)) if columns is None else columns
            fit, spec = self._fit(columns, spec.as_called() if relearn else spec)
        if fit.estimate.status == Status.NOT_CONVERGED:
            return Goodness(np.nan, fit.df_resid, None)
        fit.warn_if_perfect()
        return Goodness(
            fit.totals.deviance,
            fit.df_resid,
            None if fit.loss.family.fixed_dispersion else fit.dispersion,
            2 * (fit.n_parameters - fit.log_likelihood),
            spec.theta if spec.theta_estimated else None,
            fit.log_likelihood,
        )

    def submodel(self, columns: IntArray) -> GlmModel:
        cases = self.model.cases
        all_rows = cases.all_rows and partial(_rows_with_columns, cases.all_rows, columns)
        fit = self._fit(columns, self.spec.as_called())[0]
        return self.model.of(FittedCases(fit, _with_columns(columns, cases.data), all_rows))

    def plain_covariance(self) -> Array:
        return GlmWald.of(self.model.cases, ErrorSpec("model", 0, None, "model")).covariance

    def _fit(self, columns: IntArray, spec: GlmSpec) -> tuple[Inference, GlmSpec]:
        names, precision = tuple(self.design.names[j] for j in columns), self.design.precision[columns]
        rows = self.model.inference.problem.rows.map(partial(_with_columns, columns))
        with quietly():
            return fit_rows(rows, spec, replace(self.design, names=names, precision=precision))


def _with_columns(columns: IntArray, block: Block) -> Block:
    return replace(block, X=block.X[:, columns])


def _rows_with_columns(rows_at: Callable[[Array], Rows], columns: IntArray, case_weights: Array) -> Rows:
    return rows_at(case_weights).map(partial(_with_columns, columns))
