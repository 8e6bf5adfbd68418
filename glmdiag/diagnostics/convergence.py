"""The experiment of Fisher et al.: how the error of estimated influence falls with the sample size.

Samples are drawn with replacement. That makes them independent draws from a population whose influence is
known exactly, at any size. Without replacement the error would carry a factor ``1 - n/N``, and the slope
would steepen as n neared N.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from glmdiag._typing import Array, IntArray
from glmdiag._work import Work
from glmdiag.diagnostics.subsets.linear import superquantile
from glmdiag.diagnostics.targets import Target, total_derivatives
from glmdiag.protocol import Differentiable, Model, Status

_MOST_POINTS = 1_000


class Population(Protocol):
    """A fit that can be sampled, and that knows its own influence function at some points."""

    @property
    def model(self) -> Model:
        """The fit."""

    def sample(self, cases: IntArray, shares: Array) -> Model:
        """The fit to `cases` alone, each holding that share of the total weight."""

    def influence_error(self, sample: Any) -> float:
        """The mean squared error of a sample's influence function."""


class Trials(NamedTuple):
    """Each array is sizes by repeats. The squared errors are NaN where the status is not OK."""

    status: IntArray
    influence: Array
    subset: Array


def frequencies(model: Differentiable) -> Array:
    return model.case_weights * model.active


def draw(cumulative: Array, size: int, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """The distinct cases of a sample with replacement, and how often each came up."""
    return np.unique(
        np.searchsorted(cumulative, rng.random(size) * cumulative[-1], "right"), return_counts=True
    )


def choose_points(model: Differentiable, seed: int) -> tuple[IntArray, Array]:
    """Where to compare influence functions, with weights: every case, or a sample if there are many."""
    counts, cases = frequencies(model), np.flatnonzero(model.active)
    if len(cases) <= _MOST_POINTS:
        return cases, counts[cases] / counts.sum()
    cases, times = draw(np.cumsum(counts), _MOST_POINTS, np.random.default_rng(seed))
    return cases, times / _MOST_POINTS


def subset_value(model: Differentiable, target: Target, alpha: float) -> float:
    """``I_alpha,n(h)``, the case weights counting as frequencies."""
    counts = model.case_weights[model.active]
    values = counts.sum() * total_derivatives(model, target)[model.active]
    if not np.isfinite(values).all():
        return np.nan
    if counts.min() == counts.max():
        return superquantile(values, alpha)
    cut = np.quantile(values, alpha, weights=counts, method="inverted_cdf")
    return float(cut + np.average(np.maximum(values - cut, 0), weights=counts) / (1 - alpha))


@dataclass(frozen=True, eq=False)
class Experiment:
    population: Population
    target: Target
    alpha: float
    seed: int

    @cached_property
    def truth(self) -> float:
        return subset_value(self.population.model, self.target, self.alpha)

    @cached_property
    def _cumulative(self) -> Array:
        return np.cumsum(frequencies(self.population.model))

    def run(self, sizes: Sequence[int], repeats: int, work: Work) -> Trials:
        tasks = [(size, repeat) for size in sizes for repeat in range(repeats)]
        status, influence, subset = np.array(work.map(self._trial, tasks, "samples")).T.reshape(
            3, -1, repeats
        )
        return Trials(status.astype(np.int8), influence, subset)

    def _trial(self, task: tuple[int, int]) -> tuple[Status, float, float]:
        """Each sample has its own stream, so neither threads nor the other sizes change it."""
        size = task[0]
        cases, times = draw(self._cumulative, size, np.random.default_rng([self.seed, *task]))
        sample = self.population.sample(cases, times / size)
        if sample.status != Status.OK:
            return sample.status, np.nan, np.nan
        miss = subset_value(sample, self.target, self.alpha) - self.truth
        return Status.OK, self.population.influence_error(sample), miss**2


def mean_and_error(errors: Array) -> tuple[Array, Array]:
    """Each row's mean and its standard error, over the values that exist; NaN if fewer than two do."""
    exists = np.isfinite(errors)
    count = np.where(exists.sum(axis=1) > 1, exists.sum(axis=1), np.nan)
    mean = errors.sum(axis=1, where=exists) / count
    return mean, np.sqrt(np.square(errors - mean[:, None]).sum(axis=1, where=exists) / (count - 1) / count)


def log_log_slope(sizes: Array, errors: Array) -> tuple[float, float]:
    """The least-squares slope of log mean error on log size, and its Monte Carlo standard error."""
    mean, error = mean_and_error(errors)
    usable = mean > 0
    if usable.sum() < 2:
        return np.nan, np.nan
    centred = np.log(sizes[usable]) - np.log(sizes[usable]).mean()
    contrast = centred / (centred @ centred)
    return float(contrast @ np.log(mean[usable])), float(
        np.linalg.norm(contrast * error[usable] / mean[usable])
    )
