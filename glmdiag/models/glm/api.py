"""Fitting a GLM to a matrix. `glm` and `lm`, which also take Dask frames, are in the package's `api`."""

from typing import Any

from glmdiag.formula import design_from_matrix
from glmdiag.models.glm.result import GLMResult, fit_glm
from glmdiag.models.glm.spec import check_spec


def from_matrix(
    X: Any,
    y: Any,
    family: Any = "gaussian",
    *,
    intercept: bool = True,
    names: Any = None,
    link: Any = None,
    weights: Any = None,
    offset: Any = None,
    theta: float | None = None,
    variance: str | None = None,
    lam: float = 0.0,
    firth: bool = False,
    cov: str | None = None,
    cluster: Any = None,
    ssc: str | None = None,
) -> GLMResult:
    """Fit a GLM to a matrix, dense or sparse, as R's ``glm.fit``.

    A sparse matrix with thousands of columns is fitted by Newton-CG, without a p-by-p matrix.

    Parameters
    ----------
    X : array_like, DataFrame or scipy.sparse matrix
        Cases by predictors.
    y : array_like or Series
        The response.
    family : str or statsmodels family, default "gaussian"
        As in `glm`.
    intercept : bool, default True
        Whether to add an unpenalised intercept.
    names : sequence of str, optional
        The columns' names: a DataFrame's own, or "x0", "x1" and so on, by default.
    link, weights, offset, theta, variance, lam, firth, cov, cluster, ssc : optional
        As in `glm`, but no column can be named.

    Returns
    -------
    GLMResult
        New rows for `predict` are given as a matrix too, and as a pair ``(X, y)`` for a test loss.

    Examples
    --------
    >>> cloth = gd.datasets.load("cloth")
    >>> gd.from_matrix(cloth[["x"]].to_numpy(), cloth["y"], "poisson").params.round(2).to_dict()
    {'Intercept': 0.97, 'x0': 0.19}
    """
    spec = check_spec(
        family, link, theta, lam, cov, clustered=cluster is not None, variance=variance, ssc=ssc, firth=firth
    )
    design = design_from_matrix(
        X, y, intercept=intercept, names=names, weights=weights, offset=offset, cluster=cluster
    )
    return fit_glm(design, spec)
