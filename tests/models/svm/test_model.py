import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

from glmdiag.errors import DataError, FitError
from glmdiag.models.svm.core.model import SvmModel, fit_svm
from glmdiag.numerics.active_set.kernels import Kernel
from glmdiag.protocol import PiecewisePaths, Status
from tests.models.svm.awkward import Problem, blobs

kernels = pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])


def rows_of(problem, rows):
    return replace(problem, X=problem.X[rows], y=problem.y[rows], weights=problem.weights[rows])


@kernels
def test_the_fit_agrees_with_libsvm(kernel):
    problem, new = blobs(200, kernel=kernel, lam=0.5), blobs(seed=1).X
    problem.weights = np.random.default_rng(0).uniform(0.5, 2, 200)
    model = problem.fit()
    theirs = SVC(C=2, kernel=kernel, gamma=1 / 3, degree=2, coef0=1, tol=1e-9)
    theirs.fit(problem.X, problem.y, problem.weights)
    assert_allclose(model.decision(new), theirs.decision_function(new), atol=2e-4)
    assert_allclose(
        model.predictor.features(np.insert(new, 0, 1, axis=1)) @ model.coef, model.decision(new), atol=1e-10
    )
    assert_array_equal(np.flatnonzero(model.dual), np.sort(theirs.support_))
    assert_array_equal(model.sets, (model.dual == 0).astype(int) - (model.dual == problem.weights))
    assert isinstance(model.paths(1), PiecewisePaths)


@kernels
def test_weight_0_is_deletion_weight_2_is_duplication_and_order_is_nothing(kernel):
    problem = blobs(kernel=kernel)
    counts = np.random.default_rng(1).integers(0, 3, 60)
    repeated = rows_of(problem, np.random.default_rng(2).permutation(np.repeat(np.arange(60), counts))).fit()
    for model in (problem.fit().refit(np.arange(60), counts), replace(problem, weights=counts).fit()):
        assert_allclose(model.scores, repeated.decision(problem.X), atol=1e-9)
        assert model.objective == pytest.approx(repeated.objective)
        assert_array_equal(model.active, counts > 0)


@kernels
def test_standardising_uses_the_weighted_cases_and_reports_the_datas_units(kernel):
    problem = blobs(p=4)
    X, weights = problem.X * [1e-3, 5, 1, 0] + [7, 1e4, 0, 0.1], np.r_[0.0, 3.0, np.ones(58)]
    scaled = X.copy()
    scaled[:, :2] = (X[:, :2] - X[1:, :2].mean(axis=0)) / X[1:, :2].std(axis=0, ddof=1)
    options = {"kernel": Kernel(kernel, 0.3, 2, 1.0), "lam": 1.0}
    model = fit_svm(X, problem.y, weights, standardise=np.array([True, True, False, True]), **options)
    by_hand = fit_svm(scaled, problem.y, weights, standardise=np.zeros(4, bool), **options)
    assert_allclose(model.scores, by_hand.scores, atol=1e-8)
    assert_allclose(
        model.predictor.features(np.insert(X, 0, 1, axis=1)) @ model.coef, model.scores, atol=1e-8
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_far_off_features_change_no_score(kernel):
    near = blobs(kernel=kernel)
    near.X = np.round(near.X * 64) / 64  # so that the shift is exact
    far = replace(near, X=near.X + 2.0**40).fit()
    assert_allclose(far.decision(far.X), near.fit().scores, atol=1e-10)


def test_more_columns_than_rows():
    problem = blobs(15, 40)
    model = problem.fit()
    assert_allclose(model.coef[1:], problem.X.T @ (problem.y * model.dual), atol=1e-12)
    assert_allclose(
        model.predictor.features(np.insert(problem.X, 0, 1, axis=1)) @ model.coef, model.scores, atol=1e-12
    )


@kernels
def test_no_columns_leaves_the_larger_class(kernel):
    model = Problem(np.empty((5, 0)), np.array([1.0, 1, 1, -1, -1]), np.ones(5), Kernel(kernel), 1.0).fit()
    assert model.is_constant and model.intercept == 1
    assert_allclose(model.paths(5).at(np.array([0, 4]), np.zeros(2)).mean_square(), [1, 0])


def test_a_loose_intercept_is_the_midpoint():
    model = Problem(np.array([[0.0], [1]]), np.array([-1.0, 1]), np.ones(2), Kernel(), 4.0).fit()
    assert model.intercept_interval == pytest.approx((-1, 0.75))
    assert_allclose(model.coef, [-0.125, 0.25])


def test_a_rare_class_inside_the_other_gives_exactly_no_slope():
    X = np.random.default_rng(0).normal(size=(400, 2)) * np.r_[np.full(20, 0.2), np.ones(380)][:, None]
    model = Problem(X, np.r_[np.ones(20), -np.ones(380)], np.ones(400), Kernel(), 1.0).fit()
    assert model.is_constant and model.first_order_vanishes
    assert_array_equal(model.coef, [-1, 0, 0])
    assert not model.deletion_effects(np.ones(3)).any()


@kernels
def test_derivatives_and_deletion_effects_match_refits(kernel):
    model = blobs(40, kernel=kernel, lam=10.0).fit().refit([0, 1], [0.0, 2.0])
    gradient = model.predictor.features(np.insert(blobs(seed=1).X, 0, 1, axis=1)).mean(axis=0)

    def change(case, weight):
        return gradient @ (model.refit([case], [weight]).coef - model.coef)

    slopes = [-change(i, c - 1e-6) / 1e-6 if c else 0 for i, c in enumerate(model.case_weights)]
    assert not model.first_order_vanishes
    assert_allclose(model.case_derivatives(gradient), slopes, atol=1e-6)
    assert_allclose(model.deletion_effects(gradient), [change(i, 0) for i in range(40)], atol=1e-9)


def test_a_full_elbow_has_no_first_order_influence():
    model = blobs(600).fit()
    assert np.count_nonzero(model.sets == 0) == 4 and model.first_order_vanishes
    assert not model.case_derivatives(np.ones(4)).any()


def test_the_hinges_slope_on_the_elbow_depends_on_the_direction():
    model, scores, y = blobs().fit(), np.array([0.5, 1, 1, 2, -1]), np.array([1.0, 1, 1, 1, -1])
    assert_array_equal(model.loss.slope(scores, y), [-1, 0, 0, 0, 0])
    assert_array_equal(model.loss.slope(scores, y, np.array([1, -1, 1, -1, 1])), [-1, -1, 0, 0, 1])


@kernels
def test_another_lam_is_a_fresh_fit(kernel):
    assert_allclose(
        blobs(kernel=kernel).fit().with_lam(0.02).scores, blobs(kernel=kernel, lam=0.02).fit().scores
    )


def test_an_emptied_class_is_a_status_in_a_refit_and_an_error_in_a_fit():
    problem = blobs()
    positive = np.flatnonzero(problem.y > 0)
    lost = problem.fit().refit(positive, np.zeros(len(positive)))
    assert lost.status == Status.CLASS_LOST and np.isfinite(lost.coef).all()
    assert_allclose(lost.refit(positive, np.ones(len(positive))).scores, problem.fit().scores)
    with pytest.raises(FitError, match="both classes"):
        replace(problem, weights=1.0 * (problem.y < 0)).fit()


def test_bad_numbers_are_refused():
    with pytest.raises(DataError, match="not negative"):
        blobs().fit().refit([0], [-1.0])
    with pytest.raises(DataError, match="infinite"):
        replace(blobs(), X=np.full((60, 1), np.inf)).fit()


def test_a_fit_that_rounding_swamps_raises():
    problem = blobs(kernel="poly", lam=1e-6)
    with pytest.raises(FitError, match="duality gap"):
        replace(problem, X=problem.X * 1e4).fit()


@kernels
def test_a_stored_model_gives_the_same_answers_and_holds_no_kernel_matrix(kernel):
    model = rows_of(blobs(300, kernel=kernel), np.r_[:300, :20]).fit().refit([3], [0.5])
    stored = pickle.dumps(model.to_state())
    assert len(stored) < 100 * 320 + 2000 and b"glmdiag" not in stored
    loaded, cases = SvmModel.from_state(pickle.loads(stored)), np.arange(320)
    assert_array_equal(loaded.decision(model.X), model.decision(model.X))
    assert_array_equal(loaded.sets, model.sets)
    wanted = model.paths(320).mean_square_area(cases)
    for paths in (loaded.paths(320), pickle.loads(pickle.dumps(model.paths(320)))):
        assert_allclose(paths.mean_square_area(cases), wanted, atol=1e-12)


def test_a_kernel_matrix_that_cannot_fit_is_refused_beforehand(monkeypatch):
    monkeypatch.setenv("GLMDIAG_MEMORY_LIMIT_GB", "0.001")
    with pytest.raises(DataError, match="500 distinct rows"):
        blobs(500, kernel="rbf").fit()
    assert blobs(500).fit().status == Status.OK


@pytest.mark.parametrize(
    ("kernel", "n", "floats"), [("linear", 20_000, 100 * 20_000), ("rbf", 1500, 2.5 * 1500**2)]
)
def test_memory(kernel, n, floats):
    blobs(kernel=kernel).fit().deletion_effects(np.zeros(4 if kernel == "linear" else 61))  # compile first
    problem = blobs(n, 10, kernel)
    tracemalloc.start()
    try:
        model = problem.fit()
        paths = model.paths(n)
        paths.mean_square_area(np.flatnonzero(model.dual)[: paths.batch_size])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * floats
