"""The most that a few entries of an array can add up to."""

from collections.abc import Iterator

import numpy as np

from glmdiag._typing import Array

_BLOCK_NUMBERS = 2**16


def largest(values: Array, count: int) -> Array:
    """Up to `count` largest entries along the last axis, in no order."""
    if count >= values.shape[-1] or not count:
        return values[..., :count]
    return np.partition(values, -count, axis=-1)[..., -count:]


def top(values: Array, count: int) -> Array:
    """The largest sum of at most `count` entries along the last axis."""
    return np.maximum(largest(values, count), 0.0).sum(axis=-1)


def top_sums(values: Array, most: int) -> Array:
    """The largest sums of exactly 1, 2, ..., `most` entries along the last axis. That count becomes the first axis."""
    kept = largest(values, most) if 2 * most < values.shape[-1] else values
    return _running(np.sort(kept, axis=-1)[..., : -most - 1 : -1])


def extreme_sums(values: Array, most: int) -> tuple[Array, Array]:
    """The smallest sums, and `top_sums`."""
    if 4 * most < values.shape[-1]:
        return -top_sums(-values, most), top_sums(values, most)
    ordered = np.sort(values, axis=-1)
    return _running(ordered[..., :most]), _running(ordered[..., : -most - 1 : -1])


def _running(ordered: Array) -> Array:
    sums = np.moveaxis(ordered, -1, 0).copy()
    if sums[0].size < 256:
        return sums.cumsum(axis=0)
    for count in range(1, len(sums)):  # several times quicker than cumsum, on wide rows
        sums[count] += sums[count - 1]
    return sums


def row_blocks(rows: int, width: float) -> Iterator[slice]:
    """Cut a matrix that is never formed whole into blocks that stay in cache."""
    step = max(int(_BLOCK_NUMBERS / max(width, 1)), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
