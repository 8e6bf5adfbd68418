"""A target as a function of the set deleted: what every search maximises.

A `SubsetObjective` refits, remembers what it has seen, and counts the arithmetic spent. Effort is limited by that
count and never by the clock, so that an answer does not depend on the machine.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from types import SimpleNamespace

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import delete_cases
from glmdiag.diagnostics.estimability import needs_of
from glmdiag.diagnostics.subsets.linear import largest
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import HeldOutLoss, Linear, Target, total_derivatives
from glmdiag.protocol import PARTIAL, Model, OneStep, Shifts, Status

NOTHING: IntArray = np.zeros(0, np.intp)

_OPERATIONS = 2e9  # for one stage of a search, where that buys a number of refits within the next range
_FEWEST_REFITS, _MOST_REFITS = 8, 400
_FAILURE_COST = 3  # refits: one that fails starts afresh, and then looks for the reason
_MOST_RENEWED = 300
_LARGE_SET, _FOR_LARGE_SETS, _ROUNDS_FOR_LARGE_SETS = 40, 24, 10
_SERIAL = Work(n_jobs=1, progress=False)
_NOISE = 1e-11  # of the target's size: differences below this are rounding


def affordable_refits(model: Model) -> int:
    """How many refits one stage of a search may make."""
    return int(np.clip(_OPERATIONS / model.refit_cost, _FEWEST_REFITS, _MOST_REFITS))


def without(model: Model, cases: IntArray) -> Model:
    return model.refit(cases, np.zeros(len(cases)))


def value_at(model: Model, target: Target, needs: Matrix) -> float:
    """The target at a refit; NaN unless that determines all that it `needs`."""
    return target.value(model) if model.determines(needs) else np.nan


def rises(model: Model, target: Target, used: BoolArray, shifts: Shifts) -> Array:
    """The change of a target that depends on the coefficients `used` alone, for each shift; NaN if one is lost."""
    changes = np.where(used, shifts.coef(), 0.0)
    exists = np.isin(shifts.status, (Status.OK, *PARTIAL)) & np.isfinite(changes).all(axis=1)
    result = np.full(len(exists), np.nan)
    if isinstance(target, Linear):
        result[exists] = changes[exists] @ target.contrast
    elif isinstance(target, HeldOutLoss):
        result[exists] = target.values_after(model, changes[exists]) - target.value(model)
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
        near = refit if refit.determined_part.status == Status.OK else near
        yield count, refit


class SubsetObjective:
    """The change of a set is the rise of ``sign * target`` on deleting it; -inf if the target does not survive.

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
        self.can_score = model.one_step is not None and (
            quadratic is None or self.can_update or model.exact_cases < np.inf
        )
        # Whether rank-one updates predict every refit exactly.
        self.exact = bool(
            quadratic and quadratic.can_whiten and quadratic.exact and isinstance(target, Linear)
        )
        self.before, self.work = target.value(model), work
        self.needs = needs_of(target, model)
        self.used: BoolArray = np.asarray(abs(self.needs).sum(axis=0)) > 0
        self.refits, self.cost = affordable_refits(model), model.refit_cost
        self.spent = 0.0  # in refits
        self.rejected: Counter[Status] = Counter()
        self.root = Candidate(self, NOTHING, 0.0, model)
        self._changes = {b"": 0.0}
        self._sets = {b"": NOTHING}
        self._best = {0: (0.0, NOTHING)}  # by size
        self._gains_at: list[tuple[IntArray, Array]] = []
        self.has_asked_why = self.is_thrifty = False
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

    def refitted_gains(self, candidate: "Candidate") -> Array:
        """By unit, the exact further rise on deleting it; or that from a set within the candidate.

        They take n refits, so they are renewed only each time the set has doubled, and only for a small n.
        """
        size = len(self._gains_at[-1][0]) if self._gains_at else -1
        if not self._gains_at or (
            len(candidate) > max(2 * size - 1, 0) and self.units.count <= _MOST_RENEWED
        ):
            start = candidate if self._gains_at else self.root
            units = np.setdiff1d(np.flatnonzero(self.units.eligible), start.chosen)
            gains = np.full(len(self.units.eligible), -np.inf)
            gains[units] = (
                np.array(self.measure(np.append(start.chosen, unit) for unit in units)) - start.change
            )
            self._gains_at.append((start.chosen, gains))
        return next(
            gains for chosen, gains in self._gains_at[::-1] if np.isin(chosen, candidate.chosen).all()
        )

    @cached_property
    def noise(self) -> float:
        """Rises below this are rounding."""
        gains = self.root.gains
        return _NOISE * (abs(self.before) + np.max(np.abs(gains), where=np.isfinite(gains), initial=0.0))

    def empties(self, chosen: IntArray, columns: BoolArray) -> BoolArray:
        """Which cases, deleted in this order, are the last of one of `columns`. It takes no refit."""
        if self.units.grouped or self.model.quadratic is None:
            return np.zeros(len(chosen), bool)
        return self.model.quadratic.last_of_a_column(chosen, columns)

    @cached_property
    def groups_lose_rank(self) -> bool:
        """Whether some group takes a coefficient with it, so that only a whole refit can delete it."""
        units, one_step = self.units, self.model.one_step
        if not (units.grouped and self.can_score and one_step):
            return False
        return bool(one_step.without(units.sets(np.flatnonzero(units.eligible))).status.any())

    def expect(self, size: int) -> None:
        """Set the effort for sets of about this size. In a large one no single case matters much."""
        smooth = self.can_update and not (self.exact or self.units.grouped)
        self.is_thrifty = smooth and size > _LARGE_SET
        full = affordable_refits(self.model)
        self.refits = (
            min(full, max(_MOST_REFITS * _LARGE_SET // (2 * size), _FOR_LARGE_SETS))
            if self.is_thrifty
            else full
        )

    @property
    def rounds(self) -> int:
        """Of the first greedy deletion."""
        return min(self.refits, _ROUNDS_FOR_LARGE_SETS) if self.is_thrifty else self.refits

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
        self._sets[key] = chosen
        if change - _NOISE * (abs(self.before) + abs(change)) > self._best.get(len(chosen), (-np.inf,))[0]:
            self._best[len(chosen)] = change, chosen
        return Candidate(self, chosen, change, model)

    def forbid(self, chosen: IntArray) -> None:
        """From now on, treat a set that was visited as one that leaves no target."""
        self._changes[np.sort(chosen).tobytes()] = -np.inf
        alike = [(self._changes[key], each) for key, each in self._sets.items() if len(each) == len(chosen)]
        self._best[len(chosen)] = max(alike, key=lambda record: record[0])

    def measure(self, sets: Iterable[IntArray]) -> list[float]:
        """The changes of some sets, which are not remembered."""
        deletions = [(cases, np.zeros(len(cases))) for cases in map(self.units.cases, sets)]
        if self.model.refits_only:
            return list(map(self._change, self.model.refit_each(deletions)))
        return [self._change(self.model.refit(*each)) for each in deletions]  # holding one fit at a time

    def refit(self, chosen: IntArray, near: "Candidate") -> Model:
        self.spent += 1
        self._on_refit()
        weights = self.model.case_weights.copy()
        weights[self.units.cases(chosen)] = 0.0
        changed = np.flatnonzero(weights != near.model.case_weights)
        return near.model.refit(changed, weights[changed])

    def _change(self, model: Model) -> float:
        if model.status != Status.OK:
            self.spent += _FAILURE_COST * (not self.model.refits_only) * self._is_news(model)
            if not model.determines(self.needs):
                self.rejected[model.status] += 1
                return -np.inf
        change = self.sign * (self.target.value(model) - self.before)
        return change if np.isfinite(change) else -np.inf

    def _is_news(self, model: Model) -> bool:
        return model.status not in PARTIAL or bool((model.undetermined != self.model.undetermined).any())

    def best(self, size: int) -> "Candidate":
        """The best set seen of at most `size` units; of those that tie, the smallest."""
        records = [self._best[each] for each in sorted(self._best) if each <= size]
        top = max(change for change, _ in records)
        change, chosen = next(record for record in records if record[0] >= top - self.noise)
        return Candidate(self, chosen, change, None) if len(chosen) else self.root

    def by_importance(self, chosen: IntArray) -> IntArray:
        """Some units in the order of what each would do if it alone were deleted."""
        chosen = np.sort(chosen)
        return chosen[largest(self.root.gains[chosen], len(chosen))]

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
        return self._model.determined_part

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
            gains = objective.refitted_gains(self)
        elif (
            (loss := objective.model.loss)
            and loss.piecewise_linear
            and not isinstance(objective.target, Linear)
            and (objective.model.wald is None or isinstance(objective.target, HeldOutLoss))
        ):
            gains = units.total(self._along_paths())
        elif units.grouped and objective.can_score and self.model.one_step is not None:
            gains = self._by_scoring(self.model.one_step, np.flatnonzero(free))
        else:
            gradient, direct = self.partials
            gains = units.total(self.model.deletion_effects(gradient) + direct)
        if not (objective.rejected or objective.has_asked_why) and (hopeless := free & np.isnan(gains)).any():
            objective.has_asked_why = True
            objective.visit(np.append(self.chosen, np.argmax(hopeless)), self)  # to learn why, once
        return np.where(free & np.isfinite(gains), gains, -np.inf)

    def _along_paths(self) -> Array:
        """The target itself at each exact deletion: where the loss has kinks, a gradient can miss it all."""
        objective, model = self.objective, self.model
        reader, quiet = (
            partial(rises, model, objective.target, objective.used),
            replace(objective.work, progress=False),
        )
        return objective.sign * delete_cases(model, [reader], quiet)[1]

    def _by_scoring(self, one_step: OneStep, groups: IntArray) -> Array:
        """One step without each whole group: its cases mask one another, so their effects do not add up."""
        units, (gradient, direct) = self.objective.units, self.partials
        gains = units.total(direct)
        if len(groups):
            changes = one_step.without(units.sets(groups)).coef()
            # A combination can survive the loss of its coefficients, so only a lone one rules a group out.
            lost = np.isnan(changes[:, self.objective.used]).all(axis=1) & (self.objective.used.sum() == 1)
            gains[groups] += np.where(lost, np.nan, np.nan_to_num(changes) @ gradient)
        self.objective.spent += 1
        return gains
