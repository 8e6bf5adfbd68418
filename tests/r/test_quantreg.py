"""`rq` against quantreg and `svr` against e1071. quantreg.R wrote the values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd

R = pd.read_csv(Path(__file__).with_name("quantreg.csv")).groupby(["case", "what"])["value"].apply(np.array)
ENGEL = gd.datasets.load("engel").assign(w=lambda d: 1 + (d.index + 1) % 3)
ENGEL["third"] = ENGEL["w"].map({1: "a", 2: "b", 3: "c"})
CALLS = {
    "median": ("foodexp ~ income", 0.5, None),
    "low": ("foodexp ~ income", 0.02, None),
    "weighted": ("foodexp ~ income", 0.9, "w"),
    "factor": ("log(foodexp) ~ log(income) + third", 0.3, None),
}


@pytest.mark.parametrize("case", CALLS)
def test_estimates_and_nid_errors(case):
    formula, tau, weights = CALLS[case]
    fit = gd.rq(formula, ENGEL, tau, weights=weights)
    assert_allclose(fit.params, R[case, "params"], rtol=1e-10)
    assert_allclose(fit.objective, R[case, "objective"], rtol=1e-12)
    assert_allclose(fit.bse, R[case, "bse"], rtol=1e-6)  # quantreg takes 1.5e-8 from each distance
    assert_allclose(fit.pvalues, R[case, "pvalues"], atol=1e-6)


def test_every_deletion_is_quantregs_refit():
    dfbeta = gd.rq("foodexp ~ income", ENGEL).influence().dfbeta
    assert_allclose(dfbeta["income"], R["median", "dfbeta"], atol=1e-12)


def test_the_interval_for_a_quantile():
    limits = gd.rq("foodexp ~ income", ENGEL).predict({"income": [500]}, interval="confidence")
    assert_allclose(limits.loc[0, ["estimate", "lower", "upper"]], R["median", "limits"], rtol=1e-7)


def test_e1071_standardises_the_response_too():
    data = gd.datasets.load("stackloss")
    spread = data["STACKLOSS"].std()
    fit = gd.svr("STACKLOSS ~ .", data, kernel="rbf", C=4 * spread, epsilon=0.2 * spread)
    assert_allclose(fit.fittedvalues, R["svr", "fitted"], atol=1e-4)  # libsvm keeps its kernel in float32
