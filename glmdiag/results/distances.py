"""Deletion of every case or group, with labels: what `cooks_distance` and `Influence` share."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmdiag._checks import flag
from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.batches import Answers, members_of
from glmdiag.diagnostics.deletion import Reader, coef_of, delete_cases, delete_leading_cases, delete_sets
from glmdiag.diagnostics.measures import LossChoice, Measure, choose_measure
from glmdiag.errors import ConvergenceWarning, warn
from glmdiag.formula import CaseIndex
from glmdiag.protocol import Shifts, Status
from glmdiag.report.numbers import count_of
from glmdiag.results.labels import marked
from glmdiag.results.record import Record
from glmdiag.results.wording import describe_losses


class Groups(NamedTuple):
    """Each case's group, and the groups' labels; or no codes, and the cases' labels."""

    codes: IntArray | None
    labels: pd.Index

    @classmethod
    def of(cls, cases: CaseIndex, by: Any) -> "Groups":
        return (
            by if isinstance(by, cls) else cls(None, cases.labels) if by is None else cls(*cases.groups(by))
        )


class Distances:
    """One measure of each deletion, and on request the change of the coefficients from the same fits."""

    def __init__(
        self,
        fit: Record,
        exact: bool | None,
        by: Any,
        work: Work,
        measure: str | None = None,
        loss: LossChoice = None,
    ) -> None:
        self.fit, self.work, self._asked = fit.determined_part, work, (measure, loss)
        self._has_measure = (measure, loss, fit.model.default_measure) != (None, None, None)
        one_step_by_default = (
            self._has_measure and self.measure.name == "cook" and fit.model.one_step is not None
        )
        by_default = not one_step_by_default or fit.model.one_step_is_exact
        self.exact = by_default if exact is None else flag("exact", exact)
        self.codes, self.index = Groups.of(fit.cases, by)
        self._leaders: IntArray | None = None
        self._found: Answers | None = None

    @cached_property
    def measure(self) -> Measure:
        return choose_measure(self.fit.model, *self._asked)

    @property
    def all_exact(self) -> bool:
        """`exact` is what was asked. Where that is out of reach, only the leading cases are."""
        model = self.fit.model
        return self.exact and (self.codes is not None or model.exact_cases >= len(self.index))

    def exact_rows(self) -> BoolArray:
        if self.exact and not self.all_exact and self._answers() and self._leaders is not None:
            return np.isin(np.arange(len(self.index)), self._leaders) | ~self.fit.model.active
        return np.full(len(self.index), self.all_exact)

    @property
    def is_classical(self) -> bool:
        """Whether R's closed forms are the answer."""
        by_one_step = not self.exact and self.fit.model.one_step is not None
        return by_one_step and self.measure.name == "cook" and self.codes is None

    @property
    def status(self) -> IntArray:
        return self._answers()[0]

    @property
    def values(self) -> Array:
        return self._answers()[1]

    def coef_changes(self) -> Array:
        """The fit without each unit, less the full fit."""
        self.fit.require_room_for_coefficients(len(self.index))
        return self._answers(coef_of)[2]

    def otherwise(self, *, exact: bool) -> "Distances":
        """The same deletions, exact or not."""
        groups = Groups(self.codes, self.index)
        return self if exact == self.exact else Distances(self.fit, exact, groups, self.work, *self._asked)

    def series(self) -> pd.Series:
        """It warns of any NaN, which ``nlargest`` and a plot would pass over though those cases matter most."""
        if self.fit.model.status == Status.OK:
            warn_of_losses(self.index, self.status, "case" if self.codes is None else "group")
        return self.quiet_series()

    def quiet_series(self) -> pd.Series:
        """For output that shows the statuses beside it."""
        facts = {"exact": self.all_exact, "measure": self.measure.name}
        return marked(pd.Series(self.values, self.index, name="cooks_distance", copy=True), **facts)

    def _answers(self, *more: Reader) -> Answers:
        if self._found is None or len(self._found) < 2 + len(more):
            self._found = self._delete([self.measure.of if self._has_measure else _no_distance, *more])
        return self._found

    def _delete(self, readers: list[Reader]) -> Answers:
        model, count = self.fit.model, len(self.index)
        if model.status != Status.OK:
            nothing = np.full(count, np.nan), np.full((count, len(model.coef) * (len(readers) - 1)), np.nan)
            return np.full(count, model.status, np.int8), *nothing[: len(readers)]
        if self.is_classical and model.one_step is not None and len(readers) == 1:
            return model.one_step.distances()
        if not self.exact:
            model.warn_of_derivatives()
        if self.exact and not self.all_exact:
            answers, self._leaders = delete_leading_cases(model, [readers[0], coef_of], self.work)
            warn(
                f"Exact deletion of all {count:,} cases is out of reach. The {len(self._leaders):,} leading ones are "
                "exact and the others approximate; influence(exact=True).is_exact tells which."
            )
        elif self.codes is None:
            answers = delete_cases(model, readers, self.work, exact=self.exact)
        else:
            answers = delete_sets(model, self.groups, readers, self.work, exact=self.exact)
        warn_of_failures(answers[0])
        if self.exact and self._has_measure and self.measure.name == "margin":
            warn_if_flat(answers[1])
        return answers

    @cached_property
    def groups(self) -> list[IntArray]:
        assert self.codes is not None
        return members_of(self.codes, len(self.index))


def _no_distance(shifts: Shifts) -> Array:
    return np.full(len(shifts.status), np.nan)


def warn_of_losses(labels: pd.Index, status: IntArray, noun: str = "case") -> None:
    if sentences := describe_losses(labels, np.where(status == Status.NOT_CONVERGED, 0, status), noun):
        warn(
            f"{' '.join(sentences)} The values there are NaN, though such a {noun} can matter most. See the status, "
            "and influence(exact=True).dfbeta for the coefficients that remain."
        )


def warn_of_failures(status: IntArray) -> None:
    if failures := np.count_nonzero(status == Status.NOT_CONVERGED):
        warn(
            f"{count_of(failures, 'reweighted fit')} did not converge, so the values there are NaN, with the status "
            "'not_converged'.",
            ConvergenceWarning,
        )


def warn_if_flat(distances: Array) -> None:
    if not np.isnan(distances).all() and np.nanmax(distances) < 1e-24:
        warn(
            "No single deletion changes this fit, so every distance is 0 and they give no ranking. Many cases share "
            "the margin, or the fit ignores the predictors; try a smaller lam."
        )
