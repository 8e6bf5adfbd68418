"""A torch module's most influential subset, whose effect is verified only if it can be retrained."""

from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from glmdiag._typing import Array
from glmdiag.adapters.torch.influence import HoldsModule, TorchInfluence
from glmdiag.adapters.torch.targets import resolve_target
from glmdiag.diagnostics.subsets.linear import allowance, linear_selection, superquantile
from glmdiag.errors import UnsupportedError
from glmdiag.report.numbers import count_of, format_number
from glmdiag.results.subset import Selection, Subset, SubsetFacts

if TYPE_CHECKING:
    from glmdiag.adapters.torch.result import TorchResult

NEEDS_RETRAIN = "glmdiag does not train modules. Pass retrain=, a function that does, to gd.from_torch"


class TorchSubset(HoldsModule, Subset):
    """A `Subset` of a torch module's cases. Unless it is `verified`, `after` and `change` are NaN."""

    _data: Any  # the dataset that its positions refer to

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
    fit: "TorchResult",
    influence: TorchInfluence,
    alpha: float | None,
    size: int | None,
    h: Any,
    direction: str,
) -> TorchSubset:
    model, units, sign = fit._model, influence._units, 1.0 if direction == "increase" else -1.0
    noun = "group" if units.grouped else "case"
    allowed, share = allowance(alpha, size, units.count, noun)
    target = resolve_target(h, model)
    values = sign * influence._on(target).to_numpy() * units.count / model.curvature.n
    chosen = linear_selection(values, allowed)
    positions, before = units.cases(chosen), target.value(model)
    predicted = np.cumsum(np.r_[0.0, -sign * values[chosen] / units.count])

    refit = None
    if not len(chosen):
        refit = fit
    elif fit._retrain is not None:
        refit = fit._without(positions)
    facts = SubsetFacts(
        target=target.name,
        direction=direction,
        method="linear",
        noun=noun,
        total=units.count,
        allowed=allowed,
        before=before,
        after=np.nan if refit is None else target.value(refit._model),
        predicted_change=float(predicted[-1]),
        superquantile=superquantile(values[units.eligible], share) + 0.0,
    )
    selection = Selection(influence._index[chosen], positions)
    curves = partial(_curves, before + predicted, facts.after)
    subset = TorchSubset(facts, selection, _no_refit if refit is None else lambda: refit, curves)
    subset._data = model.network.cases.data
    return subset


def _curves(predicted: Array, after: float) -> pd.DataFrame:
    """Only the two ends are known by training."""
    refitted = np.full(len(predicted), np.nan)
    refitted[[0, -1]] = predicted[0], after
    return pd.DataFrame({"refitted": refitted, "predicted": predicted})


def _no_refit() -> NoReturn:
    raise UnsupportedError(f"This subset has no refit: {NEEDS_RETRAIN}.")
