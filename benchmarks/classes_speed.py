"""Several classes: the fit and every exact deletion. Usage: classes_speed.py [digits] [multinomial]

nnet is timed too if Rscript is on the path and has it.
"""

import numpy as np
from harness import best_of, header, make_data, r_prints, row, run_chosen, seconds, times

import glmdiag as gd

NNET = """d <- read.csv(commandArgs(TRUE)); d$y <- factor(d$y)
run <- function(...) nnet::multinom(y ~ ., trace = FALSE, ...)
full <- run(d); cat(system.time(for (i in 1:10) run(d[-i, ], Wts = full$wts))[["elapsed"]] / 10)"""


def digits():
    from sklearn.svm import SVC

    data = gd.datasets.load("digits")
    X, gamma = data.drop(columns="digit"), 0.1 / 16**2

    def ours():
        return gd.svm("digit ~ .", data, kernel="rbf", gamma=gamma, scale=False).cooks_distance()

    header("The RBF SVM of all ten digits", "glmdiag", "One scikit-learn fit", "Ratio")
    mine, theirs = best_of(5, ours)[0], best_of(5, SVC(gamma=gamma).fit, X, data["digit"])[0]
    row(seconds(mine), seconds(theirs), times(mine / theirs))


def multinomial():
    from sklearn.linear_model import LogisticRegression
    from statsmodels.discrete.discrete_model import MNLogit

    def ours(data):
        fit = gd.multinom("y ~ .", data)
        return fit, fit.influence().dfbeta

    def warm(peer, full, *rows):
        peer.coef_, peer.intercept_ = full.coef_.copy(), full.intercept_.copy()
        return best_of(1, peer.fit, *rows)[0]

    columns = "n", "p", "Classes", "glmdiag", "statsmodels", "Ratio", "scikit-learn", "Ratio", "nnet", "Ratio"
    header("The multinomial logit, against warm refits", *columns)
    for n, p, count in [(2_000, 10, 4), (20_000, 10, 4)]:
        data, rng = make_data(n, p), np.random.default_rng(0)
        utilities = data.iloc[:, :p].to_numpy() @ rng.normal(size=(p, count)) / p**0.5
        data["y"] = y = (utilities + rng.gumbel(size=(n, count))).argmax(axis=1)
        mine, (fit, dfbeta) = best_of(3, ours, data)
        X, start, options = fit.model_matrix.to_numpy(), fit.params.to_numpy(), {"C": np.inf, "tol": 1e-10}
        full, refits = LogisticRegression(solver="newton-cholesky", **options).fit(X[:, 1:], y), []
        peer = LogisticRegression(solver="newton-cholesky", warm_start=True, **options)
        for case in range(7):
            labels, rows = np.delete(y, case), np.delete(X, case, 0)
            elapsed, refit = best_of(1, MNLogit(labels, rows).fit, start, disp=0)
            np.testing.assert_allclose(
                dfbeta.iloc[case], start - refit.params.T.ravel(), rtol=1e-4, atol=1e-10
            )
            refits.append([elapsed, warm(peer, full, rows[:, 1:], labels)])
        peers = n * np.array([*np.median(refits, axis=0), r_prints(NNET, data) or np.nan])
        row(
            f"{n:,}",
            p,
            count,
            seconds(mine),
            *(text for each in peers for text in (seconds(each), times(each / mine))),
        )


if __name__ == "__main__":
    run_chosen(digits, multinomial)
