"""Compiled loops over vectors, and triangular solves.

Each runs from 0 over a slice, since numba emits SIMD only for an index that it knows is not negative.
"""

from glmdiag._typing import Array, IntArray
from glmdiag.numerics.active_set._jit import entry, subroutine, vectorised


@vectorised
def dot(u: Array, v: Array) -> float:
    total = 0.0
    for i in range(len(u)):
        total += u[i] * v[i]
    return total


@vectorised
def add_scaled(target: Array, factor: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@vectorised
def fill(target: Array, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@vectorised
def copy(target: Array, source: Array) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@vectorised
def rotate(u: Array, v: Array, cosine: float, sine: float) -> None:
    """Apply a Givens rotation to two rows."""
    for i in range(len(u)):
        u[i], v[i] = cosine * u[i] + sine * v[i], cosine * v[i] - sine * u[i]


@vectorised
def add_rows(target: Array, matrix: Array, start: int, rows: IntArray, weights: Array, factor: float) -> None:
    """Add ``factor * weights @ matrix[rows, start:]`` to `target`, four rows to a pass over it."""
    stop = start + len(target)
    grouped = len(rows) - len(rows) % 4
    for i in range(0, grouped, 4):
        a, b = matrix[rows[i]][start:stop], matrix[rows[i + 1]][start:stop]
        c, d = matrix[rows[i + 2]][start:stop], matrix[rows[i + 3]][start:stop]
        wa, wb = factor * weights[i], factor * weights[i + 1]
        wc, wd = factor * weights[i + 2], factor * weights[i + 3]
        for j in range(len(target)):
            target[j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
    for i in range(grouped, len(rows)):
        add_scaled(target, factor * weights[i], matrix[rows[i]][start:stop])


@subroutine
def solve_lower(R: Array, values: Array) -> None:
    """Overwrite `values` with ``R'^-1 values``."""
    for i in range(len(values)):
        values[i] /= R[i, i]
        add_scaled(values[i + 1 :], -values[i], R[i][i + 1 :])


@subroutine
def solve_upper(R: Array, values: Array) -> None:
    """Overwrite `values` with ``R^-1 values``."""
    for i in range(len(values) - 1, -1, -1):
        values[i] = (values[i] - dot(values[i + 1 :], R[i][i + 1 :])) * (1.0 / R[i, i])


@entry
def squared_distances(rows: Array, columns: Array, factor: float, out: Array) -> None:
    """Set ``out[i, j] = factor * |rows[i] - columns[:, j]|^2``.

    Differences are taken first. Expanding the square would lose the distance between near-duplicates.
    """
    width = 256  # so that a strip of `columns` stays in cache while every row passes over it
    for start in range(0, columns.shape[1], width):
        for i in range(len(rows)):
            strip = out[i][start : start + width]
            fill(strip, 0.0)
            for c in range(len(columns)):
                value, others = rows[i, c], columns[c][start : start + width]
                for j in range(len(strip)):
                    difference = value - others[j]
                    strip[j] += factor * (difference * difference)
