"""`multinom`, from a formula to a result."""

from typing import Any

from glmdiag._checks import is_lazy
from glmdiag.errors import UnsupportedError
from glmdiag.formula import Environment, build_design
from glmdiag.models.multinom.fitting import check_spec
from glmdiag.models.multinom.result import MultinomResult, fit_multinom


def multinom(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    lam: float = 0.0,
    cov: str | None = None,
    cluster: Any = None,
    subset: Any = None,
    missing: str = "drop",
) -> MultinomResult:
    """Fit a multinomial logit, ``log(p_k / p_1) = x'b_k``, as R's ``nnet::multinom``.

    It minimises ``-sum_i w_i log p_i(y_i)``, plus any penalty.

    Parameters
    ----------
    formula : str
        As in R. The response's first level is the baseline; ``relevel(y, ref='b') ~ x`` chooses another. A numeric
        response may have up to 20 whole values.
    data : DataFrame
        From pandas, polars or Arrow. It is not changed.
    weights : str, array_like or Series, optional
        A weight for each case's loss, such as a count, given as in `glm`. A sandwich takes each row as one
        observation, as R's does; ``refit(case_weights=)`` makes it so many.
    lam : float, default 0
        A ridge penalty on the slopes, ``lam/2 sum_k |b_k - mean(b)|^2`` over all the classes, so that the baseline
        does not matter. That is scikit-learn's with ``C = 1 / lam``, and not nnet's `decay`. For two classes it is
        `glm`'s.
    cov : {"model", "HC0", "HC1", "jackknife"}, optional
        The covariance, as in `glm`: "model" by default, or with clusters "HC0".
    cluster, subset, missing : optional
        As in `glm`.

    Returns
    -------
    MultinomResult
        Where there is no finite estimate its `status` is "separated", and a warning names the classes and
        coefficients. R prints large numbers there.

    Examples
    --------
    >>> fit = gd.multinom("cultivar ~ alcohol + hue", gd.datasets.load("wine"))
    >>> fit.params.filter(like="alcohol").round(2).to_dict()
    {'2:alcohol': -5.11, '3:alcohol': -1.29}
    """
    spec = check_spec(lam, cov, clustered=cluster is not None)
    if is_lazy(data):
        raise UnsupportedError(
            "A multinomial logit needs its data in memory. Pass data.compute(), or a sample of the rows."
        )
    rows = {"weights": weights, "cluster": cluster, "subset": subset, "missing": missing}
    return fit_multinom(build_design(formula, data, Environment.capture(1), sparse=False, **rows), spec)
