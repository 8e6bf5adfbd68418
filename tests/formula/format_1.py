"""Writes format_1.pickle: the states of designs as format 1 stored them. Run it with the release of that format."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from dateutil import tz

from glmdiag.formula import Environment, build_design

FORMULAS = {
    "zones": "y ~ named.dt.hour",
    "spline": "y ~ ns(x, 2)",
    "from zero": "y ~ I(x > quantile(x)[2])",
    "single": "y ~ factor(dose) + I(dose > 0.1)",
    "rounding": "y ~ factor(x %% 3 * 0.1 + 0.1)",
}


def make_data():
    times = pd.date_range("2020-06-01", periods=12, freq="5h", tz="UTC")
    zones = {
        "named": datetime.timezone(datetime.timedelta(hours=-8), "PST"),
        "utc": tz.tzutc(),
        "offset": tz.tzoffset("IST", 19800),
        "file": tz.gettz("Europe/Paris"),
    }
    numbers = {"y": np.arange(12.0) % 5, "x": np.arange(12.0), "dose": np.float32([0.1, 0.2, 0.3] * 4)}
    columns = {name: times.tz_convert(zone) for name, zone in zones.items()}
    return pd.DataFrame(numbers | columns, index=columns["named"])


if __name__ == "__main__":
    states = {
        name: build_design(text, make_data(), Environment()).to_state() for name, text in FORMULAS.items()
    }
    Path(__file__).with_suffix(".pickle").write_bytes(pickle.dumps(states))
