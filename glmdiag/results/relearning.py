"""The fit that someone gets who deletes some rows and runs the same call."""

import re
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._typing import Array, IntArray
from glmdiag.diagnostics.subsets.objective import without
from glmdiag.errors import GlmdiagError, UnsupportedError, quietly, warn
from glmdiag.formula import CaseIndex, Design
from glmdiag.results.estimates import record_of
from glmdiag.results.record import Record

_SAME_SPAN = r"(?:scale|poly|center|standardize)\([^()]*\)"  # with an intercept, whatever they learn


def relearnt_design(design: Design, weights: Array) -> tuple[Design, Array]:
    """The design without the rows of weight 0, and the case weights of its own cases. See `Record.relearn`."""
    by_row = weights if len(weights) == len(design.frame) else weights_by_row(design, weights)
    fresh = design.relearnt(by_row > 0)
    return fresh, by_row[by_row > 0][fresh.rows]


def weights_by_row(cases: CaseIndex, case_weights: Array) -> Array:
    by_row = np.ones(len(cases.frame))
    by_row[cases.rows] = case_weights
    return by_row


def with_masked_rows(cases: CaseIndex, case_weights: Array, drop: Any) -> Array:
    """A mask over the whole frame also drops rows that are not cases, from which a formula can learn."""
    count = len(cases.frame)
    if np.shape(drop) != (count,) or len(cases.rows) == count or pd.api.types.infer_dtype(drop) != "boolean":
        return case_weights
    dropped = CaseIndex(cases.frame.index, np.arange(count), 0, cases.frame).case_values(drop, "drop")
    return weights_by_row(cases, case_weights) * (1 - dropped)


def learnt_by(fit: Record) -> list[str]:
    """In words, what a refit holds fixed and the same call would learn again."""
    functions = sorted(fit.cases.learnt) if isinstance(fit.cases, Design) else []
    return [*fit.learnt, *(f"{name}()" for name in functions)]


def agrees_below(fit: Record, contrast: Array, *, grouped: bool) -> float:
    """A number of deletions below which relearning cannot change a least-squares contrast. Proofs hold up to there."""
    design, problem = fit.cases, fit.model.least_squares
    if fit.learnt or problem is None or not isinstance(design, Design):
        return 0
    terms, penalised = np.array(design.term_of), bool(np.any(problem.ridge))
    if design.learnt:
        plain = {term for term in design.term_of if re.fullmatch(_SAME_SPAN, term)}
        calls = sum(len(re.findall(rf"\b{re.escape(name)}\s*\(", design.formula)) for name in design.learnt)
        touched = contrast[0] or contrast[np.isin(terms, list(plain))].any()
        inside = any(each in term and each != term for each in plain for term in design.term_of)
        named = design.learnt <= {term.partition("(")[0] for term in plain}
        if penalised or touched or inside or not (named and calls == len(plain) and design.has_intercept):
            return 0
    if not (penalised and design.has_baseline):
        return np.inf
    # A penalty depends on the coding, which changes once a factor's baseline is gone.
    factors = set(terms[~design.numeric][int(design.has_intercept) :])
    baselines = (np.asarray(abs(design.X[:, terms == term]).sum(axis=1)) == 0 for term in factors)
    return 1 if grouped else min(int((rows & fit.model.active).sum()) for rows in baselines)


class Relearner:
    """Such fits for one fit, without their warnings. The latest few are remembered."""

    def __init__(self, fit: Record, row_groups: IntArray | None = None) -> None:
        """With `CaseIndex.row_groups`, a deleted group takes along its rows that are not cases."""
        self.fit, self.row_groups = fit, row_groups
        self._known: dict[bytes, Record | None] = {}
        self._obstacle, self._has_warned = "", False

    def result_without(self, cases: IntArray) -> Any:
        """It raises and warns as that call would."""
        fit, weights = self.fit, self.fit.model.case_weights.copy()
        weights[cases] = 0.0
        if (groups := self.row_groups) is not None:
            weights = weights_by_row(fit.cases, weights)
            weights[np.isin(groups, groups[fit.cases.rows[cases]])] = 0.0
        if fit.relearn is not None and not self._obstacle:
            try:
                return fit.relearn(weights)
            except UnsupportedError as error:
                self._obstacle = str(error)
        return fit.wrap(without(fit.model, cases))

    def without(self, cases: IntArray) -> Record | None:
        """None if that call fails."""
        if (key := np.sort(cases).tobytes()) not in self._known:
            self._known = dict(list(self._known.items())[-2:])
            try:
                with quietly():
                    self._known[key] = record_of(self.result_without(cases))
            except GlmdiagError:
                self._known[key] = None
        if self._obstacle and not self._has_warned:
            self._has_warned = True
            warn(f"{self._obstacle} Until then, findings are for the columns as they stand.")
        return self._known[key]
