"""Our threads leave the caller's settings alone."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import threadpoolctl

import glmdiag as gd
from glmdiag._work import Work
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
