"""A target in the fit that someone gets who deletes some rows and runs the same call."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.estimability import needs_of
from glmdiag.diagnostics.subsets.objective import without
from glmdiag.diagnostics.targets import Linear, Target, TStatistic, WaldStatistic
from glmdiag.errors import GlmdiagError, quietly
from glmdiag.formula import Design
from glmdiag.formula.recoding import recoded_columns
from glmdiag.protocol import Model, Status
from glmdiag.results.record import Record
from glmdiag.results.relearning import Relearner
from glmdiag.results.targets import resolve_target
from glmdiag.targets import TargetRequest


def relearnt_target(
    relearner: Relearner, h: Any, target: Target, cases: IntArray
) -> tuple[Model, Target] | None:
    """That fit without `cases`, and the target in its coefficients; None unless it determines the target.

    `target` is what the caller's `h` meant in the full fit.
    """
    fit = relearner.fit
    if (fresh := relearner.without(cases)) is None:
        return None
    with quietly():
        # A factor that has lost its baseline has coefficients of the same names, which mean something else.
        if fresh.names != fit.names and not _keeps_its_meaning(fit, fresh, h, target, cases):
            return None
        again = _in_fresh_fit(fit, fresh, h, target)
        if again is None or not fresh.model.determines(needs_of(again, fresh.model.determined_part)):
            return None
    return fresh.model, again


def _keeps_its_meaning(fit: Record, fresh: Record, h: Any, target: Target, cases: IntArray) -> bool:
    frozen, needs = without(fit.model, cases), needs_of(target, fit.model.determined_part)
    if not frozen.determines(needs):
        return False
    at_rows = isinstance(h, TargetRequest) and h.kind in ("prediction", "test_loss")
    if at_rows or not (isinstance(fit.cases, Design) and isinstance(fresh.cases, Design)):
        return True
    # A penalty gives such coefficients values all the same, so there the coding must tell.
    recoded = fit.coefficients_of(np.flatnonzero(recoded_columns(fit.cases, fresh.cases)))
    return bool(frozen.undetermined[recoded].any() or not abs(needs[:, recoded]).sum())


def _in_fresh_fit(fit: Record, fresh: Record, h: Any, target: Target) -> Target | None:
    at_new_rows = isinstance(h, TargetRequest) and h.kind == "prediction"
    if isinstance(target, WaldStatistic):
        rows = _by_name(fit, fresh, target.rows)
        return None if rows is None else replace(target, rows=rows)
    if isinstance(target, Linear | TStatistic) and not at_new_rows:
        rows = _by_name(fit, fresh, target.contrast[None])
        return None if rows is None else replace(target, contrast=rows[0])
    if fresh.model.determined_part.status != Status.OK:
        return None
    try:
        again = resolve_target(h, fresh.determined_part)
    except GlmdiagError:
        return None
    return again if again.name == target.name else None  # a marginal effect's name has the levels compared


def _by_name(fit: Record, fresh: Record, rows: Array) -> Array | None:
    places = {name: place for place, name in enumerate(fresh.terms)}
    moved, names = np.zeros((len(rows), len(places))), fit.terms
    for column in np.flatnonzero(rows.any(axis=0)):
        if names[column] not in places:
            return None
        moved[:, places[names[column]]] = rows[:, column]
    return moved
