"""Bringing a few rows to the client: those that the caller names, or those that lead on some score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from glmdiag._checks import is_lazy
from glmdiag._memory import require_memory
from glmdiag._typing import Array, IntArray
from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.rows import Loader, Source
from glmdiag.errors import DataError, UnsupportedError
from glmdiag.results.labels import locate, ranked, refuse_lookalikes


@dataclass(frozen=True)
class Leaders:
    """The active cases that are among the `count` highest in any column of scores. NaN is highest."""

    cases: Cases
    scores: Array
    count: int
    n_active: int
    totals: Array  # of each column, over all the active cases

    @classmethod
    def of(cls, score: Callable[[Cases], Array], count: int, cases: Cases) -> "Leaders":
        active = np.flatnonzero(cases.block.weight > 0)
        scores = score(cases)[active]
        best = _best(scores, count)
        return cls(cases[active[best]], scores[best], count, len(active), scores.sum(axis=0))

    def __add__(self, later: "Leaders") -> "Leaders":
        scores = np.concatenate([self.scores, later.scores])
        best, n_active = _best(scores, self.count), self.n_active + later.n_active
        cases = (self.cases + later.cases)[best]
        return Leaders(cases, scores[best], self.count, n_active, self.totals + later.totals)


def _best(scores: Array, count: int) -> IntArray:
    return np.unique(np.concatenate([ranked(column, count) for column in scores.T]))


def leading_cases(source: Source, score: Callable[[Cases], Array], count: int) -> Leaders:
    """One pass. `score` gives each case a row of scores."""
    width = len(source.recipe.blank.names)
    require_memory(
        12.0 * count * width, f"Gathering {count:,} candidate rows", "Delete fewer.", UnsupportedError
    )
    return source.reduce(partial(Leaders.of, score, count))


def cases_at(source: Source, positions: IntArray) -> Cases:
    """The cases at some positions in the data, in that order."""
    found = source.reduce(partial(_at, positions))
    if len(found) < len(positions):
        raise DataError(
            "The subset holds rows that this fit left out, because of a missing value or subset=. Pass the labels "
            "of the others."
        )
    return found[np.searchsorted(found.positions, positions)]


def _at(positions: IntArray, cases: Cases) -> Cases:
    return cases[np.flatnonzero(np.isin(cases.positions, positions))]


def named_cases(source: Source, labels: Any, argument: str) -> Cases:
    """The cases of a label or of several, in that order, with the errors of a fit in memory."""
    index = source.examples.design.labels
    single = not pd.api.types.is_list_like(labels) or (isinstance(labels, tuple) and index.nlevels > 1)
    if (
        is_lazy(labels)
        or pd.api.types.infer_dtype(wanted := [labels] if single else list(labels)) == "boolean"
    ):
        raise UnsupportedError(
            f"With a Dask frame, {argument} takes row labels or a Subset, not a mask. To leave out many rows, fit "
            "with subset=."
        )
    refuse_lookalikes(
        wanted if single else labels, index, argument, (source.starts[-1],), make_meta(source.partitions.data)
    )
    found, left_out = source.partitions.reduce(source.jobs(partial(_labelled, wanted)), _both)
    # The examples let an error say what the labels look like.
    others = source.examples[np.flatnonzero(~index.isin(wanted))[:3]]
    found = others if found is None else others + found
    design = replace(found.design, frame=pd.DataFrame(index=found.design.labels.append(left_out)))
    return found[locate(design, wanted, argument)]


def _labelled(wanted: list[Any], load: Loader, frame: Any) -> tuple[Cases | None, Any]:
    """The cases that have these labels, and the labels of any rows that do. Two of each show that it repeats."""
    hits = frame.index.isin(wanted)
    if not hits.any():
        return None, frame.index[:0]
    cases = load(frame)
    rows = np.flatnonzero(hits[cases.positions - load.start])
    labels = cases.design.labels[rows]
    ends = ~labels.duplicated(keep="first") | ~labels.duplicated(keep="last")
    return cases[rows[ends]] if len(rows) else None, frame.index[hits].unique()


def _both(first: tuple, second: tuple) -> tuple[Cases | None, Any]:
    found = [each for each in (first[0], second[0]) if each is not None]
    return sum(found[1:], found[0]) if found else None, first[1].append(second[1])
