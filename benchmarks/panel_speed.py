"""Absorbed effects, against one fit by pyfixest. Usage: panel_speed.py [least_squares] [poisson]"""

import warnings

import numpy as np
import pandas as pd
from harness import best_of, header, in_new_process, row, run_chosen, seconds, times

import glmdiag as gd

REGRESSORS = "y ~ x0 + x1 + x2"


def workers(n):
    """Ten rows a worker. `firm` and `product` are drawn anew for each row; an `employer` is seldom left."""
    rng = np.random.default_rng(2026)
    data = pd.DataFrame(rng.standard_normal((n, 3))).add_prefix("x").assign(worker=np.arange(n) // 10)
    usual = rng.zipf(1.15, n // 10) % (n // 30)
    data["employer"] = np.where(rng.random(n) < 0.01, rng.choice(usual, n), usual[data["worker"]])
    for name, count in {"year": 20, "firm": max(n // 333, 2), "product": n // 20}.items():
        data[name] = rng.integers(0, count, n)
    return data.assign(y=data["x0"] + np.sin(data["worker"]) + np.cos(data["firm"]) + rng.standard_t(5, n))


def every_deletion(effects, data, by=None):
    fit = gd.lm(f"{REGRESSORS} | {effects}", data, cluster="worker")
    influence = fit.influence(exact=True, by=by, progress=False)
    return fit.params["x0"], influence.dfbeta["x0"], influence.exact


def time_ours(effects, n):
    warnings.simplefilter("ignore")
    every_deletion(effects, workers(5_000))
    return best_of(2, every_deletion, effects, workers(n))


def least_squares():
    import pyfixest

    def theirs(rows):
        return pyfixest.feols(f"{REGRESSORS} | {effects}", rows, vcov={"CRV1": "worker"}).coef()["x0"]

    columns = "Fit and every row", "One pyfixest fit", "Ratio", "Exact", "Peak MB", "Fit and every worker"
    header("1,000,000 rows and 100,000 workers", "Other effects", *columns)
    data = workers(1_000_000)
    for others in (["year"], ["firm", "year"], ["employer", "year"], ["product"]):
        effects = " + ".join(["worker", *others])
        (mine, (slope, change, exact)), peak = in_new_process(time_ours, effects, len(data))
        top, cells = change.abs().idxmax(), ("", "")
        if others[0] == "employer":  # pyfixest's demeaning is too slow to time where few workers move
            without = gd.lm(f"{REGRESSORS} | {effects}", data.drop(top)).params["x0"]
        else:
            theirs(data[:50_000].assign(firm=data["year"], product=data["year"]))
            peer, without = best_of(2, theirs, data)[0], theirs(data.drop(top))
            cells = seconds(peer), times(mine / peer)
        np.testing.assert_allclose(change[top], slope - without, rtol=1e-3)
        groups = seconds(best_of(1, every_deletion, effects, data, "worker")[0]) if exact else ""
        levels = " and ".join(f"{data[name].nunique():,} {name}s" for name in others)
        row(
            levels,
            seconds(mine),
            *cells,
            "all" if exact else "leaders",
            f"{peak:,.0f}",
            groups,
        )


def flows():
    """Trade among 46 countries over 20 years; and the same rows as 7 periods of each of 6,046 people."""
    rng = np.random.default_rng(2026)
    data = pd.MultiIndex.from_product(map(range, (46, 46, 20)), names=["origin", "dest", "year"]).to_frame(
        index=False
    )
    n, size = len(data), rng.normal(0, 1.5, 46)
    data = data.assign(
        x=rng.standard_normal(n), rta=rng.binomial(1, 0.2, n), person=data.index // 7, period=data.index % 7
    )
    mean = np.exp(size[data["origin"]] + size[data["dest"]] + 0.3 * data["rta"] + rng.standard_normal(n))
    return data.assign(y=mean * (rng.random(n) > 0.2))


def poisson():
    import pyfixest

    header("Poisson fits to 42,320 rows", "Effects", "Levels", "glmdiag", "pyfixest", "Ratio")
    data = flows()
    for effects in ("person + period", "origin^year + dest^year + origin^dest"):
        formula = f"y ~ x + rta | {effects}"
        mine, ours = best_of(3, gd.glm, formula, data, "poisson", cov="HC1")
        peer, theirs = best_of(3, pyfixest.fepois, formula, data, vcov="hetero")
        np.testing.assert_allclose([ours.params, ours.bse], [theirs.coef(), theirs.se()], rtol=1e-4)
        levels = sum(map(len, ours.fixef().values()))
        row(f"`{effects}`", f"{levels:,}", seconds(mine), seconds(peer), times(mine / peer))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of singletons, and of approximate values
    run_chosen(least_squares, poisson)
