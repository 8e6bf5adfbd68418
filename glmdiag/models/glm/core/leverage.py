"""Bell and McCaffrey's correction of each cluster's score for its leverage: the clustered HC2 and HC3."""

from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.batches import members_of
from glmdiag.models.glm.core.information import Information
from glmdiag.numerics.removal import padded
from glmdiag.numerics.rows import Block
from glmdiag.numerics.sandwich import LEVERAGE_ONE

_BATCH_NUMBERS = 1 << 21


class CorrectedSums(NamedTuple):
    sums: Array  # a row for each cluster, in working coordinates
    alone: Array  # as rows, the combinations of a cluster's weighted rows that have leverage 1


def corrected_sums(
    rows: Block, scores: Array, information: Information, keys: IntArray, power: float
) -> CorrectedSums:
    """Multiply each cluster's residuals by ``(I - H_gg)^-power``, with H the hat matrix of the root-weighted rows.

    In whitened coordinates that multiplies the cluster's score by the same power of ``I - Z_g'Z_g``. The inverse
    is a pseudo-inverse, so that a dummy for each cluster leaves the other coefficients their errors.
    """
    distinct, codes = np.unique(keys, return_inverse=True)
    root = np.sqrt(rows.reduce(information.weigh, split=False))
    sums, alone = [], []
    for _, members, filled in padded(members_of(codes, len(distinct))):
        count = max(_BATCH_NUMBERS // (members.shape[1] * max(rows.width, 1)), 1)
        for start in range(0, len(members), count):
            some, share = members[start : start + count], filled[start : start + count]
            z = (rows.X[some.ravel()] @ information.whitening).reshape(*some.shape, rows.width)
            total = np.einsum("ks,ksp->kp", share * scores[some], z)
            _, singular, vectors = np.linalg.svd((share * root[some])[:, :, None] * z, full_matrices=False)
            slack = 1 - singular**2
            stretch = np.where(slack > LEVERAGE_ONE, slack, np.inf) ** -power - 1
            sums.append(
                total + np.einsum("ks,ksp->kp", stretch * np.einsum("ksp,kp->ks", vectors, total), vectors)
            )
            alone.append(vectors[slack <= LEVERAGE_ONE])
    return CorrectedSums(*(np.vstack(each) @ information.factor.lower.T for each in (sums, alone)))
