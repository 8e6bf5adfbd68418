"""A sample of the stress test in benchmarks/proofs_stress.py, and proof that it catches false bounds."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from glmdiag.diagnostics.proofs import conditions, controls, pairs, sums
from glmdiag.diagnostics.proofs.budget import Budget
from glmdiag.diagnostics.proofs.partialled import partial_out
from glmdiag.diagnostics.proofs.problem import Problem
from glmdiag.protocol import LeastSquares
from tests.diagnostics.proofs.examine import examine

SEEDS = 11, 12, *range(19, 28)  # among which every bound is finite at least once


def test_no_bound_is_false_and_every_one_is_tried():
    tally = sum(map(examine, SEEDS), Counter())
    bounds = "pairs of rows", "pairs of groups", "groups, coarse", "levels, coarse", "levels, paired"
    assert all(tally[name] for name in (*bounds, "branch and bound"))
    for question in ("estimate", "loss of significance", "gain of significance", "upper bound"):
        assert tally[f"{question}, exact"] > 0.8 * tally[question]


def test_deleting_a_light_singleton_raises_the_degrees_of_freedom():
    X = np.column_stack([np.arange(6.0), np.eye(6)[0]])
    problem = Problem(LeastSquares(X, np.arange(6.0) ** 2, np.ones(6), np.r_[0.25, np.ones(5)]), np.eye(2)[0])
    root = partial_out(problem.absorbing(problem.factors[0]), Budget(np.inf))
    critical = stats.t.ppf(0.975, 4)  # five rows and one column are left
    rho = conditions.TTest(problem, 0.95, 3.25).smallest_rho(root, 1)
    assert rho == pytest.approx(critical / np.sqrt(4 + critical**2))


def _scaled(function, factor):
    return lambda *arguments: factor * function(*arguments)


FAULTS = {
    "a pair too few": (pairs, "top", lambda values, count: sums.top(values, max(count - 1, 0))),
    "narrow limits": (controls.PairedControls, "limits", _scaled(controls.PairedControls.limits, 0.0)),
    "the full fit's df": (conditions.TTest, "_most_lost", np.zeros(99)),
    "a high critical value": (conditions.TTest, "smallest_rho", _scaled(conditions.TTest.smallest_rho, 1.03)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bound_broken_on_purpose_is_caught(fault, monkeypatch):
    monkeypatch.setattr(*FAULTS[fault])
    with pytest.raises(AssertionError):
        for seed in SEEDS:
            examine(seed)
