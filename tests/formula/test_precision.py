"""Columns in single or half precision mean the decimals that they were rounded from."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from glmdiag.formula import design_from_matrix
from tests.formula.helper import assert_same, design, restored

DATA = pd.DataFrame({"y": np.arange(12.0), "x": [0.1, 0.2, 0.3, 0.7] * 3, "k": [1.0, 2, 100] * 4})
EPS = float(np.finfo(np.float32).eps)
FORMS = {
    **{name: DATA.astype(name) for name in ("float32", "float16", "Float32", "float[pyarrow]")},
    "polars": pl.from_pandas(DATA).cast(pl.Float32),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "side",
    [
        "factor(x)",
        "relevel(factor(x), '0.3') + factor(x, levels = c(0.7, 0.3, 0.2, 0.1))",
        "I(x == 0.1) + I(x > 0.1) + I(x <= 0.3) + I(0.7 > x) + I(-x < -0.2) + I(abs(x) != 0.3)",
        "I(x %in% c(0.1, 0.7))",
        "cut(x, c(0, 0.1, 0.3, 1)) + cut(x, c(0.1, 0.2, 0.7), right = FALSE, include.lowest = TRUE)",
        "I(k < 100.000001)",
    ],
)
def test_levels_and_comparisons_are_those_in_double_precision(form, side):
    built, want = restored(design(f"y ~ {side}", FORMS[form])), design(f"y ~ {side}", DATA)
    assert_same(built, want)
    for new in (DATA, FORMS[form], built.frame.astype("float64")):
        np.testing.assert_array_equal(built.encoding.encode(new).X, want.X)
    assert not built.precision.any()


def test_categories_of_single_precision():
    assert design("y ~ x", FORMS["float32"].astype({"x": "category"})).names[1] == "x[T.0.2]"


def test_each_column_knows_its_inputs_precision():
    data = FORMS["float32"].assign(z=DATA.x, half=DATA.x.astype("float16"))
    built = design("y ~ x + log(x) + k + log(k) + z + half + round(10 * x) + x:z + poly(x, 2)", data)
    half = float(np.finfo(np.float16).eps)
    assert restored(built).precision.tolist() == [0, EPS, EPS, 0, 0, 0, half, 0, EPS, EPS, EPS]
    assert design("y ~ I(k * 2^24)", data.assign(k=data.k * 2**24)).precision.tolist() == [0, EPS]


@pytest.mark.parametrize("form", [pd.DataFrame, np.array, sparse.csr_array])
def test_the_precision_of_a_matrix(form):
    assert design_from_matrix(form(FORMS["float32"][["x", "k"]]), DATA.y).precision.tolist() == [0, EPS, 0]
    assert not design_from_matrix(form(DATA[["x", "k"]]), DATA.y).precision.any()
