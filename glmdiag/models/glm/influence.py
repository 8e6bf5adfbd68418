"""A GLM's influence statistics, as R 4.6 defines them."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._checks import flag, one_of
from glmdiag._typing import Array, BoolArray
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.new_points import influence_at, influence_errors
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Status
from glmdiag.results.influence import Influence
from glmdiag.results.labels import marked, spread
from glmdiag.results.targets import as_vector
from glmdiag.solvers import Solution
from glmdiag.solvers.choice import resolve_solver

if TYPE_CHECKING:
    from glmdiag.models.glm.result import GLMResult

_MOST_PANELS = 9


def cutoffs_of(fit: Inference) -> pd.Series:
    """Those of R's ``influence.measures``. A row is deleted whole, so n counts rows and not frequencies."""
    p, n = fit.rank, fit.totals.rows
    df = n - p if n > p else np.nan
    values = {
        "cooks_distance": special.fdtri(p, df, 0.5),
        "dfbetas": 1.0,
        "dffits": 3 * np.sqrt(p / df),
        "covratio": 3 * p / df,
        "hat": 3 * p / n,
    }
    return pd.Series(values, name="cutoff")


class GLMInfluence(Influence, kind="glm_influence"):
    """A GLM's `Influence`. Below, r is the Pearson residual and s the scale estimated without the case.

    Examples
    --------
    >>> influence = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial").influence()
    >>> influence.to_frame().loc[24, ["hat", "rstudent", "cooks_distance"]].astype(float).round(2).tolist()
    [0.15, -2.57, 0.58]
    """

    _fit: "GLMResult"

    @property
    def hat(self) -> pd.Series:
        """The leverage ``h = W x' A^-1 x``. R: ``hatvalues``."""
        return self._classical("hat")

    @property
    def rstandard(self) -> pd.Series:
        """``r / sqrt(phi (1 - h))``. R: ``rstandard``."""
        return self._classical("rstandard")

    @property
    def rstudent(self) -> pd.Series:
        """``r / (s sqrt(1 - h))``. R: ``rstudent``."""
        return self._classical("rstudent")

    @property
    def dffits(self) -> pd.Series:
        """The scaled one-step change of the case's own linear predictor. R: ``dffits``."""
        return self._classical("dffits")

    @property
    def covratio(self) -> pd.Series:
        """The factor by which deletion changes the determinant of the covariance. R: ``covratio``."""
        return self._classical("covratio")

    @cached_property
    def dfbetas(self) -> pd.DataFrame:
        """`dfbeta` over ``s sqrt(diag(A^-1))``; for groups, s is the full fit's scale. R: ``dfbetas``."""
        return marked(self._by_coefficient(self._dfbetas(), self._fit._missing), exact=self.exact)

    @property
    def cutoffs(self) -> pd.Series:
        """The values beyond which a statistic flags a case, as in R's ``influence.measures``.

        They apply to the size of `dfbetas` and `dffits`, and to the distance of `covratio` from 1.
        """
        cutoffs = cutoffs_of(self._fit._inference)
        return cutoffs if self._deleted.codes is None else cutoffs[["cooks_distance", "dfbetas"]]

    def at(self, newdata: Any, *, se: bool = False) -> Any:
        """Evaluate the influence function ``-H^-1 grad loss(x, y)`` at points that need not be in the data.

        R has no counterpart.

        Parameters
        ----------
        newdata : DataFrame or dict
            Predictors and response.
        se : bool, default False
            Whether to give delta-method standard errors too. They hold for a point fixed in advance, not for one
            picked because it is extreme.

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
        fit = self._fit
        fit._require_optimum("the influence function")
        rows = fit._new_rows(newdata, response=True)
        assert rows.response is not None and rows.weights is not None
        count = len(rows.response)
        offset = np.zeros(count) if rows.offset is None else rows.offset
        points = Block(rows.X, rows.response, rows.weights, np.ones(count), offset)

        def table(values: Array) -> pd.DataFrame:
            everywhere = spread(values, np.flatnonzero(rows.complete), len(rows.complete))
            return pd.DataFrame(everywhere, rows.labels, list(fit._names))

        values = table(influence_at(fit._model, points))
        return (values, table(influence_errors(fit._model, points))) if flag("se", se) else values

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
        fit = self._fit
        fit._require_optimum("the inverse Hessian")
        block = fit._model.block
        solver = self._solver or resolve_solver("auto", dim=block.width, sparse=block.is_sparse)
        return fit._model.solve(as_vector(v, fit.params.index, "v"), solver)

    def to_frame(self) -> pd.DataFrame:
        """Gather the statistics in one table, as R's ``influence.measures``.

        Returns
        -------
        DataFrame
            A row per case or group, with a ``dfbetas_`` column for each coefficient.
        """
        if self.exact:
            self._deleted.coef_changes()  # asked first, so that one round of deletions serves every column
        table = self._brief_frame()
        table["flagged"] = self.flagged.to_numpy()
        dfbetas = self.dfbetas.add_prefix("dfbetas_").reset_index(drop=True)
        joined = pd.concat([table.reset_index(drop=True), dfbetas], axis=1).set_axis(table.index)
        return marked(joined, exact=self.exact)

    def plot(self, kind: str = "cooks_distance", *, terms: Any = None, label: int = 3, ax: Any = None) -> Any:
        """Draw a statistic against the case's position, as car's ``infIndexPlot``.

        Parameters
        ----------
        kind : {"cooks_distance", "dfbetas", "hat", "exact"}
            "exact" sets the one-step Cook's distance against the exact one.
        terms : str or list of str, optional
            The coefficients for "dfbetas"; by default the nine that move most, at most.
        label : int, default 3
            How many notable cases to name.
        ax : matplotlib.axes.Axes, optional
            Where to draw (one per term for "dfbetas"); a new figure by default.

        Returns
        -------
        matplotlib.axes.Axes or array of Axes
            The axes.

        Examples
        --------
        >>> ax = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial").influence().plot("exact")
        """
        from glmdiag.report import plots

        self._fit._require_optimum("influence plots")
        if one_of("kind", kind, ("cooks_distance", "dfbetas", "hat", "exact")) == "cooks_distance":
            return self._distance_plot(ax, label)
        if kind == "hat":
            return plots.index_plot(
                self.hat, ylabel="Leverage", cutoff=self.cutoffs["hat"], ax=ax, label=label
            )
        if kind == "exact":
            one_step, exact = (self._deleted.otherwise(exact=each).series() for each in (False, True))
            return plots.exact_against_one_step(one_step, exact, name="Cook's distance", ax=ax, label=label)
        table = self.dfbetas.loc[:, ~self._fit._missing]
        if terms is None:
            terms = table.columns[table.columns.isin(table.abs().max().nlargest(_MOST_PANELS).index)]
        chosen = [
            one_of("terms", term, table.columns) for term in ([terms] if isinstance(terms, str) else terms)
        ]
        return plots.index_panels(
            table[chosen], ylabel="dfbetas", cutoff=self.cutoffs["dfbetas"], ax=ax, label=label
        )

    def _classical(self, name: str) -> pd.Series:
        if self._deleted.codes is not None:
            self._refuse(
                name, "it describes single cases, not groups. Use dfbeta or cooks_distance, or leave out by=."
            )
        model = self._fit._model
        values = (
            getattr(model.classical, name)() if model.status == Status.OK else np.full(len(model.y), np.nan)
        )
        return pd.Series(values, self._deleted.index, name=name, copy=True)

    @property
    def _is_true_deletion(self) -> bool:
        return self.exact or self._fit._spec.least_squares

    @property
    def _in_closed_form(self) -> bool:
        if self._fit._model.status != Status.OK or not self._deleted.is_classical:
            return False
        self._fit._require_room_for_coefficients(len(self._deleted.index))
        return True

    def _dfbeta(self) -> Array:
        return self._fit._model.classical.dfbeta() if self._in_closed_form else super()._dfbeta()

    def _dfbetas(self) -> Array:
        model = self._fit._model
        if self._in_closed_form:
            return model.classical.dfbetas()
        changes = self._dfbeta()
        if model.status != Status.OK:
            return changes
        return model.classical.standardise(changes, by_case=self._deleted.codes is None)

    def _beyond_cutoffs(self) -> BoolArray:
        cutoffs = self.cutoffs
        largest = np.fmax.reduce(np.abs(self._dfbetas()), axis=1)
        beyond = super()._beyond_cutoffs() | (largest > cutoffs["dfbetas"])
        if self._deleted.codes is None:
            for size in (self.dffits.abs(), (self.covratio - 1).abs(), self.hat):
                beyond |= size.to_numpy() > cutoffs[size.name]
        return beyond

    def _brief_frame(self) -> pd.DataFrame:
        names = ("hat", "rstandard", "rstudent", "dffits", "covratio") if self._deleted.codes is None else ()
        columns = [*map(self._classical, names), self.cooks_distance, self.status]
        return pd.DataFrame({column.name: column.array for column in columns}, self._deleted.index)
