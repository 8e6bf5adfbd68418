import functools
import itertools
import operator

import numpy as np
import pandas as pd
import pytest

from glmdiag.adapters.dask.formula import Reader, learn_recipe
from glmdiag.errors import DataError
from glmdiag.formula import Environment, build_design


def recipe_of(formula, parts):
    reader = Reader.of(formula, parts[0].iloc[:0], Environment(), {}, frozenset())

    def reduce(function, combine):
        return functools.reduce(combine, map(function, parts))

    return learn_recipe(reader, reduce, missing="drop", sparse=None)[0]


def partitioned_matrix(formula, parts):
    recipe = recipe_of(formula, parts)
    return functools.reduce(
        operator.add, (recipe.design(recipe.reader.table(part)).X.tolist() for part in parts)
    )


@pytest.mark.parametrize("seed", range(5))
def test_where_the_data_are_cut_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    skewed, far = np.sort(rng.lognormal(0, 1.5, 300)), 1e6 + rng.normal(size=300)
    data = pd.DataFrame({"y": 1.0, "skewed": skewed, "far": far, "k": np.sort(rng.integers(0, 12, 300))})
    cuts = [0, 1, *np.sort(rng.integers(1, 300, 8)), 300]
    formula = "y ~ poly(skewed, 8) + poly(far, 3) + scale(far) + factor(k) + I(k >= mean(k))"
    ours = partitioned_matrix(formula, [data[start:stop] for start, stop in itertools.pairwise(cuts)])
    np.testing.assert_allclose(ours, build_design(formula, data, Environment()).X, atol=1e-8)


def test_level_examples_of_an_id_do_not_pile_up():
    data = pd.DataFrame({"y": 1.0, "id": np.arange(30_000)})
    with pytest.raises(DataError, match="over 20,000 levels"):
        partitioned_matrix("y ~ factor(id)", [data[:15_000], data[15_000:]])


def test_a_column_is_as_precise_as_its_roughest_partition():
    data = pd.DataFrame({"y": 1.0, "x": [1, 2, 3, 0.1, 4], "k": [1, 2, 3, 1, 2]}, dtype="float32")
    formula, parts = "y ~ x + k + factor(x) + I(x > 0.1) + scale(k)", [data[:2], data[2:4], data[4:]]
    blank, want = recipe_of(formula, parts).blank, build_design(formula, data, Environment())
    assert blank.names == want.names and blank.learnt == want.learnt == {"scale"}
    assert blank.precision.tolist() == want.precision.tolist() and blank.precision[1] > 0
