"""The cases whose exact deletion moves a fit most, as a table and in words."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import coef_of, delete_cases
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.protocol import Status
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import count_of, format_number
from glmdiag.results.labels import STATUS_NAMES, ranked
from glmdiag.results.record import Record
from glmdiag.results.wording import describe_losses


@dataclass(frozen=True, eq=False)
class Leaders:
    """Cases whose deletion leaves no fit come first."""

    fit: Record
    cases: IntArray
    status: IntArray
    distances: Array
    shifts: Array  # of each coefficient, in standard errors
    without_fit: IntArray  # all the cases seen to leave no fit, listed or not

    @property
    def labels(self) -> pd.Index:
        return self.fit.cases.labels[self.cases]

    @property
    def _errors(self) -> str:
        return "standard errors" if self.fit.model.wald else "jackknife standard errors"

    def table(self, first: dict[str, Any] | None = None, distance: str = "") -> pd.DataFrame:
        """`first` are the model's own columns."""
        most = np.nan_to_num(np.abs(self.shifts), nan=-1).argmax(axis=1)
        fine, columns = np.isfinite(self.shifts).any(axis=1) & (self.status == Status.OK), dict(first or {})
        if self.fit.model.default_measure:
            columns[distance or choose_measure(self.fit.model, None, None).title] = self.distances
        columns["Moves most"] = np.where(fine, np.array(self.fit.terms, object)[most], "")
        columns["By (SEs)"] = np.where(fine, self.shifts[np.arange(len(most)), most], np.nan)
        if self.status.any():
            columns["Status"] = [STATUS_NAMES[code] for code in self.status]
        return pd.DataFrame(columns, self.labels)

    def note(self, method: str = "Each case was") -> str:
        note = (
            f"{method} deleted exactly. 'By' is the change that deletion makes to the coefficient named, in "
        )
        note += f"{self._errors}."
        if self._unlisted:
            note += f" Deletion leaves no fit for {count_of(self._unlisted, 'more case')}."
        return note

    @property
    def _unlisted(self) -> int:
        return len(np.setdiff1d(self.without_fit, self.cases))

    def advice(self) -> list[str]:
        return ["influence(exact=True).status names every case that leaves no fit."] * bool(self._unlisted)

    def findings(self) -> list[str]:
        return describe_losses(self.labels, self.status)

    def headlines(self) -> list[str]:
        if not len(fine := np.flatnonzero(self.status == Status.OK)):
            return self.findings()
        row, lost = self.table().iloc[fine[0]], self.findings()
        text = f"{'Of the other cases, the most influential' if lost else 'The most influential case'} is "
        text += label_text(self.labels[fine[0]])
        if self.fit.model.default_measure == "cook":
            text += f", with an exact Cook's distance of {format_number(self.distances[fine[0]], 3)}"
        if np.isfinite(shift := row["By (SEs)"]):
            text += f". Deleting it {'raises' if shift > 0 else 'lowers'} the coefficient of {row['Moves most']} by "
            text += f"{format_number(abs(shift), 2)} {self._errors}"
        return [*lost, f"{text}."]


def delete_leaders(fit: Record, cases: IntArray, count: int, work: Work) -> Leaders:
    """Delete each of `cases`. Without a measure they are ranked by their largest shift."""
    model = fit.model
    measures = [choose_measure(model, None, None).of] if model.default_measure else []
    status, changes, *measured = delete_cases(model, [coef_of, *measures], work, cases=cases)
    lost, fine = np.flatnonzero(status != Status.OK), np.flatnonzero(status == Status.OK)
    variances = model.wald.covariance.diagonal() if model.wald else _jackknife(changes[fine])
    shifts = changes / np.sqrt(np.where((variances > 0) & ~model.undetermined, variances, np.nan))
    distances = measured[0] if measured else np.abs(np.nan_to_num(shifts)).max(axis=1)
    order = np.r_[lost[:count], fine[ranked(distances[fine], count)]]
    return Leaders(fit, cases[order], status[order], distances[order], shifts[order], cases[lost])


def _jackknife(changes: Array) -> Array:
    return (len(changes) - 1) * changes.var(axis=0) if len(changes) else np.zeros(changes.shape[1])
