"""Which columns change their meaning when a formula is learnt again from fewer rows."""

import numpy as np

from glmdiag._typing import BoolArray
from glmdiag.formula.encoding import FormulaEncoding
from glmdiag.formula.mapped import formula_of
from glmdiag.formula.model_data import ModelData


def recoded_columns(before: ModelData, after: ModelData) -> BoolArray:
    """Of `before`: the terms with a factor whose baseline or contrasts changed, and those terms without it."""
    old, new = formula_of(before.encoding), formula_of(after.encoding)
    if old is None or new is None:
        return np.zeros(len(before.names), bool)
    theirs = _references(new)
    changed = {j for j, reference in _references(old).items() if theirs.get(j) != reference}
    terms = [frozenset(part.variable for part in term.parts) for term in old.layouts]
    affected = {term for term in terms if term & changed}
    affected |= {term - changed for term in affected}
    if old is not before.encoding:  # another library's columns, in an order of their own
        return np.full(len(before.names), bool(changed))
    return np.repeat([term in affected for term in terms], [term.width for term in old.layouts])


def _references(encoding: FormulaEncoding) -> dict[int, object]:
    """What each factor's contrasts hang on: its baseline, or all its levels."""
    references: dict[int, object] = {}
    for part in (part for term in encoding.layouts for part in term.parts):
        levels, coding = encoding.variables[part.variable].levels, part.coding
        if coding and levels and (coding.matrix is not None or coding.baseline is not None):
            references[part.variable] = levels if coding.baseline is None else levels[coding.baseline]
    return references
