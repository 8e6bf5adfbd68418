"""An SVM's summary, report and tuning say what each number is, and show no rounding noise."""

import re

import numpy as np
import pytest

import glmdiag as gd
from tests.samples import two_classes

DATA = two_classes(40).assign(w=np.arange(40) % 3 + 1.0, g=list("abcd") * 10, n=np.arange(40) % 2)


def test_weighted_error_rates_stand_beside_the_plain_ones(tmp_path):
    options = {"weights": "w", "class_weight": {"no": 3}, "scale": False}
    fit, weights = gd.svm("y ~ a + b", DATA, **options), DATA["w"] * np.where(DATA["y"] == "no", 3, 1)
    held_out = [
        gd.svm("y ~ a + b", DATA.drop(i), **options).predict(DATA.loc[[i]]).item() for i in DATA.index
    ]
    training, left_out = (
        (np.average(wrong, weights=weights), wrong.mean())
        for wrong in (fit.predict() != DATA["y"], held_out != DATA["y"])
    )
    assert abs(np.subtract(*training)) > 0.01
    assert fit.glance().loc[0, ["training_error", "unweighted_training_error"]].tolist() == pytest.approx(
        training
    )
    for name, rates in (("training", training), ("leave-one-out", left_out)):
        for kind, rate in zip(("Weighted", "Unweighted"), rates, strict=True):
            assert re.search(f"{kind} {name} error: +{rate:.2%}", str(fit.summary()))
    assert (
        "{:.1%} weighted, {:.1%} unweighted".format(*left_out) in fit.report(tmp_path / "a.html").read_text()
    )
    tuned = gd.tune(fit, [1.0])
    assert tuned.table["error"].item() == pytest.approx(left_out[0])
    assert "error rate, weighted" in str(tuned) and "weighted" in tuned.plot().get_ylabel()


def test_frequencies_are_not_called_weights():
    fit = gd.svm("y ~ a + b", DATA).refit(case_weights=DATA["w"])
    rate = np.average(fit.predict() != DATA["y"], weights=DATA["w"])
    assert re.search(f"Training error: +{rate:.2%}\n", str(fit.summary()))
    assert "weighted" not in str(gd.tune(fit, [1.0]))


def test_no_rounding_noise_is_shown():
    fit = gd.svm("y ~ g + n", DATA, coding="full")
    assert abs(fit.params["g[b]"]) < 1e-14
    assert re.findall(r"\de-\d+", str(fit.summary())) == ["1e-12"]
    assert "relative duality gap below 1e-12" in str(fit.summary())


@pytest.mark.filterwarnings("ignore:The best lam")
def test_losses_that_differ_by_rounding_go_to_the_larger_penalty():
    fit = gd.svm("y ~ a + b", two_classes(30, shift=5))
    for largest in np.geomspace(0.01, 1, 7):  # the margin is hard throughout, so the fits are the same
        tuned = gd.tune(fit, [1e-4, 1e-3, 3e-3, largest])
        assert np.ptp(tuned.table["loss"]) < 1e-12 and tuned.lam == largest


@pytest.mark.filterwarnings("ignore:The best lam")
def test_close_penalties_keep_their_own_labels():
    lines = str(gd.tune(gd.svm("y ~ a + b", DATA), [1, 1.00001])).splitlines()
    assert {"1", "1.00001"} <= {line.split()[0] for line in lines if line}
