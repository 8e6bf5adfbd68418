"""Each row's part of R (see `expansion`) as a polynomial in the move of its score, with bounds on what each power adds.

R is a small correction, so float32 gives it to well within the tolerance: a polynomial has no linear part to cancel.
The rows are scaled to a typical length of 1 for that. Those that move far, or whose loss is rough, stay exact.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from glmdiag._typing import Array, IntArray
from glmdiag.models.glm.core.expansion import Expansion
from glmdiag.numerics import tensors
from glmdiag.numerics.chord import SINGLE_ROUNDING
from glmdiag.numerics.removal import Removal
from glmdiag.numerics.rows import dense, norms

TERMS = 8  # the powers 2 to 9
_HALF_WIDTH = 0.25  # of the interval on which a polynomial holds, in the link's units
_LONG = 3.0  # times the typical length of a row
_ROUGH = 1e-5  # the error of a row's polynomial, over the mean curvature
_MOST_EXACT = 256
_NODES = tensors.chebyshev_nodes(TERMS)
_TO_POWERS = np.linalg.inv(polynomial.polyvander(_HALF_WIDTH * _NODES, TERMS - 1))
_TO_LAST_FOUR = np.linalg.inv(chebyshev.chebvander(_NODES, TERMS - 1))[-4:]


@dataclass(frozen=True, eq=False)
class Series:
    """With ``t = z'(scale d)``, a row adds ``z t^2 (c_0 + c_1 t + ...) / scale`` to R."""

    expansion: Expansion
    scale: float
    z: Array  # (p, n)
    coefficients: Array  # (TERMS, n); 0 for the rows that stay exact
    errors: Array  # (n,) of the bracket
    lengths: Array  # (n,) of z
    exact: IntArray

    @classmethod
    def of(cls, expansion: Expansion, lengths: Array) -> Self | None:
        """`lengths` holds |z_j| in the link's units, 0 for inactive rows. None if too many rows are rough."""
        block, n = expansion.block, len(lengths)
        scale = float(np.median(lengths[lengths > 0][:: 1 + n // 2000]))
        z, coefficients, errors = (np.empty(shape, np.float32) for shape in [(block.width, n), (TERMS, n), n])

        def interpolate(rows: slice) -> None:
            unit, moves = expansion.loss.link.unit(expansion.eta[rows]), _HALF_WIDTH * _NODES[:, None]
            z[:, rows] = (expansion.whitening / scale).T @ dense(block.X[rows]).T / unit
            values = (
                expansion.row_remainders(moves * unit, rows)
                * (block.weight[rows] * unit * scale**2)
                / moves**2
            )
            values[:, lengths[rows] == 0] = 0.0
            coefficients[:, rows] = _TO_POWERS @ values
            # Chebyshev coefficients fall geometrically, and the first ones left out are the error.
            earlier, last = np.abs(_TO_LAST_FOUR @ values).reshape(2, 2, -1).sum(axis=1)
            errors[rows] = last * np.fmin(30 * last / earlier, 1)

        block.visit(interpolate)
        z[:, lengths == 0] = 0.0
        rough = ~(errors <= _ROUGH * block.width / n)
        if rough.sum() > max(_MOST_EXACT, n // 50):
            return None
        longest = np.argpartition(lengths, -min(_MOST_EXACT, n // 8))[-min(_MOST_EXACT, n // 8) :]
        exact = np.union1d(np.flatnonzero(rough), longest[lengths[longest] > _LONG * scale])
        coefficients[:, exact], errors[exact], lengths = 0.0, 0.0, (lengths / scale).astype(np.float32)
        z[:, exact], lengths[exact] = 0.0, 0.0
        return cls(expansion, scale, z, coefficients, errors, lengths, exact)

    def majorants(self, rows: slice) -> Array:
        """Weights b for each power and the error, such that the largest eigenvalue of ``sum b z z'`` bounds it."""
        weights, lengths = (
            np.abs(np.vstack([self.coefficients[:, rows], self.errors[rows]])),
            self.lengths[rows],
        )
        weights *= lengths
        for power in range(1, TERMS):
            weights[power:TERMS] *= lengths
        return weights

    @cached_property
    def radius(self) -> float:
        """The largest ``scale |d|`` at which every polynomial holds."""
        return _HALF_WIDTH / float(self.lengths.max())

    def own(self, removal: Removal, d: Array, terms: int) -> Array:
        """What the first terms of each fit's own rows add, in the share that is removed."""
        unit = self.expansion.loss.link.unit(self.expansion.eta[removal.rows])
        t = removal.scores(d) / unit
        values = polynomial.polyval(t, self.coefficients[:terms, removal.rows], tensor=False)
        return removal.combine(values * t * t * (removal.share / (unit * self.scale**2)))

    @cached_property
    def exact_part(self) -> Expansion:
        return self.expansion.part(self.exact)

    def of_exact_rows(self, removal: Removal, d: Array) -> Array:
        places = np.minimum(np.searchsorted(self.exact, removal.rows), len(self.exact) - 1)
        is_exact = (self.exact[places] == removal.rows) & (removal.share > 0)
        others = self.exact_part.remainder(d, np.nonzero(is_exact)[0], places[is_exact])
        return others + self.expansion.own_remainder(removal, d, is_exact * (1 - removal.share))

    @cached_property
    def exact_rows_rate(self) -> tuple[float, float]:
        """Their share of the Hessian at most, and their reach."""
        part = self.exact_part
        z = part.whitened(slice(None))
        share = np.linalg.eigvalsh(z.T @ (np.abs(part.curvatures)[:, None] * z))[-1]
        return share, (norms(z) / part.loss.link.unit(part.eta)).max(initial=0.0)


@dataclass(frozen=True, eq=False)
class SeriesRoute:
    """What a `chord.Route` by the first few powers has, however it sums them."""

    series: Series
    bounds: Array  # with x = scale |d|, power k + 2 adds at most ``bounds[k] x^(k + 1) |d|``; last comes the error's

    @property
    def bounded(self) -> bool:
        return self.series.expansion.bounded or not len(self.series.exact)

    def rate(self, size: Array) -> Array:
        x = self.series.scale * size
        rate = x * polynomial.polyval(x, self.bounds[:TERMS] * np.arange(2, TERMS + 2))
        if not len(self.series.exact):
            return rate
        share, reach = self.series.exact_rows_rate
        return rate + share * np.expm1(reach * size)

    def left_out(self, x: Array, terms: int) -> Array:
        """The error of R after so many terms, over |d|."""
        later = x**terms * polynomial.polyval(x, np.append(self.bounds[terms:TERMS], 0))
        return np.where(x <= self.series.radius, x * (later + self.bounds[TERMS]), np.inf)

    def completed(
        self, sums: Array, terms: int, removal: Removal, d: Array, size: Array
    ) -> tuple[Array, Array]:
        """R and its error, from the sum over all the rows' polynomials."""
        series = self.series
        remainder = sums / np.float64(series.scale)
        error = size * self.left_out(series.scale * size, terms) + SINGLE_ROUNDING * norms(remainder)
        error += np.finfo(np.float32).eps * self.bounds[0] * series.scale * size**2  # R's terms can cancel
        remainder -= series.own(removal, d, terms)
        return remainder + series.of_exact_rows(removal, d) if len(series.exact) else remainder, error
