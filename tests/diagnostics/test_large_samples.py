"""What is summed once for many cases must be what each case would give alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from glmdiag.numerics import row_sums
from tests.samples import fit_to, sample

N = 1500


def with_outliers(family):
    return sample(family, N).assign(b=np.random.default_rng(1).standard_t(2.5, N), w=np.arange(N) % 4)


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
