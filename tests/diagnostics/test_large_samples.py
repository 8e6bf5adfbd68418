"""What is summed once for many cases must be what each case would give alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import kl_div

import glmdiag as gd
from glmdiag.numerics import row_sums
from tests.samples import fit_to, sample

N = 1500


def with_outliers(family):
    return sample(family, N).assign(b=np.random.default_rng(1).standard_t(2.5, N), w=np.arange(N) % 4)


def with_classes(n):
    data = sample("gaussian", n).assign(w=np.arange(n) % 4)
    return data.assign(y=np.digitize(data["y"], data["y"].quantile([0.3, 0.7])))


FITS = {
    "lm": lambda: gd.lm("y ~ a + b + g", with_outliers("gaussian"), weights="w"),
    "ridge logit": lambda: fit_to(with_outliers("binomial"), "binomial", lam=30.0, weights="w"),
    "probit": lambda: fit_to(with_outliers("binomial"), "binomial", "probit"),
    "gamma": lambda: fit_to(with_outliers("gamma"), "gamma", "inverse"),
    "poisson": lambda: fit_to(with_outliers("poisson"), "poisson", formula="y ~ a + I(2 * a)"),
    "svm": lambda: gd.svm("y ~ a + b", with_outliers("binomial"), weights="w"),
    "median": lambda: gd.rq("y ~ a + b", with_outliers("gaussian")),
    "lasso": lambda: gd.lasso("y ~ a + b + g", with_outliers("gaussian"), lam=20),
}


@pytest.mark.filterwarnings("ignore::glmdiag.GlmdiagWarning")  # of derivatives that vanish
@pytest.mark.parametrize("name", FITS)
def test_shared_sums_are_the_direct_ones(name, monkeypatch):
    def values():
        fit, measures = FITS[name](), ["loss"]
        measures += ["likelihood"] * hasattr(fit, "llf") + ["classification"] * (name in ("probit", "svm"))
        local = fit.case_influence_graph(measure="loss").local_influence
        areas = [
            fit.case_influence_graph(local.index[1:60:2], measure=each).global_influence for each in measures
        ]
        return np.concatenate([local, *areas, *(fit.cooks_distance(measure=each) for each in measures)])

    shared = values()
    monkeypatch.setattr(row_sums, "_FEWEST_ROWS", np.inf)
    assert_allclose(shared, values(), rtol=2e-8, atol=1e-20)


@pytest.mark.filterwarnings("ignore::glmdiag.GlmdiagWarning")
@pytest.mark.parametrize("model", [gd.svm, gd.multinom])
def test_shared_sums_of_several_classes_are_the_direct_ones(model, monkeypatch):
    def values():
        fit = model("y ~ a + b", data, weights="w", lam=2.0)
        graphs = [fit.case_influence_graph(data.index[:150], **each) for each in measures]
        parts = [(each.at([0.0]), each.local_influence) for each in graphs]
        areas = [
            fit.case_influence_graph(data.index[1:20:2], **each).global_influence for each in measures[:2]
        ]
        return np.concatenate([*(np.ravel(part) for each in parts for part in each), *areas])

    data = with_classes(N)
    measures = [{"measure": "classification"}, {"measure": "loss"}, {"loss": "hinge"}, {"loss": "logistic"}]
    measures += [{"measure": "likelihood"}] * (model is gd.multinom)
    monkeypatch.setattr(row_sums.RowSums, "pays", True)
    shared = values()
    monkeypatch.setattr(row_sums.RowSums, "pays", False)
    assert_allclose(shared, values(), rtol=2e-8, atol=1e-20)


@pytest.mark.parametrize("count", [1e5, 1e6])
def test_a_gross_outlier_moves_the_scores_too_far_for_shared_sums(count):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2500, 3)), columns=list("abc"))
    data["y"] = np.r_[count, rng.poisson(np.exp(data["a"] / 2))[1:]]
    fits = [gd.glm("y ~ a + b + c", each, "poisson") for each in (data, data[1:])]
    before, after = (kl_div(data["y"], fit.predict(data)) for fit in fits)
    for measure, expected in (
        ("likelihood", 2 * sum(after - before)),
        ("loss", np.mean((after - before) ** 2)),
    ):
        assert_allclose(fits[0].cooks_distance(measure=measure).iloc[0], expected, rtol=1e-8)


@pytest.mark.parametrize("cluster", [None, "k"])
def test_the_errors_of_many_points_are_those_of_each(cluster):
    data = sample("poisson", 200)
    influence = fit_to(
        data, "poisson", formula="y ~ a + b + I(a + b)", weights="w", cluster=cluster
    ).influence()
    alone = [influence.at(data[i : i + 1], se=True)[1].iloc[0] for i in range(12)]
    assert_allclose(influence.at(data[:12], se=True)[1], alone, rtol=1e-9)


@pytest.fixture
def levels(monkeypatch):
    monkeypatch.setenv("GLMDIAG_MEMORY_LIMIT_GB", "0.02")
    data = sample(n=30_000)
    return data.assign(year=2000 + np.round(8 * data["a"]), level=np.arange(30_000) % 120)


def test_a_raw_year_and_its_square_leave_a_design_sparse(levels):
    raw, centred = (
        gd.lm(f"y ~ {each} + factor(level)", levels, sparse=True)
        for each in ("year + I(year^2)", "poly(year, 2)")
    )
    assert raw._model.cases.block.X.nnz < 5 * len(levels)
    assert_allclose(raw.cooks_distance(), centred.cooks_distance(), rtol=1e-6, atol=1e-15)
    assert_allclose(raw.bse[3:], centred.bse[3:], rtol=1e-8)


def test_what_would_fill_a_sparse_design_is_refused(levels):
    fit = gd.lm("y ~ a + factor(level)", levels, sparse=True)
    for call in (
        lambda: fit.cooks_distance(by="g"),
        lambda: fit.influence().at(levels),
        lambda: fit.predict(levels[:2], interval="jackknife+"),
        lambda: gd.lm("y ~ I(year + 1e7) * factor(level)", levels, sparse=True),
    ):
        with pytest.raises(gd.GlmdiagError, match="GLMDIAG_MEMORY_LIMIT_GB"):
            call()
