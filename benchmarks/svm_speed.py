"""Exact SVM influence against refitting with scikit-learn. Usage: svm_speed.py [distances] [large]"""

import numpy as np
from harness import best_of, header, in_new_process, make_data, row, run_chosen, seconds, times

import glmdiag as gd


def fit_and_distances(data, kernel):
    fit = gd.svm("y ~ .", data, kernel=kernel, scale=False)
    return fit, fit.cooks_distance()


def fit_and_areas(data, kernel):
    return gd.svm("y ~ .", data, kernel=kernel, scale=False).case_influence_graph().global_influence


def refitting(data, kernel, fit, distances):
    """The time to refit without each support vector, from seven refits; the kernel matrix is not charged."""
    from sklearn.metrics import pairwise_kernels
    from sklearn.svm import SVC

    gram, y = pairwise_kernels(data.drop(columns="y"), metric=kernel), data["y"].to_numpy()
    elapsed = []
    for case in [*fit.support[:6], distances.idxmax()]:
        rest = np.delete(np.arange(len(y)), case)
        peer = SVC(kernel="precomputed", tol=1e-6, cache_size=2000)
        elapsed.append(best_of(1, peer.fit, gram[rest][:, rest].copy(order="C"), y[rest])[0])
    moved = peer.decision_function(gram[:, rest]) - fit.decision_function()
    np.testing.assert_allclose(np.mean(moved**2), distances.max(), rtol=0.05)
    return np.median(elapsed) * len(fit.support)


def shipped(name, response):
    data = gd.datasets.load(name).dropna().reset_index(drop=True)
    X = data.drop(columns=response)
    X = X.loc[:, X.std() > 0]
    return ((X - X.mean()) / X.std()).assign(y=(data[response] > data[response].min()).astype(int))


def distances():
    header(
        "Fit and all exact distances",
        "Data",
        "Kernel",
        "n",
        "p",
        "glmdiag",
        "Refits",
        "Ratio",
        "Fit and global influence",
    )
    sizes = [
        ("linear", 2000, 10),
        ("linear", 5000, 10),
        ("linear", 2000, 50),
        ("rbf", 2000, 10),
        ("rbf", 5000, 10),
    ]
    problems = [("synthetic", kernel, make_data(n, p)) for kernel, n, p in sizes]
    for name, response in [("digits38", "digit"), ("breast_cancer", "target")]:
        problems += [(name, kernel, shipped(name, response)) for kernel in ("linear", "rbf")]
    # The linear SVM of these data is degenerate, and libsvm does not finish it in minutes.
    problems.append(("thornton_hiv", "rbf", shipped("thornton_hiv", "got")))
    for name, kernel, data in problems:
        mine, (fit, values) = best_of(5, fit_and_distances, data, kernel)
        areas, _ = best_of(3, fit_and_areas, data, kernel)
        theirs = refitting(data, kernel, fit, values)
        row(
            name,
            kernel,
            f"{len(data):,}",
            data.shape[1] - 1,
            seconds(mine),
            seconds(theirs),
            times(theirs / mine),
            seconds(areas),
        )


def time_large(n, kernel):
    fit_and_distances(make_data(200, 10), kernel)
    return best_of(1, fit_and_distances, make_data(n, 10), kernel)[0]


def large():
    header("Large problems, p = 10", "Kernel", "n", "Fit and all distances", "Peak MB")
    for kernel, n in [("linear", 100_000), ("rbf", 10_000)]:
        elapsed, peak = in_new_process(time_large, n, kernel)
        row(kernel, f"{n:,}", seconds(elapsed), f"{peak:,.0f}")


if __name__ == "__main__":
    run_chosen(distances, large)
