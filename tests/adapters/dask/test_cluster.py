"""On two worker processes, so that everything has to pickle."""

import os
from functools import partial

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pytest

import glmdiag as gd
from glmdiag._work import Work
from tests.adapters.dask.helper import assert_same, both, make_data, pieces, split


def test_a_fit_and_its_diagnostics(client):
    square = np.vectorize(lambda value: value**2, otypes=[float])  # noqa: F841
    data, formula = make_data(), "hit ~ scale(x) + g + square(z)"
    ours = gd.glm(formula, split(data).persist(), "binomial", cluster="site")
    theirs = gd.glm(formula, data, "binomial", cluster="site")
    assert_same(ours.tidy(), theirs.tidy())
    assert_same(ours.augment(), theirs.augment())
    assert_same(ours.predict(split(data)), theirs.predict(data))
    h = gd.targets.t_statistic("scale(x)")
    assert_same(ours.influence().on(h), theirs.influence().on(h))
    exact = theirs.cooks_distance(measure="likelihood").nlargest(2)
    assert_same(ours.cooks_distance(measure="likelihood", cases=exact.index), exact, rtol=1e-7)
    assert_same(
        *(fit.most_influential_subset(0.01, "scale(x)", method="linear").after for fit in (ours, theirs))
    )


def test_errors_arrive_as_they_are(client):
    with pytest.raises(gd.FormulaError, match="Did you mean 'site'"):
        both("y ~ sites")


def test_per_case_work_in_memory_spreads_over_the_cluster(client, monkeypatch):
    rng = np.random.default_rng(0)
    data = make_data().assign(label=lambda frame: frame.y + rng.normal(size=400) > 0)
    spread, run = [], Work.map

    def questions():
        glm, svm = gd.glm("hit ~ x + g", data, "binomial"), gd.svm("label ~ x + z", data, kernel="rbf")
        yield glm.cooks_distance(exact=True)
        yield glm.cooks_distance(exact=True, by="site")
        yield glm.case_influence_graph(measure="loss").at(0.5)
        yield svm.cooks_distance()
        yield svm.case_influence_graph().global_influence

    def where(function, task):
        return os.getpid(), function(task)

    def spy(self, function, tasks, label):
        answers = run(self, partial(where, function), tasks, label)
        spread[-1].update(pid for pid, _ in answers)
        return [answer for _, answer in answers]

    for paths in ("models.glm.core.paths.GlmPaths", "numerics.active_set.paths.HingePaths"):
        monkeypatch.setattr(f"glmdiag.{paths}.batch_size", 100)
    expected = list(questions())
    monkeypatch.setattr(Work, "map", spy)
    with joblib.parallel_config(backend="dask"):
        asked = questions()
        for theirs in expected:
            spread.append(set())
            assert_same(next(asked), theirs, rtol=1e-7)
    workers = set(client.run(os.getpid).values())
    assert all(pids & workers for pids in spread)
    assert set().union(*spread) >= workers


def test_losing_a_worker_changes_nothing(client, tmp_path):
    data, reads = make_data(), tmp_path / "reads"

    def read(part, fatal):
        if fatal:
            with reads.open("a") as log:
                log.write(".")
            if reads.stat().st_size == 4:  # in the second pass of Newton's method
                os._exit(1)
        return part

    def fit(fatal):
        parts = [dask.delayed(read)(part, fatal and k == 3) for k, part in enumerate(pieces(data))]
        return gd.glm("hit ~ x + z", dd.from_delayed(parts, data[:0]), "binomial", cov="HC0").tidy()

    before, expected = set(client.run(os.getpid).values()), fit(False)
    assert fit(True).equals(expected)
    client.wait_for_workers(2, timeout=60)
    assert len(before - set(client.run(os.getpid).values())) == 1
