"""Per-case output as lazy collections, which line up with the caller's frame."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.rows import Encoder, Source
from glmdiag.adapters.dask.rowwise import map_rows
from glmdiag.adapters.dask.scheduling import keys_of
from glmdiag.results.labels import with_columns

Ask = Callable[[Cases], Any]  # gives a Series or a frame


@np.errstate(all="ignore")
def by_case(source: Source, ask: Ask) -> Any:
    """A row for each case. As in memory, the rows that the fit left out have none."""
    blank = ask(source.examples).iloc[:0]
    return _collection(source, source.partitions.keys, partial(_answer, ask, blank), blank)


@np.errstate(all="ignore")
def augmented(source: Source, ask: Ask) -> Any:
    """Every column and every row of the data, with the columns that `ask` gives."""
    data, blank = source.partitions.data, ask(source.examples).iloc[:0]
    own = keys_of(data, source.recipe.reader.all_columns)
    example = with_columns(make_meta(data)[own], blank)
    return _collection(source, list(data.columns), partial(_augment, ask, own, blank), example)


def by_new_row(source: Source, newdata: Any, ask: Callable[[Cases, Any], pd.Series]) -> Any:
    """For the rows of another Dask frame. A missing column is reported at once."""
    job = partial(ask, source.examples[np.arange(1)])
    return map_rows(newdata, keys_of(newdata, source.recipe.reader.columns), job, job(make_meta(newdata)))


def _collection(source: Source, keys: list[Any], job: Callable[..., Any], example: Any) -> Any:
    source.require_unchanged()  # now, since the checksums are of partitions that Dask may later cut anew
    encode = Encoder(source.recipe, source.family, source.reweighting)
    numbered = bool(len(source.reweighting.positions))
    return map_rows(source.partitions.data, keys, partial(job, encode), example, numbered=numbered)


@np.errstate(all="ignore")
def _answer(ask: Ask, blank: Any, encode: Encoder, frame: Any, start: int = 0) -> Any:
    cases = encode(encode.recipe.reader.table(frame), start)
    return ask(cases) if len(cases) else blank


@np.errstate(all="ignore")
def _augment(
    ask: Ask, own: list[Any], blank: pd.DataFrame, encode: Encoder, frame: Any, start: int = 0
) -> pd.DataFrame:
    cases = encode(encode.recipe.reader.table(frame), start)
    return with_columns(frame[own], (ask(cases) if len(cases) else blank).set_axis(cases.positions - start))
