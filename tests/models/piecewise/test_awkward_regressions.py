"""The quick part of the stress test; benchmarks/svm_stress.py runs thousands."""

import pytest

from tests.models.piecewise.awkward import draw, examine

# An outlier of 1e12 took the digits of a score (26) and of the fit (129).
# A constant response overflowed a basis (1137); far-off columns hid a dependence (2369).
ONCE_FAILED = [26, 129, 1137, 2369]


@pytest.mark.parametrize("seed", [*range(30, 54), *ONCE_FAILED])
def test_fit_and_paths_are_optimal(seed):
    assert examine(draw(seed))[0] <= 1e-7
