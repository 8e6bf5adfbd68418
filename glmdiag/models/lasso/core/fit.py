"""The optimum at given weights, or the reason why there is none."""

from functools import cached_property

import numpy as np

from glmdiag._typing import Array, BoolArray
from glmdiag.models.lasso.core.problem import LassoData, Problem
from glmdiag.models.lasso.core.solve import Solution, solve
from glmdiag.models.lasso.core.tableau import Tableau
from glmdiag.models.lasso.core.ties import Ties, find_ties
from glmdiag.protocol import Status


class LassoFit:
    beta: Array

    def __init__(
        self, data: LassoData, case_weights: Array, lam: float, near: "LassoFit | Array | None"
    ) -> None:
        """It starts from `near`: another fit to these data, or its own beta."""
        self.data, self.case_weights, self.lam = data, case_weights, lam
        weights = data.prior * case_weights
        self.status = _existence(data, weights > 0)
        self.problem = problem = Problem(data, weights if weights.any() else np.ones(len(weights)), lam)
        width = data.X.shape[1]
        if isinstance(near, LassoFit):
            near = None if near.status else problem.carried(near.problem, near.beta)
        with np.errstate(all="ignore"):
            self.solution = Solution.at(problem, np.zeros(width)) if self.status else solve(problem, near)
        if not (self.status or self.solution.certified):
            self.status = Status.NOT_CONVERGED
        self.beta = self.solution.beta
        nothing = Ties(np.zeros(width, bool), np.zeros((0, width)))
        self.ties = nothing if self.status else find_ties(problem, self.solution)

    def reweighted(self, cases: Array, weights: Array | float) -> "LassoFit":
        case_weights = self.case_weights.copy()
        case_weights[cases] = weights
        return LassoFit(self.data, case_weights, self.lam, self)

    @property
    def selected(self) -> BoolArray:
        """The penalised columns whose coefficient is not 0."""
        return (self.beta != 0) & ~self.problem.free

    @cached_property
    def tableau(self) -> Tableau:
        return Tableau(self.problem, self.solution, self.ties.waiting)

    @cached_property
    def open(self) -> BoolArray:
        """The coefficients, in the data's units, that differ between optima."""
        columns = self.ties.columns
        if self.data.has_intercept:
            columns[0] = self.ties.moves(self.problem.rows(np.eye(1, len(columns))))[0]
        return columns

    @property
    def is_at_kink(self) -> bool:
        """Whether some column enters at the least change of a weight."""
        return bool((self.ties.waiting & ~self.ties.columns).any())


def _existence(data: LassoData, used: BoolArray) -> Status:
    """The penalty keeps every coefficient finite but the intercept."""
    y = data.y[used]
    if not len(y):
        return Status.RANK_LOST
    if data.has_intercept and data.family == "binomial" and (not y.any() or (y == 1).all()):
        return Status.CLASS_LOST
    if data.has_intercept and data.family == "poisson" and not y.any():
        return Status.SEPARATED
    return Status.OK
