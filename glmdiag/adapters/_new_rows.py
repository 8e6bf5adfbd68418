"""New rows for a statsmodels fit: from what its own `predict` takes to the columns of our design."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from glmdiag._typing import Array, BoolArray
from glmdiag.errors import GlmdiagError
from glmdiag.formula import Design, Environment, build_design
from glmdiag.formula.mapped import MappedEncoding, column_map, same_values


class Source(NamedTuple):
    """What a formula fit was made from."""

    formula: str  # with the response as we spell it
    offsets: list[Array]  # the offset and the logged exposure, where there are any
    env: Environment


def formula_encoding(design: Design, source: Source) -> MappedEncoding | None:
    """Read the formula ourselves, and keep the result only if it reproduces `design` on the fitted rows.

    The two readings may order columns or choose baselines differently; a linear map makes up for that.
    """
    fitted = np.zeros(len(design.frame), bool)
    fitted[design.rows] = True
    terms = [_offset_term(design.frame, fitted, each) for each in source.offsets]
    if not all(terms):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the user has had statsmodels' view of these data
            formula = " + ".join([source.formula, *terms])
            ours = build_design(formula, design.frame, source.env, subset=fitted, sparse=False)
    except GlmdiagError:
        return None
    if ours.X.shape != design.X.shape or (columns := column_map(ours, design)) is None:
        return None
    return MappedEncoding(ours.encoding, columns, _response_map(ours.response.values, design.response.values))


def _offset_term(frame: Any, fitted: BoolArray, values: Array) -> str:
    """statsmodels keeps only an offset's values. Name the one column that gives them; "" if there is none."""
    found = []
    for name, column in frame.select_dtypes("number").items():
        given = column.to_numpy(float, na_value=np.nan)[fitted]
        with np.errstate(all="ignore"):
            candidates = {f"offset(`{name}`)": given, f"offset(log(`{name}`))": np.log(given)}
        found += [term for term, each in candidates.items() if same_values(each, values)]
    return found[0] if len(found) == 1 and np.ptp(values) > 0 else ""


def _response_map(ours: Array, theirs: Array) -> str:
    if ours.shape != theirs.shape:
        return "unknown"
    return "same" if same_values(ours, theirs) else "flipped" if same_values(1 - ours, theirs) else "unknown"
