"""The most influential subset by any of the methods, with its first-order counterparts."""

from dataclasses import dataclass

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.exhaustive import enumerate_sets, require_enumerable
from glmdiag.diagnostics.subsets.greedy import greedy, linear
from glmdiag.diagnostics.subsets.landscape import Landscape
from glmdiag.diagnostics.subsets.search import improve
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Target
from glmdiag.errors import GlmdiagError
from glmdiag.models.protocol import Model, Status

METHODS = ("search", "greedy", "linear", "exhaustive")


@dataclass(frozen=True)
class Found:
    chosen: IntArray  # units, the most important first
    influence: Array  # by unit, ``n`` times the derivative of ``sign * target`` in its weight
    optimal: bool
    rejected: tuple[Status, ...]  # why some sets that were tried left no fit


def most_influential(
    model: Model, target: Target, sign: float, units: Units, size: int, method: str, work: Work
) -> Found:
    """Find at most `size` units whose deletion raises ``sign * target``."""
    with work.bar("Refitting") as bar:
        landscape = Landscape(model, target, sign, units, work=work, on_refit=bar.advance)
        if not np.isfinite(landscape.before):
            raise GlmdiagError(
                f"The target ({target.name}) is {landscape.before} at this fit. Choose another."
            )
        chosen, optimal = _run(landscape, size, method)
    return Found(chosen, -units.count * landscape.first_order, optimal, tuple(sorted(landscape.rejected)))


def _run(landscape: Landscape, size: int, method: str) -> tuple[IntArray, bool]:
    if method == "linear":
        return linear(landscape, size).chosen, False
    if method == "exhaustive":
        require_enumerable(landscape, size)
        optimal = enumerate_sets(landscape, size)
    else:
        chosen = greedy(landscape.root, size, landscape.refits).chosen
        if method == "greedy":
            return chosen, False
        optimal = improve(landscape, size)
    return landscape.by_importance(landscape.best(size).chosen), optimal
