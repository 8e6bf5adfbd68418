"""The subset search at scale. Usage: subsets_speed.py"""

from harness import best_of, header, make_data, row, run_chosen, seconds, times

import glmdiag as gd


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
    run_chosen(million)
