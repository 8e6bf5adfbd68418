import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glmdiag as gd

F, L = sm.families, sm.families.links


def make_data(n=300, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 3, n),
            "g": rng.choice(["a", "B", "c"], n),  # patsy's baseline is B, and R's is a
            "w": rng.uniform(0.5, 2, n),
            "f": rng.integers(1, 4, n),
            "t": rng.uniform(1, 4, n),
            "site": rng.integers(0, 150, n),
        },
        index=[f"r{i}" for i in range(n)],
    )
    eta = 0.5 * data.x + 0.3 * (data.g == "a")
    data["y"] = eta + rng.normal(size=n)
    data["b"] = (eta + rng.logistic(size=n) > 0).astype(int)
    data["k"] = rng.poisson(data.t * np.exp(eta))
    data["pos"] = rng.gamma(4, np.exp(eta) / 4)
    data["s"] = rng.binomial(6, 1 / (1 + np.exp(-eta)))
    return data.assign(fail=6 - data.s + data.f, answer=np.where(data.b, "yes", "no"))


DATA, NEW = make_data(), make_data(7, seed=1)

MODELS = {
    "ols": lambda d: smf.ols("y ~ x * g + np.log(z)", d),
    "no constant": lambda d: smf.ols("y ~ 0 + g + x", d),
    "spline": lambda d: smf.ols("y ~ cr(z, df=4) + standardize(x) - 1", d),
    "wls": lambda d: smf.wls("y ~ x + C(g, Sum)", d, weights=d.w),
    "logit": lambda d: smf.logit("b ~ x + g", d),
    "poisson": lambda d: smf.poisson("k ~ x + g", d, exposure=d.t, offset=d.w),
    "glm exposure": lambda d: smf.glm("k ~ x", d, family=F.Poisson(), exposure=d.t),
    "frequencies": lambda d: smf.glm("b ~ x + g", d, family=F.Binomial(), freq_weights=d.f),
    "both weights": lambda d: smf.glm(
        "pos ~ x", d, family=F.Gamma(L.Log()), var_weights=d.w, freq_weights=d.f
    ),
    "trials": lambda d: smf.glm("s + fail ~ x", d, family=F.Binomial()),
    "weighted trials": lambda d: smf.glm("s + fail ~ x", d, family=F.Binomial(L.Probit()), var_weights=d.f),
    "text response": lambda d: smf.glm("answer ~ x", d, family=F.Binomial(L.CLogLog())),
    "negative binomial": lambda d: smf.glm("k ~ x", d, family=F.NegativeBinomial(alpha=0.4)),
}


def run(model, **options):
    return model.fit(**options) if isinstance(model, sm.WLS | sm.GLM) else model.fit(disp=0, **options)


@pytest.mark.parametrize("name", MODELS)
def test_estimates_deletion_and_prediction_are_those_of_statsmodels(name):
    result = run(MODELS[name](DATA))
    fit = pickle.loads(pickle.dumps(gd.from_statsmodels(result)))
    pd.testing.assert_series_equal(fit.params, result.params, check_names=False, atol=1e-5)
    assert_allclose(fit.bse, result.bse, rtol=1e-4)
    assert fit.df_resid == result.df_resid

    if name != "spline":  # its knots would move
        without = run(MODELS[name](DATA.drop("r5"))).params
        assert_allclose(fit.influence(exact=True).dfbeta.loc["r5"], result.params - without, atol=1e-5)
    extra = {"poisson": {"exposure": NEW.t, "offset": NEW.w}, "glm exposure": {"exposure": NEW.t}}.get(
        name, {}
    )
    assert_allclose(fit.predict(NEW), result.predict(NEW, **extra), rtol=1e-4)
    assert "r" in str(fit.summary())


@pytest.mark.parametrize("name", ["ols", "logit", "trials", "text response"])
def test_new_rows_get_the_response_that_statsmodels_modelled(name):
    influence = gd.from_statsmodels(run(MODELS[name](DATA))).influence()
    assert_allclose(influence.at(DATA.head()), influence.function.head(), atol=1e-9)


@pytest.mark.parametrize("frame", [True, False])
def test_the_constant_may_be_anywhere(frame):
    def exog(data):
        X = pd.DataFrame({"x": data.x, "three": 3.0, "z": data.z})
        return X if frame else X.to_numpy()

    result = sm.OLS(DATA.y.to_numpy(), exog(DATA)).fit()
    fit = pickle.loads(pickle.dumps(gd.from_statsmodels(result)))
    assert list(fit.params.index) == (["three", "x", "z"] if frame else ["const", "x1", "x2"])
    assert_allclose(fit.params, np.asarray(result.params)[[1, 0, 2]])
    assert_allclose(fit.rsquared, result.rsquared)
    assert_allclose(fit.predict(exog(NEW)), result.predict(exog(NEW)))


def test_rows_dropped_as_missing_keep_the_labels_of_the_rest():
    data = DATA.copy()
    data.loc[["r0", "r7"], "x"] = np.nan
    data.loc["r3", "w"] = np.nan
    kept = data.dropna()
    fit = gd.from_statsmodels(smf.wls("y ~ x", data, weights=data.w).fit())
    pd.testing.assert_series_equal(fit.cooks_distance(), gd.lm("y ~ x", data, weights="w").cooks_distance())
    assert list(fit.augment().index[fit.augment()[".hat"].isna()]) == ["r0", "r3", "r7"]
    assert list(fit.cooks_distance(by="g").index) == ["a", "B", "c"]

    framed = sm.WLS(data.y, sm.add_constant(data[["x"]]), weights=data.w, missing="drop").fit()
    assert gd.from_statsmodels(framed).cooks_distance().index.equals(kept.index)
    plain = sm.OLS(data.y.to_numpy(), data[["x"]].to_numpy(), missing="drop").fit()
    assert list(gd.from_statsmodels(plain).cooks_distance().index[:7]) == [1, 2, 3, 4, 5, 6, 8]


def test_a_subset_and_repeated_labels():
    data = DATA.set_axis(np.arange(len(DATA)) // 2)
    fit = gd.from_statsmodels(smf.ols("y ~ x", data, subset=(data.z > 2).to_numpy()).fit())
    pd.testing.assert_series_equal(fit.cooks_distance(), gd.lm("y ~ x", data[data.z > 2]).cooks_distance())


@pytest.mark.parametrize("name", ["ols", "wls"])
@pytest.mark.parametrize("cov", ["HC0", "HC1", "HC2", "HC3", "cluster"])
def test_robust_errors_of_least_squares_agree(name, cov):
    result = MODELS[name](DATA).fit(
        cov_type=cov, cov_kwds={"groups": DATA.site} if cov == "cluster" else None
    )
    assert_allclose(gd.from_statsmodels(result).bse, result.bse, rtol=1e-9)


def test_other_routes_to_a_covariance_agree():
    for result in (
        run(MODELS["logit"](DATA), cov_type="HC0"),
        run(MODELS["glm exposure"](DATA), cov_type="cluster", cov_kwds={"groups": DATA.site}),
        MODELS["ols"](DATA).fit().get_robustcov_results("HC3"),
        MODELS["glm exposure"](DATA).fit(scale="X2"),
    ):
        fit = gd.from_statsmodels(result)
        assert_allclose(fit.bse, result.bse, rtol=1e-5)
    assert fit.family == "quasipoisson"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: run(MODELS["logit"](DATA), cov_type="HC3"), "computes HC0 when asked for HC3"),
        (lambda: run(smf.probit("b ~ x + z", DATA)), "expected information"),
        (lambda: smf.wls("y ~ x", DATA, weights=DATA.f - 1.0).fit(), "rows of weight 0"),
        (lambda: MODELS["both weights"](DATA).fit(scale=2.0), "dispersion is .* and 2 there"),
        (lambda: smf.ols("y ~ x", DATA.head(20)).fit(cov_type="HC1"), "t with 18 df.*the normal"),
        (lambda: smf.ols("y ~ x + I(2 * x)", DATA).fit(), r"NaN for 'I\(2 \* x\)'"),
        (
            lambda: smf.ols("y ~ x", DATA).fit(
                "pinv", "cluster", {"groups": DATA.f, "use_correction": False}
            ),
            r"1.225 times.*G/\(G - 1\)",
        ),
    ],
)
def test_differences_from_r_are_announced(make, message):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = make()
    with pytest.warns(gd.GlmdiagWarning, match=message):
        gd.from_statsmodels(result)


def without_data():
    result = smf.ols("y ~ x", DATA).fit()
    result.remove_data()
    return result


def with_other_data():
    result = sm.OLS(DATA.y.to_numpy(copy=True), DATA[["x"]].to_numpy()).fit()
    result.model.endog[:50] *= -1
    return result


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: smf.ols("y ~ x", DATA), gd.FitError, "not fitted"),
        (lambda: "y ~ x", gd.UnsupportedError, "represent str"),
        (lambda: smf.gls("y ~ x", DATA).fit(), gd.UnsupportedError, "GLS.*correlated"),
        (lambda: smf.gee("y ~ x", "site", DATA).fit(), gd.UnsupportedError, "GEE"),
        (lambda: smf.quantreg("y ~ 0 + x", DATA).fit(), gd.UnsupportedError, "QuantReg.*intercept"),
        (lambda: sm.OLS(DATA[["y", "z"]], DATA.x).fit(), gd.UnsupportedError, "several responses"),
        (lambda: smf.ols("y ~ x", DATA).fit("pinv", "HAC", {"maxlags": 2}), gd.UnsupportedError, "HAC"),
        (lambda: smf.ols("y ~ x", DATA).fit_regularized(alpha=0.1), gd.UnsupportedError, "regularized"),
        (
            lambda: smf.logit("b ~ x", DATA).fit_regularized(alpha=1, disp=0),
            gd.UnsupportedError,
            "regularized",
        ),
        (lambda: smf.glm("y ~ x + z", DATA).fit_constrained("x = z"), gd.UnsupportedError, "constrained"),
        (lambda: smf.glm("pos ~ x", DATA, family=F.Tweedie()).fit(), gd.UnsupportedError, "Tweedie"),
        (
            lambda: smf.poisson("k ~ x", DATA).fit(method="nm", maxiter=2, disp=0),
            gd.FitError,
            "not converged",
        ),
        (without_data, gd.DataError, "remove_data"),
        (with_other_data, gd.FitError, "data have changed"),
    ],
)
def test_what_cannot_be_represented_is_refused(make, error, message):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result = make()
    with pytest.raises(error, match=message):
        gd.from_statsmodels(result)


@pytest.mark.parametrize("method", ["bfgs", "lbfgs", "ncg"])
def test_looser_optimisers_are_accepted(method):
    fit = gd.from_statsmodels(run(MODELS["logit"](DATA), method=method))
    assert_allclose(fit.params, run(MODELS["logit"](DATA)).params, atol=1e-9)


def test_separation_is_reported_although_statsmodels_converged():
    result = smf.glm("k ~ x + g", DATA.assign(k=DATA.k * (DATA.g != "c")), family=F.Poisson()).fit()
    with pytest.warns(gd.SeparationWarning):
        fit = gd.from_statsmodels(result)
    assert np.isnan(fit.params["g[T.c]"])
    assert_allclose(fit.params["x"], result.params["x"], rtol=1e-6)


def test_an_offset_that_is_no_column_gives_no_predictions():
    fit = gd.from_statsmodels(smf.glm("k ~ x", DATA, family=F.Poisson(), offset=DATA.t / 7).fit())
    with pytest.raises(gd.UnsupportedError, match="offset"):
        fit.predict(NEW)


def test_a_frame_changed_after_the_fit_is_not_trusted():
    data = DATA.copy()
    result = smf.ols("y ~ np.log(z)", data).fit()
    data["z"] = DATA.w
    with pytest.warns(gd.GlmdiagWarning, match="sorted or edited"):
        fit = gd.from_statsmodels(result)
    assert_allclose(fit.params, result.params)
    assert_allclose(fit.predict(result.model.exog[:3]), result.fittedvalues[:3])
    with pytest.raises(gd.DataError, match="could not reproduce"):
        fit.predict(NEW)


def test_the_users_fit_is_neither_changed_nor_kept():
    data = DATA.copy()
    result = MODELS["weighted trials"](data).fit()
    before = result.llf, result.model.exog.copy(), result.model.endog.copy(), result.params.copy()
    fit = gd.from_statsmodels(result)
    fit.refit(drop=["r1"]).summary()
    assert_allclose(result.family.loglike(result.model.endog, result.mu, result.model.var_weights), before[0])
    for old, new in zip(before[1:], (result.model.exog, result.model.endog, result.params), strict=True):
        np.testing.assert_array_equal(old, new)
    pd.testing.assert_frame_equal(data, DATA)
    assert not np.shares_memory(fit._cases.X, result.model.exog)
    assert b"statsmodels." not in pickle.dumps(fit)


in_place = pytest.mark.filterwarnings("ignore:The inplace keyword")


@in_place
@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.sort_values("x", inplace=True, ignore_index=True),
        lambda d: d.sort_values("x", inplace=True),
        lambda d: d.sort_values(["g", "x"], inplace=True, ignore_index=True),  # only the response shows it
        lambda d: d.drop(index=3, inplace=True),
        lambda d: d.pop("g"),
        lambda d: d.replace({"g": {"a": "new"}}, inplace=True),
    ],
)
def test_the_columns_of_a_changed_frame_are_not_used(change):
    original = DATA.sort_values("g", ignore_index=True)
    result = smf.ols("np.exp(y) ~ g", data := original.copy()).fit()
    change(data)
    with pytest.warns(gd.GlmdiagWarning, match="sorted or edited"):
        fit = gd.from_statsmodels(result)
    with pytest.raises(gd.DataError, match="no column 'f'"):
        fit.cooks_distance(by="f")
    assert_allclose(fit.cooks_distance(by=original.f), gd.lm("exp(y) ~ g", original).cooks_distance(by="f"))


def test_an_unchanged_frame_is_used_whatever_its_formula():
    def fitted(data):
        def lagged(values):  # out of reach when glmdiag sees the fit
            return values.shift(1)

        return smf.ols("lagged(y) ~ lagged(x) + g", data).fit()

    result = fitted(data := DATA.set_axis(np.arange(len(DATA)) // 2))
    data["later"] = DATA.f.to_numpy()
    expected = gd.lm("y ~ x + g", data.assign(x=data.x.shift(1), y=data.y.shift(1)))
    assert_allclose(gd.from_statsmodels(result).cooks_distance(by="later"), expected.cooks_distance(by="f"))


@pytest.mark.parametrize("formula", ["y ~ 1", "center(y) ~ bs(x, df=4)", "Q('y') ~ x", "I(y - y.mean()) ~ g"])
@pytest.mark.filterwarnings("ignore:Using dict data")
@pytest.mark.parametrize("form", [pd.DataFrame, dict])
def test_other_formulas_and_dicts_raise_no_alarm(formula, form):
    data = DATA.assign(g=DATA.g.mask(DATA.x > 2), y=DATA.y.astype("float32"))
    fit = gd.from_statsmodels(smf.ols(formula, form(data)).fit())
    assert fit.augment()["site"].equals(DATA["site"])


@in_place
def test_matrices_sorted_after_the_fit_do_not_relabel_its_rows():
    X, y = sm.add_constant(DATA[["x"]]), DATA.y.copy()
    labelled, bare = sm.OLS(y, X).fit(), sm.OLS(y.to_numpy(), X).fit()
    X.sort_values("x", inplace=True)
    expected = gd.lm("y ~ x", DATA).cooks_distance()
    pd.testing.assert_series_equal(gd.from_statsmodels(labelled).cooks_distance(), expected)
    with pytest.raises(gd.DataError, match="sorted or edited"):
        gd.from_statsmodels(bare)


@pytest.mark.filterwarnings("ignore:Regularized fitting did not converge")
@pytest.mark.parametrize("model", [smf.ols, smf.glm])
def test_a_refit_after_the_lasso(model):
    with pytest.raises(gd.UnsupportedError, match=r"refit=True\), which holds 'w' at 0"):
        gd.from_statsmodels(model("y ~ x + w", DATA).fit_regularized(alpha=np.array([0, 0, 9]), refit=True))
    fit = gd.from_statsmodels(model("y ~ x + w", DATA).fit_regularized(alpha=1e-9, refit=True))
    assert_allclose(fit.bse, smf.ols("y ~ x + w", DATA).fit().bse)


@pytest.mark.filterwarnings("ignore:Tests follow R")
@pytest.mark.parametrize("model", [smf.ols("y ~ x", DATA), smf.glm("k ~ x", DATA, family=F.Poisson())])
@pytest.mark.parametrize("form", [pd.DataFrame, np.array, lambda ways: (ways.site, ways.f)])
def test_two_way_clusters(model, form):
    result = model.fit(cov_type="cluster", cov_kwds={"groups": form(DATA[["site", "f"]])})
    assert_allclose(gd.from_statsmodels(result).cov_params(), result.cov_params(), rtol=1e-4)
