"""Firth's fit, and what is reported about it as a whole."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from glmdiag._typing import Array
from glmdiag.errors import FitError
from glmdiag.models.glm.core.firth.objective import Penalised, densified
from glmdiag.models.glm.core.firth.search import climb, find_peaks
from glmdiag.models.glm.core.fit import Estimate, Problem
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.information import Information, expected_weights
from glmdiag.numerics.coordinates import Cholesky, condition_limit
from glmdiag.numerics.rows import Block, Rows
from glmdiag.protocol import Status


def _peaks(rows: Rows) -> list[Penalised]:
    assert isinstance(rows, Block)
    return find_peaks(densified(rows), np.zeros(rows.width), np.eye(rows.width))


class FirthProblem(Problem):
    """Minimise the weighted loss less half the log determinant of the information, over `columns`."""

    def solve(self, start: Estimate | None = None, working: Rows | None = None) -> Estimate:
        """It ignores `start`, which might lead to another peak than a new fit to the same rows finds."""
        coordinates, null = self.analyse()
        lost, beta = null if null.dimension else None, np.zeros(len(coordinates.columns))
        if len(beta):
            peak = next(iter(_peaks(coordinates.rows(self.rows))), None)
            if peak is not None and peak.factor.condition > condition_limit(peak.block):
                coordinates, beta = coordinates.whitened(peak.factor), peak.beta @ peak.factor.lower
                assert isinstance(self.rows, Block)
                peak = climb(coordinates.block(self.rows), beta, np.eye(len(beta)))
            if peak is None:
                return Estimate(coordinates, beta, Status.NOT_CONVERGED, lost)
            beta = peak.beta
        return Estimate(coordinates, beta, Status.RANK_LOST if lost else Status.OK, lost)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Hessian(Information):
    """The information plus the Hessian of the penalty, which is `extra`."""

    extra: Array

    def penalise(self, beta: Array) -> Array:
        return self.extra @ beta


class FirthInference(Inference):
    """Deviances and the likelihood are the ordinary ones, at the penalised estimate."""

    @cached_property
    def optimum(self) -> Penalised:
        assert isinstance(self.rows, Block)
        if (at := Penalised.at(densified(self.rows), self.beta)) is None:
            raise FitError("The information matrix is singular at this fit. Simplify the model.")
        return at

    @cached_property
    def has_other_peaks(self) -> bool:
        return len(self.beta) > 0 and len(_peaks(self.rows)) > 1

    @cached_property
    def expected(self) -> Information:
        weigh = partial(expected_weights, self.loss, self.beta)
        return Information(self.rows, weigh, self.coordinates, self.problem.ridge, self.optimum.factor)

    @cached_property
    def observed(self) -> Information:
        """The Hessian of the penalised objective."""
        hessian, root, plain = self.optimum.hessian(), self.optimum.factor.lower, self.expected
        if (factor := Cholesky.of(hessian)) is None:
            raise FitError("The penalised likelihood is flat at this fit. Simplify the model.")
        return _Hessian(
            self.rows, plain.weigh, self.coordinates, plain.ridge, factor, extra=hessian - root @ root.T
        )

    @property
    def penalised_log_likelihood(self) -> float:
        """With the determinant for the original columns, as logistf has it."""
        whitening = self.coordinates.whitening
        scale = 0.0 if whitening is None else float(np.log(np.abs(whitening.diagonal())).sum())
        return self.log_likelihood - self.optimum.penalty() - scale

    def influence_at(self, points: Block) -> Array:
        """The influence function of new points, on the original columns; each moves the penalty too."""
        pulls = points.prior[:, None] * self.optimum.pulls(self.coordinates.block(points))
        return self.coordinates.to_coef(-self.nobs * pulls @ self.observed.inverse, np.nan)
