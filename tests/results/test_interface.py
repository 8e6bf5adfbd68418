"""The contract that every fit keeps, and what each kind adds."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.svm import SVC
from statsmodels.iolib.summary2 import summary_col

import glmdiag as gd
from tests.samples import fit_to, sample, two_classes

FITTERS = {
    "glm": lambda data, **options: gd.glm("y ~ a + b", data, "binomial", **options),
    "linear svm": lambda data, **options: gd.svm("y ~ a + b", data, **options),
    "kernel svm": lambda data, **options: gd.svm("y ~ a + b", data, kernel="rbf", **options),
}
every_fitter = pytest.mark.parametrize("fitter", FITTERS.values(), ids=FITTERS)
INDEXES = {
    "text": pd.Index([f"<b>{i}" for i in range(40)]),
    "repeated": pd.Index(np.arange(40) // 2),
    "multi": pd.MultiIndex.from_product([["x", "y"], range(20)], names=["site", "visit"]),
    "dates": pd.date_range("2020-01-01", periods=40),
}


@every_fitter
@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_output_carries_the_labels_of_the_complete_rows(fitter, index):
    data = two_classes().assign(w=np.r_[0, np.ones(39)]).set_axis(index)
    data.iloc[3, 0] = np.nan
    before, complete = data.copy(deep=True), index.delete(3)
    fit = fitter(data, weights="w")
    influence, graph = fit.influence(), fit.case_influence_graph()
    outputs = [
        fit.cooks_distance(),
        influence.to_frame(),
        influence.flagged,
        graph.at(0.5),
        fit.leave_one_out(),
        fit.predict(),
    ]
    assert all(output.index.equals(complete) for output in outputs)
    assert fit.nobs == 38 and fit.cooks_distance().iloc[0] == 0
    assert (
        fit.predict(data).isna().tolist()
        == fit.augment()[".cooksd"].isna().tolist()
        == data["a"].isna().tolist()
    )
    assert "1 row dropped for missing values; 1 row of weight 0" in fit.summary().as_text()
    for shown in (fit, influence, graph, fit.summary()):
        assert "<b>" not in shown._repr_html_() and repr(shown)
    if index.is_unique:
        path = fit.case_weight_path(index[5])
        assert path.case == index[5] and repr(path)
        assert_allclose(path.decision_function(0), fit.refit(drop=index[5]).decision_function(), atol=1e-9)
    pd.testing.assert_frame_equal(data, before)


@every_fitter
def test_changing_the_data_or_the_output_does_not_reach_the_fit(fitter):
    data = two_classes()
    fit = fitter(data)
    expected = fit.decision_function().copy(), fit.augment().copy(deep=True)
    data.iloc[:, 0] = 0.0
    for output in (fit.decision_function(), fit.model_matrix, fit.cooks_distance()):
        output.iloc[:] = 0.0
    pd.testing.assert_series_equal(fit.decision_function(), expected[0])
    pd.testing.assert_frame_equal(fit.augment(), expected[1])


@every_fitter
def test_leave_one_out_and_groups_are_refits(fitter):
    data = two_classes(25).assign(k=np.arange(25) % 4)
    fit = fitter(data)
    held_out = fit.leave_one_out()
    for case in data.index:
        refit = fit.refit(drop=case)
        assert held_out.loc[case, "score"] == pytest.approx(refit.decision_function()[case], abs=1e-8)
        assert held_out.loc[case, "prediction"] == pytest.approx(refit.predict()[case])
    moved = [fit.refit(drop=data["k"] == k).decision_function() - fit.decision_function() for k in range(4)]
    assert_allclose(
        fit.cooks_distance(by="k", measure="margin"), np.mean(np.square(moved), axis=1), rtol=1e-7
    )


@pytest.mark.filterwarnings("ignore:The best lam")
@every_fitter
def test_tuning_is_exact_leave_one_out(fitter):
    data, grid = two_classes(25).assign(w=np.resize([1, 2.5], 25)), [0.03, 1.0, 10.0]
    tuned = gd.tune(fitter(data, weights="w"), lam=grid, criterion="loss")
    signs = data["y"].map({"no": -1, "yes": 1})
    for lam in grid:
        fit = fitter(data, weights="w", lam=lam)
        margin = signs * [fit.refit(drop=case).decision_function()[case] for case in data.index]
        loss = np.maximum(1 - margin, 0) if hasattr(fit, "dual") else np.log1p(np.exp(-margin))
        expected = [np.average(each, weights=data["w"]) for each in (loss, margin < 0)]
        assert_allclose(tuned.table.loc[lam, ["loss", "error"]], expected, rtol=1e-7)
    assert tuned.lam == tuned.fit.lam == tuned.table["loss"].idxmin()
    assert tuned.plot().lines and "Best lam" in repr(tuned)


@pytest.mark.filterwarnings("ignore:The best lam")
def test_tuning_passes_over_a_penalty_at_which_deletions_have_no_fit():
    data = sample()
    data.loc["c0", "g"] = "z"
    tuned = gd.tune(gd.lm("y ~ a + g", data), lam=[0, 1e4])
    assert (
        tuned.lam == 1e4
        and tuned.table["undefined"].tolist() == [1, 0]
        and np.isnan(tuned.table.loc[0, "loss"])
    )


@every_fitter
def test_plots_and_the_report(fitter, tmp_path):
    fit = fitter(two_classes().rename(index=lambda label: f"<i>{label}"))
    leader = fit.cooks_distance().idxmax()
    for ax in (fit.influence().plot(), np.ravel(fit.plot())[-1]):
        assert leader in [text.get_text() for text in ax.texts]
    assert fit.case_weight_path(leader).plot().lines
    page = fit.report(tmp_path / "report.html").read_text()
    assert page.count("data:image") >= 3 and "&lt;i&gt;" in page and "<i>" not in page


def test_an_added_variable_plot_has_the_coefficient_as_its_slope():
    fit = fit_to(sample("poisson"), "poisson", formula="y ~ a + b + g")
    points = fit.plot("added_variable", term="b").collections[0].get_offsets()
    X, weights = fit.model_matrix.drop(columns="b"), fit.fittedvalues
    working = fit.decision_function() + fit.residuals("working")
    expected = [sm.WLS(column, X, weights).fit().resid for column in (fit.model_matrix["b"], working)]
    assert_allclose(np.sort(points, axis=0), np.sort(np.column_stack(expected), axis=0), atol=1e-9)
    assert len(fit.influence().plot("dfbetas", terms=["a", "b"])) == 2


@pytest.mark.parametrize(
    ("given", "family", "link"),
    [
        ("Gamma", "gamma", "inverse"),
        ("inverse.gaussian", "inverse_gaussian", "1/mu^2"),
        (sm.families.InverseGaussian, "inverse_gaussian", "1/mu^2"),
        (sm.families.Poisson(sm.families.links.Sqrt()), "poisson", "sqrt"),
        (sm.families.NegativeBinomial(alpha=0.25), "negative_binomial", "log"),
    ],
)
def test_other_spellings_of_a_family(given, family, link):
    data = sample("poisson").query("y > 0")
    assert_allclose(gd.glm("y ~ a + b", data, given).params, fit_to(data, family, link).params)


def test_the_summary_says_which_level_is_success_and_where_one_step_misleads():
    data = gd.datasets.load("remission").assign(r=lambda d: d["r"].map({0: "no", 1: "yes"}))
    text = " ".join(gd.glm("r ~ LI", data, "binomial").summary().as_text().split())
    assert "r = yes, against no" in text and "off by more than a quarter for cases 24 and" in text


def test_models_side_by_side():
    fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
    text = gd.table({"All": fit, "Fewer": fit.refit(drop=131)}, cooks=True, flip="treat", digits=1).as_text()
    distances, flips = fit.cooks_distance(), fit.robustness("treat").table.loc["sign", "n_dropped"]
    for expected in ("1794.3", "(632.9)", "444", f"{distances.max():.3g} (131)", str(flips)):
        assert expected in text
    assert "1794.3424" in str(summary_col([fit, fit.refit(drop=131)]))
    assert (
        "Support vectors"
        in gd.table([FITTERS[name](two_classes()) for name in ("glm", "linear svm")]).as_markdown()
    )


@pytest.mark.parametrize(
    "options", [{"kernel": "linear"}, {"kernel": "rbf"}, {"kernel": "poly", "degree": 2, "coef0": 1.0}]
)
def test_an_svm_is_scikit_learns_on_standardised_numbers(options):
    data = two_classes(60).assign(a=lambda d: 100 * d["a"] + 1e4, g=list("uvw") * 20)
    fit = gd.svm("y ~ a + b + g", data, C=2.0, class_weight="balanced", coding="treatment", **options)
    X = fit.model_matrix.iloc[:, 1:]
    X[["a", "b"]] = (X[["a", "b"]] - X[["a", "b"]].mean()) / X[["a", "b"]].std()
    theirs = SVC(C=2.0, gamma="auto", class_weight="balanced", tol=1e-9, **options).fit(X, data["y"])
    assert_allclose(fit.decision_function(data), theirs.decision_function(X), atol=1e-4)
    assert fit.predict().tolist() == theirs.predict(X).tolist()
    assert set(fit.support) == set(data.index[theirs.support_])
    if options["kernel"] == "linear":
        assert_allclose(fit.model_matrix @ fit.params, fit.decision_function(), atol=1e-9)


def test_an_svms_path_and_suspects():
    data = two_classes(30, shift=2.5)
    data.loc["c7", "y"] = {"yes": "no", "no": "yes"}[data.loc["c7", "y"]]
    fit = gd.svm("y ~ .", data, kernel="rbf", lam=0.1)
    suspects = fit.suspect_labels()
    assert suspects.index[0] == "c7" and suspects["loo_margin"].is_monotonic_increasing
    assert suspects.loc["c7", "label"] == data.loc["c7", "y"] != suspects.loc["c7", "loo_prediction"]
    path = fit.case_weight_path("c7")
    assert path.verify()["ok"].all() and set(path.events["omega"]) <= set(path.breakpoints)
    assert_allclose(
        path.dual(0.3), fit.refit(case_weights=np.where(data.index == "c7", 0.3, 1)).dual, atol=1e-8
    )
    assert path.plot("boundary").collections


def test_importing_loads_nothing_heavy():
    heavy = {"statsmodels", "cvxpy", "numba", "sklearn", "matplotlib", "torch", "dask"}
    code = (
        "import sys, glmdiag as gd; gd.lm('y ~ x', gd.datasets.load('cloth')).summary(); print(*sys.modules)"
    )
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
