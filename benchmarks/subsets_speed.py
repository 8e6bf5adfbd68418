"""The subset search at scale. Usage: subsets_speed.py [sign_flip] [million]"""

import numpy as np
from harness import best_of, header, make_data, row, run_chosen, seconds, times

import glmdiag as gd


def sign_flip():
    header("Fewest rows that flip a sign, least squares", "n", "p", "Rows found", "Proved at least", "Time")
    data = make_data(4000, 200)
    data["y"] = 0.125 * data["x0"] + data["x1"] + np.random.default_rng(0).normal(size=len(data))
    elapsed, result = best_of(1, lambda: gd.lm("y ~ .", data).robustness("x0", changes=["sign"]))
    row("4,000", 200, *result.table.loc["sign", ["n_dropped", "lower_bound"]], seconds(elapsed))


def million():
    header(
        "alpha = 0.01, n = 1,000,000, p = 10",
        "Family",
        "Fit",
        "Search",
        "Ratio",
        "Change",
        "Linear method's change",
    )
    data = make_data(10**6, 10)
    for family in ("gaussian", "binomial"):
        fitting, fit = best_of(3, gd.glm, "y ~ .", data, family)
        searching, found = best_of(1, fit.most_influential_subset, 0.01, "x0")
        linear = fit.most_influential_subset(0.01, "x0", method="linear")
        row(
            family,
            seconds(fitting),
            seconds(searching),
            times(searching / fitting),
            f"{found.change:.6f}",
            f"{linear.change:.6f}",
        )


if __name__ == "__main__":
    run_chosen(sign_flip, million)
