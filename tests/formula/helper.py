"""What the formula tests share."""

import pickle

import numpy as np
import pandas as pd

from glmdiag.formula import Design, Environment, build_design


def design(formula, data, **options):
    """Build a design that sees the calling test's variables."""
    return build_design(formula, data, Environment.capture(1), **options)


def restored(built):
    """A design that has been saved and opened."""
    return Design.from_state(pickle.loads(pickle.dumps(built.to_state())))


def sample(n=40, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.standard_normal(n),
            "x": rng.uniform(1, 5, n).round(2),
            "k": rng.permutation(np.arange(n) % 5),
            "g": rng.permutation(np.resize(["west", "east", "north"], n)),
            "flag": rng.permutation(np.arange(n) % 2 == 0),
        }
    )


def assert_same(got, want):
    assert got.names == want.names
    np.testing.assert_allclose(got.X, want.X, rtol=1e-12)
    np.testing.assert_allclose(got.response.values, want.response.values, rtol=1e-12)
    assert got.response.levels == want.response.levels
