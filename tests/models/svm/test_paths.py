from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from glmdiag._work import Work
from glmdiag.numerics.active_set import path_driver, solve
from glmdiag.numerics.active_set import paths as paths_module
from glmdiag.numerics.active_set.kernels import Kernel
from glmdiag.numerics.active_set.path_state import END
from glmdiag.protocol import Status
from tests.models.svm.awkward import Problem, blobs

kernels = pytest.mark.parametrize("kernel", ["linear", "rbf"])
EVERY = slice(None)


def on_a_line(x, y, lam, weights=None):
    weights = np.ones(len(y)) if weights is None else np.array(weights, float)
    return Problem(np.array(x, float)[:, None], np.array(y, float), weights, Kernel(), lam).fit()


@kernels
def test_cvxpy_agrees_at_every_breakpoint_of_every_case(kernel):
    model = blobs(14, 2, kernel, lam=0.3).fit()
    for case in range(14):
        table = model.case_path(case).verify(Work(progress=False))
        assert table["ok"].all()
        assert_allclose(table["objective"], table["cvxpy_objective"], rtol=1e-8)


def test_verify_notices_a_wrong_path():
    model = blobs(14).fit()
    path = model.case_path(model.dual.argmax())
    path._shift[-1, 1] += 1e-3
    assert_array_equal(path.verify(Work(progress=False))["ok"], path.breakpoints > 0)


@kernels
def test_every_view_of_a_shift_matches_a_refit(kernel):
    problem = blobs(80, kernel=kernel)
    problem = replace(problem, X=problem.X[np.r_[:70, :10]], y=problem.y[np.r_[:70, :10]])
    problem.weights[[4, 5]] = 0, 2
    model, cases, omega = problem.fit(), np.arange(80), np.resize([0, 0.3, 0.9, 1], 80)
    wanted = np.array([model.refit([i], [omega[i]]).scores for i in cases]) - model.scores
    shifts = model.paths(80).at(cases, omega)
    assert not shifts.status.any()
    assert_allclose(shifts.scores(EVERY), wanted, atol=1e-9)
    assert_allclose(shifts.score_of(cases), wanted.diagonal(), atol=1e-9)
    assert_allclose(
        shifts.coef() @ model.predictor.features(np.insert(model.X, 0, 1, axis=1)).T, wanted, atol=1e-9
    )
    assert_allclose(shifts.mean_square(), (wanted[:, model.active] ** 2).mean(axis=1), atol=1e-10)


@kernels
def test_deleting_sets(kernel):
    model = blobs(kernel=kernel).fit()
    sets = [np.flatnonzero(model.dual)[:5], np.flatnonzero(model.y > 0)]
    shifts = model.paths(2).without(sets)
    assert_array_equal(shifts.status, [Status.OK, Status.CLASS_LOST])
    refit = model.refit(sets[0], np.zeros(5))
    assert_allclose(shifts.scores(EVERY)[0], refit.scores - model.scores, atol=1e-10)
    assert_allclose(shifts.coef()[0], refit.coef - model.coef, atol=1e-10)


@kernels
@pytest.mark.parametrize("kept_floats", [1e9, 2000])
def test_knots_in_a_batch_are_those_of_each_path(kernel, kept_floats, monkeypatch):
    monkeypatch.setattr(paths_module, "_KEPT_KNOT_FLOATS", kept_floats)
    model, cases = blobs(kernel=kernel, lam=0.1).fit(), np.arange(30)
    knots, singles = model.paths(60).knots(cases), [model.case_path(case) for case in cases]
    assert_array_equal(np.diff(knots.start), [len(path.breakpoints) for path in singles])
    assert_allclose(knots.omega, np.concatenate([path.breakpoints for path in singles]), atol=1e-9)
    wanted = np.array([path.scores(omega) for path in singles for omega in path.breakpoints]) - model.scores
    owners = np.repeat(cases, np.diff(knots.start))
    assert_allclose(knots.shifts.scores(slice(7, 50)), wanted[7:50], atol=1e-8)
    assert_allclose(knots.shifts.score_of(owners), wanted[np.arange(len(owners)), owners], atol=1e-8)
    assert_allclose(knots.shifts.mean_square(), (wanted**2).mean(axis=1), atol=1e-8)
    assert_allclose(
        knots.shifts.coef() @ model.predictor.features(np.insert(model.X, 0, 1, axis=1)).T, wanted, atol=1e-8
    )


@kernels
def test_an_empty_batch(kernel):
    paths, none = blobs(kernel=kernel).fit().paths(0), np.zeros(0, int)
    assert paths.at(none, np.zeros(0)).mean_square().shape == paths.knots(none).omega.shape == (0,)


@kernels
def test_events_replay_the_sets(kernel):
    model = blobs(kernel=kernel).fit()
    case = model.paths(60).mean_square_area(np.arange(60)).argmax()
    path, sets = model.case_path(case), model.sets.copy()
    assert len(path.events) > 2
    for omega, moved, before, after in path.events:
        assert sets[moved] == before and omega in path.breakpoints
        sets[moved] = after
    refit = model.refit([case], [0.0])
    assert_array_equal(sets, refit.sets)
    assert_allclose(path.decision(model.X + 1, 0.0), refit.decision(model.X + 1), atol=1e-9)
    assert_allclose(path.dual(0.0), refit.dual, atol=1e-9)


def test_an_elbow_case_stays_put_only_down_to_its_dual():
    path = on_a_line([-1, 1], [-1, 1], lam=1.0).case_path(1)
    assert_allclose(path.breakpoints, [1, 0.5, 0])
    assert_allclose(
        [path.coef(0.7), path.coef(0.25), path.coef(0.0)], [[0, 1], [-0.5, 0.5], [-1, 0]], atol=1e-15
    )


def test_a_class_is_lost_only_at_zero():
    model, case = on_a_line([-1, 1], [-1, 1], lam=1.0), np.array([1])
    paths = model.paths(1)
    assert_array_equal(paths.at(case[[0, 0]], np.array([0.0, 0.1])).status, [Status.CLASS_LOST, Status.OK])
    assert paths.mean_square_area(case) == pytest.approx(1 / 3)
    assert model.case_path(1).status == Status.CLASS_LOST


def test_a_case_with_no_dual_can_hold_the_intercept():
    model, cases = on_a_line([-1, 1, -2, 6, 2], [-1, 1, -1, 1, 1], lam=30.0), np.arange(5)
    paths = model.paths(5)
    assert model.dual[3] == 0 and paths.representatives(cases)[3] == 3
    assert_array_equal(paths.jumps(cases)[[0, 3]], [[True, True], [False, True]])
    assert model.case_path(3).intercept(0.0) == pytest.approx(model.refit([3], [0.0]).intercept)
    assert model.case_path(3).intercept(0.0) != pytest.approx(model.case_path(3).intercept(1e-9))


def test_inside_a_jump_the_intercept_is_the_midpoint():
    model = on_a_line([0, 1], [-1, 1], lam=8.0, weights=[1, 2])
    path, refit = model.case_path(1), model.refit([1], [0.5])
    assert path.has_jump and np.count_nonzero(path.breakpoints == 0.5) == 2
    assert path.intercept(0.5) == pytest.approx(refit.intercept)
    assert_allclose(model.paths(1).at(np.array([1]), np.array([0.5])).coef()[0], refit.coef - model.coef)


def test_equal_cases_share_a_path():
    model = on_a_line([0, 0, 0, 1, 1, 1, 9], [-1, -1, -1, 1, 1, 1, 1], lam=2.0, weights=[1, 1, 2, 1, 1, 1, 1])
    assert_array_equal(model.paths(7).representatives(np.arange(7))[2:], [2, 3, 3, 3, -1])


@kernels
def test_an_uncertified_path_is_missing(kernel, monkeypatch):
    model = blobs(kernel=kernel).fit()
    monkeypatch.setattr(path_driver, "GAP_LIMIT", -1.0)
    paths, cases = model.paths(60), np.flatnonzero(model.dual)
    shifts, path = paths.at(cases, np.zeros(len(cases))), model.case_path(cases[0])
    assert (shifts.status == Status.NOT_CONVERGED).all() and path.status == Status.NOT_CONVERGED
    for values in (shifts.mean_square(), shifts.coef(), paths.mean_square_area(cases), path.scores(0.5)):
        assert np.isnan(values).all()


def test_a_spoilt_tableau_is_noticed_and_the_basis_method_takes_over():
    model = blobs(200, kernel="rbf").fit()
    cases = np.flatnonzero(model.dual)
    wanted, paths = model.paths(1).at(cases, np.zeros(len(cases))).scores(EVERY), model.paths(200)
    paths._tableau.matrix[:] += 1e-7 * np.random.default_rng(0).normal(size=(200, 200))
    assert_allclose(paths.at(cases, np.zeros(len(cases))).scores(EVERY), wanted, atol=1e-9)


@pytest.mark.parametrize("gamma", [0.2, 20.0])
def test_the_tableau_needs_no_fallback_on_ordinary_data(gamma, monkeypatch):
    model = replace(blobs(400, 5), kernel=Kernel("rbf", gamma), lam=0.5).fit()
    monkeypatch.setattr(path_driver.PathDriver, "_retry", lambda self, batch, mode, requests: batch)
    paths = model.paths(400)
    assert len(paths._tableau.matrix) and paths.follow(END, np.arange(400)).certified.all()


def test_an_elbow_crowded_by_thousands_is_placed_without_passes_over_the_rows(monkeypatch):
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    problem = Problem(X, np.where(np.arange(20_000) % 10, -1.0, 1.0), np.ones(20_000), Kernel(), 1.0)
    monkeypatch.setattr(solve, "_FLOPS_PER_CALL", 10_000_000)
    calls, ascend = [], solve.ascend
    monkeypatch.setattr(solve, "ascend", lambda *arguments: calls.append(None) or ascend(*arguments))
    assert problem.fit().is_constant and len(calls) < 10


def test_a_linear_fit_takes_few_steps_and_its_paths_scan_few_rows():
    model = blobs(5000, 10).fit()
    states = model.paths(5000).follow(END, np.flatnonzero(model.dual)).states
    assert model.solution.steps < 300
    assert states["scanned"].sum() < 100 * states["steps"].sum()
