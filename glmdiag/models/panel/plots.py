"""The plots of a fit with absorbed effects or instruments."""

from glmdiag._typing import Array
from glmdiag.models.panel.core.model import PanelModel
from glmdiag.results.fit_plots import AddedVariable, Draw
from glmdiag.results.forest import draw_coefficients


def _freed_column(model: PanelModel, unit: Array) -> tuple[Array, Array, Array]:
    regression = model.fit.regression
    along = regression.coordinates.pull(unit)
    return regression.fitted @ along / (along @ along), regression.residuals, regression.weights


ADDED_VARIABLE = AddedVariable(_freed_column)
PLOTS: dict[str, Draw] = {"forest": draw_coefficients, "added_variable": ADDED_VARIABLE}
