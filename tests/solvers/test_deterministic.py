"""What is particular to the direct, conjugate gradient and Arnoldi solvers."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import cho_solve
from scipy.sparse.linalg import cg as scipy_cg

from glmdiag import ConvergenceWarning, DataError, GlmdiagError
from glmdiag.solvers import CG, Arnoldi, Direct
from glmdiag.solvers.cache import cached
from glmdiag.solvers.cg import conjugate_gradient
from tests.solvers.operators import Rows, RowsWithDiagonal, design, error, vector


class Factorised(RowsWithDiagonal):
    def factorise(self):
        upper = np.linalg.qr(self.X / np.sqrt(self.n), mode="r")
        return lambda v: cho_solve((upper, False), v)


def test_direct_uses_the_operators_own_factors_even_where_products_cannot_check_them():
    year = np.linspace(1990, 2020, 200)
    operator = Factorised(np.vander(year, 4))
    solution = Direct().solve(operator, np.eye(4)[0])
    # The leading coefficient of a cubic, and so its variance, does not depend on the origin.
    centred = np.vander(year - 2005, 4)
    assert solution.x[0] == pytest.approx(np.linalg.inv(centred.T @ centred / 200)[0, 0], rel=1e-6)
    assert solution.hvp_count == operator.n


def test_direct_notices_wrong_factors():
    operator = Factorised(design(10), ridge=0.1)
    with pytest.warns(ConvergenceWarning):
        assert not Direct().solve(operator, vector()).converged


@pytest.mark.parametrize("solver", [Direct(), Arnoldi(rank=500)])
def test_memory_is_checked_before_any_product(solver, monkeypatch):
    monkeypatch.setenv("GLMDIAG_MEMORY_LIMIT_GB", "0.1")
    with pytest.raises(DataError, match='solver="cg"'):
        solver.solve(SimpleNamespace(n=10, dim=100_000), np.ones(100_000))


@pytest.mark.parametrize("iterations", [1, 3, 5])
def test_the_core_takes_scipys_steps_with_one_product_each(iterations):
    operator, v = RowsWithDiagonal(design(100) * np.arange(1, 9)), vector()
    got = conjugate_gradient(
        operator.product, v, diagonal=operator.diagonal(), tol=1e-12, max_iter=iterations
    )
    want = scipy_cg(operator.matrix, v, M=np.diag(1 / operator.diagonal()), maxiter=iterations)[0]
    assert error(got.x, want) < 1e-10
    assert (got.converged, got.iterations, operator.count) == (False, iterations, iterations * operator.n)


def test_the_core_solves_around_an_empty_column_and_a_zero_vector():
    diagonal = np.array([2.0, 0.0, 4.0])
    for v, x in (([2, 0, 2], [1, 0, 0.5]), ([0, 0, 0], [0, 0, 0])):
        got = conjugate_gradient(diagonal.__mul__, np.array(v), diagonal=diagonal, tol=1e-10, max_iter=5)
        assert got.converged
        np.testing.assert_allclose(got.x, x)


def test_cg_says_what_to_raise():
    with pytest.warns(ConvergenceWarning, match=r"CG\(max_iter=20\)"):
        solution = CG(max_iter=2).solve(Rows(design(100)), vector())
    assert solution.hvp_count == 3 * 600


def test_preconditioning_saves_products():
    operator, v = RowsWithDiagonal(design(2, dim=40) * np.geomspace(1, 100, 40)), vector(40)
    assert 4 * CG().solve(operator, v).hvp_count < CG(precondition=False).solve(operator, v).hvp_count


def test_low_rank_is_the_inverse_on_the_leading_eigenvectors():
    operator, v = Rows(design(1e6, dim=30)), vector(30)
    values, vectors = np.linalg.eigh(operator.matrix)
    with pytest.warns(ConvergenceWarning, match="biased.*3 of 30"):
        solution = Arnoldi(rank=3, iterations=15).solve(operator, v)
    assert error(solution.x, vectors[:, -3:] @ (v @ vectors[:, -3:] / values[-3:])) < 1e-8
    assert solution.biased
    assert "biased" in repr(solution)
    with pytest.raises(GlmdiagError, match="at least rank"):
        Arnoldi(rank=3, iterations=2)


def test_arnoldis_history_is_what_stopping_early_gives():
    operator, v = RowsWithDiagonal(design(10)), vector()
    history = Arnoldi().solve(operator, v).history
    assert len(history) == 8
    for products, residual in history[:-1]:
        with pytest.warns(ConvergenceWarning):
            early = Arnoldi(iterations=int(products) // operator.n).solve(operator, v)
        assert early.residual == pytest.approx(residual)


def test_arnoldi_with_repeated_eigenvalues():
    operator, v = Rows(design(10, n=20, dim=20)[:2], ridge=1.0), vector(20)
    assert error(Arnoldi().solve(operator, v).x, np.linalg.solve(operator.matrix, v)) < 1e-12


@pytest.mark.parametrize("solver", [Direct, Arnoldi])
def test_later_solves_cost_one_pass_and_do_not_keep_the_operator_alive(solver):
    operator, other = RowsWithDiagonal(design(10)), RowsWithDiagonal(design(50))
    for each in (operator, other):
        assert solver().solve(each, vector()).hvp_count == 9 * each.n
    again = solver().solve(operator, vector(seed=2))
    assert again.hvp_count == operator.n
    assert error(again.x, np.linalg.solve(operator.matrix, vector(seed=2))) < 1e-12
    assert error(solver(precondition=False).solve(operator, vector(seed=2)).x, again.x) < 1e-12
    alive = weakref.ref(operator)
    del operator
    gc.collect()
    assert alive() is None


def test_cached_values_die_with_their_operator():
    operator = Rows(design(1))
    value = weakref.ref(cached(operator, "slot", 1, vector))
    assert cached(operator, "slot", 1, vector) is value()
    del operator
    gc.collect()
    assert value() is None
