"""The gradient of a function of the coefficients, by differences whose error is checked.

Data move correlated coefficients together. With a calendar year and its square, the influence on a prediction
is what is left after its gradient's terms cancel to many digits. So the differences are taken along whitened
directions, the rows of a triangular root of the covariance, where nothing cancels.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy import linalg

from glmdiag._typing import Array, IntArray
from glmdiag.errors import GlmdiagError, warn
from glmdiag.protocol import Model, Status

_STEPS = 0.1 * np.exp(-np.arange(24.0))  # the ratio is irrational, so that rounded values never look linear
_AIM = 1e-9  # the relative error at which a direction is done
_TRUSTED = 1e-5  # and above which the gradient is in doubt
_MOST_WHITENED = 500  # coefficients; a function of more is differenced along the axes
_MOST_SOLVES = 30  # the same for a model without a factorised Hessian, where each takes an iterative solve

# At three successive steps t: a central difference is a series in t^2, and so extrapolates to the slope; and
# the gap between the one-sided differences is odd in t, and so extrapolates to 0 unless there is a kink.
_RATIOS = _STEPS[:3, None] / _STEPS[0]
_TO_SLOPE, _TO_KINK = (np.linalg.inv(_RATIOS**powers)[0] for powers in ([0, 2, 4], [0, 1, 3]))
_TO_ROUGH_SLOPE = np.r_[0.0, np.linalg.inv(_RATIOS[1:] ** [0, 2])[0]]


@runtime_checkable
class Standardised(Protocol):
    """A model that has no covariance, but knows how its coefficients move together."""

    def coefficient_root(self, which: IntArray) -> Array:
        """(len(which), any) R, such that ``R R'`` can stand in for the covariance of ``coef[which]``."""


class _Differences(NamedTuple):
    gradient: Array
    error: float  # relative, among the directions taken
    by_axis: Array | None = None  # each entry's own error, if the directions were not whitened


@dataclass(frozen=True, eq=False)
class NumericalGradient:
    """The gradient of `function`, at `model`'s coefficients or near them.

    For a delta method, the variance of the function is ``model.wald.variance(NumericalGradient(...).at_fit)``.
    """

    function: Callable[[Array], float]
    model: Model
    name: str = "h"
    advice: str = "Give its gradient, as in gd.targets.function(h, gradient=...)."
    _roots: dict[bytes, Array | None] = field(default_factory=dict, init=False)  # by the coefficients used

    def __call__(self, coef: Array) -> Array:
        """At the fit this is `at_fit`. Elsewhere it is not checked, and is NaN where there is none."""
        return self.at_fit if np.array_equal(coef, self.model.coef) else self._differences(coef).gradient

    @cached_property
    def at_fit(self) -> Array:
        """(q,) the gradient, with a warning if it cannot be trusted."""
        gradient, error, by_axis = self._differences(self.model.coef)
        if not np.isfinite(gradient).all():
            raise GlmdiagError(
                f"{self.name} has no derivative at the fitted coefficients: it fails, or is not finite, however "
                f"little they move. {self.advice}"
            )
        if by_axis is not None and error <= _TRUSTED:
            error = max(error, self._after_cancelling(gradient, by_axis))
        if error > _TRUSTED:
            warn(
                f"The numerical derivative of {self.name} cannot be trusted: its relative error may be "
                f"{min(error, 1):.0e}. It may have a kink or a jump at the fitted coefficients, or lose digits to "
                f"rounding. {self.advice}"
            )
        elif not gradient.any():
            warn(
                f"{self.name} does not change when the coefficients move a little, so its derivatives are all 0 and "
                f"say nothing of larger changes. Use a function with no steps or rounding. {self.advice}"
            )
        return gradient

    @cached_property
    def _sizes(self) -> Array:
        return np.maximum(np.abs(self.model.coef), self.model.coefficient_sizes())

    def _value(self, coef: Array, which: IntArray, move: Array) -> float:
        moved = coef.copy()
        moved[which] += move
        try:
            return self.function(moved)
        except Exception:  # a step left the function's domain, and a shorter one will be tried
            return np.nan

    @np.errstate(all="ignore")
    def _differences(self, coef: Array) -> _Differences:
        gradient = np.zeros(len(coef))
        if not np.isfinite(value := self._value(coef, np.arange(0), np.zeros(0))):
            return _Differences(gradient + np.nan, np.inf)
        used, sizes = self._dependence(coef, value)
        if not len(used):
            return _Differences(gradient, 0.0)
        if (key := used.tobytes()) not in self._roots:
            self._roots[key] = _triangular_root(self.model, used, sizes)
        root = self._roots[key]

        def change(direction: int, step: float) -> float:
            if root is None:
                return self._value(coef, used[[direction]], step * sizes[[direction]]) - value
            return self._value(coef, used, step * root[direction]) - value

        slopes, errors = _slopes(change, len(used), np.spacing(abs(value)))
        error = float(np.linalg.norm(errors) / np.linalg.norm(slopes)) if errors.any() else 0.0
        if root is not None:
            gradient[used] = linalg.solve_triangular(root, slopes, check_finite=False)
            return _Differences(gradient, error)
        by_axis = gradient.copy()
        gradient[used], by_axis[used] = slopes / sizes, errors / sizes
        return _Differences(gradient, error, by_axis)

    def _dependence(self, coef: Array, value: float) -> tuple[IntArray, Array]:
        """The coefficients that the function uses, and for each a size at which it shows."""
        sizes = {}
        for j in np.flatnonzero(~self.model.undetermined):
            # A size of its own can be mere rounding, for a coefficient that is 0.
            for size in dict.fromkeys([self._sizes[j], max(self._sizes[j], 1.0)]):
                moves = (np.array([way * _STEPS[0] * size]) for way in (1, -1))
                change = np.abs([self._value(coef, np.array([j]), move) - value for move in moves]).max()
                if change:
                    sizes[j] = size
                if not change <= 1e-8 * abs(value):
                    break
        return np.array(list(sizes), np.intp), np.array(list(sizes.values()))

    def _after_cancelling(self, gradient: Array, errors: Array) -> float:
        """The relative error that errors along the axes leave in the influence, where that is cheap to see."""
        if self.model.quadratic is None or self.model.status != Status.OK or np.count_nonzero(gradient) < 2:
            return 0.0
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(errors))
        noise, signal = (np.linalg.norm(self.model.case_derivatives(v)) for v in (signs * errors, gradient))
        return float(noise / signal) if signal else 0.0


def _triangular_root(model: Model, used: IntArray, sizes: Array) -> Array | None:
    """Upper triangular R with ``R'R`` like the covariance of ``coef[used]``; None if none is within reach."""
    root = _any_root(model, used) if model.status == Status.OK and len(used) <= _MOST_WHITENED else None
    if root is None or not 0 < (spread := np.max(np.linalg.norm(root, axis=1) / sizes)) < np.inf:
        return None
    # Steps must stand clear of the coefficients' rounding, even if the fit is perfect or the covariance singular.
    stacked = np.vstack([root.T * max(1.0, 1e-3 / spread), np.diag(1e-10 * sizes)])
    return np.asarray(np.linalg.qr(stacked, mode="r"))


def _any_root(model: Model, used: IntArray) -> Array | None:
    """A root is found directly where it can be, since forming the covariance squares its condition number."""
    if isinstance(model, Standardised):
        return model.coefficient_root(used)
    axes = (np.eye(1, len(model.coef), j)[0] for j in used)
    if (quadratic := model.quadratic) is not None:
        if not quadratic.can_whiten:  # the cases' derivatives are a root of the sandwich
            few = 1 < len(used) <= _MOST_SOLVES
            return np.array([model.case_derivatives(axis) for axis in axes]) if few else None
        root = np.array([quadratic.expand(np.arange(0), axis).direction for axis in axes])
        first = np.eye(1, len(model.coef), used[0])[0]
        dispersion = 1.0 if model.wald is None else model.wald.variance(first) / (root[0] @ root[0])
        return root * np.sqrt(dispersion) if 0 < dispersion < np.inf else root
    if model.wald is None:
        return None
    covariance = model.wald.covariance[np.ix_(used, used)]
    errors = np.sqrt(covariance.diagonal())
    if not np.isfinite(correlation := covariance / errors / errors[:, None]).all():
        return None
    values, vectors = np.linalg.eigh(correlation)
    return errors[:, None] * vectors * np.sqrt(np.maximum(values, 1e-15))


def _slopes(change: Callable[[int, float], float], count: int, rounding: float) -> tuple[Array, Array]:
    """The slope along each direction, and its error, by Richardson's extrapolation over shrinking steps."""
    slopes, errors = np.full(count, np.nan), np.full(count, np.inf)
    changes, pending = np.full((2, len(_STEPS), count), np.nan), np.arange(count)
    for level, step in enumerate(_STEPS):
        changes[:, level, pending] = [[change(j, way * step) for j in pending.tolist()] for way in (1, -1)]
        if level < 2:
            continue
        seen = changes[:, : level + 1, pending]
        forward, backward = seen[:, -3:] / _STEPS[level - 2 : level + 1, None]
        central, floor = (forward - backward) / 2, rounding / step
        slope, kink = _TO_SLOPE @ central, _TO_KINK @ (forward + backward) / 2
        error = np.maximum(np.abs(slope - _TO_ROUGH_SLOPE @ central), np.abs(kink)) + floor
        variation = np.maximum(np.abs(forward), np.abs(backward)).max(axis=0)
        # Short steps also find a rounded function flat. One that is truly so was flat on one side all along.
        truly_flat = (seen == 0).all(axis=1).any(axis=0) & (floor < 1e-3 * errors[pending])
        error = np.where(variation == 0, np.where(truly_flat, 0.0, np.inf), error)
        better = error < errors[pending]
        slopes[pending[better]], errors[pending[better]] = slope[better], error[better]

        known = np.abs(slopes[errors <= 1e-2 * np.abs(slopes)]).max(initial=0.0)
        # At a stationary point all the slopes are 0, and the function's own variation is the only scale.
        scale = np.fmax(known, np.where(better, variation, 0.0))
        stationary = better & (np.abs(slope) <= error) & (error <= _AIM * variation)
        errors[pending[stationary]] = 0.0
        best = errors[pending]
        done = (best <= _AIM * scale) | (floor >= best) | (~better & (best <= _TRUSTED / 10 * scale))
        if not len(pending := pending[~done]):
            break
    return slopes, errors
