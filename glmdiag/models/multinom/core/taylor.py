"""Shortcuts for the chord method: R by its Taylor tensors, and by a series in float32.

R's terms are cumulants of the class indicators, under each case's probabilities. Where no log odds of a case move by
more than t, its Hessian grows by at most e^t, and the fifth cumulant is at most ``3.5 t^3`` times that Hessian.
"""

from dataclasses import dataclass
from functools import cache
from math import factorial
from typing import Any

import numpy as np

from glmdiag._typing import Array
from glmdiag.models.multinom.core.expansion import Expansion
from glmdiag.numerics import tensors
from glmdiag.numerics.chord import SINGLE_ROUNDING, TOLERANCE
from glmdiag.numerics.removal import Removal
from glmdiag.numerics.rows import keep_temporaries, norms

_FEWEST_ROWS, _FEWEST_FITS = 256, 64
_MOST_TERMS, _MOST_NUMBERS = 10, 1 << 24
_ELEMENTWISE_FLOPS = 200
_SINGLE_UP_TO, _DOUBLE_UP_TO = 100, 1e5  # ratios of the Hessian's eigenvalues in beta, which magnify rounding


def shortcuts(expansion: Expansion, fits: int) -> list[Any]:
    """The `chord.Route`s that cost less than they save for so many fits, cheapest first."""
    problem, (n, width) = expansion.problem, expansion.problem.Z.shape
    if n < _FEWEST_ROWS or fits < _FEWEST_FITS or expansion.estimate.possible is not None:
        return []
    if (condition := np.exp(2 * np.ptp(np.log(expansion.singular_values)))) > _DOUBLE_UP_TO:
        return []
    keep_temporaries()
    size = tensors.pair_count(problem.count - 1) * tensors.pair_count(width)
    pays = size**2 <= _MOST_NUMBERS and (n + 2 * fits) * size**2 < 2 * fits * n * problem.count * (
        4 * width + _ELEMENTWISE_FLOPS
    )
    single = condition <= _SINGLE_UP_TO
    by_tensors = [ByTensors.of(expansion, np.float32 if single else np.float64)] if pays else []
    return by_tensors + [BySeries(expansion)] * bool(single)


@dataclass(frozen=True, eq=False)
class _Shortcut:
    expansion: Expansion
    bounded = True

    def rate(self, size: Array) -> Array:
        return self.expansion.rate(size)


@dataclass(frozen=True, eq=False)
class ByTensors(_Shortcut):
    contraction: tensors.Contraction  # in beta
    bound: float  # of the terms left out, over |d|^4
    batch_size = 1 << 20

    @classmethod
    def of(cls, expansion: Expansion, dtype: type) -> "ByTensors":
        problem, whitening, m = expansion.problem, expansion.whitening, expansion.problem.count - 1
        parts = (_tensors(expansion, rows, dtype) for rows in tensors.pieces(*problem.Z.shape))
        cubic, quartic = (each.astype(float) for each in next(parts))
        for third, fourth in parts:
            cubic += third
            quartic += fourth
        cubed = (
            whitening.T
            @ problem.information(expansion.p, problem.data.weight * expansion.reaches**3)
            @ whitening
        )
        return cls(
            expansion,
            tensors.Contraction.of(cubic, quartic, dtype, m),
            3.5 / 24 * np.linalg.eigvalsh(cubed)[-1],
        )

    def first_guess(self, removal: Removal, d: Array) -> Array:
        """After a step by the cubic tensor alone, which costs little."""
        following = removal.solve(removal.pull - self._sums(removal, d, 1))
        return np.where((self.expansion.reach * norms(d) < 1)[:, None], following, d)

    def remainder_after(self, removal: Removal, d: Array) -> tuple[Array, Array]:
        remainder, size = self._sums(removal, d, 2), norms(d)
        left_out = self.bound * size**4 * np.exp(self.expansion.reach * size)
        return remainder, left_out + 2 * SINGLE_ROUNDING * norms(remainder)

    def _sums(self, removal: Removal, d: Array, terms: int) -> Array:
        expansion, u = self.expansion, removal.scores(d)
        own = u * u / 2
        if terms > 1:
            by_case = (expansion.p.T.flat[removal.rows] * own).reshape(len(d), -1, expansion.problem.count)
            own += u * (own / 3 - np.repeat(by_case.sum(axis=2), expansion.problem.count, axis=1))
        sums = self.contraction(d @ expansion.whitening.T, terms) @ expansion.whitening
        return sums - removal.combine(removal.curvature * own)


def _tensors(expansion: Expansion, rows: slice, dtype: type) -> tuple[Array, Array]:
    """Some cases' parts of ``T3 / 2`` and ``T4 / 6``, as a `Contraction` takes them."""
    problem, p = expansion.problem, expansion.p[:, rows]
    z: Array = problem.Z[rows].T.astype(dtype, order="C")
    weight, centred = problem.data.weight[rows], np.eye(problem.count)[1:, :, None] - p[1:, None]

    @cache
    def moment(*classes: int) -> Array:
        return (p * centred[list(classes)].prod(axis=0)).sum(axis=0)

    def weights(*classes: int) -> Array:
        if len(classes) == 3:
            return weight * moment(*classes) / 2
        a, b, c, d = classes
        products = moment(a, b) * moment(c, d) + moment(a, c) * moment(b, d) + moment(a, d) * moment(b, c)
        return weight * (moment(*classes) - products) / 6

    return tensors.of_equations(z, problem.count - 1, weights)


@dataclass(frozen=True, eq=False)
class BySeries(_Shortcut):
    """float32 suffices, because the series has no linear part to cancel."""

    batch_size = 128

    def remainder_after(self, removal: Removal, d: Array) -> tuple[Array, Array]:
        size = norms(d)
        moves = self.expansion.reach * size
        largest = moves.max(where=moves < 1, initial=0.0)
        terms = next(
            (each for each in range(1, _MOST_TERMS) if _left_out(largest, each) < TOLERANCE / 8), _MOST_TERMS
        )
        remainder, rounding = self.expansion.remainder_after(removal, d, terms)
        return remainder, size * _left_out(moves, terms) + rounding + SINGLE_ROUNDING * norms(remainder)


def _left_out(moves: Any, terms: int) -> Any:
    """The error of R over |d|, where no log odds move by more than `moves`."""
    return np.exp(3 * moves) * moves ** (terms + 1) / factorial(terms + 1)
