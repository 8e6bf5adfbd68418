"""Models too wide for a dense design. Usage: wide_speed.py [ridge] [fixed_effects]"""

import numpy as np
from harness import best_of, header, in_new_process, make_data, row, run_chosen, seconds, times
from scipy import sparse

import glmdiag as gd


def time_ridge(n, p, per_row):
    rng = np.random.default_rng(0)
    entries = rng.normal(size=n * per_row), rng.integers(p, size=n * per_row), per_row * np.arange(n + 1)
    X = sparse.csr_array(entries, shape=(n, p))
    y = X @ rng.normal(0, 0.3, p) + rng.logistic(size=n) > 0
    return best_of(1, lambda: gd.from_matrix(X, y, "binomial", lam=1.0).influence().on("x0"))[0]


def ridge():
    header(
        "Sparse ridge logistic: fit and influence on one coefficient",
        "n",
        "p",
        "Non-zeros a row",
        "Time",
        "Peak MB",
    )
    elapsed, peak = in_new_process(time_ridge, 200_000, 50_000, 20)
    row("200,000", "50,000", 20, seconds(elapsed), f"{peak:,.0f}")


def fixed_effects():
    from statsmodels.regression.linear_model import OLS

    header(
        "Least squares with 2,000 fixed effects: estimates and standard errors",
        "n",
        "glmdiag",
        "statsmodels",
        "Ratio",
    )
    data = make_data(20_000, 3).assign(firm=lambda d: [f"f{i % 2000}" for i in d.index])
    formula = "y ~ x0 + x1 + x2 + firm"
    mine, ours = best_of(3, lambda: gd.lm(formula, data).bse)
    theirs, peer = best_of(1, lambda: OLS.from_formula(formula, data).fit().bse)
    np.testing.assert_allclose(ours["x0"], peer["x0"], rtol=1e-8)
    row(f"{len(data):,}", seconds(mine), seconds(theirs), times(theirs / mine))


if __name__ == "__main__":
    run_chosen(ridge, fixed_effects)
