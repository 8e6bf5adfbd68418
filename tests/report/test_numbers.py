import numpy as np
import pandas as pd
import pytest

from glmdiag.report.numbers import count_of, format_column, format_number, format_pvalue, stars


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (0, "0"),
        (-0.0, "0"),
        (100.0, "100"),
        (9.99996, "10"),
        (-1794.342, "-1794"),
        (0.00012344, "0.0001234"),
        (1e-12, "1e-12"),
        (2.5e20, "2.5e+20"),
        (np.float32(0.1), "0.1"),
        (np.inf, "Inf"),
        (-np.inf, "-Inf"),
        (np.nan, "NA"),
        (pd.NA, "NA"),
    ],
)
def test_format_number(x, text):
    assert format_number(x) == text


def test_a_column_lines_up_and_keeps_three_digits_of_every_value():
    rng = np.random.default_rng(0)
    for _ in range(300):
        values = rng.normal(size=5) * 10.0 ** (rng.integers(-12, 12) + rng.integers(0, 5, size=5))
        texts = format_column(values)
        np.testing.assert_allclose([float(text) for text in texts], values, rtol=5.1e-3)
        assert len({len(text.partition(".")[2]) for text in texts}) == 1


def test_pvalues_and_stars():
    assert [format_pvalue(p) for p in (1, 0.5, 1e-5, 1e-17, None)] == [
        "1.00",
        "0.500",
        "1.00e-05",
        "<2e-16",
        "NA",
    ]
    assert [stars(p) for p in (0, 0.002, 0.049, 0.051, 0.11)] == ["***", "**", "*", ".", ""]


def test_count_of():
    assert [count_of(n, "case") for n in (0, 1, np.int64(1000))] == ["0 cases", "1 case", "1,000 cases"]
