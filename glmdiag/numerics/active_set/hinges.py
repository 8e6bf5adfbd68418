"""The losses that the solver takes: for each case, one hinge or two."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from glmdiag._typing import Array, BoolArray, IntArray


@dataclass(frozen=True, eq=False)
class Hinges:
    """Each case's loss is `unit` times the sum, over its hinges, of ``max(m, floor m)``.

    Here ``m = sign (target - f)``, with the score f measured from `centre`.
    """

    response: Array  # (n,)
    signs: Array  # (hinges, n); a second hinge has the opposite sign
    targets: Array  # (hinges, n)
    floor: float = 0.0  # in [-1, 0]
    unit: float = 1.0
    centre: float = 0.0
    scale: float = 1.0  # a typical target's size, to which tolerances are relative

    @classmethod
    def of_classes(cls, y: Array) -> Self:
        """``(1 - y f)_+``, for y of -1 or +1."""
        return cls(y, y[None], y[None])

    @classmethod
    def of_regression(cls, y: Array, tau: float | None, epsilon: float, centre: float, scale: float) -> Self:
        """The check loss of the quantile `tau`; or with None, ``(|y - f| - epsilon)_+``."""
        if tau is None and epsilon > 0:
            return cls.of_tube(y, epsilon, centre, scale)
        target, ones = (y - centre)[None], np.ones((1, len(y)))
        above, below = (1.0, 1.0) if tau is None else (tau, 1 - tau)
        unit = max(above, below)
        return cls(
            y, ones if above >= below else -ones, target, -min(above, below) / unit, unit, centre, scale
        )

    @classmethod
    def of_tube(cls, y: Array, epsilon: float, centre: float, scale: float) -> Self:
        """``(|y - f| - epsilon)_+`` as two hinges."""
        signs = np.outer([1.0, -1.0], np.ones(len(y)))
        return cls(y, signs, (y - centre) - epsilon * signs, 0.0, 1.0, centre, scale)

    @property
    def count(self) -> int:
        """How many hinges each case has."""
        return len(self.signs)

    @property
    def least_dual(self) -> float:
        """The lower bound of a case's dual, per unit of weight. A second hinge's dual counts as negative."""
        return -1.0 if self.count == 2 else self.floor

    def losses(self, centred_scores: Array) -> Array:
        """(n,) each case's loss, over `unit`."""
        short = self.signs * (self.targets - centred_scores)
        return np.maximum(short, self.floor * short).sum(axis=0)

    def places(self, scores: Array, threshold: float) -> IntArray:
        """(hinges, n): -1 where ``m > 0`` (left), 0 on the kink (elbow) and +1 beyond it (right)."""
        beyond = self.signs * ((scores - self.centre) - self.targets)
        return (beyond > threshold).astype(np.int8) - (beyond < -threshold)

    def sets(self, scores: Array, threshold: float) -> IntArray:
        """(n,) the `places` of a single hinge. With two, the first's less the second's: from -2 to 2."""
        places = self.places(scores, threshold)
        return places[0] if self.count == 1 else places[0] - places[1]


def location_and_scale(y: Array, counted: BoolArray, epsilon: float) -> tuple[float, float]:
    """A `Hinges.centre` and `Hinges.scale` for a response. Outliers, which the fit resists, change neither."""
    y = y[counted]
    centre = float(np.partition(y, len(y) // 2)[len(y) // 2])
    deviations = np.abs(y - centre)[y != centre]
    return centre, max(float(np.median(deviations)) if len(deviations) else abs(centre) or 1.0, epsilon)
