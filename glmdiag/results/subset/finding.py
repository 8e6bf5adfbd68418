"""From the arguments of `most_influential_subset`, through a search on arrays, to a `Subset`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from glmdiag._checks import number, one_of
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.estimability import needs_of
from glmdiag.diagnostics.subsets.linear import allowance, superquantile
from glmdiag.diagnostics.subsets.methods import METHODS, most_influential
from glmdiag.diagnostics.subsets.objective import along, value_at, without
from glmdiag.diagnostics.subsets.proving import Proving
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Linear, Target
from glmdiag.errors import warn
from glmdiag.formula import Design
from glmdiag.protocol import Model, refuse
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.record import Record
from glmdiag.results.relearning import Relearner, agrees_below, learnt_by
from glmdiag.results.relearnt_targets import relearnt_target
from glmdiag.results.subset.result import SubsetFacts
from glmdiag.results.subset.selection import LabelledUnits, Selection, lost_terms, rejection_note
from glmdiag.results.targets import require_identified, resolve_target


@dataclass(frozen=True, eq=False)
class SubsetQuestion:
    """The arguments of `most_influential_subset`, checked."""

    labelled: LabelledUnits
    direction: str
    method: str
    allowed: int
    share: float

    @classmethod
    def of(
        cls, labelled: LabelledUnits, alpha: float | None, size: int | None, direction: str, method: str
    ) -> Self:
        checked = one_of("direction", direction, ("increase", "decrease")), one_of("method", method, METHODS)
        return cls(labelled, *checked, *allowance(alpha, size, labelled.units.count, labelled.noun))

    @property
    def sign(self) -> float:
        return 1.0 if self.direction == "increase" else -1.0

    def answer(
        self, target: str, before: float, after: float, influence: Array, chosen: IntArray
    ) -> tuple[SubsetFacts, Array]:
        """The facts, and the predicted target by number dropped. `influence` is by unit, on ``sign * target``."""
        units = self.labelled.units
        predicted = np.cumsum(np.r_[0.0, -self.sign * influence[chosen] / units.count])
        asked = self.direction, self.method, self.labelled.noun, units.count, self.allowed
        tail_mean = superquantile(influence[units.eligible], self.share) + 0.0
        return SubsetFacts(target, *asked, before, after, float(predicted[-1]), tail_mean), before + predicted


class FoundSubset(NamedTuple):
    """The arguments of `Subset`."""

    facts: SubsetFacts
    selection: Selection
    refit: Callable[[], Any]
    curve: Callable[[], pd.DataFrame]


def find_subset(
    fit: Record, question: SubsetQuestion, h: Any, work: Work, effort: float = 0.0
) -> FoundSubset:
    effort = number("effort", effort, 0)
    whole, fit = fit.model, fit.determined_part
    model, units = fit.model, replace(question.labelled.units, active=fit.model.active)
    model.require_optimum("a most influential subset")
    target = resolve_target(h, fit)
    require_identified(target, fit, "h")
    if question.method == "linear":
        if not model.takes_weights:
            refuse("method='linear'", "weights", "Use method='search'.")
        model.warn_of_derivatives()

    proving = Proving(effort, _provable_below(fit, target, grouped=units.grouped))
    found = most_influential(
        model, target, question.sign, units, question.allowed, question.method, work, proving
    )
    refit = without(model, units.cases(found.chosen)) if len(found.chosen) else whole
    continuous = model.is_continuous(target.contrast if isinstance(target, Linear) else None)
    influence = found.influence * (question.labelled.units.count / units.count if continuous else np.nan)
    facts, predicted = question.answer(
        target.name, target.value(model), target.value(refit), influence, found.chosen
    )
    recodes = isinstance(fit.cases, Design) and bool(fit.cases.learnt) and not proving.valid_below
    bound = float(np.maximum(found.upper_bound, abs(facts.after - facts.before)))
    facts = replace(
        facts,
        optimal=found.optimal and bool(len(found.chosen) or not found.rejected) and not recodes,
        upper_bound=bound,
        rejected=tuple(STATUS_NAMES[each] for each in found.rejected),
        lost=lost_terms(fit, refit),
    )
    if len(found.chosen) and fit.relearn and (learnt := learnt_by(fit)):
        facts = replace(
            facts,
            learnt=tuple(learnt),
            relearnt=_relearnt_value(
                Relearner(fit, question.labelled.row_groups), target, h, units.cases(found.chosen)
            ),
        )
    if facts.rejected and not len(found.chosen):
        warn(f"The subset is empty. {rejection_note(facts.rejected)}")
    curve = partial(_trace, model, target, units, found.chosen, predicted)
    return FoundSubset(facts, question.labelled.select(found.chosen), partial(fit.wrap, refit), curve)


def _provable_below(fit: Record, target: Target, *, grouped: bool) -> float:
    """The number of deletions below which a bound for the model as it stands holds for the same call too."""
    if fit.model.least_squares and isinstance(target, Linear):
        return agrees_below(fit, target.contrast, grouped=grouped)
    return 0 if learnt_by(fit) else np.inf


def _relearnt_value(relearner: Relearner, target: Target, h: Any, cases: IntArray) -> float:
    """The target for someone who deletes the cases and runs the same call; NaN if that gives none."""
    relearnt = relearnt_target(relearner, h, target, cases)
    return np.nan if relearnt is None else relearnt[1].value(relearnt[0])


def _trace(model: Model, target: Target, units: Units, order: IntArray, predicted: Array) -> pd.DataFrame:
    needs = needs_of(target, model)
    values = {count: value_at(refit, target, needs) for count, refit in along(model, units, order)}
    return pd.DataFrame({"refitted": values.values(), "predicted": predicted[list(values)]}, list(values))
