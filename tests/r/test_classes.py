"""Several classes, against nnet and e1071. classes.R wrote the values."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd

R = json.loads(Path(__file__).with_name("classes.json").read_text())
NUMBERS = np.arange(1, 179)
WINE = gd.datasets.load("wine").assign(w=1 + NUMBERS % 3, g=np.array(list("abc"))[NUMBERS % 4 % 3])
SOME = np.arange(1, 21) * 8 - 1


def test_the_multinomial_logit_is_nnets():
    fit, r = gd.multinom("cultivar ~ I(alcohol - 13) + malic_acid + g", WINE, weights="w"), R["multinom"]
    assert_allclose(fit.params, r["coef"], atol=2e-6)
    assert_allclose(fit.bse, r["se"], rtol=1e-6)
    assert_allclose([fit.deviance, fit.aic, fit.bic], [r["deviance"], r["aic"], r["bic"]], rtol=1e-9)
    assert_allclose(fit.predict(WINE.loc[SOME]), r["probabilities"], atol=1e-6)
    assert fit.predict(type="class").tolist() == r["classes"]
    assert_allclose(fit.params - fit.influence().dfbeta.loc[71], r["without_72"], atol=2e-6)
    nested = gd.anova(fit.update(". ~ I(alcohol - 13)"), fit).table.iloc[-1]
    assert_allclose(nested[["df", "statistic", "pvalue"]].astype(float), r["anova"], rtol=1e-6, atol=1e-10)
    assert_allclose(fit.drop1().table["statistic"], r["drop1"], rtol=1e-6)


@pytest.mark.parametrize("r", R["svm"], ids=lambda r: f"{r['kernel']} {r['class_weight']}")
def test_the_svm_is_e1071s(r):
    by_class = r["class_weight"] and dict(enumerate(r["class_weight"], 1))
    fit = gd.svm("cultivar ~ alcohol + hue + ash", WINE, kernel=r["kernel"], C=2, class_weight=by_class)
    assert_allclose(-fit.decision_function().loc[SOME], r["decision"], atol=2e-5)
    assert fit.predict().tolist() == r["classes"]
    assert fit.leave_one_out()["prediction"].tolist() == r["held_out"]
