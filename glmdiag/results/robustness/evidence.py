"""The refits behind a robustness check."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from glmdiag._keys import State
from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.subsets.claims import Claim
from glmdiag.diagnostics.subsets.objective import along
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Linear
from glmdiag.diagnostics.wald import WaldTest
from glmdiag.results.estimates import record_of
from glmdiag.results.record import Record
from glmdiag.results.relearning import Relearner, learnt_by
from glmdiag.results.relearnt_targets import relearnt_target
from glmdiag.targets import TargetRequest


@dataclass(frozen=True, eq=False)
class Evidence:
    """The way back to the data, for the set found for each change, or else the one that came nearest."""

    relearner: Relearner
    h: Any  # as the caller gave it
    claim: Claim
    units: Units
    chosen: dict[str, IntArray]  # by change
    traces: dict[str, Array] | None = (
        None  # in a loaded result, what stands for a target that is not plain numbers
    )

    @property
    def fit(self) -> Record:
        return self.relearner.fit

    def test_without(self, chosen: IntArray) -> WaldTest:
        relearnt = relearnt_target(self.relearner, self.h, self.claim.target, self.units.cases(chosen))
        return WaldTest() if relearnt is None else self.claim.test(*relearnt)

    def refit(self, change: str) -> Any:
        return self.relearner.result_without(self.units.cases(self.chosen[change]))

    def curve(self, change: str) -> pd.DataFrame:
        """`estimate`, `lower` and `upper`, by the number of the set's members dropped."""
        counts, estimates, reaches = self._trace(change).T
        columns = {"estimate": estimates, "lower": estimates - reaches, "upper": estimates + reaches}
        return pd.DataFrame(columns, counts.astype(int))

    def end(self, change: str) -> tuple[float, float]:
        """The estimate and the half-width of its interval, without the whole set."""
        if self.traces is not None:
            return tuple(self.traces[change][-1, 1:])
        test = self.test_without(self.chosen[change])
        return test.estimate, test.half_width

    def _trace(self, change: str) -> Array:
        if self.traces is not None:
            return self.traces[change]
        order, relearns = self.chosen[change], learnt_by(self.fit)
        tests = {
            count: self.test_without(order[:count]) if count and relearns else self.claim.test(model)
            for count, model in along(self.fit.model, self.units, order)
        }
        return np.array([(count, each.estimate, each.half_width) for count, each in tests.items()])

    @property
    def _contrast(self) -> Array | None:
        """If the target is no more than that."""
        target = self.claim.target
        plain = isinstance(target, Linear) and not isinstance(self.h, TargetRequest) and self.traces is None
        return target.contrast if plain and isinstance(target, Linear) else None

    @property
    def can_draw_rows(self) -> bool:
        contrast = self._contrast
        return self.fit.draw_rows is not None and contrast is not None and np.count_nonzero(contrast) == 1

    def draw_rows(self, change: str, ax: Any) -> None:
        assert self.fit.draw_rows is not None and self._contrast is not None
        term = self.fit.terms[np.flatnonzero(self._contrast)[0]]
        self.fit.draw_rows(term, self.units.cases(self.chosen[change]), ax)

    def to_state(self) -> State:
        plain = self._contrast is not None
        return {
            "fit": self.fit.result(),
            "contrast": self._contrast,
            "level": self.claim.level,
            "groups": self.units.codes,
            "chosen": self.chosen,
            "null": self.claim.null,
            "row_groups": self.relearner.row_groups,
            "traces": None if plain else {change: self._trace(change) for change in self.chosen},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        fit = record_of(state["fit"]).determined_part
        claim = Claim(Linear("", state["contrast"]), state.get("null", 0.0), state["level"])
        relearner, units = Relearner(fit, state.get("row_groups")), Units(fit.model.active, state["groups"])
        return cls(relearner, None, claim, units, state["chosen"], state.get("traces"))
