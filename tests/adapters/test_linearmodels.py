import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.adapters.panel_data import make_panel, quietly, with_singleton

lm = pytest.importorskip("linearmodels")
IV2SLS, PanelOLS, AbsorbingLS = lm.IV2SLS, lm.PanelOLS, lm.iv.AbsorbingLS
pytestmark = pytest.mark.filterwarnings(r"ignore:\s*Inputs contain missing values")

DATA = make_panel()
PANEL = DATA.set_index(["firm", "year"])
IV = "y ~ 1 + x + g + [d ~ z + z2]"


def panel(formula, data, **options):
    return PanelOLS.from_formula(formula, data.set_index(["firm", "year"]), **options)


def absorbing(data, **options):
    return AbsorbingLS(
        data.y, data[["x", "d"]], absorb=data[["firm", "year", "g"]].astype("category"), **options
    )


def clusters(data, *names):
    return data.dropna()[list(names)].apply(lambda column: pd.factorize(column)[0])


MODELS = {
    "2sls": lambda d: IV2SLS.from_formula(IV, d, weights=d.w).fit(cov_type="unadjusted", debiased=True),
    "2sls HC1": lambda d: IV2SLS.from_formula("y ~ 1 + [d + x ~ z + z2 + u]", d).fit(debiased=True),
    "2sls clustered": lambda d: IV2SLS.from_formula(IV, d).fit(
        cov_type="clustered", clusters=clusters(d, "firm"), debiased=True
    ),
    "ols": lambda d: IV2SLS(d.y, d[["x"]].assign(const=1.0), None, None).fit(debiased=True),
    "pooled": lambda d: panel("y ~ 1 + x", d).fit(),
    "two effects": lambda d: panel("y ~ 1 + x + d + EntityEffects + TimeEffects", d).fit(cov_type="robust"),
    "weights": lambda d: panel("y ~ x + EntityEffects", d, weights=d.set_index(["firm", "year"]).w).fit(),
    "other effects": lambda d: panel(
        "y ~ x + TimeEffects", d, other_effects=d.set_index(["firm", "year"]).g
    ).fit(),
    "clustered panel": lambda d: panel("y ~ 1 + x + TimeEffects", d).fit(
        cov_type="clustered", cluster_entity=True, group_debias=True
    ),
    "absorbing": lambda d: absorbing(d).fit(debiased=True),
    "absorbing clustered": lambda d: absorbing(d, weights=d.w).fit(
        cov_type="clustered", clusters=clusters(d, "firm"), debiased=True
    ),
}


def assert_same(ours, theirs):
    names = ours.params.index
    assert set(theirs.params.index) - set(names) <= {"Intercept"} and ours.nobs == theirs.nobs
    assert_allclose(ours.params, theirs.params[names], rtol=1e-5)
    assert_allclose(ours.bse, theirs.std_errors[names], rtol=1e-5)


@pytest.mark.filterwarnings("ignore:Tests follow R and use t with 13 df")
@pytest.mark.parametrize("name", MODELS)
def test_the_fit_and_its_deletions_are_linearmodels(name):
    theirs = MODELS[name](DATA)
    assert gd.from_linearmodels(theirs).cooks_distance().index.equals(theirs.resids.index)
    fit = pickle.loads(pickle.dumps(gd.from_linearmodels(theirs, DATA)))
    assert_same(fit, theirs)
    leaders = fit.cooks_distance().nlargest(3).index
    assert_same(fit.refit(drop=leaders, relearn=True), MODELS[name](DATA.drop(leaders)))
    row, again = fit.leave_out("x", by="firm").table.loc["f5"], MODELS[name](DATA[DATA.firm != "f5"])
    assert_allclose([row.estimate, row.se], [again.params["x"], again.std_errors["x"]], rtol=1e-5)


def test_a_panel_names_its_groups_and_a_finding_holds():
    fit = gd.from_linearmodels(MODELS["two effects"](DATA))
    assert fit.leave_out("x", by="year").table.index.tolist() == list(range(2000, 2008))
    left = PANEL.loc[fit.robustness("x", max_fraction=0.4).refit("sign").cooks_distance().index].reset_index()
    assert MODELS["two effects"](left).params["x"] * fit.params["x"] < 0
    assert_allclose(
        fit.predict(DATA.iloc[5:9]), gd.lm("y ~ x + d | firm + year", DATA).predict(DATA.iloc[5:9])
    )
    assert list(gd.from_linearmodels(MODELS["other effects"](DATA)).fixef()["g"].index) == ["a", "B", "c"]


def test_singletons():
    data = with_singleton(DATA)
    dropped = quietly(panel, "y ~ x + EntityEffects", data, singletons=False).fit(cov_type="robust")
    assert_same(gd.from_linearmodels(dropped, data), dropped)
    with pytest.warns(gd.GlmdiagWarning, match="103 observations count here, and 104 there"):
        gd.from_linearmodels(panel("y ~ x + EntityEffects", data).fit(cov_type="robust"))


@pytest.mark.parametrize(
    ("make", "formula", "options", "reason"),
    [
        (
            lambda: IV2SLS.from_formula(IV, DATA).fit(),
            "y ~ x + g | d ~ z + z2",
            {"cov": "HC0"},
            "uses the normal",
        ),
        (
            lambda: IV2SLS.from_formula(IV, DATA).fit(cov_type="unadjusted"),
            "y ~ x + g | d ~ z + z2",
            {},
            "only with debiased=True",
        ),
        (
            lambda: panel("y ~ x + EntityEffects", DATA).fit(cov_type="clustered", cluster_entity=True),
            "y ~ x | firm",
            {"cluster": "firm"},
            "only with group_debias=True",
        ),
        (
            lambda: panel("y ~ x + EntityEffects + TimeEffects", DATA).fit(
                cov_type="clustered", cluster_entity=True, cluster_time=True
            ),
            "y ~ x | firm + year",
            {"cluster": ["firm", "year"], "ssc": "sandwich"},
            "only with group_debias=True",
        ),
    ],
)
def test_other_inference_comes_with_the_reason(make, formula, options, reason):
    with pytest.warns(gd.GlmdiagWarning) as caught:
        fit = gd.from_linearmodels(make())
    assert any(reason in str(each.message) for each in caught)
    assert_allclose(fit.bse["x"], gd.lm(formula, DATA, **options).bse["x"])


def test_terms_that_depend_on_other_rows():
    with pytest.warns(gd.GlmdiagWarning, match=r"scale\(d\).*depends on other rows"):
        gd.from_linearmodels(panel("y ~ x + scale(d) + EntityEffects", DATA).fit())


def test_arrays_are_matched_with_data_by_their_values():
    arrays = [DATA[name].to_numpy() for name in ("y", "x", "d", "z")]
    theirs = IV2SLS(*arrays).fit(debiased=True)
    pd.testing.assert_series_equal(
        gd.from_linearmodels(theirs, DATA).cooks_distance(),
        gd.lm("y ~ 0 + x | d ~ z", DATA, cov="HC1").cooks_distance(),
    )
    with pytest.raises(gd.DataError, match="cannot be matched"):
        gd.from_linearmodels(theirs, DATA.sort_index())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.iloc[1:], "no row labelled"),
        (DATA.sort_index(), "another order"),
        (DATA.assign(y=np.roll(DATA.y, 1)), "'y' differs"),
    ],
)
def test_other_data_are_refused(data, message):
    with pytest.raises(gd.DataError, match=message):
        gd.from_linearmodels(MODELS["2sls"](DATA), data)


def test_a_sort_after_the_fit_does_not_move_the_labels():
    data = DATA.dropna().copy()
    theirs = IV2SLS(data.y, data[["x"]], data.d, data.z).fit(debiased=True)
    before = gd.from_linearmodels(theirs).cooks_distance()
    quietly(data.sort_index, inplace=True)
    pd.testing.assert_series_equal(gd.from_linearmodels(theirs).cooks_distance(), before)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: IV2SLS.from_formula(IV, DATA), gd.FitError, "not fitted"),
        (lambda: DATA, gd.UnsupportedError, "represent DataFrame"),
        (lambda: lm.IVLIML.from_formula(IV, DATA).fit(), gd.UnsupportedError, "IVLIML.*from_function"),
        (lambda: lm.IVGMM.from_formula(IV, DATA).fit(), gd.UnsupportedError, "IVGMM"),
        (
            lambda: lm.RandomEffects.from_formula("y ~ 1 + x", PANEL).fit(),
            gd.UnsupportedError,
            "RandomEffects",
        ),
        (lambda: lm.PooledOLS.from_formula("y ~ x", PANEL).fit(), gd.UnsupportedError, "PanelOLS without"),
        (lambda: IV2SLS.from_formula(IV, DATA).fit(cov_type="kernel"), gd.UnsupportedError, "kernel.*HAC"),
        (lambda: panel("y ~ x", DATA).fit(cov_type="kernel"), gd.UnsupportedError, "Kraay"),
        (
            lambda: AbsorbingLS(DATA.y, DATA.d, absorb=DATA[["year"]]).fit(),
            gd.UnsupportedError,
            "continuous 'year'",
        ),
        (lambda: absorbing(DATA, interactions=DATA[["u"]]).fit(), gd.UnsupportedError, "interactions="),
    ],
)
def test_refusals(make, error, message):
    theirs = make()
    with pytest.raises(error, match=message):
        gd.from_linearmodels(theirs)


def test_dummies_help_to_tell_rows_with_default_labels_apart():
    data = DATA.sort_values("k").reset_index(drop=True)
    theirs = IV2SLS.from_formula("k ~ 1 + C(g)", data).fit(debiased=True)
    assert len(gd.from_linearmodels(theirs, data).cooks_distance(by="firm")) == 14
    with pytest.raises(gd.DataError, match="cannot be matched"):
        gd.from_linearmodels(theirs, data.sort_values(["k", "year"]).reset_index(drop=True))


def test_a_full_set_of_dummies_beside_effects():
    theirs = panel("y ~ g + x + EntityEffects", DATA).fit()
    with pytest.warns(gd.GlmdiagWarning) as caught:
        fit = gd.from_linearmodels(theirs)
    assert "some coefficients differ from yours" in str(caught[-1].message)
    assert_allclose([fit.params["x"], fit.bse["x"]], [theirs.params["x"], theirs.std_errors["x"]])
