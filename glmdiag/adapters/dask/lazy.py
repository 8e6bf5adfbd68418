"""Per-case output as lazy collections, partitioned as the data are."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from glmdiag.adapters.dask.cases import Cases
from glmdiag.adapters.dask.rows import Loader, Source, on_cases
from glmdiag.adapters.dask.scheduling import Partitions
from glmdiag.results.labels import with_columns

Ask = Callable[[Cases], Any]  # gives a Series or a frame


@np.errstate(all="ignore")
def by_case(source: Source, ask: Ask) -> Any:
    return source.partitions.collection(source.jobs(partial(on_cases, ask)), ask(source.examples))


@np.errstate(all="ignore")
def augmented(source: Source, ask: Ask) -> Any:
    """Every column and every row of the data, with the columns that `ask` gives."""
    data, reader = source.partitions.data, source.recipe.reader
    own, blank = (
        [key for key in data.columns if str(key) in reader.all_columns],
        ask(source.examples).iloc[:0],
    )
    example = with_columns(make_meta(data)[own], blank)
    return Partitions(data).collection(source.jobs(partial(_augment, ask, own, blank)), example)


@np.errstate(all="ignore")
def _augment(ask: Ask, own: list[Any], blank: pd.DataFrame, load: Loader, frame: Any) -> pd.DataFrame:
    cases = load(frame)
    return with_columns(
        frame[own], (ask(cases) if len(cases) else blank).set_axis(cases.positions - load.start)
    )


def by_new_row(source: Source, newdata: Any, ask: Callable[[Cases, Any], pd.Series]) -> Any:
    """For the rows of another Dask frame. A missing column is reported at once."""
    job = partial(ask, source.examples[np.arange(1)])
    return Partitions(newdata, source.recipe.reader.columns).collection(job, job(make_meta(newdata)))
