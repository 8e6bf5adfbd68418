"""R's vectors of constants, for breaks, knots and sets: making them, and indexing them from 1."""

from typing import Any

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import Array
from glmdiag.errors import DataError
from glmdiag.formula.operators import LONGEST_SEQUENCE, floats, listed
from glmdiag.formula.transforms import whole

MAKE_VECTORS = ("c", "seq", "range", "quantile")


def combine(*values: Any) -> Any:
    """R's c()."""
    items = [item for value in values for item in listed(value)]
    return items if any(isinstance(item, str | bool) for item in items) else np.array(items)


def sequence(
    start: Any = None, to: Any = None, by: Any = None, length_out: Any = None, **options: Any
) -> Array:
    """R's seq."""
    start, length_out = options.pop("from", start), options.pop("length", length_out)
    if options:
        raise DataError(f"seq has no argument {listing(options)}.")
    if start is not None and to is None and by is None and length_out is None:
        start, to = 1, start if np.size(start) == 1 else len(start)
    if length_out is not None:
        return _of_length(start, to, by, whole("length.out", length_out, 1, LONGEST_SEQUENCE))
    first, last = (1.0 if end is None else floats(end).item() for end in (start, to))
    step = np.copysign(1, last - first) if by is None else floats(by).item()
    steps = whole("the number of steps", np.floor(np.divide(last - first, step) + 1e-10), 0, LONGEST_SEQUENCE)
    return (np.minimum if step > 0 else np.maximum)(first + step * np.arange(steps + 1), last)


def _of_length(start: Any, to: Any, by: Any, count: int) -> Array:
    steps = (1 if by is None else floats(by)) * np.arange(count, dtype=np.float64)
    if to is None:
        return (1 if start is None else floats(start)) + steps
    if start is None:
        return floats(to) - steps[::-1]
    if by is not None:
        raise DataError("seq takes at most three of from, to, by and length.out.")
    return np.linspace(floats(start).item(), floats(to).item(), count)


def elements(vector: Any, index: Any) -> Any:
    """`vector[index]` as in R: positions count from 1, and negative ones are left out."""
    items, wanted = listed(vector), listed(index)
    if all(isinstance(each, bool) for each in wanted) and len(wanted) == len(items):
        wanted = [position for position, chosen in enumerate(wanted, 1) if chosen]
    elif all(type(each) is int and -len(items) <= each < 0 for each in wanted):
        wanted = [position for position in range(1, len(items) + 1) if -position not in wanted]
    if not all(type(each) is int and 1 <= each <= len(items) for each in wanted):
        raise DataError(
            f"as in R, positions in this vector run from 1 to {len(items)}, not {listing(wanted)}."
        )
    picked = [items[position - 1] for position in wanted]
    return picked[0] if len(picked) == 1 else combine(*picked)
