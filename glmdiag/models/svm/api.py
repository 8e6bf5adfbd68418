"""Fitting an SVM: its arguments, checked, and the way from a design to a result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from glmdiag._checks import flag, is_lazy, listing, number, one_of, whole_number
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.errors import DataError, FormulaError, GlmdiagError, UnsupportedError, warn
from glmdiag.formula import Design, Environment, build_design
from glmdiag.models.svm.classes import Classes
from glmdiag.models.svm.coding import columns_to_scale, warn_if_baseline_matters
from glmdiag.models.svm.core.kernels import Kernel
from glmdiag.models.svm.result import SVMResult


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
    coding : {"treatment", "full", "e1071"}, optional
        The columns of factors: R's, which leave out a baseline; one for every level, so that no level is special;
        or e1071's, which are full for the first factor only, with interactions scaled too. Left unset it is
        "treatment", with a warning where the choice of baseline changes the fit.
    weights : str, array_like or Series, optional
        A weight for each case's loss.
    class_weight : dict or "balanced", optional
        A further weight for each class; "balanced" gives both the same total.
    subset, missing : optional
        As in `glm`.
    n_jobs, progress : optional
        How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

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


@dataclass(frozen=True)
class SvmSpec:
    kernel: Any
    lam: float
    gamma: float | None
    degree: int
    coef0: float
    scale: bool


def check_spec(kernel: Any, lam: Any, C: Any, gamma: Any, degree: Any, coef0: Any, scale: Any) -> SvmSpec:
    if not callable(kernel):
        one_of("kernel", kernel, ("linear", "rbf", "poly"))
    if lam is not None and C is not None:
        raise GlmdiagError(f"lam={lam!r} and C={C!r} both set the penalty, since lam = 1/C. Give only one.")
    if C is not None:
        lam = 1 / number("C", C, 0, strict=True)
    if gamma is not None and kernel not in ("rbf", "poly"):
        raise GlmdiagError(
            f"gamma={gamma!r} has no effect on this kernel. Leave it out, or use kernel='rbf'."
        )
    return SvmSpec(
        kernel,
        1.0 if lam is None else number("lam", lam, 0, strict=True),
        None if gamma is None else number("gamma", gamma, 0, strict=True),
        whole_number("degree", degree),
        number("coef0", coef0),
        flag("scale", scale),
    )


def fit_svm(design: Design, spec: SvmSpec, class_weight: Any, work: Work) -> SVMResult:
    if not design.has_intercept:
        raise FormulaError("An SVM always has an intercept. Remove the 0 or the - 1 from the formula.")
    if design.offset is not None:
        raise FormulaError("An SVM takes no offset. Remove offset() from the formula.")
    if len(design.names) < 2:
        raise FormulaError("An SVM needs at least one predictor on the right of the ~.")
    classes, name = Classes.of(design.response), design.response.name
    y = classes.signs(design.response.values, name)
    weights = np.ones(len(y)) if design.weights is None else design.weights
    for sign, label in zip((-1, 1), classes.labels, strict=True):
        if not weights[y == sign].any():
            raise DataError(
                f"Every case with {name} = {label!r} has weight 0, which leaves one class. Check weights=."
            )
    weights = weights * _class_weights(class_weight, classes, y, weights)[(y > 0).astype(int)]

    from glmdiag.models.svm.core import model

    X = design.X[:, 1:]
    function = spec.kernel if callable(spec.kernel) else None
    kernel = Kernel(
        "callable" if function else spec.kernel,
        spec.gamma or 1 / X.shape[1],
        spec.degree,
        spec.coef0,
        function,
    )
    standardise = columns_to_scale(design)[1:] & spec.scale
    fitted = model.fit_svm(X, y, weights, kernel=kernel, lam=spec.lam, standardise=standardise, work=work)
    if fitted.is_constant:
        warn(
            "This SVM ignores its predictors and gives every case the same score, so its influence measures give "
            "no ranking. Try class_weight='balanced', a smaller lam or kernel='rbf'."
        )
    return SVMResult(design, fitted, classes)


def _class_weights(given: Any, classes: Classes, y: Array, weights: Array) -> Array:
    if given is None:
        return np.ones(2)
    if isinstance(given, str) and given == "balanced":
        return weights.sum() / 2 / np.array([weights[y < 0].sum(), weights[y > 0].sum()])
    if not isinstance(given, Mapping) or any(label not in classes.labels for label in given):
        raise GlmdiagError(
            f"class_weight={given!r} must be 'balanced', or a dict whose keys are among the classes "
            f"{listing(classes.labels)}."
        )
    return np.array(
        [number(f"class_weight[{label!r}]", given.get(label, 1), 0, strict=True) for label in classes.labels]
    )
