"""The functions that fit either in memory or on a Dask frame. Other models' are in their own folders."""

from typing import Any

from glmdiag._checks import is_lazy
from glmdiag.errors import UnsupportedError
from glmdiag.formula import Environment, build_design, has_parts
from glmdiag.models.glm import spec as glm_options
from glmdiag.models.glm.result import GLMResult, fit_glm
from glmdiag.models.panel.api import fit_in_parts
from glmdiag.models.panel.result import PanelResult


def glm(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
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
    subset: Any = None,
    missing: str = "drop",
    sparse: bool | None = None,
) -> GLMResult | PanelResult:
    """Fit a generalised linear model, as R's ``glm`` and ``MASS::glm.nb``.

    It minimises ``sum_i w_i d(y_i, mu_i) / 2 + lam/2 |b|^2``, where d is the unit deviance and the intercept
    is not penalised. A formula is code: never fit one from a source that you do not trust.

    Parameters
    ----------
    formula : str
        As in R, such as ``"y ~ log(x) * g + offset(log(t))"``. patsy's spellings work too. For least squares and
        Poisson, ``"y ~ x | state + year"`` absorbs effects; for least squares, ``"y ~ x | state | d ~ z"`` or
        ``"y ~ x | d ~ z"`` instruments d by z. Those give the numbers of R's fixest.
    data : DataFrame
        From pandas, polars, Arrow or Dask. It is not changed.
    family : str or statsmodels family, default "gaussian"
        "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "quasibinomial", "quasipoisson", "quasi"
        or "negative_binomial". R's spellings work too.
    link : str, optional
        "identity", "log", "logit", "probit", "cloglog", "cauchit", "inverse", "sqrt" or "1/mu^2"; by default
        the same as in R.
    weights : str, array_like or Series, optional
        Prior weights, as in R: precisions, or binomial trials. Text is a column's name or else an expression, as
        in a formula: ``"1/v"``. A Series is aligned by label.
    offset : str, array_like or Series, optional
        Added to the linear predictor. Give text, such as ``"log(t)"``, if `predict` is to use it.
    theta : float, optional
        The negative binomial's shape; by default, where its profile likelihood is highest.
    variance : {"constant", "mu(1-mu)", "mu", "mu^2", "mu^3"}, optional
        For the family "quasi", V in ``var(y) = phi V(mu) / w``; "constant" by default. R: ``quasi(link, variance)``.
    lam : float, default 0
        A ridge penalty on the columns as they stand.
    firth : bool, default False
        For logistic regression, whether to add Firth's ``log det(X'WX) / 2`` to the log-likelihood, as R's
        ``logistf``. That reduces bias, and gives finite estimates under separation. Tests are Wald's; logistf's
        intervals are ``conf_int(method="profile")``.
    cov : {"model", "HC0", "HC1", "HC2", "HC3", "jackknife"}, optional
        The covariance: "model" by default, or with clusters "HC0" ("HC1" under fixest's convention). "jackknife"
        is ``(G - 1)/G sum_g d_g d_g'``, with d_g the exact change on deleting row or cluster g: summclust's CRV3.
    cluster : str, array_like, Series or a list of two, optional
        Clusters for the covariance, one way or two, as in ``sandwich::vcovCL``.
    ssc : {"sandwich", "fixest"}, optional
        Whose small-sample corrections and degrees of freedom to use; by default sandwich's, or with ``|`` fixest's.
    subset : str, array_like or Series, optional
        True for the rows to use, such as ``"age > 17"``.
    missing : {"drop", "raise"}
        What to do with incomplete rows.
    sparse : bool, optional
        Whether to store the design sparsely; by default, where factors have many levels.

    Returns
    -------
    GLMResult or PanelResult
        Its `status` is "separated" or "not_converged", with a warning, if there is no finite estimate.

    Examples
    --------
    >>> fit = gd.glm("cbind(r, m - r) ~ age + I(age^2)", gd.datasets.load("downs.bc"), "binomial")
    >>> fit.cooks_distance().nlargest(1).round(2).to_dict()
    {29: 0.97}
    >>> gd.glm("y ~ log(x)", gd.datasets.load("cloth"), "quasi", link="log", variance="mu^2").family
    'quasi'
    >>> trial = {"treated": [0] * 10 + [1] * 10, "died": [1] * 4 + [0] * 16}
    >>> gd.glm("died ~ treated", trial, "binomial", firth=True).params.round(2).to_dict()
    {'Intercept': -0.37, 'treated': -2.68}
    """
    spec = glm_options.check_spec(
        family, link, theta, lam, cov, clustered=cluster is not None, variance=variance, ssc=ssc, firth=firth
    )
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
    ssc: str | None = None,
    subset: Any = None,
    missing: str = "drop",
    sparse: bool | None = None,
) -> GLMResult | PanelResult:
    """Fit a linear model by least squares, as R's ``lm``.

    It minimises ``sum_i w_i (y_i - x_i'b)^2 / 2 + lam/2 |b|^2``. This is `glm` with the gaussian family.

    Parameters
    ----------
    formula, data, weights, offset, lam
        As in `glm`. Weights are precisions, as in R.
    cov : {"model", "HC0", "HC1", "HC2", "HC3", "jackknife"}, optional
        The covariance: "model" by default, or "HC1" with clusters.
    cluster, ssc, subset, missing, sparse : optional
        As in `glm`.

    Returns
    -------
    GLMResult or PanelResult
        The fit.

    Examples
    --------
    >>> gd.lm("re78 ~ treat", gd.datasets.load("nsw")).params.round().to_dict()
    {'Intercept': 4555.0, 'treat': 1794.0}
    """
    spec = glm_options.check_spec(
        "gaussian", None, None, lam, cov, clustered=cluster is not None, ssc=ssc, cluster_default="HC1"
    )
    rows = {"weights": weights, "offset": offset, "cluster": cluster, "subset": subset, "missing": missing}
    return _fit_formula(formula, data, Environment.capture(1), spec, sparse=sparse, **rows)


def _fit_formula(formula: str, data: Any, env: Environment, spec: glm_options.GlmSpec, **options: Any) -> Any:
    if is_lazy(data):
        from glmdiag.adapters.dask import fit_partitions

        return fit_partitions(formula, data, env, spec, **options)
    if isinstance(formula, str) and has_parts(formula):
        if spec.firth:
            raise UnsupportedError(
                "firth=True does not apply to a formula with |, since its penalty involves every coefficient. For "
                "fixed effects add factor(g)."
            )
        return fit_in_parts(formula, data, env, spec.under(spec.ssc or "fixest"), **options)
    return fit_glm(build_design(formula, data, env, **options), spec)
