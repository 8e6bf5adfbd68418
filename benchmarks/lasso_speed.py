"""The lasso's fit and every exact deletion, against refits. Usage: lasso_speed.py [gaussian] [other_families]"""

import shutil
import subprocess
import tempfile

import numpy as np
import pandas as pd
from harness import best_of, header, row, run_chosen, seconds, times

import glmdiag as gd

R_CODE = """
a <- commandArgs(TRUE); n <- as.integer(a[2]); p <- as.integer(a[3])
m <- matrix(readBin(a[1], "double", n * (p + 1)), n, byrow = TRUE)
suppressMessages(library(glmnet))
x <- m[-1, 1:p]; y <- m[-1, p + 1]; lambda <- as.numeric(a[5]) / (n - 1)
refit <- function() suppressWarnings(glmnet(x, y, a[4], lambda = lambda, standardize = FALSE, thresh = 1e-12))
invisible(refit())
cat(system.time(for (i in 1:10) refit())[["elapsed"]] / 10)
"""


def make_data(n, p, family):
    """Ten of the columns matter."""
    rng = np.random.default_rng(2026)
    X = rng.standard_normal((n, p))
    signal = X[:, :10] @ np.resize([0.5, 0.5, -0.5, -0.5], 10)
    if family == "gaussian":
        y = signal + rng.standard_t(5, n)
    else:
        y = signal > rng.logistic(size=n) if family == "binomial" else rng.poisson(np.exp(signal / 3))
    return pd.DataFrame(X).add_prefix("x").assign(y=y * 1.0)


def every_deletion(data, family, lam):
    fit = gd.lasso("y ~ .", data, family, lam=lam, scale=False)
    return fit, fit.cooks_distance(progress=False)


def against_glmnet(data, family, lam, ours):
    """n times one refit, which is cold because glmnet takes no starting value."""
    if not shutil.which("Rscript"):
        return "not installed", ""
    with tempfile.NamedTemporaryFile() as file:
        np.ascontiguousarray(data, float).tofile(file.name)
        arguments = map(str, (file.name, len(data), data.shape[1] - 1, family, lam))
        done = subprocess.run(
            ["Rscript", "-e", R_CODE.strip().replace("\n", ";"), *arguments], capture_output=True
        )
    if done.returncode:
        return "not installed", ""
    return seconds(theirs := len(data) * float(done.stdout)), times(theirs / ours)


def warm_refit(X, y, lam, start):
    from sklearn.linear_model import Lasso

    model = Lasso(lam / len(y), warm_start=True, tol=1e-10, max_iter=100_000)
    model.coef_ = start.copy()
    return model.fit(X, y)


def gaussian():
    columns = "Selected", "Fit and every deletion", "scikit-learn, warm", "Ratio", "glmnet", "Ratio"
    header("Least squares; refits are n times the median of three", "n x p", *columns)
    for n, p, lam in ((5_000, 200, 100), (50_000, 50, 300), (200, 2_000, 30)):
        data = make_data(n, p, "gaussian")
        ours, (fit, distances) = best_of(3, every_deletion, data, "gaussian", lam)
        X, y, refits = data.drop(columns="y").to_numpy(), data["y"].to_numpy(), []
        for case in (distances.idxmax(), 0, 1):
            rest = np.delete(X, case, axis=0), np.delete(y, case)
            elapsed, model = best_of(2, warm_refit, *rest, lam, fit.params.to_numpy()[1:])
            assert np.isclose(distances[case], np.mean((model.predict(X) - fit.predict()) ** 2), 1e-2, 1e-12)
            refits.append(elapsed)
        theirs = n * np.median(refits)
        cells = (
            seconds(ours),
            seconds(theirs),
            times(theirs / ours),
            *against_glmnet(data, "gaussian", lam, ours),
        )
        row(f"{n:,} x {p:,}", len(fit.selected), *cells)


def other_families():
    header("Logistic and Poisson", "Family", "n x p", "Selected", "Fit and every deletion", "glmnet", "Ratio")
    for family, n, p, lam in (
        ("binomial", 1_000, 100, 15),
        ("poisson", 1_000, 100, 40),
        ("binomial", 200, 1_000, 10),
    ):
        data = make_data(n, p, family)
        ours, (fit, _) = best_of(2, every_deletion, data, family, lam)
        row(
            family,
            f"{n:,} x {p:,}",
            len(fit.selected),
            seconds(ours),
            *against_glmnet(data, family, lam, ours),
        )


if __name__ == "__main__":
    run_chosen(gaussian, other_families)
