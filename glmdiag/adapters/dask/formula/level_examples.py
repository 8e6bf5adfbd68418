"""Learning levels across partitions: keep one row of the data for each level that occurs.

Evaluating the formula on those few rows, as if they were all, puts the levels in the same order as the
whole data would, whatever expression makes the factor.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import IntArray
from glmdiag.errors import DataError
from glmdiag.formula.columns import Factor

_MOST_LEVELS = 20_000


@dataclass(frozen=True)
class LevelExamples:
    """Row k of `frame` has the k-th level in `counts`."""

    name: str
    counts: Counter[Any]
    frame: Any

    @classmethod
    def of(cls, name: str, factor: Factor, frame: Any, rows: IntArray) -> "LevelExamples":
        """For the levels that `factor` has at `rows`, where it is not missing."""
        codes = factor.codes[rows]
        example = np.full(len(factor.levels), -1)
        example[codes] = rows
        used, counts = np.flatnonzero(example >= 0), np.bincount(codes, minlength=len(example))
        by_level = Counter({factor.levels[code]: int(counts[code]) for code in used})
        return cls(name, by_level, frame.iloc[example[used]])

    def __post_init__(self) -> None:
        if len(self.counts) > _MOST_LEVELS:
            raise DataError(
                f"{self.name} has over {_MOST_LEVELS:,} levels, too many for data in partitions. If it is an ID, "
                "remove it from the formula."
            )

    def __add__(self, later: "LevelExamples") -> "LevelExamples":
        new = [row for row, level in enumerate(later.counts) if level not in self.counts]
        return replace(
            self, counts=self.counts + later.counts, frame=stacked([self.frame, later.frame.iloc[new]])
        )


def stacked(frames: list[Any]) -> Any:
    """Rows of several partitions in one frame. Empty ones have no say in the dtypes."""
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1])


@dataclass(frozen=True)
class CountedFactor(Factor):
    """A factor on example rows that reports the whole data's counts, so that it is screened as they would be."""

    totals: Any = None

    @classmethod
    def of(cls, factor: Factor, examples: LevelExamples) -> "CountedFactor":
        return cls(
            factor.codes, factor.levels, factor.kind, factor.contrast, factor.declared, examples.counts
        )

    @property
    def counts(self) -> IntArray:
        return np.array([self.totals[level] for level in self.levels], dtype=np.int64)
