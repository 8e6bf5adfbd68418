"""Losses of the margin, which the "loss" measure can follow in place of the model's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from glmdiag._typing import Array
from glmdiag.errors import GlmdiagError

_STEP = 1e-5
_ON_THE_KINK = 1e-9


@dataclass(frozen=True)
class MarginLoss:
    """A `protocol.CaseLoss` whose response is the sign of the class."""

    y: Array
    piecewise_linear: bool
    function: Callable[[Array], Array]
    derivative: Callable[[Array, Array], Array] | None = None  # of the margin and its direction

    def value(self, scores: Array, y: Array) -> Array:
        return self._of(y * scores)

    def slope(self, scores: Array, y: Array, direction: Any = None) -> Array:
        margin, heading = y * scores, y * direction
        if self.derivative is not None:
            return y * self.derivative(margin, heading)
        # One-sided and of second order, so that a kink at the margin itself is seen from the right side.
        step = np.where(heading < 0, -_STEP, _STEP)
        rise = 4 * self._of(margin + step) - self._of(margin + 2 * step) - 3 * self._of(margin)
        return y * rise / (2 * step)

    def _of(self, margins: Array) -> Array:
        flat = margins.flatten()
        advice = (
            "It must map an array of margins to an array of losses, such as lambda m: np.maximum(1 - m, 0)."
        )
        try:
            values = np.asarray(self.function(flat), float)
        except (TypeError, ValueError) as error:
            raise GlmdiagError(
                f"The function given as loss= failed on an array: {error}. {advice}"
            ) from error
        if values.shape != flat.shape:
            raise GlmdiagError(
                f"The function given as loss= returned shape {values.shape} for {flat.shape}. {advice}"
            )
        return values.reshape(margins.shape)


def _hinge(margin: Array) -> Array:
    return np.maximum(1 - margin, 0)


def _hinge_slope(margin: Array, heading: Array) -> Array:
    on_kink = np.abs(margin - 1) <= _ON_THE_KINK
    return -np.where(on_kink, heading < 0, margin < 1).astype(float)


def _logistic(margin: Array) -> Array:
    return np.logaddexp(0, -margin)


def _logistic_slope(margin: Array, heading: Array) -> Array:
    return -expit(-margin)


def _exponential(margin: Array) -> Array:
    return np.exp(-margin)


def _exponential_slope(margin: Array, heading: Array) -> Array:
    return -np.exp(-margin)


MARGIN_LOSSES = {
    "hinge": (_hinge, _hinge_slope),
    "logistic": (_logistic, _logistic_slope),
    "exponential": (_exponential, _exponential_slope),
}
