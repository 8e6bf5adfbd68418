"""`update` gives what the call, written out, gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.samples import panel, sample, two_classes

DATA = sample("poisson", 40)


def same(first, second):
    assert first.nobs == second.nobs
    pd.testing.assert_frame_equal(first.tidy(), second.tidy(), rtol=1e-7)


@pytest.mark.parametrize(
    ("old", "change", "new"),
    [
        ("y ~ a * g", "~ . - a:g", "y ~ a + g"),
        ("y ~ a + b + offset(o)", ". ~ .^2", "y ~ a + b + a:b + offset(o)"),
        ("y ~ a + offset(o)", ". ~ . - offset(o)", "y ~ a"),
        ("y ~ a + offset(o)", ". ~ b", "y ~ b"),
        ("y + 1 ~ a - 1", "log(2 * .) ~ . + b", "log(2 * (y + 1)) ~ a + b - 1"),
        ("y ~ 0 + a", ". ~ . + 1", "y ~ a"),
        ("y ~ a", ". ~ . - a", "y ~ 1"),
        ("y ~ 1", ". ~ . + a", "y ~ a"),
        ("y ~ a > 0", ". ~ . * b", "y ~ (a > 0) + b + (a > 0):b"),
        ("y ~ . - g - k - w", ". ~ . - o", "y ~ a + b"),
        ("y ~ a", ". ~ . | g", "y ~ a | g"),
        ("y ~ a | g + w", ". ~ . + b", "y ~ a + b | g + w"),
        ("y ~ a | g^w", ". ~ . | . - w^g + k", "y ~ a | k"),
        ("y ~ a | g", ". ~ . | 0", "y ~ a"),
    ],
)
def test_formulas(old, change, new):
    fit = gd.lm(old, DATA, cluster="k").update(change)
    assert fit.formula == new
    same(fit, gd.lm(new, DATA, cluster="k"))


def test_removing_what_is_not_there_warns():
    with pytest.warns(gd.GlmdiagWarning, match="'- k' removes nothing"):
        assert gd.lm("y ~ a + factor(k)", DATA).update(". ~ . - a - k").formula == "y ~ factor(k)"


def test_instruments():
    fit = gd.lm("y ~ u | year | x ~ z1", panel(), cov="HC1")
    same(fit.update(". ~ . - u | . | . ~ . + z2"), gd.lm("y ~ 1 | year | x ~ z1 + z2", panel(), cov="HC1"))


def test_rows_return_with_the_variable_that_they_lacked():
    data = DATA.assign(b=DATA["b"].mask(DATA["k"] == 0))
    same(gd.lm("y ~ a + b", data).update(". ~ . - b"), gd.lm("y ~ a", data))


def test_options():
    fit = gd.glm("y ~ a", DATA, "poisson", link="sqrt", weights="w", cluster="k")
    same(fit.update(family="quasipoisson"), gd.glm("y ~ a", DATA, "quasipoisson", weights="w", cluster="k"))
    same(fit.update(cluster=None, weights=None), gd.glm("y ~ a", DATA, "poisson", link="sqrt"))
    same(gd.lm("y ~ a", DATA).update(cluster="k"), gd.lm("y ~ a", DATA, cluster="k"))
    same(gd.lm("y ~ a", DATA).update(family="poisson"), gd.glm("y ~ a", DATA, "poisson"))
    same(gd.glm("y ~ a", DATA, cluster="k").update(), gd.glm("y ~ a", DATA, cluster="k"))
    with pytest.raises(gd.GlmdiagError, match="Did you mean 'cluster'"):
        fit.update(clusters="k")


def test_an_svm():
    data, options = two_classes(), {"kernel": "rbf", "class_weight": "balanced"}
    updated = gd.svm("y ~ a", data, lam=3, **options).update(". ~ . + b", C=2)
    assert_allclose(
        updated.decision_function(), gd.svm("y ~ a + b", data, C=2, **options).decision_function()
    )


def test_arrays_survive_pickling_and_follow_their_rows():
    def arrays(data):
        by_row = {"weights": data["w"], "offset": data["o"], "cluster": data["k"], "subset": data["a"] > -1}
        return {name: each.to_numpy() for name, each in by_row.items()}

    fit = pickle.loads(pickle.dumps(gd.glm("y ~ a", DATA, "poisson", **arrays(DATA))))
    same(fit.update(". ~ . + b"), gd.glm("y ~ a + b", DATA, "poisson", **arrays(DATA)))
    fewer = DATA[:4:-1].assign(new=lambda rows: rows["b"] ** 2)
    same(fit.update(". ~ . + new", data=fewer), gd.glm("y ~ a + new", fewer, "poisson", **arrays(fewer)))
    with pytest.raises(gd.DataError, match="other rows"):
        fit.update(data=DATA[::-1].set_axis(DATA.index))


def test_a_refit_keeps_its_deletions_and_frequencies():
    data = DATA.assign(y=DATA["y"].mask(DATA.index == "c2", 0))
    refit, weights = gd.lm("y ~ a", data).refit(drop="c2"), data["w"].to_numpy()
    wanted = gd.lm("log(y) ~ poly(a, 2)", data.drop("c2"), weights="w")
    same(refit.update("log(.) ~ poly(a, 2)", weights=weights), wanted)
    same(refit.update("log(.) ~ poly(a, 2)", data=data, weights=data["w"]), wanted)
    copies = data.loc[data.index.repeat(weights)]
    same(gd.lm("y ~ a", data).refit(case_weights="w").update(". ~ . + b"), gd.lm("y ~ a + b", copies))
    gaps = gd.lm("y ~ a + b", data.assign(b=data["b"].mask(data["k"] == 0))).refit(case_weights="w")
    with pytest.raises(gd.DataError, match="no case weight"):
        gaps.update(". ~ . - b")


def test_old_terms_keep_their_variables_and_new_ones_get_the_callers():
    degree = 2
    fit = gd.lm("y ~ poly(a, degree)", DATA)
    degree, bend = 3, np.tanh  # noqa: F841
    assert_allclose(
        fit.update(". ~ . + bend(b)").params, gd.lm("y ~ poly(a, 2) + I(np.tanh(b))", DATA).params
    )
    assert len(fit.update(". ~ poly(a, degree)").params) == degree + 1
    with pytest.raises(gd.FormulaError, match="'degree' has changed"):
        fit.update(". ~ . + poly(b, degree)")
