"""`weights`, `offset` and `subset` as expressions, against the same values given as columns."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.samples import sample, two_classes

DATA = sample("poisson", 60).assign(t=np.linspace(1, 3, 60))
EXPRESSIONS = {"weights": "1/w", "offset": "log(t)", "subset": "a > -1 & g != 'w'"}


def with_columns(data):
    return data.assign(weights=1 / data.w, offset=np.log(data.t), subset=(data.a > -1) & (data.g != "w"))


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ a + b | g"])
def test_an_expression_is_its_column(formula):
    ours = pickle.loads(pickle.dumps(gd.glm(formula, DATA, "poisson", **EXPRESSIONS)))
    theirs = gd.glm(formula, with_columns(DATA), "poisson", **{name: name for name in EXPRESSIONS})
    new = DATA[DATA.g != "w"][:5].assign(t=7.0)
    assert ours.nobs == theirs.nobs < 40
    assert_allclose(ours.bse, theirs.bse)
    assert_allclose(ours.predict(new.drop(columns="w")), theirs.predict(with_columns(new)))
    gone = ours.fittedvalues.index[:3]
    assert_allclose(*(fit.refit(drop=gone, relearn=True).params for fit in (ours, theirs)))


def test_new_rows_bring_their_weights():
    ours, theirs = (gd.lm("y ~ a", with_columns(DATA), weights=each) for each in ("1/w", "weights"))
    assert_allclose(ours.influence().at(DATA[:4]), theirs.influence().at(with_columns(DATA[:4])))


def test_an_svm_takes_expressions():
    data = two_classes(40)
    ours = gd.svm("y ~ a + b", data, weights="1 + abs(b)", subset="a > -1")
    theirs = gd.svm("y ~ a + b", data, weights=1 + data.b.abs(), subset=data.a > -1)
    gone = theirs.support[:2]
    assert_allclose(ours.params, theirs.params)
    assert_allclose(*(fit.refit(drop=gone, relearn=True).params for fit in (ours, theirs)))


def test_a_column_of_that_name_wins():
    data = DATA.assign(**{"log(t)": DATA.b})
    fit = gd.lm("y ~ a", data, offset="log(t)")
    assert_allclose(fit.params, gd.lm("y ~ a", DATA, offset="b").params)
    with pytest.raises(gd.DataError, match="must name a column"):
        fit.predict(DATA)
    computed = gd.lm("y ~ a", DATA, offset="log(t)")
    assert_allclose(computed.predict(data), computed.fittedvalues)


def test_what_an_expression_learns_is_kept_for_new_rows_and_learnt_again_on_request():
    share = 0.5  # noqa: F841
    options = {"offset": "share * t / mean(t)", "subset": "b > median(b)"}
    fit = pickle.loads(pickle.dumps(gd.lm("y ~ a", DATA, **options)))
    gone = fit.fittedvalues.index[:8]
    assert_allclose(fit.predict(DATA.loc[gone]), fit.fittedvalues[gone])
    fresh, afresh = fit.refit(drop=gone, relearn=True), gd.lm("y ~ a", DATA.drop(gone), **options)
    assert fresh.nobs == afresh.nobs == 26
    assert_allclose(fresh.params, afresh.params)
    check = fit.robustness("a", changes=["sign"], max_fraction=0.2)
    assert check.table["lower_bound"].isna().all() and "subset=median()" in repr(check)


def test_an_undefined_value_is_pointed_out():
    with pytest.warns(gd.GlmdiagWarning, match=r"offset='log\(a\)' is undefined"):
        assert gd.lm("y ~ b", DATA, offset="log(a)").nobs == (DATA.a > 0).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subset": "age > 17"}, "subset='age > 17' must name a column, or be an .* no column 'age'"),
        ({"subset": "a = 1"}, "subset='a = 1' must name a column"),
        ({"subset": "a + 1"}, "subset='a \\+ 1' must be True or False"),
        ({"subset": "a > 99"}, "subset keeps no rows"),
        ({"weights": "1/(w - 1)"}, "weights=.* is infinite"),
        ({"weights": "-w"}, "weights='-w' is negative"),
        ({"weights": "poly(a, 2)"}, "one value per row, not 2"),
        ({"offset": "log(2)"}, "offset='log\\(2\\)'.* one value for each row"),
    ],
)
def test_a_bad_expression_is_refused_by_name(options, message):
    with pytest.raises(gd.DataError, match=message):
        gd.lm("y ~ a", DATA, **options)


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_dask_refuses_an_expression(name):
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, 2)
    with pytest.raises(gd.UnsupportedError, match=f"{name}=.* cannot be an expression"):
        gd.lm("y ~ a", frame, **{name: EXPRESSIONS[name]})
