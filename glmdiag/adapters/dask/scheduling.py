"""Running a function on every partition of a Dask frame, with whatever scheduler the user has set up."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import dask.dataframe as dd

from glmdiag.errors import DataError, GlmdiagError

Job = Callable[[Any], Any]  # of one partition, as a pandas frame

_FAN_IN = 8


def require_frame(data: Any, argument: str) -> None:
    if not isinstance(data, dd.DataFrame):
        raise DataError(f"{argument} must be a Dask DataFrame, not a Dask {type(data).__name__}.")


def keys_of(data: Any, columns: Sequence[str]) -> list[Any]:
    """The frame's own names for some columns, in its order. The column 0 is known as '0'."""
    return [key for key in data.columns if str(key) in columns]


class Partitions:
    """Some columns of a frame. Nothing is kept between passes, unless the user has persisted the frame."""

    def __init__(self, data: Any, columns: Sequence[str]) -> None:
        self.data, self.keys = data, keys_of(data, columns)
        frame = data if len(self.keys) in (0, len(data.columns)) else data[self.keys]
        # Simplifying pushes the choice of columns down into the reader. Optimising fully would also merge
        # small files, and the partitions would no longer be the user's.
        self._frame = frame.simplify()
        self._parts = self._frame.to_delayed(optimize_graph=False)

    def __len__(self) -> int:
        return len(self._parts)

    def reduce(self, jobs: Job | Sequence[Job], combine: Callable[[Any, Any], Any]) -> Any:
        """One pass. Results of None are skipped, and of the package's errors the first partition's is raised.

        Results are combined on the workers in a fixed order, so that rounding does not depend on timing.
        """
        level = self._tasks(jobs)
        while len(level) > 1:
            groups = (level[start : start + _FAN_IN] for start in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_combined)(partial(combine), *group) for group in groups]
        result = level[0].compute()
        if isinstance(result, GlmdiagError):
            raise result
        return result

    def _tasks(self, jobs: Job | Sequence[Job]) -> list[Any]:
        # A partial is opaque to Dask, which would otherwise take dataclasses apart to look for collections.
        each = [jobs] * len(self) if callable(jobs) else jobs
        task = dask.delayed(_attempt, name="glmdiag")
        return [task(partial(job), part) for job, part in zip(each, self._parts, strict=True)]


def _attempt(job: Job, frame: Any) -> Any:
    try:
        return job(frame)
    except GlmdiagError as error:
        return type(error)(*error.args)  # without the traceback, which holds the partition


def _combined(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    total = None
    for result in results:
        if isinstance(result, GlmdiagError):
            return result
        if result is not None:
            total = result if total is None else _attempt(partial(combine, total), result)
        if isinstance(total, GlmdiagError):
            break
    return total
