"""Clustered, two-way and jackknife errors under both conventions, against the values that errors.R wrote."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd

R = pd.read_csv(Path(__file__).with_name("errors.csv"), keep_default_na=False)
DATA = pd.read_csv(Path(__file__).with_name("errors_data.csv"))


@pytest.mark.filterwarnings(
    "ignore:The two-way covariance has negative", "ignore:The estimated variance is negative"
)
@pytest.mark.parametrize("r", list(R.itertuples()), ids=lambda r: "-".join(r[1:8]))
def test_errors_and_p_values(r):
    fit_to = gd.lm if r.family == "gaussian" else partial(gd.glm, family=r.family, link=r.link)
    options = {"weights": r.weights, "cluster": r.cluster.split(), "cov": r.cov, "ssc": r.ssc}
    errors, p_values = (np.array(each.split(), float) for each in (r.se, r.pvalue))
    for sparse in (False, True):
        fit = fit_to(
            r.formula, DATA, sparse=sparse, **{name: value for name, value in options.items() if value}
        )
        assert_allclose(fit.bse, errors, rtol=1e-6)
        assert_allclose([fit.standard_error(term) for term in fit.params.index], errors, rtol=1e-6)
        assert_allclose(fit.pvalues, p_values, rtol=1e-5, atol=1e-12)
