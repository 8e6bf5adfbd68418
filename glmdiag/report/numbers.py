"""Numbers as R prints them: about four significant digits, and scientific only where that is much shorter."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

MISSING = "NA"
_SMALLEST_PVALUE = 2e-16
_FIXED_BONUS = 3  # R's `scipen`: how many characters wider fixed notation may be and still be used
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


def is_missing(value: object) -> bool:
    """Tell whether `value` is None, NaN, NaT or NA."""
    return bool(pd.api.types.is_scalar(value) and pd.isna(value))


def format_number(x: Any, digits: int = 4) -> str:
    """Show one number to `digits` significant digits; a whole part is never rounded.

    >>> [format_number(x) for x in (3.14159, 0.5, 123456.7, 1.234567e-9, float("nan"))]
    ['3.142', '0.5', '123457', '1.235e-09', 'NA']
    """
    return format_column([x], digits)[0]


def format_column(values: Iterable[Any], digits: int = 4) -> list[str]:
    """Show numbers in one notation with the same number of decimals, so that they line up.

    The largest gets at least `digits` significant digits, and the others at least one fewer.

    >>> format_column([-39.91967, 0.71564, None])
    ['-39.920', '0.716', 'NA']
    """
    numbers = [_as_float(value) for value in values]
    sizes = [abs(x) for x in numbers if math.isfinite(x) and x != 0]
    pattern = _common_pattern(sizes, digits) if sizes else ".0f"
    return [format(x, pattern) if math.isfinite(x) else _not_finite(x) for x in numbers]


def format_decimals(x: Any, digits: int) -> str:
    """Round to `digits` decimals, unless that would show a value that is not zero as zero.

    >>> format_decimals(1.2, 2), format_decimals(0.00123, 2)
    ('1.20', '1.2e-03')
    """
    x = _as_float(x)
    if not math.isfinite(x):
        return _not_finite(x)
    if x != 0 and (round(x, digits) == 0 or abs(x) >= 1e12):
        return f"{x:.{min(max(digits - 1, 1), 3)}e}"
    return f"{x:.{digits}f}"


def format_interval(lower: Any, upper: Any, digits: int) -> str:
    """Show two limits, each to `digits` decimals.

    >>> format_interval(-0.5, float("inf"), 2)
    '[-0.50, Inf]'
    """
    return f"[{format_decimals(lower, digits)}, {format_decimals(upper, digits)}]"


def format_pvalue(p: Any) -> str:
    """Show one p-value to three significant digits.

    >>> [format_pvalue(p) for p in (0.04213, 0.000312, 5.8e-05, 0.0)]
    ['0.0421', '0.000312', '5.80e-05', '<2e-16']
    """
    p = _as_float(p)
    if not math.isfinite(p):
        return _not_finite(p)
    if p < _SMALLEST_PVALUE:
        return f"<{_SMALLEST_PVALUE:g}"
    return f"{p:.2e}" if p < 1e-4 else f"{p:#.3g}"


def format_pvalues(values: Iterable[Any]) -> list[str]:
    """Show a column of p-values: common decimals, but for the very small ones."""
    numbers = [_as_float(value) for value in values]
    decimals = 5 if any(1e-4 <= p < 1e-3 for p in numbers) else 4
    return [f"{p:.{decimals}f}" if 1e-4 <= p <= 1 else format_pvalue(p) for p in numbers]


def format_percents(values: Iterable[Any]) -> list[str]:
    """Show a column of fractions as percentages.

    >>> format_percents([0.0225, 0.5])
    ['2.25%', '50.00%']
    """
    numbers = [100 * _as_float(value) for value in values]
    has_tiny = any(0 < abs(x) < 0.1 for x in numbers)
    texts = format_column(numbers, digits=3) if has_tiny else [f"{x:.2f}" for x in numbers]
    return [
        f"{text}%" if math.isfinite(x) else _not_finite(x) for x, text in zip(numbers, texts, strict=True)
    ]


def format_count(n: Any) -> str:
    """Show a count with its thousands separated. A weighted count keeps its fraction.

    >>> [format_count(n) for n in (1200, 3.0, 1234.5, None)]
    ['1,200', '3', '1,234.5', 'NA']
    """
    n = _as_float(n)
    if not math.isfinite(n):
        return _not_finite(n)
    return format_number(n) if abs(n) < 1 else f"{n:,.2f}".rstrip("0").rstrip(".")


def stars(p: Any) -> str:
    """Return R's significance code for a p-value.

    >>> [stars(p) for p in (0.0005, 0.03, 0.07, 0.5, float("nan"))]
    ['***', '*', '.', '', '']
    """
    return next((code for limit, code in _STARS if _as_float(p) <= limit), "")


def count_of(n: Any, noun: str, plural: str | None = None) -> str:
    """Count something in words. `plural` is for nouns that do not just take an s.

    >>> count_of(1, "case"), count_of(1200, "case")
    ('1 case', '1,200 cases')
    """
    return f"{format_count(n)} {noun if _as_float(n) == 1 else plural or noun + 's'}"


def _as_float(value: Any) -> float:
    return math.nan if is_missing(value) else float(value) + 0.0  # adding zero turns -0.0 into 0.0


def _not_finite(x: float) -> str:
    return MISSING if math.isnan(x) else "Inf" if x > 0 else "-Inf"


def _common_pattern(sizes: list[float], digits: int) -> str:
    """Choose the format for a column whose non-zero absolute values are `sizes`."""
    largest = max(sizes)
    wanted = [_significant(size, digits if size == largest else max(digits - 1, 1)) for size in sizes]
    decimals = max(0, *(count - 1 - exponent for count, exponent in wanted))
    mantissa = max(_significant(size, digits)[0] for size in sizes) - 1
    fixed, scientific = f".{decimals}f", f".{mantissa}e"
    fits = len(format(largest, fixed)) <= len(format(largest, scientific)) + _FIXED_BONUS
    return fixed if fits else scientific


def _significant(size: float, digits: int) -> tuple[int, int]:
    """Round to `digits`; return how many of them are left without trailing zeros, and the exponent."""
    mantissa, exponent = f"{size:.{digits - 1}e}".split("e")
    return len(mantissa.replace(".", "").rstrip("0")), int(exponent)
