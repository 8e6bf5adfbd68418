"""`lasso`, from a formula to a result."""

from typing import Any

from glmdiag._checks import is_lazy
from glmdiag.errors import UnsupportedError
from glmdiag.formula import Environment, build_design
from glmdiag.models.lasso.fitting import check_spec
from glmdiag.models.lasso.result import LassoResult, fit_lasso


def lasso(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    lam: float,
    l1_ratio: float = 1.0,
    scale: bool = True,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    missing: str = "drop",
) -> LassoResult:
    """Fit a lasso or an elastic net to an exact optimum, certified by its optimality conditions.

    It minimises ``sum_i w_i loss_i + lam (r |b|_1 + (1 - r)/2 |b|^2)``, where the loss is half the unit deviance, r is
    `l1_ratio`, and the intercept is not penalised. R: ``glmnet``; with ``scale=False`` and ``l1_ratio=1``, it is
    ``glmnet(x, y, lambda = lam / n, standardize = FALSE)``.

    Parameters
    ----------
    formula : str
        As in R, whose ``model.matrix`` codes the factors. There may be more columns than rows.
    data : DataFrame
        From pandas, polars or Arrow. It is not changed.
    family : {"gaussian", "binomial", "poisson"}
        With the identity, logit and log link. The response is given as in `glm`.
    lam : float
        The penalty, above 0. It multiplies a sum of losses, not their mean. `tune` chooses it.
    l1_ratio : float, default 1
        The share of the penalty that is L1, above 0: glmnet's ``alpha``.
    scale : bool, default True
        Whether to penalise the numeric columns' coefficients per standard deviation, which is unweighted, with
        divisor n - 1. Dummies are not scaled. Coefficients are in the data's units either way.
    weights, offset, subset, missing : optional
        As in `glm`.

    Returns
    -------
    LassoResult
        The fit. It has no standard errors.

    Examples
    --------
    >>> fit = gd.lasso("progression ~ .", gd.datasets.load("diabetes"), lam=2000)
    >>> fit.selected
    ['sex', 'bmi', 'bp', 'hdl', 'log_triglycerides']
    """
    spec = check_spec(family, lam, l1_ratio, scale)
    if is_lazy(data):
        raise UnsupportedError(
            "A lasso needs its data in memory. Pass data.compute(), or a sample of the rows."
        )
    rows = {"weights": weights, "offset": offset, "subset": subset, "missing": missing}
    return fit_lasso(build_design(formula, data, Environment.capture(1), sparse=False, **rows), spec)
