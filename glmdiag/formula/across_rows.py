"""R's functions of a whole column or of its groups: rank, ave and reorder."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing
from glmdiag._keys import State
from glmdiag._typing import Array, IntArray
from glmdiag.errors import DataError, warn
from glmdiag.formula.columns import Factor, Numbers
from glmdiag.formula.factors import apply_levels, factor_of, levels_state
from glmdiag.formula.operators import floats, is_column
from glmdiag.formula.transforms import Transform

_TIES = ("average", "first", "min", "max")
# What FUN may name. As in R, a missing value makes a group's summary missing.
GROUP_FUNCTIONS: dict[str, Callable[[Array], Any]] = {
    **{name: getattr(np, name) for name in ("mean", "median", "sum", "min", "max", "cumsum")},
    "sd": lambda values: values.std(ddof=1) if len(values) > 1 else np.nan,
    "var": lambda values: values.var(ddof=1) if len(values) > 1 else np.nan,
    "length": len,
    "seq_along": lambda values: np.arange(1, len(values) + 1),
    "rank": lambda values: _rank(Numbers(values)).values,
}


def _one_column(x: Any) -> Array:
    if not is_column(x) or (values := floats(x)).size != len(values):
        raise DataError("one numeric column is needed.")
    return values.ravel()


def _rank(x: Any, na_last: Any = True, ties_method: str = "average") -> Numbers:
    if ties_method not in _TIES:
        raise DataError(f"ties.method must be one of {listing(_TIES)}, not {ties_method!r}.")
    if na_last not in (True, False, "keep"):
        raise DataError('na.last must be TRUE, FALSE or "keep".')
    values = x.lookup(np.arange(len(x.levels))) if isinstance(x, Factor) else _one_column(x)
    ranks, missing = pd.Series(values).rank(method=ties_method).to_numpy(copy=True), np.isnan(values)
    if na_last != "keep" and (count := int(missing.sum())):
        warn(
            f'As in R, rank() ranks the {count:,} missing values too. To leave them out, add na.last = "keep".'
        )
        ranks += 0 if na_last else count
        ranks[missing] = np.arange(1, count + 1) + (len(values) - count if na_last else 0)
    return Numbers(ranks)


def _by_group(values: Array, codes: IntArray, function: Any) -> dict[int, tuple[IntArray, Array]]:
    """The rows of each group, and what `function` makes of its values."""
    if not callable(function) and not (isinstance(function, str) and function in GROUP_FUNCTIONS):
        raise DataError(f"FUN must be a function of yours, or one of {listing(GROUP_FUNCTIONS, 20)}.")

    def apply(group: Array) -> Any:
        return function(pd.Series(group)) if callable(function) else GROUP_FUNCTIONS[function](group)

    groups = pd.Series(codes).groupby(codes).indices
    return {code: (rows, floats(apply(values[rows]))) for code, rows in groups.items() if code >= 0}


def _ave(x: Any, *groups: Any, FUN: Any = "mean") -> Numbers:
    """A row that is in no group is missing. R leaves its value as it is, among the groups' summaries."""
    values = _one_column(x)
    cells = np.column_stack([np.zeros(len(values), np.intp), *(factor_of(each).codes for each in groups)])
    codes = np.where((cells < 0).any(axis=1), -1, np.unique(cells, axis=0, return_inverse=True)[1].ravel())
    result = np.full(len(values), np.nan)
    for rows, summary in _by_group(values, codes, FUN).values():
        result[rows] = summary
    return Numbers(result)


def _learn_reorder(
    x: Any, X: Any, FUN: Any = "mean", *, order: Any = None, decreasing: bool = False, na_rm: bool = False
) -> State:
    factor, values = factor_of(x), _one_column(X)
    scores = np.full(len(factor.levels), np.nan)
    codes = np.where(np.isnan(values), -1, factor.codes) if na_rm else factor.codes
    for code, (_, score) in _by_group(values, codes, FUN).items():
        scores[code] = score.item()
    ranked = np.argsort(-scores if decreasing else scores, kind="stable")
    return levels_state(factor, [factor.levels[code] for code in ranked], ordered=order)


RECOMPUTED = {"rank": _rank, "ave": _ave}  # these keep no state
ACROSS_ROWS: dict[str, Any] = {
    **RECOMPUTED,
    "reorder": Transform(_learn_reorder, lambda state, x, _: apply_levels(state, x)),
}
