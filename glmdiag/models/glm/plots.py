"""A GLM's plots."""

from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import special

from glmdiag._checks import confidence_level, listing, suggestion, whole_number
from glmdiag._typing import Array
from glmdiag.diagnostics.bins import bin_means, quantile_bins, wilson_limits
from glmdiag.errors import GlmdiagError, UnsupportedError
from glmdiag.formula import Design
from glmdiag.models.glm.core.families import Binomial
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.quantile_residuals import is_discrete, quantile_residuals
from glmdiag.models.glm.statistics import residuals
from glmdiag.results.fit_plots import AddedVariable, Draw
from glmdiag.results.forest import draw_coefficients
from glmdiag.results.record import Record

_FEWEST_BINS, _MOST_BINS = 5, 50


def _diagnostics(fit: Record, *, label: int, ax: Any) -> Any:
    from glmdiag.report import plots

    model = cast(GlmModel, fit.model)
    frame, rank = _case_statistics(fit), model.inference.rank
    return plots.diagnostic_panels(
        frame, rank, score_name=_score_name(model), normal=_is_normal(model), ax=ax, label=label
    )


def _leverage(fit: Record, *, label: int, ax: Any) -> Any:
    from glmdiag.report import plots

    model = cast(GlmModel, fit.model)
    frame, rank = _case_statistics(fit), model.inference.rank
    return plots.leverage_plot(frame, rank, normal=_is_normal(model), ax=ax, label=label)


def _is_normal(model: GlmModel) -> bool:
    return model.inference.loss.family.name == "gaussian"


def _score_name(model: GlmModel) -> str:
    return "Fitted value" if model.inference.loss.link.name == "identity" else "Linear predictor"


def _case_statistics(fit: Record) -> pd.DataFrame:
    model = cast(GlmModel, fit.model)
    classical, inference = model.cases.classical, model.inference
    deviance = residuals(inference.loss, model.cases.block, model.cases.eta, "deviance")
    columns = {
        "score": model.cases.eta,
        "residual": classical.pearson,
        "rstandard": classical.rstandard(),
        "deviance": deviance / np.sqrt((inference.dispersion or np.nan) * classical.slack),
        "hat": classical.hat(),
        "cooks_distance": classical.cooks_distance(),
    }
    return pd.DataFrame(columns, fit.cases.labels)[model.active]


def _quantile_residuals(fit: Record, *, seed: int = 0, label: int, ax: Any) -> Any:
    from glmdiag.report import plots

    model = cast(GlmModel, fit.model)
    score, values = (
        fit.by_case(each, "")[model.active] for each in (model.cases.eta, quantile_residuals(model, seed))
    )
    name = "Randomised quantile residual" if is_discrete(model.inference.loss.family) else "Quantile residual"
    return plots.quantile_residual_panels(
        score, values, score_name=_score_name(model), name=name, ax=ax, label=label
    )


def _binned_residuals(
    fit: Record, *, term: str | None = None, bins: int | None = None, level: float = 0.95, ax: Any
) -> Any:
    """A bin's mean of ``y - mu`` has the variance ``phi sum(w V(mu)) / sum(w)^2``, if mu is the true mean."""
    from glmdiag.report import plots

    model, level = cast(GlmModel, fit.model), confidence_level("level", level)
    family, (y, mu, weights) = model.inference.loss.family, _responses(model)
    x, ticks, name = mu, None, "Fitted probability" if isinstance(family, Binomial) else "Fitted mean"
    if term is not None:
        (x, ticks), name = _variable(fit, term), term
    if ticks is not None and bins is not None:
        raise GlmdiagError(f"bins= is for numbers, and term={term!r} has a bin for each level. Leave it out.")
    if bins is None:
        bins = int(np.clip(np.sqrt(len(y)), _FEWEST_BINS, _MOST_BINS)) if ticks is None else len(ticks)
    codes = quantile_bins(x, weights, whole_number("bins", bins))
    variance = model.inference.dispersion * bin_means(codes, weights, family.variance(mu))
    columns = {
        "x": bin_means(codes, weights, x),
        "residual": bin_means(codes, weights, y - mu),
        "reach": special.ndtri((1 + level) / 2) * np.sqrt(variance / np.bincount(codes, weights)),
    }
    return plots.binned_residual_plot(pd.DataFrame(columns), xlabel=name, level=level, ticks=ticks, ax=ax)


def _calibration(fit: Record, *, bins: int = 10, level: float = 0.95, ax: Any) -> Any:
    from glmdiag.report import plots

    model, level = cast(GlmModel, fit.model), confidence_level("level", level)
    if not isinstance(family := model.inference.loss.family, Binomial):
        raise UnsupportedError(
            f"kind='calibration' is for probabilities, and family={family.name!r} gives none. Use "
            "kind='binned_residuals'."
        )
    y, mu, weights = _responses(model)
    codes = quantile_bins(mu, weights, whole_number("bins", bins))
    observed, trials = bin_means(codes, weights, y), np.bincount(codes, weights) / model.inference.dispersion
    lower, upper = wilson_limits(observed, trials, level)
    columns = {"x": bin_means(codes, weights, mu), "observed": observed, "lower": lower, "upper": upper}
    return plots.calibration_plot(pd.DataFrame(columns), mu, weights, level=level, ax=ax)


def _responses(model: GlmModel) -> tuple[Array, Array, Array]:
    """The response, mean and weight of each case in use."""
    block, active = model.cases.block, model.active
    return block.y[active], model.inference.loss.link.mean(model.cases.eta[active]), block.weight[active]


def _variable(fit: Record, term: object) -> tuple[Array, pd.Index | None]:
    """A column of the data or the model matrix, for the cases in use; for categories, codes and their names."""
    design, active = cast(Design, fit.cases), fit.model.active
    if isinstance(term, str) and term in design.frame.columns:
        if pd.api.types.is_any_real_numeric_dtype(design.frame[term]):
            return design.case_values(term, "term")[active], None
        codes, levels = design.groups(term, "term")
        used, codes = np.unique(codes[active], return_inverse=True)
        return codes.astype(float), levels[used]
    if term not in fit.terms:
        known = list(dict.fromkeys([*design.frame.columns, *fit.terms]))
        raise GlmdiagError(
            f"term={term!r} must name a column of the data or a coefficient: {listing(known, 12)}."
            f"{suggestion(term, known)}"
        )
    return (design.X @ np.equal(fit.terms, term).astype(float))[active], None


def _freed_column(model: GlmModel, unit: Array) -> tuple[Array, Array, Array]:
    inference, block = model.inference, model.cases.block
    contrast = inference.coordinates.pull(unit)
    along = inference.expected.solve(contrast)
    working = residuals(inference.loss, block, model.cases.eta, "working")
    return block.X @ along / (contrast @ along), working, block.reduce(inference.expected.weigh, split=False)


ADDED_VARIABLE = AddedVariable(_freed_column)
PLOTS: dict[str, Draw] = {
    "diagnostics": _diagnostics,
    "leverage": _leverage,
    "added_variable": ADDED_VARIABLE,
    "forest": draw_coefficients,
    "binned_residuals": _binned_residuals,
    "calibration": _calibration,
    "quantile_residuals": _quantile_residuals,
}
