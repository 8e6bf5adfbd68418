"""`rq` and `svr`, from a formula to a result."""

from typing import Any

from glmdiag._checks import is_lazy
from glmdiag._work import Work
from glmdiag.errors import UnsupportedError
from glmdiag.formula import Environment, build_design
from glmdiag.models.piecewise.fitting import RegressionSpec, quantile_spec, svr_spec
from glmdiag.models.piecewise.result import QuantileResult, SVRResult, fit_regression


def rq(
    formula: str,
    data: Any,
    tau: float = 0.5,
    *,
    lam: float = 0.0,
    kernel: Any = "linear",
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    scale: bool = True,
    coding: str | None = None,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> QuantileResult:
    """Fit a quantile regression to an exact optimum, with or without a penalty.

    It minimises ``sum_i w_i rho(y_i - f(x_i)) + lam/2 |g|^2`` over ``f = b + g``, where
    ``rho(r) = max(tau r, (tau - 1) r)``. R: ``quantreg::rq``, with the standard errors of
    ``summary(fit, se = "nid")``. A penalised fit has none.

    Parameters
    ----------
    formula : str
        As in R, with an intercept.
    data : DataFrame
        From pandas, polars or Arrow. It is not changed.
    tau : float, default 0.5
        The quantile.
    lam : float, default 0
        The ridge penalty.
    kernel, gamma, degree, coef0, scale : optional
        As in `svm`. A kernel needs a penalty, and scaling matters only with one. The response is never scaled.
    coding : {"treatment", "full", "e1071"}, optional
        As in `svm`. By default "treatment" without a penalty, and "full" with one.
    weights : str, array_like or Series, optional
        A weight for each case's loss.
    subset, missing : optional
        As in `glm`.
    n_jobs, progress : optional
        How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

    Returns
    -------
    QuantileResult
        The fit.

    Warns
    -----
    GlmdiagWarning
        If there is no penalty and the optimum is not unique. The fit is then the one whose fitted values vary least.

    Examples
    --------
    >>> fit = gd.rq("foodexp ~ income", gd.datasets.load("engel"))
    >>> fit.params.round(3).tolist(), fit.bse.round(3).tolist()
    ([81.482, 0.56], [19.251, 0.028])
    """
    spec, work = quantile_spec(tau, kernel, lam, gamma, degree, coef0, scale), Work(n_jobs, progress)
    return _fit(
        formula,
        data,
        Environment.capture(1),
        spec,
        work,
        coding,
        weights=weights,
        subset=subset,
        missing=missing,
    )


def svr(
    formula: str,
    data: Any,
    *,
    epsilon: float = 0.1,
    kernel: Any = "linear",
    lam: float | None = None,
    C: float | None = None,
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    scale: bool = True,
    coding: str | None = None,
    weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> SVRResult:
    """Fit a support vector regression to an exact optimum, certified by its duality gap.

    It minimises ``sum_i w_i (|y_i - f(x_i)| - epsilon)_+ + lam/2 |g|^2`` over ``f = b + g``. R: ``e1071::svm`` with
    ``cost = 1 / lam``, except that e1071 standardises the response too, and this does not.

    Parameters
    ----------
    formula : str
        As in R, with an intercept.
    data : DataFrame
        From pandas, polars or Arrow. It is not changed.
    epsilon : float, default 0.1
        Half the width of the tube, in the response's units.
    kernel, lam, C, gamma, degree, coef0, scale : optional
        As in `svm`. The penalty that suits depends on the response's units; `tune` can choose it.
    coding : {"treatment", "full", "e1071"}, optional
        As in `svm`, but "full" by default.
    weights : str, array_like or Series, optional
        A weight for each case's loss.
    subset, missing : optional
        As in `glm`.
    n_jobs, progress : optional
        How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

    Returns
    -------
    SVRResult
        The fit.

    Examples
    --------
    >>> fit = gd.svr("STACKLOSS ~ .", gd.datasets.load("stackloss"), epsilon=1, C=10)
    >>> int(fit.leave_one_out()["loss"].idxmax())
    20
    """
    spec, work = svr_spec(epsilon, kernel, lam, C, gamma, degree, coef0, scale), Work(n_jobs, progress)
    return _fit(
        formula,
        data,
        Environment.capture(1),
        spec,
        work,
        coding,
        weights=weights,
        subset=subset,
        missing=missing,
    )


def _fit(
    formula: str,
    data: Any,
    env: Environment,
    spec: RegressionSpec,
    work: Work,
    coding: str | None,
    **rows: Any,
) -> Any:
    if is_lazy(data):
        raise UnsupportedError(
            f"gd.{spec.function} needs its data in memory. Pass data.compute(), or a sample of the rows."
        )
    coding = ("full" if spec.penalty.lam else "treatment") if coding is None else coding
    return fit_regression(build_design(formula, data, env, sparse=False, coding=coding, **rows), spec, work)
