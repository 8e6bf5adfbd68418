"""The quick part of the stress test; benchmarks/svm_stress.py runs thousands."""

import pytest

from tests.models.svm.awkward import draw, examine

# g is a constant other than 0 (185, 893); a near-duplicate must enter the basis (1286).
# The last duals of a lost class are rounding error (4438); ties cycled on a crowded elbow (6899, 14531).
ONCE_FAILED = [185, 893, 1286, 4438, 6899, 14531]


@pytest.mark.parametrize("seed", [*range(120), *ONCE_FAILED])
def test_fit_and_paths_are_optimal(seed):
    assert examine(draw(seed))[0] <= 1e-7
