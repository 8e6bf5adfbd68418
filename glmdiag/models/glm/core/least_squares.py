"""A Gaussian fit with the identity link, as the problem that proofs take."""

from glmdiag.models.glm.core.cases import FittedCases
from glmdiag.protocol import LeastSquares


def least_squares_of(cases: FittedCases) -> LeastSquares | None:
    """None for any other loss, or if some rows are not in memory."""
    data, problem = cases.data, cases.inference.problem
    if not (problem.loss.quadratic and cases.complete):
        return None
    return LeastSquares(data.X, data.y, data.prior, data.case, offset=data.offset, ridge=problem.ridge)
