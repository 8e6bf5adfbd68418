"""The formula language: names, errors, and that no string breaks the parser."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmdiag.errors import DataError, FormulaError, GlmdiagWarning
from glmdiag.formula.syntax import parse_expression, quote
from tests.formula.helper import design, sample

DATA = sample()


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ x + g", "Intercept|x|g[T.north]|g[T.west]"),
        ("y ~ 0 + g", "g[east]|g[north]|g[west]"),
        ("y ~ x + flag:x", "Intercept|x|flag[T.True]:x"),
        ("y ~ I(x^2) + log( x )", "Intercept|I(x^2)|log( x )"),
        ("y ~ log(x) + log( x )", "Intercept|log(x)"),
        ("y ~ poly(x, 2) + scale(k)", "Intercept|poly(x, 2)[0]|poly(x, 2)[1]|scale(k)"),
        ("y ~ ordered(g) - 1 + 1", "Intercept|ordered(g).Linear|ordered(g).Quadratic"),
        ("y ~ cut(k, c(-Inf, 0.5, 4))", "Intercept|cut(k, c(-Inf, 0.5, 4))[T.(0.5,4]]"),
        ("y ~ x + # dose\n k", "Intercept|x|k"),
        ("log(x) ~ . - g - flag", "Intercept|y|k"),
    ],
)
def test_columns_are_named_as_typed(formula, names):
    assert design(formula, DATA).names == tuple(names.split("|"))


def test_an_interaction_is_named_as_typed_but_ordered_as_in_r():
    built = design("y ~ g + factor(k > 1):g", DATA)
    for name, column in zip(built.names[3:], built.X.T[3:], strict=True):
        level = name.rpartition("g[")[2][:-1]
        assert name.startswith("factor(k > 1)[T.True]:")
        np.testing.assert_array_equal(column, (DATA.k > 1) & (DATA.g == level))


def test_terms_and_numeric_columns_are_marked():
    built = design("y ~ poly(x, 2) + flag:k", DATA)
    assert built.term_of == ("Intercept", "poly(x, 2)", "poly(x, 2)", "flag:k", "flag:k")
    assert built.numeric.tolist() == [False, True, True, False, False]


@pytest.mark.parametrize(
    ("formula", "message", "piece"),
    [
        ("y ~ x + ", "ends too soon", ""),
        ("y ~ log(x + k", "never closed", "("),
        ("y ~ x k", "operator such as", "k"),
        ("y ~ x + X", "Did you mean 'x'", "X"),
        ("y ~ lgo(x)", "Did you mean 'log'", "lgo"),
        ("y ~ x + (1 | g)", "Random effects", "1 | g"),
        ("y ~ 2 * x", "use I", "2"),
        ("y ~ x^0.5", "whole number", "0.5"),
        ("y ~ 'x'", "backticks", "'x'"),
        ("y ~ d$x", "column alone", "$"),
        ("y ~ I(1 < x < 3)", "chained", "<"),
        ("y ~ g:offset(x)", "offset cannot", "offset(x)"),
        ("y ~ ns(x, dof = 3)", "takes x, df, knots", "ns(x, dof = 3)"),
        ("y ~ k + log(g)", "must hold numbers", "log(g)"),
        ("y ~ relevel(g, 'East')", "Did you mean 'east'", "relevel(g, 'East')"),
        ("y ~ poly(k, 5)", "distinct values", "poly(k, 5)"),
        ("y ~ I(k == c(1, 2))", "%in%", "k == c(1, 2)"),
        ("y ~ I(g < 'n')", "ordered factor", "g < 'n'"),
        ("y ~ mean(x)", "one value for each row", "mean(x)"),
        ("y ~ 0", "no terms", "0"),
        ("~ x", "has a response", "~"),
        ("y = x", "has a response", "y"),
        ("y ~ x ~ k", "not expected", "~"),
    ],
)
def test_an_error_underlines_the_faulty_piece(formula, message, piece):
    with pytest.raises(FormulaError, match=message) as caught:
        design(formula, DATA)
    *_, line, marks = str(caught.value).split("\n")
    assert line[marks.index("^") : len(marks)] == piece


def test_likely_slips_are_warned_of():
    with pytest.warns(GlmdiagWarning, match=r"I\(x\^2\)"):
        assert design("y ~ x + x^2", DATA).names == ("Intercept", "x")
    with pytest.warns(GlmdiagWarning, match="response y"):
        assert design("y ~ x + y", DATA).names == ("Intercept", "x")


@pytest.mark.parametrize("name", ["class", "C", "I", "np", "log", "T", "c", "lambda", "a.b", ".a", "größe"])
def test_a_column_may_share_a_name_with_anything(name):
    built = design(
        f"y ~ {name} + I(log({name})) + np.sqrt({name}) + C(flag)", DATA.rename(columns={"x": name})
    )
    np.testing.assert_allclose(built.X[:, 1:4].T, [DATA.x, np.log(DATA.x), np.sqrt(DATA.x)])


def test_odd_names_are_never_evaluated():
    names = ["1/0", "a`b\\", 0, "Intercept", "exit()", "a:b", "."]
    data = pd.DataFrame(np.random.default_rng(0).random((9, 8)), columns=["y", *names])
    built = design("y ~ .", data)
    assert built.names[:5] == ("Intercept", "`1/0`", "`a\\`b\\\\`", "`0`", "`Intercept`")
    np.testing.assert_array_equal(built.X[:, 1:], data[names])
    np.testing.assert_array_equal(built.encoding.encode(data).X, built.X)
    np.testing.assert_array_equal(design("y ~ 0 + Q(0) + Q('a:b')", data).X, data[[0, "a:b"]])


def test_thousands_of_terms():
    data = pd.DataFrame(np.random.default_rng(0).random((5, 3000))).add_prefix("x")
    total = " + ".join(data.columns[1:])
    np.testing.assert_array_equal(design(f"x0 ~ 0 + {total}", data).X, data.iloc[:, 1:])
    np.testing.assert_allclose(design(f"x0 ~ 0 + I({total})", data).X[:, 0], data.iloc[:, 1:].sum(axis=1))


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ " + "(" * 5000 + "x" + ")" * 5000,
        "y ~ I(" + "x * " * 5000 + "x)",
        "y ~ (" + " + ".join(f"I(x + {j})" for j in range(40)) + ")^40",
        "y ~ I(k %in% 1:1e12)",
        "y ~ poly(x, 1e9)",
        "y ~ I(x * 9^9^9^9)",
    ],
    ids=lambda formula: formula[:20],
)
def test_runaway_formulas_are_refused(formula):
    with pytest.raises(FormulaError):
        design(formula, DATA)


def test_a_fault_of_term_and_data_together_is_both_kinds_of_error():
    with pytest.raises(DataError, match=r"log\(k\) is infinite in 8 rows") as caught:
        design("y ~ log(k)", DATA)
    assert isinstance(caught.value, FormulaError)


@given(st.text(min_size=1))
@settings(derandomize=True, database=None, deadline=None)
def test_any_name_can_be_quoted(name):
    node = parse_expression(quote(name))
    assert (node.kind, node.value) == ("name", name)


ATOMS = [
    "x",
    "k",
    "g",
    "flag",
    "y",
    ".",
    "0",
    "1",
    "2",
    "1e308",
    "'east'",
    "TRUE",
    "NA",
    "NULL",
    "`x`",
    "Sum",
    "[]",
]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", ">", "==", "&", "|", ","]
CALLS = [
    "",
    "-",
    "!",
    "I",
    "Q",
    "C",
    "c",
    "log",
    "factor",
    "poly",
    "ns",
    "bs",
    "cr",
    "te",
    "cut",
    "scale",
    "offset",
]
CALLS += ["cbind", "ifelse", "mean", "relevel", "as.numeric", "interaction", "seq", "np.exp", "x.clip", "len"]
SOUP = st.lists(st.sampled_from([*ATOMS, *OPERATORS, *CALLS, *"()[]{}~='` "]), max_size=12).map("".join)
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds("{}({})".format, st.sampled_from(CALLS), st.lists(inner, max_size=3).map(", ".join))
    ),
    max_leaves=6,
)


@given(st.text() | (st.text() | SOUP | EXPRESSIONS).map("y ~ {}".format) | EXPRESSIONS.map("{} ~ x".format))
@settings(max_examples=1000, derandomize=True, database=None, deadline=None)
def test_any_string_gives_a_design_or_a_formula_error(formula):
    with warnings.catch_warnings(action="ignore", category=GlmdiagWarning):
        try:
            built = design(formula, DATA)
        except FormulaError:
            return
    assert built.X.shape == (len(built.labels), len(built.names))
    assert np.isfinite(built.X).all() and np.isfinite(built.response.values).all()
    np.testing.assert_allclose(built.encoding.encode(DATA.iloc[built.rows]).X, built.X, atol=1e-12)
