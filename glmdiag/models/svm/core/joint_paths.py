"""The case-weight paths of a one-against-one SVM: those of the machines of each case's class, together."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag.models.svm.core.machines import Machines
from glmdiag.numerics.active_set.data import distinct_rows
from glmdiag.numerics.active_set.paths import HingePaths, unpickle_once
from glmdiag.protocol import Knots, PairDesign, Shifts, Status

_BATCH_FLOATS = 4_000_000


class Change(NamedTuple):
    """Of one machine's coefficients, in some fits of a batch."""

    pair: int
    fits: IntArray
    coef: Array


@dataclass(frozen=True)
class JointShifts:
    """See `protocol.Shifts`. A machine that has no `Change` in a fit stays as it is."""

    machines: Machines
    status: IntArray
    changes: Sequence[Change]

    def coef(self) -> Array:
        result = np.zeros((len(self.status), self.machines.parts[-1].coef.stop))
        for pair, fits, coef in self.changes:
            result[fits, self.machines.parts[pair].coef] = coef
        return result

    def scores(self, fits: slice) -> Array:
        start, stop, _ = fits.indices(len(self.status))
        result = np.zeros((stop - start, len(self.machines.parts), len(self.machines.weights)))
        for pair, own, coef in self.changes:
            if len(wanted := np.flatnonzero((start <= own) & (own < stop))):
                result[own[wanted] - start, pair] = self.machines.images(pair, coef[wanted])
        return result.transpose(0, 2, 1)

    def score_of(self, cases: IntArray) -> Array:
        result = np.zeros((len(self.status), len(self.machines.parts)))
        for pair, fits, coef in self.changes:
            result[fits, pair] = self.machines.images(pair, coef, cases[fits]).diagonal()
        return result

    def mean_square(self) -> Array:
        total = np.zeros(len(self.status))
        for pair, fits, coef in self.changes:
            total[fits] += self.machines.mean_squares(pair, coef)
        return total / len(self.machines.parts)


class LinearJointShifts(JointShifts):
    """See `protocol.LinearShifts`."""

    @cached_property
    def moves(self) -> Array:
        coef = self.coef().reshape(len(self.status), len(self.machines.parts), -1)
        return self.machines.centred(coef).reshape(len(coef), -1)

    def design(self) -> PairDesign:
        return PairDesign(self.machines.centred_design(), np.eye(len(self.machines.parts)))


class JointPaths:
    """See `protocol.PiecewisePaths`. Unpickling calls ``remake(count)``, as for `HingePaths`."""

    def __init__(
        self,
        machines: Machines,
        count: int,
        refit: Callable[[IntArray, Array], Any],
        remake: Callable[[int], Any],
    ) -> None:
        self._machines, self._refit, self._made = machines, refit, (uuid.uuid4().hex, remake, count)
        n = len(machines.weights)
        self._paths: list[HingePaths] = [
            model.paths(-(-count * len(cases) // n)) for model, cases, _ in machines.parts
        ]
        self._moves = [
            paths.representatives(np.arange(len(part.cases))) >= 0
            for paths, part in zip(self._paths, machines.parts, strict=True)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle_once, self._made

    @property
    def batch_size(self) -> int:
        shared = min(paths.batch_size for paths in self._paths) * int(np.sqrt(len(self._paths)))
        return int(np.clip(_BATCH_FLOATS // self._machines.parts[-1].coef.stop, 1, min(shared, 512)))

    def representatives(self, cases: IntArray) -> IntArray:
        machines, moves = self._machines, np.zeros(len(cases), bool)
        for _, fits, _ in self._moving(cases):
            moves[fits] = True
        if not machines.data.merged:
            return np.where(moves, cases, -1)
        first, group = distinct_rows(np.column_stack([machines.data.row_of[cases], machines.weights[cases]]))
        return np.where(moves, np.asarray(cases)[first][group], -1)

    def _moving(self, cases: IntArray) -> Iterator[tuple[int, IntArray, IntArray]]:
        """Each machine that some of `cases` move: its pair, which those are, and their positions in it."""
        for pair, moves in enumerate(self._moves):
            fits, own = self._machines.places(pair, np.asarray(cases))
            if moves[own].any():
                yield pair, fits[moves[own]], own[moves[own]]

    def _shifts(self, status: IntArray, changes: Sequence[Change]) -> JointShifts:
        kind = LinearJointShifts if self._machines.data.linear else JointShifts
        return kind(self._machines, status, changes)

    def _joined(
        self, cases: IntArray, follow: Callable[[HingePaths, IntArray, IntArray], Shifts]
    ) -> JointShifts:
        status, changes = np.zeros(len(cases), np.int64), []
        for pair, fits, own in self._moving(cases):
            shifts = follow(self._paths[pair], fits, own)
            status[fits] = np.maximum(status[fits], shifts.status)
            changes.append(
                Change(pair, fits, np.where(shifts.status[:, None] == Status.OK, shifts.coef(), np.nan))
            )
        return self._shifts(status, changes)

    def at(self, cases: IntArray, omega: Array) -> JointShifts:
        return self._joined(cases, lambda paths, fits, own: paths.at(own, omega[fits]))

    def slopes(self, cases: IntArray) -> JointShifts:
        return self._joined(cases, lambda paths, fits, own: paths.slopes(own))

    def without(self, sets: Sequence[IntArray]) -> JointShifts:
        status, changes = np.zeros(len(sets), np.int64), []
        for fit, cases in enumerate(sets):
            refit = self._refit(cases, np.zeros(len(cases)))
            status[fit] = refit.status
            for pair, (before, after) in enumerate(zip(self._machines.parts, refit.parts, strict=True)):
                if after.model is not before.model:
                    change = np.where(after.model.undetermined, np.nan, after.model.coef - before.model.coef)
                    changes.append(Change(pair, np.array([fit]), change[None]))
        return self._shifts(status, changes)

    def _own_knots(self, cases: IntArray) -> Iterator[tuple[int, int, Array, Array]]:
        """For each machine and each path that moves it: the pair, the path, its omegas and its changes there."""
        for pair, fits, own in self._moving(cases):
            knots = self._paths[pair].knots(own)
            coef = np.where(knots.shifts.status[:, None] == Status.NOT_CONVERGED, np.nan, knots.shifts.coef())
            for fit, part in zip(fits.tolist(), map(slice, knots.start[:-1], knots.start[1:]), strict=True):
                yield pair, fit, knots.omega[part], coef[part]

    def knots(self, cases: IntArray) -> Knots:
        own = list(self._own_knots(cases))
        by_path: list[list[Array]] = [[] for _ in cases]
        for _, fit, omega, _ in own:
            by_path[fit].append(omega)
        merged = list(map(merged_knots, by_path))
        start = np.cumsum([0, *map(len, merged)])
        changes = [
            Change(pair, np.arange(start[fit], start[fit + 1]), at_knots(merged[fit], omega, coef))
            for pair, fit, omega, coef in own
        ]
        status = np.zeros(start[-1], np.int64)
        status[start[1:] - 1] = self.at(cases, np.zeros(len(cases))).status
        return Knots(start, np.concatenate(merged), self._shifts(status, changes))

    def mean_square_area(self, cases: IntArray) -> Array:
        """By Simpson's rule, which is exact between knots."""
        areas = np.zeros(len(cases))
        for pair, fit, omega, coef in self._own_knots(cases):
            squares = self._machines.mean_squares(pair, np.vstack([coef, (coef[:-1] + coef[1:]) / 2]))
            ends, middles = squares[: len(omega)], squares[len(omega) :]
            areas[fit] -= np.diff(omega) @ (ends[:-1] + 4 * middles + ends[1:]) / 6
        return areas / len(self._paths)

    def jumps(self, cases: IntArray) -> BoolArray:
        result = np.zeros((len(cases), 2), bool)
        for pair, fits, own in self._moving(cases):
            result[fits] |= self._paths[pair].jumps(own)
        return result


def merged_knots(omegas: Sequence[Array]) -> Array:
    """The knots of several paths, falling from 1 to 0, with one repeated where any of them jumps."""
    jumps = np.unique(np.concatenate([[], *(each[1:][np.diff(each) == 0] for each in omegas)]))
    return np.sort(np.r_[np.unique(np.concatenate([[1.0, 0.0], *omegas])), jumps])[::-1]


def at_knots(merged: Array, omega: Array, values: Array) -> Array:
    """One path's rows of values at `merged_knots`, from those at its own."""
    is_second = np.r_[False, np.diff(merged) == 0]
    after = np.where(
        is_second, np.searchsorted(-omega, -merged, "right") - 1, np.searchsorted(-omega, -merged)
    )
    after = after + (omega[after] > merged)
    before = np.where(omega[after] == merged, after, after - 1)
    width = np.where(before == after, 1.0, omega[before] - omega[after])
    return values[after] + ((merged - omega[after]) / width)[:, None] * (values[before] - values[after])
