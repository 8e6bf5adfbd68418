"""A sample of the problems of benchmarks/lasso_stress.py, one of each design."""

import pytest

from tests.models.lasso.awkward import DESIGNS, draw, examine


@pytest.mark.parametrize("seed", range(len(DESIGNS), 2 * len(DESIGNS)))
def test_every_deletion_is_optimal_or_has_a_status(seed):
    violation, statuses = examine(draw(seed))
    assert violation <= 1e-7 and "not_converged" not in statuses
