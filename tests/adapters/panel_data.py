"""An unbalanced panel whose labels are not its positions, for the tests of other libraries' fits."""

import warnings

import numpy as np
import pandas as pd


def make_panel(firms=14, years=8, seed=0):
    rng = np.random.default_rng(seed)
    n = firms * years
    data = pd.DataFrame(
        {
            "firm": np.repeat([f"f{k}" for k in range(firms)], years),
            "year": np.tile(2000 + np.arange(years), firms),
            "region": np.repeat(np.arange(firms) % 3 + 10, years),
            "g": rng.choice(["a", "B", "c"], n),
            "w": rng.uniform(0.5, 2, n),
            "f": rng.integers(1, 4, n),
            "size": rng.uniform(1, 3, n),
            **{name: rng.normal(size=n) for name in ("x", "z", "z2", "u")},
        }
    )
    data["treated"] = np.repeat(np.arange(firms) % 2, years)
    data["d"] = data.z + 0.5 * data.z2 + data.u
    data["y"] = (
        0.3 * data.x + 0.4 * data.d + data.u + rng.normal(size=n) + np.repeat(rng.normal(size=firms), years)
    )
    data["k"] = rng.poisson(data["size"] * np.exp(0.3 * data.x))
    data = data.sample(frac=0.95, random_state=seed)
    data.index = rng.permutation(len(data))
    data.iloc[[3, 40], data.columns.get_loc("x")] = np.nan
    return data


def with_singleton(data):
    """The first row becomes a firm of its own."""
    return data.assign(firm=["alone", *data.firm[1:]])


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments, **options)
