"""Random awkward lasso problems, and a check of each that shares no code with the solver."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

import glmdiag as gd
from glmdiag.results.estimates import record_of

DESIGNS = (
    "plain", "wide", "correlated", "integers", "binary wide", "duplicate rows", "duplicate columns", "collinear",
    "lone dummies", "constant column", "constant response", "extreme scales", "far from 0", "outliers",
)  # fmt: skip
MEANS = {"gaussian": np.asarray, "binomial": special.expit, "poisson": np.exp}


class Problem(NamedTuple):
    design: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    intercept: bool
    options: dict

    def fit(self, keep=slice(None)):
        data = pd.DataFrame(self.X).add_prefix("x").assign(y=self.y)[keep]
        formula = "y ~ ." if self.intercept else "y ~ 0 + ."
        return gd.lasso(formula, data, weights=self.weights[keep], offset=self.offset[keep], **self.options)

    def scales(self, weights):
        if not self.options["scale"]:
            return np.ones(self.X.shape[1])
        used = self.X[weights > 0]
        return np.where(np.ptp(used, axis=0) > 0, used.std(axis=0, ddof=1), 1.0)


def draw(seed):
    rng = np.random.default_rng(seed)
    design, family = DESIGNS[seed % len(DESIGNS)], rng.choice(list(MEANS), p=[0.5, 0.25, 0.25])
    n = int(rng.integers(6, 26))
    p = int(rng.integers(n, 2 * n) if "wide" in design else rng.integers(4, 10))
    X = rng.standard_normal((n, p))
    if design == "correlated":
        X = X[:, :1] + X * 10 ** rng.uniform(-4, -1)
    elif design in ("integers", "binary wide"):
        X = rng.integers(0, 3 if design == "integers" else 2, (n, p)) * 1.0
    elif design == "duplicate columns":
        X[:, -2:] = X[:, :2] * [1, -1]
    elif design == "collinear":
        X[:, -2:] = np.c_[(X[:, 0] + X[:, 1]) / 2, X[:, 0] - X[:, 1]]
    elif design == "lone dummies":
        X[:, -3:] = np.eye(n)[:, :3]
    elif design == "constant column":
        X[:, -2:] = [0.0, 0.1]
    signal = X[:, :2] @ [1.0, -0.7]
    y = {
        "gaussian": signal + rng.standard_t(3, n),
        "binomial": (rng.random(n) < special.expit(signal)) * 1.0,
        "poisson": rng.poisson(np.exp(signal / 2)) * 1.0,
    }[family]
    tied = design in ("integers", "binary wide")
    weights = np.ones(n) if tied or rng.random() < 0.5 else rng.choice([0, 0.01, 1, 1, 2.5, 30], n)
    weights[:3] = 1.0
    offset = rng.normal(0, 0.5, n) * (rng.random() < 0.3 and not tied)
    lam = 10 ** rng.uniform(-2.5, 1)
    if tied:
        y, lam = np.round(y), rng.choice([0.25, 0.5, 1, 2])
    elif design == "duplicate rows":
        X[-3:], y[-3:] = X[:3], y[:3]
    elif design == "constant response":
        y[rng.integers(2) :] = 1.0
    elif design == "extreme scales":
        X *= 10.0 ** rng.integers(-8, 9, p)
        unit = 10.0 ** rng.integers(-8, 9) if family == "gaussian" else 1.0
        y, lam, offset = y * unit, lam * unit, offset * unit
    elif design == "far from 0":
        X += 1e5
        y += 1e5 * (family == "gaussian")
    elif design == "outliers":
        X[0, 0] = 1e6
        y[1] = 1e5 if family != "binomial" else y[1]
    options = {
        "family": str(family),
        "lam": float(lam),
        "l1_ratio": rng.choice([1, 1, 1, 0.5]),
        "scale": rng.random() < 0.5,
    }
    return Problem(design, X, y, weights, offset, design == "far from 0" or rng.random() < 0.85, options)


def violation(problem, coef, weights, scales):
    """Of the optimality conditions, in the data's units, over a size for the terms of each correlation."""
    level, slopes = (coef[0], coef[1:]) if problem.intercept else (0.0, coef)
    X, y, offset, weights = (each[weights > 0] for each in (problem.X, problem.y, problem.offset, weights))
    lam, ratio = problem.options["lam"], problem.options["l1_ratio"]
    mean = MEANS[problem.options["family"]](level + X @ slopes + offset)
    pulls = weights * (y - mean)
    reach = (abs(level) + np.abs(X) @ np.abs(slopes)) * (
        mean if problem.options["family"] == "poisson" else 1
    )
    noise = 1e-6 * weights * (np.abs(y) + np.abs(mean) + reach)  # so that 1e-7 of this is about rounding
    X = X - np.average(X, axis=0, weights=weights) * problem.intercept
    correlations, l1 = pulls @ X - lam * (1 - ratio) * scales**2 * slopes, lam * ratio * scales
    gaps = np.where(slopes == 0, np.abs(correlations) - l1, np.abs(correlations - l1 * np.sign(slopes)))
    sizes = np.abs(pulls) / 10 + noise + 1e-300
    return max(
        (gaps / (l1 + sizes @ np.abs(X))).max(), problem.intercept * abs(pulls.sum()) / (10 * sizes.sum())
    )


def coefficient_ranges(problem, coef):
    """How far each slope can move at the same fitted values and penalty, by linear programming."""
    used, scales = problem.weights > 0, problem.scales(problem.weights)
    X = (problem.X[used] - problem.X[used].mean(axis=0) * problem.intercept) / scales
    slopes, width = coef[int(problem.intercept) :] * scales, len(scales)
    same = {
        "A_eq": np.r_[np.c_[X, -X], np.ones((1, 2 * width))],
        "b_eq": np.r_[X @ slopes, np.abs(slopes).sum()],
    }
    ends = [optimize.linprog(way * np.r_[row, -row], **same).fun for row in np.eye(width) for way in (1, -1)]
    return -np.reshape(ends, (-1, 2)).sum(axis=1)


def examine(problem):
    """Check the fit, every deletion, a path and the selection. Give the worst violation and the statuses met."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("ignore", gd.GlmdiagWarning)
        fit = problem.fit()
        if fit.status != "ok":
            assert fit.params.isna().all()
            return 0.0, [fit.status]
        model, scales = record_of(fit).model, problem.scales(problem.weights)
        worst, cases = violation(problem, model.coef, problem.weights, scales), np.flatnonzero(model.active)
        if (
            problem.design in ("integers", "duplicate columns", "collinear")
            and problem.options["l1_ratio"] == 1
        ):
            moves = coefficient_ranges(problem, model.coef) > 1e-5
            assert (moves == model.fit.open[int(problem.intercept) :]).all(), (
                "the wrong columns are called unique"
            )

        case = int(np.nan_to_num(fit.cooks_distance()).argmax())
        path = fit.case_weight_path(case)
        inner = path.breakpoints[1:-1]
        cases, omega = np.r_[cases, [case] * (len(inner) + 1)], np.r_[0 * cases, inner, 0.4]
        shifts = model.paths(len(cases)).at(cases, omega)
        for j in np.flatnonzero(shifts.status <= 1):
            weights = problem.weights * np.where(np.arange(len(problem.y)) == cases[j], omega[j], 1)
            refit = model.refit(cases[j : j + 1], omega[j : j + 1])
            if refit.status == 0:
                worst = max(worst, violation(problem, refit.coef, weights, scales))
            if refit.status == shifts.status[j] == 0:
                change = (refit.predictor.scores - model.predictor.scores)[model.active]
                error = np.abs(shifts.scores(slice(j, j + 1))[0, model.active] - change)
                noise = 1e-8 * np.abs(model.predictor.scores[model.active]).max() + 1e-9 * (
                    fit.family != "gaussian"
                )
                assert error.max() <= 1e-6 * np.abs(change).max() + noise + 1e-12, (
                    f"case {cases[j]} is not its refit"
                )
        assert path.violation <= 1e-6, f"the path's violation is {path.violation:.1e}"

        table = fit.selection().table
        for case in table.index[table["unique"]][:6]:
            again = problem.fit(np.arange(len(table)) != case)
            switched = {*table["entered"][case], *table["left"][case]}
            assert again.unique and set(again.selected) ^ set(fit.selected) == switched, (
                f"selection without {case}"
            )
        statuses = [gd.protocol.Status(code).name.lower() for code in shifts.status[: model.active.sum()]]
        return worst, statuses
