"""What every solver promises."""

import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from glmdiag import ConvergenceWarning, DataError, FitError, GlmdiagError, datasets
from glmdiag.solvers import CG, SGD, SVRG, AcceleratedSVRG, Arnoldi, Direct
from glmdiag.solvers.choice import resolve_solver
from glmdiag.solvers.operator import NegativeCurvature
from tests.solvers.operators import Rows, RowsWithDiagonal, SinglePrecision, design, error, vector

ACCURACY = {Direct: 1e-10, CG: 1e-8, Arnoldi: 1e-10, SVRG: 1e-6, AcceleratedSVRG: 1e-6, SGD: 5e-2}
every_solver = pytest.mark.parametrize("solver", ACCURACY)


@every_solver
@pytest.mark.parametrize("kind", [Rows, RowsWithDiagonal])
@pytest.mark.parametrize("condition", [1, 10, 100])
def test_defaults_solve_and_report_truthfully(solver, kind, condition):
    operator, v = kind(design(condition, seed=condition)), vector()
    solution = solver().solve(operator, v)
    assert error(solution.x, np.linalg.solve(operator.matrix, v)) < ACCURACY[solver]
    assert (solution.converged, solution.biased, solution.solver) == (True, False, solver.name)
    true_residual = np.linalg.norm(v - operator.matrix @ solution.x) / np.linalg.norm(v)
    assert solution.residual == pytest.approx(true_residual, rel=1e-4, abs=1e-13)
    assert solution.hvp_count == operator.count
    assert tuple(solution.history[-1]) == (solution.hvp_count, solution.residual)
    assert (np.diff(solution.history[:, 0]) > 0).all()
    np.testing.assert_array_equal(v, vector())


@pytest.mark.parametrize("solver", [Direct, CG, Arnoldi])
@pytest.mark.parametrize("condition", [1e3, 1e5])
def test_deterministic_solvers_when_ill_conditioned(solver, condition):
    operator, v = Rows(design(condition, dim=40)), vector(40)
    assert error(solver().solve(operator, v).x, np.linalg.solve(operator.matrix, v)) < 1e-8


@every_solver
def test_units_do_not_matter(solver):
    X, v, units = design(10), vector(), 10.0 ** np.linspace(-7, 7, 8)
    plain = solver().solve(RowsWithDiagonal(X), v)
    rescaled = solver().solve(RowsWithDiagonal(X * units), v * units * 1e-200)
    assert error(rescaled.x * units * 1e200, plain.x) < 1e-9
    assert rescaled.hvp_count == plain.hvp_count


@every_solver
def test_raw_columns_of_real_data(solver):
    data = datasets.load("gov_transfers").dropna().assign(Support=1.0)
    operator, v = RowsWithDiagonal(data.to_numpy(float)), np.eye(5)[3]
    want = np.linalg.solve(operator.matrix, v)
    assert error(operator.X @ solver().solve(operator, v).x, operator.X @ want) < ACCURACY[solver]


@every_solver
@pytest.mark.parametrize(("n", "dim"), [(1, 1), (5, 1), (3, 6)])
def test_tiny_problems(solver, n, dim):
    operator, v = Rows(np.random.default_rng(0).standard_normal((n, dim)), ridge=0.5), vector(dim)
    assert error(solver().solve(operator, v).x, np.linalg.solve(operator.matrix, v)) < ACCURACY[solver]


@every_solver
def test_a_second_solve_repeats_the_first(solver):
    operator = Rows(design(5))
    np.testing.assert_array_equal(solver().solve(operator, vector()).x, solver().solve(operator, vector()).x)


@every_solver
def test_zero_vector(solver):
    solution = solver().solve(Rows(design(5)), np.zeros(8))
    assert solution.converged
    np.testing.assert_array_equal(solution.x, np.zeros(8))


@every_solver
@pytest.mark.parametrize("kind", [Rows, RowsWithDiagonal])
@pytest.mark.parametrize("ridge", [-0.11, -0.3, -5.0])
def test_an_indefinite_hessian_is_refused(solver, kind, ridge):
    with pytest.raises(NegativeCurvature, match="not positive definite"):
        solver().solve(kind(design(10), ridge), vector())


@pytest.mark.parametrize("solver", [Direct, CG, Arnoldi])
@pytest.mark.parametrize("seed", range(10))
def test_a_singular_hessian_is_refused(solver, seed):
    X = design(10, seed=seed)
    with pytest.raises(NegativeCurvature):
        solver().solve(RowsWithDiagonal(np.c_[X, X[:, 0] - X[:, 1]]), vector(9))


@every_solver
def test_a_zero_or_nan_hessian_is_refused(solver):
    with pytest.raises(NegativeCurvature):
        solver().solve(RowsWithDiagonal(np.zeros((50, 8))), vector())
    with pytest.raises(FitError, match="NaN"):
        solver().solve(Rows(design(10), np.nan), vector())


@every_solver
def test_default_tolerance_allows_for_declared_rounding(solver):
    operator = SinglePrecision(design(30))
    operator.rounding = np.finfo("f4").eps
    solution = solver().solve(operator, vector())
    assert error(solution.x, np.linalg.solve(operator.matrix, vector())) < max(1e-3, ACCURACY[solver])


@pytest.mark.parametrize("solver", [Direct, CG, Arnoldi, SVRG, AcceleratedSVRG])
def test_rounding_ends_a_hopeless_solve_early(solver):
    operator = SinglePrecision(design(10))
    with pytest.warns(ConvergenceWarning, match="tol"):
        solution = solver(tol=1e-12).solve(operator, vector())
    assert not solution.converged
    assert "NOT converged" in repr(solution)
    assert 1e-12 < solution.residual < 1e-5
    assert solution.hvp_count < 1500 * operator.n


@pytest.mark.parametrize("solver", [CG(), SGD(tol=0.1), SVRG(tol=1e-4), AcceleratedSVRG(tol=1e-4)])
def test_wide_problems_take_a_few_vectors(solver):
    dim = 50_000
    X = sparse.csr_array(
        (np.ones(5000), np.random.default_rng(0).integers(dim, size=5000), range(0, 5001, 10)),
        shape=(500, dim),
    )
    operator, v = Rows(X, ridge=0.1), vector(dim)
    tracemalloc.start()
    try:
        solution = solver.solve(operator, v)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20 * v.nbytes
    assert np.linalg.norm(operator.product(solution.x) - v) <= (solver.tol or 1e-10) * np.linalg.norm(v)


@pytest.mark.parametrize(
    "v", [np.ones(7), np.ones((8, 1)), [np.nan] * 8, [np.inf] * 8, "text", None, np.full(8, 1j)]
)
def test_bad_vectors(v):
    with pytest.raises(DataError, match=r"^v "):
        CG().solve(Rows(design(1)), v)


@pytest.mark.parametrize(
    ("solver", "setting", "value"),
    [
        (Direct, "tol", 0),
        (CG, "tol", 1),
        (CG, "max_iter", 0),
        (CG, "precondition", "no"),
        (SGD, "step", -1.0),
        (SGD, "seed", None),
        (SVRG, "batch_size", 2.5),
        (AcceleratedSVRG, "max_passes", True),
        (Arnoldi, "rank", 0),
        (Arnoldi, "seed", -1),
    ],
)
def test_bad_settings(solver, setting, value):
    with pytest.raises(GlmdiagError, match=f"{setting}={value!r}"):
        solver(**{setting: value})


@every_solver
def test_solvers_are_frozen_values_with_names(solver):
    chosen = solver(tol=0.1)
    assert pickle.loads(pickle.dumps(chosen)) == chosen
    assert resolve_solver(chosen, dim=3) is chosen
    assert resolve_solver(solver.name, dim=3) == solver()
    with pytest.raises(dataclasses.FrozenInstanceError):
        chosen.tol = 0.2


def test_auto():
    assert resolve_solver("auto", dim=3000) == Direct()
    for problem in ({"dim": 3001}, {"dim": 5, "sparse": True}, {"dim": 5, "matrix_free": True}):
        assert resolve_solver("auto", **problem) == CG()


@pytest.mark.parametrize(
    ("spec", "message"), [("CG", "Did you mean 'cg'"), (CG, r"CG\(\)"), (None, "must be a name")]
)
def test_unknown_solvers(spec, message):
    with pytest.raises(GlmdiagError, match=message):
        resolve_solver(spec, dim=3)
