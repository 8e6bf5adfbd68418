"""Deletion of every case or group, with labels: what `cooks_distance` and `Influence` share."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmdiag._checks import flag
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.batches import Answers, members_of
from glmdiag.diagnostics.deletion import Reader, coef_of, delete_cases, delete_sets
from glmdiag.diagnostics.measures import LossChoice, choose_measure
from glmdiag.errors import ConvergenceWarning, warn
from glmdiag.protocol import Status
from glmdiag.report.numbers import count_of
from glmdiag.results.labels import marked

if TYPE_CHECKING:
    from glmdiag.results.fit import Fit


class Distances:
    """One measure of each deletion, and on request the change of the coefficients from the same fits."""

    def __init__(
        self,
        fit: "Fit",
        exact: bool | None,
        by: Any,
        work: Work,
        measure: str | None = None,
        loss: LossChoice = None,
    ) -> None:
        self.fit, self.work, self.measure = fit, work, choose_measure(fit._model, measure, loss)
        self.exact = self.measure.name != "cook" if exact is None else flag("exact", exact)
        self.codes: IntArray | None
        self.codes, self.index = (None, fit._design.labels) if by is None else fit._design.groups(by)
        self._found: Answers | None = None

    @property
    def is_classical(self) -> bool:
        """Whether R's closed forms are the answer."""
        return self.measure.name == "cook" and not self.exact and self.codes is None

    @property
    def status(self) -> IntArray:
        return self._answers()[0]

    @property
    def values(self) -> Array:
        return self._answers()[1]

    def coef_changes(self) -> Array:
        """The fit without each unit, less the full fit."""
        self.fit._require_room_for_coefficients(len(self.index))
        return self._answers(coef_of)[2]

    def otherwise(self, *, exact: bool) -> "Distances":
        """The same deletions, exact or not."""
        if exact == self.exact:
            return self
        other = copy.copy(self)
        other.exact, other._found = exact, None
        return other

    def series(self) -> pd.Series:
        values = pd.Series(self.values, self.index, name="cooks_distance", copy=True)
        return marked(values, exact=self.exact, measure=self.measure.name)

    def _answers(self, *more: Reader) -> Answers:
        if self._found is None or len(self._found) < 2 + len(more):
            self._found = self._delete([self.measure.of, *more])
        return self._found

    def _delete(self, readers: list[Reader]) -> Answers:
        model, count = self.fit._model, len(self.index)
        if model.status != Status.OK:
            nothing = np.full(count, np.nan), np.full((count, len(model.coef) * (len(readers) - 1)), np.nan)
            return np.full(count, model.status, np.int8), *nothing[: len(readers)]
        if self.is_classical and len(readers) == 1:
            return self.fit._one_step_cook()
        if not self.exact:
            self.fit._before_first_order()
        if self.codes is None:
            answers = delete_cases(model, readers, self.work, exact=self.exact)
        else:
            answers = delete_sets(model, self.groups, readers, self.work, exact=self.exact)
        warn_of_failures(answers[0])
        if self.exact and self.measure.name == "margin":
            warn_if_flat(answers[1])
        return answers

    @cached_property
    def groups(self) -> list[IntArray]:
        assert self.codes is not None
        return members_of(self.codes, len(self.index))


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
            "the margin, or the fit ignores the predictors; try a smaller lam or another kernel."
        )
