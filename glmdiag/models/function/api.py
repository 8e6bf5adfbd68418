"""`from_function`: its arguments, checked, and the first fit."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import is_lazy
from glmdiag._work import Work
from glmdiag.errors import DataError, GlmdiagError, UnsupportedError
from glmdiag.formula.arguments import CaseArguments
from glmdiag.formula.frames import Table
from glmdiag.models.function.estimator import Estimator
from glmdiag.models.function.model import Resampling
from glmdiag.models.function.result import FunctionResult, fit_function
from glmdiag.report.numbers import count_of


def from_function(
    fit: Callable[..., Any],
    data: Any,
    *,
    cov: str | None = None,
    cluster: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> FunctionResult:
    """Diagnose any estimator by refitting it: Cox, ordinal and mixed models, or a statistic of your own.

    Deleting a case is ``fit(data without that row)``, so deleting each takes n fits. With a covariance V, Cook's
    distance is ``d' V^-1 d / p`` for the change d of the estimates. R: influence.ME, or ``boot::empinf``.

    Parameters
    ----------
    fit : callable
        From a data frame to a Series, dict or array of estimates, or to an object with `params` and perhaps
        `cov_params()`. It must give the same answer each time. If it has a `weights` argument, that gets a
        positive frequency for each row, and the result has derivatives, paths and graphs too.
    data : DataFrame
        From pandas, polars or Arrow. `fit` gets copies of its rows, in a frame of the same kind.
    cov : {"jackknife"}, optional
        In place of any covariance of the estimator's own, ``(G - 1)/G sum_g d_g d_g'``, with d_g the change on
        deleting row or cluster g. It takes G fits, and G more for each refit that is tested. R: ``sandwich::vcovJK``.
    cluster : str, array_like, Series or a list of two, optional
        The clusters that the jackknife deletes. They imply ``cov="jackknife"``.
    n_jobs, progress : optional
        The defaults of the result's methods. Left unset, refits go to other processes once they prove slow.

    Returns
    -------
    FunctionResult
        A refit that raises an error has the status "failed".

    Examples
    --------
    >>> def gap(rows):
    ...     medians = rows.groupby("treat")["re78"].median()
    ...     return {"gap": medians[1] - medians[0]}
    >>> fit = gd.from_function(gap, gd.datasets.load("nsw").iloc[::5])
    >>> fit.influence().dfbeta.shape
    (89, 1)
    >>> mean = gd.from_function(lambda rows: rows["y"].mean(), gd.datasets.load("cloth"), cov="jackknife")
    >>> mean.bse.round(3).tolist(), round(float(gd.datasets.load("cloth")["y"].sem()), 3)
    ([1.028], 1.028)
    """
    if not callable(fit):
        raise GlmdiagError(
            f"fit must be a function of a data frame, not a {type(fit).__name__}. It comes first, then the data."
        )
    if is_lazy(data):
        raise UnsupportedError("from_function needs its data in memory. Pass data.compute().")
    estimator = Estimator.of(fit, data)
    jackknife = _resampling(estimator.frame, cov, cluster)
    return fit_function(estimator, np.ones(len(estimator.frame)), Work(n_jobs, progress), jackknife)


def _resampling(frame: pd.DataFrame, cov: Any, cluster: Any) -> Resampling | None:
    if cov is not None and not (isinstance(cov, str) and cov == "jackknife"):
        raise GlmdiagError(
            f"cov={cov!r} cannot be had by refitting alone. Use cov='jackknife', or have the function return an "
            "object whose cov_params() is of that kind."
        )
    if cluster is None:
        return None if cov is None else Resampling()
    arguments = CaseArguments(Table(frame), None, None, cluster)
    for name, column in arguments.cluster.items():
        if column.missing.any():
            raise DataError(
                f"There is no value of {name.strip()} in {count_of(int(column.missing.sum()), 'row')}, and the "
                "function gets every row. Drop those rows first."
            )
    return Resampling(arguments.at(np.arange(len(frame)))["cluster"], arguments.cluster_name)
