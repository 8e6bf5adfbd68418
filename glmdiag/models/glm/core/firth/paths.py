"""Exact reweighted and deleted Firth fits: chord iterations on the penalised score, or else a refit."""

from dataclasses import replace
from typing import cast

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.models.glm.core.expansion import Expansion
from glmdiag.models.glm.core.firth.fit import FirthInference
from glmdiag.models.glm.core.firth.objective import Penalised
from glmdiag.models.glm.core.paths import GlmPaths, GlmShifts
from glmdiag.numerics.removal import Removal

_TOLERANCE = 1e-9  # of the deletion's own effect
_ROUNDING = 1e-13  # in standard errors
_MAX_STEPS = 30
# A deletion that takes more of the information, or moves the penalty further, may lead to another peak.
_LEAST_SLACK = 0.6
_FARTHEST = 0.4


class FirthPaths(GlmPaths):
    """See `protocol.Paths`."""

    def __init__(self, cases: FittedCases) -> None:
        self._cases = cases
        self._fit: FirthInference = cast(FirthInference, cases.inference)
        whitening = self._fit.observed.whitening
        self._expansion = Expansion(cases.block, self._fit.loss, cases.eta, cases.terms, whitening)
        self._alone = np.zeros(len(cases.block), bool)  # a row of leverage 1 still moves its own coefficient
        # The more the penalty flattens the objective in some direction, the sooner a second peak appears.
        augmented = whitening.T @ self._fit.optimum.augmented_information() @ whitening
        self._reach = _FARTHEST / np.linalg.eigvalsh(augmented).max(initial=1.0) ** 3

    @property
    def batch_size(self) -> int:
        n, p = self._cases.block.X.shape
        return int(np.clip(2**23 // (n * (p + 8)), 1, 64))

    def slopes(self, cases: IntArray) -> GlmShifts:
        optimum = self._fit.optimum
        rows = optimum.block[cases]
        beta = -rows.weight[:, None] * optimum.pulls(rows) @ self._fit.observed.inverse
        return GlmShifts(self._cases, beta, np.zeros(len(cases), np.int8), {})

    def _solve(self, removal: Removal) -> tuple[Array, BoolArray]:
        d, hat = removal.solve(removal.pull), self._fit.optimum.hat()
        solved = np.zeros(len(d), bool)
        if not self._fit.has_other_peaks:
            # The sum of the hat values bounds what a set takes from any direction of the information.
            mild = (removal.share * hat[removal.rows]).sum(axis=1) < 1 - _LEAST_SLACK
            for fit in np.flatnonzero(mild & (removal.slack > _LEAST_SLACK)):
                if (found := self._iterate(removal[np.array([fit])], d[fit], hat)) is not None:
                    d[fit], solved[fit] = found, True
        return d, solved

    def _iterate(self, removal: Removal, d: Array, hat: Array) -> Array | None:
        """One fit's shift in whitened coordinates; None unless the steps contract and it stays near."""
        optimum, whitening = self._fit.optimum, self._expansion.whitening
        case = optimum.block.case.copy()
        np.multiply.at(case, removal.rows[0], 1 - removal.share[0])
        block, last = replace(optimum.block, case=case), np.inf
        for count in range(_MAX_STEPS):
            if (at := Penalised.at(block, optimum.beta + whitening @ d)) is None:
                break
            step = removal.solve((at.gradient() @ whitening)[None])[0]
            d, size = d - step, float(np.linalg.norm(step))
            # The first step mends the start, so only later ones show the rate at which the error falls.
            left = size * min(1.0, 10 * size / last) if count > 1 else size
            if left <= _TOLERANCE * np.linalg.norm(d) + _ROUNDING:
                near = np.maximum(hat, at.hat()) @ np.abs(at.eta - optimum.eta) < self._reach
                return d if near else None
            if not size < last / 2:
                break
            last = size
        return None
