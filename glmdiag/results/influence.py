"""Every case's influence on a fit."""

from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag._typing import Array, BoolArray
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import derivatives
from glmdiag.diagnostics.targets import Target, total_derivatives
from glmdiag.errors import UnsupportedError, warn
from glmdiag.formula import index_from_state, index_to_state
from glmdiag.protocol import Status, refuse, required
from glmdiag.report.document import Note, Summary, Table
from glmdiag.report.numbers import count_of
from glmdiag.results.display import Shown
from glmdiag.results.distances import Distances, Groups
from glmdiag.results.estimates import record_of
from glmdiag.results.labels import marked, ranked, side_by_side, status_series
from glmdiag.results.record import Record
from glmdiag.results.storage import Stored
from glmdiag.results.targets import resolve_target, why_not_identified
from glmdiag.solvers.choice import resolve_solver, solver_from_state, solver_to_state
from glmdiag.solvers.operator import Solution, Solver

_FLAG_AT = 4.0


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

    def __init__(self, fit: Record, exact: bool | None, solver: Any, by: Any, work: Work) -> None:
        self._fit, self._deleted = fit.determined_part, Distances(fit, exact, by, work)
        if solver != "auto":
            required(fit.model.quadratic, "solver=", "quadratic", "Leave it out.")
        chosen = resolve_solver(solver, dim=0)
        # Left to itself a model reuses the factor from its fit, or iterates if it is too wide for one.
        self._solver: Solver | None = None if solver == "auto" else chosen

    @property
    def exact(self) -> bool:
        """Whether `dfbeta` and `cooks_distance` come from true deletion, and not from one step."""
        return self._deleted.all_exact

    @property
    def is_exact(self) -> pd.Series:
        """`exact`, case by case: where exact values for all are out of reach, the leading cases still have them."""
        return pd.Series(self._deleted.exact_rows(), self._deleted.index, name="exact")

    @property
    def function(self) -> pd.DataFrame:
        """The influence function ``n db/dc_i = -H^-1 grad loss_i``, cases by coefficients.

        H is the observed mean Hessian. For an SVM it is the derivative from below, and NaN for an intercept
        that jumps.
        """
        return self._function.copy()

    @cached_property
    def _function(self) -> pd.DataFrame:
        fit = self._fit
        if fit.model.status != Status.OK:
            return self._by_coefficient(np.full((len(self._deleted.index), len(fit.terms)), np.nan))
        fit.require_room_for_coefficients(len(fit.model.active))
        fit.model.warn_of_derivatives()
        slopes = self._coef_derivatives()
        slopes *= fit.nobs
        return self._by_coefficient(slopes)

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
        fit.model.require_optimum("the influence on a target")
        target = resolve_target(h, fit)
        if reason := why_not_identified(target, fit):
            warn(reason)
        fit.model.warn_of_derivatives()
        values = fit.nobs * self._target_derivatives(target)
        solver = "auto" if self._solver is None else self._solver.name
        return marked(pd.Series(values, self._deleted.index, name=target.name), solver=solver)

    @property
    def dfbeta(self) -> pd.DataFrame:
        """The full fit's coefficients less those without the case. R: ``dfbeta``.

        Where an exact deletion loses rank or separates, the coefficients that it still determines are given.
        """
        return marked(self._by_coefficient(self._dfbeta()), exact=self.exact)

    @property
    def dfbetas(self) -> pd.DataFrame:
        """`dfbeta` in standard errors. R: ``dfbetas``.

        For a GLM the divisor is ``s sqrt(diag(A^-1))``, with s estimated without the case, or from all for a group.
        """
        return marked(self._by_coefficient(self._dfbetas()), exact=self.exact)

    @property
    def hat(self) -> pd.Series:
        """The leverage ``h = W x' A^-1 x``. R: ``hatvalues``."""
        return self._classical("hat")

    @property
    def rstandard(self) -> pd.Series:
        """``r / sqrt(phi (1 - h))``, r being the Pearson residual. R: ``rstandard``."""
        return self._classical("rstandard")

    @property
    def rstudent(self) -> pd.Series:
        """``r / (s sqrt(1 - h))``, s being the scale without the case. R: ``rstudent``."""
        return self._classical("rstudent")

    @property
    def dffits(self) -> pd.Series:
        """The scaled one-step change of the case's own linear predictor. R: ``dffits``."""
        return self._classical("dffits")

    @property
    def covratio(self) -> pd.Series:
        """The factor by which deletion changes the determinant of the covariance. R: ``covratio``."""
        return self._classical("covratio")

    @property
    def cooks_distance(self) -> pd.Series:
        """The fit's default measure of each deletion. R: ``cooks.distance``."""
        return self._deleted.series()

    @property
    def status(self) -> pd.Series:
        """``"ok"``, or why the fit without the case does not exist."""
        return status_series(self._deleted.status, self._deleted.index)

    @property
    def cutoffs(self) -> pd.Series:
        """The values beyond which a statistic flags a case.

        By default, four times the mean distance: the rule ``4 / n`` for Cook's, whose mean is near ``1 / n``.
        """
        distances = self._deleted.quiet_series()
        counted = distances if self._deleted.codes is not None else distances[self._fit.model.active]
        return pd.Series({"cooks_distance": _FLAG_AT * counted.mean()}, name="cutoff")

    @property
    def flagged(self) -> pd.Series:
        """Whether a case passes any of the `cutoffs`, or leaves no fit when it is deleted."""
        return pd.Series(
            self._beyond_cutoffs() | (self._deleted.status != Status.OK), self._deleted.index, name="flagged"
        )

    def at(self, newdata: Any, *, se: bool = False, weights: Any = None) -> Any:
        """Evaluate the influence function ``-H^-1 grad loss(x, y)`` at points that need not be in the data.

        R has no counterpart.

        Parameters
        ----------
        newdata : DataFrame or dict
            Predictors and response.
        se : bool, default False
            Whether to give delta-method standard errors too. They hold for a point fixed in advance, not for one
            picked because it is extreme.
        weights : float, array_like or Series, optional
            The points' prior weights; by default their column of the fit's weights, or else 1.

        Returns
        -------
        DataFrame or pair of DataFrames
            Points by coefficients; with `se`, the values and their standard errors.

        Examples
        --------
        >>> fit = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial")
        >>> value, error = fit.influence().at({"LI": [1.5], "r": [0]}, se=True)
        >>> round(float(value["LI"][0]), 1), round(float(error["LI"][0]), 1)
        (-10.0, 11.1)
        """
        refuse("at()", "hessian", "Use on(gd.targets.prediction(newdata))." * bool(self._fit.model.predictor))

    def solve(self, v: Any) -> Solution:
        """Solve ``H x = v`` with this object's solver, H being the observed mean Hessian.

        Parameters
        ----------
        v : array_like, Series or dict
            One number per coefficient.

        Returns
        -------
        gd.solvers.Solution
            `x` (NaN for aliased coefficients), `residual`, `converged`, `hvp_count` and `history`.

        Examples
        --------
        >>> fit = gd.lm("y ~ x", gd.datasets.load("cloth"))
        >>> fit.influence(solver="cg").solve([1, 0]).x.round(2).tolist()
        [8.98, -1.36]
        """
        refuse("solve()", "hessian", "Use on(h).")

    def to_frame(self) -> pd.DataFrame:
        """Gather the statistics in one table.

        Returns
        -------
        DataFrame
            A row per case or group: its distance if the fit has one, its status, and its `dfbeta`.
        """
        dfbeta = self.dfbeta.add_prefix("dfbeta_")  # asked first, so that one round of deletions serves all
        return marked(side_by_side([self._brief_frame(), dfbeta]), exact=self.exact)

    def plot(self, *, label: int = 3, ax: Any = None) -> Any:
        """Draw each case's distance, in the order of the data. Deletions that leave no fit are marked and named.

        Parameters
        ----------
        label : int, default 3
            How many notable cases to name.
        ax : matplotlib.axes.Axes, optional
            Where to draw; a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        from glmdiag.report.plots import index_plot

        name = self._deleted.measure.title + ("" if self._is_true_deletion else " (one-step)")
        statuses = self._deleted.status[np.isnan(self._deleted.values)]
        return index_plot(
            self._deleted.quiet_series(),
            ylabel=name,
            cutoff=self.cutoffs["cooks_distance"],
            noun="case" if self._deleted.codes is None else "group",
            why_missing="without a fit" if statuses.all() else "undefined",
            ax=ax,
            label=label,
        )

    def _classical(self, name: str) -> pd.Series:
        refuse(name, "one_step", "Use cooks_distance, dfbeta or to_frame().")

    def _require_single_cases(self, name: str) -> None:
        if self._deleted.codes is not None:
            raise UnsupportedError(
                f"{name} describes single cases, not groups. Use dfbeta or cooks_distance, or leave out by=."
            )

    def _dfbetas(self) -> Array:
        wald = required(self._fit.model.wald, "dfbetas", "wald", "Use dfbeta.")
        errors = np.sqrt(wald.covariance.diagonal())
        return self._dfbeta() / np.where(errors > 0, errors, np.nan)

    @property
    def _is_true_deletion(self) -> bool:
        return self.exact or self._fit.model.one_step_is_exact

    def _coef_derivatives(self) -> Array:
        return self._per_unit(derivatives(self._fit.model, self._deleted.work))

    def _target_derivatives(self, target: Target) -> Array:
        return self._per_unit(total_derivatives(self._fit.model, target, self._solver))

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
        np.add.at(totals, codes, (values.T * self._fit.model.case_weights).T)
        return totals

    def _by_coefficient(self, values: Array) -> pd.DataFrame:
        values[:, self._fit.model.undetermined] = np.nan
        return pd.DataFrame(values, self._deleted.index, self._fit.terms, copy=False)

    def _brief_frame(self) -> pd.DataFrame:
        return side_by_side(
            [self._deleted.quiet_series(), self.status] if self._fit.model.default_measure else [self.status]
        )

    def _shown(self) -> Summary:
        units = count_of(len(self._deleted.index), "case" if self._deleted.codes is None else "group")
        title = f"Influence of {units}, by {'exact' if self._is_true_deletion else 'one-step'} deletion"
        if self._fit.model.default_measure is None:
            return Summary(
                title, [Note("dfbeta has the change that each makes, and to_frame() its status too.")]
            )
        try:
            top = self._brief_frame().iloc[ranked(self._deleted.values, 5)]
        except UnsupportedError as error:
            return Summary(title, [Note(str(error))])
        return Summary(title, [Table(top, "The largest distances"), Note("to_frame() has every row.")])

    def _state(self) -> State:
        deleted = self._deleted
        return {
            "fit": self._fit.result(),
            "exact": deleted.exact,
            "solver": "auto" if self._solver is None else solver_to_state(self._solver),
            "groups": None if deleted.codes is None else (deleted.codes, index_to_state(deleted.index)),
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        solver = state["solver"] if state["solver"] == "auto" else solver_from_state(state["solver"])
        groups = state["groups"] and Groups(state["groups"][0], index_from_state(state["groups"][1]))
        return cls(record_of(state["fit"]), state["exact"], solver, groups, Work())
