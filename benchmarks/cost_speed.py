"""What diagnostics cost, in fits. Usage: cost_speed.py [deletion] [robustness] [growth] [first_svm]"""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from harness import best_of, header, make_data, row, run_chosen, seconds, times

import glmdiag as gd


def in_fits(name, work, n, p, family="binomial", **options):
    data = make_data(n, p)
    if family == "negative_binomial":
        data["y"] = np.random.default_rng(0).negative_binomial(2, 1 / (1 + np.exp(0.3 * data["x0"]) / 2))
    fit = partial(gd.glm, "y ~ .", data, family, **options)
    alone, both = best_of(5, fit)[0], best_of(3, lambda: work(fit()))[0]
    row(name, f"{n:,}", p, seconds(both), f"{both / alone:.3g}")


def deletion():
    header("The fit and every exact Cook's distance", "Model", "n", "p", "Time", "Fits")
    every_case = partial(in_fits, work=lambda fit: fit.cooks_distance(exact=True))
    for n, p in [(20_000, 10), (200_000, 10), (20_000, 30), (10_000, 100)]:
        every_case("logit", n=n, p=p)
    for link in ("probit", "cloglog"):
        every_case(link, n=20_000, p=10, link=link)
    every_case("negative binomial", n=20_000, p=10, family="negative_binomial")


def robustness():
    header("The fit and the robustness of a strong effect", "Model", "n", "p", "Time", "Fits")
    for n in (3_000, 30_000):
        in_fits("logit", lambda fit: fit.robustness("x0"), n, 5)


def of_three_classes(model, formula, data):
    noise = np.random.default_rng(1).logistic(size=len(data))
    return model(formula, data.assign(y=np.where(data["x1"] + noise > 1, 2, data["y"])))


def growth():
    logit = partial(gd.glm, family="binomial")
    calls = {
        'logit, `measure="likelihood"`': (logit, lambda fit, _: fit.cooks_distance(measure="likelihood")),
        'least squares, `measure="loss"`': (gd.lm, lambda fit, _: fit.cooks_distance(measure="loss")),
        "logit, `at(data, se=True)`": (logit, lambda fit, data: fit.influence().at(data, se=True)),
        "linear SVM, `suspect_labels()`": (gd.svm, lambda fit, _: fit.suspect_labels()),
        "linear SVM of three classes, `influence().to_frame()`": (
            partial(of_three_classes, gd.svm),
            lambda fit, _: fit.influence().to_frame(),
        ),
        'multinomial of three classes, `measure="loss"`': (
            partial(of_three_classes, gd.multinom),
            lambda fit, _: fit.cooks_distance(measure="loss"),
        ),
        "logistic lasso, `summary()`": (
            partial(gd.lasso, family="binomial", lam=20),
            lambda fit, _: fit.summary(),
        ),
    }
    samples = [make_data(n, 5) for n in (2_000, 20_000, 200_000)]
    header("The fit and one diagnostic, p = 5", "Work", "n = 2,000", "20,000", "200,000", "Last tenfold")
    for name, (fit, work) in calls.items():
        elapsed = [
            best_of(3, lambda f, w, data: w(f("y ~ .", data), data), fit, work, each)[0] for each in samples
        ]
        row(name, *map(seconds, elapsed), times(elapsed[2] / elapsed[1]))


def first_svm():
    program = "import glmdiag as gd; gd.svm('digit ~ .', gd.datasets.load('digits38'), kernel='rbf').cooks_distance()"
    header("A new process that fits an SVM and deletes every case", "First, compiling", "Later")
    with tempfile.TemporaryDirectory() as folder:
        run = partial(
            subprocess.run, [sys.executable, "-c", program], env=os.environ | {"NUMBA_CACHE_DIR": folder}
        )
        row(*(seconds(best_of(1, run, check=True, capture_output=True)[0]) for _ in range(2)))


if __name__ == "__main__":
    run_chosen(deletion, robustness, growth, first_svm)
