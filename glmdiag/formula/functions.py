"""Every name that a formula knows by itself, and the R functions that need no state."""

import math
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np

from glmdiag.errors import DataError
from glmdiag.formula.columns import Factor, Numbers, as_factor, logical, text_factor
from glmdiag.formula.factors import FACTORS
from glmdiag.formula.operators import (
    elementwise,
    floats,
    has_labels,
    is_column,
    listed,
    predicate,
    require_single,
)
from glmdiag.formula.splines import SPLINES
from glmdiag.formula.transforms import TRANSFORMS

_AS_IN_NUMPY = ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign", "floor", "trunc")
_TRIGONOMETRIC = [
    form.format(name) for name in ("sin", "cos", "tan") for form in ("{}", "a{}", "{}h", "a{}h")
]


def _of_one(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: elementwise(function, x)


def _special(name: str) -> Callable[[Any], Any]:
    return lambda x: elementwise(getattr(import_module("scipy.special"), name), x)


def _log(x: Any, base: Any = None) -> Any:
    return (
        elementwise(np.log, x) if base is None else elementwise(lambda a, b: np.log(a) / np.log(b), x, base)
    )


def _parallel(strict: np.ufunc, skipping: np.ufunc) -> Callable[..., Any]:
    def function(*values: Any, na_rm: bool = False) -> Any:
        return elementwise(lambda *arrays: reduce(skipping if na_rm else strict, arrays), *values)

    return function


def _is_logical(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, Factor) and value.kind == "logical")


def _is_na(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    """Choose row by row; the result is missing where the test is."""

    def choose(condition: Any, first: Any, second: Any) -> Any:
        return np.where(np.isnan(condition), np.nan, np.where(condition != 0, first, second))

    if not (has_labels(yes) or has_labels(no)):
        both_logical = all(_is_logical(each) or _is_na(each) for each in (yes, no))
        return (predicate if both_logical else elementwise)(choose, test, yes, no)
    require_single(test, yes, no)
    texts: list[Any] = []

    def positions(branch: Any) -> Any:
        start = len(texts)
        if not is_column(branch):
            texts.extend([] if _is_na(branch) else listed(branch))
            return branch if _is_na(branch) else start
        factor = as_factor(branch)
        texts.extend(factor.levels)
        return Numbers(factor.lookup(np.arange(start, len(texts))))

    chosen = elementwise(choose, test, positions(yes), positions(no))
    if not is_column(chosen):
        return chosen if _is_na(chosen) else texts[chosen]
    return text_factor(np.nan_to_num(chosen.values, nan=-1).astype(np.intp), texts)


def _combine(*values: Any) -> Any:
    """R's c()."""
    items = [item for value in values for item in listed(value)]
    return items if any(isinstance(item, str | bool) for item in items) else np.array(items)


def _cbind(*columns: Any, **named: Any) -> Numbers:
    parts = [*columns, *named.values()]
    require_single(*parts)
    rows = next((len(floats(part)) for part in parts if is_column(part)), None)
    if rows is None:
        raise DataError("cbind needs columns.")
    return Numbers(np.column_stack([floats(x) if is_column(x) else np.full(rows, floats(x)) for x in parts]))


def _missing(x: Any) -> Any:
    return logical(x.missing) if is_column(x) else _is_na(x)


FUNCTIONS: dict[str, Any] = {
    **{name: _of_one(getattr(np, name)) for name in (*_AS_IN_NUMPY, *_TRIGONOMETRIC)},
    "ceiling": _of_one(np.ceil),
    "log": _log,
    "round": lambda x, digits=0: elementwise(lambda a: np.round(a, int(digits)), x),
    "qlogis": _special("logit"),
    "plogis": _special("expit"),
    "qnorm": _special("ndtri"),
    "pnorm": _special("ndtr"),
    "lgamma": _special("gammaln"),
    "pmin": _parallel(np.minimum, np.fmin),
    "pmax": _parallel(np.maximum, np.fmax),
    "I": lambda x: x,
    "offset": _of_one(np.asarray),
    "ifelse": ifelse,
    "is.na": _missing,
    "as.logical": lambda x: predicate(lambda a: np.abs(np.sign(a)), x),
    "c": _combine,
    "cbind": _cbind,
    **TRANSFORMS,
    **SPLINES,
    **FACTORS,
}

# Words that keep their meaning whatever the caller has defined; only a column of that name comes first.
RESERVED: dict[str, Any] = {
    **dict.fromkeys(("TRUE", "True"), True),
    **dict.fromkeys(("FALSE", "False"), False),
    **dict.fromkeys(("NULL", "None")),
    **dict.fromkeys(("NA", "NaN"), math.nan),
    "Inf": math.inf,
}
# Names that the caller's own variables override.
DEFAULTS: dict[str, Any] = {"T": True, "F": False, "pi": math.pi, "np": np} | {
    each.__name__: each for each in (int, float, str, bool, len, list, pow)
}
