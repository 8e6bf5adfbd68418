"""Checks of scalar arguments. Each error names the argument, the value received and what would do."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from glmdiag.errors import GlmdiagError, warn


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean 'x'?" for the known name nearest to `name`, or "" if none is near."""
    by_folded = {str(each).casefold(): each for each in known}
    near = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[near[0]]!r}?" if near else ""


def listing(values: Iterable[object], most: int = 5) -> str:
    """Show the first few values for a message: "'a', 'b' and 3 more"."""
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    shown = ", ".join(map(repr, plain[:most]))
    return shown if len(plain) <= most else f"{shown} and {len(plain) - most:,} more"


def one_of(argument: str, value: object, choices: Iterable[str]) -> str:
    """Return `value` if it is among `choices`."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        raise GlmdiagError(
            f"{argument}={value!r} is not known; use one of {listing(choices, 20)}.{suggestion(value, choices)}"
        )
    return value


def number(
    argument: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """Return `value` as a finite float in [low, high], or in (low, high) if `strict`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value):
        result = float(value)
        if (low < result < high) if strict else (low <= result <= high):
            return result
    limits = [f"{'above' if strict else 'at least'} {low:g}"] if math.isfinite(low) else []
    limits += [f"{'below' if strict else 'at most'} {high:g}"] if math.isfinite(high) else []
    raise GlmdiagError(f"{argument}={value!r} must be a finite number {' and '.join(limits)}".rstrip() + ".")


def whole_number(argument: str, value: Any, low: int = 1) -> int:
    """Return `value` as an int of at least `low`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < low:
        raise GlmdiagError(f"{argument}={value!r} must be a whole number, at least {low}.")
    return int(value)


def flag(argument: str, value: object) -> bool:
    """Return `value` if it is True or False; the text "False" would otherwise count as true."""
    if not isinstance(value, bool | np.bool_):
        raise GlmdiagError(f"{argument}={value!r} must be True or False.")
    return bool(value)


def is_lazy(value: object) -> bool:
    """Whether it is a Dask collection."""
    return hasattr(type(value), "__dask_graph__")


def confidence_level(argument: str, value: Any) -> float:
    """The level that `level` gives, or `alpha` leaves. It warns where the two seem to be mixed up."""
    given = number(argument, value, 0, 1, strict=True)
    level = 1 - given if argument == "alpha" else given
    if level <= 0.25:
        warn(
            f"{argument}={given:g} asks for a confidence level of {100 * level:.6g}%. For {100 * (1 - level):.6g}%, "
            f"use {argument}={1 - given:.6g}."
        )
    return level
