"""Half the unit deviance, with its derivatives in the score, for the three commonest families and their own links."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from glmdiag._typing import Array


class Terms(NamedTuple):
    """The loss and its first two derivatives."""

    value: Array
    slope: Array
    curvature: Array  # observed; negative for some rows under some links


def squared_terms(eta: Array, y: Array) -> Terms:
    residual = eta - y
    return Terms(0.5 * residual**2, residual, np.ones_like(residual))


def poisson_terms(eta: Array, y: Array) -> Terms:
    mu = np.exp(eta)
    return Terms(xlogy(y, y) - y * eta - (y - mu), mu - y, mu)


def logit_terms(eta: Array, y: Array) -> Terms:
    # Everything comes from one exponential, that of the less likely outcome's log odds.
    odds = np.exp(-np.abs(eta))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    miss: Array = ~np.signbit(eta) - y
    slope = miss - np.copysign(rarer, eta)
    return Terms(np.log1p(odds) + miss * eta - entropy(y), slope, rarer * likelier)


def entropy(y: Array) -> Array | float:
    """The entropy of each proportion; binary data, the common case, skip the logarithms."""
    return -xlogy(y, y) - xlogy(1 - y, 1 - y) if np.vdot(y, 1 - y) else 0.0
