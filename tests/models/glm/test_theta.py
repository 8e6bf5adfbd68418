"""Theta against a dense profile likelihood that shares no code with the search.

`python -m tests.models.glm.test_theta 2000` checks that many samples.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import glmdiag as gd
from glmdiag.numerics.rows import Block

TWO_PEAKS = pd.DataFrame(
    {"k": [0] * 7 + [1, 0, 14, 0, 9, 0, 0, 22, 0, 0, 3, 5000, 5200], "t": [0] * 18 + [1] * 2}
)


def awkward(seed):
    """Few rows, or a few odd ones among many: outliers, excess zeros, and a tight group of large counts."""
    rng = np.random.default_rng(seed)
    n = rng.integers(6, 40) if seed % 5 else rng.integers(400, 900)
    x = rng.standard_t(rng.choice([2, 30]), n).clip(-6, 6)
    t = np.arange(n) < rng.integers(1, max(4, n // 8))
    theta, mu = 10 ** rng.uniform(-1.2, 2.5), np.exp(rng.uniform(-1, 4) + rng.uniform(0, 1) * x)
    k = rng.poisson(rng.gamma(theta, mu / theta)) * (rng.random(n) > rng.choice([0, 0, 0.1, 0.5]))
    if rng.random() < 0.6:
        k[t] = rng.poisson(10 ** rng.uniform(1, 5), t.sum())
    if rng.random() < 0.3:
        k[x.argmax()] = 10 ** rng.uniform(1, 4)
    data = pd.DataFrame({"k": k, "x": x, "t": t * 1.0, "w": rng.uniform(0.2, 3, n) if seed % 3 == 0 else 1.0})
    return data, rng.choice(["k ~ x", "k ~ t", "k ~ x + t"]), rng.choice([0, 0, 0, 0.5])


def log_likelihood(theta, mu, y, w):
    if np.isinf(theta):
        return w @ stats.poisson.logpmf(y, mu)
    ways = -special.betaln(theta, y + 1) - np.log(theta + y)
    return w @ (ways - theta * np.log1p(mu / theta) + special.xlogy(y, mu / (mu + theta)))


@np.errstate(all="ignore")
def dense_profile(X, y, w, lam):
    """The greatest penalised log-likelihood at each of many values of theta, by damped Newton steps."""
    ridge = np.diag(np.r_[0, np.full(X.shape[1] - 1, lam)])
    thetas, heights = np.geomspace(1e-3, 1e6, 250), []
    b = np.r_[np.log(y.mean()), np.zeros(X.shape[1] - 1)]
    for theta in thetas:

        def height(b, theta=theta):
            return log_likelihood(theta, np.exp(X @ b), y, w) - b @ ridge @ b / 2

        for _ in range(100):
            mu, now = np.exp(X @ b), height(b)
            gradient = X.T @ (w * theta * (y - mu) / (mu + theta)) - ridge @ b
            curvature = w * theta * mu * (y + theta) / (mu + theta) ** 2
            step = np.linalg.lstsq(X.T * curvature @ X + ridge, gradient, rcond=None)[0]
            if gradient @ step < 1e-9:
                break
            b = next((b + step / 2**k for k in range(40) if height(b + step / 2**k) >= now), b)
        heights.append(height(b))
    return thetas, np.array(heights)


def shortfall(seed):
    """How far the fit's likelihood is below the dense profile's best, and how many peaks that has."""
    data, formula, lam = awkward(seed)
    if not data["k"].any():
        return 0.0, 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gd.GlmdiagWarning)
        fit = gd.glm(formula, data, "negative_binomial", weights="w", lam=lam)
    y, w = data["k"].to_numpy(float), data["w"].to_numpy()
    ours = log_likelihood(fit.theta, fit.fittedvalues.to_numpy(), y, w)
    ours -= lam * (fit.params.iloc[1:] ** 2).sum() / 2
    heights = dense_profile(fit.model_matrix.to_numpy(), y, w, lam)[1]
    rises = np.r_[True, np.diff(heights) > -1e-7, False]
    return heights.max() - ours, np.count_nonzero(rises[:-1] & ~rises[1:])


def test_awkward_samples_reach_the_top_of_a_dense_profile():
    shortfalls, peaks = np.transpose([shortfall(seed) for seed in range(40)])
    assert shortfalls.max() < 1e-6
    assert np.count_nonzero(peaks > 1) >= 5


def test_a_finite_peak_beats_the_one_at_infinity():
    fit = gd.glm("k ~ t", TWO_PEAKS.assign(k=TWO_PEAKS["k"].replace(5200, 5001)), "negative_binomial")
    mu = fit.fittedvalues.to_numpy()
    y = mu + fit.residuals("response").to_numpy()
    assert np.sum((y - mu) ** 2 - y) < 0  # so the Poisson fit, which has the same means, is a local maximum
    thetas, heights = dense_profile(fit.model_matrix.to_numpy(), y.round(), np.ones(20), 0)
    assert fit.theta == pytest.approx(thetas[heights.argmax()], rel=0.05) and fit.llf >= heights.max()


@pytest.mark.parametrize("link", ["log", "sqrt", "identity"])
def test_two_groups_have_one_theta_under_every_link(link):
    fit = gd.glm("k ~ t", TWO_PEAKS, "negative_binomial", link=link)
    y, mu = TWO_PEAKS["k"].to_numpy(), TWO_PEAKS.groupby("t")["k"].transform("mean").to_numpy()
    thetas = np.geomspace(0.01, 1e4, 5000)
    heights = [log_likelihood(theta, mu, y, np.ones(20)) for theta in thetas]
    assert fit.theta == pytest.approx(thetas[np.argmax(heights)], rel=2e-3)
    around = [log_likelihood(fit.theta + step, mu, y, np.ones(20)) for step in (-1e-4, 0, 1e-4)]
    assert fit.theta_se == pytest.approx(1e-4 / np.sqrt(-np.diff(around, 2)[0]), rel=1e-4)


def test_separated_rows_leave_theta_to_the_rest():
    data = pd.concat([TWO_PEAKS, pd.DataFrame({"k": 0, "t": [2] * 3})], ignore_index=True)
    with pytest.warns(gd.SeparationWarning):
        fit = gd.glm("k ~ factor(t)", data, "negative_binomial")
    assert fit.theta == pytest.approx(gd.glm("k ~ t", TWO_PEAKS, "negative_binomial").theta, rel=1e-8)


def test_partitions_find_the_same_peak():
    dd = pytest.importorskip("dask.dataframe")
    fit = gd.glm("k ~ t", dd.from_pandas(TWO_PEAKS, npartitions=3), "negative_binomial")
    assert fit.theta == pytest.approx(gd.glm("k ~ t", TWO_PEAKS, "negative_binomial").theta, rel=1e-8)


def test_a_large_fit_rules_out_other_peaks_without_refitting(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 3))
    y = rng.poisson(rng.gamma(2, np.exp(1 + X @ [0.5, -0.3, 0]) / 2))
    sizes, reduce = [], Block.reduce
    monkeypatch.setattr(
        Block, "reduce", lambda rows, *a, **k: sizes.append(len(rows)) or reduce(rows, *a, **k)
    )
    assert gd.from_matrix(X, y, "negative_binomial").theta == pytest.approx(2, rel=0.05)
    assert sizes.count(len(y)) <= 25


if __name__ == "__main__":
    shortfalls, peaks = np.transpose([shortfall(seed) for seed in range(int(sys.argv[1]))])
    print(f"{np.sum(peaks > 1)} have several peaks; these fall short: {np.flatnonzero(~(shortfalls < 1e-6))}")
