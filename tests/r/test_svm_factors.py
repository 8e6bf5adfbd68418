"""An SVM's codings of factors, against the values that svm_factors.R wrote and against reordered levels."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmdiag as gd

R = pd.read_csv(Path(__file__).with_name("svm_factors.csv"))
DATA = R[["x", "g", "h", "l", "y"]].assign(two=np.where(R["l"], "p", "q"))
DATA["o"] = pd.Categorical(DATA["h"], ordered=True)
REORDERED = DATA.assign(
    g=pd.Categorical(DATA["g"], list("bca")),
    two=pd.Categorical(DATA["two"], list("qp")),
    o=DATA["o"].cat.reorder_categories(list("vuw")),
)


@pytest.mark.parametrize("heading", R.filter(like="~").columns)
def test_e1071s_coding_gives_its_fit(heading):
    kernel, formula = heading.split(": ")
    fit = gd.svm(formula, DATA, kernel=kernel, C=2.0, coding="e1071")
    # libsvm holds its kernel matrix in single precision.
    np.testing.assert_allclose(fit.decision_function(), R[heading], atol=2e-5)


@pytest.mark.filterwarnings("ignore:o is an ordered categorical")
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
@pytest.mark.parametrize(
    "terms", ["x + g", "x + two", "x * two", "two + x:two", "x + o", "x * o", "x + C(g, Sum)"]
)
def test_the_warning_comes_just_where_the_order_of_levels_matters(terms, kernel):
    def gap(coding):
        fits = (gd.svm(f"y ~ {terms}", data, kernel=kernel, coding=coding) for data in (DATA, REORDERED))
        return np.abs(np.subtract(*(fit.decision_function() for fit in fits))).max()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        unset = gd.svm(f"y ~ {terms}", DATA, kernel=kernel)
    assert any("coding='full'" in str(each.message) for each in caught) == (gap("treatment") > 1e-8)
    assert unset.coding == "treatment" and gap("full") < 1e-8


@pytest.mark.parametrize("coding", ["treatment", "full", "e1071"])
def test_pickles_refits_and_new_rows_keep_the_coding(coding):
    fit = gd.svm("y ~ x * g + h", DATA, coding=coding)
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.coding == loaded.refit(drop=[0]).coding == coding and coding in str(loaded.summary())
    np.testing.assert_allclose(loaded.decision_function(DATA[:3]), fit.decision_function()[:3], atol=1e-10)


def test_an_unknown_coding():
    with pytest.raises(gd.GlmdiagError, match=r"coding='dummy'.*'full'"):
        gd.svm("y ~ x + g", DATA, coding="dummy")
