"""Our threads leave the caller's settings alone, and a call has at most one bar."""

import io
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import joblib
import pytest
import threadpoolctl
import tqdm.auto

import glmdiag as gd
from glmdiag import _work
from glmdiag._work import Work, pieces_of
from tests.samples import two_classes


def blas_threads():
    """SCS, which cvxpy loads, brings a BLAS that was built without threads, and so obeys no limit."""
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    return {each["num_threads"] for each in libraries if each.get("threading_layer") != "disabled"}


def limited_to(count):
    with threadpoolctl.threadpool_limits(count, "blas"):
        return blas_threads()


def test_limits_still_work_in_other_threads_after_an_svm():
    before = blas_threads()
    gd.svm("y ~ .", two_classes(200), kernel="rbf").cooks_distance(n_jobs=2)
    assert blas_threads() == before
    with ThreadPoolExecutor(1) as pool:
        assert list(pool.map(limited_to, [2, 1])) == [{2}, {1}]


def test_joblibs_setting_is_the_default():
    assert Work().threads == joblib.cpu_count()
    for options in ({}, {"backend": "loky"}):
        with joblib.parallel_config(n_jobs=1, **options):
            assert (Work().threads, Work(3).threads) == (1, 3)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def bars(monkeypatch):
    """Every bar that is made, with no wait before the first and none between redraws."""
    made, real = [], tqdm.auto.tqdm

    def make(**options):
        made.append(options["desc"])
        return real(**options, mininterval=0)

    monkeypatch.setattr(tqdm.auto, "tqdm", make)
    monkeypatch.setattr(_work, "_QUIET_SECONDS", 0.0)
    return made


def three_steps(_):
    return Work(1).map(abs, [1, 2, 3], "Inner")


@pytest.mark.parametrize(
    ("stream", "progress", "drawn"),
    [(Terminal, None, True), (io.StringIO, None, False), (io.StringIO, True, True), (Terminal, False, False)],
)
def test_by_default_only_a_terminal_gets_a_text_bar(stream, progress, drawn, bars, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    Work(1, progress).map(three_steps, [1, 2], "Outer")
    text = sys.stderr.getvalue()
    assert ("Outer" in text and "Inner: 2/3" in text and "\n" not in text) if drawn else text == ""


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_stages_within_a_stage_share_its_bar(n_jobs, bars):
    Work(n_jobs).map(three_steps, range(4), "Outer")
    with pytest.raises(ZeroDivisionError):
        Work(n_jobs).map(lambda task: 1 / task, [0, 0], "Failing")
    three_steps(None)
    assert bars == ["Outer", "Inner"]


def test_a_search_that_refits_in_batches_has_one_bar(bars):
    fit = gd.from_function(lambda rows: rows[["y"]].mean() - 8.5, gd.datasets.load("cloth"), n_jobs=1)
    assert fit.robustness("y").table.loc["sign", "n_dropped"] == 1
    assert bars == ["Refitting"]


def test_an_interrupted_call_ends_the_tasks_that_are_running():
    started, ended = threading.Event(), []

    def task(first):
        if first:
            started.wait(60)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in pieces_of(10**9, 1):
                pass
        except CancelledError:
            ended.append(True)

    with pytest.raises(KeyboardInterrupt):
        Work(2, False).map(task, [True, False], "")
    assert ended
