import pickle

import pandas as pd

import glmdiag as gd
from tests.adapters.panel_data import make_panel


def test_a_saved_fit_with_two_effects_has_its_diagnostics():
    """Under protocol 4, an array of more than 1,000 bytes comes back on memory that it does not own."""
    fit = gd.lm("y ~ x | firm + year", make_panel(firms=30))
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(fit, 4)).cooks_distance(), fit.cooks_distance())
