"""Lazy collections that Dask knows to be derived, row by row, from the caller's frame.

Dask pairs the partitions of two collections only if both derive from one frame. Otherwise it matches rows by
label, and labels often repeat. In return its optimiser may merge or select the frame's partitions, so a job
here cannot know which partition it has.
"""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import dask.dataframe as dd
import pandas as pd

from glmdiag.errors import DataError


def map_rows(
    data: Any, keys: list[Any], job: Callable[..., Any], example: Any, *, numbered: bool = False
) -> Any:
    """A Series or DataFrame like `example`, from `job` of any run of rows with the columns `keys`.

    If `numbered`, `job` also gets `start`, the position of the run's first row in the whole frame.
    """
    # Dask merges small Parquet files by how many columns it reads. It gives us and the caller one read, and
    # so the same partitions, only while each of our inputs selects fewer columns than that read has.
    *most, last = dict.fromkeys(keys or data.columns[:1])
    pieces = [data[most], data[last]] if most else [data[last]]
    counts = [pieces[-1].map_partitions(_ones, meta=(None, "int64")).cumsum()] if numbered else []
    task = _Task(job, len(pieces))
    options = {"enforce_metadata": False, "transform_divisions": False, "token": "glmdiag"}
    return dd.map_partitions(task, *pieces, *counts, meta=example.iloc[:0], **options)


def _ones(piece: Any) -> pd.Series:
    return pd.Series(1, piece.index, dtype="int64")


class _Task:
    """It has a token of its own, since Dask would otherwise pickle the whole job to name it."""

    def __init__(self, job: Callable[..., Any], n_pieces: int) -> None:
        self._job, self._n_pieces, self._token = job, n_pieces, uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __call__(self, *inputs: Any) -> Any:
        if not all(each.index.equals(inputs[0].index) for each in inputs[1:]):
            raise DataError(
                "Dask has cut the frame in two different ways in one computation, as it can when partitions "
                "are selected from Parquet files. Call persist() on the output before selecting partitions."
            )
        frame, counts = pd.concat(inputs[: self._n_pieces], axis=1), inputs[self._n_pieces :]
        if counts and len(frame):
            return self._job(frame, start=int(counts[0].iloc[0]) - 1)
        return self._job(frame)
