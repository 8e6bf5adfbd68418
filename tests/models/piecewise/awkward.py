"""Seeded awkward problems for `rq` and `svr`, and checks of a fit and its paths that share no code with the solver."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linprog

import glmdiag as gd
from glmdiag.protocol import Status
from glmdiag.results.estimates import record_of
from tests.models.svm import awkward as svm

RESPONSES = (
    "normal",
    "heavy",
    "ties",
    "mostly_zero",
    "constant",
    "exact",
    "outlier",
    "far_off",
    "tiny",
    "huge",
)


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    options: dict
    design: str

    @property
    def kind(self):
        if "epsilon" in self.options:
            return f"svr {self.options['kernel']}"
        return f"rq {self.options['kernel']}" if self.options["lam"] else "rq"

    @property
    def lam(self):
        return self.options["lam"]

    def fit(self):
        data = pd.DataFrame(self.X).add_prefix("x").assign(y=self.y)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This (quantile )?regression|The columns are linearly")
            fitter = gd.svr if "epsilon" in self.options else gd.rq
            return fitter("y ~ .", data, scale=False, weights=self.weights, progress=False, **self.options)

    @property
    def spread(self):
        """The size of a typical residual of the median."""
        deviations = np.abs(self.y - np.median(self.y))
        return np.median(deviations[deviations > 0]) if deviations.any() else abs(self.y[0]) or 1.0

    def losses(self, scores):
        residuals, tau = self.y - scores, self.options.get("tau")
        if tau is None:
            return np.maximum(np.abs(residuals) - self.options["epsilon"], 0)
        return np.maximum(tau * residuals, (tau - 1) * residuals)


def draw(seed):
    """Every design of the SVM's stress test in turn, with a random response, loss, kernel, lam and weights."""
    rng = np.random.default_rng([1, seed])
    design, response = svm.DESIGNS[seed % len(svm.DESIGNS)], rng.choice(RESPONSES[:3] * 2 + RESPONSES)
    X, classes = svm.design_and_classes(design, rng)
    if rng.random() < 0.2:  # dummies with one case and with two
        X = np.c_[X, np.arange(len(X)) == 0, np.isin(np.arange(len(X)), (1, 2))]
    y = _response(response, X, rng)
    if design == "duplicates":
        y = y[
            np.unique(X, axis=0, return_index=True)[1][np.unique(X, axis=0, return_inverse=True)[1].ravel()]
        ]
    problem = Problem(
        X, y, svm.case_weights(classes, rng), {"kernel": "linear", "lam": 0.0}, f"{design}, {response}"
    )
    chance = rng.random()
    if chance < 0.7:
        problem.options["tau"] = rng.choice([0.5, 0.5, 0.25, 0.9, 0.01, rng.uniform(0.02, 0.98)])
    else:
        problem.options["epsilon"] = problem.spread * rng.choice([0, 1e-3, 0.1, 0.5, 1, 30])
    if chance > 0.45:
        problem.options["lam"] = 10 ** rng.uniform(-4, 4) / problem.spread
        if rng.random() < 0.5:
            width = ((X - X.mean(axis=0)) ** 2).sum(axis=1).mean() or 1.0
            problem.options |= {"kernel": "rbf", "gamma": 10 ** rng.uniform(-2, 1.5) / width}
    return problem


def _response(kind, X, rng):
    n, sizes = len(X), X.std(axis=0)
    signal = (X - X.mean(axis=0)) / np.where(sizes > 0, sizes, 1) @ rng.normal(size=X.shape[1])
    y = signal + rng.normal(size=n)
    return {
        "normal": y,
        "heavy": signal + rng.standard_cauchy(n),
        "ties": np.round(y),
        "mostly_zero": np.maximum(y - 1, 0),
        "constant": np.full(n, rng.choice([0.0, 3.7])),
        "exact": signal,
        "outlier": y + 1e12 * (np.arange(n) == n - 1),
        "far_off": y + 1e6,
        "tiny": y * 1e-30,
        "huge": y * 1e30,
    }[kind]


def by_simplex(problem, weights):
    """The optimal scores that HiGHS finds, from the dual programme on orthonormal columns."""
    tau, kept, n = problem.options["tau"], weights > 0, np.count_nonzero(weights)
    centred = problem.X - problem.X[0]
    design = np.c_[np.ones(len(weights)), centred / np.maximum(np.abs(centred).max(axis=0), 1e-300)]
    _, sizes, axes = np.linalg.svd(design[kept], full_matrices=False)
    design = design @ (axes.T / sizes.clip(1e-300))[:, sizes > 1e-9 * sizes[0]] * np.sqrt(n)
    y = (problem.y - np.median(problem.y)) / problem.spread
    bounds, accuracy = np.outer(weights[kept], [tau - 1, tau]), {"dual_feasibility_tolerance": 1e-10}
    found = linprog(
        -y[kept], A_eq=design[kept].T, b_eq=np.zeros(design.shape[1]), bounds=bounds, options=accuracy
    )
    return None if found.status else np.median(problem.y) - problem.spread * design @ found.eqlin.marginals


def excess(problem, weights, ours, theirs, full):
    """How much higher our loss is, relatively. Far residuals are capped, so that an outlier hides nothing.

    A path gives differences from the `full` fit, so it has that fit's rounding error.
    """
    kept = weights > 0
    y, ours, theirs = problem.y[kept], ours[kept], theirs[kept]
    near = np.clip(y, np.minimum(ours, theirs), np.maximum(ours, theirs))
    capped = Problem(problem.X, near, weights, problem.options, "")
    unit = problem.spread + np.abs(ours - np.median(y)).max() + 1e-6 * np.abs(np.r_[ours, full]).max()
    return weights[kept] @ (capped.losses(ours) - capped.losses(theirs)) / (weights.sum() * unit)


def duality_gap(problem, weights, dual, coef, scores):
    """For a penalised fit: from the definitions, as a sum of terms that are each zero at the optimum."""
    options, X, a = problem.options, problem.X.astype(np.longdouble), dual.astype(np.longdouble)
    tau, lam, unit = options.get("tau"), options["lam"], problem.spread * weights.sum()
    low, high = (-1, 1) if tau is None else (tau - 1, tau)
    assert (a >= (low - 1e-12) * weights).all() and (a <= (high + 1e-12) * weights).all(), (
        "a dual is out of bounds"
    )
    assert abs(a.sum()) <= 1e-10 * weights.sum(), "the duals do not sum to zero"
    if options["kernel"] == "linear":
        centred = X - X.mean(axis=0)
        g, missed = centred @ coef[1:], a @ centred - lam * coef[1:]
    else:
        g, missed = np.expm1(-options["gamma"] * ((X[:, None] - X) ** 2).sum(axis=2)) @ a / lam, np.zeros(1)
    assert np.ptp(scores - g) <= 1e-6 * (problem.spread + np.ptp(g)) + 1e-14 * np.abs(scores).max(), (
        "wrong scores"
    )
    residuals = np.clip(problem.y - scores, -1e3 * problem.spread, 1e3 * problem.spread)
    losses = Problem(problem.X, residuals, weights, options, "").losses(0.0)
    slack = weights * losses - a * residuals + options.get("epsilon", 0) * np.abs(a)
    return float((np.abs(slack).sum() + missed @ missed / (2 * lam)) / unit)


def examine(problem, followed=3):
    """Check a problem; give the worst gap, the paths certified, and the points checked.

    Every case's path must be certified. A few are then checked at each knot and halfway between knots, and their
    ends against a refit. Without a penalty, the gap is the loss beyond that of HiGHS's solution.
    """
    model, n = record_of(problem.fit()).model, len(problem.y)
    cases, paths = np.arange(n), model.paths(n)
    ends = paths.at(cases, np.zeros(n))
    assert (ends.status != Status.NOT_CONVERGED).all(), "a path is not certified"
    changes, chosen = ends.scores(slice(None)), paths.representatives(cases)
    unit = problem.spread + np.ptp(model.scores) + np.abs(changes).max()
    shared = np.where(chosen[:, None] >= 0, changes[chosen], 0.0)
    assert np.abs(shared - changes)[:, model.active].max() <= 1e-6 * unit, "a representative is wrong"

    def gap(weights, dual, coef, scores, unique=False):
        if problem.options["lam"]:
            return duality_gap(problem, weights, model.shown_dual(dual), coef, scores)
        if (theirs := by_simplex(problem, weights)) is None:
            return 0.0
        lead = excess(problem, weights, scores, theirs, model.scores)
        if unique and lead > -1e-13:
            assert np.abs(scores - theirs)[weights > 0].max() <= 1e-6 * unit, (
                "a unique optimum is not HiGHS's"
            )
        return lead

    gaps = [gap(problem.weights, model.dual, model.coef, model.scores, model.is_unique)]
    largest = np.argsort(-ends.mean_square())
    for case in np.unique(np.r_[0, largest[: followed - 1], largest[n // 2]]):
        path, refit = model.case_path(case), model.refit([case], [0.0])
        if path.status == Status.NOT_CONVERGED and np.isnan(paths.mean_square_area(np.array([case]))[0]):
            continue  # the fit without the case is too far out for its path to be followed, and both say so
        assert path.status == ends.status[case] == refit.status, "the statuses of a deletion differ"
        knots = np.unique(path.breakpoints)
        omegas = np.r_[knots[1:], (knots[1:] + knots[:-1]) / 2]
        for omega in omegas[:: 1 if model.lam else len(omegas) // 3 + 1]:
            weights = np.where(cases == case, omega, 1.0) * problem.weights
            gaps.append(gap(weights, path.dual(omega), path.coef(omega), path.scores(omega)))
        unique = model.lam == 0 and ends.unique[case]
        gaps.append(
            gap(refit.total_weights, path.dual(0.0), path.coef(0.0), model.scores + changes[case], unique)
        )
        if model.lam or refit.is_unique or refit.data is model.data:
            error = np.abs(refit.scores - model.scores - changes[case])[refit.active].max()
            assert error <= 1e-5 * unit, f"the end of a path is {error / unit:.1e} from a refit"
        middles, lengths = (knots[1:] + knots[:-1]) / 2, np.diff(knots)
        nodes = [
            [path.scores(m + side * h / 12**0.5) for side in (-1, 1)]
            for m, h in zip(middles, lengths, strict=True)
        ]
        area = lengths @ ((np.array(nodes) - model.scores)[:, :, model.active] ** 2).mean(axis=(1, 2))
        assert np.isclose(paths.mean_square_area(np.array([case]))[0], area, 1e-4, 1e-7 * unit**2), (
            "wrong area"
        )
    return max(gaps), n, len(gaps)
