"""Checks for columns that could be fitted but are almost surely mistakes, such as numbers held as text."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import BoolArray, IntArray
from glmdiag.errors import DataError, warn
from glmdiag.formula.columns import Column, Factor, Numbers, Opaque, describe, parse_number

# Numbers as spreadsheets and people write them: 1,5  1 234  $3  (4.50)  12%  1e-3, with any minus sign.
_NUMBER = re.compile(
    r"[\s'(]*[-+\u2212]?[$€£¥]?\s*[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?[%$€£)\s]*-?", re.I
)
_DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])(\d\d?|[a-z]{3})\3\d\d(\d\d)?)([ T]\d.*)?\s*", re.I
)
_CODE = re.compile(r"0|-?[1-9]\d{0,2}")
_WORD = re.compile(r"[^\W\d_]{2}.*|\d+\+|[<>]=?\d+")  # hatch, 4+, >10
_MISSING_MARK = re.compile(
    r"(na|nan|nd|nr|ns|dk|nk|unk|nil|null|none|inf|infinity|blank|empty|void|err|error|tbd|skip|skipped|n ?/ ?a|"
    r"(miss|unknown|undefined|unavailable|refus|declin|not |no (answer|data|response|value)|do ?n.?t know).*)\W*",
    re.I,
)
_MOST_CODES = 10
_FEWEST_ID_LEVELS = 10
_ID_SHARE = 0.9
_BLOCK_CELLS = 1 << 16
_ROWS_SHOWN = 5


def block_rows(width: int) -> int:
    """How many rows of this width stay in cache, without making the loop over columns the main cost."""
    return max(_BLOCK_CELLS // max(width, 1), 2560)


def maybe_not_finite(columns: Sequence[Column]) -> set[int]:
    """Positions of the columns that could hold a missing or infinite value; the others are clean.

    A sum is finite only if its terms are, and needs no temporary. Going by row blocks reads the data once
    even where the columns are strided views of one row-major array.
    """
    floats = {
        j: column.values
        for j, column in enumerate(columns)
        if isinstance(column, Numbers) and column.values.dtype.kind == "f"
    }
    totals = dict.fromkeys(floats, 0.0)
    step = block_rows(len(floats))
    with np.errstate(all="ignore"):
        for start in range(0, max(map(len, floats.values()), default=0), step):
            for j, values in floats.items():
                totals[j] += np.add.reduce(values[start : start + step], axis=None)
    others = {j for j, column in enumerate(columns) if not isinstance(column, Numbers)}
    return others | {j for j, total in totals.items() if not np.isfinite(total)}


@dataclass(frozen=True)
class Additive:
    """Findings about part of the data, which add up with those of a later part, field by field."""

    def __add__(self, later: Self) -> Self:
        return type(self)(*map(added, vars(self).values(), vars(later).values()))


def added(first: Any, second: Any) -> Any:
    """Dicts add key by key, and tuples of examples keep the first few."""
    if isinstance(first, dict):
        return first | {
            key: added(first[key], each) if key in first else each for key, each in second.items()
        }
    return (first + second)[:_ROWS_SHOWN] if isinstance(first, tuple) else first + second


@dataclass(frozen=True)
class Tally(Additive):
    """How many rows something is true of, with the labels of the first few."""

    count: int = 0
    first: tuple[Any, ...] = ()

    @classmethod
    def of(cls, where: BoolArray | IntArray, labels: Any) -> "Tally":
        """From a mask or positions."""
        rows = np.flatnonzero(where) if where.dtype == bool else where
        return cls(len(rows), tuple(labels[rows[:_ROWS_SHOWN]].tolist()))

    def __str__(self) -> str:
        shown = listing(self.first) + (", ..." if self.count > _ROWS_SHOWN else "")
        return f"in row {shown}" if self.count == 1 else f"in {self.count:,} rows ({shown})"


def in_rows(where: BoolArray | IntArray, labels: Any) -> str:
    """Say "in 3 rows (4, 9, 12)" for a mask or positions."""
    return str(Tally.of(where, labels))


def infinite_rows(column: Column, keep: BoolArray) -> BoolArray:
    """The rows among `keep` that hold an infinite value."""
    if not isinstance(column, Numbers):
        return np.zeros(len(keep), dtype=bool)
    return np.isinf(column.values).reshape(len(keep), -1).any(axis=1) & keep


def require_usable(column: Column, name: str) -> Numbers | Factor:
    """Refuse dates and other objects, and text that spells numbers or dates."""
    if isinstance(column, Opaque):
        fixes = {
            "dates": f"Use a number of days, (date - start).dt.days, or a part such as {name}.dt.year",
            "durations": f"Use a number such as {name}.dt.days",
        }
        fix = fixes.get(column.what, "Convert them to numbers or text")
        raise DataError(
            f"{name} holds {describe(column)}. {fix}; for one level per value, write factor({name})."
        )
    if isinstance(column, Factor) and column.kind == "text":
        _screen_text(column, name)
    return column


def _screen_text(column: Factor, name: str) -> None:
    counts = column.counts
    used = np.flatnonzero(counts)
    sample = used[:: len(used) // 2000 + 1]  # enough to tell what most of the column is

    def mostly(pattern: re.Pattern[str]) -> bool:
        matches = np.array([bool(pattern.fullmatch(column.levels[code][:60])) for code in sample], dtype=bool)
        return 2 * matches.sum() > len(sample) or 2 * counts[sample][matches].sum() > counts[sample].sum()

    as_levels = f"If they are categories, write factor({name})."
    levels = column.used_levels
    if mostly(_DATE):
        raise DataError(
            f"{name} holds dates as text ({listing(levels, 3)}). Convert them with pd.to_datetime and use a "
            f"number of days. {as_levels}"
        )
    if mostly(_NUMBER) and not _are_codes_and_words(column):
        odd = [level for level in column.levels if np.isnan(parse_number(level))]
        shown = (
            f"these do not read as numbers: {listing(odd)}" if odd else f"for example {listing(levels, 3)}"
        )
        raise DataError(
            f"{name} holds numbers as text; {shown}. Convert the column with pd.to_numeric, or read the file "
            f"again with decimal=, thousands= or na_values=. {as_levels}"
        )
    warn_of_twins(levels, name)


def _are_codes_and_words(column: Factor) -> bool:
    """Whether the text is a few small whole numbers and some words, none of which stands for a missing value."""
    words = [level for level in column.levels if not _CODE.fullmatch(level)]
    few = len(column.levels) - len(words) <= _MOST_CODES and len(column.levels) < column.counts.sum()
    return (
        few
        and bool(words)
        and all(_WORD.fullmatch(each) and not _MISSING_MARK.fullmatch(each) for each in words)
    )


def warn_of_value_labels(column: Column, name: str) -> bool:
    """Warn of categories that mix numbers with labels, as pandas reads a partly labelled column; say if so."""
    if not isinstance(column, Factor) or not column.declared:
        return False
    labels = [level for level in column.levels if isinstance(level, str)]
    numbers = [level for level in column.levels if type(level) in (int, float)]
    if labels and numbers:
        warn(
            f"{name} reads a categorical that mixes numbers ({listing(numbers, 3)}) with labels "
            f"({listing(labels, 3)}), so the numbers count as levels. A Stata or SPSS column does that when only "
            "some values are labelled: read the file with convert_categoricals=False, and set any codes for "
            "missing to NaN. For a level per value, write factor(..., ordered = FALSE)."
        )
    return bool(labels and numbers)


def warn_of_polynomials(column: Factor, name: str) -> None:
    """pandas marks every labelled Stata column as ordered, so being ordered need not be the user's choice."""
    if column.kind == "ordered" and any(isinstance(level, str) for level in column.levels):
        warn(
            f"{name} is an ordered categorical, so as in R it gets polynomial contrasts, not differences from a "
            f"baseline. pd.read_stata and pd.cut make such columns by default. For a baseline, write factor({name}, "
            f"ordered = FALSE) or read with order_categoricals=False; to keep the polynomials, write ordered({name})."
        )


def warn_of_twins(levels: Sequence[str], name: str, advice: str = "") -> None:
    """Levels that read alike stay apart, as in R, but are more often a slip of typing than meant."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        words = unicodedata.normalize("NFKC", level).casefold().rstrip(". \0").split()
        spellings.setdefault(" ".join(words), []).append(level)
    if twins := next((group for group in spellings.values() if len(group) > 1), None):
        warn(
            f"{name} has levels that differ only in case, spaces, a final stop or Unicode form: "
            f"{listing(twins)}. Merge them, or {advice or f'write factor({name})'} if they are meant to differ."
        )


def refuse_identifier(column: Factor, name: str) -> None:
    """Refuse a column in which nearly every row has its own level."""
    levels, n_rows = column.used_levels, int(column.counts.sum())
    if len(levels) >= max(_FEWEST_ID_LEVELS, _ID_SHARE * n_rows):
        raise DataError(
            f"{name} looks like an ID: {len(levels):,} different values in {n_rows:,} rows "
            f"({listing(levels, 3)}). Make it the index, or remove it with '- {name}'. "
            f"If you do want a level for each, write factor({name})."
        )
