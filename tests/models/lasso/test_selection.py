"""`selection()` and the searches, against the same call on fewer rows."""

import pickle
from functools import partial
from itertools import combinations

import numpy as np
import pytest

import glmdiag as gd
from tests.models.lasso.test_paths import frame

DATA = frame(20, 5).assign(g=["a", *np.resize(list("bcd"), 19)], k=np.arange(20) % 5)
DATA["y"] += 2 * (DATA["g"] != "b")
DATA.index = [f"c{i}" for i in range(20)]


@pytest.mark.parametrize(
    ("formula", "options", "by"),
    [
        ("y ~ . - k", {}, None),
        ("y ~ . - k", {}, "k"),
        ("I(y > 1) ~ . - k - g", {"family": "binomial", "l1_ratio": 0.5}, None),
        ("y ~ poly(x0, 3) + x1", {"scale": False}, None),
    ],
)
def test_each_line_is_the_same_call(formula, options, by):
    call = partial(gd.lasso, formula, lam=0.9, **options)
    fit, keys = call(DATA), DATA.index if by is None else DATA[by]
    changes, before = fit.selection(by=by), set(fit.selected)
    table = changes.table
    for label, line in table.iterrows():
        after = set(call(DATA[keys != label]).selected)
        # Without the baseline, the columns of g mean something else.
        recoded = {
            name for name in fit.params.index if name.startswith("g[") and np.asarray(keys == label)[0]
        }
        assert (
            set(line["entered"]) == after - before - recoded and set(line["left"]) == before - after - recoded
        )
    assert table["n_changes"].sum() == changes.terms["n_deletions"].sum() > 0
    assert pickle.loads(pickle.dumps(changes)).table.equals(table)
    assert f"for {np.count_nonzero(table['n_changes'])} of the {len(table)}" in " ".join(
        repr(changes).split()
    )


def test_learning_the_scaling_again_matters():
    data = frame(25, 30)
    fit = gd.lasso("y ~ .", data, lam=3)
    fresh, held = fit.selection().table, fit.selection(relearn=False).table
    case = (fresh["n_changes"] != held["n_changes"]).idxmax()
    for table, refit in ((fresh, fit.refit(drop=case, relearn=True)), (held, fit.refit(drop=case))):
        assert {*table["entered"][case], *table["left"][case]} == set(refit.selected) ^ set(fit.selected)
    assert fresh["n_changes"][case] != held["n_changes"][case]
    assert fit.refit(drop=case, relearn=True).params.equals(gd.lasso("y ~ .", data.drop(case), lam=3).params)
    assert fit.update(lam=5).params.equals(gd.lasso("y ~ .", data, lam=5).params)
    marks = sum(len(each.get_offsets()) for each in fit.selection().plot(label=0).collections[1:])
    assert marks == fresh["n_changes"].sum()


def test_fewest_against_enumeration():
    data = frame(14, 4, seed=3)
    fit = gd.lasso("y ~ .", data, lam=3, scale=False)
    found = fit.selection().fewest(["x0", "x1", "x2", "x3"], max_fraction=0.15)
    sets = [list(each) for size in (1, 2) for each in combinations(data.index, size)]
    switched = [set(fit.refit(drop=each).selected) ^ set(fit.selected) for each in sets]
    for term, line in found.iterrows():
        enough = [sorted(each) for each, terms in zip(sets, switched, strict=True) if term in terms]
        assert len(line["cases"]) == min(map(len, enough), default=0) and line["minimal"] == bool(enough)
        assert not enough or sorted(line["cases"]) in enough
    assert 2 in found["n_dropped"].dropna().tolist()
    with pytest.raises(gd.GlmdiagError, match="'Intercept' is not a penalised column"):
        fit.selection().fewest("Intercept")


def test_the_search_for_a_sign_passes_through_zero():
    data = gd.datasets.load("diabetes")
    found = gd.lasso("progression ~ .", data, lam=600).robustness("glucose")
    cases = found.cases["sign"]
    assert gd.lasso("progression ~ .", data.drop(cases), lam=600).params["glucose"] < 0
    assert gd.lasso("progression ~ .", data.drop(cases[: len(cases) // 2]), lam=600).params["glucose"] == 0
