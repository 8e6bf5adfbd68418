"""A sample of the stress test in benchmarks/proofs_stress.py, and proof that it catches false bounds."""

from collections import Counter

import numpy as np
import pytest

from glmdiag.diagnostics.proofs import conditions, controls, pairs, sums
from tests.diagnostics.proofs.examine import examine

SEEDS = range(15)


def test_no_bound_is_false_and_every_one_is_tried():
    tally = sum(map(examine, SEEDS), Counter())
    bounds = "pairs of rows", "pairs of groups", "groups, coarse", "levels, coarse", "levels, paired"
    assert all(tally[name] for name in (*bounds, "branch and bound"))
    for question in ("estimate", "loss of significance", "gain of significance", "upper bound"):
        assert tally[f"{question}, exact"] > 0.8 * tally[question]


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
