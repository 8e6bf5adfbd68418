"""Cases or groups that a search picked out, as the caller knows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._keys import State
from glmdiag._typing import IntArray
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.errors import DataError
from glmdiag.formula import Design
from glmdiag.formula.storage import frame_from_state, frame_to_state
from glmdiag.results.labels import labels_at
from glmdiag.results.wording import listed_labels

_MOST_NAMED = 20
_FATES = {
    "rank_lost": "left a coefficient undetermined",
    "separated": "separated the data",
    "not_converged": "gave a refit that did not converge",
    "class_lost": "emptied a class",
}


@dataclass(frozen=True, eq=False)
class Selection:
    labels: pd.Index  # of cases, or of groups
    positions: IntArray  # of all their rows, in the input
    design: Design | None = None  # where they came from, if that is in memory

    def named(self, noun: str) -> str:
        """For a sentence: "case 3", or "groups a, b and 12 more"."""
        shown = self.labels[:_MOST_NAMED]
        return listed_labels(shown, noun=noun, more=len(self.labels) - len(shown))

    def cases_in(self, design: Design) -> IntArray:
        """Their positions among the fitted rows of a model of the same data, whatever its formula."""
        if design is not self.design and not self._same_rows(design):
            raise DataError(
                "This subset was found in other data, or in the same rows in another order. To delete the rows "
                "here that have its labels, pass subset.cases."
            )
        absent = ~np.isin(self.positions, design.rows)
        if absent.any():
            raise DataError(
                f"The subset holds {listing(design.frame.index[self.positions[absent]])}, which this fit left out "
                "because of a missing value or subset=. Pass the labels of the others."
            )
        return np.searchsorted(design.rows, self.positions)

    def _same_rows(self, other: Design) -> bool:
        """Whether the other data has these rows in these places, as far as shared columns can tell."""
        own = self.design
        if own is None or len(own.frame) != len(other.frame):
            return False
        mine, theirs = own.frame.iloc[self.positions], other.frame.iloc[self.positions]
        shared = mine.columns.intersection(theirs.columns)
        if not len(shared):  # a matrix has no columns to go by
            return mine.index.equals(theirs.index) and np.array_equal(
                own.response.values, other.response.values
            )
        return mine[shared].astype(object).equals(theirs[shared].astype(object))

    def to_state(self) -> State:
        return {"labels": frame_to_state(pd.DataFrame(index=self.labels)), "positions": self.positions}

    @classmethod
    def from_state(cls, state: State, design: Design) -> Self:
        return cls(frame_from_state(state["labels"]).index, state["positions"], design)


@dataclass(frozen=True, eq=False)
class LabelledUnits:
    """What a search may delete from a fit, with the way back to the caller's labels."""

    units: Units
    labels: pd.Index
    design: Design

    @classmethod
    def of(cls, design: Design, active: Any, by: Any) -> Self:
        codes, labels = (None, design.labels) if by is None else design.groups(by)
        return cls(Units(active, codes), labels, design)

    @property
    def noun(self) -> str:
        return "group" if self.units.grouped else "case"

    def select(self, chosen: IntArray) -> Selection:
        return Selection(
            labels_at(self.labels, chosen), self.design.rows[self.units.cases(chosen)], self.design
        )


def rejection_note(statuses: Sequence[str]) -> str:
    """Say that some sets left no fit."""
    fates = " or ".join(_FATES[status] for status in statuses)
    return f"Some sets were passed over because deleting them {fates}."
