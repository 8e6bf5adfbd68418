"""Places where a plausible number could stand in for one that is different, or does not exist."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import glmdiag as gd
from tests.samples import sample

STACKLOSS = gd.datasets.load("stackloss")
TIED = pd.DataFrame({"x": [2.0, 3, 0, 3, 1, 2, 2, 1], "y": [0, 1] * 4, "g": list("aabbccdd")})


def from_below(fit, value, members):
    refits = (fit.refit(case_weights=1 - 1e-4 * np.asarray(each)) for each in members)
    return [fit.nobs * (value(fit) - value(refit)) / 1e-4 for refit in refits]


def test_ridge_shares_out_dependent_columns_or_refuses():
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 10**8, (2, 200)).astype(float)
    data = pd.DataFrame({"a": a, "b": b, "total": a + b, "y": a + 2 * b + rng.normal(0, 1e8, 200)})
    with pytest.raises(gd.FitError, match="lam=1 is too small"):
        gd.lm("y ~ .", data, lam=1)
    shares = gd.lm("y ~ .", data / 1e7, lam=1e-3).params
    assert shares["total"] == pytest.approx(shares["a"] + shares["b"], rel=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_probability_that_rounds_to_1_behaves_like_one_near_0(link):
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(size=3000), 12, 30]
    data = pd.DataFrame({"x": x, "y": np.r_[5 * x[:-2] > rng.logistic(size=3000), 0, 1]})
    fit, mirrored = (gd.glm(f"{y} ~ x", data, "binomial", link=link) for y in ("y", "I(1 - y)"))
    assert fit.aic == pytest.approx(mirrored.aic) == pytest.approx(fit.deviance + 4)
    for kind in ("working", "deviance"):
        assert np.isfinite(fit.residuals(kind)).all()
        assert_allclose(fit.residuals(kind), -mirrored.residuals(kind), rtol=1e-6)


def test_frequencies_do_not_lower_the_cut_off_for_leverage():
    fit = gd.lm("STACKLOSS ~ .", STACKLOSS)
    assert_allclose(fit.refit(case_weights=np.full(21, 3)).influence().cutoffs, fit.influence().cutoffs)


@pytest.mark.filterwarnings("ignore:cov='HC3' does not exist")
def test_a_report_without_standard_errors_names_no_coefficient(tmp_path):
    # Only case 3 keeps this column from being the sum of the others, so every coefficient depends on it.
    total = 1 + STACKLOSS.drop(columns="STACKLOSS").sum(axis=1) + (STACKLOSS.index == 3)
    fit = gd.lm("STACKLOSS ~ .", STACKLOSS.assign(total=total), cov="HC3")
    page = fit.report(tmp_path / "page.html").read_text()
    assert (
        page.index("Without case 3") < page.index("the most influential is 20")
        and "the coefficient of" not in page
    )


def test_no_degrees_of_freedom_give_no_standard_error():
    assert (
        gd.lm("STACKLOSS ~ .", STACKLOSS, lam=5, cov="HC1")
        .refit(case_weights=np.full(21, 0.05))
        .bse.isna()
        .all()
    )
    with pytest.raises(gd.FitError, match="does not exist"):
        gd.lm("STACKLOSS ~ WATERTEMP", STACKLOSS.iloc[[0, 5]]).influence().on(
            gd.targets.t_statistic("WATERTEMP")
        )


def test_a_refit_says_that_theta_is_held():
    fit = gd.glm("y ~ log(x)", gd.datasets.load("cloth"), "negative_binomial")
    refit = fit.refit(drop=29)
    assert refit.theta == fit.theta and np.isnan(refit.theta_se) and "held at" in refit.summary().as_text()


@pytest.mark.filterwarnings("ignore:The cases that remain")
def test_a_wide_refit_that_loses_rank(monkeypatch):
    monkeypatch.setattr("glmdiag.models.glm.core.wide.WIDE", 10)
    monkeypatch.setenv("GLMDIAG_MEMORY_LIMIT_GB", "0.0005")
    data = sample(n=600).assign(k=np.arange(600) % 200)
    fit = gd.lm("y ~ a + factor(k)", data, sparse=True)
    refit = fit.refit(drop=data["k"] == 5)
    assert refit.params.index[refit.params.isna()].tolist() == ["factor(k)[T.5]"]
    assert_allclose(
        refit.params.dropna(), gd.lm("y ~ a + factor(k)", data[data["k"] != 5], sparse=True).params
    )
    assert refit.fittedvalues.isna().equals(data["k"] == 5)
    without_baseline = fit.refit(drop=data["k"] == 0)
    theirs = gd.lm("y ~ a + factor(k)", data[data["k"] != 0], sparse=True)
    assert without_baseline.params.dropna().to_dict() == pytest.approx({"a": theirs.params["a"]})
    assert without_baseline.standard_error("a") == pytest.approx(theirs.standard_error("a"))

    X = sparse.csr_array(np.c_[np.zeros(600), fit.model_matrix.to_numpy()[:, 1:]])
    assert_allclose(gd.from_matrix(X, data["y"]).params.drop("x0"), fit.params)


def test_a_standard_error_of_zero_is_not_significance():
    y = np.random.default_rng(0).normal(size=40)
    fit = gd.lm(
        "y ~ t", pd.DataFrame({"t": np.arange(40) // 20, "g": np.arange(40) // 10, "y": y}), cluster="g"
    )
    assert not (fit.robustness("t", by="g", max_fraction=0.5).table["se"] < 1e-9).any()
    assert abs(fit.most_influential_subset(size=2, by="g", h=gd.targets.t_statistic("t")).after) < 1e3


def test_robustness_refuses_a_question_with_no_answer():
    with pytest.raises(gd.FitError, match="no sign to change"):
        gd.lm(
            "y ~ t", pd.DataFrame({"t": np.arange(10) // 5, "y": [1, 2, 3, 4, 5, 5, 4, 3, 2, 1]})
        ).robustness("t")


def test_an_svms_group_derivative_at_a_degenerate_fit():
    fit = gd.svm("y ~ x", TIED, scale=False)
    expected = from_below(fit, lambda each: each.params["x"], [TIED["g"] == group for group in "abcd"])
    assert_allclose(fit.influence(by="g").on("x"), expected, atol=1e-6)
    assert_allclose(fit.influence(by="g").function["x"], expected, atol=1e-6)


def test_a_test_loss_with_rows_on_the_margin():
    data = pd.DataFrame({"x": [3.0, 1, 0, 1, 1, 3], "y": [0, 1] * 3})
    fit = gd.svm("y ~ x", data)
    expected = from_below(fit, lambda each: np.maximum(1 - each.margin, 0).mean(), np.eye(6))
    assert_allclose(fit.influence().on(gd.targets.test_loss(data)), expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:1 of the cases leave no fit")
def test_the_last_of_a_class_has_no_deleted_fit():
    fit = gd.svm("y ~ x", pd.DataFrame({"x": range(6), "y": [0] * 5 + [1]}), class_weight="balanced")
    assert fit.influence().dfbeta.isna().all(axis=1).tolist() == [False] * 5 + [True]
    text = fit.summary().as_text()
    assert f"{gd.tune(fit, [1]).table['error'].item():.2%} (exact)" in text and "leaves out 1 case" in text


def test_a_subset_has_no_first_order_prediction_across_a_jump():
    data = pd.DataFrame({"a": [-2, -1, 1, 2, 0.5, -0.3], "y": [0, 0, 1, 1, 0, 1]})
    subset = gd.svm("y ~ a", data, lam=30).most_influential_subset(size=1, h=gd.targets.prediction(data[:1]))
    assert subset.change > 1 and np.isnan([subset.predicted_change, subset.superquantile]).all()
    assert subset.plot().lines and "prediction:" not in subset.summary().as_text()


@pytest.mark.parametrize("seed", range(5))
def test_a_dependence_among_far_off_columns_is_found(seed):
    """The last column is a combination of nearly equal ones, whose rounding that magnifies."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(1e7 + rng.standard_normal((12, 2)), columns=["a", "b"]).assign(
        y=rng.standard_normal(12)
    )
    data["gap"] = data["a"] / 3 - data["b"] / 3
    assert gd.lm("y ~ a + b + gap", data).params.isna().tolist() == [False, False, False, True]
