"""Where R and Python are apt to differ, R wins. r_functions.R wrote the expected values."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from glmdiag.errors import FormulaError, GlmdiagError, GlmdiagWarning
from tests.formula.helper import design, restored

R = json.loads(Path(__file__).with_name("r_functions.json").read_text())
DATA = pd.DataFrame(R["data"])


@pytest.mark.filterwarnings("ignore:As in R, rank", "ignore:.* is undefined", "ignore:.* is computed afresh")
@pytest.mark.parametrize("side", R["models"])
def test_as_r(side):
    built, want = design(f"y ~ {side}", DATA), R["models"][side]
    assert built.rows.tolist() == want["rows"]
    np.testing.assert_allclose(built.X, want["X"], rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(restored(built).encoding.encode(DATA).X, built.X)


@pytest.mark.parametrize("coding", R["codings"])
def test_codings_of_factors(coding):
    built = design(f"y ~ {R['coded']}", DATA, coding=coding)
    assert built.names[0] == "Intercept" and built.has_baseline == (coding == "e1071")
    np.testing.assert_allclose(built.X[:, 1:], R["codings"][coding]["X"], atol=1e-13)
    np.testing.assert_allclose(restored(built).encoding.encode(DATA[:1]).X, built.X[:1])


def test_whether_there_is_a_baseline():
    assert design("y ~ g", DATA).has_baseline and design("y ~ C(g, Sum)", DATA).has_baseline
    assert not any(design(formula, DATA).has_baseline for formula in ("y ~ x", "y ~ 0 + g", "y ~ x:g"))
    assert not design("y ~ g", DATA, coding="e1071").has_baseline
    with pytest.raises(GlmdiagError, match=r"coding='ful'.*'full'"):
        design("y ~ g", DATA, coding="ful")


def test_python_counts_from_zero():
    values = [2, 3]
    for vector in ("values", "[2, 3]", "np.sort(c(3, 2))", "I(values)"):
        np.testing.assert_array_equal(design(f"y ~ 0 + I(x * {vector}[1])", DATA).X[:, 0], DATA.x * values[1])
    with pytest.warns(GlmdiagWarning, match=r"range\(x\)\[0\] is read as the first"):
        built = design("y ~ 0 + I(x - range(x)[0])", DATA)
    assert built.encoding.encode({"x": 5}).X.item() == 4


def test_pythons_true_still_matches():
    for term in ("flag == 'True'", "flag %in% ['True']", "flag.astype(str) == TRUE"):
        np.testing.assert_array_equal(design(f"y ~ I({term})", DATA).X[:, 1], DATA.flag)


def test_a_new_value_finds_the_level_that_it_rounds_to():
    built = design("y ~ factor(k / 10)", DATA)
    assert built.encoding.encode({"k": 3.0000000000000004}).X.tolist() == [[1, 0, 1]]


def test_which_function_a_name_means():
    from scipy.stats import rankdata as rank

    def log(values):
        return values

    built = design("y ~ 0 + log(x) + base::log(k) + rank(x, 'dense')", DATA)
    np.testing.assert_allclose(built.X.T, [log(DATA.x), np.log(DATA.k), rank(DATA.x, "dense")])


def test_missing_values_that_get_a_rank_are_mentioned():
    with pytest.warns(GlmdiagWarning, match="ranks the 2 missing values"):
        design("y ~ rank(gap)", DATA)


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("I(x * range(x)[3])", "from 1 to 2"),
        ("I(x * c(1, 2)[c(0, 1)])", "from 1 to 2"),
        ("dplyr::lag(x)", "only base, stats, splines"),
        ("C(g, base = 5)", "base must be a whole number from 1 to 4"),
        ("C(g, contr.sum(3))", "for 3 levels"),
        ("C(g, sum, base = 2)", "takes no base"),
        ("C(g, Sum, base = 2)", "goes with one of R's"),
        ("rank(x, ties.method = 'random')", "ties.method"),
        ("ave(x, g, FUN = 2)", "FUN must be"),
    ],
)
def test_what_is_refused(side, message):
    with pytest.raises(FormulaError, match=message):
        design(f"y ~ {side}", DATA)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "quantile(x, 0.3, type = 6)",
            "quantile() takes x, probs, names, na.rm: got an unexpected keyword argument 'type'",
        ),
        ("mean(x, trim = 0.2)", "mean() takes x, na.rm: got an unexpected keyword argument 'trim'"),
        ("var(x, y)", "var() takes x, na.rm: too many positional arguments"),
        ("interaction(x, lex.order = TRUE)", "argument 'lex.order'"),
    ],
)
def test_an_argument_that_only_r_has_is_refused_by_name(call, message):
    with pytest.raises(FormulaError, match=re.escape(message)):
        design(f"y ~ I(x - {call})", DATA)
