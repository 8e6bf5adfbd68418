"""The searches, against enumeration by independent refits."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import glmdiag as gd
from glmdiag.diagnostics.subsets import objective as objectives
from glmdiag.diagnostics.subsets import search
from glmdiag.diagnostics.subsets.linear import count_from_alpha, linear_selection, superquantile
from glmdiag.diagnostics.subsets.objective import SubsetObjective
from glmdiag.diagnostics.subsets.units import Units
from glmdiag.diagnostics.subsets.updates import updates_at
from glmdiag.models.glm.core import wide
from glmdiag.numerics.coordinates import Cholesky
from glmdiag.results.targets import resolve_target
from tests.samples import PAIRS, fit_to, sample, statsmodels_params, two_classes, without


@pytest.fixture
def no_enumeration(monkeypatch):
    """The default search tries every set of a tiny problem, which would leave its heuristics untested."""
    monkeypatch.setattr(search, "enumeration_cost", lambda *_: np.inf)


def sets_up_to(items, size):
    return [list(chosen) for each in range(size + 1) for chosen in combinations(items, each)]


def masked(seed, n=16):
    """Three far points hold a slope down together, and three near ones look worse one at a time."""
    rng = np.random.default_rng(seed)
    x, y = rng.standard_normal((2, n))
    x[:3], y[:3] = 7 + 0.05 * x[:3], -9 + 0.05 * y[:3]
    x[3:6], y[3:6] = 2 + 0.2 * x[3:6], y[3:6] - 5
    return pd.DataFrame({"x": x, "y": y})


def test_the_count_survives_rounding():
    assert [count_from_alpha(k / 100, 100) for k in range(1, 100)] == list(range(1, 100))
    assert count_from_alpha(0.0199, 100) == 1


@pytest.mark.parametrize("n", [3, 7, 100, 445, 1000, 123_457])
def test_the_alpha_that_an_error_suggests_is_enough(n):
    with pytest.raises(gd.GlmdiagError, match=f"1/{n}") as error:
        count_from_alpha(0.5 / n, n)
    assert count_from_alpha(float(str(error.value).split("alpha=")[2].split()[0]), n) == 1


@pytest.mark.parametrize("alpha", [0.1, 0.137, 0.5, 0.99])
def test_the_superquantile_is_rockafellar_and_uryasevs_minimum(alpha):
    v = np.random.default_rng(0).standard_t(3, 40)
    assert superquantile(v, alpha) == pytest.approx(
        min(t + np.maximum(v - t, 0).mean() / (1 - alpha) for t in v)
    )


def test_the_linear_selection_takes_only_what_helps_and_breaks_ties_by_position():
    assert linear_selection(np.array([-1.0, 2, -1, -3, -1e-17, -1]), 3).tolist() == [3, 0, 2]
    assert linear_selection(np.array([-1.0, 2, -1e-17]), 3).tolist() == [0]


def test_a_updates_at_least_squares_is_exact():
    fit = fit_to(sample(n=60), weights="w", lam=2.0).refit(case_weights=1.0 + np.arange(60) % 2)
    land = SubsetObjective(fit._model, resolve_target("a - b", fit._record), -1.0, Units(fit._model.active))
    updates = updates_at(land.visit(np.array([3, 9, 20])), 10)
    rise, restored, deleted = updates.swaps(1)[0]
    before = updates.change
    assert updates.toggle(restored) and updates.toggle(deleted)
    assert updates.change - before == pytest.approx(rise)
    assert updates.delete(np.flatnonzero(~updates.out)[30:38])
    candidate = land.visit(updates.chosen)
    assert updates.change == pytest.approx(candidate.change)
    np.testing.assert_allclose(updates.gains(), candidate.gains, atol=1e-12)


@pytest.mark.usefixtures("no_enumeration")
def test_the_search_sees_through_masking():
    greedy_misses = 0
    for seed in range(6):
        data = masked(seed)
        fit, values = gd.lm("y ~ x", data), data.to_numpy()
        best = max(np.polyfit(*np.delete(values, rows, 0).T, 1)[0] for rows in sets_up_to(range(16), 3))
        found = {
            m: fit.most_influential_subset(h="x", size=3, method=m, effort=0)
            for m in ("search", "exhaustive", "greedy")
        }
        assert found["search"].after == pytest.approx(best) == found["exhaustive"].after
        assert found["exhaustive"].optimal and not found["search"].optimal
        greedy_misses += found["greedy"].after < best - 1e-6
    assert greedy_misses, "these data do not call for a search"


def _weighted():
    return fit_to(sample(n=14), weights="w", lam=3.0).refit(case_weights=np.arange(14) % 3)


_NEW = two_classes(20, seed=9)
PROBLEMS = {
    "weights and a penalty": (_weighted, "a", lambda fit: fit.params["a"]),
    "t statistic": (
        lambda: fit_to(sample(n=12), cov="HC3"),
        gd.targets.t_statistic("b"),
        lambda fit: fit.tvalues["b"],
    ),
    "ratio": (
        lambda: fit_to(sample("gamma", 12), "gamma"),
        lambda b: b["a"] / b["Intercept"],
        lambda fit: fit.params["a"] / fit.params["Intercept"],
    ),
    "linear SVM": (lambda: gd.svm("y ~ .", two_classes(12)), "a", lambda fit: fit.params["a"]),
    "kernel SVM": (
        lambda: gd.svm("y ~ .", two_classes(12), kernel="rbf"),
        gd.targets.test_loss(_NEW),
        lambda fit: np.maximum(
            1 - np.where(_NEW["y"] == "yes", 1, -1) * fit.decision_function(_NEW), 0
        ).mean(),
    ),
}


@pytest.mark.usefixtures("no_enumeration")
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_optimum_is_reached_in_both_directions(name):
    make, h, read = PROBLEMS[name]
    fit = make()
    values = [read(fit.refit(drop=rows)) for rows in sets_up_to(fit.model_matrix.index, 2)]
    for direction, best in (("increase", max(values)), ("decrease", min(values))):
        for method in ("search", "exhaustive"):
            found = fit.most_influential_subset(h=h, size=2, direction=direction, method=method, effort=0)
            assert found.after == pytest.approx(best, rel=1e-7) == read(found.refit)


@pytest.mark.usefixtures("no_enumeration")
@pytest.mark.parametrize("method", ["search", "exhaustive"])
def test_groups_reach_the_optimum(method):
    data = sample("poisson")
    fit = fit_to(data, "poisson")
    best = max(fit.refit(drop=data["k"].isin(groups)).params["a"] for groups in sets_up_to(range(9), 2))
    assert fit.most_influential_subset(0.25, "a", by="k", method=method).after == pytest.approx(best)


@pytest.mark.parametrize(("family", "link"), PAIRS[::2])
def test_every_change_is_a_refit_and_the_search_is_never_worse(family, link):
    data = sample(family, link=link)
    fit = fit_to(data, family, link)
    found = {m: fit.most_influential_subset(0.08, "a", method=m) for m in ("linear", "greedy", "search")}
    for subset in found.values():
        refitted = statsmodels_params(fit, data, without(fit, *subset.cases))
        assert subset.after == pytest.approx(refitted["a"], rel=1e-6)
        assert 0 < subset.change <= found["search"].change * (1 + 1e-9)


def test_batches_stay_close_to_single_steps(monkeypatch):
    fit = fit_to(sample("poisson", 1500), "poisson")
    stepwise = fit.most_influential_subset(0.04, "a", method="greedy").change
    monkeypatch.setattr(objectives, "_OPERATIONS", 0)
    linear, greedy, searched = (
        fit.most_influential_subset(0.04, "a", method=method).change
        for method in ("linear", "greedy", "search")
    )
    assert greedy == pytest.approx(stepwise, rel=1e-3)
    assert searched >= max(linear, greedy) * (1 - 1e-9)


@pytest.mark.parametrize("method", ["linear", "greedy", "search", "exhaustive"])
def test_deleting_stops_where_it_no_longer_helps(method):
    fit = gd.lm("y ~ 1", pd.DataFrame({"y": [-5.0, -3, 1, 1, 1, 1, 1, 1]}))
    assert fit.most_influential_subset(h="Intercept", size=5, method=method).cases.tolist() == [0, 1]


@pytest.mark.parametrize("method", ["linear", "greedy", "search", "exhaustive"])
def test_a_separating_set_is_passed_over(method):
    data = pd.DataFrame({"x": np.arange(10.0), "y": [0, 0, 1, 0, 0, 1, 1, 1, 1, 1]})
    subset = gd.glm("y ~ x", data, "binomial").most_influential_subset(h="x", size=2, method=method)
    assert subset.refit.status == "ok" and subset.change > 0
    assert "no finite estimate" in subset.summary().as_text()


@pytest.mark.parametrize("method", ["greedy", "search"])
def test_no_deletion_is_spent_on_the_last_case_of_a_pair(method, monkeypatch):
    monkeypatch.setattr(objectives, "_OPERATIONS", 0)
    data = sample(n=120).assign(pair=np.arange(120) // 2)
    subset = gd.lm("y ~ a + C(pair)", data).most_influential_subset(h="a", size=15, method=method)
    assert data.loc[subset.cases, "pair"].nunique() == 15 and subset.refit.status == "ok"


@pytest.mark.filterwarnings("ignore:.*first:glmdiag.GlmdiagWarning")
@pytest.mark.parametrize("method", ["greedy", "search", "exhaustive"])
def test_a_class_is_never_emptied(method):
    data = two_classes(8).assign(y=["yes"] * 2 + ["no"] * 6)
    fit = gd.svm("y ~ .", data, kernel="rbf", lam=0.1)
    h = gd.targets.prediction(data.iloc[:2])
    subset = fit.most_influential_subset(h=h, size=3, direction="decrease", method=method)
    assert subset.refit.status == "ok" and subset.change < 0 and not {"c0", "c1"} <= set(subset.cases)


def test_a_wide_design_needs_no_factor(monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array((300, 60), density=0.1, format="csr", random_state=rng)
    y = rng.poisson(np.exp(X @ rng.normal(0, 0.5, 60)))
    narrow = gd.from_matrix(X, y, "poisson", lam=1.0)
    term = narrow.params.index[1]
    monkeypatch.setattr(wide, "WIDE", 10)
    monkeypatch.setattr(objectives, "_OPERATIONS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(Cholesky, "of", lambda *_, **__: pytest.fail("factorised a Hessian"))
        fit = gd.from_matrix(X, y, "poisson", lam=1.0)
        found = [
            fit.most_influential_subset(h=term, size=3, method=m) for m in ("linear", "greedy", "search")
        ]
    for subset in found:
        assert subset.after == pytest.approx(narrow.refit(drop=subset.cases).params[term], rel=1e-6)
        assert 0 < subset.change <= found[-1].change * (1 + 1e-9)


def test_greedy_goes_the_whole_way_when_many_cases_may_go():
    fit = fit_to(sample(n=6000))
    linear, greedy = (fit.most_influential_subset(0.2, "a", method=m) for m in ("linear", "greedy"))
    assert len(greedy.cases) == 1200 and greedy.change > linear.change


@pytest.mark.parametrize("method", ["linear", "greedy", "search"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_of_rows_that_differ_by_rounding_the_earliest_are_chosen(family, method):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=30), "y": rng.integers(0, 2, 30)})
    data = pd.concat([rows] * 8, ignore_index=True)
    data["x"] *= 1 + 1e-15 * rng.normal(size=len(data))
    found = gd.glm("y ~ x", data, family).most_influential_subset(size=3, h="x", method=method)
    assert (found.cases // 30).tolist() == [0, 1, 2]
