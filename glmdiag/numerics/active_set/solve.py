"""Fitting: from a warm start to an exact optimum, certified by its duality gap."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import Progress, Work, single_threaded_blas
from glmdiag.numerics.active_set import start
from glmdiag.numerics.active_set.ascent import ascend, refine
from glmdiag.numerics.active_set.state import (
    BASIS_FULL,
    DONE,
    GAP_LIMIT,
    Basis,
    DualIterate,
    DualQP,
    clearly_free,
    copy_basis,
    depth,
    members_of,
    new_direction,
    sides,
    trimmed,
)

_FLOPS_PER_CALL = 300_000_000  # Ctrl-C takes effect between calls
_REFINEMENTS = 6  # times to re-solve from the sets before the gap decides
_FEW_ROWS = 100  # below this, the exact steps are quicker than the smoothed start


@dataclass(frozen=True, eq=False)
class DualSolution:
    """An optimum, over the distinct rows. Its arrays are never changed."""

    problem: DualQP
    basis: Basis
    iterate: DualIterate
    excess: Array  # linear: X'a - lam beta, which is rounding error
    intercept_slack: float  # half the width of the interval of optimal intercepts
    objective: float
    gap: float  # relative
    steps: int

    @property
    def certified(self) -> bool:
        """Whether the duality gap is small enough; False for NaN."""
        return self.gap <= GAP_LIMIT


def far_rows(problem: DualQP) -> IntArray:
    """The rows whose targets are so far out that their residuals lose the digits of their scores."""
    return np.flatnonzero(np.abs(problem.target) > 1e3 * problem.scale)


def scores_of(problem: DualQP, iterate: DualIterate) -> Array:
    """The score of each row."""
    scores, far = iterate.residual + problem.target, far_rows(problem)
    weights = iterate.coef[1:] if problem.linear else problem.y * iterate.dual / problem.lam
    scores[far] = iterate.coef[0] + problem.rows[far] @ weights
    return scores


def gap_scale(problem: DualQP, iterate: DualIterate) -> float:
    """The size of score to which a gap is relative. Scores far beyond `scale` have rounding errors to match."""
    return max(problem.scale, 1e-6 * float(np.abs(iterate.residual + problem.target).max()))


def gap_floor(upper: Array) -> float:
    """The least divisor of a duality gap: 1, unless all of the weights are smaller."""
    return min(1.0, float(upper.max()))


def intercept_interval(knots: Array, y: Array, weights: Array, floor: float) -> tuple[float, float]:
    """The minimisers in b of the weighted loss, where ``knots = target - g``; an end may be infinite.

    The loss's slope starts at minus the sum of the highest signed duals, and rises at each knot by a dual's range.
    """
    counted = np.flatnonzero(weights)
    order = counted[np.argsort(knots[counted])]
    start = floor * weights[y < 0].sum() - weights[y > 0].sum()
    slopes = start + (1 - floor) * np.concatenate([[0.0], np.cumsum(weights[order])])
    ends, flat = np.concatenate([[-np.inf], knots[order], [np.inf]]), 1e-14 * weights.sum()
    return float(ends[np.searchsorted(slopes, -flat)]), float(ends[np.searchsorted(slopes, flat, "right")])


def solve(problem: DualQP, upper: Array, work: Work, near: DualIterate | None = None) -> DualSolution:
    """The optimum for rows of weight `upper`, whose loss must bound the intercept; see `DualSolution.certified`.

    `near` is the optimum of a similar problem, if one is known.
    """
    _compile(problem.linear)
    n, width = len(upper), len(problem.features) + 1
    # A fit's products are too small to gain from threads, which would then spin while the paths run.
    # Overflow ends in a gap of NaN.
    blas = single_threaded_blas() if near is None else nullcontext()
    with work.bar("Fitting") as progress, blas, np.errstate(all="ignore"):
        if near is not None:
            dual, coef = start.balanced(problem, near.dual, upper, near.residual), near.coef.copy()
        elif problem.linear and n > max(_FEW_ROWS, 2 * width):
            dual, coef = start.smoothed_fit(problem, upper, progress)
            dual = start.balanced(problem, dual, upper, coef[0] + problem.rows @ coef[1:] - problem.target)
        else:
            dual, coef = np.zeros(n), np.zeros(width)
        solution = _ActiveSetMethod(problem, dual, upper, coef, progress, warm=True).run()
        if solution.certified:
            return solution
        # The exact steps alone are slower, but never pass through a badly conditioned basis by accident.
        return _ActiveSetMethod(problem, np.zeros(n), upper, np.zeros(width), progress, warm=False).run()


@cache
def _compile(linear: bool) -> None:
    """Fit two rows, so that the time spent compiling does not bring up a progress bar."""
    rows, y = np.eye(2), np.array([-1.0, 1.0])
    problem = DualQP(linear, rows, rows, np.arange(2 * linear), y, y, 0.0, 1.0, 1.0, 1.0, 1e-11)
    quiet = Progress("", None, False)
    method = _ActiveSetMethod(problem, np.zeros(2), np.ones(2), np.zeros(1 + 2 * linear), quiet, warm=True)
    method.run()
    refine(problem, method.basis, method.iterate, new_direction(problem, method.basis), 0 * y, 0 * y)


class _ActiveSetMethod:
    """One run of the active-set method from feasible duals."""

    def __init__(
        self, problem: DualQP, dual: Array, upper: Array, coef: Array, progress: Progress, warm: bool
    ) -> None:
        self.problem, self.progress, self.least_tolerance = problem, progress, problem.tolerance
        self.iterate = DualIterate(
            dual, problem.floor * upper, upper, np.zeros(len(upper)), -problem.target, coef
        )
        self.steps = 0
        if warm and not problem.linear:
            if dual.any():
                self.iterate.residual[:] += self._g()
            start.improve_by_pairs(problem, self.iterate, progress)
        inside = depth(self.iterate)
        free = np.flatnonzero(inside > 0)
        self.basis = start.first_basis(problem, free[np.argsort(-inside[free])])
        self.abs_rows = np.abs(problem.rows) if problem.linear else np.empty((len(upper), 0))

    def run(self) -> DualSolution:
        """Alternate compiled pivots with re-solving from the sets, until the pivots find nothing to do."""
        refinements, most_steps = 0, 10_000 + 200 * len(self.iterate.upper)
        self._refresh()
        while refinements < _REFINEMENTS and self.steps < most_steps:
            self._refine()
            outcome, steps = self._ascend()
            self.steps += steps
            self.progress.advance()
            if outcome == BASIS_FULL:
                if len(self.basis.R) == len(self.iterate.upper):
                    break
                self.basis = copy_basis(self.problem, self.basis, len(self.basis.R) * 5 // 4 + 32)
            elif steps == 0 and not self._spoilt_by_far_rows():
                break
            refinements += outcome == DONE
            self._refresh()
        return self._finish()

    def _spoilt_by_far_rows(self) -> bool:
        """Whether the members are off the elbow, as they are after a step that had a far target among them."""
        off = np.abs(self.iterate.residual[members_of(self.basis)]).max(initial=0.0)
        return len(far_rows(self.problem)) > 0 and off > self.problem.tolerance

    def _g(self) -> Array:
        problem, iterate = self.problem, self.iterate
        weights = iterate.coef[1:] if problem.linear else problem.y * iterate.dual / problem.lam
        return problem.rows @ weights

    def _excess(self) -> Array:
        problem, iterate = self.problem, self.iterate
        if not problem.linear:
            return np.zeros(0)
        return problem.columns @ (problem.y * iterate.dual) - problem.lam * iterate.coef[1:]

    def _refresh(self) -> None:
        """Clear the rounding that steps pile up: in ``sum a``, the residuals and their tolerance."""
        problem, members = self.problem, members_of(self.basis)
        y, (dual, lower, upper, _, residual, coef) = problem.y, self.iterate
        if len(members):
            most_interior = members[depth(self.iterate)[members].argmax()]
            dual[most_interior] -= y[most_interior] * (y @ dual)
        np.clip(dual, lower, upper, out=dual)
        np.subtract(self._g(), problem.target, out=residual)
        if len(members):
            coef[0] = -residual[members].mean()
        residual += coef[0]
        if problem.linear:
            near_elbow = np.abs(residual) < problem.scale
            rounding = 1e-15 * np.max(self.abs_rows @ np.abs(coef[1:]), where=near_elbow, initial=0.0)
        else:
            rounding = 2e-16 * problem.magnitude / problem.lam * np.abs(dual).sum()
        self.problem = problem._replace(tolerance=float(self.least_tolerance + rounding))

    def _refine(self) -> None:
        problem, basis, iterate = self.problem, self.basis, self.iterate
        # A kernel basis can be nearly singular; correcting rounding error would then move the duals far.
        if problem.linear or np.abs(iterate.residual[members_of(basis)]).max(initial=0) > problem.tolerance:
            if basis.size[0] == 0:  # the step needs an anchor, and any weighted row will do
                basis.size[0] = 1
                basis.members[0] = np.where(iterate.upper > 0, abs(iterate.residual), np.inf).argmin()
            noise = 1e-15 * (np.abs(iterate.dual) @ self.abs_rows)
            refine(problem, basis, iterate, new_direction(problem, basis), self._excess(), noise)
            self._refresh()

    def _ascend(self) -> tuple[int, int]:
        problem, basis, iterate = self.problem, self.basis, self.iterate
        iterate.side[:] = sides(problem.y, iterate, basis)
        between = depth(iterate) > 0
        between[members_of(basis)] = False
        superbasic = np.flatnonzero(between)
        superbasic = superbasic[np.argsort(-np.abs(iterate.residual[superbasic]))]
        return ascend(problem, basis, iterate, new_direction(problem, basis), superbasic, _FLOPS_PER_CALL)

    def _finish(self) -> DualSolution:
        slack = self._centre_intercept()
        problem, iterate, excess = self.problem, self.iterate, self._excess()
        y, (dual, lower, upper, side, residual, coef) = problem.y, iterate
        side[:] = sides(y, iterate, self.basis)
        hinge, beyond = np.maximum(-y * residual, 0.0), np.maximum(y * residual, 0.0)
        if problem.linear:
            penalty = problem.lam / 2 * coef[1:] @ coef[1:]
        else:
            penalty = np.maximum((y * dual) @ (residual + problem.target - coef[0]) / 2, 0.0)
        objective = float(upper @ hinge - lower @ beyond + penalty)
        # Primal less dual objective, as a sum of terms that are each zero at the optimum.
        gap = (dual - lower) @ beyond + (upper - dual) @ hinge + excess @ excess / (2 * problem.lam)
        gap += abs(coef[0] * (y @ dual))
        losses = upper * hinge - lower * beyond
        losses[far_rows(problem)] = 0.0  # an outlier's loss must not excuse an error in the rest
        gap = float(gap / max(losses.sum() + penalty, gap_scale(problem, iterate) * gap_floor(upper)))
        return DualSolution(problem, trimmed(self.basis), iterate, excess, slack, objective, gap, self.steps)

    def _centre_intercept(self) -> float:
        """Equalise scores that differ only by rounding, centre the intercept, and give `intercept_slack`."""
        problem, (dual, lower, upper, _, residual, coef) = self.problem, self.iterate
        y, tolerance, scores = problem.y, problem.tolerance, scores_of(problem, self.iterate)
        constant = np.ptp(scores[upper > 0]) <= tolerance and np.ptp(scores) <= 100 * tolerance
        if constant:
            coef[0] = 0.0 if problem.linear else coef[0] - np.mean(scores)  # g can be a constant
            coef[1:] = 0.0
            residual[:] = -problem.target
        if not constant and clearly_free(self.iterate).any():
            return 0.0
        low, high = intercept_interval(-residual, y, upper, problem.floor)
        if not (constant or high - low > tolerance) or not np.isfinite(high - low):
            return 0.0
        coef[0] += (low + high) / 2
        residual += (low + high) / 2
        if high > low:  # no row is on the elbow
            dual[:] = np.where(y * residual < 0, upper, lower)
            self.basis.size[0] = 0
        return (high - low) / 2
