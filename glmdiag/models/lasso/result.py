"""A fitted lasso."""

from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import flag
from glmdiag._keys import Keys, State
from glmdiag._typing import Array
from glmdiag.formula import Design, NewRows
from glmdiag.models.lasso.core.fit import LassoFit
from glmdiag.models.lasso.core.model import LassoModel
from glmdiag.models.lasso.core.problem import FAMILIES
from glmdiag.models.lasso.describe import LassoDescription
from glmdiag.models.lasso.fitting import (
    LassoSpec,
    check_spec,
    coded,
    columns_to_scale,
    fit_design,
    lasso_data,
    warn_of_problem,
)
from glmdiag.models.lasso.influence import LassoInfluence
from glmdiag.models.lasso.path import LassoPath
from glmdiag.models.lasso.selection import SelectionChanges
from glmdiag.models.lasso.switches import find_switches
from glmdiag.results.classes import Classes
from glmdiag.results.fit import Fit
from glmdiag.results.record import Record, as_count
from glmdiag.results.relearning import relearnt_design

_SPEC_KEYS = Keys("family lam l1_ratio scale")


class LassoResult(Fit):
    """A fitted lasso or elastic net, as `gd.lasso` returns it. It is solved to an exact optimum.

    Examples
    --------
    >>> fit = gd.lasso("progression ~ .", gd.datasets.load("diabetes"), lam=2000)
    >>> fit.complexity(), fit.unique
    (6.0, True)
    """

    _description, _influence, _path = LassoDescription, LassoInfluence, LassoPath

    def __init__(self, design: Design, model: LassoModel, spec: LassoSpec) -> None:
        self._cases, self._model, self._spec = design, model, spec

    @property
    def _record(self) -> Record:
        return Record(
            self._model,
            self._cases,
            self._cases.names,
            as_count(self._model.nobs),
            lambda: self,
            self._with,
            encode=self._encode,
            predictions=FAMILIES[self.family].mean,
            with_lam=self._with_lam,
            classes=Classes.binary(self._cases.response),
            relearn=self._relearn,
            learnt=("the scaling",) * bool(columns_to_scale(self._cases, self._spec).any()),
        )

    @property
    def family(self) -> str:
        """The family's name: "gaussian", "binomial" or "poisson"."""
        return self._spec.family

    @property
    def lam(self) -> float:
        """The penalty."""
        return self._spec.lam

    @property
    def l1_ratio(self) -> float:
        """The share of the penalty that is L1."""
        return self._spec.l1_ratio

    @property
    def selected(self) -> list[str]:
        """The names of the columns whose coefficient is not 0, without the intercept."""
        self._model.require_optimum("the selected columns")
        return list(compress(self._cases.names, self._model.selected))

    @property
    def unique(self) -> bool:
        """Whether no other coefficients are optimal too. The fitted values are unique in any case."""
        return self.status == "ok" and not self._model.fit.open.any()

    @property
    def objective(self) -> float:
        """``sum_i w_i loss_i + lam (r |b|_1 + (1 - r)/2 |b|^2)`` at the fit, with b scaled if the columns are."""
        return self._model.objective

    @property
    def deviance(self) -> float:
        """Twice the weighted sum of the losses; for least squares, the residual sum of squares. R: ``deviance``."""
        fit = self._model.fit
        return np.nan if fit.status else 2 * fit.problem.total * float(fit.solution.terms.value.sum())

    def selection(
        self, *, by: Any = None, relearn: bool = True, n_jobs: int | None = None, progress: bool | None = None
    ) -> SelectionChanges:
        """Find which columns enter or leave when each case is deleted: where ``(b_(-i) != 0) != (b != 0)``.

        In R this takes n calls of ``glmnet``.

        Parameters
        ----------
        by : str, list of str, array_like or Series, optional
            Delete whole groups.
        relearn : bool, default True
            Whether each deletion is the same call on the remaining rows, which learns the scaling again. Otherwise
            the columns and their scaling stay, as in `influence`. Either way `lam` stays.
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

        Returns
        -------
        SelectionChanges
            A `table` by case, `terms` by column, `fewest()` and `plot()`.

        Examples
        --------
        >>> fit = gd.lasso("progression ~ .", gd.datasets.load("diabetes"), lam=1400)
        >>> fit.selection().terms["n_deletions"].loc[lambda count: count > 0].to_dict()
        {'cholesterol': 44, 'ldl': 29, 'glucose': 2}
        """
        record, work = self._using(n_jobs, progress)
        record.model.require_optimum("the selection")
        return SelectionChanges(record, find_switches(record, self._spec, by, flag("relearn", relearn), work))

    def _called(self) -> tuple[str, dict[str, Any]]:
        return "lasso", self._spec._asdict()

    def _measures_of_fit(self) -> dict[str, Any]:
        count = np.nan if self._model.status else len(self.selected)
        return {
            "family": self.family,
            "lam": self.lam,
            "l1_ratio": self.l1_ratio,
            "n_selected": count,
            "deviance": self.deviance,
            "objective": self.objective,
        }

    def _case_columns(self) -> pd.DataFrame:
        fitted, model = self.predict().to_numpy(), self._model
        columns = {
            ".fitted": fitted,
            ".resid": model.loss.y - fitted,
            ".cooksd": self.cooks_distance().to_numpy(),
        }
        return pd.DataFrame(columns)

    def _with(self, model: LassoModel) -> Self:
        warn_of_problem(self._cases, model)
        return type(self)(self._cases, model, self._spec._replace(lam=model.fit.lam))

    def _with_lam(self, lam: float) -> Self:
        return self._with(self._model.with_lam(check_spec(*self._spec._replace(lam=lam)).lam))

    def _relearn(self, case_weights: Array) -> Self:
        design, weights = relearnt_design(self._cases, case_weights)
        return type(self)(design, fit_design(design, self._spec, weights), self._spec)

    def _encode(self, newdata: Any, response: bool) -> NewRows:
        rows = self._cases.encoding.encode(newdata, response=response)
        if rows.response is None:
            return rows
        given = replace(self._cases.response, values=rows.response)
        y, trials = coded(self.family, given, rows.labels[rows.complete])
        weights = np.ones(len(y)) if rows.weights is None else rows.weights
        return replace(rows, response=y, weights=weights if trials is None else weights * trials)

    def _state(self) -> State:
        return {
            "design": self._cases.to_state(),
            "spec": _SPEC_KEYS.pack(self._spec),
            "case_weights": self._model.case_weights,
            "scale": self._model.fit.data.scale,
            "beta": self._model.fit.beta,
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        design, spec = Design.from_state(state["design"]), LassoSpec(*_SPEC_KEYS.unpack(state["spec"]))
        fit = LassoFit(
            lasso_data(design, spec, state["scale"]), state["case_weights"], spec.lam, state["beta"]
        )
        return cls(design, LassoModel(fit), spec)


def fit_lasso(design: Design, spec: LassoSpec, case_weights: Array | None = None) -> LassoResult:
    return LassoResult(design, fit_design(design, spec, case_weights), spec)
