"""The record of a certified fit that its paths start from."""

from typing import NamedTuple

from glmdiag._typing import Array, BoolArray
from glmdiag.numerics.active_set.data import TrainingData
from glmdiag.numerics.active_set.path_driver import PathDriver
from glmdiag.numerics.active_set.solve import DualSolution
from glmdiag.protocol import Status


class SolvedFit(NamedTuple):
    """What the paths need of a fit. `coef`, `scores`, `active` and `threshold` are those of `HingeModel`."""

    data: TrainingData
    solution: DualSolution
    driver: PathDriver
    share: Array  # each row's weight in a mean over the active cases
    weights: Array  # of the cases: prior weights times case weights
    coef: Array
    scores: Array
    active: BoolArray
    threshold: float
    needed: BoolArray  # the cases without which there is no fit
    status_without: Status  # what deleting one of those gives
