"""Formulas with | against fixest. fixest.R wrote the values; panel.csv is `tests.samples.panel(260, 1)`, rounded."""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd

HERE = Path(__file__).parent
FITS = json.loads((HERE / "fixest.json").read_text())["fits"]


@pytest.mark.filterwarnings("ignore:Dropped, because absorbed", "ignore:The two-way")
@pytest.mark.parametrize("r", FITS, ids=lambda r: f"{r['formula']} {r['errors']} {r['weights']}")
def test_against_fixest(r):
    data = pd.read_csv(HERE / "panel.csv") if r["data"] == "panel" else gd.datasets.load(r["data"])
    errors = {"cluster": r["errors"]} if r["errors"][0] in data else {"cov": r["errors"][0]}
    fit = gd.glm(r["formula"], data, r["family"], weights=(r["weights"] or [None])[0], **errors)
    table = fit.tidy().set_index("term").dropna()
    names = {"(Intercept)": "Intercept", "I(I(exper^2))": "I(exper^2)"}
    assert table.index.tolist() == [names.get(term, term.removeprefix("fit_")) for term in r["terms"]]
    assert fit.nobs == r["nobs"]
    assert_allclose(table["estimate"], r["estimate"], rtol=1e-8)
    assert_allclose(table["std_error"], r["se"], rtol=1e-6)
    assert_allclose(table["p_value"], r["pvalue"], rtol=1e-4)
    if "first_stage" in r:
        assert_allclose(fit.first_stage().table["statistic"], r["first_stage"], rtol=1e-6)
    if "llf" in r:
        assert_allclose(fit.llf, r["llf"], rtol=1e-8)
    if "r2" in r:
        assert_allclose([fit.rsquared, fit.rsquared_within], r["r2"], rtol=1e-8)
