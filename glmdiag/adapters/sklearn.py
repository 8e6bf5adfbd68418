"""A fitted scikit-learn estimator, as a glmdiag result."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmdiag._checks import listing
from glmdiag._memory import require_memory
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.adapters._lasso import adopt_lasso
from glmdiag.adapters._optimum import NEGLIGIBLE, Gap, describe, gap_to, warn_of_aliases
from glmdiag.adapters._piecewise import from_quantile_regressor, from_svr
from glmdiag.errors import ConvergenceWarning, DataError, FitError, UnsupportedError, warn
from glmdiag.formula import Design, design_from_matrix
from glmdiag.formula.matrices import MatrixEncoding
from glmdiag.models.glm.result import GLMResult, fit_glm
from glmdiag.models.glm.spec import check_spec
from glmdiag.models.lasso.result import LassoResult
from glmdiag.models.piecewise.result import PiecewiseResult
from glmdiag.models.svm import api as svm_api
from glmdiag.models.svm.result import SVMResult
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
_SCORE_TOLERANCE = 0.03  # libsvm stops when margins are within 0.001 of their conditions


def from_sklearn(
    estimator: Any, X: Any, y: Any, *, sample_weight: Any = None
) -> GLMResult | LassoResult | SVMResult | PiecewiseResult:
    """Take over a fitted scikit-learn estimator, having checked that it is at the optimum for these data.

    The model is solved again exactly, as ``sum_i w_i loss_i + lam/2 |b|^2``, or with `lasso`'s penalty if it has an L1
    part. `lam` is ``1 / C`` or `alpha`, whichever the estimator takes, and ``alpha sum(w)`` for PoissonRegressor, Lasso
    and ElasticNet; it stays fixed when cases are deleted, and so do class weights and gamma. R has no counterpart.

    Parameters
    ----------
    estimator : LinearRegression, Ridge, Lasso, ElasticNet, LogisticRegression, PoissonRegressor or SVC
        Fitted to one response, with two classes if it is a classifier. It is neither changed nor kept.
        SVR gives an `svr`, and QuantileRegressor with ``alpha=0`` an `rq`.
    X : array_like, DataFrame or scipy.sparse matrix
        The predictors that it was fitted to. A DataFrame gives the row labels and the column names.
    y : array_like or Series
        The response that it was fitted to, matched by position as in scikit-learn.
    sample_weight : array_like, optional
        The weights that it was fitted with. They become prior weights.

    Returns
    -------
    GLMResult, LassoResult or SVMResult
        Its `predict` takes rows like those of `X`. For LogisticRegression it gives the probability of
        ``classes_[1]``.

    Raises
    ------
    UnsupportedError
        For other estimators, and for a penalised intercept or more than two classes.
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
    intercept = np.ravel(estimator.intercept_) if design.has_intercept else np.zeros(0)
    coef = np.r_[
        intercept,
        np.ravel(estimator.coef_.toarray() if sparse.issparse(estimator.coef_) else estimator.coef_),
    ]
    lam = _lam_of(estimator, kind, design)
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
    if len(getattr(estimator, "classes_", ())) > 2:
        raise UnsupportedError(
            f"This {kind} has {len(estimator.classes_):,} classes, and glmdiag takes two. Fit one class against "
            "the rest, or one pair of classes."
        )
    return kind


def _refuse_options(estimator: Any, kind: str) -> None:
    if estimator.coef_.ndim == 2 and estimator.coef_.shape[0] > 1:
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
    if (codes < 0).any() or len(np.unique(codes)) < 2:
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


def _from_svc(estimator: Any, X: Any, y: Any, weights: Any) -> SVMResult:
    design = _kernel_design(estimator, X, y, weights)
    if estimator.class_weight is not None:
        design = _weighted_by_class(design, estimator.class_weight_)
    gamma = _gamma_of(estimator, design.X[:, 1:])
    spec = svm_api.check_spec(
        estimator.kernel, None, estimator.C, gamma, estimator.degree, estimator.coef0, False
    )
    fit = svm_api.fit_svm(design, spec, None, Work())
    _require_feasible_duals(fit, estimator)
    _require_same_scores(fit, _decisions(estimator, estimator.decision_function, X, design))
    return fit


def _gamma_of(estimator: Any, X: Array) -> float | None:
    if estimator.kernel not in ("rbf", "poly"):
        return None
    if estimator.gamma == "scale":
        return 1 / (X.shape[1] * X.var()) if X.var() else 1.0
    return 1 / X.shape[1] if estimator.gamma == "auto" else estimator.gamma


def _require_feasible_duals(fit: SVMResult, estimator: Any) -> None:
    """A wrong label or weight can leave the decision values as they are, but shows in the duals."""
    model: Any = record_of(fit).model
    signed, support = estimator.dual_coef_, estimator.support_
    if not model.active.all():  # libsvm then numbers only the rows of positive weight
        return
    duals = np.ravel(signed.toarray() if sparse.issparse(signed) else signed) * model.y[support]
    if (duals < 0).any() or (duals > (1 + 1e-6) * estimator.C * model.weights[support]).any():
        raise FitError(
            f"The support vectors of this SVC do not suit these labels and weights. {_CHECK_THE_INPUT}"
        )


def _require_same_scores(fit: SVMResult, theirs: Array) -> None:
    """Duals and the intercept need not be unique, so decision values are compared, up to an optimal shift."""
    model: Any = record_of(fit).model
    difference = (theirs - model.scores)[model.active]
    lowest, highest = np.subtract(model.intercept_interval, model.intercept)
    shift = np.clip(np.median(difference), lowest, highest)
    gap = np.max(np.abs(difference - shift) / np.maximum(1, np.abs(model.scores[model.active])))
    if not gap <= _SCORE_TOLERANCE:
        raise FitError(
            f"The decision values of this SVC differ from the optimum's for these data, by up to "
            f"{np.abs(difference).max():.2g}. {_CHECK_THE_INPUT}"
        )
    if abs(shift) > _SCORE_TOLERANCE:
        warn(
            f"This SVM's intercept is not unique. glmdiag takes the midpoint of the optimal ones, so its decision "
            f"values differ from scikit-learn's by {-shift:.2g}."
        )
