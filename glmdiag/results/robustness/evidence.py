"""The refits behind a robustness check of a GLM in memory."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._keys import State
from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.subsets.objective import along, without
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.models.glm.plots import draw_added_variable
from glmdiag.protocol import Status

if TYPE_CHECKING:
    from glmdiag.models.glm.result import GLMResult


@dataclass(frozen=True, eq=False)
class WaldTest:
    """The test of one contrast that ``fit.pvalues`` and ``fit.conf_int()`` make, for a fit or any refit."""

    contrast: Array
    level: float
    use_t: bool

    def critical(self, model: Any) -> float:
        upper = (1 + self.level) / 2
        return float(special.stdtrit(model.fit.df_resid, upper) if self.use_t else special.ndtri(upper))

    def at(self, model: Any) -> tuple[float, float, float]:
        """The estimate, its standard error and the p-value."""
        if model.status != Status.OK:
            return np.nan, np.nan, np.nan
        estimate, se = float(self.contrast @ model.coef), float(np.sqrt(model.variance(self.contrast)))
        tail = -abs(estimate) / se if se > 0 else np.nan
        return (
            estimate,
            se,
            2 * float(special.stdtr(model.fit.df_resid, tail) if self.use_t else special.ndtr(tail)),
        )

    def interval(self, model: Any) -> tuple[float, float, float]:
        """The estimate and its limits."""
        estimate, se, _ = self.at(model)
        reach = se * self.critical(model) if se >= 0 else np.nan
        return estimate, estimate - reach, estimate + reach


@dataclass(frozen=True, eq=False)
class FitEvidence:
    """See `Evidence`."""

    fit: "GLMResult"
    test: WaldTest
    units: Units
    chosen: dict[str, IntArray]  # by change

    def model_without(self, change: str) -> Any:
        return without(self.fit._model, self.units.cases(self.chosen[change]))

    def refit(self, change: str) -> "GLMResult":
        return self.fit._with(self.model_without(change))

    def curve(self, change: str) -> pd.DataFrame:
        fits = along(self.fit._model, self.units, self.chosen[change])
        rows = {count: self.test.interval(model) for count, model in fits}
        return pd.DataFrame(rows.values(), list(rows), ["estimate", "lower", "upper"])

    @property
    def can_draw_rows(self) -> bool:
        return np.count_nonzero(self.test.contrast) == 1

    def draw_rows(self, change: str, ax: Any) -> None:
        term = self.fit._names[int(np.flatnonzero(self.test.contrast)[0])]
        draw_added_variable(self.fit, term, self.units.cases(self.chosen[change]), 3, ax)

    def to_state(self) -> State:
        test = {"contrast": self.test.contrast, "level": self.test.level}
        return {"fit": self.fit, **test, "groups": self.units.codes, "chosen": self.chosen}

    @classmethod
    def from_state(cls, state: State) -> Self:
        fit = state["fit"]
        test = WaldTest(state["contrast"], state["level"], fit.use_t)
        return cls(fit, test, Units(fit._model.active, state["groups"]), state["chosen"])
