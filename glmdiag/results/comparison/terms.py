"""Which coefficients a table shows, in what order, and which of them share a row."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from glmdiag._checks import listing
from glmdiag.errors import GlmdiagError
from glmdiag.results.coefficient_names import Key, aliases_of, chosen, key_of
from glmdiag.results.coefficient_rows import reference_levels
from glmdiag.results.record import Record


def shown_rows(
    terms: Sequence[str],
    others: Sequence[str],
    keep: Any,
    drop: Any,
    equations: Sequence[str],
    *,
    by_term: bool,
) -> tuple[list[str], set[str]]:
    """The coefficients to show, and all that `drop` names. `by_term` keeps a factor's levels together."""
    terms = list(dict.fromkeys(terms))
    if by_term:
        groups: dict[Key, list[str]] = {}
        for name in terms:
            groups.setdefault(aliases_of(name)[1], []).append(name)
        terms = [name for group in groups.values() for name in group]
    kept = terms if keep is None else chosen("keep", keep, terms, equations)
    hidden = set() if drop is None else set(chosen("drop", drop, [*terms, *others], equations))
    return [name for name in kept if name not in hidden], hidden


def aligned(
    estimates: Mapping[str, pd.DataFrame], shown: Sequence[str], label_of: Callable[[str], str]
) -> dict[str, pd.DataFrame]:
    """Each fit's rows under common labels, with the place of each in the column `order`."""
    keys = {name: key_of(name) for name in shown}
    # In one fit, a:b and b:a are two things, such as a class and a term.
    counts = [Counter(keys[name] for name in rows.index if name in keys) for rows in estimates.values()]
    ambiguous = {key for each in counts for key, count in each.items() if count > 1}
    first = {key: name for name, key in reversed(keys.items()) if key not in ambiguous}
    labels = {name: label_of(first.get(key, name)) for name, key in keys.items()}
    places = {label: place for place, label in enumerate(dict.fromkeys(labels.values()))}
    result = {}
    for heading, rows in estimates.items():
        rows = rows[rows.index.isin(labels)]
        index = rows.index.map(labels)
        if index.has_duplicates:
            alike = rows.index[index == index[index.duplicated()][0]]
            raise GlmdiagError(
                f"rename gives {listing(alike)} the same label, and they are in the same fit. Tell them apart."
            )
        result[heading] = rows.set_axis(index).assign(order=[places[label] for label in index])
    return result


def differ_in_reference(fits: Iterable[Record]) -> bool:
    """Whether a row would hold comparisons with different levels."""
    found = {
        (variable, names[place]) for fit in fits for variable, (names, place) in reference_levels(fit).items()
    }
    return len(found) > len(dict(found))
