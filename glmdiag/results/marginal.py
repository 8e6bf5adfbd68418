"""From a column's name to the targets that are its average marginal effects."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from glmdiag._checks import flag, listing
from glmdiag.diagnostics.marginal import EffectOnClass, MarginalEffect
from glmdiag.errors import DataError, FitError, warn
from glmdiag.formula import Design
from glmdiag.formula.varying import ScoreRows, VariedColumn, fitted_rows, text_of_level
from glmdiag.protocol import refuse
from glmdiag.report.labels import label_text
from glmdiag.results.record import Record

_WHAT = "A marginal effect"


def design_for_effects(fit: Record) -> Design:
    """Or the refusal, if the fit has no marginal effects."""
    regression = fit.regression_for(_WHAT, in_memory=True)
    if regression.link is None and regression.link_name != "identity" and fit.model.classes is None:
        refuse(_WHAT, "predictor", "Write the effects as factor(g), or use tidy(exponentiate=True).")
    if (status := fit.result().status) == "not_converged" or (
        status == "separated" and regression.link_name != "identity"
    ):
        raise FitError(
            f"Cannot give marginal effects: the fit has the status {status!r}, so some predictions do not exist. "
            "Remove or merge the terms that its warning named."
        )
    return fit.formula_for(_WHAT)


def effects_of(
    fit: Record, column: Any, weighted: bool, only: Any = None
) -> Iterator[tuple[str, MarginalEffect]]:
    """A number's slope, or each level against the first, with the contrast in words. `only` picks a level.

    They come one at a time, since each holds a model matrix.
    """
    design, model = design_for_effects(fit), fit.model
    varied, regression = VariedColumn(design, column), fit.regression_for(_WHAT)
    link = None if regression.link_name == "identity" else regression.link
    shares = np.ones(len(model.active))
    if flag("weighted", weighted):
        shares = model.total_weights / np.where(model.active, model.case_weights, 1.0)
    name = f"{'weighted ' * bool(weighted)}average marginal effect of {column}"
    if varied.levels is None:
        if only is not None:
            raise DataError(f"level={only!r} is for a factor, but {column} enters as a number. Leave it out.")
        yield "slope", MarginalEffect(name, link, fitted_rows(design), varied.derivative(), True, shares)
        return
    first, *others = varied.levels
    if only is not None and text_of_level(only) not in others:
        raise DataError(f"level={only!r} must be one of {listing(others, 12)}, to compare with {first!r}.")
    start = varied.at_level(first)
    for level in others if only is None else [text_of_level(only)]:
        end, contrast = varied.at_level(level), f"{level} - {first}"
        if regression.link_name == "inverse" and _passes_zero(fit, fitted_rows(design), start, end):
            warn(
                f"For {column} at {level} or {first}, some rows' predictions pass through infinity under "
                "link='inverse', so their average means little. Use link='log'."
            )
        change = end.X - start.X, end.offset - start.offset
        yield contrast, MarginalEffect(f"{name} ({contrast})", link, start, change, False, shares)


def _passes_zero(fit: Record, *versions: ScoreRows) -> bool:
    signs = np.sign([X @ fit.model.coef + offset for X, offset in versions])
    return bool(np.ptp(signs[:, fit.model.active], axis=0).any())


def by_outcome(fit: Record, effect: MarginalEffect) -> list[tuple[Any, MarginalEffect]]:
    """The effect on each class's probability, where there are several; otherwise the effect itself."""
    if fit.model.classes is None or fit.classes is None:
        return [(None, effect)]
    parts = None, effect.start, effect.change, effect.is_slope, effect.shares
    return [
        (label, EffectOnClass(f"{effect.name} on {label_text(label)}", *parts, code))
        for code, label in enumerate(fit.classes.labels)
    ]


def one_effect(fit: Record, column: Any, level: Any, weighted: bool, outcome: Any) -> MarginalEffect:
    effects = dict(islice(effects_of(fit, column, weighted, level), 2))
    if len(effects) != 1:
        raise DataError(
            f"{column} has an effect for each level but the first, such as {listing(effects)}. Choose one with "
            f"gd.targets.marginal_effect({column!r}, level=...)."
        )
    choices = by_outcome(fit, *effects.values())
    chosen = [each for label, each in choices if label_text(label) == label_text(outcome)]
    if not chosen:
        raise DataError(
            f"outcome={outcome!r} must name the class whose probability is meant: {listing(dict(choices), 12)}."
            if len(choices) > 1
            else f"outcome={outcome!r} is for gd.multinom. Leave it out."
        )
    effect = chosen[0]
    if not np.isfinite(effect.value(fit.model)):
        raise FitError(
            f"The {effect.name} is not identified: changing {column} gives rows that the fit cannot predict. Remove "
            "the redundant terms, or merge the levels of empty cells."
        )
    return effect
