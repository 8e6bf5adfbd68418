"""The penalised likelihood's tests and intervals for a Firth fit, with the coefficients' names."""

from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._typing import IntArray
from glmdiag.errors import warn
from glmdiag.models.glm.core.firth.model import FirthModel
from glmdiag.models.glm.core.firth.profile import ratio_limit, ratio_statistic
from glmdiag.report.numbers import count_of
from glmdiag.results.record import Record


class RatioTest(NamedTuple):
    statistic: float
    df: int
    pvalue: float


def penalised_test(fit: Record, columns: IntArray) -> RatioTest:
    """Whether the coefficients at `columns` are 0, as ``logistf::logistftest``. Aliased ones do not count."""
    model = cast(FirthModel, fit.model)
    model.require_optimum("a penalised likelihood-ratio test")
    inference = model.determined_part.inference
    columns = np.intersect1d(columns, inference.problem.columns)
    statistic = ratio_statistic(inference, columns) if len(columns) else np.nan
    return RatioTest(statistic, len(columns), float(special.chdtrc(len(columns), statistic)))


def penalised_limits(fit: Record, level: float) -> pd.DataFrame:
    """Profile intervals as ``confint`` for ``logistf``."""
    model = cast(FirthModel, fit.model)
    model.require_optimum("profile intervals")
    inference, cutoff = model.determined_part.inference, special.ndtri((1 + level) / 2)
    errors = np.sqrt(fit.by_term(model.wald.covariance.diagonal(), "variance").to_numpy())
    limits = np.full((len(errors), 2), np.nan)
    for column in np.flatnonzero(errors > 0).tolist():
        limits[column] = [ratio_limit(inference, column, errors[column], side * cutoff) for side in (-1, 1)]
    if failures := np.count_nonzero(np.isnan(limits[errors > 0])):
        warn(f"{count_of(failures, 'profile limit')} could not be found: NaN. Use method='wald'.")
    return pd.DataFrame(limits, fit.terms)
