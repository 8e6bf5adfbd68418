"""A check of torch's second derivatives against differences of its first.

A custom ``backward`` that works from saved numbers has a right gradient, and a curvature that counts as zero.
That error is the same in both directions and at every small step. Kinks, rounding and the higher derivatives
also make differences disagree with the Hessian, but never by the same vector from one step to the next.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from glmdiag.adapters.torch.calculus import dot, gradient, pull_back
from glmdiag.errors import UnsupportedError

GradientAt = Callable[[Sequence[Tensor]], list[Tensor]]

_STEPS = 0.01 / 8.0 ** np.arange(5)  # relative to the largest input
_AGREES = 0.01  # a smaller error, relative to the curvature, passes
_REPEATS = 0.2  # errors that differ by less, relatively, are the same one
_CLEAR_OF_ROUNDING = 100


class _Miss(NamedTuple):
    """What the Hessian leaves unexplained of the gradient's change, per unit step."""

    error: list[Tensor]
    share: float  # its length, over that of the change or of the prediction; NaN if the step told nothing

    def repeats(self, other: "_Miss") -> bool:
        if not (self.share > _AGREES and other.share > _AGREES):
            return False
        return _length(_less(self.error, other.error)) < _REPEATS * _length(self.error)


def require_true_curvature(
    loss: Tensor, inputs: Sequence[Tensor], gradient_at: GradientAt, rounding: float
) -> None:
    """Check one case along its gradient. `gradient_at` gives that gradient at other values of `inputs`."""
    graph = gradient(loss, inputs, again=True)
    here, slope = [each.detach().clone() for each in inputs], [each.detach() for each in graph]
    if not (steepness := _length(slope)):
        return
    scale = max(1.0, *(float(each.abs().max()) for each in here if each.numel()))

    def miss(step: float) -> _Miss:
        there = [a + step * scale * (b / steepness) for a, b in zip(here, slope, strict=True)]
        try:
            change = _less(gradient_at(there), slope)
        except (RuntimeError, ValueError):  # the step has left the loss's domain
            return _Miss([], np.nan)
        if not _length(change) > _CLEAR_OF_ROUNDING * rounding * steepness:
            return _Miss([], np.nan)
        predicted = pull_back(graph, _less(there, here), inputs)
        error = _less(change, predicted)
        share = _length(error) / max(_length(change), _length(predicted))
        return _Miss([each / step for each in error], share)

    longer = _Miss([], np.nan)
    for step in _STEPS.tolist():
        if (found := miss(step)).share <= _AGREES:
            return
        if found.repeats(longer) and found.repeats(miss(-step)):
            raise UnsupportedError(
                f"torch's second derivative of loss is off by {found.share:.0%} from the differences of its "
                "gradient, so influence would be wrong. Look for a custom autograd.Function whose backward uses "
                "saved intermediate values or numpy, or for a detach(). Write that part in plain torch "
                "operations, or have backward compute from the saved inputs."
            )
        longer = found


def _less(first: Sequence[Tensor], second: Sequence[Tensor]) -> list[Tensor]:
    return [a - b for a, b in zip(first, second, strict=True)]


def _length(parts: Sequence[Tensor]) -> float:
    return dot(parts, parts) ** 0.5
