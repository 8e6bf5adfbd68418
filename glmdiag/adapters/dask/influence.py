"""Every case's influence on a fit to a Dask frame, as lazy collections."""

from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd

from glmdiag.adapters.dask.excerpt import QUIET, Excerpt, refuse_pickling
from glmdiag.diagnostics.targets import Target, total_derivatives
from glmdiag.errors import UnsupportedError
from glmdiag.models.glm.influence import cutoffs_of

if TYPE_CHECKING:
    from glmdiag.adapters.dask.result import DaskGLMResult


def _member(name: str, excerpt: Excerpt) -> Any:
    value = getattr(excerpt._influence(False, "auto", None, QUIET), name)
    return value() if name == "to_frame" else value


def _lazy(name: str, doc: str) -> property:
    return property(lambda self: self._fit._collection(partial(_member, name)), doc=doc)


def _influence_on(target: Target, excerpt: Excerpt) -> pd.Series:
    values = excerpt.nobs * total_derivatives(excerpt._model, target)
    return pd.Series(values, excerpt._design.labels, name=target.name)


class DaskInfluence:
    """`Influence` for a Dask frame. Per-case members are lazy Dask collections, partitioned as the data are.

    Deletion statistics are R's one-step values. For exact ones, name the cases: ``influence(cases=...)``.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> fit = gd.lm("STACKLOSS ~ .", dd.from_pandas(gd.datasets.load("stackloss"), npartitions=3))
    >>> int(fit.influence().hat.idxmax().compute())
    16
    """

    exact = False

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

    def __init__(self, fit: "DaskGLMResult") -> None:
        self._fit = fit

    @property
    def cutoffs(self) -> pd.Series:
        """The values beyond which a statistic flags a case, as in R's ``influence.measures``."""
        return cutoffs_of(self._fit._inference)

    def on(self, h: Any) -> Any:
        """Give each case's influence on one quantity, ``n dh/dc_i``.

        Parameters
        ----------
        h : str, array_like, callable or target
            A coefficient's name, a combination, a function of `params`, or one of `gd.targets`.

        Returns
        -------
        dask.dataframe.Series
            By case.
        """
        self._fit._require_optimum("the influence on a target")
        target = self._fit._target(h)
        return self._fit._collection(partial(_influence_on, target))

    def at(self, newdata: Any, *, se: bool = False) -> Any:
        """Evaluate the influence function at points that need not be in the data.

        Parameters
        ----------
        newdata : DataFrame or dict
            Predictors and response, in memory.
        se : bool, default False
            Standard errors are not offered for a Dask frame.

        Returns
        -------
        DataFrame
            Points by coefficients.
        """
        return self._fit._home._influence(False, "auto", None, QUIET).at(newdata, se=se)

    def to_frame(self) -> Any:
        """Gather the statistics in one table, as R's ``influence.measures``.

        Returns
        -------
        dask.dataframe.DataFrame
            A row per case. Computing it takes one pass.
        """
        return self._fit._collection(partial(_member, "to_frame"))

    def __getattr__(self, name: str) -> Any:
        return not_offered(self, name, {"plot", "solve"})

    def __repr__(self) -> str:
        return f"Influence of {self._fit.nobs:,.10g} cases, by one-step deletion. Its members are Dask collections."

    def __reduce__(self) -> NoReturn:
        refuse_pickling()


def not_offered(owner: object, name: str, known: set[str]) -> Any:
    """For ``__getattr__``: a method that says why it is missing, if a result in memory has it."""
    if name not in known:
        raise AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}")

    def refuse(*arguments: Any, **options: Any) -> NoReturn:
        raise UnsupportedError(
            f"{name}() needs the data in memory, so a fit to a Dask frame does not offer it. Fit a sample, such "
            "as data.sample(frac=0.01).compute()."
        )

    return refuse
