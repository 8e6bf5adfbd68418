"""A design learnt again is the one that the same call gives on the frame without those rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import sparse

from glmdiag.adapters._new_rows import Source, formula_encoding
from glmdiag.errors import DataError, UnsupportedError
from glmdiag.formula import Design, Environment, design_from_matrix
from tests.formula.helper import design, restored, sample

pytestmark = pytest.mark.filterwarnings("ignore:.* is undefined in", "ignore:As in R, rows are dropped")

DATA = sample().set_axis(np.arange(40)[::-1] * 3)
DATA = DATA.assign(x=DATA.x.mask(np.arange(40) == 7), w=np.linspace(1, 2, 40))


def demean(values):
    return values - values.mean()


def winsorise(values):
    return values.clip(upper=values.quantile(0.95))


def square(values):
    return values**2


def without(built, keep):
    """The mask of the frame's rows that remain."""
    return ~np.isin(np.arange(len(built.frame)), built.rows[~keep])


def some_cases(built):
    """All but those of the baseline level, and a few more."""
    return (built.frame.g.to_numpy()[built.rows] != "east") & (built.rows % 7 != 0)


def assert_identical(got, want):
    assert got.frame.equals(want.frame) and got.labels.equals(want.labels)
    for name in ("names", "term_of", "n_missing", "cluster_name", "has_intercept", "formula"):
        assert getattr(got, name) == getattr(want, name), name
    assert sparse.issparse(got.X) == sparse.issparse(want.X) and abs(got.X - want.X).max() < 1e-12
    assert got.response.levels == want.response.levels
    np.testing.assert_allclose(got.response.values, want.response.values, atol=1e-12)
    for name in ("rows", "weights", "offset", "cluster", "numeric", "precision"):
        mine, theirs = getattr(got, name), getattr(want, name)
        assert mine is theirs is None or np.allclose(mine, theirs, rtol=0, atol=1e-12), name


FORMULAS = {
    "y ~ x * g + log(w) + np.sqrt(x) + x.clip(2, 4) + square(x) + g.str.upper()": set(),
    "y ~ poly(x, 2, raw = TRUE) + cut(x, c(0, 3, 9)) + scale(x, 2, 3) + factor(k)": set(),
    "y ~ ns(x, knots = 3, Boundary.knots = c(0, 6)) + pd.cut(x, [0, 3, 9]) + I(x - mean(c(1, 2)))": set(),
    "y ~ . - x": set(),
    "y ~ w + square(x) - square(x)": set(),
    "scale(y) ~ ns(x, 3) + poly(w, 2) + offset(w / mean(w))": {"scale", "ns", "poly", "mean"},
    "y ~ pd.qcut(x, 3, labels = False) + cut(w, 3) + as.numeric(factor(g))": {"qcut", "cut", "as.numeric"},
    "y ~ np.log(x.shift(1)) + w.shift(2).fillna(0)": {"shift"},
    "y ~ demean(x) + winsorise(w) + I(w - np.median(w))": {"demean", "winsorise", "median"},
    "y ~ x.groupby(g).transform('mean') + I(w / w.size)": {"transform", "size"},
}


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("stored", [False, True])
def test_it_is_the_same_call_on_fewer_rows(formula, stored):
    weights = np.where(np.arange(40) == 9, np.nan, np.arange(40.0))
    arguments = {"weights": weights, "offset": DATA.w[::-1], "cluster": DATA.g, "subset": DATA.k != 2}
    built = design(formula, DATA, **arguments)
    built = restored(built) if stored else built
    assert built.learnt == FORMULAS[formula]
    keep = some_cases(built)
    left = without(built, keep)
    want = design(formula, DATA[left], **arguments | {"weights": weights[left]})
    assert_identical(again := built.relearnt(keep), want)
    assert again.learnt == built.learnt
    fewer = np.arange(len(want.rows)) > 0
    assert_identical(again.relearnt(fewer), want.relearnt(fewer))


@pytest.mark.parametrize(
    "options",
    [
        {"sparse": True},
        {"coding": "full"},
        {"coding": "e1071"},
        {"weights": "w", "cluster": "k", "subset": "flag"},
    ],
)
def test_options_are_kept(options):
    built = restored(design("g ~ scale(x) + factor(k) + I(w > 1.5)", DATA, **options))
    keep = some_cases(built)
    assert_identical(built.relearnt(keep), design(built.formula, DATA[without(built, keep)], **options))


@pytest.mark.parametrize("subset", [None, DATA.k != 2])
def test_a_state_without_the_call_recovers_it(subset):
    arguments = {"weights": DATA.w, "offset": DATA.w**2, "cluster": "k", "subset": subset}
    built = design("y ~ ns(x, 3) + g + demean(w) + square(w) + offset(scale(w))", DATA, **arguments)
    state = built.to_state()
    del state["call"], state["precision"]
    for key in ("learnt", "recomputed", "format_1"):
        del state["encoding"][key]
    old, keep = Design.from_state(state), some_cases(built)
    assert old.learnt == {"ns", "demean", "scale"}
    assert_identical(old.relearnt(keep), built.relearnt(keep))


def test_the_callers_values_per_row_are_cut_too():
    groups, extra = list(DATA.g), {"w": DATA.w.to_numpy()}
    built = design("y ~ x.groupby(groups).transform('mean') + np.add(x, extra['w'])", DATA)
    keep = some_cases(built)
    data = DATA[without(built, keep)]
    groups, extra = list(data.g), {"w": data.w.to_numpy()}  # noqa: F841
    assert_identical(built.relearnt(keep), design(built.formula, data))


def test_errors_are_those_of_the_call():
    built = design("y ~ g", DATA)
    with pytest.raises(DataError, match="only the level 'west'"):
        built.relearnt((DATA.g == "west").to_numpy())
    with pytest.raises(DataError, match="no rows"):
        built.relearnt(np.zeros(40, dtype=bool))
    with pytest.raises(DataError, match="True or False for each of the 40"):
        built.relearnt(np.ones(40))


def test_a_function_that_has_changed_is_noticed():
    def raised(values):
        return values**power

    power = 2
    built = design("y ~ raised(w)", DATA)
    power = 3
    with pytest.raises(UnsupportedError, match="no longer gives"):
        built.relearnt(some_cases(built))


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array])
def test_a_matrix(form):
    def make(data):
        return design_from_matrix(form(data[["x", "w"]]), data.g, weights=data.w, cluster=data.g)

    built = restored(make(DATA))
    keep = (DATA.g != "east").to_numpy()[built.rows]
    again, want = built.relearnt(keep), make(DATA[without(built, keep)])
    assert_identical(again, want)
    assert again.encoding.response == want.encoding.response
    assert not built.learnt


def wrapped(formula, data):
    """The design of a statsmodels fit, as `from_statsmodels` makes it."""
    model = smf.ols(formula, data).fit().model
    rows = data.index.get_indexer(model.data.row_labels)
    built = design_from_matrix(
        model.exog, model.endog, intercept=False, names=model.exog_names, response_name="y"
    )
    place = {"frame": data, "rows": rows, "labels": data.index[rows], "n_missing": len(data) - len(rows)}
    built = replace(
        built, **place, formula=formula, has_intercept=True, numeric=np.arange(len(built.names)) > 0
    )
    return replace(built, encoding=formula_encoding(built, Source(formula, [], Environment({"np": np}))))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + bs(w, df=4) + g",
        "y ~ scale(w) * g + np.log(x)",
        "y ~ center(w) + site + x",
        "y ~ x.shift(1) + flag",
    ],
)
def test_a_wrapped_statsmodels_fit(formula):
    data = DATA.assign(site=np.resize(["b", "C", "a", "D"], 40))
    built = restored(wrapped(formula, data))
    keep = some_cases(built) & (data.site != "C").to_numpy()[built.rows]
    again = built.relearnt(keep)
    assert_identical(again, wrapped(formula, data[without(built, keep)]))
    if "shift" not in formula:
        np.testing.assert_allclose(again.encoding.encode(again.frame).X, again.X, atol=1e-10)
