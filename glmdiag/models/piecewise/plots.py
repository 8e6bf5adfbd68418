"""The plots of `rq` and `svr`."""

from typing import Any, cast

import numpy as np

from glmdiag.errors import UnsupportedError, quietly
from glmdiag.formula import Design
from glmdiag.report.labels import label_text
from glmdiag.results.fit_plots import Draw
from glmdiag.results.forest import draw_coefficients
from glmdiag.results.record import Record

_GRID = 200


def _distances(fit: Record) -> Any:
    """Those of the active cases, without what is only rounding. The plots name the cases that have none."""
    model: Any = fit.model
    with quietly():
        distances = fit.result().cooks_distance()
    return distances.mask(distances <= model.threshold**2, 0.0)[model.active]


def draw_residuals(fit: Record, *, label: int, ax: Any) -> Any:
    from glmdiag.report.plots import influence_by_residual

    model: Any = fit.model
    options = {"ylabel": "Mean squared change of the fit", "epsilon": model.loss.epsilon}
    return influence_by_residual(
        fit.result().resid[model.active], _distances(fit), **options, ax=ax, label=label
    )


def draw_curve(fit: Record, *, label: int, ax: Any) -> Any:
    from glmdiag.report.plots import fitted_curve

    model, design = cast(Any, fit.model), cast(Design, fit.cases)
    if (count := model.X.shape[1]) != 1:
        raise UnsupportedError(
            f"A curve can be drawn over one column, and this fit has {count}. Use kind='residuals'."
        )
    x = fit.by_case(model.X[:, 0], design.names[1])[model.active]
    y = fit.by_case(model.y, design.response.name)[model.active]
    grid, distances = np.linspace(x.min(), x.max(), _GRID), _distances(fit)
    curves = {"Fit": model.decision(grid[:, None])}
    if distances.max() > 0:
        leader = np.flatnonzero(model.active)[[distances.argmax()]]
        name = f"Without {label_text(distances.idxmax())}"
        curves[name] = model.refit(leader, np.zeros(1)).decision(grid[:, None])
    return fitted_curve(x, y, distances, grid, curves, epsilon=model.loss.epsilon, ax=ax, label=label)


KINDS: dict[str, Draw] = {"curve": draw_curve, "residuals": draw_residuals, "coefficients": draw_coefficients}
