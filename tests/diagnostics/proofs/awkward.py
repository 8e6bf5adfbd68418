"""Seeded awkward least-squares problems, and the fit without every small set of their rows or groups.

The enumeration shares no code with the package. Where a design is nearly collinear, it works with well-conditioned
columns that have exactly the same span.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import comb

import numpy as np
from scipy import sparse, stats

from glmdiag.protocol import LeastSquares

MOST_SETS = 1600


@dataclass(frozen=True, eq=False)
class Awkward:
    traits: tuple[str, ...]
    given: LeastSquares
    plain: np.ndarray  # X with the same span and target, well conditioned
    contrast: np.ndarray
    groups: np.ndarray | None

    @cached_property
    def sets(self):
        """The empty set, and then all the sets of each size for as long as they are few enough."""
        active = self.given.prior_weights * self.given.case_weights > 0
        units = np.unique(self.units[active]).tolist()
        totals = np.cumsum([comb(len(units), size) for size in range(len(units) - 1)])
        return [
            each for size in range(max(sum(totals <= MOST_SETS), 2)) for each in combinations(units, size)
        ]

    @cached_property
    def sizes(self):
        return np.array(list(map(len, self.sets)))

    @property
    def units(self):
        return np.arange(len(self.plain)) if self.groups is None else self.groups

    @cached_property
    def fits(self):
        counts = np.tile(self.given.case_weights * (self.given.prior_weights > 0), (len(self.sets), 1))
        for row, chosen in zip(counts, self.sets, strict=True):
            row[np.isin(self.units, chosen)] = 0
        return _fit_each(self, counts)


@dataclass(frozen=True)
class Fits:
    """By set. With x and y the target's column and the response, less their fits on the other columns."""

    x: np.ndarray
    y: np.ndarray
    estimate: np.ndarray  # NaN if the target is lost
    df: np.ndarray
    pvalue: np.ndarray


def _fit_each(problem, counts):
    given, n = problem.given, len(problem.plain)
    X = np.column_stack([problem.plain, *(np.eye(codes.max() + 1)[codes] for codes in given.absorbed)])
    contrast, ridge = (
        np.r_[np.broadcast_to(each, len(problem.contrast)), np.zeros(X.shape[1] - len(problem.contrast))]
        for each in (problem.contrast, given.ridge)
    )
    roots = np.sqrt(counts * given.prior_weights)
    penalty = np.broadcast_to(np.diag(np.sqrt(ridge)), (len(counts), len(ridge), len(ridge)))
    design = np.concatenate([roots[..., None] * X, penalty], axis=1)
    y = np.pad(roots * given.y, ((0, 0), (0, len(ridge))))
    pivot = np.flatnonzero(contrast)[0]
    x = design[..., pivot] / contrast[pivot]
    others = np.delete(design - x[..., None] * contrast, pivot, axis=2)
    others /= np.maximum(np.linalg.norm(others, axis=1, keepdims=True), 1e-12)
    basis, singular, _ = np.linalg.svd(others, full_matrices=False)
    basis *= singular[:, None] > 1e-11
    lengths = np.linalg.norm(x, axis=1)
    for _ in range(2):
        x, y = (
            each - np.einsum("sij,sj->si", basis, np.einsum("sij,si->sj", basis, each)) for each in (x, y)
        )
    xx = np.where(np.linalg.norm(x, axis=1) > 1e-11 * lengths, (x * x).sum(axis=1), np.nan)
    estimate = (x * y).sum(axis=1) / xx
    squares = np.square(y - estimate[:, None] * x)[:, :n].sum(axis=1)
    df = counts.sum(axis=1) - (singular > 1e-11).sum(axis=1) - 1
    if given.absorbed:
        df = np.array([_fixest_df(row, given) for row in counts])
    if ridge.any():
        df = counts.sum(axis=1) - np.square(basis[:, :n]).sum(axis=(1, 2)) - (x * x)[:, :n].sum(axis=1) / xx
    exists = (df > 0.5) & (squares > 1e-20 * np.square(roots * given.y).sum(axis=1))
    variance = (
        np.where(exists, squares, np.nan) / np.where(exists, df, np.nan) * (x * x)[:, :n].sum(axis=1) / xx**2
    )
    pvalue = 2 * stats.t.sf(np.abs(estimate) / np.sqrt(np.where(variance > 0, variance, np.nan)), df)
    return Fits(x, y, estimate, df, pvalue)


def _fixest_df(counts, given):
    """Singletons go, and the levels that are left count as parameters whatever their rank."""
    while (
        lone := np.any([np.bincount(codes, counts)[codes] == 1 for codes in given.absorbed], 0)
        & (counts == 1)
    ).any():
        counts = np.where(lone, 0, counts)
    levels = [len(np.unique(codes[counts > 0])) for codes in given.absorbed]
    return counts.sum() - given.X.shape[1] - 1 - sum(count - 1 for count in levels)


def draw(seed):
    """A problem whose target is determined."""
    rng = np.random.default_rng(seed)
    while np.isnan((problem := _draw(rng)).fits.estimate[0]):
        pass
    return problem


def _draw(rng):
    traits = []

    def has(trait, chance):
        if rng.random() >= chance:
            return False
        traits.append(trait)
        return True

    if has("two cells", 0.06):
        n = rng.integers(8, 15)
        X, y = np.column_stack([np.arange(n) < rng.integers(2, n), np.ones(n)]), rng.standard_t(2, n).round(1)
        given = LeastSquares(X, y, 1 + X[:, 0] * rng.integers(2), np.ones(n))
        return Awkward(tuple(traits), given, X, np.array([1.0, rng.choice([0, 0, 1, -2])]), None)
    grouped = has("groups", 0.25)
    n = int(rng.integers(24, 60) if grouped else rng.integers(10, 21))
    freedom = 1 if has("heavy tails", 0.3) else 8
    grain = 1 if has("ties", 0.25) else 1024
    x, noise, *controls = np.round(grain * rng.standard_t(freedom, (2 + rng.integers(4), n))) / grain
    if has("binary", 0.25):
        x = 1.0 * (rng.random(n) < rng.uniform(0.15, 0.6))
    if controls and has("correlated", 0.3):
        controls[0] = controls[0] + 2 * x
    y = rng.choice([0.1, 0.3, 1.0]) * rng.choice([-1, 1]) * x + sum(controls) + noise
    if has("rare outcome", 0.05):
        y = 1.0 * (np.arange(n) < 3)
    if has("masking", 0.1):
        x[:2], y[:2] = 6 + x[:2] / 16, -8 + y[:2] / 16
    if controls and has("far outlier", 0.08):
        controls[-1][0] = 2.0 ** rng.integers(10, 34)
    if has("lone dummy", 0.1):
        controls.append(2.0 * (np.arange(n) >= n - rng.integers(1, 3)))

    levels = [rng.integers(rng.integers(2, n // 2), size=n) for _ in range(rng.choice(3, p=[0.4, 0.4, 0.2]))]
    levels = [
        np.unique(codes, return_inverse=True)[1]
        for codes in [*levels[:1], *(each % 3 for each in levels[1:])]
    ]
    y = y + sum(rng.standard_normal(n)[codes] for codes in levels) * ("ties" not in traits)
    absorbed = tuple(levels) if levels and has("absorbed", 0.4) else ()
    intercept = [] if absorbed or has("no intercept", 0.1) else [np.ones(n)]
    dummies = [] if absorbed else [codes == level for codes in levels for level in range(1, codes.max() + 1)]
    traits += ["dummies"] * bool(dummies)
    plain = np.column_stack([x, *controls, *intercept, *dummies])
    X, ridge, contrast = plain.copy(), np.zeros(plain.shape[1]), np.eye(plain.shape[1])[0]
    if has("penalty", 0.15):
        ridge += rng.choice([0.01, 1.0, 10.0])
        ridge[1 + len(controls) : 1 + len(controls) + len(intercept)] = 0
    elif len(controls) > 1 and has("near-collinear", 0.3):
        X[:, 2] = X[:, 1] + X[:, 2] * 2.0 ** -rng.integers(8, 30)
        plain[:, 2] = X[:, 2] - X[:, 1]
    elif (intercept or absorbed) and has("far origin", 0.1):
        X[:, 0] += 2.0 ** rng.integers(8, 24)
    if len(contrast) > 1 and np.array_equal(X, plain) and has("combination", 0.2):
        contrast[rng.integers(1, len(contrast))] = rng.choice([-1.0, 0.5, 2.0])

    prior = np.exp(rng.choice([0.5, 3]) * rng.standard_normal(n)) if has("weights", 0.35) else np.ones(n)
    case = np.ones(n)
    if has("frequencies", 0.15):
        case = rng.choice([0, 1, 1, 2, 3] if absorbed else [0, 0.125, 0.5, 1, 2], n) * 1.0
    groups = rng.integers(rng.integers(6, 16), size=n) if grouped else None
    if grouped and levels and levels[0].max() > 5 and has("nested", 0.6):
        groups = levels[0] % rng.integers(6, 16)
    given = LeastSquares(X, y, prior, case, absorbed, ridge=ridge)
    if has("sparse", 0.15):
        given = replace(given, X=sparse.csr_array(X))
    return Awkward(tuple(traits), given, plain, contrast, groups)
