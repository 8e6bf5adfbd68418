"""Every case's influence on a fit."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag._typing import Array, BoolArray
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import derivatives
from glmdiag.diagnostics.targets import Target, total_derivatives
from glmdiag.errors import UnsupportedError
from glmdiag.formula import index_from_state, index_to_state
from glmdiag.protocol import Status
from glmdiag.report.document import Note, Summary, Table
from glmdiag.report.numbers import count_of
from glmdiag.results.display import Shown
from glmdiag.results.distances import Distances
from glmdiag.results.labels import marked, ranked, status_series
from glmdiag.results.storage import Stored
from glmdiag.results.targets import resolve_target
from glmdiag.solvers.choice import resolve_solver, solver_from_state, solver_to_state
from glmdiag.solvers.operator import Solver

if TYPE_CHECKING:
    from glmdiag.results.fit import Fit


class Influence(Shown, Stored):
    """The influence of every case, or group, on a fit. Each member is computed when first asked for.

    `function` and `on` are derivatives: they describe adding weight, so deletion has the opposite sign.
    The other members describe deletion, and follow R 4.6's ``influence.measures``. A fit's `influence`
    method makes one.

    Examples
    --------
    >>> influence = gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss")).influence()
    >>> influence.flagged.to_numpy().nonzero()[0].tolist()
    [16, 20]
    """

    def __init__(self, fit: "Fit", exact: bool | None, solver: Any, by: Any, work: Work) -> None:
        self._fit, self._deleted = fit, Distances(fit, exact, by, work)
        chosen = resolve_solver(solver, dim=0)
        # Left to itself a model reuses the factor from its fit, or iterates if it is too wide for one.
        self._solver: Solver | None = None if solver == "auto" else chosen

    @property
    def exact(self) -> bool:
        """Whether `dfbeta` and `cooks_distance` come from true deletion, and not from one step."""
        return self._deleted.exact

    @cached_property
    def function(self) -> pd.DataFrame:
        """The influence function ``n db/dc_i = -H^-1 grad loss_i``, cases by coefficients.

        H is the observed mean Hessian. For an SVM it is the derivative from below, and NaN for an intercept
        that jumps.
        """
        fit = self._fit
        aliased = fit.params.isna().to_numpy()
        if fit._model.status != Status.OK:
            return self._by_coefficient(np.full((len(self._deleted.index), len(aliased)), np.nan), aliased)
        fit._require_room_for_coefficients(len(fit._model.y))
        fit._before_first_order()
        slopes = self._coef_derivatives()
        slopes *= fit.nobs
        return self._by_coefficient(slopes, aliased)

    def on(self, h: Any) -> pd.Series:
        """Give each case's influence on one quantity, ``n dh/dc_i``, from one solve and one pass.

        Deleting case i changes h by about minus this over n. These are zaminfluence's scores times n.

        Parameters
        ----------
        h : str, array_like, callable or target
            A coefficient's name, a combination such as ``"a - 2*b"``, a function of `params`, or one of
            `gd.targets`.

        Returns
        -------
        Series
            ``attrs["solver"]`` names the solver.

        Examples
        --------
        >>> fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
        >>> round(float(fit.influence().on("treat").max() / fit.nobs))
        292
        """
        fit = self._fit
        fit._require_optimum("the influence on a target")
        target = resolve_target(h, fit)
        fit._before_first_order()
        values = fit.nobs * self._target_derivatives(target)
        solver = "auto" if self._solver is None else self._solver.name
        return marked(pd.Series(values, self._deleted.index, name=target.name), solver=solver)

    @cached_property
    def dfbeta(self) -> pd.DataFrame:
        """The full fit's coefficients less those without the case. R: ``dfbeta``.

        Where an exact deletion loses rank or separates, the coefficients that it still determines are given.
        """
        aliased = self._fit.params.isna().to_numpy()
        return marked(self._by_coefficient(self._dfbeta(), aliased), exact=self.exact)

    @property
    def cooks_distance(self) -> pd.Series:
        """The fit's default measure of each deletion. R: ``cooks.distance``."""
        return self._deleted.series()

    @property
    def status(self) -> pd.Series:
        """``"ok"``, or why the fit without the case does not exist."""
        return status_series(self._deleted.status, self._deleted.index)

    @property
    @abstractmethod
    def cutoffs(self) -> pd.Series:
        """The values beyond which a statistic flags a case."""

    @property
    def flagged(self) -> pd.Series:
        """Whether a case passes any of the `cutoffs`, or leaves no fit when it is deleted."""
        return pd.Series(
            self._beyond_cutoffs() | (self._deleted.status != Status.OK), self._deleted.index, name="flagged"
        )

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Gather the statistics in one table."""

    plot: Callable[..., Any]  # its options depend on the model

    @property
    def _is_true_deletion(self) -> bool:
        return self.exact

    def _coef_derivatives(self) -> Array:
        return self._per_unit(derivatives(self._fit._model, self._deleted.work))

    def _target_derivatives(self, target: Target) -> Array:
        return self._per_unit(total_derivatives(self._fit._model, target, self._solver))

    def _beyond_cutoffs(self) -> BoolArray:
        return self._deleted.values > self.cutoffs["cooks_distance"]

    def _dfbeta(self) -> Array:
        return 0.0 - self._deleted.coef_changes()

    def _per_unit(self, values: Array) -> Array:
        """A group's derivative is in the common factor of its case weights."""
        codes = self._deleted.codes
        if codes is None:
            return values
        totals = np.zeros((len(self._deleted.index), *values.shape[1:]))
        np.add.at(totals, codes, (values.T * self._fit._model.case_weights).T)
        return totals

    def _by_coefficient(self, values: Array, aliased: BoolArray) -> pd.DataFrame:
        values[:, aliased] = np.nan
        return pd.DataFrame(values, self._deleted.index, list(self._fit._design.names), copy=False)

    def _refuse(self, member: str, why: str) -> NoReturn:
        raise UnsupportedError(f"{member} is not available: {why}")

    def _distance_plot(self, ax: Any, label: int) -> Any:
        from glmdiag.report.plots import index_plot

        name = self._deleted.measure.title + ("" if self._is_true_deletion else " (one-step)")
        return index_plot(
            self.cooks_distance, ylabel=name, cutoff=self.cutoffs["cooks_distance"], ax=ax, label=label
        )

    def _brief_frame(self) -> pd.DataFrame:
        return self.to_frame()

    def _shown(self) -> Summary:
        units = count_of(len(self._deleted.index), "case" if self._deleted.codes is None else "group")
        title = f"Influence of {units}, by {'exact' if self._is_true_deletion else 'one-step'} deletion"
        try:
            top = self._brief_frame().iloc[ranked(self._deleted.values, 5)]
        except UnsupportedError as error:
            return Summary(title, [Note(str(error))])
        return Summary(title, [Table(top, "The largest distances"), Note("to_frame() has every row.")])

    def _state(self) -> State:
        deleted = self._deleted
        return {
            "fit": self._fit,
            "exact": self.exact,
            "solver": "auto" if self._solver is None else solver_to_state(self._solver),
            "groups": None if deleted.codes is None else (deleted.codes, index_to_state(deleted.index)),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        solver = state["solver"] if state["solver"] == "auto" else solver_from_state(state["solver"])
        influence = cls(state["fit"], state["exact"], solver, None, Work())
        if state["groups"] is not None:
            influence._deleted.codes, influence._deleted.index = (
                state["groups"][0],
                index_from_state(state["groups"][1]),
            )
        return influence
