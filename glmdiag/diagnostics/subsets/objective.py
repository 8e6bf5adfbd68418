"""A target as a function of the set deleted: what every search maximises.

A `SubsetObjective` refits, remembers what it has seen, and counts the arithmetic spent. Effort is limited by that
count and never by the clock, so that an answer does not depend on the machine.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from types import SimpleNamespace

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import delete_cases
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Linear, Target, total_derivatives
from glmdiag.protocol import Model, OneStep, Shifts, Status

NOTHING: IntArray = np.zeros(0, np.intp)

_OPERATIONS = 2e9  # for one stage of a search, where that buys a number of refits within the next range
_FEWEST_REFITS, _MOST_REFITS = 8, 400
_FAILURE_COST = 3  # refits: one that fails starts afresh, and then looks for the reason
_SERIAL = Work(n_jobs=1, progress=False)
_NOISE = 1e-11  # of the target's size: differences below this are rounding


def affordable_refits(model: Model) -> int:
    """How many refits one stage of a search may make."""
    return int(np.clip(_OPERATIONS / model.refit_cost, _FEWEST_REFITS, _MOST_REFITS))


def without(model: Model, cases: IntArray) -> Model:
    return model.refit(cases, np.zeros(len(cases)))


def rises(model: Model, target: Target, shifts: Shifts) -> Array:
    """The change of a target that depends on the coefficients alone, for each shift; NaN without a fit."""
    exists, changes = shifts.status == Status.OK, shifts.coef()
    result = np.full(len(exists), np.nan)
    if isinstance(target, Linear):
        result[exists] = changes[exists] @ target.contrast
    else:
        moved = (SimpleNamespace(coef=model.coef + change) for change in changes[exists])
        result[exists] = np.array([target.value(each) for each in moved]) - target.value(model)
    return result


def along(model: Model, units: Units, order: IntArray) -> Iterator[tuple[int, Model]]:
    """The fits without the first 0, 1, 2, ... of `order`; evenly spaced ones if there are too many."""
    yield 0, model
    counts = np.linspace(0, len(order), 1 + min(len(order), affordable_refits(model))).round().astype(int)
    near = model
    for count in counts[1:].tolist():
        refit = without(near, units.cases(order[:count]))
        near = refit if refit.status == Status.OK else near
        yield count, refit


class SubsetObjective:
    """The change of a set is the rise of ``sign * target`` on deleting it; -inf if that leaves no fit.

    A search may stop as soon as it is above `goal`.
    """

    def __init__(
        self,
        model: Model,
        target: Target,
        sign: float,
        units: Units,
        *,
        goal: float = np.inf,
        work: Work = _SERIAL,
        on_refit: Callable[[], None] = lambda: None,
    ) -> None:
        self.model, self.target, self.sign, self.units, self.goal = model, target, sign, units, goal
        quadratic = model.quadratic
        self.can_update = quadratic is not None and quadratic.can_whiten
        # Whether rank-one updates predict every refit exactly.
        self.exact = bool(
            quadratic and quadratic.can_whiten and quadratic.exact and isinstance(target, Linear)
        )
        self.before, self.work = target.value(model), work
        self.refits, self.cost = affordable_refits(model), model.refit_cost
        self.spent = 0.0  # in refits
        self.rejected: Counter[Status] = Counter()
        self.root = Candidate(self, NOTHING, 0.0, model)
        self._changes = {b"": 0.0}
        self._best = {0: (0.0, NOTHING)}  # by size
        self._on_refit = on_refit

    @cached_property
    def first_order(self) -> Array:
        """By unit, the rise that the derivative predicts for its deletion."""
        if not self.model.takes_weights:
            return np.full(len(self.units.eligible), np.nan)
        slopes = total_derivatives(self.model, self.target)
        return self.units.total(
            np.where(self.model.active, -self.sign * self.model.case_weights * slopes, 0.0)
        )

    @cached_property
    def single_changes(self) -> Array:
        """By unit, the exact change on deleting it alone; -inf where that leaves no fit."""
        units = np.flatnonzero(self.units.eligible)
        sets = map(self.units.cases, units[:, None])
        changes = np.full(len(self.units.eligible), -np.inf)
        changes[units] = list(map(self._change, self.model.refit_each([(each, 0.0 * each) for each in sets])))
        return changes

    @cached_property
    def noise(self) -> float:
        """Rises below this are rounding."""
        gains = self.root.gains
        return _NOISE * (abs(self.before) + np.max(np.abs(gains), where=np.isfinite(gains), initial=0.0))

    def sure_to_fail(self, chosen: IntArray) -> BoolArray:
        """Which cases, deleted in this order, are seen to lose rank without the costly refit that proves it."""
        if self.units.grouped or self.model.quadratic is None:
            return np.zeros(len(chosen), bool)
        failing = self.model.quadratic.last_of_a_column(chosen)
        self.rejected.update([Status.RANK_LOST] if failing.any() else [])
        return failing

    def charge(self, operations: float) -> None:
        """Count work other than refits."""
        self.spent += operations / self.cost

    def visit(self, chosen: IntArray, near: "Candidate | None" = None) -> "Candidate":
        """Delete the units `chosen`, starting from the fit at `near`."""
        key = np.sort(chosen).tobytes()
        if key in self._changes:
            self.spent += 0.02
            return Candidate(self, chosen, self._changes[key], None)
        model = self.refit(chosen, near or self.root)
        change = self._changes[key] = self._change(model)
        if change > self._best.get(len(chosen), (-np.inf,))[0]:
            self._best[len(chosen)] = change, chosen
        return Candidate(self, chosen, change, model)

    def measure(self, chosen: IntArray) -> float:
        """The change of a set, which is not remembered."""
        return self._change(without(self.model, self.units.cases(chosen)))

    def refit(self, chosen: IntArray, near: "Candidate") -> Model:
        self.spent += 1
        self._on_refit()
        weights = self.model.case_weights.copy()
        weights[self.units.cases(chosen)] = 0.0
        changed = np.flatnonzero(weights != near.model.case_weights)
        return near.model.refit(changed, weights[changed])

    def _change(self, model: Model) -> float:
        if model.status != Status.OK:
            self.rejected[model.status] += 1
            self.spent += _FAILURE_COST * (not self.model.refits_only)
            return -np.inf
        change = self.sign * (self.target.value(model) - self.before)
        return change if np.isfinite(change) else -np.inf

    def best(self, size: int) -> "Candidate":
        """The best set seen of at most `size` units; of those that tie, the smallest."""
        records = [self._best[each] for each in sorted(self._best) if each <= size]
        top = max(change for change, _ in records)
        change, chosen = next(record for record in records if record[0] >= top - self.noise)
        return Candidate(self, chosen, change, None) if len(chosen) else self.root

    def by_importance(self, chosen: IntArray) -> IntArray:
        """Some units in the order of what each would do if it alone were deleted."""
        chosen = np.sort(chosen)
        return chosen[np.argsort(-self.root.gains[chosen], kind="stable")]

    def smallest_over_goal(self) -> IntArray | None:
        """The smallest set seen that is above the goal."""
        return next(
            (self._best[size][1] for size in sorted(self._best) if self._best[size][0] > self.goal), None
        )


class Candidate:
    """A set of deleted units with its change, and what the fit without them says about going on."""

    def __init__(
        self, objective: SubsetObjective, chosen: IntArray, change: float, model: Model | None
    ) -> None:
        self.objective, self.chosen, self.change, self._model = objective, chosen, change, model

    def __len__(self) -> int:
        return len(self.chosen)

    @property
    def exists(self) -> bool:
        return self.change > -np.inf

    def beats(self, other: "Candidate") -> bool:
        return self.change > other.change + self.objective.noise

    @property
    def model(self) -> Model:
        if self._model is None:
            self._model = self.objective.refit(self.chosen, self.objective.root)
        return self._model

    @cached_property
    def partials(self) -> tuple[Array, Array]:
        """The change's gradient in the coefficients, and by case its direct rise on deletion."""
        gradient, direct = self.objective.target.partials(self.model)
        sign = self.objective.sign
        return sign * gradient, -sign * direct * self.model.case_weights

    @cached_property
    def gains(self) -> Array:
        """By unit, an estimate of the further rise on deleting it; -inf where it cannot be deleted."""
        objective, units = self.objective, self.objective.units
        free = units.eligible.copy()
        free[self.chosen] = False
        if objective.model.refits_only:
            gains = objective.single_changes  # from the full fit: renewing them would take n refits a step
        elif objective.model.quadratic is None and not isinstance(objective.target, Linear):
            gains = units.total(self._along_paths())
        elif units.grouped and objective.can_update and self.model.one_step is not None:
            gains = self._by_scoring(self.model.one_step, np.flatnonzero(free))
        else:
            gradient, direct = self.partials
            gains = units.total(self.model.deletion_effects(gradient) + direct)
        if not objective.rejected and (hopeless := free & np.isnan(gains)).any():
            objective.visit(np.append(self.chosen, np.argmax(hopeless)), self)  # to learn why, once
        return np.where(free & np.isfinite(gains), gains, -np.inf)

    def _along_paths(self) -> Array:
        """The target itself at each exact deletion: where the loss has kinks, a gradient can miss it all."""
        objective, model = self.objective, self.model
        reader, quiet = partial(rises, model, objective.target), replace(objective.work, progress=False)
        return objective.sign * delete_cases(model, [reader], quiet)[1]

    def _by_scoring(self, one_step: OneStep, groups: IntArray) -> Array:
        """One step without each whole group: its cases mask one another, so their effects do not add up."""
        units, (gradient, direct) = self.objective.units, self.partials
        gains = units.total(direct)
        if len(groups):
            shifts = one_step.without(units.sets(groups))
            gains[groups] += np.where(shifts.status == Status.OK, shifts.coef() @ gradient, np.nan)
        self.objective.spent += 1
        return gains
