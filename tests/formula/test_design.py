"""Per-row arguments, groups, new rows and ready-made matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from glmdiag.errors import DataError, FormulaError
from glmdiag.formula import design_from_matrix, linear_combination
from tests.formula.helper import assert_same, design, sample

DATA = sample().set_axis([f"r{i}" for i in range(40)])
HOLED = DATA.assign(x=DATA.x.mask(DATA.index == "r3"))


def test_arguments_by_name_array_or_label():
    for form in (lambda name: name, lambda name: DATA[name].to_numpy(), lambda name: DATA[name][::-1]):
        built = design(
            "y ~ offset(k)", DATA, weights=form("x"), offset=form("x"), cluster=form("g"), subset=form("flag")
        )
        kept = DATA[DATA.flag]
        assert built.labels.equals(kept.index) and built.n_missing == 0
        np.testing.assert_array_equal(built.weights, kept.x)
        np.testing.assert_array_equal(built.offset, kept.k + kept.x)
        np.testing.assert_array_equal(built.cluster, kept.g.map({"east": 0, "north": 1, "west": 2}))


@pytest.mark.parametrize("argument", ["weights", "offset", "cluster"])
def test_a_missing_argument_drops_the_row(argument):
    built = design("y ~ k", HOLED, **{argument: "x"})
    assert built.labels.equals(DATA.index.drop("r3")) and built.n_missing == 1


def test_clusters_are_numbered_after_rows_are_dropped():
    built = design("y ~ x", DATA, cluster="k", subset=DATA.k != 1)
    assert set(built.cluster) == {0, 1, 2, 3} and built.cluster_name == "k"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "y"}, "weights='y' is negative"),
        ({"weights": np.zeros(40)}, "weights is 0"),
        ({"weights": np.full(40, np.inf)}, "weights is infinite"),
        ({"weights": "g"}, "must hold numbers"),
        ({"weights": "X"}, "Did you mean 'x'"),
        ({"weights": 2}, "one value per row"),
        ({"weights": np.ones((40, 2))}, "shape"),
        ({"offset": np.ones(39)}, "39 values"),
        ({"offset": pd.Series(np.ones(40))}, "matched by label"),
        ({"cluster": DATA.g.set_axis(["r0"] * 40)}, "repeats 'r0'"),
        ({"subset": "k"}, "True or False"),
        ({"subset": DATA.k > 9}, "no rows"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(DataError, match=message):
        design("y ~ x", DATA, **options)


def test_subset_comes_after_transforms_and_before_checks():
    built = design("y ~ scale(x) + offset(log(k))", DATA, subset=DATA.k > 0)
    np.testing.assert_array_equal(built.X, design("y ~ scale(x)", DATA).X[DATA.k > 0])


@pytest.mark.parametrize("index", [[0, 1] * 20, pd.MultiIndex.from_product([range(4), list("abcdefghij")])])
def test_any_index(index):
    data = HOLED.set_axis(index)
    built = design("y ~ x + g", data, weights=data.k)
    assert_same(built, design("y ~ x + g", HOLED))
    assert built.labels.equals(data.index.delete(3)) and built.weights.tolist() == DATA.k.drop("r3").tolist()


def test_row_order_does_not_matter():
    order = np.random.default_rng(1).permutation(40)
    formula = "y ~ poly(x, 2) * g + ns(x, 3) + factor(k)"
    np.testing.assert_allclose(
        design(formula, DATA.iloc[order]).X, design(formula, DATA).X[order], atol=1e-12
    )


def test_groups_and_case_values():
    built, kept = design("y ~ x", HOLED), DATA.drop("r3")
    for by in ("g", ["g"], DATA.g[::-1], kept.g, DATA.g.to_numpy(), kept.g.tolist()):
        codes, groups = built.groups(by)
        assert groups.tolist() == ["east", "north", "west"] and groups[codes].tolist() == kept.g.tolist()
    codes, groups = built.groups(["g", "flag"])
    assert groups.is_monotonic_increasing and groups.names == ["g", "flag"]
    assert groups[codes].tolist() == list(zip(kept.g, kept.flag, strict=True))
    for values in ("k", DATA.k[::-1], kept.k, DATA.k.to_numpy(), kept.k.tolist()):
        assert built.case_values(values, "c").tolist() == kept.k.tolist()
    with pytest.raises(DataError, match="by='x' is missing in row 'r3'"):
        design("y ~ k", HOLED).groups("x")
    with pytest.raises(DataError, match="c is missing or infinite"):
        built.case_values(np.full(39, np.nan), "c")


def test_new_rows():
    built = design("g ~ x + C(k) + offset(y)", DATA, weights="k", offset="x")
    new = built.encoding.encode(HOLED.astype({"k": "Int64"}).iloc[:6], response=True)
    assert new.labels.equals(DATA.index[:6]) and new.complete.tolist() == [True] * 3 + [False] + [True] * 2
    for got, want in [(new.X, built.X), (new.offset, built.offset), (new.weights, built.weights)]:
        np.testing.assert_array_equal(got, want[[0, 1, 2, 4, 5]])
    np.testing.assert_array_equal(new.response, built.response.values[[0, 1, 2, 4, 5]])
    assert built.encoding.encode(DATA.iloc[:0]).X.shape == (0, 6)
    assert built.encoding.encode({"x": None, "k": None, "y": 0}).complete.tolist() == [False]


def test_new_rows_take_the_training_levels():
    built = design("y ~ g", DATA)
    new = pd.DataFrame({"g": pd.Categorical(["west", "north"], ["west", "unused", "north"])})
    assert built.encoding.encode(new).X.tolist() == [[1, 0, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("side", "new", "message"),
    [
        ("g", {"g": "south"}, "'south'"),
        ("relevel(g, 'west')", {"g": "south"}, "'south'"),
        ("as.numeric(factor(g))", {"g": "south"}, "'south'"),
        ("factor(k)", {"k": 7}, "not in the fit: 7"),
        ("flag", {"flag": "yes"}, "'yes'"),
        ("x", {"x": "1,5"}, "'x' must hold numbers"),
        ("log(x)", {"x": 0}, "infinite"),
        ("x", {"X": 1}, "Did you mean 'X'"),
    ],
)
def test_bad_new_rows(side, new, message):
    with pytest.raises(DataError, match=message):
        design(f"y ~ {side}", DATA).encoding.encode(new)


def test_an_offset_array_is_unknown_for_new_rows():
    with pytest.raises(DataError, match=r"offset\(\.\.\.\)"):
        design("y ~ x", DATA, offset=DATA.k).encoding.encode(DATA)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix, sparse.csr_array, lambda frame: frame])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_matrix_gives_what_its_formula_does(form, intercept):
    X = form(HOLED[["x", "k"]])
    built = design_from_matrix(X, DATA.g, intercept=intercept, names=["x", "k"], weights=DATA.k[::-1])
    want = design(f"g ~ {int(intercept)} + x + k", HOLED, weights="k")
    new = built.encoding.encode((X, DATA.g), response=True)
    assert sparse.issparse(built.X) == sparse.issparse(new.X) == sparse.issparse(X)
    for matrix, response in ((built.X, built.response.values), (new.X, new.response)):
        np.testing.assert_array_equal(sparse.csr_array(matrix).toarray(), want.X)
        np.testing.assert_array_equal(response, want.response.values)
    assert (built.names, built.response.name, built.n_missing) == (want.names, "g", 1)
    assert built.labels.equals(want.labels) and built.weights.tolist() == want.weights.tolist()


def test_matrix_names_labels_and_new_rows():
    X = DATA[["x", "k"]]
    plain = design_from_matrix(X.to_numpy(), DATA[["k", "x"]].to_numpy(), labels=range(100, 140))
    assert plain.names == ("Intercept", "x0", "x1") and plain.labels[0] == 100
    assert plain.response.values.shape == (40, 2) and plain.encoding.encode([2, 3]).X.tolist() == [[1, 2, 3]]
    named = design_from_matrix(X, DATA.y[::-1])
    assert named.response.values.tolist() == DATA.y.tolist()
    np.testing.assert_array_equal(named.encoding.encode(DATA[["k", "g", "x"]]).X, named.X)


def test_bad_matrices():
    X, y = DATA[["x", "k"]].to_numpy(), DATA.y.to_numpy()
    for work, message in [
        (lambda: design_from_matrix(X, y[1:]), "39 values"),
        (lambda: design_from_matrix(DATA, y), "'g' of X must hold numbers"),
        (lambda: design_from_matrix(X, y, names=["a"]), "one name for each"),
        (lambda: design_from_matrix(X, y, names=["Intercept", "a"]), "intercept=False"),
        (lambda: design_from_matrix(sparse.csr_array(np.where(X == 4, np.inf, X)), y), "infinite in 8 rows"),
        (lambda: design_from_matrix(X, y).encoding.encode(np.ones((2, 3))), "3 columns"),
        (lambda: design_from_matrix(X, y).encoding.encode(X, response=True), "pair"),
    ]:
        with pytest.raises(DataError, match=message):
            work()


NAMES = ["a", "ab", "a - b", "g[T.x - y]", "I(a^2)", "`odd name`", "a:ab", "e", "h[T.2]", "h[T.3]"]


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("a - b", {"a - b": 1}),
        ("a - 2*ab", {"a": 1, "ab": -2}),
        ("-(a + ab)/2 + a", {"a": 0.5, "ab": -0.5}),
        ("g[T.x - y] + 0.5 * `odd name`", {"g[T.x - y]": 1, "`odd name`": 0.5}),
        ("g - a", {"g[T.x - y]": 1, "a": -1}),
        ("odd name", {"`odd name`": 1}),
        ("I(a^2)*1e-1 - a:ab - e", {"I(a^2)": 0.1, "a:ab": -1, "e": -1}),
    ],
)
def test_linear_combinations(text, weights):
    assert linear_combination(text, NAMES).tolist() == [weights.get(name, 0) for name in NAMES]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a + AB", "Did you mean 'ab'"),
        ("h", r"coefficients 'h\[T.2\]', 'h\[T.3\]'"),
        ("a * ab", "multiples"),
        ("a + 1", "multiples"),
        ("a - a", "other than 0"),
        ("a / 0", "finite"),
        ("", "ends too soon"),
    ],
)
def test_bad_linear_combinations(text, message):
    with pytest.raises(FormulaError, match=message):
        linear_combination(text, NAMES)
