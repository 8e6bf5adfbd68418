"""R's per-case statistics of any block of a GLM's rows, from the fit's totals: in memory, or on a worker."""

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._checks import one_of
from glmdiag._typing import Array, BoolArray
from glmdiag.models.glm.core.classical import Classical
from glmdiag.models.glm.core.inference import Inference
from glmdiag.models.glm.core.losses import Loss
from glmdiag.numerics.rows import Block

CLASSICAL = ("hat", "rstandard", "rstudent", "dffits", "covratio")


def cutoffs_of(fit: Inference) -> pd.Series:
    """Those of R's ``influence.measures``. A row is deleted whole, so n counts rows and not frequencies."""
    p, n = fit.rank, fit.totals.rows
    df = n - p if n > p else np.nan
    values = {
        "cooks_distance": special.fdtri(p, df, 0.5),
        "dfbetas": 1.0,
        "dffits": 3 * np.sqrt(p / df),
        "covratio": 3 * p / df,
        "hat": 3 * p / n if n else np.nan,
    }
    return pd.Series(values, name="cutoff")


def statistic(classical: Classical | None, name: str, shape: int | tuple[int, int]) -> Array:
    """One of the statistics; NaN if the fit has none."""
    return np.full(shape, np.nan) if classical is None else getattr(classical, name)()


def beyond_cutoffs(
    cutoffs: pd.Series, distances: Array, dfbetas: Array, classical: Classical | None
) -> BoolArray:
    beyond = (distances > cutoffs["cooks_distance"]) | (
        np.fmax.reduce(np.abs(dfbetas), axis=1) > cutoffs["dfbetas"]
    )
    if classical is not None:
        beyond |= (np.abs(classical.dffits()) > cutoffs["dffits"]) | (classical.hat() > cutoffs["hat"])
        beyond |= np.abs(classical.covratio() - 1) > cutoffs["covratio"]
    return beyond


@np.errstate(all="ignore")
def residuals(loss: Loss, block: Block, eta: Array, type: str) -> Array:
    if one_of("type", type, ("deviance", "pearson", "working", "response")) == "response":
        return block.y - loss.link.mean(eta)
    if type == "working":
        return loss.working_residual(eta, block.y)
    values = loss.pearson(eta, block.y)
    if type == "deviance":
        values = np.sign(values) * np.sqrt(2 * np.maximum(loss.value(eta, block.y), 0))
    return block.weighted(values, np.sqrt(block.weight))


@np.errstate(all="ignore")
def augmented_columns(loss: Loss, block: Block, eta: Array, classical: Classical | None) -> pd.DataFrame:
    """What ``augment`` adds."""
    kind = "response" if loss.quadratic else "deviance"
    names = {".hat": "hat", ".sigma": "deleted_scale", ".cooksd": "cooks_distance", ".std_resid": "rstandard"}
    columns = {column: statistic(classical, name, len(block)) for column, name in names.items()}
    return pd.DataFrame(
        {".fitted": loss.link.mean(eta), ".resid": residuals(loss, block, eta, kind), **columns}
    )
