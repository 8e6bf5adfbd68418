"""Awkward partitions, and comparison with the fit in memory."""

import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

import glmdiag as gd

CUTS = (0, 0, 90, 100, 260, 260, 400)  # the first and fifth partitions are empty, and the third is incomplete


def make_data(seed=0):
    rng = np.random.default_rng(seed)
    n = CUTS[-1]
    x, z = rng.normal(size=n) + np.linspace(0, 1, n), rng.gamma(2, size=n)
    g = rng.choice(["b", "A", "c"], n).astype(object)
    g[300:330] = "Only"  # in the last partition alone
    g[90:95] = "ghost"  # in incomplete rows alone
    eta = 0.4 * x - 0.2 * z + 0.5 * (g == "c")
    data = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": pd.array(g, "str"),
            "k": np.repeat([3, 1, 2, 10], n // 4),
            "y": eta + rng.standard_t(4, n),
            "hit": rng.random(n) < 1 / (1 + np.exp(-eta)),
            "count": rng.negative_binomial(3, 3 / (3 + np.exp(eta + 1))),
            "size": rng.gamma(4, np.exp(eta) / 4),
            "w": rng.integers(0, 4, n).astype(float),
            "site": pd.array([f"s{each}" for each in rng.integers(0, 25, n)], "str"),
            "keep": rng.random(n) < 0.8,
        },
        index=np.arange(n) + 1000,
    )
    data.iloc[90:100, 0] = np.nan
    data.iloc[[3, 280], 2] = None
    return data


def from_parts(parts):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(part) for part in parts], parts[-1].iloc[:0], verify_meta=False)


def pieces(data, cuts=CUTS):
    return [data.iloc[cuts[k] : cuts[k + 1]] for k in range(len(cuts) - 1)]


def split(data, cuts=CUTS):
    return from_parts(pieces(data, cuts))


def both(formula, *arguments, data=None, **options):
    """The fit to partitions and the fit in memory."""
    data = make_data() if data is None else data
    return gd.glm(formula, split(data), *arguments, **options), gd.glm(formula, data, *arguments, **options)


def assert_same(ours, theirs, rtol=1e-8):
    ours = ours.compute() if dask.is_dask_collection(ours) else ours
    if np.isscalar(theirs):
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-11)
    else:
        check = pd.testing.assert_series_equal if theirs.ndim == 1 else pd.testing.assert_frame_equal
        check(ours, theirs, rtol=rtol, atol=1e-11, check_categorical=False, check_index_type=False)


def outcome(call):
    """The error that a call raises and the warnings that it gives, as text."""
    with warnings.catch_warnings(record=True, action="always") as given:
        try:
            call()
            error = None
        except gd.GlmdiagError as raised:
            error = type(raised), str(raised)
    return error, [str(each.message) for each in given if issubclass(each.category, gd.GlmdiagWarning)]
