"""From the arguments of `leave_out`, through a refit without each unit, to a `LeaveOut`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import confidence_level, number
from glmdiag._typing import IntArray, Matrix
from glmdiag._work import Work
from glmdiag.diagnostics.batches import members_of
from glmdiag.diagnostics.estimability import needs_of
from glmdiag.diagnostics.subsets.objective import without
from glmdiag.diagnostics.targets import FirstStageF, Target, WaldStatistic
from glmdiag.diagnostics.wald import WaldTest
from glmdiag.errors import quietly
from glmdiag.formula import Design
from glmdiag.protocol import Model, Status
from glmdiag.results.leave_out.findings import Line, Setting
from glmdiag.results.record import Record
from glmdiag.results.relearning import Relearner, learnt_by
from glmdiag.results.relearnt_targets import relearnt_target
from glmdiag.results.subset.selection import LabelledUnits
from glmdiag.results.targets import require_identified, resolve_target

_OPERATIONS_PER_TASK = 2e8

Outcome = tuple[Line, IntArray]  # with the places of the other coefficients that the deletion loses


def leave_each_out(
    fit: Record, h: Any, by: Any, null: float, level: float, work: Work
) -> tuple[Setting, Line, pd.DataFrame]:
    """Give the arguments of `LeaveOut`."""
    model, level, part = fit.model, confidence_level("level", level), fit.determined_part
    null = number("null", null)
    part.model.require_optimum("leave_out")
    target = resolve_target(h, part)
    require_identified(target, part, "h")
    labelled = LabelledUnits.of(fit.cases, None, by)
    labels, codes = labelled.labels, labelled.units.codes
    codes = np.arange(len(labels)) if codes is None else codes
    sets = members_of(codes, len(labels))

    reading = _Reading(target, needs_of(target, part.model), level, null)
    full = reading.line(model)
    if _relearns(fit):
        outcomes = _relearnt_outcomes(Relearner(fit, labelled.row_groups), h, reading, sets, work)
    else:
        outcomes = _refitted_outcomes(model, reading, sets, work)

    leverages, total = model.leverages(), partial(np.bincount, codes, minlength=len(labels))
    lines = pd.DataFrame([line for line, _ in outcomes], labels).assign(
        size=total(weights=np.where(model.active, model.case_weights, 0.0)),
        leverage=np.nan if leverages is None else total(weights=leverages),
        loses=[bool(len(lost)) for _, lost in outcomes],
    )
    lost = np.isin(np.arange(len(model.coef)), np.concatenate([lost for _, lost in outcomes]))
    wald = None if np.isnan(full.pvalue) else model.wald
    setting = Setting(
        target=target.name,
        noun="case" if by is None else "group",
        level=level,
        errors=wald.kind + f", as in {wald.convention}" * bool(wald.convention) if wald else "",
        learnt=tuple(learnt_by(fit)) if fit.relearn else (),
        lost=tuple(compress(fit.names or (), lost)),
        caveat=wald.caveat if wald else "",
        null=null,
        has_sign=not isinstance(target, WaldStatistic | FirstStageF),
    )
    return setting, full, lines


def _relearns(fit: Record) -> bool:
    """Whether the same call can differ from a refit.

    A factor's baseline can go. A penalty depends on it, and so does fixest's repair of a two-way covariance.
    """
    wald = fit.model.wald
    penalised = fit.with_lam is not None if wald is None else bool(wald.caveat)
    repairs = wald is not None and wald.convention == "fixest" and "two-way" in wald.kind
    recodes = (penalised or repairs) and isinstance(fit.cases, Design) and fit.cases.has_baseline
    return fit.relearn is not None and (recodes or bool(learnt_by(fit)))


@dataclass(frozen=True, eq=False)
class _Reading:
    """How to read a target off a fit that has the same coefficients."""

    target: Target
    needs: Matrix
    level: float
    null: float

    def line(self, model: Model) -> Line:
        test = WaldTest.of_target(model, self.target, self.level, self.null, self.needs)
        if not np.isnan(test.estimate):
            return Line(*test, nobs=model.nobs)
        if model.status == Status.OK and model.determines(self.needs):
            return Line(nobs=model.nobs, status=Status.FAILED.value)
        return _no_line(model)


def _no_line(model: Model) -> Line:
    return Line(nobs=model.nobs, status=(model.status or Status.RANK_LOST).value)


def _outcome(line: Line, lost: Any) -> Outcome:
    return line, np.flatnonzero(lost & (line.status == Status.OK))


def _refitted_outcomes(model: Model, reading: _Reading, sets: list[IntArray], work: Work) -> list[Outcome]:
    size = (
        model.paths(len(sets)).batch_size if model.refits_only else _OPERATIONS_PER_TASK // model.refit_cost
    )
    size = int(max(size, 1))
    batches = [sets[start : start + size] for start in range(0, len(sets), size)]
    done = work.map(partial(_refit_batch, model, reading), batches, "Leaving out")
    return [outcome for batch in done for outcome in batch]


def _refit_batch(model: Model, reading: _Reading, sets: Sequence[IntArray]) -> list[Outcome]:
    if model.refits_only:
        made = model.refit_each([(cases, np.zeros(len(cases))) for cases in sets])[::-1]
        refits = (made.pop() for _ in sets)  # each is let go once it has been read
    else:
        refits = (without(model, cases) for cases in sets)
    with quietly():
        return [_outcome(reading.line(each), each.undetermined & ~model.undetermined) for each in refits]


def _relearnt_outcomes(
    relearner: Relearner, h: Any, reading: _Reading, sets: list[IntArray], work: Work
) -> list[Outcome]:
    """One after another, since a formula may call the user's own functions."""
    outcomes = []
    with work.bar("Leaving out", len(sets)) as bar:
        for cases in sets:
            fresh = relearner.without(cases)
            with quietly():
                outcomes.append(_relearnt_outcome(relearner, fresh, h, reading, cases))
            bar.advance()
    return outcomes


def _relearnt_outcome(
    relearner: Relearner, fresh: Record | None, h: Any, reading: _Reading, cases: IntArray
) -> Outcome:
    fit, nothing = relearner.fit, np.zeros(0, np.intp)
    lost = np.zeros(len(fit.model.coef), bool)
    if fresh is None or fresh.names != fit.names:
        frozen = without(fit.model, cases)
        if not frozen.determines(reading.needs):
            return _no_line(frozen), nothing
        if fresh is None:
            return Line(nobs=frozen.nobs, status=Status.FAILED.value), nothing
        lost = frozen.undetermined
    if fit.names is not None:
        lost = (lost | fresh.params.reindex(fit.terms).isna().to_numpy()) & ~fit.model.undetermined
    if (found := relearnt_target(relearner, h, reading.target, cases)) is None:
        return _no_line(fresh.model), nothing
    model, target = found
    again = _Reading(target, needs_of(target, model.determined_part), reading.level, reading.null)
    return _outcome(again.line(model), lost)
