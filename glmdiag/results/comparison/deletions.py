"""The rows of a table that say what deleting cases does to each fit."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmdiag._checks import flag, listing, number, suggestion
from glmdiag._work import Work
from glmdiag.diagnostics.measures import choose_measure
from glmdiag.diagnostics.wald import WaldTest
from glmdiag.errors import FitError, GlmdiagError, quietly, warn
from glmdiag.protocol import Status
from glmdiag.report.labels import label_text
from glmdiag.report.numbers import MISSING, format_count, format_number
from glmdiag.results.coefficient_names import aliases_of, key_of
from glmdiag.results.comparison.facts import ByFit
from glmdiag.results.comparison.notes import caveat_of
from glmdiag.results.estimates import record_of
from glmdiag.results.fit import Fit
from glmdiag.results.targets import contrast_of, why_not_identified

_NONE_FOUND, _NOT_IDENTIFIED = "none found", "not identified"
_EFFECTS = ("lose significance", "gain significance", "change sign")


@dataclass(frozen=True, eq=False)
class Deletions:
    """The arguments of `table` that ask for such rows."""

    robustness: str | None
    cooks: bool
    flip: str | None
    by: Any
    level: float
    max_fraction: float
    work: Work

    def check(self, fits: Collection[Any]) -> None:
        """Refuse bad arguments before any search starts."""
        number("max_fraction", self.max_fraction, 0, 1)
        if not (flag("cooks", self.cooks) or self.robustness or self.flip) and self.by is not None:
            raise GlmdiagError(
                "by= names the groups for robustness=, cooks= or flip=. Give one of those too."
            )
        for argument, term in (("robustness", self.robustness), ("flip", self.flip)):
            if term is not None and not any(_own_name(fit, term) for fit in fits):
                names = dict.fromkeys(name for fit in fits for name in record_of(fit).names or ())
                raise GlmdiagError(
                    f"{argument}={term!r} must name one coefficient that at least one of the fits estimates. They "
                    f"have {listing(names, 12)}.{suggestion(term, names)}"
                )
        for fit in fits:
            if self.by is not None and isinstance(fit, Fit):
                record_of(fit).cases.groups(self.by)

    def rows(self, fits: Mapping[str, Any], label_of: Callable[[str], str]) -> ByFit:
        found: ByFit = {name: {} for name in fits}
        if self.robustness or self.cooks or self.flip:
            with self.work.bar("Fits", len(fits)) as bar:
                for name, fit in fits.items():
                    found[name] = self._rows_of(fit, label_of)
                    bar.advance()
        used = [row for each in found.values() for row in each]
        order = [row for row in [*map(self._row_name, _EFFECTS), *used] if row in used]
        return {name: {row: each.get(row) for row in order} for name, each in found.items()}

    def note(self, found: ByFit, label_of: Callable[[str], str]) -> str:
        if self.robustness is None:
            return ""
        cells = {(row, cell) for each in found.values() for row, cell in each.items()}
        tested = any("significance" in row for row, _ in cells)
        effect = f"significance at the {100 * (1 - self.level):.6g}% level, or its sign" if tested else "sign"
        which = f" ({label_text(self.by)})" if isinstance(self.by, str) else ""
        note = (
            f"Robustness of {label_of(self.robustness)}: the fewest {self._noun}s{which} found whose deletion "
            f"changes its {effect}, each set confirmed by a refit. A smaller set may exist."
        )
        limit = f" The search went up to {100 * self.max_fraction:.6g}% of the {self._noun}s."
        return note + limit * any(cell == _NONE_FOUND for _, cell in cells)

    @property
    def _noun(self) -> str:
        return "case" if self.by is None else "group"

    @property
    def _options(self) -> dict[str, Any]:
        return {"by": self.by, "n_jobs": self.work.n_jobs, "progress": self.work.progress}

    def _row_name(self, effect: str) -> str:
        return f"{self._noun.capitalize()}s to {effect}"

    def _rows_of(self, fit: Any, label_of: Callable[[str], str]) -> dict[str, str]:
        model = record_of(fit).model
        rows: dict[str, str] = {}
        if model.determined_part.status != Status.OK:
            return {}
        if term := _own_name(fit, self.robustness):
            rows |= self._robustness_rows(fit, term)
        if self.cooks and isinstance(fit, Fit) and model.default_measure:
            rows |= self._largest_distance(fit)
        if self.flip and (term := _own_name(fit, self.flip)):
            counts = self._counts(fit, term, ["sign"], share=False)
            rows[self._row_name(f"flip {label_of(self.flip)}")] = counts["sign"]
        return rows

    def _robustness_rows(self, fit: Any, term: str) -> dict[str, str]:
        contrast = contrast_of(term, fit.params, "robustness").contrast
        pvalue = WaldTest.of(record_of(fit).model, contrast, self.level).pvalue
        lose, gain, sign = map(self._row_name, _EFFECTS)
        rows = {"sign": sign}
        if not (np.isnan(pvalue) or caveat_of(fit)):
            rows["significance"] = lose if pvalue < 1 - self.level else gain
        return {
            rows[change]: text for change, text in self._counts(fit, term, list(rows), share=True).items()
        }

    def _counts(self, fit: Any, term: str, changes: list[str], *, share: bool) -> dict[str, str]:
        if why_not_identified(contrast_of(term, fit.params, "term"), record_of(fit)):
            return dict.fromkeys(changes, _NOT_IDENTIFIED)
        options = {"level": self.level, "max_fraction": self.max_fraction, **self._options}
        try:
            found = fit.robustness(term, changes=changes, **options).table
        except FitError as error:  # such as an estimate of 0, which need not cost the other fits their rows
            warn(f"A column of the table has no count of {self._noun}s. {str(error).partition('. ')[0]}.")
            return dict.fromkeys(changes, MISSING)
        return {
            change: _NONE_FOUND
            if pd.isna(count)
            else format_count(count) + f" ({format_number(100 * fraction, 2)}%)" * share
            for change, count, fraction in found[["n_dropped", "fraction"]].itertuples()
        }

    def _largest_distance(self, fit: Fit) -> dict[str, str]:
        with quietly():
            distances = fit.cooks_distance(exact=True, **self._options)
        title = choose_measure(record_of(fit).model, None, None).title
        row = f"Largest {title if title.startswith('Cook') else title.lower()} ({self._noun})"
        # A deletion that leaves no fit outranks any distance.
        worst = int(np.argmax(distances.fillna(np.inf).to_numpy()))
        value = "no fit" if np.isnan(distances.iloc[worst]) else format_number(distances.iloc[worst], 3)
        return {row: f"{value} ({label_text(distances.index[worst])})"}


def _own_name(fit: Any, term: object) -> str:
    """The term as this fit spells it; empty unless it is one coefficient, or a combination, that has a value."""
    names = record_of(fit).names
    if names is None or not isinstance(term, str):
        return ""
    key = key_of(term)
    matches = [term] if term in names else [name for name in names if key in aliases_of(name)]
    own = matches[0] if len(matches) == 1 else term
    try:
        contrast_of(own, fit.params, "term")
    except GlmdiagError:
        return ""
    return own
