"""Frames as people have them: the clean result, or an error that names the column."""

import datetime
import io
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmdiag as gd
from glmdiag.errors import DataError, GlmdiagError, GlmdiagWarning
from glmdiag.formula import design_from_matrix
from tests.formula.helper import assert_same, design, restored, sample

DATA = sample()
FORMULA = "y ~ x + I(k^2) + g + flag + C(k)"


def as_dictionary(data):
    table = pa.Table.from_pandas(data)
    return table.set_column(3, "g", table["g"].dictionary_encode())


FORMS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow dtypes": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "decimals": lambda d: d.assign(x=[Decimal(str(x)) for x in d.x]),
    "categories": lambda d: d.assign(g=pd.Categorical(d.g, ["closed", "east", "north", "west"])),
    "sparse": lambda d: d.astype({"x": pd.SparseDtype(float)}),
    "polars": pl.from_pandas,
    "polars types": lambda d: (  # by way of text, since polars 1.20 truncates the float 4.56 to 4.55
        pl.from_pandas(d).cast({"x": pl.String}).cast({"g": pl.Categorical, "x": pl.Decimal(8, 2)})
    ),
    "polars enum": lambda d: pl.from_pandas(d).cast({"g": pl.Enum(["east", "north", "west"])}),
    "arrow table": pa.Table.from_pandas,
    "arrow dictionary": as_dictionary,
    "arrow dictionary dtype": lambda d: as_dictionary(d).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow decimal": lambda d: d.astype({"x": "double[pyarrow]"}).astype(
        {"x": pd.ArrowDtype(pa.decimal128(8, 2))}
    ),
    "dict": lambda d: d.to_dict("list"),
    "records": lambda d: d.to_records(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(form):
    clean = design(FORMULA, DATA)
    assert_same(design(FORMULA, FORMS[form](DATA)), clean)
    np.testing.assert_allclose(clean.encoding.encode(FORMS[form](DATA)).X, clean.X)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_drops_its_incomplete_rows(form):
    holed = DATA.astype({"flag": object})
    for row, name in enumerate(DATA.columns):
        holed[name] = holed[name].mask(holed.index == row, None)
    built = design(FORMULA, FORMS[form](holed))
    assert_same(built, design(FORMULA, DATA.iloc[5:]))
    assert built.n_missing == 5 and built.rows.tolist() == built.labels.tolist() == list(range(5, 40))


def test_arrow_keeps_its_index_and_its_nulls():
    labelled = DATA.set_axis(np.arange(40)[::-1] ** 2)
    built = design("y ~ .", pa.Table.from_pandas(labelled))
    assert_same(built, design("y ~ .", DATA))
    assert built.labels.equals(labelled.index)
    groups = pa.chunked_array([[None, *DATA.g[1:]]]).dictionary_encode()
    assert design("y ~ x", DATA, cluster=groups).n_missing == 1
    assert design("y ~ g", {"y": DATA.y, "g": groups}).n_missing == 1


def test_integers_do_not_overflow_or_merge():
    small = DATA.assign(k=(DATA.k * 30).astype("int8"))
    np.testing.assert_array_equal(
        design("y ~ 0 + I(k * k) + np.square(k)", small).X.T, [(DATA.k * 30) ** 2] * 2
    )
    ids = (DATA.k + 2**60).astype("Int64").mask(DATA.index == 0)
    for data in (DATA.assign(k=ids), pl.from_pandas(DATA.assign(k=ids))):
        assert design("y ~ 0 + factor(k)", data).names[4] == f"factor(k)[{2**60 + 4}]"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{x:.2f}".replace(".", ",") for x in DATA.x], "numbers as text.*'1,"),
        ([*DATA.x[1:], "n/a"], "numbers as text.*'n/a'"),
        ([f" {k}" for k in DATA.k], "numbers as text"),
        ([f"${k},000" for k in DATA.k], "numbers as text"),
        ([f"{k}%" for k in DATA.k], "numbers as text"),
        (["n/a"] * 25 + list(DATA.x[:15]), "numbers as text"),
        ([f"2024-01-0{k + 1}" for k in DATA.k], "dates as text"),
        (pd.date_range("2024", periods=40), "holds dates"),
        (pd.date_range("2024", periods=40, tz="UTC"), "holds dates"),
        (pd.period_range("2024", periods=40, freq="M"), "holds dates"),
        ([datetime.date(2024, 1, k + 1) for k in DATA.k], "holds dates"),
        (pd.to_timedelta(DATA.k, "D"), "holds durations"),
        ([[k] for k in DATA.k], "holds lists"),
        (DATA.x * 1j, "holds complex"),
        ([f"p{i}" for i in range(40)], "looks like an ID"),
        ([np.inf, *DATA.x[1:]], "infinite in row 0"),
        ("same", "only the level 'same'"),
        (None, "missing in 40 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_doubtful_columns_are_refused_unless_removed(values, message):
    data = DATA.assign(odd=values)
    with pytest.raises(DataError, match=f"odd .*{message}"):
        design("y ~ .", data)
    if values is not None:
        assert_same(design("y ~ . - odd", data), design("y ~ .", DATA))


def test_a_refused_column_can_be_used_on_purpose():
    data = DATA.assign(code=DATA.k.astype(str), seen=pd.Timestamp("2024") + pd.to_timedelta(DATA.k, "D"))
    start = pd.Timestamp("2024")  # noqa: F841
    for term in ("as.numeric(code)", "I((seen - start).dt.days)", "I(seen.dt.day - 1)"):
        np.testing.assert_array_equal(design(f"y ~ 0 + {term}", data).X[:, 0], DATA.k)
    for term in ("factor(code)", "C(seen)"):
        np.testing.assert_array_equal(design(f"y ~ {term}", data).X, design("y ~ factor(k)", data).X)


def test_a_spreadsheets_csv():
    text = DATA.to_csv(index=False, sep=";", decimal=",")
    with pytest.raises(GlmdiagError, match="y;x;k;g;flag"):
        design("y ~ x", pd.read_csv(io.StringIO(text.replace(",", "."))))
    with pytest.raises(DataError, match="decimal="):
        design("y ~ x", pd.read_csv(io.StringIO(text), sep=";"))
    assert_same(design(FORMULA, pd.read_csv(io.StringIO(text), sep=";", decimal=",")), design(FORMULA, DATA))


def test_what_is_not_a_usable_frame():
    for data, message in [
        (DATA.iloc[:0], "no rows"),
        (DATA.to_numpy(), "must be a data frame"),
        (pl.from_pandas(DATA).lazy(), "collect"),
        ({"y": [1, 2], "x": [1, 2, 3]}, "one length"),
        (DATA.rename(columns={"k": "x"}), "2 columns named 'x'"),
        (DATA.set_index("x"), "is the index"),
    ]:
        with pytest.raises(GlmdiagError, match=message):
            design("y ~ x", data)


def test_likely_accidents_are_reported():
    with pytest.warns(GlmdiagWarning, match=r"sqrt\(k - 1\) is undefined in 8 rows"):
        assert design("y ~ sqrt(k - 1)", DATA).n_missing == 8
    with pytest.warns(GlmdiagWarning, match="note is missing in row 0"):
        assert design("y ~ . - note", DATA.assign(note=[None] + ["a"] * 39)).n_missing == 1
    for twin in ("east ", "EAST", "east.", "\uff45ast"):
        with pytest.warns(GlmdiagWarning, match="g has levels that differ only"):
            design("y ~ g", DATA.assign(g=[twin, *DATA.g[1:]]))
    with pytest.warns(GlmdiagWarning, match="index_col=0"):
        design("y ~ .", pd.read_csv(io.StringIO(DATA.to_csv())))
    with pytest.raises(DataError, match="x is missing in row 2"):
        design("y ~ x", DATA.assign(x=DATA.x.mask(DATA.index == 2)), missing="raise")
    with pytest.raises(DataError, match="constant"):
        design("y ~ standardize(x)", DATA.assign(x=0.1))


def test_a_level_found_only_in_dropped_rows_goes():
    data = DATA.assign(x=DATA.x.mask(DATA.g == "east"))
    assert design("y ~ x + g", data).names == ("Intercept", "x", "g[T.west]")


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (DATA.flag, (False, True)),
        (DATA.flag.astype("boolean"), (False, True)),
        (DATA.flag.map({False: "no", True: "Yes"}), ("no", "Yes")),
        (
            pd.Categorical(DATA.flag.map({False: "well", True: "ill"}), ["none", "well", "ill"]),
            ("well", "ill"),
        ),
    ],
)
def test_responses_with_levels(values, levels):
    data = DATA.assign(y=values)
    built = design("y ~ x", data)
    assert built.response.levels == levels and built.response.values.tolist() == DATA.flag.tolist()
    assert built.encoding.encode(data[DATA.flag], response=True).response.tolist() == [1] * 20


def test_other_responses():
    assert design("x > 0 ~ k", DATA).response.levels == (False, True)
    pair = design("cbind(k, 9 - k) ~ .", DATA)
    assert pair.response.name == "cbind(k, 9 - k)" and "k" not in pair.names
    np.testing.assert_array_equal(pair.response.values.T, [DATA.k, 9 - DATA.k])
    with pytest.raises(DataError, match="y holds numbers as text"):
        design("y ~ x", DATA.assign(y=DATA.flag.map({False: "0", True: "1"})))


def test_later_edits_do_not_reach_the_design():
    data = DATA.copy()
    built = design("y ~ x", data, weights="x", offset="x")
    data.loc[0, ["x", "y"]] = 99.0
    assert built.frame.equals(DATA) and built.response.values[0] == DATA.y[0]
    assert built.weights[0] == built.offset[0] == built.X[0, 1] == DATA.x[0]


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["float64", "float32", "int32"])
@pytest.mark.parametrize("gap", [False, True])
def test_plain_columns_are_copied_once(dtype, gap, monkeypatch):
    if pd.__version__.startswith("2."):  # otherwise the frame itself is copied, to keep later edits out
        monkeypatch.setattr(pd.options.mode, "copy_on_write", True)
    values = (np.random.default_rng(0).random((60_000, 20)) * 100).astype(dtype)
    data = (
        pd.DataFrame(values, copy=False)
        .add_prefix("x")
        .assign(y=np.r_[np.nan if gap else 0, np.ones(59_999)])
    )
    built, peak = peak_bytes(lambda: design("y ~ .", data))
    np.testing.assert_array_equal(built.X[:, 1:], values[int(gap) :])
    assert peak < 1.25 * built.X.nbytes


def test_many_levels_are_sparse_and_small():
    firm = np.arange(30_000) % 5000
    data = pd.DataFrame({"y": 1.0, "x": np.arange(30_000) + 1, "firm": firm})
    built, peak = peak_bytes(lambda: design("y ~ x + C(firm, Treatment(0))", data))
    assert built.X.shape == (30_000, 5001) and peak < 20e6
    np.testing.assert_array_equal(built.X @ np.r_[0, 0, 1:5000], firm)
    assert built.encoding.encode(data.head()).X.format == "csr"
    assert isinstance(design("y ~ factor(firm %% 50)", data).X, np.ndarray)


def test_a_matrix_too_large_is_refused_before_it_is_made(monkeypatch):
    monkeypatch.setenv("GLMDIAG_MEMORY_LIMIT_GB", "0.1")
    data = pd.DataFrame({"y": 1.0, "firm": np.arange(30_000) % 5000})
    with pytest.raises(DataError, match=r"limit of 0.1 GB.*factor\(firm\).*sparse=True"):
        design("y ~ factor(firm)", data, sparse=False)
    with pytest.raises(DataError, match="GB"):
        design("y ~ factor(firm):factor(-firm):factor(2 * firm)", data)


WORDS = np.where(DATA.flag, "better", "same")


@pytest.mark.parametrize(
    ("column", "levels"),
    [
        (pl.Series(WORDS, dtype=pl.Enum(["same", "better"])), ("same", "better")),
        (pl.Series(WORDS, dtype=pl.Categorical), ("better", "same")),
        (pa.DictionaryArray.from_arrays(DATA.flag.astype("int8"), ["same", "better"]), ("better", "same")),
        (pa.chunked_array([np.sort(WORDS)[::-1]]).dictionary_encode(), ("better", "same")),
    ],
)
def test_a_column_passed_alone_has_the_levels_that_it_has_in_a_frame(column, levels):
    frame = pl.DataFrame({"y": column}) if isinstance(column, pl.Series) else pa.table({"y": column})
    for built in (
        design("y ~ 1", frame),
        design("y ~ 1", {"y": column}),
        design_from_matrix(DATA[["x"]].set_axis(DATA.index + 5), column),
        design_from_matrix(DATA[["x"]], frame),
    ):
        assert built.response.levels == levels
        assert [levels[int(code)] for code in built.response.values] == pa.table(frame)["y"].to_pylist()


def test_integers_of_128_bits():
    data = pl.from_pandas(DATA).with_columns(
        pl.col("k").cast(pl.Int128), id=pl.Series([2**100 + j for j in range(39)] + [None], dtype=pl.Int128)
    )
    assert_same(restored(design(FORMULA, data)), design(FORMULA, DATA))
    assert design("y ~ x", data, cluster="id").cluster.max() == 38


@pytest.mark.parametrize(
    "values", [["2", "4", "5", "hatch"], ["1", "2", "3", "4+"], ["0", "1", "2", "3", "other"]]
)
def test_a_few_codes_and_a_word_are_a_factor(values):
    data = DATA.assign(doors=np.resize(values, 40))
    np.testing.assert_array_equal(design("y ~ doors", data).X, design("y ~ factor(doors)", data).X)


@pytest.mark.parametrize(
    "odd",
    [
        ".",
        "",
        "-",
        "?",
        "NA",
        "n/a",
        "N.A.",
        "#N/A",
        ".a",
        "missing",
        "Don't know",
        "not asked",
        "1,5",
        "2.5",
    ],
)
def test_codes_with_a_missing_value_mark_are_not(odd):
    with pytest.raises(DataError, match="numbers as text"):
        design("y ~ doors", DATA.assign(doors=np.resize(["2", "4", "5", "hatch", odd], 40)))


def test_labelled_columns_from_stata():
    file, data = io.BytesIO(), DATA.assign(arm=DATA.k.astype("int8") % 3, age=(DATA.k + 85).astype("int8"))
    labels = {"arm": {0: "placebo", 1: "low", 2: "high"}, "age": {89: "89 or older"}}
    data.to_stata(file, write_index=False, value_labels=labels)
    read = pd.read_stata(io.BytesIO(file.getvalue()))
    with pytest.warns(GlmdiagWarning, match=r"arm is an ordered.*factor\(arm, ordered = FALSE\)"):
        assert design("y ~ arm", read).names[1] == "arm.Linear"
    for term, frame in [
        ("age", read),
        ("as.numeric(age)", read),
        ("age", read.assign(age=read.age.cat.as_unordered())),
    ]:
        with pytest.warns(GlmdiagWarning, match="'89 or older'.*convert_categoricals=False"):
            design(f"y ~ {term}", frame)
    built = design("y ~ factor(arm, ordered = FALSE) + ordered(arm) + factor(age, ordered = FALSE)", read)
    assert built.names[1].endswith("[T.low]")
    assert design("y ~ 0 + arm", read).names[0] == "arm[placebo]"


@pytest.mark.parametrize("term", ["factor(arm)", "as.factor(arm)", "C(arm)"])
def test_wrapping_a_labelled_column_does_not_hide_its_polynomials(term):
    data = pd.DataFrame({"y": range(6), "arm": pd.Categorical(list("abcabc"), ordered=True)})
    with pytest.warns(gd.GlmdiagWarning, match=r"polynomial contrasts.*factor\(arm, ordered = FALSE\)"):
        gd.lm(f"y ~ {term}", data)
