"""What the benchmarks share: made-up data, a clock, and a fresh process for measuring memory."""

import multiprocessing
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd


def make_data(n, p, family="binomial"):
    """Two Gaussian classes whose means are 2 apart; or Poisson counts with a mean near 3."""
    rng = np.random.default_rng(2026)
    X = rng.normal(size=(n, p))
    if family == "poisson":
        y = rng.poisson(np.exp(1 + X.sum(axis=1) * 0.5 / p**0.5))
    else:
        y = rng.binomial(1, 0.5, n)
        X += np.where(y, 1, -1)[:, None] / p**0.5
    data = pd.DataFrame(X, copy=False).rename(columns="x{}".format)
    data["y"] = y
    return data


def best_of(repeats, function, *args, **kwargs):
    """The shortest time of several calls, and what the last returned."""
    best = np.inf
    for _ in range(repeats):
        result = None  # or the last result would count towards the peak memory
        began = time.perf_counter()
        result = function(*args, **kwargs)
        best = min(best, time.perf_counter() - began)
    return best, result


def in_new_process(function, *args):
    """What `function` returns, and the peak memory of its process in MB."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *args).result()


def _with_peak(function, *args):
    result = function(*args)
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage would start from the parent's peak
        return result, int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def r_prints(code, data):
    """The number that some R code prints, given the path of the data as a CSV file; None without R or its package."""
    if not (rscript := shutil.which("Rscript")):
        return None
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(f"{folder}/data.csv", index=False)
        done = subprocess.run([rscript, "-e", code, f"{folder}/data.csv"], capture_output=True, text=True)
    return None if done.returncode else float(done.stdout)


def row(*cells):
    """Print a line of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(title, *columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def seconds(value):
    return f"{value:,.0f} s" if value >= 100 else f"{value:.3g} s"


def times(ratio):
    return f"{float(f'{ratio:.3g}'):,.0f}x" if ratio >= 10 else f"{ratio:.1f}x"


def run_chosen(*parts):
    """Run the parts named on the command line, or all."""
    for part in parts:
        if len(sys.argv) == 1 or part.__name__ in sys.argv[1:]:
            part()
