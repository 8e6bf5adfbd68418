"""Spreading per-case work over threads or a joblib backend, with a progress bar."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, partial
from pickle import PicklingError
from threading import Event
from typing import Any, TypeVar

from glmdiag._checks import flag, whole_number
from glmdiag.errors import UnsupportedError

Task = TypeVar("Task")
Result = TypeVar("Result")

_QUIET_SECONDS = 2.0
_WORKERS_PAY_AFTER = 8.0  # seconds of work left: each new process must first import the user's libraries
_PIECES_PER_SPAN = 4
_MOST_SPANS = 32


class Progress:
    """How far one stage of a call has come.

    The outermost stage owns the call's only bar, and stages within it report at the end of that bar. It appears
    at once (True), never (False), or after two seconds in a terminal or as a notebook's widget (None).
    """

    def __init__(
        self, label: str, total: int | None, show: bool | None, outermost: "Progress | None" = None
    ) -> None:
        self._label, self._total, self._show, self._outermost = label, total, show, outermost
        self._due = time.monotonic() + {True: 0.0, None: _QUIET_SECONDS, False: float("inf")}[show]
        self._done = 0
        self._bar: Any = None

    def advance(self, count: int = 1) -> None:
        """Record that `count` more units are done."""
        stop_if_interrupted()
        self._done += count
        if self._outermost is None:
            self.display("")
        elif self._show is not False:
            self._outermost.display(f"{self._label}: {self._done}" + f"/{self._total}" * bool(self._total))

    def display(self, inner_stage: str) -> None:
        """Bring the bar up to date, once it is due."""
        count = f"{self._done} done" if self._done and not self._total else ""
        remarks = ", ".join(filter(None, [count, inner_stage]))
        if self._bar is not None:
            self._bar.set_postfix_str(remarks, refresh=False)
            self._bar.update(self._done - self._bar.n)
        elif time.monotonic() >= self._due:
            with warnings.catch_warnings(action="ignore"):  # tqdm's advice to install ipywidgets
                from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                postfix=remarks,
                leave=False,
                disable=False if self._show else None,  # None: a text bar is for terminals only
                miniters=0,  # an inner stage redraws the bar without advancing it
                smoothing=0,
                bar_format=None if self._total else "{desc} [{elapsed}{postfix}]",
            )

    def close(self) -> None:
        """Take the bar off the screen."""
        if self._bar is not None:
            self._bar.close()


_OUTERMOST: ContextVar[Progress | None] = ContextVar("outermost", default=None)
_ENDS: ContextVar[tuple[Event, ...]] = ContextVar("ends", default=())  # of the pools that a thread works for


@dataclass(frozen=True)
class Work:
    """The caller's `n_jobs` and `progress` options."""

    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.n_jobs not in (None, -1):
            whole_number("n_jobs", self.n_jobs)
        if self.progress is not None:
            flag("progress", self.progress)

    @property
    def threads(self) -> int:
        """How many threads to use: by default what ``joblib.parallel_config`` says, or else every core."""
        import joblib

        return joblib.effective_n_jobs(self.n_jobs or joblib.parallel.get_active_backend()[1] or -1)

    @contextmanager
    def bar(self, label: str, total: int | None = None) -> Iterator[Progress]:
        """A stage of the work. However many there are within it, they share one bar."""
        outermost = _OUTERMOST.get()
        stage = Progress(label, total, self.progress, outermost)
        token = _OUTERMOST.set(outermost or stage)
        try:
            yield stage
        finally:
            _OUTERMOST.reset(token)
            stage.close()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str) -> list[Result]:
        """Call `function` on each task, keeping their order.

        Inside ``joblib.parallel_config(backend=...)`` the tasks go to that backend, so they and the
        function must pickle. A task that can take long must call `stop_if_interrupted`.
        """
        results = []
        with self.bar(label, len(tasks)) as bar, self._run(function, tasks) as stream:
            for result in stream:
                results.append(result)
                bar.advance()
        return results

    def in_threads(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """As `map`, with no bar, for tasks that write to shared arrays and so must stay in this process."""
        with self._threaded(function, tasks) as stream:
            return list(stream)

    def in_processes(
        self, function: Callable[[Task], Result], tasks: Sequence[Task], label: str
    ) -> list[Result]:
        """As `map`, for the user's own code. Unless `n_jobs` is set, workers start only if they would pay."""
        from joblib import Parallel, delayed

        results: list[Result] = []
        start, shown = time.monotonic(), self if len(tasks) > 1 else replace(self, progress=False)
        with shown.bar(label, len(tasks)) as bar:
            while left := len(tasks) - len(results):
                slow = (time.monotonic() - start) * left > _WORKERS_PAY_AFTER * max(len(results), 1)
                if left > 1 and self.threads > 1 and (slow or self.n_jobs or _joblib_backend_chosen()):
                    break
                results.append(function(tasks[len(results)]))
                bar.advance()
            if left:
                try:
                    for result in Parallel(self.threads, return_as="generator")(
                        delayed(_in_worker)(function, task) for task in tasks[-left:]
                    ):
                        results.append(result)
                        bar.advance()
                except PicklingError as error:
                    raise UnsupportedError(
                        "The function cannot be sent to other processes, because it holds something that does not "
                        "pickle. Pass n_jobs=1."
                    ) from error
        return results

    def _run(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> AbstractContextManager:
        if len(tasks) > 1 and self.threads > 1 and _joblib_backend_chosen():
            from joblib import Parallel, delayed

            return nullcontext(
                Parallel(n_jobs=self.threads)(delayed(_in_worker)(function, task) for task in tasks)
            )
        return self._threaded(function, tasks)

    @contextmanager
    def _threaded(
        self, function: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[Iterator[Result]]:
        if len(tasks) <= 1 or self.threads == 1:
            yield map(function, tasks)
            return
        # Not joblib's threads: it polls for results every 10 ms, longer than many whole jobs take.
        with single_threaded_blas():
            ended = Event()
            pool = ThreadPoolExecutor(self.threads, initializer=_ENDS.set, initargs=((*_ENDS.get(), ended),))
            try:
                yield pool.map(partial(_in_worker, function), tasks)
            finally:
                ended.set()
                pool.shutdown(cancel_futures=True)


def stop_if_interrupted() -> None:
    """Ctrl-C reaches only the main thread. A long loop calls this, so that a worker's task ends too."""
    if any(ended.is_set() for ended in _ENDS.get()):
        raise CancelledError


def pieces_of(count: int, size: int) -> Iterator[slice]:
    """Runs of at least one, between which the work can be interrupted."""
    for start in range(0, count, max(size, 1)):
        stop_if_interrupted()
        yield slice(start, start + max(size, 1))


def _in_worker(function: Callable[[Task], Result], task: Task) -> Result:
    """Run a task in another thread or process, where it must not start a bar of its own."""
    with Work(progress=False).bar(""):
        return function(task)


def _joblib_backend_chosen() -> bool:
    """Whether the caller is inside ``joblib.parallel_config(backend=...)``."""
    from joblib.parallel import get_active_backend

    # Only a backend that was chosen explicitly overrides both preferences.
    return type(get_active_backend(prefer="threads")[0]) is type(get_active_backend(prefer="processes")[0])


@cache
def _blas_controller() -> Any:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def single_threaded_blas() -> AbstractContextManager:
    """A context in which BLAS keeps to one thread, so that it does not compete with ours."""
    return _blas_controller().limit(limits=1, user_api="blas")


def over_spans(
    function: Callable[[Sequence[Task]], Result], pieces: Sequence[Task], most: int = _MOST_SPANS
) -> list[Result]:
    """Call `function` on consecutive runs of the pieces of a large array, in place of BLAS's own threads.

    It takes as many threads as BLAS is allowed, so one inside parallel work or under OMP_NUM_THREADS=1. The
    runs do not depend on that, so neither does the rounding of a sum over them.
    """
    if len(pieces) <= _PIECES_PER_SPAN:
        return [function(pieces)]
    size = max(_PIECES_PER_SPAN, -(-len(pieces) // most))
    allowed = max(
        (library["num_threads"] for library in _blas_controller().select(user_api="blas").info()), default=1
    )
    return Work(allowed).in_threads(
        function, [pieces[start : start + size] for start in range(0, len(pieces), size)]
    )
