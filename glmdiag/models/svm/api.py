"""`svm`, from a formula to a result."""

from typing import Any

from glmdiag._checks import is_lazy
from glmdiag._work import Work
from glmdiag.errors import UnsupportedError
from glmdiag.formula import Design, Environment, build_design
from glmdiag.models.svm.fitting import fit_design
from glmdiag.models.svm.result import SVMFit, result_for
from glmdiag.results.hinge.coding import warn_if_baseline_matters
from glmdiag.results.hinge.options import KernelSpec, check_spec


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
    coding: str | None = None,
    weights: Any = None,
    class_weight: Any = None,
    subset: Any = None,
    missing: str = "drop",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Fit a support vector machine to an exact optimum, certified by its duality gap.

    It minimises ``sum_i w_i (1 - y_i f(x_i))_+ + lam/2 |g|^2`` over ``f = b + g``. R: ``e1071::svm`` with
    ``cost = 1 / lam``. As there, more than two classes get a machine for each pair, and the pairs vote.

    Parameters
    ----------
    formula : str
        As in R. The response's second level, or True, or the larger number, is the class +1; in a pair, the
        later level is. A numeric response may have up to 20 whole values.
    data : DataFrame
        From pandas, polars or Arrow. It is not changed.
    kernel : {"linear", "rbf", "poly"} or callable
        ``x'z``, ``exp(-gamma |x - z|^2)``, ``(gamma x'z + coef0)^degree``, or a function of two matrices of
        rows that gives their Gram matrix. e1071's "radial" and "polynomial" work too.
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
    coding : {"treatment", "full", "e1071"}, optional
        The columns of factors: R's, which leave out a baseline; one for every level, so that no level is special;
        or e1071's, which are full for the first factor only, with interactions scaled too. Left unset it is
        "treatment", with a warning where the choice of baseline changes the fit.
    weights : str, array_like or Series, optional
        A weight for each case's loss, given as in `glm`.
    class_weight : dict or "balanced", optional
        A further weight for each class; "balanced" gives all the same total.
    subset, missing : optional
        As in `glm`.
    n_jobs, progress : optional
        How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

    Returns
    -------
    SVMResult or MulticlassSVMResult
        The fit.

    Examples
    --------
    >>> clf = gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf")
    >>> len(clf.support), int(clf.cooks_distance().idxmax())
    (110, 253)
    >>> gd.svm("species ~ .", gd.datasets.load("iris")).decision_function().columns.tolist()
    ['versicolor vs setosa', 'virginica vs setosa', 'virginica vs versicolor']
    """
    spec, work = check_spec(kernel, lam, C, gamma, degree, coef0, scale), Work(n_jobs, progress)
    if is_lazy(data):
        raise UnsupportedError(
            "An SVM needs its data in memory. Pass data.compute(), or a sample of the rows."
        )
    env = Environment.capture(1)
    rows = {"weights": weights, "subset": subset, "missing": missing}
    design = build_design(
        formula, data, env, sparse=False, coding="treatment" if coding is None else coding, **rows
    )
    fit = fit_svm(design, spec, class_weight, work)
    if coding is None:
        warn_if_baseline_matters(design, spec.kernel)
    return fit


def fit_svm(design: Design, spec: KernelSpec, class_weight: Any, work: Work) -> SVMFit:
    return result_for(design, *fit_design(design, spec, class_weight, work))
