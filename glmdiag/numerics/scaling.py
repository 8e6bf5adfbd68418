"""What ``scale=True`` learns from the rows."""

import numpy as np

from glmdiag._typing import Array, BoolArray


def standardisation(X: Array, standardise: BoolArray) -> tuple[Array, Array, BoolArray]:
    """Each column's mean and divisor, and which are standardised: those asked for that are not constant.

    The divisor is the standard deviation, with n - 1, and otherwise 1.
    """
    centre = X[0] + (X - X[0]).mean(axis=0)  # exact for a constant column
    scale = np.ones(X.shape[1])
    if standardise.any():
        deviation = np.sqrt(((X - centre) ** 2).sum(axis=0) / max(len(X) - 1, 1))
        standardise = standardise & (deviation > 4 * np.spacing(np.abs(centre)))
        scale[standardise] = deviation[standardise]
    return centre, scale, standardise
