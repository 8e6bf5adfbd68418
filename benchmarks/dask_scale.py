"""Fit a logistic model to Parquet files on two workers of 1.5 GB each, and find the top Cook's distances.

Run from the top of the repository: python -m benchmarks.dask_scale [millions of rows ...]

Each size runs in a process of its own, so that the client's peak memory is that size's alone. The files take
about 170 MB per million rows, in a temporary folder. dask-glm is timed too if it can be imported.
"""

import argparse
import importlib.util
import multiprocessing
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import glmdiag as gd
from glmdiag.adapters.dask.scheduling import Partitions

NAMES = [f"x{j}" for j in range(20)]
ROWS_PER_FILE = 250_000


def write_file(folder: Path, start: int, stop: int) -> None:
    rng = np.random.default_rng(start)
    data = pd.DataFrame(rng.standard_normal((stop - start, len(NAMES))), pd.RangeIndex(start, stop), NAMES)
    eta = data.to_numpy() @ np.linspace(-0.5, 0.5, len(NAMES)) - 1
    data["y"] = (rng.random(len(data)) < 1 / (1 + np.exp(-eta))).astype(np.int8)
    data.to_parquet(folder / f"part.{start:012}.parquet", index=True, use_dictionary=False)


@contextmanager
def cluster() -> Iterator[Client]:
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1.5GB", **local) as workers,
        Client(workers) as client,
    ):
        yield client


@contextmanager
def peak_memory(client: Client) -> Iterator[list[float]]:
    """The largest resident size in MB of this process, which also runs the scheduler, and of any worker."""
    peaks, done, own = [0.0, 0.0], threading.Event(), os.getpid()

    def watch() -> None:
        while not done.wait(0.05):
            workers = [nanny.pid for nanny in client.cluster.workers.values() if nanny.pid]
            for which, pid in [(0, own), *((1, worker) for worker in workers)]:
                with suppress(psutil.Error):
                    peaks[which] = max(peaks[which], psutil.Process(pid).memory_info().rss / 1e6)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def time_glmdiag(folder: Path) -> tuple[str, np.ndarray]:
    counting = mock.patch.object(Partitions, "reduce", autospec=True, side_effect=Partitions.reduce)
    with cluster() as client, peak_memory(client) as peaks, counting as passes:
        start = time.perf_counter()
        fit = gd.glm("y ~ .", dd.read_parquet(folder), "binomial")
        table, fitted = fit.tidy(), time.perf_counter()
        fit.cooks_distance().nlargest(10).compute()
        ranked = time.perf_counter()
    return (
        f"glmdiag: fit {fitted - start:.1f} s in {passes.call_count} passes, top Cook's distances "
        f"{ranked - fitted:.1f} s in one more; peak memory {peaks[0]:.0f} MB on the client, "
        f"{peaks[1]:.0f} MB on a worker"
    ), table["estimate"].to_numpy()


def time_dask_glm(folder: Path, ours: np.ndarray) -> str:
    from dask_glm.estimators import LogisticRegression

    with cluster() as client, peak_memory(client) as peaks:
        start = time.perf_counter()
        values = dd.read_parquet(folder).to_dask_array(lengths=True)
        X, y = values[:, :-1], values[:, -1]
        model = LogisticRegression(solver="newton").fit(X, y)  # its Newton solver has no penalty
        seconds = time.perf_counter() - start
    gap = np.abs(np.r_[model.intercept_, model.coef_] - ours).max()
    return (
        f"dask-glm: fit {seconds:.1f} s, coefficients within {gap:.0e} of glmdiag's; peak memory {peaks[0]:.0f} MB "
        f"on the client, {peaks[1]:.0f} MB on a worker"
    )


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("millions", nargs="*", type=float, default=[3, 30], help="rows, in millions")
    parser.add_argument("--alone", action="store_true", help="leave out dask-glm")
    options = parser.parse_args()
    for rows in (round(1e6 * millions) for millions in options.millions):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for start in range(0, rows, ROWS_PER_FILE):
                write_file(folder, start, min(start + ROWS_PER_FILE, rows))
            print(f"{rows:,} rows by {len(NAMES)}", flush=True)
            line, estimates = in_new_process(time_glmdiag, folder)
            print(f"  {line}", flush=True)
            if not options.alone and importlib.util.find_spec("dask_glm"):
                try:
                    print(f"  {in_new_process(time_dask_glm, folder, estimates)}", flush=True)
                except Exception as error:  # such as workers killed at their memory limit
                    print(f"  dask-glm failed: {type(error).__name__}: {error}", flush=True)


if __name__ == "__main__":
    main()
