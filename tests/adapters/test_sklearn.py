import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import (
    LassoCV,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    PoissonRegressor,
    Ridge,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import glmdiag as gd

rng = np.random.default_rng(0)
N = 150
X = pd.DataFrame(rng.normal(size=(N, 3)) * [1, 2, 0.5] + 0.5, [f"r{i}" for i in range(N)], ["u", "v", "w"])
ETA = (X @ [0.8, -0.3, 0.5]).to_numpy()
REAL, COUNTS = ETA + rng.normal(size=N), rng.poisson(np.exp(ETA / 2))
LABELS = np.where(ETA + rng.logistic(size=N) > 0, "a", "B")  # R sorts these the other way round
WEIGHTS = rng.uniform(0.2, 3, N)
NEW = X.head(9) * 0.9

TAKES_ALPHA = "alpha" in LogisticRegression().get_params()  # from scikit-learn 1.10


def logistic(lam, l1_ratio=None, **options):
    """A penalty, as the installed release spells it."""
    if l1_ratio is not None:
        options |= {"l1_ratio": l1_ratio}
        if LogisticRegression().get_params().get("penalty") == "l2":  # before 1.8, it ignores l1_ratio
            options |= {"penalty": "elasticnet"} if l1_ratio < 1 else {"penalty": "l1", "l1_ratio": None}
    strength = {"alpha": lam} if TAKES_ALPHA else {"C": 1 / lam if lam else np.inf}
    return LogisticRegression(**strength, **options)


ESTIMATORS = [
    (LinearRegression(), REAL),
    (LinearRegression(fit_intercept=False), REAL),
    (Ridge(30), REAL),
    (Ridge(30, fit_intercept=False, solver="lsqr"), REAL),
    (Ridge(30, solver="sag", random_state=0), REAL),
    (PoissonRegressor(), COUNTS),
    (PoissonRegressor(alpha=0.1, fit_intercept=False, solver="newton-cholesky"), COUNTS),
    (logistic(10), LABELS),
    (logistic(0), LABELS),
    (LogisticRegression(class_weight="balanced", solver="saga", random_state=0), LABELS),
    (LogisticRegression(class_weight={"a": 3}, solver="newton-cg"), LABELS),
    (logistic(10, solver="liblinear", fit_intercept=False), LABELS),
    (SVC(), LABELS),
    (SVC(C=3, gamma="auto", class_weight="balanced"), LABELS),
    (SVC(kernel="poly", degree=2, coef0=1, gamma=0.3, class_weight={"B": 2}), LABELS),
    (SVC(kernel="linear", C=0.5), LABELS),
]


def scores(estimator, rows):
    if isinstance(estimator, PoissonRegressor):
        return np.log(estimator.predict(rows))
    return getattr(estimator, "decision_function", estimator.predict)(rows)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("estimator", "y"), ESTIMATORS, ids=range(len(ESTIMATORS)))
def test_the_fit_is_theirs(estimator, y, weights):
    loose = clone(estimator).fit(X, y, sample_weight=weights)
    before = pickle.dumps(loose)
    fit = pickle.loads(pickle.dumps(gd.from_sklearn(loose, X, y, sample_weight=weights)))
    assert pickle.dumps(loose) == before
    assert fit.model_matrix.index.equals(X.index)
    assert list(fit.model_matrix.columns[-3:]) == ["u", "v", "w"]

    options = {"tol": 1e-10, "max_iter": 10**6} if "max_iter" in estimator.get_params() else {}
    tight = clone(estimator).set_params(**options).fit(X, y, sample_weight=weights)
    assert_allclose(fit.decision_function(NEW[["w", "u", "v"]]), scores(tight, NEW), atol=1e-4)
    assert_allclose(fit.decision_function(NEW.to_numpy()), scores(tight, NEW), atol=1e-4)


@pytest.mark.parametrize("wrong", ["X", "y", "weights", "penalty"])
@pytest.mark.parametrize("which", [0, 2, 3, 5, 7, 12, 15])
def test_other_data_are_noticed(which, wrong):
    estimator, y = ESTIMATORS[which]
    estimator, rows, y = clone(estimator).fit(X, y, sample_weight=WEIGHTS), X.copy(), y.copy()
    if wrong == "X":
        rows["u"] *= 1.2
    elif wrong == "y":
        y[0] = y[np.argmax(y != y[0])] if y.dtype.kind == "U" else y[0] + 4
    elif wrong == "penalty" and which:
        name = "alpha" if hasattr(estimator, "alpha") else "C"
        estimator.set_params(**{name: getattr(estimator, name) / 10})
    weights = None if wrong == "weights" or (wrong == "penalty" and not which) else WEIGHTS
    with pytest.raises(gd.FitError, match="exactly those that it was fitted to"):
        gd.from_sklearn(estimator, rows, y, sample_weight=weights)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [LogisticRegression(max_iter=2), SVC(max_iter=10)])
def test_unconverged_fits_are_refused(estimator):
    with pytest.raises(gd.FitError, match="not converged"):
        gd.from_sklearn(estimator.fit(X, LABELS), X, LABELS)


def test_a_fit_that_stopped_early_on_a_tiny_column_gets_a_warning():
    rows = X * [1e-5, 1, 1]
    with pytest.warns(gd.ConvergenceWarning, match="stopped on a flat slope"):
        gd.from_sklearn(logistic(0).fit(rows, LABELS), rows, LABELS)


def test_deletion_keeps_gamma_and_the_penalty():
    fit = gd.from_sklearn(SVC().fit(X, LABELS), X, LABELS)
    case = fit.cooks_distance().idxmax()
    kept = X.index != case
    again = SVC(gamma=1 / (3 * X.to_numpy().var()), tol=1e-9).fit(X[kept], LABELS[kept])
    assert_allclose(fit.refit(drop=[case]).decision_function(NEW), again.decision_function(NEW), atol=1e-5)
    assert fit.classes == ("B", "a")
    assert list(fit.predict(NEW)) == list(SVC().fit(X, LABELS).predict(NEW))


@pytest.mark.parametrize("classes", [(0, 1), (-1, 1), (2.0, 5.0), (False, True), ("B", "a")])
def test_any_two_classes(classes):
    y = np.array(classes)[(LABELS == "a").astype(int)]
    estimator = LogisticRegression(tol=1e-10).fit(X, y)
    fit = gd.from_sklearn(estimator, X, y)
    assert_allclose(fit.predict(NEW), estimator.predict_proba(NEW)[:, 1], atol=1e-6)
    assert_allclose(fit.influence().at((X.head(), y[:5])), fit.influence().function.head(), atol=1e-10)
    assert gd.from_sklearn(SVC().fit(X, y), X, y).classes == classes


def test_rows_are_matched_by_position_as_in_scikit_learn():
    y, weights = pd.Series(REAL, X.index[::-1], name="height"), pd.Series(WEIGHTS)
    estimator = Ridge().fit(X, y, weights)
    fit = gd.from_sklearn(estimator, X, y, sample_weight=weights)
    assert_allclose(fit.params, np.r_[estimator.intercept_, estimator.coef_])
    assert fit.predict().name == "height"


@pytest.mark.parametrize("which", [0, 2, 5, 7, 12])
@pytest.mark.parametrize("form", [sparse.csr_matrix, np.float32, np.ndarray.tolist])
def test_other_kinds_of_matrix(which, form):
    estimator, y = ESTIMATORS[which]
    rows = form(X.to_numpy())
    estimator = clone(estimator).fit(rows, y, sample_weight=np.full(N, 2.0))
    fit = gd.from_sklearn(estimator, rows, y, sample_weight=2.0)
    assert_allclose(fit.decision_function(rows), scores(estimator, rows), atol=5e-3)


def quadratic(A, B):
    return (1 + A @ B.T) ** 2


def test_special_cases():
    rows, weights = X.to_numpy(), WEIGHTS * (np.arange(N) % 7 > 0)
    exact = gd.from_sklearn(LinearRegression().fit(rows, ETA[:, None]), rows, ETA[:, None])
    assert_allclose(exact.params, [0, 0.8, -0.3, 0.5], atol=1e-12)
    for estimator, given in ((SVC(kernel=quadratic, C=0.1), None), (SVC(), weights)):
        fit = gd.from_sklearn(estimator.fit(rows, LABELS, given), rows, LABELS, sample_weight=given)
        assert_allclose(fit.decision_function(), estimator.decision_function(rows), atol=0.02)
    doubled = X.assign(again=2 * X.u)
    with pytest.warns(gd.GlmdiagWarning, match="NaN for 'again'"):
        gd.from_sklearn(LinearRegression().fit(doubled, REAL), doubled, REAL)


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (LassoCV(cv=2), REAL, "Fit Lasso with the alpha"),
        (LinearSVC(), LABELS, "squares the hinge"),
        (LogisticRegressionCV(Cs=2, cv=2), LABELS, "C that it chose"),
        (make_pipeline(StandardScaler(), SVC()), LABELS, "last step"),
        (logistic(1, l1_ratio=1, solver="liblinear"), LABELS, "'saga' for an L1"),
        (LogisticRegression(solver="liblinear"), LABELS, "penalises the intercept"),
        (logistic(1, l1_ratio=1, solver="saga", tol=0.1), np.arange(N) % 3, "L1 penalty and more than two"),
        (SVC(kernel="sigmoid"), LABELS, "sigmoid"),
        (Ridge(positive=True), REAL, "positive=True"),
        (Ridge(), np.c_[REAL, ETA], "several responses"),
    ],
)
def test_what_cannot_be_represented_is_refused(estimator, y, message):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        estimator.fit(X, y)
    with pytest.raises(gd.UnsupportedError, match=message):
        gd.from_sklearn(estimator, X, y)


def test_bad_input():
    for unfitted in (SVC(), Ridge()):
        with pytest.raises(gd.FitError, match="not fitted"):
            gd.from_sklearn(unfitted, X, LABELS)
    estimator = SVC().fit(X, LABELS)
    for rows, y, message in [
        (X[["v", "u", "w"]], LABELS, "in that order"),
        (X[["u"]], LABELS, "3 columns"),
        (X[1:], LABELS[1:], "fitted to 150"),
        (X, LABELS[1:], "149 values"),
        (X, COUNTS, "classes are 'B', 'a'"),
        (X.mask(X > 4), LABELS, "missing"),
    ]:
        with pytest.raises(gd.DataError, match=message):
            gd.from_sklearn(estimator, rows, y)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
@pytest.mark.parametrize(
    ("estimator", "lam"),
    [
        (LogisticRegression(), 1),
        (logistic(4), 4),
        (LogisticRegression(C=4), 0.25),
        (LogisticRegression(C=np.inf), 0),
    ],
)
def test_every_spelling_of_the_logistic_penalty(estimator, lam):
    fit = gd.from_sklearn(
        estimator.set_params(tol=1e-10).fit(X, LABELS, WEIGHTS), X, LABELS, sample_weight=WEIGHTS
    )
    assert fit.lam == lam
    assert_allclose(fit.params, np.r_[estimator.intercept_, estimator.coef_[0]], atol=1e-5)


@pytest.mark.skipif(
    "l1_ratio" not in PoissonRegressor().get_params(), reason="it comes with scikit-learn 1.10"
)
def test_a_poisson_lasso_is_refused():
    with pytest.raises(gd.UnsupportedError, match="PoissonRegressor has an L1 penalty"):
        gd.from_sklearn(PoissonRegressor(alpha=1e-3, l1_ratio=0.5).fit(X, COUNTS), X, COUNTS)


@pytest.mark.parametrize("dtype", ["boolean", "bool[pyarrow]", "category"])
@pytest.mark.parametrize("estimator", [SVC(tol=1e-9), LogisticRegression(class_weight="balanced", tol=1e-10)])
def test_other_kinds_of_boolean(estimator, dtype):
    rows, y = X.assign(w=(X.w > 0.5).astype("boolean")), pd.Series(LABELS == "a", X.index).astype(dtype)
    fit = gd.from_sklearn(estimator.fit(rows, y), rows, y)
    assert_allclose(fit.decision_function(rows), estimator.decision_function(rows), atol=1e-5)


@pytest.mark.filterwarnings("ignore:pandas.DataFrame with sparse columns")
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_frames_for_an_svc(kernel):
    """scikit-learn's SVC fits a frame with some sparse columns, and only the matrix of one with all."""
    some = X.join(pd.get_dummies(pd.Series(COUNTS.clip(0, 2), X.index), prefix="k", sparse=True))
    every = X.where(X > 0, 0).astype(pd.SparseDtype(float, 0))
    for rows, seen in ((some, some), (every, every.sparse.to_coo().tocsr())):
        estimator = SVC(kernel=kernel, tol=1e-9).fit(seen, LABELS)
        fit = gd.from_sklearn(estimator, rows, LABELS)
        assert_allclose(fit.decision_function(rows), estimator.decision_function(seen), atol=1e-4)
        assert fit.cooks_distance().index.equals(X.index)


def test_a_sparse_frame_is_solved_by_iteration():
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(N, 30)) * (rng.random((N, 30)) < 0.3) * np.logspace(0, 2, 30)
    rows, y = pd.DataFrame(dense).astype(pd.SparseDtype(float, 0)), REAL + dense.sum(axis=1)
    fit = gd.from_sklearn(LinearRegression().fit(rows, y), rows, y)
    assert_allclose(fit.params[1:], LinearRegression().fit(dense, y).coef_, rtol=1e-8)
