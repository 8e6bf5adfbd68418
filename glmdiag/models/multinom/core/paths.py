"""Exact reweighted and deleted fits of a multinomial logit: by the chord method, or failing that by a refit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.multinom.core.expansion import Expansion
from glmdiag.models.multinom.core.scores import LogOdds, differences, pair_contrasts
from glmdiag.models.multinom.core.taylor import ByTensors
from glmdiag.numerics.chord import Route, solve_by_chord
from glmdiag.numerics.removal import padded
from glmdiag.numerics.rows import gram, squared_norms
from glmdiag.protocol import PairDesign, Shifts

_NEARLY_SINGULAR = 1e-6  # a deletion that loses rank would look converged
_LARGEST_SET = 1 << 22  # numbers in its `Removal`


@dataclass(frozen=True)
class MultinomShifts:
    """See `protocol.LinearShifts`."""

    paths: "MultinomPaths"
    d: Array
    status: IntArray
    refitted: dict[int, Array]  # the changes of `coef`, for the fits that lose some

    @property
    def moves(self) -> Array:
        """Of beta."""
        return self.d @ self.paths.expansion.whitening.T

    def design(self) -> PairDesign:
        return PairDesign(self.paths.expansion.problem.Z, pair_contrasts(self.paths.predictor.pairs))

    def coef(self) -> Array:
        changes = self.paths.expansion.problem.to_coef(self.moves)
        for fit, change in self.refitted.items():
            changes[fit] = change
        return changes

    def scores(self, fits: slice) -> Array:
        expansion, predictor = self.paths.expansion, self.paths.predictor
        beta = expansion.problem.by_class(self.d[fits] @ expansion.whitening.T)
        return differences(expansion.problem.Z @ beta.mT, predictor.pairs)

    def score_of(self, cases: IntArray) -> Array:
        problem, predictor = self.paths.expansion.problem, self.paths.predictor
        return differences(
            np.einsum("fkr,fr->fk", problem.by_class(self.moves), problem.Z[cases]), predictor.pairs
        )

    def mean_square(self) -> Array:
        return np.einsum("kq,kq->k", self.d @ self.paths.mean_products, self.d)


@dataclass(frozen=True, eq=False)
class MultinomPaths:
    """See `protocol.Paths`."""

    expansion: Expansion
    predictor: LogOdds
    refit: Callable[[IntArray, Array], Any]
    shortcuts: Sequence[Route]

    @cached_property
    def mean_products(self) -> Array:
        """The matrix of `Shifts.mean_square`. Only finite scores count."""
        problem, whitening = self.expansion.problem, self.expansion.whitening
        counted = np.isfinite(self.predictor.scores) & (problem.data.weight > 0)[:, None]
        signs = pair_contrasts(self.predictor.pairs).T
        grams = np.array([gram(problem.Z, each / max(counted.sum(), 1)) for each in counted.T])
        products = np.einsum("pa,pb,prs->arbs", signs, signs, grams, optimize=True)
        return whitening.T @ products.reshape(len(whitening), -1) @ whitening

    @property
    def batch_size(self) -> int:
        problem = self.expansion.problem
        return int(
            np.clip(2**28 // (problem.count * problem.Z.size), 256 if len(self.shortcuts) > 1 else 4, 512)
        )

    def representatives(self, cases: IntArray) -> IntArray:
        return np.where(self.expansion.problem.data.weight[cases] > 0, cases, -1)

    def _none(self, count: int) -> MultinomShifts:
        d = np.zeros((count, self.expansion.whitening.shape[1]))
        return MultinomShifts(self, d, np.zeros(count, np.int8), {})

    def slopes(self, cases: IntArray) -> MultinomShifts:
        shifts = self._none(len(cases))
        shifts.d[:] = -self.expansion.problem.data.weight[cases, None] * self.expansion.gradients(cases)
        return shifts

    def at(self, cases: IntArray, omega: Array) -> MultinomShifts:
        shifts, moving = self._none(len(cases)), np.flatnonzero(omega < 1)
        self._fill(shifts, moving, cases[moving, None], 1 - omega[moving, None])
        return shifts

    def without(self, sets: Sequence[IntArray]) -> MultinomShifts:
        shifts = self._none(len(sets))
        for which, cases, share in padded(sets):
            self._fill(shifts, which, cases, share)
        return shifts

    def _fill(self, shifts: MultinomShifts, fits: IntArray, cases: IntArray, share: Array) -> None:
        expansion, problem = self.expansion, self.expansion.problem
        solved, size = np.zeros(len(fits), bool), problem.count * cases.shape[1] * len(expansion.beta)
        step = _LARGEST_SET // size
        for part in (
            np.split(np.arange(len(fits)), range(step, len(fits), step)) if step and len(fits) else ()
        ):
            with np.errstate(all="ignore"):
                removal = expansion.removal(cases[part], share[part])
                some = np.flatnonzero(
                    (removal.slack > _NEARLY_SINGULAR) & ~self._empty_a_class(cases[part], share[part])
                )
                removal, some = removal[some], part[some]
                start = removal.solve(removal.pull)
                if len(some) and self.shortcuts and isinstance(by_tensors := self.shortcuts[0], ByTensors):
                    start = by_tensors.first_guess(removal, start)
                shifts.d[fits[some]], solved[some] = solve_by_chord(expansion, self.shortcuts, removal, start)
        for each in np.flatnonzero(~solved):
            own = cases[each, share[each] > 0]
            self._refit(shifts, fits[each], own, problem.data.case[own] * (1 - share[each, share[each] > 0]))

    def _empty_a_class(self, cases: IntArray, share: Array) -> BoolArray:
        members = self.expansion.problem.own & (self.expansion.problem.data.weight > 0)
        sizes = members.sum(axis=1, keepdims=True)
        return np.asarray(
            (((members[:, cases] & (share == 1)).sum(axis=2) == sizes) & (sizes > 0)).any(axis=0)
        )

    def _refit(self, shifts: MultinomShifts, fit: int, cases: IntArray, weights: Array) -> None:
        expansion, refit = self.expansion, self.refit(cases, weights)
        estimate, before = refit.estimate, expansion.estimate
        same = estimate.converged and len(estimate.theta) == len(before.theta)
        if same and np.array_equal(refit.problem.present, expansion.problem.present):
            shifts.d[fit] = np.linalg.lstsq(expansion.whitening, refit.beta - expansion.beta)[0]
            return
        shifts.status[fit], shifts.d[fit] = refit.status, np.nan
        shifts.refitted[fit] = np.where(refit.undetermined, np.nan, refit.coef - self.predictor.coef)


@dataclass(frozen=True, eq=False)
class MultinomLikelihood:
    """`protocol.Cook` and `protocol.Likelihood`."""

    expansion: Expansion

    def distance(self, shifts: Shifts) -> Array:
        return self.curvature(shifts) / (2 * np.trace(self.expansion.information))

    def curvature(self, slopes: Shifts) -> Array:
        return 2 * squared_norms(_d(slopes))

    def displacement(self, shifts: Shifts) -> Array:
        return 2 * self.expansion.rise(_d(shifts))


def _d(shifts: Any) -> Array:
    """A first-order deletion holds slopes, and moves against them."""
    return shifts.d if isinstance(shifts, MultinomShifts) else -shifts.slopes.d
