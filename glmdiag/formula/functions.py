"""Every name that a formula knows by itself, and the R functions that need no state."""

import math
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from typing import Any

import numpy as np

from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.formula.across_rows import ACROSS_ROWS
from glmdiag.formula.columns import Factor, Numbers, as_factor, level_text, logical, text_factor
from glmdiag.formula.contrasts import CONTRAST_FUNCTIONS
from glmdiag.formula.factors import FACTORS
from glmdiag.formula.operators import (
    elementwise,
    floats,
    has_labels,
    is_column,
    is_na,
    keeping_precision,
    listed,
    predicate,
    require_single,
)
from glmdiag.formula.splines import SPLINES
from glmdiag.formula.transforms import TRANSFORMS
from glmdiag.formula.vectors import combine, sequence

_AS_IN_NUMPY = ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "sign", "floor", "trunc")
_TRIGONOMETRIC = [
    form.format(name) for name in ("sin", "cos", "tan") for form in ("{}", "a{}", "{}h", "a{}h")
]


def _of_one(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: elementwise(function, x)


def _special(name: str) -> Callable[[Any], Any]:
    return lambda x: elementwise(getattr(import_module("scipy.special"), name), x)


def _log(x: Any, base: Any = None) -> Any:
    def to_base(a: Array, b: Array) -> Array:
        """Bases 10 and 2 have their own functions, which are exact at their powers."""
        return np.where(b == 10, np.log10(a), np.where(b == 2, np.log2(a), np.log(a) / np.log(b)))

    return elementwise(np.log, x) if base is None else elementwise(to_base, x, base)


def _round(values: Array, digits: Array) -> Array:
    """As in R 4: the nearer of the two candidates as doubles, so 0.15, which is below 3/20, goes to 0.1."""
    digits, size = np.floor(digits + 0.5), np.abs(values)
    scale = np.where(digits < 0, 1 / 10.0**-digits, 10.0**digits)
    whole = np.floor(size * scale)
    down, up = whole / scale, np.ceil(size * scale) / scale
    goes_down = (size - down < up - size) | ((size - down == up - size) & (whole % 2 == 0))
    rounded = np.copysign(np.where(goes_down, down, up), values)
    has_no_such_digit = digits + (np.frexp(size)[1] - 0.5) * np.log10(2) > 15
    return np.where(digits == 0, np.rint(values), np.where(has_no_such_digit, values, rounded))


def _parallel(strict: np.ufunc, skipping: np.ufunc) -> Callable[..., Any]:
    def function(*values: Any, na_rm: bool = False) -> Any:
        return elementwise(lambda *arrays: reduce(skipping if na_rm else strict, arrays), *values)

    return function


def _is_logical(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, Factor) and value.kind == "logical")


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    """Choose row by row; the result is missing where the test is."""

    def choose(condition: Any, first: Any, second: Any) -> Any:
        return np.where(np.isnan(condition), np.nan, np.where(condition != 0, first, second))

    if not (has_labels(yes) or has_labels(no)):
        both_logical = all(_is_logical(each) or is_na(each) for each in (yes, no))
        return (predicate if both_logical else elementwise)(choose, test, yes, no)
    require_single(test, yes, no)
    texts: list[Any] = []

    def positions(branch: Any) -> Any:
        start = len(texts)
        if not is_column(branch):
            texts.extend([] if is_na(branch) else listed(branch))
            return branch if is_na(branch) else start
        factor = as_factor(branch)
        texts.extend(factor.levels)
        return Numbers(factor.lookup(np.arange(start, len(texts))))

    chosen = elementwise(choose, test, positions(yes), positions(no))
    if not is_column(chosen):
        return chosen if is_na(chosen) else texts[chosen]
    return text_factor(np.nan_to_num(chosen.values, nan=-1).astype(np.intp), texts)


def _cbind(*columns: Any, **named: Any) -> Numbers:
    parts = [*columns, *named.values()]
    require_single(*parts)
    rows = next((len(floats(part)) for part in parts if is_column(part)), None)
    if rows is None:
        raise DataError("cbind needs columns.")
    return Numbers(np.column_stack([floats(x) if is_column(x) else np.full(rows, floats(x)) for x in parts]))


def _paste(*values: Any, sep: str = " ") -> Any:
    """Join as text, row by row. As in R, a missing value becomes the text "NA"."""
    require_single(*values)
    if not any(map(is_column, values)):
        texts = np.broadcast_arrays(*([level_text(each) for each in listed(x)] for x in values))
        joined = [sep.join(row) for row in zip(*texts, strict=True)]
        return joined[0] if len(joined) == 1 else joined
    factors = [
        as_factor(x) if is_column(x) else Factor(np.zeros(1, np.intp), tuple(listed(x))) for x in values
    ]
    codes = np.column_stack(np.broadcast_arrays(*(factor.codes for factor in factors)))
    combinations, inverse = np.unique(codes, axis=0, return_inverse=True)
    labels = [[*map(level_text, factor.levels), "NA"] for factor in factors]
    joined = [sep.join(each[code] for each, code in zip(labels, row, strict=True)) for row in combinations]
    return text_factor(inverse.ravel(), joined)


def _missing(x: Any) -> Any:
    return logical(x.missing) if is_column(x) else is_na(x)


FUNCTIONS: dict[str, Any] = {
    **{name: _of_one(getattr(np, name)) for name in (*_AS_IN_NUMPY, *_TRIGONOMETRIC)},
    "abs": lambda x: keeping_precision(np.abs, x),
    "ceiling": _of_one(np.ceil),
    "log": _log,
    "round": lambda x, digits=0: elementwise(_round, x, digits),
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
    "c": combine,
    "seq": sequence,
    "paste": _paste,
    "paste0": lambda *values: _paste(*values, sep=""),
    "cbind": _cbind,
    **TRANSFORMS,
    **SPLINES,
    **FACTORS,
    **ACROSS_ROWS,
    **CONTRAST_FUNCTIONS,
}
# Any function of the caller's with one of these names comes first, even a library's.
YIELDING = {"rank", "ave", "reorder", "unclass", "paste", "paste0"}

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
