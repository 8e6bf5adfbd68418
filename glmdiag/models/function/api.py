"""`from_function`: its arguments, checked, and the first fit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glmdiag._checks import is_lazy
from glmdiag._work import Work
from glmdiag.errors import GlmdiagError, UnsupportedError
from glmdiag.models.function.estimator import Estimator
from glmdiag.models.function.result import FunctionResult, fit_function


def from_function(
    fit: Callable[..., Any], data: Any, *, n_jobs: int | None = None, progress: bool | None = None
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
    """
    if not callable(fit):
        raise GlmdiagError(
            f"fit must be a function of a data frame, not a {type(fit).__name__}. It comes first, then the data."
        )
    if is_lazy(data):
        raise UnsupportedError("from_function needs its data in memory. Pass data.compute().")
    estimator = Estimator.of(fit, data)
    return fit_function(estimator, np.ones(len(estimator.frame)), Work(n_jobs, progress))
