"""Derivatives of a fit with kinks, which are one-sided, and missing where the intercept jumps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from glmdiag._typing import Array, BoolArray
from glmdiag.diagnostics.graphs import Graphs
from glmdiag.diagnostics.measures import MarginDifference
from glmdiag.diagnostics.targets import Linear, Target
from glmdiag.results.influence import Influence

_NUDGE = 1e-6


class HingeInfluence(Influence):
    @property
    def _model(self) -> Any:
        return self._fit.model

    def _jumping(self, part: Any) -> BoolArray:
        """The units at the least change of whose weight a `Part`'s intercept jumps, so that it has no derivative."""
        model, jumping = part.model, np.zeros(len(self._deleted.index), bool)
        if not model.intercept_is_open:
            return jumping
        if self._deleted.codes is not None:
            rates = self._by_nudging(lambda fit: fit.coef[part.coef.start])
            return np.abs(rates) * _NUDGE > np.ptp(model.intercept_interval) / 4
        graphs = Graphs(MarginDifference(model), np.arange(len(part.cases)), self._deleted.work)
        jumping[part.cases] = graphs.jumps[:, 0]
        return jumping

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
        for part in self._model.parts:
            slopes[self._jumping(part), part.coef.start] = np.nan
        return slopes

    def _target_derivatives(self, target: Target) -> Array:
        slopes = self._confirmed(super()._target_derivatives(target), target.value)
        contrast = target.contrast if isinstance(target, Linear) else None
        if not self._model.is_continuous(contrast):
            for part in self._model.parts:
                if contrast is None or contrast[part.coef.start]:
                    slopes = np.where(self._jumping(part), np.nan, slopes)
        return slopes
