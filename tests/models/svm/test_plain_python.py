"""The solver runs without compilation, so that a debugger can step through it."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from tests.models.svm.awkward import Problem, blobs

SCRIPT = """
import inspect, pickle, sys
from glmdiag.numerics.active_set.homotopy import follow_paths
from tests.models.svm.test_plain_python import results
assert inspect.isfunction(follow_paths)
sys.stdout.buffer.write(pickle.dumps(results()))
"""


def results():
    rbf = blobs(30, kernel="rbf")
    jumping = Problem(np.array([[0.0], [1]]), np.array([-1.0, 1]), np.array([1.0, 2]), blobs().kernel, 8.0)
    found = {}
    for name, problem in {"linear": blobs(40), "rbf": rbf, "jumping": jumping}.items():
        model, n = problem.fit(), len(problem.y)
        paths, path = model.paths(n), model.case_path(n - 1 - model.dual[::-1].argmax())
        assert (len(paths._tableau.matrix) > 0) == (problem is rbf)  # a single path takes the basis method
        assert path.has_jump or problem is not jumping
        found |= {
            f"{name} coef": model.coef,
            f"{name} refit": model.refit([path.case], [0.3]).scores,
            f"{name} deletions": paths.at(np.arange(n), np.zeros(n)).scores(slice(None)),
            f"{name} slopes": paths.slopes(np.arange(n)).coef(),
            f"{name} areas": paths.mean_square_area(np.arange(n)),
            f"{name} breakpoints": path.breakpoints,
            f"{name} path": [path.scores(omega) for omega in path.breakpoints],
        }
    return found


def test_plain_python_agrees_with_the_compiled_solver():
    run = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", SCRIPT],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
    )
    assert run.returncode == 0, run.stderr.decode()
    plain = pickle.loads(run.stdout)
    for name, compiled in results().items():
        assert_allclose(plain[name], compiled, rtol=0, atol=1e-10, equal_nan=False, err_msg=name)
