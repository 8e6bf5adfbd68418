"""From a column's name to the targets that are its average marginal effects."""

from typing import Any

import numpy as np

from glmdiag._checks import flag, listing
from glmdiag.diagnostics.marginal import MarginalEffect
from glmdiag.errors import DataError, FitError
from glmdiag.formula import Design
from glmdiag.formula.varying import VariedColumn, fitted_rows, text_of_level
from glmdiag.protocol import refuse
from glmdiag.results.record import Record

_WHAT, SLOPE = "A marginal effect", "slope"


def design_for_effects(fit: Record) -> Design:
    """Or the refusal, if the fit has no marginal effects."""
    regression = fit.regression_for(_WHAT, in_memory=True)
    if regression.link is None and regression.link_name != "identity":
        refuse(_WHAT, "predictor", "Write the effects as factor(g), or use tidy(exponentiate=True).")
    if (status := fit.result().status) == "not_converged" or (
        status == "separated" and regression.link_name != "identity"
    ):
        raise FitError(
            f"Cannot give marginal effects: the fit has the status {status!r}, so some predictions do not exist. "
            "Remove or merge the terms that its warning named."
        )
    return fit.formula_for(_WHAT)


def effects_of(fit: Record, column: Any, weighted: bool, only: Any = None) -> dict[str, MarginalEffect]:
    """A number's slope, or each level against the first; by the contrast in words. `only` picks a level."""
    design, model = design_for_effects(fit), fit.model
    varied, regression = VariedColumn(design, column), fit.regression_for(_WHAT)
    link = None if regression.link_name == "identity" else regression.link
    shares = np.ones(len(model.active))
    if flag("weighted", weighted):
        shares = model.total_weights / np.where(model.active, model.case_weights, 1.0)
    name = f"{'weighted ' * weighted}average marginal effect of {column}"
    if varied.levels is None:
        if only is not None:
            raise DataError(f"level={only!r} is for a factor, but {column} enters as a number. Leave it out.")
        return {SLOPE: MarginalEffect(name, link, fitted_rows(design), varied.derivative(), True, shares)}
    first, *others = varied.levels
    if only is not None and text_of_level(only) not in others:
        raise DataError(f"level={only!r} must be one of {listing(others, 12)}, to compare with {first!r}.")
    start, effects = varied.at_level(first), {}
    for level in others if only is None else [text_of_level(only)]:
        end, contrast = varied.at_level(level), f"{level} - {first}"
        change = end.X - start.X, end.offset - start.offset
        effects[contrast] = MarginalEffect(f"{name} ({contrast})", link, start, change, False, shares)
    return effects


def one_effect(fit: Record, column: Any, level: Any, weighted: bool) -> MarginalEffect:
    effects = effects_of(fit, column, weighted, level)
    if len(effects) != 1:
        raise DataError(
            f"{column} has an effect for each of {listing(effects, 8)}. Choose one with "
            f"gd.targets.marginal_effect({column!r}, level=...)."
        )
    (effect,) = effects.values()
    if not np.isfinite(effect.value(fit.model)):
        raise FitError(
            f"The {effect.name} is not identified: changing {column} gives rows that the fit cannot predict. Remove "
            "the redundant terms, or merge the levels of empty cells."
        )
    return effect
