"""The forest plot of any fit's coefficients."""

from typing import Any

from glmdiag._checks import confidence_level, flag, one_of
from glmdiag.errors import GlmdiagError, warn
from glmdiag.results.coefficient_names import renamer
from glmdiag.results.coefficient_rows import INTERVALS, coefficient_rows, ratio_name, with_reference_levels
from glmdiag.results.comparison.notes import caveat_of
from glmdiag.results.comparison.terms import shown_rows
from glmdiag.results.estimates import Estimates, record_of


def draw_coefficients(
    fit: Estimates,
    *,
    keep: Any = None,
    drop: Any = None,
    rename: Any = None,
    exponentiate: bool = False,
    interval: str = "wald",
    level: float = 0.95,
    ax: Any = None,
) -> Any:
    """The options are those of `gd.table`. The intercept is left out, unless it is kept by name or is all there is."""
    from glmdiag.report.plots.coefficients import MOST_COEFFICIENTS, coefficient_plot

    record, ratios, level = (
        record_of(fit),
        flag("exponentiate", exponentiate),
        confidence_level("level", level),
    )
    method = one_of("interval", "wald" if interval is True else interval, INTERVALS)
    rows = coefficient_rows(fit, exponentiate=ratios, method=method, level=level)
    rows = with_reference_levels(rows, record, float(ratios))
    label_of = renamer(rename, list(rows.index))
    shown, _ = shown_rows(list(rows.index), [], keep, drop, record.equations, by_term=False)
    if keep is None and len(shown) > 1:
        shown = [name for name in shown if name not in record.intercepts] or shown
    if not 0 < len(shown) <= MOST_COEFFICIENTS:
        raise GlmdiagError(
            f"A forest plot shows from 1 to {MOST_COEFFICIENTS} coefficients, and this one would have "
            f"{len(shown):,}. Choose them with keep= or drop=."
        )
    name = ratio_name(fit).capitalize() if ratios else "Coefficient"
    if record.model.wald is not None:
        name += f", with {100 * level:.6g}% {INTERVALS[method]} interval"
    if caveat := caveat_of(fit):
        warn(caveat)
    return coefficient_plot(rows.loc[shown].rename(index=label_of), xlabel=name, ratios=ratios, ax=ax)
