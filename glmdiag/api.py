"""The fitting functions: check the arguments, build a design, fit, and wrap the result."""

from typing import Any

from glmdiag._work import Work
from glmdiag.errors import UnsupportedError
from glmdiag.formula import Environment, build_design, design_from_matrix
from glmdiag.models.glm import spec as glm_options
from glmdiag.models.glm.result import GLMResult, fit_glm
from glmdiag.models.svm import fitting as svm_fitting
from glmdiag.models.svm.result import SVMResult


def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    link: Any = None,
    weights: Any = None,
    offset: Any = None,
    theta: float | None = None,
    lam: float = 0.0,
    cov: str | None = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    sparse: bool | None = None,
) -> GLMResult:
    """Fit a generalised linear model, as R's ``glm`` and ``MASS::glm.nb``.

    It minimises ``sum_i w_i d(y_i, mu_i) / 2 + lam/2 |b|^2``, where d is the unit deviance and the intercept
    is not penalised. A formula is code: never fit one from a source that you do not trust.

    Parameters
    ----------
    formula : str
        As in R, such as ``"y ~ log(x) * g + offset(log(t))"``. patsy's spellings work too.
    data : DataFrame
        From pandas, polars, Arrow or Dask. It is not changed.
    family : str or statsmodels family, default "gaussian"
        "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "quasibinomial", "quasipoisson" or
        "negative_binomial". R's spellings work too.
    link : str, optional
        "identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "sqrt" or "1/mu^2"; by default
        the same as in R.
    weights : str, array_like or Series, optional
        Prior weights, as in R: precisions, or binomial trials. A Series is aligned by label.
    offset : str, array_like or Series, optional
        Added to the linear predictor. Name a column if `predict` is to use it.
    theta : float, optional
        The negative binomial's shape; estimated by default.
    lam : float, default 0
        A ridge penalty on the columns as they stand.
    cov : {"model", "HC0", "HC1", "HC2", "HC3"}, optional
        The covariance: "model" by default, or "HC0" with clusters.
    cluster : str, array_like or Series, optional
        Clusters for the covariance, as in ``sandwich::vcovCL``.
    subset : str, array_like or Series, optional
        True for the rows to use.
    missing : {"drop", "raise"}
        What to do with incomplete rows.
    sparse : bool, optional
        Whether to store the design sparsely; by default, where factors have many levels.

    Returns
    -------
    GLMResult
        Its `status` is "separated" or "not_converged", with a warning, if there is no finite estimate.

    Examples
    --------
    >>> fit = gd.glm("cbind(r, m - r) ~ age + I(age^2)", gd.datasets.load("downs.bc"), "binomial")
    >>> fit.cooks_distance().nlargest(1).round(2).to_dict()
    {29: 0.97}
    """
    spec = glm_options.check_spec(family, link, theta, lam, cov, clustered=cluster is not None)
    rows = {"weights": weights, "offset": offset, "cluster": cluster, "subset": subset, "missing": missing}
    return _fit_formula(formula, data, Environment.capture(1), spec, sparse=sparse, **rows)


def lm(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    offset: Any = None,
    lam: float = 0.0,
    cov: str | None = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
    sparse: bool | None = None,
) -> GLMResult:
    """Fit a linear model by least squares, as R's ``lm``.

    It minimises ``sum_i w_i (y_i - x_i'b)^2 / 2 + lam/2 |b|^2``. This is `glm` with the gaussian family.

    Parameters
    ----------
    formula : str
        As in R.
    data : DataFrame
        From pandas, polars, Arrow or Dask. It is not changed.
    weights : str, array_like or Series, optional
        Precisions, as in R.
    offset : str, array_like or Series, optional
        Added to the fitted values.
    lam : float, default 0
        A ridge penalty on the columns as they stand.
    cov : {"model", "HC0", "HC1", "HC2", "HC3"}, optional
        The covariance: "model" by default, or "HC1" with clusters.
    cluster : str, array_like or Series, optional
        Clusters for the covariance, as in ``sandwich::vcovCL``.
    subset : str, array_like or Series, optional
        True for the rows to use.
    missing : {"drop", "raise"}
        What to do with incomplete rows.
    sparse : bool, optional
        Whether to store the design sparsely; by default, where factors have many levels.

    Returns
    -------
    GLMResult
        The fit.

    Examples
    --------
    >>> gd.lm("re78 ~ treat", gd.datasets.load("nsw")).params.round().to_dict()
    {'Intercept': 4555.0, 'treat': 1794.0}
    """
    spec = glm_options.check_spec(
        "gaussian", None, None, lam, cov, clustered=cluster is not None, cluster_default="HC1"
    )
    rows = {"weights": weights, "offset": offset, "cluster": cluster, "subset": subset, "missing": missing}
    return _fit_formula(formula, data, Environment.capture(1), spec, sparse=sparse, **rows)


def svm(
    formula: str,
    data: Any,
    *,
    kernel: Any = "linear",
    lam: float | None = None,
    C: float | None = None,
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    scale: bool = True,
    weights: Any = None,
    class_weight: Any = None,
    subset: Any = None,
    missing: str = "drop",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> SVMResult:
    """Fit a two-class support vector machine to an exact optimum, certified by its duality gap.

    It minimises ``sum_i w_i (1 - y_i f(x_i))_+ + lam/2 |g|^2`` over ``f = b + g``. R: ``e1071::svm`` with
    ``cost = 1 / lam``.

    Parameters
    ----------
    formula : str
        As in R. The response's second level, or True, or the larger number, is the class +1.
    data : DataFrame
        From pandas, polars or Arrow. It is not changed.
    kernel : {"linear", "rbf", "poly"} or callable
        ``x'z``, ``exp(-gamma |x - z|^2)``, ``(gamma x'z + coef0)^degree``, or a function of two matrices of
        rows that gives their Gram matrix.
    lam : float, optional
        The penalty; 1 by default.
    C : float, optional
        The cost ``1 / lam``, in place of `lam`.
    gamma : float, optional
        By default, 1 over the number of columns.
    degree : int, default 3
        Of the polynomial kernel.
    coef0 : float, default 0
        Of the polynomial kernel.
    scale : bool, default True
        Whether to standardise the numeric predictors, by their unweighted mean and standard deviation over the
        cases of positive weight. Coefficients are in the data's units either way.
    weights : str, array_like or Series, optional
        A weight for each case's loss.
    class_weight : dict or "balanced", optional
        A further weight for each class; "balanced" gives both the same total.
    subset : str, array_like or Series, optional
        True for the rows to use.
    missing : {"drop", "raise"}
        What to do with incomplete rows.
    n_jobs : int, optional
        Threads; all cores by default.
    progress : bool, optional
        Whether to show a progress bar; by default one appears after two seconds.

    Returns
    -------
    SVMResult
        The fit.

    Examples
    --------
    >>> clf = gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf")
    >>> len(clf.support), int(clf.cooks_distance().idxmax())
    (110, 253)
    """
    spec, work = svm_fitting.check_spec(kernel, lam, C, gamma, degree, coef0, scale), Work(n_jobs, progress)
    if _is_dask(data):
        raise UnsupportedError(
            "An SVM needs its data in memory. Pass data.compute(), or a sample of the rows."
        )
    env = Environment.capture(1)
    design = build_design(formula, data, env, weights=weights, subset=subset, missing=missing, sparse=False)
    return svm_fitting.fit_svm(design, spec, class_weight, work)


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
    lam: float = 0.0,
    cov: str | None = None,
    cluster: Any = None,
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
    link : str, optional
        As in `glm`.
    weights : array_like or Series, optional
        As in `glm`.
    offset : array_like or Series, optional
        As in `glm`.
    theta : float, optional
        As in `glm`.
    lam : float, default 0
        As in `glm`.
    cov : str, optional
        As in `glm`.
    cluster : array_like or Series, optional
        As in `glm`.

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
    spec = glm_options.check_spec(family, link, theta, lam, cov, clustered=cluster is not None)
    design = design_from_matrix(
        X, y, intercept=intercept, names=names, weights=weights, offset=offset, cluster=cluster
    )
    return fit_glm(design, spec)


def _is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def _fit_formula(formula: str, data: Any, env: Environment, spec: glm_options.GlmSpec, **options: Any) -> Any:
    if _is_dask(data):
        from glmdiag.adapters.dask import fit_partitions

        return fit_partitions(formula, data, env, spec, **options)
    return fit_glm(build_design(formula, data, env, **options), spec)
