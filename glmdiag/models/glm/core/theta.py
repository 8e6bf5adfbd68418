"""The negative binomial's theta by maximum likelihood, alternating with the coefficients as MASS::glm.nb."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import digamma, polygamma

from glmdiag._typing import Array
from glmdiag.errors import FitError
from glmdiag.models.glm.core.families import make_family
from glmdiag.models.glm.core.fit import Estimate, Problem
from glmdiag.models.glm.core.losses import Loss, make_loss
from glmdiag.numerics.rows import Block
from glmdiag.protocol import Status

_MAX_ROUNDS = 200
_POISSON_LIKE = 1e7  # theta over the mean count, beyond which the data cannot tell it from infinity


def estimate_theta(poisson: Problem, estimate: Estimate) -> tuple[Problem, Estimate]:
    """Go from the Poisson fit to the negative binomial one; or stay, if the counts are not overdispersed."""
    excess, squares, total, weight = poisson.rows.reduce(partial(_moments, poisson.loss, estimate))
    if estimate.status == Status.NOT_CONVERGED or not excess > 0:
        return poisson, estimate
    theta, current = squares / excess, estimate
    for _ in range(_MAX_ROUNDS):
        problem = replace(
            poisson, loss=make_loss(make_family("negative_binomial", theta), poisson.loss.link.name)
        )
        current = problem.solve(current)
        score, curvature = problem.rows.reduce(partial(_derivatives, problem.loss, current, theta))
        # A Newton step in log(theta), kept short, and uphill where the likelihood is not concave.
        bend = theta * curvature + score
        step = float(np.clip(-score / bend, -1, 1)) if bend < 0 else float(np.sign(score))
        # The score is a difference of terms far larger than itself once theta is large.
        if abs(step) < 1e-10 * max(1.0, theta) or abs(score) < 4e-16 * weight * (1 + abs(np.log(theta))):
            return problem, current
        theta *= np.exp(step)
        if theta > _POISSON_LIKE * total / weight:
            return poisson, estimate
    raise FitError("The estimate of theta did not settle. Give theta= a value, or use family='quasipoisson'.")


def theta_standard_error(problem: Problem, estimate: Estimate, theta: float) -> float:
    """From the observed information, the means held fixed. NaN if theta is not this fit's own estimate."""
    score, curvature = problem.rows.reduce(partial(_derivatives, problem.loss, estimate, theta))
    return float(1 / np.sqrt(-curvature)) if score**2 < -1e-8 * curvature else np.nan


def _means(loss: Loss, estimate: Estimate, block: Block) -> Array:
    return loss.link.mean(estimate.limit_scores(loss, block))


def _moments(loss: Loss, estimate: Estimate, block: Block) -> tuple[float, ...]:
    mu = _means(loss, estimate, block)
    terms = ((block.y - mu) ** 2 - block.y, mu**2, block.y, np.ones(len(block)))
    return tuple(block.weighted(term).sum() for term in terms)


def _derivatives(loss: Loss, estimate: Estimate, theta: float, block: Block) -> tuple[float, float]:
    y, mu = block.y, _means(loss, estimate, block)
    score = digamma(theta + y) - digamma(theta) - np.log1p(mu / theta) + (mu - y) / (mu + theta)
    trigammas = polygamma(1, theta + y) - polygamma(1, theta)
    curvature = trigammas + mu / (theta * (mu + theta)) - (mu - y) / (mu + theta) ** 2
    return block.weighted(score).sum(), block.weighted(curvature).sum()
