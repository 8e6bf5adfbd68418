import doctest

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

import glmdiag as gd
from glmdiag.adapters import torch as adapter
from tests.torch.helper import FORMULA, dataset, frame, linear_module, logistic, slope, twins


def retrain(module, data):
    x, y = torch.utils.data.default_collate(list(data))
    rows = pd.DataFrame(x.numpy(), columns=list("abc")).assign(y=y.numpy())
    return linear_module(gd.glm(FORMULA, rows, "binomial", lam=2.0))


@pytest.mark.parametrize("curvature", ["hessian", "gauss_newton"])
@pytest.mark.parametrize("lam", [0.0, 7.0])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_influence_and_solves(family, lam, curvature):
    glm, fit = twins(family, lam, curvature=curvature)
    ours, theirs, new = fit.influence(), glm.influence(), frame(family, 70, seed=1)
    assert fit.stationarity < 1e-6
    assert ours.on(slope).index.equals(theirs.on("a").index)
    assert_allclose(ours.on(slope), theirs.on("a"), atol=1e-6, rtol=0)
    assert_allclose(ours.on(lambda module: module.bias), theirs.on("Intercept"), atol=1e-6, rtol=0)
    held_out = ours.on(gd.targets.test_loss(dataset(new)))
    assert_allclose(held_out, theirs.on(gd.targets.test_loss(new)), atol=1e-6, rtol=0)
    assert_allclose(
        np.roll(ours.solve(torch.tensor([1, 2, 3, 4])).x, 1), theirs.solve([4, 1, 2, 3]).x, rtol=1e-6
    )


@pytest.mark.parametrize("solver", ["auto", "direct", "cg"])
def test_self_influence_is_cooks_distance_without_its_leverage_factor(solver):
    glm, fit = twins()
    expected = (glm.cooks_distance() * (1 - glm.influence().hat) ** 2)[["r7", "r2"]]
    found = fit.cooks_distance(cases=["r7", "r2"], solver=solver)
    assert_allclose(found, expected, rtol=1e-6)
    assert list(found.index) == ["r7", "r2"] and found.attrs["exact"] is False


@pytest.mark.parametrize("by", [None, np.arange(65) % 13])
@pytest.mark.parametrize("direction", ["increase", "decrease"])
def test_a_retrained_subset(direction, by):
    glm, fit = twins(lam=2.0, retrain=retrain)
    ours = fit.most_influential_subset(0.2, slope, direction=direction, by=by)
    theirs = glm.most_influential_subset(0.2, "a", direction=direction, by=by, method="linear")
    assert ours.verified and "verified by one retraining" in repr(ours)
    assert ours.cases.equals(theirs.cases) and list(ours.positions) == list(theirs.positions)
    for member in ("before", "after", "change", "predicted_change", "superquantile"):
        assert getattr(ours, member) == pytest.approx(getattr(theirs, member), abs=1e-6)
    assert ours.refit.nobs == theirs.refit.nobs == fit.refit(drop=ours).nobs
    assert_allclose(ours.refit.influence().on(slope), theirs.refit.influence().on("a"), atol=1e-6)


def test_a_subset_without_retraining_is_only_predicted():
    glm, fit = twins(lam=2.0)
    subset = fit.most_influential_subset(h=slope, size=3)
    expected = glm.most_influential_subset(h="a", size=3, method="linear")
    assert subset.predicted_change == pytest.approx(expected.predicted_change)
    assert not subset.verified and np.isnan([subset.after, subset.change]).all()
    assert "is predicted to" in repr(subset) and "not verified" in subset._repr_html_()
    assert subset.plot().get_ylabel() == "slope"
    with pytest.raises(gd.UnsupportedError, match="retrain="):
        _ = subset.refit
    assert fit.most_influential_subset(h=slope, size=3, retrain=retrain).change == pytest.approx(
        expected.change
    )


def test_refit_drops_by_label_or_mask():
    glm, fit = twins(lam=2.0, retrain=retrain)
    expected = np.roll(glm.refit(drop=["r1", "r5"]).params, -1)
    for drop in (["r5", "r1"], np.isin(np.arange(65), [1, 5])):
        refit = fit.refit(drop=drop)
        assert_allclose(refit.params, expected, atol=1e-8)
    assert refit.cooks_distance(cases="r1").item() == 0


def test_groups_are_aligned_by_label():
    glm, fit = twins()
    groups = pd.Series(np.arange(65) % 4, glm.fittedvalues.index)[::-1]
    assert_allclose(fit.influence(by=groups).on(slope), glm.influence(by=groups).on("a"), atol=1e-6)
    alone = fit.cooks_distance(by=np.minimum(np.arange(65), 1))
    assert_allclose(alone, fit.cooks_distance(cases="r0").item(), rtol=1e-6)  # the two gradients cancel


@pytest.mark.parametrize("batch_size", [1, 7, 1000])
def test_batch_size_order_and_container_do_not_matter(batch_size):
    glm, fit = twins()
    cases = list(dataset(frame("binomial")))[::-1]

    def loss(module, batch):
        return logistic(module, [batch[0], batch[1].squeeze()])

    found = gd.from_torch(fit.module, loss, cases, batch_size=batch_size).influence().on(slope)
    assert_allclose(found[::-1], glm.influence().on("a"), atol=1e-6)


def test_single_precision():
    glm, fit = twins()
    data = torch.utils.data.TensorDataset(*(t.float() for t in dataset(frame("binomial")).tensors))
    found = gd.from_torch(fit.module.float(), logistic, data).influence().on(slope)
    assert_allclose(found, glm.influence().on("a"), atol=1e-3)


def test_the_docstring_example():
    (example,) = doctest.DocTestFinder().find(adapter.from_torch, globs={"gd": gd})
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed
