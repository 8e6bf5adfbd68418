"""The record of a certified fit that its paths start from."""

from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.numerics.active_set.data import TrainingData
from glmdiag.numerics.active_set.path_driver import PathDriver
from glmdiag.numerics.active_set.solve import DualSolution


class SolvedSvm(NamedTuple):
    """What the paths need of a fit. `coef`, `scores`, `active` and `threshold` are those of `SvmModel`."""

    data: TrainingData
    solution: DualSolution
    driver: PathDriver
    share: Array  # each row's weight in a mean over the active cases
    weights: Array  # of the cases: prior weights times case weights
    coef: Array
    scores: Array
    active: BoolArray
    threshold: float


def margin_sets(margins: Array, threshold: float) -> IntArray:
    """-1 for a margin below 1 (left), 0 for one at 1 (elbow) and +1 for one above (right)."""
    return (margins - 1 > threshold).astype(np.int8) - (margins - 1 < -threshold)
