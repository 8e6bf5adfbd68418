"""Every kind of model, as a function from a data frame to a fit. A new model adds a line to `MODELS`."""

import re
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import statsmodels.api as sm

import glmdiag as gd
from tests.samples import sample


def recipe():
    """The model that docs/architecture.md builds, in the place where it would live."""
    module = sys.modules["glmdiag.models.huber.result"] = ModuleType("huber")
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), vars(module))
    return module


def data():
    frame = sample(n=30)
    rows = np.arange(30)
    frame = frame.assign(first=rows % 4, second=rows // 2 % 3, z=frame["a"] + np.cos(rows))
    frame["three"] = np.array(["p", "q", "r"])[np.digitize(frame["a"] + 2 * np.sin(5 * rows), [-0.6, 0.6])]
    return frame.assign(count=sample("poisson", 30)["y"] * frame["w"], binary=sample("binomial", 30)["y"])


def slopes(rows):
    return rows[["a", "b"]].corrwith(rows["y"])


def ordinary(rows):
    return sm.OLS(rows["y"], rows[["a", "b"]].assign(one=1.0)).fit()


def logistic(rows, weights):
    X = rows[["a", "b"]].assign(one=1.0)
    return sm.GLM(rows["binary"], X, sm.families.Binomial(), freq_weights=weights).fit(tol=1e-13)


# Nothing here is learnt from the rows, so that a refit and a new fit to fewer rows are the same.
MODELS = {
    "lm": partial(gd.lm, "y ~ a + b", weights="w"),
    "clustered": partial(gd.lm, "y ~ a + b", cluster="k"),
    "ridge": partial(gd.lm, "y ~ a + b", lam=2.0),
    "sparse": partial(gd.lm, "y ~ a + b", sparse=True),
    "logit": partial(gd.glm, "binary ~ a + b", family="binomial"),
    "probit": partial(gd.glm, "binary ~ a + b", family="binomial", link="probit", cov="HC3"),
    "firth": partial(gd.glm, "binary ~ a + b", family="binomial", firth=True, weights="w", offset="o"),
    "counts": partial(gd.glm, "count ~ a + b", family="negative_binomial", theta=4.0, offset="o"),
    "absorbed": partial(gd.lm, "y ~ a + b | first + second", weights="w", cluster="k"),
    "two stages": partial(gd.lm, "y ~ b | a ~ z + o", cov="HC1"),
    "two stages, absorbed": partial(gd.lm, "y ~ b | first | a ~ z", weights="w"),
    "poisson, absorbed": partial(gd.glm, "count ~ a + b | first + second", family="poisson", offset="o"),
    "linear svm": partial(gd.svm, "binary ~ a + b", scale=False, lam=8.0, weights="w"),
    "kernel svm": partial(gd.svm, "binary ~ a + b", scale=False, kernel="rbf"),
    "linear svm, three classes": partial(gd.svm, "three ~ a + b", scale=False, lam=2.0, weights="w"),
    "kernel svm, three classes": partial(gd.svm, "three ~ a + b", scale=False, kernel="rbf"),
    "multinomial": partial(gd.multinom, "three ~ a + b", weights="w"),
    "multinomial ridge": partial(gd.multinom, "three ~ a + b", lam=1.5, cluster="k", cov="HC1"),
    "lasso": partial(gd.lasso, "y ~ a + b + z", lam=1.5, scale=False, weights="w"),
    "logistic net": partial(
        gd.lasso, "binary ~ a + b", family="binomial", lam=0.4, l1_ratio=0.5, scale=False
    ),
    "quantile": partial(gd.rq, "y ~ a + b", tau=0.4, weights="w"),
    "quantile ridge": partial(gd.rq, "y ~ a + b", tau=0.77, lam=3.0, scale=False),
    "kernel svr": partial(gd.svr, "y ~ a + b", epsilon=0.3, kernel="rbf", scale=False, weights="w"),
    "function": partial(gd.from_function, slopes),
    "function with errors": partial(gd.from_function, ordinary),
    "function with weights": partial(gd.from_function, logistic),
    "recipe": partial(recipe().huber, "y ~ a + b"),
}
