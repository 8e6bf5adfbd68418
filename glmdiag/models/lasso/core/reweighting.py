"""Exact fits with one case reweighted, for many cases at once.

Under least squares, lowering a case's weight gives the same fit as moving its response towards its own score. That
leaves the Hessian alone, so the fit is piecewise linear in the move, even at leverage 1. Other families follow the
same path on their quadratic expansion, and then correct it until the true optimality conditions hold.
"""

from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import pieces_of
from glmdiag.models.lasso.core.problem import FAMILIES, Problem
from glmdiag.models.lasso.core.tableau import Homotopies, Tableau
from glmdiag.models.lasso.core.taylor import Taylor
from glmdiag.models.lasso.core.ties import NEAR, Ties

SCORES_AT_ONCE = 1 << 20

_TOLERANCE = 1e-10  # on the optimality conditions, relative to the case's own term in the gradient
_LEAST_SLACK = 1e-6  # of 1 - leverage at the end of a path
_PASSES = 30
_SLOWEST = 0.6  # of the residual, left by a pass; beyond this a refit is quicker


class Events(NamedTuple):
    """Columns that enter or leave along some paths, each path's in order of falling omega."""

    path: IntArray
    omega: Array
    column: IntArray
    entered: BoolArray

    @classmethod
    def joined(cls, parts: "list[Events]") -> "Events":
        empty = cls(np.zeros(0, int), np.zeros(0), np.zeros(0, int), np.zeros(0, bool))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def at(self, chosen: Array) -> "Events":
        return Events(*(each[chosen] for each in self))


class Solved(NamedTuple):
    changes: Array  # of beta
    signs: Array
    optimal: BoolArray  # the certificate: whether the optimality conditions hold
    untied: BoolArray  # whether it is seen to have no ties but those of the full fit


class Reweighting:
    """The weight of ``cases[j]`` is multiplied by ``omega[j]``."""

    def __init__(self, problem: Problem, tableau: Tableau, cases: IntArray, omega: Array) -> None:
        self._problem, self._tableau, self._cases, self._lost = problem, tableau, cases, 1 - omega
        self._rows, self._paths = tableau.Z[cases], Homotopies(tableau, len(cases))
        self._pull, self._curvature = tableau.pull[cases], tableau.curvature[cases]
        self._sizes = np.abs(self._rows).max(axis=1)
        # The homotopy's parameter is how much of the case's pull has been taken away.
        self._rates = tableau.rates(self._rows * np.where(self._pull > 0, -1.0, 1.0)[:, None])
        self._spread = np.abs(np.einsum("ij,ij->i", self._rates, self._rows * tableau.selected))  # z' H^-1 z

    @property
    def failed(self) -> BoolArray:
        return self._paths.failed

    def follow_expansion(self) -> Events:
        """Follow each path of the quadratic expansion to its end."""
        which, rates, events = np.arange(len(self._cases)), self._rates, []
        taken, pull = (
            np.zeros(len(which)),
            np.abs(self._pull),
        )  # `pull` is what the case would have at full weight
        while len(which):
            lost, leverage = self._lost[which], self._curvature[which] * self._spread[which]
            gap, slack = np.maximum(lost * pull[which] - taken[which], 0.0), 1 - lost * leverage
            limit = np.where(gap > 0, np.where(slack > 1e-12, gap / slack, np.inf), 0.0)
            step = self._paths.step(which, rates, self._sizes[which], limit)
            taken[which] += step.length
            pull[which] += step.length * leverage
            which, rates = which[step.met], step.rates
            self._rates[which] = rates
            self._spread[which] += step.gain
            entered = self._paths.signs[which, step.columns] != 0
            events.append(
                Events(which, np.maximum(1 - taken[which] / pull[which], 0.0), step.columns, entered)
            )
        return Events.joined(events)

    def solve(self, ties: Ties, taylor: Taylor | None, scales: Array | None = None) -> Solved:
        """`scales` gives each fit its own penalty, as `LassoData.scale` does."""
        tableau, paths, count = self._tableau, self._paths, len(self._cases)
        self.follow_expansion()
        downdate = self._lost * self._curvature
        slack = 1 - downdate * self._spread
        paths.failed |= ~(slack > _LEAST_SLACK)
        more_l2, own = None, _TOLERANCE * self._lost * np.abs(self._pull) * self._sizes
        if scales is not None:
            l1, l2 = self._problem.penalties(scales)
            paths.set_penalties(l1 / tableau.root)
            more_l2 = l2 / tableau.root**2 - tableau.l2
        # A residual says less about the scores where the Hessian is nearly singular, so the passes go further.
        aim = 1.0 if self._problem.is_quadratic else min(1.0, 10 / np.sqrt(tableau.inflation))

        changes, (optimal, untied) = np.zeros(paths.values.shape), np.zeros((2, count), bool)
        which, before = np.arange(count), np.full(count, np.inf)
        for number in range(_PASSES + 1):
            at = which if number else slice(None)
            values, selected, l1 = paths.values[at], paths.selected(at), paths.l1[at]
            beta = values * selected
            changes[at] = beta - tableau.beta
            residual = (
                self._correlations(which, changes[at], taylor, aim) - (values - beta) - l1 * paths.signs[at]
            )
            if more_l2 is not None:
                residual -= more_l2[at] * beta
            tolerance = 2 * tableau.tolerance + 1e-300 + own[at, None]
            worst = (np.abs(residual) / tolerance / (1 + NEAR * ties.waiting)).max(axis=1)
            optimal[at] = (worst <= 1) & ~paths.failed[at]
            # A coefficient near 0, or a correlation near the penalty, may be a tie.
            near = np.abs(np.abs(values) - l1 * ~selected) <= NEAR * tolerance
            untied[at] = _has_no_new_ties(near & ~tableau.free, selected, ties)
            going = (worst > aim) & ~paths.failed[at] & ((worst < _SLOWEST * before[at]) | (number < 4))
            before[at], which = worst, which[going]
            if not len(which) or number == _PASSES:
                break
            if not number:
                paths.subtract(which, self._rates[which], (downdate / slack)[which])
            paths.follow(which, residual[going])
        return Solved(changes / tableau.root, paths.signs, optimal, untied)

    def _correlations(self, which: IntArray, changes: Array, taylor: Taylor | None, aim: float) -> Array:
        """Those of the reweighted problems, from their definition and not from the sweeps."""
        problem, tableau = self._problem, self._tableau
        if problem.is_quadratic and tableau.is_stored:
            moves = np.einsum("ij,ij->i", self._rows[which], changes)
            return self._expanded(which, changes, self._pull[which] - self._curvature[which] * moves)
        result, by_rows = np.empty(changes.shape), np.arange(len(which))
        if taylor is not None:
            holds = taylor.holds_for(changes, aim)
            own, near, by_rows = which[holds], changes[holds], by_rows[~holds]
            scores = np.einsum("ij,ij->i", self._rows[own], tableau.beta + near)
            pulls = self._pulls(scores, self._cases[own])
            result[holds] = self._expanded(own, near, pulls) - taylor.beyond_linear(near)
        for part in pieces_of(len(by_rows), max(SCORES_AT_ONCE // len(tableau.Z), 16)):
            result[by_rows[part]] = self._by_rows(which[by_rows[part]], tableau.beta + changes[by_rows[part]])
        return result

    def _expanded(self, which: IntArray, changes: Array, pulls: Array) -> Array:
        """To first order in the changes, but for the cases' own `pulls`."""
        lost = (self._lost[which] * pulls)[:, None] * self._rows[which]
        return self._tableau.correlations - changes @ self._tableau.hessian - lost

    def _by_rows(self, which: IntArray, beta: Array) -> Array:
        tableau, moved = self._tableau, np.flatnonzero(beta.any(axis=0))
        pulls = self._pulls(beta[:, moved] @ tableau.Z[:, moved].T, slice(None))
        pulls[np.arange(len(which)), self._cases[which]] *= 1 - self._lost[which]
        return pulls @ tableau.Z - tableau.l2 * beta

    def _pulls(self, linear: Array, cases: IntArray | slice) -> Array:
        problem = self._problem
        means = FAMILIES[problem.data.family].mean((linear + problem.offset[cases]) * problem.used[cases])
        return problem.weights[cases] * (problem.y[cases] - means)


def first_rates(tableau: Tableau, moves: Array) -> Array:
    """The one-sided derivative of beta along each change of minus the gradient; NaN if it cannot be found.

    At a kink, events of no length come first.
    """
    paths, rates, sizes = Homotopies(tableau, len(moves)), tableau.rates(moves), np.abs(moves).max(axis=1)
    which = np.flatnonzero(sizes)
    while len(which):
        step = paths.step(which, rates[which], sizes[which], np.full(len(which), 1e-300))
        which = which[step.met]
        rates[which] = step.rates
    rates[paths.failed] = np.nan
    return rates * paths.selected(slice(None)) / tableau.root


def _has_no_new_ties(near: BoolArray, selected: BoolArray, ties: Ties) -> BoolArray:
    """The full fit's ties carry over, and change no score, so long as their selected columns stay selected."""
    old = ties.waiting & ties.columns
    if not old.any():
        return np.asarray(~near.any(axis=1))
    intact = (selected == ~old)[:, ties.columns].all(axis=1)
    return ~(near & ~(old & intact[:, None])).any(axis=1)
