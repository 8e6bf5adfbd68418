import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import pairwise

import glmdiag as gd
from glmdiag.errors import DataError, GlmdiagError
from glmdiag.numerics.active_set.kernels import Kernel
from tests.models.svm.awkward import blobs
from tests.samples import two_classes


@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [
        (Kernel("rbf", 0.3), lambda A, B: pairwise.rbf_kernel(A, B, gamma=0.3)),
        (Kernel("poly", 0.3, 3, 1.0), lambda A, B: pairwise.polynomial_kernel(A, B, 3, 0.3, 1.0)),
        (Kernel("linear"), pairwise.linear_kernel),
    ],
)
def test_named_kernels_fit_as_scikit_learns_functions_do(kernel, theirs):
    named = replace(blobs(), kernel=kernel).fit()
    called = replace(blobs(), kernel=Kernel("callable", function=theirs)).fit()
    new = blobs(seed=1).X
    np.testing.assert_allclose(named.decision(new), called.decision(new), atol=1e-9)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda A, B: A, "shape"),
        (lambda A, B: "high", "numbers"),
        (lambda A, B: np.full((len(A), len(B)), np.nan), "missing or infinite"),
        (lambda A, B: A @ B.T + A[:, :1], "not symmetric"),
        (lambda A, B: np.tanh(A @ B.T), "not positive semidefinite"),
    ],
)
def test_an_invalid_kernel_function_is_refused(function, message):
    with pytest.raises(DataError, match=message):
        replace(blobs(), kernel=Kernel("callable", function=function)).fit()


def test_an_invalid_polynomial_is_refused():
    with pytest.raises(DataError, match="not positive semidefinite"):
        replace(blobs(), kernel=Kernel("poly", 1.0, 2, -1.0)).fit()
    with pytest.raises(DataError, match="missing or infinite"):
        replace(blobs(), kernel=Kernel("poly", 1e10, 40)).fit()


def test_an_unknown_name_is_refused():
    with pytest.raises(GlmdiagError, match="Did you mean 'rbf'"):
        Kernel("rfb")


def test_a_function_that_changes_its_arguments_does_no_harm():
    def careless(A, B):
        gram = A @ B.T
        A[:] = B[:] = 0
        return gram

    model = replace(blobs(), kernel=Kernel("callable", function=careless)).fit()
    np.testing.assert_allclose(model.decision(model.X), blobs().fit().scores, atol=1e-9)


def test_kernels_load_without_numba():
    code = "import sys, glmdiag.numerics.active_set.kernels; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(("theirs", "ours"), [("radial", "rbf"), ("polynomial", "poly")])
def test_e1071s_names(theirs, ours):
    first, second = (gd.svm("y ~ a + b", two_classes(20), kernel=each, gamma=0.3) for each in (theirs, ours))
    assert first.decision_function().equals(second.decision_function()) and repr(first) == repr(second)
