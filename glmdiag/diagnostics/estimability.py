"""What a fit must determine for a target to have a value."""

import numpy as np
from scipy import sparse

from glmdiag._typing import Matrix
from glmdiag.diagnostics.marginal import MarginalEffect
from glmdiag.diagnostics.targets import FirstStageF, HeldOutLoss, Target, WaldStatistic
from glmdiag.protocol import Model


def needs_of(target: Target, model: Model) -> Matrix:
    """Rows R such that the target depends on the coefficients through ``R @ coef`` alone."""
    if (inner := getattr(target, "target", None)) is not None:
        return needs_of(inner, model)
    if (contrast := getattr(target, "contrast", None)) is not None:
        return contrast[None]
    if isinstance(target, WaldStatistic):
        return target.rows
    if isinstance(target, FirstStageF | MarginalEffect):  # these are NaN wherever they are not determined
        return np.zeros((0, len(model.coef)))
    if isinstance(target, HeldOutLoss):
        return target.features
    return sparse.eye_array(len(model.coef), format="csr")[np.flatnonzero(target.partials(model)[0])]
