"""Influence with absorbed effects or instruments: the shared statistics, with leverages and residuals."""

from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._work import Work
from glmdiag.errors import UnsupportedError, warn
from glmdiag.models.panel.core.model import PanelModel
from glmdiag.numerics.sandwich import LEVERAGE_ONE
from glmdiag.results.influence import Influence
from glmdiag.results.labels import marked, side_by_side
from glmdiag.results.record import Record


class PanelInfluence(Influence):
    """The `Influence` of a fit with `|`. Its `hat` includes the effects; its distances are for `params` alone.

    Examples
    --------
    >>> fit = gd.lm("l_homicide ~ post | sid + year", gd.datasets.load("castle"))
    >>> round(float(fit.influence().hat.sum()))
    61
    """

    def __init__(self, fit: Record, exact: bool | None, solver: Any, by: Any, work: Work) -> None:
        if solver != "auto":
            raise UnsupportedError(
                "solver= does not apply to a formula with |, which has its own. Leave it out."
            )
        super().__init__(fit, exact, solver, by, work)

    def _classical(self, name: str) -> pd.Series:
        model = cast(PanelModel, self._fit.model)
        fit, regression = model.fit, model.fit.regression
        self._require_single_cases(name)
        if name != "hat" and (
            regression.has_instruments or (name != "rstandard" and fit.data.poisson) or name == "covratio"
        ):
            raise UnsupportedError(
                f"{name} is not defined for this model. Use hat, cooks_distance or dfbetas."
            )
        hat = model.leverages()
        values = hat = np.full(len(model.active), np.nan) if hat is None else hat
        if not regression.projection.is_exact:
            warn(f"{name} is approximate, since exact leverages are out of reach with these effects.")
        if name != "hat":
            df, slack = fit.nobs - fit.parameters, np.where(1 - hat > LEVERAGE_ONE, 1 - hat, np.nan)
            with np.errstate(all="ignore"):
                values = regression.residuals * np.sqrt(regression.weights / (slack * fit.dispersion()))
                if name != "rstandard":
                    values *= np.sqrt((df - fit.case_weights) / (df - values**2))
            values = values * np.sqrt(hat / slack) if name == "dffits" else values
        return marked(self._fit.by_case(values, name), exact=regression.projection.is_exact)

    def _brief_frame(self) -> pd.DataFrame:
        brief = super()._brief_frame()
        return side_by_side([self.hat, brief]) if self._deleted.codes is None else brief
