"""A GLM's influence statistics, as R 4.6 defines them."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._checks import flag, one_of
from glmdiag._typing import Array, BoolArray
from glmdiag.errors import UnsupportedError, warn
from glmdiag.formula import CaseIndex, Design, NewRows
from glmdiag.formula.frames import checked_weights
from glmdiag.models.glm.core.classical import Classical
from glmdiag.models.glm.core.firth.fit import FirthInference
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.new_points import influence_at, influence_errors
from glmdiag.models.glm.response import coded_rows
from glmdiag.models.glm.statistics import CLASSICAL, beyond_cutoffs, cutoffs_of, statistic
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Status, refuse
from glmdiag.results.influence import Influence
from glmdiag.results.labels import marked, side_by_side, spread
from glmdiag.results.targets import as_vector
from glmdiag.solvers import Solution
from glmdiag.solvers.choice import resolve_solver

_MOST_PANELS = 9


class GLMInfluence(Influence):
    """A GLM's `Influence`, with R's classical statistics.

    Examples
    --------
    >>> influence = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial").influence()
    >>> influence.to_frame().loc[24, ["hat", "rstudent", "cooks_distance"]].astype(float).round(2).tolist()
    [0.15, -2.57, 0.58]
    """

    @property
    def _model(self) -> GlmModel:
        return cast(GlmModel, self._fit.model)

    @property
    def cutoffs(self) -> pd.Series:
        """The values beyond which a statistic flags a case, as in R's ``influence.measures``.

        They apply to the size of `dfbetas` and `dffits`, and to the distance of `covratio` from 1.
        """
        cutoffs = cutoffs_of(self._model.inference)
        return cutoffs if self._deleted.codes is None else cutoffs[["cooks_distance", "dfbetas"]]

    def at(self, newdata: Any, *, se: bool = False, weights: Any = None) -> Any:
        model = self._model
        model.require_optimum("the influence function")
        if flag("se", se) and not model.cases.complete:
            refuse("se=True", "memory", "Fit a sample of the rows.")
        fit = model.inference
        if se and isinstance(fit, FirthInference):
            raise UnsupportedError("se=True is not available for a fit with firth=True. Leave it out.")
        design = cast(Design, self._fit.cases)
        rows = design.encoding.encode(newdata, response=True)
        if weights is not None:
            rows = replace(rows, weights=_weights_of_points(weights, rows))
        elif rows.weights is None and design.weights is not None:
            warn(
                "The fit has weights, but newdata has no column of them, so each point gets the weight 1. Pass "
                "weights= to say what they are."
            )
        rows = coded_rows(design, model.inference.loss, model.inference.aliases, rows)
        assert rows.response is not None and rows.weights is not None
        count = len(rows.response)
        self._fit.require_room_for_coefficients(count, copies=4)
        offset = np.zeros(count) if rows.offset is None else rows.offset
        points = Block(rows.X, rows.response, rows.weights, np.ones(count), offset)

        def table(values: Array) -> pd.DataFrame:
            everywhere = spread(values, np.flatnonzero(rows.complete), len(rows.complete))
            return pd.DataFrame(everywhere, rows.labels, self._fit.terms)

        values = table(
            fit.influence_at(points) if isinstance(fit, FirthInference) else influence_at(fit, points)
        )
        return (values, table(influence_errors(model.cases, points))) if se else values

    def solve(self, v: Any) -> Solution:
        self._model.require_optimum("the inverse Hessian")
        block = self._model.cases.block
        solver = self._solver or resolve_solver("auto", dim=block.width, sparse=block.is_sparse)
        return self._model.solve(as_vector(v, self._fit.params.index, "v"), solver)

    def to_frame(self) -> pd.DataFrame:
        """Gather the statistics in one table, as R's ``influence.measures``.

        Returns
        -------
        DataFrame
            A row per case or group, with a ``dfbetas_`` column for each coefficient.
        """
        if self.exact:
            self._deleted.coef_changes()  # asked first, so that one round of deletions serves every column
        parts = [self._brief_frame(), self.flagged, self.dfbetas.add_prefix("dfbetas_")]
        return marked(side_by_side(parts), exact=self.exact)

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

        self._model.require_optimum("influence plots")
        if one_of("kind", kind, ("cooks_distance", "dfbetas", "hat", "exact")) == "cooks_distance":
            return super().plot(label=label, ax=ax)
        if kind == "hat":
            return plots.index_plot(
                self.hat, ylabel="Leverage", cutoff=self.cutoffs["hat"], ax=ax, label=label
            )
        if kind == "exact":
            one_step, exact = (self._deleted.otherwise(exact=each).quiet_series() for each in (False, True))
            return plots.exact_against_one_step(one_step, exact, name="Cook's distance", ax=ax, label=label)
        table = self.dfbetas.loc[:, ~self._model.undetermined]
        if terms is None:
            terms = table.columns[table.columns.isin(table.abs().max().nlargest(_MOST_PANELS).index)]
        chosen = [
            one_of("terms", term, table.columns) for term in ([terms] if isinstance(terms, str) else terms)
        ]
        return plots.index_panels(
            table[chosen], ylabel="dfbetas", cutoff=self.cutoffs["dfbetas"], ax=ax, label=label
        )

    @property
    def _statistics(self) -> Classical | None:
        """R's closed forms, which are for single cases."""
        return (
            self._model.cases.classical
            if self._model.status == Status.OK and self._deleted.codes is None
            else None
        )

    def _classical(self, name: str) -> pd.Series:
        self._require_single_cases(name)
        return self._fit.by_case(statistic(self._statistics, name, len(self._deleted.index)), name)

    @property
    def _is_true_deletion(self) -> bool:
        return self.exact or self._model.inference.loss.quadratic

    def _closed_form(self) -> Classical | None:
        self._fit.require_room_for_coefficients(len(self._deleted.index))
        return self._statistics if self._deleted.is_classical else None

    def _dfbeta(self) -> Array:
        return classical.dfbeta() if (classical := self._closed_form()) else super()._dfbeta()

    def _dfbetas(self) -> Array:
        if classical := self._closed_form():
            return classical.dfbetas()
        if self._model.status != Status.OK:
            return self._dfbeta()
        return self._model.cases.classical.standardise(self._dfbeta(), by_case=self._deleted.codes is None)

    def _beyond_cutoffs(self) -> BoolArray:
        return beyond_cutoffs(self.cutoffs, self._deleted.values, self._dfbetas(), self._statistics)

    def _brief_frame(self) -> pd.DataFrame:
        names = CLASSICAL if self._deleted.codes is None else ()
        return side_by_side([*map(self._classical, names), self._deleted.quiet_series(), self.status])


def _weights_of_points(weights: Any, rows: NewRows) -> Array:
    frame, complete = pd.DataFrame(index=rows.labels), np.flatnonzero(rows.complete)
    points = CaseIndex(rows.labels[complete], complete, 0, frame)
    values = points.case_values(np.full(len(frame), weights) if np.isscalar(weights) else weights, "weights")
    return checked_weights(values, "weights", points.labels, all_zero_ok=True)
