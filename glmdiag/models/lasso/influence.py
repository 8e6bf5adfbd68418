"""A lasso's influence statistics: what differs where derivatives are 0, one-sided, or not unique."""

from typing import cast

import numpy as np

from glmdiag._typing import Array
from glmdiag.diagnostics.batches import per_set
from glmdiag.diagnostics.targets import Target
from glmdiag.errors import warn
from glmdiag.models.lasso.core.model import LassoModel
from glmdiag.results.influence import Influence


class LassoInfluence(Influence):
    """A lasso's `Influence`. `cooks_distance` is the margin difference, and derivatives are from below.

    The derivative of a coefficient that is not selected is 0, though deletion can select it.

    Examples
    --------
    >>> influence = gd.lasso("progression ~ .", gd.datasets.load("diabetes"), lam=2000).influence()
    >>> bool((influence.function["age"] == 0).all())
    True
    """

    @property
    def _model(self) -> LassoModel:
        return cast(LassoModel, self._fit.model)

    @property
    def _groups_do_not_add(self) -> bool:
        return self._deleted.codes is not None and self._model.fit.is_at_kink

    def _coef_derivatives(self) -> Array:
        if not self._groups_do_not_add:
            return super()._coef_derivatives()
        paths = self._model.paths(0)
        return per_set(
            self._deleted.groups, lambda sets: (paths.slopes_of_sets(sets).coef(),), self._deleted.work
        )[0]

    def _target_derivatives(self, target: Target) -> Array:
        model = self._model
        gradient = target.partials(model)[0]
        if model.confounded(gradient[None]).any():
            return np.full(len(self._deleted.index), np.nan)
        if self._groups_do_not_add:
            combination, paths = model.fit.problem.rows(gradient[None])[0], model.paths(0)
            (slopes,) = per_set(
                self._deleted.groups,
                lambda sets: (paths.slopes_of_sets(sets).changes @ combination,),
                self._deleted.work,
            )
        else:
            slopes = super()._target_derivatives(target)
        if not slopes.any():
            warn(
                f"Every derivative of {target.name} is 0, as it is for a column that is not selected, though a "
                "deletion may still move it. See dfbeta and selection()."
            )
        return slopes
