"""Derivatives and deletion effects for a model whose exact paths are cheap enough to follow for every case."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.batches import Answers, per_case
from glmdiag.protocol import PARTIAL, Model, Paths, Shifts, Status
from glmdiag.solvers.operator import Solver


class EffectsAlongPaths(Model):
    """To be mixed into a `HingeModel`, or a model made of them."""

    data: Any
    dual: Array

    def case_derivatives(self, gradient: Array, solver: Solver | None = None) -> Array:
        """(n,) the derivative of ``gradient @ coef`` in each case weight, from below. It needs no solver."""
        slopes = self._along_paths(gradient, lambda paths, batch: paths.slopes(batch))
        return np.divide(slopes, self.case_weights, out=np.zeros_like(slopes), where=self.active)

    def deletion_effects(self, gradient: Array) -> Array:
        """(n,) the exact change of ``gradient @ coef`` on deleting each case; NaN where it has no value left."""
        return self._along_paths(gradient, lambda paths, batch: paths.at(batch, np.zeros(len(batch))))

    def _along_paths(self, gradient: Array, follow: Callable[[Paths, IntArray], Shifts]) -> Array:
        def ask(paths: Paths, batch: IntArray) -> Answers:
            shifts = follow(paths, batch)
            changes = np.where(gradient == 0, 0.0, shifts.coef()) @ gradient
            return (np.where(np.isin(shifts.status, [Status.OK, *PARTIAL]), changes, np.nan),)

        paths, quiet = self.paths(int(np.count_nonzero(self.dual))), replace(self.data.work, progress=False)
        return per_case(paths, np.arange(len(self.active)), ask, quiet, "")[0]
