"""The lasso against glmnet, whose values glmnet.R wrote."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd

THEIRS = pd.read_csv(Path(__file__).with_name("glmnet.csv"))
DATA = gd.datasets.load("diabetes")[:80]
RESPONSES = {
    "gaussian": "progression",
    "binomial": "I(progression > 130)",
    "poisson": "I(progression %/% 40)",
}


@pytest.mark.parametrize(("key", "lines"), list(THEIRS.groupby(["setting", "family", "lam", "l1_ratio"])))
def test_fits_and_deletions_are_glmnets(key, lines):
    setting, family, lam, ratio = key
    rows = {"weights": np.resize([1, 2.5, 0.5], 80), "offset": np.sin(np.arange(1, 81)) / 4}
    options = rows if setting == "weighted" else {"scale": setting == "default"}
    fit = gd.lasso(f"{RESPONSES[family]} ~ .", DATA, family, lam=lam, l1_ratio=ratio, **options)
    dfbeta = fit.influence().dfbeta
    for dropped, theirs in lines.set_index("dropped")[fit.params.index].iterrows():
        assert_allclose(
            fit.params - (dfbeta.loc[dropped] if dropped >= 0 else 0), theirs, rtol=1e-6, atol=1e-8
        )
