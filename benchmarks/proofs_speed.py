"""The rows found against the rows proved. Usage: proofs_speed.py [fewest] [furthest] [effort]"""

import numpy as np
import pandas as pd
from harness import best_of, header, in_new_process, make_data, row, run_chosen, seconds

import glmdiag as gd

load = gd.datasets.load


def cross_section(n, p, effect):
    data = make_data(n, p)
    data["y"] = effect * data["x0"] + np.random.default_rng(0).standard_t(5, n)
    return gd.lm("y ~ .", data)


def panel(states, years, effect, formula):
    rng, (state, year) = np.random.default_rng(0), np.divmod(np.arange(states * years), years)
    x0, x1, noise = rng.standard_t(5, (3, len(state)))
    y = effect * x0 + x1 + rng.standard_normal(states)[state] + 0.1 * year + noise
    return gd.lm(formula, pd.DataFrame({"state": state, "year": year, "x0": x0, "x1": x1, "y": y}))


TWO_WAY = "y ~ x0 + x1 + C(state) + C(year)"
PROBLEMS = {  # a fit, its term, and the groups
    "nsw": (lambda: gd.lm("re78 ~ treat", load("nsw")), "treat", None),
    "nsw, four controls": (
        lambda: gd.lm("re78 ~ treat + age + educ + re74 + re75", load("nsw")),
        "treat",
        None,
    ),
    "gov_transfers": (
        lambda: gd.lm("Support ~ Participation * Income_Centered", load("gov_transfers")),
        "Participation",
        None,
    ),
    "simulated, 12 columns": (lambda: cross_section(500, 12, 0.3), "x0", None),
    "simulated, 200 columns": (lambda: cross_section(4000, 200, 0.125), "x0", None),
    "simulated, one column": (lambda: cross_section(200_000, 1, 0.02), "x0", None),
    "simulated, 8 columns": (lambda: cross_section(200_000, 8, 0.02), "x0", None),
    "simulated panel, 180 x 22": (lambda: panel(180, 22, 0.1, TWO_WAY), "x0", None),
    "the same, whole states": (lambda: panel(180, 22, 0.1, TWO_WAY), "x0", "state"),
}


def _robustness(name, change, effort=1.0):
    make, term, by = PROBLEMS[name]
    fit = make()
    options = {"changes": change, "max_fraction": 0.25, "by": by, "effort": effort, "progress": False}
    elapsed, result = best_of(1, fit.robustness, term, **options)
    counts = result.table.loc[change, ["n_dropped", "lower_bound"]]
    return fit.nobs, *("none" if pd.isna(count) else f"{count:,.0f}" for count in counts), seconds(elapsed)


def fewest():
    header(
        "The fewest that make a change", "Data", "n", "Change", "Found", "Proved at least", "Time", "Peak MB"
    )
    for name in PROBLEMS:
        for change in ("sign", "significance", "both"):
            (n, *cells), peak = in_new_process(_robustness, name, change)
            row(name, f"{n:,}", change, *cells, f"{peak:,.0f}")


def furthest():
    header(
        "The largest decrease, alpha = 0.02", "Data", "Deleted", "Found", "Proved at most", "Optimal", "Time"
    )
    for name, (make, term, by) in PROBLEMS.items():
        options = {"direction": "decrease", "by": by, "progress": False}
        elapsed, found = best_of(1, make().most_influential_subset, 0.02, term, **options)
        sizes = (f"{size:.4g}" for size in (-found.change, found.upper_bound))
        row(name, f"{len(found.cases):,}", *sizes, "yes" if found.optimal else "", seconds(elapsed))


def effort():
    header("The sign, with 500 rows and 12 columns", "effort", "Found", "Proved at least", "Time")
    for each in (0.1, 1, 10):
        row(each, *_robustness("simulated, 12 columns", "sign", each)[1:])


if __name__ == "__main__":
    run_chosen(fewest, furthest, effort)
