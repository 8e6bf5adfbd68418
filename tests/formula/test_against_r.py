"""Model matrices against R's, for fitted and for new rows. model_matrices.R wrote the expected values."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from glmdiag.formula import Encoding, Environment, build_design

HERE = Path(__file__).parent
MODELS = json.loads((HERE / "model_matrices.json").read_text())["models"]
CASES = pd.read_csv(HERE / "cases.csv")
CASES["grade"] = pd.Categorical(CASES.grade, ["poor", "fair", "good", "best"], ordered=True)
FITTED, NEW = CASES.iloc[:60], CASES.iloc[30:]


def assert_probes(X, labels, want):
    got = CASES.loc[labels, ["probe1", "probe2"]].to_numpy().T @ X
    np.testing.assert_allclose(got, want, rtol=1e-9, atol=1e-9)


@pytest.mark.filterwarnings(
    "ignore:As in R, rows are dropped",
    "ignore:As a term",
    "ignore:band has levels",
    "ignore:grade is an ordered",
)
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model["formula"])
def test_model_matrix(model):
    dense = build_design(model["formula"], FITTED, Environment())
    assert len(dense.X) == model["n"]
    assert dense.X.flags.c_contiguous and dense.X.shape[1] == len(dense.names) == len(dense.term_of)
    assert_probes(dense.X, dense.labels, model["fitted"])
    if "offset" in model:
        assert dense.offset @ FITTED.probe1 == pytest.approx(model["offset"])

    sparse = build_design(model["formula"], FITTED, Environment(), sparse=True)
    assert sparse.X.has_canonical_format
    np.testing.assert_array_equal(sparse.X.toarray(), dense.X)

    encoding = Encoding.from_state(pickle.loads(pickle.dumps(dense.encoding.to_state())))
    one_row = encoding.encode(FITTED.loc[dense.labels[-1:]].to_dict("list"))
    np.testing.assert_allclose(one_row.X, dense.X[-1:], rtol=1e-12, atol=1e-13)
    if "new" in model and "- gap" not in model["formula"]:  # unlike R, new rows need no removed variable
        new = encoding.encode(NEW)
        assert_probes(new.X, new.labels[new.complete], model["new"])
