"""Fitting: from a rough start to an exact optimum, certified by its duality gap."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache

import numpy as np

from glmdiag._typing import Array
from glmdiag._work import Progress, Work, single_threaded_blas
from glmdiag.models.svm.core import start
from glmdiag.models.svm.core.ascent import ascend, settle
from glmdiag.models.svm.core.state import (
    DONE,
    GAP_LIMIT,
    OUT_OF_ROOM,
    Basis,
    Geometry,
    Point,
    clearly_free,
    copy_basis,
    members_of,
    new_direction,
    sides,
    trimmed,
)

_FLOPS_PER_CALL = 300_000_000  # Ctrl-C is heard between calls
_POLISHES = 6  # times to re-solve from the sets before leaving the verdict to the gap
_FEW_ROWS = 100  # below this, the exact steps are quicker than the smoothed start


@dataclass(frozen=True, eq=False)
class Solution:
    """An optimum, over the distinct rows. Its arrays are never changed."""

    geometry: Geometry
    basis: Basis
    point: Point
    excess: Array  # linear: X'a - lam beta, which is rounding error
    slack: float  # half the width of the interval of optimal intercepts
    objective: float
    gap: float  # relative
    steps: int

    @property
    def certified(self) -> bool:
        """Whether the duality gap is small enough; False for NaN."""
        return self.gap <= GAP_LIMIT


def gap_floor(cap: Array) -> float:
    """The least divisor of a duality gap: 1, unless all of the weights are smaller."""
    return min(1.0, float(cap.max()))


def intercept_interval(knots: Array, y: Array, weights: Array) -> tuple[float, float]:
    """The minimisers in b of the weighted hinge loss, where ``knots = y - g``; an end may be infinite.

    The loss's slope starts at minus the weight of the positive class, and rises by each weight at its knot.
    """
    counted = np.flatnonzero(weights)
    order = counted[np.argsort(knots[counted])]
    slopes = np.concatenate([[0.0], np.cumsum(weights[order])]) - weights[y > 0].sum()
    ends, flat = np.concatenate([[-np.inf], knots[order], [np.inf]]), 1e-14 * weights.sum()
    return float(ends[np.searchsorted(slopes, -flat)]), float(ends[np.searchsorted(slopes, flat, "right")])


def solve(geometry: Geometry, cap: Array, work: Work, near: Point | None = None) -> Solution:
    """The optimum for rows of weight `cap`, both classes among them; see `Solution.certified`.

    `near` is the optimum of a similar problem, if one is known.
    """
    _compile(geometry.linear)
    n, width = len(cap), len(geometry.features) + 1
    # A fit's products are too small to gain from threads, which would then spin while the paths run.
    # Overflow ends in a gap of NaN.
    blas = single_threaded_blas if near is None else nullcontext()
    with work.bar("Fitting") as progress, blas, np.errstate(all="ignore"):
        if near is not None:
            theta, coef = start.balanced(geometry.y, near.theta, cap, near.residual), near.coef.copy()
        elif geometry.linear and n > max(_FEW_ROWS, 2 * width):
            theta, coef = start.smoothed_fit(geometry, cap, progress)
            theta = start.balanced(geometry.y, theta, cap, coef[0] + geometry.rows @ coef[1:] - geometry.y)
        else:
            theta, coef = np.zeros(n), np.zeros(width)
        solution = _Search(geometry, theta, cap, coef, progress, rough=True).run()
        if solution.certified:
            return solution
        # The exact steps alone are slower, but never pass through a badly conditioned basis by accident.
        return _Search(geometry, np.zeros(n), cap, np.zeros(width), progress, rough=False).run()


@cache
def _compile(linear: bool) -> None:
    """Fit two rows, so that the time spent compiling does not bring up a progress bar."""
    rows, y = np.eye(2), np.array([-1.0, 1.0])
    geometry = Geometry(linear, rows, rows, np.arange(2 * linear), y, 1.0, 1.0, 1e-11)
    search = _Search(
        geometry, np.zeros(2), np.ones(2), np.zeros(1 + 2 * linear), Progress("", None, False), rough=True
    )
    search.run()
    settle(geometry, search.basis, search.point, new_direction(geometry, search.basis), 0 * y, 0 * y)


class _Search:
    """One run of the active-set method from feasible duals."""

    def __init__(
        self, geometry: Geometry, theta: Array, cap: Array, coef: Array, progress: Progress, rough: bool
    ) -> None:
        self.geometry, self.progress, self.least_tolerance = geometry, progress, geometry.tolerance
        self.point = Point(theta, cap, np.zeros(len(cap)), -geometry.y, coef)
        self.steps = 0
        if rough and not geometry.linear:
            if theta.any():
                self.point.residual[:] += self._g()
            start.improve_by_pairs(geometry, self.point, progress)
        depth = np.minimum(theta, cap - theta)
        free = np.flatnonzero(depth > 0)
        self.basis = start.first_basis(geometry, free[np.argsort(-depth[free])])
        self.sizes = np.abs(geometry.rows) if geometry.linear else np.empty((len(cap), 0))

    def run(self) -> Solution:
        """Alternate compiled pivots with re-solving from the sets, until the pivots find nothing to do."""
        polishes, most_steps = 0, 10_000 + 200 * len(self.point.cap)
        self._refresh()
        while polishes < _POLISHES and self.steps < most_steps:
            self._settle()
            outcome, steps = self._ascend()
            self.steps += steps
            self.progress.advance()
            if outcome == OUT_OF_ROOM:
                if len(self.basis.R) == len(self.point.cap):
                    break
                self.basis = copy_basis(self.geometry, self.basis, len(self.basis.R) * 5 // 4 + 32)
            elif steps == 0:
                break
            polishes += outcome == DONE
            self._refresh()
        return self._finish()

    def _g(self) -> Array:
        geometry, point = self.geometry, self.point
        return geometry.rows @ (
            point.coef[1:] if geometry.linear else geometry.y * point.theta / geometry.lam
        )

    def _excess(self) -> Array:
        geometry, point = self.geometry, self.point
        if not geometry.linear:
            return np.zeros(0)
        return geometry.columns @ (geometry.y * point.theta) - geometry.lam * point.coef[1:]

    def _refresh(self) -> None:
        """Clear the rounding that steps pile up: in ``sum a``, the residuals and their tolerance."""
        geometry, members = self.geometry, members_of(self.basis)
        y, (theta, cap, _, residual, coef) = geometry.y, self.point
        if len(members):
            roomiest = members[np.minimum(theta[members], (cap - theta)[members]).argmax()]
            theta[roomiest] -= y[roomiest] * (y @ theta)
        np.clip(theta, 0.0, cap, out=theta)
        np.subtract(self._g(), y, out=residual)
        if len(members):
            coef[0] = -residual[members].mean()
        residual += coef[0]
        if geometry.linear:
            rounding = 1e-15 * np.max(self.sizes @ np.abs(coef[1:]), where=np.abs(residual) < 1, initial=0.0)
        else:
            rounding = 2e-16 * geometry.spread / geometry.lam * theta.sum()
        self.geometry = geometry._replace(tolerance=float(self.least_tolerance + rounding))

    def _settle(self) -> None:
        geometry, basis, point = self.geometry, self.basis, self.point
        # A kernel basis can be nearly singular; chasing rounding error would then throw the duals about.
        if geometry.linear or np.abs(point.residual[members_of(basis)]).max(initial=0) > geometry.tolerance:
            if basis.size[0] == 0:  # the step needs an anchor, and any weighted row will do
                basis.size[0], basis.members[0] = (
                    1,
                    np.where(point.cap > 0, abs(point.residual), np.inf).argmin(),
                )
            noise = 1e-15 * (point.theta @ self.sizes)
            settle(geometry, basis, point, new_direction(geometry, basis), self._excess(), noise)
            self._refresh()

    def _ascend(self) -> tuple[int, int]:
        geometry, basis, point = self.geometry, self.basis, self.point
        point.side[:] = sides(geometry.y, point.theta, point.cap, basis)
        stray = (point.theta > 0) & (point.theta < point.cap)
        stray[members_of(basis)] = False
        strays = np.flatnonzero(stray)
        strays = strays[np.argsort(-np.abs(point.residual[strays]))]
        return ascend(geometry, basis, point, new_direction(geometry, basis), strays, _FLOPS_PER_CALL)

    def _finish(self) -> Solution:
        slack = self._centre_intercept()
        geometry, point, excess = self.geometry, self.point, self._excess()
        y, (theta, cap, side, residual, coef) = geometry.y, point
        side[:] = sides(y, theta, cap, self.basis)
        hinge, beyond = np.maximum(-y * residual, 0.0), np.maximum(y * residual, 0.0)
        if geometry.linear:
            penalty = geometry.lam / 2 * coef[1:] @ coef[1:]
        else:
            penalty = np.maximum((y * theta) @ (residual + y - coef[0]) / 2, 0.0)
        objective = float(cap @ hinge + penalty)
        # Primal less dual objective, as a sum of terms that are each zero at the optimum.
        gap = theta @ beyond + (cap - theta) @ hinge + excess @ excess / (2 * geometry.lam)
        gap += abs(coef[0] * (y @ theta))
        relative = float(gap / max(objective, gap_floor(cap)))
        return Solution(geometry, trimmed(self.basis), point, excess, slack, objective, relative, self.steps)

    def _centre_intercept(self) -> float:
        """Level scores that differ only by rounding, centre the intercept, and give `Solution.slack`."""
        y, tolerance, (theta, cap, _, residual, coef) = self.geometry.y, self.geometry.tolerance, self.point
        constant = np.ptp((residual + y)[cap > 0]) <= tolerance and np.ptp(residual + y) <= 100 * tolerance
        if constant:
            coef[0] = 0.0 if self.geometry.linear else coef[0] - np.mean(residual + y)  # g can be a constant
            coef[1:] = 0.0
            residual[:] = -y
        if not constant and clearly_free(self.point).any():
            return 0.0
        low, high = intercept_interval(-residual, y, cap)
        if not (constant or high - low > tolerance) or not np.isfinite(high - low):
            return 0.0
        coef[0] += (low + high) / 2
        residual += (low + high) / 2
        if high > low:  # no row is on the elbow
            theta[:] = np.where(y * residual < 0, cap, 0.0)
            self.basis.size[0] = 0
        return (high - low) / 2
