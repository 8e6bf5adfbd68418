import copy
import itertools
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import glmdiag as gd
from glmdiag.adapters.dask.scheduling import Partitions
from tests.adapters.dask.helper import assert_same, both, from_parts, make_data, outcome, pieces, split


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x * g", "gaussian", {"weights": "w", "subset": "keep"}),
        ("hit ~ x + g", "binomial", {"link": "probit", "cov": "HC3"}),
        ("cbind(count, k) ~ x", "quasibinomial", {"cov": "HC1"}),
        ("count ~ x + g + offset(log(z))", "poisson", {"cluster": "site", "offset": "size"}),
        ("count ~ x", "quasipoisson", {"cluster": ["site"], "ssc": "fixest"}),
        ("count ~ x", "negative_binomial", {}),
        ("size ~ x + z", "gamma", {"link": "log", "lam": 2.0, "cluster": "k"}),
        ("y ~ x + I(2 * x) + g", "gaussian", {"cov": "HC2"}),
        ("y ~ 0 + x + site", "gaussian", {"sparse": True, "cluster": "g"}),
        ("y ~ I(x + 1e5) + I((x + 1e3)^2)", "gaussian", {}),
    ],
)
def test_estimates_are_those_in_memory(formula, family, options):
    ours, theirs = both(formula, family, **options)
    assert_same(ours.tidy(), theirs.tidy(), rtol=1e-8 if "1e5" not in formula else 1e-6)
    assert_same(ours.glance(), theirs.glance())
    assert_same(ours.theta or 0, theirs.theta or 0)


def test_summary_and_repr_read_as_in_memory():
    ours, theirs = both("hit ~ x + g", "binomial", weights="w", subset="keep", cluster="site")
    differing = set(ours.summary().as_text().splitlines()) ^ set(theirs.summary().as_text().splitlines())
    assert not [line for line in differing if line[:4].strip().isdigit()]  # the rows of top cases
    assert str(ours.summary(top=0)) == str(theirs.summary(top=0))
    assert repr(ours) == repr(theirs)


def test_profile_interval():
    data = make_data()
    ours, theirs = (gd.glm("hit ~ 0 + x", each, "binomial") for each in (split(data, (0, 200, 400)), data))
    assert_same(ours.conf_int(method="profile"), theirs.conf_int(method="profile"))


def test_separation_is_found():
    data = make_data()
    data.loc[data["g"] == "Only", "hit"] = True
    with pytest.warns(gd.SeparationWarning):
        ours, theirs = both("hit ~ x + g", "binomial", data=data)
    assert ours.status == "separated"
    assert_same(ours.tidy(), theirs.tidy())
    assert_same(ours.fittedvalues, theirs.fittedvalues)
    assert_same(ours.cooks_distance(), theirs.cooks_distance())


def test_arguments_may_be_dask_series():
    data = make_data()[["y", "x", "w", "k"]]
    lazy = split(data)
    ours, theirs = (gd.lm("y ~ .", d, weights=d.w + 1, subset=d.x > 0, cluster=d.k) for d in (lazy, data))
    assert_same(ours.tidy(), theirs.tidy())
    assert_same(ours.augment(), theirs.augment())
    with pytest.raises(gd.UnsupportedError, match="weights must be a column's name"):
        gd.lm("y ~ x", lazy, weights=np.ones(400))


def test_clusters_agree_where_dtypes_do_not():
    data = make_data().assign(c=np.arange(400) % 30 - 5)
    types = itertools.cycle(["int64", "float64", "category", "Int32"])
    lazy = from_parts([part.astype({"c": next(types)}) for part in pieces(data)])
    assert_same(gd.lm("y ~ x", lazy, cluster="c").bse, gd.lm("y ~ x", data, cluster="c").bse)


def _spoilt(**changes):
    data = make_data()
    for name, (rows, value) in changes.items():
        data.iloc[rows, data.columns.get_loc(name)] = value
    return data


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("y ~ x + g", make_data(), {"missing": "raise"}),
        ("y ~ xx", make_data(), {}),
        ("y ~ sites", make_data(), {}),
        ("y ~ x", make_data(), {"weights": "ww"}),
        ("y ~ log(x)", make_data(), {}),
        ("y ~ z + x - x", make_data(), {}),
        ("y ~ z", _spoilt(z=([1, 150, 151, 300, 301, 399], np.inf)), {}),
        ("y ~ z", _spoilt(w=([1, 150, 300], -1)), {"weights": "w"}),
        ("y ~ z", _spoilt(w=(slice(None), 0)), {"weights": "w"}),
        ("y ~ z", _spoilt(z=(slice(None), np.nan)), {}),
        ("y ~ scale(z)", _spoilt(z=(slice(None), 0.1)), {}),
        ("y ~ poly(k, 4)", make_data(), {}),
        ("y ~ z", _spoilt(keep=(slice(None), False)), {"subset": "keep"}),
        ("y ~ g", _spoilt(g=(slice(None), "a")), {}),
        ("y ~ g", _spoilt(g=([399], "a")), {}),
        ("y ~ id", make_data().assign(id=[f"p{row}" for row in range(400)]), {}),
        ("y ~ t", make_data().assign(t=[f"{row % 7},5" for row in range(400)]), {}),
        ("y ~ z", make_data().iloc[:0], {}),
        ("y ~ z", make_data().assign(c=1), {"cluster": "c"}),
        ("g ~ z", make_data(), {"family": "binomial"}),
        ("count ~ z", _spoilt(count=([300, 301], -9)), {"family": "poisson"}),
        ("size ~ z", make_data(), {"family": "poisson"}),
    ],
)
def test_bad_data_get_the_same_words(formula, data, options):
    expected = outcome(lambda: gd.glm(formula, data, **options))
    assert expected != (None, [])
    assert outcome(lambda: gd.glm(formula, split(data), **options)) == expected


@pytest.mark.parametrize(
    "change", [lambda part, k: part.assign(z=part.z + k), lambda part, k: part[:: (-1) ** k]]
)
def test_partitions_that_change_are_noticed(change):
    data, reads = make_data(), itertools.count()
    fickle = dask.delayed(lambda: change(data[200:], next(reads)))()
    with pytest.raises(gd.DataError, match=r"Partition 1 gave other rows.*persist"):
        gd.lm("y ~ z", dd.from_delayed([dask.delayed(data[:200]), fickle], data[:0]))


def test_parquet_is_read_by_column_in_few_passes(tmp_path, monkeypatch):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(40_000, 9)), columns=list("abcdefghi"))
    data["y"] = rng.random(len(data)) < 1 / (1 + np.exp(-data.a))
    dd.from_pandas(data, npartitions=4).to_parquet(tmp_path)
    seen, reduce = [], Partitions.reduce

    def spy(self, jobs, combine):
        seen.append((len(self), sorted(self._frame.columns)))
        return reduce(self, jobs, combine)

    monkeypatch.setattr(Partitions, "reduce", spy)
    fit = gd.glm("y ~ a + b", dd.read_parquet(tmp_path), "binomial")
    distances, theirs = fit.cooks_distance(), gd.glm("y ~ a + b", data, "binomial")
    before = len(seen)
    fit.residuals()
    checks = len(seen) - before  # asking for a collection compares the checksums
    assert checks == 1 and before - checks <= 7
    assert all(each == (4, ["a", "b", "y"]) for each in seen)
    assert distances.npartitions == 4
    assert_same(distances, theirs.cooks_distance())
    assert_same(fit.refit(drop=[5, 39_000]).augment(), theirs.refit(drop=[5, 39_000]).augment())


def test_what_is_not_offered_says_so():
    fit, _ = both("hit ~ x", "binomial")
    calls = [
        fit.plot,
        fit.guarantees,
        fit.leave_one_out,
        lambda: fit.leave_out("x"),
        fit.case_influence_graph,
        fit.influence().plot,
        lambda: fit.cooks_distance(exact=True),
        lambda: fit.cooks_distance(by="g"),
        lambda: fit.cooks_distance(measure="loss", cases=[1001]),
        lambda: fit.influence(solver="cg"),
        lambda: fit.influence(cases=[1001]).solve([1, 0]),
        lambda: fit.influence().at(make_data()[:2], se=True),
        lambda: fit.most_influential_subset(0.01, "x", method="exhaustive"),
        lambda: fit.refit(drop=make_data()["keep"]),
        lambda: gd.lm("y ~ x", split(make_data()), cluster="g", cov="HC3"),
    ]
    for options, named in (
        ({"cluster": ["g", "k"]}, "two-way clusters"),
        ({"cov": "jackknife"}, "cov='jackknife'"),
    ):
        with pytest.raises(gd.UnsupportedError, match=named):
            gd.lm("y ~ x", split(make_data()), **options)
    for call in calls:
        with pytest.raises(gd.UnsupportedError):
            call()
    for result in (fit, fit.influence(), fit.case_influence_graph([1001])):
        with pytest.raises(gd.UnsupportedError, match="holds a Dask frame"):
            pickle.dumps(result)
    assert copy.deepcopy(fit) is fit
