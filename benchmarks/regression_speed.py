"""Every exact deletion of `rq` and `svr`, against refitting. Usage: regression_speed.py [median] [tube]

quantreg is timed too if Rscript is on the path and has it.
"""

from functools import partial

import numpy as np
from harness import best_of, header, make_data, r_prints, row, run_chosen, seconds, times

import glmdiag as gd

QUANTREG = """
d <- as.matrix(read.csv(commandArgs(TRUE)[1])); X <- cbind(1, d[, -ncol(d)]); y <- d[, ncol(d)]
each <- function(method) system.time(for (i in 1:20) quantreg::rq.fit(X[-i, ], y[-i], method = method))[["elapsed"]]
cat(min(sapply(c("br", "fn", "pfn"), each)) / 20)
"""


def regression_data(n, p):
    """Slopes of one half, and errors from t with five degrees of freedom."""
    X = make_data(n, p).drop(columns="y")
    return X.assign(y=X @ np.resize([0.5, -0.5], p) + np.random.default_rng(1).standard_t(5, n))


def fit_and_distances(fitter, data):
    fit = fitter("y ~ .", data, progress=False)
    return fit, fit.cooks_distance(progress=False)


def one_refit(peer, data, fit, distances, cases):
    """The median time of a few refits, the last of which checks the largest distance."""
    X, y, elapsed = data.drop(columns="y").to_numpy(), data["y"].to_numpy(), []
    for case in [*cases, distances.idxmax()]:
        elapsed.append(best_of(1, peer.fit, np.delete(X, case, 0), np.delete(y, case))[0])
    np.testing.assert_allclose(np.mean((peer.predict(X) - fit.fittedvalues) ** 2), distances.max(), rtol=0.05)
    return np.median(elapsed)


def median():
    from sklearn.linear_model import QuantileRegressor

    header(
        "Median: fit and all exact distances",
        "n",
        "p",
        "glmdiag",
        "scikit-learn",
        "Ratio",
        "quantreg",
        "Ratio",
    )
    for n, p in [(1000, 10), (5000, 10)]:
        data = regression_data(n, p)
        mine, found = best_of(5, fit_and_distances, gd.rq, data)
        refits = one_refit(QuantileRegressor(alpha=0), data, *found, [0, 1]), r_prints(QUANTREG, data)
        cells = [(seconds(n * each), times(n * each / mine)) if each else ("", "") for each in refits]
        row(f"{n:,}", p, seconds(mine), *cells[0], *cells[1])


def tube():
    from sklearn.svm import SVR

    header(
        "SVR: fit and all exact distances",
        "Kernel",
        "n",
        "p",
        "glmdiag",
        "Refits of support vectors",
        "Ratio",
    )
    for kernel, n, p in [("linear", 1000, 10), ("rbf", 1000, 5)]:
        data = regression_data(n, p)
        mine, (fit, distances) = best_of(
            5, fit_and_distances, partial(gd.svr, kernel=kernel, scale=False), data
        )
        peer = SVR(kernel=kernel, gamma="auto", tol=1e-4)
        theirs = len(fit.support) * one_refit(peer, data, fit, distances, fit.support[:6])
        row(kernel, f"{n:,}", p, seconds(mine), seconds(theirs), times(theirs / mine))


if __name__ == "__main__":
    run_chosen(median, tube)
