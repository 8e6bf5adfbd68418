"""From the arguments of `most_influential_subset`, through a search on arrays, to a `Subset`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmdiag._checks import one_of
from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.linear import allowance, superquantile
from glmdiag.diagnostics.subsets.methods import METHODS, most_influential
from glmdiag.diagnostics.subsets.objective import along, without
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.targets import Target
from glmdiag.errors import warn
from glmdiag.protocol import Model, Status
from glmdiag.results.labels import STATUS_NAMES
from glmdiag.results.subset.result import Subset, SubsetFacts
from glmdiag.results.subset.selection import LabelledUnits, rejection_note
from glmdiag.results.targets import resolve_target

if TYPE_CHECKING:
    from glmdiag.results.fit import Fit


def find_subset(
    fit: "Fit",
    alpha: float | None,
    h: Any,
    *,
    size: int | None,
    direction: str,
    method: str,
    by: Any,
    work: Work,
) -> Subset:
    sign = 1.0 if one_of("direction", direction, ("increase", "decrease")) == "increase" else -1.0
    one_of("method", method, METHODS)
    fit._require_optimum("a most influential subset")
    model, labelled = fit._model, LabelledUnits.of(fit._design, fit._model.active, by)
    units = labelled.units
    allowed, share = allowance(alpha, size, units.count, labelled.noun)
    target = resolve_target(h, fit)
    if method == "linear":
        fit._before_first_order()

    found = most_influential(model, target, sign, units, allowed, method, work)
    refit = without(model, units.cases(found.chosen)) if len(found.chosen) else model
    missing = 0.0 if fit._is_smooth_for(target) else np.nan
    predicted = missing + np.cumsum(np.r_[0.0, -sign * found.influence[found.chosen] / units.count])
    facts = SubsetFacts(
        target=target.name,
        direction=direction,
        method=method,
        noun=labelled.noun,
        total=units.count,
        allowed=allowed,
        before=target.value(model),
        after=target.value(refit),
        predicted_change=float(predicted[-1]),
        superquantile=superquantile(found.influence[units.eligible], share) + missing,
        optimal=found.optimal,
        rejected=tuple(STATUS_NAMES[status] for status in found.rejected),
    )
    if facts.rejected and not len(found.chosen):
        warn(f"The subset is empty. {rejection_note(facts.rejected)}")
    curve = partial(_trace, model, target, units, found.chosen, facts.before + predicted)
    return Subset(facts, labelled.select(found.chosen), partial(fit._with, refit), curve)


def _trace(model: Model, target: Target, units: Units, order: IntArray, predicted: Array) -> pd.DataFrame:
    values = {
        count: target.value(refit) if refit.status == Status.OK else np.nan
        for count, refit in along(model, units, order)
    }
    return pd.DataFrame({"refitted": values.values(), "predicted": predicted[list(values)]}, list(values))
