"""Functions that make and change factors. Each learns its levels, so that new data mean the same."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from glmdiag._checks import listing, suggestion
from glmdiag._keys import State
from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.formula.columns import (
    Factor,
    Numbers,
    Opaque,
    as_factor,
    describe,
    level_text,
    parse_number,
    text_factor,
)
from glmdiag.formula.contrasts import is_how_many
from glmdiag.formula.operators import floats, has_labels, is_column, listed
from glmdiag.formula.precision import at_precision_of
from glmdiag.formula.transforms import Transform, observed, whole


def factor_of(x: Any) -> Factor:
    if not is_column(x):
        raise DataError(f"a column is needed, not {x!r}.")
    return as_factor(x)


def _own_levels(factor: Factor, wanted: Sequence[Any]) -> list[Any]:
    """Match as R does, by text: "2" names the level 2, and "TRUE" the level True."""
    by_text = {str(level): level for level in factor.levels}
    by_text = {level_text(level): level for level in factor.levels} | by_text
    return [by_text.get(str(each), each) for each in wanted]


def levels_state(factor: Factor, levels: Sequence[Any], *, ordered: Any = None, **more: Any) -> State:
    kind = "ordered" if (factor.kind == "ordered" if ordered is None else ordered) else "factor"
    return {"levels": list(levels), "labels": list(levels), "kind": kind, "closed": False} | more


def _learn_factor(x: Any, levels: Any = None, labels: Any = None, ordered: Any = None) -> State:
    factor = factor_of(x)
    chosen = factor.used_levels if levels is None else _own_levels(factor, listed(levels))
    if len(set(chosen)) < len(chosen):
        raise DataError("levels= repeats a level.")
    names = list(chosen) if labels is None else listed(labels)
    if len(names) != len(chosen):
        raise DataError(f"there are {len(names)} labels for the {len(chosen)} levels {listing(chosen)}.")
    return levels_state(factor, chosen, ordered=ordered, labels=names, closed=levels is not None)


def apply_levels(state: State, x: Any) -> Factor:
    """A value outside closed levels is missing, as in R. Otherwise it is kept, to be refused as unseen."""
    factor, levels, labels = as_factor(x), state["levels"], state["labels"]
    factor = factor.recode(levels) if state["closed"] else factor.extend(levels)
    names = (*labels, *factor.levels[len(levels) :])
    if levels != labels and (clash := set(labels).intersection(names[len(labels) :])):
        raise DataError(f"the value {listing(clash)} was not in the fitted data.")
    return Factor(factor.codes, names, state["kind"]).recode(tuple(dict.fromkeys(names)))


def _learn_relevel(x: Any, ref: Any) -> State:
    factor = factor_of(x)
    if factor.kind == "ordered":
        raise DataError("an ordered factor has no reference level; use factor(x, ordered = FALSE) first.")
    if isinstance(ref, str | bool) or isinstance(x, Numbers):
        (first,) = _own_levels(factor, listed(ref))
    else:  # as in R, a number is a position
        first = factor.levels[whole("a position in ref", ref, 1, len(factor.levels)) - 1]
    if first not in factor.levels:
        raise DataError(
            f"{ref!r} is not among the levels {listing(factor.levels)}.{suggestion(ref, factor.levels)}"
        )
    return levels_state(factor, [first, *(level for level in factor.levels if level != first)])


def _learn_c(
    x: Any,
    contrast: Any = None,
    levels: Any = None,
    *,
    contr: Any = None,
    how_many: Any = None,
    base: Any = None,
    scores: Any = None,
) -> State:
    """patsy's and R's C(). The contrast is not state: the evaluator attaches it while learning."""
    levels = None if is_how_many(levels) else levels
    state = _learn_factor(x, levels)
    if levels is not None and (others := as_factor(x).beyond(state["levels"])):
        raise DataError(f"levels= leaves out {listing(others)}.")
    return state | {"closed": False}


def _break_labels(breaks: Array, digits: int) -> list[str]:
    """As few digits as tell the breaks apart."""
    for precision in range(digits, max(digits, 12) + 1):
        texts = [f"{each + 0:.{precision}g}".replace("inf", "Inf") for each in breaks]
        if len(set(texts)) == len(texts):
            break
    return texts


def _even_breaks(values: Array, count: int) -> Array:
    low, high = values.min(), values.max()
    margin = ((high - low) or abs(low) or 1) / 1000
    if low == high:
        return np.linspace(low - margin, high + margin, count + 1)
    breaks = np.linspace(low, high, count + 1)
    breaks[[0, -1]] = low - margin, high + margin
    return breaks


def _learn_cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> State:
    if np.size(breaks) == 1:
        breaks = _even_breaks(observed(x), whole("the number of intervals", listed(breaks)[0], 2))
    breaks = np.sort(floats(breaks))
    if not (np.diff(breaks) > 0).all():
        raise DataError(f"the breaks must all differ, but are {listing(breaks, 12)}.")
    ends = pairwise(_break_labels(breaks, whole("dig.lab", dig_lab, 1, 17)))
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in ends]
    if include_lowest and right:
        names[0] = f"[{names[0][1:]}"
    elif include_lowest:
        names[-1] = f"{names[-1][:-1]}]"
    if labels is not None and labels is not False and len(names := listed(labels)) != len(breaks) - 1:
        raise DataError(f"there are {len(names)} labels for {len(breaks) - 1} intervals.")
    kind = "number" if labels is False else "ordered" if ordered_result else "factor"
    return {
        "breaks": breaks,
        "labels": names,
        "right": bool(right),
        "closed": bool(include_lowest),
        "kind": kind,
    }


def _apply_cut(state: State, x: Any) -> Factor | Numbers:
    values, breaks, labels = floats(x).ravel(), at_precision_of(state["breaks"], x), state["labels"]
    codes = np.searchsorted(breaks, values, side="left" if state["right"] else "right") - 1
    if state["closed"]:
        codes[values == breaks[0]], codes[values == breaks[-1]] = 0, len(labels) - 1
    codes[codes >= len(labels)] = -1
    if state["kind"] == "number":
        return Numbers(np.where(codes < 0, np.nan, codes + 1.0))
    return Factor(codes, tuple(labels), state["kind"]).recode(tuple(dict.fromkeys(labels)))


def _learn_numeric(x: Any) -> State:
    if isinstance(x, Opaque):
        raise DataError(f"the unit of {describe(x)} is ambiguous. Use a number of days, such as x.dt.days.")
    return {"levels": list(x.levels) if has_labels(x) and is_column(x) and x.kind != "text" else None}


def _apply_numeric(state: State, x: Any) -> Numbers:
    """As in R: text is parsed, but a factor gives the positions of its levels, from 1."""
    if (levels := state["levels"]) is not None:
        if unseen := as_factor(x).beyond(levels):
            raise DataError(f"the level {listing(unseen)} was not in the fitted data.")
        return Numbers(as_factor(x).recode(levels).lookup(np.arange(1, len(levels) + 1)))
    return Numbers(x.lookup([parse_number(level) for level in x.levels]) if has_labels(x) else floats(x))


def _apply_unclass(state: State, x: Any) -> Any:
    """A factor's positions; anything else as it is."""
    return x if state["levels"] is None else _apply_numeric(state, x)


def as_character(x: Any) -> Factor:
    factor = factor_of(x)
    texts = [level_text(level) if isinstance(level, bool) else level for level in factor.levels]
    return text_factor(factor.codes, texts)


def interaction(*columns: Any, sep: str = ".", drop: bool = True) -> Factor:
    """One level for each combination that occurs, the first factor changing fastest."""
    factors = [factor_of(x) for x in columns]
    codes = np.column_stack([factor.codes for factor in reversed(factors)])
    complete = (codes >= 0).all(axis=1)
    combinations, inverse = np.unique(codes[complete], axis=0, return_inverse=True)
    names = [
        sep.join(str(f.levels[code]) for f, code in zip(factors, row[::-1], strict=True))
        for row in combinations
    ]
    if len(set(names)) < len(names):
        raise DataError(f"two combinations have the same name when joined by {sep!r}; choose another sep=.")
    combined = np.full(len(codes), -1)
    combined[complete] = inverse.ravel()
    return Factor(combined, tuple(names))


def _by_level(learn: Callable[..., State]) -> Transform:
    return Transform(learn, apply_levels, lambda _: True)


def _has_own_numbers(given: State) -> bool:
    """The positions of a factor's levels move when one is lost, unless the column declares them."""
    return not isinstance(x := given["x"], Factor) or x.kind in ("text", "logical") or x.declared


_FACTOR = _by_level(_learn_factor)
_ORDERED = _by_level(lambda x, levels=None, labels=None: _learn_factor(x, levels, labels, True))
_NUMERIC = Transform(_learn_numeric, _apply_numeric, _has_own_numbers)
C = _by_level(_learn_c)

FACTORS: dict[str, Any] = {
    "C": C,
    "factor": _FACTOR,
    "as.factor": _by_level(lambda x: levels_state(factor_of(x), as_factor(x).levels)),
    "droplevels": _FACTOR,
    "ordered": _ORDERED,
    "as.ordered": _ORDERED,
    "relevel": _by_level(_learn_relevel),
    "cut": Transform(_learn_cut, _apply_cut, lambda given: np.size(given["breaks"]) > 1),
    "as.numeric": _NUMERIC,
    "as.double": _NUMERIC,
    "as.integer": replace(
        _NUMERIC, apply=lambda state, x: Numbers(np.trunc(_apply_numeric(state, x).values))
    ),
    "unclass": replace(_NUMERIC, apply=_apply_unclass),
    "as.character": as_character,
    "interaction": interaction,
}
