import dask
import numpy as np
import pandas as pd
import pytest

import glmdiag as gd
from tests.adapters.dask.helper import assert_same, both, from_parts, make_data, outcome, pieces, split

NAMED = [1305, 1001, 1150]


@pytest.fixture(scope="module", params=["linear", "cloglog"])
def fits(request):
    with dask.config.set(scheduler="sync"):
        if request.param == "linear":
            return both("y ~ x + z + I(2 * z) + g", weights="w", cluster="site")
        return both("hit ~ x + g + offset(z / 9)", "binomial", link="cloglog", cov="HC3")


def test_lazy_statistics(fits):
    ours, theirs = fits
    assert dask.is_dask_collection(ours.cooks_distance())
    assert_same(ours.augment(), theirs.augment())
    assert_same(ours.residuals("pearson"), theirs.residuals("pearson"))
    assert_same(ours.influence().to_frame(), theirs.influence().to_frame())
    for name in ("function", "dfbeta", "flagged", "cutoffs"):
        assert_same(getattr(ours.influence(), name), getattr(theirs.influence(), name))


def test_influence_on_targets(fits):
    new = make_data(1)[:3].dropna()
    targets = ["x", lambda b: b["x"] ** 2, gd.targets.t_statistic("x"), gd.targets.test_loss(new)]
    for h in targets:
        assert_same(*(fit.influence().on(h) for fit in fits), rtol=1e-7)
    assert_same(*(fit.influence().at(new) for fit in fits))


def test_an_aliased_target_is_refused():
    for fit in both("y ~ x + I(2 * x)"):
        with pytest.raises(gd.FitError, match="x is not identified"):
            fit.most_influential_subset(h="x", size=1)


def test_predictions_are_lazy_for_a_dask_frame(fits):
    (ours, theirs), new = fits, make_data(1).drop(columns=["y", "hit"])
    lazy = ours.predict(split(new))
    assert dask.is_dask_collection(lazy)
    assert_same(lazy, theirs.predict(new))
    assert_same(ours.decision_function(new), theirs.decision_function(new))
    with pytest.raises(gd.GlmdiagError, match="no column 'x'"):
        ours.predict(split(new.drop(columns="x")))


def test_exact_deletion_of_named_cases(fits):
    ours, theirs = fits
    for measure in ("cook", "likelihood", "margin"):
        expected = theirs.cooks_distance(exact=True, measure=measure)[NAMED]
        assert_same(ours.cooks_distance(exact=True, measure=measure, cases=NAMED), expected, rtol=1e-7)
    assert_same(ours.leave_one_out(NAMED), theirs.leave_one_out().loc[NAMED])
    refits = pd.DataFrame({case: theirs.params - theirs.refit(drop=case).params for case in NAMED}).T
    assert_same(ours.influence(exact=True, cases=NAMED).dfbeta, refits, rtol=1e-6)


def test_graphs_and_paths(fits):
    ours, theirs = (fit.case_influence_graph(NAMED) for fit in fits)
    assert_same(ours.at([0, 0.4]), theirs.at([0, 0.4]), rtol=1e-7)
    assert_same(ours.local_influence, theirs.local_influence)
    assert_same(ours.global_influence, theirs.global_influence, rtol=1e-6)
    assert_same(*(fit.case_weight_path(1150).params(0.3) for fit in fits))


def test_refits(fits):
    ours, theirs = (fit.refit(case_weights="k", drop=NAMED[0]).refit(drop=NAMED[1:]) for fit in fits)
    assert_same(ours.tidy(), theirs.tidy())
    assert_same(ours.cooks_distance(), theirs.cooks_distance())
    assert repr(ours) == repr(theirs)


def test_a_case_that_holds_up_the_rank():
    data = make_data()
    data.loc[1399, "g"] = "single"
    ours, theirs = both("count ~ x + g", "poisson", data=data.assign(count=data["count"] + 1))
    assert_same(ours.influence().status, theirs.influence().status)
    assert ours.influence(exact=True, cases=[1399, 1001]).status.tolist() == ["rank_lost", "ok"]
    assert "Without case 1399" in str(ours.summary())


@pytest.mark.parametrize("label", [1095, 7, "a"])
def test_labels_that_name_no_case(label):
    ours, theirs = both("y ~ x")
    assert outcome(lambda: ours.refit(drop=label)) == outcome(lambda: theirs.refit(drop=label))


def test_a_subset_drops_the_right_rows_where_labels_repeat():
    parts = [part.reset_index(drop=True) for part in pieces(make_data())]
    data, lazy = pd.concat(parts), from_parts(parts)
    fit = gd.lm("y ~ x + g", lazy)
    subset = fit.most_influential_subset(0.02, "x")
    rest = data.iloc[np.setdiff1d(np.arange(len(data)), subset.positions)]
    assert subset.after == pytest.approx(gd.lm("y ~ x + g", rest).params["x"], rel=1e-10)
    assert_same(gd.lm("y ~ z", lazy).refit(drop=subset).params, gd.lm("y ~ z", rest).params)
    located = [parts[k]["y"].iloc[row] for k, row in subset.locations.to_numpy()]
    assert located == data["y"].iloc[subset.positions].tolist()
    with pytest.raises(gd.DataError, match="more than one row is labelled 5"):
        fit.refit(drop=5)
    with pytest.raises(gd.DataError, match="found in other data"):
        gd.lm("y ~ z", lazy.assign(y=lazy.z + lazy["size"])).refit(drop=subset)


@pytest.fixture
def few_candidates(monkeypatch):
    monkeypatch.setattr("glmdiag.adapters.dask.subsets._SPARE_CANDIDATES", 20)


@pytest.mark.usefixtures("few_candidates")
@pytest.mark.parametrize(("method", "h"), [("linear", gd.targets.t_statistic("x")), ("greedy", "x")])
def test_subsets_are_those_in_memory(fits, method, h):
    ours, theirs = (
        fit.most_influential_subset(0.011, h, direction="decrease", method=method, effort=0) for fit in fits
    )
    assert sorted(ours.positions) == sorted(theirs.positions)
    for name in ("before", "after", "predicted_change", "superquantile"):
        assert_same(getattr(ours, name), getattr(theirs, name))
    assert_same(ours.refit.params, theirs.refit.params)
    assert str(ours) == str(theirs)


@pytest.mark.usefixtures("few_candidates")
def test_robustness_is_confirmed_by_refits_and_claims_no_proof():
    data = make_data()
    ours, theirs = (gd.lm("y ~ z", each).robustness("z") for each in (split(data, (0, 200, 400)), data))
    assert ours.table["lower_bound"].isna().all()
    assert ours.table["n_dropped"].tolist() == theirs.table["n_dropped"].tolist()
    assert_same(ours.table["fraction"], theirs.table["fraction"])
    without = gd.lm("y ~ z", data.drop(index=ours.cases["significance"]))
    assert_same(ours.table.loc["significance", "pvalue"], without.pvalues["z"])
    assert_same(ours.refit("significance").bse, without.bse)
