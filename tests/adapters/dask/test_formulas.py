import numpy as np
import pandas as pd
import pytest
from patsy import Sum  # noqa: F401  (a formula uses it)

import glmdiag as gd
from tests.adapters.dask.helper import assert_same, from_parts, make_data, pieces, split

DATA = make_data().assign(day=pd.date_range("2020-01-01", periods=400))


@pytest.mark.parametrize(
    "terms",
    [
        "I(x - mean(x)) + I(z / sd(z)) + I(k > mean(k)) + I(w^2 / var(w) / sum(w))",
        "scale(x) + center(z) + standardize(w) + scale(size, center = FALSE)",
        "poly(x, 5) + poly(z, size, degree = 2) + poly(w, 2, raw = TRUE) + poly(k, 3)",
        "scale(log(z - min(z) + 1)) + cut(x, 3) + cut(w, c(-1, 1, max(w)))",
        "bs(x, knots = c(0, 1)) + ns(z, knots = 2) + bs(size)",
        "factor(k) + relevel(g, 'c') + as.numeric(factor(site)) + as.numeric(keep)",
        "ordered(k) + C(g, Sum) + C(w, contr.helmert)",
        "interaction(keep, g) + ifelse(z > 2, 'high', 'Low') + as.character(w > 1)",
        "factor(interaction(k, keep)) + x:g",
        "np.log(z) + x.clip(0, 1) + day.dt.month + g.str.lower() + np.where(w > shift, 1, 0) + square(size)",
        "Q('x') + I(site %in% c('s1', 's2')) + is.na(g)",
        ". - day - site",
        "paste(keep, w > 1) + C(g, base = 2) + unclass(z) + I(x > range(x)[2] / 2) + stats::poly(size, 2)",
    ],
)
def test_columns_are_those_in_memory(terms):
    shift, square = 1.5, np.vectorize(lambda value: value**2)  # noqa: F841
    ours, theirs = gd.lm(f"y ~ {terms}", split(DATA)), gd.lm(f"y ~ {terms}", DATA)
    assert_same(ours.model_matrix, theirs.model_matrix, rtol=1e-10)
    assert_same(ours.predict(DATA[100:110]), theirs.predict(DATA[100:110]))


@pytest.mark.parametrize(
    ("term", "named"),
    [
        ("I(x - median(x))", r"median\(x\)"),
        ("bs(x, df = 5)", r"bs\(x, df = 5\).*knots="),
        ("cr(x, df = 4)", r"cr\(x, df = 4\)"),
        ("I(x - np.mean(x))", r"np.mean\(x\)"),
        ("I(x - x.mean())", r"x.mean"),
        ("rank(x)", r"rank\(x\)"),
        ("ave(x, g)", r"ave\(x, g\)"),
        ("reorder(g, x)", r"reorder\(g, x\)"),
        ("x.rank()", r"x.rank"),
        ("k.isin(w)", r"k.isin\(w\)"),
        ("np.cumsum(z)", r"np.cumsum\(z\)"),
        ("demean(x)", r"demean\(x\)"),
    ],
)
def test_what_looks_across_rows_is_refused_by_name(term, named):
    def demean(values):
        return values - values.mean()

    with pytest.raises(gd.UnsupportedError, match=named):
        gd.lm(f"y ~ {term}", split(DATA))


def test_a_vector_of_a_partitions_length_is_not_a_column():
    outside = np.arange(200.0)  # noqa: F841
    with pytest.raises(gd.FormulaError, match="only with columns and single values"):
        gd.lm("y ~ np.maximum(z, outside)", split(DATA, (0, 200, 400)))
    knots = np.array([1.0, 2.0])  # noqa: F841
    assert gd.lm("y ~ ns(z, knots = knots)", split(DATA, (0, 2, 400))).nobs == 400


def test_categories_that_differ_sort_as_text():
    ours = gd.lm("y ~ x + g + k", split(DATA).astype({"g": "category", "k": "category"}))
    assert_same(ours.params, gd.lm("y ~ x + g + k", DATA.astype({"k": "category"})).params)


@pytest.mark.filterwarnings("ignore:g is an ordered")
def test_declared_categories_keep_their_order():
    data = DATA.astype({"g": pd.CategoricalDtype(["c", "unused", "Only", "ghost", "b", "A"], ordered=True)})
    assert_same(gd.lm("y ~ x + g", split(data)).params, gd.lm("y ~ x + g", data).params)


def test_a_partition_in_which_a_column_is_all_none():
    data = DATA.astype({"g": object, "keep": object})
    data.iloc[:90, [2, 10]] = None
    assert_same(gd.lm("y ~ g + keep", split(data)).params, gd.lm("y ~ g + keep", data).params)


def test_partitions_that_disagree_on_a_type():
    first, second = pieces(DATA, (0, 200, 400))
    with pytest.raises(gd.DataError, match="disagree on what 'k' holds"):
        gd.lm("y ~ k", from_parts([first, second.assign(k=second.site.astype(object))]))
    ordered = [part.assign(k=pd.Categorical(part.k, ordered=True)) for part in (first, second)]
    with pytest.raises(gd.DataError, match="ordered categories of 'k' differ"):
        gd.lm("y ~ k", from_parts(ordered))
