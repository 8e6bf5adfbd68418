"""What every model must do. Each test runs on all of `MODELS`, or asserts the refusal where a capability is missing."""

import pickle
from contextlib import contextmanager
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmdiag as gd
from glmdiag.numerics.refitting import RefitPaths
from glmdiag.protocol import CAPABILITIES, Status
from glmdiag.results import storage
from glmdiag.results.estimates import record_of
from glmdiag.results.fit import Fit
from tests.contract.models import MODELS, data

DATA = data()
CASES = np.arange(len(DATA))
# A fit with kinks warns where its derivatives vanish, which is no breach.
pytestmark = pytest.mark.filterwarnings("ignore:A small change of any one weight", "ignore:Without a penalty")


@pytest.fixture(params=MODELS, scope="module")
def fit_to(request):
    return MODELS[request.param]


@pytest.fixture(scope="module")
def fit(fit_to):
    return fit_to(DATA)


@pytest.fixture
def model(fit):
    return record_of(fit).model


@contextmanager
def needing(present, capability):
    """The block runs through if the capability is there, and otherwise must be refused by its name."""
    if present:
        yield
    else:
        with pytest.raises(gd.MissingCapabilityError, match=CAPABILITIES[capability]):
            yield


def answer(fit):
    """Numbers that pin a fit down."""
    return fit.params if record_of(fit).names else fit.decision_function(DATA)


def term(fit, column="a"):
    return record_of(fit).equations[0] + column


def target(fit):
    pair = {} if record_of(fit).model.classes is None else {"pair": "q vs p"}
    return term(fit) if record_of(fit).names else gd.targets.prediction(DATA[:1], **pair)


def value(fit):
    return (
        fit.params[term(fit)] if record_of(fit).names else fit.decision_function(DATA[:1]).to_numpy().flat[0]
    )


def same_shifts(model, ours, theirs, tol):
    assert ours.status.tolist() == theirs.status.tolist()
    assert_allclose(ours.coef(), theirs.coef(), atol=tol)
    if model.predictor:
        assert_allclose(ours.scores(slice(None)), theirs.scores(slice(None)), atol=tol)
        assert_allclose(ours.mean_square(), theirs.mean_square(), atol=tol)
        own = CASES[: len(ours.status)]
        assert_allclose(ours.score_of(own), theirs.score_of(own), atol=tol)


def test_every_stored_model_is_under_contract():
    classes = {resolve_name(f"glmdiag.{place}") for place in storage.KINDS.values()}
    assert {each for each in classes if issubclass(each, Fit)} <= {
        type(each(DATA)) for each in MODELS.values()
    }


@pytest.mark.parametrize("omega", [0.0, 0.4])
def test_paths_are_refits(model, omega):
    with needing(model.takes_weights or not omega, "weights"):
        ours, theirs = (each.at(CASES, np.full(30, omega)) for each in (model.paths(30), RefitPaths(model)))
        same_shifts(model, ours, theirs, 1e-7)


def test_deleted_groups_are_refits(model):
    sets = np.array_split(CASES, 7)
    same_shifts(model, model.paths(7).without(sets), RefitPaths(model).without(sets), 1e-7)


def test_derivatives_are_differences(fit, model):
    with needing(model.takes_weights, "weights"):
        differences = RefitPaths(model, step=1e-4)
        same_shifts(model, model.paths(30).slopes(CASES), differences.slopes(CASES), 2e-5)
        nudged = [value(fit.refit(case_weights=1 - 1e-5 * (each == CASES))) for each in CASES]
        assert_allclose(
            fit.influence().on(target(fit)) / 30, (value(fit) - np.array(nudged)) / 1e-5, atol=2e-5
        )


def test_a_t_statistics_derivative_is_its_difference(fit, model):
    with needing(model.wald, "wald"), needing(model.takes_weights or not model.wald, "weights"):
        ours = fit.influence().on(gd.targets.t_statistic(term(fit))) / 30
        nudged = [fit.refit(case_weights=1 - 1e-6 * (each == CASES)).tvalues[term(fit)] for each in CASES]
        assert_allclose(ours, (fit.tvalues[term(fit)] - np.array(nudged)) / 1e-6, atol=2e-4)


def test_weight_0_is_deletion(fit_to, fit, model):
    ours, theirs = fit.refit(drop=["c3", "c7"]), fit_to(DATA.drop(["c3", "c7"]))
    assert_allclose(answer(ours), answer(theirs), atol=1e-7)
    assert ours.nobs == theirs.nobs == 28
    with needing(model.wald, "wald"):
        assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-6)
    with needing(model.default_measure, "cook"):
        distances = ours.cooks_distance(exact=True)
        assert (distances[["c3", "c7"]] == 0).all()
        assert_allclose(distances.drop(["c3", "c7"]), theirs.cooks_distance(exact=True), atol=1e-7)


def test_weight_2_is_duplication(fit_to, fit, model):
    with needing(model.takes_weights, "weights"):
        ours = fit.refit(case_weights=1 + (CASES < 4))
        theirs = fit_to(pd.concat([DATA, DATA[:4]], ignore_index=True))
        assert_allclose(answer(ours), answer(theirs), atol=1e-7)
        assert ours.nobs == theirs.nobs == 34
        if model.wald:
            assert_allclose(ours.pvalues, theirs.pvalues, rtol=1e-6)


def test_labels_follow_their_rows(fit_to, fit, model):
    before = DATA.copy()
    shuffled = fit_to(DATA.sample(frac=1, random_state=0))
    for by in (None, "k"):
        ours, theirs = (each.influence(exact=True, by=by) for each in (fit, shuffled))
        assert ours.status.index.tolist() == (DATA.index.tolist() if by is None else list(range(9)))
        member = "cooks_distance" if model.default_measure else "dfbeta"
        assert_allclose(getattr(theirs, member).loc[ours.status.index], getattr(ours, member), atol=1e-7)
    assert fit.augment().index.equals(DATA.index)
    pd.testing.assert_frame_equal(DATA, before)


def test_a_fit_that_does_not_exist_has_a_status(model):
    empty = model.refit(CASES, np.zeros(30))
    shifts = model.paths(2).without([CASES, CASES[:1]])
    assert empty.status != Status.OK and shifts.status.tolist() == [empty.status, Status.OK]


def test_the_five_methods(fit_to, fit, model):
    assert "Most influential cases" in fit.summary().as_text() and repr(fit) and repr(fit.influence())
    subset = fit.most_influential_subset(h=target(fit), size=2)
    assert subset.after == pytest.approx(value(fit_to(DATA.drop(subset.cases))), abs=1e-7)
    assert subset.after >= max(value(fit.refit(drop=case)) for case in DATA.index) - 1e-9
    with needing(model.default_measure, "cook"):
        distances = fit.cooks_distance(exact=True)
        assert_allclose(fit.influence(exact=True).cooks_distance, distances)
        with needing(model.takes_weights, "weights"):
            assert_allclose(fit.case_influence_graph().at([0, 1]), np.c_[distances, np.zeros(30)], atol=1e-9)


@pytest.mark.filterwarnings("ignore:At least one refit warned of PerfectSeparation")  # sets that are tried
def test_findings_hold_for_the_same_call(fit_to, fit):
    with needing(record_of(fit).names, "coefficients"):
        b = term(fit, "b")
        found = fit.robustness(b, changes="sign", max_fraction=0.6)
        assert fit_to(DATA.drop(found.cases["sign"])).params[b] * fit.params[b] < 0
        assert "b" in gd.table([fit], cooks=True).as_text() and fit.tidy()["term"].tolist() == list(
            fit.params.index
        )
        assert found.plot() is not None


@pytest.mark.parametrize("by", [None, "k"])
def test_each_line_of_leave_out_is_the_same_call(fit_to, fit, model, by):
    left, keys = fit.leave_out(target(fit), by), DATA.index if by is None else DATA[by]
    table = left.table
    assert table.columns.tolist() == ["estimate", "se", "pvalue", "nobs", "status"]
    assert table.index.tolist() == keys.unique().tolist() and (table["status"] == "ok").all()
    for label, line in table[:9].iterrows():
        theirs = fit_to(DATA[keys != label])
        tests = [theirs.bse[term(fit)], theirs.pvalues[term(fit)]] if model.wald else [np.nan, np.nan]
        assert_allclose(line[:4].astype(float), [value(theirs), *tests, theirs.nobs], rtol=1e-6, atol=1e-7)
    assert "runs from" in " ".join(repr(left).split()) and repr(pickle.loads(pickle.dumps(left))) == repr(
        left
    )


def test_the_report(fit, tmp_path):
    assert "most" in fit.report(tmp_path / "report.html").read_text()


def test_pickling(fit, monkeypatch):
    monkeypatch.setitem(storage.KINDS, "huber", "models.huber.result:HuberResult")
    results = fit.refit(drop="c1"), fit.influence(by="k"), fit.most_influential_subset(h=target(fit), size=1)
    for result in results:
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert_allclose(answer(pickle.loads(pickle.dumps(fit))), answer(fit), rtol=1e-12)
