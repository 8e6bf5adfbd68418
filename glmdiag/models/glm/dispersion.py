"""Cameron and Trivedi's test of a Poisson fit's variance, from one pass over the rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._checks import number, one_of
from glmdiag._typing import Array
from glmdiag.errors import UnsupportedError
from glmdiag.models.glm.core.losses import Loss
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.numerics.rows import Block
from glmdiag.protocol import refuse
from glmdiag.results.hypothesis import HypothesisTests

_ALTERNATIVES = {"greater": "above", "less": "below", "two-sided": "other than"}


def dispersion_test(model: GlmModel, family: str, power: Any, alternative: Any) -> HypothesisTests:
    if family not in ("poisson", "quasipoisson"):
        refuse("dispersion_test()", "counts", "A quasi family estimates the dispersion, as fit.scale.")
    alternative = one_of(
        "alternative", "two-sided" if alternative == "two.sided" else alternative, _ALTERNATIVES
    )
    exponent = 1.0 if power is None else number("power", power)
    model.require_optimum("a dispersion test")
    fit = model.inference.determined_part
    weighted, n, zz, za, aa = fit.rows.reduce(partial(_sums, fit.loss, fit.beta, exponent))
    if weighted:
        raise UnsupportedError(
            "dispersion_test() needs plain counts, but the fit has weights. Give an exposure as an offset, and "
            "frequencies as refit(case_weights=)."
        )
    slope = za / zz
    with np.errstate(all="ignore"):
        z = slope / np.sqrt((aa - slope * za) / (n - 1) / zz)
    tails = {"greater": special.ndtr(-z), "less": special.ndtr(z), "two-sided": 2 * special.ndtr(-abs(z))}
    name, null, variance = (
        ("dispersion", 1, "dispersion * mu")
        if power is None
        else ("alpha", 0, f"mu + alpha * mu^{exponent:g}")
    )
    row = {"estimate": slope + null, "statistic": z, "df": np.inf, "pvalue": tails[alternative]}
    notes = [
        f"The variance is {variance}, and the alternative is that {name} is {_ALTERNATIVES[alternative]} {null}."
    ]
    if model.errors.ways:
        notes.append("The test takes the rows to be independent, whatever the clusters.")
    return HypothesisTests("Dispersion test", pd.DataFrame([row], [name]), notes)


def _sums(loss: Loss, beta: Array, power: float, block: Block) -> tuple[float, ...]:
    """The number of weighted rows, and what the regression of a on ``z = mu^(power - 1)`` needs."""
    mu, count = loss.link.mean(block.scores(beta)), block.count
    a, z = ((block.y - mu) ** 2 - block.y) / mu, mu ** (power - 1)
    sums = (float(block.weighted(each, count).sum()) for each in (z * z, z * a, a * a))
    return float(count @ (block.prior != 1)), float(count.sum()), *sums
