"""Findings from a Dask frame are those from the same rows in memory."""

from functools import partial

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.results.test_findings import overdispersed
from tests.samples import sample


@pytest.mark.parametrize(
    "call",
    [partial(gd.glm, "y ~ a + b", family="negative_binomial"), partial(gd.lm, "log(y + 1) ~ a + a:scale(b)")],
)
def test_robustness_learns_again(call):
    data = overdispersed(0, 40).reset_index(drop=True)
    fit = call(dd.from_pandas(data, npartitions=2))
    found = fit.robustness("a", changes="significance", max_fraction=0.3)
    fresh = call(data.drop(found.cases["significance"]))
    assert found.table["pvalue"].item() == pytest.approx(fresh.pvalues["a"], rel=1e-6)
    assert_allclose(fit.refit(drop=found.cases["significance"], relearn=True).bse, fresh.bse, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::glmdiag.SeparationWarning")
def test_a_separated_level_leaves_the_rest():
    data = sample("binomial", 60).reset_index(drop=True)
    data.loc[data["g"] == "w", "y"] = 0.0
    ours, theirs = (
        gd.glm("y ~ a + g", each, "binomial") for each in (dd.from_pandas(data, npartitions=2), data)
    )
    for member in ("hat", "cooks_distance", "dfbetas", "function"):
        assert_allclose(
            getattr(ours.influence(), member).compute(), getattr(theirs.influence(), member), atol=1e-7
        )
    assert_allclose(ours.influence().on("a").compute(), theirs.influence().on("a"), atol=1e-7)
    assert_allclose(
        ours.cooks_distance(exact=True, cases=[2, 3]), theirs.cooks_distance(exact=True)[[2, 3]], atol=1e-8
    )
    found = [each.most_influential_subset(h="a", size=2, method="greedy") for each in (ours, theirs)]
    assert found[0].after == pytest.approx(found[1].after) and "separated cases" in " ".join(
        str(ours.summary()).split()
    )


def test_columns_are_aliased_at_their_own_precision():
    data = sample()
    data[["p", "q", "r"]] = np.random.default_rng(0).dirichlet([2, 2, 2], 40).astype("float32")
    fit = gd.lm("y ~ p + q + r", dd.from_pandas(data, npartitions=2))
    assert_allclose(fit.params, [*gd.lm("y ~ p + q", data).params, np.nan], rtol=1e-7)
