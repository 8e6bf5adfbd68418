"""Pickled results: plain, versioned, and readable for ever."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import glmdiag as gd
from glmdiag.results.storage import FORMAT_VERSION, KINDS, restore
from tests.results.stored import FOLDER, make_results, read_numbers
from tests.samples import sample, two_classes


@pytest.fixture(scope="module")
def results():
    return make_results()


def fixtures(version):
    return [path.read_bytes() for path in sorted(FOLDER.glob(f"{version}*.pickle"))]


def keys_of(pickled):
    """Every path of keys in some pickled results, without rebuilding them."""

    class Plain(pickle.Unpickler):
        def find_class(self, module, name):
            return dict if name == "restore" else super().find_class(module, name)

    def paths(value):
        if isinstance(value, dict):
            return {(key, *rest) for key, each in value.items() for rest in paths(each) | {()}}
        return set().union(*map(paths, value)) if isinstance(value, list | tuple) else set()

    return paths(Plain(io.BytesIO(pickled)).load()["results"])


@pytest.mark.skipif(pd.__version__ < "3", reason="the fixture has the keys of pandas 3's text columns")
def test_the_keys_are_those_of_the_current_formats_fixture(results):
    assert keys_of(pickle.dumps({"results": results})) == set().union(*map(keys_of, fixtures(FORMAT_VERSION)))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_released_format_opens_whole(version):
    assert fixtures(version)
    for stored in map(pickle.loads, fixtures(version)):
        opens_whole(stored)


def opens_whole(stored):
    for name, result in stored["results"].items():
        np.testing.assert_allclose(
            read_numbers(name, result), stored["numbers"][name], rtol=1e-7, atol=1e-10, err_msg=name
        )
        assert repr(result)


def test_a_round_trip_changes_nothing(results):
    assert {result.__getstate__()["kind"] for result in results.values()} == set(KINDS)
    for name, result in results.items():
        loaded = pickle.loads(pickle.dumps(result))
        np.testing.assert_allclose(
            read_numbers(name, loaded), read_numbers(name, result), rtol=1e-10, atol=1e-13, err_msg=name
        )
        assert repr(loaded) == repr(result)


def test_a_pickle_names_only_numpy_and_one_function(results):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(results))).load()
    assert {each for each in named if not each[0].startswith("numpy")} == {
        ("glmdiag.results.storage", "restore"),
        ("tests.results.stored", "means"),  # the user's own
    }


def test_a_new_process_opens_a_fit(results):
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).summary())"
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(results["glm"]))
    assert printed.decode().split() == results["glm"].summary().as_text().split()


def test_a_newer_format_is_refused(results):
    with pytest.raises(gd.GlmdiagError, match="Upgrade glmdiag"):
        restore({**results["glm"].__getstate__(), "version": FORMAT_VERSION + 1})


def test_a_function_without_a_name_says_so_and_still_copies():
    def twice(x):
        return 2 * x

    fits = {
        "twice": gd.lm("y ~ twice(a)", sample()),
        "kernel=": gd.svm("y ~ .", two_classes(), kernel=lambda A, B: A @ B.T),
    }
    for name, fit in fits.items():
        with pytest.raises(gd.UnsupportedError, match=name):
            pickle.dumps(fit)
        assert copy.deepcopy(fit).nobs == 40
