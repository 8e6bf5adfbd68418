"""The refits behind a robustness check."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.subsets.objective import along
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Linear
from glmdiag.diagnostics.wald import WaldTest
from glmdiag.results.estimates import record_of
from glmdiag.results.record import Record
from glmdiag.results.relearning import Relearner, learnt_by


@dataclass(frozen=True, eq=False)
class Evidence:
    """The way back to the data, for the set found for each change, or else the one that came nearest."""

    relearner: Relearner
    contrast: Array
    level: float
    units: Units
    chosen: dict[str, IntArray]  # by change

    @property
    def fit(self) -> Record:
        return self.relearner.fit

    def test_without(self, chosen: IntArray) -> WaldTest:
        relearnt = self.relearner.term_without(Linear("", self.contrast), self.units.cases(chosen))
        return WaldTest() if relearnt is None else WaldTest.of(relearnt[0], relearnt[1].contrast, self.level)

    def refit(self, change: str) -> Any:
        return self.relearner.result_without(self.units.cases(self.chosen[change]))

    def curve(self, change: str) -> pd.DataFrame:
        """`estimate`, `lower` and `upper`, by the number of the set's members dropped."""
        order, relearns = self.chosen[change], learnt_by(self.fit)
        tests = {
            count: self.test_without(order[:count])
            if count and relearns
            else WaldTest.of(model, self.contrast, self.level)
            for count, model in along(self.fit.model, self.units, order)
        }
        rows = [each.estimate + np.array([0, -each.half_width, each.half_width]) for each in tests.values()]
        return pd.DataFrame(rows, list(tests), ["estimate", "lower", "upper"])

    @property
    def can_draw_rows(self) -> bool:
        return self.fit.draw_rows is not None and np.count_nonzero(self.contrast) == 1

    def draw_rows(self, change: str, ax: Any) -> None:
        assert self.fit.draw_rows is not None
        self.fit.draw_rows(
            self.fit.terms[np.flatnonzero(self.contrast)[0]], self.units.cases(self.chosen[change]), ax
        )

    def to_state(self) -> State:
        test = {"contrast": self.contrast, "level": self.level}
        return {"fit": self.fit.result(), **test, "groups": self.units.codes, "chosen": self.chosen}

    @classmethod
    def from_state(cls, state: State) -> Self:
        fit = record_of(state["fit"]).determined_part
        units = Units(fit.model.active, state["groups"])
        return cls(Relearner(fit), state["contrast"], state["level"], units, state["chosen"])
