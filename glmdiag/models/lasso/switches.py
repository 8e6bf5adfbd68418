"""Which columns enter or leave a lasso when each case or group is deleted."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.batches import members_of
from glmdiag.formula import Design
from glmdiag.formula.mapped import formula_of
from glmdiag.formula.recoding import recoded_columns
from glmdiag.models.lasso.core.fit import LassoFit
from glmdiag.models.lasso.core.model import LassoModel
from glmdiag.models.lasso.core.paths import LassoPaths
from glmdiag.models.lasso.fitting import LassoSpec, columns_to_scale, penalty_scale, rescaled
from glmdiag.numerics.scaling import standardisation
from glmdiag.protocol import Status
from glmdiag.results.distances import Groups, warn_of_failures
from glmdiag.results.record import Record
from glmdiag.results.relearning import Relearner


class Switches(NamedTuple):
    """Unit ``unit[j]``'s deletion switches the column named ``term[j]``. A column that is not unique never counts."""

    groups: Groups
    row_groups: IntArray | None  # see `CaseIndex.row_groups`
    relearnt: bool
    status: IntArray  # by unit
    unique: BoolArray  # by unit
    unit: IntArray
    term: list[str]


class _Outcome(NamedTuple):
    status: int
    unique: bool
    switched: list[str]


def find_switches(fit: Record, spec: LassoSpec, by: Any, relearn: bool, work: Work) -> Switches:
    groups, row_groups = Groups.of(fit.cases, by), fit.cases.row_groups(by)
    finder = _Finder(fit, spec, relearn, row_groups)
    model, count = finder.model, len(groups.labels)
    outcomes: dict[int, _Outcome] = {}
    with work.bar("Selection"):
        if groups.codes is None:
            sets: Sequence[IntArray] = list(np.arange(count)[:, None])
            cases = np.flatnonzero(model.active & ~finder.changes_columns)
            paths = model.paths(len(cases))
            batches = np.array_split(cases, -(-len(cases) // paths.batch_size)) if len(cases) else []
            for found in work.in_threads(partial(finder.of_cases, paths), batches):
                outcomes |= found
        else:
            sets = members_of(groups.codes, count)
        left = [unit for unit in range(count) if unit not in outcomes]
        with work.bar("Refitting", len(left)) as bar:
            for unit in left:
                outcomes[unit] = finder.of_set(sets[unit], grouped=groups.codes is not None)
                bar.advance()
    status, unique, switched = zip(*(outcomes[unit] for unit in range(count)), strict=True)
    warn_of_failures(np.array(status))
    units = np.repeat(np.arange(count), list(map(len, switched)))
    terms = [name for names in switched for name in names]
    return Switches(groups, row_groups, relearn, np.array(status, np.int8), np.array(unique), units, terms)


class _Finder:
    def __init__(self, fit: Record, spec: LassoSpec, relearn: bool, row_groups: IntArray | None) -> None:
        self.model, self._design, self._spec = cast(LassoModel, fit.model), cast(Design, fit.cases), spec
        self._relearn, self._relearner = relearn, Relearner(fit, row_groups)
        self._scaled = columns_to_scale(self._design, spec) & relearn
        self._has_factors = not self._design.numeric[int(self._design.has_intercept) :].all()
        self.changes_columns = (
            _changes_columns(self._design, self.model.active) if relearn else ~self.model.active
        )
        self._downdate = _Downdate(self._design, spec, self.model.active)

    def of_cases(self, paths: LassoPaths, cases: IntArray) -> dict[int, _Outcome]:
        """Those that the batched route certifies."""
        fit = self.model.fit
        scales, sound = (
            self._downdate.scales(cases) if self._scaled.any() else (None, np.ones(len(cases), bool))
        )
        shifts, certified = paths.certified_at(cases, np.zeros(len(cases)), scales)
        switched = ((shifts.signs != 0) != self.model.selected) & ~fit.open
        names, unique = np.array(self._design.names, object), not fit.open.any()
        return {
            int(cases[j]): _Outcome(Status.OK, unique, names[switched[j]].tolist())
            for j in np.flatnonzero(certified & sound)
        }

    def of_set(self, cases: IntArray, *, grouped: bool) -> _Outcome:
        fit, names = self.model.fit, self._design.names
        if self._relearn and (self.changes_columns[cases].any() or (grouped and self._has_factors)):
            if (fresh := self._relearner.without(cases)) is None:
                return _Outcome(Status.FAILED, False, [])
            recoded = set(compress(names, recoded_columns(self._design, cast(Design, fresh.cases))))
            return self._compared(cast(LassoModel, fresh.model).fit, fresh.terms, recoded)
        weights = fit.case_weights.copy()
        weights[cases] = 0.0
        if self._scaled.any():
            return self._compared(rescaled(self._design, self._spec, fit, weights), names)
        return self._compared(fit.reweighted(cases, 0.0), names)

    def _compared(self, refit: LassoFit, names: Sequence[str], recoded: Collection[str] = ()) -> _Outcome:
        """`recoded` columns mean something else in the refit, whose factor has another baseline."""
        if refit.status:
            return _Outcome(refit.status, False, [])
        fit, own = self.model.fit, self._design.names
        before, after = set(compress(own, self.model.selected)), set(compress(names, refit.selected))
        tied = {*compress(own, fit.open), *compress(names, refit.open), *recoded}
        switched = (before ^ after) - tied
        return _Outcome(
            Status.OK, not tied, [name for name in dict.fromkeys([*own, *names]) if name in switched]
        )


def _changes_columns(design: Design, active: BoolArray) -> BoolArray:
    """The cases without which the formula may give other columns: the last of a level, or any if it learns more."""
    if design.learnt:
        return np.ones(len(active), bool)
    encoding, terms, alone = (
        formula_of(design.encoding),
        np.array(design.term_of),
        np.zeros(len(active), bool),
    )
    layouts = [] if encoding is None else encoding.layouts
    with_main_effects = {term.parts[0].variable for term in layouts if len(term.parts) == 1}
    for term, label in zip(layouts, dict.fromkeys(design.term_of), strict=False):
        factors = {part.variable for part in term.parts if part.coding}
        if factors and (len(term.parts) == 1 or not factors <= with_main_effects):
            level = np.unique(design.X[:, terms == label], axis=0, return_inverse=True)[1].ravel()
            counts = np.bincount(level, active)
            alone |= (counts[level] == 1) | (counts == 0).any() | (len(term.parts) > 1)
    return alone


class _Downdate:
    """`penalty_scale` without each case."""

    def __init__(self, design: Design, spec: LassoSpec, active: BoolArray) -> None:
        self._X, self._count, self._scale = design.X, int(active.sum()), penalty_scale(design, spec, active)
        self._centre, deviation, self._varies = standardisation(
            design.X[active], columns_to_scale(design, spec)
        )
        self._divisor = np.where(self._varies, deviation * max(self._count - 1, 1), np.inf)

    def scales(self, cases: IntArray) -> tuple[Array, BoolArray]:
        """A row for each case, and whether it is accurate."""
        count = self._count
        share = 1 - count * ((self._X[cases] - self._centre) / self._divisor) ** 2  # of the sum of squares
        factors = np.sqrt(np.maximum(share, 1e-3) * max(count - 1, 1) / max(count - 2, 1))
        return self._scale * np.where(self._varies, factors, 1.0), (share > 1e-3).all(axis=1) & (count > 2)
