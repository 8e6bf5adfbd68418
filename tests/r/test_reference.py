"""GLM results against the values that reference.R wrote."""

import json
from pathlib import Path

import numpy as np
import pytest

import glmdiag as gd

MODELS = json.loads(Path(__file__).with_name("reference.json").read_text())["models"]


def having(key):
    return pytest.mark.parametrize("name", [name for name, each in MODELS.items() if key in each["values"]])


def fitted(name, **options):
    spec, values = MODELS[name]["model"], MODELS[name]["values"]
    data = gd.datasets.load(spec["data"]).loc[values["index"]]
    arguments = {key: spec.get(key) for key in ("link", "weights", "theta")}
    return gd.glm(spec["formula"], data, spec["family"], **arguments, **options), values


def agree(ours, theirs, tol=2e-6):
    """Column by column, relative to the column's largest value. R leaves out aliased columns."""
    ours = np.asarray(ours.dropna(axis=1, how="all") if getattr(ours, "ndim", 0) == 2 else ours, float)
    theirs = np.array(theirs, float).reshape(ours.shape, order="F")
    size = np.fmax.reduce(np.abs(np.atleast_1d(theirs)), axis=0)
    np.testing.assert_allclose(ours / size, theirs / size, rtol=0, atol=tol)


@having("params")
def test_estimates(name):
    fit, r = fitted(name)
    np.testing.assert_allclose(fit.params, np.array(r["params"], float), rtol=2e-6)
    np.testing.assert_allclose(fit.bse.dropna(), r["bse"], rtol=2e-6)
    np.testing.assert_allclose(fit.pvalues.dropna(), r["pvalues"], rtol=1e-3, atol=1e-300)
    for member in ("scale", "deviance", "null_deviance", "df_resid", "aic", "fittedvalues"):
        agree(getattr(fit, member), r[member])
    for kind, residuals in r["residuals"].items():
        agree(fit.residuals(kind), residuals)
    agree(fit.influence().hat, r["hat"])


@having("cases")
def test_case_statistics(name):
    fit, r = fitted(name)
    influence = fit.influence()
    for member, values in r["cases"].items():
        agree(getattr(influence, member), values)
    # Distances span many orders of magnitude, so each is held to its own size.
    np.testing.assert_allclose(
        influence.cooks_distance, np.array(r["cases"]["cooks_distance"], float), rtol=2e-6
    )


@having("flagged")
def test_flagged_cases(name):
    fit, r = fitted(name)
    assert fit.influence().flagged.tolist() == r["flagged"]


@having("profile")
def test_profile_intervals(name):
    fit, r = fitted(name)
    limits = np.array(r["profile"], float).reshape(-1, 2, order="F")
    errors = fit.bse.to_numpy()[:, None]
    # R interpolates its profile with a spline, where we solve for the limit.
    np.testing.assert_allclose(fit.conf_int(method="profile") / errors, limits / errors, rtol=0, atol=1e-4)


@having("robust")
def test_heteroscedasticity_consistent_errors(name):
    for kind, errors in MODELS[name]["values"]["robust"].items():
        fit, _ = fitted(name, cov=kind)
        np.testing.assert_allclose(fit.bse.dropna(), errors, rtol=2e-6)
        assert fit.standard_error(fit.params.index[-1]) == pytest.approx(errors[-1], rel=2e-6)


@having("clustered")
def test_clustered_errors(name):
    for kind, errors in MODELS[name]["values"]["clustered"].items():
        fit, _ = fitted(name, cov=kind, cluster=MODELS[name]["model"]["cluster"])
        np.testing.assert_allclose(fit.bse, errors, rtol=2e-6)


@having("rsquared")
def test_r_squared(name):
    fit, r = fitted(name)
    agree([fit.rsquared, fit.rsquared_adj], r["rsquared"])


@having("theta")
def test_estimated_theta(name):
    fit, r = fitted(name)
    assert fit.theta == pytest.approx(r["theta"][0], rel=1e-7)
    # glm.nb takes the information at its last iterate but one, which is only within 1e-4 of theta.
    assert fit.theta_se == pytest.approx(r["theta"][1], rel=1e-4)
