"""A torch module's most influential subset, whose effect is verified only if it can be retrained."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import Array, IntArray
from glmdiag.adapters.torch.influence import WHY_UNSAVED, checked_solver, derivatives
from glmdiag.adapters.torch.model import TorchModel
from glmdiag.adapters.torch.targets import resolve_target
from glmdiag.diagnostics.subsets.linear import linear_selection
from glmdiag.protocol import required
from glmdiag.report.numbers import count_of, format_number
from glmdiag.results.storage import Unsaved
from glmdiag.results.subset import Subset, SubsetQuestion

NEEDS_RETRAIN = "glmdiag does not train modules. Pass retrain=, a function that does, to gd.from_torch."


class TorchSubset(Unsaved, Subset):
    """A `Subset` of a torch module's cases. Unless it is `verified`, `after` and `change` are NaN."""

    _WHY_UNSAVED = WHY_UNSAVED

    @property
    def verified(self) -> bool:
        """Whether `after` and `change` come from retraining. If not, there is only `predicted_change`."""
        return not np.isnan(self.after)

    def _finding(self) -> str:
        if self.verified or not len(self.cases):
            return super()._finding()
        return (
            f"Deleting {self._selection.named(self._facts.noun)} is predicted to take {self._facts.target} from "
            f"{format_number(self.before)} to {format_number(self.before + self.predicted_change)}."
        )

    def _standing(self) -> str:
        if not self.verified:
            return "The change is predicted to first order, and not verified. Pass retrain= to check it."
        return (
            "The change is verified by one retraining, and includes whatever else that retraining changed. Another "
            f"set of at most {count_of(self._facts.allowed, self._facts.noun)} may do more."
        )


def linear_subset(
    model: TorchModel, question: SubsetQuestion, h: Any, solver: Any, without: Callable[[IntArray], Any]
) -> TorchSubset:
    """`without` gives the model and the result without some cases, or None if there is no way to retrain."""
    units, target = question.labelled.units, resolve_target(h, model)
    values = question.sign * units.count * derivatives(model, units, target, checked_solver(solver))
    chosen = linear_selection(values, question.allowed)
    retrained = without(units.cases(chosen))
    after = np.nan if retrained is None else target.value(retrained[0])
    facts, predicted = question.answer(target.name, target.value(model), after, values, chosen)

    def refit() -> Any:
        return required(retrained, "This subset's refit", "refit", NEEDS_RETRAIN)[1]

    return TorchSubset(facts, question.labelled.select(chosen), refit, partial(_curves, predicted, after))


def _curves(predicted: Array, after: float) -> pd.DataFrame:
    """Only the two ends are known by training."""
    refitted = np.full(len(predicted), np.nan)
    refitted[[0, -1]] = predicted[0], after
    return pd.DataFrame({"refitted": refitted, "predicted": predicted})
