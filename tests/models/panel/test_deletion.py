"""Exact deletion with absorbed effects and instruments, against dummy-variable refits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import glmdiag as gd
from glmdiag.models.panel.core import inverse, model, projection
from glmdiag.models.panel.core.factors import Factors
from glmdiag.models.panel.core.projection import Projection
from tests.models.panel.dummies import MODELS, dummies, fit_of, slopes
from tests.samples import panel


@pytest.fixture
def refits(monkeypatch):
    """The refits made, so that a test can tell that it ran the route it is for."""
    made, refit = [], model.PanelModel.refit
    monkeypatch.setattr(model.PanelModel, "refit", lambda *arguments: made.append(1) or refit(*arguments))
    return made


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("by", [None, "unit", "year", "region", "mixed"])
def test_deletions_are_dummy_refits(name, by, refits):
    data = panel(72, 3).assign(mixed=np.arange(72) % 24)
    fit, keys = fit_of(name, data), data.index if by is None else data[by]
    assert_allclose(fit.params[MODELS[name][1]], full := slopes(name, data), rtol=1e-7)
    dfbeta = fit.influence(exact=True, by=by).dfbeta[MODELS[name][1]]
    assert_allclose(dfbeta, [full - slopes(name, data[keys != key]) for key in dfbeta.index], atol=2e-7)
    assert len(refits) <= (len(dfbeta) / 2 if "poisson" in name else 0)


def test_leverage_includes_the_effects_and_cooks_distance_does_not():
    data = panel(72, 3)
    fit, wide = fit_of("two factors", data), gd.lm("y ~ x + u + C(unit) + C(year)", data, weights="w")
    ours, theirs, used = fit.influence(), wide.influence(), fit.influence().hat > 0
    assert (theirs.hat[~used] > 1 - 1e-9).all() and 0 < (~used).sum() == 72 - fit.nobs
    for name in ("hat", "rstandard", "rstudent", "dffits"):
        assert_allclose(getattr(ours, name)[used], getattr(theirs, name)[used], atol=1e-9)
    change = ours.dfbeta.to_numpy()
    distances = np.einsum("ij,ij->i", change @ np.linalg.inv(wide.cov_params().iloc[1:3, 1:3]), change) / 2
    assert_allclose(fit.cooks_distance(), distances, atol=1e-10)
    assert ours.exact and (ours.dfbeta[~used] == 0).all(axis=None)


def test_a_row_that_alone_links_two_levels_changes_nothing():
    data = pd.DataFrame({"unit": np.repeat(range(6), 4), "firm": np.repeat([0, 1], 12)})
    data = data.assign(x=np.sin(data.index), y=np.cos(data.index**2))
    data.loc[0, "firm"] = 1
    fit = gd.lm("y ~ x | unit + firm", data)
    assert fit.nobs == 24 and fit.influence().hat[0] == pytest.approx(1)
    assert fit.influence().dfbeta.loc[0, "x"] == 0 and fit.influence().status[0] == "ok"
    assert_allclose(fit.refit(drop=0).params, fit.params)


@pytest.mark.filterwarnings("ignore:Without")
@pytest.mark.parametrize("name", ["two factors", "two stages, absorbed", "poisson, two factors"])
def test_a_deletion_that_loses_one_regressor_keeps_the_other(name):
    data = panel(72, 3)
    row = data.query("count > 0 and unit.duplicated()").index[5]
    data["u"] = 1.0 * (data.index == row)
    fit = fit_of(name, data)
    for by, key in ((None, row), ("unit", data.loc[row, "unit"])):
        influence = fit.influence(exact=True, by=by)
        rest = data.drop(row) if by is None else data[data[by] != key]
        assert influence.status[key] == "rank_lost" and np.isnan(influence.dfbeta.loc[key, "u"])
        assert_allclose(fit.params["x"] - influence.dfbeta.loc[key, "x"], slopes(name, rest)[0], rtol=1e-6)


def test_deleting_a_levels_only_count_can_take_a_regressor_with_it():
    data = panel(72, 3)
    rows = data.index[data["unit"] == data["unit"].mode()[0]]
    data.loc[rows, "count"], data["u"] = 1 * (np.arange(len(rows)) == 1), 0.0
    data.loc[rows, "u"] = np.arange(len(rows))
    influence = fit_of("poisson", data).influence(exact=True)
    with pytest.warns(gd.GlmdiagWarning, match="no longer determined"):
        assert np.isnan(influence.cooks_distance[rows[1]])
    assert influence.status[rows[1]] == "rank_lost"


def test_deleting_an_instruments_only_row_leaves_no_estimate():
    data = panel(40).assign(z=lambda d: d.index == 7)
    influence = gd.lm("y ~ u | x ~ z", data).influence()
    assert influence.status[7] == "rank_lost" and influence.dfbeta.loc[7].isna().all()
    fit = gd.lm("y ~ u | x ~ z + z1", data)
    assert_allclose(fit.params - fit.influence().dfbeta.loc[7], gd.lm("y ~ u | x ~ z1", data.drop(7)).params)


def sparse_factors(seed):
    """Workers who seldom move among many firms, in several components; with some weights 0."""
    rng = np.random.default_rng(seed)
    worker = rng.integers(0, 150, 500)
    firm = np.where(rng.random(500) < 0.12, rng.integers(0, 90, 500), worker % 90)
    data = pd.DataFrame({"worker": worker, "firm": firm, "year": rng.integers(0, 3, 500), "pair": firm // 2})
    effects = ["firm", "worker", "year", "pair"][: 2 + seed % 3]
    codes = [pd.factorize(data[effect])[0] for effect in effects]
    return Factors(codes, 500), dummies(data, effects), rng.lognormal(size=500) * (rng.random(500) > 0.1)


@pytest.mark.parametrize("route", ["dense", "blocks", "eliminated", "iterative"])
@pytest.mark.parametrize("seed", range(6))
def test_every_route_gives_the_hat_matrix(route, seed, monkeypatch):
    settings = {"blocks": ("_SMALLEST_BLOCK", 2), "eliminated": ("EASY_BLOCK", 5)}
    if route in settings:
        monkeypatch.setattr(inverse, *settings[route])
    if route == "iterative":
        monkeypatch.setattr(projection, "LARGEST_BLOCK", 0)
    factors, D, weights = sparse_factors(seed)
    ours, root, used = Projection(factors, weights), np.sqrt(weights), np.flatnonzero(weights)
    basis = linalg.orth(D * root[:, None])
    hat, v = basis @ basis.T, np.cos(np.arange(500.0))
    assert_allclose(root * ours.residuals(v[:, None])[:, 0], root * v - hat @ (root * v), atol=1e-9)
    assert isinstance(ours.inverse, inverse.Elimination) == (route == "eliminated")
    nested = used[factors.first[used] == np.bincount(factors.first[used]).argmax()]
    for rows in (nested, used[:9]):
        assert_allclose(
            ours.blocks(rows[None])[0] * np.outer(root[rows], root[rows]), hat[np.ix_(rows, rows)], atol=1e-9
        )
    assert_allclose(
        (weights * ours.leverages)[used], hat.diagonal()[used], atol=1e-9 if ours.is_exact else 0.25
    )
    assert ours.rank == (None if route == "iterative" else basis.shape[1])


@pytest.mark.parametrize("name", ["two factors", "poisson, two factors"])
def test_out_of_reach_the_leaders_are_exact_and_the_rest_labelled(name, monkeypatch):
    data = panel(200, 2)
    exact = fit_of(name, data).influence(exact=True).dfbeta
    monkeypatch.setattr(projection, "LARGEST_BLOCK", 0)
    monkeypatch.setattr(model, "_OPERATIONS", 1.0)
    influence = fit_of(name, data).influence(exact=True)
    with pytest.warns(gd.GlmdiagWarning, match="30 leading ones are exact"):
        dfbeta = influence.dfbeta
    assert not influence.exact and not dfbeta.attrs["exact"] and not influence.is_exact.all()
    assert influence.is_exact[
        [*exact["x"].abs().nlargest(5).index, *exact["u"].abs().nlargest(5).index]
    ].all()
    assert_allclose(dfbeta[influence.is_exact], exact[influence.is_exact], atol=1e-8)
    assert_allclose(dfbeta, exact, atol=0.05 * exact.abs().max(axis=None))


@pytest.mark.parametrize("name", ["two factors", "two stages, absorbed", "poisson, two factors"])
@pytest.mark.parametrize(
    "errors", [{}, {"cov": "HC1"}, {"cluster": "region"}, {"cluster": ["unit", "year"]}], ids=str
)
def test_a_t_statistics_derivative_is_its_difference(name, errors):
    data = panel(80, 5)
    copies = 1 + (data.index % 3 == 0)
    fit = fit_of(name, data, **errors).refit(case_weights=copies)
    targets = {gd.targets.t_statistic("x"): lambda each: each.tvalues["x"]}
    if "stages" in name:
        targets[gd.targets.first_stage_f()] = lambda each: each.first_stage().table.loc["x", "statistic"]
    rows = data.index[fit.influence().hat > 0][:6]
    for target, value in targets.items():
        ends = [
            [value(fit.refit(case_weights=copies + h * (data.index == row))) for row in rows]
            for h in (1e-5, -1e-5)
        ]
        assert_allclose(
            fit.influence().on(target)[rows] / fit.nobs, np.subtract(*ends) / 2e-5, rtol=1e-4, atol=1e-7
        )
