"""Lazy output, used with the frame that it came from, against the same in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import glmdiag as gd
from tests.adapters.dask.helper import assert_same, from_parts, pieces

FORMULA, CUTS = "y ~ x + g", (0, 20, 40, 55, 80, 100, 120, 140, 165, 180)


def make_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(180, 5)), columns=["x", "y", "gaps", "a", "b"])
    data.loc[[7, 47, 150], ["x", "y"]] = [4.0, -9.0]
    data.loc[[3, 50, *range(80, 100)], "gaps"] = np.nan
    return data.assign(row=range(180), g=rng.choice(["u", "v"], 180))


def parts():
    return [part.reset_index(drop=True) for part in pieces(make_data(), CUTS)]


def csv(folder):
    for k, part in enumerate(parts()):
        part.to_csv(folder / f"{k}.csv", index=False)
    return dd.read_csv(folder / "*.csv")


def parquet(folder, **options):
    for k, part in enumerate(parts()):
        part.to_parquet(folder / f"{k}.parquet", index=False)
    return dd.read_parquet(str(folder), **options)


FRAMES = {
    "csv": csv,
    "parquet": parquet,
    "parquet by Arrow": lambda folder: parquet(folder, filesystem="arrow"),
    "the model's columns": lambda folder: parquet(folder)[["row", "x", "y", "g", "gaps"]],
    "filtered": lambda folder: (frame := parquet(folder))[frame["row"] % 5 != 1],
    "repartitioned": lambda folder: parquet(folder).repartition(npartitions=4).reset_index(drop=True),
    "renumbered": lambda folder: parquet(folder).reset_index(drop=True),
    "persisted": lambda folder: csv(folder).persist(),
    "empty partitions": lambda _: from_parts([make_data()[:0], *parts()[:4], make_data()[:0], *parts()[4:]]),
    "known divisions": lambda _: dd.from_pandas(make_data(), npartitions=4),
    "one label": lambda _: from_parts([part.set_axis([0] * len(part)) for part in parts()]),
}


@pytest.fixture(params=FRAMES)
def frame(request, tmp_path):
    return FRAMES[request.param](tmp_path)


def in_memory(frame):
    return frame.compute().reset_index(drop=True)


def assert_column(frame, lazy, expected):
    """With few columns selected, Dask merges Parquet files."""
    got = frame.assign(value=lazy)[["row", "value"]].compute()
    assert got["row"].tolist() == frame["row"].compute().tolist()
    np.testing.assert_allclose(got["value"], expected, rtol=1e-8, atol=1e-12)


def test_a_mask_picks_its_own_rows(frame):
    data = in_memory(frame)
    mask, expected = gd.lm(FORMULA, frame).cooks_distance() > 0.1, gd.lm(FORMULA, data).cooks_distance() > 0.1
    assert expected.sum() >= 2
    assert frame[mask].compute()["row"].tolist() == data["row"][expected].tolist()
    for column in ("row", "x"):
        assert frame[mask][column].compute().tolist() == data[column][expected].tolist()


def test_every_output_can_be_assigned(frame):
    data = in_memory(frame)

    def outputs(data):
        fit = gd.lm(FORMULA, data)
        yield from (fit.residuals(), fit.predict(data), fit.model_matrix["x"], fit.augment()[".hat"])
        yield from (fit.influence().dfbetas["x"], fit.influence().on("x"), data["y"] - fit.fittedvalues)
        yield gd.lm(FORMULA, data, weights=1 / (1 + fit.residuals() ** 2)).cooks_distance()

    for ours, theirs in zip(outputs(frame), outputs(data), strict=True):
        assert_column(frame, ours, theirs)


def test_after_a_deletion(frame):
    data, fit = in_memory(frame), gd.lm(FORMULA, frame)
    subset = fit.most_influential_subset(h="x", size=3)
    expected = gd.lm(FORMULA, data).refit(drop=list(subset.positions))
    assert_column(frame, fit.refit(drop=subset).influence().hat, expected.influence().hat)
    assert_column(frame, fit.refit(drop=subset).augment()[".hat"], expected.augment()[".hat"])


@pytest.mark.parametrize("read", [csv, parquet])
def test_rows_that_the_fit_left_out(read, tmp_path):
    frame, data = read(tmp_path), make_data()
    fits = [gd.lm("y ~ x + gaps", each, subset=each["a"] < 1) for each in (frame, data)]
    ours, theirs = (fit.cooks_distance() for fit in fits)
    np.testing.assert_allclose(ours.compute(), theirs, rtol=1e-8)
    assert_column(frame, fits[0].augment()[".cooksd"], theirs.reindex(data.index))
    np.testing.assert_allclose(
        frame.assign(cook=ours).compute()["cook"], theirs.reindex(data.index), rtol=1e-8
    )
    assert (
        frame[fits[0].augment()[".cooksd"] > 0.1]["row"].compute().tolist()
        == theirs.index[theirs > 0.1].tolist()
    )
    with pytest.raises(pd.errors.IndexingError), pytest.warns(UserWarning, match="reindexed"):
        frame[ours > 0.1].compute()


@pytest.mark.parametrize("read", [csv, parquet])
def test_one_partition_of_the_output(read, tmp_path):
    ours, theirs = (gd.lm(FORMULA, each).cooks_distance() for each in (read(tmp_path), make_data()))
    assert_same(ours.partitions[2], theirs[40:55].reset_index(drop=True))
    assert_same(ours.head(3), theirs.head(3))


def test_a_model_of_every_column_read(tmp_path):
    frame = parquet(tmp_path, columns=["row", "y"])
    ours, theirs = (gd.lm("y ~ row", each).residuals() for each in (frame, make_data()))
    assert frame[ours < -3]["row"].compute().tolist() == theirs.index[theirs < -3].tolist()


def test_on_a_cluster(client, tmp_path):
    frame = csv(tmp_path)
    fit = gd.lm(FORMULA, frame)
    assert frame[fit.cooks_distance() > 0.1]["row"].compute().tolist() == [7, 47, 150]
    hat = fit.refit(drop=fit.most_influential_subset(h="x", size=3)).influence().hat
    assert dask.compute(frame[hat == 0]["row"])[0].tolist() == [7, 47, 150]


def test_weights_from_another_frame_are_refused(tmp_path):
    with pytest.raises(gd.UnsupportedError, match="weights must be"):
        gd.lm(FORMULA, csv(tmp_path), weights=from_parts(parts())["a"] ** 2)


def test_files_that_changed_after_the_fit(tmp_path):
    fit = gd.lm(FORMULA, csv(tmp_path))
    parts()[2][::-1].to_csv(tmp_path / "2.csv", index=False)
    with pytest.raises(gd.DataError, match="Partition 2 gave other rows"):
        fit.cooks_distance()
