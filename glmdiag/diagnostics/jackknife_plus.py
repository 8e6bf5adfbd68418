"""The jackknife+ prediction interval of Barber, Candes, Ramdas and Tibshirani, from the exact deletions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from glmdiag._memory import require_memory
from glmdiag._typing import Array, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import coef_of, held_out_scores
from glmdiag.errors import UnsupportedError
from glmdiag.protocol import Model, required

_NUMBERS = 1 << 21  # in one block of new rows by deletions
_ROUNDING = 1e-9


def fewest_cases(level: float) -> int:
    """With fewer, the limits are infinite."""
    return math.ceil(1 / (1 - level) - _ROUNDING) - 1


@dataclass(frozen=True, eq=False)
class JackknifePlus:
    """A deletion that leaves no prediction counts as an infinite error, which can only widen the interval."""

    mean: Callable[[Array], Array]
    changes: Array  # of the coefficients, for each active case
    residuals: Array  # absolute, each from the fit without its case

    @classmethod
    def of(cls, model: Model, mean: Callable[[Array], Array], work: Work) -> Self:
        y = required(model.loss, "The jackknife+", "loss").y
        what = f"The jackknife+ of {len(y):,} cases and {len(model.coef):,} coefficients"
        require_memory(3.0 * len(y) * len(model.coef), what, "Fit a sample of the rows.", UnsupportedError)
        _, scores, changes = held_out_scores(model, work, [coef_of])
        changes[:, model.undetermined] = 0.0
        return cls(mean, changes[model.active], np.abs(y - mean(scores))[model.active])

    def limits(self, features: Matrix, scores: Array, level: float) -> tuple[Array, Array]:
        """For new rows, whose scores in the full fit are `scores`."""
        count = len(self.residuals)
        rank, size = math.ceil(level * (count + 1) - _ROUNDING), max(_NUMBERS // count, 1)
        limits = np.full((2, len(scores)), np.inf)
        for start in range(0, len(scores) if rank <= count else 0, size):
            rows = slice(start, start + size)
            means = self.mean(scores[rows, None] + features[rows] @ self.changes.T)
            for limit, side in zip(limits, (-1, 1), strict=True):
                ends = side * means + self.residuals
                limit[rows] = np.partition(np.where(np.isnan(ends), np.inf, ends), rank - 1, axis=1)[
                    :, rank - 1
                ]
        limits[:, np.isnan(scores)] = np.nan
        return -limits[0], limits[1]
