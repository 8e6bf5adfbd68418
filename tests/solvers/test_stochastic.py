"""What is particular to SGD, SVRG and accelerated SVRG."""

import numpy as np
import pytest

from glmdiag import ConvergenceWarning, FitError
from glmdiag.solvers import SGD, SVRG, AcceleratedSVRG
from glmdiag.solvers.operator import NegativeCurvature
from tests.solvers.operators import Rows, RowsWithDiagonal, design, error, vector

every_solver = pytest.mark.parametrize("solver", [SGD, SVRG, AcceleratedSVRG])


class IndefiniteCases(Rows):
    """Each case's Hessian has a large indefinite part, which cancels in the mean."""

    def batch_product(self, v, cases):
        return super().batch_product(v, cases) + 5 * np.mean((-1.0) ** cases) * v


def test_acceleration_pays_as_the_square_root_of_the_condition_number():
    def costs(solver):
        problems = (Rows(design(condition)) for condition in (50, 800))
        return np.array([solver(tol=1e-4).solve(each, vector()).hvp_count for each in problems])

    plain, accelerated = costs(SVRG), costs(AcceleratedSVRG)
    assert accelerated[1] < plain[1] / 5
    assert accelerated[1] / accelerated[0] < 6 < 10 < plain[1] / plain[0]


def test_sgd_keeps_improving_at_a_fixed_step():
    operator = Rows(design(3))
    with pytest.warns(ConvergenceWarning):
        residuals = [SGD(tol=1e-6, max_passes=k).solve(operator, vector()).residual for k in (30, 3000)]
    assert residuals[1] < residuals[0] / 4


def test_sgd_does_not_mistake_a_small_residual_for_an_answer():
    operator = Rows(design(1e5, dim=2))
    v = np.linalg.eigh(operator.matrix)[1] @ [0.0003, 1]
    with pytest.warns(ConvergenceWarning, match="still moving"):
        solution = SGD(max_passes=2000).solve(operator, v)
    assert solution.residual < 0.01
    assert error(solution.x, np.linalg.solve(operator.matrix, v)) > 0.5


@pytest.mark.parametrize("solver", [SVRG, AcceleratedSVRG])
@pytest.mark.parametrize("seed", range(3))
def test_heavy_tails_and_a_level_with_one_case(solver, seed):
    X = np.c_[np.random.default_rng(seed).standard_t(2, (1500, 7)), np.eye(1500, 1)]
    operator = RowsWithDiagonal(X)
    assert (
        error(solver(seed=seed).solve(operator, vector()).x, np.linalg.solve(operator.matrix, vector()))
        < 1e-6
    )


@pytest.mark.parametrize("solver", [SVRG, AcceleratedSVRG])
def test_indefinite_cases_with_a_definite_mean(solver):
    operator = IndefiniteCases(design(20))
    assert error(solver().solve(operator, vector()).x, np.linalg.solve(operator.matrix, vector())) < 1e-6


@every_solver
@pytest.mark.parametrize("step", [2.5, 10.0, 1e30])
def test_a_long_step_stops_at_once(solver, step):
    operator = Rows(design(10))
    with pytest.raises(FitError, match=r"diverged.*Leave step unset") as caught:
        solver(step=step).solve(operator, vector())
    assert not isinstance(caught.value, NegativeCurvature)
    assert operator.count < 50 * operator.n


@every_solver
@pytest.mark.parametrize("passes", [1, 2, 25])
def test_the_budget_is_kept(solver, passes):
    operator = Rows(design(1000))
    with pytest.warns(ConvergenceWarning, match=solver.__name__ + r"\(max_passes="):
        # The first solve pays for the estimates of curvature, which the budget leaves out.
        _, solution = (solver(batch_size=10, max_passes=passes).solve(operator, vector()) for _ in range(2))
    assert (passes - 1) * operator.n <= solution.hvp_count <= max(passes * operator.n, operator.n + 10)


@every_solver
def test_curvature_is_paid_for_once_and_the_seed_matters(solver):
    operator = Rows(design(3, n=1024))
    first, second, reseeded = (solver(seed=seed).solve(operator, vector()) for seed in (0, 0, 1))
    assert first.hvp_count - second.hvp_count >= 4 * operator.n
    assert not np.array_equal(first.x, reseeded.x)
