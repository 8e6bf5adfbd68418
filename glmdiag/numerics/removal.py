"""Taking weight away from a few rows, in each of a batch of fits: the low-rank part of a deletion."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray
from glmdiag._work import pieces_of
from glmdiag.errors import UnsupportedError

_NUMBERS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Removal:
    """k fits, each taking a `share` of the weight from up to s rows. Padding has share 0.

    In whitened coordinates the Hessian of such a fit is ``M = I - sum share w z z'``.
    """

    rows: IntArray  # (k, s)
    share: Array  # (k, s): 1 - omega
    z: Array  # (k, s, p)
    curvature: Array  # (k, s): share times w
    pull: Array  # (k, p): sum of share g z, the gradient that the removal leaves unbalanced
    core: Array  # (k, s, s) for Woodbury's identity if s < p; otherwise the inverse of M, (k, p, p)
    slack: Array  # (k,): the least eigenvalue of M, at most 1; for one row, 1 - share h

    @classmethod
    def of(cls, rows: IntArray, share: Array, z: Array, gradients: Array, curvatures: Array) -> "Removal":
        """`z` holds the whitened `rows`, flattened; `gradients` and `curvatures` cover all rows."""
        z = z.reshape(*rows.shape, z.shape[-1])
        curvature = share * curvatures[rows]
        pull = np.einsum("ks,ksp->kp", share * gradients[rows], z)
        if rows.shape[1] == 1:
            slack = 1 - curvature[:, 0] * np.einsum("ksp,ksp->k", z, z)
            core = (curvature[:, 0] / np.where(slack > 0, slack, np.nan))[:, None, None]
        else:
            core, slack = _invert(z, curvature)
        return cls(rows, share, z, curvature, pull, core, np.minimum(slack, 1.0))

    def __getitem__(self, fits: IntArray | slice) -> "Removal":
        return Removal(*(getattr(self, field.name)[fits] for field in fields(self)))

    def members(self) -> tuple[IntArray, IntArray]:
        """The fit and the row of every entry that is not padding."""
        fits, places = np.nonzero(self.share)
        return fits, self.rows[fits, places]

    def scores(self, d: Array) -> Array:
        """(k, s) ``z'd`` for each fit's own rows."""
        return np.einsum("ksp,kp->ks", self.z, d)

    def combine(self, values: Array) -> Array:
        """(k, p) the sum of ``values * z`` over each fit's own rows."""
        return np.einsum("ks,ksp->kp", values, self.z)

    def solve(self, v: Array) -> Array:
        """``M^-1 v`` for each fit."""
        if _is_low_rank(self.z):
            return v + self.combine(np.einsum("kst,kt->ks", self.core, self.scores(v)))
        return np.einsum("kpq,kq->kp", self.core, v)

    def solve_singular(self, fit: int, tolerance: float) -> tuple[Array, Array]:
        """For a fit whose M is singular, and curvatures positive: ``M^+ pull``, and the null vectors as rows."""
        rooted = np.sqrt(self.curvature[fit])[:, None] * self.z[fit]
        _, singular, vectors = np.linalg.svd(rooted, full_matrices=False)
        slack = 1 - singular**2
        stretch = 1 / np.where(slack < tolerance, np.inf, slack) - 1
        return self.pull[fit] + stretch * (vectors @ self.pull[fit]) @ vectors, vectors[slack < tolerance]


def _is_low_rank(z: Array) -> bool:
    return z.shape[1] < max(z.shape[2], 2)


def _invert(z: Array, curvature: Array) -> tuple[Array, Array]:
    weighted = z * curvature[:, :, None]
    if _is_low_rank(z):
        # A negative curvature only adds to M, so leaving those out of the slack errs on the safe side.
        products, root = z @ z.mT, np.sqrt(np.maximum(curvature, 0))
        slack = 1 - np.linalg.eigvalsh(products * root[:, :, None] * root[:, None, :])[:, -1]
        identity = np.eye(z.shape[1])
        matrix, right = identity - curvature[:, :, None] * products, curvature[:, :, None] * identity
    else:
        identity = np.eye(z.shape[2])
        matrix = identity - weighted.mT @ z
        slack, right = np.linalg.eigvalsh(matrix)[:, 0], np.broadcast_to(identity, matrix.shape)
    singular = slack < 1e-13
    matrix[singular] = identity
    core = np.linalg.solve(matrix, right)
    core[singular] = np.nan
    return core, slack


def padded(sets: Sequence[IntArray], width: int = 0) -> Iterator[tuple[IntArray, IntArray, Array]]:
    """Gather sets of like size, so that padding at most doubles them: which sets, their rows, their shares.

    With the `width` of a whitened row, they come in batches whose `Removal` is modest in memory.
    """
    sizes = np.array([len(members) for members in sets])
    classes = np.ceil(np.log2(np.maximum(sizes, 1)))
    if (largest := sizes.max(initial=0)) * width > _NUMBERS_AT_ONCE:
        what = f"Deleting a group of {largest:,} rows from a fit of {width:,} columns"
        require_memory(4.0 * largest * width, what, "Use leave_out(h, by=), which refits.", UnsupportedError)
    for size_class in np.unique(classes):
        alike = np.flatnonzero(classes == size_class)
        for part in pieces_of(
            len(alike), _NUMBERS_AT_ONCE // (sizes[alike].max() * width + 1) if width else len(alike)
        ):
            which = alike[part]
            filled = np.arange(max(sizes[which].max(), 1)) < sizes[which, None]
            rows = np.zeros(filled.shape, int)
            rows[filled] = np.concatenate([sets[each] for each in which.tolist()])
            yield which, rows, filled.astype(float)
