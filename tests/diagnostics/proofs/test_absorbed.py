"""Proofs for a model that offers nothing but its least-squares problem, with effects absorbed as fixest has them."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from glmdiag._work import Work
from glmdiag.diagnostics.proofs.factors import dummy_factors
from glmdiag.diagnostics.subsets import fewest, methods
from glmdiag.diagnostics.subsets.claims import Claim
from glmdiag.diagnostics.subsets.objective import without
from glmdiag.diagnostics.subsets.proving import Proving
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Linear
from glmdiag.diagnostics.wald import WaldTest
from glmdiag.numerics.refitting import BaseModel
from glmdiag.protocol import LeastSquares, Status

TERM, WORK = Linear("x", np.ones(1)), Work(1, False)


class TwoWay(BaseModel):
    takes_weights, refit_cost = False, 1e6

    def __init__(self, x, y, factors, case_weights):
        self.data, self.case_weights, self.active = (x, y, factors), case_weights, case_weights > 0
        self.least_squares = LeastSquares(x[:, None], y, np.ones(len(y)), case_weights, factors)
        rows = np.flatnonzero(case_weights)
        while (lone := np.any([np.bincount(f[rows])[f[rows]] == 1 for f in factors], axis=0)).any():
            rows = rows[~lone]
        dummies = np.hstack([f[rows, None] == np.unique(f[rows]) for f in factors]) * 1.0
        a, r = (z[rows] - dummies @ np.linalg.lstsq(dummies, z[rows])[0] for z in (x, y))
        self.coef, self.status, df = np.array([a @ r / (a @ a)]), Status.OK, len(rows) - dummies.shape[1]
        variance = np.square(r - self.coef * a).sum() / df / (a @ a)
        self.wald = SimpleNamespace(kind="model", df=df, variance=lambda _: variance)

    def refit(self, cases, weights):
        case_weights = self.case_weights.copy()
        case_weights[cases] = weights
        return TwoWay(*self.data, case_weights)


@pytest.fixture(scope="module")
def model():
    rng, state = np.random.default_rng(0), np.repeat(np.arange(6), [2, 2, 3, 3, 3, 3])
    x, noise = rng.standard_normal((2, 16))
    return TwoWay(x, 0.8 * x + state + noise, (state, np.arange(16) % 3), np.ones(16))


@pytest.fixture(autouse=True)
def only_the_proofs_search(monkeypatch):
    for module in (fewest, methods):
        monkeypatch.setattr(module, "improve", lambda *_: False)
        monkeypatch.setattr(module, "greedy", lambda start, *_: start)


@pytest.mark.parametrize("grouped", [False, True])
def test_the_proofs_find_the_smallest_sets_and_the_best(model, grouped):
    units = Units(model.active, model.data[2][0] if grouped else None)
    sets = [np.array(each) for size in (1, 2, 3) for each in combinations(range(units.count), size)]
    tests = [WaldTest.of(without(model, units.cases(each)), TERM.contrast, 0.95) for each in sets]
    assert WaldTest.of(model, TERM.contrast, 0.95).pvalue < 0.05 < model.coef[0]
    smallest = {
        "sign": next((len(each) for each, test in zip(sets, tests, strict=True) if test.estimate < 0), 4),
        "significance": next(len(each) for each, test in zip(sets, tests, strict=True) if test.pvalue > 0.05),
    }
    found = fewest.overturn(
        model,
        Claim(TERM, 0.0, 0.95),
        list(smallest),
        units,
        3,
        WORK,
        lambda cases: (without(model, cases), TERM),
        Proving(),
    )
    for change, size in smallest.items():
        assert (
            found[change].proof.fewest == size == (len(found[change].chosen) if found[change].reached else 4)
        )
    best = methods.most_influential(model, TERM, 1.0, units, 3, "search", WORK, Proving())
    assert best.optimal
    assert best.upper_bound == pytest.approx(max(test.estimate for test in tests) - model.coef[0])


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_dummies_are_recognised_as_factors(store):
    state, year = np.divmod(np.arange(12), 3)
    X = np.column_stack([np.ones(12), np.eye(3)[year][:, 1:], np.arange(12), np.eye(4)[state][:, 1:]])
    by_state, by_year = dummy_factors(store(X), np.ones(7, bool), np.zeros(7, bool))
    assert by_state.codes.tolist() == ((state - 1) % 4).tolist() and by_state.intercept == 0
    assert by_year.count == 3 and by_state.is_nested_in(state // 2) and not by_year.is_nested_in(state)
    shrunk = dummy_factors(store(X), np.ones(7, bool), np.arange(7) > 0)[0]
    assert shrunk.codes.tolist() == (state - 1).tolist() and shrunk.intercept is None
