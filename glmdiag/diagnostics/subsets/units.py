"""What a search deletes: single cases, or whole groups of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.diagnostics.batches import members_of


@dataclass(frozen=True, eq=False)
class Units:
    """Units are numbered as the cases are, or as the groups are if `codes` gives each case's group."""

    active: BoolArray  # by case
    codes: IntArray | None = None

    @property
    def grouped(self) -> bool:
        return self.codes is not None

    @cached_property
    def eligible(self) -> BoolArray:
        """The units that hold an active case. No other is chosen, or counted."""
        return self.active if self.codes is None else self.total(self.active) > 0

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.eligible))

    @cached_property
    def _members(self) -> list[IntArray]:
        assert self.codes is not None
        return members_of(self.codes, len(self.eligible))

    def total(self, values: Array) -> Array:
        """Sum values by case into values by unit."""
        return values if self.codes is None else np.bincount(self.codes, values)

    def cases(self, units: IntArray) -> IntArray:
        """All the cases of some units, unit after unit."""
        if self.codes is None or not len(units):
            return units
        return np.concatenate([self._members[unit] for unit in units.tolist()])

    def sets(self, units: IntArray) -> list[IntArray]:
        """The cases of each of some groups."""
        return [self._members[unit] for unit in units.tolist()]
