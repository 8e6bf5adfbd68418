"""Derivatives of a fit with kinks, which are one-sided, and missing where the intercept jumps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glmdiag._typing import Array, BoolArray
from glmdiag.diagnostics.graphs import Graphs
from glmdiag.diagnostics.targets import Linear, Target
from glmdiag.results.influence import Influence

_NUDGE = 1e-6


class HingeInfluence(Influence):
    @property
    def _model(self) -> Any:
        return self._fit.model

    def _jumping(self) -> BoolArray:
        """The units at the least change of whose weight the intercept jumps, so that it has no derivative."""
        model, codes = self._model, self._deleted.codes
        if not model.intercept_is_open:
            return np.zeros(len(self._deleted.index), bool)
        if codes is not None:
            return (
                np.abs(self._by_nudging(lambda fit: fit.intercept)) * _NUDGE
                > np.ptp(model.intercept_interval) / 4
            )
        return Graphs(self._deleted.measure, np.arange(len(model.active)), self._deleted.work).jumps[:, 0]

    def _by_nudging(self, value: Callable[[Any], Any]) -> Array:
        """Each group's derivative as a difference, which is exact on the first linear piece of its path."""
        model = self._model
        refits = (
            model.refit(cases, (1 - _NUDGE) * model.case_weights[cases]) for cases in self._deleted.groups
        )
        return np.array([(value(model) - value(refit.require_certified())) / _NUDGE for refit in refits])

    def _confirmed(self, summed: Array, value: Callable[[Any], Any]) -> Array:
        """One-sided derivatives need not add at a degenerate fit, so a group's sum is checked against a refit."""
        if self._deleted.codes is None:
            return summed
        nudged = self._by_nudging(value)
        noise = 1e-12 / _NUDGE * np.abs(value(self._model))
        return np.where(np.abs(nudged - summed) <= 1e-4 * np.abs(summed) + noise, summed, nudged)

    def _coef_derivatives(self) -> Array:
        slopes = self._confirmed(super()._coef_derivatives(), lambda fit: fit.coef)
        slopes[self._jumping(), 0] = np.nan
        return slopes

    def _target_derivatives(self, target: Target) -> Array:
        slopes = self._confirmed(super()._target_derivatives(target), target.value)
        continuous = self._model.is_continuous(target.contrast if isinstance(target, Linear) else None)
        return slopes if continuous else np.where(self._jumping(), np.nan, slopes)
