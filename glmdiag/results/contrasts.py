"""From a coefficient's name, a combination or a vector to a linear target."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import listing, suggestion
from glmdiag._typing import Array
from glmdiag.diagnostics.targets import Linear
from glmdiag.errors import GlmdiagError
from glmdiag.formula.combination import linear_combination, two_level_factors


def contrast_of(given: Any, params: pd.Series, argument: str) -> Linear:
    """A coefficient's name, a combination in text, or a vector, as a linear target."""
    if isinstance(given, str):
        names = tuple(params.index)
        name, contrast = two_level_factors(names).get(given, given), linear_combination(given, names)
    else:
        name, contrast = "linear combination", as_vector(given, params.index, argument)
    if not contrast.any():
        raise GlmdiagError(f"{argument} gives every coefficient weight 0, so there is nothing to follow.")
    if len(missing := params.index[(contrast != 0) & params.isna()]):
        raise GlmdiagError(
            f"{argument} involves {listing(missing)}, which the fit does not determine (it is NaN in params). "
            "Choose another, or remove the terms that it depends on."
        )
    return Linear(name, contrast)


def as_vector(given: Any, names: pd.Index, argument: str) -> Array:
    """One number per coefficient, from a vector, or from a Series or dict by name where absent names are 0."""
    if isinstance(given, Mapping | pd.Series):
        if unknown := [name for name in dict(given) if name not in names]:
            raise GlmdiagError(
                f"{argument}: no coefficient is called {listing(unknown)}.{suggestion(unknown[0], names)}"
            )
        given = pd.Series(given).reindex(names, fill_value=0.0)
    try:
        vector = np.array(given, dtype=float)
    except (TypeError, ValueError):
        vector = np.zeros(0)
    if vector.shape != (len(names),) or not np.isfinite(vector).all():
        raise GlmdiagError(
            f"{argument} must be {len(names):,} finite numbers, one for each of {listing(names)}, or a dict of "
            "them by name."
        )
    return vector
