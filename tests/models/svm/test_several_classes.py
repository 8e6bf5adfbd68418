"""One against one, against libsvm's refits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import glmdiag as gd
from tests.samples import several_classes, two_classes

DATA = several_classes(48, 4, spread=2)
X = DATA[["a", "b"]]
BY_CLASS = {"p": 1.37, "q": 0.71, "r": 1.13, "s": 1.9}


def libsvm(rows, **options):
    model = SVC(tol=1e-10, decision_function_shape="ovo", **{"gamma": 0.7, "C": 3} | options)
    return model.fit(rows[["a", "b"]], rows["y"])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_every_deletion_is_libsvms(kernel):
    gamma = {"gamma": 0.7} if kernel == "rbf" else {}
    fit = gd.svm("y ~ a + b", DATA, kernel=kernel, C=3, scale=False, class_weight=BY_CLASS, **gamma)
    full, *refits = (
        libsvm(DATA.drop(case), kernel=kernel, class_weight=BY_CLASS) for case in [[], *DATA.index]
    )
    changes = np.array([each.decision_function(X) - full.decision_function(X) for each in refits])
    assert_allclose(fit.cooks_distance(), np.square(changes).mean(axis=(1, 2)), rtol=1e-3, atol=1e-9)
    labels = np.array([each.predict(X) for each in refits])
    assert_allclose(fit.cooks_distance(measure="classification"), (labels != full.predict(X)).mean(axis=1))
    assert fit.leave_one_out()["prediction"].tolist() == labels.diagonal().tolist()
    suspects = fit.suspect_labels()
    wrong = suspects[suspects["label"] != suspects["loo_prediction"]]
    assert (
        suspects["loo_margin"].is_monotonic_increasing
        and (suspects["proposed_label"] != suspects["label"]).all()
    )
    assert len(wrong) and wrong["proposed_label"].equals(wrong["loo_prediction"].rename("proposed_label"))


def test_tied_votes_go_as_in_libsvm():
    fit = gd.svm("y ~ a + b", DATA, kernel="rbf", C=3, gamma=0.7, scale=False)
    points = pd.DataFrame(np.random.default_rng(0).normal(0, 1.5, (4000, 2)), columns=["a", "b"])
    plain, broken = libsvm(DATA), libsvm(DATA).set_params(decision_function_shape="ovr", break_ties=True)
    assert (plain.predict(points) != broken.predict(points)).any()
    assert fit.predict(points).tolist() == plain.predict(points).tolist()


def test_a_path_is_that_of_the_machines_of_its_class():
    fit = gd.svm("y ~ a + b", DATA, kernel="rbf")
    case = fit.cooks_distance().idxmax()
    path, own = (
        fit.case_weight_path(case),
        fit.decision_function().columns.str.contains(rf"\b{DATA['y'][case]}\b"),
    )
    checks = path.verify()
    assert checks["ok"].all() and set(checks["pair"]) == set(fit.decision_function().columns[own])
    for omega in (0.6, 0.17):
        refit = fit.refit(case_weights=np.where(DATA.index == case, omega, 1))
        assert_allclose(path.decision_function(omega), refit.decision_function(), atol=1e-8)
    assert_allclose(path.decision_function(0).loc[:, ~own], fit.decision_function().loc[:, ~own])


@pytest.mark.parametrize("measure", ["margin", "loss", "classification"])
def test_areas_are_integrals(measure):
    fit = gd.svm("y ~ a + b", DATA, kernel="rbf", C=3)
    graph = fit.case_influence_graph(fit.cooks_distance(measure=measure).nlargest(3).index, measure=measure)
    assert_allclose(graph.global_influence, graph.at((np.arange(1500) + 0.5) / 1500).mean(axis=1), rtol=5e-3)


def test_a_class_that_a_deletion_empties_has_its_status():
    data = DATA.assign(y=DATA["y"].mask(DATA.index == "c5", "z"))
    fit = gd.svm("y ~ a + b", data, kernel="rbf")
    status = fit.influence().status
    assert status["c5"] == "class_lost" and (status.drop("c5") == "ok").all()
    assert fit.refit(drop="c5", relearn=True).classes == tuple("pqrs")
    held_out = fit.refit(drop="c5", relearn=True).predict(data.loc[["c5"]]).item()
    assert fit.confusion(leave_one_out=True).loc["z", held_out] == 1


@pytest.mark.filterwarnings("ignore:The best")
def test_tuning_searches_both_grids_by_leave_one_out_refits():
    data = DATA[:30]
    tuned = gd.tune(gd.svm("y ~ a + b", data, kernel="rbf", scale=False), C=[2, 20], gamma=[0.2, 1])
    for (gamma, _), row in tuned.table.iterrows():
        refits = (
            libsvm(data.drop(case), C=row["C"], gamma=gamma).predict(X.loc[[case]])[0] for case in data.index
        )
        assert row["error"] == pytest.approx(np.mean(np.array(list(refits)) != data["y"]))
    assert tuned.table["error"][tuned.gamma, tuned.lam] == tuned.table["error"].min()
    assert (tuned.fit.gamma, tuned.fit.update().gamma) == (tuned.gamma,) * 2 and f"{tuned.gamma:g}" in repr(
        tuned
    )
    assert len(tuned.plot().lines) == 3


@pytest.mark.filterwarnings("ignore:The best")
def test_the_auc_is_scikit_learns_on_the_held_out_scores():
    data = two_classes().assign(w=np.arange(40) % 3 + 1)
    tuned = gd.tune(gd.svm("y ~ a + b", data, weights="w"), C=[0.1, 1, 10], criterion="auc")
    held_out = tuned.fit.leave_one_out()["score"]
    assert tuned.table["auc"].max() == pytest.approx(
        roc_auc_score(data["y"], held_out, sample_weight=data["w"])
    )
    tuned = gd.tune(gd.multinom("y ~ a + b", DATA), lam=[1], criterion="auc")
    areas = []
    for name, scores in tuned.fit.leave_one_out().filter(like="score_").items():
        rows = DATA["y"].isin(pair := name.removeprefix("score_").split(" vs "))
        areas.append(roc_auc_score(DATA["y"][rows] == pair[0], scores[rows]))
    assert tuned.table["auc"].item() == pytest.approx(np.mean(areas))


@pytest.mark.parametrize("estimator", [SVC(), SVC(kernel="linear"), LogisticRegression()], ids=repr)
def test_scikit_learns_classifiers_are_taken_over(estimator):
    estimator.set_params(class_weight="balanced").fit(X, DATA["y"], sample_weight=DATA["w"])
    before = estimator.get_params()
    fit = gd.from_sklearn(estimator, X, DATA["y"], sample_weight=DATA["w"])
    if isinstance(estimator, SVC):
        assert fit.predict(X).tolist() == estimator.predict(X).tolist()
    else:
        assert_allclose(fit.predict(X), estimator.predict_proba(X), atol=2e-3)
    assert estimator.get_params() == before
    with pytest.raises(gd.FitError, match="exactly those that it was fitted to"):
        gd.from_sklearn(estimator, X, np.roll(DATA["y"], 1), sample_weight=DATA["w"])


def test_a_kernel_fits_prediction_can_be_overturned():
    data = two_classes()
    fit, point = gd.svm("y ~ a + b", data, kernel="rbf"), data[:1]
    cases = fit.robustness(gd.targets.prediction(point), max_fraction=0.5).cases["sign"]
    assert fit.update(data=data.drop(cases)).predict(point).item() != fit.predict(point).item()
