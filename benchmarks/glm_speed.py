"""GLM diagnostics against statsmodels, glum and R. Usage: glm_speed.py [classical] [fit] [deletion]"""

import shutil
import subprocess
import tempfile
from importlib.util import find_spec

import numpy as np
from harness import best_of, header, in_new_process, make_data, row, run_chosen, seconds, times

MODELS = {"logistic": ("binomial", "logit"), "probit": ("binomial", "probit"), "Poisson": ("poisson", "log")}
R_CODE = """
args <- commandArgs(TRUE); n <- as.integer(args[2]); p <- as.integer(args[3])
data <- as.data.frame(matrix(readBin(args[1], "double", n * (p + 1)), n, byrow = TRUE))
names(data)[p + 1] <- "y"
family <- get(args[4])(link = args[5])
cat(system.time(influence.measures(glm(y ~ ., family, data)))[["elapsed"]])
"""


def statsmodels_family(model):
    from statsmodels.genmod import families

    link = families.links.Probit() if model == "probit" else None
    return families.Poisson() if model == "Poisson" else families.Binomial(link)


def ours(data, model):
    import glmdiag as gd

    family, link = MODELS[model]
    influence = gd.glm("y ~ .", data, family, link=link).influence()
    return influence.hat, influence.dfbetas, influence.cooks_distance


def by_statsmodels(data, model):
    from statsmodels.genmod.generalized_linear_model import GLM

    formula = "y ~ " + " + ".join(data.columns[:-1])
    fit = GLM.from_formula(formula, data, family=statsmodels_family(model)).fit()
    influence = fit.get_influence(observed=False)
    return influence.hat_matrix_diag, influence.dfbetas, influence.cooks_distance[0]


def time_classical(work, n, p, model):
    family = MODELS[model][0]
    work(make_data(1000, p, family), model)
    elapsed, (hat, *_) = best_of(2, work, make_data(n, p, family), model)
    return elapsed, float(np.max(hat))


def time_r(n, p, model):
    if not shutil.which("Rscript"):
        return "not installed"
    with tempfile.NamedTemporaryFile() as file:
        np.ascontiguousarray(make_data(n, p, MODELS[model][0]), float).tofile(file.name)
        command = [
            "Rscript",
            "-e",
            R_CODE.strip().replace("\n", ";"),
            file.name,
            str(n),
            str(p),
            *MODELS[model],
        ]
        return seconds(float(subprocess.check_output(command)))


def classical():
    header(
        "Fit, hat, Cook's distance and dfbetas",
        "Model",
        "n",
        "p",
        "glmdiag",
        "statsmodels",
        "Ratio",
        "Peak MB",
        "statsmodels' MB",
        "R",
    )
    sizes = [
        ("logistic", 10**5, 20),
        ("logistic", 10**6, 20),
        ("logistic", 10**5, 100),
        ("Poisson", 10**6, 20),
        ("probit", 10**6, 20),
    ]
    for model, n, p in sizes:
        (mine, hat), peak = in_new_process(time_classical, ours, n, p, model)
        (theirs, their_hat), their_peak = in_new_process(time_classical, by_statsmodels, n, p, model)
        np.testing.assert_allclose(hat, their_hat, rtol=1e-4)
        figures = seconds(mine), seconds(theirs), times(theirs / mine), f"{peak:,.0f}", f"{their_peak:,.0f}"
        row(model, f"{n:,}", p, *figures, time_r(n, p, model))


def fit():
    import glmdiag as gd

    if not find_spec("glum"):
        print("\nglum is not installed.")
        return
    from glum import GeneralizedLinearRegressor

    header("The logistic fit alone", "n", "p", "glmdiag", "glum")
    for n, p in [(10**6, 20), (10**5, 100)]:
        data = make_data(n, p)
        mine, result = best_of(3, gd.glm, "y ~ .", data, "binomial")
        peer = GeneralizedLinearRegressor(family="binomial", alpha=0)
        theirs, _ = best_of(3, peer.fit, data.drop(columns="y").to_numpy(), data["y"])
        np.testing.assert_allclose(result.params.iloc[1:], peer.coef_, atol=1e-3)
        row(f"{n:,}", p, seconds(mine), seconds(theirs))


def deletion():
    from statsmodels.genmod.generalized_linear_model import GLM

    import glmdiag as gd

    def exact(data, model):
        result = gd.glm("y ~ .", data, MODELS[model][0], link=MODELS[model][1])
        return result, result.influence(exact=True).dfbeta

    header("Exact deletion of every case", "Model", "n", "p", "glmdiag", "Warm refits", "Ratio")
    sizes = [(2_000, 10), (20_000, 10), (20_000, 30), (200_000, 10)]
    for model, n, p in [
        *(("logistic", *size) for size in sizes),
        ("Poisson", 20_000, 10),
        ("probit", 2_000, 10),
        ("probit", 20_000, 10),
    ]:
        data = make_data(n, p, MODELS[model][0])
        mine, (result, dfbeta) = best_of(3, exact, data, model)
        start, refits = result.params.to_numpy(), []
        for case in range(7):
            peer = GLM(
                data["y"].drop(case).to_numpy(),
                result.model_matrix.drop(case).to_numpy(),
                statsmodels_family(model),
            )
            elapsed, refit = best_of(1, peer.fit, start, method="newton")
            np.testing.assert_allclose(dfbeta.iloc[case], start - refit.params, rtol=1e-4, atol=1e-11)
            refits.append(elapsed)
        theirs = n * np.median(refits)
        row(model, f"{n:,}", p, seconds(mine), seconds(theirs), times(theirs / mine))


if __name__ == "__main__":
    run_chosen(classical, fit, deletion)
