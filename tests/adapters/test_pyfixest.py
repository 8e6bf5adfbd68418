import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.adapters.panel_data import make_panel, quietly, with_singleton

pf = pytest.importorskip("pyfixest")
pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", r"ignore:\d+ (singleton|observations removed):UserWarning"
)

DATA = with_singleton(make_panel())
DATA["k"] = DATA.k.where(DATA.firm != "f3", 0)
FIRM = {"CRV1": "firm"}


def cube(values):
    return values**3


MODELS = {
    "plain": lambda d: pf.feols("y ~ x + g", d),
    "no intercept": lambda d: pf.feols("y ~ x + d", d, "hetero", drop_intercept=True),
    "plain clustered": lambda d: pf.feols("y ~ x + log(size)", d, FIRM, weights="w"),
    "effects": lambda d: pf.feols("y ~ x + d | firm + year", d, FIRM, weights="w"),
    "interacted effects": lambda d: pf.feols("y ~ x | firm + region^year", d, "HC1"),
    "computed effect": lambda d: pf.feols("y ~ x | firm + np.floor(year/2)", d),
    "two ways": lambda d: pf.feols("y ~ x | firm", d, {"CRV1": "firm + year"}),
    "event study": lambda d: pf.feols("y ~ x + i(year, treated, ref=2003) | firm + year", d, FIRM),
    "own function": lambda d: pf.feols("y ~ x + cube(u) + {d * size} | firm", d, context={"cube": cube}),
    "frequencies": lambda d: pf.feols("y ~ x | year", d, "hetero", weights="f", weights_type="fweights"),
    "plain frequencies": lambda d: pf.feols("y ~ x", d, FIRM, weights="f", weights_type="fweights"),
    "instruments": lambda d: pf.feols("y ~ x + g | d ~ z + z2", d, "hetero", weights="w"),
    "both": lambda d: pf.feols("y ~ x | firm + year | d ~ z", d, FIRM),
    "poisson": lambda d: pf.fepois(
        "k ~ x | firm + year", d, FIRM, offset="size", weights="w", iwls_tol=1e-12
    ),
    "plain poisson": lambda d: pf.fepois("k ~ x + g", d, offset="size", iwls_tol=1e-12),
}


def assert_same(ours, theirs):
    assert list(ours.params.index) == list(theirs.coef().index)
    assert ours.nobs == theirs._N
    assert_allclose(ours.params, theirs.coef(), rtol=1e-5, atol=1e-7)
    assert_allclose(ours.bse, theirs.se(), rtol=1e-4)
    assert_allclose(ours.pvalues, theirs.pvalue(), atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_the_fit_and_its_deletions_are_pyfixests(name):
    theirs = MODELS[name](DATA)
    assert_same(gd.from_pyfixest(theirs), theirs)
    fit = pickle.loads(pickle.dumps(gd.from_pyfixest(theirs, DATA)))
    assert_same(fit, theirs)
    leaders = fit.cooks_distance().nlargest(3).index
    assert_same(fit.refit(drop=leaders, relearn=True), MODELS[name](DATA.drop(leaders)))
    row, again = fit.leave_out("x", by="firm").table.loc["f5"], MODELS[name](DATA[DATA.firm != "f5"])
    assert_allclose(
        [row.estimate, row.se, row.nobs], [again.coef()["x"], again.se()["x"], again._N], rtol=1e-4
    )


def test_a_finding_holds_in_pyfixest():
    fit = gd.from_pyfixest(MODELS["both"](DATA), DATA)
    found = fit.robustness("x")
    left = DATA.loc[found.refit("sign").cooks_distance().index]
    assert len(left) < fit.nobs and MODELS["both"](left).coef()["x"] * fit.params["x"] < 0
    assert "First-stage F, d" in str(fit.summary())


def test_without_data_no_label_selects_a_row_of_the_callers():
    theirs = MODELS["effects"](DATA)
    bare, labelled = gd.from_pyfixest(theirs), gd.from_pyfixest(theirs, DATA)
    distances = bare.cooks_distance()
    positions = [int(label.removeprefix("position ")) for label in distances.index]
    assert DATA.index[positions].equals(labelled.cooks_distance().index)
    assert_allclose(distances, labelled.cooks_distance())
    assert not distances.index.isin(DATA.index).any()
    with pytest.raises(gd.DataError, match="no row is labelled 5"):
        bare.refit(drop=[5])
    assert list(map(str, bare.leave_out("x", by="region").table.index)) == ["10", "11", "12"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.sort_index(), "differs in"),
        (DATA.dropna(), "104 rows, but pyfixest had 106"),
        (DATA.assign(w=1.0), "'w' differs"),
        (DATA.drop(columns="year"), "no column 'year'"),
        ("DATA", "must be a data frame"),
    ],
)
def test_other_data_are_refused(data, message):
    with pytest.raises(gd.DataError, match=message):
        gd.from_pyfixest(MODELS["effects"](DATA), data)


def test_data_may_gain_columns_and_nothing_is_changed():
    data = DATA.copy()
    theirs = MODELS["interacted effects"](data)
    kept = theirs._data.copy()
    fit = gd.from_pyfixest(theirs, data.assign(late=data.year > 2003))
    assert len(fit.leave_out("x", by="late").table) == 2
    pd.testing.assert_frame_equal(data, DATA)
    pd.testing.assert_frame_equal(theirs._data, kept)


def test_the_samples_of_a_split_keep_their_labels():
    several = pf.feols("y ~ x | year", DATA, fsplit="treated")
    with pytest.raises(gd.UnsupportedError, match="multiple estimation"):
        gd.from_pyfixest(several)
    for theirs, rows in zip(
        several.to_list(), (DATA, DATA[DATA.treated == 0], DATA[DATA.treated == 1]), strict=True
    ):
        pd.testing.assert_series_equal(
            gd.from_pyfixest(theirs, DATA).cooks_distance(), gd.lm("y ~ x | year", rows).cooks_distance()
        )
    with pytest.raises(gd.DataError, match=r"split.*data=frame"):
        gd.from_pyfixest(several.to_list()[1])


@pytest.mark.parametrize("term", ["scale(d)", "I(d / d.max())", "lag(d)"])
def test_terms_that_depend_on_other_rows(term):
    theirs = pf.feols(f"y ~ x + {term} | firm", DATA)
    with pytest.raises(gd.DataError, match="data=frame"):
        gd.from_pyfixest(theirs)
    with pytest.warns(gd.GlmdiagWarning, match="depends on other rows"):
        assert_same(gd.from_pyfixest(theirs, DATA), theirs)


def test_an_estimate_against_a_deleted_reference_is_not_reported():
    fit = gd.from_pyfixest(MODELS["event study"](DATA), DATA)
    table = fit.leave_out("year::2005:treated", by="year").table
    assert table.index[table.estimate.isna()].tolist() == [2003, 2005]


def test_new_rows():
    theirs, new = MODELS["effects"](DATA), DATA.iloc[5:10]
    assert_allclose(gd.from_pyfixest(theirs).predict(new), theirs.predict(new), atol=1e-4)
    with pytest.raises(gd.DataError, match="does not evaluate pyfixest's formulas"):
        gd.from_pyfixest(MODELS["event study"](DATA)).predict(new)
    with pytest.raises(gd.UnsupportedError, match="offset"):
        gd.from_pyfixest(MODELS["poisson"](DATA)).predict(new)


@pytest.mark.parametrize(
    ("formula", "options", "ours", "reason"),
    [
        ("y ~ x", {"vcov": "HC2"}, {"cov": "HC2"}, "multiplies HC2"),
        ("y ~ x", {"vcov": "HC3"}, {"cov": "HC3"}, "multiplies HC3"),
        (
            "y ~ x | year",
            {"vcov": {"CRV3": "region"}},
            {"cov": "jackknife", "cluster": "region"},
            "jackknife",
        ),
        (
            "y ~ x | firm",
            {"vcov": FIRM, "fixef_rm": "none"},
            {"cluster": "firm"},
            "103 observations.*104 there",
        ),
        ("y ~ x | firm", {"ssc": pf.ssc(k_adj=False)}, {}, r"ssc\(k_adj=False\)"),
    ],
)
def test_other_standard_errors_come_with_the_reason(formula, options, ours, reason):
    with pytest.warns(gd.GlmdiagWarning, match=reason):
        fit = gd.from_pyfixest(pf.feols(formula, DATA, **options))
    assert_allclose(fit.bse, gd.lm(formula, DATA, **ours).bse)


def test_dropped_columns():
    theirs = quietly(pf.feols, "y ~ x + treated | firm", DATA)
    with pytest.warns(gd.GlmdiagWarning, match="absorbed by the effects: 'treated'"):
        assert_allclose(gd.from_pyfixest(theirs).params, [theirs.coef()["x"], np.nan])
    with pytest.raises(gd.FitError, match="dropped 'd' as collinear"):
        gd.from_pyfixest(quietly(pf.feols, "y ~ x + d | firm", DATA.assign(d=DATA.d * 1e-8)))


def test_a_fit_that_has_not_converged():
    with pytest.raises(gd.FitError, match="standard errors from the optimum"):
        gd.from_pyfixest(pf.fepois("k ~ x | firm", DATA, iwls_maxiter=1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "y ~ x", "represent str"),
        (lambda: pf.feglm("treated ~ x", DATA, family="logit"), "feglm-logit.*from_function"),
        (lambda: pf.quantreg("y ~ x", DATA), "quantreg"),
        (lambda: pf.feols("y ~ x", DATA, lean=True), "lean=True"),
        (lambda: pf.feols("y ~ x", DATA, store_data=False), "store_data=False"),
        (
            lambda: pf.feols(
                "y ~ x",
                DATA.assign(unit=pd.factorize(DATA.firm)[0]),
                "DK",
                {"time_id": "year", "panel_id": "unit", "lag": 1},
            ),
            "DK.*HAC",
        ),
    ],
)
def test_refusals(make, message):
    theirs = quietly(make)
    with pytest.raises(gd.UnsupportedError, match=message):
        gd.from_pyfixest(theirs)
