"""A fitted scikit-learn estimator, as a glmdiag result."""

import inspect
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmdiag._checks import listing
from glmdiag._memory import require_memory
from glmdiag._typing import Array
from glmdiag.adapters._lasso import adopt_lasso
from glmdiag.adapters._optimum import NEGLIGIBLE, Gap, describe, gap_to, multinom_gap_to, warn_of_aliases
from glmdiag.adapters._piecewise import from_quantile_regressor, from_svr
from glmdiag.adapters._svc import adopt_svc
from glmdiag.errors import ConvergenceWarning, DataError, FitError, UnsupportedError, warn
from glmdiag.formula import Design, design_from_matrix
from glmdiag.formula.matrices import MatrixEncoding
from glmdiag.models.glm.result import fit_glm
from glmdiag.models.glm.spec import check_spec
from glmdiag.models.multinom.fitting import MultinomSpec
from glmdiag.models.multinom.result import fit_multinom
from glmdiag.models.piecewise.result import PiecewiseResult
from glmdiag.numerics.rows import dense
from glmdiag.results.estimates import record_of

_FAMILIES = {
    "LinearRegression": "gaussian",
    "Ridge": "gaussian",
    "Lasso": "gaussian",
    "ElasticNet": "gaussian",
    "LogisticRegression": "binomial",
    "PoissonRegressor": "poisson",
}
_PIECEWISE = "QuantileRegressor", "SVR"
_ADVICE = {
    "Pipeline": "Pass its last step and the transformed rows: from_sklearn(pipe[-1], pipe[:-1].transform(X), y).",
    "LinearSVC": "It penalises the intercept and, by default, squares the hinge. Fit SVC(kernel='linear').",
    "LinearSVR": "It penalises the intercept. Fit SVR(kernel='linear').",
    "LogisticRegressionCV": "Fit LogisticRegression with the alpha or C that it chose.",
    "RidgeCV": "Fit Ridge with the alpha that it chose.",
    "LassoCV": "Fit Lasso with the alpha that it chose.",
    "ElasticNetCV": "Fit ElasticNet with the alpha and l1_ratio that it chose.",
    "GridSearchCV": "Pass its best_estimator_.",
    "RandomizedSearchCV": "Pass its best_estimator_.",
}
_CHECK_THE_INPUT = (
    "Check that X, y and sample_weight are exactly those that it was fitted to. If they are, it has not "
    "converged: standardise X, raise max_iter or lower tol, and fit it again."
)
_DEFAULT_TOL = 1e-4  # scikit-learn's, for every iterative GLM solver


def from_sklearn(estimator: Any, X: Any, y: Any, *, sample_weight: Any = None) -> Any:
    """Take over a fitted scikit-learn estimator, having checked that it is at the optimum for these data.

    The model is solved again exactly, as ``sum_i w_i loss_i + lam/2 |b|^2``, or with `lasso`'s penalty if it has an L1
    part. `lam` is ``1 / C`` or `alpha`, whichever the estimator takes, and ``alpha sum(w)`` for PoissonRegressor, Lasso
    and ElasticNet; it stays fixed when cases are deleted, and so do class weights and gamma. R has no counterpart.

    Parameters
    ----------
    estimator : LinearRegression, Ridge, Lasso, ElasticNet, LogisticRegression, PoissonRegressor or SVC
        Fitted to one response. It is neither changed nor kept.
        SVR gives an `svr`, and QuantileRegressor with ``alpha=0`` an `rq`.
    X : array_like, DataFrame or scipy.sparse matrix
        The predictors that it was fitted to. A DataFrame gives the row labels and the column names.
    y : array_like or Series
        The response that it was fitted to, matched by position as in scikit-learn.
    sample_weight : array_like, optional
        The weights that it was fitted with. They become prior weights.

    Returns
    -------
    result
        Its `predict` takes rows like those of `X`. For LogisticRegression it gives the probability of
        ``classes_[1]``; with more than two classes the result is a `multinom`, whose baseline is ``classes_[0]``.
        An SVC of more than two has the decision values of ``decision_function_shape='ovo'``, with their signs reversed.

    Raises
    ------
    UnsupportedError
        For other estimators, a penalised intercept, or an L1 penalty with more than two classes.
    FitError
        If the estimator is not fitted, has not converged, or was fitted to other data.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> data = gd.datasets.load("remission")
    >>> estimator = LogisticRegression().fit(data[["LI"]], data["r"])
    >>> fit = gd.from_sklearn(estimator, data[["LI"]], data["r"])
    >>> fit.lam, int(fit.cooks_distance(exact=True).idxmax())
    (1.0, 24)
    """
    kind = _kind_of(estimator)
    if kind == "SVC":
        return _from_svc(estimator, X, y, sample_weight)
    if kind in _PIECEWISE:
        return _from_piecewise(estimator, kind, X, y, sample_weight)
    _refuse_options(estimator, kind)
    design = _design_of(estimator, X, y, sample_weight, intercept=bool(estimator.fit_intercept))
    if getattr(estimator, "class_weight", None) is not None:
        design = _weighted_by_class(design, _logistic_class_weights(estimator, design))
    slopes = np.atleast_2d(dense(estimator.coef_))
    coef = np.c_[np.ravel(estimator.intercept_), slopes] if design.has_intercept else slopes
    lam = _lam_of(estimator, kind, design)
    if _has_several_classes(estimator):
        several = fit_multinom(design, MultinomSpec(lam, "model"))
        gap = multinom_gap_to(record_of(several).model, (coef[1:] - coef[0]).ravel())
        _require_same_optimum(estimator, kind, gap, _is_sparse(X))
        return several
    coef = coef.ravel()
    if ratio := _l1_ratio(estimator):
        return adopt_lasso(design, _FAMILIES[kind], lam, ratio, coef, kind, _CHECK_THE_INPUT)
    fit = fit_glm(design, check_spec(_FAMILIES[kind], None, None, lam, None, clustered=False))
    _require_same_optimum(estimator, kind, gap_to(fit, coef), _is_sparse(X))
    warn_of_aliases(fit, "scikit-learn")
    return fit


def _kind_of(estimator: Any) -> str:
    """Subclasses are refused: they are how scikit-learn itself builds other models."""
    kind = type(estimator).__name__
    if not type(estimator).__module__.startswith("sklearn.") or kind not in (*_FAMILIES, *_PIECEWISE, "SVC"):
        advice = _ADVICE.get(kind, f"It takes a fitted {', '.join([*_FAMILIES, *_PIECEWISE])} or SVC.")
        raise UnsupportedError(f"from_sklearn cannot represent {kind}. {advice}")
    if not hasattr(estimator, "intercept_"):
        raise FitError(f"This {kind} is not fitted. Call its fit(X, y) first.")
    return kind


def _has_several_classes(estimator: Any) -> bool:
    return len(getattr(estimator, "classes_", ())) > 2


def _refuse_options(estimator: Any, kind: str) -> None:
    if _has_several_classes(estimator):
        if getattr(estimator, "multi_class", None) == "ovr" or estimator.solver == "liblinear":
            raise UnsupportedError(
                f"This {kind} sets each class against the rest. Fit a multinomial one, as solver='lbfgs' does."
            )
        if _l1_ratio(estimator):
            raise UnsupportedError(
                f"This {kind} has an L1 penalty and more than two classes. Fit with l1_ratio=0."
            )
    elif estimator.coef_.ndim == 2 and estimator.coef_.shape[0] > 1:
        raise UnsupportedError(f"This {kind} has several responses. Fit one at a time.")
    if getattr(estimator, "positive", False):
        raise UnsupportedError(
            "positive=True constrains the coefficients, which glmdiag cannot. Fit without it."
        )
    if not _strength(estimator):
        return
    if kind == "PoissonRegressor" and _l1_ratio(estimator):
        raise UnsupportedError(f"This {kind} has an L1 penalty. Fit it with gd.lasso(..., family='poisson').")
    if getattr(estimator, "solver", None) == "liblinear" and estimator.fit_intercept:
        raise UnsupportedError(
            "solver='liblinear' penalises the intercept, which glmdiag does not. Fit with solver='lbfgs', or "
            "'saga' for an L1 penalty."
        )


def _strength(estimator: Any) -> float:
    """The penalty's multiplier. From scikit-learn 1.10, `alpha` stands for ``1 / C`` unless C is set."""
    if getattr(estimator, "penalty", "deprecated") is None:
        return 0.0
    if (C := getattr(estimator, "C", "deprecated")) != "deprecated":
        return 1 / float(C)
    return float(np.ravel(getattr(estimator, "alpha", 0.0))[0])


def _l1_ratio(estimator: Any) -> float:
    penalty = getattr(estimator, "penalty", "deprecated")
    if penalty == "l2" or not _strength(estimator):
        return 0.0
    return 1.0 if penalty == "l1" else float(getattr(estimator, "l1_ratio", 0) or 0)


def _lam_of(estimator: Any, kind: str, design: Design) -> float:
    if kind not in ("PoissonRegressor", "Lasso", "ElasticNet"):  # those whose loss is a mean
        return _strength(estimator)
    return _strength(estimator) * (len(design.rows) if design.weights is None else design.weights.sum())


def _is_sparse(X: Any) -> bool:
    """scikit-learn reads a frame as a sparse matrix if all its columns are sparse."""
    if isinstance(X, pd.DataFrame):
        return all(isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes)
    return sparse.issparse(X)


def _design_of(estimator: Any, X: Any, y: Any, weights: Any, *, intercept: bool) -> Design:
    """scikit-learn matches rows by position, so nothing here is aligned by label."""
    labels = next((each.index for each in (X, y) if isinstance(each, pd.DataFrame | pd.Series)), None)
    values = np.asarray(y)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise DataError(f"y must hold one value for each row of X, but has shape {values.shape}.")
    if weights is not None:
        weights = np.full(len(values), weights) if np.ndim(weights) == 0 else np.array(weights)
    names = _feature_names(estimator, X)
    design = design_from_matrix(
        X,
        _as_classes(values, estimator.classes_) if hasattr(estimator, "classes_") else values.copy(),
        intercept=intercept,
        names=names,
        labels=labels if labels is not None and len(labels) == len(values) else None,
        response_name=str(y.name) if isinstance(y, pd.Series) and y.name is not None else None,
        weights=weights,
    )
    if design.n_missing:
        raise DataError(
            f"X, y or sample_weight is missing in {design.n_missing:,} of the rows, which scikit-learn cannot "
            "have fitted. Pass the data as the estimator saw them."
        )
    assert isinstance(design.encoding, MatrixEncoding)
    return replace(design, encoding=replace(design.encoding, frame_columns=names)) if names else design


def _feature_names(estimator: Any, X: Any) -> list[str] | None:
    """The names that the estimator knows, once X is seen to have its columns."""
    shape = X.shape if hasattr(X, "shape") else np.asarray(X, dtype=object).shape
    width = estimator.shape_fit_[-1] if hasattr(estimator, "shape_fit_") else estimator.n_features_in_
    if len(shape) != 2 or shape[1] != width:
        raise DataError(
            f"X has shape {tuple(shape)}, but the estimator was fitted to a matrix of "
            f"{width:,} columns. Pass the X that it saw."
        )
    if not hasattr(estimator, "feature_names_in_"):
        return None
    names = list(map(str, estimator.feature_names_in_))
    given = getattr(X, "column_names", getattr(X, "columns", names))
    if list(given) != names:
        raise DataError(
            f"X has the columns {listing(given)}, but the estimator was fitted to {listing(names)}, in that "
            "order. Pass X[estimator.feature_names_in_]."
        )
    return names


def _as_classes(values: Array, classes: Array) -> Any:
    """The estimator's order of the classes decides the sign of every coefficient."""
    if pd.api.types.infer_dtype(values) == "boolean" and set(classes) == {0, 1}:
        classes = classes.astype(bool)  # scikit-learn turns nullable and categorical booleans into floats
    codes = pd.Index(classes).get_indexer(values.astype(object))
    if (codes < 0).any() or len(np.unique(codes)) < len(classes):
        raise DataError(
            f"y has the values {listing(pd.unique(values))}, but the estimator's classes are {listing(classes)}. "
            "Pass the y that it saw."
        )
    return pd.Categorical.from_codes(codes, classes)


def _logistic_class_weights(estimator: Any, design: Design) -> Array:
    from sklearn.utils.class_weight import compute_class_weight

    # "balanced" has counted sample weights ever since this function has taken them.
    counts_weights = "sample_weight" in inspect.signature(compute_class_weight).parameters
    return compute_class_weight(
        estimator.class_weight,
        classes=estimator.classes_,
        y=estimator.classes_[design.response.values.astype(int)],
        **({"sample_weight": design.weights} if counts_weights else {}),
    )


def _weighted_by_class(design: Design, by_class: Array) -> Design:
    weights = by_class[design.response.values.astype(int)]
    return replace(design, weights=weights if design.weights is None else weights * design.weights)


def _require_same_optimum(estimator: Any, kind: str, gap: Gap, is_sparse: bool) -> None:
    if not _is_within_tolerance(estimator, kind, gap, is_sparse):
        raise FitError(f"The coefficients of this {kind} {describe(gap)} for these data. {_CHECK_THE_INPUT}")
    if gap.errors > 10 * NEGLIGIBLE:
        warn(
            f"This {kind} stopped on a flat slope: its coefficients {describe(gap)}. The result describes "
            "the optimum; lower tol to make them agree.",
            ConvergenceWarning,
        )


def _is_within_tolerance(estimator: Any, kind: str, gap: Gap, is_sparse: bool) -> bool:
    """Allow each solver what its own stopping rule leaves, at the default tolerance."""
    if _FAMILIES[kind] != "gaussian":
        return gap.errors <= NEGLIGIBLE or gap.gradient <= 2 * _DEFAULT_TOL
    factorises = not is_sparse and getattr(estimator, "solver_", "svd") in ("svd", "cholesky")
    if factorises and kind not in ("Lasso", "ElasticNet") and estimator.coef_.dtype == np.float64:
        return gap.errors <= NEGLIGIBLE / 100
    return gap.errors <= NEGLIGIBLE or gap.relative <= 10 * _DEFAULT_TOL


def _kernel_design(estimator: Any, X: Any, y: Any, weights: Any) -> Design:
    if estimator.kernel in ("sigmoid", "precomputed"):
        raise UnsupportedError(
            "kernel='sigmoid' is not positive semidefinite, so its SVM has no single optimum. Use 'rbf'."
            if estimator.kernel == "sigmoid"
            else "kernel='precomputed' cannot score new rows. Fit with the kernel as a function of two matrices."
        )
    rows = X
    if sparse.issparse(X):
        require_memory(
            float(X.shape[0]) * X.shape[1], "An SVM's X, made dense,", "Use fewer rows or columns."
        )
        rows = X.toarray()
    design = _design_of(estimator, rows, y, weights, intercept=True)
    if len(design.rows) != estimator.shape_fit_[0]:
        raise DataError(
            f"X has {len(design.rows):,} rows, but this {type(estimator).__name__} was fitted to "
            f"{estimator.shape_fit_[0]:,}. Pass the X that it saw."
        )
    return design


def _decisions(estimator: Any, method: Any, X: Any, design: Design) -> Array:
    rows = design.X[:, 1:]
    if hasattr(estimator, "feature_names_in_"):
        rows = pd.DataFrame(rows, columns=estimator.feature_names_in_)
    return method(X if callable(estimator.kernel) else rows)


def _from_piecewise(estimator: Any, kind: str, X: Any, y: Any, weights: Any) -> PiecewiseResult:
    if kind == "QuantileRegressor":
        design = _design_of(estimator, X, y, weights, intercept=bool(estimator.fit_intercept))
        return from_quantile_regressor(estimator, design, _CHECK_THE_INPUT)
    design = _kernel_design(estimator, X, y, weights)
    gamma, theirs = _gamma_of(estimator, design.X[:, 1:]), _decisions(estimator, estimator.predict, X, design)
    return from_svr(estimator, design, gamma, theirs, _CHECK_THE_INPUT)


def _from_svc(estimator: Any, X: Any, y: Any, weights: Any) -> Any:
    design, by_pairs = _kernel_design(estimator, X, y, weights), copy(estimator)
    if estimator.class_weight is not None:
        design = _weighted_by_class(design, estimator.class_weight_)
    by_pairs.decision_function_shape = "ovo"
    theirs = _decisions(estimator, by_pairs.decision_function, X, design)
    return adopt_svc(estimator, design, _gamma_of(estimator, design.X[:, 1:]), theirs, _CHECK_THE_INPUT)


def _gamma_of(estimator: Any, X: Array) -> float | None:
    if estimator.kernel not in ("rbf", "poly"):
        return None
    if estimator.gamma == "scale":
        return 1 / (X.shape[1] * X.var()) if X.var() else 1.0
    return 1 / X.shape[1] if estimator.gamma == "auto" else estimator.gamma
