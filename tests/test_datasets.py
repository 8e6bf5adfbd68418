import re
import shutil

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
import statsmodels.api as sm
import statsmodels.formula.api as smf

from glmdiag import GlmdiagError, datasets
from glmdiag.datasets import describe, load, names

ROWS = {
    "breast_cancer": 569,
    "breslow": 10,
    "castle": 550,
    "close_college": 3010,
    "cloth": 32,
    "diabetes": 442,
    "digits": 1797,
    "digits38": 357,
    "downs.bc": 30,
    "engel": 235,
    "gov_transfers": 1948,
    "iris": 150,
    "longley": 16,
    "nsw": 445,
    "randhie": 20190,
    "remission": 27,
    "salinity": 28,
    "stackloss": 21,
    "thornton_hiv": 4820,
    "wine": 178,
}
BINOMIAL, POISSON = sm.families.Binomial(), sm.families.Poisson()
LOG_GAMMA = sm.families.Gamma(sm.families.links.Log())
STACKLOSS = "STACKLOSS ~ AIRFLOW + WATERTEMP + ACIDCONC"


def cooks_distance(formula, data, family=None, exposure=None):
    """R's formula, which uses expected information."""
    fit = smf.glm(formula, data, family=family, exposure=data[exposure] if exposure else None).fit(tol=1e-12)
    basis = np.linalg.qr(np.sqrt(fit.model.weights)[:, None] * fit.model.exog)[0]
    hat = (basis**2).sum(axis=1)
    distance = np.asarray(fit.resid_pearson) ** 2 * hat / (fit.scale * basis.shape[1] * (1 - hat) ** 2)
    return pd.Series(distance, data.index)


def test_names():
    assert names() == list(ROWS)


@pytest.mark.parametrize("name", ROWS)
def test_every_data_set_is_numeric_and_fully_described(name):
    data, text = load(name), describe(name)
    pd.testing.assert_index_equal(data.index, pd.RangeIndex(ROWS[name]), exact=True)
    assert all(dtype.kind in "if" for dtype in data.drop(columns="species", errors="ignore").dtypes)
    assert f"{len(data):,} rows, {data.shape[1]} columns" in text
    for column in data:
        assert "`" + re.sub(r"pixel_\d_\d", "pixel_R_C", column) + "`" in text
    for heading in ("Citation", "Taken from", "Terms", "Changes"):
        assert f"- {heading}: " in text
    assert repr(text) == text == text._repr_markdown_()


def test_each_load_is_a_fresh_copy():
    changed = load("cloth")
    changed.loc[0, "y"] = -1
    assert load("cloth").loc[0, "y"] == 1


@pytest.mark.parametrize("function", [load, describe])
def test_unknown_names(function):
    with pytest.raises(GlmdiagError, match="Did you mean 'digits38'"):
        function("digits83")
    for name in ("README", "../README", None):
        with pytest.raises(GlmdiagError, match="is not known"):
            function(name)


def test_a_checkout_is_preferred_and_an_unrelated_datasets_folder_is_not(tmp_path, monkeypatch):
    source = datasets._folder()
    for folder, name in ((tmp_path / "glmdiag" / "_data", "cloth"), (tmp_path / "datasets", "engel")):
        folder.mkdir(parents=True)
        shutil.copy(source / f"{name}.csv", folder)
    monkeypatch.setattr(datasets, "__file__", str(tmp_path / "glmdiag" / "datasets.py"))
    assert names() == ["cloth"]
    (tmp_path / "pyproject.toml").touch()
    assert names() == ["engel"]


@pytest.mark.parametrize("name", ["stackloss", "longley", "engel", "randhie"])
def test_values_are_those_of_statsmodels(name):
    source = getattr(sm.datasets, name).load_pandas().data
    pd.testing.assert_frame_equal(load(name), source, check_dtype=False, rtol=1e-14)


def test_values_are_those_of_scikit_learn():
    cancer = sklearn.datasets.load_breast_cancer(as_frame=True).frame
    pd.testing.assert_frame_equal(load("breast_cancer"), cancer, check_dtype=False, rtol=1e-14)
    diabetes = sklearn.datasets.load_diabetes(as_frame=True, scaled=False).frame
    np.testing.assert_allclose(load("diabetes"), diabetes, rtol=1e-14)
    digits = sklearn.datasets.load_digits(as_frame=True).frame.query("target in (3, 8)")
    ours = load("digits38")
    np.testing.assert_array_equal(ours["digit"], digits["target"])
    np.testing.assert_array_equal(ours.drop(columns="digit"), digits.drop(columns="target"))
    assert (ours.nunique() == 1).sum() == 10


@pytest.mark.parametrize(
    ("name", "formula", "family", "exposure", "row", "distance"),
    [
        ("stackloss", STACKLOSS, None, None, 20, "0.69"),
        ("longley", "TOTEMP ~ GNPDEFL + GNP + UNEMP + ARMED + POP + YEAR", None, None, 4, "0.61"),
        ("remission", "r ~ LI", BINOMIAL, None, 24, "0.58"),
        ("downs.bc", "r + I(m - r) ~ age + I(age**2)", BINOMIAL, None, 29, "0.97"),
        ("cloth", "y ~ 1", POISSON, "x", 29, "0.81"),
        ("breslow", "y ~ C(age) + smoke", POISSON, "n", 9, "7.2"),
        ("engel", "foodexp ~ income", LOG_GAMMA, None, 137, "4.9"),
        ("engel", "foodexp ~ np.log(income)", LOG_GAMMA, None, 137, "0.19"),
    ],
)
def test_stated_cooks_distances(name, formula, family, exposure, row, distance):
    distances = cooks_distance(formula, load(name), family, exposure)
    assert distances.idxmax() == row
    assert f"{distances[row]:.2g}" == distance
    assert distance in describe(name)


def test_masking_in_salinity_and_stackloss():
    salinity, formula = load("salinity"), "sal ~ lag + trend + dis"
    assert round(cooks_distance(formula, salinity)[4], 3) == 0.005
    assert round(cooks_distance(formula, salinity.drop(index=15))[4], 2) == 1.12
    stackloss, outliers = load("stackloss"), [0, 2, 3, 20]
    fit = smf.ols(STACKLOSS, stackloss.drop(index=outliers)).fit()
    distance = (stackloss["STACKLOSS"] - fit.predict(stackloss)).abs() / np.sqrt(fit.scale)
    assert distance[outliers].round().between(5, 7).all()


def test_stated_estimates():
    nsw = smf.ols("re78 ~ treat", load("nsw")).fit()
    assert (round(nsw.params["treat"]), round(nsw.bse["treat"])) == (1794, 633)
    hiv = smf.ols("got ~ any", load("thornton_hiv")).fit()
    assert (hiv.nobs, round(hiv.params["any"], 2), round(hiv.bse["any"], 2)) == (2834, 0.45, 0.02)
    castle = load("castle")
    laws = smf.wls("l_homicide ~ post + C(sid) + C(year)", castle, weights=castle["popwt"]).fit()
    assert round(laws.params["post"], 3) == 0.076
    visits = smf.glm("mdvis ~ lncoins + idp + physlm + disea", load("randhie"), family=POISSON).fit()
    assert round(visits.pearson_chi2 / visits.df_resid, 1) == 6.3


@pytest.mark.parametrize(
    ("name", "formula", "insignificant", "flipped"),
    [("nsw", "re78 ~ treat", 4, 17), ("gov_transfers", "Support ~ Participation * Income_Centered", 15, 41)],
)
def test_stated_deletions_overturn_the_effect(name, formula, insignificant, flipped):
    model = smf.ols(formula, load(name))
    X, y, fits = model.exog, model.endog, []
    for _ in range(flipped + 1):
        fits.append(sm.OLS(y, X).fit())
        inverse = np.linalg.pinv(X)
        worst = np.argmax(inverse[1] * fits[-1].resid / (1 - (X * inverse.T).sum(axis=1)))
        X, y = np.delete(X, worst, axis=0), np.delete(y, worst)
    assert fits[insignificant - 1].pvalues[1] < 0.05 < fits[insignificant].pvalues[1]
    assert fits[flipped].params[1] < 0 < fits[flipped - 1].params[1]
