"""One result of every kind that pickles, and the numbers that each must give when it is opened.

Each released format has a fixture beside this file, which is never rewritten. After raising the format's
version, write the new one with ``python -m tests.results.stored``. New kinds need no new version: name their
results as further arguments, and they get a fixture of their own.
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import glmdiag as gd
from glmdiag.results.storage import FORMAT_VERSION
from tests.samples import panel, sample, two_classes

FOLDER = Path(__file__).with_name("formats")
NEW = pd.DataFrame({"a": [0.3, -1.0], "b": [0.1, 0.5], "g": ["v", "u"], "o": 0.0})


def means(rows):
    return rows[["a", "y"]].mean()


def make_results():
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from sklearn.linear_model import Ridge

    counts, classes, binary = sample("poisson", 30), two_classes(24), sample("binomial", 30)
    counts.loc["c2", "a"] = np.nan
    binary.loc[binary["g"] == "w", "y"] = 1.0
    formula = "y ~ poly(b, 2) + scale(a) + g + I(2 * b) + offset(o)"
    glm = gd.glm(formula, counts, "quasipoisson", weights="w", cluster="k")
    lm = gd.lm("y ~ a + b", sample(n=30), cov="HC3")
    svm = gd.svm("y ~ a + b", classes, kernel="rbf", class_weight="balanced")
    lasso = gd.lasso("y ~ a + b + g", sample(n=30), lam=1, l1_ratio=0.9, weights="w").refit(drop="c2")
    X, whole = classes[["a", "b"]], sample("poisson", 30)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gd.SeparationWarning)
        separated = gd.glm("y ~ a + g", binary, "binomial")
        warnings.filterwarnings("ignore", "The two-way covariance has negative eigenvalues")
        warnings.filterwarnings("ignore", "The best lam")
        tuning = gd.tune(svm, lam=[0.1, 1])
        two_way = gd.glm("y ~ a", whole, "poisson", cluster=["k", "w"], ssc="fixest")
        grid = gd.tune(svm, C=[1, 10], gamma=[0.5, 1], criterion="auc")
        apart = gd.multinom("g ~ a + b", whole.assign(b=whole["b"] + 9 * (whole["g"] == "w")))
    several = gd.svm("g ~ a + b", whole, kernel="rbf", class_weight={"u": 2})
    median = gd.rq("y ~ a + b", sample(n=30), weights="w")
    two_stage = gd.lm("y ~ u | year | x ~ z1", panel(), cluster="firm")
    return {
        "glm": glm,
        "refit": glm.refit(drop=["c0"], case_weights="w"),
        "separated": separated,
        "firth": gd.glm("y ~ a + g", binary, "binomial", firth=True, offset="o / 2", subset="b > -2"),
        "sparse": gd.glm(
            "y ~ a * g", sample("poisson", 30), "negative_binomial", theta=3, lam=1, sparse=True
        ),
        "matrix": gd.from_matrix(X, classes["y"], "binomial", link="probit"),
        "adapted": gd.from_sklearn(Ridge().fit(X, X["a"] ** 2), X, X["a"] ** 2),
        "formula": gd.from_statsmodels(smf.glm("y ~ a + C(g)", whole, family=sm.families.Poisson()).fit()),
        "columns": gd.from_statsmodels(sm.OLS(whole["y"], whole[["a", "b"]].assign(one=1.0)).fit()),
        "svm": svm,
        "linear_svm": gd.svm("y ~ a + b", classes),
        "multiclass_svm": several,
        "multiclass_svm_path": several.case_weight_path("c3"),
        "multinom": gd.multinom("g ~ a + b", whole, weights="w", cluster="k").refit(drop="c2"),
        "separated_multinom": apart,
        "grid": grid,
        "rq": median,
        "kernel_rq": gd.rq("y ~ a + g", sample(n=30), 0.71, lam=0.5, kernel="rbf"),
        "svr": gd.svr("y ~ a + b", sample(n=30), epsilon=0.3).refit(drop="c2"),
        "rq_influence": median.influence(),
        "rq_path": median.case_weight_path(median.cooks_distance().idxmax()),
        "influence": glm.influence(exact=True, by="k", solver=gd.solvers.CG(tol=1e-11)),
        "svm_influence": svm.influence(),
        "graph": svm.case_influence_graph(["c1", "c3"], loss="logistic"),
        "path": lm.case_weight_path("c3"),
        "svm_path": svm.case_weight_path(svm.cooks_distance().idxmax()),
        "subset": lm.most_influential_subset(0.1, lambda b: b["a"] / b["b"]),
        "robustness": lm.robustness("b", max_fraction=0.4),
        "robust_target": glm.robustness(
            lambda b: b["scale(a)"] ** 2, null=0.01, changes="sign", by="k", max_fraction=0.3
        ),
        "poisson_panel": gd.glm("count ~ x | year^region", panel(120), "poisson").refit(drop=3),
        "leave_out": glm.leave_out("scale(a)", by="g"),
        "tests": lm.drop1(),
        "panel": two_stage,
        "panel_influence": two_stage.influence(),
        "first_stage": two_stage.first_stage(),
        "lasso": lasso,
        "lasso_influence": lasso.influence(),
        "lasso_path": lasso.case_weight_path("c3"),
        "lasso_selection": lasso.selection(by="k"),
        "guarantees": lm.guarantees(),
        "convergence": lm.influence_convergence([40, 80], repeats=3),
        "tuning": tuning,
        "function": gd.from_function(means, whole).refit(drop="c4"),
        "two_way": two_way,
        "jackknife": gd.glm("y ~ a + b", whole, "poisson", cluster="k", cov="jackknife"),
        "function_jackknife": gd.from_function(means, whole, cluster="k").refit(drop="c4"),
        "function_influence": gd.from_function(means, whole).influence(by="g"),
    }


def read_numbers(name, result):
    readers = {
        "separated": lambda fit: [fit.params, fit.bse, fit.predict(NEW), fit.fittedvalues],
        "columns": lambda fit: [fit.bse, fit.predict(NEW[["a", "b"]].assign(one=1.0)), fit.cooks_distance()],
        "influence": lambda each: [each.dfbeta, each.on("scale(a)")],
        "function": lambda fit: [fit.params, fit.influence().dfbeta],
        "function_jackknife": lambda fit: [fit.bse, fit.pvalues],
        "two_way": lambda fit: [fit.bse, fit.pvalues],
        "function_influence": lambda each: [each.dfbeta],
        "svm_influence": lambda each: [each.cooks_distance],
        "rq": lambda fit: [fit.params, fit.bse, fit.predict(NEW), fit.cooks_distance()],
        "multiclass_svm_path": lambda each: [each.breakpoints, each.decision_function(0.2)],
        "separated_multinom": lambda fit: [fit.params, fit.bse, fit.fittedvalues],
        "grid": lambda each: [each.table, each.gamma],
        "rq_influence": lambda each: [each.dfbeta],
        "rq_path": lambda each: [each.breakpoints, each.params(0.2)],
        "graph": lambda each: [each.global_influence, each.at(0.5)],
        "path": lambda each: [each.params(0.5)],
        "svm_path": lambda each: [each.decision_function(0.2)],
        "subset": lambda each: [each.positions, each.change, each.refit.params, each.curve],
        "robustness": lambda each: [each.table.astype(float), each.positions["sign"]],
        "leave_out": lambda each: [each.table.drop(columns="status"), each.intervals],
        "tests": lambda each: [each.table],
        "panel": lambda fit: [fit.params, fit.bse, fit.fittedvalues],
        "poisson_panel": lambda fit: [fit.params, fit.bse, fit.fixef()["year^region"]],
        "robust_target": lambda each: [each.table["estimate"]],
        "panel_influence": lambda each: [each.hat, each.dfbeta],
        "first_stage": lambda each: [each.table, each.coefficients],
        "lasso": lambda fit: [fit.params, fit.predict(NEW), fit.cooks_distance()],
        "lasso_influence": lambda each: [each.dfbeta],
        "lasso_path": lambda each: [each.breakpoints, each.params(0.5)],
        "lasso_selection": lambda each: [each.table["n_changes"], each.terms["n_deletions"]],
        "guarantees": lambda each: [each.p_star, each.kappa],
        "convergence": lambda each: [each.table, each.slope],
        "tuning": lambda each: [each.table, each.fit.dual],
    }
    values = readers.get(name, _read_fit)(result)
    return np.concatenate([np.ravel(np.asarray(each, float)) for each in values]).tolist()


def _read_fit(fit):
    errors = [fit.bse, fit.aic] if hasattr(fit, "bse") else [fit.dual]
    return [*errors, fit.decision_function(NEW), fit.cooks_distance(exact=True), fit.augment()[".cooksd"]]


def write_fixture(*names):
    results = {name: result for name, result in make_results().items() if name in names or not names}
    numbers = {name: read_numbers(name, result) for name, result in results.items()}
    with open(FOLDER / f"{'-'.join([str(FORMAT_VERSION), *names[:1]])}.pickle", "xb") as file:
        pickle.dump({"results": results, "numbers": numbers}, file, protocol=4)


if __name__ == "__main__":
    from tests.results import stored  # a function is stored by name, which must not be in __main__

    stored.write_fixture(*sys.argv[1:])
