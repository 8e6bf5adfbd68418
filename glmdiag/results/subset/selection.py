"""Cases or groups that a search picked out, as the caller knows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._keys import State
from glmdiag._typing import IntArray
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.errors import DataError
from glmdiag.formula import CaseIndex
from glmdiag.formula.storage import frame_from_state, frame_to_state
from glmdiag.protocol import Model
from glmdiag.results.distances import Groups
from glmdiag.results.labels import UNNAMED_GROUPS, labels_at
from glmdiag.results.record import Record
from glmdiag.results.wording import CONSEQUENCES, listed_labels

_MOST_NAMED = 20


@dataclass(frozen=True, eq=False)
class Selection:
    labels: pd.Index  # of cases, or of groups
    positions: IntArray  # of all their rows, in the input
    origin: CaseIndex  # the cases that they were chosen from
    n_rows: int | None = None  # in the whole input, where `origin` holds only some of them

    def named(self, noun: str) -> str:
        """For a sentence: "case 3", or "groups a, b and 12 more"."""
        shown = self.labels[:_MOST_NAMED]
        return listed_labels(shown, noun=noun, more=len(self.labels) - len(shown))

    def cases_in(self, cases: CaseIndex) -> IntArray:
        """Their positions among the fitted rows of a model of the same data, whatever its formula."""
        if cases is not self.origin and not self.origin.same_rows(cases, self.positions):
            raise DataError(
                "This subset was found in other data, or in the same rows in another order. To delete the rows "
                "here that have its labels, pass subset.cases."
            )
        absent = ~np.isin(self.positions, cases.rows)
        if absent.any():
            raise DataError(
                f"The subset holds {listing(cases.frame.index[self.positions[absent]])}, which this fit left out "
                "because of a missing value or subset=. Pass the labels of the others."
            )
        return np.searchsorted(cases.rows, self.positions)

    def to_state(self) -> State:
        return {"labels": frame_to_state(pd.DataFrame(index=self.labels)), "positions": self.positions}

    @classmethod
    def from_state(cls, state: State, cases: CaseIndex) -> Self:
        return cls(frame_from_state(state["labels"]).index, state["positions"], cases)


@dataclass(frozen=True, eq=False)
class LabelledUnits:
    """What a search may delete from a fit, with the way back to the caller's labels."""

    units: Units
    labels: pd.Index
    cases: CaseIndex
    row_groups: IntArray | None = None  # see `CaseIndex.row_groups`

    @classmethod
    def of(cls, cases: CaseIndex, active: Any, by: Any) -> Self:
        codes, labels = Groups.of(cases, by)
        if codes is not None and labels.names == [None]:
            labels = labels.rename(UNNAMED_GROUPS)  # so that they cannot pass for row labels
        return cls(Units(active, codes), labels, cases, cases.row_groups(by))

    @property
    def noun(self) -> str:
        return "group" if self.units.grouped else "case"

    def select(self, chosen: IntArray) -> Selection:
        return Selection(
            labels_at(self.labels, chosen), self.cases.rows[self.units.cases(chosen)], self.cases
        )


def rejection_note(statuses: Sequence[str]) -> str:
    """Say that some sets left no target; empty if none did."""
    reasons = CONSEQUENCES | {
        "rank_lost": "the target is not determined",
        "separated": "separation leaves the target no finite estimate",
    }
    listed = " or ".join(reasons[status] for status in statuses)
    return f"Some sets were passed over because without them {listed}." if statuses else ""


def lost_terms(fit: Record, refit: Model) -> tuple[str, ...]:
    """The coefficients that a refit no longer determines."""
    if fit.names is None:
        return ()
    return tuple(compress(fit.names, refit.undetermined & ~fit.model.undetermined))


def loss_note(deleted: str, lost: Sequence[str]) -> str:
    """Name the other coefficients that a deletion takes with it; empty if there are none."""
    return (
        f"Without {deleted}, the target survives but there is no estimate for {listing(lost, 8)}."
        if lost
        else ""
    )
