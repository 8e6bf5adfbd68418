"""Several fits side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import flag
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.errors import GlmdiagError, quietly
from glmdiag.protocol import Status
from glmdiag.report import side_by_side
from glmdiag.report.document import Note, Summary
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import format_count, format_number
from glmdiag.results.estimates import Estimates, record_of
from glmdiag.results.fit import Fit
from glmdiag.results.targets import contrast_of, why_not_identified
from glmdiag.results.tuning import is_weighted
from glmdiag.results.wording import joined

_GLANCE_ROWS = {
    "nobs": "Observations",
    "r_squared": "R-squared",
    "deviance": "Deviance",
    "aic": "AIC",
    "n_support": "Support vectors",
    "training_error": "Training error",
}


def table(
    fits: Mapping[Any, Any] | Sequence[Any],
    *,
    cooks: bool = False,
    flip: str | None = None,
    digits: int = 3,
    stars: bool = True,
) -> Summary:
    """Set models side by side, with standard errors in brackets, as R's ``modelsummary``.

    Parameters
    ----------
    fits : sequence or dict of results
        A dict's keys head the columns.
    cooks : bool, default False
        Add a row for the largest exact Cook's distance, and its case.
    flip : str, optional
        Add a row for the fewest cases found whose deletion changes this coefficient's sign.
    digits : int, default 3
        Decimals.
    stars : bool, default True
        Whether to mark small p-values.

    Returns
    -------
    Summary
        It prints as text and shows as HTML in a notebook; see also its `as_latex` and `as_markdown`.

    Examples
    --------
    >>> fit = gd.lm("STACKLOSS ~ .", gd.datasets.load("stackloss"))
    >>> both = gd.table({"All": fit, "Without 20": fit.refit(drop=20)}, cooks=True)
    >>> "0.692 (20)" in both.as_text()
    True
    """
    named, cooks = _named(fits), flag("cooks", cooks)
    if flip is not None and not any(_has_term(fit, flip) for fit in named.values()):
        raise GlmdiagError(f"flip={flip!r} must name a coefficient of at least one of the fits.")
    estimates = {
        name: fit.tidy().set_index("term").reindex(columns=["estimate", "std_error", "p_value"])
        for name, fit in named.items()
    }
    caveats = {
        name: wald.caveat
        for name, fit in named.items()
        if (wald := record_of(fit).model.wald) and wald.caveat
    }
    for name in caveats:
        estimates[name]["p_value"] = np.nan
    found = {name: _facts(fit, cooks, flip) for name, fit in named.items()}
    rows = [
        *_GLANCE_ROWS.values(),
        "Standard errors",
        "Status",
        *(row for each in found.values() for row in each),
    ]
    used = [row for row in dict.fromkeys(rows) if any(row in each for each in found.values())]
    facts = {name: {row: each.get(row) for row in used} for name, each in found.items()}
    made = side_by_side.model_table(estimates, facts, digits=digits, stars=stars)
    notes = [
        Note(f"No stars for {joined([name for name in caveats if caveats[name] == each])}. {each}")
        for each in dict.fromkeys(caveats.values())
    ]
    return Summary(made.title, [*made.blocks, *notes])


def _named(fits: Any) -> dict[str, Any]:
    if isinstance(fits, Mapping):
        named = {label_text(name): fit for name, fit in fits.items()}
    else:
        named = {
            f"({place})": fit for place, fit in enumerate(fits if isinstance(fits, Sequence) else [fits], 1)
        }
    strangers = [type(fit).__name__ for fit in named.values() if not isinstance(fit, Estimates)]
    if strangers or not named:
        found = f"a {strangers[0]}" if strangers else "none"
        raise GlmdiagError(
            f"fits must be a list or dict of glmdiag's fits, but it holds {found}. Wrap another library's fit with "
            "gd.from_statsmodels, gd.from_sklearn or gd.from_function."
        )
    return named


def _has_term(fit: Any, term: str) -> bool:
    return record_of(fit).names is not None and isinstance(term, str) and term in fit.params.dropna()


def _facts(fit: Any, cooks: bool, flip: str | None) -> dict[str, Any]:
    glance = fit.glance().to_dict("records")[0]
    if pd.notna(glance.get("r_squared")):
        del glance["deviance"]
    facts = {row: glance[key] for key, row in _GLANCE_ROWS.items() if pd.notna(glance.get(key))}
    facts |= {row: f"{facts[row]:.3f}" for row in ("R-squared", "Training error") if row in facts}
    model = record_of(fit).model
    if "Training error" in facts and is_weighted(model):
        facts["Weighted training error"] = facts.pop("Training error")
    if model.wald is not None and model.wald.kind != "model":
        facts["Standard errors"] = model.wald.kind
    if getattr(fit, "lam", 0):
        facts["Penalty"] = f"{fit.lam:g}"
    if fit.status != "ok":
        facts["Status"] = fit.status
    if model.determined_part.status != Status.OK:
        return facts
    if cooks and isinstance(fit, Fit) and model.default_measure:
        facts |= _largest_distance(fit)
    if flip is not None and _has_term(fit, flip):
        facts[f"Cases to flip {flip}"] = _cases_to_flip(fit, flip)
    return facts


def _cases_to_flip(fit: Any, term: str) -> str:
    if why_not_identified(contrast_of(term, fit.params, "flip"), record_of(fit)):
        return "not identified"
    count = fit.robustness(term, changes=["sign"]).table.loc["sign", "n_dropped"]
    return "none found" if pd.isna(count) else format_count(count)


def _largest_distance(fit: Fit) -> dict[str, str]:
    with quietly():
        distances = fit.cooks_distance(exact=True)
    title = choose_measure(record_of(fit).model, None, None).title
    row = f"Largest {title if title.startswith('Cook') else title.lower()} (case)"
    # A deletion that leaves no fit outranks any distance.
    worst = int(np.argmax(distances.fillna(np.inf).to_numpy()))
    value = "no fit" if np.isnan(distances.iloc[worst]) else format_number(distances.iloc[worst], 3)
    return {row: f"{value} ({label_text(distances.index[worst])})"}
