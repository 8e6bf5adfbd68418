"""States hold plain contents only, and restore everything."""

import datetime
import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from statistics import fmean  # noqa: F401  (used by a formula)

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dateutil import tz
from scipy import sparse
from scipy.special import expit  # noqa: F401

from glmdiag.errors import UnsupportedError
from glmdiag.formula import Design, Encoding, design_from_matrix, index_from_state, index_to_state
from tests.formula.format_1 import FORMULAS, make_data
from tests.formula.helper import assert_same, design, restored, sample

DATA = sample()
FORMULA = (
    "g ~ poly(x, 2) * flag + cr(x, 3) + cut(x, 3) + C(k, Sum) + expit(np.log(x)) + I(x - fmean(x) * shift)"
)


def assert_plain(state):
    if type(state) is dict:
        state = [*state, *state.values()]
    if type(state) in (list, tuple):
        for item in state:
            assert_plain(item)
    elif type(state) is np.ndarray:
        assert state.dtype != object
    else:
        assert type(state) in (type(None), bool, int, float, str, bytes), type(state)


COLUMNS = {
    "int8": np.array([1, 2, 3], dtype="int8"),
    "nullable": pd.array([2**60 + 1, None, 3], dtype="Int64"),
    "boolean": pd.array([True, None, False]),
    "text": ["a", None, "b"],
    "string": pd.array(["a", None, "b"], dtype="string"),
    "objects": pd.Series([Decimal("1.5"), datetime.date(2024, 1, 2), (1, "a")], dtype=object),
    "object text": pd.Series(["a", "b", pd.NA], dtype=object),
    "stamps": pd.Series([pd.Timestamp("2024", tz="UTC"), pd.Timedelta(1), np.float32(2)], dtype=object),
    "ordered": pd.Categorical(["b", None, "a"], ["b", "c", "a"], ordered=True),
    "bins": pd.cut([1, 2, 3], 2),
    "dates": pd.date_range("2024", periods=3),
    "zoned": pd.date_range("2024", periods=3, tz="Europe/Paris"),
    "fixed zone": pd.to_datetime(["2024-01-01 00:00+05:30"] * 3),
    "named offset": pd.date_range(
        "2024", periods=3, tz=datetime.timezone(datetime.timedelta(hours=-8), "PST")
    ),
    "offset named as a zone": pd.date_range(
        "2024-07", periods=3, tz=datetime.timezone(datetime.timedelta(hours=1), "CET")
    ),
    "dateutil": pd.date_range("2024", periods=3, tz=tz.gettz("Europe/Paris")),
    "durations": pd.to_timedelta([1, None, 3], "D"),
    "periods": pd.period_range("2024", periods=3, freq="Q"),
    "intervals": pd.interval_range(0, 3),
    "arrow": pd.array([Decimal("1.5"), None, Decimal(2)], dtype=pd.ArrowDtype(pa.decimal128(5, 2))),
}
INDEXES = {name: pd.Index(values, name=name, tupleize_cols=False) for name, values in COLUMNS.items()}
INDEXES["range"] = pd.RangeIndex(9, 0, -3)
INDEXES["multi"] = pd.MultiIndex.from_arrays([COLUMNS["text"], COLUMNS["zoned"]], names=["a", 1])


@pytest.mark.parametrize("name", INDEXES)
def test_any_index(name):
    state = index_to_state(INDEXES[name])
    assert_plain(state)
    pd.testing.assert_index_equal(index_from_state(state), INDEXES[name], exact=True)


def test_the_frame_keeps_its_dtypes():
    frame = pd.DataFrame(COLUMNS).assign(thin=pd.arrays.SparseArray([0, 0, 1])).set_axis(INDEXES["multi"])
    frame = frame.rename(columns={"text": "string", "dates": 7})
    state = design("int8 ~ 1", frame).to_state()
    assert_plain(state)
    pd.testing.assert_frame_equal(Design.from_state(state).frame, frame)


@pytest.mark.parametrize("as_sparse", [False, True])
def test_a_design_comes_back_whole(as_sparse):
    shift = np.float64(0.5)  # noqa: F841
    built = design(FORMULA, DATA, weights="x", offset="y", cluster="k", subset=DATA.x > 1.5, sparse=as_sparse)
    state = built.to_state()
    assert_plain(state)
    back = Design.from_state(state)
    assert back.labels.equals(built.labels) and back.response.levels == built.response.levels
    for field in ("names", "term_of", "numeric", "weights", "offset", "cluster", "cluster_name", "rows"):
        np.testing.assert_array_equal(getattr(back, field), getattr(built, field))
    for X in (back.X, back.encoding.encode(DATA.loc[built.labels]).X):
        assert sparse.issparse(X) == as_sparse
        assert abs(X - built.X).max() < 1e-14


def test_a_matrix_design_comes_back_whole():
    built = design_from_matrix(DATA[["x", "k"]], DATA.g)
    assert_plain(built.to_state())
    back = Design.from_state(built.to_state())
    assert_same(back, built)
    np.testing.assert_array_equal(back.encoding.encode(DATA).X, built.X)


def test_in_a_new_process():
    shift = 2  # noqa: F841
    built = design(FORMULA, DATA)
    script = (
        "import pickle, sys; from glmdiag.formula import Design; "
        "d = Design.from_state(pickle.load(sys.stdin.buffer)); print(d.encoding.encode(d.frame).X.sum())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(built.to_state()))
    assert float(output) == pytest.approx(built.X.sum())


def test_a_function_that_cannot_be_named_is_refused():
    def double(values):
        return 2 * values

    with pytest.raises(UnsupportedError, match="'double'"):
        design("y ~ double(x)", DATA).to_state()


def test_a_state_from_a_later_release_is_refused():
    with pytest.raises(UnsupportedError, match="Upgrade"):
        Encoding.from_state(design("y ~ x", DATA).encoding.to_state() | {"version": 99})


class Tag:
    def __str__(self):
        return "tag"


@pytest.mark.parametrize(
    "values",
    [
        pd.date_range("2024", periods=3, tz=tz.tzoffset("X", -3600)),
        pd.date_range("2024", periods=3, tz=tz.tzutc()),
        pd.Categorical([Tag(), Tag(), None]),
        pd.arrays.SparseArray(np.array([Tag(), "a", "b"])),
        pd.array(["a", "b", "\udcff"], dtype="string[python]"),
    ],
)
def test_whatever_saves_loads(values):
    frame = pd.DataFrame({"y": [1, 2, 3], "odd": values}, pd.MultiIndex.from_arrays([values, [1, 2, 3]]))
    built = design("y ~ 1", frame)
    assert_plain(built.to_state())
    back = restored(built).frame
    for column in (back.odd, back.index.get_level_values(0)):
        assert list(map(str, column)) == list(map(str, values))


@pytest.fixture(scope="module")
def released():
    return pickle.loads(Path(__file__).with_name("format_1.pickle").read_bytes())


def test_time_zones_of_format_1(released):
    frame, want = Design.from_state(released["zones"]).frame, make_data()
    assert (frame.index == want.index).all() and str(frame.index.tz) == "UTC"
    for name in ("named", "utc", "offset", "file"):
        assert (frame[name].array == want[name].array).all()
        assert name == "named" or frame[name].dt.hour.tolist() == want[name].dt.hour.tolist()


@pytest.mark.parametrize("name", FORMULAS)
def test_a_design_of_format_1_encodes_rows_as_it_did(released, name):
    old = restored(Design.from_state(released[name]))
    np.testing.assert_allclose(old.encoding.encode(make_data()).X, old.X, rtol=1e-12)
    assert not old.precision.any()


def test_a_design_of_format_1_is_learnt_again(released):
    old, data = Design.from_state(released["spline"]), make_data()
    assert old.learnt == {"ns"}
    assert_same(old.relearnt(np.arange(12) > 1), design(old.formula, data[2:]))
    with pytest.raises(UnsupportedError, match="no longer gives"):  # the hour was that of a zone now lost
        Design.from_state(released["zones"]).relearnt(np.arange(12) > 1)
