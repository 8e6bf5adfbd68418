"""Every case's influence on a fit to a Dask frame, as lazy collections."""

from functools import partial
from operator import methodcaller
from typing import Any, NoReturn, cast

import pandas as pd

from glmdiag._work import Work
from glmdiag.adapters.dask.lazy import by_case
from glmdiag.adapters.dask.rows import Source
from glmdiag.adapters.dask.totals import Derivatives, Statistics
from glmdiag.errors import warn
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.influence import GLMInfluence
from glmdiag.models.glm.statistics import CLASSICAL, cutoffs_of
from glmdiag.protocol import refuse
from glmdiag.results.record import Record
from glmdiag.results.storage import Unsaved
from glmdiag.results.targets import resolve_target, why_not_identified

WHY_UNSAVED = "it holds a Dask frame. Save its tidy(), cov_params() or augment().to_parquet(...) instead."


def in_memory_only(name: str) -> Any:
    """A method that a fit in memory has."""

    def method(self: object, *arguments: Any, **options: Any) -> NoReturn:
        """Raise, since this needs the data in memory."""
        refuse(
            f"{name}()", "memory", "Fit a sample of the Dask frame, such as data.sample(frac=0.01).compute()."
        )

    return method


def _lazy(name: str, doc: str) -> property:
    return property(methodcaller("_members", name), doc=doc)


class DaskInfluence(Unsaved):
    """`Influence` for a Dask frame. Per-case members are lazy Dask collections, partitioned as the data are.

    Deletion statistics are R's one-step values. For exact ones, name the cases: ``influence(cases=...)``.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> fit = gd.lm("STACKLOSS ~ .", dd.from_pandas(gd.datasets.load("stackloss"), npartitions=3))
    >>> int(fit.influence().hat.idxmax().compute())
    16
    """

    exact, _WHY_UNSAVED = False, WHY_UNSAVED
    plot, solve = in_memory_only("plot"), in_memory_only("solve")

    function = _lazy("function", "The influence function ``-H^-1 grad loss_i``, cases by coefficients.")
    dfbeta = _lazy("dfbeta", "The coefficients less those without the case. R: ``dfbeta``.")
    dfbetas = _lazy("dfbetas", "`dfbeta` over its scale. R: ``dfbetas``.")
    hat = _lazy("hat", "The leverage. R: ``hatvalues``.")
    rstandard = _lazy("rstandard", "The standardised residual. R: ``rstandard``.")
    rstudent = _lazy("rstudent", "The studentised residual. R: ``rstudent``.")
    dffits = _lazy("dffits", "The scaled change of the case's own linear predictor. R: ``dffits``.")
    covratio = _lazy("covratio", "The change of the covariance's determinant. R: ``covratio``.")
    cooks_distance = _lazy("cooks_distance", "Cook's distance. R: ``cooks.distance``.")
    status = _lazy("status", '``"ok"``, or why the fit without the case does not exist.')
    flagged = _lazy("flagged", "Whether a case passes any of the `cutoffs`, or leaves no fit when deleted.")

    def __init__(self, fit: Record, source: Source) -> None:
        self._fit, self._model, self._source = fit, cast(GlmModel, fit.model), source

    def _members(self, *names: str) -> Any:
        return by_case(self._source, partial(Statistics.of(self._model.inference).members, names))

    @property
    def cutoffs(self) -> pd.Series:
        """The values beyond which a statistic flags a case, as in R's ``influence.measures``."""
        return cutoffs_of(self._model.inference.determined_part)

    def on(self, h: Any) -> Any:
        """Give each case's influence on one quantity, as a Dask Series; see `GLMInfluence.on`."""
        self._model.require_optimum("the influence on a target")
        fit = self._fit.determined_part
        target = resolve_target(h, fit)
        if reason := why_not_identified(target, fit):
            warn(reason)
        nobs = cast(GlmModel, fit.model).inference.nobs
        return by_case(
            self._source, partial(Derivatives.of(self._model, target).influence, target.name, nobs)
        )

    def at(self, newdata: Any, *, se: bool = False, weights: Any = None) -> Any:
        """Evaluate the influence function at new points in memory, without `se`; see `GLMInfluence.at`."""
        return GLMInfluence(self._fit, False, "auto", None, Work()).at(newdata, se=se, weights=weights)

    def to_frame(self) -> Any:
        """Gather the statistics in one Dask frame, which takes one pass; see `GLMInfluence.to_frame`."""
        return self._members(*CLASSICAL, "cooks_distance", "status", "flagged", "dfbetas")

    def __repr__(self) -> str:
        return f"Influence of {self._fit.nobs:,.10g} cases, by one-step deletion. Its members are Dask collections."
