"""Bad input gets an error that names the argument or column, and a fix."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import glmdiag as gd
from tests.samples import sample, two_classes

DATA, CLASSES = sample(), two_classes()
GAPPY = DATA.assign(a=DATA["a"].mask(DATA.index == "c1"))
TWICE = DATA.set_axis([0, 1, *range(38)])


def lm(data=DATA, formula="y ~ a + b", **options):
    return gd.lm(formula, data, **options)


def svm(data=CLASSES, formula="y ~ a + b", **options):
    return gd.svm(formula, data, **options)


REFUSALS = {
    "Did you mean 'poisson'": lambda: gd.glm("y ~ a", DATA, "poison"),
    "link='logit' does not suit": lambda: gd.glm("y ~ a", DATA, "poisson", link="logit"),
    "Tweedie is not supported": lambda: gd.glm("y ~ a", DATA, sm.families.Tweedie()),
    "LogLog is not supported": lambda: gd.glm("y ~ a", DATA, "binomial", link=sm.families.links.LogLog()),
    "theta= belongs": lambda: gd.glm("y ~ a", DATA, "poisson", theta=2),
    "theta=-1": lambda: gd.glm("y ~ a", DATA, "negative_binomial", theta=-1),
    "lam=-1": lambda: lm(lam=-1),
    "cov='HC9'": lambda: lm(cov="HC9"),
    "ignores clusters": lambda: lm(cov="model", cluster="k"),
    "same cluster": lambda: lm(cluster=np.ones(40)),
    "response w has 2.0, 3.0": lambda: gd.glm("w ~ a", DATA, "binomial"),
    "response g has 3": lambda: gd.glm("g ~ a", DATA, "binomial"),
    "second column is failures": lambda: gd.glm("cbind(k, w - k) ~ a", DATA, "binomial"),
    "has two columns": lambda: lm(formula="cbind(k, w) ~ a"),
    "has the levels 'u'": lambda: lm(formula="g ~ a"),
    "counts of 0 or more": lambda: gd.glm("a ~ b", DATA, "poisson"),
    "positive values.*response k has 0": lambda: gd.glm("k ~ b", DATA, "Gamma"),
    "No coefficients were found": lambda: gd.glm("k ~ 0 + a", DATA, "poisson", link="identity"),
    "nothing to fit": lambda: lm(formula="y ~ 0 + I(0 * a)"),
    "needs drop=": lambda: lm().refit(),
    "no row is labelled 'C3'.*Did you mean 'c3'": lambda: lm().refit(drop="C3"),
    "no row is labelled 3": lambda: lm().case_weight_path(3),
    "'c1' is not in the fit": lambda: lm(GAPPY).refit(drop=["c1"]),
    "more than one row is labelled 1": lambda: lm(TWICE).case_influence_graph([1, 7]),
    "one row label": lambda: lm().case_weight_path(["c1", "c2"]),
    "case_weights is negative": lambda: lm().refit(case_weights="a"),
    "no case with positive weight": lambda: lm().refit(drop=DATA.index),
    "exact='yes'": lambda: lm().cooks_distance(exact="yes"),
    "n_jobs=0": lambda: lm().cooks_distance(n_jobs=0),
    "measure='cooks'": lambda: lm().cooks_distance(measure="cooks"),
    "loss= belongs": lambda: lm().cooks_distance(measure="cook", loss="hinge"),
    "needs a binary response": lambda: lm().cooks_distance(measure="classification"),
    "loss= failed on an array": lambda: svm().cooks_distance(loss=lambda m: max(1 - m, 0)),
    "omega=1.5": lambda: lm().case_influence_graph().at(1.5),
    "solver='lu'": lambda: lm().influence(solver="lu"),
    "describes single cases": lambda: lm().influence(by="k").hat,
    "h is required": lambda: lm().influence().on(None),
    "must be 3 finite numbers": lambda: lm().influence().on([1, 2]),
    "h failed with KeyError.'z'": lambda: lm().influence().on(lambda b: b["z"]),
    "must return one number": lambda: lm().influence().on(lambda b: b),
    "does not determine": lambda: lm(formula="y ~ a + I(2 * a)").influence().on("I(2 * a)"),
    "missing values in rows 'c1'": lambda: lm().influence().on(gd.targets.prediction(GAPPY)),
    "ignore lam and cov": lambda: lm(cov="HC1").conf_int(method="profile"),
    "Only an SVM's path": lambda: lm().case_weight_path("c1").verify(),
    "term=None": lambda: lm().plot("added_variable"),
    "kernel='sigmoid'": lambda: svm(kernel="sigmoid"),
    "Give only one": lambda: svm(lam=1, C=1),
    "lam=0": lambda: svm(lam=0),
    "gamma=1 has no effect": lambda: svm(gamma=1),
    "always has an intercept": lambda: svm(formula="y ~ 0 + a"),
    "takes no offset": lambda: svm(formula="y ~ a + offset(b)"),
    "at least one predictor": lambda: svm(formula="y ~ 1"),
    "40 different numbers.*gd.svr": lambda: svm(DATA, "a ~ b"),
    "leaves one class": lambda: svm(weights=(CLASSES["y"] == "yes") * 1.0),
    "class_weight=.*'no', 'yes'": lambda: svm(class_weight={"Yes": 2}),
    "needs named coefficients": lambda: svm(kernel="rbf").params,
    "needs standard errors": lambda: svm().influence().on(gd.targets.t_statistic("a")),
    "needs a covariance": lambda: svm().cooks_distance(measure="cook"),
    "hat needs a one-step": lambda: svm().influence().hat,
    "needs a Hessian": lambda: svm().influence().solve([1, 0, 0]),
    "two predictors": lambda: svm(formula="y ~ a").plot("boundary"),
    "holds a DataFrame": lambda: gd.table([lm(), pd.DataFrame()]),
    "flip='z'": lambda: gd.table([lm()], flip="z"),
    "lam is empty": lambda: gd.tune(lm(), lam=[]),
    "criterion='error' needs": lambda: gd.tune(lm(), lam=[1], criterion="error"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(gd.GlmdiagError, match=message):
        REFUSALS[message]()


@pytest.mark.parametrize(
    ("message", "work"),
    [
        ("whole numbers of successes", lambda: gd.glm("I(k / 9) ~ a", DATA, "binomial")),
        ("not counts", lambda: gd.glm("y ~ a", DATA, "poisson")),
        ("leverage 1", lambda: lm(formula="y ~ I(a == max(a))", cov="HC3").bse),
        ("do not depend on each other", lambda: lm(DATA.assign(b=DATA["a"])).predict(DATA)),
        ("no classifier", lambda: svm().refit(drop=CLASSES["y"] == "no")),
        (
            "ignores its predictors",
            lambda: svm(pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1] * 2, "y": [0, 1, 1, 0]})),
        ),
    ],
)
def test_warning_points_at_the_caller(message, work):
    with pytest.warns(gd.GlmdiagWarning, match=message) as caught:
        work()
    assert caught[0].filename == __file__
