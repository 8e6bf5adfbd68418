"""Randomised quantile residuals (Dunn and Smyth), which are standard normal if the model is right."""

from typing import Any

import numpy as np
from scipy import special

from glmdiag._checks import whole_number
from glmdiag._typing import Array
from glmdiag.errors import DataError, UnsupportedError
from glmdiag.models.glm.core.families import (
    Binomial,
    Family,
    Gamma,
    InverseGaussian,
    NegativeBinomial,
    Poisson,
    is_whole,
)
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.statistics import residuals
from glmdiag.numerics.rows import Block

# A stream of its own: data simulated from default_rng(seed) would otherwise share these very numbers.
_STREAM = 1996


def is_discrete(family: Family) -> bool:
    return isinstance(family, Binomial | Poisson)


@np.errstate(all="ignore")
def quantile_residuals(model: GlmModel, seed: int) -> Array:
    """``Phi^-1(u)``, with u uniform between ``P(Y < y)`` and ``P(Y <= y)``; NaN for a row of prior weight 0."""
    loss, dispersion = model.inference.loss, model.inference.dispersion
    if loss.family.quasi:
        raise UnsupportedError(
            f"Quantile residuals need a distribution, and family={loss.family.name!r} has only a mean and a "
            "variance. Use plot('binned_residuals'), or for overdispersed counts family='negative_binomial'."
        )
    block, eta = model.cases.data, model.predictor.scores
    share = np.random.default_rng([whole_number("seed", seed, low=0), _STREAM]).random(len(block))
    law, y = _distribution(loss.family, loss.link.mean(eta), block, dispersion)
    before = y - is_discrete(loss.family)
    below = (1 - share) * law.cdf(before) + share * law.cdf(y)
    above = (1 - share) * law.sf(before) + share * law.sf(y)
    values = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    # Beyond about 38 the tail underflows, and the deviance residual is its saddlepoint approximation.
    single = Block(block.X, block.y, _sizes(block), np.ones(len(block)), block.offset)
    far = residuals(loss, single, eta, "deviance") / np.sqrt(dispersion)
    return np.where(block.prior > 0, np.where(np.isinf(values), far, values), np.nan)


def _sizes(block: Block) -> Array:
    """How many trials, or units of exposure, each response is the mean of."""
    return block.prior if block.trials is None else block.trials


def _distribution(family: Family, mu: Array, block: Block, dispersion: float) -> tuple[Any, Array]:
    """Each row's distribution, and the response on its scale."""
    from scipy import stats

    size, y = _sizes(block), block.y
    if isinstance(family, Gamma):
        return stats.gamma(size / dispersion, scale=mu * dispersion / size), y
    if isinstance(family, InverseGaussian):
        return stats.invgauss(mu * dispersion / size, scale=size / dispersion), y
    if not is_discrete(family):
        return stats.norm(mu, np.sqrt(dispersion / size)), y
    total, binomial = size * y, isinstance(family, Binomial)
    # Proportions are often stored rounded, and the fit allows them the same slack.
    whole = (np.abs(total - np.round(total)) <= 1e-3) & is_whole(size) if binomial else is_whole(total)
    if not whole[block.prior > 0].all():
        raise DataError(
            "Quantile residuals need whole counts, but the response times its weights is not whole in every row. "
            "Use plot('binned_residuals'), or another type of residual."
        )
    if binomial:
        return stats.binom(np.round(size), mu), np.round(total)
    if isinstance(family, NegativeBinomial):
        return stats.nbinom(size * family.theta, family.theta / (family.theta + mu)), np.round(total)
    return stats.poisson(size * mu), np.round(total)
