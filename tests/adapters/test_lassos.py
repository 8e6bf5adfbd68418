"""Lassos taken over from scikit-learn and statsmodels, against those libraries' own refits."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, Lasso

import glmdiag as gd
from tests.adapters.test_sklearn import logistic
from tests.samples import sample

DATA = sample(n=50).assign(binary=sample("binomial", 50)["y"], count=sample("poisson", 50)["y"])
X = DATA[["a", "b"]].assign(c=np.cos(np.arange(50)), d=np.sin(np.arange(50) ** 2))
TIGHT = {"tol": 1e-11, "max_iter": 100_000}


@pytest.mark.parametrize(
    "estimator",
    [
        Lasso(0.2, **TIGHT),
        ElasticNet(0.3, l1_ratio=0.4, fit_intercept=False, **TIGHT),
        ElasticNet(0.3, l1_ratio=0.0, **TIGHT),
        logistic(3, l1_ratio=1, solver="saga", **TIGHT),
        logistic(3, l1_ratio=0.5, solver="saga", **TIGHT),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_deletion_is_scikit_learns_refit(estimator):
    is_mean, w = isinstance(estimator, ElasticNet), DATA["w"]
    y = DATA["y" if is_mean else "binary"]
    fit = gd.from_sklearn(clone(estimator).fit(X, y, sample_weight=w), X, y, sample_weight=w)
    refit = clone(estimator).set_params(
        **{"alpha": estimator.alpha * w.sum() / w[1:].sum()} if is_mean else {}
    )
    refit.fit(X[1:], y[1:], sample_weight=w[1:])
    assert_allclose(
        (fit.params - fit.influence(exact=True).dfbeta.iloc[0])[X.columns], refit.coef_.ravel(), atol=1e-6
    )


def test_defaults_and_sparse_rows_are_taken_and_other_data_are_not():
    rows = sparse.csr_matrix(X.to_numpy())
    estimator = Lasso(0.1).fit(rows, DATA["y"])
    assert_allclose(
        gd.from_sklearn(estimator, rows, DATA["y"]).predict(rows), estimator.predict(rows), atol=1e-3
    )
    with pytest.raises(gd.FitError, match="standard errors from the optimum"):
        gd.from_sklearn(estimator, rows[1:], DATA["y"][1:])


ALPHA = np.array([0, 0.1, 0.1])
FITS = {
    "OLS": (smf.ols("y ~ a + b", DATA), {"alpha": 0.2}),
    "WLS": (smf.wls("y ~ a + b", DATA, weights=DATA["w"]), {"alpha": ALPHA, "L1_wt": 0.5}),
    "GLM": (smf.glm("count ~ a + b", DATA, family=sm.families.Poisson(), offset=DATA["o"]), {"alpha": ALPHA}),
    "Logit": (smf.logit("binary ~ a + b", DATA), {"alpha": 20 * ALPHA}),
}


@pytest.mark.parametrize("kind", FITS)
def test_statsmodels_penalty_is_repeated_and_checked(kind):
    model, penalty = FITS[kind]
    result = model.fit_regularized(**penalty, **{"disp": 0} if kind == "Logit" else {})
    fit = gd.from_statsmodels(result, **penalty)
    assert_allclose(fit.params, result.params, atol=1e-3)
    assert fit.cooks_distance().index.equals(DATA.index)
    with pytest.raises(gd.FitError, match="Check that alpha and L1_wt"):
        gd.from_statsmodels(result, **penalty | {"alpha": 2 * penalty["alpha"]})
    with pytest.raises(gd.UnsupportedError, match="the same for every column"):
        gd.from_statsmodels(result, alpha=[0, 1, 2])


def test_a_penalty_for_a_plain_fit_is_refused():
    with pytest.raises(gd.UnsupportedError, match="alpha= and L1_wt= are for"):
        gd.from_statsmodels(FITS["OLS"][0].fit(), alpha=1)
