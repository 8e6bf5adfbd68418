"""patsy's spellings against patsy itself, and the caller's own names."""

import re
from math import log  # noqa: F401  (must not hide the formula's log)

import numpy as np
import pandas as pd
import patsy
import pytest

from glmdiag.errors import DataError, FormulaError, GlmdiagWarning
from tests.formula.helper import design, restored, sample

DATA, NEW = sample(), sample(seed=1).assign(x=lambda d: d.x.clip(1.5, 4.5))


class Shrink:
    def memorize_chunk(self, x, by=1):
        self.largest = x.max()

    def memorize_finish(self):
        pass

    def transform(self, x, by=1):
        return x / self.largest / by


shrink = patsy.stateful_transform(Shrink)


@pytest.mark.parametrize(
    "side",
    [
        "C(g) + x",
        "C(k)",
        "C(g, Treatment('west'))",
        "C(g, Treatment(reference=1))",
        "C(k, Treatment(3))",
        "C(g, levels=['west', 'north', 'east'])",
        "C(g, Sum)",
        "0 + C(g, Sum)",
        "C(g, Sum(omit='east'))",
        "C(g, Helmert) * x",
        "C(g, Diff)",
        "C(k, Poly)",
        "C(g, [[1, 0], [0, 2], [1, 1]])",
        "Q('x') + np.log(x) + np.power(x, 2) + I(x ** 3)",
        "(x + k) ** 2",
        "center(x) + standardize(k) + standardize(x, ddof=1)",
        "bs(x, df=5, include_intercept=True)",
        "bs(x, knots=[2, 3], degree=2, lower_bound=0, upper_bound=6)",
        "cr(x, df=4)",
        "cr(x, df=4, constraints='center')",
        "cc(x, df=4)",
        "te(cr(x, df=3), cc(k, df=3), constraints='center')",
        "I((x > 2) & ~flag)",
        "I(3 * k % 4) + I(3 * k // 2)",
        "np.where(x > 2, x, 0) + x.clip(2, 4) + np.maximum(x, 3)",
        "g.str.startswith('w')",
        "g.map({'east': 1, 'west': 5, 'north': 2})",
        "I((x > 2).astype(int))",
        "shrink(x, by=2)",
    ],
)
def test_as_patsy(side):
    want, built = patsy.dmatrix(side, DATA), design(f"y ~ {side}", DATA)
    assert list(built.names) == want.design_info.column_names
    np.testing.assert_allclose(built.X, want, atol=1e-12)
    np.testing.assert_allclose(built.encoding.encode(NEW).X, patsy.dmatrix(want.design_info, NEW), atol=1e-12)


def test_the_callers_functions_and_constants():
    knots, power = [2, 3], 2

    def scale(values):
        return values * 10

    built = design("y ~ 0 + scale(x) + log(x) + I(x^power) + ns(x, knots = knots)", DATA)
    np.testing.assert_allclose(built.X[:, :3].T, [scale(DATA.x), np.log(DATA.x), DATA.x**power])
    knots.append(4)
    np.testing.assert_array_equal(built.encoding.encode(DATA).X, built.X)
    assert set(built.encoding.memory.captured) == {"scale", "power", "knots"}


def test_a_stateful_transform_is_learnt():
    assert design("y ~ shrink(x)", DATA).learnt == {"shrink"}


def test_a_function_cannot_change_the_data():
    def spoil(values):
        values[:] = 0
        return values

    data = DATA.copy()
    built = design("y ~ 0 + spoil(x) + x", data)
    assert data.equals(DATA) and built.X.tolist() == [[0, x] for x in DATA.x]


def test_summaries_keep_their_training_values():
    built = design("y ~ 0 + I(x - mean(x)) + I(x - np.mean(x)) + I(x - x.mean())", DATA)
    np.testing.assert_allclose(built.encoding.encode({"x": 0}).X, [[-DATA.x.mean()] * 3])
    assert design("y ~ 0 + x.values + I(x * x.size)", DATA).encoding.encode({"x": 2}).X.tolist() == [[2, 80]]


@pytest.mark.parametrize(
    "term", ["dose", "log(dose)", "I(x * dose)", "np.add(x, dose)", "frame.x", "frame['x']"]
)
@pytest.mark.parametrize("kind", [np.array, list, lambda series: series])
def test_a_missing_column_is_not_replaced_by_a_callers_vector(term, kind):
    dose, frame = kind(DATA.x), DATA  # noqa: F841
    with pytest.raises(FormulaError, match="no column"):
        design(f"y ~ {term}", DATA)


def test_new_data_cannot_swap_columns_and_constants():
    power = 2
    encoding = design("y ~ 0 + I(x^power)", DATA).encoding
    assert encoding.encode({"x": 3, "power": 5}).X.item() == 3**power
    with pytest.raises(DataError, match="no column 'x'"):
        encoding.encode({"X": 3})


def test_missing_values_carry_through_python_unless_it_handles_them():
    data = DATA.assign(x=DATA.x.mask(DATA.index == 3))
    for term in [
        "I(x > 2)",
        "np.greater(x, 2)",
        "np.where(x > 2, 1, 0)",
        "center(x)",
        "cr(x, 3)",
        "shrink(x)",
    ]:
        assert design(f"y ~ {term}", data).labels.equals(DATA.index.drop(3))
    for term in ["x.fillna(0)", "np.isnan(x)", "np.where(np.isnan(x), 0, x)"]:
        assert design(f"y ~ {term}", data).n_missing == 0


def lag(values):
    return values.shift(1)


def impute(values):
    return values.fillna(values.mean())


def is_high(values):
    return np.where(values > 2, 1.0, 0.0)


def filled_and_compared(values, other):
    return values.fillna(0) * (other > 2)


GAPS = DATA.assign(x=DATA.x.mask(DATA.index.isin([3, 20])))


@pytest.mark.filterwarnings("ignore:.* is undefined")
@pytest.mark.parametrize(
    "term",
    [
        "x.shift(1)",
        "x.shift(-2).diff()",
        "x.ffill()",
        "x.interpolate()",
        "x.rolling(2, min_periods=1).mean()",
        "x.groupby(g).shift(1)",
        "x.groupby(g).transform('mean')",
        "x.combine_first(y)",
        "x.add(y, fill_value=0)",
        "y.where(flag, x)",
        "np.roll(x, 1)",
        "lag(x)",
        "impute(x)",
    ],
)
def test_a_term_is_missing_where_its_own_value_is(term):
    want = pd.Series(eval(term, globals(), dict(GAPS))).dropna()
    built = design(f"y ~ 0 + {term}", GAPS)
    assert built.labels.tolist() == want.index.tolist()
    np.testing.assert_allclose(built.X[:, 0], want)


@pytest.mark.filterwarnings("ignore:.* is undefined")
def test_comparing_a_missing_value_gives_a_missing_one():
    for term in (
        "is_high(x)",
        "x.gt(2)",
        "x.between(2, 3)",
        "np.digitize(x, [2])",
        "x.groupby(g).transform(is_high)",
    ):
        assert design(f"y ~ {term}", GAPS).labels.equals(DATA.index.drop([3, 20]))
    assert design("y ~ I(x.shift(1) > 2)", GAPS).labels.equals(DATA.index.drop([0, 4, 21]))
    with pytest.warns(GlmdiagWarning, match="gave a value in 2 rows where its input is missing"):
        assert design("y ~ filled_and_compared(y, x)", GAPS).n_missing == 2


def above_median(values):
    return values > values.median()


@pytest.mark.parametrize(
    "term",
    ["pd.qcut(x, 2, labels=False)", "x.rank()", "rank(x)", "ave(x, g)", "above_median(x)", "np.argsort(x)"],
)
def test_a_function_of_the_whole_column_is_not_recomputed_silently(term):
    encoding = restored(design(f"y ~ {term}", DATA)).encoding
    with pytest.warns(GlmdiagWarning, match=f"{re.escape(term)} depends on other rows"):
        encoding.encode(NEW)
