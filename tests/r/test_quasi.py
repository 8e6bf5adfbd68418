"""The quasi family against the values that quasi.R wrote."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmdiag as gd

R = pd.read_csv(Path(__file__).with_name("quasi.csv"), index_col=["link", "variance"])
DATA = gd.datasets.load("salinity").assign(y=lambda d: d["sal"] / 25, w=lambda d: d["trend"] + 1)


def fitted(data=DATA, **options):
    return gd.glm("y ~ lag + dis", data, "quasi", weights="w", **options)


@pytest.mark.parametrize(("link", "variance"), R.index)
def test_every_link_and_variance(link, variance):
    fit = fitted(link=link, variance=variance)
    ours = [*fit.params, *fit.bse, fit.pvalues["dis"], fit.scale, fit.deviance, fit.null_deviance, fit.aic]
    ours += [fit.influence().hat.max(), fit.cooks_distance().max()]
    np.testing.assert_allclose(ours, R.loc[link, variance], rtol=2e-6)
    without = fitted(DATA.drop(15), link=link, variance=variance)
    np.testing.assert_allclose(
        fit.influence(exact=True).dfbeta.loc[15], fit.params - without.params, rtol=1e-6
    )


def test_the_defaults_are_least_squares_without_a_likelihood():
    fit, plain = fitted(), gd.lm("y ~ lag + dis", DATA, weights="w")
    pd.testing.assert_frame_equal(fit.tidy(), plain.tidy())
    assert fit.rsquared == plain.rsquared and np.isnan(fit.llf) and "quasi" in str(fit.summary())


def test_the_variance_reaches_pickles_matrices_and_partitions():
    options = {"link": "log", "variance": "mu ^ 3"}
    fits = [
        pickle.loads(pickle.dumps(fitted(**options))),
        gd.from_matrix(DATA[["lag", "dis"]], DATA["y"], "quasi", weights=DATA["w"], **options),
        fitted(pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2), **options),
    ]
    for fit in fits:
        np.testing.assert_allclose(fit.bse, R.loc["log", "mu^3"].filter(like="bse"), rtol=2e-6)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        (r"variance='mu\^4'", lambda: fitted(variance="mu^4")),
        ("variance= belongs to family='quasi'", lambda: gd.glm("y ~ lag", DATA, "gamma", variance="mu")),
        ("link='inverse' does not suit", lambda: fitted(link="inverse", variance="mu(1-mu)")),
        ("positive values.*response y", lambda: fitted(DATA.assign(y=DATA["trend"]), variance="mu^2")),
        ("from 0 to 1.*response y", lambda: fitted(DATA.assign(y=DATA["sal"]), variance="mu(1-mu)")),
    ],
)
def test_bad_input(message, call):
    with pytest.raises(gd.GlmdiagError, match=message):
        call()
