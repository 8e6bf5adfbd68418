"""The standard errors of Hendricks and Koenker, which quantreg's ``summary.rq`` calls "nid"."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import ndtri

from glmdiag._typing import Array
from glmdiag.models.piecewise.core.data import WhitenedData
from glmdiag.protocol import Status

_NO_SPREAD = 1.5e-8  # relative to the response's scale


def bandwidth(tau: float, count: float) -> float:
    """Hall and Sheather's, halved until it fits either side of `tau`."""
    normal = ndtri(tau)
    density = np.exp(-(normal**2) / 2) / np.sqrt(2 * np.pi)
    width = (ndtri(0.975) ** 2 * 1.5 * density**2 / (2 * normal**2 + 1) / count) ** (1 / 3)
    while width >= min(tau, 1 - tau):
        width /= 2
    return float(width)


class _Sandwich(NamedTuple):
    """In the solver's columns."""

    bread: Array  # the inverse of H, in the directions where it has one
    blind: Array  # as columns, the other directions
    information: Array  # (n,) each case's weight in H, per unit of its case weight
    spread: Array  # (n,) the same in the meat


@dataclass(frozen=True, eq=False)
class NidWald:
    """A `protocol.Wald`: ``tau (1 - tau) H^-1 X'W^2X H^-1`` with ``H = X'W F X``.

    F holds each case's density at its quantile: 2h over the distance between the fits at ``tau +- h``, or 0 where
    those meet or cross. Case weights count as frequencies.
    """

    data: WhitenedData
    weights: Array
    case_weights: Array
    fit_at: Callable[[float], Any]  # the model at another quantile
    kind, caveat, convention = "nid", "", ""

    def otherwise(self) -> None:
        return None

    @property
    def _count(self) -> float:
        return float(self.case_weights[self.weights > 0].sum())

    @property
    def df(self) -> float:
        return self._count - len(self.data.columns)

    @property
    def without_density(self) -> int:
        """How many cases have a density of 0."""
        return int(
            np.count_nonzero((self._sandwich.information == 0) & (self.weights * self.case_weights > 0))
        )

    @property
    def is_unique(self) -> bool:
        """Whether the fits that the densities come from are unique."""
        return all(fit.status == Status.NOT_CONVERGED or fit.is_unique for fit in self._either_side)

    @cached_property
    def _either_side(self) -> list[Any]:
        """The fits at ``tau -+ h``; none if there are no degrees of freedom."""
        tau = self._tau
        return [self.fit_at(tau + side * bandwidth(tau, self._count)) for side in (-1, 1) if self.df > 0]

    @property
    def _tau(self) -> float:
        return cast(float, self.data.loss.tau)

    @cached_property
    def _sandwich(self) -> _Sandwich:
        tau, design, density = self._tau, self.data.design, np.zeros(len(self.weights))
        if self._either_side:
            low, high = self._either_side
            distance = np.nan_to_num(high.scores - low.scores)
            least = max(_NO_SPREAD * self.data.hinges.scale, low.threshold, high.threshold)
            if ((distance > least) & (distance < 100 * least)).any() and not self.is_unique:
                least *= 100  # the choice among optima is less accurate than a vertex
            width = 2 * bandwidth(tau, self._count)
            np.divide(width, distance, out=density, where=(distance > least) & low.active)
        rows = design[density > 0]
        variances, directions = np.linalg.eigh(rows.T @ rows)
        seen = variances > 1e-11 * len(design)
        known, blind = directions[:, seen], directions[:, ~seen]
        information = self.weights * density
        hessian = known.T @ (design.T * (self.case_weights * information)) @ design @ known
        # A case that needs a blind direction has a coefficient to itself, and is taken to say nothing of the rest.
        outside = np.linalg.norm(design @ blind, axis=1) > 1e-5
        spread = tau * (1 - tau) * np.where(outside, 0.0, self.weights**2)
        return _Sandwich(known @ np.linalg.solve(hessian, known.T), blind, information, spread)

    def _influences(self, contrasts: Array) -> Array:
        """(n, k) ``x' H^-1 c`` for the contrasts in the rows of `contrasts`; NaN for one that H does not determine."""
        pulled = self.data.in_data_units(np.eye(len(self.data.columns))) @ contrasts.T
        unknown = np.linalg.norm(self._sandwich.blind.T @ pulled, axis=0) > 1e-7 * np.linalg.norm(
            pulled, axis=0
        )
        return np.where(unknown, np.nan, self.data.design @ (self._sandwich.bread @ pulled))

    @cached_property
    def covariance(self) -> Array:
        influences = self._influences(np.eye(1 + self.data.X.shape[1]))
        return (influences.T * (self.case_weights * self._sandwich.spread)) @ influences

    def variance(self, contrast: Array) -> float:
        return float(
            (self.case_weights * self._sandwich.spread) @ self._influences(contrast[None])[:, 0] ** 2
        )

    def variance_derivatives(self, contrast: Array) -> tuple[Array, Array]:
        """The fits at ``tau +- h`` are steps too, so a weight acts through the sums and the bandwidth alone."""
        sandwich, design, own = self._sandwich, self.data.design, self._influences(contrast[None])[:, 0]
        back = design @ (sandwich.bread @ ((self.case_weights * sandwich.spread * own) @ design))
        by_weight = sandwich.spread * own**2 - 2 * sandwich.information * own * back
        by_weight += 2 * self.variance(contrast) / (3 * self._count)
        return np.zeros(len(contrast)), np.where(self.weights * self.case_weights > 0, by_weight, 0.0)
