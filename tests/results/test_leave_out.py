"""`leave_out`, against the same call on the remaining rows."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.samples import sample, two_classes

DATA = sample(n=45)
COUNTS = DATA.assign(y=np.random.default_rng(0).negative_binomial(2, 0.2, 45))
NUMBERS = ["estimate", "se", "pvalue", "nobs"]


def by_hand(fit_to, data, term, by):
    fits = [fit_to(data[data[by] != label]) for label in sorted(data[by].unique())]
    return [[fit.params[term], fit.bse[term], fit.pvalues[term], fit.nobs] for fit in fits]


def said(left):
    return " ".join(left.summary().as_text().split())


@pytest.mark.parametrize(
    ("fit_to", "term", "by"),
    [
        (partial(gd.lm, "y ~ a + C(k)", cluster="k"), "a", "k"),
        (partial(gd.lm, "y ~ a + C(k)", sparse=True, weights="w"), "a", "k"),
        (partial(gd.lm, "y ~ scale(a) + bs(b, df=4)"), "scale(a)", "k"),
        (partial(gd.lm, "y ~ scale(a) + C(k)"), "scale(a)", "k"),
        (partial(gd.lm, "y ~ a + g", lam=5.0), "a", "g"),
        (partial(gd.glm, "y ~ a + b", family="negative_binomial"), "a", "k"),
        (partial(gd.glm, "y ~ a + g", family="quasipoisson"), "a", "g"),
        (partial(gd.lm, "y ~ a + C(k)", cluster=["k", "w"], ssc="fixest"), "a", "k"),
        (partial(gd.lm, "y ~ a + C(k)", cluster="k", cov="HC2"), "a", "k"),
        (partial(gd.glm, "y ~ a + C(k)", family="poisson", cluster="k", cov="jackknife"), "a", "k"),
    ],
)
@pytest.mark.filterwarnings("ignore:The two-way covariance has negative", "ignore:cov=.* does not exist for")
def test_lines_are_the_same_call(fit_to, term, by):
    table = fit_to(COUNTS).leave_out(term, by).table
    assert_allclose(table[NUMBERS], by_hand(fit_to, COUNTS, term, by), rtol=1e-6)
    assert (table["status"] == "ok").all()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_svm_is_scaled_again(kernel):
    data, fit_to = two_classes(24), partial(gd.svm, "y ~ a + b", kernel=kernel)
    table = fit_to(data).leave_out(gd.targets.prediction(data[:1])).table
    theirs = [fit_to(data.drop(case)).decision_function(data[:1]).item() for case in data.index]
    assert_allclose(table["estimate"], theirs, atol=1e-7)
    assert table["se"].isna().all() and (table["nobs"] == 23).all()


def test_a_lost_class_is_a_status():
    table = gd.svm("y ~ a + b", two_classes(24)).leave_out("a", by="y").table
    assert table["status"].tolist() == ["class_lost"] * 2 and table["estimate"].isna().all()


@pytest.mark.parametrize("formula", ["y ~ a + g", "y ~ scale(a) + g"])
def test_a_contrast_does_not_survive_its_baseline(formula):
    left = gd.lm(formula, DATA).leave_out("g[T.w]", by="g")
    assert left.table["status"].tolist() == ["rank_lost", "ok", "rank_lost"]
    assert (
        left.table["estimate"].notna().tolist() == [False, True, False] and (left.table["nobs"] == 30).all()
    )
    assert "Without group u or w, the target is not determined" in said(left)
    assert "Without group v, the target survives but there is no estimate for 'g[T.v]'" in said(left)
    assert [text.get_text() for text in left.plot().texts] == ["no estimate"] * 2
    plt.close("all")


@pytest.mark.parametrize("formula", ["y ~ a + b + offset(w)", "y ~ a + b + poly(o, 2) + offset(w)"])
def test_other_targets(formula):
    fit = gd.lm(formula, DATA)
    fits = [gd.lm(formula, DATA[DATA["k"] != k]) for k in range(9)]

    def table(h):
        return fit.leave_out(h, "k").table

    ratio = table(lambda b: b["a"] / b["b"])
    for each, (_, line) in zip(fits, ratio.iterrows(), strict=True):
        (a, b), covariance = each.params[["a", "b"]], each.cov_params().loc[["a", "b"], ["a", "b"]].to_numpy()
        gradient = np.array([1 / b, -a / b**2])
        assert_allclose(
            [line["estimate"], line["se"] ** 2], [a / b, gradient @ covariance @ gradient], rtol=1e-6
        )
    statistic = table(gd.targets.t_statistic("a"))
    assert_allclose(
        statistic[["estimate", "pvalue"]], [[each.tvalues["a"], each.pvalues["a"]] for each in fits]
    )
    assert statistic["se"].isna().all()
    assert_allclose(
        table(gd.targets.prediction(DATA[:3]))["estimate"], [each.predict(DATA[:3]).mean() for each in fits]
    )
    assert_allclose(
        table(gd.targets.test_loss(DATA))["estimate"],
        [np.mean((each.predict(DATA) - DATA["y"]) ** 2) / 2 for each in fits],
    )
    assert_allclose(table({"a": 1, "b": -1})["se"], [each.standard_error("a - b") for each in fits])


def test_a_group_that_the_fit_does_not_use_is_not_counted():
    data = DATA.assign(w=DATA["w"].mask(DATA["k"] == 2, 0.0), y=DATA["y"].mask(DATA["k"] == 8))
    fit_to = partial(gd.lm, "y ~ a", weights="w")
    left = fit_to(data).leave_out("a", "k")
    assert_allclose(left.table[NUMBERS], by_hand(fit_to, data.dropna(), "a", "k"))
    assert left.table["nobs"].tolist() == [30, 30, 35, 30, 30, 30, 30, 30]
    assert "each of 7 groups" in repr(left)


def test_a_separated_level_leaves_the_target():
    data = sample("binomial", 60)
    data.loc[data["g"] == "w", "y"] = 1.0
    fit_to = partial(gd.glm, "y ~ a + g", family="binomial")
    with pytest.warns(gd.SeparationWarning):
        fit, theirs = fit_to(data), by_hand(fit_to, data, "a", "k")
    assert_allclose(fit.leave_out("a", "k").table[NUMBERS], theirs, rtol=1e-6)


def test_the_summary_names_what_changes_a_conclusion():
    steep = DATA["k"] == 4
    data = DATA.assign(a=DATA["a"] * np.where(steep, 4, 1))
    data["y"] = data["b"] + data["a"] * np.where(steep, 3, -0.1)
    fit = gd.lm("y ~ a", data)
    left, theirs = (
        fit.leave_out("a", "k", level=0.9),
        np.array(by_hand(partial(gd.lm, "y ~ a"), data, "a", "k")),
    )
    assert fit.pvalues["a"] < 0.1 and np.flatnonzero(theirs[:, 2] >= 0.1).tolist() == [4]
    assert np.flatnonzero(theirs[:, 0] < 0).tolist() == [4]
    assert (
        "Leaving out group 4 changes the sign. Leaving out group 4 removes the significance at the 10%"
        in said(left)
    )
    shown = left.summary().blocks[1].frame
    assert shown["Estimate"].is_monotonic_increasing and (shown["Size"] == 5).all()
    assert_allclose(shown["Leverage"].sort_index(), fit.influence().hat.groupby(data["k"]).sum())
    assert_allclose(left.intervals.loc[4], gd.lm("y ~ a", data[data["k"] != 4]).conf_int(0.1).loc["a"])
    assert left.plot().get_yticklabels()[0].get_text() == "4"
    plt.close("all")


def test_a_long_table_shows_its_extremes():
    left = gd.lm("y ~ a", sample(n=90)).leave_out("a")
    order = left.table["estimate"].sort_values().index.tolist()
    assert left.summary().blocks[1].frame.index.tolist() == order[:10] + order[-10:]
    assert "70 more rows" in said(left) and len(left.summary(top=45).blocks[1].frame) == 90
    assert {text.get_text() for text in left.plot().texts} == {*order[:3], *order[-3:]}
    plt.close("all")


def test_repeated_labels_and_several_columns():
    fit = gd.lm("y ~ a", DATA.set_axis(["same"] * 45))
    assert_allclose(fit.leave_out("a").table["estimate"], fit.params["a"] - fit.influence().dfbeta["a"])
    left = fit.leave_out("a", by=["g", "w"])
    assert left.table.index.equals(pd.MultiIndex.from_product([list("uvw"), [1.0, 2.0, 3.0]]))
    assert "group (" in said(left)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"h": None}, "h is required"), ({"h": "a", "by": "kk"}, "kk"), ({"h": "a", "level": 95}, "level=95")],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(gd.GlmdiagError, match=message):
        gd.lm("y ~ a", DATA).leave_out(**arguments)
