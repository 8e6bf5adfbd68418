"""`gd.tune`'s own grid, its edges and the complexity along its curve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from tests.samples import sample, two_classes

DATA = sample(n=24)


def test_a_lassos_grid_starts_where_nothing_is_selected():
    def fit(lam, rows=DATA):
        return gd.lasso("y ~ a + b + k", rows, lam=lam, scale=False, weights="w")

    tuned = gd.tune(fit(1e4))
    table, top = tuned.table, tuned.table.index[-1]
    assert not fit(top).selected and fit(top * 0.999).selected
    losses = [
        (DATA["y"] - fit(tuned.lam, DATA.drop(case)).predict(DATA))[case] ** 2 / 2 for case in DATA.index
    ]
    assert table["loss"].min() == pytest.approx(np.average(losses, weights=DATA["w"]))
    assert table["complexity"].tolist() == [1 + len(fit(lam).selected) for lam in table.index]


@pytest.mark.parametrize("unit", [1e-5, 1.0, 1e5])
def test_the_grid_finds_a_ridges_penalty_in_any_units(unit):
    fit = gd.lm("y ~ a + b", DATA.assign(a=DATA["a"] * unit, b=DATA["b"] * unit))
    dense = gd.tune(fit, unit**2 * np.logspace(-2, 2, 30))
    assert gd.tune(fit).lam == pytest.approx(dense.lam, rel=0.6)


def test_an_svm_gets_a_grid():
    tuned = gd.tune(gd.svm("y ~ a + b", two_classes(30)), criterion="loss")
    assert tuned.table.index[0] < tuned.lam < tuned.table.index[-1]
    assert tuned.table["complexity"][tuned.lam] == tuned.fit.complexity()


@pytest.mark.parametrize(("grid", "edge"), [([1e-4, 1e-3], "largest"), ([1e3, 1e4, 1e5], "smallest")])
def test_a_best_value_at_an_edge_is_warned_of(grid, edge):
    with pytest.warns(gd.GlmdiagWarning, match=f"is the {edge} tried"):
        assert edge in repr(gd.tune(gd.lm("y ~ a + b", DATA), grid))


def test_no_penalty_is_no_edge_and_the_plot_puts_each_complexity_at_its_lam():
    tuned = gd.tune(gd.lm("y ~ a + b", DATA), [0, 100, 1000])
    traces = [gd.lm("y ~ a + b", DATA, lam=lam).influence().hat.sum() for lam in tuned.table.index]
    assert tuned.lam == 0
    assert_allclose(tuned.table["complexity"], traces)
    texts = tuned.plot().texts
    assert [text.xy[0] for text in texts] == [0, 100, 1000]
    assert_allclose([float(text.get_text()) for text in texts], traces, atol=0.05)
