"""The Hessian swept on the selected columns, and many homotopies that start from it at once.

A homotopy holds one value for each column: its coefficient if it is selected, and otherwise its correlation. As the
linear term of the objective moves, the values move linearly until a coefficient reaches 0 or a correlation reaches
the penalty. That event is one sweep, which is kept as a rank-one term, so the shared tableau never changes.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.lasso.core.problem import Problem
from glmdiag.models.lasso.core.solve import DEPENDENT, Solution, leading_factor, require_room, solved

_ALWAYS_STORED = 500  # columns
_MOST_REMEMBERED = 1 << 23  # numbers, in the rows of a tableau that is not stored
_ROOM = 32  # for rank-one terms, at first
_NO_RATE = 1e-10  # of the move's size: a rate below this is rounding


class Tableau:
    """Everything here is in units in which the Hessian has a unit diagonal: beta is the problem's times `root`."""

    def __init__(self, problem: Problem, solution: Solution, waiting: BoolArray) -> None:
        self.curvature, self.pull = solution.terms.curvature, -solution.terms.slope
        self.root = np.sqrt(np.einsum("i,ij,ij->j", self.curvature, problem.Z, problem.Z) + problem.l2)
        self.root[self.root == 0] = 1.0
        self.Z, self.l1, self.l2 = problem.Z / self.root, problem.l1 / self.root, problem.l2 / self.root**2
        self.beta, self.correlations = solution.beta * self.root, solution.correlations / self.root
        self.tolerance, self.free = solution.tolerance / self.root, problem.free
        self.selected = (self.beta != 0) | self.free
        self.is_stored = len(self.beta) <= max(len(self.Z), _ALWAYS_STORED)
        at_rest = np.where(waiting, np.copysign(self.l1, self.correlations), self.correlations)
        self.values = np.where(self.selected, self.beta, at_rest)

        self._known_rows: dict[int, Array] = {}
        self._held = np.flatnonzero(self.selected)
        require_room(len(self._held), len(self.beta))
        rows = self._hessian_rows(self._held)
        factor = leading_factor(rows[:, self._held])
        self.exists = len(factor) == len(self._held)
        if self.exists:
            rows[:, self._held] = -np.eye(len(factor))
            self._swept_rows = solved(factor, rows)

    def _hessian_rows(self, columns: IntArray) -> Array:
        rows = (self.Z[:, columns].T * self.curvature) @ self.Z
        rows[np.arange(len(columns)), columns] += self.l2[columns]
        return rows

    @cached_property
    def hessian(self) -> Array:
        rooted = self.Z * np.sqrt(self.curvature)[:, None]
        return rooted.T @ rooted + np.diag(self.l2)

    def rates(self, moves: Array) -> Array:
        """How the values follow each row of `moves`, a change of minus the gradient."""
        return moves * ~self.selected - moves[:, self._held] @ self._swept_rows

    def responses(self, combination: Array) -> Array:
        """By case, how ``combination @ values`` follows a unit more of its pull, while no event is met."""
        weights = combination * ~self.selected
        weights[self._held] = -(self._swept_rows @ combination)
        return self.Z @ weights

    @cached_property
    def inflation(self) -> float:
        """The largest variance inflation factor among the selected columns."""
        return float(np.max(-self._swept_rows[:, self._held].diagonal(), initial=1.0))

    @cached_property
    def leverages(self) -> Array:
        """The hat values of the selected columns."""
        held = self.Z[:, self._held]
        return -self.curvature * np.einsum("ij,ij->i", held @ self._swept_rows[:, self._held], held)

    def rows(self, columns: IntArray) -> Array:
        """Rows of the swept Hessian, which is symmetric."""
        if self.is_stored:
            return self._whole[columns]
        known = self._known_rows  # threads may both compute a row, which does no harm
        if len(known) * len(self.beta) > _MOST_REMEMBERED:
            known = self._known_rows = {}
        if new := [column for column in np.unique(columns).tolist() if column not in known]:
            known.update(zip(new, self._swept(np.array(new), self._hessian_rows(np.array(new))), strict=True))
        return np.array([known[column] for column in columns.tolist()]).reshape(len(columns), len(self.beta))

    @cached_property
    def _whole(self) -> Array:
        return self._swept(np.arange(len(self.beta)), self.hessian)

    def _swept(self, columns: IntArray, hessian_rows: Array) -> Array:
        rows, held = self.rates(hessian_rows), self.selected[columns]
        rows[held] = self._swept_rows[np.searchsorted(self._held, columns[held])]
        return rows


class Step(NamedTuple):
    """One linear piece of some homotopies. All but the first two members are for those that met an event."""

    length: Array
    met: BoolArray
    columns: IntArray
    rates: Array  # on the next piece
    gain: Array  # the rise of ``move' H^-1 move`` over the selected columns


class Homotopies:
    def __init__(self, tableau: Tableau, count: int) -> None:
        self.tableau, width = tableau, len(tableau.beta)
        signs, selected = np.sign(tableau.beta) * ~tableau.free, tableau.selected
        self.values, self.signs = (
            np.tile(tableau.values, (count, 1)),
            np.tile(signs.astype(np.int8), (count, 1)),
        )
        self._low = np.tile(np.where(selected, np.where(signs > 0, 0, -np.inf), -tableau.l1), (count, 1))
        self._high = np.tile(np.where(selected, np.where(signs < 0, 0, np.inf), tableau.l1), (count, 1))
        self.l1 = np.broadcast_to(tableau.l1, (count, width))
        self.failed = np.zeros(count, bool)
        self._budget = 100 + 10 * min(tableau.Z.shape)  # events in one homotopy
        # Homotopy i's tableau is the shared one less sum_t factors[i, t] vectors[t, i] vectors[t, i]'.
        self._vectors, self._factors = np.empty((_ROOM, count, width)), np.zeros((_ROOM, count))
        self._counts = np.zeros(count, int)

    def selected(self, which: IntArray | slice) -> BoolArray:
        return (self.signs[which] != 0) | self.tableau.free

    def set_penalties(self, l1: Array) -> None:
        """Each correlation keeps its share of the penalty, which leaves a residual for `follow` to remove."""
        waiting = ~self.selected(slice(None))
        ratios = np.divide(l1, self.l1, out=np.ones_like(l1), where=waiting)
        self.values, self._low, self._high = self.values * ratios, self._low * ratios, self._high * ratios
        self.l1 = l1

    def step(self, which: IntArray, rates: Array, sizes: Array, limit: Array) -> Step:
        """Move as far as `limit`, or to the first event, which is then taken. Ties go to the first column."""
        values, high, low = self.values[which], self._high[which], self._low[which]
        for bound in (high, low):
            bound -= values
            bound /= rates
        room = np.maximum(high, low, out=high)
        room[np.abs(rates, out=low) <= _NO_RATE * sizes[:, None]] = np.inf
        columns = np.maximum(room, 0.0, out=room).argmin(axis=1)
        nearest = room[np.arange(len(which)), columns]
        met, length = nearest < limit, np.minimum(nearest, limit)
        self.failed[which[~np.isfinite(length)]] = True
        values += np.multiply(rates, np.where(np.isfinite(length), length, 0.0)[:, None], out=low)
        self.values[which] = values
        met &= ~self.failed[which]
        return Step(length, met, columns[met], *self._sweep(which[met], columns[met], rates[met]))

    def follow(self, which: IntArray, moves: Array) -> None:
        """Go the whole way along a change of minus the gradient."""
        selected = self.selected(which)
        held = moves * selected
        columns = np.flatnonzero(selected.any(axis=0))
        vectors, factors = self._terms(which)
        rates = moves - held - held[:, columns] @ self.tableau.rows(columns)
        rates += np.einsum("ti,tij->ij", factors * np.einsum("tij,ij->ti", vectors, held), vectors)
        rates += 2 * held * ~self.tableau.selected
        sizes, left = np.abs(moves).max(axis=1), np.ones(len(which))
        while len(which):
            step = self.step(which, rates, sizes, left)
            which, rates, sizes, left = (
                which[step.met],
                step.rates,
                sizes[step.met],
                (left - step.length)[step.met],
            )

    def subtract(self, which: IntArray, vectors: Array, factors: Array) -> None:
        """Take a rank-one term off each tableau."""
        places = self._counts[which]
        if places.max(initial=0) == len(self._factors):
            self._vectors = np.concatenate([self._vectors, np.empty(self._vectors.shape)])
            self._factors = np.concatenate([self._factors, np.zeros(self._factors.shape)])
        self._vectors[places, which], self._factors[places, which] = vectors, factors
        self._counts[which] += 1

    def _terms(self, which: IntArray) -> tuple[Array, Array]:
        counts = self._counts[which]
        most = counts.max(initial=0)
        vectors = self._vectors[:most, which]
        vectors[np.arange(most)[:, None] >= counts] = 0.0  # never written
        return vectors, self._factors[:most, which]

    def _sweep(self, which: IntArray, columns: IntArray, rates: Array) -> tuple[Array, Array]:
        if not len(which):
            return rates, np.zeros(0)
        each, signs = np.arange(len(which)), self.signs[which, columns]
        entering, rate = signs == 0, rates[each, columns]
        vectors, factors = self._terms(which)
        swept = self.tableau.rows(columns)
        if len(vectors):
            swept -= np.einsum("ti,tij->ij", factors * vectors[:, each, columns], vectors)
        swept[each, columns] -= (
            2.0 * (self.tableau.selected[columns] != ~entering) * np.where(entering, -1, 1)
        )
        pivot, way = swept[each, columns], np.where(entering, 1.0, -1.0)
        self.failed[which[~(way * pivot > DEPENDENT) | (self._counts[which] > self._budget)]] = True
        swept[each, columns] -= way
        self.subtract(which, swept, 1 / pivot)

        l1, rising = self.l1[which, columns], rate > 0
        self.signs[which, columns] = np.where(entering, np.where(rising, 1, -1), 0)
        self.values[which, columns] = signs * l1
        self._low[which, columns] = np.where(entering, np.where(rising, 0, -np.inf), -l1)
        self._high[which, columns] = np.where(entering, np.where(rising, np.inf, 0), l1)
        rates -= swept * (rate / pivot)[:, None]
        return rates, rate * rate / pivot
